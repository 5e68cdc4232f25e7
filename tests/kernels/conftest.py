import contextlib

import pytest

from tinyvllm.device import checked


@pytest.fixture(params=["native", "checked"])
def both_modes(request):
    """Once on whichever device is present, and once on the checking emulator."""
    with checked() if request.param == "checked" else contextlib.nullcontext():
        yield
