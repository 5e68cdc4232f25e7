"""The two rewrites that the emulator applies: one before the compiler, and one after it."""

import re
from collections.abc import Mapping, Sized

from tinyvllm.device.errors import CompileError
from tinyvllm.device.source import PAST_THE_END, blank_comments

_ALIGNMENT = r"(?:(?:alignas|__align__)\s*\([^()]*\)\s*)"
_SHARED = re.compile(
    rf"(?P<before>(?:\b(?:extern|static|volatile)\s+|{_ALIGNMENT})*)\b__shared__\s(?P<rest>[^;]*);"
)
_DECLARED_NAME = re.compile(r"(\w+)(?=\s*(?:\[[^\]]*\]\s*)*(?:,|$))")
_LOCATION = re.compile(r"\s*\.loc\s+(\d+)\s+(\d+)")
_FILE = re.compile(r'\s*\.file\s+(\d+)\s.*"([^"]*)"')
_COPY_CALL = re.compile(r"^(\s*(?:callq?|bl)\s+_?)(?:__tsan_)?mem(cpy|move|set)\b")


def to_cpp(text: str, kernels: Mapping[str, Sized]) -> str:
    """Return the source with `__shared__` spelled in C++, and an entry point for each kernel.

    Everything else about CUDA can be defined away by the shim. No line moves.
    """
    code = blank_comments(text)
    for match in reversed(list(_SHARED.finditer(code))):
        outside = code.count("{", 0, match.start()) == code.count("}", 0, match.start())
        declaration = _shared_declaration(match, outside) + "\n" * match[0].count("\n")
        text = text[: match.start()] + declaration + text[match.end() :]
    text += f'#line 1 "{PAST_THE_END}"\n'
    for name, parameters in kernels.items():
        arguments = ", ".join(f"EmuArgument{{{index}}}" for index in range(len(parameters)))
        text += f'extern "C" void emu_entry_{name}() {{ {name}({arguments}); }}\n'
    return text


def _shared_declaration(match: re.Match[str], outside_functions: bool) -> str:
    """`__shared__ float tile[8];` becomes a typedef, and a reference to memory of that type."""
    written = " ".join(match[0].split())
    rest = " ".join(re.sub(_ALIGNMENT, "", match["rest"]).split())
    if "=" in rest:
        raise CompileError(
            f"`{written}`: shared memory cannot be given a value where it is declared. Let one "
            "thread assign it, then call __syncthreads()."
        )
    dynamic = "extern" in match["before"]
    if outside_functions and not dynamic:
        raise CompileError(f"`{written}`: the emulator needs this declared inside a function")

    without_templates = re.sub(r"<[^\[\]]*>", lambda found: " " * len(found[0]), rest)
    names = list(_DECLARED_NAME.finditer(without_templates))
    references = []
    for found in reversed(names):
        name, kind = found[1], f"emu_type_{found[1]}"
        rest = rest[: found.start()] + kind + rest[found.end() :]
        memory = (
            "emu_dynamic_shared()"
            if dynamic
            else f'emu_shared(&emu_id_{name}, sizeof({kind}), EmuElement<{kind}>::bytes, "{name}")'
        )
        references.append(f"static char emu_id_{name}; {kind}& {name} = *({kind}*){memory};")
    volatile = "volatile " if "volatile" in match["before"] else ""
    return f"typedef {volatile}{rest}; " + " ".join(reversed(references))


def add_line_table(assembly: str, checked: bool, apple: bool) -> tuple[str, list[tuple[str, int]]]:
    """Label the first instruction of each source line, and export the labels as `emu_lines`.

    Returns the new assembly, and the file and line of each label. With these, a code address
    leads back to the source without a debugger or any other tool.
    """
    label, symbol = ("Lemu_line_", "_emu_lines") if apple else (".Lemu_line_", "emu_lines")
    files: dict[str, str] = {}
    places: list[tuple[str, int]] = []
    rows = []
    for row in assembly.split("\n"):
        if file := _FILE.match(row):
            files[file[1]] = file[2]
        elif (location := _LOCATION.match(row)) and location[2] != "0":
            rows.append(f"{label}{len(places)}:")
            places.append((files[location[1]], int(location[2])))
        elif checked and "mem" in row:  # Struct copies would otherwise pass the checker by.
            row = _COPY_CALL.sub(
                lambda call: f"{call[1]}__tsan_mem{'set' if call[2] == 'set' else 'move'}", row
            )
        rows.append(row)
    rows += [".data", ".p2align 3", f".globl {symbol}", f"{symbol}:"]
    rows += [f".quad {label}{index}" for index in range(len(places))]
    return "\n".join([*rows, ".quad 0", ""]), places
