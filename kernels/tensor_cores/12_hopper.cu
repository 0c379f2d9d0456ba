// needs: sm_90a
//
// A persistent, warp-specialised GEMM, for any batch whose operands TMA can read. One
// producer thread keeps a ring of stages full. Two consumer warpgroups each multiply 64
// rows of the block tile, and store its results during the next tile's main loop.
#include "deferred_store.cuh"
#include "ring.cuh"
#include "store_sums.cuh"
#include "tile_order.cuh"
#include "warp_epilogue.cuh"
#include "wgmma.cuh"

constexpr int TILE_M = 128, CONSUMER_WARPS = 8, BAND = 16;

// Numbers the output tiles of a batched GEMM. For split-K, k is cut into `slices`. Each
// slice has a matrix of the output to itself, and the last may run past k into TMA's
// zeros. A cluster's BLOCKS take tiles one above another, which need the same K-tiles
// of b.
template <int TILE_N, int BLOCKS>
struct TileScheduler {
    int down, across, steps, count;

    __device__ TileScheduler(int m, int n, int k, int batch, int slices)
        : down(ceil_div(m, TILE_M * BLOCKS)),
          across(ceil_div(n, TILE_N)),
          steps(ceil_div(k, TILE_K * slices)),
          count(down * across * batch * slices) {}

    __device__ Coord operator[](int tile) const {
        const auto place = tile_at<BAND / BLOCKS>(tile % (down * across), down, across);
        const int row = place.row * BLOCKS + blockIdx.x % BLOCKS;
        return {row * TILE_M, place.col * TILE_N, tile / (down * across)};
    }
};

// With BY_TMA the results leave through out_map, and otherwise straight from the
// registers. Out is float where a result is only a slice of the sum, and T otherwise.
template <typename T, typename Out, bool TRANSPOSE_A, bool TRANSPOSE_B, int EPILOGUE,
          int TILE_N, int STAGES, int BLOCKS, bool BY_TMA>
__global__ void __cluster_dims__(BLOCKS) __launch_bounds__(3 * WARPGROUP, 1)
    matmul_hopper(const __grid_constant__ TensorMap out_map,
                  const __grid_constant__ TensorMap a,
                  const __grid_constant__ TensorMap b, Out* out, const Out* bias, int m,
                  int n, int k, int batch, int slices, bool a_is_batched,
                  bool b_is_batched, size_t ldc, size_t stride_out) {
    struct Stage {
        OperandTile<T, TILE_M, !TRANSPOSE_A> a;
        OperandTile<T, (TILE_N + 63) / 64 * 64, TRANSPOSE_B> b;  // in whole boxes
    };
    struct SharedStorage {
        Ring<Stage, STAGES, BLOCKS> ring;
        StagingBoxes<T> boxes[CONSUMER_WARPS];
    };
    extern __shared__ __align__(1024) char memory[];
    auto& shared = *reinterpret_cast<SharedStorage*>(memory);
    auto& ring = shared.ring;

    const int warp = warp_index();
    if (warp == CONSUMER_WARPS && elect_one()) {
        prefetch_map(a);
        prefetch_map(b);
        if constexpr (BY_TMA) prefetch_map(out_map);
    }
    const TileScheduler<TILE_N, BLOCKS> scheduler(m, n, k, batch, slices);
    const int first_tile = blockIdx.x / BLOCKS, clusters = gridDim.x / BLOCKS;
    ring.init(CONSUMER_WARPS);
    unsigned iteration = 0;

    // Loads every K-tile of one output tile.
    const auto producer = [&](int tile) {
        const Coord at = scheduler[tile];
        const int a_matrix = a_is_batched ? at.matrix / slices : 0;
        const int b_matrix = b_is_batched ? at.matrix / slices : 0;
#pragma unroll 1  // or it needs more registers than it has kept
        for (int step = 0; step < scheduler.steps; ++step, ++iteration) {
            const int j = (at.matrix % slices * scheduler.steps + step) * TILE_K;
            const Coord in_a = coord_of<!TRANSPOSE_A>(at.row, j, a_matrix);
            const Coord in_b = coord_of<TRANSPOSE_B>(at.col, j, b_matrix);
            Barrier& full_barrier = ring.reserve(iteration);
            tma_load_tile(ring[iteration].a, a, in_a, full_barrier);
            tma_load_tile<BLOCKS>(ring[iteration].b, b, in_b, full_barrier);
        }
    };

    // The main loop and the epilogue of one output tile.
    const auto consumer = [&](int tile, DeferredStore<T, TILE_N>& deferred) {
        float acc[TILE_N / 8][4];
        const auto start_gemm = [&](bool add) {
            const Stage& stage = ring.wait(iteration++);
            warpgroup_multiply<!TRANSPOSE_A, TRANSPOSE_B>(acc, stage.a, stage.b,
                                                          warp / 4 * 64, add);
        };
        start_gemm(false);  // acc = A @ B

        // The tensor cores are busy now, so these divisions and loads cost nothing. The
        // empty asm keeps the compiler from putting them off.
        Coord at = scheduler[tile];
        at.row += 16 * warp;
        asm volatile("" : "+r"(at.row), "+r"(at.col), "+r"(at.matrix));
        Out* result = out + at.matrix * stride_out;
        const WarpEpilogue<Out, TILE_N, BY_TMA ? EPILOGUE : 0> epilogue(
            result, ldc, bias, m, n, at.row, at.col);

        for (int step = 1; step < scheduler.steps; ++step) {
            start_gemm(true);  // acc += A @ B
            wgmma_wait<1>();   // for the step before, whose stage is then free
            ring.release(iteration - 2);
            if constexpr (BY_TMA) deferred.store_next_panel();  // of the tile before
        }
        wgmma_wait_for(acc);
        ring.release(iteration - 1);

        if constexpr (BY_TMA) {
            epilogue.finish(deferred.open(at), acc);
        } else {
            store_strip<EPILOGUE>(result, ldc, m, n, at.row, at.col, acc, bias);
        }
    };

    // Each warpgroup starts with 168 registers a thread. The producer's needs few.
    if (warp < CONSUMER_WARPS) {
        grow_registers<232>();
        DeferredStore<T, TILE_N> deferred(out_map, shared.boxes[warp]);
        for (int tile = first_tile; tile < scheduler.count; tile += clusters) {
            consumer(tile, deferred);
        }
        deferred.close();
    } else {
        shrink_registers<40>();
        if (warp == CONSUMER_WARPS && elect_one()) {
            for (int tile = first_tile; tile < scheduler.count; tile += clusters) {
                producer(tile);
            }
            if constexpr (BLOCKS > 1) ring.drain(iteration);
        }
    }
}
