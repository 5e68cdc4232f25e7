"""The emulator's own code: its layers, and its second compiler."""

import re
import shutil
import subprocess

import pytest

from tests.driving import python
from tinyvllm.device.emulator.build import NATIVE
from tinyvllm.device.emulator.compiler import find_compiler


@pytest.mark.slow
@pytest.mark.parametrize("part", sorted(file.name for file in NATIVE.glob("*.h")))
def test_a_part_calls_only_the_parts_that_it_includes(part, tmp_path):
    """It links by itself, so it declares nothing of a part above it. And those form no circle."""
    flags = ["-std=c++17", "-fPIC", "-shared", "-Wl,--no-undefined", "-x", "c++", "-w"]
    command = [*find_compiler().command, *flags, NATIVE / part, "-o", tmp_path / "part.so", "-ldl"]
    subprocess.run(command, check=True)
    below, waiting = set(), [part]
    while waiting:
        found = set(re.findall(r'#include "(.*)"', (NATIVE / waiting.pop()).read_text())) - below
        below, waiting = below | found, [*waiting, *found]
    assert part not in below


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_clang_finds_the_same_faults_and_gives_the_same_results():
    files = [
        f"tests/device/test_{x}.py" for x in ("checker", "races", "language", "launch", "trace")
    ]
    arguments = ["-m", "pytest", "-q", "-m", "not slow", *files, "tests/conformance"]
    result = python(*arguments, CXX="clang++", TINYVLLM_DEVICE="cpu")
    assert result.returncode == 0, result.stdout[-3000:]
