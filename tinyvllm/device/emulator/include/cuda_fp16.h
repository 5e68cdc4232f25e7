// IEEE half precision: 5 bits of exponent and 10 of fraction.
#pragma once
#include "narrow.h"

struct __nv_bfloat16;

#define EMU_T __half
#define EMU_T2 __half2
#define EMU_RAW __half_raw
#define EMU_RAW2 __half2_raw
#define EMU_OTHER __nv_bfloat16
#define EMU_FORMAT emu::Format<5, 10>
#define EMU_NAME(a, b) a##half##b
#include "sixteen_bits.h"

typedef __half half, nv_half, __nv_half;
typedef __half2 half2, nv_half2, __nv_half2;

inline half2 __half2half2(half x) { return {x, x}; }
