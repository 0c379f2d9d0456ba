#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include "divisor.cuh"
#include "operators.cuh"
#include "packed128.cuh"

// How a thread gets the elements of an operand for one 128-bit vector of the output.
enum class Read {
    vector,     // they are neighbours, and aligned
    repeated,   // they are all one element
    straddled,  // they are one element until a row ends, and then another
    gathered    // a row may end among them, so each is found by itself
};

// An operand, broadcast to the output's shape. Each has its own merged dimensions, so a
// contiguous one needs no division. Offsets have 32 bits.
template <typename T, Read READ, int DIMS>
struct Broadcast {
    Divisor sizes[DIMS];  // whose reciprocals the host has worked out
    unsigned strides[DIMS];

    __device__ unsigned offset(unsigned i) const {
        unsigned offset = 0;
#pragma unroll
        for (int dim = DIMS - 1; dim > 0; --dim) {
            const auto [outer, coordinate] = sizes[dim].divide(i);
            offset += coordinate * strides[dim];
            i = outer;
        }
        return offset + i * strides[0];
    }

    template <int SIZE>
    __device__ void read(float (&values)[SIZE], const T* data, unsigned first) const {
        if constexpr (READ == Read::vector) {
            const Packed128<T> pack = load128(data + offset(first));
#pragma unroll
            for (int k = 0; k < SIZE; ++k) values[k] = float(pack[k]);
        } else if constexpr (READ == Read::straddled) {
            const Divisor row = sizes[DIMS - 1];
            const unsigned left = row.value - row.divide(first).remainder;
            const float one = data[offset(first)],
                        other = data[offset(first + SIZE - 1)];
#pragma unroll
            for (int k = 0; k < SIZE; ++k) values[k] = k < left ? one : other;
        } else {
#pragma unroll
            for (int k = 0; k < SIZE; ++k) {
                values[k] = data[offset(READ == Read::repeated ? first : first + k)];
            }
        }
    }
};

// Broadcasting with EACH 128-bit vectors a thread. The small operand is read many
// times, but from the caches. The last block takes what is left an element at a time.
template <typename Op, typename T, typename A, Read READ_A, int DIMS_A, typename B,
          Read READ_B, int DIMS_B, int EACH>
__global__ void map_broadcast(T* __restrict__ out, const A* a, const B* b,
                              Broadcast<A, READ_A, DIMS_A> a_view,
                              Broadcast<B, READ_B, DIMS_B> b_view, unsigned n) {
    constexpr int SIZE = Packed128<T>::size;
    const unsigned step = SIZE * blockDim.x, start = blockIdx.x * EACH * step;
    if (start + EACH * step <= n) {
        const unsigned first = start + SIZE * threadIdx.x;
        float left[EACH][SIZE], right[EACH][SIZE];
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            a_view.read(left[j], a, first + j * step);
            b_view.read(right[j], b, first + j * step);
        }
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            Packed128<T> pack;
#pragma unroll
            for (int k = 0; k < SIZE; ++k) pack[k] = T(Op{}(left[j][k], right[j][k]));
            store128(out + first + j * step, pack);
        }
    } else {
#pragma unroll 4
        for (unsigned i = start + threadIdx.x; i < n; i += blockDim.x) {
            out[i] = T(Op{}(float(a[a_view.offset(i)]), float(b[b_view.offset(i)])));
        }
    }
}
