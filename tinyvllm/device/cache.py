"""The disk cache of compiled code, shared by every process of one user."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from tinyvllm.device.errors import DeviceError

_SEAL = "sha256"


def cache_folder() -> Path:
    if chosen := os.environ.get("TINYVLLM_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tinyvllm"


def cached(key: Sequence[str], build: Callable[[Path], None]) -> Path:
    """Return the folder that `build` filled for this key, building it if need be.

    An entry appears by one rename, so nobody sees half of it. It also carries its own checksum:
    loading a truncated library would kill the process, so a damaged entry is built again.
    """
    root = cache_folder()
    entry = root / hashlib.sha256("\0".join(key).encode()).hexdigest()[:32]
    if _is_whole(entry):
        return entry
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=root) as scratch:
            if not _is_whole(entry):  # Another process may have built it while this one waited.
                draft = Path(scratch) / "entry"
                draft.mkdir()
                build(draft)
                (draft / _SEAL).write_text(_checksum(draft))
                shutil.rmtree(entry, ignore_errors=True)
                draft.rename(entry)
    except OSError as error:
        raise DeviceError(
            f"Cannot write compiled kernels to {root} ({error.strerror}). "
            "Set TINYVLLM_CACHE to a folder that you can write to."
        ) from error
    return entry


@contextlib.contextmanager
def private_copy(file: Path, is_needed: bool) -> Iterator[str]:
    """A file is loaded only once, but two modules of one text must not share their variables."""
    if not is_needed:
        yield str(file)
        return
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        yield str(shutil.copy(file, folder))


def _checksum(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(folder.iterdir()):
        if file.name != _SEAL:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / _SEAL).read_bytes() == _checksum(entry).encode()
    except OSError:
        return False
