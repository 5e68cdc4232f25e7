// Promoted from notebooks/Ec_fp8_kv_cache.ipynb.
// A chunk of an FP8 cache, and each of the three ways in which an attention kernel loads one.
// All of them give bf16, so the arithmetic that follows is as it was.
#include "fp8.cuh"
#include "shared_tiles.cuh"

__device__ Packed widen_chunk(uint2 bytes) {
    return {widen_fp8(bytes.x, 0), widen_fp8(bytes.x, 1), widen_fp8(bytes.y, 0),
            widen_fp8(bytes.y, 1)};
}

struct alignas(8) KVChunk {
    uint8_t at[8];

    __device__ operator bf16x8() const {  // For `bf16x8 key = keys[offset]`, in the plain kernels.
        Packed pairs = widen_chunk(*(const uint2*)at);
        bf16x8 numbers;
        memcpy(&numbers, &pairs, sizeof numbers);
        return numbers;
    }
};

__device__ Packed load_once(const KVChunk* chunk) {  // For Flash-Decoding.
    return widen_chunk(__ldcs((const uint2*)chunk));
}

// For FlashAttention-2. cp.async cannot convert, so this copy passes through registers.
__device__ void start_copy(bf16x8* to, const KVChunk* from) {
    *(Packed*)to = widen_chunk(__ldg((const uint2*)from));
}
