// Tiles in shared memory, laid out as wgmma reads them, and the descriptors that tell it so.
#include "bf16x8.cuh"

// A tile is cut into panels 64 numbers wide, so that a panel's row is 128 bytes: all 32 banks.
// The 128-byte swizzle then stores chunk c of row r in place c ^ (r % 8).
template <int ROWS, int COLUMNS>
struct alignas(1024) SwizzledTile {
    bf16x8 panels[COLUMNS / 64][ROWS][8];

    __device__ bf16x8* at(int row, int chunk) { return &panels[chunk / 8][row][chunk % 8 ^ row % 8]; }

    // The part of the tile that begins at this row, a multiple of 8, and this column.
    __device__ uint64_t descriptor(int row, int column) const {
#ifdef __CUDA_ARCH__
        uint32_t start = __cvta_generic_to_shared(panels);
#else
        uint32_t start = emu_shared_address(panels);
#endif
        constexpr uint64_t PANEL = ROWS * 128, EIGHT_ROWS = 8 * 128, SWIZZLE_128 = 1;
        uint32_t offset = column / 64 * PANEL + row * 128 + column % 64 * 2;
        uint32_t low = start / 16 + offset / 16 + (PANEL / 16 << 16);
        return low | EIGHT_ROWS / 16 << 32 | SWIZZLE_128 << 62;
    }
};
