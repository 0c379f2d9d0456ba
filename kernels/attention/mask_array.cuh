// A mask that the caller gives as an array, with an element for each score. A kernel
// ends with `MaskArguments...`, which are either none or those of the second mask_of.
#pragma once
#include "accumulator.cuh"
#include "heads.cuh"

// In elements. An axis that is broadcast has a stride of 0.
struct MaskStrides {
    Strides rows;
    size_t key;
};

struct NoMask {
    float scale;

    __device__ float softmax_scale() const { return scale; }
    __device__ float applied(float score, int, int, int) const { return score; }

    template <int ACROSS>
    __device__ void apply(float (&)[ACROSS][4], int, int, int) const {}

    template <int ACROSS>
    __device__ void apply_transposed(float (&)[ACROSS][4], int, int, int) const {}

    template <int ACROSS>
    __device__ void store_gradient(float (&)[ACROSS][4], int, int, int) const {}
};

// M is bool, where false hides a key, or a float that is added to the scaled score.
template <typename M>
struct MaskArray {
    static constexpr bool IS_ADDED = sizeof(M) > 1;
    const M* elements;
    MaskStrides strides;
    float* gradient;  // contiguous, with the shape of the scores. It may be null
    Sizes n;
    float scale;

    // `applied` has scaled the scores already if it had to add to them.
    __device__ float softmax_scale() const { return IS_ADDED ? 1.0f : scale; }

    // `head` counts the heads of all the sequences. Past the edges it reads the edge.
    __device__ const M* row(int head, int query) const {
        return elements + strides.rows.start_of(head, n) +
               min(query, n.queries - 1) * strides.rows.row;
    }

    __device__ float applied(float score, M element) const {
        if constexpr (IS_ADDED) {
            return fmaf(score, scale, float(element));
        } else {
            return element ? score : -INFINITY;
        }
    }

    __device__ float applied(float score, int head, int query, int key) const {
        return applied(score,
                       row(head, query)[unsigned(min(key, n.keys - 1)) * strides.key]);
    }

    // To a warp's scores, of which the first is that of (query, key). A real call
    // would move them from registers to local memory.
    template <int ACROSS>
    __device__ __forceinline__ void apply(float (&S)[ACROSS][4], int head, int query,
                                          int key) const {
        if (strides.key == 1 && key + 8 * ACROSS <= n.keys) {
            // The usual case, in which the loads differ only by constant offsets.
            const M* rows[2] = {row(head, query + row_of(0)) + key,
                                row(head, query + row_of(1)) + key};
            for_each(S, [&](float& s, int half, int col) {
                s = applied(s, rows[half][col]);
            });
        } else {
            for_each(S, [&](float& s, int half, int col) {
                s = applied(s, head, query + row_of(half), key + col);
            });
        }
    }

    // The same where the rows are keys.
    template <int ACROSS>
    __device__ __forceinline__ void apply_transposed(float (&St)[ACROSS][4], int head,
                                                     int query, int key) const {
        if (strides.rows.row == 0) {  // a padding mask, with one element for each key
            const M* all = row(head, 0);
            const M of_key[2] = {all[min(key + row_of(0), n.keys - 1) * strides.key],
                                 all[min(key + row_of(1), n.keys - 1) * strides.key]};
            for_each(St,
                     [&](float& s, int half, int) { s = applied(s, of_key[half]); });
        } else {
            for_each(St, [&](float& s, int half, int col) {
                s = applied(s, head, query + col, key + row_of(half));
            });
        }
    }

    // What is added to a score has that score's gradient.
    template <int ACROSS>
    __device__ void store_gradient(float (&dS)[ACROSS][4], int head, int query,
                                   int key) const {
        if (!IS_ADDED || !gradient) return;
        for_each(dS, [&](float x, int half, int col) {
            const int row = query + row_of(half);
            if (row < n.queries && key + col < n.keys) {
                gradient[(size_t(head) * n.queries + row) * n.keys + key + col] = x;
            }
        });
    }
};

__device__ inline NoMask mask_of(const Sizes&, float scale) { return {scale}; }

template <typename M>
__device__ inline MaskArray<M> mask_of(const Sizes& n, float scale, const M* elements,
                                       MaskStrides strides, float* gradient) {
    return {elements, strides, gradient, n, scale};
}
