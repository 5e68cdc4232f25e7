"""The checks that `%%promote` cells call. Each builds all that it judges by itself."""

import functools
from collections.abc import Callable

from tinyvllm.device import checked, current


def on_each_device(check: Callable[[], None]) -> Callable[[], None]:
    """Run a check on the checking emulator. Only if it passes is it safe to run on a GPU too."""

    @functools.wraps(check)
    def run() -> None:
        with checked():
            check()
        if current().name == "cuda":
            check()

    return run
