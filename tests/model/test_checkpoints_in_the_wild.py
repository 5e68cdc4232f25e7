"""Checkpoints as downloads and fine-tuning scripts leave them."""

import json
import shutil
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests import tiny
from tests.driving import all_logits, tiny_llm
from tinyvllm.device import current
from tinyvllm.loading import weights
from tinyvllm.loading.chat import ChatTemplate
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.loading.config import read_config
from tinyvllm.loading.hub import ModelError
from tinyvllm.loading.tokenizer import Tokenizer
from tinyvllm.models.llama import load_llama

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def logits_from(folder):
    return all_logits(tiny_llm(folder), tiny.random_ids(9), [9])


def resaved(folder, change, variant="grouped-scaled", **config):
    tensors = tiny.random_tensors(tiny.write_config(folder, variant, **config))
    save_file(change(tensors), folder / "model.safetensors")
    return folder


def test_float16_is_converted_and_says_so(tiny_folder, tmp_path, capsys):
    resaved(tmp_path, lambda tensors: {k: v.astype(np.float16) for k, v in tensors.items()})
    np.testing.assert_allclose(logits_from(tmp_path), logits_from(tiny_folder), atol=0.03)
    assert capsys.readouterr().err.count("converting float16 weights to bf16") == 1


def test_harmless_leftovers_change_nothing(tiny_folder, tmp_path):
    old = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(32, np.float32)}
    resaved(
        tmp_path, lambda tensors: tensors | old, use_cache=False, dtype="float32", head_dim=None
    )
    stale = {"weight_map": {"model.norm.weight": "model-00001-of-00002.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(stale))
    (tmp_path / "training_args.bin").write_bytes(b"not to be opened")
    np.testing.assert_array_equal(logits_from(tmp_path), logits_from(tiny_folder))


def test_a_head_that_was_trained_apart_is_used(tiny_folder, tmp_path, capsys):
    shutil.copy(tiny_folder / "model.safetensors", tmp_path)
    tiny.write_config(tmp_path, tie_word_embeddings=True)
    np.testing.assert_array_equal(logits_from(tmp_path), logits_from(tiny_folder))
    assert "Using lm_head.weight" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: {f"_orig_mod.{name}": each for name, each in t.items()}, "unwrap the model"),
        (
            lambda t: {name: each.astype(np.int8) for name, each in t.items()},
            "I8.*seems to be quantized",
        ),
        (lambda t: t | {"model.layers.0.self_attn.q_proj.bias": np.ones(1)}, "no use for.*bias"),
    ],
)
def test_tensors_that_would_be_misread(change, words, tmp_path):
    with pytest.raises(ModelError, match=words):
        tiny_llm(resaved(tmp_path, change))


def test_a_qwen_without_its_biases(tmp_path):
    resaved(tmp_path, lambda t: {name: t[name] for name in t if "bias" not in name}, "qwen2")
    with pytest.raises(ModelError, match=r"no tensor .*q_proj\.bias"):
        tiny_llm(tmp_path)


@pytest.mark.parametrize(
    ("gone", "present", "text", "words"),
    [
        ("model.safetensors", "model.safetensors", POINTER, "git lfs pull"),
        ("config.json", "config.json", POINTER, "git lfs pull"),
        ("config.json", "config.json", '{"model_', "Download it again"),
        ("model.safetensors", "pytorch_model.bin", "", "never loads one"),
        ("model.safetensors", "consolidated.00.pth", "", "never loads one"),
        ("model.safetensors", "model.gguf", "", "GGUF"),
        ("config.json", "adapter_config.json", "{}", "LoRA adapter"),
        (
            "model.safetensors",
            "model.safetensors.index.json",
            '{"weight_map": {"a": "model-2.safetensors"}}',
            r"model-2\.safetensors is missing\. Download",
        ),
    ],
)
def test_a_wrong_file_is_named_with_its_cure(gone, present, text, words, tmp_path):
    (tiny.write_model(tmp_path) / gone).unlink()
    (tmp_path / present).write_text(text)
    with pytest.raises(ModelError, match=words):
        tiny_llm(tmp_path)


def test_a_tokenizer_saved_by_a_training_script(real_folder, tmp_path):
    rules = json.loads((real_folder / "tokenizer.json").read_text())
    rules["truncation"] = {"max_length": 3, "strategy": "LongestFirst", "stride": 0}
    rules["padding"] = {"strategy": {"Fixed": 99}, "direction": "Right", "pad_id": 0}
    rules["model"]["dropout"] = 0.9
    (tmp_path / "tokenizer.json").write_text(json.dumps(rules))
    text = "Nothing here may be cut short, padded or split at random."
    assert Tokenizer(tmp_path).encode(text) == Tokenizer(real_folder).encode(text)


@pytest.mark.parametrize("version", [4, 5])
def test_an_end_token_that_only_the_tokenizer_knows(version, tmp_path):
    tiny.write_config(tmp_path, eos_token_id=3)
    settings = {"eos_token": "<|end|>"}
    if version == 4:
        settings["added_tokens_decoder"] = {"7": {"content": "<|end|>"}}
    else:
        added = {"added_tokens": [{"id": 7, "content": "<|end|>"}]}
        (tmp_path / "tokenizer.json").write_text(json.dumps(added))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert read_config(tmp_path).eos_token_ids == (3, 7)


def test_a_template_saved_by_a_training_script(tmp_path):
    (tmp_path / "special_tokens_map.json").write_text('{"bos_token": {"content": "<s>"}}')
    text = "{{ bos_token }}{% generation %}{{ messages[0].content }}{% endgeneration %}{{ mood }}"
    (tmp_path / "chat_template.jinja").write_text(text)
    assert ChatTemplate(tmp_path).render([{"role": "user", "content": "Hi"}], mood="!") == "<s>Hi!"


def test_loading_holds_one_tensor_at_a_time_on_the_host(tmp_path):
    checkpoint = Checkpoint(tiny.write_model(tmp_path, num_hidden_layers=12))
    total, held = (tmp_path / "model.safetensors").stat().st_size, []

    def off_the_host(shape):
        return np.broadcast_to(np.int8(0), shape)

    def note(*_):
        held.append(tracemalloc.get_traced_memory()[0])

    current()
    tracemalloc.start()
    with mock.patch.multiple(weights, empty=off_the_host, upload=note):
        load_llama(checkpoint)
    tracemalloc.stop()
    assert 100_000 < max(held) < total / 10
