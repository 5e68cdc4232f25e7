// The everyday intrinsics: bits, fast maths, loads with a hint for the cache.

inline namespace cuda_library {

#define EMU_AS(name, From, To) EMU_INLINE To name(From x) { return __builtin_bit_cast(To, x); }
EMU_AS(__float_as_uint, float, unsigned) EMU_AS(__uint_as_float, unsigned, float)
EMU_AS(__float_as_int, float, int) EMU_AS(__int_as_float, int, float)
EMU_AS(__double_as_longlong, double, long long) EMU_AS(__longlong_as_double, long long, double)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline unsigned __byte_perm(unsigned a, unsigned b, unsigned choice) {
    unsigned long long bytes = (unsigned long long)b << 32 | a;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (choice >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

EMU_INLINE float __expf(float x) { return expf(x); }
EMU_INLINE float __exp10f(float x) { return powf(10, x); }
EMU_INLINE float __logf(float x) { return logf(x); }
EMU_INLINE float __log2f(float x) { return log2f(x); }
EMU_INLINE float __log10f(float x) { return log10f(x); }
EMU_INLINE float __sinf(float x) { return sinf(x); }
EMU_INLINE float __cosf(float x) { return cosf(x); }
EMU_INLINE float __tanf(float x) { return tanf(x); }
EMU_INLINE float __tanhf(float x) { return tanhf(x); }
EMU_INLINE void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float __powf(float x, float y) { return exp2(y * log2((double)x)); }  // NaN if x < 0.
inline float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * (0 / b) : a / b; }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

#define EMU_LOAD(name) template <class T> inline T name(const T* at) { return *at; }
#define EMU_STORE(name) template <class T> inline void name(T* at, emu::Like<T> x) { *at = x; }
EMU_LOAD(__ldg) EMU_LOAD(__ldca) EMU_LOAD(__ldcg) EMU_LOAD(__ldcs) EMU_LOAD(__ldlu) EMU_LOAD(__ldcv)
EMU_STORE(__stwb) EMU_STORE(__stcg) EMU_STORE(__stcs) EMU_STORE(__stwt)

inline void* memcpy(void* to, const void* from, size_t bytes) { return emu_copy(to, from, bytes); }
inline void* memset(void* to, int value, size_t bytes) { return emu_fill(to, value, bytes); }
inline unsigned __isGlobal(const void* at) { return emu_space_of(at) == 'g'; }
inline unsigned __isShared(const void* at) { return emu_space_of(at) == 's'; }
inline unsigned __isConstant(const void* at) { return emu_space_of(at) == 'c'; }
inline unsigned __isLocal(const void* at) { return emu_space_of(at) == 'l'; }
inline void __nanosleep(unsigned) {}
inline clock_t clock() { return emu_clock(); }
inline long long clock64() { return emu_clock(); }

}  // namespace cuda_library

#ifndef __clang__
#define __builtin_assume(condition) ((void)0)
#endif
