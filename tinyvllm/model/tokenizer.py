# Promoted from notebooks/04_tokenization.ipynb.
"""Text to token ids, and back."""

import json
from pathlib import Path

import tokenizers

from tinyvllm.model.hub import ModelError, read_json


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        file = folder / "tokenizer.json"
        # A training script may have saved its own settings. They would cut or pad every prompt.
        rules = read_json(file)
        rules.update(truncation=None, padding=None)
        try:
            rules["model"].pop("dropout", None)
            loaded = tokenizers.Tokenizer.from_str(json.dumps(rules))
            # From tokenizers 1.0 on, a loaded tokenizer must be compiled before it can be used.
            self.library = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # The library raises nothing more specific.
            raise ModelError(f"{file} is not a tokenizer: {error}") from error

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """With `add_special_tokens`, a model that expects a start token gets one."""
        return list(self.library.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, ids: list[int], skip_special_tokens: bool = True) -> str:
        return str(self.library.decode(ids, skip_special_tokens=skip_special_tokens))
