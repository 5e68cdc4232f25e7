"""Times work on the device."""

import statistics
import time
from collections.abc import Callable

from tinyvllm.device.select import current


def seconds(work: Callable[[], object], repeats: int = 20) -> float:
    """The device's time for the launches that `work` makes, with Python's own time left out.

    It runs once to warm up. Then `repeats` copies are recorded as one graph, and the median of
    five replays is divided among them. Arrays that fit in the L2 cache will stay there.
    """
    device = current()
    work()
    replay = device.capture(lambda: [work() for _ in range(repeats)])
    times = []
    for _ in range(5):
        device.synchronize()
        start = time.perf_counter()
        replay()
        device.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / repeats
