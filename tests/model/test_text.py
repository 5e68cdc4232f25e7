import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2.exceptions import SecurityError

from tests import tiny
from tests.llama_shaped import starting_with
from tinyvllm import LLM
from tinyvllm.course.suites.tiny_tokenizer import write_byte_level, write_llama2_style
from tinyvllm.engine.detokenizer import Detokenizer
from tinyvllm.model.chat import ChatTemplate
from tinyvllm.model.hub import ModelError
from tinyvllm.model.tokenizer import Tokenizer

QUESTION = [{"role": "user", "content": "Where do peppers 🌶 come from?"}]


@pytest.fixture(scope="module")
def tokenizer(real_folder):
    return Tokenizer(real_folder)


def streamed(tokenizer, ids, prompt=()):
    detokenizer = Detokenizer(tokenizer, list(prompt))
    return [*map(detokenizer.push, ids), detokenizer.finish()]


def test_ids_are_those_of_transformers(tokenizer, real_folder, references):
    passage = (Path(tiny.__file__).with_name("references") / "passage.txt").read_text()
    assert tokenizer.encode(passage) == references["passage_ids"].tolist()
    chat = ChatTemplate(real_folder).render(QUESTION)
    assert tokenizer.encode(chat, add_special_tokens=False) == references["chat_ids"].tolist()


def test_a_character_split_over_tokens_arrives_whole(tokenizer):
    assert streamed(tokenizer, [10813, 230, 131]) == ["", "", "🌶", ""]
    assert streamed(tokenizer, [10813, 230]) == ["", "", ""]
    assert streamed(tokenizer, tokenizer.encode(" hot"), [10813, 230, 131]) == [" hot", ""]
    assert streamed(tokenizer, [131], [10813, 230]) == ["🌶", ""]


@pytest.mark.parametrize("write", [write_byte_level, write_llama2_style])
@pytest.mark.parametrize("ending", ["a", "é", "本", "🌶", "aaa", "é本", "本本"])
def test_a_prompts_last_characters_do_not_garble_the_answer(write, ending, tmp_path):
    # Each byte is a token, so the last four tokens may begin at any byte of a character.
    write(tmp_path)
    prompt, answer = f"Say:🌶{ending}".encode(), "本é!".encode()
    assert streamed(Tokenizer(tmp_path), answer, prompt) == ["", "", "本", "", "é", "!", ""]


def test_the_rest_of_a_prompts_last_character_brings_no_stray_bytes(tmp_path):
    write_byte_level(tmp_path)
    text = "Say:é🌶".encode()
    assert streamed(Tokenizer(tmp_path), text[-1:], text[:-1]) == ["🌶", ""]


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(min_codepoint=32, max_codepoint=0x2FFFF, codec="utf-8")))
def test_streaming_gives_what_decoding_gives(tokenizer, text):
    ids = tokenizer.encode(text + ".")
    assert "".join(streamed(tokenizer, ids, [504])) == tokenizer.decode(ids)


def test_a_template_that_writes_bos_itself_gets_one(real_folder, tmp_path):
    bos = "<|im_start|>"
    spec = starting_with(json.loads((real_folder / "tokenizer.json").read_text()), bos, 1)
    tiny.write_config(tmp_path, vocab_size=49152)
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"bos_token": {"content": bos}}))
    (tmp_path / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}")
    llm = LLM(tmp_path, load_format="dummy", num_gpu_blocks_override=8)
    for (output,) in (llm.chat(QUESTION), llm.generate(QUESTION[0]["content"])):
        assert output.prompt_token_ids[0] == 1
        assert output.prompt_token_ids.count(1) == 1


def test_templates_run_in_transformers_dialect_and_in_a_sandbox(tmp_path):
    def render(template, messages=QUESTION):
        (tmp_path / "chat_template.jinja").write_text(template)
        return ChatTemplate(tmp_path).render(messages)

    with pytest.raises(ModelError, match="no chat template"):
        ChatTemplate(tmp_path)
    assert render("{% for m in messages %}\n{{ '🌶<'|tojson }}{% break %}{% endfor %}") == '"🌶<"'
    assert render("{{ strftime_now('%Y') }}").isdigit()
    with pytest.raises(ValueError, match="refused these messages: no users"):
        render("{{ raise_exception('no users') }}")
    with pytest.raises(SecurityError):
        render("{{ messages.append(1) }}")
    with pytest.raises(TypeError, match="role and a text content"):
        render("hello", [{"role": "user"}])


def test_parts_of_text_and_the_developer_role(real_folder):
    render, parts = ChatTemplate(real_folder).render, [{"type": "text", "text": t} for t in "ab"]
    modern, plain = {"role": "developer", "content": parts}, {"role": "system", "content": "a\nb"}
    assert render([modern]) == render([plain])
