"""Sends `tinyvllm serve` 10,000 requests, with disconnects, slow readers and bad bodies.

python -m benchmarks.soak

The model is tiny, and its KV cache small enough for preemption. After each thousand, every KV block
must be free. After the first three thousand, neither process may grow by more than 2 MB.
"""

import random
import string
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.server.conftest import Served, write_talking_model
from tests.server.stressing import serving, soak
from tinyvllm.engine.prefix_cache import chained_hash

FLAGS = "--num-gpu-blocks-override 20 --block-size 4 --max-num-seqs 6 --max-queue 6"


def fill_what_has_a_limit(served: Served) -> None:
    """The cache of block hashes takes 2.5 MB when full, and each reader thread 2 MB."""

    def ask(_: int) -> int:
        prompt = "".join(random.choices(string.ascii_letters, k=64))  # 16 blocks.
        return served.ask({"prompt": prompt, "max_tokens": 1})[0]

    enough = chained_hash.cache_parameters()["maxsize"] // 16
    with ThreadPoolExecutor(8) as pool:
        statuses = Counter(pool.map(ask, range(2 * enough)))
    assert statuses[200] >= enough, statuses


def main(folder: Path) -> None:
    write_talking_model(folder)
    outcomes, sizes = Counter(), []
    with serving(folder, *FLAGS.split()) as (served, front_end, engine):
        threading.Thread(target=sys.stderr.writelines, args=[front_end.stderr], daemon=True).start()
        processes = psutil.Process(front_end.pid), engine
        fill_what_has_a_limit(served)
        print("requests  front end, MB  engine, MB  open files")
        for first in range(0, 10_000, 1000):
            outcomes += soak(served, range(first, first + 1000))
            sizes.append([each.memory_info().rss / 1e6 for each in processes])
            files = sum(each.num_fds() for each in processes)
            print(f"{first + 1000:>8,}{sizes[-1][0]:>15.1f}{sizes[-1][1]:>12.1f}{files:>12}")
        print(dict(outcomes), f"{served.metric('num_preemptions_total'):,.0f} preemptions")
    assert all(last - early < 2 for early, last in zip(sizes[2], sizes[-1], strict=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
