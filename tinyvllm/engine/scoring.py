# Promoted from notebooks/A_serving.ipynb.
"""Logprobs: how likely the model found each token, of an answer or of a prompt."""

import numpy as np

from tinyvllm.device import Array, empty, expect, to_device, to_host
from tinyvllm.engine.chunk import Chunk
from tinyvllm.engine.extras import Logprob, Logprobs
from tinyvllm.engine.request import Request
from tinyvllm.engine.runner import Runner
from tinyvllm.kernels.linear import linear
from tinyvllm.kernels.loader import load
from tinyvllm.kernels.rmsnorm import rmsnorm
from tinyvllm.kernels.rows import threads_for
from tinyvllm.model.tokenizer import Tokenizer

SLAB = 128  # Rows of a prompt's logits that exist at once.


def score(
    logits: Array, targets: list[int], counts: list[int], tokenizer: Tokenizer | None
) -> list[Logprobs]:
    rows, vocab = expect("logits", logits, np.float32, (len(targets), None))
    most = min(max(counts), vocab)
    out, kernel = empty((rows, 1 + most, 3), np.float32), load("logprobs.cu").logprobs
    kernel[rows, threads_for(vocab)](out, logits, to_device(targets, np.int32), vocab, most)

    def spelled(token: float) -> str | None:
        return tokenizer.decode([int(token)], skip_special_tokens=False) if tokenizer else None

    return [
        {int(t): Logprob(logprob, int(rank), spelled(t)) for t, logprob, rank in row[: 1 + count]}
        for row, count in zip(to_host(out).tolist(), counts, strict=True)
    ]


def score_answers(
    logits: Array, requests: list[Request], tokens: list[int], tokenizer: Tokenizer | None
) -> None:
    if any(request.logprobs is not None for request in requests):
        counts = [request.params.logprobs or 0 for request in requests]
        for request, found in zip(requests, score(logits, tokens, counts, tokenizer), strict=True):
            if request.logprobs is not None:
                request.logprobs.append(found)


def score_prompts(runner: Runner, chunks: list[Chunk], tokenizer: Tokenizer | None) -> None:
    """The pass made logits only for its last rows, but the stream of every row is still there."""
    weights, config, row = runner.model.weights, runner.model.config, 0
    for request, start, end in chunks:
        stream, row = runner.buffers.stream[row : row + end - start], row + end - start
        if (scored := request.prompt_logprobs) is None:
            continue
        # Position p scores token p + 1. After a preemption, some have been scored already.
        for first in range(len(scored) - 1, stop := min(end, request.prompt_length - 1), SLAB):
            targets = request.tokens[first + 1 : min(first + SLAB, stop) + 1]
            rows = stream[first - start :][: len(targets)]
            normed, logits = empty(rows.shape), empty((len(rows), config.vocab_size), np.float32)
            rmsnorm(normed, rows, weights.final_norm, config.rms_norm_eps)
            linear(logits, normed, weights.head)
            counts = [request.params.prompt_logprobs or 0] * len(rows)
            scored.extend(score(logits, targets, counts, tokenizer))
