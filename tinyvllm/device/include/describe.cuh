// Makes the compiler say what a kernel's parameters are, or what a variable holds. A description
// is a type, Facts<...>, whose numbers describing.py reads.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace tinyvllm {

enum : long long { OPAQUE, BOOL, CHAR, SIGNED, UNSIGNED, REAL, HALF, BF16, E4M3, E5M2 };
enum : long long { NUMBER, VECTOR, POINTER, ARRAY, STRUCT };

template <long long... N> struct Facts {
    template <long long... M> Facts<N..., M...> operator+(Facts<M...>) const;
};
template <class T> struct Type {};
template <class T> T& any();

template <class T> struct Plain { using type = T; };
template <class T> struct Plain<const T> : Plain<T> {};
template <class T> struct Plain<volatile T> : Plain<T> {};
template <class T> struct Plain<const volatile T> : Plain<T> {};
template <class T> struct Plain<T* __restrict__> : Plain<T*> {};
template <class T> using TypeOf = Type<typename Plain<T>::type>;

template <class T> constexpr long long kind_of() {
    if constexpr (is_same<T, bool>) return BOOL;
    else if constexpr (is_same<T, char>) return CHAR;
    else if constexpr (is_real<T>) return REAL;
    else if constexpr (is_same<T, __half>) return HALF;
    else if constexpr (is_same<T, bf16> || is_same<T, __nv_bfloat16>) return BF16;
    else if constexpr (is_same<T, __nv_fp8_e4m3>) return E4M3;
    else if constexpr (is_same<T, __nv_fp8_e5m2>) return E5M2;
    else if constexpr (__is_enum(T)) return kind_of<__underlying_type(T)>();
    else if constexpr (!is_number<T>) return OPAQUE;
    else return T(-1) < T(0) ? SIGNED : UNSIGNED;
}

// Whether T can be made of `count` values of type F and of nothing else, as float4 is of floats.
template <class F> struct Only { template <class T, If<is_same<T, F>> = 0> operator T() const; };
template <class T, class... V> auto can_make(int) -> decltype(T{any<V>()...}, Facts<1>());
template <class T, class... V> Facts<0> can_make(...);
template <class T, class F, int count, class... V> constexpr bool is_made_of() {
    if constexpr (count > 16) return false;
    else if constexpr (count > 0) return is_made_of<T, F, count - 1, Only<F>, V...>();
    else return sizeof...(V) > 1 && is_same<decltype(can_make<T, V...>(0)), Facts<1>>;
}

template <class T> constexpr long long lane_kind() {
    if constexpr (!__is_class(T) || kind_of<T>() != OPAQUE) return kind_of<T>();
    else if constexpr (is_made_of<T, bf16, sizeof(T) / 2>()) return BF16;
    else if constexpr (is_made_of<T, float, sizeof(T) / 4>()) return REAL + 4 * 256;
    else if constexpr (is_made_of<T, double, sizeof(T) / 8>()) return REAL + 8 * 256;
    else if constexpr (sizeof(T) == 4) return is_made_of<T, __half, 2>() ? HALF : OPAQUE;
    else return OPAQUE;
}

// What memory of this type holds: VECTOR, size, alignment, then the kind and size of its numbers.
template <class T, long long kind = lane_kind<T>(), long long size = sizeof(T)>
Facts<VECTOR, size, alignof(T), kind % 256,
      kind / 256 ? kind / 256 : kind == HALF || kind == BF16 ? 2 : size> contents(Type<T>, int);
template <class T> Facts<VECTOR, 0, 1, OPAQUE, 0> contents(Type<T>, ...);

template <class T, unsigned long = sizeof(T)> Type<T> complete(Type<T>, int);
template <class T> Type<void> complete(Type<T>, ...);

template <class T> struct Stored { using type = decltype(contents(TypeOf<T>(), 0)); };
template <> struct Stored<void> { using type = Facts<VECTOR, 0, 1, OPAQUE, 0>; };
template <class T, unsigned long N> struct Stored<T[N]> {
    using type = decltype(Facts<ARRAY, N>() + typename Stored<T>::type());
};
template <class T> typename Stored<T>::type stored(Type<T>);

template <class T> constexpr bool is_const = false;
template <class T> constexpr bool is_const<const T> = true;

template <class T> auto fields(Type<T>);

// A value that is passed to a kernel.
template <class T> auto passed(Type<T*>) {
    return decltype(Facts<POINTER, is_const<T>>() + stored(complete(TypeOf<T>(), 0)))();
}
template <class T> auto passed(Type<T&>) { return Facts<STRUCT, 0, 1, -1>(); }
template <class T> auto passed(Type<T>) {
    if constexpr (kind_of<T>() != OPAQUE) return Facts<NUMBER, kind_of<T>(), sizeof(T)>();
    else return decltype(Facts<STRUCT, sizeof(T), alignof(T)>() + fields(Type<T>()))();
}
template <class T, unsigned long N> auto passed(Type<T[N]>) {
    return decltype(Facts<ARRAY, N>() + passed(TypeOf<T>()))();
}

template <class... T> auto list(Type<T>...) {
    return decltype((Facts<sizeof...(T)>() + ... + passed(TypeOf<T>())))();
}

// The fields of a struct, or -1 if they cannot be known. describing.py adds a `split` for each
// number of fields, and the one with the highest Rank that fits is chosen.
template <int N> struct Rank : Rank<N - 1> {};
template <> struct Rank<0> {};
template <class T> Facts<__is_empty(T) ? 0 : -1> split(T&, Rank<0>);
template <class T> auto fields(Type<T>) {
    if constexpr (__is_aggregate(T) && !__is_union(T))
        return decltype(split(any<T>(), Rank<32>()))();
    else if constexpr (is_same<T, dim3>)
        return decltype(list(Type<unsigned>(), Type<unsigned>(), Type<unsigned>()))();
    else return Facts<-1>();
}

// A kernel may share its name with a function of the library, such as norm.
template <class... P> constexpr auto kernel(void (*address)(P...)) { return address; }

struct Absent {};
__device__ Absent absent;

template <class... P> decltype(Facts<1>() + list(Type<P>()...)) describe(void (*)(P...));
template <class T> auto describe(T*) {
    return decltype(Facts<2, is_const<T>>() + stored(TypeOf<T>()))();
}
Facts<0> describe(Absent*);

// NVRTC gives the mangled name of an instance, which spells out its numbers.
template <class Description> __device__ char spelled;

}  // namespace tinyvllm
