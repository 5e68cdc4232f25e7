"""Finds the backend that lesson Gb promotes. The engine is built long before that lesson."""

from importlib.util import find_spec

from tinyvllm.attention.backend import AttentionBackend
from tinyvllm.attention.tensor_core import TensorCoreBackend
from tinyvllm.device import bf16, current


def with_wgmma(backend: AttentionBackend) -> AttentionBackend:
    """Hopper's backend around this one, if it suits the card and the cache. Otherwise this one."""
    cache = backend.cache
    has_groups = cache.config.heads >= 3 * cache.config.kv_heads  # Or half of its rows are idle.
    suits = current().sm == 90 and cache.keys[0].dtype == bf16 and has_groups
    if suits and isinstance(backend, TensorCoreBackend) and find_spec("tinyvllm.attention.hopper"):
        from tinyvllm.attention.hopper import HopperBackend

        return HopperBackend(backend)
    return backend
