// Promoted from notebooks/18_flash_attention.ipynb.
// What follows from HEADS, KV_HEADS and HEAD_DIM, which the launcher defines.
#include "bf16x8.cuh"

constexpr int CHUNKS = HEAD_DIM / 8;  // The 16-byte vectors in one head.
constexpr int GROUP = HEADS / KV_HEADS;  // The query heads that share a KV head.

// Eight numbers of a key or a value, as the cache stores them. Only appendix Ec defines FP8_CACHE.
#ifdef FP8_CACHE
#include "fp8_chunk.cuh"
#else
typedef bf16x8 KVChunk;
#endif
