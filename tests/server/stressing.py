"""Awkward clients, and `tinyvllm serve` as a process. benchmarks/soak.py uses them too."""

import contextlib
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.driving import ROOT
from tests.server.conftest import Served

ENDLESS = {"prompt": "a", "max_tokens": 90_000, "ignore_eos": True}
SHORT = {"prompt": "b", "max_tokens": 3}


def until(condition, what="it", seconds=30):
    """The longer it has waited, the less often it asks."""
    start = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"Waited in vain for {what}"
        time.sleep(min(0.25, 0.01 + waited / 10))
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def error_of(text, stream=True):
    """A stream's error must be its last event before [DONE]."""
    if stream:
        *_, text, done, rest = text.split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
    return json.loads(text.removeprefix("data: "))["error"]


def engine_of(front_end):
    children = psutil.Process(front_end.pid).children()
    return next((x for x in children if "engine_process" in " ".join(x.cmdline())), None)


@contextlib.contextmanager
def starting(folder, *flags):
    command = [sys.executable, "-m", "tinyvllm", "serve", folder, "--port", "0", *flags]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(folder, *flags):
    """Yield a client, the front end's process and the engine's."""
    with starting(folder, *flags) as process:
        line = next(each for each in process.stderr if "serving" in each)
        yield Served(re.search(r"http://127\.0\.0\.1:\d+", line)[0]), process, engine_of(process)


_GOOD = [{}, {}, {"n": 2}, {"top_p": 0.5}, {"stop": "a"}, {"logprobs": 2, "echo": True}]
_GOOD += [{"min_p": 0.1}, {"stop": [chr(0x410 + 4 * i) for i in range(32)]}]
_BAD = [{"prompt": ""}, {"prompt": "x" * 99}, {"top_k": -5}, {"prompt": [0.5] * 2000}]
_BAD += [{"prompt": ["fits", "x" * 99]}, {"logit_bias": {"99999": 1}}, {"n": 2, "temperature": 0}]
_STATUSES = {"good": (200, 429), "slow": (200, 429), "bad": (400, 429), "garbage": (400, 429)}


def one_of_many(served, seed):
    draw = random.Random(seed)
    prompt = "shared beginning " * draw.randint(0, 1) + "x" * draw.randint(1, 9)
    body = {"prompt": prompt, "max_tokens": draw.randint(1, 12), "stream": draw.random() < 0.5}
    body |= draw.choice(_GOOD)
    fate = draw.choices([*_STATUSES, "leaves", "stops short"], [55, 8, 10, 4, 20, 3])[0]
    if fate == "bad":
        body |= draw.choice(_BAD)
    if fate == "stops short":
        with contextlib.closing(served.connect()) as connection:
            connection.request("POST", "/v1/completions", b'{"prompt"', {"Content-Length": "99"})
        return fate, None
    raw = json.dumps(body).encode()[:-3] + b"\xff" if fate == "garbage" else body
    with contextlib.closing(served.begin(raw, narrow=fate == "slow")) as connection:
        if fate == "leaves":
            time.sleep(draw.random() * 0.03)
            return fate, None
        response, text = connection.getresponse(), b""
        for _ in range(5 * (fate == "slow")):
            text += response.read(50)
            time.sleep(0.02)
        text += response.read()
    assert response.status in _STATUSES[fate], (body, text)
    if response.status == 200:
        assert len(re.findall(rb'"finish_reason": ?"', text)) == body.get("n", 1), text
    return fate, response.status


def soak(served, seeds):
    """Afterwards, no request is left and every KV block is free."""
    with ThreadPoolExecutor(10) as pool:
        outcomes = Counter(pool.map(lambda seed: one_of_many(served, seed), seeds))
    time.sleep(0.3)
    for gauge in ("num_requests_waiting", "num_requests_running", "kv_cache_usage_perc"):
        served.wait_for(gauge, 0)
    return outcomes
