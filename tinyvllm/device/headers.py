"""What `#include <...>` means, and the text that comes ahead of every source."""

import functools
import re
from collections.abc import Collection
from pathlib import Path

from tinyvllm.device.errors import CompileError

FOLDER = Path(__file__).with_name("include")

# NVIDIA's own on a GPU, and those of emulator/include/ on the emulator.
NVIDIA = {
    *("cuda_bf16.h", "cuda_fp16.h", "cuda_fp8.h", "math_constants.h"),
    *("cooperative_groups.h", "cooperative_groups/reduce.h", "cooperative_groups/scan.h"),
}
# The prelude and the compiler between them have what a kernel would want from these.
_C = ["assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string"]
_CPP = {f"c{name}" for name in _C}
_RUNTIME = {"cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h"}
BUILT_IN = {*(f"{name}.h" for name in _C), *_CPP, *_RUNTIME, "vector_types.h"}


def refuse(header: str, where: str) -> CompileError:
    return CompileError(
        f"<{header}> is not supported. A kernel may include C's headers, such as <math.h> or "
        f"<cstdint>, and these of NVIDIA's: {', '.join(sorted(NVIDIA))}.\n{where}"
    )


def preamble(included: Collection[str], code: str) -> str:
    """For a source that has included these headers."""
    names = ["prelude.cuh", *["std.cuh"] * bool(_CPP.intersection(included))]
    names += ["nvidia_bf16.cuh" if {"cuda_bf16.h", "cuda_fp8.h"} & {*included} else "bf16.cuh"]
    text = "".join(f'#line 1 "{name}"\n{_read(name)}' for name in [*names, "describe.cuh"])
    # A source that declares its own M_PI, say, must not find it taken.
    own = set(re.findall(r"\b(?:float|double|int|auto)\s+([A-Z_\d]+)\s*=", code))
    return text + "".join(f"#undef {name}\n" for name in sorted(own) if f"#define {name} " in text)


@functools.cache
def _read(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")
