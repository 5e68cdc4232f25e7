// The single- and double-precision maths libraries, their overloads and their constants.
#include <cfloat>
#include <climits>
#include <cmath>
#include <math_constants.h>

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

__device__ float special(int i) {
  const unsigned bits[8] = {0, 1u << 31, 0x7f800000, 0xff800000, 0x7fffffff, 0xbf800000,
                            0x3f800000, 0x40000000};
  return __uint_as_float(bits[i % 8]);
}

// launch: 1, 128
__global__ void exact_unary(float* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  put(out, ceilf(v), floorf(v), truncf(v), roundf(v), rintf(v), nearbyintf(v), fabsf(v), sqrtf(v),
      1 / v, logbf(v));
}

// launch: 1, 128
__global__ void exact_binary(float* out, const float* x, const int* n) {
  float a = x[threadIdx.x], b = x[threadIdx.x + 23];
  put(out, a / b, fmodf(a, b), remainderf(a, b), fdimf(a, b), copysignf(a, b), nextafterf(a, b),
      fmaf(a, b, x[threadIdx.x + 7]));
}

__global__ void min_and_max_of_special_values(float* out, const float* x, const int* n) {
  float a = special(threadIdx.x), b = special(threadIdx.x / 8);
  put(out, fminf(a, b), fmaxf(a, b), min(a, b), max(a, b), fmin(double(a), double(b)),
      fmax(double(a), double(b)));
}

// within: 6 ulps
__global__ void functions_of_special_values(float* out, const float* x, const int* n) {
  float a = special(threadIdx.x), b = special(threadIdx.x / 8);
  put(out, powf(a, b), atan2f(a, b), hypotf(a, b), expf(a), logf(a), rsqrtf(a), tanhf(a), sinf(a),
      log1pf(a), erff(a), cbrtf(a), acosf(a), atanhf(a));
}

__global__ void split_and_scale(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x], whole, part = modff(v, &whole);
  int exponent, quotient, by = n[512 + threadIdx.x] * 3 - 160;
  float mantissa = frexpf(v, &exponent), rest = remquof(v, 0.75f, &quotient);
  put(out, whole, part, mantissa, exponent, rest, quotient % 8, ldexpf(v, by), scalbnf(v, by),
      scalblnf(v, by), ilogbf(v));
}

__global__ void classify(int* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  double d = v;
  put(out, !isnan(v), !isinf(v), !isfinite(v), !signbit(v), !isnan(d), !isinf(d), !isfinite(d),
      !signbit(d));
}

__global__ void round_to_integers(long long* out, const float* x, const int* n) {
  float v = x[512 + threadIdx.x];
  double d = v * 4294967297.0;
  put(out, lrintf(v), llrintf(v), lroundf(v), llroundf(v), lrint(d), llrint(d), lround(d),
      llround(d));
}

// within: 4 ulps
__global__ void exponentials_and_logarithms(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x] * 8, p = fabsf(v);
  put(out, expf(v), exp2f(v), exp10f(v), expm1f(v), logf(p), log2f(p), log10f(p), log1pf(p));
}

// within: 6 ulps
__global__ void trigonometry(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x], s, c;
  sincosf(v * 100, &s, &c);
  put(out, sinf(v), cosf(v), tanf(v), s, c, asinf(v / 4), acosf(v / 4), atanf(v),
      atan2f(v, x[128 + threadIdx.x]));
}

// within: 3 ulps
__global__ void trigonometry_in_half_turns(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x], s, c;
  sincospif(v * 64, &s, &c);
  put(out, sinpif(v), cospif(v), s, c);
}

__global__ void half_turns_are_exact_at_integers(float* out, const float* x, const int* n) {
  float v = n[512 + threadIdx.x] - 50;
  put(out, sinpif(v), cospif(v), cospif(v + 0.5f), sinpif(v + 0.5f), sinpi(double(v)));
}

// within: 6 ulps
__global__ void hyperbolic(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x];
  put(out, sinhf(v), coshf(v), tanhf(v), asinhf(v), acoshf(fabsf(v) + 1), atanhf(v / 4));
}

// within: 6 ulps
__global__ void powers_and_norms(float* out, const float* x, const int* n) {
  float a = x[64 + threadIdx.x], b = x[128 + threadIdx.x], c = x[192 + threadIdx.x];
  put(out, powf(fabsf(a), b), powf(a, 3), rsqrtf(fabsf(a)), cbrtf(a), rcbrtf(a), hypotf(a, b),
      rhypotf(a, b), norm3df(a, b, c), rnorm3df(a, b, c), norm4df(a, b, c, a),
      rnorm4df(a, b, c, a), normf(3, x + 64 + threadIdx.x), rnormf(3, x + 64 + threadIdx.x));
}

// within: 8 ulps
__global__ void error_and_gamma_functions(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x];
  put(out, erff(v), erfcf(v), normcdff(v), tgammaf(fabsf(v)), lgammaf(fabsf(v) + 3));
}

// within: 8 ulps
__global__ void inverse_error_functions(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x];
  put(out, erfinvf(v / 4), erfcinvf(fabsf(v) / 4), erfcxf(v), normcdfinvf(fabsf(v) / 4));
}

// within: 4e-6
__global__ void bessel_functions(float* out, const float* x, const int* n) {
  float v = fabsf(x[64 + threadIdx.x]) + 0.5f;
  put(out, j0f(v), j1f(v), y0f(v), y1f(v), jnf(2, v), ynf(2, v), cyl_bessel_i0f(v),
      cyl_bessel_i1f(v));
}

// launch: 1, 128
__global__ void exact_double(double* out, const float* x, const int* n) {
  double a = x[threadIdx.x], b = x[threadIdx.x + 23] / 3.0;
  put(out, ceil(a), floor(a), trunc(a), round(a), rint(a), nearbyint(a), fabs(a), sqrt(a), a / b,
      fmod(a, b), remainder(a, b), fdim(a, b), nextafter(a, b), fma(b, b, a), logb(a));
}

__global__ void split_and_scale_double(double* out, const float* x, const int* n) {
  double v = x[64 + threadIdx.x] / 0.3, whole, part = modf(v, &whole);
  int exponent;
  double mantissa = frexp(v, &exponent);
  put(out, whole, part, mantissa, exponent, ldexp(v, -1040), scalbn(v, 1022), ilogb(v),
      copysign(2.0, v));
}

// within: 4 ulps
__global__ void exponentials_and_powers_double(double* out, const float* x, const int* n) {
  double v = x[64 + threadIdx.x] / 0.3, p = fabs(v);
  put(out, exp(v), exp2(v), exp10(v), expm1(v), log(p), log2(p), log10(p), log1p(p), pow(p, v),
      rsqrt(p), hypot(v, 2.0), rhypot(v, 2.0), norm3d(v, 1.0, 2.0));
}

// within: 5 ulps
__global__ void trigonometry_double(double* out, const float* x, const int* n) {
  double v = x[64 + threadIdx.x], s, c;
  sincos(v * 1000, &s, &c);
  put(out, sin(v), cos(v), tan(v), s, c, asin(v / 4), acos(v / 4), atan(v), atan2(v, -0.7),
      sinh(v), cosh(v), tanh(v), asinh(v), acosh(fabs(v) + 1), atanh(v / 4), sinpi(v), cospi(v));
}

// within: 12 ulps
__global__ void special_functions_double(double* out, const float* x, const int* n) {
  double v = x[64 + threadIdx.x];
  put(out, erf(v), erfc(v), normcdf(v), tgamma(fabs(v)), lgamma(fabs(v) + 3), erfinv(v / 4),
      cbrt(v), rcbrt(v));
}

// within: 6 ulps
__global__ void float_overloads(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x], p = fabs(v);
  put(out, exp(v), log(p), sqrt(p), rsqrt(p), sin(v), tanh(v), pow(p, v), pow(v, 2), fmax(v, 0.f),
      fma(v, v, p), abs(v), floor(v), erf(v));
}

__global__ void result_sizes(int* out, const float* x, const int* n) {
  float f = x[0];
  put(out, sizeof(pow(f, f)), sizeof(pow(2.0, 2.0)), sizeof(sqrt(f)), sizeof(exp(f)),
      sizeof(fabs(f)), sizeof(abs(f)), sizeof(abs(1LL)), sizeof(abs(1.0)), sizeof(fmax(f, f)),
      sizeof(min(f, f)), sizeof(min(f, 1.0)), sizeof(max(1LL, 2LL)), sizeof(fma(f, f, f)),
      sizeof(rsqrt(f)), sizeof(min(short(1), short(2))));
}

__global__ void integer_min_max_abs(long long* out, const float* x, const int* n) {
  int a = n[threadIdx.x], b = n[threadIdx.x + 64];
  long long wide = a * 5LL;
  put(out, min(a, b), max(a, b), min(a, unsigned(b)), max(unsigned(a), b), umin(a, b), umax(a, b),
      llmin(wide, b), llmax(wide, b), ullmin(wide, b), ullmax(wide, b), min(wide, 7ull),
      max(long(a), 3L), abs(b / 2), labs(a), llabs(wide), abs(wide));
}

__global__ void constants(double* out, const float* x, const int* n) {
  put(out, FLT_MAX, FLT_MIN, FLT_EPSILON, DBL_MAX, DBL_MIN, DBL_EPSILON, INT_MIN, INT_MAX, UINT_MAX,
      SHRT_MAX, INFINITY, NAN, CUDART_INF_F, CUDART_NAN_F, CUDART_PI_F, CUDART_PI, CUDART_L2E_F,
      CUDART_LN2_F, CUDART_SQRT_HALF_F, CUDART_SQRT_TWO_F, CUDART_MAX_NORMAL_F,
      CUDART_MIN_DENORM_F, CUDART_NEG_ZERO_F, CUDART_INF, nanf(""), nan(""));
}
