#include "column_strip.cuh"

// Column sums as a two-pass reduction. Splitting the rows into ranges, or
// strips, makes enough blocks to fill the GPU. A second launch of the same kernel adds
// up the strips' partial sums, in a fixed order.
template <typename Out, typename T, typename Vec>
__global__ void __launch_bounds__(WARP_SIZE* STRIP_WARPS)
    strip_sums(Out* out, const T* x, size_t rows, size_t cols) {
    sum_strip<Vec::size, 8>(
        out, rows, cols, [&](size_t i) { return reinterpret_cast<const Vec*>(x)[i]; },
        [](size_t, Vec vector) { return vector; });
}
