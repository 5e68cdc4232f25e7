// Promoted from notebooks/Ec_fp8_kv_cache.ipynb.
// Rounds each token's keys and values to FP8, and stores them in its slot of the paged cache.
// One thread block per token, one thread per chunk.
#include "pdl.cuh"
#include "paging.cuh"

__device__ void store_chunk(KVChunk* to, Packed pairs) {
    uint32_t two[4];
    for (int i = 0; i < 4; ++i) two[i] = narrow_fp8(low(pairs.at[i]), high(pairs.at[i]));
    *(uint2*)to = {two[0] | two[1] << 16, two[2] | two[3] << 16};
}

__global__ void fp8_write(KVChunk* keys, KVChunk* values, const bf16x8* qkv, const int* positions,
                          const int* table_starts, const int* tables) {
    let_next_start();
    int token = blockIdx.x, position = positions[token];
    int64_t slot = position < 0 ? 0 : cache_offset(tables + table_starts[token], position, 0);
    wait_for_earlier_kernels();
    if (position < 0) return;  // Padding owns no slot.

    for (int chunk = threadIdx.x; chunk < KV_HEADS * CHUNKS; chunk += blockDim.x) {
        store_chunk(keys + slot + chunk, load(qkv + qkv_offset(token, HEADS) + chunk));
        store_chunk(values + slot + chunk, load(qkv + qkv_offset(token, HEADS + KV_HEADS) + chunk));
    }
}
