// The two 8-bit formats. E4M3 has no infinity, and spends those codes on reaching 448.
#pragma once
#include "cuda_bf16.h"

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

namespace emu {

using E4M3 = Format<4, 3, false>;
using E5M2 = Format<5, 2>;

template <class Four> struct Two { decltype(Four::w) x, y; };

// Only a NaN that comes as a double keeps a bit of its fraction.
template <class T> unsigned char to_fp8(T x, bool saturates, bool is_e5m2) {
    if (!is_e5m2) return E4M3::narrow(x, _rn, saturates);
    if (x != x && sizeof(T) == 8) return 0x7e | (bits_of(x) >> 50 & 1);
    return E5M2::narrow(x, _rn, saturates);
}

}  // namespace emu

#define EMU_HOW __nv_saturation_t saturation, __nv_fp8_interpretation_t kind
#define EMU_TO_FP8(name, Raw, Raw2, One, Pair, Wide)                                              \
    inline __nv_fp8_storage_t __nv_cvt_##name##_to_fp8(Raw x, EMU_HOW) {                          \
        return emu::to_fp8(Wide(One(x)), saturation, kind);                                       \
    }                                                                                             \
    inline __nv_fp8x2_storage_t __nv_cvt_##name##2_to_fp8x2(Raw2 x, EMU_HOW) {                    \
        return __nv_cvt_##name##_to_fp8(Pair(x).x, saturation, kind) |                            \
               __nv_cvt_##name##_to_fp8(Pair(x).y, saturation, kind) << 8;                        \
    }
EMU_TO_FP8(double, double, double2, double, double2, double)
EMU_TO_FP8(float, float, float2, float, float2, float)
EMU_TO_FP8(halfraw, __half_raw, __half2_raw, half, half2, float)
EMU_TO_FP8(bfloat16raw, __nv_bfloat16_raw, __nv_bfloat162_raw, nv_bfloat16, nv_bfloat162, float)

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x, __nv_fp8_interpretation_t kind) {
    return half(kind == __NV_E4M3 ? emu::E4M3::widen(x) : emu::E5M2::widen(x));
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t x,
                                              __nv_fp8_interpretation_t kind) {
    return {__nv_cvt_fp8_to_halfraw(x, kind).x, __nv_cvt_fp8_to_halfraw(x >> 8, kind).x};
}

// Constructors saturate: what is too large, even infinity, becomes the largest finite value.
#define EMU_FP8(format, KIND)                                                                     \
    struct __nv_fp8_##format {                                                                    \
        __nv_fp8_storage_t __x;                                                                   \
        __nv_fp8_##format() = default;                                                            \
        template <class T, class = decltype(T() * 1.0)> explicit __nv_fp8_##format(T x)           \
            : __x(emu::to_fp8(x, true, KIND)) {}                                                  \
        explicit __nv_fp8_##format(half x) : __nv_fp8_##format(float(x)) {}                       \
        explicit __nv_fp8_##format(nv_bfloat16 x) : __nv_fp8_##format(float(x)) {}                \
        explicit operator half() const { return __nv_cvt_fp8_to_halfraw(__x, KIND); }             \
        explicit operator float() const { return operator half(); }                               \
        explicit operator double() const { return operator float(); }                             \
        explicit operator nv_bfloat16() const { return operator float(); }                        \
        EMU_FP8_TO(bool) EMU_FP8_TO(char) EMU_FP8_TO(signed char) EMU_FP8_TO(unsigned char)       \
        EMU_EACH_INTEGER(EMU_FP8_TO)                                                              \
    };                                                                                            \
    struct alignas(2) __nv_fp8x2_##format {                                                       \
        __nv_fp8x2_storage_t __x;                                                                 \
        __nv_fp8x2_##format() = default;                                                          \
        template <class Pair, class = decltype(Pair::y)> explicit __nv_fp8x2_##format(Pair a)     \
            : __x(__nv_fp8_##format(a.x).__x | __nv_fp8_##format(a.y).__x << 8) {}                \
        explicit operator half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, KIND); }         \
        explicit operator float2() const { return __half22float2(operator half2()); }             \
    };                                                                                            \
    struct alignas(4) __nv_fp8x4_##format {                                                       \
        __nv_fp8x4_storage_t __x;                                                                 \
        __nv_fp8x4_##format() = default;                                                          \
        template <class Pair> explicit __nv_fp8x4_##format(Pair low, Pair high)                   \
            : __x(__nv_fp8x2_##format(low).__x | (unsigned)__nv_fp8x2_##format(high).__x << 16) {} \
        template <class Four, class = decltype(Four::w)> explicit __nv_fp8x4_##format(Four a)     \
            : __nv_fp8x4_##format(emu::Two<Four>{a.x, a.y}, emu::Two<Four>{a.z, a.w}) {}          \
        explicit operator float4() const {                                                        \
            half2 low = __nv_cvt_fp8x2_to_halfraw2(__x, KIND);                                    \
            half2 high = __nv_cvt_fp8x2_to_halfraw2(__x >> 16, KIND);                             \
            return {low.x, low.y, high.x, high.y};                                                \
        }                                                                                         \
    };
#define EMU_FP8_TO(T) explicit operator T() const { return operator half(); }
EMU_FP8(e4m3, __NV_E4M3) EMU_FP8(e5m2, __NV_E5M2)
