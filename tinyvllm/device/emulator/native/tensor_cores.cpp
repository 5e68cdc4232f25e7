// mma.m16n8k16, ldmatrix.x4 and cp.async, with the fragment layouts of NVIDIA's PTX manual.
#include <string.h>

#include "runtime.h"

namespace {

// Warps take turns only at barriers, so one set of these serves them all.
float left[16][16], right[16][8], product[16][8];

void widen(uint32_t pair, float& low, float& high) {
    low = __builtin_bit_cast(float, pair << 16);
    high = __builtin_bit_cast(float, pair & 0xffff0000);
}

constexpr int MAX_COPIES = 128;

struct Copy { void* to; const void* from; uintptr_t caller; };

Copy copies[MAX_THREADS][MAX_COPIES];
int copy_counts[MAX_THREADS];

}  // namespace

EXPORT void emu_mma(float* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
    int row = current_thread % 32 / 4, column = current_thread % 4 * 2;
    for (int i = 0; i < 4; ++i) {
        float* pair = &left[row + i % 2 * 8][column + i / 2 * 8];
        widen(a[i], pair[0], pair[1]);
    }
    widen(b0, right[column][row], right[column + 1][row]);
    widen(b1, right[column + 8][row], right[column + 9][row]);

    gather_warp(0, CALLER);
    if (current_thread % 32 == 0) {  // Lanes wake in order, so lane 0 works for them all.
        memset(product, 0, sizeof product);
        for (int m = 0; m < 16; ++m)
            for (int k = 0; k < 16; ++k)
                for (int n = 0; n < 8; ++n) product[m][n] += left[m][k] * right[k][n];
    }
    for (int i = 0; i < 4; ++i) c[i] += product[row + i / 2 * 8][column + i % 2];
}

EXPORT void emu_load_matrices(uint32_t* out, const void* own_row, bool transposed) {
    on_chunk(own_row, false, CALLER);
    const uint64_t* rows = gather_warp((uintptr_t)own_row, CALLER);
    int row = current_thread % 32 / 4, column = current_thread % 4 * 2;
    for (int matrix = 0; matrix < 4; ++matrix) {
        auto at = [&](int r, int c) -> uint32_t {
            return ((const uint16_t*)rows[8 * matrix + (transposed ? c : r)])[transposed ? r : c];
        };
        out[matrix] = at(row, column) | at(row, column + 1) << 16;
    }
}

void forget_copies(int thread) { copy_counts[thread] = 0; }

EXPORT void emu_finish_copies() {
    for (int i = 0; i < copy_counts[current_thread]; ++i) {
        const Copy& copy = copies[current_thread][i];
        on_chunk(copy.to, true, copy.caller);
        memcpy(copy.to, copy.from, 16);
    }
    forget_copies(current_thread);
}

// A copy lands as late as it may, and spoils its destination as early as it may. So a missing wait
// and a missing barrier both show, even outside checked mode.
EXPORT void emu_start_copy(void* to, const void* from) {
    if (copy_counts[current_thread] == MAX_COPIES) emu_finish_copies();
    on_chunk(from, false, CALLER);
    on_copy_started(to, CALLER);
    memset(to, 0xff, 16);
    copies[current_thread][copy_counts[current_thread]++] = {to, from, CALLER};
}
