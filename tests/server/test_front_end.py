"""The front end makes the text and keeps the figures, from nothing but the engine's ids."""

import asyncio
import contextlib
import json
import random
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.driving import assert_idle, greedy
from tests.server.stressing import ENDLESS
from tinyvllm import LLM, Logprob, SamplingParams
from tinyvllm.engine.detokenizer import Detokenizer
from tinyvllm.loading.tokenizer import Tokenizer
from tinyvllm.sampling_params import StructuredOutputsParams
from tinyvllm.server import worker
from tinyvllm.server.async_engine import AsyncEngine, Job, Update
from tinyvllm.server.messages import Abort, Unpacker, pack
from tinyvllm.server.model import ServedModel, describe
from tinyvllm.server.orders import Reader
from tinyvllm.server.replies import Chat
from tinyvllm.server.spellings import Spellings


def test_messages_survive_being_cut_anywhere():
    messages = [Abort([1]), Abort([]), Abort(list(range(300)))]
    data = b"".join(map(pack, messages))
    for size in (1, 7, 9, 100, len(data)):
        unpacker = Unpacker()
        pieces = [data[start : start + size] for start in range(0, len(data), size)]
        assert [each for piece in pieces for each in unpacker.feed(piece)] == messages


@pytest.mark.parametrize(("backlog", "wanted"), [(9, "a x b y c"), (3, "a xy bc"), (0, "abc xy")])
def test_updates_merge_only_past_the_backlog(backlog, wanted):
    async def read():
        job = Job([[1]], SamplingParams(n=2))
        for index, text in zip([0, 1, 0, 1, 0], "axbyc", strict=True):
            job.put(Update(index, text, finish_reason="stop" if text in "yc" else None), backlog)
        return [update.text async for update in job.updates()]

    assert asyncio.run(read()) == wanted.split()


@pytest.mark.parametrize(
    ("decoder", "names"),
    [
        ({"type": "BPEDecoder", "suffix": "</w>"}, ["a", "b</w>", "c", "d</w>"]),
        ({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}, ["a", "▁", "▁b"]),
        (None, ["a", "Ġb", "Ã", "©", "â", "Ĥ", "¬"]),
    ],
    ids=["suffix", "metaspace", "bytes"],
)
def test_remembered_spellings_are_the_tokenizers(decoder, names, tmp_path):
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    model = {"type": "BPE", "vocab": {name: i for i, name in enumerate(names)}, "merges": []}
    rules = {"version": "1.0", "added_tokens": [], "model": model, "decoder": decoder or bytewise}
    (tmp_path / "tokenizer.json").write_text(json.dumps(rules))
    tokenizer, draw = Tokenizer(tmp_path), random.Random(0)
    remembered = Spellings(tokenizer)
    for _ in range(30):
        ours, plain = Detokenizer(remembered, []), Detokenizer(tokenizer, [])
        ids = draw.choices(range(len(names) + 1), k=8)
        assert list(map(ours.push, ids)) == list(map(plain.push, ids))


def test_a_stop_string_in_the_front_end_ends_the_engines_request(serve):
    served, settings = serve(), {"temperature": 1e5, "seed": 1}
    params = SamplingParams(max_tokens=9, ignore_eos=True, **settings)
    text = served.llm.generate("a", params, use_tqdm=False)[0].outputs[0].text
    reply = json.loads(served.ask(ENDLESS | settings | {"stop": text[4:6], "logprobs": 0})[1])
    (choice,) = reply["choices"]
    assert (choice["text"], choice["stop_reason"]) == (text[:4], text[4:6])
    assert choice["logprobs"]["tokens"] == list(text[:6])
    served.wait_for("num_requests_running", 0)
    assert reply["usage"]["completion_tokens"] == served.metric("generation_tokens_total") == 6
    assert_idle(served.llm)


def test_a_slow_grammar_holds_up_nobody_and_can_be_aborted(talking_folder, monkeypatch):
    llm, compiled = LLM(talking_folder, num_gpu_blocks_override=8000), threading.Event()
    llm.engine.core.eos_token_ids = (0,)  # A grammar needs one.
    monkeypatch.setattr(worker, "check_constraints", lambda *_: compiled.wait(30))
    guided = SamplingParams(structured_outputs=StructuredOutputsParams(regex="a{9999}"))

    async def run():
        engine = AsyncEngine(llm, 8)
        await engine.start()
        engine.submit(slow := Job([[1]], guided))
        engine.submit(plain := Job([[1]], greedy(3, ignore_eos=True)))
        assert [x.finish_reason async for x in plain.updates()][-1] == "length"
        engine.abort(slow)
        await asyncio.sleep(0.05)
        compiled.set()
        assert [(x.text, x.finish_reason) async for x in slow.updates()] == [("", "abort")]
        await engine.stop()

    asyncio.run(asyncio.wait_for(run(), 20))
    assert_idle(llm)


def test_the_front_end_tokenizes_with_whichever_encode_the_package_has(chatting, monkeypatch):
    """It may be a learner's."""
    reader = Reader(ServedModel(describe(chatting.llm)), "m", 8, None)
    monkeypatch.setattr(Tokenizer, "encode", lambda *_: [7])
    assert reader.completion(b'{"prompt": "abc"}').prompts == [[7]]


def test_the_front_end_compiles_no_grammar(chatting, monkeypatch):
    monkeypatch.setattr("tinyvllm.sampling.grammars.compiler_for", None)
    reader = Reader(ServedModel(describe(chatting.llm)), "m", 8, None)
    order = reader.completion(b'{"prompt": "a", "structured_outputs": {"regex": "b"}}')
    assert order.params.structured_outputs.regex == "b"


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_with_many_logprobs_is_written_in_turns(stream, chatting):
    reader = Reader(ServedModel(describe(chatting.llm)), "m", 8, None)
    body = {"messages": [{"role": "user", "content": "a"}], "logprobs": True, "top_logprobs": 20}
    order = reader.chat(json.dumps(body | {"stream": stream}).encode())
    reply, scores = Chat(order, "m", None), {x: Logprob(-1.0, x + 1, "é") for x in range(20)}
    reply.job.put(Update(0, "", [1] * 2000, [scores] * 2000, finish_reason="stop"))

    async def run():
        writing, turns = (
            asyncio.ensure_future(anext(reply.events()) if stream else reply.whole()),
            0,
        )
        while not writing.done():
            turns += 1
            await asyncio.sleep(0)
        return json.loads(writing.result().removeprefix(b"data: ").splitlines()[0]), turns

    found, turns = asyncio.run(run())
    entries = found["choices"][0]["logprobs"]["content"]
    assert [len(each["top_logprobs"]) for each in entries] == [20] * 2000
    assert turns > 8


def test_the_metrics_have_vllms_names_too(serve):
    served = serve(engine={"max_num_seqs": 1, "block_size": 4})
    body = {"prompt": "0123456789", "max_tokens": 5, "ignore_eos": True}
    assert served.ask(body)[0] == 200
    with contextlib.closing(served.begin(ENDLESS)):
        served.wait_for("num_requests_running", 1)
        queued = served.begin(body)
        served.wait_for("num_requests_waiting", 1)
        threading.Event().wait(0.2)
    assert queued.getresponse().status == 200

    families = text_string_to_metric_families(served.ask(path="/metrics")[1])
    samples = [each for family in families for each in family.samples if "vllm:" in each.name]
    theirs = [each for each in samples if each.name.startswith("vllm:")]
    assert {each.labels["model_name"] for each in theirs} == {"m"}
    found = {
        (x.name[5:], x.labels.get("finished_reason") or x.labels.get("le")): x.value for x in theirs
    }
    made = served.metric("generation_tokens_total")
    wanted = {
        ("request_success_total", "length"): 2,
        ("request_success_total", "abort"): 1,
        ("prompt_tokens_total", None): 21,
        ("prefix_cache_queries_total", None): 21,
        ("prefix_cache_hits_total", None): 8,
        ("inter_token_latency_seconds_count", None): made - 3,
        ("iteration_tokens_total_sum", None): 21 - 8 + made,
        ("num_requests_waiting_by_reason", None): 0,
        ("request_generation_tokens_sum", None): 10,
        ("request_prompt_tokens_bucket", "5.0"): 0,
        ("request_prompt_tokens_bucket", "10.0"): 2,
        ("request_queue_time_seconds_bucket", "+Inf"): 3,
    }
    assert {key: found[key] for key in wanted} == wanted
    queue, prefill, first = (
        found[f"{name}_seconds_sum", None]
        for name in ("request_queue_time", "request_prefill_time", "time_to_first_token")
    )
    assert queue > 0.2 and prefill > 0 and queue + prefill == pytest.approx(first)
