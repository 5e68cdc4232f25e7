"""Hub ids: what is fetched, what is refused, and what a failure says."""

import errno
import json
import os
import shutil
import socket
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from huggingface_hub import (
    constants,
    errors,
    file_download,
    hf_api,
    hf_hub_download,
    snapshot_download,
)
from safetensors.numpy import save

from tests import tiny
from tests.driving import python
from tests.model.fake_hub import NAME, FakeHub
from tinyvllm.course.suites.tiny_tokenizer import write_byte_level
from tinyvllm.loading import download
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.loading.hub import ModelError, find_model, local_folder

FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
INDEX = "model.safetensors.index.json"
WEIGHTS = (FIRST, SECOND, INDEX)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tiny.write_config(tmp_path_factory.mktemp("published"), num_hidden_layers=1)
    write_byte_level(folder)
    tensors = tiny.random_tensors(folder)
    homes = {name: SECOND if "mlp" in name else FIRST for name in tensors}
    shards = {x: save({k: v for k, v in tensors.items() if homes[k] == x}) for x in (FIRST, SECOND)}
    return {file.name: file.read_bytes() for file in folder.iterdir()} | {
        INDEX: json.dumps({"weight_map": homes}).encode(),
        "generation_config.json": b'{"top_k": 3}',
        "tokenizer_config.json": b'{"added_tokens_decoder": {}}',
        "chat_template.jinja": b"{{ messages }}",
        **shards,
    }


def only_loopback(host, *others, look_up=socket.getaddrinfo, **options):
    if host != "127.0.0.1":
        pytest.fail(f"A request was about to go to {host}, and not to the test's own Hub")
    return look_up(host, *others, **options)


@pytest.fixture
def hub(files, tmp_path, monkeypatch):
    """The library reads HF_ENDPOINT and the like once, on import. These are what it keeps."""
    with FakeHub().running() as hub:
        hub.publish(files)
        settings = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        for name in settings.keys() & vars(file_download).keys():  # Older versions keep copies.
            monkeypatch.setattr(file_download, name, settings[name])
        monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
        monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(time, "sleep", lambda _: None)  # It waits between its own retries.
        yield hub


def without(files, *names):
    return {name: data for name, data in files.items() if name not in names}


def held(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def refusal(model=NAME):
    with pytest.raises(ModelError) as caught:
        Checkpoint(find_model(model))
    return str(caught.value)


def fetched_by_another(hub, names, keeps_list=False):
    """Only newer versions of the library keep a list of the repository's files."""
    folder = Path(snapshot_download(NAME, allow_patterns=list(names)))
    trees = folder.parents[1] / "trees"
    shutil.rmtree(trees, ignore_errors=True)
    if keeps_list:
        listed = {x: {"size": len(y), "blob_id": "0"} for x, y in hub.commits[hub.main].items()}
        trees.mkdir()
        (trees / f"{hub.main}.json").write_text(json.dumps({"format_version": 1, "files": listed}))
    hub.requests.clear()
    hub.sent.clear()
    return folder


def test_only_what_is_needed_is_fetched_and_a_copy_of_the_cache_asks_nothing(
    hub, files, tmp_path, monkeypatch
):
    base_model = without(files, "chat_template.jinja", "generation_config.json")
    hub.publish(base_model | {"pytorch_model.bin": b"1", "model-fp32.safetensors": b"2"})
    assert held(find_model(NAME, weights=False)) == without(base_model, *WEIGHTS)
    assert local_folder(NAME) is None
    assert held(find_model(NAME)) == base_model
    copy = shutil.copytree(tmp_path / "cache", tmp_path / "copy", ignore=lambda *_: ["trees"])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(copy))
    hub.requests.clear()
    assert find_model(NAME) == local_folder(NAME)
    assert held(find_model(NAME)) == base_model
    assert hub.requests == []


@pytest.mark.parametrize(
    ("kept", "others", "words"),
    [
        (True, ["pytorch_model.bin"], "never loads one"),
        (True, ["pytorch_model-00001-of-00002.bin", "training_args.bin"], "never loads one"),
        (False, ["params.json", "consolidated.00.pth"], "never loads one"),
        (False, ["model.Q4_K_M.gguf"], "does not read GGUF"),
        (True, ["Q8_0/model.gguf"], "does not read GGUF"),
        (True, ["gptq_model-4bit-128g.safetensors"], "AutoGPTQ named the weights"),
        (False, ["adapter_config.json", "adapter_model.safetensors"], "LoRA adapter"),
        (True, ["adapter_config.json", "adapter_model.bin"], "LoRA adapter"),
    ],
)
def test_an_id_gets_the_advice_that_its_files_get(hub, files, tmp_path, kept, others, words):
    published = (without(files, *WEIGHTS) if kept else {}) | {x: x.encode() for x in others}
    hub.publish(published)
    assert words in refusal()
    assert not set(hub.sent) & set(others)
    hub.faults["/"] = 503
    assert words in refusal()
    with pytest.raises(ModelError, match=words):
        local_folder(NAME)

    hub.faults.clear()
    shutil.rmtree(tmp_path / "cache")
    folder = fetched_by_another(hub, published)
    hub.faults["/"] = 503
    assert words in refusal(folder)
    assert words in refusal()

    hub.faults.clear()
    hub.publish(files)  # Its makers have uploaded safetensors since.
    assert held(find_model(NAME)) == files
    assert held(local_folder(NAME)) == files


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "bitsandbytes"),
        ({"num_hidden_layers": 2}, "no tensor model.layers.1"),
        ({"intermediate_size": 400}, "config.json implies"),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights(hub, files, changes, words):
    config = json.dumps(json.loads(files["config.json"]) | changes).encode()
    hub.publish(files | {"config.json": config})
    assert words in refusal()
    assert not {FIRST, SECOND} & set(hub.sent)


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"desc_act": True}, "desc_act"), ({"group_size": 64}, "scales has shape"), ({}, None)],
)
def test_a_quantized_model_is_checked_before_its_weights(hub, published, changes, words):
    own = without(held(published / "gptq-128"), "expected.npz")
    config = json.loads(own["config.json"])
    settings = config.pop("quantization_config") | changes  # As AutoGPTQ left them.
    own["config.json"] = json.dumps(config).encode()
    hub.publish(own := own | {"quantize_config.json": json.dumps(settings).encode()})
    if words:
        assert words in refusal()
        assert "model.safetensors" not in hub.sent
    else:
        assert held(find_model(NAME)) == own


@pytest.mark.parametrize("gone", [[SECOND], WEIGHTS, ["config.json"]])
def test_a_file_that_the_repository_lacks_is_not_blamed_on_the_download(hub, files, gone):
    hub.publish(without(files, *gone) | {"training_args.bin": b"", "optimizer.pt": b""})
    assert "so it is not a whole model" in refusal()
    assert FIRST not in hub.sent


def test_a_repository_with_no_tokenizer_says_so_first_and_serves_token_ids(hub, files, capsys):
    hub.publish(without(files, "tokenizer.json", *WEIGHTS) | {"model.safetensors": b"short"})
    assert (find_model(NAME) / "model.safetensors").exists()
    assert "skip_tokenizer_init=True. Fetching the weights" in capsys.readouterr().err


def test_a_whole_file_wins_over_shards(hub, files):
    hub.publish(files | {"model.safetensors": save({"stray": np.ones(1)})})
    assert "no tensor model.embed_tokens" in refusal()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("drop", "Check the network"),
        (500, "status 500"),
        (503, "status 503"),
        (429, "too many requests"),
        (403, "refused access"),
        pytest.param("stall", "HF_HUB_DOWNLOAD_TIMEOUT", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("where", ["/api/", "tokenizer.json", SECOND])
def test_a_failure_is_named_and_the_next_try_fetches_only_the_rest(hub, files, fault, words, where):
    hub.faults["/revision/" if where == "/api/" else where] = fault
    if (fault, where) == ("drop", "/api/"):
        hub.faults["/revision/"] = 200  # With no JSON in it, as from a hotel's log-in page.
    with mock.patch.object(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.3 if fault == "stall" else 10):
        message = refusal()
    assert words in message
    assert ("is not in the cache" if where == "/api/" else where) in message.splitlines()[0]
    assert local_folder(NAME) is None
    hub.faults.clear()
    assert held(find_model(NAME)) == files
    assert sorted(hub.sent) == sorted(files)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "is full"),
        (RuntimeError(f"Data processing error: {os.strerror(errno.ENOSPC)}"), "is full"),
        (OSError(errno.EROFS, os.strerror(errno.EROFS)), "cannot be written"),
        (OSError(errno.EACCES, os.strerror(errno.EACCES)), "cannot be written"),
    ],
)
def test_the_disk_is_not_mistaken_for_the_network(hub, error, words):
    with mock.patch("huggingface_hub.file_download.http_get", side_effect=error):
        message = refusal()
    assert words in message
    assert "network" not in message


def test_the_hub_refuses(hub):
    assert "Check the spelling" in refusal("some/other")
    assert "Check the spelling" in refusal("some/ill--formed")
    hub.faults["/resolve/"] = "gated"
    assert "is gated" in refusal()


SOME = ["generation_config.json", "chat_template.jinja", "tokenizer.json", "tokenizer_config.json"]


@pytest.mark.parametrize("keeps_list", [False, True])
@pytest.mark.parametrize("gone", [*SOME, "config.json", SECOND, INDEX])
def test_a_snapshot_fetched_in_part_is_completed(hub, files, capsys, gone, keeps_list):
    folder = fetched_by_another(hub, without(files, gone), keeps_list)
    hub.faults["/"] = 503
    if keeps_list or gone not in SOME:
        assert "status 503" in refusal()
    else:  # Nothing here can tell whether the repository has that file.
        assert find_model(NAME) == folder
        assert f"the cache has no {gone}" in capsys.readouterr().err
    hub.faults.clear()
    assert held(find_model(NAME)) == files
    assert hub.sent == [gone]


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_weights_that_are_here_are_completed_from_their_own_commit(hub, files, is_rewritten):
    fetched_by_another(hub, without(files, "generation_config.json"), keeps_list=True)
    if is_rewritten:
        hub.commits.clear()
    hub.publish(newer := files | {"generation_config.json": b"{}"})
    assert held(find_model(NAME)) == (newer if is_rewritten else files)


@pytest.mark.parametrize("keeps_list", [False, True])
def test_a_whole_snapshot_that_another_fetched_asks_nothing(hub, files, capsys, keeps_list):
    hub.publish(files | {"added_tokens.json": b"{}"})
    folder = fetched_by_another(hub, files, keeps_list)
    assert find_model(NAME) == folder
    assert hub.requests == []
    assert "tinyvllm:" not in capsys.readouterr().err


def test_the_older_files_of_tokens_are_fetched_where_they_count(hub, files):
    older = files | {"tokenizer_config.json": b"{ }", "added_tokens.json": b'{"<a>": 262}'}
    hub.publish(older)
    folder = fetched_by_another(hub, files, keeps_list=True)
    hub.faults["/"] = 503
    assert find_model(NAME) == folder
    hub.faults.clear()
    assert held(find_model(NAME)) == older


def test_a_file_that_the_hub_has_denied_is_not_asked_for_again(hub, files):
    hub.publish(base_model := without(files, "chat_template.jinja"))
    with pytest.raises(errors.EntryNotFoundError):
        hf_hub_download(NAME, "chat_template.jinja")  # As Transformers does.
    folder = fetched_by_another(hub, base_model)
    assert find_model(NAME) == folder
    assert hub.requests == []


def test_a_doubt_costs_one_short_question_even_if_the_cache_is_read_only(hub, files):
    hub.publish(base_model := without(files, "chat_template.jinja"))
    folder = fetched_by_another(hub, base_model)
    hub.faults["/"], start = "stall", time.monotonic()
    with mock.patch.object(download, "_BRIEFLY", 0.1):
        assert find_model(NAME) == folder
    assert time.monotonic() - start < 3
    hub.faults.clear()
    with mock.patch.object(Path, "mkdir", side_effect=OSError(errno.EROFS, "Read-only")):
        assert find_model(NAME) == folder
    assert find_model(NAME) == folder
    hub.requests.clear()
    assert find_model(NAME) == folder
    assert hub.requests == []


@pytest.mark.slow
def test_the_command_when_xet_fails_then_offline_and_then_to_the_end(hub, files, tmp_path):
    def run(**environment):
        places = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "cache"}
        usual = {"HF_HUB_OFFLINE": 0, "HF_HUB_DISABLE_XET": 0, "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1}
        return python("-m", "tinyvllm", "download", "--model", NAME, **places | usual | environment)

    pytest.importorskip("hf_xet")
    hub.faults[SECOND] = "xet"
    for environment, words in [({}, "HF_HUB_DISABLE_XET=1"), ({"HF_HUB_OFFLINE": 1}, "unset HF_")]:
        failed = run(**environment)
        assert failed.returncode == 1
        assert f"it lacks {SECOND}" in failed.stderr
        assert words in failed.stderr
        assert "Traceback" not in failed.stderr
    folder = run(HF_HUB_DISABLE_XET=1).stdout
    assert held(Path(folder.strip())) == files
    assert run(HF_HUB_OFFLINE=1).stdout == folder
