# Promoted from notebooks/F_speculative_decoding.ipynb.
"""What a forward pass of a few decode rows costs on this device. It is timed once, at start-up."""

import math
import time
from typing import NamedTuple

from tinyvllm.device import current, synchronize
from tinyvllm.engine.cuda_graphs import decode_size
from tinyvllm.engine.model_runner import ModelRunner
from tinyvllm.loading.shapes import tensor_shapes
from tinyvllm.speculation.verifier import decode_rows


class Costs(NamedTuple):
    passes: list[float]  # Seconds, by the number of rows, with next to nothing to attend to.
    per_key: float  # And for each key that a row attends to.

    def seconds(self, rows: int, context: float) -> float:
        return self.passes[rows] + self.per_key * rows * context


def pass_seconds(runner: ModelRunner, rows: int, start: int = 0) -> float:
    """It writes to KV block 0, so that must be free and not cached."""
    table = [0] * math.ceil((start + rows) / runner.forward_pass.backend.cache.block_size)
    batch, times = decode_rows([(table, start, [0] * rows)]), []
    for _ in range(3):
        synchronize()
        began = time.perf_counter()
        runner.run(batch)
        runner.run(batch)  # Behind another, a pass does not wait for its launch.
        synchronize()
        times.append((time.perf_counter() - began) / 2)
    return min(times)


def measure_costs(runner: ModelRunner, longest: int) -> Costs:
    """`longest` is the most tokens that a block table of this runner can hold."""
    most = len(runner.forward_pass.buffers.logits)
    if current().name != "cuda":
        # The emulator's time means nothing. Go by the roofline of a card so slow that the host's
        # time never matters, and whose ridge is at 128 rows.
        weights = sum(map(math.prod, tensor_shapes(runner.forward_pass.model.config).values()))
        return Costs([1e-6 * weights * (1 + rows / 128) for rows in range(most + 1)], 0.0)
    sizes = [min(decode_size(max(1, rows)), most) for rows in range(most + 1)]
    seconds = {size: pass_seconds(runner, size) for size in set(sizes)}
    rows = sizes[min(8, most)]  # Too few for the cascade, which would share their reads.
    context = max(1, min(4096, longest - rows))
    per_key = (pass_seconds(runner, rows, context) - seconds[rows]) / (rows * context)
    return Costs([seconds[size] for size in sizes], max(0.0, per_key))
