# Promoted from notebooks/27_the_engine.ipynb.
"""What `LLM.generate` returns. Names are vLLM's."""

from dataclasses import dataclass

from tinyvllm.engine.extras import Logprobs
from tinyvllm.engine.request import Request


@dataclass
class CompletionOutput:
    index: int
    text: str
    token_ids: list[int]  # A stop token is in here, and not in the text.
    cumulative_logprob: float | None
    logprobs: list[Logprobs] | None
    finish_reason: str | None  # "stop", "length" or "abort".
    stop_reason: (
        int | str | None
    )  # The stop token or string, unless it was the model's main end token.


@dataclass
class RequestOutput:
    request_id: str
    prompt: str | None
    prompt_token_ids: list[int]
    prompt_logprobs: list[Logprobs | None] | None
    outputs: list[CompletionOutput]
    finished: bool
    num_cached_tokens: int


def completion_of(index: int, request: Request) -> CompletionOutput:
    ids, scores = request.tokens[request.prompt_length :], request.logprobs
    total = sum(each[token].logprob for token, each in zip(ids, scores or [], strict=False))
    ending = request.finish_reason, request.stop_reason
    return CompletionOutput(
        index, request.text, ids, None if scores is None else total, scores, *ending
    )


def output_of(requests: list[Request], prompt: str | None) -> RequestOutput:
    """A prompt has one request for each answer that was asked for."""
    first = requests[0]
    return RequestOutput(
        request_id=first.request_id,
        prompt=prompt,
        prompt_token_ids=first.tokens[: first.prompt_length],
        prompt_logprobs=first.prompt_logprobs,
        outputs=[completion_of(index, request) for index, request in enumerate(requests)],
        finished=all(request.finish_reason for request in requests),
        num_cached_tokens=first.cached_tokens or 0,
    )
