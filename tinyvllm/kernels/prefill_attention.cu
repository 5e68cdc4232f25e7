// Causal attention for runs of consecutive tokens, over the paged cache. out is (tokens, HEADS,
// HEAD_DIM). Tile t is the tokens from tile_starts[t] up to tile_starts[t + 1], all of one request.
//
// One block per tile and head. A team of lanes serves each query, 32 numbers a lane. The block
// brings keys and values into shared memory a batch at a time, where all its queries use them.
#include "online_softmax.cuh"
#include "paging.cuh"

constexpr int LANES = HEAD_DIM / 32;
constexpr int KEY_TILE = 32;

__global__ void prefill_attention(bf16x8* out, const bf16x8* qkv, const bf16x8* keys,
                                  const bf16x8* values, const int* positions,
                                  const int* table_starts, const int* tables,
                                  const int* tile_starts) {
    __shared__ bf16x8 key_tile[KEY_TILE][CHUNKS], value_tile[KEY_TILE][CHUNKS];
    int head = blockIdx.y, first_chunk = threadIdx.x % LANES * 4;
    int last_token = tile_starts[blockIdx.x + 1] - 1;
    int wanted_token = tile_starts[blockIdx.x] + threadIdx.x / LANES;
    // A team with no query of its own shadows the last one, so that it meets every barrier.
    int token = min(wanted_token, last_token);
    int position = positions[token], context = positions[last_token] + 1;
    const int* table = tables + table_starts[token];

    float query[32];
    for (int chunk = 0; chunk < 4; ++chunk) {
        bf16x8 numbers = qkv[qkv_offset(token, head) + first_chunk + chunk];
        for (int i = 0; i < 8; ++i) query[8 * chunk + i] = numbers.at[i] * rsqrtf(HEAD_DIM);
    }

    OnlineSoftmax<32> softmax;
    for (int first_key = 0; first_key < context; first_key += KEY_TILE) {
        int count = min(KEY_TILE, context - first_key);
        for (int item = threadIdx.x; item < count * CHUNKS; item += blockDim.x) {
            int key = item / CHUNKS, chunk = item % CHUNKS;
            int64_t offset = cache_offset(table, first_key + key, head / GROUP) + chunk;
            key_tile[key][chunk] = keys[offset];
            value_tile[key][chunk] = values[offset];
        }
        __syncthreads();
        for (int key = 0; key < count; ++key) {
            float partial = 0.0f;
            for (int chunk = 0; chunk < 4; ++chunk) {
                bf16x8 numbers = key_tile[key][first_chunk + chunk];
                for (int i = 0; i < 8; ++i) partial += query[8 * chunk + i] * numbers.at[i];
            }
            float score = team_sum<LANES>(partial);
            if (first_key + key <= position) softmax.add(score, &value_tile[key][first_chunk]);
        }
        __syncthreads();
    }

    if (wanted_token > last_token) return;
    for (int chunk = 0; chunk < 4; ++chunk) {
        bf16x8 result;
        for (int i = 0; i < 8; ++i) result.at[i] = softmax.sum[8 * chunk + i] / softmax.total;
        out[((int64_t)token * HEADS + head) * CHUNKS + first_chunk + chunk] = result;
    }
}
