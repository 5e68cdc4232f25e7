"""Turns a compiler's log into its first few errors, each beside the line that caused it."""

import re

from tinyvllm.device.braces import stray_brace
from tinyvllm.device.declarations import blank_comments
from tinyvllm.device.errors import CompileError
from tinyvllm.device.hints import hint_for
from tinyvllm.device.source import PAST_THE_END, Source
from tinyvllm.device.unsupported import unsupported

# "name:12:5: error: ..." from g++ and clang++, "name(12): error: ..." from NVRTC.
_PLACE = r"(?P<file>[^:(\n]+)[:(](?P<line>\d+)(?::\d+|\))?: "
_ERROR = re.compile(
    rf"^{_PLACE}(?:fatal |catastrophic )?[eE]rror(?: #[\w-]+)?: (?P<message>.*)$", re.MULTILINE
)
_PTX = "Inline PTX cannot run on the emulator. Put it behind #ifdef __CUDA_ARCH__."


def explain(source: Source, log: str) -> CompileError:
    for file, text in source.files.items():
        if stray := stray_brace(blank_comments(text)):
            return CompileError(f"{stray[1]}\n{source.quote(file, stray[0])}", log)
    found = list(_ERROR.finditer(log))
    errors = [
        _explain_one(source, match["message"], match["file"], int(match["line"]))
        for match in found
        if match["file"] in source.files
    ]
    if not errors and found:
        errors = [_explain_elsewhere(source, found[0], log)]
    return CompileError("\n".join([*dict.fromkeys(errors)][:3]) or log.strip(), log)


def _explain_one(source: Source, message: str, file: str, line: int) -> str:
    quoted = source.quote(file, line)
    code = blank_comments(quoted.partition(":  ")[2])
    if re.search(r"\b(__)?asm(__)?\b", code):
        return f"{message}\n{quoted}\n  {_PTX}"
    if story := unsupported(message, code, source.nvidia_headers):
        return f"{story}\n{quoted}"
    return f"{message}\n{quoted}{hint_for(message, blank_comments(quoted))}"


def _explain_elsewhere(source: Source, error: re.Match[str], log: str) -> str:
    """The error is in one of our headers, or in what was appended to the source."""
    message, is_appended = error["message"], error["file"].startswith(PAST_THE_END)
    if error["file"].endswith((".s", "<inline asm>")):
        return _PTX
    if is_appended and re.match("expected (?!primary|expression|an expression|a type)", message):
        file, text = next(iter(source.files.items()))
        last = source.quote(file, blank_comments(text).rstrip().count("\n") + 1)
        return f"The code ends before this is finished. It may lack a ; or a body.\n{last}"
    for place in re.finditer(f"^{_PLACE}", log, re.MULTILINE):
        if place["file"] in source.files and not is_appended:
            quoted = source.quote(place["file"], int(place["line"]))
            return f"{unsupported(message, '', source.nvidia_headers) or message}\n{quoted}"
    if name := re.search(rf"{PAST_THE_END} for (.*?)[:(]\d", log):
        return (
            f"Python cannot use {name[1].replace('..', '::')}: {message}\n"
            "  A kernel must return void, and no two may share a name. A template needs arguments "
            "that fit it. A struct that is passed by value may have no base or nameless union."
        )
    return log.strip()
