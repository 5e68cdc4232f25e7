# Promoted from notebooks/01_safetensors.ipynb.
"""A model's tensors, by name, wherever in its safetensors files they are."""

from pathlib import Path

import ml_dtypes  # noqa: F401  Importing it teaches NumPy, and so safetensors, about bf16.
from safetensors import SafetensorError, safe_open

from tinyvllm.device import HostArray
from tinyvllm.model.config import read_config
from tinyvllm.model.hub import ModelError, weight_files
from tinyvllm.model.shapes import tensor_shapes


class Checkpoint:
    """Reads only the headers until a tensor is asked for, and checks them against the config."""

    def __init__(self, folder: Path) -> None:
        self.config = read_config(folder)
        self.files: dict[str, safe_open] = {}
        for path in weight_files(folder):
            try:
                file = safe_open(path, "np")
            except (OSError, SafetensorError) as error:
                raise ModelError(f"Cannot read {path} ({error}). Download it again.") from error
            self.files |= dict.fromkeys(file.keys(), file)

        for name, shape in tensor_shapes(self.config).items():
            if name not in self.files:
                raise ModelError(f"{folder} has no tensor {name}")
            entry = self.files[name].get_slice(name)
            if (found := tuple(entry.get_shape())) != shape:
                raise ModelError(f"{name} has shape {found}, but config.json implies {shape}")
            if entry.get_dtype() not in ("BF16", "F16", "F32"):
                raise ModelError(f"{name} holds {entry.get_dtype()}, not BF16, F16 or F32")

    def __getitem__(self, name: str) -> HostArray:
        tensor: HostArray = self.files[name].get_tensor(name)
        return tensor
