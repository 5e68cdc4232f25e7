# Promoted from notebooks/27_the_engine.ipynb.
"""The front door: vLLM's offline API."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tqdm import tqdm

from tinyvllm.engine.assembly import build_engine
from tinyvllm.engine.options import read_options
from tinyvllm.engine.outputs import RequestOutput, output_of
from tinyvllm.engine.prompts import ParamsLike, PromptLike, needed, read_params, read_prompts
from tinyvllm.model.chat import ChatTemplate, Conversation
from tinyvllm.model.hub import find_model


class LLM:
    """A model from a folder or the Hugging Face Hub, ready to serve. See docs/api.md."""

    def __init__(self, model: str | os.PathLike[str], **options: Any) -> None:
        self.options = read_options(options)
        self.folder = find_model(model, weights=self.options.load_format != "dummy")
        self.engine = build_engine(self.folder, self.options)

    def generate(
        self,
        prompts: PromptLike | Sequence[PromptLike],
        sampling_params: ParamsLike = None,
        *,
        use_tqdm: bool = True,
    ) -> list[RequestOutput]:
        """Continue every prompt, all at once. The outputs are in the order of the prompts."""
        read = read_prompts(prompts, self.engine.tokenizer)
        requests = []
        try:
            for prompt, params in zip(read, read_params(sampling_params, len(read)), strict=True):
                requests.append(self.engine.add(prompt.ids, params))
            with tqdm(requests, "Processed prompts", disable=not use_tqdm) as progress:
                for request in progress:
                    while not request.finish_reason:  # Each step moves the others along too.
                        self.engine.step()
        finally:  # After a refusal or Ctrl-C, nothing may stay behind in the engine.
            for request in requests:
                self.engine.abort(request)
        return [output_of(each, prompt.text) for each, prompt in zip(requests, read, strict=True)]

    def stream(self, prompt: PromptLike, sampling_params: ParamsLike = None) -> Iterator[str]:
        """Continue one prompt, and yield its text piece by piece."""
        (read,) = read_prompts([prompt], needed(self.engine.tokenizer))
        request = self.engine.add(read.ids, *read_params(sampling_params, 1))
        shown = 0
        try:
            while not request.finish_reason or shown < len(request.text):
                if piece := request.text[shown:]:
                    shown += len(piece)
                    yield piece
                else:
                    self.engine.step()
        finally:
            self.engine.abort(request)

    def chat(
        self,
        messages: Conversation | Sequence[Conversation],
        sampling_params: ParamsLike = None,
        *,
        use_tqdm: bool = True,
        add_generation_prompt: bool = True,
    ) -> list[RequestOutput]:
        """Answer one conversation, or each of a list of them."""
        is_one = not messages or isinstance(messages[0], Mapping | str)
        conversations: Sequence[Any] = [messages] if is_one else messages
        prompts = [self.chat_prompt(each, add_generation_prompt) for each in conversations]
        return self.generate(prompts, sampling_params, use_tqdm=use_tqdm)

    def chat_prompt(self, messages: Conversation, add_generation_prompt: bool = True) -> PromptLike:
        """A conversation as a prompt for `generate` or `stream`."""
        tokenizer = needed(self.engine.tokenizer)
        text = self._template.render(messages, add_generation_prompt)
        ids = tokenizer.encode(text, add_special_tokens=False)
        return {"prompt": text, "prompt_token_ids": ids}

    @functools.cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(self.folder)
