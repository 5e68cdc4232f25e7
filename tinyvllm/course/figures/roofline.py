"""What a pass costs in operations and bytes, and the chart that sets those against a card."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from tinyvllm.attention.sizes import kv_bytes_per_token
from tinyvllm.bench.rates import REFERENCE_RATES, Rates
from tinyvllm.course.figures.plots import GREY, bars, note, panels
from tinyvllm.loading.config import ModelConfig
from tinyvllm.loading.shapes import layer_parameters

H100 = REFERENCE_RATES["NVIDIA H100 80GB HBM3"]

# vLLM 0.26.0 with its defaults, in a run of its own on an H100, by docs/benchmarks.md's method.
_VLLM_SECONDS = {
    "latency": 128 / 631,
    "batch32": 8192 / 14_314,
    "throughput": 140_797 / 26_085,
    "prefill": 0.0421,
    "shared-prefix": 16_384 / 24_697,
}

# Operations, bytes, and seconds if it was timed on a GPU.
Point = tuple[float, float, float | None]


def pass_cost(config: ModelConfig, spans: Sequence[Sequence[int]]) -> tuple[float, float]:
    """Operations and bytes read, for a pass over tokens `start` to `end` of each request."""
    in_layers, head = layer_parameters(config), config.vocab_size * config.hidden_size
    tokens = sum(end - start for start, end in spans)
    pairs = sum((end - start) * (start + end + 1) / 2 for start, end in spans)
    attending = 4 * pairs * config.layers * config.heads * config.head_dim
    cached = sum(end for _, end in spans) * kv_bytes_per_token(config)
    return 2 * (in_layers * tokens + head * len(spans)) + attending, 2 * (in_layers + head) + cached


def roofline(series: Mapping[str, Sequence[Point]], rates: Rates, title: str) -> None:
    """A point that was not timed is drawn hollow, on the roof: the best that it could do."""
    (axes,) = panels(1, 4)

    def roof(intensity: float) -> float:
        return min(rates.operations, intensity * rates.bytes) / 1e12

    ridge = rates.operations / rates.bytes
    axes.loglog([0.05, ridge, 5000], [roof(0.05), roof(ridge), roof(math.inf)], color=GREY)
    axes.text(
        0.3, 2.5 * roof(0.5), f"memory: {rates.bytes / 1e9:,.0f} GB/s", color=GREY, rotation=20
    )
    axes.text(ridge, 1.3 * roof(ridge), f"compute: {roof(ridge):.0f} TFLOP/s", color=GREY)
    # Each series has its own shape, since two kernels may land on one spot.
    for (name, points), marker in zip(series.items(), itertools.cycle("os^Dv")):
        x = np.array([operations / moved for operations, moved, _ in points])
        y = [ops / took / 1e12 if took else roof(ops / moved) for ops, moved, took in points]
        axes.plot(x, y, marker, label=name, fillstyle="full" if points[0][2] else "none")
    axes.set(xlabel="arithmetic intensity (FLOPs per byte)", ylabel="TFLOP/s", title=title)
    axes.set_ylim(top=3 * roof(ridge))
    axes.legend(loc="upper left", fontsize=9)


def beside_vllm(results: Mapping[str, Sequence[float]], source: str) -> None:
    """`results` has each workload's seconds, and its limit."""
    from tinyvllm.bench.limits import limit_seconds
    from tinyvllm.bench.workloads import WORKLOADS
    from tinyvllm.course.experiments.traffic import llama_config

    (axes,) = panels(1, 3.8)
    limits = {name: limit_seconds(WORKLOADS[name], llama_config(), H100) for name in results}
    theirs = {name: (_VLLM_SECONDS[name], limits[name]) for name in results}
    engines = {f"tinyvllm, {source}": results, "vLLM 0.26, a separate run on an H100": theirs}
    for offset, (engine, times) in zip((-0.2, 0.2), engines.items(), strict=True):
        shares = [100 * limit / took for took, limit in times.values()]
        drawn = axes.barh(np.arange(len(times)) + offset, shares, 0.38, label=engine)
        labels = [
            f"{made / took:,.0f} tokens/s" if made > 1 else f"{1e3 * took:.1f} ms"
            for name, (took, _) in times.items()
            for made in [WORKLOADS[name].output_tokens]
        ]
        axes.bar_label(drawn, labels, padding=3, size=8)
    axes.set_yticks(range(len(results)), list(results))
    axes.set(xlim=(0, 100), ylim=(len(results) - 0.4, -0.6), xlabel="% of the card's limit")
    axes.set_title("Llama 3.2 1B's shape, on the five workloads")
    axes.figure.legend(loc="outside lower center", ncols=2, fontsize=8)


def race(seconds: Mapping[str, Mapping[str, float]], source: str) -> None:
    """`seconds` has each engine's time for the same few workloads. vLLM's are added."""
    from tinyvllm.bench.workloads import WORKLOADS

    names = list(next(iter(seconds.values())))
    engines = {**seconds, "vLLM 0.26, a separate run on an H100": _VLLM_SECONDS}
    all_axes = panels(len(names), 1.4 + 0.35 * len(engines))
    for axes, name in zip(all_axes, names, strict=True):
        rates = {x: WORKLOADS[name].output_tokens / times[name] for x, times in engines.items()}
        bars(rates, "tokens a second", name, axes)
        axes.margins(x=0.35)
        axes.locator_params("x", nbins=3)
    for axes in all_axes[1:]:
        axes.tick_params(labelleft=False)
    note(f"Llama 3.2 1B's shape. All but vLLM's were {source}.")
