// Promoted from notebooks/Db_int4_kernels.ipynb.
// 4-bit weights, as `repack` lays them out: (rows / 8, steps, 8 rows, 4 lanes) pieces of 32 codes.
// Scales and zero points are (rows / 8, groups, 8 rows). Rows are padded to whole steps of 128.
#include "pairs.cuh"

// The codes at bits 0 and 16 of a word, as the bf16 pair 128 + code.
__device__ uint32_t plus_128(uint32_t word) {
#ifdef __CUDA_ARCH__
    asm("lop3.b32 %0, %0, 0x000f000f, 0x43004300, 0xea;" : "+r"(word));  // The line below, as one.
    return word;
#else
    return (word & 0x000f000f) | 0x43004300;
#endif
}

struct Int4Weights {
    const uint4* codes;
    const uint16_t* scales;  // bf16.
    const uint8_t* zeros;

    static constexpr int CHUNKS = 4, STEPS = (WIDTH + 127) / 128, GROUPS = 128 / GROUP_SIZE;
    struct Piece { Packed words; uint32_t scales[GROUPS], zeros[GROUPS]; };

    static __device__ int chunk(int step, int quad, int i) { return (step * CHUNKS + i) * 4 + quad; }

    __device__ Piece fetch(int row, int step, int quad) const {
        int tile = row / 8 * STEPS + step;
        Piece piece = {load_once((const bf16x8*)codes + (tile * 8 + row % 8) * 4 + quad)};
        for (int group = 0; group < GROUPS; ++group) {
            piece.scales[group] = scales[(tile * GROUPS + group) * 8 + row % 8];
            piece.zeros[group] = SYMMETRIC ? 8 : zeros[(tile * GROUPS + group) * 8 + row % 8];
        }
        return piece;
    }

    static __device__ Packed unpack(const Piece& piece, int i) {
        int group = i * GROUPS / CHUNKS;
        uint32_t scale = piece.scales[group] * 0x10001;                  // In both halves.
        uint32_t offset = piece.zeros[group] * 0x10001 + 0xc300c300;  // -(128 + zero).
        Packed weights;
        for (int pair = 0; pair < 4; ++pair) {
            uint32_t biased = plus_128(piece.words.at[i] >> 4 * pair);
            weights.at[pair] = multiply_pairs(fma_pairs(biased, ONES, offset), scale);
        }
        return weights;
    }
};
