"""One commit of a model in Hugging Face's cache, and what it still lacks.

Programs share that cache, and each fetches only the files that it wants. So a file that is absent
may or may not be in the repository, and only a list of the repository's files can tell.
"""

import contextlib
import json
import tempfile
from collections.abc import Collection
from pathlib import Path

from tinyvllm.loading.files import (
    INDEX,
    WHOLE,
    ModelError,
    advice_for,
    names_in,
    read_json,
    weight_files,
)
from tinyvllm.loading.quantization_config import SIDE_FILES
from tinyvllm.loading.settings import read_settings

_SETTINGS = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "additional_chat_templates/default.jinja",
    "additional_chat_templates/tool_use.jinja",
    *SIDE_FILES,
]
_OLDER = ["special_tokens_map.json", "added_tokens.json"]  # They seldom say anything new.
SMALL_FILES = _SETTINGS + _OLDER


class Snapshot:
    def __init__(self, name: str, commit: str, listing: Collection[str] | None = None) -> None:
        self.name, self.commit, self.root = name, commit, _root(name)
        self.folder = self.root / "snapshots" / commit
        self.listing = self._saved_listing() if listing is None else listing

    def lacking(self, weights: bool) -> list[str]:
        """The absent files without which the model would not run, or not as its makers meant."""
        names = ["config.json", *(name for name in _SETTINGS[1:] if name in (self.listing or ()))]
        return self.absent(names + (self.weight_names() if weights else []))

    def in_doubt(self) -> list[str]:
        """Other absent files, which the repository may have, and which might change a result."""
        try:
            settings = read_json(self.folder / "tokenizer_config.json", optional=True)
        except ModelError:  # Whoever needs the file will say so.
            settings = {}
        # Transformers lists every token here from 4.34 on. In 5 it names a backend instead.
        older = [] if {"added_tokens_decoder", "backend"} & settings.keys() else _OLDER
        if self.listing is not None:
            return self.absent([name for name in older or _OLDER[:1] if name in self.listing])
        names = ["generation_config.json", "tokenizer.json", "tokenizer_config.json", *older]
        names += [] if settings.get("chat_template") else ["chat_template.jinja"]
        not_there = names_in(self.root / ".no_exist" / self.commit)  # What the Hub has denied.
        return self.absent([name for name in names if name not in not_there])

    def absent(self, names: list[str]) -> list[str]:
        return [name for name in names if not (self.folder / name).exists()]

    def weight_names(self) -> list[str]:
        """The index alone, as long as the shards' names are unknown."""
        if WHOLE in (self.listing or ()):
            return [WHOLE]
        if INDEX in (self.listing or ()) and self.absent([INDEX]):
            return [INDEX]
        return [file.name for file in weight_files(self.folder)]

    def check(self, weights: bool) -> None:
        """Refuse what no download would mend, as a folder of the same files would be refused."""
        if not self.absent(["config.json"]):
            read_settings(self.folder)
        present = names_in(self.folder) if self.listing is None else self.listing
        for name in self.lacking(weights):
            if name not in present and (advice := advice_for(name, present)):
                raise ModelError(f"{self.name} has no {name}. {advice}")
            if name not in present and self.listing is not None:
                raise ModelError(
                    f"{self.name} has no {name}, so it is not a whole model as Transformers saves "
                    "one. Choose another, or pass a folder that has the file."
                )

    def remember(self, as_main: bool) -> None:
        """Keep the list beside the files, so that it goes wherever the cache is copied."""
        record, main = self.root / "tinyvllm" / f"{self.commit}.json", self.root / "refs" / "main"
        with contextlib.suppress(OSError):  # A cache that is read-only can still be read.
            for folder in (self.folder, record.parent, main.parent):
                folder.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps({"files": sorted(self.listing or ())}))
            if as_main or not main.exists():
                # Another process may be reading it, and must never find it empty.
                with tempfile.TemporaryDirectory(dir=record.parent) as scratch:
                    (written := Path(scratch) / "main").write_text(self.commit)
                    written.replace(main)

    def _saved_listing(self) -> Collection[str] | None:
        for keeper in ("tinyvllm", "trees"):  # The second is newer huggingface_hub's own.
            with contextlib.suppress(ModelError, KeyError):
                return set(read_json(self.root / keeper / f"{self.commit}.json")["files"])
        return None


def cached_snapshot(name: str) -> Snapshot | None:
    try:
        return Snapshot(name, (_root(name) / "refs" / "main").read_text().strip())
    except OSError:
        return None


def _root(name: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).expanduser() / f"models--{name.replace('/', '--')}"
