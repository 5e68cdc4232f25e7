// Promoted from notebooks/Ib_grouped_gemm.ipynb.
// A counting sort. `order` gets the assignments, expert by expert, and `tiles` cuts each expert's
// into runs of at most tile_rows. One thread block, which has at least a thread for each expert.
#include "expert_tile.cuh"
#include "pdl.cuh"

__global__ void group_by_expert(int* order, Tile* tiles, const int* chosen, int assignments,
                                int experts, int tile_rows, int max_tiles) {
    __shared__ int counts[1024], tile_counts[1024], cursors[1024];
    let_next_start();
    int expert = threadIdx.x;
    counts[expert] = 0;
    __syncthreads();
    wait_for_earlier_kernels();
    for (int i = threadIdx.x; i < assignments; i += blockDim.x) atomicAdd(&counts[chosen[i]], 1);
    for (int i = threadIdx.x; i < max_tiles; i += blockDim.x) tiles[i] = {};
    __syncthreads();
    tile_counts[expert] = (counts[expert] + tile_rows - 1) / tile_rows;
    __syncthreads();

    int first = 0, tile = 0;
    for (int lower = 0; lower < expert && expert < experts; ++lower) {
        first += counts[lower];
        tile += tile_counts[lower];
    }
    cursors[expert] = first;
    for (int done = 0; done < counts[expert]; done += tile_rows)
        tiles[tile++] = {expert, first + done, min(tile_rows, counts[expert] - done)};
    __syncthreads();
    for (int i = threadIdx.x; i < assignments; i += blockDim.x)
        order[atomicAdd(&cursors[chosen[i]], 1)] = i;
}
