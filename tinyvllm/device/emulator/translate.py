"""Turns a source into C++ for the host. Most of CUDA is defined away by include/shim.h."""

import re
from collections.abc import Sequence

from tinyvllm.device.declarations import blank_comments
from tinyvllm.device.describing import Edit, Entry, questions
from tinyvllm.device.emulator import subscripts
from tinyvllm.device.errors import CompileError
from tinyvllm.device.source import Source

# Parsing these would slow every compile, so each is included only if a name of its own is seen.
_SELDOM_NEEDED = {
    "rounding.h": r"_r[nzud]\b",
    "integers.h": r"\b__(v[a-z]|dp[24]a|brev|u?mul|u?r?hadd|u?sad|funnel|fns|hilo|double2[hl])",
    "more_maths.h": (
        r"\b(a(sin|cos|tan)h|[lt]gamma|i?logb|nearbyint|ll?(rint|round)|fdim|fdivide|rem(ainder|quo)"
        r"|ldexp|scalbl?n|frexp|modf|exp10|(sin|cos|sincos)pi|r(cbrt|hypot)|r?norm([34]d)?|nan"
        r"|normcdf(inv)?|erfc?inv|erfcx|[jy][01n]|cyl_bessel_i[01])f?\s*[(,)]"
    ),
}
_ALIGNMENT = r"(?:(?:alignas|__align__)\s*\((?:[^()]|\([^()]*\))*\)\s*)"
_SHARED = re.compile(
    rf"(?P<before>(?:\b(?:extern|static|volatile)\s+|{_ALIGNMENT})*)\b__shared__\b"
    r"(?P<rest>(?:[^;{}]|\{[^{}]*\})*);"
)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+\w+(\([^)]*\))?(?:.*\\\n)*.*", re.MULTILINE)
_HOST = re.compile(r"((?:\b__device__[\w\s]*)?)\b__host__\b([\w\s]*)")
_ENCLOSED = re.compile(r"\{.*\}|<[^\[\]]*>|\[(?:[^\[\]]|\[[^\]]*\])*\]")
_DECLARED_NAME = re.compile(r"(\w+)(?=\s*(?:,|$))")


def to_cpp(source: Source, wanted: Sequence[Entry], checked: bool) -> str:
    """The source with an emu_export_i for each entry. No line moves."""
    code = " " * source.start + blank_comments(source.text[source.start :])
    head = ["shim.h", *(name for name, use in _SELDOM_NEEDED.items() if re.search(use, code))]
    checks = list(subscripts.checks(code)) if checked else []
    lines = [f'#include "{name}"' for name in head + ["subscripts.h"] * bool(checks)]
    # A source with PTX uses this macro to keep the PTX from the emulator.
    lines += [] if re.search(r"\b(__)?asm(__)?\b|\bemu_", code) else ["#define __CUDA_ARCH__ 900"]
    lines.append(questions(source, wanted, _edits(source, code) + checks))
    for index in range(len(wanted)):
        address = f"TINYVLLM_ADDRESS_{index}"
        lines.append(
            f'extern "C" __attribute__((visibility("default"))) void* const emu_export_{index}[] = '
            f"{{(void*)emu::Numbers<tinyvllm_facts_{index}>::all, "
            f"(void*)emu::exported<{address}>}};"
        )
    return "\n".join([*lines, ""])


def _edits(source: Source, code: str) -> list[Edit]:
    edits = {
        x.body: (x.body, x.body, f" emu::launch_bounds{' '.join(x.launch_bounds.split())};")
        for x in source.declarations
        if x.launch_bounds
    }
    outside = [each.offset for each in source.declarations if each.kind == "shared"]
    for macro in _DEFINE.finditer(code):
        body = code[: macro.end()].replace("\\\n", " \n") + ";"  # Its user may add the semicolon.
        for match in _SHARED.finditer(body, macro.start()):
            declaration = _shared_declaration(match, False, re.findall(r"\w+", macro[1] or ""))
            declaration = declaration[: -1 if match.end() > macro.end() else None]
            declaration += "\\\n" * match[0].count("\n")
            edits[-match.start()] = (match.start(), min(match.end(), macro.end()), declaration)
    code = _DEFINE.sub(lambda macro: " " * len(macro[0]), code)
    for match in _SHARED.finditer(code):
        at_file_scope = any(code.find("__shared__", x) in range(*match.span()) for x in outside)
        declaration = _shared_declaration(match, at_file_scope) + "\n" * match[0].count("\n")
        edits[-match.start()] = (*match.span(), declaration)
    for match in _HOST.finditer(code):
        if "__device__" not in match[1] + match[2]:
            edits[-match.end(1)] = (match.end(1), match.start(2), "EMU_HOST_ONLY")
    return list(edits.values())


def _shared_declaration(
    match: re.Match[str], at_file_scope: bool, macro_parameters: Sequence[str] = ()
) -> str:
    """`__shared__ float tile[8];` becomes a typedef, and a reference to memory of that type."""
    written = " ".join(match[0].split())
    rest = " ".join(re.sub(_ALIGNMENT, "", match["rest"]).split())
    if not rest:
        raise CompileError(
            "A macro for the word __shared__ alone is not supported. Write the word itself, or "
            "put the whole declaration in the macro."
        )
    if "=" in rest.rpartition("}")[2] or "= {" in rest:
        raise CompileError(
            f"`{written}`: shared memory cannot be given a value where it is declared. Let one "
            "thread assign it, then call __syncthreads()."
        )
    dynamic = "extern" in match["before"]
    if at_file_scope and not dynamic:  # A plain variable, which the runtime is told about.
        return " ".join(match[0].replace("__shared__", "__align__(128)").split())

    names = list(_DECLARED_NAME.finditer(_ENCLOSED.sub(lambda found: " " * len(found[0]), rest)))
    references = []
    for found in reversed(names):
        name, is_pasted = found[1], found[1] in macro_parameters
        kind, identity = (f"emu_{x}_{'##' * is_pasted}{name}" for x in ("type", "id"))
        label = f"#{name}" if is_pasted else f'"{name}"'
        rest = rest[: found.start()] + kind + rest[found.end() :]
        element = f"emu::Element<{kind}>::bytes"
        memory = (
            "emu_dynamic_shared()"
            if dynamic
            else f"emu_shared(&{identity}, sizeof({kind}), {element}, {label})"
        )
        references.append(f"static char {identity}; {kind}& {name} = *({kind}*){memory};")
    volatile = "volatile " if "volatile" in match["before"] else ""
    return f"typedef {volatile}{rest}; " + " ".join(reversed(references))
