"""Reads tensors straight from safetensors files, since the library gives NumPy no FP8."""

import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open

from tinyvllm.device import HostArray, bf16
from tinyvllm.loading.files import ModelError, unreadable, weight_files

_DTYPES = {"BF16": bf16, "F16": "f2", "F32": "f4", "F8_E4M3": ml_dtypes.float8_e4m3fn}
_DTYPES |= {"I8": "i1", "U8": "u1", "I32": "i4", "I64": "i8"}


class RawTensors:
    def __init__(self, folder: Path) -> None:
        self.files: dict[str, safe_open] = {}
        self.headers: dict[str, tuple[str, tuple[int, ...]]] = {}
        self._places: dict[str, tuple[Path, int]] = {}
        for path in weight_files(folder):
            try:
                file = safe_open(path, "np")  # It checks the header against the file's size.
            except (OSError, SafetensorError) as error:
                raise unreadable(path, error) from error
            with path.open("rb") as opened:
                header = json.loads(opened.read(int.from_bytes(opened.read(8), "little")))
                start = opened.tell()
            for name in file.keys():  # noqa: SIM118  It is no dict.
                self.files[name], entry = file, header[name]
                self.headers[name] = entry["dtype"], tuple(entry["shape"])
                self._places[name] = path, start + entry["data_offsets"][0]

    def read(self, name: str) -> HostArray:
        (dtype, shape), (path, offset) = self.headers[name], self._places[name]
        if dtype not in _DTYPES:
            raise ModelError(f"{name} holds {dtype}, which tinyvllm cannot read")
        return np.fromfile(path, _DTYPES[dtype], math.prod(shape), offset=offset).reshape(shape)
