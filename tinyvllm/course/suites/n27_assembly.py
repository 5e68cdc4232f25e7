"""Notebook 27: which parts the engine is built from, and their sizes."""

from typing import Any
from unittest import mock

import numpy as np

from tinyvllm.config import EngineConfig
from tinyvllm.course.experiments.memory import device_with
from tinyvllm.course.grading.comparing import case, require, same
from tinyvllm.course.suites.n26d_sizing import GB
from tinyvllm.course.suites.tiny_text import VOCAB, talking_model
from tinyvllm.device import current, to_host
from tinyvllm.engine.assembly import build_engine
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import RandomCheckpoint

SMALL: dict[str, Any] = {
    "max_model_len": 46,
    "max_num_seqs": 3,
    "max_num_batched_tokens": 13,
    "block_size": 4,
    "tuned": False,
}


def _built(**changes: Any) -> Any:
    with device_with(8 * GB, 8 * GB):
        return build_engine(talking_model(), EngineConfig(**SMALL | changes))


def check_assembly() -> None:
    _check_sizes()
    _check_weights()
    _check_parts()


def _check_sizes() -> None:
    for changes, requests, blocks, table in [
        ({}, 3, 36, 12),
        ({"max_num_seqs": 20, "num_gpu_blocks_override": 7}, 13, 7, 7),
    ]:
        with case(f"an engine built with {SMALL | changes}"):
            engine = _built(enforce_eager=True, **changes)
            scheduler, runner = engine.scheduler, engine.core.runner.forward_pass
            same(engine.max_model_len, 46, "the engine's max_model_len")
            same(scheduler.budget, 13, "the scheduler's token budget")
            same(scheduler.max_running, requests, "the most requests that run at once")
            for name, part in [("pool", scheduler.pool), ("cache", runner.backend.cache)]:
                sizes = part.num_blocks, part.block_size
                same(sizes, (blocks, 4), f"the {name}'s (num_blocks, block_size)")
            rows = len(runner.buffers.residual), len(runner.buffers.logits)
            same(rows, (13, requests), "the buffers' (rows for tokens, rows for logits)")
            # These inputs come out of the headroom, so they must not grow with the whole pool.
            entries = (len(runner.inputs) - 4 * 13 - 1) // requests - 2
            require(
                table <= entries <= 2 * table,
                f"The runner has room for block tables of {entries} KV blocks, and the longest "
                f"request has {table}.",
            )

    def seed_from(seed: int) -> int:
        return int(_built(enforce_eager=True, seed=seed).seeds.getrandbits(64))

    require(seed_from(1) != seed_from(2), "The option `seed` does not reach the engine.")


def _check_weights() -> None:
    folder, name = talking_model(), "model.embed_tokens.weight"
    for options, tensors in [
        ({}, Checkpoint(folder)[name]),
        ({"load_format": "dummy", "seed": 5}, RandomCheckpoint(read_config(folder), 5)[name]),
    ]:
        found = to_host(
            _built(enforce_eager=True, **options).core.runner.forward_pass.model.embedding
        )
        require(
            found.shape[0] == VOCAB and np.array_equal(found, tensors),
            f"With the options {options}, the model has other weights than they ask for.",
        )
    for skip in (False, True):
        engine = _built(enforce_eager=True, skip_tokenizer_init=skip)
        same(
            engine.tokenizer is None, skip, f"with skip_tokenizer_init={skip}, `tokenizer is None`"
        )


def _check_parts() -> None:
    device = current()
    plain = ["no rewrite", "PagedBackend", "cut_and_sample", "argmax"]
    fused = ["fuse", "TensorCoreBackend", "draw", "no greedy"]
    newer = max(80, device.sm)
    # The emulator can pass for a GPU, so that a laptop tries those branches too. The last two
    # entries are the longest step with a prompt that gets a graph, and whether steps overlap.
    cases: list[tuple[str, int, dict[str, Any], list[str], int | None, bool]] = [
        ("cpu", newer, {"tuned": None}, plain, 0, False),
        ("cpu", newer, {"tuned": True}, fused, 13, True),
        ("cpu", newer, {"tuned": True, "max_num_batched_tokens": 4000}, fused, 1536, True),
        ("cpu", 75, {"tuned": True}, ["fuse", "PagedBackend", *fused[2:]], 13, True),
        ("cuda", 80, {"tuned": None, "enforce_eager": True}, fused, None, False),
        ("cuda", device.sm, {"tuned": False}, plain, 0, False),
    ]
    for name, sm, options, parts, longest, overlap in cases:
        with (
            case(f"an engine built for {name} and sm_{sm}, with {options}"),
            mock.patch.multiple(device, name=name, sm=sm),
            mock.patch.object(device, "compile", wraps=device.compile) as compiling,
        ):
            core = _built(block_size=16, **options).core
            forward_pass, sampler, graphs, *_ = vars(core.runner).values()
            found = [
                _rewrites_of(core.runner, sm),
                type(getattr(forward_pass.backend, "inner", forward_pass.backend)).__name__,
                sampler.draw.__name__,
                sampler.greedy.__name__ if sampler.greedy else "no greedy",
            ]
            same(found, parts, "the list of its rewrites, its backend and its sampler's kernels")
            same(graphs and graphs.max_tokens, longest, "the most tokens in a prompt's graph")
            same(core.overlap, overlap, "`overlap`")
            warms_up = name == "cuda" and longest is not None
            same(bool(graphs and graphs.replays), warms_up, "whether graphs are ready")
            same(compiling.called, warms_up, "whether its kernels were compiled beforehand")

    with mock.patch("tinyvllm.loading.settings._tokenizers_eos", return_value=[7]):
        engine = _built(enforce_eager=True)
    found = [engine.core.eos_token_ids[-1:], engine.core.runner.sampler.eos_token_ids[-1:]]
    same(found, [(7,), (7,)], "the last end token that the loop and the sampler were given")
    for caching in (True, False):
        pool = _built(enforce_eager=True, enable_prefix_caching=caching).scheduler.pool
        same(pool.caching, caching, f"with enable_prefix_caching={caching}, the pool's `caching`")


def _rewrites_of(runner: Any, sm: int) -> str:
    """Notebook 25d's passes may stand in for `fuse`, where the card has what they need."""
    rewrites = list(runner.forward_pass.model.rewrites)
    if rewrites[1:] and rewrites[0] is getattr(runner, "pruning", None):
        shortest, longest = rewrites.pop(0).min_tokens, runner.graphs and runner.graphs.max_tokens
        require(shortest > (longest or 0), "Pruning allocates, so it must not run in a graph.")
    names = " and ".join(getattr(each, "__name__", type(each).__name__) for each in rewrites)
    return "fuse" if names == "fuse_skinny" and sm >= 80 else names or "no rewrite"
