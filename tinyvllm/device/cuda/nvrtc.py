"""Compiles CUDA source to machine code with NVRTC. This needs no GPU."""

import ctypes
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tinyvllm.device import describing
from tinyvllm.device.cache import cached
from tinyvllm.device.cuda.libraries import header_folders, load_library
from tinyvllm.device.diagnostics import explain
from tinyvllm.device.errors import DeviceError
from tinyvllm.device.source import Source

_COMPILATION_FAILED = 6
_STORE_TO_CONSTANT = re.compile(r"^warning: (.*\(\d+\)): Warning: Cannot .* constant memory", re.M)


def version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def targets() -> list[int]:
    """The compute capabilities, times ten, that this NVRTC can compile for."""
    count = ctypes.c_int()
    _call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
    _call("nvrtcGetSupportedArchs", sms := (ctypes.c_int * count.value)())
    return list(sms)


def compile_cubin(source: Source, kernels: Iterable[str], sm: int) -> tuple[Path, dict[str, str]]:
    """Return a cubin for compute capability `sm`, and each kernel's and variable's symbol."""
    # The emulator cannot tell a missing __device__, so NVRTC is told to overlook it too.
    options = [f"-arch={_target(source, sm)}", "-std=c++17", "-lineinfo", "-default-device"]
    options += ["--no-cache"] * (version() >= (12, 9))  # Its own cache forgets the warnings.
    options += [f"-I{folder}" for folder in header_folders()] if source.nvidia_headers else []
    wanted = describing.entries(source, kernels)
    text = describing.questions(source, wanted)

    def build(folder: Path) -> None:
        names = [f"TINYVLLM_ADDRESS_{index}" for index in range(len(wanted))]
        names += [f"&tinyvllm::spelled<tinyvllm_facts_{index}>" for index in range(len(wanted))]
        cubin, lowered = _compile(source, text, names, options)
        facts = [_numbers_in(each) for each in lowered[len(wanted) :]]
        symbols = {x.name: y for x, y, z in zip(wanted, lowered, facts, strict=False) if z != [0]}
        (folder / "kernel.cubin").write_bytes(cubin)
        (folder / "symbols.json").write_text(json.dumps(symbols))
        (folder / "facts.json").write_text(json.dumps(facts))

    entry = cached(["nvrtc", str(version()), *options, text], build)
    return entry / "kernel.cubin", json.loads((entry / "symbols.json").read_text())


def _target(source: Source, sm: int) -> str:
    """Code for sm_90a may use what only Hopper has, and runs on no later card."""
    if not source.needs_hopper:
        return f"sm_{sm}"
    if sm != 90:
        raise DeviceError(
            f"This source uses wgmma or setmaxnreg, which only sm_90 has, and the GPU is sm_{sm}. "
            "Set TINYVLLM_DEVICE=cpu to run it on the emulator."
        )
    return "sm_90a"


def facts_of(cubin: Path) -> list[list[int]]:
    """What the compiler said of each entry of that cubin."""
    return list(json.loads(cubin.with_name("facts.json").read_text()))


def _numbers_in(mangled: str) -> list[int]:
    return [int(digits.replace("n", "-")) for digits in re.findall(r"Lx(n?\d+)E", mangled)]


def _compile(
    source: Source, text: str, names: list[str], options: list[str]
) -> tuple[bytes, list[str]]:
    program = ctypes.c_void_p()
    _call("nvrtcCreateProgram", ctypes.byref(program), text.encode(), b"source.cu", 0, None, None)
    try:
        for name in names:
            _call("nvrtcAddNameExpression", program, name.encode())
        flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        status = load_library("nvrtc").nvrtcCompileProgram(program, len(options), flags)
        log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if stores := _STORE_TO_CONSTANT.findall(log):  # Only a warning, and then a crash.
            raise explain(
                source, "".join(f"{x}: error: Cannot store to constant memory\n" for x in stores)
            )
        if status != 0:
            if status == _COMPILATION_FAILED:
                raise explain(source, log)
            raise DeviceError(
                f"NVRTC {'.'.join(map(str, version()))} cannot compile with {options[0]}: "
                f"{log.strip()} `tinyvllm doctor` names a CUDA release that knows this GPU."
            )
        symbols = []
        for name in names:
            symbol = ctypes.c_char_p()
            _call("nvrtcGetLoweredName", program, name.encode(), ctypes.byref(symbol))
            symbols.append((symbol.value or b"").decode())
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
