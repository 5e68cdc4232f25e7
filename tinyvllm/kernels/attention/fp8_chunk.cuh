// Promoted from notebooks/Ec_fp8_kv_cache.ipynb.
// A chunk of an FP8 cache, and each of the three ways in which an attention kernel loads one.
// All of them end in bf16, so the arithmetic that follows is as it was.
#include "fp8.cuh"
#include "shared_tiles.cuh"

struct Bytes {  // A chunk, as the two registers that it arrives in.
    uint2 words;

    __device__ operator Packed() const {
        return {widen_fp8(words.x, 0), widen_fp8(words.x, 1), widen_fp8(words.y, 0),
                widen_fp8(words.y, 1)};
    }
};

struct alignas(8) KVChunk {
    uint8_t at[8];

    __device__ operator bf16x8() const {  // For `bf16x8 key = keys[offset]`, in the plain kernels.
        Packed pairs = Bytes{*(const uint2*)at};
        bf16x8 numbers;
        memcpy(&numbers, &pairs, sizeof numbers);
        return numbers;
    }
};

// For FlashAttention-2. cp.async cannot convert, so this copy passes through registers.
__device__ void start_copy(bf16x8* to, const KVChunk* from) {
    *(Packed*)to = Bytes{__ldg((const uint2*)from)};
}

// For Flash-Decoding, which widens a chunk only when it uses it.
__device__ Bytes load_once(const KVChunk* chunk) { return {__ldcs((const uint2*)chunk)}; }
