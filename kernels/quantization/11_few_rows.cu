// needs: sm_80
//
// Up to 16 rows of x times a quantized matrix, at the memory's speed. It computes the
// transpose, so the weights are mma's a, which is 16 tall, and x is its b, which is 8
// wide. Codes become fragments in the lane that loaded them, and the scales multiply
// the float32 sums. A block's warps share 16 TILES outputs, and split k between them.
#include "async_copy.cuh"
#include "divisor.cuh"
#include "epilogue.cuh"
#include "formats.cuh"

constexpr int WARPS = 8, STAGES = 3;
constexpr int STEP_BYTES = 64;  // of each output's codes: 16 for each lane of a quad

// copy_async, with a hint. A step takes only 64 bytes of an output's codes, and DRAM
// prefers longer runs, so L2 is told to fetch all the 256 around them.
__device__ inline void copy_codes(void* to_shared, const void* from_global) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;"
                 :
                 : "r"(shared_address(to_shared)),
                   "l"(__cvta_generic_to_global(from_global))
                 : "memory");
}

// ACROSS is the fragments of 8 rows of x. A step has one scale for each output, or with
// SPANS = 4, which is for int4, one for each 32 inputs. k is a multiple of 8.
template <typename Format, typename T, int TILES, int ACROSS, int SPANS, int EPILOGUE>
__global__ void __launch_bounds__(32 * WARPS, 2)
    matmul_few_rows(T* out, const T* x, const uint8_t* codes, const bf16* scales,
                    const T* bias, int m, int n, int k, int group) {
    constexpr int OUTPUTS = 16 * TILES, ROWS = 8 * ACROSS;
    constexpr int OCTETS = 4 / Format::WORDS;  // that a lane has in a step
    constexpr int STEP = 4 * OCTETS * OCTET;   // inputs
    __shared__ union {
        // A lane reads only what it copied itself, so the main loop has no barrier.
        Packed128<unsigned> stages[WARPS][STAGES][2 * TILES][32];
        float sums[WARPS][ROWS][OUTPUTS + 4];  // padded against bank conflicts
    } shared;

    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int g = lane / 4, c = lane % 4, steps = padded(k) / STEP;
    // Blocks that need the same weights are neighbours, so that they meet in L2.
    const int blocks_down = (m + ROWS - 1) / ROWS;
    const int top = blockIdx.x % blocks_down * ROWS;
    const int left = blockIdx.x / blocks_down * OUTPUTS;

    // Past the edge the last output is computed again, and is not stored. So is the
    // last row. An offset within the block's codes fits in 32 bits, which saves
    // registers.
    const int last = n - 1 - left;
    codes += size_t(left) * steps * STEP_BYTES + 16 * c;
    const auto prefetch = [&](int step, int stage) {
        if (step < steps) {
#pragma unroll
            for (int i = 0; i < 2 * TILES; ++i) {
                const unsigned piece = min(8 * i + g, last) * steps + step;
                copy_codes(&shared.stages[warp][stage][i][lane],
                           codes + size_t(piece) * STEP_BYTES);
            }
        }
        commit_copies();
    };

    // What multiplies a step's codes. A lane loads one scale in 32, and shuffles share
    // them out. A dot product's terms may come in any order, so the lane's octet j
    // serves as its part of two mmas, and meets the 8 neighbouring inputs that it
    // stands for.
    struct Factors {
        Packed128<unsigned> inputs[OCTETS][ACROSS];
        unsigned scales[SPANS][(OUTPUTS + 31) / 32];
    };
    const Divisor groups = group;
    const auto factors_of = [&](int step) {
        Factors factors = {};
        if (step >= steps) return factors;
#pragma unroll
        for (int across = 0; across < ACROSS; ++across) {
            const T* row = x + size_t(min(top + 8 * across + g, m - 1)) * k;
#pragma unroll
            for (int j = 0; j < OCTETS; ++j) {
                const int first =
                    step * STEP + Format::place_of(OCTETS * c + j) * OCTET;
                if (first >= k) continue;
                factors.inputs[j][across] =
                    load128(reinterpret_cast<const unsigned*>(row + first));
            }
        }
#pragma unroll
        for (int span = 0; span < SPANS; ++span) {
            const auto [number, _] = groups.divide(step * STEP + 32 * span);
            const auto* bits =
                reinterpret_cast<const uint16_t*>(scales + size_t(number) * n + left);
#pragma unroll
            for (int i = 0; i < OUTPUTS; i += 32) {
                factors.scales[span][i / 32] = bits[min(i + lane % OUTPUTS, last)];
            }
        }
        return factors;
    };

    prefetch(warp, 0);
    Factors next = factors_of(warp);
    for (int ahead = 1; ahead < STAGES - 1; ++ahead)
        prefetch(warp + ahead * WARPS, ahead);

    float sums[TILES][ACROSS][4] = {};
    int current = 0, free = STAGES - 1;  // stages
    for (int step = warp; step < steps; step += WARPS) {
        // An SM's loads queue together. Asked for after the copies for a later
        // step, these would have to wait for them.
        const Factors factors = next;
        next = factors_of(step + WARPS);
        prefetch(step + (STAGES - 1) * WARPS, free);

        wait_for_copies<STAGES - 1>();
        const auto& stage = shared.stages[warp][current];
        free = current, current = current + 1 == STAGES ? 0 : current + 1;
#pragma unroll
        for (int tile = 0; tile < TILES; ++tile) {
            const auto upper = load128(stage[2 * tile][lane].values);
            const auto lower = load128(stage[2 * tile + 1][lane].values);
#pragma unroll
            for (int span = 0; span < SPANS; ++span) {
                float partial[ACROSS][4] = {};
#pragma unroll
                for (int j = span; j < span + OCTETS / SPANS; ++j) {
                    unsigned up[4], down[4];
                    Format::template unpack<T>(up, upper.values + j * Format::WORDS);
                    Format::template unpack<T>(down, lower.values + j * Format::WORDS);
#pragma unroll
                    for (int i = 0; i < 4; i += 2) {
                        const unsigned a[4] = {up[i], down[i], up[i + 1], down[i + 1]};
#pragma unroll
                        for (int across = 0; across < ACROSS; ++across) {
                            mma<T>(partial[across], a,
                                   factors.inputs[j][across].values + i);
                        }
                    }
                }
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    const unsigned bits =
                        __shfl_sync(~0u, factors.scales[span][tile / 2] << 16,
                                    tile % 2 * 16 + 8 * half + g);
#pragma unroll
                    for (int i = 0; i < 2 * ACROSS; ++i) {
                        sums[tile][i / 2][2 * half + i % 2] +=
                            __uint_as_float(bits) * partial[i / 2][2 * half + i % 2];
                    }
                }
            }
        }
    }

    // The warps' sums are added in order, so every run gives the same bits.
    __syncthreads();
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
#pragma unroll
        for (int i = 0; i < 4 * ACROSS; ++i) {
            const int row = i / 4 * 8 + 2 * c + i % 2,
                      col = 16 * tile + i % 4 / 2 * 8 + g;
            shared.sums[warp][row][col] = sums[tile][i / 4][i % 4];
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < ROWS * OUTPUTS; i += 32 * WARPS) {
        const int row = i / OUTPUTS, col = i % OUTPUTS;
        if (top + row >= m || left + col >= n) continue;
        float sum = 0;
#pragma unroll
        for (int each = 0; each < WARPS; ++each) sum += shared.sums[each][row][col];
        finish_aligned<EPILOGUE, 1>(out + size_t(top + row) * n, left + col, &sum,
                                    bias);
    }
}
