"""Has the formats' makers write tiny quantized models, and read those that we write.

In an environment that also has torch, transformers, llmcompressor and gptqmodel, on a CPU:

    python -m tests.references.make_quantized

Each model's folder gets an `expected.npz` from its maker's own loader: every matrix's product with
`probe`, and the logits of `IDS`.
"""

import argparse
import json
import os
import shutil
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    CompressedTensorsConfig,
    FineGrainedFP8Config,
)

from tests.quantized import ARCHIVE, IDS, OURS, probe, write_plain
from tinyvllm.commands.quantize import quantize

os.environ["GPTQMODEL_DISABLE_PACK_EXT"] = "1"  # It would compile a quicker packer.
os.environ["GPTQMODEL_CPU_WORKERS"] = "2"  # On a small machine its default is too few for it.
CALIBRATION = np.random.RandomState(0).randint(0, 256, (16, 64)).tolist()
KEPT = ("config.json", "quantize_config.json", "model.safetensors", "expected.npz")
MAKERS = ("torch", "transformers", "compressed-tensors", "llmcompressor", "gptqmodel")


def int4(group_size, symmetric, **others):
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": group_size}
    return {"targets": ["Linear"], "weights": weights | {"symmetric": symmetric, **others}}


def by_model_free(plain, out, scheme, ignore):
    from compressed_tensors.quantization import QuantizationScheme
    from llmcompressor import model_free_ptq

    scheme = scheme if isinstance(scheme, str) else QuantizationScheme(**scheme)
    model_free_ptq(plain, out, scheme, ignore=[*ignore, "model.embed_tokens"], device="cpu")
    record_transformers(out, CompressedTensorsConfig(dequantize=True))


def by_oneshot(plain, out, modifier, **options):
    from datasets import Dataset
    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import GPTQModifier, QuantizationModifier

    recipe = {"gptq": GPTQModifier, "round": QuantizationModifier}[modifier](**options)
    model = AutoModelForCausalLM.from_pretrained(plain, dtype=torch.bfloat16)
    data = Dataset.from_dict({"input_ids": CALIBRATION, "attention_mask": [[1] * 64] * 16})
    tokenizer = AutoTokenizer.from_pretrained(plain)
    oneshot(model=model, processor=tokenizer, dataset=data, recipe=recipe, pipeline="basic")
    model.save_pretrained(out, save_compressed=True)
    record_transformers(out, CompressedTensorsConfig(dequantize=True))


def by_transformers(plain, out):
    """Qwen3's layout. Transformers' loader quantizes only on a GPU, so its step is called here."""
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    config = FineGrainedFP8Config(modules_to_not_convert=["lm_head"])
    step, tensors = Fp8Quantize(SimpleNamespace(quantization_config=config)), {}
    for name, tensor in load_file(plain / "model.safetensors").items():
        tensors |= step.convert({name: tensor}) if "_proj" in name else {name: tensor}
    out.mkdir()
    save_file(tensors, out / "model.safetensors", {"format": "pt"})
    settings = json.loads((plain / "config.json").read_text())
    (out / "config.json").write_text(
        json.dumps(settings | {"quantization_config": config.to_dict()})
    )
    record_transformers(out, FineGrainedFP8Config(dequantize=True))


def by_gptqmodel(plain, out, method, **options):
    from gptqmodel import BACKEND, GPTQModel
    from gptqmodel.nn_modules.qlinear import BaseQuantLinear
    from gptqmodel.quantization.config import AWQConfig, GPTQConfig

    config = {"gptq": GPTQConfig, "awq": AWQConfig}[method]
    backend = {"gptq": BACKEND.GPTQ_TORCH, "awq": BACKEND.AWQ_TORCH}[method]
    config = config(bits=4, device="cpu", offload_to_disk=False, **options)
    model = GPTQModel.load(str(plain), config, dtype=torch.float16)
    data = [{"input_ids": ids, "attention_mask": [1] * len(ids)} for ids in CALIBRATION]
    model.quantize(data, backend=backend)
    model.save(str(out))
    model = GPTQModel.load(str(out), device="cpu", backend=backend, dtype=torch.float16).model
    matrices = {}
    for name, module in model.named_modules():
        if isinstance(module, BaseQuantLinear):
            bias, module.bias = module.bias, None
            matrices[name] = module(torch.eye(module.in_features, dtype=torch.float16)).T
            module.bias = bias
    record(out, model, matrices)


def by_us(plain, out, **options):
    quantize(argparse.Namespace(model=plain, out=out, **options))
    record_transformers(out, CompressedTensorsConfig(dequantize=True))


def record_transformers(folder, config):
    model, problems = AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=config, dtype=torch.bfloat16, output_loading_info=True
    )
    assert not problems["missing_keys"], problems
    model(torch.tensor([IDS]))  # It may dequantize only when it first runs.
    linears = {name: x for name, x in model.named_modules() if isinstance(x, torch.nn.Linear)}
    record(folder, model, {name: each.weight for name, each in linears.items()})


def record(folder, model, matrices):
    values = {
        f"{name}.weight": x.float().numpy() @ probe(x.shape[1]) for name, x in matrices.items()
    }
    values["logits"] = model(torch.tensor([IDS])).logits[0].float().numpy()
    np.savez(folder / "expected.npz", **{name: x.astype(np.float16) for name, x in values.items()})


FP8_CACHE = {"num_bits": 8, "type": "float", "strategy": "tensor"}
HEAD, DOWN, KEYS = "lm_head", "re:.*down_proj", "model.layers.0.self_attn.k_proj"
RECIPES = {
    "compressed-128": lambda *x: by_oneshot(*x, "gptq", scheme="W4A16", ignore=[HEAD]),
    "compressed-32-asymmetric-head-qwen3": lambda *x: by_model_free(*x, int4(32, False), [DOWN]),
    "compressed-64-mixed-qwen2": lambda *x: by_model_free(*x, int4(64, True), [HEAD, KEYS]),
    "fp8-channel": lambda *x: by_model_free(*x, "FP8_DYNAMIC", [HEAD]),
    "fp8-block": lambda *x: by_model_free(*x, "FP8_BLOCK", [HEAD]),
    "fp8-tensor-static": lambda *x: by_oneshot(
        *x, "round", scheme="FP8", ignore=[HEAD], kv_cache_scheme=FP8_CACHE
    ),
    "fp8-scale-inv-qwen3": by_transformers,
    "gptq-128": lambda *x: by_gptqmodel(*x, "gptq", group_size=128, desc_act=False),
    "gptq-32-asymmetric-qwen2": lambda *x: by_gptqmodel(
        *x, "gptq", group_size=32, sym=False, desc_act=False, dynamic={"-:.*o_proj": {}}
    ),
    "gptq-v2-64-asymmetric": lambda *x: by_gptqmodel(
        *x, "gptq", group_size=64, sym=False, desc_act=False, format="gptq_v2"
    ),
    "gptq-desc-act": lambda *x: by_gptqmodel(*x, "gptq", group_size=64, desc_act=True),
    "awq-64-qwen2": lambda *x: by_gptqmodel(*x, "awq", group_size=64, sym=False),
    **{name: lambda *x, own=own: by_us(*x, **own) for name, own in OURS.items()},
}


def make(name, folder):
    family = name.rpartition("-")[2] if "qwen" in name else "llama"
    with tempfile.TemporaryDirectory() as scratch:
        plain, out = write_plain(Path(scratch) / "plain", family), Path(scratch) / "out"
        RECIPES[name](plain, out)
        (folder / name).mkdir()
        for file in out.iterdir():
            if file.name in KEPT:
                shutil.copyfile(file, folder / name / file.name)


def anonymous(entry):
    entry.mtime, entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, 0, "", ""
    return entry


def pack(folder):
    (folder / "made_by.json").write_text(json.dumps({name: version(name) for name in MAKERS}))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for each in sorted(folder.iterdir()):
            archive.add(each, each.name, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made, torch.no_grad():
        for recipe in RECIPES:
            make(recipe, Path(made))
        pack(Path(made))
