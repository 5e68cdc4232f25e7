"""`tinyvllm bench`."""

import resource
import sys
from argparse import Namespace

from tinyvllm import LLM
from tinyvllm.bench.limits import limit_seconds
from tinyvllm.bench.rates import Rates, card_rates
from tinyvllm.bench.workloads import (
    MAX_MODEL_LEN,
    WORKLOADS,
    Workload,
    decode_rate,
    time_workload,
)
from tinyvllm.device import current
from tinyvllm.model.config import read_config
from tinyvllm.model.dummy import LLAMA_SHAPE
from tinyvllm.model.hub import chosen_model, find_model


def bench(arguments: Namespace) -> int:
    if unknown := [name for name in arguments.workloads if name not in WORKLOADS]:
        raise ValueError(f"There is no workload {unknown[0]}. Choose from: {', '.join(WORKLOADS)}")
    if current().name == "cpu":
        if arguments.workloads:
            raise ValueError("The workloads need a GPU. Plain `tinyvllm bench` times the emulator.")
        _bench_emulator(arguments.model or chosen_model())
    else:
        _bench_gpu(arguments.model, arguments.workloads or list(WORKLOADS))
    return 0


def _bench_gpu(model: str | None, names: list[str]) -> None:
    rates = card_rates()
    if model is None:
        llm = LLM(
            LLAMA_SHAPE, load_format="dummy", skip_tokenizer_init=True, max_model_len=MAX_MODEL_LEN
        )
    else:
        positions = read_config(find_model(model)).max_positions
        llm = LLM(model, max_model_len=min(MAX_MODEL_LEN, positions))
    print(f"{model or 'Llama-3.2-1B shape, random weights'} on {current().description}")
    print(f"Limits at {rates.operations / 1e12:.0f} TFLOP/s and {rates.bytes / 1e12:.2f} TB/s\n")
    print(f"{'workload':<14}{'measured':>10}{'limit':>10}  {'unit':<10}share of limit")
    for name in names:
        print(f"{name:<14}{table_row(llm, WORKLOADS[name], rates)}", flush=True)


def table_row(llm: LLM, workload: Workload, rates: Rates) -> str:
    longest = workload.shared + max(map(sum, workload.lengths))
    if longest > llm.engine.max_model_len:
        return f"not run: it needs {longest:,} positions"
    took, limit = time_workload(llm, workload), limit_seconds(workload, llm.engine.config, rates)
    if (tokens := workload.output_tokens) == 1:
        figures = f"{1000 * took:>10,.1f}{1000 * limit:>10,.1f}  {'ms':<10}"
    else:
        figures = f"{tokens / took:>10,.0f}{tokens / limit:>10,.0f}  {'tokens/s':<10}"
    return f"{figures}{limit / took:.0%}"


def _bench_emulator(model: str) -> None:
    print("The five workloads need a GPU. On the emulator, one request is timed in their place.")
    rate = decode_rate(LLM(model))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"{model}: {rate:.1f} tokens/s at context 64, in {peak / 1e9:.2f} GB of memory")
