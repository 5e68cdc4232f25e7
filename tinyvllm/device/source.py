"""CUDA source as both compilers receive it."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tinyvllm.device import headers
from tinyvllm.device.declarations import Declaration, blank_comments, declarations
from tinyvllm.device.errors import CompileError

PAST_THE_END = "entry points"  # How the file name of whatever is appended to the source begins.

ReadHeader = Callable[[str], str]

_INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')
_HOPPER_PTX = re.compile(r"\b(wgmma|setmaxnreg)\.\w+\.sync\.aligned")
_IFDEF = re.compile(r"\s*#\s*ifdef\s+([A-Za-z]\w*)\s*")  # The compiler's own names begin with _.
_END_OF_BRANCH = re.compile(r"\s*#\s*(el|endif)(?!.*/\*(?!.*\*/)).*(?<!\\)")


@dataclass(frozen=True)
class Source:
    """One text with all but NVIDIA's headers pasted in, so that it can be the disk cache's key."""

    text: str
    files: Mapping[str, str]  # What the reader wrote, by name, for quoting in errors.
    defines: Mapping[str, int]
    start: int  # Where the reader's part of the text begins.
    nvidia_headers: frozenset[str]

    @classmethod
    def assemble(
        cls,
        pieces: Mapping[str, str],
        defines: Mapping[str, int] | None = None,
        read_header: ReadHeader | None = None,
    ) -> "Source":
        """Join the prelude, the defines and the named pieces. Each header is pasted in once."""
        files: dict[str, str] = {}
        included: set[str] = set()
        lines = [f"#define {name} {value}" for name, value in (defines or {}).items()]

        def include(header: str, is_system: bool, where: str) -> None:
            if header in headers.NVIDIA | headers.BUILT_IN:
                included.add(header)
                lines.extend([f"#include <{header}>"] * (header in headers.NVIDIA))
            elif is_system:
                raise headers.refuse(header, where)
            elif header not in files:
                paste(header, _header(header, read_header, where))

        def is_switched_off(previous_line: str) -> bool:
            """By an #ifdef of a name that nothing has defined. The header need not even exist."""
            if not (guard := _IFDEF.fullmatch(previous_line)):
                return False
            before = headers.preamble(included, "") + "\n".join(lines)
            return not re.search(rf"#\s*define\s+{guard[1]}\b", before)

        def paste(name: str, text: str) -> None:
            files[name] = text = text.removeprefix("\ufeff").replace("\r\n", "\n")
            lines.append(f'#line 1 "{name}"')
            codes = blank_comments(text).split("\n")
            rows = zip(text.split("\n"), codes, strict=True)
            for number, (line, code) in enumerate(rows, start=1):
                if found := "include" in code and _INCLUDE.match(line):
                    if number == 1 or found[1] == "<" or not is_switched_off(codes[number - 2]):
                        include(found[2], found[1] == "<", _quote(name, number, line))
                else:
                    lines.append("" if code.split() == ["#pragma", "once"] else line)
                # Whatever is added to a branch that is not taken moves the lines after it.
                if found or _END_OF_BRANCH.fullmatch(line):
                    lines.append(f'#line {number + 1} "{name}"')

        for name, text in pieces.items():
            paste(name, text)
        own = "\n".join(lines) + "\n"
        preamble = headers.preamble(included, own)
        nvidia = frozenset(included & headers.NVIDIA)
        return cls(preamble + own, files, defines or {}, len(preamble), nvidia)

    @functools.cached_property
    def declarations(self) -> list[Declaration]:
        return declarations(" " * (self.start - 1) + self.text[self.start - 1 :])

    @functools.cached_property
    def has_variables(self) -> bool:
        return any(each.kind in ("device", "constant") for each in self.declarations)

    @functools.cached_property
    def needs_hopper(self) -> bool:
        return bool(_HOPPER_PTX.search(self.text))

    def line_at(self, offset: int) -> int:
        """The number, in its own file, of the line that has this offset in the text."""
        marker = self.text.rindex("\n#line ", 0, offset)
        first = int(self.text[marker:offset].split()[1])
        return first + self.text.count("\n", marker, offset) - 2

    def quote(self, file: str, line: int) -> str:
        rows = self.files[file].split("\n")
        return _quote(file, line, rows[line - 1] if 0 < line <= len(rows) else "")


def _quote(file: str, line: int, text: str) -> str:
    return f"  {file}, line {line}:  {text.strip()}"


def _header(name: str, read_header: ReadHeader | None, where: str) -> str:
    try:
        if read_header is not None:
            return read_header(name)
    except FileNotFoundError:
        pass
    raise CompileError(f'there is no header named "{name}"\n{where}')
