// What attention to some of the keys gives, and how such parts are merged.
#pragma once
#include "online_softmax.cuh"
#include "split_cluster.cuh"

// WIDTH neighbouring elements of a row's unnormalised O, with its m (unscaled) and l.
template <int WIDTH>
struct Partial {
    struct alignas(4 * WIDTH) Elements {
        float of[WIDTH];
    };
    Elements O;
    float m, l;

    __device__ static Partial at(const float* O, float2 m_l) {
        return {*reinterpret_cast<const Elements*>(O), m_l.x, m_l.y};
    }

    // Brings `count` parts to one maximum, and adds them. The scale is the natural one.
    template <int MOST, typename Part>
    __device__ static Partial merged(int count, float scale, Part part) {
        const Partial empty{{}, -FLT_MAX, 0.0f};
        Partial parts[MOST], sum = empty;
#pragma unroll
        for (int i = 0; i < MOST; ++i) parts[i] = i < count ? part(i) : empty;
#pragma unroll
        for (int i = 0; i < MOST; ++i) sum.m = fmaxf(sum.m, parts[i].m);
#pragma unroll
        for (int i = 0; i < MOST; ++i) {
            const float rescale = fast_exp2((parts[i].m - sum.m) * in_base_2(scale));
#pragma unroll
            for (int k = 0; k < WIDTH; ++k) sum.O.of[k] += rescale * parts[i].O.of[k];
            sum.l += rescale * parts[i].l;
        }
        return sum;
    }

    // Writes O / l to a row of `size` elements, from `col` on. A row that saw no key
    // gets 0.
    template <typename T>
    __device__ void store_normalised(T* row, int col, int size) const {
        const float inverse = l == 0.0f ? 0.0f : __fdividef(1.0f, l);
#pragma unroll
        for (int k = 0; k < WIDTH; ++k) {
            if (col + k < size) row[col + k] = O.of[k] * inverse;
        }
    }
};

// Where one cluster cannot take all of a row's keys, each keeps its part in global
// memory. O is (rows, parts, D), and m_l is (rows, parts).
template <int D>
__device__ inline void store_part(float* O, float2* m_l, size_t row, int col,
                                  const Partial<4>& part) {
    const size_t index = (row * gridDim.y + blockIdx.y) / CLUSTER;
    reinterpret_cast<Partial<4>::Elements&>(O[index * D + col]) = part.O;
    if (col == 0) m_l[index] = {part.m, part.l};
}

// A second kernel merges them, with a block for each row and D threads.
template <int MOST>
__device__ inline Partial<1> merged_parts(const float* O, const float2* m_l, int parts,
                                          float scale) {
    O += size_t(blockIdx.x) * parts * blockDim.x + threadIdx.x;
    m_l += size_t(blockIdx.x) * parts;
    return Partial<1>::merged<MOST>(parts, scale, [&](int i) {
        return Partial<1>::at(O + i * blockDim.x, m_l[i]);
    });
}
