"""Finds NVIDIA's libraries and headers, whether pip, conda or a CUDA Toolkit installed them."""

import ctypes
import functools

from tinyvllm.device.errors import DeviceError

INSTALL_ADVICE = (
    'Run `pip install ".[cuda12]"` in the tinyvllm checkout (".[cuda13]" for CUDA 13), '
    "or set TINYVLLM_DEVICE=cpu to use the emulator."
)


@functools.cache
def load_library(name: str) -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(f"NVIDIA's {name} library was not found. {INSTALL_ADVICE}") from error


@functools.cache
def header_folders() -> list[str]:
    """Where cuda_fp16.h and its kin are, and the C++ library that cooperative groups need."""
    from cuda.pathfinder import find_nvidia_header_directory

    folders = [find_nvidia_header_directory(name) for name in ("cudart", "cccl")]
    if folders[0] is None:
        raise DeviceError(f"NVIDIA's headers were not found. {INSTALL_ADVICE}")
    return [folder for folder in folders if folder]
