"""The one rewrite that the emulator applies after the compiler."""

import re

_LOCATION = re.compile(r"\s*\.loc\s+(\d+)\s+(\d+)")
_FILE = re.compile(r'\s*\.file\s+(\d+)\s.*"([^"]*)"')
_COPY_CALL = re.compile(r"^(\s*(?:callq?|bl)\s+_?)(?:__tsan_)?mem(cpy|move|set)\b")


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
