#include "conv_finish.cuh"

// The second kernel of a split-K convolution. It adds up the splits' float32 sums, in
// order, and applies the epilogue. A thread has WIDTH neighbouring pixels.
// launch: grid = ceil_div(vectors, 256), block = 256
template <typename T, Activation ACTIVATION, bool RESIDUAL, int WIDTH, int SPLITS>
__global__ void conv_sum_splits(T* out, const float* parts, const T* bias,
                                const T* residual, const T* slope, int slope_step,
                                unsigned vectors, unsigned area, unsigned channels) {
    const unsigned vector = blockIdx.x * blockDim.x + threadIdx.x;
    if (vector >= vectors) return;
    const int channel = vector * WIDTH / area % channels;
    const ChannelEpilogue<T, ACTIVATION> epilogue(bias, slope, slope_step, channel);
    const auto* from =
        reinterpret_cast<const Neighbours<float, WIDTH>*>(parts) + vector;
    float sums[WIDTH] = {};
#pragma unroll
    for (size_t split = 0; split < SPLITS; ++split) {
        const Neighbours<float, WIDTH> part = from[split * vectors];
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) sums[i] += part.values[i];
    }
    epilogue.template write<WIDTH, RESIDUAL>(out, residual, vector * WIDTH, sums);
}
