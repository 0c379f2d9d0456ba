#include "conv_finish.cuh"
#include "conv_operands.cuh"
#include "implicit_gemm.cuh"

enum class Form { forward, transposed, pointwise, ragged_pointwise };

template <Form FORM>
__device__ inline ConvIndex index_of(const ConvSizes& s, int phase) {
    if constexpr (FORM == Form::transposed) {
        return {s,
                Axis::transposed(s.filter_height, s.stride_y, s.pad_y, s.dilation_y,
                                 phase / s.stride_x),
                Axis::transposed(s.filter_width, s.stride_x, s.pad_x, s.dilation_x,
                                 phase % s.stride_x)};
    } else {
        return {s, Axis::forward(s.filter_height, s.stride_y, s.pad_y, s.dilation_y),
                Axis::forward(s.filter_width, s.stride_x, s.pad_x, s.dilation_x)};
    }
}

// out = filters @ patches, as an implicit GEMM. A block tile is FILTERS output channels
// by PIXELS pixels, numbered through the whole batch. That way round, a row of the
// accumulators is a run of one channel, as the output wants it.
//
// x and weight come from conv_repack, unless the form is a pointwise one. WIDTH is the
// number of elements in one store. With SPLITS above 1, blockIdx.z takes a part of each
// sum, and `out` has an array for each part.
template <typename T, typename Operand, Form FORM, Activation ACTIVATION, bool RESIDUAL,
          int WIDTH, int SPLITS, int FILTERS, int PIXELS, int STAGES, int BLOCKS_PER_SM>
__global__ void __launch_bounds__(2 * FILTERS, BLOCKS_PER_SM)
    conv_implicit(T* __restrict__ out, const Operand* x, const Operand* weight,
                  const T* __restrict__ bias, const T* __restrict__ residual,
                  const T* __restrict__ slope, int slope_step, ConvSizes sizes) {
    // Blocks that read the same pixels run together, and so find them in L2.
    const unsigned phases =
        FORM == Form::transposed ? sizes.stride_y * sizes.stride_x : 1;
    const unsigned tiles_down = (sizes.out_channels + FILTERS - 1) / FILTERS;
    const unsigned tile = blockIdx.x / phases, group = blockIdx.y;
    const int top = tile % tiles_down * FILTERS, left = tile / tiles_down * PIXELS;
    const ConvIndex index = index_of<FORM>(sizes, blockIdx.x % phases);

    x += group * sizes.in_channels * sizes.height * sizes.width;
    weight += group * sizes.out_channels * sizes.in_channels * sizes.filter_height *
              sizes.filter_width;
    const size_t area = sizes.out_height * sizes.out_width;
    int first = 0, terms = index.terms;
    if constexpr (SPLITS > 1) {
        const int k_tiles = (terms + TILE_K - 1) / TILE_K;
        first = k_tiles * blockIdx.z / SPLITS * TILE_K;
        terms = min(k_tiles * (blockIdx.z + 1) / SPLITS * TILE_K, terms) - first;
        out += blockIdx.z * area * sizes.images * sizes.groups * sizes.out_channels;
    }
    const FilterMatrix<Operand> filters{weight, index};
    AccumulatorTile<FILTERS, PIXELS>* sums;
    if constexpr (FORM == Form::pointwise) {
        sums = &implicit_gemm<Operand, FILTERS, STAGES, true, false, PIXELS>(
            filters, PlaneMatrix<Operand>{x, index}, top, left, first, terms);
    } else if constexpr (FORM == Form::ragged_pointwise) {
        sums = &implicit_gemm<Operand, FILTERS, STAGES, true, false, PIXELS>(
            filters, RaggedPlanes{{x, index}}, top, left, first, terms);
    } else {
        sums = &implicit_gemm<Operand, FILTERS, STAGES, true, true, PIXELS>(
            filters, PatchMatrix<Operand>{x, index}, top, left, first, terms);
    }

    // The epilogue. A thread has every DOWN-th channel, and loads their biases
    // together.
    constexpr int ACROSS = WIDTH == 1 ? 32 : 16, DOWN = 2 * FILTERS / ACROSS;
    const int first_row = threadIdx.x / ACROSS, rows = sizes.out_channels - top;
    const int first_filter = group * sizes.out_channels + top;
    ChannelEpilogue<T, ACTIVATION> epilogues[FILTERS / DOWN];
#pragma unroll
    for (int i = 0; i < FILTERS / DOWN; ++i) {
        const int row = min(first_row + i * DOWN, rows - 1);
        epilogues[i] = {bias, slope, slope_step, first_filter + row};
    }
    for (int col = threadIdx.x % ACROSS * WIDTH; col < PIXELS; col += ACROSS * WIDTH) {
        const auto pixel = index.pixel(left + col);
        const int out_row = pixel.row * index.y.phases + index.y.phase;
        const int out_col = pixel.col * index.x.phases + index.x.phase;
        if (pixel.image >= sizes.images) return;
        if (out_row >= sizes.out_height || out_col >= sizes.out_width) continue;
        const size_t plane =
            pixel.image * sizes.groups * sizes.out_channels + first_filter + first_row;
        const size_t corner = plane * area + out_row * sizes.out_width + out_col;
#pragma unroll
        for (int i = 0; i < FILTERS / DOWN; ++i) {
            const int row = first_row + i * DOWN;
            const auto vector =
                *reinterpret_cast<Neighbours<float, WIDTH>*>(sums->at(row, col));
            if (row < rows) {
                epilogues[i].template write<WIDTH, RESIDUAL>(
                    out, residual, corner + i * DOWN * area, vector.values);
            }
        }
    }
}
