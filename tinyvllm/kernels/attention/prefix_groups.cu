// Promoted from notebooks/25b_shared_prefixes.ipynb.
// Sorts a step's decodes into groups that share a prefix. Each kernel has a thread block for each
// row, and in it a thread for each `other` row. A prefix is a multiple of STEP keys.
#include "pdl.cuh"
#include "best.cuh"
#include "partial.cuh"

// How many of the first `limit` keys two tables have in common, or 0 if that is under SHORTEST.
__device__ int common_keys(const int* ours, const int* theirs, int limit) {
    auto agree = [=](int steps) {
        int last = steps * STEP / BLOCK_SIZE - 1;
        return ours[last] == theirs[last];
    };
    int low = (SHORTEST + STEP - 1) / STEP, high = limit / STEP;
    if (low > high || !agree(low)) return 0;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (agree(middle)) low = middle;
        else high = middle - 1;
    }
    return low * STEP;
}

// The reads that each row saves, if this many share a prefix. The constants are an H100's.
__device__ float saving(int keys, int rows) { return keys - 2.0f * (keys + 512) / min(rows, 32); }

// chosen[row] = {the first row that has this row's best prefix, the keys in that prefix}.
__global__ void __launch_bounds__(1024)
choose_prefix(int2* chosen, int* tile_count, const int* positions, const int* table_starts,
              const int* tables) {
    let_next_start();
    __shared__ int common[1024];
    int row = blockIdx.x, other = threadIdx.x, rows = gridDim.x, keys = 0, sharers = 1;
    const int* ours = tables + table_starts[row];
    if (other < rows && other != row) {
        int limit = min(positions[row], positions[other]);  // Padding's -1 allows nothing.
        keys = common_keys(ours, tables + table_starts[other], limit);
    }
    common[other] = keys;
    int leader = row;
    if (__syncthreads_or(keys)) {
        for (int each = 0; keys && each < rows; ++each) sharers += common[each] >= keys;
        keys = common[block_best(saving(keys, sharers), other)];
        leader = block_best(other == row || common[other] >= keys, other);
        bool differs = false;  // The search looked at a few entries. Now look at them all.
        for (int entry = other; entry < keys / BLOCK_SIZE; entry += blockDim.x)
            differs |= ours[entry] != tables[table_starts[leader] + entry];
        if (__syncthreads_or(differs)) keys = 0;
    }
    if (other == 0) chosen[row] = {leader, keys};
    if (other == 0 && row == 0) *tile_count = 0;
}

// `order` lists the rows, group by group. A tile is {where it begins in `order`, its rows, its
// keys, where its table starts}. shared[row] = the keys of the row's tile, or 0 if it is in none.
__global__ void __launch_bounds__(1024)
form_tiles(int4* tiles, int* tile_count, int* order, int* shared, const int2* chosen,
           const int* table_starts) {
    let_next_start();
    wait_for_earlier_kernels();
    int row = blockIdx.x, other = threadIdx.x, rows = gridDim.x, table_start = table_starts[row];
    int2 ours = chosen[row], theirs = other < rows ? chosen[other] : int2{rows, 0};
    bool is_same = theirs.x == ours.x && theirs.y == ours.y;
    int size = __syncthreads_count(is_same), rank = __syncthreads_count(is_same && other < row);
    int before = __syncthreads_count(theirs.x == ours.x ? theirs.y < ours.y : theirs.x < ours.x);
    if (other > 0) return;
    bool pays = saving(ours.y, size) > 0;
    order[before + rank] = row;
    shared[row] = pays ? ours.y : 0;
    int4 tile = {before + rank, min(32, size - rank), ours.y, table_start};
    if (pays && rank % 32 == 0) tiles[atomicAdd(tile_count, 1)] = tile;
}

// Describes the suffixes to split_attention, which resumes only after keys that it skips, and
// skips equally many for 32 neighbours. So each row is moved to begin a KV block before its suffix.
__global__ void cut_prefix(int* suffix_positions, int* suffix_starts, int* done_keys, Partial* done,
                           const int* shared, const int* positions, const int* table_starts,
                           int parts) {
    int row = blockIdx.x, neighbour = row / 32 * 32 + threadIdx.x;
    bool resumes = __syncthreads_or(threadIdx.x < 32 && neighbour < gridDim.x && shared[neighbour]);
    int skipped = resumes ? BLOCK_SIZE : 0, cut = positions[row] < 0 ? 0 : shared[row] - skipped;
    if (threadIdx.x == 0) {
        suffix_positions[row] = positions[row] - cut;
        suffix_starts[row] = table_starts[row] + cut / BLOCK_SIZE;
        if (row % 32 == 0) done_keys[row / 32] = skipped;
    }
    if (cut < 0)  // It has no prefix, but must resume as its neighbours do: from no keys at all.
        for (int i = threadIdx.x; i < HEADS * parts; i += blockDim.x)
            done[row * HEADS * parts + i] = {{}, -1e30f, 0.0f};
}
