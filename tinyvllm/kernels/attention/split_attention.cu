// Promoted from notebooks/25_splitting_keys.ipynb.
// Flash-Decoding in one launch. A thread block takes BLOCK_HEADS heads (blockIdx.x) of a token (z),
// and one partition (y) of its keys. Its warps merge their results through shared memory. The
// partitions merge through `scratch`, and the last thread block to arrive does it.
#include "pdl.cuh"
#include "head_group.cuh"
#include "partial.cuh"

// Which number of a head is in a HeadGroup's sums[n][e]. This undoes the values' permutation.
__device__ int true_place(const HeadGroup& own, int n, int e) {
    return n / 8 * 64 + (2 * own.quad + e) * 8 + n % 8;
}

__device__ void save(Partial& to, const HeadGroup& own, float total) {
    for (int n = 0; n < HEAD_DIM / 8; ++n)
        for (int e = 0; e < 2; ++e) to.sums[true_place(own, n, e)] = own.sums[n][e];
    if (own.quad == 0) {
        to.largest = own.softmax.largest;
        to.total = total;
    }
}

__device__ void resume(HeadGroup& own, const Partial& from) {
    for (int n = 0; n < HEAD_DIM / 8; ++n)
        for (int e = 0; e < 2; ++e) own.sums[n][e] = from.sums[true_place(own, n, e)];
    own.softmax = {from.largest, from.total / 4};  // Four lanes share a row.
}

// If `done_parts` is not 0, the token's first done_keys[token / 32] keys are in `done` already.
__global__ void __launch_bounds__(32 * WARPS, sizeof(KVChunk) < 16 ? 2 : 0)  // See appendix Ec.
split_attention(bf16* out, Partial* scratch, int* arrivals, const bf16x8* qkv, const KVChunk* keys,
                const KVChunk* values, const int* positions, const int* table_starts,
                const int* tables, const int* done_keys, const Partial* done, int done_parts) {
    let_next_start();
    int first_head = blockIdx.x * BLOCK_HEADS, part = blockIdx.y, token = blockIdx.z;
    int context = positions[token] + 1, warp = threadIdx.x / 32;  // Padding has a context of 0.
    int skipped = done_parts && context ? done_keys[token / 32] : 0, left = context - skipped;
    // The grid takes no account of lengths, so each token works out how many parts it can use.
    int span = ((left - 1) / (MIN_SPAN * (int)gridDim.y) + 1) * MIN_SPAN;
    int parts = max(1, (left + span - 1) / span);
    int begin = skipped + part * span, end = min(context, begin + span);
    if (part >= parts) return;
    const int* table = tables + table_starts[token];
    wait_for_earlier_kernels();

    HeadGroup own;
    int64_t first_row = (int64_t)token * HEADS + first_head;
    const bf16x8* query = qkv + qkv_offset(token, first_head + min(own.row, BLOCK_HEADS - 1));
    for (int j = 0; j < CHUNKS / 4; ++j) own.q[j] = load(query + 4 * j + own.quad);
    if (skipped && part == 0 && warp < done_parts && own.row < BLOCK_HEADS)
        resume(own, done[(first_row + own.row) * done_parts + warp]);
    for (int first = begin + warp * KEYS; first < end; first += WARPS * KEYS)
        own.add(keys, values, table, first_head / GROUP, first, end);

    __shared__ Partial by_warp[BLOCK_HEADS][WARPS];
    float total = own.softmax.total();
    if (own.row < BLOCK_HEADS) save(by_warp[own.row][warp], own, total);
    __syncthreads();

    for (int item = threadIdx.x; item < BLOCK_HEADS * HEAD_DIM; item += blockDim.x) {
        int head = item / HEAD_DIM, dim = item % HEAD_DIM;
        float3 merged = merge(by_warp[head], WARPS, dim);
        if (parts == 1) {
            out[first_row * HEAD_DIM + item] = context ? merged.x / merged.z : 0.0f;
        } else {
            Partial& mine = scratch[(first_row + head) * gridDim.y + part];
            mine.sums[dim] = merged.x;
            if (dim == 0) {
                mine.largest = merged.y;
                mine.total = merged.z;
            }
        }
    }
    if (parts == 1) return;

    __shared__ bool is_last;
    int* arrived = arrivals + token * gridDim.x + blockIdx.x;
    __threadfence();  // Whoever sees this thread block counted must also see what it wrote.
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicAdd(arrived, 1) == parts - 1;
    __syncthreads();
    if (!is_last) return;
    __threadfence();
    for (int item = threadIdx.x; item < BLOCK_HEADS * HEAD_DIM; item += blockDim.x) {
        const Partial* partials = scratch + (first_row + item / HEAD_DIM) * gridDim.y;
        float3 merged = merge(partials, parts, item % HEAD_DIM);
        out[first_row * HEAD_DIM + item] = merged.x / merged.z;
    }
    if (threadIdx.x == 0) *arrived = 0;  // Ready for the next launch.
}
