import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests import tiny
from tests.quantized import OURS, write_plain
from tinyvllm.cli import main
from tinyvllm.commands import quantize
from tinyvllm.device import bf16
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.loading.opening import open_checkpoint
from tinyvllm.loading.raw_tensors import RawTensors
from tinyvllm.loading.schemes import Int4Scheme
from tinyvllm.loading.shapes import HEAD, tensor_shapes

DOWN = "model.layers.0.mlp.down_proj.weight"


@pytest.fixture
def plain(tmp_path):
    return write_plain(tmp_path / "plain")


def run(model, out, *flags):
    return main(["quantize", str(model), str(out), *flags])


def contents(folder):
    raw = RawTensors(folder)
    return {name: (header, raw.read(name).tobytes()) for name, header in raw.headers.items()}


@pytest.mark.parametrize("name", OURS)
def test_it_writes_what_transformers_has_read(published, plain, tmp_path, name):
    own, out = OURS[name], tmp_path / "out"
    flags = ["-q", own["quantization"], *["--asymmetric"] * own["asymmetric"]]
    flags += ["--group-size", str(own["group_size"])] if own["group_size"] else []
    assert run(plain, out, *flags) == 0
    assert contents(out) == contents(published / name)
    assert (out / "config.json").read_text() == (published / name / "config.json").read_text()
    assert {x.name for x in out.iterdir()} == {x.name for x in plain.iterdir()}
    assert len({file.stat().st_mode for file in out.iterdir()}) == 1
    source, written = Checkpoint(plain), open_checkpoint(out)
    for key in tensor_shapes(source.config):
        wanted = source[key].astype(np.float32)
        error = np.linalg.norm(written[key] - wanted) / np.linalg.norm(wanted)
        assert 0 < error < 0.15 if key in written.schemes else error == 0


def test_a_large_model_is_written_in_shards(plain, tmp_path, monkeypatch):
    run(plain, tmp_path / "whole")
    monkeypatch.setattr(quantize, "SHARD_BYTES", 60_000)
    (tmp_path / "shards").mkdir()
    monkeypatch.chdir(tmp_path / "shards")
    assert run(plain, ".") == 0
    assert Path("model-00003-of-00003.safetensors").exists()
    assert contents(tmp_path / "shards") == contents(tmp_path / "whole")


def test_the_group_size_is_the_largest_that_fits(tmp_path, capsys):
    plain = write_plain(tmp_path / "plain", "qwen2", intermediate_size=192)
    assert run(plain, tmp_path / "out", "--group-size", "128") == 1
    assert "whole groups of 128. Use --group-size 64" in capsys.readouterr().err
    assert run(plain, tmp_path / "out") == 0
    assert open_checkpoint(tmp_path / "out").schemes[DOWN] == Int4Scheme(64, True)
    assert run(tiny.write_model(tmp_path / "odd"), tmp_path / "other") == 1
    assert "No group size fits" in capsys.readouterr().err
    assert run(tmp_path / "odd", tmp_path / "other", "-q", "fp8") == 1
    assert "multiple of 16" in capsys.readouterr().err


def test_float32_is_rounded_and_a_head_that_differs_is_kept(tmp_path):
    plain = write_plain(tmp_path / "plain")
    file, settings = plain / "model.safetensors", json.loads((plain / "config.json").read_text())
    save_file({name: x.astype(np.float32) for name, x in load_file(file).items()}, file)
    settings |= {"tie_word_embeddings": True, "dtype": "float32"}
    (plain / "config.json").write_text(json.dumps(settings))
    assert run(plain, tmp_path / "out") == 0
    written = json.loads((tmp_path / "out" / "config.json").read_text())
    assert (written["tie_word_embeddings"], written["dtype"]) == (False, "bfloat16")
    assert open_checkpoint(tmp_path / "out")[HEAD].dtype == bf16


def test_nothing_is_overwritten(plain, tmp_path, capsys):
    before = {file: file.read_bytes() for file in plain.iterdir()}
    for out in (plain, plain / "config.json"):
        assert run(plain, out) == 1
        assert "nothing is overwritten" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in plain.iterdir()} == before


def test_a_file_that_appears_meanwhile_is_kept(plain, tmp_path, monkeypatch):
    (out := tmp_path / "out").mkdir()
    monkeypatch.setattr(quantize, "_write_settings", lambda *_: (out / "mine").touch())
    monkeypatch.setattr(shutil, "copymode", lambda *_: None)
    assert run(plain, out) == 1
    assert [file.name for file in out.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(28, "Full"), 1), (KeyboardInterrupt, 130)]
)
def test_a_failure_leaves_no_folder(plain, tmp_path, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    monkeypatch.setattr(quantize, "save_file", fail)
    assert run(plain, tmp_path / "out") == status
    assert list(tmp_path.iterdir()) == [plain]


def test_bad_input_is_named(published, plain, tmp_path, capsys):
    tensors = load_file(plain / "model.safetensors")
    tensors[DOWN][3, 4] = np.inf
    save_file(tensors, plain / "model.safetensors")
    out = tmp_path / "out"
    for arguments, words in [
        ((plain, out), "down_proj.weight holds a NaN or an infinity"),
        ((plain, out, "-q", "fp8", "--asymmetric"), "are for int4"),
        ((plain, out / "deeper"), "There is no folder"),
        ((published / "gptq-128", out), "already quantized, with 'gptq'"),
        ((tmp_path / "absent", out), "neither a folder nor a Hub id"),
    ]:
        assert run(*arguments) == 1
        assert words in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [plain]
