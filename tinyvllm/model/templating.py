"""The dialect of Jinja in which Transformers' chat templates are written."""

import datetime
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tinyvllm.model.hub import ModelError, read_json
from tinyvllm.model.settings import special_tokens


def template_text(folder: Path) -> str:
    settings = read_json(folder / "tokenizer_config.json", optional=True)
    file = folder / "chat_template.jinja"
    text = file.read_text(encoding="utf-8") if file.exists() else settings.get("chat_template")
    if isinstance(text, list):
        text = next((each["template"] for each in text if each["name"] == "default"), None)
    if not text:
        raise ModelError(f"{folder} has no chat template. Is it a base model? Use generate().")
    return str(text)


def plain_messages(messages: Sequence[Any], template: str) -> list[dict[str, Any]]:
    """As in vLLM, parts of text are joined, and `developer` is `system` unless it is known."""
    if not messages:
        raise ValueError("A conversation needs at least one message")
    plain = []
    for message in messages:
        given = dict(message) if isinstance(message, Mapping) else {}
        role, content = given.get("role"), given.get("content")
        if isinstance(content, list) and all(_is_text_part(part) for part in content):
            content = "\n".join(part["text"] for part in content)
        if not isinstance(role, str) or not isinstance(content, str):
            raise TypeError(f"A message is a dict with a role and a text content: {message!r:.99}")
        role = "system" if role == "developer" and role not in template else role
        plain.append(given | {"role": role, "content": content})
    return plain


def _is_text_part(part: Any) -> bool:
    return isinstance(part, Mapping) and part.get("type") == "text" and "text" in part


def load_template(folder: Path, text: str) -> jinja2.Template:
    """The template knows the model's special tokens by name, such as `bos_token`.

    It is a program from a stranger, so it runs in a sandbox.
    """
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _Generation]
    )
    sandbox.filters["tojson"] = _to_json
    functions = {"raise_exception": _refuse, "strftime_now": _now}
    try:
        return sandbox.from_string(text, special_tokens(folder) | functions)
    except jinja2.TemplateError as error:
        raise ModelError(f"The chat template in {folder} is not valid Jinja: {error}") from error


class _Generation(Extension):
    """Fine-tuning scripts mark the assistant's words with this tag. It changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(reason: str) -> NoReturn:
    raise ValueError(f"The chat template refused these messages: {reason}")


def _now(pattern: str) -> str:
    return datetime.datetime.now().strftime(pattern)
