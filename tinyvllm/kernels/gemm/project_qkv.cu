// Promoted from notebooks/23b_fusion.ipynb.
// rmsnorm(x) @ weight.T, then RoPE. Queries go to their place in qkv, and keys and values straight
// into the paged cache. A thread group's two rows give two numbers that RoPE rotates together.
#include "paging.cuh"
#include "row_pair.cuh"

__global__ void __launch_bounds__(512)
project_qkv(bf16x8* qkv, bf16x8* keys, bf16x8* values, const bf16x8* x,
            const bf16x8* norm, const bf16x8* weight, const float* frequencies,
            const int* positions, const int* table_starts, const int* tables,
            float eps) {
    let_next_start();
    constexpr int PAIRS = HEAD_DIM / 2;
    int group = blockIdx.x * blockDim.y + threadIdx.y, head = group / PAIRS, pair = group % PAIRS;
    RowPair<true> rows;
    rows.fetch(weight, head * HEAD_DIM + pair, head * HEAD_DIM + pair + PAIRS, norm);

    // The step's layout came from the host, so the angle and the address can be ready beforehand.
    int token = threadIdx.x;
    bf16x8* vector = nullptr;
    float sine = 0.0f, cosine = 1.0f;
    if (token < TOKENS) {
        int position = positions[token];
        bool is_value = head >= HEADS + KV_HEADS;
        const int* table = tables + table_starts[token];
        if (head < HEADS)
            vector = qkv + qkv_offset(token, head);
        else if (position >= 0)  // Padding owns no slot.
            vector = (is_value ? values : keys) +
                     cache_offset(table, position, (head - HEADS) % KV_HEADS);
        if (!is_value) sincosf(position * frequencies[pair], &sine, &cosine);
    }

    wait_for_earlier_kernels();
    float2 result = rows.times(x, norm, eps);
    if (!vector) return;
    ((bf16*)vector)[pair] = result.x * cosine - result.y * sine;
    ((bf16*)vector)[pair + PAIRS] = result.x * sine + result.y * cosine;
}
