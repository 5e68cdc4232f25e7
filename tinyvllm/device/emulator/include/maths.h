// The everyday maths library, from the host's. The last bits of a result may differ from a GPU's.

// CUDA has each function under two names: expf for float, and exp for both float and double.
#define EMU_UNARY(R, name)                                                                        \
    inline R(float) name##f(float x) { return __builtin_##name##f(x); }                       \
    inline R(float) name(float x) { return __builtin_##name##f(x); }                          \
    inline R(double) name(double x) { return __builtin_##name(x); }
#define EMU_ITSELF(T) T
#define EMU_MATH(name) EMU_UNARY(EMU_ITSELF, name)
#define EMU_BINARY(name)                                                                          \
    inline float name##f(float a, float b) { return __builtin_##name##f(a, b); }              \
    inline float name(float a, float b) { return __builtin_##name##f(a, b); }                 \
    inline double name(double a, double b) { return __builtin_##name(a, b); }

namespace emu {

// A number wins over NaN, and -0 is less than +0.
template <class T> EMU_INLINE T larger(T a, T b) {
    return a > b || b != b ? a : a == b ? from_bits<T>(bits_of(a) & bits_of(b)) : b;
}
template <class T> EMU_INLINE T smaller(T a, T b) {
    return a < b || b != b ? a : a == b ? from_bits<T>(bits_of(a) | bits_of(b)) : b;
}

}  // namespace emu

inline namespace cuda_library {

EMU_MATH(exp) EMU_MATH(exp2) EMU_MATH(expm1) EMU_MATH(log) EMU_MATH(log2) EMU_MATH(log10)
EMU_MATH(log1p) EMU_MATH(sqrt) EMU_MATH(cbrt) EMU_MATH(erf) EMU_MATH(erfc) EMU_MATH(fabs)
EMU_MATH(sin) EMU_MATH(cos) EMU_MATH(tan) EMU_MATH(asin) EMU_MATH(acos) EMU_MATH(atan)
EMU_MATH(sinh) EMU_MATH(cosh) EMU_MATH(tanh)
EMU_MATH(floor) EMU_MATH(ceil) EMU_MATH(round) EMU_MATH(rint) EMU_MATH(trunc)
EMU_BINARY(pow) EMU_BINARY(atan2) EMU_BINARY(fmod) EMU_BINARY(hypot) EMU_BINARY(copysign)
EMU_BINARY(nextafter)

#define EMU_FOR_REALS(T, f)                                                                       \
    inline T rsqrt##f(T x) { return 1 / sqrt(x); }                                            \
    inline T fmax##f(T a, T b) { return emu::larger(a, b); }                                  \
    inline T fmin##f(T a, T b) { return emu::smaller(a, b); }                                 \
    inline void sincos##f(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
EMU_FOR_REALS(float, f) EMU_FOR_REALS(float, ) EMU_FOR_REALS(double, )

inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float pow(float x, int n) { return __builtin_pow(x, n); }
inline bool isnan(double x) { return x != x; }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }

#define EMU_EXTREMES(T, prefix)                                                                   \
    inline T prefix##max(T a, T b) { return a > b ? a : b; }                                  \
    inline T prefix##min(T a, T b) { return a < b ? a : b; }
EMU_EXTREMES(int, ) EMU_EXTREMES(long, ) EMU_EXTREMES(long long, ) EMU_EXTREMES(long long, ll)
EMU_EXTREMES(unsigned, ) EMU_EXTREMES(unsigned long, ) EMU_EXTREMES(unsigned long long, )
EMU_EXTREMES(unsigned, u) EMU_EXTREMES(unsigned long long, ull)
inline float max(float a, float b) { return fmax(a, b); }
inline float min(float a, float b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline double min(double a, double b) { return fmin(a, b); }

template <class T> inline auto abs(T x) -> decltype(x < 0 ? -x : +x) { return x <= 0 ? 0 - x : +x; }
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }

}  // namespace cuda_library
