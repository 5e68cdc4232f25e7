import sys
from unittest import mock

import numpy as np
import pytest

from tests.driving import answers, assert_same_answer, greedy, tiny_llm
from tests.kernels.numbers import assert_rounded, ints
from tests.tiny import write_model
from tinyvllm.course.suites.paged_scene import Scene, prefill, tiled
from tinyvllm.device import DeviceError, capture, current, to_host, upload
from tinyvllm.device.cuda import nvrtc
from tinyvllm.kernels import loader
from tinyvllm.kernels.attention.hopper_attention import hopper_attention

SLACK = 0.008  # Weights are rounded to bf16, by about 2**-9, and values reach 4.
# Groups of 4, 1, 3, 5, 7, 8 and 16.
LAYOUTS = [(8, 2, 128, 16), (2, 2, 64, 1), (3, 1, 64, 256), (5, 1, 128, 7), (14, 2, 64, 16)]
LAYOUTS += [(8, 1, 128, 32), (16, 1, 64, 5)]
needs_nvrtc = pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA has no NVRTC for macOS")


@pytest.fixture(autouse=True)
def on_hopper_or_the_emulator():
    if current().sm != 90:
        pytest.skip("only sm_90 has wgmma")


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    sizes = {"num_attention_heads": 4, "num_key_value_heads": 1, "max_position_embeddings": 512}
    return write_model(tmp_path_factory.mktemp("grouped"), **sizes)


@pytest.mark.parametrize(("scale", "blocks"), [(1, None), (8, 3)])
@pytest.mark.parametrize(
    "layout", [LAYOUTS[0], *(pytest.param(x, marks=pytest.mark.slow) for x in LAYOUTS[1:])]
)
def test_prefill(layout, scale, blocks, both_modes):
    runs = [(0, 1), (0, 33), (110, 135), (128, 129), (500, 519)]
    found = prefill(lambda *x: hopper_attention(*x, blocks), layout, runs, scale)
    assert_rounded(*found, slack=SLACK * scale)


def test_a_graph_follows_its_tiles_and_leaves_padding_alone():
    scene, (tokens, _) = Scene(LAYOUTS[0], [140, 9]), tiled([(100, 140), (0, 9)])
    qkv, metadata, out, exact = scene.step(tokens)
    tiles = ints([0] * 6)
    hopper_attention(*(arguments := (out, qkv, scene.keys, scene.values, metadata, tiles, 2)))
    replay = capture(lambda: hopper_attention(*arguments))
    for starts in ([0, 32, 40, 40, 40, 40], [0, 7, 39, 40, 49, 49]):
        upload(tiles, np.array(starts, np.int32))
        replay()
        assert_rounded(out[: starts[-1]], exact[: starts[-1]], slack=SLACK)
        assert (to_host(out)[starts[-1] :].view(np.int16) == -1).all()


@pytest.mark.parametrize(
    ("sm", "tuned", "is_promoted", "name"),
    [
        (90, True, True, "HopperBackend"),
        (90, True, False, "TensorCoreBackend"),
        (90, False, True, "PagedBackend"),
        (89, True, True, "TensorCoreBackend"),
        (100, True, True, "TensorCoreBackend"),
    ],
)
def test_the_engine_chooses_it_on_sm_90_alone(grouped, sm, tuned, is_promoted, name):
    absent = {} if is_promoted else {"tinyvllm.attention.hopper": None}
    with mock.patch.object(current(), "sm", sm), mock.patch.dict(sys.modules, absent):
        llm = tiny_llm(grouped, tuned=tuned, enforce_eager=True)
    assert type(llm.engine.core.runner.forward_pass.backend).__name__ == name


@pytest.mark.slow
def test_the_engine_gives_the_plain_answers_with_chunks_decodes_and_graphs(grouped):
    rng = np.random.default_rng(0)
    prompts = [rng.integers(3, 90, length).tolist() for length in (5, 150, 37)]
    llm = tiny_llm(grouped, tuned=True, max_num_batched_tokens=64, max_num_seqs=3)
    assert type(llm.engine.core.runner.forward_pass.backend).__name__ == "HopperBackend"
    plain = answers(tiny_llm(grouped, tuned=False), prompts, greedy(4))
    for each in zip(prompts, answers(llm, prompts, greedy(4)), plain, strict=True):
        assert_same_answer(grouped, *each)


@pytest.mark.parametrize("heads", [2, 4])
def test_a_model_with_small_groups_keeps_the_other_kernel(tmp_path, heads):
    folder = write_model(tmp_path, num_attention_heads=heads, num_key_value_heads=2)
    llm = tiny_llm(folder, tuned=True, enforce_eager=True)
    assert type(llm.engine.core.runner.forward_pass.backend).__name__ == "TensorCoreBackend"


def source_for(heads, head_dim):
    sizes = {"HEADS": heads, "KV_HEADS": 8, "HEAD_DIM": head_dim, "BLOCK_SIZE": 16}
    return loader.load("hopper_attention.cu", STAGES=512 // head_dim, **sizes).source


@needs_nvrtc
@pytest.mark.slow
@pytest.mark.parametrize(("heads", "head_dim"), [(32, 128), (32, 64), (56, 128)])
def test_the_compiler_keeps_it_asynchronous_and_in_registers(heads, head_dim):
    source, logs, fetch = source_for(heads, head_dim), [], nvrtc._fetch

    def keeping(program, what):
        logs.append(fetch(program, what))
        return logs[-1]

    options = ["-arch=sm_90a", "-std=c++17", "-default-device", "--ptxas-options=-v"]
    with mock.patch.object(nvrtc, "_fetch", keeping):
        nvrtc._compile(
            source, source.text, [], options + ["--no-cache"] * (nvrtc.version() >= (12, 9))
        )
    log = logs[0].decode()
    assert "Used 168 registers" in log and " 0 bytes spill stores" in log
    assert "serialized" not in log and "setmaxnreg" not in log


@needs_nvrtc
@pytest.mark.parametrize("sm", [80, 120])
def test_another_card_is_told_why_it_cannot_run_it(sm):
    with pytest.raises(DeviceError, match=f"only sm_90 has, and the GPU is sm_{sm}"):
        nvrtc.compile_cubin(source_for(32, 64), ["hopper_attention"], sm)
