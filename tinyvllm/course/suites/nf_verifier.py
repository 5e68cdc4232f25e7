"""Elective F: the verifying step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyvllm.course.grading.comparing import case, require, same
from tinyvllm.course.suites.checksum_model import (
    BLOCK_SIZE,
    ChecksumModel,
    checksum_pass,
    greedy,
    greedy_answer,
    logits_after,
    request_of,
)
from tinyvllm.course.suites.tiny_text import VOCAB
from tinyvllm.course.suites.waiting import copies, require_no_waits
from tinyvllm.device import HostArray, to_device, to_host
from tinyvllm.engine.batch import flatten
from tinyvllm.engine.block_pool import BlockPool
from tinyvllm.engine.chunk import Chunk
from tinyvllm.engine.cuda_graphs import CudaGraphs
from tinyvllm.engine.model_runner import ModelRunner
from tinyvllm.engine.request import Request
from tinyvllm.sampling.sampler import Sampler
from tinyvllm.sampling_params import SamplingParams
from tinyvllm.speculation.verifier import accept, decode_rows, verify, verifying_runner

BLOCKS = 40


def toy_runner(blocks: int, requests: int, budget: int) -> tuple[ModelRunner, ChecksumModel]:
    forward_pass, model = checksum_pass(blocks, requests, budget)
    return ModelRunner(forward_pass, Sampler(requests), CudaGraphs(requests, 0)), model


def plain_answer(prompt: Sequence[int], params: SamplingParams, count: int) -> list[int]:
    """What the toy model says with no speculation, no KV cache and no step loop."""
    request, sampler = request_of(prompt, params), Sampler(1)
    for _ in range(count):
        logits = to_device(logits_after(request.tokens)[None])
        request.tokens += to_host(sampler.sample(logits, [request.sampling_row()])).tolist()
    return request.tokens[len(prompt) :]


def wrong(tokens: list[int], place: int) -> list[int]:
    return [(token + 1) % VOCAB if index == place else token for index, token in enumerate(tokens)]


def chi_square(found: HostArray, probabilities: HostArray) -> float:
    """Pearson's statistic for these counts, in standard deviations above its mean.

    Outcomes that are expected fewer than 5 times count as one. The cube root makes the statistic
    nearly normal (Wilson and Hilferty, 1931), so a right sampler passes 4 once in 30,000 tries.
    """
    found, expected = found.ravel(), found.sum() * probabilities.ravel()
    rare = expected < 5
    found = np.append(found[~rare], found[rare].sum())
    expected = np.append(expected[~rare], max(expected[rare].sum(), 1.0))
    freedom = len(found) - 1
    spread = 2 / (9 * freedom)
    statistic = ((found - expected) ** 2 / expected).sum()
    return float(((statistic / freedom) ** (1 / 3) - 1 + spread) / np.sqrt(spread))


def _scene(work: list[tuple[list[int], SamplingParams]]) -> tuple[Any, list[Request], Any]:
    """A verifier, and requests that have just their last token pending."""
    plain, model = toy_runner(BLOCKS, 2, 16)
    pool, requests = BlockPool(BLOCKS, BLOCK_SIZE, caching=False), []
    for index, (prompt, params) in enumerate(work):
        requests.append(request := request_of(prompt, params))
        request.request_id, request.in_flight = str(index), 18
        pool.grow(request)
        request.in_flight, request.computed = 0, len(prompt) - 1
        plain.run(flatten([Chunk(request, 0, request.computed)]))
    return verifying_runner(plain, 16, BLOCKS), requests, model


def check_accept(accept: Callable[[list[int], list[int]], list[int]]) -> None:
    for draft, drawn, count in [
        ([], [4], 1),
        ([1, 2, 3], [1, 2, 3, 9], 4),
        ([1, 2, 3], [7, 2, 3, 9], 1),
        ([1, 2, 3], [1, 7, 3, 9], 2),
        ([0, 0], [0, 5, 0], 2),
    ]:
        mistakes = {
            "The target's own token comes after the accepted ones.": drawn[: count - 1],
            "Nothing after the first rejection counts, even if it agrees.": drawn,
        }
        with case(f"{draft=} and {drawn=}"):
            same(accept(draft, drawn), drawn[:count], "what the step yields", mistakes)


def check_verifier() -> None:
    check_accept(accept)
    batch = decode_rows([([7, 2], 4, [10, 11]), ([5], 0, [12])])
    wanted = [[10, 11, 12], [4, 5, 0], [0, 0, 2], [4, 5, 0], [0, 1, 2], [3], [7, 2, 5]]
    for name, found, right in zip(batch._fields, batch, wanted, strict=False):
        same(list(found), right, f"for runs of two tokens and one, the batch's {name}")

    sampled = SamplingParams(temperature=2.0, top_p=0.9, seed=3, logprobs=0)
    penalised = greedy(None, frequency_penalty=2.0, logit_bias=dict.fromkeys(range(4), 30))
    work = [([5, 7, 9], greedy(None)), ([3, 1], sampled), ([8, 8, 2, 6], penalised)]
    runner, requests, model = _scene(work)
    answers = [plain_answer(prompt, params, 18) for prompt, params in work]
    same(answers[0], greedy_answer(work[0][0], 18), "the toy model's answer")
    # For each request, the length of its draft and the place of the wrong token in it.
    for plan in [
        [(3, 3), (2, 1), (4, 1)],
        [(4, 0), (3, 3), (4, 4)],
        [(0, 0), (4, 2), (3, 0)],
        [(2, 2), (0, 0), (4, 4)],
    ]:
        ahead = [
            x[len(r.tokens) - r.prompt_length :] for x, r in zip(answers, requests, strict=True)
        ]
        drafts = [wrong(x[:size], at) for x, (size, at) in zip(ahead, plan, strict=True)]
        with copies() as events:
            output = verify(runner, requests, drafts)
        require_no_waits(events)
        for index, (request, (_, at)) in enumerate(zip(requests, plan, strict=True)):
            how = ["greedy", "sampled", "penalised"][index]
            what = f"what the {how} request gets for the draft {drafts[index]}"
            same(output.tokens[index], ahead[index][: at + 1], what)
            request.tokens += output.tokens[index]
            request.computed = len(request.tokens) - 1
        same([*output.logprobs], [1], "the list of the requests that get logprobs")
        scored = [next(iter(each)) for each in output.logprobs[1]]
        same(scored[: len(output.tokens[1])], output.tokens[1], "the list of tokens with logprobs")
    model.require_valid_inputs()
    require(runner.graphs and runner.graphs.replays, "A verifying step must run as a CUDA graph.")
