"""What a kernel's name stands for while its cell is unfinished or does not compile."""

import re
from typing import Any, NoReturn

from tinyvllm.device import CompileError
from tinyvllm.device.source import blank_comments

UNFILLED = "YOUR_CODE_HERE"


class Placeholder:
    def __init__(self, name: str, error: CompileError | None = None) -> None:
        self.name, self.error = name, error

    def refuse(self, *_: Any) -> NoReturn:
        if self.error:
            raise CompileError(f"{self.name} did not compile:\n{self.error}")
        raise NotImplementedError(f"{self.name} still has {UNFILLED} in it")

    __getitem__ = __call__ = refuse


def kernel_names(text: str) -> list[str]:
    """Found leniently, because the text may be anything but valid."""
    return re.findall(r"__global__\s+void\s+(\w+)", blank_comments(text))
