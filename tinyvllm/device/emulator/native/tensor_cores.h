// mma.m16n8k16, ldmatrix.x4 and cp.async, with the fragment layouts of NVIDIA's PTX manual.
#pragma once

#include "threads.h"

namespace tensor_cores {

struct Matrices { float left[16][16], right[16][8], product[16][8]; };
Matrices of_warps[MAX_THREADS / 32];

void widen(uint32_t pair, float& low, float& high) {
    low = __builtin_bit_cast(float, pair << 16);
    high = __builtin_bit_cast(float, pair & 0xffff0000);
}

constexpr int MAX_COPIES = 128;

struct Copy { void* to; const void* from; uintptr_t caller; };

Copy copies[MAX_THREADS][MAX_COPIES];

// Waits for all 32 lanes, and returns what each has brought.
const uint64_t* gather(uint64_t value, uintptr_t caller) {
    if (uint32_t absent = ~threads::exchange(~0u, value, caller))
        threads::diverged(ABSENT_LANE, current_thread,
                          32 * threads::current_warp + threads::lowest(absent));
    return threads::exchanged;
}

}  // namespace tensor_cores

EXPORT void emu_mma(float* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
    using namespace tensor_cores;
    auto& [left, right, product] = of_warps[current_thread / 32];
    int row = current_thread % 32 / 4, column = current_thread % 4 * 2;
    for (int i = 0; i < 4; ++i) {
        float* pair = &left[row + i % 2 * 8][column + i / 2 * 8];
        widen(a[i], pair[0], pair[1]);
    }
    widen(b0, right[column][row], right[column + 1][row]);
    widen(b1, right[column + 8][row], right[column + 9][row]);

    gather(0, CALLER);
    if (current_thread % 32 == 0) {  // Lanes wake in order, so lane 0 works for them all.
        memset(product, 0, sizeof product);
        for (int m = 0; m < 16; ++m)
            for (int k = 0; k < 16; ++k)
                for (int n = 0; n < 8; ++n) product[m][n] += left[m][k] * right[k][n];
    }
    for (int i = 0; i < 4; ++i) c[i] += product[row + i / 2 * 8][column + i % 2];
}

EXPORT void emu_load_matrices(uint32_t* out, const void* own_row, bool transposed) {
    checker::check_one(own_row, 16, READ, CALLER);
    const uint64_t* rows = tensor_cores::gather((uintptr_t)own_row, CALLER);
    int row = current_thread % 32 / 4, column = current_thread % 4 * 2;
    for (int matrix = 0; matrix < 4; ++matrix) {
        auto at = [&](int r, int c) -> uint32_t {
            return ((const uint16_t*)rows[8 * matrix + (transposed ? c : r)])[transposed ? r : c];
        };
        out[matrix] = at(row, column) | at(row, column + 1) << 16;
    }
}

EXPORT void emu_finish_copies() {
    int& count = threads::all[current_thread].copies;
    for (int i = 0; i < count; ++i) {
        const tensor_cores::Copy& copy = tensor_cores::copies[current_thread][i];
        checker::check_one(copy.to, 16, WRITE, copy.caller);
        memcpy(copy.to, copy.from, 16);
    }
    count = 0;
}

// A copy lands as late as it may, and spoils its destination as early as it may. So a missing wait
// and a missing barrier both show, even outside checked mode.
EXPORT void emu_start_copy(void* to, const void* from) {
    int& count = threads::all[current_thread].copies;
    if (count == tensor_cores::MAX_COPIES) emu_finish_copies();
    checker::check_one(from, 16, READ, CALLER);
    checker::on_copy_started(to, CALLER);
    memset(to, 0xff, 16);
    tensor_cores::copies[current_thread][count++] = {to, from, CALLER};
}
