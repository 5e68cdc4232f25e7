// Promoted from notebooks/18_flash_attention.ipynb.
// Causal attention for a tile of queries from one request, in one head. A thread group serves
// each query, 32 numbers a lane. The thread block loads the keys and values into shared memory a
// tile at a time, and all its queries use them there.
#include "heads.cuh"
#include "online_softmax.cuh"

constexpr int LANES = HEAD_DIM / 32;
constexpr int KEY_TILE = 32;

// All the block's threads must call it, with the same `context`: the most keys that any of them
// sees. where(position) is that key's offset. A thread group with no `out` only helps to load.
template <class Where>
__device__ void flash(bf16x8* out, const bf16x8* own_query, int position, int context,
                      const KVChunk* keys, const KVChunk* values, Where where) {
    __shared__ bf16x8 key_tile[KEY_TILE][CHUNKS], value_tile[KEY_TILE][CHUNKS];
    int first_chunk = threadIdx.x % LANES * 4;
    float query[32];
    for (int chunk = 0; chunk < 4; ++chunk) {
        bf16x8 numbers = own_query[first_chunk + chunk];
        for (int i = 0; i < 8; ++i) query[8 * chunk + i] = numbers.at[i] * rsqrtf(HEAD_DIM);
    }

    OnlineSoftmax<32> softmax;
    for (int first_key = 0; first_key < context; first_key += KEY_TILE) {
        int count = min(KEY_TILE, context - first_key);
        for (int item = threadIdx.x; item < count * CHUNKS; item += blockDim.x) {
            int key = item / CHUNKS, chunk = item % CHUNKS;
            int64_t offset = where(first_key + key) + chunk;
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

    for (int chunk = 0; out && chunk < 4; ++chunk) {
        bf16x8 result;
        for (int i = 0; i < 8; ++i) result.at[i] = softmax.sum[8 * chunk + i] / softmax.total;
        out[first_chunk + chunk] = result;
    }
}
