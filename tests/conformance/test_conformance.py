"""The emulator gives the results that were recorded on a GPU, and finds no fault in the kernels."""

import numpy as np
import pytest

from tests.conformance.cases import FILES, RESULTS, cases, differing, run, source_of
from tinyvllm.device import KernelError, Module

RECORDED = np.load(RESULTS)
# Only checked mode sees a volatile read, and so only it lets the other threads run meanwhile.
SPIN_ON_VOLATILE = {"producer_and_consumer_warps"}


@pytest.mark.parametrize("checked", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("file", FILES)
def test_results_are_the_gpus(file, checked):
    module, wrong = Module(source_of(file), checked), []
    for case in cases(file):
        if not checked and case.name in SPIN_ON_VOLATILE:
            continue
        wanted = RECORDED[f"{file}/{case.name}"]
        try:
            found = run(module, case, RECORDED["x"], RECORDED["n"])
        except KernelError as error:
            wrong.append(str(error))
            continue
        if len(at := differing(found, wanted, case)):
            wrong.append(
                f"{case.name} at {at[:6]} of {len(at)}: {found[at[:6]]}, not {wanted[at[:6]]}"
            )
    assert not wrong, "\n".join(wrong)


def test_every_kernel_has_a_record_that_says_something():
    names = [f"{file}/{case.name}" for file in FILES for case in cases(file)]
    assert len(names) >= 150
    assert sorted(names) == sorted(set(RECORDED) - {"device", "x", "n"})
    assert "NVIDIA" in str(RECORDED["device"])
    assert [name for name in names if not RECORDED[name].view(np.uint8).any()] == []
