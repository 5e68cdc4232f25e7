"""CUDA source as both compilers receive it, and the way back from their errors to its lines."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tinyvllm.device.braces import stray_brace
from tinyvllm.device.errors import CompileError
from tinyvllm.device.hints import hint_for

PRELUDE = Path(__file__).with_name("prelude.cuh")

PAST_THE_END = "entry points"  # The file name of whatever a backend appends to the source.

ReadHeader = Callable[[str], str]

_INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
# "name:12:5: error: ..." from g++ and clang++, "name(12): error: ..." from NVRTC.
_DIAGNOSTIC = re.compile(
    r"^(?P<file>[^:(\n]+)[:(](?P<line>\d+)(?::\d+|\))?: "
    r"(?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<message>.*)$",
    re.MULTILINE,
)


def blank_comments(text: str) -> str:
    """Replace comments and strings with spaces, keeping every other character where it is."""
    return _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


@dataclass(frozen=True)
class Source:
    """One self-contained text, so that the text alone can be the key of the disk cache."""

    text: str
    files: Mapping[str, str]  # What the reader wrote, by name, for quoting in errors.
    defines: Mapping[str, int]

    @classmethod
    def assemble(
        cls,
        pieces: Mapping[str, str],
        defines: Mapping[str, int] | None = None,
        read_header: ReadHeader | None = None,
    ) -> "Source":
        """Join the prelude, the defines and the named pieces. Each header is pasted in once."""
        files: dict[str, str] = {}
        lines = ['#line 1 "prelude.cuh"', PRELUDE.read_text(encoding="utf-8")]
        lines += [f"#define {name} {value}" for name, value in (defines or {}).items()]

        def paste(name: str, text: str) -> None:
            files[name] = text
            lines.append(f'#line 1 "{name}"')
            rows = zip(text.split("\n"), blank_comments(text).split("\n"), strict=True)
            for number, (line, code) in enumerate(rows, start=1):
                if "include" in code and (include := _INCLUDE.match(line)):
                    if include[2] not in files:
                        where = _quote(name, number, line)
                        paste(include[2], _header(include, read_header, where))
                    lines.append(f'#line {number + 1} "{name}"')
                else:
                    lines.append("" if code.split() == ["#pragma", "once"] else line)

        for name, text in pieces.items():
            paste(name, text)
        return cls("\n".join(lines) + "\n", files, defines or {})

    def quote(self, file: str, line: int) -> str:
        rows = self.files[file].split("\n")
        return _quote(file, line, rows[line - 1] if 0 < line <= len(rows) else "")

    def explain(self, log: str) -> CompileError:
        """Turn a compiler's log into its first few errors, each beside the line that caused it."""
        for file, text in self.files.items():
            if stray := stray_brace(blank_comments(text)):
                return CompileError(f"{stray[1]}\n{self.quote(file, stray[0])}", log)
        found = list(_DIAGNOSTIC.finditer(log))
        errors = [
            self._explain_one(match["message"], match["file"], int(match["line"]))
            for match in found
            if match["file"] in self.files
        ]
        if not errors and found and found[0]["file"] == PAST_THE_END and "expected" in found[0][0]:
            file, text = next(iter(self.files.items()))
            last = self.quote(file, blank_comments(text).rstrip().count("\n") + 1)
            errors = [f"The code ends before this is finished. It may lack a ; or a body.\n{last}"]
        return CompileError("\n".join(errors[:3]) or log.strip(), log)

    def _explain_one(self, message: str, file: str, line: int) -> str:
        quoted = self.quote(file, line)
        return f"{message}\n{quoted}{hint_for(message, blank_comments(quoted))}"


def _quote(file: str, line: int, text: str) -> str:
    return f"  {file}, line {line}:  {text.strip()}"


def _header(include: re.Match[str], read_header: ReadHeader | None, where: str) -> str:
    if include[1] == "<":
        raise CompileError(
            f"<{include[2]}> is not available: kernels are compiled without system headers. bf16, "
            f"uint32_t, INFINITY, printf and the math functions need no #include.\n{where}"
        )
    try:
        if read_header is not None:
            return read_header(include[2])
    except FileNotFoundError:
        pass
    raise CompileError(f'there is no header named "{include[2]}"\n{where}')
