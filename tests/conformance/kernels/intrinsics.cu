// Float, double, type-casting, integer and SIMD intrinsics, in each rounding mode.

// Writes each value to a row of its own, in this thread's column.
template <class T, class... V> __device__ void put(T* out, V... values) {
  int i = threadIdx.x;
  ((out[i] = T(values), i += blockDim.x), ...);
}

// launch: 1, 128
__global__ void float_add_and_subtract(float* out, const float* x, const int* n) {
  float a = x[threadIdx.x], b = x[threadIdx.x + 21];
  put(out, __fadd_rn(a, b), __fadd_rz(a, b), __fadd_ru(a, b), __fadd_rd(a, b), __fsub_rn(a, b),
      __fsub_rz(a, b), __fsub_ru(a, b), __fsub_rd(a, b), __fsub_rn(a, a), __fsub_rz(a, a),
      __fsub_ru(a, a), __fsub_rd(a, a));
}

// launch: 1, 128
__global__ void float_multiply_and_divide(float* out, const float* x, const int* n) {
  float a = x[threadIdx.x], b = x[threadIdx.x + 21];
  put(out, __fmul_rn(a, b), __fmul_rz(a, b), __fmul_ru(a, b), __fmul_rd(a, b), __fdiv_rn(a, b),
      __fdiv_rz(a, b), __fdiv_ru(a, b), __fdiv_rd(a, b));
}

// launch: 1, 128
__global__ void float_fma(float* out, const float* x, const int* n) {
  float a = x[threadIdx.x], b = x[threadIdx.x + 21];
  put(out, __fmaf_rn(a, b, a), __fmaf_rz(a, b, a), __fmaf_ru(a, b, a), __fmaf_rd(a, b, a),
      __fadd_rn(__fmul_rn(a, b), a), __fmaf_ieee_rn(a, b, b));
}

// launch: 1, 128
__global__ void float_roots_and_reciprocals(float* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  put(out, __fsqrt_rn(v), __fsqrt_rz(v), __fsqrt_ru(v), __fsqrt_rd(v), __frcp_rn(v), __frcp_rz(v),
      __frcp_ru(v), __frcp_rd(v), __frsqrt_rn(v), __saturatef(v));
}

// launch: 1, 128
__global__ void double_add_and_subtract(double* out, const float* x, const int* n) {
  double a = x[threadIdx.x] / 3.0, b = x[threadIdx.x + 21] / 7.0;
  put(out, __dadd_rn(a, b), __dadd_rz(a, b), __dadd_ru(a, b), __dadd_rd(a, b), __dsub_rn(a, b),
      __dsub_rz(a, b), __dsub_ru(a, b), __dsub_rd(a, b));
}

// launch: 1, 128
__global__ void double_multiply_and_divide(double* out, const float* x, const int* n) {
  double a = x[threadIdx.x] / 3.0, b = x[threadIdx.x + 21] / 7.0;
  put(out, __dmul_rn(a, b), __dmul_rz(a, b), __dmul_ru(a, b), __dmul_rd(a, b), __ddiv_rn(a, b),
      __ddiv_rz(a, b), __ddiv_ru(a, b), __ddiv_rd(a, b));
}

// launch: 1, 128
__global__ void double_fma_and_roots(double* out, const float* x, const int* n) {
  double a = x[threadIdx.x] / 3.0, b = x[threadIdx.x + 21] / 7.0;
  put(out, __fma_rn(a, b, a), __fma_rz(a, b, a), __fma_ru(a, b, a), __fma_rd(a, b, a),
      __dsqrt_rn(a), __dsqrt_rz(a), __dsqrt_ru(a), __dsqrt_rd(a), __drcp_rn(a), __drcp_rz(a),
      __drcp_ru(a), __drcp_rd(a));
}

// within: 16 ulps
__global__ void fast_exponentials_and_division(float* out, const float* x, const int* n) {
  float a = x[64 + threadIdx.x], b = x[128 + threadIdx.x];
  put(out, __expf(a), __exp10f(a), __fdividef(a, b), fdividef(a, b));
}

// within: 1e-6
__global__ void fast_logarithms_and_trigonometry(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x] * 0.75f, p = fabsf(v), s, c;
  __sincosf(v, &s, &c);
  put(out, __logf(p), __log2f(p), __log10f(p), __sinf(v), __cosf(v), s, c);
}

// within: 1e-5
__global__ void fast_power_and_tangent(float* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x];
  put(out, __powf(fabsf(v) + 0.5f, x[128 + threadIdx.x]), __tanf(v / 4));
}

__global__ void fast_division_by_huge_value_is_zero(float* out, const float* x, const int* n) {
  float huge = ldexpf(1.5f, 126 + threadIdx.x % 2);
  put(out, __fdividef(fabsf(x[64 + threadIdx.x]), huge), __fdividef(x[64 + threadIdx.x], 2));
}

// launch: 1, 128
__global__ void float_to_32_bits(long long* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  put(out, __float2int_rn(v), __float2int_rz(v), __float2int_ru(v), __float2int_rd(v),
      __float2uint_rn(v), __float2uint_rz(v), __float2uint_ru(v), __float2uint_rd(v));
}

// launch: 1, 128
__global__ void float_to_64_bits(long long* out, const float* x, const int* n) {
  float v = x[threadIdx.x];
  put(out, __float2ll_rn(v), __float2ll_rz(v), __float2ll_ru(v), __float2ll_rd(v),
      __float2ull_rn(v), __float2ull_rz(v), __float2ull_ru(v), __float2ull_rd(v));
}

// launch: 1, 128
__global__ void double_to_32_bits(long long* out, const float* x, const int* n) {
  double v = x[threadIdx.x] * (threadIdx.x < 64 ? 1 : 1000000000.5);
  put(out, __double2int_rn(v), __double2int_rz(v), __double2int_ru(v), __double2int_rd(v),
      __double2uint_rn(v), __double2uint_rz(v), __double2uint_ru(v), __double2uint_rd(v));
}

// launch: 1, 128
__global__ void double_to_64_bits(long long* out, const float* x, const int* n) {
  double v = x[threadIdx.x] * (threadIdx.x < 64 ? 1 : 1000000000.5);
  put(out, __double2ll_rn(v), __double2ll_rz(v), __double2ll_ru(v), __double2ll_rd(v),
      __double2ull_rn(v), __double2ull_rz(v), __double2ull_ru(v), __double2ull_rd(v));
}

// launch: 1, 128
__global__ void double_to_float(float* out, const float* x, const int* n) {
  double v = x[threadIdx.x];
  put(out, __double2float_rn(v * 1.1), __double2float_rz(v * 1.1), __double2float_ru(v * 1.1),
      __double2float_rd(v * 1.1), __double2float_rn(v * 1e-40), __double2float_rz(v * 1e-40),
      __double2float_ru(v * 1e-40), __double2float_rd(v * 1e-40), float(v / 3));
}

// launch: 1, 128
__global__ void int_to_float(float* out, const float* x, const int* n) {
  int v = n[threadIdx.x];
  put(out, __int2float_rn(v), __int2float_rz(v), __int2float_ru(v), __int2float_rd(v),
      __uint2float_rn(v), __uint2float_rz(v), __uint2float_ru(v), __uint2float_rd(v));
}

// launch: 1, 128
__global__ void long_long_to_float(float* out, const float* x, const int* n) {
  long long v = (long long)n[threadIdx.x] * n[threadIdx.x + 9] + threadIdx.x;
  put(out, __ll2float_rn(v), __ll2float_rz(v), __ll2float_ru(v), __ll2float_rd(v),
      __ull2float_rn(v), __ull2float_rz(v), __ull2float_ru(v), __ull2float_rd(v));
}

// launch: 1, 128
__global__ void integers_to_double(double* out, const float* x, const int* n) {
  long long v = (long long)n[threadIdx.x] * n[threadIdx.x + 9] + threadIdx.x;
  put(out, __ll2double_rn(v), __ll2double_rz(v), __ll2double_ru(v), __ll2double_rd(v),
      __ull2double_rn(v), __ull2double_rz(v), __ull2double_ru(v), __ull2double_rd(v),
      __int2double_rn(n[threadIdx.x]), __uint2double_rn(n[threadIdx.x]));
}

__global__ void floats_as_bits(long long* out, const float* x, const int* n) {
  float v = x[64 + threadIdx.x];
  double d = v / 3.0;
  put(out, __float_as_int(v), __float_as_uint(v), __double_as_longlong(d), __double2hiint(d),
      __double2loint(d));
}

// launch: 1, 128
__global__ void bits_as_floats(double* out, const float* x, const int* n) {
  int a = n[threadIdx.x], b = n[threadIdx.x + 64];
  put(out, __int_as_float(a), __uint_as_float(b), __hiloint2double(a, b),
      __longlong_as_double((long long)a * b));
}

// launch: 1, 128
__global__ void count_and_reverse_bits(long long* out, const float* x, const int* n) {
  int v = n[threadIdx.x];
  put(out, __popc(v), __clz(v), __ffs(v), __brev(v));
}

// launch: 1, 128
__global__ void count_and_reverse_64_bits(unsigned long long* out, const float* x, const int* n) {
  unsigned long long v = (unsigned long long)unsigned(n[threadIdx.x]) << threadIdx.x % 40;
  put(out, __popcll(v), __clzll(v), __ffsll(v), __brevll(v));
}

// launch: 1, 128
__global__ void high_and_24_bit_products(long long* out, const float* x, const int* n) {
  int a = n[threadIdx.x], b = n[threadIdx.x + 17];
  put(out, __mulhi(a, b), __umulhi(a, b), __mul24(a, b), __umul24(a, b),
      __mul64hi(a * 0x12345678LL, b * 0x7654321LL), __umul64hi(a * 0x12345678LL, b * 0x7654321LL));
}

// launch: 1, 128
__global__ void averages_and_differences(long long* out, const float* x, const int* n) {
  int a = n[threadIdx.x], b = n[threadIdx.x + 17];
  put(out, __hadd(a, b), __rhadd(a, b), __uhadd(a, b), __urhadd(a, b), __sad(a, b, 5),
      __usad(a, b, 5));
}

// launch: 1, 128
__global__ void funnel_shifts(unsigned* out, const float* x, const int* n) {
  int a = n[threadIdx.x], b = n[threadIdx.x + 17];
  unsigned by = threadIdx.x % 70;
  put(out, __funnelshift_l(a, b, by), __funnelshift_lc(a, b, by), __funnelshift_r(a, b, by),
      __funnelshift_rc(a, b, by));
}

// launch: 1, 128
__global__ void permute_bytes(unsigned* out, const float* x, const int* n) {
  int a = n[threadIdx.x], b = n[threadIdx.x + 17];
  put(out, __byte_perm(a, b, n[200 + threadIdx.x] & 0x7777), __byte_perm(a, 0, 0x0123));
}

// launch: 1, 128
__global__ void find_nth_set_bit(unsigned* out, const float* x, const int* n) {
  unsigned mask = n[threadIdx.x], base = threadIdx.x % 32;
  put(out, __fns(mask, base, 0), __fns(mask, base, 1), __fns(mask, base, 3), __fns(mask, base, -1),
      __fns(mask, base, -4));
}

// launch: 1, 128
__global__ void dot_products(long long* out, const float* x, const int* n) {
  int a = n[threadIdx.x], b = n[threadIdx.x + 17];
  unsigned p = a, q = b;
  put(out, __dp4a(a, b, 7), __dp2a_lo(a, b, 7), __dp2a_hi(a, b, 7), __dp4a(p, q, 7u),
      __dp2a_lo(p, q, 7u), __dp2a_hi(p, q, 7u),
      __dp4a(make_char4(a, b, 3, -4), make_char4(b, a, -5, 6), 1));
}

// launch: 1, 128
__global__ void simd_arithmetic_on_halfwords(unsigned* out, const float* x, const int* n) {
  unsigned a = n[threadIdx.x], b = n[threadIdx.x + 17];
  put(out, __vadd2(a, b), __vaddss2(a, b), __vaddus2(a, b), __vsub2(a, b), __vsubss2(a, b),
      __vsubus2(a, b), __vavgs2(a, b), __vavgu2(a, b), __vhaddu2(a, b), __vabs2(a), __vabsss2(a),
      __vneg2(a), __vnegss2(a));
}

// launch: 1, 128
__global__ void simd_distances_on_halfwords(unsigned* out, const float* x, const int* n) {
  unsigned a = n[threadIdx.x], b = n[threadIdx.x + 17];
  put(out, __vabsdiffs2(a, b), __vabsdiffu2(a, b), __vsads2(a, b), __vsadu2(a, b), __vmaxs2(a, b),
      __vmaxu2(a, b), __vmins2(a, b), __vminu2(a, b));
}

__global__ void simd_comparisons_on_halfwords(unsigned* out, const float* x, const int* n) {
  unsigned a = n[threadIdx.x], b = a ^ (n[threadIdx.x + 64] & n[threadIdx.x + 200] & 0x80818001);
  put(out, __vcmpeq2(a, b), __vcmpne2(a, b), __vcmpges2(a, b), __vcmpgeu2(a, b), __vcmpgts2(a, b),
      __vcmpgtu2(a, b), __vcmples2(a, b), __vcmpleu2(a, b), __vcmplts2(a, b), __vcmpltu2(a, b),
      __vseteq2(a, b), __vsetne2(a, b), __vsetges2(a, b), __vsetgeu2(a, b), __vsetgts2(a, b),
      __vsetgtu2(a, b), __vsetles2(a, b), __vsetleu2(a, b), __vsetlts2(a, b), __vsetltu2(a, b));
}

// launch: 1, 128
__global__ void simd_arithmetic_on_bytes(unsigned* out, const float* x, const int* n) {
  unsigned a = n[threadIdx.x], b = n[threadIdx.x + 17];
  put(out, __vadd4(a, b), __vaddss4(a, b), __vaddus4(a, b), __vsub4(a, b), __vsubss4(a, b),
      __vsubus4(a, b), __vavgs4(a, b), __vavgu4(a, b), __vhaddu4(a, b), __vabs4(a), __vabsss4(a),
      __vneg4(a), __vnegss4(a));
}

// launch: 1, 128
__global__ void simd_distances_on_bytes(unsigned* out, const float* x, const int* n) {
  unsigned a = n[threadIdx.x], b = n[threadIdx.x + 17];
  put(out, __vabsdiffs4(a, b), __vabsdiffu4(a, b), __vsads4(a, b), __vsadu4(a, b), __vmaxs4(a, b),
      __vmaxu4(a, b), __vmins4(a, b), __vminu4(a, b));
}

__global__ void simd_comparisons_on_bytes(unsigned* out, const float* x, const int* n) {
  unsigned a = n[threadIdx.x], b = a ^ (n[threadIdx.x + 64] & n[threadIdx.x + 200] & 0x80818001);
  put(out, __vcmpeq4(a, b), __vcmpne4(a, b), __vcmpges4(a, b), __vcmpgeu4(a, b), __vcmpgts4(a, b),
      __vcmpgtu4(a, b), __vcmples4(a, b), __vcmpleu4(a, b), __vcmplts4(a, b), __vcmpltu4(a, b),
      __vseteq4(a, b), __vsetne4(a, b), __vsetges4(a, b), __vsetgeu4(a, b), __vsetgts4(a, b),
      __vsetgtu4(a, b), __vsetles4(a, b), __vsetleu4(a, b), __vsetlts4(a, b), __vsetltu4(a, b));
}

__global__ void three_way_min_and_max(long long* out, const float* x, const int* n) {
  int a = n[64 + threadIdx.x] / 2, b = n[128 + threadIdx.x] / 2, c = n[threadIdx.x];
  put(out, __vimax3_s32(a, b, c), __vimin3_s32(a, b, c), __vimax3_u32(a, b, c),
      __vimin3_u32(a, b, c), __vimax3_s32_relu(a, b, c), __viaddmax_s32(a, b, c),
      __viaddmin_s32(a, b, c), __vimax_s32_relu(a, b), __vimin_s32_relu(a, b));
}
