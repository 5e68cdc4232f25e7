// In a source that includes cuda_bf16.h, bf16 is NVIDIA's own type.
#include <cuda_bf16.h>

typedef __nv_bfloat16 bf16;

// NVIDIA leaves bf16 with float ambiguous. The course's code relies on its being done in float.
#define TINYVLLM_WITH(Narrow, Other)                                                              \
    template <class A, class B,                                                                   \
              tinyvllm::If<tinyvllm::is_same<Narrow, bf16> && tinyvllm::is_number<Other>> = 0>    \
    __device__
#define TINYVLLM_MIXED(op)                                                                        \
    TINYVLLM_WITH(A, B) auto operator op(A a, B b) { return float(a) op b; }                      \
    TINYVLLM_WITH(B, A) auto operator op(A a, B b) { return a op float(b); }
#define TINYVLLM_ARITHMETIC(op)                                                                   \
    TINYVLLM_MIXED(op)                                                                            \
    TINYVLLM_WITH(B, A) A& operator op##=(A& a, B b) { return a op##= float(b); }
TINYVLLM_ARITHMETIC(+) TINYVLLM_ARITHMETIC(-) TINYVLLM_ARITHMETIC(*) TINYVLLM_ARITHMETIC(/)
TINYVLLM_MIXED(<) TINYVLLM_MIXED(<=) TINYVLLM_MIXED(>) TINYVLLM_MIXED(>=)
TINYVLLM_MIXED(==) TINYVLLM_MIXED(!=)
