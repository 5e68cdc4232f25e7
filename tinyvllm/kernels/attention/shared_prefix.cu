// Promoted from notebooks/25b_shared_prefixes.ipynb.
// Attention over the prefix that a tile of up to 32 decodes shares, read once for all of them.
// A thread block takes BLOCK_HEADS heads (blockIdx.x) and one partition (y) of the keys, in every
// gridDim.z-th tile. `out` is (tokens, HEADS, parts).
#include "pdl.cuh"
#include "partial.cuh"
#include "queries.cuh"

__global__ void __launch_bounds__(THREADS, 1)
shared_prefix(Partial* out, const int4* tiles, const int* tile_count, const int* order,
              const bf16x8* qkv, const KVChunk* keys, const KVChunk* values, const int* tables) {
    let_next_start();
    // The tiles are safe to read early: cut_prefix came after them, and was no dependent launch.
    int count = *tile_count, part = blockIdx.y, parts = gridDim.y;
    int4 tile = tiles[blockIdx.z];
    // One must wait even to do nothing, since the next kernel waits only for this one.
    if (count == 0 && blockIdx.x + blockIdx.y + blockIdx.z == 0) wait_for_earlier_kernels();
    for (int number = blockIdx.z; number < count; tile = tiles[number += gridDim.z]) {
        __shared__ int members[32];  // A short tile repeats its last token.
        const int* table = tables + tile.w;
        int rows = tile.y, key_tiles = tile.z / KEY_TILE;
        int begin = key_tiles * part / parts * KEY_TILE;
        int end = key_tiles * (part + 1) / parts * KEY_TILE;
        prefetch(table + (end - 1 - threadIdx.x % KEY_TILE) / BLOCK_SIZE);
        if (int i = threadIdx.x; i < 32) members[i] = order[tile.x + min(i, rows - 1)];
        __syncthreads();
        wait_for_earlier_kernels();

        Queries own(qkv, 0, 0);  // That would load neighbours, so we gather the queries ourselves.
        int quad = own.lane % 4;
#pragma unroll
        for (int r = 0; r < 2 * STRIPS; ++r) {
            auto* pairs = (const uint32_t*)(qkv + qkv_offset(members[own.row + 8 * r], own.head));
            for (int c = 0; c < CHUNKS; ++c)
                own.q[r / 2][c / 2][c % 2 * 2 + r % 2] = pairs[4 * c + quad];
        }
        attend(own, keys, values, table, begin, end, end - 1);  // Every token may see every key.
#pragma unroll
        for (int r = 0; r < 2 * STRIPS; ++r) {
            float total = own.softmax[r / 2][r % 2].total();
            if (own.row + 8 * r >= rows) continue;
            Partial& mine = out[(members[own.row + 8 * r] * HEADS + own.head) * parts + part];
            for (int c = 0; c < CHUNKS; ++c) {
                const float* pair = &own.sums[r / 2][c][r % 2 * 2];
                ((float2*)mine.sums)[4 * c + quad] = {pair[0], pair[1]};  // One store, not two.
            }
            if (quad == 0) {
                mine.largest = own.softmax[r / 2][r % 2].largest;
                mine.total = total;
            }
        }
        __syncthreads();  // The next tile goes into the same shared memory.
    }
}
