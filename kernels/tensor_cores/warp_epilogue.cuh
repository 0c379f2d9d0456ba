// The epilogue for a warp's 16 rows by COLS, in an m x n result with n even.
// The tensor cores stand idle while it runs, so what it will read is prefetched.
#pragma once
#include "epilogue.cuh"
#include "mma.cuh"

template <typename T, int COLS, int EPILOGUE>
class WarpEpilogue {
    static constexpr int PANELS = (COLS + 63) / 64;
    using Pair = Neighbours<T, 2>;
    const int lane = threadIdx.x % 32;
    const T* old;
    size_t ld;
    int rows, cols;       // that exist, counting from the warp's first element
    Pair biases[PANELS];  // a lane keeps two of every 64

   public:
    // Make it before the main loop.
    __device__ WarpEpilogue(const T* out, size_t ld, const T* bias, int m, int n,
                            int row, int col)
        : old(out + row * ld + col), ld(ld), rows(m - row), cols(n - col) {
#pragma unroll
        for (int i = 0; i < PANELS; ++i) {
            if constexpr (EPILOGUE & ADD_BIAS) {
                const int mine = min(col + 64 * i + 2 * lane, n - 2);
                biases[i] = {bias[mine], bias[mine + 1]};
            }
            if ((EPILOGUE & ADD_OLD) && lane < min(rows, 16) && 64 * i < cols) {
                asm volatile("prefetch.L2 [%0];" ::"l"(old + lane * ld + 64 * i));
            }
        }
    }

    // Puts this lane's results for each half of each fragment in a register.
    __device__ void finish(unsigned* results, const float (&sums)[COLS / 8][4]) const {
        if constexpr (EPILOGUE & ADD_OLD) load_old(results);
#pragma unroll
        for (int j = 0; j < COLS / 8; ++j) {
            unsigned bias = 0;
            if constexpr (EPILOGUE & ADD_BIAS) {
                const auto& mine = reinterpret_cast<const unsigned&>(biases[j / 8]);
                bias = __shfl_sync(~0u, mine, j % 8 * 4 + lane % 4);
            }
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                unsigned& result = results[2 * j + half];
                float two[2];
                for (int i = 0; i < 2; ++i) {
                    two[i] =
                        activate<EPILOGUE>(sums[j][2 * half + i], elements(bias), i);
                    if constexpr (EPILOGUE & ADD_OLD) {
                        two[i] += float(elements(result)[i]);
                    }
                }
                result = round_and_pack<T>(two[0], two[1]);
            }
        }
    }

   private:
    __device__ static const T* elements(const unsigned& pair) {
        return reinterpret_cast<const T*>(&pair);
    }

    // All the loads come before any use, so that the warp waits only once.
    __device__ void load_old(unsigned* pairs) const {
#pragma unroll
        for (int i = 0; i < COLS / 4; ++i) {
            const int row = i % 2 * 8 + lane / 4, col = i / 2 * 8 + lane % 4 * 2;
            const auto* pair = reinterpret_cast<const unsigned*>(old + row * ld + col);
            pairs[i] = row < rows && col < cols ? *pair : 0;
        }
    }
};
