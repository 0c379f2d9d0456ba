// The two matrices of a convolution of any size, for implicit_gemm. k runs over the
// taps, and within a tap over the input channels.
#pragma once
#include "conv_sizes.cuh"
#include "divisor.cuh"
#include "implicit_operands.cuh"
#include "shared_address.cuh"

// One axis of a convolution. Term t of pixel p is
//     weight[first_tap + t * tap_step] * x[p * stride + shift + t * dilation]
// and their sum is out[phase + p * phases].
struct Axis {
    int taps, first_tap, tap_step;
    int stride, shift, dilation;
    int phase, phases;

    __device__ static Axis forward(int taps, int stride, int pad, int dilation) {
        return {taps, 0, 1, stride, -pad, dilation, 0, 1};
    }

    // Input i reaches output i * stride - pad + tap * dilation. So the outputs of one
    // phase, which leave the same remainder by the stride, all use the same few taps.
    __device__ static Axis transposed(int taps, int stride, int pad, int dilation,
                                      int phase) {
        int first = 0, step = 1;
        while (first < taps && (phase + pad - first * dilation) % stride) ++first;
        while (step < taps && step * dilation % stride) ++step;
        const int used = (taps - first + step - 1) / step;
        const int shift = (phase + pad - first * dilation) / stride;
        return {used, first, step, 1, shift, -step * dilation / stride, phase, stride};
    }
};

// What a value of k, and the number of a pixel, stand for.
struct ConvIndex {
    struct Term {
        unsigned down, right, channel;
    };
    struct Pixel {
        unsigned image, row, col;
    };
    ConvSizes sizes;
    Axis y, x;
    Divisor channels = sizes.in_channels;
    Divisor taps_across = max(x.taps, 1);  // a phase may have none
    Divisor rows = (sizes.out_height + y.phases - 1) / y.phases;
    Divisor cols = (sizes.out_width + x.phases - 1) / x.phases;
    unsigned terms = y.taps * x.taps * sizes.in_channels;
    unsigned pixels = sizes.images * rows.value * cols.value;

    __device__ Term term(unsigned k) const {
        const auto [tap, channel] = channels.divide(k);
        const auto [down, right] = taps_across.divide(tap);
        return {down, right, channel};
    }

    __device__ Pixel pixel(unsigned number) const {
        const auto [line, col] = cols.divide(number);
        const auto [image, row] = rows.divide(line);
        return {image, row, col};
    }
};

// A row for each filter of a group, from weights stored as [out][height][width][in].
template <typename T>
struct FilterMatrix {
    const T* data;
    const ConvIndex& index;

    __device__ Place operator()(unsigned filter, unsigned k) const {
        const ConvSizes& sizes = index.sizes;
        const auto [down, right, channel] = index.term(k);
        const unsigned i = index.y.first_tap + down * index.y.tap_step;
        const unsigned j = index.x.first_tap + right * index.x.tap_step;
        const unsigned length =
            sizes.filter_height * sizes.filter_width * sizes.in_channels;
        const unsigned along =
            (i * sizes.filter_width + j) * sizes.in_channels + channel;
        return {filter * length + along,
                filter < sizes.out_channels && k < index.terms};
    }
};

// A row for each pixel, from images with their channels last. The offset is a part that
// depends on the pixel, which the compiler takes out of the main loop, plus one that
// depends on k, which all a thread's rows share.
template <typename T>
struct PatchMatrix {
    const T* data;
    const ConvIndex& index;

    __device__ Place operator()(unsigned pixel, unsigned k) const {
        const ConvSizes& sizes = index.sizes;
        // Pixels past the end repeat the last one, and their sums are not stored.
        const auto [image, row, col] = index.pixel(min(pixel, index.pixels - 1));
        const unsigned top = row * index.y.stride + index.y.shift;
        const unsigned left = col * index.x.stride + index.x.shift;
        const unsigned corner =
            (image * sizes.groups * sizes.height + top) * sizes.width + left;

        const auto term = index.term(k);
        const unsigned down = term.down * index.y.dilation;
        const unsigned right = term.right * index.x.dilation;
        const unsigned along =
            (down * sizes.width + right) * sizes.in_channels + term.channel;
        // As unsigned, a negative row or column is too large.
        const bool inside = (top + down < sizes.height) & (left + right < sizes.width);
        return {corner * sizes.in_channels + along, inside && k < index.terms};
    }
};

// For a 1 x 1 filter, images with their channels first are already a matrix, with a row
// for each channel. No chunk may straddle two images.
template <typename T>
struct PlaneMatrix {
    const T* data;
    const ConvIndex& index;

    __device__ Place operator()(unsigned channel, unsigned pixel) const {
        const ConvSizes& sizes = index.sizes;
        const auto [image, row, col] = index.pixel(pixel);
        const unsigned plane = image * sizes.groups * sizes.in_channels + channel;
        return {plane * (sizes.height * sizes.width) + row * sizes.width + col,
                channel < sizes.in_channels && pixel < index.pixels};
    }
};

// The same in float32, where an image's pixels are not a whole number of chunks.
struct RaggedPlanes : PlaneMatrix<float> {};

// So it is copied an element at a time. A thread has one pixel, in every DOWN-th
// channel.
template <int THREADS, typename Tile>
__device__ inline void gather_tile(Tile& tile, const RaggedPlanes& matrix, int top,
                                   int left) {
    constexpr int DOWN = THREADS / Tile::cols;
    static_assert(DOWN * Tile::cols == THREADS);
    const int col = threadIdx.x % Tile::cols;
#pragma unroll
    for (int first = 0; first < Tile::rows; first += DOWN) {
        const int row = first + threadIdx.x / Tile::cols;
        const Place place = matrix(top + row, left + col);
        const float* from = matrix.data + (place.exists ? place.offset : 0);
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                     :
                     : "r"(shared_address(tile.at(row, col))),
                       "l"(__cvta_generic_to_global(from)), "r"(place.exists ? 4 : 0)
                     : "memory");
#else
        *tile.at(row, col) = place.exists ? *from : 0.0f;
#endif
    }
}
