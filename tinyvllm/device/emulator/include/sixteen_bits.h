// All that __half and __nv_bfloat16 have in common. Their headers each include this, having defined
// EMU_T, EMU_T2, EMU_RAW, EMU_RAW2, EMU_FORMAT, and EMU_NAME(a, b), which puts the word that
// names the type in conversions between a and b.

struct alignas(2) EMU_RAW { unsigned short x; };
struct alignas(4) EMU_RAW2 { unsigned short x, y; };

#define EMU_EACH_INTEGER(DO)                                                                      \
    DO(short) DO(unsigned short) DO(int) DO(unsigned) DO(long) DO(unsigned long) DO(long long)    \
    DO(unsigned long long)

struct alignas(2) EMU_T {
    EMU_T() = default;
    EMU_T(EMU_RAW raw) : __x(raw.x) {}
    explicit EMU_T(const EMU_OTHER& other);
    operator EMU_RAW() const { return {__x}; }
    operator float() const { return EMU_FORMAT::widen(__x); }
    operator bool() const { return __x & 0x7fff; }
#define EMU_FROM(T)                                                                               \
    EMU_T(T value) : __x(EMU_FORMAT::narrow(emu::nearly_exact(value))) {}                         \
    EMU_T& operator=(T value) { return *this = EMU_T(value); }
#define EMU_TO(T) operator T() const { return emu::to_integer<T>(float(*this), emu::_rz); }
    EMU_FROM(float) EMU_FROM(double) EMU_EACH_INTEGER(EMU_FROM)
    EMU_TO(char) EMU_TO(signed char) EMU_TO(unsigned char) EMU_EACH_INTEGER(EMU_TO)

protected:
    unsigned short __x;
};

struct alignas(4) EMU_T2 {
    EMU_T x, y;
    EMU_T2() = default;
    EMU_T2(const EMU_T& x, const EMU_T& y) : x(x), y(y) {}
    EMU_T2(EMU_RAW2 raw) : x(EMU_RAW{raw.x}), y(EMU_RAW{raw.y}) {}
    operator EMU_RAW2() const { return {EMU_RAW(x).x, EMU_RAW(y).x}; }
};

inline namespace cuda_library {

// ---- Conversions ----

#define EMU_NARROWED(mode, From, name)                                                             \
    template <int = 0> EMU_T EMU_NAME(name##2, mode)(From x) {                                     \
        return EMU_RAW{(unsigned short)EMU_FORMAT::narrow(emu::nearly_exact(x), emu::mode)};       \
    }
#define EMU_WHOLE(mode, To, name)                                                                  \
    template <int = 0> To EMU_NAME(__, 2##name##mode)(EMU_T x) {                                   \
        return emu::to_integer<To>(float(x), emu::mode);                                           \
    }
#define EMU_BOTH_WAYS(T, name) EMU_MODES(EMU_NARROWED, T, __##name) EMU_MODES(EMU_WHOLE, T, name)
EMU_BOTH_WAYS(short, short) EMU_BOTH_WAYS(int, int) EMU_BOTH_WAYS(long long, ll)
EMU_BOTH_WAYS(unsigned short, ushort) EMU_BOTH_WAYS(unsigned, uint)
EMU_BOTH_WAYS(unsigned long long, ull)
EMU_WHOLE(_rz, signed char, char) EMU_WHOLE(_rz, unsigned char, uchar)
EMU_MODES(EMU_NARROWED, float, __float)

inline EMU_T EMU_NAME(__float2, )(float x) { return x; }
inline EMU_T EMU_NAME(__double2, )(double x) { return x; }
inline float EMU_NAME(__, 2float)(EMU_T x) { return x; }
inline short EMU_NAME(__, _as_short)(EMU_T x) { return emu::bits_of(x); }
inline unsigned short EMU_NAME(__, _as_ushort)(EMU_T x) { return emu::bits_of(x); }
inline EMU_T EMU_NAME(__short_as_, )(short bits) { return emu::from_bits<EMU_T>(bits); }
inline EMU_T EMU_NAME(__ushort_as_, )(unsigned short bits) { return emu::from_bits<EMU_T>(bits); }

inline EMU_T2 EMU_NAME(make_, 2)(EMU_T x, EMU_T y) { return {x, y}; }
inline EMU_T2 EMU_NAME(__halves2, 2)(EMU_T x, EMU_T y) { return {x, y}; }
inline EMU_T2 EMU_NAME(__float2, 2_rn)(float x) { return {x, x}; }
inline EMU_T2 EMU_NAME(__floats2, 2_rn)(float x, float y) { return {x, y}; }
inline EMU_T2 EMU_NAME(__float22, 2_rn)(float2 a) { return {a.x, a.y}; }
inline float2 EMU_NAME(__, 22float2)(EMU_T2 a) { return {a.x, a.y}; }
inline float __low2float(EMU_T2 a) { return a.x; }
inline float __high2float(EMU_T2 a) { return a.y; }
inline EMU_T EMU_NAME(__low2, )(EMU_T2 a) { return a.x; }
inline EMU_T EMU_NAME(__high2, )(EMU_T2 a) { return a.y; }
inline EMU_T2 EMU_NAME(__low2, 2)(EMU_T2 a) { return {a.x, a.x}; }
inline EMU_T2 EMU_NAME(__high2, 2)(EMU_T2 a) { return {a.y, a.y}; }
inline EMU_T2 EMU_NAME(__lows2, 2)(EMU_T2 a, EMU_T2 b) { return {a.x, b.x}; }
inline EMU_T2 EMU_NAME(__highs2, 2)(EMU_T2 a, EMU_T2 b) { return {a.y, b.y}; }
inline EMU_T2 __lowhigh2highlow(EMU_T2 a) { return {a.y, a.x}; }

// ---- Arithmetic. Each function comes for one value and for a pair, and rounds once. ----

#define EMU_OF_ONE(one, pair, result)                                                             \
    inline EMU_T one(EMU_T x) { double a = float(x); return result; }                             \
    inline EMU_T2 pair(EMU_T2 x) { return {one(x.x), one(x.y)}; }
#define EMU_OF_TWO(one, pair, result)                                                             \
    inline EMU_T one(EMU_T x, EMU_T y) { double a = float(x), b = float(y); return result; }      \
    inline EMU_T2 pair(EMU_T2 x, EMU_T2 y) { return {one(x.x, y.x), one(x.y, y.y)}; }
#define EMU_OF_THREE(suffix, result)                                                               \
    inline EMU_T __hfma##suffix(EMU_T x, EMU_T y, EMU_T z) {                                       \
        double a = emu::sticky([](double x, double y, double z) { return x * y + z; }, float(x),   \
                               float(y), float(z));                                                \
        return result;                                                                             \
    }                                                                                              \
    inline EMU_T2 __hfma2##suffix(EMU_T2 x, EMU_T2 y, EMU_T2 z) {                                  \
        return {__hfma##suffix(x.x, y.x, z.x), __hfma##suffix(x.y, y.y, z.y)};                     \
    }
#define EMU_SATURATED(x) ((x) > 1 ? 1.0 : (x) > 0 ? (x) : 0.0)
#define EMU_OPERATION(name, op)                                                                   \
    EMU_OF_TWO(name, name##2, a op b) EMU_OF_TWO(name##_rn, name##2_rn, a op b)                   \
    EMU_OF_TWO(name##_sat, name##2_sat, EMU_SATURATED(a op b))
EMU_OPERATION(__hadd, +) EMU_OPERATION(__hsub, -) EMU_OPERATION(__hmul, *)
EMU_OF_TWO(__hdiv, __h2div, a / b)
EMU_OF_TWO(__hmax, __hmax2, fmax(a, b))
EMU_OF_TWO(__hmax_nan, __hmax2_nan, isnan(a) || isnan(b) ? a + b : fmax(a, b))
EMU_OF_TWO(__hmin, __hmin2, fmin(a, b))
EMU_OF_TWO(__hmin_nan, __hmin2_nan, isnan(a) || isnan(b) ? a + b : fmin(a, b))
EMU_OF_THREE(, a) EMU_OF_THREE(_sat, EMU_SATURATED(a)) EMU_OF_THREE(_relu, a <= 0 ? 0.0 : a)
EMU_OF_ONE(__habs, __habs2, fabs(a)) EMU_OF_ONE(__hneg, __hneg2, -a)
EMU_OF_ONE(hrcp, h2rcp, 1 / a) EMU_OF_ONE(hexp10, h2exp10, pow(10.0, a))
EMU_OF_ONE(htanh_approx, h2tanh_approx, tanh(a))
#define EMU_AS_FOR_DOUBLE(name) EMU_OF_ONE(h##name, h2##name, name(a))
EMU_AS_FOR_DOUBLE(ceil) EMU_AS_FOR_DOUBLE(floor) EMU_AS_FOR_DOUBLE(rint) EMU_AS_FOR_DOUBLE(trunc)
EMU_AS_FOR_DOUBLE(exp) EMU_AS_FOR_DOUBLE(exp2) EMU_AS_FOR_DOUBLE(sqrt) EMU_AS_FOR_DOUBLE(rsqrt)
EMU_AS_FOR_DOUBLE(log) EMU_AS_FOR_DOUBLE(log2) EMU_AS_FOR_DOUBLE(log10)
EMU_AS_FOR_DOUBLE(sin) EMU_AS_FOR_DOUBLE(cos) EMU_AS_FOR_DOUBLE(tanh)

// Pairs as complex numbers: a * b + c.
inline EMU_T2 __hcmadd(EMU_T2 a, EMU_T2 b, EMU_T2 c) {
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)),
            __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

// ---- Comparisons. Those with a `u` are true if either side is NaN. ----

#define EMU_TEST(name, result)                                                                     \
    inline bool __h##name(EMU_T x, EMU_T y) {                                                      \
        float a = x, b = y;                                                                        \
        return result;                                                                             \
    }                                                                                              \
    inline bool __hb##name##2(EMU_T2 x, EMU_T2 y) {                                                \
        return __h##name(x.x, y.x) && __h##name(x.y, y.y);                                         \
    }                                                                                              \
    inline EMU_T2 __h##name##2(EMU_T2 x, EMU_T2 y) {                                               \
        return {__h##name(x.x, y.x), __h##name(x.y, y.y)};                                         \
    }                                                                                              \
    inline unsigned __h##name##2_mask(EMU_T2 x, EMU_T2 y) {                                        \
        return __h##name(x.x, y.x) * 0xffffu | __h##name(x.y, y.y) * 0xffff0000u;                  \
    }
#define EMU_TESTS(name, test) EMU_TEST(name, test) EMU_TEST(name##u, test || isnan(a) || isnan(b))
EMU_TESTS(eq, a == b) EMU_TESTS(ne, a < b || a > b)
EMU_TESTS(lt, a < b) EMU_TESTS(le, a <= b) EMU_TESTS(gt, a > b) EMU_TESTS(ge, a >= b)
inline bool __hisnan(EMU_T x) { return isnan(float(x)); }
inline EMU_T2 __hisnan2(EMU_T2 a) { return {__hisnan(a.x), __hisnan(a.y)}; }
inline int __hisinf(EMU_T x) { return isinf(float(x)) ? float(x) > 0 ? 1 : -1 : 0; }

// ---- Between threads ----

EMU_SHUFFLES(EMU_T) EMU_SHUFFLES(EMU_T2)

inline EMU_T atomicAdd(EMU_T* at, EMU_T value) {
    EMU_T old = emu::from_bits<EMU_T>(emu_start_atomic(at, 2, emu::COUNTS, false));
    emu_finish_atomic(at, 2, emu::bits_of(__hadd(old, value)));
    return old;
}
inline EMU_T2 atomicAdd(EMU_T2* at, EMU_T2 a) {
    return {atomicAdd(&at->x, a.x), atomicAdd(&at->y, a.y)};
}

}  // namespace cuda_library

#define EMU_OPERATOR(T, op, function)                                                             \
    inline T operator op(const T& a, const T& b) { return function(a, b); }                       \
    inline T& operator op##=(T& a, const T& b) { return a = function(a, b); }
#define EMU_OPERATORS(T, two, all, divide, one)                                                   \
    EMU_OPERATOR(T, +, __hadd##two) EMU_OPERATOR(T, -, __hsub##two)                               \
    EMU_OPERATOR(T, *, __hmul##two) EMU_OPERATOR(T, /, divide)                                    \
    inline T operator+(const T& a) { return a; }                                                  \
    inline T operator-(const T& a) { return __hneg##two(a); }                                     \
    inline T& operator++(T& a) { return a += one; }                                               \
    inline T& operator--(T& a) { return a -= one; }                                               \
    inline T operator++(T& a, int) { T old = a; return ++a, old; }                                \
    inline T operator--(T& a, int) { T old = a; return --a, old; }                                \
    inline bool operator==(const T& a, const T& b) { return all##eq##two(a, b); }                 \
    inline bool operator!=(const T& a, const T& b) { return all##neu##two(a, b); }                \
    inline bool operator<(const T& a, const T& b) { return all##lt##two(a, b); }                  \
    inline bool operator<=(const T& a, const T& b) { return all##le##two(a, b); }                 \
    inline bool operator>(const T& a, const T& b) { return all##gt##two(a, b); }                  \
    inline bool operator>=(const T& a, const T& b) { return all##ge##two(a, b); }
EMU_OPERATORS(EMU_T, , __h, __hdiv, EMU_T(1)) EMU_OPERATORS(EMU_T2, 2, __hb, __h2div, EMU_T2(1, 1))

#undef EMU_T
#undef EMU_T2
#undef EMU_RAW
#undef EMU_RAW2
#undef EMU_OTHER
#undef EMU_FORMAT
#undef EMU_NAME
