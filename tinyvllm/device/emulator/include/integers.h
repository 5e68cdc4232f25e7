// Integer intrinsics, and those that treat a word as two or four small lanes.
#pragma once

namespace emu {

constexpr long long clamped(long long x, long long low, long long high) {
    return x < low ? low : x > high ? high : x;
}

// Applies `work` to each pair of lanes, read as Lane, and packs the results.
template <class Lane, class Work> unsigned by_lane(unsigned a, unsigned b, Work work) {
    unsigned result = 0, bits = 8 * sizeof(Lane);
    for (unsigned at = 0; at < 32; at += bits)
        result |= (work((Lane)(a >> at), (Lane)(b >> at)) & ((1u << bits) - 1)) << at;
    return result;
}

template <class Lane> int saturated(int x) {
    constexpr int count = 1 << 8 * sizeof(Lane), lowest = Lane(-1) < 0 ? -count / 2 : 0;
    return clamped(x, lowest, lowest + count - 1);
}

template <class Lane> unsigned sum_of_differences(unsigned a, unsigned b) {
    unsigned sum = 0;
    by_lane<Lane>(a, b, [&](int x, int y) { return sum += abs(x - y); });
    return sum;
}

template <class A, class B, class T> T dot(T a, T b, T sum) {
    for (unsigned i = 0; i < 4 / sizeof(A); ++i)
        sum += (A)(a >> 8 * sizeof(A) * i) * (B)(b >> 8 * i);
    return sum;
}

}  // namespace emu

#define EMU_LANES(name, Lane_, result)                                                            \
    template <int = 0> unsigned name(unsigned x, unsigned y = 0) {                                \
        using Lane = Lane_;                                                                       \
        return emu::by_lane<Lane>(x, y, [](int a, int b) { return result; });                     \
    }
#define EMU_SIGNED(name, result)                                                                   \
    EMU_LANES(name##2, short, result) EMU_LANES(name##4, signed char, result)
#define EMU_UNSIGNED(name, result) \
    EMU_LANES(name##2, unsigned short, result) EMU_LANES(name##4, unsigned char, result)
#define EMU_EITHER(name, result) EMU_SIGNED(name##s, result) EMU_UNSIGNED(name##u, result)
#define EMU_COMPARE(KIND, name, test) KIND(__vcmp##name, -(test)) KIND(__vset##name, +(test))

#define EMU_DOTS(T, Byte, Half, Bytes, Halves)                                                     \
    inline T __dp4a(T a, T b, T sum) { return emu::dot<Byte, Byte>(a, b, sum); }                   \
    inline T __dp2a_lo(T a, T b, T sum) { return emu::dot<Half, Byte>(a, b, sum); }                \
    inline T __dp2a_hi(T a, T b, T sum) { return emu::dot<Half, Byte>(a, b >> 16, sum); }          \
    inline T __dp4a(Bytes a, Bytes b, T sum) {                                                     \
        return __dp4a(T(emu::bits_of(a)), T(emu::bits_of(b)), sum);                                \
    }                                                                                              \
    inline T __dp2a_lo(Halves a, Bytes b, T sum) {                                                 \
        return __dp2a_lo(T(emu::bits_of(a)), T(emu::bits_of(b)), sum);                             \
    }                                                                                              \
    inline T __dp2a_hi(Halves a, Bytes b, T sum) {                                                 \
        return __dp2a_hi(T(emu::bits_of(a)), T(emu::bits_of(b)), sum);                             \
    }

inline namespace cuda_library {

EMU_SIGNED(__vabs, abs(a)) EMU_SIGNED(__vabsss, emu::saturated<Lane>(abs(a)))
EMU_SIGNED(__vneg, -a) EMU_SIGNED(__vnegss, emu::saturated<Lane>(-a))
EMU_SIGNED(__vadd, a + b) EMU_SIGNED(__vaddss, emu::saturated<Lane>(a + b))
EMU_SIGNED(__vsub, a - b) EMU_SIGNED(__vsubss, emu::saturated<Lane>(a - b))
EMU_UNSIGNED(__vaddus, emu::saturated<Lane>(a + b))
EMU_UNSIGNED(__vsubus, emu::saturated<Lane>(a - b))
EMU_UNSIGNED(__vhaddu, (a + b) / 2) EMU_EITHER(__vavg, (a + b + (a + b >= 0)) >> 1)
EMU_EITHER(__vabsdiff, abs(a - b)) EMU_EITHER(__vmax, max(a, b)) EMU_EITHER(__vmin, min(a, b))
EMU_COMPARE(EMU_SIGNED, eq, a == b) EMU_COMPARE(EMU_SIGNED, ne, a != b)
EMU_COMPARE(EMU_EITHER, lt, a < b) EMU_COMPARE(EMU_EITHER, le, a <= b)
EMU_COMPARE(EMU_EITHER, gt, a > b) EMU_COMPARE(EMU_EITHER, ge, a >= b)
inline unsigned __vsads2(unsigned a, unsigned b) { return emu::sum_of_differences<short>(a, b); }
inline unsigned __vsads4(unsigned a, unsigned b) {
    return emu::sum_of_differences<signed char>(a, b);
}
inline unsigned __vsadu2(unsigned a, unsigned b) {
    return emu::sum_of_differences<unsigned short>(a, b);
}
inline unsigned __vsadu4(unsigned a, unsigned b) {
    return emu::sum_of_differences<unsigned char>(a, b);
}
EMU_DOTS(int, signed char, short, char4, short2)
EMU_DOTS(unsigned, unsigned char, unsigned short, uchar4, ushort2)

#define EMU_EXTREME_OF_THREE(pick, suffix, T, floor)                                              \
    inline T __vi##pick##3_##suffix(T a, T b, T c) { return max(pick(pick(a, b), c), floor); }    \
    inline T __viadd##pick##_##suffix(T a, T b, T c) { return max(pick(a + b, c), floor); }
#define EMU_EXTREMES_OF_WORDS(pick, is_first)                                                      \
    EMU_EXTREME_OF_THREE(pick, s32, int, -2147483647 - 1)                                          \
    EMU_EXTREME_OF_THREE(pick, s32_relu, int, 0)                                                   \
    EMU_EXTREME_OF_THREE(pick, u32, unsigned, 0u) inline int __vi##pick##_s32_relu(int a, int b) { \
        return max(pick(a, b), 0);                                                                 \
    }                                                                                              \
    inline int __vib##pick##_s32(int a, int b, bool* first) {                                      \
        return *first = is_first, pick(a, b);                                                      \
    }                                                                                              \
    inline unsigned __vib##pick##_u32(unsigned a, unsigned b, bool* first) {                       \
        return *first = is_first, pick(a, b);                                                      \
    }
EMU_EXTREMES_OF_WORDS(max, a >= b) EMU_EXTREMES_OF_WORDS(min, a <= b)

inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long result = 0;
    for (int bit = 0; bit < 64; ++bit) result = result << 1 | (x >> bit & 1);
    return result;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

inline int __mul24(int a, int b) { return (int)(a * 256u) / 256 * ((int)(b * 256u) / 256); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
inline int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
inline unsigned __uhadd(unsigned a, unsigned b) { return ((long long)a + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return ((long long)a + b + 1) >> 1; }
inline unsigned __sad(int a, int b, unsigned sum) { return sum + abs((long long)a - b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + abs((long long)a - b); }

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
    return ((unsigned long long)high << 32 | low) << min(by, 32u) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
    return ((unsigned long long)high << 32 | low) >> min(by, 32u);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return __funnelshift_lc(low, high, by % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return __funnelshift_rc(low, high, by % 32);
}

// The place of the nth set bit from `base`, upwards if n is positive and otherwise downwards.
inline unsigned __fns(unsigned mask, unsigned base, int n) {
    if (n == 0) return base < 32 && mask >> base & 1 ? base : ~0u;
    for (unsigned left = abs(n); base < 32; base += n > 0 ? 1 : -1)
        if (mask >> base & 1 && --left == 0) return base;
    return ~0u;
}

inline int __double2hiint(double x) { return emu::bits_of(x) >> 32; }
inline int __double2loint(double x) { return emu::bits_of(x); }
inline double __hiloint2double(int high, int low) {
    return emu::from_bits<double>((unsigned long long)high << 32 | (unsigned)low);
}

}  // namespace cuda_library
