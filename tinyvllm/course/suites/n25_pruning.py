"""Notebook 25d: the pass that drops rows."""

import numpy as np

from tinyvllm.attention.kv_cache import KVCache
from tinyvllm.course.grading.comparing import same
from tinyvllm.course.references import oracle
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.n25_skinny_fusion import PROMPTS, SMALL, chunk, judge_model
from tinyvllm.course.suites.tiny_model import tiny_model
from tinyvllm.device import empty, to_host
from tinyvllm.kernels.elementwise.embedding import embedding
from tinyvllm.kernels.gemm.linear import linear
from tinyvllm.kernels.ops import Op
from tinyvllm.layers.pruning import RowPruning
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.models.llama import load_llama
from tinyvllm.stages.paged import paged_runner


@on_each_device
def check_pruning() -> None:
    checkpoint = Checkpoint(tiny_model(None, **SMALL))
    model, exact = load_llama(checkpoint), [oracle.run_oracle(checkpoint, x) for x in PROMPTS]
    rows: list[int] = []

    def note_rows(ops: list[Op]) -> list[Op]:
        rows[:] = [len(op.arguments[0]) for op in ops if op.launcher is linear]
        return ops

    model.rewrites = [pruning := RowPruning(min_tokens=6, is_on=True), note_rows]
    judge_model(model, [each.logits for each in exact])
    runner = paged_runner(model, KVCache(model.config, 5, 5), tokens=19, requests=2)
    for what, chunks, is_on, last in [
        ("two prompts", [chunk(0, 0, 6), chunk(1, 0, 9)], True, [15, 2, 2, 2, 2]),
        ("a chunk that wants no logits", [chunk(0, 0, 6, samples=False)], True, [6, 0]),
        ("a pass of under min_tokens", [chunk(0, 0, 5)], True, [5, 5, 5, 5, 1]),
        ("a pass with is_on=False", [chunk(0, 0, 7)], False, [7, 7, 7, 7, 1]),
    ]:
        pruning.is_on = is_on
        to_host(runner.run(chunks))
        same(rows[4:], last, f"for {what}, the rows of the last layer's GEMMs and the head's")

    same(RowPruning(min_tokens=6).is_on, False, "a new pass's is_on")

    def attention(*_: object) -> None:
        """Stands for any step in which rows meet."""

    x, y, last, pruning.is_on = empty((8, 8)), empty((8, 8)), empty((1, 8)), True
    ops = [Op(attention, y, x), Op(embedding, last, y, empty(1, np.int32))]
    same(
        pruning(list(ops)),
        ops,
        "with an unknown op just before the pick, the list",
    )
