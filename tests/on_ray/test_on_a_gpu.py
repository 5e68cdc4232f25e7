"""Ray reserves a whole GPU for each worker and each replica, so one card can hold one of either."""

import openai
import pytest

from tests.distributed.conftest import split_folder  # noqa: F401
from tests.driving import answers, assert_same_answer, greedy
from tinyvllm import LLM

pytestmark = [pytest.mark.slow, pytest.mark.gpu]
OPTIONS = {"max_num_seqs": 2, "num_gpu_blocks_override": 64, "max_model_len": 1000}
PROMPT = [1, 2, 3] * 7


@pytest.fixture
def folder(request, monkeypatch):
    monkeypatch.setenv("TINYVLLM_DEVICE", "cuda")
    return request.getfixturevalue("split_folder")


@pytest.fixture
def alone(folder):
    return answers(LLM(folder, **OPTIONS), [PROMPT], greedy(12))[0]


def test_a_worker(folder, alone):
    import ray

    llm = LLM(folder, distributed_executor_backend="ray", **OPTIONS)
    assert_same_answer(folder, PROMPT, answers(llm, [PROMPT], greedy(12))[0], alone)
    assert ray.available_resources().get("GPU", 0) == ray.cluster_resources()["GPU"] - 1


def test_a_replica(folder, alone):
    import ray

    from tinyvllm.replicas.running import running

    with running("127.0.0.1", 0, str(folder), 1, name="m", **OPTIONS) as url:
        reply = openai.OpenAI(base_url=f"{url}/v1", api_key="none").completions.create(
            model="m",
            prompt=PROMPT,
            temperature=0,
            max_tokens=12,
            extra_body={"return_token_ids": True},
        )
        assert ray.available_resources().get("GPU", 0) == ray.cluster_resources()["GPU"] - 1
    assert_same_answer(folder, PROMPT, reply.choices[0].token_ids, alone)
