import contextlib
import gc
import itertools
import json
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.driving import assert_idle
from tests.server.conftest import Served
from tests.server.stressing import ENDLESS, SHORT, error_of, soak, until
from tinyvllm import LLM, SamplingParams
from tinyvllm.engine.prefix_cache import chained_hash
from tinyvllm.engine.request import Request
from tinyvllm.server.answers import Answer
from tinyvllm.server.app import create_app
from tinyvllm.server.async_engine import Job
from tinyvllm.server.running import in_background


def test_a_request_joins_the_running_batch(serve):
    served = serve()
    with contextlib.closing(served.begin(ENDLESS)):
        served.wait_for("num_requests_running", 1)
        assert served.ask(SHORT)[0] == 200
        assert served.metric("num_requests_running") == 1
        assert served.metric("time_to_first_token_seconds_count") == 2


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_frees_its_blocks(serve, stream):
    served = serve()
    with contextlib.closing(served.begin(ENDLESS | {"stream": stream, "n": 12})) as connection:
        if stream:
            assert connection.getresponse().readline().startswith(b"data: ")
        served.wait_for("num_requests_waiting", 4)
        assert served.metric("kv_cache_usage_perc") > 0
    served.wait_for("request_finished_total", 12)
    assert_idle(served.llm)


@pytest.mark.slow
def test_a_client_that_does_not_read_stalls_nobody(serve):
    served = serve(name="m" * 50_000)  # It is in every event, so they outgrow the sockets' buffers.
    flood = ENDLESS | {"max_tokens": 300, "stream": True}
    with contextlib.closing(served.begin(flood, narrow=True)) as connection:
        response = connection.getresponse()
        until(lambda: not served.llm.engine.has_work)
        assert served.ask(SHORT)[0] == 200
        text = response.read()
        assert len(text) > 12_000_000 and text.endswith(b"data: [DONE]\n\n")


def test_limits_on_the_body_and_the_queue(serve):
    served = serve(max_body_bytes=200, max_queue=1, engine={"max_num_seqs": 1})
    assert served.ask({"prompt": "a" * 200})[0] == 413
    assert served.ask(iter([b" " * 150, b" " * 150]))[0] == 413  # With no length given.
    with contextlib.closing(served.begin(ENDLESS | {"n": 2})):
        served.wait_for("num_requests_waiting", 1)
        status, text = served.ask(SHORT)
        assert (status, json.loads(text)["error"]["type"]) == (429, "rate_limit_error")
    served.wait_for("request_finished_total", 2)
    assert served.ask(SHORT)[0] == 200


def test_an_engine_failure_reaches_everyone(serve):
    served = serve(engine={"max_num_seqs": 1})
    streaming = served.begin(ENDLESS | {"stream": True}).getresponse()
    waiting = served.begin(SHORT)
    served.wait_for("num_requests_waiting", 1)
    served.llm.engine.core.runner.launch = lambda _: 1 / 0
    assert b"ZeroDivisionError" in streaming.read().splitlines()[-4]
    assert waiting.getresponse().status == 500
    assert served.ask(path="/health")[0] == served.ask(SHORT)[0] == 503


@pytest.mark.parametrize("stream", [True, False])
def test_a_drain_that_runs_out_ends_each_request_with_an_error(talking_folder, stream):
    llm = LLM(talking_folder, num_gpu_blocks_override=8000, max_num_seqs=1)
    with in_background(create_app(llm, "m"), drain_seconds=0) as url:
        served = Served(url)
        connections = [served.begin(ENDLESS | {"stream": stream}) for _ in range(2)]
        served.wait_for("num_requests_waiting", 1)
    for connection in connections:
        with contextlib.closing(connection):
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status == (200 if stream else 503)
        assert "shutting down" in error_of(text, stream)["message"]
    assert_idle(llm)


@pytest.mark.slow
def test_a_client_that_never_ends_its_request_cannot_hold_up_a_drain(talking_folder):
    llm = LLM(talking_folder, num_gpu_blocks_override=8)
    with in_background(create_app(llm, "m"), drain_seconds=0) as url:
        connection = Served(url).connect()
        connection.request("POST", "/v1/completions", b"{", {"Content-Length": "99"})
        assert Served(url).ask(SHORT)[0] == 200
        began = time.monotonic()
    assert time.monotonic() - began < 10
    connection.close()


@pytest.mark.slow
def test_a_soak_of_2000_requests(serve):
    """benchmarks/soak.py sends five times as many, to a server with two processes."""
    engine = {"num_gpu_blocks_override": 20, "block_size": 4, "max_num_seqs": 6, "tuned": None}
    served, outcomes, held = serve(max_queue=6, engine=engine), Counter(), []
    gc.collect()
    before = sum(type(each) in (Job, Answer, Request) for each in gc.get_objects())
    for first in range(0, 2000, 500):
        outcomes += soak(served, range(first, first + 500))
        chained_hash.cache_clear()  # It has a limit, but takes longer than this to reach it.
        gc.collect()
        held.append(sys.getallocatedblocks())
    print(outcomes, held)
    assert outcomes["good", 200] > 600
    assert served.metric("num_preemptions_total") > 0
    assert_idle(served.llm)
    # The count wobbles by some hundreds. A leak of two objects a request shows in every round.
    assert statistics.median(b - a for a, b in itertools.pairwise(held)) < 2 * 500
    assert sum(type(each) in (Job, Answer, Request) for each in gc.get_objects()) - before < 20


@pytest.mark.filterwarnings("ignore:deprecated")
def test_the_program_may_use_its_llm_while_it_is_served(serve):
    served, settings = serve(), {"temperature": 1e5, "max_tokens": 30}

    def offline(seed):
        params = SamplingParams(seed=seed, **settings)
        return served.llm.generate("Hi", params, use_tqdm=False)[0].outputs[0].text

    def online(seed):
        reply = served.client.completions.create(model="m", prompt="Hi", seed=seed, **settings)
        return reply.choices[0].text

    wanted = list(map(offline, range(6)))
    with ThreadPoolExecutor(3) as pool:
        replies = pool.map(online, range(6))
        assert list(map(offline, range(6))) == wanted
        assert list(replies) == wanted
