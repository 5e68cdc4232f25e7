// Promoted from notebooks/25d_more_passes.ipynb.
// RoPE, and then queries go to qkv, and keys and values to the paged cache.
#include "paging.cuh"

struct Qkv {
    bf16x8 *qkv, *keys, *values;
    const float* frequencies;
    const int *positions, *table_starts, *tables;

    static constexpr bool NORMED = true;
    static constexpr int HALF = HEAD_DIM / 2;
    __device__ int2 rows(int pair) const {
        int first = pair / HALF * HEAD_DIM + pair % HALF;
        return {first, first + HALF};
    }
    __device__ void store(int token, int pair, float first, float second) const {
        int head = pair / HALF, position = positions[token];
        if (head >= HEADS && position < 0) return;  // Padding owns no slot.
        bool is_value = head >= HEADS + KV_HEADS;
        bf16x8* vector = qkv + qkv_offset(token, head);
        if (head >= HEADS)
            vector = (is_value ? values : keys) +
                     cache_offset(tables + table_starts[token], position, (head - HEADS) % KV_HEADS);
        float sine = 0.0f, cosine = 1.0f;
        if (!is_value) sincosf(position * frequencies[pair % HALF], &sine, &cosine);
        ((bf16*)vector)[pair % HALF] = first * cosine - second * sine;
        ((bf16*)vector)[pair % HALF + HALF] = first * sine + second * cosine;
    }
};
