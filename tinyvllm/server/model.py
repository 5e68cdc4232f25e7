"""The front end's view of the model: its limits and its text, with no weights."""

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
        """As a batch of one, since only then does the library let go of the interpreter lock."""
        text.encode()  # This names half of a surrogate pair, where the library would not.
        library = needed(self.tokenizer).library
        return list(library.encode_batch([text], add_special_tokens=add_special_tokens)[0].ids)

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
    def _template(self) -> Renders:  # Not sooner, since a base model has none.
        return open_template(self.folder, self.options.chat_template)
