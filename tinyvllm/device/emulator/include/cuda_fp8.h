// The two 8-bit formats. E4M3 has no infinity, and spends those codes on reaching 448.
#pragma once
#include "cuda_bf16.h"

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

inline __nv_fp8_storage_t __nv_cvt_double_to_fp8(double x, __nv_saturation_t saturation,
                                                 __nv_fp8_interpretation_t kind) {
    return (kind == __NV_E4M3 ? emu::Format<4, 3, false>::narrow : emu::Format<5, 2>::narrow)(
        x, emu::_rn, saturation);
}
inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x, __nv_fp8_interpretation_t kind) {
    return __half(
        (kind == __NV_E4M3 ? emu::Format<4, 3, false>::widen : emu::Format<5, 2>::widen)(x));
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t x,
                                              __nv_fp8_interpretation_t kind) {
    return {__nv_cvt_fp8_to_halfraw(x, kind).x, __nv_cvt_fp8_to_halfraw(x >> 8, kind).x};
}

#define EMU_TO_FP8(name, T, value)                                                                 \
    inline __nv_fp8_storage_t __nv_cvt_##name##_to_fp8(T x, __nv_saturation_t saturation,          \
                                                       __nv_fp8_interpretation_t kind) {           \
        return __nv_cvt_double_to_fp8(float(value), saturation, kind);                             \
    }
#define EMU_TO_FP8X2(name, T, Pair, Lane)                                                          \
    inline __nv_fp8x2_storage_t __nv_cvt_##name##2_to_fp8x2(T x, __nv_saturation_t saturation,     \
                                                            __nv_fp8_interpretation_t kind) {      \
        return __nv_cvt_double_to_fp8(Lane(Pair(x).x), saturation, kind) |                         \
               __nv_cvt_double_to_fp8(Lane(Pair(x).y), saturation, kind) << 8;                     \
    }
EMU_TO_FP8(float, float, x)
EMU_TO_FP8(halfraw, __half_raw, half(x)) EMU_TO_FP8(bfloat16raw, __nv_bfloat16_raw, nv_bfloat16(x))
    EMU_TO_FP8X2(double, double2, double2, double) EMU_TO_FP8X2(float, float2, float2, float)
        EMU_TO_FP8X2(halfraw, __half2_raw, half2, float)
            EMU_TO_FP8X2(bfloat16raw, __nv_bfloat162_raw, nv_bfloat162, float)

// Constructors saturate: what is too large, even infinity, becomes the largest finite value.
#define EMU_FP8(format, KIND)                                                                     \
    struct __nv_fp8_##format {                                                                    \
        __nv_fp8_storage_t __x;                                                                   \
        __nv_fp8_##format() = default;                                                            \
        template <class T, class = decltype(T() * 1.0)> explicit __nv_fp8_##format(T x)           \
            : __x(__nv_cvt_double_to_fp8(x, __NV_SATFINITE, KIND)) {}                             \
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
            : __nv_fp8x4_##format(double2{a.x, a.y}, double2{a.z, a.w}) {}                        \
        explicit operator float4() const {                                                        \
            half2 low = __nv_cvt_fp8x2_to_halfraw2(__x, KIND);                                    \
            half2 high = __nv_cvt_fp8x2_to_halfraw2(__x >> 16, KIND);                             \
            return {low.x, low.y, high.x, high.y};                                                \
        }                                                                                         \
    };
#define EMU_FP8_TO(T) explicit operator T() const { return operator half(); }
                EMU_FP8(e4m3, __NV_E4M3) EMU_FP8(e5m2, __NV_E5M2)
