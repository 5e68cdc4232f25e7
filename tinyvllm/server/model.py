"""The front end's view of the model: its limits and its text, with no weights."""

import copy
import functools
from typing import TYPE_CHECKING, Any

from tinyvllm.engine.prompts import needed
from tinyvllm.loading.chat import Conversation
from tinyvllm.loading.given_template import Renders, open_template
from tinyvllm.loading.tokenizer import Tokenizer
from tinyvllm.server.messages import Ready
from tinyvllm.server.spellings import Spellings

if TYPE_CHECKING:
    from tinyvllm.llm import LLM


def describe(llm: "LLM") -> Ready:
    engine, scheduler = llm.engine, llm.engine.scheduler
    limits = engine.max_model_len, engine.config.vocab_size, tuple(engine.core.eos_token_ids)
    return Ready(llm.folder, llm.options, *limits, scheduler.max_running, scheduler.pool.num_blocks)


class _AsBatches:
    """Before tokenizers 1.0, the library lets go of the interpreter lock only for a batch.

    `Tokenizer` does not ask for one itself, since the library would then warn at every fork.
    """

    def __init__(self, library: Any) -> None:
        self.library = library

    def encode(self, text: str, **settings: Any) -> Any:
        return self.library.encode_batch([text], **settings)[0]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.library, name)


class ServedModel:
    """It loads a tokenizer of its own unless given one, and so does a copy in another process."""

    def __init__(self, ready: Ready, tokenizer: Tokenizer | None = None) -> None:
        self.ready, self.folder, self.options = ready, ready.folder, ready.options
        self.max_model_len, self.vocab_size = ready.max_model_len, ready.vocab_size
        self.eos_token_ids = ready.eos_token_ids
        if tokenizer is None and not self.options.skip_tokenizer_init:
            tokenizer = Tokenizer(self.folder)
        self.tokenizer = tokenizer
        self.spellings: Any = tokenizer and Spellings(tokenizer)
        if self.options.chat_template is not None:
            self._template  # noqa: B018  A bad one should stop the server from starting.

    def __reduce__(self) -> tuple[Any, ...]:
        return ServedModel, (self.ready,)

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        """`Tokenizer.encode`, with the interpreter lock left to the event loop meanwhile."""
        return self._encoder.encode(text, add_special_tokens)

    def render_chat(
        self, messages: Conversation, add_generation_prompt: bool = True, **variables: Any
    ) -> str:
        return self._template.render(messages, add_generation_prompt, **variables)

    def chat_prompt(
        self, messages: Conversation, add_generation_prompt: bool = True, **variables: Any
    ) -> dict[str, Any]:
        tokenizer = needed(self.tokenizer)
        text = self.render_chat(messages, add_generation_prompt, **variables)
        ids = tokenizer.encode(text, add_special_tokens=False)
        return {"prompt": text, "prompt_token_ids": ids}

    @functools.cached_property
    def _encoder(self) -> Tokenizer:  # A copy, since an `LLM` may share the tokenizer.
        tokenizer = copy.copy(needed(self.tokenizer))
        tokenizer.library = _AsBatches(tokenizer.library)
        return tokenizer

    @functools.cached_property
    def _template(self) -> Renders:  # Not sooner, since a base model has none.
        return open_template(self.folder, self.options.chat_template)
