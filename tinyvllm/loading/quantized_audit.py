"""Holds a quantized checkpoint's tensors against its quantization_config."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np

from tinyvllm.device import HostArray
from tinyvllm.loading.files import ModelError
from tinyvllm.loading.quantization_config import Quantization
from tinyvllm.loading.schemes import Int4Scheme, Scheme, Schemes

Headers = Mapping[str, tuple[str, tuple[int, ...]]]  # Each tensor's dtype and shape.

# For engines that quantize activations or the KV cache with fixed scales. No weight needs them.
_UNUSED = re.compile(
    r".*\.((input|output|activation|q|k|v|kv|prob)_(scale|zero_point)|input_scale_ub|weight_shape)"
)
_ZERO, _IN_ORDER = ("bias", "weight_zero_point"), ("g_idx", "weight_g_idx")


def is_quantized(name: str, headers: Headers) -> bool:
    """The tensors decide, since each maker matches its list of ignored modules in another way."""
    module = name.removesuffix(".weight")
    packed = f"{module}.weight_packed" in headers or f"{module}.qweight" in headers
    return packed or headers.get(name, ("",))[0].startswith("F8")


def check_quantized(
    model: Path | str,
    headers: Headers,
    shapes: Mapping[str, tuple[int, ...]],
    quantization: Quantization,
) -> tuple[Schemes, dict[str, tuple[str, tuple[int, ...]]]]:
    """Each quantized matrix's scheme, and the headers that the model would have if plain."""
    schemes: Schemes = {}
    plain = {name: each for name, each in headers.items() if not _UNUSED.fullmatch(name)}
    for name, shape in shapes.items():
        if len(shape) != 2 or not is_quantized(name, headers):
            continue
        module = name.removesuffix(".weight")
        if (scheme := quantization.scheme_of(module)) is None:
            raise ModelError(f"{module} is quantized, and the quantization_config does not say how")
        check_fits(name, shape, scheme)
        for suffix, (dtypes, wanted) in scheme.stored(*shape).items():
            if (key := f"{module}.{suffix}") not in plain:
                raise ModelError(
                    f"{model} has no tensor {key}, which its quantization_config implies. Check "
                    "that config.json belongs to these weights."
                )
            dtype, found = plain.pop(key)
            if dtype not in dtypes:
                raise ModelError(f"{key} holds {dtype}, not {' or '.join(dtypes)}")
            if (found or (1,)) != (wanted or (1,)):
                raise ModelError(
                    f"{key} has shape {found}, but config.json and its quantization_config imply "
                    f"{wanted}. Check that they belong to these weights."
                )
        for suffix in (*_ZERO, *_IN_ORDER):  # `check_extras` reads these.
            if f"{module}.{suffix}" not in shapes:
                plain.pop(f"{module}.{suffix}", None)
        if name in plain:
            raise ModelError(f"{model} has {module} twice, both quantized and plain")
        schemes[name], plain[name] = scheme, ("BF16", shape)
    return schemes, plain


def check_fits(name: str, shape: tuple[int, ...], scheme: Scheme) -> None:
    if isinstance(scheme, Int4Scheme) and shape[1] % scheme.group_size:
        raise ModelError(
            f"{name} has {shape[1]:,} inputs, which do not make whole groups of {scheme.group_size}"
        )
    if shape[1] % 16:
        raise ModelError(f"{name} has {shape[1]:,} inputs, and FP8's kernels need a multiple of 16")


def check_extras(
    read: Callable[[str], HostArray],
    present: Collection[str],
    shapes: Mapping[str, tuple[int, ...]],
    schemes: Schemes,
) -> None:
    """Some tensors can be left out only because of what they hold."""
    for name, scheme in schemes.items():
        module, stored = name.removesuffix(".weight"), scheme.stored(*shapes[name])
        for key in (f"{module}.{suffix}" for suffix in _ZERO if suffix not in stored):
            if key in present and key not in shapes and read(key).astype(np.float32).any():
                raise ModelError(f"{key} is not zero, and config.json has no use for it")
        if not isinstance(scheme, Int4Scheme):
            continue
        in_order = np.arange(shapes[name][1]) // scheme.group_size
        for key in (f"{module}.{suffix}" for suffix in _IN_ORDER):
            if key in present and not np.array_equal(read(key), in_order):
                raise ModelError(
                    f"{key} scatters each group's inputs, as desc_act does. Choose a version of "
                    "the model that was quantized without it."
                )
        if "qzeros" in stored and scheme.symmetric:
            # Makers differ on whether they store such zero points as 7 or as 8.
            words = read(f"{module}.qzeros").view(np.uint32)
            if not np.isin(words, (0x77777777, 0x88888888)).all():
                raise ModelError(
                    f"{module}.qzeros has zero points of its own, but the quantization_config "
                    "says that the weights are symmetric"
                )
