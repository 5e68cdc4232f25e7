import numpy as np

from tinyvllm.device import to_device, to_host

# Heads, KV heads, head size and block size.
LAYOUTS = [(1, 1, 64, 16), (6, 2, 64, 5), (3, 1, 128, 16), (2, 2, 128, 1)]


def ints(values):
    return to_device(values, np.int32)


def floats(values):
    return to_device(values, np.float32)


def assert_rounded(array, exact, slack=1e-5):
    """Within one rounding to bf16 of the exact result. NaN fails."""
    found = to_host(array, np.float64)
    np.testing.assert_allclose(found, exact, rtol=2**-8, atol=slack, equal_nan=False)
