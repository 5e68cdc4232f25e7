"""Lessons on a card that is small, or old. `python -m tests.small_card` runs them all so."""

import gc
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from tests.small_card.__main__ import CONTEXT_BYTES, run
from tests.small_card.simulation import SimulatedCard, as_the_device
from tinyvllm.course.experiments import cards, measuring, traffic
from tinyvllm.course.layout import CourseError, root
from tinyvllm.device import DeviceError, Module, Source, current, empty
from tinyvllm.device.cuda.backend import CudaDevice

RECORDED = "21 prefixes"


@pytest.fixture
def card(monkeypatch):
    current()
    monkeypatch.setenv("TINYVLLM_DEVICE", "cuda")
    with as_the_device(SimulatedCard(75, 3e9)) as made:
        yield made


def test_an_experiment_that_fits_is_measured(card):
    result = measuring.on_gpu(RECORDED)(lambda: {"bytes": empty(10**9, "uint8").nbytes})
    assert (result, result.is_recorded, card.used) == ({"bytes": 10**9}, False, 0)
    assert result.source.startswith("measured")


def test_one_that_does_not_fit_says_so_and_gives_its_memory_back(card, capsys):
    result = measuring.on_gpu(RECORDED)(lambda: [empty(10**9, "uint8") for _ in range(4)])
    assert result.is_recorded and set(result) == {"plain", "prefix cache"}
    assert "3.0 GB that are free" in capsys.readouterr().out
    assert card.used == 0


@pytest.mark.parametrize(
    "error",
    [
        DeviceError("Not enough memory on a card: 1.00 of 4.00 GB are free"),
        DeviceError("cublasGemmEx failed: resource allocation failed"),
        RuntimeError("CUDA_ERROR_OUT_OF_MEMORY: out of memory"),
    ],
)
def test_each_librarys_shortage_counts(card, error):
    assert measuring.on_gpu(RECORDED)(mock.Mock(side_effect=error)).is_recorded


@pytest.mark.parametrize(
    "error", [RuntimeError("an illegal address"), MemoryError("There is no room for request 3")]
)
def test_a_fault_in_an_experiment_is_not_covered_by_the_record(card, error):
    with pytest.raises(type(error)):
        measuring.on_gpu(RECORDED)(mock.Mock(side_effect=error))


def test_a_record_is_never_made_from_a_record(card, monkeypatch):
    monkeypatch.setenv("TINYVLLM_RECORD", "1")
    with pytest.raises(CourseError, match=r"has no bf16 tensor cores, so .* cannot be recorded"):
        measuring.on_gpu(RECORDED, needs="bf16 tensor cores")(dict)


def test_a_lesson_about_a_missing_feature_says_so_and_takes_the_emulator(card, capsys):
    card.sm = 86
    cards.lesson_needs("bf16 tensor cores")
    assert current() is card
    cards.lesson_needs("programmatic dependent launch")
    assert "is sm_86, so the lesson runs on the emulator" in capsys.readouterr().out
    assert current() is not card and current().name == "cpu"


@pytest.mark.parametrize(("sm", "has_it"), [(89, False), (90, True), (100, False)])
def test_only_one_generation_has_wgmma(card, sm, has_it):
    card.sm = sm
    cards.lesson_needs("wgmma")
    assert (current() is card) == has_it


@pytest.mark.slow
def test_the_timed_model_keeps_its_shape_in_less_memory(card):
    model = traffic.llama_shaped()
    gc.collect()
    assert model.config == traffic.llama_config() and card.used < 1.1e9
    assert [each.attention.layer for each in model.layers] == list(range(16))


@pytest.mark.slow
@pytest.mark.parametrize("sm", [75, 90])
def test_the_simulated_card_refuses_what_a_real_one_would(card, sm):
    card.sm = sm
    text = """__global__ void f(float* x) {
        __shared__ float tile[8192];
        float sums[100];
        for (int i = 0; i < 100; ++i) sums[i] = x[i];
        for (int n = 0; n < x[0]; ++n)
            for (int i = 0; i < 100; ++i) sums[i] = sums[i] * sums[(i + 1) % 100] + tile[n];
        for (int i = 0; i < 100; ++i) tile[i + threadIdx.x] = x[i] = sums[i];
    }"""
    kernel, x = Module(Source.assemble({"f.cu": text})).f, empty(100, "float32")
    kernel[1, 256, 31 << 10](x)
    with pytest.raises(DeviceError, match="registers"):
        kernel[1, 1024](x)
    with pytest.raises(DeviceError, match="shared memory"):
        kernel[1, 256, 33 << 10](x)


@pytest.mark.slow
def test_the_lesson_with_the_largest_step_is_timed_in_4_gb():
    card = f"simulation.install(75, {4e9 - CONTEXT_BYTES})"
    passed, report = run(root() / "notebooks/21_prefix_caching.ipynb", card)
    assert passed and "not yours" not in report, report


@pytest.mark.parametrize(("is_integrated", "wanted"), [(False, 10**9), (True, 6 * 10**9)])
def test_a_card_that_shares_the_hosts_memory_counts_the_file_cache_as_free(is_integrated, wanted):
    device = object.__new__(CudaDevice)
    device._cupy, device._shares_host_memory = mock.Mock(), is_integrated
    device._cupy.cuda.runtime.memGetInfo.return_value = 10**9, 8 * 10**9
    with mock.patch.object(psutil, "virtual_memory", lambda: SimpleNamespace(available=6 * 10**9)):
        assert device.memory() == (wanted, 8 * 10**9)
