"""Compiles CUDA source to machine code with NVRTC. This needs no GPU."""

import ctypes
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tinyvllm.device.cache import cached
from tinyvllm.device.cuda.libraries import load_library
from tinyvllm.device.errors import DeviceError
from tinyvllm.device.source import Source

_COMPILATION_FAILED = 6


def version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def compile_cubin(source: Source, kernels: Iterable[str], sm: int) -> tuple[Path, dict[str, str]]:
    """Return a cubin for compute capability `sm`, and each kernel's symbol in it."""
    # The emulator cannot tell a missing __device__, so NVRTC is told to overlook it too.
    options = [f"-arch=sm_{sm}", "-std=c++17", "-lineinfo", "-default-device"]

    def build(folder: Path) -> None:
        cubin, symbols = _compile(source, list(kernels), options)
        (folder / "kernel.cubin").write_bytes(cubin)
        (folder / "symbols.json").write_text(json.dumps(symbols))

    entry = cached(["nvrtc", str(version()), *options, source.text], build)
    return entry / "kernel.cubin", json.loads((entry / "symbols.json").read_text())


def _compile(source: Source, names: list[str], options: list[str]) -> tuple[bytes, dict[str, str]]:
    program = ctypes.c_void_p()
    text = source.text.encode()
    _call("nvrtcCreateProgram", ctypes.byref(program), text, b"source.cu", 0, None, None)
    try:
        for name in names:
            _call("nvrtcAddNameExpression", program, name.encode())
        flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        status = load_library("nvrtc").nvrtcCompileProgram(program, len(options), flags)
        if status != 0:
            log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status == _COMPILATION_FAILED:
                raise source.explain(log)
            raise DeviceError(
                f"NVRTC {'.'.join(map(str, version()))} cannot compile with {options[0]}: "
                f"{log.strip()} Install a CUDA release that knows this GPU."
            )
        symbols = {}
        for name in names:
            symbol = ctypes.c_char_p()
            _call("nvrtcGetLoweredName", program, name.encode(), ctypes.byref(symbol))
            symbols[name] = (symbol.value or b"").decode()
        return _fetch(program, "CUBIN"), symbols
    finally:
        _call("nvrtcDestroyProgram", ctypes.byref(program))


def _fetch(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    _call(f"nvrtcGet{what}", program, buffer)
    return buffer.raw


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(load_library("nvrtc"), function)(*arguments):
        raise DeviceError(f"{function} failed with NVRTC error {status}")
