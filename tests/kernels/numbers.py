import numpy as np

from tinyvllm.device import to_device, to_host


def ints(values):
    return to_device(values, np.int32)


def floats(values):
    return to_device(values, np.float32)


def assert_rounded(array, exact, slack=1e-5):
    """Within one rounding to bf16 of the exact result. NaN fails."""
    found = to_host(array, np.float64)
    np.testing.assert_allclose(found, exact, rtol=2**-8, atol=slack, equal_nan=False)
