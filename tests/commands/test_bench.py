import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.driving import tiny_llm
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
from tinyvllm.commands.bench import table, table_row, trial
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import LLAMA_SHAPE

H100 = REFERENCE_RATES["NVIDIA H100 80GB HBM3"]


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
    step = pass_of(llm.engine.core.runner.forward_pass, requests=2, context=20)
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
