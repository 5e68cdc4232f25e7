# Promoted from notebooks/27_the_engine.ipynb.
"""What `LLM.generate` returns. Names are vLLM's."""

from dataclasses import dataclass

from tinyvllm.engine.request import Request


@dataclass
class CompletionOutput:
    index: int
    text: str
    token_ids: list[int]  # A stop token is in here, and not in the text.
    finish_reason: str | None  # "stop", "length" or "abort".
    stop_reason: int | None  # The stop token, unless it was the model's main end token.


@dataclass
class RequestOutput:
    request_id: str
    prompt: str | None
    prompt_token_ids: list[int]
    outputs: list[CompletionOutput]
    finished: bool
    num_cached_tokens: int


def output_of(request: Request, prompt: str | None) -> RequestOutput:
    completion = CompletionOutput(
        index=0,
        text=request.text,
        token_ids=request.tokens[request.prompt_length :],
        finish_reason=request.finish_reason,
        stop_reason=request.stop_reason,
    )
    return RequestOutput(
        request_id=request.request_id,
        prompt=prompt,
        prompt_token_ids=request.tokens[: request.prompt_length],
        outputs=[completion],
        finished=request.finish_reason is not None,
        num_cached_tokens=request.cached_tokens or 0,
    )
