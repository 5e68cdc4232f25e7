"""Notebook 25d: two more passes."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import case, compare, require, same
from tinyvllm.device import HostArray

# Ops as "out=inputs", the names that are wanted, the ops that matter, and what the case is about.
_PROGRAMS = [
    ("a=x b=x c=a", "c", [0, 2], "an op that nobody reads"),
    ("a=x b=a c=b d=x", "d", [3], "ops that only feed a dead one"),
    ("a=x a=y b=a", "b", [1, 2], "a result that is overwritten before it is read"),
    ("a=x a=ay b=a", "b", [0, 1, 2], "an op that reads what it overwrites"),
    ("a=x b=a a=y c=x", "ab", [0, 1, 2], "two wanted names"),
    ("a=x b=a a=x", "a", [2], "the same op twice"),
    ("a=x", "", [], "nothing wanted"),
]


def check_drop_dead(drop_dead: Callable[..., Any]) -> None:
    for text, names, kept, what in _PROGRAMS:
        ops, wanted = [(each[0], tuple(each[2:])) for each in text.split()], set(names)
        with case(f"{what}: {ops}, and {wanted or '{}'}"):
            right = [ops[index] for index in kept]
            mistakes = {"Those are the right ops, but backwards.": right[::-1]}
            same(drop_dead(list(ops), wanted), right, "the list", mistakes)
            require(wanted == set(names), "The caller's set has been changed. Work on a copy.")


def check_run_and_pick(run_and_pick: Callable[..., Any]) -> None:
    def step(kind: str, seen: list[int], x: HostArray) -> HostArray:
        seen.append(len(x))
        return np.asarray(np.cumsum(x, axis=0) if kind == "a" else np.sin(x) + 1)

    x, rows = np.random.default_rng(0).standard_normal((6, 3)), [2, 5]
    for kinds, whole in [("rar", 2), ("rararr", 4), ("rr", 0), ("ra", 2)]:
        seen: list[int] = []
        wanted = x
        for kind in kinds:
            wanted = step(kind, [], wanted)
        with case(f"the steps {kinds!r}, where r is row-wise and a is attention"):
            steps = [(partial(step, kind, seen), kind == "r") for kind in kinds]
            compare(run_and_pick(steps, x, rows), wanted[rows], relative=1e-9)
            counts = [6] * whole + [2] * (len(kinds) - whole)
            same(seen, counts, "the numbers are right, but the list of rows given to each step")


def check_share_saved(share_saved: Callable[..., Any]) -> None:
    def share(c: Any, tokens: int, matrices: int = 3, is_causal: bool = True) -> float:
        cache = 4 * c.hidden_size * c.kv_heads * c.head_dim
        rest = 2 * c.hidden_size * (2 * c.heads * c.head_dim + matrices * c.intermediate_size)
        keys = np.arange(1, tokens + 1) if is_causal else np.full(tokens, tokens)
        by_row = rest + 4 * c.heads * c.head_dim * keys
        return float(by_row[:-1].sum() / (c.layers * (by_row.sum() + cache * tokens)))

    names = ["layers", "hidden_size", "intermediate_size", "heads", "kv_heads", "head_dim"]
    for sizes, tokens in [((16, 2048, 8192, 32, 8, 64), 8192), ((3, 96, 200, 4, 2, 128), 7)]:
        config = SimpleNamespace(**dict(zip(names, sizes, strict=True)))
        mistakes = {
            "A gated MLP has three matrices.": share(config, tokens, matrices=2),
            "A query sees only the keys up to its own.": share(config, tokens, is_causal=False),
            "That is a share of one layer, and not of all.": share(config, tokens) * config.layers,
        }
        found, what = share_saved(config, tokens), f"{vars(config)} and {tokens:,} tokens"
        compare(found, share(config, tokens), what, relative=1e-9, absolute=0, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild dead-code elimination", check_drop_dead),
    "debug": Exercise("Mend the early pick", check_run_and_pick),
    "transfer": Exercise("How much more is there to prune?", check_share_saved),
}
