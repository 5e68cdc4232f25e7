"""Notebook 12: argmax and the first token."""

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from tinyvllm.course import oracle
from tinyvllm.course.comparing import compare, poisoned, random_bf16, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import HostArray, Kernel, to_device, to_host
from tinyvllm.kernels.argmax import argmax
from tinyvllm.model.config import read_config
from tinyvllm.model.dummy import LLAMA_SHAPE


def check_attention_block(block: Callable[..., None]) -> None:
    config = dataclasses.replace(read_config(LLAMA_SHAPE), hidden_size=128, heads=2, kv_heads=1)
    (x, stream), (norm, gains) = random_bf16(5, 128, scale=2), random_bf16(128)
    (first, qkv), (second, output) = (
        random_bf16(256, 128, scale=0.1),
        random_bf16(128, 128, scale=0.1),
    )
    positions, frequencies = np.arange(5), oracle.frequencies(config)
    weights = SimpleNamespace(attention_norm=gains, qkv=qkv, output=output)
    block(
        stream, weights, to_device(positions, np.int32), to_device(frequencies, np.float32), config
    )

    normed = oracle.rmsnorm(x, norm, config.rms_norm_eps)

    def update(rotated: int) -> HostArray:
        heads = (normed @ first.T).reshape(5, 4, 64)
        heads[:, :rotated] = oracle.rotate(heads[:, :rotated], np.outer(positions, frequencies))
        return np.asarray(
            oracle.attention(*np.split(heads, [2, 3], axis=1)).reshape(5, -1) @ second.T
        )

    mistakes = {
        "The stream has not changed. Add the update to it.": x,
        "The stream has been replaced by the update. It must be added to.": update(3),
        "RoPE has not been applied.": x + update(0),
        "The queries are rotated, but the keys are not.": x + update(2),
        "The values are rotated too. Only queries and keys should be.": x + update(4),
        "The stream was normalized in place. Normalize into another array.": normed + update(3),
    }
    compare(stream, x + update(3), relative=0.01, absolute=0.05, mistakes=mistakes)


def check_argmax() -> None:
    random = np.random.default_rng(0)
    negative = -1 - random.random(2048)
    late, tied = random.random(1500), random.random(4096)
    late[-1], tied[[1030, 2054, 3078]] = 2, 2
    cases = [
        (random.standard_normal(2048), "Which index does each thread bring?"),
        (negative, "Every logit here is negative. What does the search start from?"),
        (late, "The winner is at the very end, in a round that not every thread has a token for."),
        (tied, "Several logits tie here, and the first of them must win."),
    ]
    for logits, advice in cases:
        out = poisoned(1, np.int32)
        argmax(out, to_device([logits], np.float32))
        found, wanted = to_host(out)[0], logits.argmax()
        require(
            found == wanted, f"Of {len(logits)} logits you chose {found}, not {wanted}. {advice}"
        )


def check_logprob(logprob: Kernel) -> None:
    for rows, vocab, shift in [(3, 50, 0), (2, 1000, 0), (2, 70, 300), (2, 70, -1e4)]:
        random = np.random.default_rng(vocab)
        logits = (4 * random.standard_normal((rows, vocab)) + shift).astype(np.float32)
        tokens, out = random.integers(vocab, size=rows), poisoned(rows, np.float32)
        if shift:
            logits[0, tokens[0]] -= 200
        logprob[rows, 64](out, to_device(logits), to_device(tokens, np.int32), vocab)
        require(
            not shift or np.isfinite(to_host(out)).all(),
            "With extreme logits and a very unlikely token, the result is not finite. Subtract "
            "the true maximum, and take the logarithm of the total alone, not of a tiny quotient.",
        )
        exact = logits.astype(np.float64)
        wanted = exact[range(rows), tokens] - np.logaddexp.reduce(exact, axis=1)
        mistakes = {
            "That is the probability. Its logarithm is wanted.": np.exp(wanted),
            "The maximum was taken off in the total, but not off the token's logit.": (
                wanted + exact.max(axis=1)
            ),
        }
        compare(out, wanted, f"{vocab} logits", relative=1e-5, absolute=2e-3, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild half a layer", check_attention_block),
    "debug": Exercise("Mend argmax", check_argmax, "argmax.cu", is_kept=True),
    "transfer": Exercise("How likely was it?", check_logprob),
}
