// Promoted from notebooks/G_hopper.ipynb.
// A tile in shared memory, laid out as wgmma reads it. It is cut into panels of 64 columns, so a
// panel's row is 128 bytes. The 128-byte swizzle puts chunk c of row r in place c ^ (r % 8).
#include "shared_tiles.cuh"

__device__ uint32_t shared_address(const void* pointer) {
#ifdef __CUDA_ARCH__
    return __cvta_generic_to_shared(pointer);
#else
    return emu_shared_address(pointer);
#endif
}

template <int ROWS, int COLUMNS>
struct alignas(1024) SwizzledTile {
    bf16x8 panels[COLUMNS / 64][ROWS][8];

    __device__ bf16x8* at(unsigned row, unsigned chunk) {
        return &panels[chunk / 8][row][(chunk ^ row) % 8];
    }

    // A warpgroup starts to copy the tile. `source(row)` says where a row begins in global memory.
    template <class Source>
    __device__ void fetch(Source source) {
        unsigned row = threadIdx.x % 128 / 8, chunk = threadIdx.x % 8;
        const bf16x8* from[ROWS / 16];  // Found first, so that any loads for them overlap.
        for (int i = 0; i < ROWS / 16; ++i) from[i] = source(row + 16 * i) + chunk;
        for (int i = 0; i < ROWS / 16; ++i)
            for (int c = 0; c < COLUMNS / 8; c += 8) start_copy(at(row, chunk + c) + 128 * i, from[i] + c);
    }

    // Names the part of the tile from this row, a multiple of 8, and this column, one of 16.
    __device__ uint64_t descriptor(int row, int column) const {
        constexpr uint64_t PANEL = ROWS * 128, EIGHT_ROWS = 8 * 128, SWIZZLE_128 = 1;
        uint32_t offset = column / 64 * PANEL + row * 128 + column % 64 * 2;
        uint32_t low = shared_address(panels) / 16 + offset / 16 + (PANEL / 16 << 16);
        return low | EIGHT_ROWS / 16 << 32 | SWIZZLE_128 << 62;
    }
};
