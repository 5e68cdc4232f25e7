// Promoted from notebooks/25_splitting_keys.ipynb.
// One warp's attention for up to eight query heads that share their keys: a head to each of the
// first eight rows of an mma. Keys and values go from memory straight into fragments.
#include "paging.cuh"
#include "row_softmax.cuh"
#include "tensor_cores.cuh"

constexpr int KEYS = 16;  // The reduction dimension of one mma.

// The ith numbers of two chunks, side by side in a register.
__device__ uint32_t zip(const Packed& a, const Packed& b, int i) {
    return __byte_perm(a.at[i / 2], b.at[i / 2], i % 2 ? 0x7632 : 0x5410);
}

struct HeadGroup {
    int row = threadIdx.x % 32 / 4, quad = threadIdx.x % 4;  // Which quad, and which lane of it.
    Packed q[CHUNKS / 4];  // Chunks quad, quad + 4, ... of this row's query.
    // sums[8 * j + i][e] is number i of chunk 8 * j + 2 * quad + e of this row's result.
    float sums[HEAD_DIM / 8][4] = {};
    RowSoftmax softmax;

    // Takes in the KEYS keys from `first`, or those of them that come before `end`.
    __device__ void add(const KVChunk* keys, const KVChunk* values, const int* table, int kv_head,
                        int first, int end) {
        // Each lane looks up one key, and tells those who need it.
        int position = min(first + (int)threadIdx.x % KEYS, end - 1);
        int64_t offset = cache_offset(table, position, kv_head);
        decltype(load_once(keys)) k[2][CHUNKS / 4], v[2][2][CHUNKS / 8];  // For bf16, Packed.
        for (int n = 0; n < 2; ++n) {
            auto* key = keys + __shfl_sync(ALL_LANES, offset, 8 * n + row);
            for (int j = 0; j < CHUNKS / 4; ++j) k[n][j] = load_once(key + 4 * j + quad);
            for (int e = 0; e < 2; ++e) {
                auto* value = values + __shfl_sync(ALL_LANES, offset, 8 * n + 2 * quad + e);
                for (int j = 0; j < CHUNKS / 8; ++j) v[n][e][j] = load_once(value + 8 * j + row);
            }
        }
        __syncwarp();  // Or the compiler would save registers by putting off some of the loads.

        float scores[2][4] = {};
        for (int n = 0; n < 2; ++n) {
            for (int j = 0; j < CHUNKS / 4; ++j)
                for (int i = 0; i < 4; i += 2) {
                    uint32_t a[4] = {q[j].at[i], 0, q[j].at[i + 1], 0};
                    const Packed& key = k[n][j];
                    mma(scores[n], a, key.at[i], key.at[i + 1]);
                }
            for (int e = 0; e < 2; ++e)
                if (first + 8 * n + 2 * quad + e >= end) scores[n][e] = -INFINITY;
        }
        softmax.raise<2>(scores, sums, 0);
        softmax.weigh<2>(scores, 0);

        uint32_t a[4] = {pack(scores[0][0], scores[0][1]), 0, pack(scores[1][0], scores[1][1]), 0};
        for (int j = 0; j < CHUNKS / 8; ++j)
            for (int i = 0; i < 8; ++i) {
                uint32_t b0 = zip(v[0][0][j], v[0][1][j], i), b1 = zip(v[1][0][j], v[1][1][j], i);
                mma(sums[8 * j + i], a, b0, b1);
            }
    }
};
