"""CUDA as NVIDIA's guide writes it, from Python. These run on whichever device is present."""

from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest

from tinyvllm.device import (
    CompileError,
    DeviceError,
    Module,
    Source,
    bf16,
    capture,
    checked,
    compile_cuda,
    current,
    empty,
    gemm,
    to_device,
    to_host,
    upload,
)

pytestmark = pytest.mark.usefixtures("both_modes")


def result_of(source, *arguments, dtype=np.float32, name="k"):
    getattr(compile_cuda(source), name)[1, 1](out := empty(1, dtype), *arguments)
    return to_host(out)[0]


@pytest.mark.parametrize(
    "source",
    [
        "#if 1\n__global__ void k(float* o, float a)\n#else\n__global__ void k(float* o, int a)\n"
        "#endif\n{ *o = a; }",
        "#if 0\n__global__ void k(int* o, int a) {\n#else\n__global__ void k(float* o, float a) {\n"
        "#endif\n*o = a; }",
        "__global__ void k(float* o,\n#ifdef X\nint a\n#else\nfloat a\n#endif\n) { *o = a; }",
        '#ifdef X\n#include "absent.cuh"\n#endif\n__global__ void k(float* o, int a) { *o = a; }',
        "void __global__ k(float* o, float a) { *o = a; }",
        'extern "C" { __global__ static void __launch_bounds__(2 * (32)) '
        "k(float o[], double a) { *o = a; } }",
        "typedef float* P; using R = float;\n"
        "__global__ void k(P __restrict__ o, const R a) { *o = a; }",
        "#define REAL float\n__global__ void k(REAL*, REAL);\n"
        "__global__ void k(REAL* o, REAL a) { *o = a; }",
        "namespace a::b { namespace { __global__ void k(float* o, float a) { *o = a; } } }",
        "#define MAKE(name, T) __global__ void name(T* o, T a) { *o = a; }\nMAKE(k, float)",
        "enum class E : short { A };\n__global__ void k(float* o, E a) { *o = (int)a; }",
        "#include <cuda_fp16.h>\n__global__ void k(float* o, half a) { *o = a; }",
        "template <class T> __global__ void k(T* o, T a) { *o = a; }\n"
        "template __global__ void k<int>(int*, int);",
        "\ufeff#include <cuda_runtime.h>\r\n"
        "__global__ void k(float* o, char a) { *o = a; } // '{'\r\n",
        "constexpr float M_PI = 1;\n__global__ void k(float* o, int a) { *o = a * M_PI; }",
    ],
)
def test_the_compiler_says_what_the_parameters_are(source):
    assert result_of(source, 3) == 3
    if "template" not in source:
        with pytest.raises(TypeError, match="needs an array of float32"):
            result_of(source, 3, dtype=np.int32)


def test_a_kernel_may_be_named_as_a_function_of_the_library_is():
    assert result_of("__global__ void norm(float* out) { *out = 3; }", name="norm") == 3


def test_a_kernel_that_an_if_leaves_out_is_not_there():
    module = compile_cuda("#if 0\n__global__ void a() {}\n#endif\n__global__ void b() {}")
    assert list(module.kernels) == ["b"]
    with pytest.raises(CompileError, match="line 5:  oops"):
        compile_cuda("#if 0\n#include <cuda_fp16.h>\n__global__ void a() {}\n#endif\noops;")


def test_templates():
    module = compile_cuda("""
        __device__ int launches;
        struct Twice { template <class T> __device__ T operator()(T x) const { return 2 * x; } };
        template <int N, typename T, class Op = Twice>
        __global__ void __launch_bounds__(N) sum(T* out, const T* x, Op op) {
            __shared__ T part[N];
            part[threadIdx.x] = op(x[threadIdx.x]);
            __syncthreads();
            if (threadIdx.x) return;
            for (int i = 1; i < N; ++i) part[0] += part[i];
            *out = part[0], ++launches;
        }""")
    for kernel, dtype in [
        (module.sum.of(4), np.int64),
        (module.sum.of(4, np.float32), np.float32),
        (module["sum<4, double, Twice>"], np.float64),
    ]:
        kernel[1, 4](out := empty(1, dtype), x := to_device([1, 2, 3, 4], dtype), ())
        assert to_host(out) == 20
    assert to_host(module.launches) == 3
    with pytest.raises(TypeError, match=r"do not show `int N`.*sum\.of"):
        module.sum[1, 4](out, x, ())
    with pytest.raises(CompileError, match="Python cannot use sum<float, double>"):
        module.sum.of("float")[1, 4](out, x, ())
    with pytest.raises(ValueError, match="at most 4 threads, not 8"):
        module.sum.of(4)[1, 8](out, x, ())


def test_structs_are_passed_as_tuples():
    source = """
        struct Matrix { int width; const float* elements; };
        struct Job { char tag; Matrix a; float weights[2]; float3 v; float* unused; };
        __global__ void k(float* out, Job job, int2 at) {
            float element = job.a.elements[at.y * job.a.width + at.x];
            *out = job.tag + element * job.weights[1] + job.v.z + (job.unused ? 1000 : 0);
        }"""
    matrix = 2, to_device([[1, 2], [3, 4]], np.float32)
    assert result_of(source, (7, matrix, [0, 10], (0, 0, 0.5), None), (0, 1)) == 37.5
    with pytest.raises(TypeError, match="needs a tuple of 5 values"):
        result_of(source, (7, matrix), (0, 1))
    with pytest.raises(TypeError, match=r"Value 1 of Value 1 of `Job job`.* float32, not of int32"):
        result_of(source, (7, (2, empty(4, np.int32)), [0, 1], (0, 0, 0), None), (0, 1))


def test_a_struct_with_a_constructor_is_passed_as_a_record():
    source = "struct C { float r, i; C(float r) : r(r) {} };\n"
    source += "__global__ void k(float* out, C c) { *out = c.i; }"
    assert result_of(source, np.array((1, 2), "f4, f4")) == 2
    with pytest.raises(TypeError, match="NumPy record of 8 bytes"):
        result_of(source, (1, 2))


def test_a_pointer_to_a_struct_of_mixed_types_takes_any_array():
    source = "struct Node { union { int a; float b; }; Node* next; };\nstruct Unknown;\n"
    source += (
        "__global__ void k(int* out, Node* n, void* v, Unknown* u, char (*c)[4]) { *out = n->a; }"
    )
    assert result_of(source, *[to_device([5, 0, 0, 0], np.int32)] * 4, dtype=np.int32) == 5


def test_variables_are_arrays_that_keep_their_values():
    module = compile_cuda("""
        __constant__ float taps[2][2], bias = 0.5f;
        namespace stats { __device__ unsigned calls = 10; }
        __device__ const int fixed[] = {1, 2};
        __shared__ float staged[4];
        __device__ float first(float* row) { return row[0]; }
        __global__ void k(float* out) {
            staged[threadIdx.x] = first(taps[threadIdx.x / 2]) + bias + fixed[threadIdx.x % 2];
            __syncthreads();
            out[threadIdx.x] = staged[3 - threadIdx.x];
            atomicAdd(&stats::calls, 1);
        }""")
    upload(module.taps, np.array([[10, 0], [20, 0]], np.float32))
    module.k[1, 4](out := empty(4, np.float32))
    with checked():
        module.k[1, 4](out)
    assert to_host(out).tolist() == [22.5, 21.5, 12.5, 11.5]
    assert to_host(module.calls) == 18


def test_an_unchecked_module_shares_its_variables_with_checked_launches():
    module = Module(Source.assemble({"k.cu": "__device__ int n;\n__global__ void k() { ++n; }"}))
    module.k[1, 1]()
    with checked():
        module.k[1, 1]()
    module.k[1, 1]()
    assert to_host(module.n) == 3


def test_with_nvidias_header_bf16_is_nvidias_type():
    source = """#include <cuda_fp8.h>
        __device__ float read(const __nv_bfloat16* x) { return __bfloat162float(*x); }
        __global__ void k(float* out, const bf16* x, const __nv_bfloat162* y, __nv_fp8_e4m3* z) {
            static_assert(tinyvllm::is_same<bf16, __nv_bfloat16>);
            *out = read(x) + x[1] * 0.5f + y->y + float(*z);
            *out += x[0];
        }"""
    x, z = to_device([1, 3], bf16), to_device([8], ml_dtypes.float8_e4m3fn)
    assert result_of(source, x, x, z) == result_of(source, x, x, z[:1].view(np.uint8)) == 14.5
    assert to_host(z[:1], np.float32) == 8
    with pytest.raises(TypeError, match="needs an array of bfloat16"):
        result_of(source, x, to_device([1, 3], np.float16), z)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("table[n] = 1;", "can only read __constant__"),
        ("table[0] += 1;", "can only read __constant__"),
        ("float a[n]; a[0] = 1; *x = a[0];", "size must be known"),
        ("float a[31 / 32]; *x = a[n];", "at least one element|greater than zero"),
        ("__shared__ float a[0]; *x = a[n];", "at least one element|greater than zero"),
        ("*x = __half2float(__float2half(*x));", "needs #include <cuda_fp16.h>"),
        ("__nv_bfloat16 y;", "needs #include <cuda_bf16.h>"),
        ("namespace cg = cooperative_groups;", "needs #include <cooperative_groups.h>"),
        ("*x = __shfl_down(*x, 1);", "__shfl_down is gone"),
        ("using namespace nvcuda;", "nvcuda is not supported"),
        ("cub::WarpReduce<int> r;", "cub is not supported"),
        ("cudaMemcpy(x, x, 4, 0);", "cudaMemcpy is host code"),
        ("k<<<1, 1>>>(x, n);", "<<< >>> is not supported"),
        ("*x = __popcount(n);", "__popcount is misspelled, or is an intrinsic"),
        ("atomicAdd((long long*)x, 1ll);", "atomicAdd"),
        ("atomicMax(x, 1.0f);", "atomicMax"),
    ],
)
def test_what_a_gpu_or_the_emulator_lacks_is_refused_by_name(body, words):
    source = f"__constant__ float table[4];\n__global__ void k(float* x, int n) {{\n{body}\n}}"
    with pytest.raises(CompileError, match=f"(?s){words}") as caught:
        compile_cuda(source)
    assert "line 3" in str(caught.value)
    assert "A new variable" not in str(caught.value)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("cg::this_thread_block().synch();", "synch"),
        ("*x = cg::this_tread_block().size();", "this_tread_block"),
        ("*x = __float2half_rnn(1);", "__float2half_rnn is misspelled"),
        ("*x = CUDART_NO_SUCH_F;", "CUDART_NO_SUCH_F is misspelled"),
        ("auto g = cg::this_grid(); g.sync();", "sync of the whole grid"),
        ("auto g = cg::this_grid(); cg::sync(g);", "sync of the whole grid"),
        ("cg::reduce_store_async(cg::this_thread(), x, 1, 2);", "reduce_store_async is misspelled"),
        ("*x = cg::reduce(cg::this_thread_block(), *x, cg::plus<float>());", "whole block cannot"),
        ("*x = on_the_host();", "cannot call a __host__ function"),
    ],
)
def test_a_header_that_is_included_is_not_asked_for(body, words):
    headers = ["cooperative_groups.h", "cooperative_groups/reduce.h", "cuda_fp16.h"]
    source = "".join(f"#include <{x}>\n" for x in [*headers, "math_constants.h"])
    source += "namespace cg = cooperative_groups;\n__host__ float on_the_host() { return 1; }\n"
    with checked(), pytest.raises(CompileError) as caught:
        compile_cuda(f"{source}__global__ void k(float* x) {{\n{body}\n}}").k[1, 1](None)
    if current().name == "cpu":
        assert words in str(caught.value)
    assert "#include" not in str(caught.value)


def test_macros_may_declare_shared_memory():
    source = """
        #define TILE(name, n) \\
            __shared__ float name[n]
        #define BOTH() __shared__ int one, \\
            two; one = 1, two = 2;
        __host__ __device__ inline float same(float x) { return x; }
        __global__ void k(float* out, dim3 size) {
            TILE(a, 2); TILE(b, 3); BOTH()
            a[1] = size.y, b[1] = size.z;
            *out = same(a[1] + b[1] + one + two + __LINE__);
        }"""
    assert result_of(source, (1, 100, 200)) == 313


@pytest.mark.parametrize("is_checked", [True, False])
def test_lanes_in_different_branches_are_not_active_together(is_checked):
    source = """
        __device__ int together() { return __popc(__activemask()); }
        __global__ void k(int* out) {
            int t = threadIdx.x;
            if (t < 12) out[t] = together(); else out[t] = together();
            if (t % 4 == 0) out[t] += 100 * __popc(__activemask());
            out[32 + t] = __popc(__activemask());
        }"""
    with (
        checked() if current().name == "cuda" else nullcontext()
    ):  # A GPU does not promise who runs together.
        Module(Source.assemble({"k.cu": source}), is_checked).k[1, 32](out := empty(64, np.int32))
    wanted = [(12 if t < 12 else 20) + 800 * (t % 4 == 0) for t in range(32)]
    assert to_host(out).tolist() == wanted + [32] * 32


def test_an_optimized_kernel_keeps_the_branch_that_gives_a_variable_its_only_value():
    source = """__global__ void k(int* count) {
        int ticket;
        if (threadIdx.x == 0) ticket = atomicAdd(count, 1);
        count[1 + threadIdx.x] = __shfl_sync(~0u, ticket, 0);
    }"""
    Module(Source.assemble({"k.cu": source})).k[1, 32](count := to_device([7] + [0] * 32, np.int32))
    assert to_host(count).tolist() == [8] + [7] * 32


def test_a_graph_has_every_launch_and_product():
    double = compile_cuda("__global__ void k(bf16* x) { x[threadIdx.x] *= 2.0f; }").k
    a, c = to_device([1, 2], bf16), empty(1, np.float32)
    sizes = {"m": 1, "n": 1, "k": 2, "lda": 1, "ldb": 2, "ldc": 1}

    def work():
        double[1, 2](a)
        gemm(transpose_a=False, transpose_b=False, a=a, b=a, c=c, **sizes)

    replay = capture(work)
    assert to_host(a).tolist() == [1, 2]
    replay()
    replay()
    assert to_host(c) == 80
    for refused, words in [(lambda: empty(4), "allocate"), (lambda: to_host(a), "copy and wait")]:
        with pytest.raises(DeviceError, match=f"{words} outside the capture"):
            capture(refused)


@pytest.mark.parametrize("home", ["__shared__", ""])
def test_an_element_of_either_of_two_arrays(home):
    source = f"""__global__ void k(int* out) {{
        {home} int a[4], b[4];
        int i = threadIdx.x;
        a[i] = i, b[i] = 100 + i;
        out[i] = *&(i < 2 ? a : b)[i + threadIdx.y];
    }}"""
    with checked():
        compile_cuda(source).k[1, 4](out := empty(4, np.int32))
    assert to_host(out).tolist() == [0, 1, 102, 103]
