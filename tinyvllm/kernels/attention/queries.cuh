// Promoted from notebooks/24b_flash_attention_2.ipynb.
// FlashAttention over the paged cache, on tensor cores. A block takes a tile of 32 tokens in
// BLOCK_HEADS heads that share their keys. Each warp takes STRIPS strips of 16 tokens, in one head.
#include "paging.cuh"
#include "row_softmax.cuh"
#include "shared_tiles.cuh"
#include "tensor_cores.cuh"

// One chunk of padding puts the eight rows of a matrix into different banks.
typedef bf16x8 Tile[KEY_TILE][CHUNKS + 1];

struct Queries {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int head = blockIdx.x * BLOCK_HEADS + warp % BLOCK_HEADS;
    int row = warp / BLOCK_HEADS * 16 + lane / 4;  // The lane's others are 8, 16 and 24 further on.
    uint32_t q[STRIPS][HEAD_DIM / 16][4];   // For each strip: an A for every 16 numbers,
    float scores[STRIPS][KEY_TILE / 8][4];  // a C for every 8 keys,
    float sums[STRIPS][HEAD_DIM / 8][4];    // a C for every 8 numbers,
    RowSoftmax softmax[STRIPS][2];          // and a softmax for each of the lane's two rows.

    __device__ Queries(const bf16x8* qkv, int first, int last) {
        for (int r = 0; r < 2 * STRIPS; ++r) {
            auto* pairs = (const uint32_t*)(qkv + qkv_offset(min(first + row + 8 * r, last), head));
            int strip = r / 2, half = r % 2;
            for (int c = 0; c < CHUNKS; ++c)  // An A has two squares down, then two beside them.
                q[strip][c / 2][c % 2 * 2 + half] = pairs[4 * c + lane % 4];
        }
    }

    __device__ void forget() {
        for (int r = 0; r < 2 * STRIPS; ++r) softmax[r / 2][r % 2] = RowSoftmax();
        for (int s = 0; s < STRIPS; ++s)
            for (int i = 0; i < HEAD_DIM / 2; ++i) sums[s][i / 4][i % 4] = 0.0f;
    }

    // scores = q @ keys.T, for 8 keys and 32 of their numbers at a time.
    __device__ void score(const Tile& keys) {
        for (int n = 0; n < KEY_TILE / 8; ++n) {
            for (int i = 0; i < 4 * STRIPS; ++i) scores[i / 4][n][i % 4] = 0.0f;
            for (int k = 0; k < HEAD_DIM / 16; k += 2) {
                Packed b = load_matrices<false>(&keys[8 * n + lane % 8][2 * k + lane / 8]);
                for (int s = 0; s < STRIPS; ++s) mma(scores[s][n], q[s][k], b.at[0], b.at[1]);
                for (int s = 0; s < STRIPS; ++s) mma(scores[s][n], q[s][k + 1], b.at[2], b.at[3]);
            }
        }
    }

    // sums += exponentials @ values, for 16 keys and 16 of their numbers at a time.
    __device__ void mix(const Tile& values) {
#pragma unroll
        for (int k = 0; k < KEY_TILE / 16; ++k) {
            uint32_t a[STRIPS][4];  // Two C fragments, side by side, are one A fragment.
            for (int i = 0; i < 4 * STRIPS; ++i) {
                int strip = i / 4, fragment = 2 * k + i % 4 / 2, half = i % 2;
                const float* pair = &scores[strip][fragment][2 * half];
                a[strip][i % 4] = pack(pair[0], pair[1]);
            }
            for (int n = 0; n < HEAD_DIM / 8; n += 2) {
                Packed b = load_matrices<true>(&values[16 * k + lane % 16][n + lane / 16]);
                for (int s = 0; s < STRIPS; ++s) mma(sums[s][n], a[s], b.at[0], b.at[1]);
                for (int s = 0; s < STRIPS; ++s) mma(sums[s][n + 1], a[s], b.at[2], b.at[3]);
            }
        }
    }

    // The causal mask. `seen` is the last key of this tile that the lane's first row may see.
    __device__ void hide_future(int seen) {
#pragma unroll
        for (int s = 0; s < STRIPS; ++s)
            for (int n = 0; n < KEY_TILE / 8; ++n)
                for (int i = 0; i < 4; ++i)
                    if (8 * n + lane % 4 * 2 + i % 2 > seen + 16 * s + i / 2 * 8)
                        scores[s][n][i] = -INFINITY;
    }

    // Divides by the totals, and writes the rows of the tokens from `first` to `last`.
    __device__ void store(bf16x8* out, int first, int last) {
#pragma unroll
        for (int r = 0; r < 2 * STRIPS; ++r) {
            float scale = 1.0f / softmax[r / 2][r % 2].total();
            int64_t token = first + row + 8 * r;
            auto* pairs = (uint32_t*)(out + (token * HEADS + head) * CHUNKS) + lane % 4;
            for (int c = 0; c < CHUNKS; ++c) {
                const float* pair = &sums[r / 2][c][r % 2 * 2];
                if (token <= last) pairs[4 * c] = pack(pair[0] * scale, pair[1] * scale);
            }
        }
    }
};

// Starts to copy a tile of keys, and their values.
__device__ void fetch(Tile& key_tile, Tile& value_tile, const KVChunk* keys, const KVChunk* values,
                      const int* table, int first_key, int end) {
    int kv_head = blockIdx.x * BLOCK_HEADS / GROUP, chunk = threadIdx.x % CHUNKS;
#pragma unroll
    for (int base = 0; base < KEY_TILE; base += THREADS / CHUNKS) {
        int key = base + threadIdx.x / CHUNKS;
        if (KEY_TILE * CHUNKS % THREADS && key >= KEY_TILE) break;  // If the last round is short.
        // Past the end, repeat the last key: a probability of 0 would not cancel a NaN.
        int64_t offset = cache_offset(table, min(first_key + key, end - 1), kv_head) + chunk;
        start_copy(&key_tile[key][chunk], keys + offset);
        start_copy(&value_tile[key][chunk], values + offset);
    }
}

// Takes in one tile of keys. Without RESCALE, it applies no mask and keeps the maximum as it is.
template <bool RESCALE>
__device__ void add_tile(Queries& own, const Tile& keys, const Tile& values, int seen) {
    own.score(keys);
    if (RESCALE) own.hide_future(seen);
#pragma unroll
    for (int r = 0; r < 2 * STRIPS; ++r) {
        RowSoftmax& row = own.softmax[r / 2][r % 2];
        if (RESCALE) row.raise<KEY_TILE / 8>(own.scores[r / 2], own.sums[r / 2], r % 2);
        row.weigh<KEY_TILE / 8>(own.scores[r / 2], r % 2);
    }
    own.mix(values);
}

__device__ bool overflowed(const Queries& own) {  // Or came so near that a sum may have.
    float most = 0.0f;
    for (int r = 0; r < 2 * STRIPS; ++r) most = fmaxf(most, own.softmax[r / 2][r % 2].share);
    return most > 1e30f;
}

// Takes in the keys from `begin`, which starts a tile, up to `end`: the last tile first.
// The block's first token may see the keys up to `start`, and each of the others one more.
__device__ void attend(Queries& own, const KVChunk* keys, const KVChunk* values, const int* table,
                       int begin, int end, int start) {
    __shared__ Tile key_tiles[2], value_tiles[2];
    for (bool is_retry = false;; is_retry = true) {
        own.forget();
        int first_key = (end - 1) / KEY_TILE * KEY_TILE, stage = 0;
        fetch(key_tiles[0], value_tiles[0], keys, values, table, first_key, end);
        for (; first_key >= begin; first_key -= KEY_TILE, stage ^= 1) {
            finish_copies();
            __syncthreads();  // This stage has arrived, and everyone is done with the other.
            if (int next = first_key - KEY_TILE; next >= begin)
                fetch(key_tiles[stage ^ 1], value_tiles[stage ^ 1], keys, values, table, next, end);
            if (is_retry || first_key + KEY_TILE > start)
                add_tile<true>(own, key_tiles[stage], value_tiles[stage], start + own.row - first_key);
            else
                add_tile<false>(own, key_tiles[stage], value_tiles[stage], 0);
        }
        if (is_retry || !__syncthreads_or(overflowed(own))) return;
    }
}
