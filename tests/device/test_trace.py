import numpy as np
import pytest

from tinyvllm.device import compile_cuda, to_device, traced

SOURCE = """
__global__ void global_stride(float* out, const float* x, int stride) {
    out[threadIdx.x] = x[threadIdx.x * stride];
}
__global__ void shared_stride(float* out, int stride) {
    __shared__ float s[2048];
    for (int i = threadIdx.x; i < 2048; i += 32) s[i] = i;
    __syncthreads();
    out[threadIdx.x] = s[threadIdx.x * stride] + __shfl_xor_sync(~0u, 1, 1);
}
"""


def zeros(count):
    return to_device(np.zeros(count), np.float32)


@pytest.mark.parametrize(("stride", "sectors"), [(0, 1), (1, 4), (2, 8), (8, 32), (50, 32)])
def test_sectors(stride, sectors):
    with traced() as trace:
        compile_cuda(SOURCE).global_stride[1, 32](zeros(32), zeros(2048), stride)
    assert (trace.requests("x"), trace.sectors("x"), trace.sectors(writes=True)) == (1, sectors, 4)
    assert trace.accesses("x")["index"].tolist() == [stride * t for t in range(32)]
    assert set(trace.accesses()["line"]) == {3}


@pytest.mark.parametrize(("stride", "conflicts"), [(0, 0), (1, 0), (2, 1), (32, 31), (33, 0)])
def test_bank_conflicts(stride, conflicts):
    with traced() as trace:
        compile_cuda(SOURCE).shared_stride[1, 32](zeros(32), stride)
    assert trace.bank_conflicts("s") == conflicts
    assert (trace.launches, trace.barriers, trace.shuffles) == (1, 1, 1)
