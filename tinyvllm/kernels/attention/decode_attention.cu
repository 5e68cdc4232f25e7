// Promoted from notebooks/20_paged_attention.ipynb.
// PagedAttention: each token attends to all of its request so far, found through a block table.
// out is (tokens, HEADS, HEAD_DIM).
//
// One thread block per head and token. There is only one query, so it splits the keys: a thread
// group takes a key at a time, a chunk a lane. At the end, the groups' softmaxes are merged.
#include "online_softmax.cuh"
#include "paging.cuh"

constexpr int THREAD_GROUPS = THREADS / CHUNKS;

__global__ void decode_attention(bf16* out, const bf16x8* qkv, const KVChunk* keys,
                                 const KVChunk* values, const int* positions,
                                 const int* table_starts, const int* tables) {
    int head = blockIdx.x, token = blockIdx.y;
    int group = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
    int context = positions[token] + 1;
    const int* table = tables + table_starts[token];
    bf16x8 query = qkv[qkv_offset(token, head) + chunk];

    OnlineSoftmax<8> softmax;
    for (int first_key = 0; first_key < context; first_key += THREAD_GROUPS) {
        // A group past the end still joins the shuffles. It must not read an unwritten slot.
        int position = min(first_key + group, context - 1);
        int64_t offset = cache_offset(table, position, head / GROUP) + chunk;
        bf16x8 key = keys[offset], value = values[offset];
        float partial = 0.0f;
        for (int i = 0; i < 8; ++i) partial += query.at[i] * key.at[i];
        float score = team_sum<CHUNKS>(partial) * rsqrtf(HEAD_DIM);
        if (first_key + group < context) softmax.add(score, &value);
    }

    __shared__ float maxima[THREAD_GROUPS], totals[THREAD_GROUPS], sums[THREAD_GROUPS][HEAD_DIM];
    if (chunk == 0) {
        maxima[group] = softmax.largest;
        totals[group] = softmax.total;
    }
    for (int i = 0; i < 8; ++i) sums[group][8 * chunk + i] = softmax.sum[i];
    __syncthreads();

    if (threadIdx.x >= HEAD_DIM) return;
    float largest = -INFINITY, total = 0.0f, sum = 0.0f;
    for (int other = 0; other < THREAD_GROUPS; ++other) largest = fmaxf(largest, maxima[other]);
    for (int other = 0; other < THREAD_GROUPS; ++other) {
        float rescale = __expf(maxima[other] - largest);
        total += rescale * totals[other];
        sum += rescale * sums[other][threadIdx.x];
    }
    out[((int64_t)token * HEADS + head) * HEAD_DIM + threadIdx.x] = context ? sum / total : 0.0f;
}
