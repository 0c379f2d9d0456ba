// An asynchronous GEMM epilogue. It stores a warp's 16 rows of results to global memory
// through shared memory and TMA, PANEL columns at a time, so that the stores overlap
// the main loop of the warp's next tile. It needs sm_90.
#pragma once
#include "mma.cuh"
#include "tma.cuh"

// The reverse of ldmatrix.
__device__ inline void stmatrix(void* row, const unsigned* values) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(shared_address(row)), "r"(values[0]), "r"(values[1]),
                   "r"(values[2]), "r"(values[3])
                 : "memory");
}

// A warp's double buffer in shared memory: it fills one box while TMA reads the other.
template <typename T>
using StagingBoxes = SwizzledTile<T, 16, PANEL>[2];

// The results wait in registers, already rounded, so they take half as many as the
// accumulators. The map's boxes must be 16 by PANEL. Every lane makes every call.
template <typename T, int COLS>
class DeferredStore {
    // If COLS is not a whole number of panels, the last overlaps the one before.
    static constexpr int PANELS = (COLS + PANEL - 1) / PANEL;
    static constexpr int OVERLAP = PANELS * PANEL - COLS;
    const TensorMap& map;
    StagingBoxes<T>& boxes;
    unsigned pairs[COLS / 4];
    Coord coord;
    int next_panel = PANELS, next_box = 0;

   public:
    __device__ DeferredStore(const TensorMap& map, StagingBoxes<T>& boxes)
        : map(map), boxes(boxes) {}

    // Stores what is left of the last tile, and returns the registers for the 16 rows
    // that start at `at`. The caller puts this lane's two results from the upper half
    // of fragment j in element 2 j, and those from the lower in 2 j + 1.
    __device__ unsigned* open(Coord at) {
        while (next_panel < PANELS) store_next_panel();
        coord = at;
        next_panel = 0;
        return pairs;
    }

    // Starts the TMA store of the next PANEL columns, if any are left.
    __device__ void store_next_panel() {
        if (next_panel == PANELS) return;
        const int lane = threadIdx.x % 32;
        auto& box = boxes[next_box];
        tma_wait_for_stores<1>();
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 4 * PANELS; ++i) {  // a register's index must be a constant
            if (i / 4 != next_panel) continue;
            const int col = 16 * i - (i / 4 == PANELS - 1 ? OVERLAP : 0);
            stmatrix(box.at(lane % 16, i % 4 * 16 + lane / 16 * 8), pairs + col / 4);
        }
        if (OVERLAP && next_panel == PANELS - 1) coord.col -= OVERLAP;
        fence_async_path();
        __syncwarp();
        if (elect_one()) tma_store(map, coord, &box);
        coord.col += PANEL;
        ++next_panel;
        next_box ^= 1;
    }

    // Stores what is left. Shared memory must outlast the stores that read it.
    __device__ void close() {
        while (next_panel < PANELS) store_next_panel();
        tma_wait_for_stores<0>();
    }
};
