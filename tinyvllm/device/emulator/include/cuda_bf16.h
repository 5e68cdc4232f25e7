// bfloat16: a float's 8 bits of exponent, and 7 of fraction.
#pragma once
#include "cuda_fp16.h"

#define EMU_T __nv_bfloat16
#define EMU_T2 __nv_bfloat162
#define EMU_RAW __nv_bfloat16_raw
#define EMU_RAW2 __nv_bfloat162_raw
#define EMU_OTHER __half
#define EMU_FORMAT emu::Format<8, 7>
#define EMU_NAME(a, b) a##bfloat16##b
#include "sixteen_bits.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

inline __nv_bfloat16::__nv_bfloat16(const __half& other) : __nv_bfloat16(float(other)) {}
inline __half::__half(const __nv_bfloat16& other) : __half(float(other)) {}
inline nv_bfloat162 __bfloat162bfloat162(nv_bfloat16 x) { return {x, x}; }
