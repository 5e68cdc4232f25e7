"""Builds and loads the emulator's runtime, and a shared library for each CUDA source."""

import bisect
import ctypes
import functools
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tinyvllm.device.cache import cached
from tinyvllm.device.emulator import abi
from tinyvllm.device.emulator.compiler import INSTALL_ADVICE, find_compiler
from tinyvllm.device.emulator.translate import add_line_table, to_cpp
from tinyvllm.device.errors import CompileError, DeviceError

if TYPE_CHECKING:
    from tinyvllm.device.kernel import Module

NATIVE = Path(__file__).with_name("native")
_APPLE = sys.platform == "darwin"
_COMMON = ["-std=c++17", "-fPIC", "-fno-strict-aliasing", "-fno-exceptions", "-fno-rtti"]
# The fortified longjmp refuses to leave a fiber's stack.
RUNTIME_FLAGS = [*_COMMON, "-O2", "-fvisibility=hidden", "-U_FORTIFY_SOURCE", "-pthread"]


@functools.cache
def load_runtime() -> ctypes.CDLL:
    compiler = find_compiler()
    files = sorted(NATIVE.iterdir())

    def build(folder: Path) -> None:
        sources = [str(file) for file in files if file.suffix == ".cpp"]
        arguments = [*RUNTIME_FLAGS, "-shared", *sources, "-o", "runtime.so", "-ldl"]
        if (log := compiler.run(arguments, folder)) is not None:
            raise DeviceError(f"The emulator did not compile. {INSTALL_ADVICE}\n{log}")

    texts = [file.read_text(encoding="utf-8") for file in files]
    entry = cached(["runtime", repr(compiler), *RUNTIME_FLAGS, *texts], build)
    # Global, so that kernels find its functions without being linked to any path.
    runtime = ctypes.CDLL(str(entry / "runtime.so"), mode=ctypes.RTLD_GLOBAL)
    runtime.emu_printed.restype = ctypes.c_void_p
    if runtime.emu_launch_bytes() != ctypes.sizeof(abi.Launch):
        raise DeviceError("The emulator's abi.py and native/runtime.h disagree")
    return runtime


def kernel_flags(checked: bool) -> list[str]:
    compiler = find_compiler()
    flags = [*_COMMON, "-g1", "-fno-math-errno", "-fwrapv", "-Werror=return-type"]
    if not checked:
        return [*flags, "-O3", "-fvisibility-inlines-hidden", "-fno-semantic-interposition"]
    # Any more optimization, and the accesses that the checker sees are no longer those written.
    flags += ["-O0" if compiler.is_clang else "-Og", "-fno-inline", "-fsanitize=thread"]
    if compiler.major >= 12:
        flags.append("-ftrivial-auto-var-init=pattern")  # A sum never set to zero goes wrong.
    return [*flags, "-fvisibility-inlines-hidden"]


class Library:
    """One CUDA source, compiled for the emulator."""

    def __init__(self, module: "Module", checked: bool) -> None:
        self.source = module.source
        compiler, flags = find_compiler(), kernel_flags(checked)
        shim = (NATIVE / "shim.h").read_text(encoding="utf-8")
        kernels = {name: kernel.parameters for name, kernel in module.kernels.items()}
        text = f'#line 1 "shim.h"\n{shim}\n{to_cpp(self.source.text, kernels)}'

        def build(folder: Path) -> None:
            (folder / "kernel.cpp").write_text(text, encoding="utf-8")
            if (log := compiler.run([*flags, "-S", "kernel.cpp"], folder)) is not None:
                raise self.source.explain(log)
            listing = folder / "kernel.s"
            assembly, places = add_line_table(listing.read_text(encoding="utf-8"), checked, _APPLE)
            listing.write_text(assembly, encoding="utf-8")
            link = ["-shared", "kernel.s", "-o", "kernel.so"]
            link += ["-undefined", "dynamic_lookup"] if _APPLE else []
            if (log := compiler.run(link, folder)) is not None:
                raise self.source.explain(log)
            listing.unlink()
            (folder / "lines.json").write_text(json.dumps(places))

        load_runtime()
        # The rewrite of the assembly shapes the result as much as the flags do.
        rewriter = Path(__file__).with_name("translate.py").read_text(encoding="utf-8")
        self._entry = cached(["kernel", repr(compiler), *flags, rewriter, text], build)
        try:
            self._library = ctypes.CDLL(str(self._entry / "kernel.so"))
        except OSError as error:
            reason = str(error).rpartition("kernel.so: ")[2]
            raise CompileError(f"The kernel compiled but cannot be loaded: {reason}") from None
        self.entries = {
            name: ctypes.cast(self._library[f"emu_entry_{name}"], ctypes.c_void_p).value
            for name in kernels
        }

    @functools.cached_property
    def _lines(self) -> list[tuple[int, str, int]]:
        places = json.loads((self._entry / "lines.json").read_text())
        addresses = (ctypes.c_uint64 * len(places)).in_dll(self._library, "emu_lines")
        rows = [(address, *place) for address, place in zip(addresses, places, strict=True)]
        return sorted(rows, key=lambda row: row[0])

    def places(self, site: int) -> list[tuple[str, int]]:
        """The file and line of a site of the latest launch, then of each call that led there.

        Lines of the shim and the prelude are left out: the reader did not write them.
        """
        found = []
        for address in abi.Sites.in_dll(load_runtime(), "emu_sites")[site] if site else []:
            index = bisect.bisect_left(self._lines, address, key=lambda row: row[0]) - 1
            if index >= 0 and address < self._lines[-1][0] + 256:
                _, file, line = self._lines[index]
                if file in self.source.files:
                    found.append((file, line))
        return found


def library_for(module: "Module", checked: bool) -> Library:
    key = "checked" if checked else "fast"
    if key not in module.binaries:
        module.binaries[key] = Library(module, checked)
    library: Library = module.binaries[key]
    return library
