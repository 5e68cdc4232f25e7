# Promoted from notebooks/04_tokenization.ipynb.
"""Turns a conversation into the one text that the model was trained to continue."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tinyvllm.model.templating import load_template

Conversation = Sequence[Mapping[str, str]]


class ChatTemplate:
    def __init__(self, folder: Path) -> None:
        self.template = load_template(folder)

    def render(
        self, messages: Conversation, add_generation_prompt: bool = True, **variables: object
    ) -> str:
        """The text already holds every special token: encode it with add_special_tokens=False."""
        if not messages:
            raise ValueError("A conversation needs at least one message")
        for message in messages:
            if not isinstance(message, Mapping) or not all(
                isinstance(message.get(key), str) for key in ("role", "content")
            ):
                raise TypeError(f"A message is a dict with a role and a text content: {message!r}")
        return self.template.render(
            variables, messages=messages, add_generation_prompt=add_generation_prompt
        )
