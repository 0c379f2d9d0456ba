// The two GEMMs of warp_gemms.cuh for float32, on the tensor cores of sm_80 and later.
//
// Those take TF32, which has 11 of float32's 24 significant bits. So each operand is
// split into two TF32 numbers, x = high + low, and a product into three:
//
//     a * b = a.high * b.high + a.high * b.low + a.low * b.high
//
// The fourth, a.low * b.low, is at most about 2^-22 of the whole. This is called
// 3xTF32.
#pragma once
#include "warp_gemms.cuh"

constexpr int MOST_STEPS = 4;  // of 8 terms each, that a tensor core adds up by itself

struct Split {
    unsigned high, low;
};

// Rounds to a TF32, and keeps what that lost. The subtraction is exact. The factor adds
// about half of TF32's last place before the cut, and leaves infinities and NaNs alone.
__device__ inline Split split(float x) {
    const unsigned high = __float_as_uint(x * 1.00035f) & 0xffffe000;
    return {high, __float_as_uint(x - __uint_as_float(high))};
}

// sums (16 x 8) += a (16 x 8) @ b (8 x 8), of each operand's high or low part. With
// g = lane / 4 and t = lane % 4, a lane holds these (row, column):
//     a[0] (g, t)    a[1] (g + 8, t)    a[2] (g, t + 4)    a[3] (g + 8, t + 4)
//     b[0] (t, g)    b[1] (t + 4, g)
template <bool A_LOW, bool B_LOW>
__device__ inline void mma_tf32(float* sums, const Split* a, const Split* b) {
    const auto of_a = [&](int i) { return A_LOW ? a[i].low : a[i].high; };
    const auto of_b = [&](int i) { return B_LOW ? b[i].low : b[i].high; };
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, "
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(of_a(0)), "r"(of_a(1)), "r"(of_a(2)), "r"(of_a(3)), "r"(of_b(0)),
          "r"(of_b(1)));
}

// sums += a (16 x 8 STEPS) @ b (8 STEPS x 8). A tensor core rounds its sum towards
// zero, and over a long sum those errors would pile up. So it starts from 0, with the
// small terms first, and the CUDA cores add its result to the total.
template <bool SWAPPED, int STEPS>
__device__ inline void add_product(float* sums, const Split* a, const Split* b) {
    float part[4] = {};
#pragma unroll
    for (int k = 0; k < STEPS; ++k) {
        mma_tf32<!SWAPPED, SWAPPED>(part, a + 4 * k, b + 2 * k);
        mma_tf32<SWAPPED, !SWAPPED>(part, a + 4 * k, b + 2 * k);
    }
    // An infinity's low part is inf - inf = NaN. fmaxf puts a finite number in its
    // place, and the high parts' product, which is then not finite, decides the result.
#pragma unroll
    for (float& small_terms : part) small_terms = fmaxf(small_terms, -FLT_MAX);
#pragma unroll
    for (int k = 0; k < STEPS; ++k) mma_tf32<false, false>(part, a + 4 * k, b + 2 * k);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += part[i];
}

// ldmatrix takes 8 rows of 16 bytes, so it can load four matrices of 8 x 4 floats.
__device__ inline void load_and_split(Split* out, const float* row) {
    unsigned words[4];
    ldmatrix(words, row);
#pragma unroll
    for (int i = 0; i < 4; ++i) out[i] = split(__uint_as_float(words[i]));
}

// It waits for its copies as TensorMath does, and has the tiles of PlainMath.
struct Tf32Math : TensorMath<float> {
    template <int ROWS, int COLS>
    using Tile = PlainMath<float>::Tile<ROWS, COLS>;

    __host__ __device__ static constexpr int forward_blocks(int) { return 0; }

    template <int THREADS, typename To>
    __device__ static void start_copy(To& tile, const float* from, size_t ld, int rows,
                                      int cols) {
        constexpr int PER_ROW = To::cols / 4, CHUNKS = To::rows * PER_ROW;
        static_assert(CHUNKS % THREADS == 0);
        const bool aligned = reinterpret_cast<size_t>(from) % 16 == 0 && ld % 4 == 0;
        if (aligned && rows >= To::rows && cols >= To::cols) {
#pragma unroll
            for (int i = 0; i < CHUNKS; i += THREADS) {
                const int row = (i + threadIdx.x) / PER_ROW,
                          col = (i + threadIdx.x) % PER_ROW * 4;
                copy_async(tile.at(row, col), from + row * ld + col);
            }
            return;
        }
#pragma unroll 1
        for (int i = threadIdx.x; i < CHUNKS; i += THREADS) {
            const int row = i / PER_ROW, col = i % PER_ROW * 4;
            const int existing = row < rows ? cols - col : 0;
            const float* source = from + row * ld + col;
            if (aligned && existing >= 4) {
                copy_async(tile.at(row, col), source);
            } else {
                Packed128<float> chunk;
#pragma unroll
                for (int j = 0; j < 4; ++j) chunk[j] = j < existing ? source[j] : 0.0f;
                store128(tile.at(row, col), chunk);
            }
        }
    }

    template <bool SWAPPED = false, int ACROSS, typename TileA, typename TileB>
    __device__ static void gemm_ABt(float (&C)[ACROSS][4], TileA& A, int row,
                                    TileB& B) {
        constexpr int STEPS = MOST_STEPS;
        const int lane = threadIdx.x % 32;
#pragma unroll 1
        for (int k = 0; k < TileA::cols; k += 8 * STEPS) {
            Split a[4 * STEPS], b[2 * STEPS];
#pragma unroll
            for (int i = 0; i < STEPS; ++i) {
                load_and_split(a + 4 * i,
                               A.at(row + lane % 16, k + 8 * i + lane / 16 * 4));
            }
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
#pragma unroll
                for (int i = 0; i < STEPS; i += 2) {
                    load_and_split(b + 2 * i,
                                   B.at(8 * j + lane % 8, k + 8 * i + lane / 8 * 4));
                }
                add_product<SWAPPED, STEPS>(C[j], a, b);
            }
        }
    }

    // A lane has columns 2 t and 2 t + 1 of an accumulator, where mma wants t and t
    // + 4. A sum may take its terms in any order, so B's rows are reordered to match.
    template <int ACROSS, int A_ACROSS, typename TileB>
    __device__ static void gemm_AB(float (&C)[ACROSS][4], const float (&A)[A_ACROSS][4],
                                   TileB& B) {
        constexpr int STEPS = A_ACROSS < MOST_STEPS ? A_ACROSS : MOST_STEPS;
        const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll
        for (int k = 0; k < A_ACROSS; k += STEPS) {
            Split a[4 * STEPS], b[2 * STEPS];
#pragma unroll
            for (int i = 0; i < 4 * STEPS; ++i)
                a[i] = split(A[k + i / 4][i % 2 * 2 + i / 2 % 2]);
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
#pragma unroll
                for (int i = 0; i < 2 * STEPS; ++i) {
                    b[i] = split(*B.at(8 * (k + i / 2) + 2 * t + i % 2, 8 * j + g));
                }
                add_product<false, STEPS>(C[j], a, b);
            }
        }
    }
};
