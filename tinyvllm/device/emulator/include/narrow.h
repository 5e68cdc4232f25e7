// Floating-point formats of 8 and 16 bits. A double holds any of their values exactly.
#pragma once
#include "rounding.h"

namespace emu {

template <int EXPONENT, int FRACTION, bool HAS_INFINITY = true> struct Format {
    static constexpr unsigned SIGN = 1 << (EXPONENT + FRACTION), NOT_A_NUMBER = SIGN - 1;
    static constexpr unsigned OVERFLOWED = HAS_INFINITY ? SIGN - (1 << FRACTION) : NOT_A_NUMBER;
    static constexpr int LOWEST = 2 - (1 << (EXPONENT - 1));  // The exponent of the least normal.

    static float widen(unsigned bits) {
        unsigned size = bits % SIGN, field = size >> FRACTION;
        if (size > OVERFLOWED || size == NOT_A_NUMBER) return __uint_as_float(0x7fffffff);
        unsigned steps = size - ((max(field, 1u) - 1) << FRACTION);
        float value = size == OVERFLOWED
                          ? __builtin_inff()
                          : __builtin_ldexp(steps, LOWEST + (int)max(field, 1u) - 1 - FRACTION);
        return bits & SIGN ? -value : value;
    }

    static unsigned narrow(double x, Mode mode = _rn, bool saturates = false) {
        if (x != x) return NOT_A_NUMBER;
        unsigned sign = signbit(x) ? SIGN : 0;
        if (isinf(x)) return sign | (OVERFLOWED - saturates);
        int exponent = x == 0 ? LOWEST : max(__builtin_ilogb(x), LOWEST);
        // Counting in steps of the last place lets a carry move on into the exponent.
        unsigned steps = fabs(whole(__builtin_ldexp(x, FRACTION - exponent), mode));
        saturates |= mode == _rz || mode == (sign ? _ru : _rd);
        return sign | min(((exponent - LOWEST) << FRACTION) + steps, OVERFLOWED - saturates);
    }
};

// A result that a double cannot hold, as the neighbour whose last bit is set. Rounding that to a
// narrow format gives just what rounding the exact result would.
template <class Work, class... T> double sticky(Work work, T... operands) {
    double below = rounded(_rd, work, operands...), above = rounded(_ru, work, operands...);
    return below != above && bits_of(below) % 2 ? below : above;
}

template <class T> double nearly_exact(T x) {
    if constexpr (sizeof(T) == 8 && T(0.5) == 0) return sticky([](T x) { return (double)x; }, x);
    else return x;
}

}  // namespace emu
