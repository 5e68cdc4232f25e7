"""`tinyvllm doctor` and `tinyvllm download`."""

import importlib.util
import os
import platform
import sys
from argparse import Namespace
from collections.abc import Callable

import numpy as np

from tinyvllm import __version__
from tinyvllm.course.hosted.colab import is_hosted
from tinyvllm.device import DeviceError, compile_cuda, current, empty, to_host
from tinyvllm.device.cache import cache_folder
from tinyvllm.device.cuda import matching
from tinyvllm.device.cuda.choosing import (
    FIRST_DRIVER,
    Gpus,
    driver_cuda_version,
    find_gpus,
    installed_cupys,
)
from tinyvllm.device.emulator.compiler import find_compiler
from tinyvllm.device.select import gpu_is_present
from tinyvllm.loading import hub


def download(arguments: Namespace) -> int:
    print(hub.find_model(arguments.model))
    return 0


def doctor(arguments: Namespace) -> int:
    print(f"tinyvllm {__version__}, Python {platform.python_version()}, {platform.system()}")
    examinations = {
        "driver": _driver,
        **_cuda_examinations(),
        "device": _device,
        "compiler": lambda: find_compiler().version,
        "kernels": _kernels,
        "model": lambda: _model(arguments.model or hub.chosen_model()),
        "notebooks": _notebooks,
    }
    problems = 0
    for name, examine in examinations.items():
        try:
            verdict, finding = "ok", examine()
        except (ValueError, RuntimeError) as error:
            verdict, finding, problems = "FIX", str(error), problems + 1
        print(f"{verdict:<4}{name:<10}{finding}")
    return 1 if problems else 0


def _driver() -> str:
    if not gpu_is_present():
        return "no NVIDIA GPU found, and the emulator needs none"
    version = driver_cuda_version()
    if version is None or version < (12, 0):
        raise DeviceError("Install an NVIDIA driver for CUDA 12 or later (release 525 or newer).")
    return f"NVIDIA, for CUDA up to {version[0]}.{version[1]}"


def _cuda_examinations() -> dict[str, Callable[[], str]]:
    gpus, cupys, wanted = find_gpus(), installed_cupys(), os.environ.get("TINYVLLM_DEVICE")
    is_needed = wanted == "cuda" if wanted else bool(gpus) or gpu_is_present()

    def examine(examination: Callable[[Gpus | None], str]) -> str:
        try:
            return examination(gpus)
        except DeviceError as error:
            if is_needed:
                raise
            return f"not used by the emulator. For a GPU: {error}"

    examinations: dict[str, Callable[[], str]] = {}
    if is_needed or cupys:
        examinations["CuPy"] = lambda: examine(matching.examine_cupy)
    if len(cupys) == 1 and cupys[0].major in FIRST_DRIVER:
        examinations["libraries"] = lambda: examine(matching.examine_libraries)
    return examinations


def _device() -> str:
    free, total = current().memory()
    return f"{current().description}, {free / 1e9:.1f} of {total / 1e9:.1f} GB free"


def _kernels() -> str:
    out = empty(32, np.int32)
    try:
        source = "__global__ void count(int* out) { out[threadIdx.x] = threadIdx.x; }"
        compile_cuda(source).count[1, 32](out)
    except DeviceError as error:
        raise DeviceError(f"A trial kernel did not run. {error}") from error
    if to_host(out).tolist() != list(range(32)):
        raise DeviceError(f"A trial kernel gave a wrong result. Delete {cache_folder()} and retry.")
    return "a trial kernel compiles and runs"


def _model(name: str) -> str:
    from tinyvllm.loading.opening import open_checkpoint
    from tinyvllm.loading.tokenizer import Tokenizer

    if (folder := hub.local_folder(name)) is None:
        raise hub.ModelError(f"{name} is not here yet. Run `tinyvllm download --model {name}`.")
    Tokenizer(folder)
    return f"{name}, {open_checkpoint(folder).config.layers} layers"


def _notebooks() -> str:
    if is_hosted() or "ipykernel" in sys.modules:
        return "one is running"
    if all(importlib.util.find_spec(name) for name in ("jupyterlab", "matplotlib", "nbclient")):
        return "JupyterLab is installed"
    return 'not set up; the engine needs none. For the course: `pip install -e ".[course]"`'
