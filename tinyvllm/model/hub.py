"""Finds a model's folder, on disk or on the Hugging Face Hub."""

import json
import os
import re
from pathlib import Path
from typing import Any

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_SMALL_FILES = ["config.json", "generation_config.json", "tokenizer*.json", "chat_template.jinja"]
_WEIGHTS = ["model*.safetensors", "model.safetensors.index.json"]


class ModelError(ValueError):
    """A model cannot be found, read or run. The message names the cause."""


def chosen_model() -> str:
    """The model of the notebooks and commands: TINYVLLM_MODEL, or else the default."""
    return os.environ.get("TINYVLLM_MODEL") or DEFAULT_MODEL


def find_model(model: str | os.PathLike[str] | None = None, weights: bool = True) -> Path:
    """The folder of a model, which is downloaded first if it is a Hub id and not in the cache."""
    name = chosen_model() if model is None else os.fspath(model)
    return local_folder(name, weights) or _download(name, weights)


def local_folder(name: str, weights: bool = True) -> Path | None:
    """Like `find_model`, but returns None where that would need the network."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise ModelError(f"{name!r} is neither a folder nor a Hub id such as {DEFAULT_MODEL!r}")
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    # A download that was cut short leaves some of the files behind.
    needed = [folder / "tokenizer.json", folder / "tokenizer_config.json"]
    needed += weight_files(folder) if weights else []
    return folder if all(file.exists() for file in needed) else None


def weight_files(folder: Path) -> list[Path]:
    index = read_json(folder / "model.safetensors.index.json", optional=True)
    names = set(index.get("weight_map", {}).values()) or {"model.safetensors"}
    return [folder / name for name in sorted(names)]


def read_json(file: Path, optional: bool = False) -> dict[str, Any]:
    if optional and not file.exists():
        return {}
    try:
        content = json.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {file}: {error}") from error
    if not isinstance(content, dict):
        raise ModelError(f"{file} does not hold a JSON object")
    return content


def _download(name: str, weights: bool) -> Path:
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=_SMALL_FILES + _WEIGHTS * weights))
    except errors.GatedRepoError as error:
        raise ModelError(
            f"{name} is gated. Accept its licence on its Hugging Face page, then run "
            "`hf auth login`."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise ModelError(
            f"{name} is not a folder here, and the Hub has no such model. Check the spelling; "
            "for a private model, run `hf auth login`."
        ) from error
    except (OSError, errors.HfHubHTTPError) as error:
        raise ModelError(
            f"{name} is not in the cache and could not be downloaded. Check the network, or pass "
            f"a folder that holds the model.\n{error}"
        ) from error
