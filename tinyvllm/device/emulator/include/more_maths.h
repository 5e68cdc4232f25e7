// The rest of the maths library.
#include "rounding.h"

namespace emu {

#pragma GCC visibility push(default)
namespace host {
extern "C" double j0(double), j1(double), jn(int, double), y0(double), y1(double), yn(int, double);
}
#pragma GCC visibility pop

constexpr double PI = 3.141592653589793, ROOT_OF_PI = 1.772453850905516,
                 ROOT_OF_2 = 1.4142135623730951;

// The argument is reduced first, which is exact, so that whole and half turns give exact results.
inline double sine_of_turns(double x) {
    double part = __builtin_remainder(x, 2), size = fabs(part);
    return size == 0 || size == 1 ? copysign(0.0, x)
                                  : copysign(sin(PI * fmin(size, 1 - size)), part);
}
inline double cosine_of_turns(double x) {
    double size = fabs(__builtin_remainder(x, 2));
    return size < 0.25 ? cos(PI * size) : sin(PI * (0.5 - size));
}

// Where a rising function reaches `wanted`, by bisection over the doubles from 0 to 32.
template <class F> double solve(F rising, double wanted) {
    unsigned long long low = 0, high = bits_of(32.0);
    while (low < high)
        if (auto middle = (low + high) / 2; rising(from_bits<double>(middle)) < wanted)
            low = middle + 1;
        else high = middle;
    return from_bits<double>(low);
}
inline double inverse_erfc(double y) {
    if (!(y > 0 && y < 2))
        return y == 0 ? __builtin_inf() : y == 2 ? -__builtin_inf() : __builtin_nan("");
    if (y > 1) return -inverse_erfc(2 - y);
    if (y > 0.5) return solve([](double x) { return erf(x); }, 1 - y);
    return solve([](double x) { return -erfc(x); }, -y);
}
inline double inverse_erf(double y) {
    return copysign(
        fabs(y) < 0.5 ? solve([](double x) { return erf(x); }, fabs(y)) : inverse_erfc(1 - fabs(y)),
        y);
}

inline double scaled_erfc(double x) {
    if (!(x > 4)) return x < -27 ? __builtin_inf() : exp(x * x) * (1 + fma(x, x, -x * x)) * erfc(x);
    double fraction = x;
    for (int k = 60; k > 0; --k) fraction = x + k / 2.0 / fraction;
    return 1 / (ROOT_OF_PI * fraction);
}

// In the far tail, even the rounding of erfc's argument shows, so it is allowed for.
inline double normal_share(double x) {
    double z = -x / ROOT_OF_2;
    double lost = (fma(-z, ROOT_OF_2, -x) + z * 9.667293313452913e-17) / ROOT_OF_2;
    return erfc(z) / 2 - (isfinite(x) ? lost * exp(-z * z) / ROOT_OF_PI : 0);
}

inline double modified_bessel(int order, double x) {
    double term = order ? x / 2 : 1, sum = term;
    for (int k = 1; k < 1000 && sum + term != sum; ++k)
        sum += term *= x * x / 4 / (k * (k + order));
    return sum;
}

template <class T> double length(int count, const T* values) {
    double total = 0;
    for (int i = 0; i < count; ++i) total = hypot(total, (double)values[i]);
    return total;
}

}  // namespace emu

// Each is worked out in double. T stands for float or double among the parameters.
#define EMU_FUNCTION(R, name, ...)                                                                 \
    namespace emu::floats {                                                                        \
    using T = float;                                                                               \
    inline R name##f __VA_ARGS__ inline R name __VA_ARGS__                                         \
    }                                                                                              \
    namespace emu::doubles {                                                                       \
    using T = double;                                                                              \
    inline R name __VA_ARGS__                                                                      \
    }                                                                                              \
    inline namespace cuda_library {                                                                \
    using emu::floats::name##f, emu::floats::name, emu::doubles::name;                             \
    }
#define EMU_OF_X(R, name, ...)                                                                     \
    EMU_FUNCTION(                                                                                  \
        R, name, (T value) {                                                                       \
            double x = value;                                                                      \
            return __VA_ARGS__;                                                                    \
        })
#define EMU_BUILT_IN(name) EMU_OF_X(T, name, __builtin_##name(x))

EMU_BUILT_IN(asinh) EMU_BUILT_IN(acosh) EMU_BUILT_IN(atanh) EMU_BUILT_IN(lgamma)
EMU_BUILT_IN(tgamma) EMU_BUILT_IN(logb) EMU_BUILT_IN(nearbyint)
EMU_OF_X(int, ilogb, x != x ? -2147483647 - 1 : __builtin_ilogb(x))
EMU_OF_X(long, lrint, emu::to_integer<long>(x, emu::_rn))
EMU_OF_X(long long, llrint, emu::to_integer<long long>(x, emu::_rn))
EMU_OF_X(long, lround, emu::to_integer<long>(round(x), emu::_rn))
EMU_OF_X(long long, llround, emu::to_integer<long long>(round(x), emu::_rn))
EMU_OF_X(T, exp10, pow(10.0, x))
EMU_OF_X(T, rcbrt, 1 / cbrt(x))
EMU_OF_X(T, sinpi, emu::sine_of_turns(x))
EMU_OF_X(T, cospi, emu::cosine_of_turns(x))
EMU_OF_X(T, erfinv, emu::inverse_erf(x))
EMU_OF_X(T, erfcinv, emu::inverse_erfc(x))
EMU_OF_X(T, erfcx, emu::scaled_erfc(x))
EMU_OF_X(T, normcdf, emu::normal_share(x))
EMU_OF_X(T, normcdfinv, 0 - emu::ROOT_OF_2 * emu::inverse_erfc(2 * x))
EMU_OF_X(T, cyl_bessel_i0, emu::modified_bessel(0, x))
EMU_OF_X(T, cyl_bessel_i1, emu::modified_bessel(1, x))
EMU_OF_X(T, j0, emu::host::j0(x)) EMU_OF_X(T, j1, emu::host::j1(x))
EMU_OF_X(T, y0, emu::host::y0(x)) EMU_OF_X(T, y1, emu::host::y1(x))
EMU_FUNCTION(T, jn, (int n, T x) { return emu::host::jn(n, x); })
EMU_FUNCTION(T, yn, (int n, T x) { return emu::host::yn(n, x); })
EMU_FUNCTION(T, fdim, (T a, T b) { return __builtin_fdim(a, b); })
EMU_FUNCTION(T, fdivide, (T a, T b) { return a / b; })
EMU_FUNCTION(T, remainder, (T a, T b) { return __builtin_remainder(a, b); })
EMU_FUNCTION(T, rhypot, (T a, T b) { return 1 / __builtin_hypot(a, b); })
EMU_FUNCTION(T, ldexp, (T x, int n) { return __builtin_ldexp(x, n); })
EMU_FUNCTION(T, scalbn, (T x, int n) { return __builtin_ldexp(x, n); })
EMU_FUNCTION(T, scalbln, (T x, long n) { return __builtin_scalbln(x, n); })
EMU_FUNCTION(T, frexp, (T x, int* out) { int n; x = __builtin_frexp(x, &n); return *out = n, x; })
EMU_FUNCTION(T, modf, (T x, T* out) { double n; x = __builtin_modf(x, &n); return *out = n, x; })
EMU_FUNCTION(T, remquo, (T a, T b, int* out) {
    int n = 0;
    a = __builtin_remquo(a, b, &n);
    return *out = n % 8, a;
})
EMU_FUNCTION(void, sincospi, (T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); })
EMU_FUNCTION(T, norm, (int count, const T* values) { return emu::length(count, values); })
EMU_FUNCTION(T, rnorm, (int count, const T* values) { return 1 / emu::length(count, values); })
EMU_FUNCTION(T, norm3d, (T a, T b, T c) { T all[] = {a, b, c}; return norm(3, all); })
EMU_FUNCTION(T, rnorm3d, (T a, T b, T c) { T all[] = {a, b, c}; return rnorm(3, all); })
EMU_FUNCTION(T, norm4d, (T a, T b, T c, T d) { T all[] = {a, b, c, d}; return norm(4, all); })
EMU_FUNCTION(T, rnorm4d, (T a, T b, T c, T d) { T all[] = {a, b, c, d}; return rnorm(4, all); })

inline namespace cuda_library {
inline float nanf(const char*) { return __builtin_nanf(""); }
inline double nan(const char*) { return __builtin_nan(""); }
}  // namespace cuda_library
