// What subscripts.py puts around an index.

namespace emu {

template <class T> constexpr size_t array_length = 0;  // Of what is not an array.
template <class T> constexpr size_t array_length<T&> = array_length<T>;
template <class T, size_t N> constexpr size_t array_length<T[N]> = N;

template <class T> constexpr T&& as_it_is(T&& value) { return static_cast<T&&>(value); }

// A read that -fsanitize=bounds does report.
template <size_t N> char read_past(size_t index) {
    struct { char elements[N], beyond; } stand_in = {};
    return stand_in.elements[index];
}

template <class Array, class Index> constexpr Index within(Index index) {
    if constexpr (array_length<Array> > 0)
        if (!__builtin_is_constant_evaluated() && (size_t)index == array_length<Array>)
            read_past<array_length<Array>>(index);
    return index;
}

}  // namespace emu
