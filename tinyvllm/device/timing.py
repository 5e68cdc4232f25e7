"""Times work on the device."""

import statistics
import time
from collections.abc import Callable

from tinyvllm.device import graphs
from tinyvllm.device.select import current


def seconds(work: Callable[[], object], repeats: int = 20) -> float:
    """The device's time for the launches that `work` makes, with Python's own time left out.

    It runs once to warm up. Then `repeats` copies are recorded as one graph, and the median of
    five replays is divided among them. Arrays that fit in the L2 cache will stay there.
    """
    device = current()
    work()
    # It may allocate: the run above has left that memory in the pool, and the graph is short-lived.
    replay = graphs.record(lambda: [work() for _ in range(repeats)], (graphs.COPY,))
    times = []
    for _ in range(5):
        device.synchronize()
        start = time.perf_counter()
        replay()
        device.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / repeats
