"""Reads each maker's quantization_config, and refuses by name what the kernels cannot run."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tinyvllm.loading.files import ModelError, read_json
from tinyvllm.loading.schemes import FP8_BLOCK, GROUP_SIZES, Fp8Scheme, Int4Scheme, Scheme

# AutoGPTQ and AutoAWQ wrote these before Transformers gave them a place in config.json.
SIDE_FILES = {"quantize_config.json": "gptq", "quant_config.json": "awq"}
_ADVICE = (
    "tinyvllm runs 4-bit compressed-tensors, AWQ and GPTQ models, and FP8 ones. Choose one of "
    "those, or make one from the original with `tinyvllm quantize`."
)
_LINEARS, _HEAD = r"(?!model\.embed_tokens)", "lm_head$"

Given = dict[str, Any]


class Quantization(NamedTuple):
    """Patterns are matched at the start of a module's name, such as model.layers.0.mlp.up_proj."""

    method: str
    rules: list[tuple[str, Scheme]]  # The first that matches holds.
    ignored: list[str]

    def scheme_of(self, module: str) -> Scheme | None:
        return next((scheme for pattern, scheme in self.rules if re.match(pattern, module)), None)

    def ignores(self, module: str) -> bool:
        return any(re.match(pattern, module) for pattern in self.ignored)


def read_quantization(folder: Path) -> Quantization | None:
    file = folder / "config.json"
    settings = read_json(file)
    given = settings.get("quantization_config") or settings.get("compression_config")
    for name, method in SIDE_FILES.items():
        if not given and (folder / name).exists():
            file, given = folder / name, {"quant_method": method} | read_json(folder / name)
    if not given:
        return None
    try:
        found = _parse(_without_nulls(given))
        for pattern in [*found.ignored, *(pattern for pattern, _ in found.rules)]:
            re.compile(pattern)
    except ModelError as error:
        raise ModelError(f"{file}: {error}. {_ADVICE}") from None
    except (AttributeError, KeyError, TypeError, re.error) as error:
        raise ModelError(f"{file} has a malformed quantization_config ({error!r})") from error
    return found


def compressed_tensors_config(scheme: Scheme) -> Given:
    """The quantization_config of a model whose every layer has this scheme, and whose head none."""
    if isinstance(scheme, Int4Scheme):
        layout, activations = "pack-quantized", None
        weights = {"num_bits": 4, "type": "int", "strategy": "group"}
        weights |= {"group_size": scheme.group_size, "symmetric": scheme.symmetric}
    else:
        layout, fp8 = "float-quantized", {"num_bits": 8, "type": "float", "symmetric": True}
        weights = fp8 | {"strategy": scheme.strategy}
        activations = fp8 | {"strategy": "token", "dynamic": True}
    group = {"targets": ["Linear"], "weights": weights | {"dynamic": False}}
    return {
        "quant_method": "compressed-tensors",
        "format": layout,
        "quantization_status": "compressed",
        "config_groups": {"group_0": group | {"input_activations": activations}},
        "ignore": ["lm_head"],
    }


def _without_nulls(given: Mapping[str, Any]) -> Given:
    return {key: value for key, value in given.items() if value is not None}


def _parse(given: Given) -> Quantization:
    readers = {"compressed-tensors": _compressed_tensors, "awq": _awq, "gptq": _gptq}
    readers |= {"fp8": _fp8, "fbgemm_fp8": _fp8}
    if (method := given.get("quant_method")) not in readers:
        if method is None and {"load_in_4bit", "load_in_8bit"} & given.keys():
            method = "bitsandbytes"
        raise ModelError(f"its quantization_config has the quant_method {method!r}")
    return readers[method](given)


def _only(what: str, found: Any, *supported: Any) -> None:
    if found not in supported:
        raise ModelError(f"{what} is {found!r}, and not {' or '.join(map(repr, supported))}")


def _int4(bits: Any, group_size: Any, symmetric: Any, layout: str) -> Int4Scheme:
    if bits != 4:
        raise ModelError(f"its weights are {bits}-bit integers")
    _only("group_size", group_size, *GROUP_SIZES)
    _only("its flag for symmetry", symmetric, True, False)
    return Int4Scheme(int(group_size), bool(symmetric), layout)


def _listed(given: Given, *keys: str) -> list[str]:
    lists = [given.get(key, []) for key in keys]
    if not all(isinstance(each, list) for each in lists):
        raise TypeError(f"{' or '.join(keys)} must be a list")
    return [name for each in lists for name in each]


def _not_converted(given: Given) -> list[str]:
    """A part of a name, or a regular expression after "re:"."""
    names = _listed(given, "modules_to_not_convert", "ignored_layers")
    return [_HEAD, *(x[3:] if x.startswith("re:") else f".*{re.escape(x)}" for x in names)]


def _awq(given: Given) -> Quantization:
    _only("AWQ's version", str(given.get("version", given.get("format", "gemm"))).lower(), "gemm")
    if given.get("backend") == "llm-awq":
        raise ModelError("it is packed for the backend 'llm-awq'")
    bits = given.get("bits", given.get("w_bit", 4))
    group_size = given.get("group_size", given.get("q_group_size", 128))
    scheme = _int4(bits, group_size, not given.get("zero_point", True), "awq")
    return Quantization("awq", [(_LINEARS, scheme)], _not_converted(given))


def _gptq(given: Given) -> Quantization:
    layout = str(given.get("checkpoint_format", given.get("format", "gptq"))).lower()
    layout = "marlin" if given.get("is_marlin_format") else layout
    _only("checkpoint_format", layout, "gptq", "gptq_v2")
    _only("pack_dtype", given.get("pack_dtype", "int32"), "int32")
    if given.get("adapter"):
        raise ModelError("it needs an adapter beside its weights")

    def scheme(own: Given) -> Int4Scheme:
        if own.get("desc_act") and not own.get("static_groups"):
            raise ModelError("it has desc_act, which scatters each group's inputs")
        return _int4(own["bits"], own.get("group_size", -1), own.get("sym", True), layout)

    # GPTQModel's exceptions: "-:pattern" leaves modules out, and "+:pattern" changes their scheme.
    dynamic = given.get("dynamic", {})
    ignored = [key[2:] for key in dynamic if key.startswith("-:")]
    rules: list[tuple[str, Scheme]] = [
        (key.removeprefix("+:"), scheme(given | changes))
        for key, changes in dynamic.items()
        if not key.startswith("-:")
    ]
    ignored += [] if given.get("lm_head") else [_HEAD]
    return Quantization("gptq", [*rules, (_LINEARS, scheme(given))], ignored)


def _fp8(given: Given) -> Quantization:
    _only("fmt", given.get("fmt", "e4m3"), "e4m3")
    scheme = Fp8Scheme("channel" if given["quant_method"] == "fbgemm_fp8" else "tensor")
    if "weight_block_size" in given:
        _only("weight_block_size", given["weight_block_size"], [FP8_BLOCK, FP8_BLOCK])
        scheme = Fp8Scheme("block", "weight_scale_inv")
    return Quantization(given["quant_method"], [(_LINEARS, scheme)], _not_converted(given))


def _compressed_tensors(given: Given) -> Quantization:
    if (sparse := given.get("sparsity_config", {}).get("format", "dense")) != "dense":
        raise ModelError(f"it has a sparsity_config, with the format {sparse!r}")
    if given.get("transform_config"):
        raise ModelError("it has a transform_config, which rotates activations as the model runs")

    def pattern(target: str) -> str:
        classes = {"Linear": _LINEARS, "Embedding": r"model\.embed_tokens"}
        return (
            target[3:] if target.startswith("re:") else classes.get(target, f"{re.escape(target)}$")
        )

    targets: list[tuple[str, Scheme]] = []
    for group in map(_without_nulls, given.get("config_groups", {}).values()):
        if "weights" in group:  # Otherwise it is about activations, which tinyvllm scales itself.
            layout = group.get("format", given.get("format"))
            scheme = _compressed_scheme(_without_nulls(group["weights"]), layout)
            targets += [(target, scheme) for target in _listed(group, "targets")]
    # As in the library: a whole name comes before a pattern, and that before a class.
    targets.sort(key=lambda x: (x[0] in ("Linear", "Embedding"), x[0].startswith("re:"), x[0]))
    rules = [(pattern(target), scheme) for target, scheme in targets]
    return Quantization("compressed-tensors", rules, list(map(pattern, _listed(given, "ignore"))))


def _compressed_scheme(weights: Given, layout: str | None) -> Scheme:
    bits, symmetric = weights.get("num_bits", 8), weights.get("symmetric", True)
    strategy = weights.get("strategy", "group" if "group_size" in weights else "tensor")
    if weights.get("type", "int") == "int":
        if weights.get("actorder") in (True, "group", "dynamic"):
            raise ModelError("its actorder is 'group', which scatters each group's inputs")
        if bits == 4:
            _only("its weights' strategy", strategy, "group")
        scheme = _int4(bits, weights.get("group_size"), symmetric, "compressed-tensors")
        _only("its format", layout, "pack-quantized")
        return scheme
    if bits != 8:
        raise ModelError(f"its weights are {bits}-bit floats, as in NVFP4 and MXFP4 ({layout!r})")
    _only("its format", layout, "float-quantized", "naive-quantized")
    _only("its FP8 weights' strategy", strategy, "tensor", "channel", "block")
    _only("its FP8 weights' flag for symmetry", symmetric, True)
    if strategy == "block":
        _only("block_structure", weights["block_structure"], [FP8_BLOCK, FP8_BLOCK], "128x128")
    return Fp8Scheme(strategy)
