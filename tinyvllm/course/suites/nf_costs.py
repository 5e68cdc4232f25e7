"""Elective F: the timing of a forward pass."""

from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from tinyvllm.course.grading.comparing import compare, require, same
from tinyvllm.course.suites.nf_verifier import toy_runner
from tinyvllm.kernels.attention.cascade_attention import FEWEST_ROWS
from tinyvllm.speculation import costs


def check_costs() -> None:
    """On a simulated card, a pass takes 1 s, 0.1 s more for each row, and 1 ms for each key."""
    clock = SimpleNamespace(host=0.0, device=0.0)

    def run(batch: Any) -> None:
        require(len(batch.tables) * 16 > max(batch.positions), "The block table is too short.")
        require(len(batch.tables) <= 63 and not any(batch.tables), "Use block 0, up to 63 times.")
        require(
            len(batch.ids) < FEWEST_ROWS or not batch.positions[0],
            f"{len(batch.ids)} rows with one table go to the cascade, which reads a key only once.",
        )
        clock.device += 1 + 0.1 * len(batch.ids) + 1e-3 * len(batch.ids) * batch.positions[0]

    runner: Any = mock.Mock(run=run)
    runner.forward_pass.buffers.logits, runner.forward_pass.backend.cache.block_size = [0] * 20, 16
    with mock.patch.multiple(
        costs,
        current=lambda: SimpleNamespace(name="cuda"),
        synchronize=lambda: setattr(clock, "host", clock.device),
        time=SimpleNamespace(perf_counter=lambda: clock.host),
    ):
        found = costs.measure_costs(runner, 1000)
    padded = np.array([1, 1, 2, 4, 4, *[8] * 4, *[16] * 8, *[20] * 4])
    compare(found.passes, 1 + 0.1 * padded, "passes that are padded to the sizes of the graphs")
    compare(found.seconds(5, 200), 1.8 + 1, "5 rows that attend to 200 keys each")
    runner.forward_pass.model.config = toy_runner(1, 1, 1)[1].config
    with mock.patch.object(costs, "current", lambda: SimpleNamespace(name="cpu")):
        found = costs.measure_costs(runner, 1000)
    same(len(found.passes), 21, "on the emulator, for 0 to 20 rows, the number of costs")
    compare(found.seconds(16, 9) / found.seconds(0, 9), 1.125, "16 rows on the emulator")
