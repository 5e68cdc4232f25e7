"""Replays a decode step's hundreds of launches as one."""

import math
from collections.abc import Callable

from tinyvllm.device import capture
from tinyvllm.kernels import loader


def graph_size(tokens: int) -> int:
    """A graph is fixed in size, so batches are padded up to one of 1, 2, 4, 8, 16, 24, 32..."""
    return 1 << (tokens - 1).bit_length() if tokens < 8 else 8 * math.ceil(tokens / 8)


class Graphs:
    def __init__(self) -> None:
        self.replays: dict[tuple[int, int], Callable[[], None]] = {}

    def run(self, size: int, work: Callable[[], object]) -> None:
        """Do `work`, which must make the same launches on the same arrays for the same size."""
        key = (size, loader.revision())  # A kernel that has been promoted since needs new graphs.
        if key in self.replays:
            self.replays[key]()
        else:
            work()  # This also compiles the kernels, which cannot happen during a capture.
            self.replays[key] = capture(work)
