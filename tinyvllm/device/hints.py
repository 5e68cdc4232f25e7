"""Plain words for the compile errors that someone who knows Python is likely to meet."""

import re

# A pattern for the compiler's message, one for the line that it names, and what to say.
_HINTS = [
    (
        "constant memory",
        "",
        "A kernel can only read __constant__ memory. Python sets it, with upload().",
    ),
    (
        "variable length array|variable-length|must have a constant value",
        r"\w\s+\w+\s*\[",
        "An array's size must be known when it is compiled. Use a constant, a template, or "
        "`extern __shared__`.",
    ),
    (
        r"(ambiguous|more than one).*(__half|bfloat16)|(__half|bfloat16).*ambiguous",
        "",
        "half and bfloat16 do not mix with other types. Convert one side, as with __half2float.",
    ),
    (
        r"deleted.*coalesced_group|coalesced_group.*deleted",
        "",
        "A whole block cannot shuffle, reduce or scan. Use its tiles: tiled_partition<32>(block).",
    ),
    ("__host__", "", "Mark it __device__ as well."),
    ("", r"[\w)\]]\s*\*\*\s*[\w(]", "C has no **. Write x * x, or powf(x, y)."),
    ("preprocessing directive", "", "A comment starts with //, and not with #."),
    (
        "type|return|void",
        r"__global__(?!.*\bvoid\s+\w+\s*\().*\(",
        "A kernel returns nothing, and says so: `__global__ void name(`.",
    ),
    ("global", r":\s+_?global_?\s", "Write __global__, with two underscores on each side."),
    ("", r"\)\s*:\s*$", "C puts braces around a body, and no colon before it."),
    (
        r"(conversion|convert) from .(float|double|int). to (non-scalar type )?.bf16",
        "",
        "Keep a result in a float variable. It is rounded when you assign it to a bf16 element.",
    ),
    (
        r"operator ?.?\[\]|subscript|pointer-to-object",
        r"\]\s*\[",
        "A pointer has one dimension: write x[row * width + column].",
    ),
    (
        r"expected .*;",
        "",
        "Look at the line before, too: it may lack its semicolon, or use // to divide, which in "
        "C starts a comment.",
    ),
    (
        "not declared|is undefined|undeclared identifier",
        "",
        "A new variable needs a type, as in `int i = 0;`, and exists only inside its braces. "
        "A helper may need its #include.",
    ),
]


def hint_for(message: str, line: str) -> str:
    """A line to add under the error, or nothing."""
    for in_message, in_line, hint in _HINTS:
        if re.search(in_message, message) and re.search(in_line, line):
            return f"\n  {hint}"
    return ""
