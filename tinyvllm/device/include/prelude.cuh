// Compiled ahead of every kernel, on a GPU and on the emulator. NVRTC has no C library, so what
// kernels expect from <stdint.h>, <limits.h>, <float.h> and <math.h> is defined here.

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef long long intptr_t;
typedef unsigned long long uintptr_t;

#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295u
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX 9223372036854775807l
#define ULONG_MAX 18446744073709551615ul
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 9223372036854775807ll
#define ULLONG_MAX 18446744073709551615ull
#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define SIZE_MAX ULONG_MAX

#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define FLT_EPSILON 0x1p-23f
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_EPSILON 0x1p-52
#define INFINITY __uint_as_float(0x7f800000u)
#define NAN __uint_as_float(0x7fc00000u)
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_1_PI 0.3183098861837907
#define M_2_PI (2 * M_1_PI)
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 (M_SQRT2 / 2)

namespace tinyvllm {

template <bool> struct Enable {};
template <> struct Enable<true> { using type = int; };
template <bool condition> using If = typename Enable<condition>::type;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_real = is_same<T, float> || is_same<T, double>;
template <class T> constexpr bool is_number = !__is_class(T) && !__is_union(T);
template <class T> constexpr bool is_number<T*> = false;
template <class T> using IfNumber = If<is_number<T>>;

}  // namespace tinyvllm

// nvcc takes sqrt(2) and pow(x, 0.5) from the host's <cmath>. NVRTC alone finds them ambiguous.
#define TINYVLLM_OF_INTEGER(name)                                                                 \
    template <class T, tinyvllm::If<tinyvllm::is_number<T> && !tinyvllm::is_real<T>> = 0>         \
    __device__ double name(T x) { return name((double)x); }
TINYVLLM_OF_INTEGER(sqrt) TINYVLLM_OF_INTEGER(rsqrt) TINYVLLM_OF_INTEGER(cbrt)
TINYVLLM_OF_INTEGER(exp) TINYVLLM_OF_INTEGER(exp2) TINYVLLM_OF_INTEGER(expm1)
TINYVLLM_OF_INTEGER(log) TINYVLLM_OF_INTEGER(log2) TINYVLLM_OF_INTEGER(log10)
TINYVLLM_OF_INTEGER(log1p) TINYVLLM_OF_INTEGER(sin) TINYVLLM_OF_INTEGER(cos)
TINYVLLM_OF_INTEGER(tan) TINYVLLM_OF_INTEGER(atan) TINYVLLM_OF_INTEGER(acos)
TINYVLLM_OF_INTEGER(tanh) TINYVLLM_OF_INTEGER(erf) TINYVLLM_OF_INTEGER(fabs)
TINYVLLM_OF_INTEGER(floor) TINYVLLM_OF_INTEGER(ceil) TINYVLLM_OF_INTEGER(round)
TINYVLLM_OF_INTEGER(rint) TINYVLLM_OF_INTEGER(trunc)

#define TINYVLLM_OF_MIXED(name)                                                                   \
    template <class A, class B, class Sum = decltype(A() + B()),                                  \
              tinyvllm::If<tinyvllm::is_number<Sum> && !tinyvllm::is_same<Sum, float>> = 0>       \
    __device__ double name(A a, B b) { return name((double)a, (double)b); }
TINYVLLM_OF_MIXED(pow) TINYVLLM_OF_MIXED(atan2) TINYVLLM_OF_MIXED(fmod) TINYVLLM_OF_MIXED(hypot)
TINYVLLM_OF_MIXED(fmin) TINYVLLM_OF_MIXED(fmax) TINYVLLM_OF_MIXED(copysign)

#define TINYVLLM_IN_COMMON_TYPE(name)                                                             \
    template <class A, class B, class Sum = decltype(A() + B()),                                  \
              tinyvllm::If<tinyvllm::is_number<Sum> && !tinyvllm::is_same<A, B>> = 0>             \
    __device__ Sum name(A a, B b) { return name((Sum)a, (Sum)b); }
TINYVLLM_IN_COMMON_TYPE(min) TINYVLLM_IN_COMMON_TYPE(max)

// NVRTC declares these two only together with the whole device runtime.
#ifdef __CUDACC_RTC__
#if __CUDA_ARCH__ >= 900
#define cudaGridDependencySynchronize() asm volatile("griddepcontrol.wait;" ::: "memory")
#define cudaTriggerProgrammaticLaunchCompletion() asm volatile("griddepcontrol.launch_dependents;")
#else
#define cudaGridDependencySynchronize() ((void)0)
#define cudaTriggerProgrammaticLaunchCompletion() ((void)0)
#endif
#endif
