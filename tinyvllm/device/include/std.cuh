// What <cmath> and <cstdint> add to their C namesakes: the same names, in std.
namespace std {
using ::size_t, ::ptrdiff_t, ::intptr_t, ::uintptr_t, ::int8_t, ::int16_t, ::int32_t, ::int64_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::memcpy, ::memset, ::printf;
using ::abs, ::fabs, ::min, ::max, ::fmin, ::fmax, ::fma, ::fmod, ::copysign, ::hypot;
using ::floor, ::ceil, ::round, ::rint, ::trunc, ::isnan, ::isinf, ::isfinite, ::signbit;
using ::sqrt, ::cbrt, ::pow, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::erf, ::erfc;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh;
}  // namespace std
