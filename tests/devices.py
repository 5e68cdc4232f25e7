"""Changes this process's device for a while."""

import contextlib
from unittest import mock

from tinyvllm.device import current, select
from tinyvllm.device.emulator.backend import Emulator

_set_aside = []


@contextlib.contextmanager
def chosen(device):
    def choose(device):
        current.cache_clear()
        with mock.patch.object(select, "open_device", lambda: device):
            current()

    _set_aside.append(current())
    choose(device)
    try:
        yield
    finally:
        choose(_set_aside.pop())


def real_device():
    return _set_aside[0] if _set_aside else current()


def on_the_emulator():
    return contextlib.nullcontext() if current().name == "cpu" else chosen(Emulator())
