"""The host C++ compiler."""

import functools
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tinyvllm.device.errors import DeviceError

INSTALL_ADVICE = (
    "Install g++ 11 or later (`sudo apt install g++`; on macOS, `xcode-select --install`; on "
    "Windows, work inside WSL), or set CXX to your compiler."
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str  # The first line of --version.
    major: int
    target: str

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version

    def run(self, arguments: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
        return _run([*self.command, *arguments], folder)


@functools.cache
def find_compiler() -> Compiler:
    chosen = os.environ.get("CXX")
    candidates = [shlex.split(chosen)] if chosen else [["g++"], ["clang++"], ["c++"]]
    for command in candidates:
        if shutil.which(command[0]):
            version, number, target = (
                _run([*command, flag]).stdout.partition("\n")[0]
                for flag in ("--version", "-dumpversion", "-dumpmachine")
            )
            major = number.partition(".")[0]
            if not major.isdigit() or int(major) < 11:
                raise DeviceError(
                    f"The emulator cannot use {version or command[0]}. {INSTALL_ADVICE}"
                )
            return Compiler(tuple(command), version, int(major), target)
    missing = f"CXX is {chosen!r}, which was not found" if chosen else "none was found"
    raise DeviceError(f"The emulator needs a C++ compiler, and {missing}. {INSTALL_ADVICE}")


def _run(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"LC_ALL": "C"},  # Errors are parsed, so they must be in English.
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
