// Arithmetic and conversions in each of the four rounding modes.
#pragma once

namespace emu {

enum Mode { _rn, _rz, _ru, _rd };

// The same value, but the compiler cannot know that. g++ would ignore a volatile parameter.
template <class T> T opaque(T value) {
    volatile T copy = value;
    return copy;
}

// The compiler knows nothing of modes, and would move the arithmetic out from between the calls.
template <class Work, class... T> auto rounded(Mode mode, Work work, T... operands) {
    emu_set_rounding(mode);
    auto result = opaque(work(opaque(operands)...));
    emu_set_rounding(_rn);
    return result;
}

inline double whole(double x, Mode mode) {
    return mode == _rn ? rint(x) : mode == _rz ? trunc(x) : mode == _ru ? ceil(x) : floor(x);
}

// A GPU clamps what does not fit. NaN gives 0, or just the top bit if either type has 64.
template <class To, class From> To to_integer(From x, Mode mode) {
    constexpr To top = (To)(1ull << (8 * sizeof(To) - 1));
    constexpr To lowest = top < 0 ? top : 0, highest = ~lowest;
    if (x != x) return sizeof(To) == 8 || sizeof(From) == 8 ? top : 0;
    double value = whole(x, mode);
    return value <= (double)lowest ? lowest : value >= (double)highest ? highest : (To)value;
}

}  // namespace emu

#define EMU_MODES(DEFINE, ...)                                                                     \
    DEFINE(_rn, __VA_ARGS__)                                                                       \
    DEFINE(_rz, __VA_ARGS__) DEFINE(_ru, __VA_ARGS__) DEFINE(_rd, __VA_ARGS__)
#define EMU_ROUNDED(mode, name, R, parameters, result, ...)                                       \
    template <int = 0> R name##mode parameters {                                                  \
        return emu::rounded(emu::mode, [] parameters -> R { return result; }, __VA_ARGS__);       \
    }
#define EMU_TO_INTEGER(mode, name, From, To) \
    template <int = 0> To name##mode(From x) { return emu::to_integer<To>(x, emu::mode); }
#define EMU_ARITHMETIC(T, prefix)                                                                 \
    EMU_MODES(EMU_ROUNDED, prefix##add, T, (T a, T b), a + b, a, b)                               \
    EMU_MODES(EMU_ROUNDED, prefix##sub, T, (T a, T b), a - b, a, b)                               \
    EMU_MODES(EMU_ROUNDED, prefix##mul, T, (T a, T b), a * b, a, b)                               \
    EMU_MODES(EMU_ROUNDED, prefix##div, T, (T a, T b), a / b, a, b)                               \
    EMU_MODES(EMU_ROUNDED, prefix##rcp, T, (T a), 1 / a, a)                                       \
    EMU_MODES(EMU_ROUNDED, prefix##sqrt, T, (T a), sqrt(a), a)
// Rounding down, clang's own conversion of an unsigned 0 gives -0.0.
#define EMU_CONVERSIONS(Integer, name, Real)                                                      \
    EMU_MODES(EMU_TO_INTEGER, __##Real##2##name, Real, Integer)                                   \
    EMU_MODES(EMU_ROUNDED, __##name##2##Real, Real, (Integer a), a ? Real(emu::opaque(a)) : 0, a)
#define EMU_ALL_CONVERSIONS(Real)                                                                 \
    EMU_CONVERSIONS(int, int, Real) EMU_CONVERSIONS(unsigned, uint, Real)                         \
    EMU_CONVERSIONS(long long, ll, Real) EMU_CONVERSIONS(unsigned long long, ull, Real)

inline namespace cuda_library {

EMU_ARITHMETIC(float, __f) EMU_ARITHMETIC(double, __d)
EMU_ALL_CONVERSIONS(float) EMU_ALL_CONVERSIONS(double)
EMU_MODES(EMU_ROUNDED, __double2float, float, (double a), a, a)
EMU_MODES(EMU_ROUNDED, __fmaf, float, (float a, float b, float c), fma(a, b, c), a, b, c)
EMU_MODES(EMU_ROUNDED, __fmaf_ieee, float, (float a, float b, float c), fma(a, b, c), a, b, c)
EMU_MODES(EMU_ROUNDED, __fma, double, (double a, double b, double c), fma(a, b, c), a, b, c)
inline float __frsqrt_rn(float x) { return rsqrt((double)x); }

}  // namespace cuda_library
