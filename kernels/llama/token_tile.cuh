// A linear layer for up to 64 tokens, on Hopper, at the memory's speed. The tokens are
// wgmma's 64 rows, and a block tile is two boxes of 64 outputs, one for each consumer
// warpgroup. Such tiles may be too few for the SMs, so a cluster's SPLITS blocks divide
// k between them, and add up their sums through distributed shared memory.
#pragma once
#include "cluster.cuh"
#include "overlap.cuh"
#include "ring.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

constexpr int TOKENS = 64, OUTPUTS = 2 * BOX_ROWS;
constexpr int CONSUMER_WARPS = 8, THREADS = 32 * (CONSUMER_WARPS + 1);

// `norm` is a matrix of one row, and is not used without NORM.
struct Operands {
    const TensorMap &x, &norm, &weight;
    int tokens, cols;
};

template <bool NORM>
struct TokenStage {
    SwizzledTile<bf16, TOKENS, TILE_K> x;
    SwizzledTile<bf16, BOX_ROWS, TILE_K> weights[2];
};

template <>
struct TokenStage<true> : TokenStage<false> {
    SwizzledTile<bf16, 8, TILE_K>
        gains;  // the first row; TMA fills the rest with zeros
};

// With NORM, the layer's input is RMSNorm of x.
template <bool NORM, int SPLITS, int STAGES>
struct TokenTile {
    using Stage = TokenStage<NORM>;
    // In the epilogue a thread has one of 64 pairs of outputs, for each of ITEMS
    // tokens.
    static constexpr int ITEMS = (TOKENS / 4 + SPLITS - 1) / SPLITS;
    static constexpr int SQUARES = OUTPUTS;  // the column of a token's sum of squares
    using Sums = float[TOKENS][OUTPUTS + 8];
    static_assert(sizeof(Sums) <= STAGES * sizeof(Stage));

    const Operands in;
    Ring<Stage, STAGES>& ring;
    const int warp = warp_index(), lane = threadIdx.x % 32, split = blockIdx.x % SPLITS;
    const int k_tiles = (in.cols + TILE_K - 1) / TILE_K;
    const int first_k_tile = k_tiles * split / SPLITS;
    const int steps = k_tiles * (split + 1) / SPLITS - first_k_tile;

    // Starts the loads, for the boxes at these rows of the weights, and then waits for
    // the previous kernel.
    __device__ TokenTile(const Operands& in, int first_row, int second_row)
        : in(in), ring(shared_ring()) {
        let_next_kernel_start();
        ring.init(CONSUMER_WARPS);
        if (warp == CONSUMER_WARPS && elect_one()) produce(first_row, second_row);
        wait_for_previous_kernel();
    }

    __device__ static Ring<Stage, STAGES>& shared_ring() {
        extern __shared__ __align__(1024) char memory[];
        return *reinterpret_cast<Ring<Stage, STAGES>*>(memory);
    }

    __device__ int pair() const { return threadIdx.x % 64; }
    __device__ int token(int item) const {
        return (4 * item + threadIdx.x / 64) * SPLITS + split;
    }
    __device__ bool has(int item) const {
        return warp < CONSUMER_WARPS && token(item) < in.tokens;
    }

    // Only x depends on the previous kernel, so the ring fills with weights meanwhile.
    __device__ void produce(int first_row, int second_row) {
        const auto k_of = [&](int step) { return (first_k_tile + step) * TILE_K; };
        const auto load_weights = [&](int step) {
            Barrier& full = ring.reserve(step);
            Stage& stage = ring[step];
            tma_load(&stage.weights[0], in.weight, {first_row, k_of(step)}, full);
            tma_load(&stage.weights[1], in.weight, {second_row, k_of(step)}, full);
            if constexpr (NORM) tma_load(&stage.gains, in.norm, {0, k_of(step)}, full);
        };
        prefetch_map(in.x);
        for (int step = 0; step < min(STAGES, steps); ++step) load_weights(step);
        wait_for_previous_kernel();
        for (int step = 0; step < steps; ++step) {
            if (step >= STAGES) load_weights(step);
            tma_load(&ring[step].x, in.x, {0, k_of(step)}, ring.full[step % STAGES]);
        }
    }

    // The warp's fragments of x times the gains. It adds x's squares to `squares`.
    __device__ void load_normed(unsigned (&a)[TILE_K / 16][4], float (&squares)[2],
                                Stage& stage) const {
#pragma unroll
        for (int k = 0; k < TILE_K; k += 16) {
            ldmatrix(a[k / 16],
                     stage.x.at(warp % 4 * 16 + lane % 16, k + lane / 16 * 8));
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                auto& two = reinterpret_cast<__nv_bfloat162&>(a[k / 16][i]);
                const float2 x = __bfloat1622float2(two);
                squares[i % 2] += x.x * x.x + x.y * x.y;
                const bf16* gains = stage.gains.at(0, k + i / 2 * 8) + lane % 4 * 2;
                two = __hmul2(two, *reinterpret_cast<const __nv_bfloat162*>(gains));
            }
        }
    }

    // The main loop. It leaves the block's partial sums in place of the stages.
    __device__ void consume(Sums& partial) {
        float sums[BOX_ROWS / 8][4] = {}, squares[2] = {};
#pragma unroll 1
        for (int step = 0; step < steps; ++step) {
            Stage& stage = ring.wait(step);
            const auto& weights = stage.weights[warp / 4];
            if constexpr (NORM) {
                unsigned a[TILE_K / 16][4];
                load_normed(a, squares, stage);
                wgmma_fence();
#pragma unroll
                for (int k = 0; k < TILE_K; k += 16) {
                    wgmma(sums, a[k / 16], describe<true>(weights, 0, k));
                }
                wgmma_commit();
            } else {
                warpgroup_multiply<true, true>(sums, stage.x, weights, 0);
            }
            wgmma_wait_for(sums);
            ring.release(step);
        }

        // Neither warpgroup reads a stage any more.
        asm volatile("bar.sync 1, %0;" ::"n"(32 * CONSUMER_WARPS) : "memory");
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            float* row = partial[warp % 4 * 16 + 8 * half + lane / 4];
#pragma unroll
            for (int j = 0; j < BOX_ROWS / 8; ++j) {
                const int col = warp / 4 * BOX_ROWS + 8 * j + lane % 4 * 2;
                *reinterpret_cast<float2*>(row + col) = {sums[j][2 * half],
                                                         sums[j][2 * half + 1]};
            }
            if constexpr (NORM) {
                squares[half] += __shfl_xor_sync(~0u, squares[half], 1);
                squares[half] += __shfl_xor_sync(~0u, squares[half], 2);
                if (warp < 4 && lane % 4 == 0) row[SQUARES] = squares[half];
            }
        }
    }

    // Multiplies, and calls write(item, y) for each of the thread's tokens. y has the
    // outputs in the tile's columns `first` and `second`. Every thread must call it.
    template <typename Write>
    __device__ void multiply(int first, int second, float eps, Write write) {
        Sums& partial = reinterpret_cast<Sums&>(ring.stages);
        if (warp < CONSUMER_WARPS) consume(partial);
        __syncwarp();
        if constexpr (SPLITS > 1) cluster_sync();
        if constexpr (SPLITS == 1) __syncthreads();

        // The splits are added in order, so every run gives the same bits.
        float3 totals[ITEMS] = {};
#pragma unroll
        for (int item = 0; item < ITEMS; ++item) {
            if (!has(item)) continue;
#pragma unroll
            for (int from = 0; from < SPLITS; ++from) {
                float* row = partial[token(item)];
                if constexpr (SPLITS > 1) row = in_block(row, from);
                totals[item].x += row[first], totals[item].y += row[second];
                if constexpr (NORM) totals[item].z += row[SQUARES];
            }
        }
        if constexpr (SPLITS > 1) __cluster_barrier_arrive();
#pragma unroll
        for (int item = 0; item < ITEMS; ++item) {
            const auto [a, b, squares] = totals[item];
            const float rstd = NORM ? rsqrtf(squares / in.cols + eps) : 1.0f;
            if (has(item)) write(item, float2{a * rstd, b * rstd});
        }
        // A block must not leave while another may still read its sums.
        if constexpr (SPLITS > 1) __cluster_barrier_wait();
    }
};
