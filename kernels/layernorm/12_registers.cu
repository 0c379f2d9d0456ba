#include "norm_form.cuh"
#include "row_share.cuh"

// out = (x - mu) * r * weight + bias, in one read and one write. A group of threads
// holds each row in its registers. Loops over registers cost no memory traffic, so it
// uses the two-pass variance, and has no need of Welford's divisions. EARLY loads the
// parameters along with the row, which saves a wait for memory and costs registers.
template <typename T, typename Pack, Form FORM, int THREADS_PER_ROW, int ROWS_PER_BLOCK,
          int PACKS, bool EARLY = false>
__global__ void __launch_bounds__((THREADS_PER_ROW * ROWS_PER_BLOCK))
    norm_registers(T* __restrict__ out, T* __restrict__ total, float* mean, float* rstd,
                   const T* x, const T* residual, const T* weight, const T* bias,
                   float eps, size_t rows, int cols) {
    using Share = RowShare<Pack, THREADS_PER_ROW, PACKS>;
    // A group past the last row must still take part in the reductions. It reads the
    // last row, and writes nothing.
    const size_t row = size_t(blockIdx.x) * ROWS_PER_BLOCK + threadIdx.y;
    const size_t start = min(row, rows - 1) * cols;

    float first = x[start];
    Share share(x + start, cols / Pack::size);
    Pack weights[PACKS], biases[PACKS] = {};
    const auto load_parameters = [&](int p) {
        weights[p] = Share::at(weight, p);
        if constexpr (!IS_RMS<FORM>) biases[p] = Share::at(bias, p);
    };
    if constexpr (EARLY) share.each(load_parameters);
    if constexpr (HAS_RESIDUAL<FORM>) {
        first = T(first + float(residual[start]));
        const Share other(residual + start, share.length);
        share.each([&](int p) {
            const Pack a = share[p], b = other[p];
            share.packs[p] = make_pack<Pack>([&](int k) { return a[k] + b[k]; });
            if (row < rows) Share::at(total + start, p) = share.packs[p];
        });
    }

    // Measured from the row's first element, the mean of a constant row is exact.
    float mu = 0.0f;
    if constexpr (!IS_RMS<FORM>) {
        const float sum = share.sum([&](float v) { return v - first; });
        mu = first + team_sum<THREADS_PER_ROW>(sum, 0) / cols;
    }
    const float squares = share.sum([&](float v) { return (v - mu) * (v - mu); });
    const float r = rsqrtf(team_sum<THREADS_PER_ROW>(squares, 1) / cols + eps);
    if (row >= rows) return;

    share.each([&](int p) {
        const Pack v = share[p];
        if constexpr (!EARLY) load_parameters(p);
        const Pack w = weights[p], b = biases[p];
        Share::at(out + start, p) =
            make_pack<Pack>([&](int k) { return (v[k] - mu) * r * w[k] + b[k]; });
    });
    if (mean && threadIdx.x == 0) {  // null where no backward pass will follow
        mean[row] = mu;
        rstd[row] = r;
    }
}
