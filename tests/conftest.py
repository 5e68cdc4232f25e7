import contextlib
import signal
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests import tiny
from tests.devices import real_device
from tests.driving import TINY_OPTIONS
from tests.quantized import ARCHIVE
from tinyvllm import LLM
from tinyvllm.device import checked
from tinyvllm.loading.hub import DEFAULT_MODEL, find_model


def pytest_configure():
    # A background job ignores Ctrl-C, and would pass that on to the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    # The rebuild takes a third of the whole time. Started last, it would leave one core idle.
    items.sort(key=lambda item: item.path.name != "test_rebuild.py")


def pytest_runtest_setup(item):
    # The last test's fixtures may still have swapped the device, so ask which one was chosen.
    # With TINYVLLM_DEVICE=cuda and no GPU, that raises, and so nothing is skipped.
    if item.get_closest_marker("gpu") and real_device().name != "cuda":
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    """No test may touch a learner's progress, or depend on their choice of model."""
    monkeypatch.setenv("TINYVLLM_STATE", str(tmp_path / "state"))
    monkeypatch.delenv("TINYVLLM_MODEL", raising=False)
    return tmp_path / "state"


@pytest.fixture(scope="module", params=["plain", pytest.param("tuned", marks=pytest.mark.slow)])
def both_engines(request):
    """`tiny_llm` builds the engine of parts II and III, and then that of part IV."""
    with mock.patch.dict(TINY_OPTIONS, tuned=request.param == "tuned"):
        yield


@pytest.fixture(scope="session")
def references():
    return np.load(Path(__file__).with_name("references") / "values.npz")


@pytest.fixture(scope="session")
def real_folder():
    return find_model(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def real_llm(real_folder):
    return LLM(real_folder, num_gpu_blocks_override=128)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """It has a folder for each tiny model that tests/references/make_quantized.py made."""
    folder = tmp_path_factory.mktemp("published")
    with tarfile.open(ARCHIVE) as archive:
        for entry in filter(tarfile.TarInfo.isfile, archive):
            (folder / entry.name).parent.mkdir(exist_ok=True)
            (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    return folder


@pytest.fixture(params=["native", "checked"])
def both_modes(request):
    """Once on whichever device is present, and once on the checking emulator."""
    with checked() if request.param == "checked" else contextlib.nullcontext():
        yield
