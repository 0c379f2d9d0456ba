// needs: sm_90a
//
// A warp-specialised GEMM whose blocks take one tile each, for a result of one wave or
// of a few rows. With no next tile to overlap, it needs no registers for deferred
// stores, and so can have one to three consumer warpgroups, each with 64 rows of the
// tile.
#include "cluster_sum.cuh"
#include "deferred_store.cuh"
#include "ring.cuh"
#include "store_sums.cuh"
#include "tile_order.cuh"
#include "warp_epilogue.cuh"
#include "wgmma.cuh"

// How the results leave. With TRANSPOSED the kernel has been given b.T and a.T, so that
// a few rows can take wgmma's N, which may be as small as 8.
enum Store { BY_TMA, FROM_REGISTERS, TRANSPOSED };

// tma_load_tile for a tile that is read only once. The L2 cache evicts such lines
// first, so that a weight streams through without displacing what the cache holds.
template <typename T, int ROWS, int COLS>
__device__ inline void tma_stream_tile(SwizzledTile<T, ROWS, COLS>& tile,
                                       const TensorMap& from, Coord at,
                                       Barrier& barrier) {
    constexpr int DOWN = ROWS / BOX_ROWS;
#pragma unroll
    for (int box = 0; box < DOWN * COLS / PANEL; ++box) {
        const int row = box % DOWN * BOX_ROWS, col = box / DOWN * PANEL;
        asm volatile(
            "{ .reg .b64 hint; createpolicy.fractional.L2::evict_first.b64 hint, 1.0;"
            "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::"
            "bytes"
            ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], hint; }"
            :
            : "r"(shared_address(tile.at(row, col))), "l"(&from), "r"(at.col + col),
              "r"(at.row + row), "r"(at.matrix), "r"(at.stack),
              "r"(shared_address(&barrier))
            : "memory");
    }
}

// Stores a warp's 16 rows of rounded results, as DeferredStore does, but all at once.
template <typename T, int COLS>
__device__ inline void store_by_tma(const TensorMap& map, Coord at,
                                    const unsigned* pairs,
                                    SwizzledTile<T, 16, COLS>& boxes) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int panel = 0; panel < COLS; panel += PANEL) {
#pragma unroll
        for (int col = panel; col < panel + PANEL; col += 16) {
            stmatrix(boxes.at(lane % 16, col + lane / 16 * 8), pairs + col / 4);
        }
        fence_async_path();
        __syncwarp();
        const Coord box{at.row, at.col + panel, at.matrix};
        if (elect_one()) tma_store(map, box, boxes.at(0, panel));
    }
    tma_wait_for_stores<0>();
}

// A cluster is SLICES blocks that split one tile's k, or else BLOCKS that take tiles
// one above another and share their copies of b.
template <typename T, bool TRANSPOSE_A, bool TRANSPOSE_B, int EPILOGUE, Store STORE,
          int TILE_M, int TILE_N, int STAGES, int SLICES, int BLOCKS>
__global__ void __cluster_dims__(SLICES* BLOCKS) __launch_bounds__(2 * TILE_M + 32)
    matmul_one_tile(const __grid_constant__ TensorMap out_map,
                    const __grid_constant__ TensorMap a,
                    const __grid_constant__ TensorMap b, T* out, const T* bias, int m,
                    int n, int k, bool a_is_batched, bool b_is_batched, size_t ldc,
                    size_t stride_out) {
    constexpr int CONSUMER_WARPS = TILE_M / 16;
    struct Stage {
        OperandTile<T, TILE_M, !TRANSPOSE_A> a;
        OperandTile<T, TILE_N, TRANSPOSE_B> b;
    };
    extern __shared__ __align__(1024) char memory[];
    auto& ring = *reinterpret_cast<Ring<Stage, STAGES, BLOCKS>*>(memory);

    const int warp = warp_index(), lane = threadIdx.x % 32;
    if (warp == CONSUMER_WARPS && elect_one()) {
        prefetch_map(a);
        prefetch_map(b);
        if constexpr (STORE == BY_TMA) prefetch_map(out_map);
    }
    const TilePlace place =
        tile_at<8>(blockIdx.x / (SLICES * BLOCKS), ceil_div(m, TILE_M * BLOCKS),
                   ceil_div(n, TILE_N));
    const int top = (place.row * BLOCKS + blockIdx.x % BLOCKS) * TILE_M;
    const int left = place.col * TILE_N, matrix = blockIdx.y;
    const unsigned steps = ceil_div(k, TILE_K * SLICES);
    ring.init(CONSUMER_WARPS);

    float acc[TILE_N / 8][4];
    if (warp < CONSUMER_WARPS) {
#pragma unroll 1
        for (unsigned step = 0; step < steps; ++step) {
            const Stage& stage = ring.wait(step);
            warpgroup_multiply<!TRANSPOSE_A, TRANSPOSE_B>(acc, stage.a, stage.b,
                                                          warp / 4 * 64, step > 0);
            wgmma_wait<1>();
            // Only stages that will be filled again, so no signal outlives its block.
            if (step > 0 && step + STAGES <= steps) ring.release(step - 1);
        }
        wgmma_wait_for(acc);
    } else if (elect_one()) {
#pragma unroll 1
        for (unsigned step = 0; step < steps; ++step) {
            const int j = (blockIdx.x % SLICES * steps + step) * TILE_K;
            const Coord in_a = coord_of<!TRANSPOSE_A>(top, j, a_is_batched * matrix);
            const Coord in_b = coord_of<TRANSPOSE_B>(left, j, b_is_batched * matrix);
            Barrier& full_barrier = ring.reserve(step);
            if constexpr (STORE == TRANSPOSED) {
                tma_stream_tile(ring[step].a, a, in_a, full_barrier);
                tma_load(&ring[step].b, b, in_b, full_barrier);
            } else {
                tma_load_tile(ring[step].a, a, in_a, full_barrier);
                tma_load_tile<BLOCKS>(ring[step].b, b, in_b, full_barrier);
            }
        }
    }

    // The stages' memory now serves the epilogue.
    using Boxes = SwizzledTile<T, 16, (TILE_N < PANEL ? PANEL : TILE_N)>;
    constexpr int OWNERS = (CONSUMER_WARPS + SLICES - 1) / SLICES;
    auto* boxes = reinterpret_cast<Boxes*>(memory);
    if constexpr (SLICES > 1) {
        using Sum = ClusterSum<SLICES, CONSUMER_WARPS, TILE_N / 8>;
        static_assert(OWNERS * sizeof(Boxes) + sizeof(Sum) <= sizeof(ring.stages));
        if (!reinterpret_cast<Sum*>(boxes + OWNERS)->gather(warp, acc)) return;
    } else {
        if constexpr (STORE == BY_TMA) __syncthreads();
        if (warp == CONSUMER_WARPS) return;
    }

    out += matrix * stride_out;
    const int row = top + 16 * warp;
    if constexpr (STORE == BY_TMA) {
        unsigned pairs[TILE_N / 4];
        WarpEpilogue<T, TILE_N, EPILOGUE>(out, ldc, bias, m, n, row, left)
            .finish(pairs, acc);
        store_by_tma(out_map, {row, left, matrix}, pairs, boxes[warp / SLICES]);
    } else if constexpr (STORE == FROM_REGISTERS) {
        store_strip<EPILOGUE>(out, ldc, m, n, row, left, acc, bias);
    } else {
#pragma unroll
        for (int i = 0; i < TILE_N / 2; ++i) {
            const int out_row = i / 4 * 8 + lane % 4 * 2 + i % 2;
            const int out_col = row + i / 2 % 2 * 8 + lane / 4;
            if (out_row >= n || out_col >= m) continue;
            finish_aligned<EPILOGUE, 1>(out + out_row * ldc, out_col,
                                        &acc[i / 4][i % 4], bias);
        }
    }
}
