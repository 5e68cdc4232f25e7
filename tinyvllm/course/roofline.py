"""What a pass costs in operations and bytes, and the chart that sets those against a card."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tinyvllm.bench.rates import REFERENCE_RATES, Rates
from tinyvllm.course.plots import GREY, panels
from tinyvllm.model.cache import kv_bytes_per_token
from tinyvllm.model.config import ModelConfig
from tinyvllm.model.shapes import layer_parameters

H100 = REFERENCE_RATES["NVIDIA H100 80GB HBM3"]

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
    axes.text(ridge, 1.3 * roof(ridge), f"arithmetic: {roof(ridge):.0f} TFLOP/s", color=GREY)
    for name, points in series.items():
        x = np.array([operations / moved for operations, moved, _ in points])
        y = [ops / took / 1e12 if took else roof(ops / moved) for ops, moved, took in points]
        axes.plot(x, y, "o", label=name, fillstyle="full" if points[0][2] else "none")
    axes.set(xlabel="operations per byte", ylabel="TFLOP/s", title=title)
    axes.set_ylim(top=3 * roof(ridge))
    axes.legend(loc="lower right")
