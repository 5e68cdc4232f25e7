"""Checked mode finds each kind of fault, names thread and line, and leaves right code alone."""

import numpy as np
import pytest

from tinyvllm.device import KernelError, checked, compile_cuda, to_device, to_host


def run(body, threads=64, size=64, shared_bytes=0):
    """The body starts on line 3."""
    head = "__constant__ float table[16]; __global__ void f(float* x) {\nint t = threadIdx.x;"
    kernel = compile_cuda(f"{head}\n{body}\n}}").f
    x = to_device(np.arange(size), np.float32)
    with checked():
        kernel[2, threads, shared_bytes](x)
    return to_host(x)


FAULTS = {
    "write past the end": ("x[t + 1] = 0;", "out-of-bounds", 63, 3, "wrote x[64], but x has 64"),
    "read before the start": ("x[t] = x[t - 1];", "out-of-bounds", 0, 3, "read x[-1]"),
    "wild pointer": ("x[t] = *(float*)64;", "out-of-bounds", 0, 3, "far from every array"),
    "past a shared array": (
        "__shared__ float s[32];\ns[t] = 1;",
        "out-of-bounds",
        32,
        4,
        "wrote s[32]",
    ),
    "misaligned vector": (
        "float4 v = *(float4*)(x + 1);\nx[t] = v.x + v.y + v.z + v.w;",
        "misaligned",
        0,
        3,
        "multiple of 16",
    ),
    "unwritten": (
        "__shared__ float s[64];\nif (t < 63) s[t] = 1;\n__syncthreads();\nx[t] = s[t];",
        "unwritten",
        63,
        6,
        "read s[63]",
    ),
    "left over from another block": (
        "__shared__ float s[64];\nif (blockIdx.x == 0) s[t] = 1;\nx[t] = s[t];",
        "unwritten",
        0,
        5,
        "block 1",
    ),
    "read then write": (
        "__shared__ float s[64];\ns[t] = 1;\nx[t] = s[63 - t];",
        "race",
        32,
        4,
        "Thread 31 read s[32]",
    ),
    "two writers": ("__shared__ float s;\ns = t;", "race", 1, 4, "Thread 0 wrote s"),
    "barrier in a branch": ("if (t < 32) __syncthreads();", "divergent", 0, 3, "Thread 32"),
    "two barriers": (
        "if (t < 5) { __syncthreads(); x[t] = 1; }\nelse { x[t] = 2; __syncthreads(); }",
        "divergent",
        0,
        3,
        "line 4",
    ),
    "shuffle from a finished lane": (
        "if (t >= 16) return;\nx[t] = __shfl_xor_sync(~0u, 1.0f, 16);",
        "divergent",
        0,
        4,
        "lane 16",
    ),
    "a maximum with a lane outside the mask": (
        "if (t < 16) x[t] = fmaxf(x[t], __shfl_down_sync(0xffff, x[t], 1));",
        "divergent",
        15,
        3,
        "lane 16",
    ),
    "an unwritten struct": (
        "struct P { double a; char b; }; __shared__ P s[64];\nP p = s[t];\nx[t] = p.a + p.b;",
        "unwritten",
        0,
        4,
        "read s[0]",
    ),
    "an unwritten field": (
        "struct P { float a, b; }; __shared__ P s[64];\ns[t].a = 1;\nx[t] = s[t].b;",
        "unwritten",
        0,
        5,
        "read s[0]",
    ),
    "past a local array": (
        "float a[4] = {};\nx[t] = a[t];",
        "out-of-bounds",
        4,
        4,
        "index 4 of an array that has 4",
    ),
    "a store past a local array": (
        "float a[4];\nfor (int i = 0; i <= 4; ++i) a[i] = t;\nx[t] = a[0];",
        "out-of-bounds",
        0,
        4,
        "index 4",
    ),
    "past a struct's array": (
        "struct { float at[8]; } v = {};\nx[t] = v.at[t];",
        "out-of-bounds",
        8,
        4,
        "index 8",
    ),
    **{
        f"just past a local array: {name}": (body, "out-of-bounds", thread, 4, "that has 4")
        for name, (body, thread) in {
            "storing a bf16": ("bf16 a[4];\nfor (int i = 0; i <= 4; ++i) a[i] = x[t];", 0),
            "reading a bf16": ("bf16 a[4] = {};\nx[t] = 2 * a[t];", 4),
            "storing a vector": ("float2 b, a[4];\na[4] = make_float2(1, 2);", 0),
            "copying a vector": ("float4 a[2][4] = {};\nfloat4 b = a[0][t]; x[t] = b.x;", 4),
            "a member": ("struct { bf16 at[4]; } v[2] = {}, *p = v;\nx[t] = p[0].at[t];", 4),
            "a reference": ("float a[4]; auto set = [](float& y) { y = 1; };\nset(a[t]);", 4),
        }.items()
    },
    "past a row": ("__shared__ float s[64][2];\ns[0][t] = 1;", "out-of-bounds", 2, 4, "index 2"),
    "past a constant array": ("x[t] = table[t];", "out-of-bounds", 16, 3, "16 elements"),
    "a struct from a call": (
        "((float2*)x)[t] = make_float2(1, 2);",
        "out-of-bounds",
        32,
        3,
        "wrote x[64:66]",
    ),
    "a store to a constant": (
        "float* p = x[t] < 99 ? table + t : x;\n*p = 1;",
        "crash",
        0,
        4,
        "wrote table[0]",
    ),
    "an atomic on a local": ("int n = 0;\natomicAdd(&n, 1);", "crash", 0, 4, "local variable"),
    "a sum that is never zeroed": (
        "float sum;\nfor (int i = 0; i < t; ++i) sum += i;\nx[t] = sum;",
        "unwritten",
        0,
        None,
        "sum",
    ),
    "an index that is never set": ("int i;\nx[t + i] = 1;", "unwritten", 0, None, "uninitialised"),
    "an array that is never zeroed": (
        "float a[4];\nfor (int i = 0; i < t; ++i) a[i % 4] += 1;\nx[t] = a[t % 4];",
        "unwritten",
        0,
        None,
        "wrote x[0]",
    ),
    "too large for an int": (
        "x[t] = (int)(x[t] * 3e9f);",
        "undefined",
        1,
        3,
        "converted 3e+09 to int",
    ),
    "a constant that is too large": (
        "float big = 3e9f;\nx[t] = (int)big;",
        "undefined",
        0,
        4,
        "3e+09",
    ),
    "NaN to an int": ("x[t] = (int)(x[t] / x[t]);", "undefined", 0, 3, "nan"),
    "negative to unsigned": (
        "x[t] = (unsigned)-x[t];",
        "undefined",
        1,
        3,
        "converted -1 to unsigned",
    ),
    "a shift by 32": ("x[t] = 1u << t;", "undefined", 32, 3, "by 32"),
    "an assertion": ("assert(t < 7);", "crash", 7, 3, "`t < 7` false"),
    "trap": ("if (t == 9) __trap();", "crash", 9, 3, "__trap"),
    "too much shared": ("__shared__ float s[20000];\ns[t] = 0;", "limit", 0, 3, "80,000 bytes"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault(name):
    body, kind, thread, line, words = FAULTS[name]
    with pytest.raises(KernelError) as caught:
        run(body)
    error = caught.value
    line = line or error.line  # Compilers point at an uninitialised variable in different places.
    assert (error.kind, error.thread, error.line) == (kind, (thread, 0, 0), line), str(error)
    assert words in str(error)
    assert f"line {line}:  {body.splitlines()[line - 3]}" in str(error)
    assert run("x[t] = 1;").sum() == 64


def test_a_fault_inside_a_device_function_names_the_call_too():
    source = "__device__ void put(int* x, int i) {\nx[i] = 0;\n}\n"
    source += "__global__ void f(int* x) {\nput(x, 0);\nput(x, 4);\n}"
    with checked(), pytest.raises(KernelError, match=r"(?s)line 2.*line 6"):
        compile_cuda(source).f[1, 1](to_device([0] * 4, np.int32))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "__shared__ float s[64];\ns[t] = t;\n__syncthreads();\nx[t] = s[63 - t];",
            lambda t: 63 - t,
        ),
        ("__shared__ float s[64];\ns[t] = t;\n__syncwarp();\nx[t] = s[t ^ 1];", lambda t: t ^ 1),
        ("extern __shared__ float s[];\ns[t] = t;\n__syncthreads();\nx[t] = s[7];", lambda t: 7),
        (
            "__shared__ int n;\nif (!t) n = 0;\n__syncthreads();\natomicAdd(&n, 1);\n"
            "__syncthreads();\nx[t] = n;",
            lambda t: 64,
        ),
        ("x[t] = __shfl_down_sync(~0u, t, 3);", lambda t: t + 3 if t % 32 < 29 else t),
        ("x[t] = __shfl_up_sync(~0u, t, 1, 8);", lambda t: t - 1 if t % 8 else t),
        ("x[t] = __shfl_sync(~0u, t, 2, 16);", lambda t: t // 16 * 16 + 2),
        ("int v;\nif (t % 32 == 0) v = t;\nx[t] = __shfl_sync(~0u, v, 0);", lambda t: t // 32 * 32),
        (
            "int v = 0;\nif (t % 32 < 9) {\nint next = __shfl_down_sync(0x1ff, t, 1);\n"
            "if (t % 32 < 8) v = next; }\nx[t] = v;",
            lambda t: t + 1 if t % 32 < 8 else 0,
        ),
        *(
            (
                f"struct P {{ {fields} }}; __shared__ P s[64], copy[64];\ns[t].a = t, s[t].b = 1;\n"
                "__syncthreads();\ncopy[t] = s[63 - t];\nx[t] = copy[t].a + copy[t].b;",
                lambda t: 64 - t,
            )
            for fields in ["float a; char b;", "char b; double a;", "int a; long b; short c;"]
        ),
        (
            "bf16 a[4];\nfor (bf16* p = a; p != &a[4]; ++p) *p = t;\nfloat y[5] = {};\n"
            "{ int n, a[4] = {1, 2, 3, 0}; n = a[a[2] - 1]; y[4] = n; }\n"
            "{ float* a = y; y[0] = fabsf(a[4]); }\nint i = 0; y[0] += a[i++]; x[t] = y[0] + i;",
            lambda t: t + 4,
        ),
        (
            "constexpr int2 a[2] = {{1, 2}, {3, 4}}; constexpr int2 b = a[2 - 1];\n"
            "#define MORE(a, b) (a > b ? a : b)\n"
            "__shared__ char s[sizeof(a[0 + 1])], u[MORE(2, 3)];\n"
            "x[t] = b.y + sizeof s + sizeof u;",
            lambda t: 15,
        ),
        ("x[t] = __popc(__ballot_sync(~0u, t < 40));", lambda t: 32 if t < 32 else 8),
    ],
)
def test_right_code_passes_and_agrees_with_the_device(body, expected):
    wanted = [expected(t) for t in range(64)]
    assert run(body, shared_bytes=256).tolist() == wanted
    x = to_device(np.zeros(64), np.float32)
    compile_cuda(f"__global__ void f(float* x) {{int t = threadIdx.x;\n{body}}}").f[1, 64, 256](x)
    assert to_host(x).tolist() == wanted
