"""One real Ray serves all of these, since it is slow to start. The last of them stops it."""

import contextlib
import json
import os
import random
import signal
import string
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.on_ray.conftest import assert_stays_on_this_machine, living
from tests.on_ray.serving import replicated
from tests.server.conftest import write_talking_model
from tests.server.stressing import until
from tinyvllm import LLM, SamplingParams

pytestmark = pytest.mark.slow
ENDLESS = {"max_tokens": 60_000, "ignore_eos": True}
REPLICA = "ServeReplica:tinyvllm:Replica"
PAGE = "http://localhost:5173"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_talking_model(tmp_path_factory.mktemp("talking"))


@pytest.fixture(scope="module")
def server(folder):
    flags = ["--replicas", 2, "--max-num-seqs", 8, "--max-queue", 0, "--max-body-bytes", 100_000]
    flags += ["--num-gpu-blocks-override", 8000, "--allowed-origins", PAGE, "--drain-seconds", 2]
    with replicated(folder, *flags) as server:
        yield server


def text(seed, length=200):
    return "".join(random.Random(seed).choices(string.ascii_letters, k=length))


def cached(server, prompt):
    reply = server.client.completions.create(model="m", prompt=prompt, max_tokens=1)
    return reply.usage.prompt_tokens_details.cached_tokens


def endless_stream(server, prompt):
    return server.client.completions.create(
        model="m", prompt=prompt, stream=True, extra_body=ENDLESS
    )


def test_every_socket_is_on_loopback(server):
    assert len(living(server.family(), "ServeReplica")) == 3
    assert_stays_on_this_machine(server.family())


def test_the_text_is_that_of_one_engine(server, folder):
    params = SamplingParams(temperature=0, max_tokens=30)
    wanted = LLM(folder, num_gpu_blocks_override=16).generate("Hello", params)[0].outputs[0].text
    asked = {"model": "m", "temperature": 0, "max_tokens": 30}
    assert server.client.completions.create(prompt="Hello", **asked).choices[0].text == wanted
    messages = [{"role": "user", "content": "Hello"}]
    events = server.client.chat.completions.create(messages=messages, stream=True, **asked)
    assert "".join(each.choices[0].delta.content or "" for each in events) == wanted
    assert [each.id for each in server.client.models.list()] == ["m"]
    assert json.loads(server.ask({"prompt": "abc"}, "/tokenize")[1])["count"] == 3


def test_a_conversation_returns_to_its_replica(server):
    """With three conversations and two replicas, round-robin would miss every second turn."""
    before = server.metric("prompt_tokens_total")
    assert [cached(server, text(seed)) for seed in range(3)] == [0] * 3
    assert [cached(server, text(seed) + "and then") for seed in range(3)] == [192] * 3
    assert all(count > before[x] for x, count in server.metric("prompt_tokens_total").items())


def test_an_overloaded_replica_is_passed_over_and_a_client_that_leaves_is_forgotten(server):
    with contextlib.ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(endless_stream(server, text("popular")))
        server.wait_for_running(0, 5)
        stack.callback(server.begin({"prompt": text("popular"), **ENDLESS}).close)  # No stream.
        server.wait_for_running(1, 5)
    server.wait_for_running(0, 0)
    assert set(server.metric("kv_cache_usage_perc").values()) == {0}
    with endless_stream(server, text("one")), endless_stream(server, text("another")):
        server.wait_for_running(1, 1)  # So the router's own counts are back at zero too.
    server.wait_for_running(0, 0)


@pytest.mark.parametrize(
    ("body", "path", "headers", "status", "words"),
    [
        ({"prompt": "a"}, "/v1/completions", {"Authorization": "Bearer no"}, 401, "API key"),
        (None, "/v1/models", {"Authorization": ""}, 401, "API key"),
        ({"prompt": "a"}, "/v1/completions", {"Origin": "http://localhost:1"}, 403, "origin"),
        ({"prompt": "a" * 100_000}, "/v1/completions", {}, 413, "100,000 bytes"),
        (iter([b" " * 60_000] * 2), "/v1/completions", {}, 413, "100,000 bytes"),
        ({"prompt": "a", "top_p": 7}, "/v1/completions", {}, 400, "top_p"),
        ({"prompt": "a" * 50_000, **ENDLESS}, "/v1/completions", {}, 400, "maximum context"),
        ('{"prompt', "/v1/completions", {}, 400, "not valid JSON"),
        ({"prompt": "a", "model": "other"}, "/v1/completions", {}, 404, "other"),
        (None, "/v1/nothing", {}, 404, "Not Found"),
    ],
    ids=lambda value: str(value) if isinstance(value, int) else "",
)
def test_the_guards_and_errors_hold(server, body, path, headers, status, words):
    found, reply = server.ask(body, path, **headers)
    assert found == status
    assert words in json.loads(reply)["error"]["message"]


def test_what_needs_no_key_and_which_pages_may_call(server):
    for path in ("/health", "/version", "/metrics"):
        assert server.ask(None, path, Authorization="")[0] == 200
    with contextlib.closing(server.begin(None, "/v1/models", Origin=PAGE)) as connection:
        assert connection.getresponse().getheader("Access-Control-Allow-Origin") == PAGE


def test_a_full_queue_gives_429(server):
    body = {"prompt": text("crowd"), "n": 8, **ENDLESS}
    with contextlib.closing(server.begin(body)):
        server.wait_for_running(0, 8)
        with contextlib.closing(server.begin(body)) as connection:
            response = connection.getresponse()
            assert (response.status, response.getheader("Retry-After")) == (429, "1")
    server.wait_for_running(0, 0)


def test_none_of_that_was_logged_as_a_fault(server):
    assert "Traceback" not in server.log.read_text()


def test_a_killed_replica_fails_only_its_own_requests_and_comes_back(server):
    names, family = set(server.metric("num_requests_running")), server.family()
    engines = living(family, "server.engine_process")
    prompts = [text(f"load {each}") for each in range(4)]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        streams = [stack.enter_context(endless_stream(server, each)) for each in prompts]
        server.wait_for_running(2, 2)
        is_over, counts = [], [0] * 4

        def read(index):
            for _ in streams[index]:
                counts[index] += 1
                if is_over:
                    return

        readers = [pool.submit(read, index) for index in range(4)]
        try:
            living(family, REPLICA)[0].kill()
            until(lambda: sum(each.done() for each in readers) >= 2, "two errors", 120)
            for prompt in prompts:  # Also those that the dead replica held.
                assert cached(server, prompt) in (0, 192)
            spared = {i: counts[i] for i, each in enumerate(readers) if not each.done()}
            until(lambda: all(counts[i] > spared[i] for i in spared), "the others to go on", 120)
        finally:
            is_over.append(True)
    errors = [each.exception() for each in readers if each.exception()]
    assert len(errors) == len(spared) == 2
    assert all(type(each) is openai.APIError for each in errors)  # An event, and no cut connection.
    assert server.ask(None, "/health")[0] == 200

    until(lambda: len(living(server.family(), "server.engine_process")) == 2, "a new engine", 120)
    server.wait_for_running(0, 0)
    assert len(names & set(server.metric("num_requests_running"))) == 1
    assert len(living(engines)) == 1
    with endless_stream(server, text("a")), endless_stream(server, text("b")):
        server.wait_for_running(1, 1)
    server.wait_for_running(0, 0)


def test_a_replica_ends_with_its_engine(server):
    assert_stays_on_this_machine(server.family())  # The replica that came back too.
    engine = living(server.family(), "server.engine_process")[0]
    replica = engine.parent()
    engine.kill()
    until(lambda: not living([replica]), "the replica to exit", 120)
    assert [cached(server, text(f"last {each}")) for each in range(2)] == [0, 0]


def test_ctrl_c_drains_and_leaves_no_process(server):
    with endless_stream(server, "Hello") as stream:
        family, began = server.family(), time.monotonic()
        os.killpg(server.process.pid, signal.SIGINT)
        with pytest.raises(openai.APIError, match="has stopped"):
            list(stream)
    assert time.monotonic() - began > 2
    assert server.process.wait(120) == 0
    assert living(family) == []
