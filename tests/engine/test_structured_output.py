"""Grammars and token lists, on tiny random models: what they say is noise."""

import json
import pickle
import re
import sys
import threading
import time
from unittest import mock

import jsonschema
import numpy as np
import pytest

from tests import tiny
from tests.driving import assert_idle, greedy, python, tiny_llm
from tests.speculation.conftest import NGRAM, insistent
from tinyvllm import SamplingParams, StructuredOutputsParams
from tinyvllm.course.suites.tiny_tokenizer import END, write_byte_level, write_llama2_style
from tinyvllm.sampling import grammars, masking_ahead, masks
from tinyvllm.sampling.constraints import check_constraints

SHAPE = {"hidden_size": 64, "head_dim": 64, "num_attention_heads": 1, "num_hidden_layers": 1}
SHAPE |= {"variant": "one-kv-head-tied", "tie_word_embeddings": False, "eos_token_id": END}
TEXT = {"skip_tokenizer_init": False, "max_num_seqs": 8}
SCHEMA = {
    "type": "object",
    "properties": {
        "名": {"type": "string", "minLength": 2, "maxLength": 3},
        "n": {"type": "integer", "minimum": -5, "maximum": 120},
        "l": {"type": "array", "items": {"enum": ["é", None, 1.5]}, "maxItems": 2},
    },
    "required": ["名", "n"],
    "additionalProperties": False,
}
REGEX = r"( the|he)[α-ω😀]{2,3}\d\w"
CHOICES = ["café", "caf", "日本", 'a"\\\n', "😀"]
LISTS = r"\[(x|\[x?\])?\]"
KINDS = {
    "json": (SCHEMA, lambda text: not jsonschema.validate(json.loads(text), SCHEMA)),
    "regex": (REGEX, lambda text: re.fullmatch(REGEX, text)),
    "choice": (CHOICES, CHOICES.__contains__),
    "grammar": ('root ::= "[" ("x" | "[" "x"? "]")? "]"', lambda text: re.fullmatch(LISTS, text)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tiny.write_model(tmp_path_factory.mktemp("noise"), vocab_size=288, **SHAPE)
    write_byte_level(folder)  # The model has 26 spare rows, which are no token.
    return folder


@pytest.fixture(scope="module")
def llm(folder):
    llm = tiny_llm(folder, **TEXT)
    llm.engine.core.overlap = True
    return llm


def wanting(max_tokens=80, seed=0, **given):
    own = {x: given.pop(x) for x in [*given] if x in StructuredOutputsParams.__dataclass_fields__}
    wanted = StructuredOutputsParams(**own)
    return SamplingParams(max_tokens=max_tokens, seed=seed, structured_outputs=wanted, **given)


def completions(llm, params, prompt="go"):
    params = params if isinstance(params, list) else [params]
    outputs = llm.generate([prompt] * len(params), params, use_tqdm=False)
    assert_idle(llm)
    return [each for output in outputs for each in output.outputs]


def assert_valid(kind, answers):
    for answer in answers:
        assert answer.finish_reason == "stop"
        assert "\N{REPLACEMENT CHARACTER}" not in answer.text
        assert KINDS[kind][1](answer.text), answer.text


@pytest.mark.parametrize("kind", KINDS)
def test_noise_gives_valid_and_varied_answers(llm, kind):
    answers = completions(llm, wanting(n=6, temperature=5, **{kind: KINDS[kind][0]}))
    assert_valid(kind, answers)
    assert len({each.text for each in answers}) > 1


def test_any_json_is_an_object(llm):
    bias = {ord("}"): 5, ord('"'): 5}
    answers = completions(llm, wanting(json_object=True, n=4, logit_bias=bias, max_tokens=200))
    assert {type(json.loads(each.text)) for each in answers} == {dict}


@pytest.mark.slow
@pytest.mark.parametrize("tuned", [False, True])
def test_no_other_setting_can_make_an_answer_invalid(folder, tuned):
    settings = [
        {"temperature": 0, "logit_bias": {END: 100, 5: 100}},
        {"top_k": 200, "top_p": 0.5},
        {"min_p": 0.9, "logit_bias": {5: 100}},
        {"min_tokens": 70, "top_k": 3, "top_p": 0.9},
        {"repetition_penalty": 1e6, "frequency_penalty": 2, "logprobs": 2},
        {"allowed_token_ids": [5], "bad_words": ["he", "</s>"]},
    ]
    llm = tiny_llm(folder, tuned=tuned, **TEXT)
    assert_valid("regex", completions(llm, [wanting(regex=REGEX, **x) for x in settings]))


def test_logits_that_are_all_nan_give_a_valid_answer(llm):
    sampler = llm.engine.core.runner.sampler

    def spoiled(logits, rows, sample=sampler.sample):
        logits[...] = np.nan
        return sample(logits, rows)

    with mock.patch.object(sampler, "sample", spoiled):
        assert_valid("choice", completions(llm, wanting(choice=CHOICES)))


def test_a_tokenizer_that_drops_a_first_space_and_falls_back_to_bytes(tmp_path):
    write_llama2_style(tiny.write_model(tmp_path, vocab_size=353, **SHAPE))
    assert_valid("regex", completions(tiny_llm(tmp_path, **TEXT), wanting(regex=REGEX, n=4)))


def test_after_the_end_ignore_eos_adds_no_text(llm):
    (answer,) = completions(llm, wanting(choice=["é"], ignore_eos=True, max_tokens=6))
    assert (answer.text, answer.token_ids[2:]) == ("é", [END] * 4)


def crowd():
    plain = SamplingParams(seed=9, max_tokens=20, ignore_eos=True, repetition_penalty=1.2)
    words = SamplingParams(seed=3, max_tokens=20, allowed_token_ids=[97, 98], bad_words=["aab"])
    regex = wanting(regex="(abc){4}[xé]{2}", presence_penalty=1, detokenize=False)
    return [wanting(json=SCHEMA, n=2), plain, regex, words]


@pytest.fixture(scope="module")
def expected(folder):
    """With no overlap and one request at a time, a guide has nothing to get wrong."""
    llm = tiny_llm(folder, enforce_eager=True, **TEXT | {"max_num_seqs": 1})
    answers = completions(llm, crowd())
    assert_valid("json", answers[:2])
    return [each.token_ids for each in answers]


@pytest.mark.slow
def test_overlap_graphs_and_preemption_change_no_token(folder, expected):
    llm = tiny_llm(folder, num_gpu_blocks_override=12, block_size=4, **TEXT)
    llm.engine.core.overlap = True
    assert [each.token_ids for each in completions(llm, crowd())] == expected
    assert llm.engine.scheduler.preemptions
    assert llm.engine.core.runner.graphs.replays


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ngram", "draft_model"])
def test_speculation_changes_no_token(folder, expected, method, tmp_path, monkeypatch):
    monkeypatch.setattr("tinyvllm.speculation.loop.SLOW_MASK", 9.0)
    draft = tiny.write_model(tmp_path, vocab_size=288, **SHAPE | {"intermediate_size": 8})
    config = NGRAM if method == "ngram" else {"model": str(draft), "num_speculative_tokens": 3}
    llm = insistent(folder, config, **TEXT)
    llm.engine.core.core.overlap = True
    assert [each.token_ids for each in completions(llm, crowd())] == expected
    stats = llm.engine.core.stats
    assert 0 < stats.accepted_tokens < stats.draft_tokens
    monkeypatch.setattr("tinyvllm.speculation.loop.SLOW_MASK", 0.0)
    before = stats.drafts
    completions(llm, wanting(regex="a{12}"))
    assert stats.drafts == before


@pytest.mark.slow
def test_an_interruption_changes_no_token(llm, expected):
    requests = [llm.engine.add([256, 103, 111], each) for each in crowd()[1:]]
    for _ in range(3):
        llm.engine.step(), llm.engine.step(), llm.engine.step()
        interrupting = mock.patch.object(masks, "load", side_effect=KeyboardInterrupt)
        with interrupting, pytest.raises(KeyboardInterrupt):
            while True:
                llm.engine.step()
    while llm.engine.has_work:
        llm.engine.step()
    assert [each.tokens[3:] for each in requests] == expected[2:]


def test_the_host_waits_for_a_token_only_behind_the_next_forward_pass(llm):
    events, runner = [], llm.engine.core.runner

    def download(array, real=masks.queue_download):
        result = real(array)
        return lambda: (events.append("wait"), result())[1]

    def run(batch, real=runner.run):
        events.append("forward")
        return real(batch)

    with (
        mock.patch.object(masks, "queue_download", download),
        mock.patch.object(runner, "run", run),
    ):
        completions(llm, wanting(regex="a{9}", max_tokens=3))
    assert events == ["forward", "forward", "wait", "forward", "wait"]


def test_a_mask_that_never_comes_holds_up_nobody_else(llm, monkeypatch):
    library, release = masking_ahead._library(1, None), threading.Event()

    def held(*arguments):
        assert release.wait(20)
        library.unsafe_compute_mask_ptr(*arguments)

    stuck = mock.Mock(unsafe_compute_mask_ptr=held)
    monkeypatch.setattr(masking_ahead, "_library", lambda *_: stuck)
    slow = llm.engine.add([1], wanting(regex="[ab]{5}"))
    slow.params.guide.peak, plain = 1e9, llm.engine.add([1], greedy(12, ignore_eos=True))
    for _ in range(12):
        llm.engine.step()
    assert (plain.length, slow.length) == (13, 2)
    release.set()
    while llm.engine.has_work:
        llm.engine.step()
    assert re.fullmatch("[ab]{5}", slow.text)


@pytest.mark.parametrize(("patterns", "threads"), [((REGEX, REGEX), 1), ((REGEX, LISTS), 2)])
def test_masks_made_together_are_those_made_one_by_one(llm, monkeypatch, patterns, threads):
    params = [wanting(regex=each, n=4, ignore_eos=True, max_tokens=18) for each in patterns]
    monkeypatch.setattr(masking_ahead, "THREADS", 2)
    with mock.patch.object(masking_ahead, "_library", wraps=masking_ahead._library) as library:
        together = completions(llm, params)
    assert max(call.args[0] for call in library.call_args_list) == threads
    monkeypatch.setattr(masks, "MANY", 99)
    assert completions(llm, params) == together


def test_a_matcher_that_gives_up_ends_with_an_error_and_alone(llm):
    ambiguous = 'start: x\nx: x x x | x x | "a"'
    limits = grammars.llguidance.LLParserLimits(max_items_in_row=20, verbose_errors=False)
    with mock.patch.object(grammars.llguidance, "LLParserLimits", return_value=limits):
        params = [wanting(grammar=ambiguous, min_tokens=60), wanting(choice=CHOICES)]
        failed, other = completions(llm, params)
    assert failed.finish_reason == "error"
    assert "items" in failed.stop_reason
    assert_valid("choice", [other])


def test_a_pattern_for_a_listed_name_leads_to_no_dead_end(llm):
    schema = {"properties": {"a": {"enum": [1, "x"]}}, "patternProperties": {"^a$": {"const": 1}}}
    schema |= {"type": "object", "required": ["a"], "additionalProperties": False}
    (answer,) = completions(llm, wanting(json=schema, logit_bias={ord(","): 100}))
    assert json.loads(answer.text) == {"a": 1}


def allows(llm, text, **given):
    matcher = check_constraints(wanting(**given), llm.engine.tokenizer, 288).start.deep_copy()
    ids = list(text.encode())
    return matcher.try_consume_tokens(ids) == len(ids) and matcher.is_accepting()


OPEN = {"properties": {"properties": {"properties": {"a": {"const": {"properties": {}}}}}}}
TAGS = {"triggers": ["<f"], "structures": [{"begin": "<f=1>", "schema": SCHEMA, "end": "</f>"}]}


@pytest.mark.parametrize(
    ("given", "good", "bad"),
    [
        ({"json_object": True}, '{"a": [1, 2],"b":0}', '{"a":  1}'),
        ({"json_object": True, "disable_any_whitespace": True}, '{"a":[1,2]}', '{"a": 1}'),
        ({"json_object": True, "whitespace_pattern": r"[ \n]+"}, '{\n  "a": 1\n}', '{\t"a":1}'),
        ({"json": "{}"}, '"text"', "text"),
        ({"json": OPEN}, '{"properties": {"b": 1}}', '{"properties": {"a": 1}}'),
        (
            {"json": OPEN, "disable_additional_properties": True},
            '{"properties": {"a": {"properties": {}}}}',
            '{"properties": {"b": 1}}',
        ),
        ({"regex": r"^\d/\n$"}, "1/\n", "١/\n"),
        ({"regex": ""}, "", "a"),
        ({"choice": ["", "a|b"]}, "", "a"),
        ({"grammar": 'start: "(" start? ")"'}, "((()))", "(()"),
        ({"structural_tag": TAGS}, 'So <f=1>{"名":"ab","n":1}</f>.', "So <f=1>{}</f>."),
    ],
)
def test_what_each_constraint_means(llm, given, good, bad):
    assert allows(llm, good, **given)
    assert not allows(llm, bad, **given)


def chain(length):
    """With a few thousand links, llguidance would overflow the stack of the engine's process."""
    links = {f"d{i}": {"$ref": f"#/$defs/d{i + 1}"} for i in range(length)}
    return {"$defs": links | {f"d{length}": {"type": "null"}}, "$ref": "#/$defs/d0"}


def test_a_long_constraint_is_used_unless_it_is_slow_to_compile(llm, monkeypatch):
    assert allows(llm, "null", json=chain(100))
    monkeypatch.setattr(grammars, "MAX_SECONDS", 0.05)
    with pytest.raises(ValueError, match=r"too large to compile within 0\.05 s"):
        allows(llm, "a", regex="a?" * 90_000)


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    return schema


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "exactly one .* given none"),
        ({"regex": "a", "choice": ["a"]}, "given regex and choice"),
        ({"json_object": False}, "only be True"),
        ({"choice": []}, "empty list"),
        ({"choice": "ab"}, "list of strings"),
        ({"choice": ["\ud800"]}, "surrogate"),
        ({"json": " "}, "empty string"),
        ({"json": "{"}, "Expecting property name"),
        ({"json": "[1]"}, "is an object"),
        ({"json": int}, "must be a dict"),
        ({"json": {"const": {1}}}, "cannot be written as JSON"),
        ({"json": {"type": "text"}}, "Invalid type: text"),
        ({"json": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"json": {"type": "string", "minLength": 3, "maxLength": 2}}, "Unsatisfiable"),
        ({"json": {"$ref": "#/$defs/gone"}}, "gone"),
        ({"json": nested(200)}, "recursion"),
        ({"json": nested(5000)}, "recursion"),
        ({"json": {"enum": [*range(50_000)]}}, "characters, and the most is 200,000"),
        ({"json": chain(3000)}, "nested too deeply"),
        ({"json": "{" + " " * 3000 + "]"}, "Expecting property name"),
        ({"regex": "(a"}, "unclosed group"),
        ({"regex": "(?=a)"}, "look-around"),
        ({"grammar": "not a grammar"}, "Failed to convert the grammar"),
        ({"grammar": 'start: start "a"'}, "no text can satisfy it"),
        ({"structural_tag": "{}"}, "needs `triggers`"),
    ],
)
def test_a_bad_constraint_is_refused_quickly_by_its_cause(llm, given, words):
    began = time.process_time()
    with pytest.raises((TypeError, ValueError), match=words) as refusal:
        llm.generate(["a", "b"], [greedy(1), wanting(**given)], use_tqdm=False)
    assert time.process_time() - began < 0.5
    assert len(str(refusal.value)) < 500
    assert_idle(llm)


def test_a_model_that_cannot_end_or_has_no_text_is_refused(folder, llm):
    with pytest.raises(ValueError, match="skip_tokenizer_init"):
        tiny_llm(folder).generate([1], wanting(regex="a"))
    endless = mock.patch.object(llm.engine.core, "eos_token_ids", ())
    with endless, pytest.raises(ValueError, match="needs an EOS token"):
        llm.generate([1], wanting(regex="a"))


def test_settings_are_plain_data_and_a_schema_is_read_once(llm):
    params = wanting(json=(schema := {"const": 1}))
    schema["const"] = 2
    assert completions(llm, params)[0].text == "1"
    assert pickle.loads(pickle.dumps(params)) == params == params.clone() != wanting(json=schema)


def test_without_llguidance_the_error_says_how_to_get_it_and_lists_still_work(llm):
    with mock.patch.dict(sys.modules, llguidance=None):
        del sys.modules[grammars.__name__]
        with pytest.raises(ValueError, match=r'pip install -e "\.\[structured\]"'):
            completions(llm, wanting(regex="a"))
        assert completions(llm, greedy(2, allowed_token_ids=[97]))[0].text == "aa"


@pytest.mark.slow
def test_a_request_that_asks_for_none_of_it_imports_none_of_it(folder):
    program = f"""
import sys, tinyvllm
llm = tinyvllm.LLM({str(folder)!r}, num_gpu_blocks_override=4)
llm.generate("a", tinyvllm.SamplingParams(min_p=0.1, max_tokens=2))
print([x for x in sys.modules if x.endswith(("llguidance", ".guide", ".masks", ".pacing"))])"""
    assert python("-c", program).stdout == "[]\n"


def test_bad_words_rule_out_only_the_token_that_would_complete_one(llm):
    params = SamplingParams(n=4, seed=0, max_tokens=30, allowed_token_ids=[*b"abc "])
    free = "|".join(each.text for each in completions(llm, params))
    params.bad_words = ["c", "ab"]
    held = "|".join(each.text for each in completions(llm, params))
    assert set(free) == set("abc |") and "ab" in free
    assert set(held) == set("ab |") and "ab" not in held and "ba" in held


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"allowed_token_ids": []}, "cannot be empty"),
        ({"allowed_token_ids": [288]}, "outside the vocabulary"),
        ({"allowed_token_ids": [-1]}, "at least 0"),
        ({"bad_words": "word"}, "list of strings"),
        ({"bad_words": [""]}, "empty string"),
        ({"bad_words": ["word"] * 3000}, "12,000 characters"),
        ({"structured_outputs": {"regex": "a"}}, "must be a StructuredOutputsParams"),
        ({"detokenize": False, "stop": "a"}, "no stop strings"),
    ],
)
def test_a_bad_list_is_refused(llm, given, words):
    with pytest.raises((TypeError, ValueError), match=words):
        completions(llm, SamplingParams(**given))
