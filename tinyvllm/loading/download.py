"""Fetches what a model lacks, and refuses one that cannot run before its weights are fetched."""

import contextlib
import functools
import glob
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from tinyvllm.loading.failures import explain
from tinyvllm.loading.files import INDEX, ModelError, read_json
from tinyvllm.loading.quantization_config import read_quantization
from tinyvllm.loading.snapshot import SMALL_FILES, Snapshot

_BRIEFLY = 3  # Seconds. A model that is probably whole waits no longer for the Hub.

Result = TypeVar("Result")


def download(name: str, cached: Snapshot | None, weights: bool) -> Path:
    from huggingface_hub import constants, errors

    patience, snapshot = constants.HF_HUB_DOWNLOAD_TIMEOUT, None
    try:
        if cached and not cached.absent(cached.weight_names()):
            # The newest commit may have other weights, and these would have come for nothing.
            with contextlib.suppress(errors.RevisionNotFoundError):
                snapshot = _ask(name, cached.commit, patience)
        snapshot = snapshot or _ask(name, "main", patience)
        _complete(snapshot, weights)
    except ModelError:
        raise
    except Exception as error:  # httpx, requests, hf_xet and the disk share no other class.
        if known := snapshot or cached:
            known.check(weights)
        raise ModelError(explain(name, known, weights, error)) from error
    snapshot.remember(as_main=True)
    return snapshot.folder


def settle_doubts(cached: Snapshot, weights: bool) -> Path:
    """Ask whether a snapshot that can run is whole. With no answer, it runs as it is."""
    with contextlib.suppress(Exception):
        cached = _ask(cached.name, cached.commit, _BRIEFLY)
        if not cached.lacking(weights):
            _fetch(cached, cached.in_doubt())
    if cached.lacking(weights):
        return download(cached.name, cached, weights)
    if names := cached.in_doubt():
        _say(
            f"the cache has no {' or '.join(names)} for {cached.name}, and the Hub did not supply "
            "any. Going on without."
        )
    return cached.folder


def _ask(name: str, revision: str, seconds: float) -> Snapshot:
    from huggingface_hub import list_repo_files, model_info

    def listed() -> Snapshot:
        info = model_info(name, revision=revision, timeout=seconds)
        names = [each.rfilename for each in info.siblings or []]
        return Snapshot(name, str(info.sha), names or list_repo_files(name, revision=info.sha))

    snapshot = _within(seconds, listed)
    snapshot.remember(as_main=False)
    return snapshot


def _complete(snapshot: Snapshot, weights: bool) -> None:
    if "config.json" in (snapshot.listing or ()):
        _fetch(snapshot, [*SMALL_FILES, INDEX] if weights else SMALL_FILES)
    snapshot.check(weights)
    if weights and snapshot.absent(snapshot.weight_names()):
        _check_headers(snapshot)
        try:
            read_json(snapshot.folder / "tokenizer.json")
        except ModelError as error:  # Token ids alone may be all that the caller wants.
            _say(f"{error} Fetching the weights all the same.")
        _fetch(snapshot, snapshot.weight_names())


def _fetch(snapshot: Snapshot, names: list[str]) -> None:
    from huggingface_hub import snapshot_download

    if wanted := snapshot.absent([name for name in names if name in (snapshot.listing or ())]):
        patterns = list(map(glob.escape, wanted))
        snapshot_download(snapshot.name, revision=snapshot.commit, allow_patterns=patterns)
        # When the Hub fails, older versions return whatever the cache holds, and say nothing.
        if snapshot.absent(wanted):
            raise ConnectionError("The Hub stopped answering")


def _check_headers(snapshot: Snapshot) -> None:
    """A safetensors file begins with its tensors' names and shapes, which can be fetched alone."""
    from huggingface_hub import constants, parse_safetensors_file_metadata

    # Notebook 01 promotes what these need, and it must find its model before that.
    from tinyvllm.loading.audit import check_headers, with_head
    from tinyvllm.loading.config import read_config
    from tinyvllm.loading.quantized_audit import check_quantized
    from tinyvllm.loading.shapes import tensor_shapes

    headers: dict[str, tuple[str, tuple[int, ...]]] = {}
    read = functools.partial(
        parse_safetensors_file_metadata, snapshot.name, revision=snapshot.commit
    )
    for name in snapshot.weight_names():
        try:
            found = _within(constants.HF_HUB_DOWNLOAD_TIMEOUT, functools.partial(read, name))
        except Exception:  # The download, or the reading of the file, will name the cause.
            return
        headers |= {key: (each.dtype, tuple(each.shape)) for key, each in found.tensors.items()}
    shapes = with_head(tensor_shapes(read_config(snapshot.folder)), headers)
    if quantization := read_quantization(snapshot.folder):
        _, headers = check_quantized(snapshot.name, headers, shapes, quantization)
    check_headers(snapshot.name, headers, shapes)


def _within(seconds: float, call: Callable[[], Result]) -> Result:
    """No timeout of the library covers the look-up of a host's name, and some calls take none."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(seconds)


def _say(text: str) -> None:
    print(f"tinyvllm: {text}", file=sys.stderr)
