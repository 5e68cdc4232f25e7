"""Has llguidance's own threads make many guides' masks, while the caller goes on.

Each time that a Python thread takes the interpreter lock, the step loop stalls. So a whole group of
masks is one call, and all that needs Python is done beforehand, by the caller.
"""

import functools
import math
import os
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

THREADS = max(1, min(8, (os.cpu_count() or 1) - 2))


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4)


@functools.cache
def _library(threads: int, owner: int | None) -> Any:
    """A pool of llguidance's threads: one helper's own, or with no `owner` everyone's."""
    import llguidance  # A guide with no grammar has no need of it.

    return llguidance.LLExecutor(threads)


for _cached in (_helpers, _library):
    os.register_at_fork(after_in_child=_cached.cache_clear)  # A fork has none of those threads.


def start_masks(answers: dict[Any, list[int]]) -> Future[dict[Any, float]] | None:
    """Set each guide's `ahead`, if the mask for its answer takes any work.

    It uses their matchers, and so would wait for any earlier job that has one of these grammars.
    """
    guides = [
        guide
        for guide, answer in answers.items()
        if guide.grammar and answer and not guide.ahead and _follows(guide, answer)
    ]
    if not guides:
        return None
    masks = np.empty((len(guides), len(guides[0].grammar.first_mask)), np.uint8)
    matchers = [(guide.matcher, row) for row, guide in enumerate(guides)]
    is_serial = len({guide.grammar for guide in guides}) == 1  # More threads would only queue.

    def fill() -> dict[Any, float]:
        library = _library(1, threading.get_ident()) if is_serial else _library(THREADS, None)
        began = time.perf_counter()
        library.unsafe_compute_mask_ptr(matchers, masks.ctypes.data, masks.shape[1], len(masks))
        return _shares(guides, time.perf_counter() - began)

    # If Ctrl-C comes before a guide is told, that guide starts afresh, with another matcher.
    for guide in guides:
        guide.consumed = []
    job = _helpers().submit(fill)
    for guide, mask in zip(guides, masks, strict=True):
        guide.ahead, guide.consumed = (job, mask.data), answers[guide]
    return job


def _shares(guides: list[Any], seconds: float) -> dict[Any, float]:
    """What each mask took. Only different grammars run side by side, so the whole gives bounds.

    Between them a guide keeps its `peak`, lest a slow one pass for quick in quick company.
    """
    counts = Counter(guide.grammar for guide in guides)
    least = seconds / max(*counts.values(), math.ceil(len(guides) / THREADS))
    return {x: min(max(least, x.peak), seconds / counts[x.grammar]) for x in guides}


def _follows(guide: Any, answer: list[int]) -> bool:
    """After its EOS token, an answer's mask takes no time, and so fits any budget."""
    if not (is_valid := bool(guide.follow(answer))):
        guide.peak = 0.0
    return is_valid
