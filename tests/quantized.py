"""The tiny model that the makers' tools have quantized, in tests/references/quantized.tar.xz."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from tests import tiny
from tinyvllm.course.suites.tiny_tokenizer import write_byte_level
from tinyvllm.device import bf16
from tinyvllm.loading.config import read_config
from tinyvllm.loading.shapes import tensor_shapes

ARCHIVE = Path(__file__).parent / "references" / "quantized.tar.xz"
IDS = tiny.random_ids(9)
SETTINGS = {
    "vocab_size": 264,
    "num_hidden_layers": 1,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "rope_theta": 10000.0,
    "rope_scaling": None,
    "dtype": "bfloat16",
}
# The arguments of `tinyvllm quantize` for the models that Transformers has read back.
OURS = {
    "ours-int4": {"quantization": "int4", "group_size": None, "asymmetric": False},
    "ours-int4-asymmetric": {"quantization": "int4", "group_size": 32, "asymmetric": True},
    "ours-fp8": {"quantization": "fp8", "group_size": None, "asymmetric": False},
}


def probe(inputs):
    return np.random.RandomState(inputs).standard_normal((inputs, 2)).astype(np.float32)


def write_plain(folder, family="llama", **changes):
    """Its weights repeat, so that the archive is small."""
    names = {"model_type": family, "architectures": [f"{family.capitalize()}ForCausalLM"]}
    tiny.write_config(folder, **SETTINGS | names | changes)
    write_byte_level(folder)
    special = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(special))
    random, tensors = np.random.RandomState(0), {}
    run = random.standard_normal(251)
    for name, shape in tensor_shapes(read_config(folder)).items():
        noise = np.resize(np.roll(run, sum(name.encode())), shape)
        if len(shape) == 2:
            # Every block of 128 by 128 has a scale of its own, and so have neighbouring rows.
            rows, columns = np.indices(shape)
            noise *= 2.0 ** (rows // 128 % 2 - 2 * (columns // 128) - rows % 3)
            noise[2], noise[5] = abs(noise[2]), -abs(noise[5])  # Zero points of 0, and of 15.
        values = 1 + 0.2 * noise if len(shape) == 1 else noise / np.sqrt(shape[1])
        tensors[name] = values.astype(np.float32).astype(bf16)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder
