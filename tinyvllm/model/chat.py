# Promoted from notebooks/04_tokenization.ipynb.
"""Turns a conversation into the one text that the model was trained to continue."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tinyvllm.model.templating import load_template, plain_messages, template_text

Conversation = Sequence[Mapping[str, Any]]


class ChatTemplate:
    def __init__(self, folder: Path) -> None:
        self.text = template_text(folder)
        self.template = load_template(folder, self.text)

    def render(
        self, messages: Conversation, add_generation_prompt: bool = True, **variables: object
    ) -> str:
        """The text already holds every special token: encode it with add_special_tokens=False."""
        messages = plain_messages(messages, self.text)  # It refuses anything but text.
        return self.template.render(
            variables, messages=messages, add_generation_prompt=add_generation_prompt
        )
