"""A small LLM inference engine with vLLM's API, built by the notebooks of a course."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tinyvllm.engine.extras import Logprob
    from tinyvllm.engine.outputs import CompletionOutput, RequestOutput
    from tinyvllm.engine.sampling_params import SamplingParams
    from tinyvllm.llm import LLM

__version__ = "0.1.0"
__all__ = ["LLM", "CompletionOutput", "Logprob", "RequestOutput", "SamplingParams"]

# Imported on first use: an early notebook must run before a later one has written these files.
_HOMES = {
    "LLM": "llm",
    "CompletionOutput": "engine.outputs",
    "Logprob": "engine.extras",
    "RequestOutput": "engine.outputs",
    "SamplingParams": "engine.sampling_params",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tinyvllm' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tinyvllm.{_HOMES[name]}"), name)
