"""Sampled text has the target's distribution, and a wrong acceptance rule would show."""

import itertools
import random

import numpy as np
import pytest

from tests.driving import answers
from tests.speculation.conftest import NGRAM, insistent
from tinyvllm import SamplingParams
from tinyvllm.course.references.oracle import run_oracle
from tinyvllm.course.suites.nf_verifier import chi_square
from tinyvllm.course.suites.tiny_model import tiny_model
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.speculation import verifier

pytestmark = pytest.mark.slow
VOCAB, SAMPLES, TEMPERATURE = 3, 512, 1.5
PROMPT, COIN = [0, 1, 2, 0, 2, 1], random.Random(0)
SMALL = {"vocab_size": VOCAB, "num_hidden_layers": 1, "intermediate_size": 8}
SMALL |= {"num_attention_heads": 1, "num_key_value_heads": 1}


@pytest.fixture(scope="module")
def exact():
    """The probability of each answer of three tokens, from the NumPy model."""
    checkpoint, joint = Checkpoint(tiny_model(**SMALL, hidden_size=16)), np.zeros((VOCAB,) * 3)
    for first, second in itertools.product(range(VOCAB), repeat=2):
        p = np.exp(run_oracle(checkpoint, [*PROMPT, first, second]).logits[-3:] / TEMPERATURE)
        p /= p.sum(axis=1, keepdims=True)
        joint[first, second] = p[0, first] * p[1, second] * p[2]
    return joint


def deviation(method, exact):
    config = {"model": tiny_model(**SMALL, hidden_size=8)} if method == "draft_model" else NGRAM
    config = config | {"num_speculative_tokens": 1}
    options = {"max_num_seqs": 32, "tuned": False, "enable_prefix_caching": False}
    llm, counts = insistent(tiny_model(**SMALL, hidden_size=16), config, **options), 0 * exact
    for first in range(0, SAMPLES, 32):
        params = [
            SamplingParams(temperature=TEMPERATURE, seed=seed, max_tokens=3)
            for seed in range(first, first + 32)
        ]
        for answer in answers(llm, [PROMPT] * 32, params):
            counts[tuple(answer)] += 1
    assert llm.engine.core.stats.drafts == SAMPLES  # Every second token was a verified one.
    return chi_square(counts, exact)


def never_rejects(draft, drawn):
    return [*draft, drawn[-1]]


def lenient(draft, drawn, right=verifier.accept):
    """One time in three, it lets a rejected token through."""
    return (never_rejects if COIN.random() < 1 / 3 else right)(draft, drawn)


def goes_on(draft, drawn):
    """After a rejection it keeps the next row's token, which follows the rejected one."""
    return drawn


@pytest.mark.parametrize("method", ["ngram", "draft_model"])
def test_answers_have_the_targets_distribution(method, exact):
    assert deviation(method, exact) < 4


@pytest.mark.parametrize("rule", [lenient, goes_on])
def test_a_wrong_acceptance_rule_fails_that(rule, exact, monkeypatch):
    monkeypatch.setattr(verifier, "accept", rule)
    assert deviation("ngram", exact) > 4
