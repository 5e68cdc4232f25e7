// Promoted from notebooks/20_paged_attention.ipynb.
// FlashAttention over the paged cache. out is (tokens, HEADS, HEAD_DIM). Tile t is the tokens from
// tile_starts[t] up to tile_starts[t + 1], all of one request.
// One thread block per tile and head.
#include "flash.cuh"
#include "paging.cuh"

__global__ void prefill_attention(bf16x8* out, const bf16x8* qkv, const KVChunk* keys,
                                  const KVChunk* values, const int* positions,
                                  const int* table_starts, const int* tables,
                                  const int* tile_starts) {
    int head = blockIdx.y, last = tile_starts[blockIdx.x + 1] - 1;
    if (last < tile_starts[blockIdx.x]) return;  // An empty tile is padding.
    int wanted = tile_starts[blockIdx.x] + threadIdx.x / LANES, token = min(wanted, last);
    bf16x8* own_out = wanted <= last ? out + ((int64_t)token * HEADS + head) * CHUNKS : nullptr;

    const int* table = tables + table_starts[token];
    auto where = [=](int position) { return cache_offset(table, position, head / GROUP); };
    flash(own_out, qkv + qkv_offset(token, head), positions[token], positions[last] + 1, keys,
          values, where);
}
