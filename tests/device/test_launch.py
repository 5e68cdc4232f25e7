import numpy as np
import pytest

from tinyvllm.device import (
    CompileError,
    bf16,
    capture,
    compile_cuda,
    empty,
    gemm,
    seconds,
    to_device,
    to_host,
)

COUNT = "__global__ void count(int* x, int step) { x[threadIdx.x] += step; }"


def test_indices_in_three_dimensions():
    kernel = compile_cuda("""__global__ void f(int* x) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        x[block * 105 + thread] = 1000 * block + thread;
    }""").f
    x = empty((24, 105), np.int32)
    kernel[(2, 3, 4), (3, 5, 7)](x)
    np.testing.assert_array_equal(to_host(x), 1000 * np.arange(24)[:, None] + np.arange(105))


def test_bf16_rounds_as_ml_dtypes_does():
    words = np.random.default_rng(0).integers(0, 2**32, 1024, np.uint32)
    words[:512] = words[:512] & 0xFFFF0000 | 0x8000  # Ties.
    values, out = words.view(np.float32), empty(1024)
    source = "__global__ void f(bf16* out, float* x) { out[threadIdx.x] = x[threadIdx.x]; }"
    compile_cuda(source).f[1, 1024](out, to_device(values))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(to_host(out, np.float32), values.astype(bf16).astype("f4"))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("__global__ void f(int* x) {\n\n    x[0] = oops;\n}", r"mine.cu, line 3:  x\[0\] = oops;"),
        ("\n#include <vector>\n", r"(?s)<vector> is not supported.*line 2"),
        ("__global__ void f(float* x) { x[0] = x[1]**2; }", r"C has no \*\*"),
        ("__global__ void f(bf16* x) { bf16 y = x[0] + x[1]; }", "Keep a result in a float"),
        ("__global__ void f(float* x) { x[0][1] = 0; }", "one dimension"),
        ("__global__ void f(int* x) {\n# mine\n}", "starts with //"),
        ("__global__ void f(int* x) {\nint i = x[0] // 2;\nif (i) x[0] = 1;\n}", "line before"),
        ("__global__ void f(int* x) {\n  x[0] = '}';\n", r"never closed.*\n.*line 1:"),
        ("__global__ void f(int* x) {\n  if (x) {\n    x[0] = 1;\n}", r"never closed.*\n.*line 2:"),
        ("__global__ void f(int* x) {\n  if (x)\n    x[0] = 1;\n  }\n}", r"closes nothing.*\n.*4:"),
        ("__global__ void f(int* x) {}\nstruct A {}", "line 2:  struct A"),
        ("__global__ f(int* x) { oops; }", "returns nothing"),
        ("__global__ int f() { return 1; }", "void"),
        ("__global__ void f(int*) {}\n__global__ void f(float*) {}", "no two may share"),
        ('#include "absent.cuh"', "no header named"),
        ('#define WANTED\n#ifdef WANTED\n#include "absent.cuh"\n#endif', "no header named"),
        ("__global__ void f(float& x) {}", "cannot be passed from Python"),
    ],
)
def test_compile_errors(source, words):
    with pytest.raises(CompileError, match=words):
        compile_cuda(source, "mine.cu")


def test_bad_launches_are_refused():
    count, x = compile_cuda(COUNT).count, to_device([0] * 4, np.int32)
    for launch, error, words in [
        (lambda: count(x, 1), TypeError, "how many threads"),
        (lambda: count[1, 1025](x, 1), ValueError, "1,024"),
        (lambda: count[1, (64, 64)](x, 1), ValueError, "1,024"),
        (lambda: count[1.5, 4](x, 1), TypeError, "integer"),
        (lambda: count[1, 4](x), TypeError, "takes 2 arguments"),
        (lambda: count[1, 4](x, 1.5), TypeError, "needs an integer"),
        (lambda: count[1, 4](x, 2**31), ValueError, "cannot hold"),
        (lambda: count[1, 4](empty(4), 1), TypeError, "int32, not of bfloat16"),
        (lambda: count[1, 2](x[::2], 1), ValueError, "strided"),
        (lambda: count[1, 4](np.zeros(4, np.int32), 1), TypeError, "to_device"),
    ]:
        with pytest.raises(error, match=words):
            launch()
    assert not to_host(x).any()


def test_a_graph_runs_when_replayed_and_not_when_captured():
    count, x = compile_cuda(COUNT).count, to_device([0] * 4, np.int32)
    replay = capture(lambda: [count[1, 4](x, 1), count[1, 2](x, 10)])
    assert not to_host(x).any()
    replay()
    replay()
    assert to_host(x).tolist() == [22, 22, 2, 2]
    assert 0 < seconds(lambda: count[1, 4](x, 1)) < 0.1


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_gemm_is_column_major(transpose_a, transpose_b):
    m, n, k, leading = 5, 3, 7, 8
    a, b = np.random.default_rng(0).integers(-4, 5, (2, leading, leading))
    c = to_device(np.zeros((n, leading)), np.float32)
    sizes = {"m": m, "n": n, "k": k, "lda": leading, "ldb": leading, "ldc": leading}
    arrays = {"a": to_device(a, bf16), "b": to_device(b, bf16), "c": c}
    gemm(transpose_a=transpose_a, transpose_b=transpose_b, **sizes, **arrays)
    left, right = (a if transpose_a else a.T)[:m, :k], (b if transpose_b else b.T)[:k, :n]
    np.testing.assert_array_equal(to_host(c).T, np.pad(left @ right, [(0, leading - m), (0, 0)]))


def test_a_barrier_that_votes():
    kernel = compile_cuda(
        """__global__ void vote(int* out) {
            for (int round = 0; round < 3; ++round)
                out[round * 64 + threadIdx.x] = !!__syncthreads_or(threadIdx.x == 50 * round + 13);
        }"""
    ).vote
    kernel[1, 64](out := empty((3, 64), np.int32))
    assert to_host(out).tolist() == [[1] * 64, [1] * 64, [0] * 64]
