#include "column_share.cuh"
#include "divisor.cuh"
#include "read_once.cuh"
#include "split_cluster.cuh"
#include "staged_rows.cuh"

// Sums along any axes, read where they lie. The grid's y cuts a long axis into
// segments. A cluster adds up its own segments, and a second launch adds up any others,
// always in a fixed order.

// Adds to `sums` the vectors at(i), for every STEP-th i from `first` to `end`, AHEAD
// at a time.
template <int STEP, int AHEAD, typename Pack, typename Index, typename At>
__device__ inline void add_vectors(float (&sums)[Pack::size], Index first, Index end,
                                   At at) {
    for (Index i = first; i < end; i += AHEAD * STEP) {
        const int left = min(end - i, Index(AHEAD * STEP));
        Pack loaded[AHEAD] = {};
#pragma unroll
        for (int j = 0; j < AHEAD; ++j) {
            if (j * STEP < left) loaded[j] = read_once(at(i + j * STEP));
        }
#pragma unroll
        for (const Pack& pack : loaded) {
#pragma unroll
            for (int k = 0; k < Pack::size; ++k) sums[k] += pack[k];
        }
    }
}

template <int THREADS, int SIZE>
__device__ inline float total_of_team(const float (&sums)[SIZE]) {
    float total = 0.0f;
    for (const float sum : sums) total += sum;
    return team_sum<THREADS>(total, 0);
}

// (rows, cols) to (rows, segments). THREADS threads share a segment of `width`
// vectors, and the block is (THREADS, rows).
template <typename Out, typename T, typename Pack, int THREADS, int AHEAD>
__global__ void last_axis_sums(Out* out, const T* x, size_t rows, size_t cols,
                               size_t width) {
    const size_t row = size_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const size_t length = cols / Pack::size, begin = blockIdx.y * width;
    const size_t end = row < rows ? min(length, begin + width) : 0;
    const Pack* packs = reinterpret_cast<const Pack*>(x) + row * length;
    float sums[Pack::size] = {};
    add_vectors<THREADS, AHEAD, Pack>(sums, begin + threadIdx.x, end,
                                      [&](size_t i) { return packs + i; });
    const float total = total_of_team<THREADS>(sums);
    if (threadIdx.x == 0 && row < rows) out[row * gridDim.y + blockIdx.y] = Out(total);
}

// The same for short rows that do not start on multiples of 16 bytes. The block copies
// its rows to shared memory as whole vectors, and then a thread adds up each.
template <typename Out, typename T, int COLS, int ROWS>
__global__ void __launch_bounds__(ROWS)
    short_row_sums(Out* out, const T* x, size_t rows) {
    __shared__ StagedRows<T, ROWS, COLS> staged;
    const size_t first = size_t(blockIdx.x) * ROWS;
    const int count = min(rows - first, size_t(ROWS));
    staged.load(x + first * COLS, count);
    if (threadIdx.x >= count) return;
    float total = 0.0f;
#pragma unroll
    for (const T element : staged.rows[threadIdx.x]) total += float(element);
    out[first + threadIdx.x] = Out(total);
}

// (repeats, rows, cols) to (rows), as for the channels of a batch of images. A block
// has a row's pieces from all the repeats, which are fewer than 2^31 vectors.
template <typename T, typename Pack, int THREADS, int AHEAD>
__global__ void __launch_bounds__(THREADS)
    outer_axes_sums(T* out, const T* x, unsigned repeats, unsigned cols) {
    const Divisor length(cols / Pack::size);
    const Pack* packs = reinterpret_cast<const Pack*>(x);
    float sums[Pack::size] = {};
    add_vectors<THREADS, AHEAD, Pack>(
        sums, threadIdx.x, repeats * length.value, [&](unsigned i) {
            const auto [repeat, col] = length.divide(i);
            return packs + (size_t(repeat) * gridDim.x + blockIdx.x) * length.value +
                   col;
        });
    const float total = total_of_team<THREADS>(sums);
    if (threadIdx.x == 0) out[blockIdx.x] = T(total);
}

// The sum of the parts' element k, in this lane's column.
template <int PARTS, int SIZE, int LANES>
__device__ inline float sum_down(const float (&parts)[PARTS][SIZE][LANES], int k) {
    float total = 0.0f;
#pragma unroll
    for (const auto& part : parts) total += part[k][threadIdx.x];
    return total;
}

// (outer, length, inner) to (outer, clusters along y, inner). A block has LANES
// neighbouring columns of vectors, each shared by a team of TEAM threads.
template <typename Out, typename T, typename Pack, int LANES, int TEAM, int AHEAD>
__global__ void IN_CLUSTERS __launch_bounds__(LANES* TEAM)
    middle_axis_sums(Out* out, const T* x, size_t outer, size_t length, size_t inner) {
    __shared__ Deliveries deliveries;
    __shared__ float of_block[CLUSTER][Pack::size][LANES];
    const int rank = blockIdx.y % CLUSTER;
    deliveries.expect(rank == 0 ? sizeof(of_block) : 0);
    const ColumnShare column(outer, length, inner / Pack::size);
    const Pack* packs = reinterpret_cast<const Pack*>(x) + column.at(0);
    float sums[Pack::size] = {};
    add_vectors<TEAM, AHEAD, Pack>(sums, column.begin + threadIdx.y, column.end,
                                   [&](size_t i) { return packs + i * column.inner; });

    // The team's members in one warp add up by shuffles, and its warps in shared
    // memory.
    constexpr int IN_WARP = LANES < WARP_SIZE ? WARP_SIZE / LANES : 1;
    __shared__ float of_warp[TEAM / IN_WARP][Pack::size][LANES];
#pragma unroll
    for (int k = 0; k < Pack::size; ++k) {
        for (int distance = WARP_SIZE / 2; distance >= LANES; distance /= 2) {
            sums[k] += __shfl_xor_sync(ALL_LANES, sums[k], distance);
        }
        if (threadIdx.y % IN_WARP == 0) {
            of_warp[threadIdx.y / IN_WARP][k][threadIdx.x] = sums[k];
        }
    }
    __syncthreads();
    deliveries.wait_for_receivers();
    if constexpr (CLUSTER > 1) {
        for (int k = threadIdx.y; k < Pack::size; k += TEAM) {
            const float sum[] = {sum_down(of_warp, k)};
            deliveries.send(0, &of_block[rank][k][threadIdx.x], sum);
        }
        deliveries.wait();
    }
    if (rank > 0 || !column.exists) return;
    out += column.result_at(blockIdx.y / CLUSTER, gridDim.y / CLUSTER) * Pack::size;
    for (int k = threadIdx.y; k < Pack::size; k += TEAM) {
        out[k] = Out(CLUSTER > 1 ? sum_down(of_block, k) : sum_down(of_warp, k));
    }
}
