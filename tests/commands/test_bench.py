import re

import pytest

from tests.driving import tiny_llm
from tinyvllm.bench import limits
from tinyvllm.bench.rates import REFERENCE_RATES, measure_rates
from tinyvllm.bench.workloads import WORKLOADS, Workload, decode_rate, time_workload
from tinyvllm.commands.bench import table_row
from tinyvllm.model.config import read_config
from tinyvllm.model.dummy import LLAMA_SHAPE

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
    llm, outputs = tiny_llm(tiny_folder), []
    generate = llm.generate
    monkeypatch.setattr(
        llm, "generate", lambda *a, **k: outputs.append(generate(*a, **k)) or outputs[-1]
    )
    assert time_workload(llm, Workload([(4, 2)] * 2, shared=32)) > 0
    assert [run[0].num_cached_tokens for run in outputs] == [0] * 4


def test_rows(tiny_folder):
    llm = tiny_llm(tiny_folder, num_gpu_blocks_override=8)
    assert re.fullmatch(r"[ \d,]+tokens/s +\d+%", table_row(llm, Workload([(4, 3)]), H100))
    assert re.fullmatch(r"[ \d.]+ms +\d+%", table_row(llm, Workload([(40, 1)]), H100))
    assert table_row(llm, WORKLOADS["prefill"], H100) == "not run: it needs 8,193 positions"
    with pytest.raises(ValueError, match="Only 29 of 100 tokens"):
        table_row(llm, Workload([(100, 100)]), H100)
    assert decode_rate(llm) > 0


@pytest.mark.gpu
def test_measured_rates_are_those_of_some_gpu():
    rates = measure_rates()
    print(rates)
    assert 1e12 < rates.operations < 1e16
    assert 1e11 < rates.bytes < 2e13
