// Helps NumPy stand in for cuBLAS. NumPy multiplies only floats, and widening a weight matrix
// for the sake of a row or two would take several times longer than the product.
#pragma once

#include "abi.h"

typedef float Floats __attribute__((vector_size(16), aligned(4)));
typedef uint32_t Words __attribute__((vector_size(16), aligned(2)));

// out[row, column] = dot(x[row], weights[column]), for `width` a multiple of 16. A 32-bit word
// holds two bf16 weights, so x comes split in two to match: its even and its odd elements.
EXPORT void emu_matvec(float* out, const float* even, const float* odd, const uint16_t* weights,
                       int64_t rows, int64_t columns, int64_t width) {
    for (int64_t column = 0; column < columns; ++column) {
        const Words* pairs = (const Words*)(weights + column * width);
        for (int64_t row = 0; row < rows; ++row) {
            const Floats* x_even = (const Floats*)(even + row * width / 2);
            const Floats* x_odd = (const Floats*)(odd + row * width / 2);
            Floats a = {}, b = {}, c = {}, d = {};
            for (int64_t i = 0; i < width / 8; i += 2) {
                __builtin_prefetch(pairs + i + 128);
                a += x_even[i] * (Floats)(pairs[i] << 16);
                b += x_odd[i] * (Floats)(pairs[i] & 0xffff0000);
                c += x_even[i + 1] * (Floats)(pairs[i + 1] << 16);
                d += x_odd[i + 1] * (Floats)(pairs[i + 1] & 0xffff0000);
            }
            Floats sum = (a + b) + (c + d);
            out[row * columns + column] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        }
    }
}
