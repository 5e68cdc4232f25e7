// Promoted from notebooks/24b_flash_attention_2.ipynb.
// Attention for the tokens of prompts. The arguments are prefill_attention's.
#include "pdl.cuh"
#include "queries.cuh"

__global__ void __launch_bounds__(THREADS, 1)
tensor_attention(bf16x8* out, const bf16x8* qkv, const KVChunk* keys, const KVChunk* values,
                 const int* positions, const int* table_starts, const int* tables,
                 const int* tile_starts) {
    int tile = gridDim.y - 1 - blockIdx.y;  // Late tiles have the most keys, so they go first.
    int first = tile_starts[tile], last = tile_starts[tile + 1] - 1;
    if (last < first) return;  // An empty tile is padding.
    int start = positions[first], context = positions[last] + 1;
    const int* table = tables + table_starts[first];
    wait_for_earlier_kernels();

    Queries own(qkv, first, last);
    attend(own, keys, values, table, 0, context, start);
    own.store(out, first, last);
}
