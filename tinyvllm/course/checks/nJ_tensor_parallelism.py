"""Appendix J: tensor parallelism."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import Mistake, case, compare, require
from tinyvllm.device import HostArray

Collective = Callable[[HostArray], HostArray]


class _LeftWaiting(Mistake):
    pass


def _on_ranks(size: int, work: Callable[[int, Collective], Any]) -> tuple[list[Any], int]:
    """Each rank's result from `work(rank, all_gather)`, and the most numbers that one sent."""
    mail = [[SimpleQueue[HostArray | None]() for _ in range(size)] for _ in range(size)]
    sent = [0] * size

    def one(rank: int) -> Any:
        def all_gather(array: HostArray) -> HostArray:
            own = np.array(array, float)
            sent[rank] += own.size
            for box in mail[rank]:
                box.put(own)
            parts = []
            for boxes in mail:
                if (part := boxes[rank].get()) is None:
                    raise _LeftWaiting(
                        f"Rank {rank} waits in a collective that another rank never calls. On GPUs "
                        "that is a hang. Every rank must make the same calls."
                    )
                parts.append(part)
            return np.stack(parts)

        try:
            return work(rank, all_gather)
        finally:
            for box in mail[rank]:
                box.put(None)

    with ThreadPoolExecutor(size) as threads:
        ranks = [threads.submit(one, rank) for rank in range(size)]
    if errors := [error for each in ranks if (error := each.exception())]:
        raise min(errors, key=lambda error: isinstance(error, _LeftWaiting))
    return [each.result() for each in ranks], max(sent)


def _mlp(x: HostArray, gate_up: HostArray, down: HostArray, bias: HostArray) -> HostArray:
    gate, up = np.split(x @ gate_up.T, 2, axis=1)
    return np.asarray(gate / (1 + np.exp(-gate)) * up @ down.T + bias)


def check_cut_mlp(cut_mlp: Callable[..., Any]) -> None:
    random = np.random.default_rng(0)
    for width, size in [(8, 2), (12, 4), (11, 3)]:
        x, *whole = (random.normal(size=s) for s in [(3, 5), (2 * width, 5), (5, width), (5,)])
        with case(f"a width of {width} on {size} ranks"):
            shards = [cut_mlp(*(each.copy() for each in whole), r, size) for r in range(size)]
            for rank, shard in enumerate(shards):
                require(
                    isinstance(shard, tuple | list) and len(shard) == 3,
                    "Return three arrays: the rank's gate_up, down and bias.",
                )
                shapes = [np.shape(each) for each in shard]
                own = shapes[1][-1] if shapes[1] else 0
                if np.isscalar(shard[2]):  # A bias of 0 will do.
                    shapes[2] = (5,)
                require(
                    shapes == [(2 * own, 5), (5, own), (5,)],
                    f"Rank {rank}'s shapes are {shapes}. An MLP of some width w has (2 * w, 5), "
                    "(5, w) and (5,): every rank has all of the outputs.",
                )
                require(
                    own <= math.ceil(width / size),
                    f"Rank {rank} has {own} of the width of {width}, which is more than its share.",
                )
            total = sum(np.shape(down)[1] for _, down, _ in shards)
            require(total == width, f"The ranks' widths add up to {total}, and not to {width}.")
            wanted, (gate_up, down, bias) = _mlp(x, *whole), whole
            mistakes = {
                "The all-reduce adds the bias once for each rank.": wanted + (size - 1) * bias,
                "No rank adds the bias.": wanted - bias,
                "A rank's gates must come before its ups.": _mlp(
                    x, np.roll(gate_up, width, axis=0), down, bias
                ),
            }
            if width % size == 0:
                runs = zip(np.split(gate_up, size), np.split(down, size, axis=1), strict=True)
                mistakes[
                    "One run of gate_up's rows gives rank 0 only gates. A rank needs its gates, "
                    "and the ups that go with them."
                ] = np.sum([_mlp(x, *each, bias / size) for each in runs], axis=0)
            found = sum(_mlp(x, *shard) for shard in shards)
            compare(found, wanted, "the ranks' results added up", relative=1e-6, mistakes=mistakes)


def _update(
    x: HostArray, w: dict[str, HostArray], norm_groups: int = 1, times: int = 1
) -> HostArray:
    """Each head's term of the result, with the queries normed in so many separate groups."""
    q, k, v = (x @ w[name].T for name in "qkv")
    q = q.reshape(len(x), norm_groups, -1)
    q = q / np.sqrt(times * (q**2).mean(axis=2, keepdims=True))
    q, k, v = (each.reshape(len(x), -1, 4) for each in (q, k, v))
    scores = np.exp(np.einsum("thd,shd->hts", q, k) / 2) * np.tri(len(x))
    mixed = np.einsum("hts,shd->thd", scores / scores.sum(axis=2, keepdims=True), v)
    return np.asarray(np.einsum("thd,ohd->hto", mixed, w["output"].reshape(x.shape[1], -1, 4)))


def check_attention_block(attention_block: Callable[..., HostArray]) -> None:
    for heads, size in [(2, 1), (4, 2), (6, 3)]:
        with case(f"{heads} heads on {size} rank{'s' * (size > 1)}"):
            _check_block(attention_block, heads, size)


def _check_block(attention_block: Callable[..., HostArray], heads: int, size: int) -> None:
    random = np.random.default_rng(size)
    x = random.normal(size=(3, 7))
    w = {name: random.normal(size=(4 * heads, 7)) / 3 for name in "qkv"}
    w["output"] = random.normal(size=(7, 4 * heads))

    def one(rank: int, all_gather: Collective) -> HostArray:
        hidden = np.where(np.arange(4 * heads) * size // (4 * heads) == rank, 0, np.nan)
        own = {name: w[name] + (hidden if name == "output" else hidden[:, None]) for name in w}
        return attention_block(x.copy(), own, rank, size, lambda a: all_gather(a).sum(axis=0))

    results, sent = _on_ranks(size, one)
    right, apart = _update(x, w), _update(x, w, size)
    summed = x + _update(x, w, times=size).sum(0)
    for rank, found in enumerate(results):
        require(
            not np.isnan(np.asarray(found, float)).any(),
            f"Rank {rank} gives NaN, so it has used weights of another rank's heads.",
        )
        alone = (
            "The rank has only its own heads' term of the update: a partial sum. (This "
            "`all_reduce` returns the sum, and leaves its argument as it was.)"
        )
        mistakes = {
            alone: x + np.split(right, size)[rank].sum(0),
            f"{alone} ": x + np.split(apart, size)[rank].sum(0),
            "The ranks agree now, but each divides its queries by a different number. What is "
            "the mean taken over?": x + apart.sum(0),
            "The all-reduce gives the sum of the ranks' means, and you need their mean.": summed,
            "Every rank has the whole of x, so the all-reduce counts it once for each. Add it "
            "afterwards.": size * x + right.sum(0),
            "That is the update alone. Add x.": right.sum(0),
            "The ranks' terms make the update when they are added. Do not take their mean.": x
            + right.sum(0) / size,
        }
        compare(found, x + right.sum(0), f"rank {rank}", relative=1e-6, mistakes=mistakes)
    require(
        sent <= x.size + len(x),
        f"A rank sends {sent} numbers. The update's {x.size}, and one for each token, are enough.",
    )


def check_best_token(best_token: Callable[..., Any]) -> None:
    random = np.random.default_rng(0)
    for size, width, offset in [(2, 40, 0), (3, 50, 0), (4, 30, 2000)]:
        logits = 2 * random.normal(size=(5, size * width)) + offset
        logits[0, [width - 1, width]] = offset + 9  # A tie, across ranks.
        logits[1, -1] = offset + 9
        logits[2] -= offset  # One maximum will not do for all the tokens.
        with case(f"{size} ranks of {width} ids each, and logits up to {logits.max():.0f}"):
            _check_best(best_token, logits, size)


def _check_best(best_token: Callable[..., Any], logits: HostArray, size: int) -> None:
    shards, ids = np.split(logits, size, axis=1), logits.argmax(axis=1)
    results, sent = _on_ranks(size, lambda r, gather: best_token(shards[r].copy(), gather))
    require(
        sent <= 4 * len(logits),
        f"A rank sends {sent / len(logits):g} numbers for each token. The target is at most 4.",
    )

    def logprob(among: HostArray) -> HostArray:
        return np.asarray(-np.log(np.exp(among - among.max(axis=-1, keepdims=True)).sum(axis=-1)))

    within = logprob(np.array(shards))
    wrong_ids = {
        "That is the place in a shard, and not the id.": ids % shards[0].shape[1],
        "Of ids that tie, take the lowest.": logits.shape[1] - 1 - logits[:, ::-1].argmax(axis=1),
    }
    for rank, result in enumerate(results):
        require(
            isinstance(result, tuple | list) and len(result) == 2,
            "Return two arrays: the ids, and their logprobs.",
        )
        compare(result[0], ids, f"rank {rank}'s ids", relative=0, mistakes=wrong_ids)
        require(
            np.isfinite(result[1]).all(),
            "A logprob is not finite. Subtract each token's own maximum before exp.",
        )
        unscaled = "Each rank's sum is relative to its own maximum. Rescale them to a common one."
        wanted = logprob(logits)
        mistakes = {
            unscaled: -np.log(np.exp(-within).sum(axis=0)),
            "The sign is wrong. The best id's probability is 1 over the sum.": -wanted,
            "That is the probability. Take its logarithm.": np.exp(wanted),
            "That is the logit. A logprob also needs the softmax's total.": logits.max(axis=1),
        }
        compare(result[1], wanted, f"rank {rank}'s logprobs", relative=1e-6, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Cut another kind of MLP", check_cut_mlp),
    "debug": Exercise("Split a layer, and find the missing all-reduce", check_attention_block),
    "transfer": Exercise("Choose a token without gathering the logits", check_best_token),
}
