"""Perplexity on a real text, in NumPy, with a model's matrices changed in some way.

opticks.txt is the start of Query 31 of Isaac Newton's Opticks (fourth edition, 1730), which is in
the public domain. Suzanne Lybarger, Steve Harris, Josephine Paolucci and the Online Distributed
Proofreading Team transcribed it. This copy is from Go's test data, with its lines joined and its
marks for italics removed.
"""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tinyvllm.course.references import oracle
from tinyvllm.device import HostArray
from tinyvllm.loading.shapes import EMBEDDING, HEAD
from tinyvllm.loading.tokenizer import Tokenizer
from tinyvllm.loading.weights import Tensors

RECORD = Path(__file__).with_name("perplexity.json")  # benchmarks/perplexity.py writes it.

Change = Callable[[HostArray], HostArray]


def passages(tokenizer: Tokenizer, count: int, length: int) -> list[list[int]]:
    """Consecutive pieces of the text. Each has the start token, if the model has one."""
    text = Path(__file__).with_name("opticks.txt").read_text(encoding="utf-8")
    start, ids = tokenizer.encode(""), tokenizer.encode(text, add_special_tokens=False)
    own = length - len(start)
    return [start + ids[number * own : (number + 1) * own] for number in range(count)]


class _OneLayer:
    """Keeps what it has changed, so that all the passages share the work."""

    def __init__(self, checkpoint: Tensors, change: Change) -> None:
        self.config = checkpoint.config

        @functools.cache
        def read(name: str) -> HostArray:
            tensor = checkpoint[name].astype(np.float32)
            return change(tensor) if tensor.ndim == 2 else tensor

        self._read = read

    def __getitem__(self, name: str) -> HostArray:
        return self._read(name)


def next_token_logprobs(
    checkpoint: Tensors, texts: list[list[int]], change: Change = np.asarray
) -> HostArray:
    """Of each token but a text's first. `change` is applied to every matrix of the layers."""
    config, table = checkpoint.config, checkpoint[EMBEDDING]
    hidden = [table[ids].astype(np.float32) for ids in texts]
    for number in range(config.layers):
        layer, prefix = _OneLayer(checkpoint, change), f"model.layers.{number}."
        hidden = [oracle.run_layer(layer, prefix, each).residual_out for each in hidden]
    head, found = (table if config.tied_head else checkpoint[HEAD]).astype(np.float32), []
    for ids, each in zip(texts, hidden, strict=True):
        normed = oracle.rmsnorm(each[:-1], checkpoint["model.norm.weight"], config.rms_norm_eps)
        logits = normed @ head.T
        logits -= logits.max(axis=1, keepdims=True)
        found.append(logits[np.arange(len(logits)), ids[1:]] - np.log(np.exp(logits).sum(axis=1)))
    return np.concatenate(found)


def recorded_perplexities(*kinds: str) -> dict[str, dict[str, str]]:
    """For `plots.table`: the rows that begin with one of `kinds`, and a column for each model."""
    models: dict[str, Any] = json.loads(RECORD.read_text())["models"]
    names = dict.fromkeys(name for each in reversed(models.values()) for name in each)

    def cell(results: dict[str, Any], name: str) -> str:
        if name not in results:
            return "-"
        value, plain = results[name]["perplexity"], results["bf16"]["perplexity"]
        rise = f" ({value / plain - 1:+.1%} ± {results[name]['standard_error']:.1%})"
        return f"{value:.2f}{'' if name == 'bf16' else rise}"

    return {
        name: {model.rpartition("/")[2]: cell(results, name) for model, results in models.items()}
        for name in names
        if name.startswith(("bf16", *kinds))
    }
