"""Appendix Ib: grouping by expert."""

import contextlib
import re
from collections.abc import Callable, Iterator

import numpy as np

from tinyvllm.course.checks.nI_mixture_of_experts import if_places_collide
from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import case, compare, require, same
from tinyvllm.course.references.experts import products
from tinyvllm.device import HostArray, Kernel, KernelError, to_device, to_host

STALE = 9999


@contextlib.contextmanager
def _if_counters_race() -> Iterator[None]:
    try:
        yield
    except KernelError as error:
        lines = set(re.findall(r", line \d+: (.*)", str(error)))
        is_update = len(lines) == 1 and re.search(r"\](\+\+| \+=)", lines.pop())
        if "a race in shared memory" in str(error) and is_update:
            error.add_note("No barrier will help: threads that share a counter need `atomicAdd`.")
        raise


def check_pad_groups(pad_groups: Kernel) -> None:
    many = np.random.default_rng(0).integers(0, 32, 150)
    for chosen in map(np.array, ([2, 0, 2, 2, 3, 2, 2], [1] * 8, many, [31])):
        runs = [np.flatnonzero(chosen == expert).tolist() for expert in range(32)]
        most = (len(chosen) + 3 * min(32, len(chosen))) // 4
        owners = [expert for expert, run in enumerate(runs) for _ in run[::4]]
        with case(f"{len(chosen)} assignments, whose experts begin {chosen[:8].tolist()}"):
            arrays = [to_device(np.full(size, STALE), np.int32) for size in (4 * most, most)]
            advice = "A run takes its count / 4 tiles, rounded up, of 4 places each."
            with if_places_collide(advice), _if_counters_race():
                pad_groups[1, 32](*arrays, to_device(chosen, np.int32), len(chosen), most)
            padded, found = (to_host(each).tolist() for each in arrays)
            require(
                STALE not in padded + found,
                "Some numbers are still the last layer's. Whatever is unused must be set to -1.",
            )
            same(found, owners + [-1] * (most - len(owners)), "`owners`")
            require(
                [x for x in padded if x >= 0] != sorted(chosen),
                "`padded` holds experts. It should hold the assignments' numbers.",
            )
            require(
                len(chosen) <= 32 or max(padded) != 31,
                "Only 32 assignments have a place. There can be more of them than threads.",
            )
            for expert, run in enumerate(runs):
                own, padded = padded[: len(run)], padded[len(run) :]
                require(
                    sorted(own) == run,
                    f"Expert {expert}'s run has {own}, and should have {run} in some order. It "
                    "begins where the lower experts' runs end, once they have been padded.",
                )
                spare, padded = padded[: -len(run) % 4], padded[-len(run) % 4 :]
                same(spare, [-1] * len(spare), f"the padding after expert {expert}'s run")
            same(padded, [-1] * len(padded), "the end of `padded`")


def check_tile_products(tile_products: Callable[..., HostArray]) -> None:
    random = np.random.default_rng(0)
    for tokens, top_k in [(9, 1), (7, 2), (5, 3)]:
        chosen = random.random((tokens, 4)).argsort()[:, :top_k]
        x, matrices = random.normal(size=(tokens, 3)), random.normal(size=(4, 5, 3))
        order, counts = np.argsort(chosen, axis=None), np.bincount(chosen.ravel())
        tiles = [
            (expert, int(counts[:expert].sum()) + done, min(4, count - done))
            for expert, count in enumerate(counts.tolist())
            for done in range(0, count, 4)
        ][::-1]
        wanted = products(x, matrices, chosen)
        overrun, cut_short = wanted.copy(), np.zeros_like(wanted)
        for expert, first, count in tiles:
            cut_short[order[first:count]] = wanted[order[first:count]]
            own = order[first : first + 4]
            overrun[own] = x[own // top_k] @ matrices[expert].T
        unscattered = wanted[order]
        misread = products(np.tile(x, (top_k, 1)), matrices, chosen)
        by_choice = products(np.tile(x[:top_k], (tokens, 1)), matrices, chosen)
        mistakes = {
            "A tile that is not full has gone on into the next expert's assignments.": overrun,
            "A slice takes an end, and a tile has a count. It ends at first + count.": cut_short,
            "The remainder is the choice. The token is the quotient.": by_choice,
            "A token's assignments are neighbours, numbered token * top_k + choice.": misread,
            "The rows are in sorted order. Each belongs in its assignment's row.": unscattered,
        }
        with case(f"{tokens} tokens, {top_k=}, and the last tile first"):
            found = tile_products(x, matrices, order, tiles, top_k)
            compare(found, wanted, relative=1e-6, mistakes=mistakes)


def check_place(place: Callable[[HostArray, int], HostArray]) -> None:
    for experts, cards in [(128, 8), (64, 4), (60, 5)]:
        loads = np.random.default_rng(experts).lognormal(6, 0.8, experts).astype(int)
        with case(f"{experts} experts on {cards} cards"):
            homes = np.asarray(place(loads.copy(), cards))
            require(
                homes.shape == loads.shape and np.isin(homes, range(cards)).all(),
                f"Return a list or an array of {experts} numbers: each expert's card, from 0 to "
                f"{cards - 1}.",
            )
            held = np.bincount(homes := homes.astype(int), minlength=cards)
            require(
                (held == experts // cards).all(),
                f"The cards hold {held.tolist()} experts. Each has room for {experts // cards}.",
            )
            excess = np.bincount(homes, loads).max() * cards / loads.sum() - 1
            require(
                excess <= 0.03,
                f"The busiest card has {excess:.1%} more than the mean. The target is 3%.",
            )


EXERCISES = {
    "rebuild": Exercise("Rebuild the grouping, with padding", check_pad_groups),
    "debug": Exercise("Mend the tiles", check_tile_products),
    "transfer": Exercise("Share the experts among cards", check_place),
}
