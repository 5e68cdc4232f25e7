"""Quantized checkpoints, held against what their makers' own tools wrote and read."""

import json
import re
import shutil
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests import tiny
from tests.driving import all_logits, answers, greedy, tiny_llm
from tests.quantized import IDS, OURS, probe, write_plain
from tinyvllm.config import EngineConfig
from tinyvllm.course.experiments.memory import device_with
from tinyvllm.course.layout import PACKAGE
from tinyvllm.course.references.oracle import run_oracle
from tinyvllm.device import DeviceError, bf16
from tinyvllm.layers.linear import Bf16Linear
from tinyvllm.layers.quantized import quantized_linear
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import LLAMA_8B_SHAPE
from tinyvllm.loading.footprint import group_bytes, weight_bytes
from tinyvllm.loading.fp8 import Fp8Matrix, quantize_fp8
from tinyvllm.loading.hub import ModelError
from tinyvllm.loading.int4 import Int4Matrix
from tinyvllm.loading.opening import in_every_layer, open_checkpoint
from tinyvllm.loading.quantization_config import compressed_tensors_config
from tinyvllm.loading.quantized import quantized_groups
from tinyvllm.loading.raw_tensors import RawTensors
from tinyvllm.loading.schemes import Fp8Scheme, Int4Scheme
from tinyvllm.loading.shapes import HEAD, tensor_groups
from tinyvllm.my_engine import my_llm

# How many matrices each has quantized, and how.
PUBLISHED = {
    "compressed-128": (7, Int4Scheme(128, True)),
    "compressed-32-asymmetric-head-qwen3": (7, Int4Scheme(32, False)),
    "compressed-64-mixed-qwen2": (6, Int4Scheme(64, True)),
    "gptq-128": (7, Int4Scheme(128, True, "gptq")),
    "gptq-32-asymmetric-qwen2": (6, Int4Scheme(32, False, "gptq")),
    "gptq-v2-64-asymmetric": (7, Int4Scheme(64, False, "gptq_v2")),
    "awq-64-qwen2": (7, Int4Scheme(64, False, "awq")),
    "fp8-channel": (7, Fp8Scheme("channel")),
    "fp8-block": (7, Fp8Scheme("block")),
    "fp8-tensor-static": (7, Fp8Scheme("tensor")),
    "fp8-scale-inv-qwen3": (7, Fp8Scheme("block", "weight_scale_inv")),
}
UP, DUMMY = "model.layers.0.mlp.up_proj", EngineConfig(load_format="dummy")


def distance(found, wanted):
    wanted = wanted.astype(np.float32)
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.fixture
def edited(published, tmp_path):
    """A copy of a model, with changes to its quantization_config, its tensors or its config."""

    def edit(name, quantization=None, tensors=None, weights=None, **settings):
        folder = shutil.copytree(published / name, tmp_path / "edited", dirs_exist_ok=True)
        config = json.loads((folder / "config.json").read_text())
        config["quantization_config"] |= quantization or {}
        if weights:
            (group,) = config["quantization_config"]["config_groups"].values()
            group["weights"] |= weights
        (folder / "config.json").write_text(json.dumps(config | settings))
        raw = RawTensors(published / name)
        stored = {key: raw.read(key) for key in raw.headers}
        stored |= tensors(stored) if callable(tensors) else tensors or {}
        save_file({k: v for k, v in stored.items() if v is not None}, folder / "model.safetensors")
        return folder

    return edit


def same_weights(first, second):
    first, second = open_checkpoint(first), open_checkpoint(second)
    assert first.schemes.keys() == second.schemes.keys()
    assert all(np.array_equal(first[name], second[name]) for name in first.schemes)


@pytest.mark.parametrize("name", [*PUBLISHED, *OURS])
def test_each_matrix_is_what_its_makers_loader_makes_of_it(published, name):
    checkpoint = open_checkpoint(published / name)
    expected = np.load(published / name / "expected.npz")
    for key in checkpoint.schemes:
        weight = checkpoint.matrix(key).dequantize()
        error = abs(weight @ probe(weight.shape[1]) - expected[key])
        # Rounding to bf16 moves each weight by 2^-9 of itself. One wrong code moves a row by more.
        assert (error < 2**-6 * np.linalg.norm(weight, axis=1, keepdims=True) + 1e-4).all(), key
    assert len(checkpoint.schemes) >= 6


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_tensors_and_the_config_name_the_same_matrices(published, name):
    count, scheme = PUBLISHED[name]
    real, random = open_checkpoint(published / name), open_checkpoint(published / name, DUMMY)
    assert list(real.schemes.values()) == [scheme] * count
    assert random.schemes.keys() == real.schemes.keys()
    for key in real.schemes:
        for own, made_up in zip(real.matrix(key), random.matrix(key), strict=True):
            assert (own is None) == (made_up is None)
            assert own is None or (own.shape, own.dtype) == (made_up.shape, made_up.dtype)
            assert own is None or own.flags.c_contiguous
        assert random[key].std() == pytest.approx(0.02, rel=0.25)
        assert abs(random[key].mean()) < 0.002


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_engine_gives_the_makers_logits(published, name):
    logits = all_logits(tiny_llm(published / name), IDS, [6, 1, 1, 1])
    # With FP8, the maker's model rounds the activations too, and some cards of ours do.
    limit = 0.12 if name.startswith("fp8") else 0.02
    assert distance(logits, np.load(published / name / "expected.npz")["logits"]) < limit


def test_gptqs_zero_points_of_0_and_15_are_in_the_references(published):
    zeros = open_checkpoint(published / "gptq-32-asymmetric-qwen2").matrix(f"{UP}.weight").zeros
    assert {0, 15} <= set(zeros.ravel())


def test_a_group_that_is_quantized_in_part_is_widened_and_counted_so(published, capsys):
    checkpoint = open_checkpoint(published / "compressed-64-mixed-qwen2")
    assert "widening 2 quantized matrices to bf16" in capsys.readouterr().err
    assert list(quantized_groups(checkpoint.config, checkpoint.schemes)) == [
        "0.output",
        "0.gate_up",
        "0.down",
    ]
    assert quantized_linear(checkpoint, "0.qkv") is None
    assert group_bytes(checkpoint.config, checkpoint.schemes)["0.qkv"] == 2 * 512 * 128


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_bytes_that_are_counted_are_those_of_the_matrices(published, name):
    checkpoint = open_checkpoint(published / name)
    counted = group_bytes(checkpoint.config, checkpoint.schemes)
    for group in quantized_groups(checkpoint.config, checkpoint.schemes):
        parts = map(checkpoint.matrix, tensor_groups(checkpoint.config)[group])
        assert counted[group] == sum(x.nbytes for part in parts for x in part if x is not None)


def test_an_8b_model_fits_a_small_card_only_in_4_bits(tmp_path):
    config = read_config(LLAMA_8B_SHAPE)
    schemes = in_every_layer(config, Int4Scheme(128, True))
    layers, others = 32 * 4096 * (6144 + 4096 + 3 * 14336), 2 * 4096 * (2 * 128256 + 65)
    scratch = 2 * 28672 * 4096
    assert weight_bytes(config, schemes) == layers * 66 // 128 + others + scratch
    assert weight_bytes(config, {}) == 2 * layers + others


def test_the_engine_sizes_its_cache_by_the_quantized_bytes(tmp_path):
    sizes = {"hidden_size": 2048, "intermediate_size": 4096, "num_hidden_layers": 4}
    folder = tiny.write_config(tmp_path, head_dim=64, **sizes)
    options = {"load_format": "dummy", "max_num_batched_tokens": 1}
    needs = []
    for quantization in (None, "fp8"):
        with device_with(1, 1), pytest.raises(DeviceError) as caught:
            tiny_llm(folder, quantization=quantization, **options)
        needs += re.findall(r"the weights need ([\d.]+) GB", str(caught.value))
    assert needs == ["0.22", "0.14"]


@pytest.mark.parametrize("name", ["compressed-128", "gptq-128", "awq-64-qwen2", "fp8-block"])
def test_loading_dequantizes_nothing(published, name):
    checkpoint = open_checkpoint(published / name)
    checkpoint.matrix(f"{UP}.weight")  # What it imports is not to be counted.
    tracemalloc.start()
    checkpoint.matrix(f"{UP}.weight")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 256 * 128  # The matrix in float32. AWQ's strips are half of one so small.


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gptq-128", "fp8-block"])
def test_no_layer_of_the_engine_is_bf16(published, name):
    model = tiny_llm(published / name).engine.core.runner.forward_pass.model
    (layer,) = model.layers
    linears = [layer.attention.qkv, layer.attention.output, layer.mlp.gate_up, layer.mlp.down]
    assert {type(each).__name__ for each in linears} == {
        "Fp8Linear" if "fp8" in name else "Int4Linear"
    }
    assert isinstance(model.head, Bf16Linear)


def test_a_quantized_head_unties_it(edited):
    folder = edited("compressed-32-asymmetric-head-qwen3", tie_word_embeddings=True)
    checkpoint = open_checkpoint(folder)
    assert not checkpoint.config.tied_head
    assert isinstance(checkpoint.matrix(HEAD), Int4Matrix)
    assert "head" in quantized_groups(checkpoint.config, checkpoint.schemes)


def test_a_tied_model_needs_no_head(edited):
    folder = edited("awq-64-qwen2", tensors={HEAD: None}, tie_word_embeddings=True)
    assert open_checkpoint(folder).config.tied_head


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("gptq-128", "quantize_config.json", {"bits": 4, "group_size": 128, "desc_act": False}),
        ("awq-64-qwen2", "quant_config.json", {"w_bit": 4, "q_group_size": 64, "version": "GEMM"}),
    ],
)
def test_settings_in_a_file_of_their_own(published, edited, name, file, content):
    folder = edited(name, quantization_config=None)
    (folder / "quantize_config.json").unlink()
    with pytest.raises(ModelError, match="seems to be quantized"):
        open_checkpoint(folder)
    (folder / file).write_text(json.dumps(content))
    same_weights(folder, published / name)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gptq-128", {"tensors": {f"{UP}.bias": np.zeros(256, np.float16)}}),
        ("gptq-128", {"tensors": {f"{UP}.g_idx": None}}),
        ("gptq-128", {"quantization": {"desc_act": True, "static_groups": True}}),
        ("gptq-128", {"tensors": lambda t: {f"{UP}.qzeros": t[f"{UP}.qzeros"] * 0 - 0x77777778}}),
        ("awq-64-qwen2", {"quantization": {"modules_to_not_convert": ["mlp.gate"]}}),
        ("compressed-128", {"quantization": {"sparsity_config": {"format": "dense"}}}),
        ("compressed-128", {"tensors": {f"{UP}.weight_zero_point": np.zeros((256, 1), np.int8)}}),
        ("fp8-channel", {"quantization_config": {"quant_method": "fbgemm_fp8"}}),
        ("fp8-channel", {"tensors": {f"{UP}.input_scale_ub": np.ones(1, np.float32)}}),
        (
            "fp8-tensor-static",
            {
                "quantization_config": {"quant_method": "fp8", "activation_scheme": "static"},
                "tensors": lambda t: {k: v.reshape(()) for k, v in t.items() if "_scale" in k},
            },
        ),
    ],
)
def test_what_changes_no_weight(published, edited, name, changes):
    same_weights(edited(name, **changes), published / name)


def test_each_module_takes_the_most_particular_scheme(tmp_path):
    def group(scheme, *targets):
        config = compressed_tensors_config(scheme)
        return config["config_groups"]["group_0"] | {"targets": targets, "format": config["format"]}

    groups = {
        "a": group(Int4Scheme(128, True), "Linear"),
        "b": group(Fp8Scheme(), "re:.*mlp"),
        "c": group(Int4Scheme(32, False), "model.layers.0.mlp.down_proj"),
    }
    config = {"quant_method": "compressed-tensors", "config_groups": groups, "ignore": ["re:.*o_p"]}
    checkpoint = open_checkpoint(write_plain(tmp_path, quantization_config=config), DUMMY)
    assert quantized_groups(checkpoint.config, checkpoint.schemes) == {
        "0.qkv": Int4Scheme(128, True),
        "0.gate_up": Fp8Scheme(),
        "0.down": Int4Scheme(32, False),
        "head": Int4Scheme(128, True),
    }


def test_a_head_whose_rows_are_no_multiple_of_8_is_widened(tmp_path):
    config = compressed_tensors_config(Int4Scheme(32, False)) | {"ignore": []}
    folder = write_plain(tmp_path, vocab_size=261, quantization_config=config)
    checkpoint = open_checkpoint(folder, DUMMY)
    assert "head" not in quantized_groups(checkpoint.config, checkpoint.schemes)
    assert checkpoint[HEAD].shape == (261, 128)


NVFP4 = {"num_bits": 4, "type": "float", "strategy": "tensor_group", "group_size": 16}


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("gptq-desc-act", {}, "it has desc_act"),
        ("gptq-desc-act", {"quantization": {"desc_act": False}}, "g_idx scatters"),
        ("gptq-128", {"quantization": {"bits": 8}}, "8-bit integers"),
        ("gptq-128", {"quantization": {"dynamic": {"+:.*up": {"bits": 3}}}}, "3-bit integers"),
        ("gptq-128", {"quantization": {"group_size": -1}}, "group_size is -1"),
        ("gptq-128", {"quantization": {"checkpoint_format": "marlin"}}, "'marlin'"),
        ("gptq-128", {"quantization": {"is_marlin_format": True}}, "'marlin'"),
        ("gptq-128", {"quantization": {"pack_dtype": "int16"}}, "pack_dtype"),
        ("gptq-128", {"quantization": {"adapter": {"rank": 8}}}, "adapter"),
        ("gptq-128", {"quantization": {"group_size": 64}}, r"scales has shape \(1, 256\)"),
        ("gptq-128", {"quantization": {"quant_method": "awq", "format": "gemm"}}, "qweight has"),
        ("gptq-128", {"tensors": {f"{UP}.bias": np.ones(256, np.float16)}}, "bias is not zero"),
        ("gptq-128", {"tensors": {f"{UP}.qzeros": None}}, "no tensor .*up_proj.qzeros"),
        ("gptq-128", {"tensors": {f"{UP}.weight": np.ones((256, 128), bf16)}}, "twice"),
        ("gptq-128", {"tensors": {f"{UP}.lora_A": np.ones(1, bf16)}}, "no use for.*lora_A"),
        ("gptq-v2-64-asymmetric", {"quantization": {"sym": True}}, "zero points of its own"),
        ("awq-64-qwen2", {"quantization": {"version": "GEMV"}}, "'gemv'"),
        ("awq-64-qwen2", {"quantization": {"backend": "llm-awq"}}, "llm-awq"),
        ("awq-64-qwen2", {"quantization": {"modules_to_not_convert": "x"}}, "malformed"),
        ("awq-64-qwen2", {"quantization": {"quant_method": "bitsandbytes"}}, "'bitsandbytes'"),
        ("awq-64-qwen2", {"quantization_config": {"load_in_8bit": True}}, "'bitsandbytes'"),
        ("awq-64-qwen2", {"quantization_config": {"quant_method": "modelopt"}}, "'modelopt'"),
        ("awq-64-qwen2", {"quantization_config": ["awq"]}, "malformed"),
        ("compressed-128", {"weights": {"actorder": "group"}}, "actorder"),
        ("compressed-128", {"weights": {"num_bits": 8, "strategy": "channel"}}, "8-bit integers"),
        ("compressed-128", {"weights": {"strategy": "channel"}}, "strategy is 'channel'"),
        ("compressed-128", {"weights": NVFP4}, "NVFP4"),
        ("compressed-128", {"weights": {"symmetric": False}}, "no tensor .*weight_zero_point"),
        (
            "compressed-128",
            {"quantization": {"sparsity_config": {"format": "sparse-24"}}},
            "sparse",
        ),
        ("compressed-128", {"quantization": {"transform_config": {"u": 1}}}, "transform_config"),
        ("compressed-128", {"quantization": {"ignore": ["re:("]}}, "malformed"),
        ("compressed-128", {"quantization": {"config_groups": {}}}, "does not say how"),
        ("compressed-128", {"intermediate_size": 192}, "has shape"),
        ("compressed-32-asymmetric-head-qwen3", {"weights": {"symmetric": True}}, "is not zero"),
        (
            "compressed-128",
            {"tensors": lambda t: {f"{UP}.weight_packed": t[f"{UP}.weight_packed"].view("f4")}},
            "holds F32, not I32",
        ),
        ("fp8-block", {"weights": {"block_structure": [64, 64]}}, "block_structure"),
        ("fp8-block", {"weights": {"strategy": "channel"}}, "weight_scale has shape"),
        ("fp8-channel", {"weights": {"strategy": "group", "group_size": 32}}, "'group'"),
        ("fp8-channel", {"tensors": {f"{UP}.weight": np.ones((256, 128), bf16)}}, "weight_scale"),
        ("fp8-channel", {"quantization_config": None}, "F8_E4M3.*no quantization_config"),
        ("fp8-scale-inv-qwen3", {"quantization": {"weight_block_size": [1, 32]}}, "block_size"),
        ("fp8-scale-inv-qwen3", {"quantization": {"fmt": "e5m2"}}, "'e5m2'"),
    ],
)
def test_what_cannot_run_is_refused_by_name(edited, name, changes, words):
    with pytest.raises(ModelError, match=words):
        open_checkpoint(edited(name, **changes))


def test_groups_must_divide_the_inputs(tmp_path):
    config = compressed_tensors_config(Int4Scheme(128, True))
    with pytest.raises(ModelError, match="344 inputs, which do not make whole groups of 128"):
        open_checkpoint(tiny.write_config(tmp_path, quantization_config=config), DUMMY)


def test_a_truncated_file_is_named(edited):
    file = edited("fp8-channel") / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(ModelError, match="Download it again"):
        open_checkpoint(file.parent)


@pytest.mark.parametrize("name", ["fp8-channel", "gptq-128"])
def test_the_plain_reader_never_hands_out_quantized_numbers(published, name):
    with pytest.raises(ModelError, match="reads only plain weights"):
        Checkpoint(published / name)


@pytest.mark.parametrize(
    ("name", "accepted"),
    [
        ("awq-64-qwen2", {"awq", "auto_awq"}),
        ("gptq-128", {"gptq", "gptq_marlin"}),
        ("compressed-128", {"compressed-tensors"}),
        ("fp8-channel", {"compressed-tensors", "fp8"}),
        ("fp8-scale-inv-qwen3", {"fp8"}),
    ],
)
def test_the_option_may_name_only_the_checkpoints_own_method(published, name, accepted):
    for asked in ("awq", "auto_awq", "gptq", "gptq_marlin", "compressed-tensors", "fp8"):
        options = EngineConfig(quantization=asked)
        if asked in accepted:
            assert not open_checkpoint(published / name, options).at_load
        else:
            with pytest.raises(ModelError, match="already quantized"):
                open_checkpoint(published / name, options)


def test_only_fp8_quantizes_at_load(tiny_folder, tmp_path):
    with pytest.raises(ModelError, match=r"down_proj.weight has 344 inputs.* multiple of 16"):
        tiny_llm(tiny_folder, quantization="fp8")
    with pytest.raises(ModelError, match="run `tinyvllm quantize` first"):
        tiny_llm(tiny_folder, quantization="awq")
    with pytest.raises(ValueError, match=r"quantization must be one of .* not 'bitsandbytes'"):
        tiny_llm(tiny_folder, quantization="bitsandbytes")
    with pytest.raises(ValueError, match="tinyvllm quantize MODEL OUT"):
        tiny_llm(tiny_folder, quantization="int4")
    plain = write_plain(tmp_path)
    for spelling in ("fp8_per_tensor", "fp8_per_channel", "fp8_per_block"):
        assert open_checkpoint(plain, EngineConfig(quantization=spelling)).at_load
    random = open_checkpoint(plain, EngineConfig(quantization="fp8", load_format="dummy"))
    assert isinstance(random.matrix(f"{UP}.weight"), Fp8Matrix)


@pytest.mark.slow
@pytest.mark.parametrize("variant", tiny.VARIANTS)
def test_fp8_at_load_is_fp8_for_each_row(tmp_path, variant):
    sizes = {"hidden_size": 144, "intermediate_size": 208, "head_dim": 64}
    plain = Checkpoint(tiny.write_model(tmp_path, variant, **sizes))
    rounded = mock.MagicMock(config=plain.config)
    rounded.__getitem__.side_effect = lambda name: (
        quantize_fp8(plain[name]).dequantize() if "_proj.weight" in name else plain[name]
    )
    logits = all_logits(tiny_llm(tmp_path, quantization="fp8"), IDS, [1] * len(IDS))
    near, far = (distance(logits, run_oracle(each, IDS).logits) for each in (rounded, plain))
    assert near < min(0.1, 0.85 * far)


@pytest.mark.slow
def test_a_learners_parts_run_a_quantized_model_or_say_why_not(published, tmp_path):
    def mine(path, old="", new=""):
        (file := tmp_path / path.replace("/", "_")).write_text(
            (PACKAGE / path).read_text().replace(old, new)
        )
        return {path: file}

    folder, options = published / "gptq-128", {"skip_tokenizer_init": True, "max_model_len": 16}
    files = mine("loading/config.py") | mine("loading/checkpoint.py") | mine("models/llama.py")
    ours = answers(tiny_llm(folder, tuned=False), [IDS], greedy(3))
    assert answers(my_llm(folder, files, **options), [IDS], greedy(3)) == ours

    plain = write_plain(tmp_path / "plain")
    for files in (
        mine("models/llama.py", "quantized_linear(checkpoint, group) or ", ""),
        mine("engine/assembly.py", "open_checkpoint(folder, options)", "Checkpoint(folder)"),
    ):
        for model, asked in [(folder, None), (plain, "fp8")]:
            with pytest.raises(ValueError, match=f"Your {next(iter(files))} loads only bf16"):
                my_llm(model, files, quantization=asked, **options)
