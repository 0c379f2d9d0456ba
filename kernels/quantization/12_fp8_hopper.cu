// needs: sm_90a
//
// An fp8 GEMM, with a scale for each row of x and each column of the weights. It is the
// persistent, warp-specialised GEMM of 16 bits, with twice the terms in each byte of a
// stage. wgmma adds fp8 products in less than float32's precision, so each K-tile's
// sums start from zero and are then promoted: added to float32 accumulators.
#include "formats.cuh"
#include "ring.cuh"
#include "store_sums.cuh"
#include "tile_order.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

constexpr int TILE_M = 128, HALF_N = 128, CONSUMER_WARPS = 8, BLOCKS = 2, BAND = 8;

// The swizzle and the descriptors count bytes, so two codes pass for a 16-bit element.
using Pair = uint16_t;

// Starts sums = a @ b, or sums += a @ b, for 64 x 32 of a and 32 x 128 of b.
__device__ inline void wgmma_fp8(float (&sums)[HALF_N / 8][4], Descriptor<Pair, true> a,
                                 Descriptor<Pair, true> b, bool add) {
    asm volatile(
        "{ .reg .pred add; setp.ne.b32 add, %64, 0;"
        "wgmma.mma_async.sync.aligned.m64n128k32.f32.e4m3.e4m3 " NAMES_N128
        "%65, %66, add, 1, 1; }"
        : SUMS_N128
        : "r"(int(add)), "l"(a.bits), "l"(b.bits)
        : "memory");
}

// A block tile is TILE_M by HALVES * HALF_N. A cluster's blocks take tiles one above
// another, and share the loads of the weights.
template <typename T, int HALVES, int STAGES, int EPILOGUE>
__global__ void __cluster_dims__(BLOCKS) __launch_bounds__(3 * WARPGROUP, 1)
    matmul_fp8_hopper(T* out, const __grid_constant__ TensorMap x,
                      const __grid_constant__ TensorMap w, const bf16* x_scales,
                      const bf16* w_scales, const T* bias, int m, int n, int steps) {
    constexpr int TILE_N = HALVES * HALF_N;
    struct Stage {
        SwizzledTile<Pair, TILE_M, K_TILE / 2> x;
        SwizzledTile<Pair, TILE_N, K_TILE / 2> w;
    };
    extern __shared__ __align__(1024) char memory[];
    auto& ring = *reinterpret_cast<Ring<Stage, STAGES, BLOCKS>*>(memory);

    const int warp = warp_index(), lane = threadIdx.x % 32;
    const int down = ceil_div(m, TILE_M * BLOCKS), across = ceil_div(n, TILE_N);
    const int first_tile = blockIdx.x / BLOCKS, clusters = gridDim.x / BLOCKS;
    const auto corner_of = [&](int tile) {
        const TilePlace place = tile_at<BAND>(tile, down, across);
        const int row = place.row * BLOCKS + blockIdx.x % BLOCKS;
        return Coord{row * TILE_M, place.col * TILE_N};
    };
    ring.init(CONSUMER_WARPS);
    unsigned iteration = 0;

    const auto producer = [&](Coord at) {
#pragma unroll 1
        for (int step = 0; step < steps; ++step, ++iteration) {
            Barrier& full = ring.reserve(iteration);
            tma_load_tile(ring[iteration].x, x, {at.row, step * K_TILE}, full);
            tma_load_tile<BLOCKS>(ring[iteration].w, w, {at.col, step * K_TILE}, full);
        }
    };

    // While one warpgroup promotes, the other's wgmmas have the tensor cores.
    const auto consumer = [&](Coord at) {
        float sums[HALVES][HALF_N / 8][4] = {}, partial[HALF_N / 8][4];
#pragma unroll 1
        for (int step = 0; step < steps; ++step, ++iteration) {
            const Stage& stage = ring.wait(iteration);
#pragma unroll
            for (int half = 0; half < HALVES; ++half) {
                wgmma_fence();
#pragma unroll
                for (int pair = 0; pair < K_TILE / 2; pair += 16) {
                    wgmma_fp8(partial, describe<true>(stage.x, warp / 4 * 64, pair),
                              describe<true>(stage.w, half * HALF_N, pair), pair > 0);
                }
                wgmma_commit();
                wgmma_wait_for(partial);
                if (half == HALVES - 1) ring.release(iteration);
#pragma unroll
                for (int i = 0; i < HALF_N / 2; ++i) {
                    sums[half][i / 4][i % 4] += partial[i / 4][i % 4];
                }
            }
        }

        const int top = at.row + 16 * warp;
        const float of_row[2] = {float(x_scales[min(top + lane / 4, m - 1)]),
                                 float(x_scales[min(top + lane / 4 + 8, m - 1)])};
#pragma unroll
        for (int half = 0; half < HALVES; ++half) {
            const int left = at.col + half * HALF_N;
#pragma unroll
            for (int i = 0; i < HALF_N / 2; ++i) {
                const int col = min(left + i / 4 * 8 + lane % 4 * 2 + i % 2, n - 1);
                sums[half][i / 4][i % 4] *= of_row[i % 4 / 2] * float(w_scales[col]);
            }
            store_strip<EPILOGUE>(out, n, m, n, top, left, sums[half], bias);
        }
    };

    if (warp < CONSUMER_WARPS) {
        grow_registers<232>();
        for (int tile = first_tile; tile < down * across; tile += clusters) {
            consumer(corner_of(tile));
        }
    } else {
        shrink_registers<40>();
        if (warp == CONSUMER_WARPS && elect_one()) {
            for (int tile = first_tile; tile < down * across; tile += clusters) {
                producer(corner_of(tile));
            }
            ring.drain(iteration);
        }
    }
}
