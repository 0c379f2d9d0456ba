// A linear layer for up to 64 tokens, on Hopper, at the memory's speed. The tokens are
// wgmma's 64 rows, and a block tile is two boxes of 64 outputs, one for each consumer
// warpgroup. Such tiles may be too few for the SMs, so a cluster's SPLITS blocks divide
// k between them, and add up their sums through distributed shared memory.
#pragma once
#include "exchange.cuh"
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
    // In the epilogue a block has a share of the tokens. A thread has one of 64 pairs
    // of outputs, for up to ITEMS of those.
    static constexpr int SHARE = (TOKENS + SPLITS - 1) / SPLITS,
                         ITEMS = (SHARE + 3) / 4;

    struct alignas(16) TokenSums {
        float outputs[OUTPUTS], squares;
    };
    // They take the place of the stages: the block's own, and its share of each
    // block's.
    struct Sums {
        TokenSums own[TOKENS], inbox[SPLITS][SPLITS > 1 ? SHARE : 1];
    };
    static_assert(sizeof(Sums) <= STAGES * sizeof(Stage));

    const Operands in;
    Ring<Stage, STAGES>& ring = shared_ring();
    // The ring's barriers leave most of their KiB empty.
    Exchange<SPLITS>& exchange =
        *reinterpret_cast<Exchange<SPLITS>*>(ring.empty + STAGES);
    const int warp = warp_index(), lane = threadIdx.x % 32, split = blockIdx.x % SPLITS;
    const int k_tiles = (in.cols + TILE_K - 1) / TILE_K;
    const int first_k_tile = k_tiles * split / SPLITS;
    const int steps = k_tiles * (split + 1) / SPLITS - first_k_tile;
    const int share = (in.tokens + SPLITS - 1) / SPLITS;

    // Starts the loads, for the boxes at these rows of the weights, and then waits for
    // the previous kernel.
    __device__ TokenTile(const Operands& in, int first_row, int second_row) : in(in) {
        let_next_kernel_start();
        if constexpr (SPLITS > 1) exchange.init();
        ring.init(CONSUMER_WARPS);
        if (warp == CONSUMER_WARPS && elect_one()) produce(first_row, second_row);
        wait_for_previous_kernel();
    }

    __device__ static Ring<Stage, STAGES>& shared_ring() {
        extern __shared__ __align__(1024) char memory[];
        return *reinterpret_cast<Ring<Stage, STAGES>*>(memory);
    }

    __device__ int tokens_of(int block) const {
        return max(min(in.tokens - block * share, share), 0);
    }
    __device__ int pair() const { return threadIdx.x % 64; }
    __device__ int place(int item) const { return 4 * item + threadIdx.x / 64; }
    __device__ int token(int item) const { return split * share + place(item); }
    __device__ bool has(int item) const { return place(item) < tokens_of(split); }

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
#pragma unroll 1
        for (int step = 0; step < min(STAGES, steps); ++step) load_weights(step);
        wait_for_previous_kernel();
#pragma unroll 1
        for (int step = 0; step < steps; ++step) {
            if (step >= STAGES) load_weights(step);
            tma_load(&ring[step].x, in.x, {0, k_of(step)}, ring.full[step % STAGES]);
        }
    }

    // The warp's fragments of x times the gains. The sums of squares are the diagonal
    // of x @ x.T, so the tensor cores add those up too, for 8 rows in each of `grams`.
    __device__ void load_normed(unsigned (&fragments)[TILE_K / 16][4],
                                float (&grams)[2][4], Stage& stage) const {
#pragma unroll
        for (int k = 0; k < TILE_K; k += 16) {
            unsigned* a = fragments[k / 16];
            ldmatrix(a, stage.x.at(warp % 4 * 16 + lane % 16, k + lane / 16 * 8));
            const unsigned upper[2] = {a[0], a[2]}, lower[2] = {a[1], a[3]};
            mma(grams[0], a, upper), mma(grams[1], a, lower);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                auto& two = reinterpret_cast<__nv_bfloat162&>(a[i]);
                const bf16* gains = stage.gains.at(0, k + i / 2 * 8) + lane % 4 * 2;
                two = __hmul2(two, *reinterpret_cast<const __nv_bfloat162*>(gains));
            }
        }
    }

    __device__ void main_loop(float (&sums)[BOX_ROWS / 8][4], float (&grams)[2][4]) {
#pragma unroll 1
        for (int step = 0; step < steps; ++step) {
            Stage& stage = ring.wait(step);
            const auto& weights = stage.weights[warp / 4];
            if constexpr (NORM) {
                unsigned a[TILE_K / 16][4];
                load_normed(a, grams, stage);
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
    }

    __device__ void store(TokenSums* own, const float (&sums)[BOX_ROWS / 8][4],
                          const float (&grams)[2][4]) const {
        const int g = lane / 4, c = lane % 4;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            TokenSums& row = own[warp % 4 * 16 + 8 * half + g];
#pragma unroll
            for (int j = 0; j < BOX_ROWS / 8; ++j) {
                float* to = row.outputs + warp / 4 * BOX_ROWS + 8 * j + 2 * c;
                *reinterpret_cast<float2*>(to) = {sums[j][2 * half],
                                                  sums[j][2 * half + 1]};
            }
            if (NORM && warp < 4 && c == g / 2) {
                row.squares = g % 2 ? grams[half][2 * half + 1] : grams[half][2 * half];
            }
        }
    }

    __device__ static void sync_consumers() {
        asm volatile("bar.sync 1, %0;" ::"n"(32 * CONSUMER_WARPS) : "memory");
    }

    // Multiplies, and calls write(item, y) for each of the thread's tokens. y has the
    // outputs in the tile's columns `first` and `second`. Every thread must call it.
    template <int UNROLL = ITEMS, typename Write>
    __device__ void multiply(int first, int second, float eps, Write write) {
        if (warp == CONSUMER_WARPS) return;
        float sums[BOX_ROWS / 8][4] = {}, grams[2][4] = {};
        main_loop(sums, grams);
        sync_consumers();  // neither warpgroup reads a stage any more

        Sums& shared = reinterpret_cast<Sums&>(ring.stages);
        if constexpr (SPLITS > 1) exchange.open(tokens_of(split) * sizeof(TokenSums));
        store(shared.own, sums, grams);
        if constexpr (SPLITS > 1) fence_async_path();
        sync_consumers();
        if constexpr (SPLITS > 1) {
            const int block = threadIdx.x;
            exchange.swap(shared.inbox[split], shared.own + min(block, SPLITS) * share,
                          tokens_of(block) * sizeof(TokenSums));
        }

        // The splits are added in order, so every run gives the same bits.
#pragma unroll UNROLL
        for (int item = 0; item < ITEMS; ++item) {
            if (!has(item)) break;
            float a = 0.0f, b = 0.0f, squares = 0.0f;
#pragma unroll
            for (int from = 0; from < SPLITS; ++from) {
                const TokenSums& part = SPLITS == 1 || from == split
                                            ? shared.own[token(item)]
                                            : shared.inbox[from][place(item)];
                a += part.outputs[first], b += part.outputs[second];
                if constexpr (NORM) squares += part.squares;
            }
            const float rstd = NORM ? rsqrtf(squares / in.cols + eps) : 1.0f;
            write(item, float2{a * rstd, b * rstd});
        }
        if constexpr (SPLITS > 1) exchange.close();
    }
};
