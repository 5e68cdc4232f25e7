"""Through the official client."""

import json

import openai
import pytest

from tests.driving import greedy
from tinyvllm import LLM

# The client marks /v1/completions as old. Evaluation tools still depend on it.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.mark.slow
def test_the_real_model_answers(serve, real_llm):
    client = serve(real_llm).client
    assert [model.id for model in client.models.list()] == ["m"]
    question = [{"role": "user", "content": [{"type": "text", "text": "Name France's capital."}]}]
    reply = client.chat.completions.create(model="m", messages=question, temperature=0, stop=".")
    assert "Paris" in reply.choices[0].message.content
    assert (reply.choices[0].message.role, reply.choices[0].finish_reason) == ("assistant", "stop")

    text = "Hi 🦒 café"
    scored = client.completions.create(model="m", prompt=text, echo=True, logprobs=0, max_tokens=0)
    found = scored.choices[0].logprobs
    assert "".join(found.tokens) == text
    assert all(map(text.startswith, found.tokens, found.text_offset))


def test_a_completion_is_what_generate_gives_streamed_or_not(serve, talking_folder):
    (wanted,) = LLM(talking_folder, max_model_len=64, tuned=True).generate("Hi!", greedy(6))
    create, text = serve().client.completions.create, wanted.outputs[0].text
    for prompt in ("Hi!", ["Hi!"], wanted.prompt_token_ids, [wanted.prompt_token_ids]):
        reply = create(model="m", prompt=prompt, temperature=0, max_tokens=6, echo=True)
        assert (reply.choices[0].text, reply.choices[0].finish_reason) == ("Hi!" + text, "length")
        assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (3, 9)

    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = create(model="m", prompt="Hi!", temperature=0, max_tokens=6, **options)
    assert [chunk.choices[0].text for chunk in chunks] == list(text)
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * 5 + ["length"]
    assert (last.choices, last.usage.completion_tokens) == ([], 6)


def test_a_streamed_stop_string_never_shows(serve):
    create = serve().client.completions.create
    ask = {"model": "m", "prompt": "a", "temperature": 1e5, "seed": 3, "max_tokens": 12}
    text = create(**ask).choices[0].text
    chunks = [chunk.choices[0] for chunk in create(**ask, stop=text[4:8], stream=True)]
    assert [each.text for each in chunks] == [*text[:4], "", "", "", ""]
    assert (chunks[-1].finish_reason, chunks[-1].stop_reason) == ("stop", text[4:8])


def test_several_prompts_with_several_answers(serve):
    reply = serve().client.completions.create(
        model="m", prompt=["a", "bc"], n=2, max_tokens=2, echo=True, logprobs=0
    )
    assert [(each.index, each.text[:-2]) for each in reply.choices] == [
        *enumerate(["a", "a", "bc", "bc"])
    ]
    assert [len(each.logprobs.tokens) for each in reply.choices] == [3, 3, 4, 4]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (3, 8)


def test_scoring_as_lm_eval_asks_for_it(serve):
    create = serve().client.completions.create
    ask = {"model": "m", "temperature": 0, "echo": True, "logprobs": 1, "seed": 1234}
    scores = create(prompt=[[40, 50, 60]], max_tokens=1, **ask).choices[0].logprobs
    assert (scores.token_logprobs[0], scores.top_logprobs[0]) == (None, None)
    assert scores.text_offset == [0, 1, 2, 3]
    pairs = zip(scores.token_logprobs[1:], scores.top_logprobs[1:], strict=True)
    assert [own == max(top.values()) for own, top in pairs] == [False, False, True]
    only_scored = create(prompt=[[40, 50, 60]], max_tokens=0, **ask)
    assert only_scored.choices[0].logprobs.token_logprobs == scores.token_logprobs[:-1]
    assert only_scored.usage.completion_tokens == 0


def test_chat_streams_with_logprobs(serve):
    ask = {"model": "m", "messages": HELLO, "max_completion_tokens": 3, "temperature": 0}
    create = serve().client.chat.completions.create
    chunks = [c.choices[0] for c in create(**ask, stream=True, logprobs=True, top_logprobs=2)]
    assert [each.delta.role for each in chunks] == ["assistant", None, None]
    assert (
        "".join(each.delta.content for each in chunks) == create(**ask).choices[0].message.content
    )
    for chunk in chunks:
        (entry,) = chunk.logprobs.content
        assert bytes(entry.bytes).decode() == entry.token == chunk.delta.content
        assert entry.logprob == entry.top_logprobs[0].logprob >= entry.top_logprobs[1].logprob


def test_the_api_key(serve):
    served = serve(api_key="secret")
    with pytest.raises(openai.AuthenticationError, match="missing or wrong"):
        served.client.completions.create(model="m", prompt="a")
    assert served.ask(path="/v1/models")[0] == 401
    assert served.client.with_options(api_key="secret").models.list().data
    assert served.ask(path="/health")[0] == 200


def test_every_refusal_has_openais_shape_and_names_its_cause(serve):
    served, chat = serve(engine={"max_model_len": 50}), "/v1/chat/completions"
    refusals = [
        (400, "not valid JSON", b"{"),
        (400, "not valid JSON", b"[" * 100_000),
        (400, "not valid JSON", b'{"prompt": "\\ud800"}'),
        (400, "The body", b"[]"),
        (400, "prompt: Field required", {}),
        (400, "prompt is empty", {"prompt": ""}),
        (400, "prompt is empty", {"prompt": []}),
        (400, "outside the vocabulary", {"prompt": [[1], [999]]}),
        (400, "integers", {"prompt": [10**30]}),
        (400, "does not support 'suffix'", {"prompt": "a", "suffix": "b"}),
        (400, "best_of", {"prompt": "a", "best_of": 2}),
        (400, "temperature", {"prompt": "a", "temperature": -1}),
        (400, "temperature", {"prompt": "a", "temperature": "hot"}),
        (400, "temperature", {"prompt": "a", "temperature": float("nan")}),
        (400, "max_tokens", {"prompt": "a", "max_tokens": 0}),
        (400, "maximum context length of 50", {"prompt": "a", "max_tokens": 50}),
        (400, "no room for an answer", {"prompt": "a" * 50}),
        (400, "logit_bias", {"prompt": "a", "logit_bias": {"999": 1}}),
        (400, "at most 16,384", {"prompt": "a", "n": 10**9}),
        (400, "the most is", {"prompt": "a", "n": 10_000}),
        (404, "no model 'other'", {"prompt": "a", "model": "other"}),
        (404, "Not Found", None, "/v1/embeddings"),
        (405, "Method Not Allowed", None),
        (400, "tools", {"messages": HELLO, "tools": [{"type": "function"}]}, chat),
        (400, "messages.0.content", {"messages": [{"role": "user"}]}, chat),
        (400, "text content", {"messages": [{"role": "user", "content": [{"type": "x"}]}]}, chat),
        (400, "at most 32", {"prompt": "a", "stop": ["b"] * 33}),
        (400, "at least one message", {"messages": []}, chat),
        (400, "needs logprobs", {"messages": HELLO, "top_logprobs": 2}, chat),
    ]
    for wanted, words, *request in refusals:
        status, text = served.ask(*request)
        error = json.loads(text)["error"]
        assert (status, set(error)) == (wanted, {"message", "type", "param", "code"}), text
        assert words in error["message"]
    assert served.ask({"prompt": "a", "suffix": None, "top_k": 10**30, "seed": 10**30})[0] == 200
