import re
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest

from tests.driving import ROOT, tiny_llm
from tests.quantized import write_plain
from tinyvllm.bench import limits
from tinyvllm.bench.contenders import VllmLike
from tinyvllm.bench.profile import launches_of, pass_of, profile
from tinyvllm.bench.rates import REFERENCE_RATES, measure_rates
from tinyvllm.bench.workloads import (
    ALL_WORKLOADS,
    WORKLOADS,
    Workload,
    decode_rate,
    time_once,
    time_workload,
)
from tinyvllm.cli import main
from tinyvllm.commands import bench
from tinyvllm.commands.bench import table, table_row, trial
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import LLAMA_8B_SHAPE, LLAMA_SHAPE
from tinyvllm.loading.opening import in_every_layer
from tinyvllm.loading.quantization_config import read_quantization
from tinyvllm.loading.schemes import Fp8Scheme, Int4Scheme

H100 = REFERENCE_RATES["NVIDIA H100 80GB HBM3"]
INT4 = Int4Scheme(128, symmetric=True)


def test_the_throughput_workload_is_the_published_one():
    totals = [sum(column) for column in zip(*WORKLOADS["throughput"].lengths, strict=True)]
    assert totals == [148_194, 140_797]


@pytest.mark.parametrize(
    ("name", "tokens_per_second"),
    [
        ("latency", 1282),
        ("batch32", 27_900),
        ("throughput", 56_100),
        ("prefill", 1 / 0.0255),
        ("shared-prefix", 108_000),
    ],
)
def test_limits_on_an_h100(name, tokens_per_second):
    limit = limits.limit_seconds(WORKLOADS[name], read_config(LLAMA_SHAPE), H100)
    assert WORKLOADS[name].output_tokens / limit == pytest.approx(tokens_per_second, rel=0.003)


@pytest.mark.parametrize(
    ("scheme", "step_bytes"), [(None, 15.01e9), (Fp8Scheme(), 8.04e9), (INT4, 4.65e9)]
)
def test_a_limit_counts_the_bytes_that_are_stored(scheme, step_bytes):
    config = read_config(LLAMA_8B_SHAPE)
    schemes = in_every_layer(config, scheme) if scheme else {}
    limit = limits.limit_seconds(WORKLOADS["latency"], config, H100, schemes)
    assert limit == pytest.approx(128 * step_bytes / H100.bytes, rel=0.005)
    slow, fast = (
        limits.limit_seconds(WORKLOADS["prefill"], config, H100, schemes, has_fp8)
        for has_fp8 in (False, True)
    )
    assert slow - fast == pytest.approx(0.0716 if scheme == Fp8Scheme() else 0, rel=0.005)


def test_the_8b_shape_is_the_one_beside_the_benchmarks():
    assert read_config(LLAMA_8B_SHAPE) == read_config(ROOT / "benchmarks" / "llama-3.1-8b")


@pytest.fixture
def trials(monkeypatch):
    """What `tinyvllm bench` would hand each engine, on an H100 that has all three."""
    card, seen = mock.Mock(description="NVIDIA H100 80GB HBM3", has_fp8_gemm=True), {}

    def note(name, folder, is_random, workloads, options):
        seen[name] = read_quantization(folder), is_random, options
        return {"version": "1", "ready_seconds": 1, "seconds": dict.fromkeys(workloads, 1.0)}

    stand_ins = {"current": lambda: card, "card_rates": lambda: H100, "is_installed": bool}
    for name, value in (stand_ins | {"trial": note}).items():
        monkeypatch.setattr(bench, name, value)
    return seen


@pytest.mark.slow
def test_both_engines_get_the_same_quantized_shape(trials, capsys):
    assert main(["bench", "latency", "batch6", "--shape", "8b", "--quantization", "int4"]) == 0
    assert trials.keys() == {"tinyvllm", "vllm"}
    assert trials["tinyvllm"] == trials["vllm"]
    quantization, is_random, _ = trials["vllm"]
    assert (quantization.scheme_of("model.layers.0.mlp.up_proj"), is_random) == (INT4, True)
    assert quantization.ignores("lm_head")
    assert re.search(r"8B shape, int4, random(?s:.*)latency +128 +680 ", capsys.readouterr().out)


def test_real_weights_are_quantized_at_load_only_to_fp8(trials, tmp_path, capsys):
    command = ["bench", "latency", "--model", str(write_plain(tmp_path)), "--quantization"]
    assert main([*command, "fp8"]) == 0
    assert list(trials.values()) == [(None, False, {"quantization": "fp8"})] * 2
    assert main([*command, "int4"]) == main([*command, "fp8", "--engines", "transformers"]) == 1
    errors = capsys.readouterr().err
    assert "Run `tinyvllm quantize" in errors
    assert "Transformers is not timed" in errors


def test_no_run_is_served_from_the_cache_of_another(tiny_folder, monkeypatch):
    engine, outputs = VllmLike("tinyvllm", tiny_folder, True, 64), []
    generate = engine.llm.generate
    monkeypatch.setattr(
        engine.llm, "generate", lambda *a, **k: outputs.append(generate(*a, **k)) or outputs[-1]
    )
    assert time_workload(engine, Workload([(4, 2)] * 2, shared=32)) > 0
    assert [run[0].num_cached_tokens for run in outputs] == [0] * 4


def test_system_prompts_come_in_turn_and_each_counts_in_the_limit():
    workload, config, given = ALL_WORKLOADS["system-prompts"], read_config(LLAMA_SHAPE), []
    engine = SimpleNamespace(
        vocab_size=999, prepare=lambda x, _: given.extend(x) or (lambda: 16384)
    )
    time_once(engine, workload)
    starts = [tuple(prompt[:2048]) for prompt in given]
    assert (len(set(starts)), starts) == (8, starts[:8] * 16)

    def limit(workload, **options):
        return limits.limit_seconds(workload, config, H100, **options)

    one_more = limit(replace(workload, prefixes=2)) - limit(WORKLOADS["shared-prefix"])
    reading = 127 * 2048 * 32768 / H100.bytes  # In every decode step.
    assert one_more == pytest.approx(reading + limit(Workload([(2048, 1)])))
    reading = 127 * (8 * 2048 + 128 * 128) * 32768 / H100.bytes
    assert limit(workload) - limit(workload, fp8_cache=True) == pytest.approx(reading / 2)


def test_the_penalty_workload_is_batch64_with_a_penalty(tiny_folder, monkeypatch):
    workload, engine = ALL_WORKLOADS["penalty"], VllmLike("tinyvllm", tiny_folder, True, 64)
    assert replace(workload, repetition_penalty=1) == ALL_WORKLOADS["batch64"]
    given = []
    monkeypatch.setattr(engine.llm, "generate", lambda _, params, **k: given.extend(params) or [])
    engine.prepare([[1]] * 64, workload)()
    assert [each.repetition_penalty for each in given] == [1.1] * 64


def test_a_run_that_was_cut_short_is_not_timed(tiny_folder):
    with pytest.raises(ValueError, match="Only 28 of 100 tokens"):
        time_workload(VllmLike("tinyvllm", tiny_folder, True, 128), Workload([(100, 100)]))


@pytest.mark.slow
def test_a_trial_and_its_table(tiny_folder):
    result = trial("tinyvllm", tiny_folder, True, ["latency", "prefill"])
    heading, _, latency, prefill = table("ours", result, {"latency": 1e-3, "prefill": 1}).split(
        "\n"
    )
    assert re.fullmatch(r"ours [\d.]+: ready in [\d.]+ s, from empty caches", heading)
    assert re.fullmatch(r"latency +[\d,]+ +128,000  tokens/s +\d+%", latency)
    assert prefill.endswith("not run: it needs 8,193 positions")
    assert "No module named 'absent'" in table("absent", trial("absent", tiny_folder, True, []), {})


def test_a_single_token_is_reported_in_milliseconds():
    assert table_row(WORKLOADS["prefill"], 0.05, 0.025).split() == ["50.0", "25.0", "ms", "50%"]


@pytest.mark.slow
def test_a_profile_has_every_kernel_of_the_pass(tiny_folder):
    llm = tiny_llm(tiny_folder, tuned=True)
    step = pass_of(llm.engine.core.runner.forward_pass, requests=1, context=20)
    counts = {name: len(each) for name, each in launches_of(step).items()}
    assert (counts["project_add"], counts["split_attention"], "cuBLAS" in counts) == (4, 2, False)
    assert list(profile(step).keys() - counts.keys()) == ["whole pass"]
    assert decode_rate(llm, tokens=2) > 0


@pytest.mark.gpu
def test_measured_rates_are_those_of_some_gpu():
    rates = measure_rates()
    print(rates)
    assert 1e12 < rates.operations < 1e16
    assert 1e11 < rates.bytes < 2e13
