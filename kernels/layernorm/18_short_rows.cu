#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include "norm_form.cuh"
#include "staged_rows.cuh"

// A thread a row, as in the first version, for short rows that cannot be read as
// vectors. They come and go through shared memory, so every access is coalesced, and
// there are no shuffles.
template <typename T, Form FORM, int COLS, int ROWS>
__global__ void __launch_bounds__(ROWS)
    norm_short_rows(T* out, float* mean, float* rstd, const T* x, const T* weight,
                    const T* bias, float eps, size_t rows) {
    static_assert(!HAS_RESIDUAL<FORM> && COLS <= ROWS);
    __shared__ StagedRows<T, ROWS, COLS> staged;
    __shared__ float2 parameters[COLS];
    const size_t first = size_t(blockIdx.x) * ROWS;
    const int count = min(rows - first, size_t(ROWS)), col = threadIdx.x;
    if (col < COLS) {
        parameters[col] = {float(weight[col]), IS_RMS<FORM> ? 0.0f : float(bias[col])};
    }
    staged.load(x + first * COLS, count);

    if (threadIdx.x < count) {
        T(&row)[COLS] = staged.rows[threadIdx.x];
        float v[COLS], sum = 0.0f, squares = 0.0f;
#pragma unroll
        for (int c = 0; c < COLS; ++c) v[c] = row[c], sum += v[c] - v[0];
        const float mu = IS_RMS<FORM> ? 0.0f : v[0] + sum / COLS;
#pragma unroll
        for (int c = 0; c < COLS; ++c) squares += (v[c] - mu) * (v[c] - mu);
        const float r = rsqrtf(squares / COLS + eps);
#pragma unroll
        for (int c = 0; c < COLS; ++c) {
            row[c] = (v[c] - mu) * r * parameters[c].x + parameters[c].y;
        }
        if (mean) mean[first + threadIdx.x] = mu, rstd[first + threadIdx.x] = r;
    }
    staged.store(out + first * COLS, count);
}
