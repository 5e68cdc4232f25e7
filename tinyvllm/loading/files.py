"""Reads the files of a model's folder, and says what to do about one that cannot be read."""

import contextlib
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

WHOLE, INDEX = "model.safetensors", "model.safetensors.index.json"

# What may stand in the place of a config or of the weights, and what to say then.
_INSTEAD = {
    r".*\.gguf": "tinyvllm does not read GGUF. Use the model's safetensors version.",
    r"gptq_model-[^/]*\.safetensors": f"AutoGPTQ named the weights otherwise. Call them {WHOLE}.",
    # Transformers' Trainer saves its own state as pickles too.
    r"(?!.*(training_args|optimizer|scheduler|scaler|rng_state)).*\.(bin|pth?|ckpt)": (
        "The weights here are a pickle, and tinyvllm never loads one, since it can run "
        "code. Use the model's safetensors version, or convert a file that you trust."
    ),
}


class ModelError(ValueError):
    """A model cannot be found, read or run. The message names the cause."""


def weight_files(folder: Path) -> list[Path]:
    """As in Transformers, a whole file wins over an index that an earlier save left behind."""
    if (whole := folder / WHOLE).exists():
        return [whole]
    index = read_json(folder / INDEX, optional=True)
    names = set(index.get("weight_map", {}).values()) or {WHOLE}
    return [folder / name for name in sorted(names)]


def read_json(file: Path, optional: bool = False) -> dict[str, Any]:
    if optional and not file.exists():
        return {}
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise unreadable(file, error) from error
    if not isinstance(content, dict):
        raise ModelError(f"{file} does not hold a JSON object")
    return content


def unreadable(file: Path, error: Exception) -> ModelError:
    """The error for a file of a model that is missing or damaged, with the likeliest cure."""
    if file.is_file():
        with contextlib.suppress(OSError), file.open("rb") as opened:
            if opened.read(24) == b"version https://git-lfs.":
                return ModelError(f"{file} is a Git LFS pointer. Run `git lfs pull` beside it.")
        return ModelError(f"Cannot read {file} ({error}). Download it again.")
    advice = advice_for(file.name, names_in(file.parent)) or "Download the whole model again."
    return ModelError(f"{file} is missing. {advice}")


def names_in(folder: Path) -> set[str]:
    """As the Hub lists them. GGUF files are often sorted into folders, one level down."""
    files = [*folder.glob("*"), *folder.glob("*/*")]
    return {file.relative_to(folder).as_posix() for file in files}


def advice_for(missing: str, present: Collection[str]) -> str | None:
    """What to do if a model lacks one file and has these. None if they do not explain it."""
    if missing == "tokenizer.json":
        return (
            "Copy it from the model that this one was trained from, or pass "
            "skip_tokenizer_init=True."
        )
    if "adapter_config.json" in present and missing in ("config.json", WHOLE):
        return "This is a LoRA adapter. Merge it into its model, and save that."
    if any(re.fullmatch(r"model[^/]*\.safetensors(\.index\.json)?", name) for name in present):
        return None
    for pattern, advice in _INSTEAD.items():
        if any(re.fullmatch(pattern, name) for name in present):
            return advice
    return None
