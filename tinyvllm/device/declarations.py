"""Finds the names that a source declares: its kernels and its variables.

That is all that is read from the text. Whether each survives the preprocessor, and what its types
are, the compiler says.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])'""", re.DOTALL
)
_DIRECTIVE = r"^[ \t]*\#[ \t]*(?P<directive>\w*)(?:.*\\\n)*.*"
_TOKEN = re.compile(
    rf"{_DIRECTIVE}|\b(?:namespace\s*(?P<namespace>[\w:]*)|extern)\s*\{{|[{{}};]"
    r"|\b__(?P<keyword>global|device|constant|managed|shared)__\b",
    re.MULTILINE,
)
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ATTRIBUTE = re.compile(
    rf"\b(__(?:launch_bounds|attribute|align|maxnreg|cluster_dims)__|alignas)\s*({_PARENTHESES})"
)
_CALL = re.compile(rf"([\w:]+)\s*({_PARENTHESES})\s*(?:noexcept\s*)?(.?)", re.DOTALL)


class Declaration(NamedTuple):
    kind: str  # "kernel", "device", "constant" or "shared".
    name: str  # With its namespaces.
    offset: int  # Of its keyword.
    is_conditional: bool  # Whether it is inside an #if.
    parameters: tuple[str, ...] = ()  # As written.
    template: tuple[str, ...] | None = None  # Its template's parameters, as written.
    launch_bounds: str = ""  # With their parentheses.
    body: int = 0  # The offset just inside its brace.


def blank_comments(text: str) -> str:
    """Replace comments and strings with spaces, keeping every other character where it is."""
    return _NOT_CODE.sub(_blank, text)


def declarations(text: str) -> list[Declaration]:
    code = blank_comments(text)
    plain = re.sub(_DIRECTIVE, _blank, code, flags=re.MULTILINE)
    scopes: list[str | None] = []  # Namespaces, with None for any other pair of braces.
    branches: list[list[str | None]] = []  # The scopes at each #if, from which its #else starts.
    found: list[Declaration] = []
    start, is_seen = 0, False  # Of the statement.
    for token in _TOKEN.finditer(code):
        if (directive := token["directive"]) is not None:
            if directive.startswith("if"):
                branches.append(list(scopes))
            elif branches and directive.startswith("el"):
                scopes, start, is_seen = list(branches[-1]), token.end(), False
            elif branches and directive == "endif":
                branches.pop()
        elif token["keyword"]:
            if None not in scopes and not is_seen:
                prefix = "".join(f"{name}::" for name in scopes if name)
                place = Declaration("kernel", prefix, token.start(), bool(branches))
                read = _kernels if token["keyword"] == "global" else _variables
                found += read(plain, start, place)
                is_seen = True
        else:
            if token[0].endswith("{"):
                scopes.append(None if token[0] == "{" else token["namespace"] or "")
            elif token[0] == "}":
                del scopes[-1:]
            start, is_seen = token.end(), False
    return found


def declared_name(declaration: str) -> str:
    """The `x` of `const float x[4] = {}`."""
    head = re.split(r"[\[={]", declaration)[0]
    return "".join(re.findall(r"\w+", head)[-1:])


def _kernels(code: str, start: int, place: Declaration) -> Iterator[Declaration]:
    end = re.compile(r"[{;]|\Z").search(code, place.offset)
    assert end is not None
    head = code[start : end.end()]
    bounds = next((x[2] for x in _ATTRIBUTE.finditer(head) if "launch_bounds" in x[1]), "")
    head = _ATTRIBUTE.sub(_blank, head)
    call = _CALL.search(head, place.offset - start)
    template = re.search(r"\btemplate\s*<(.*)>", head[: place.offset - start], re.DOTALL)
    if call is None or call[3] == ";" or (template and not template[1].strip()):
        return  # A prototype, an instantiation or a specialization.
    yield place._replace(
        name=place.name + call[1],
        parameters=_split(call[2][1:-1]),
        template=template and _split(template[1]),
        launch_bounds=bounds,
        body=end.end(),
    )


def _variables(code: str, start: int, place: Declaration) -> Iterator[Declaration]:
    end = code.find(";", place.offset)
    statement = _ATTRIBUTE.sub(_blank, code[start:end])
    head = re.split(r"[=\[{]", statement)[0]
    is_a_type = re.search(r"\b(struct|union|class|enum)\s*\w*\s*\{", statement)
    if is_a_type or re.search(r"\(|\b(extern|template|typedef|operator|constexpr)\b", head):
        return
    kind = next((each for each in ("constant", "shared") if f"__{each}__" in head), "device")
    for declarator in _split(statement):
        yield place._replace(kind=kind, name=place.name + declared_name(declarator))


def _split(text: str) -> tuple[str, ...]:
    """At the commas that are in no brackets."""
    parts, depth = [""], 0
    for piece in re.split(r"(<<|>>(?= )|<=|>=| [<>] |[(\[{<>}\]),])", text):
        depth += (piece in tuple("([{<")) - (piece in tuple(")]}>"))
        depth -= min(depth, 2) if piece == ">>" and parts[-1][-1:] != " " else 0
        parts[-1:] = [parts[-1], ""] if piece == "," and not depth else [parts[-1] + piece]
    return tuple(x for part in parts if (x := " ".join(part.split())) not in ("", "void"))


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0])
