"""Appendix Ib: grouping by expert, the grouped GEMM, and the layer."""

import functools
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from tinyvllm.course.checks.nI_mixture_of_experts import if_places_collide
from tinyvllm.course.grading.comparing import case, compare, poisoned, random_bf16, require, same
from tinyvllm.course.references import experts
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.misfits import refuses_misfits
from tinyvllm.course.suites.ni_routing import compare_products, watch
from tinyvllm.course.suites.ordering import marking
from tinyvllm.course.suites.tiny_model import tiny_moe
from tinyvllm.device import Array, HostArray, hold_launches, to_device, to_host, upload
from tinyvllm.kernels.ops import launch
from tinyvllm.layers.activations import allocate_activations
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.loading.experts import Experts
from tinyvllm.loading.weights import Weights

COUNT = 5  # Experts.
# Expert 0 gets one token, and 1 none. Expert 3 gets all, which is over a tile of each height.
ROUTINGS = [
    np.array([[3, (4, 2, 4)[n % 3] if n else 0] for n in range(tokens)]) for tokens in (19, 35, 131)
]


def _grouped(chosen: Array, count: int) -> tuple[Array, Array]:
    from tinyvllm.kernels.moe.grouped_gemm import group_by_expert, tiling

    most = tiling(chosen.size, count)[1]
    order, tiles = poisoned(chosen.size, np.int32), poisoned((most, 3), np.int32)
    with if_places_collide("An expert's places, and its tiles, follow those of all lower experts."):
        watch(group_by_expert, order, tiles, chosen, count)
    return order, tiles


def _require_groups(chosen: HostArray, count: int) -> None:
    from tinyvllm.kernels.moe.grouped_gemm import tiling

    order, tiles = map(to_host, _grouped(to_device(chosen, np.int32), count))
    same(sorted(order.tolist()), [*range(chosen.size)], "`order`, when it is sorted,")
    flat, rows = chosen.ravel(), tiling(chosen.size, count)[0]["ROWS"]
    same(flat[order].tolist(), sorted(flat.tolist()), "the list of experts along `order`")
    wanted = [
        [expert, int((flat < expert).sum()) + done, min(rows, size - done)]
        for expert, size in enumerate(np.bincount(flat).tolist())
        for done in range(0, size, rows)
    ]
    same(tiles[: len(wanted)].tolist(), wanted, "the list of tiles")
    require(not tiles[len(wanted) :, 2].any(), "An unused tile must have a count of 0.")


@on_each_device
def check_grouped_gemm() -> None:
    from tinyvllm.kernels.moe.grouped_gemm import group_by_expert, grouped_gemm

    def multiply(out: Array, x: Array, matrices: Array, chosen: Array, has_mma: bool) -> None:
        grouped_gemm(out, x, matrices, *_grouped(chosen, COUNT), has_mma)

    alone, many = np.arange(40)[::-1, None], np.arange(1100).reshape(-1, 2) % 7
    few = np.array([[127, 0], [64, 127]])
    with marking():
        for chosen, count in [*((x, COUNT) for x in ROUTINGS), (alone, 40), (few, 128), (many, 7)]:
            with case(f"grouping {chosen.size} assignments among {count} experts"):
                _require_groups(chosen, count)
        for has_mma in (False, True):
            for chosen, width, outputs in zip(ROUTINGS, (136, 72, 40), (68, 68, 132), strict=True):
                with case(f"{has_mma=}"):
                    product = functools.partial(multiply, has_mma=has_mma)
                    compare_products(product, chosen, COUNT, width, outputs)
        arrays = poisoned((1, 8)), random_bf16(1, 8)[1], random_bf16(1, 8, 8)[1]
        order, tiles = _grouped(only := to_device([[0]], np.int32), 1)
        watch(grouped_gemm, *arrays, order, tiles, True)
        groups = {"order": order, "tiles": tiles}
        refuses_misfits(functools.partial(group_by_expert, chosen=only, experts=1), groups)
        refuses_misfits(functools.partial(grouped_gemm, *arrays, has_mma=True), groups)


def check_moe() -> None:
    from tinyvllm.layers.mlp import GatedMLP
    from tinyvllm.layers.moe import MoeMLP
    from tinyvllm.models.qwen_moe import load_qwen_moe

    for renormalize, tokens, room in [(True, 4, 64), (False, 5, 64), (True, 11, 9)]:
        checkpoint = Checkpoint(tiny_moe(norm_topk_prob=renormalize))
        checkpoint.config = replace(checkpoint.config, tied_head=not renormalize)
        with (
            mock.patch.object(Experts, "max_tokens", room),
            mock.patch.dict(MoeMLP.slice_ops.__globals__, GEMV_TOKENS=4),  # It may be tuned.
            case(f"{tokens} tokens, a workspace for {room}, and {renormalize=}"),
        ):
            model, a = load_qwen_moe(checkpoint), allocate_activations(checkpoint.config, tokens, 1)
            kinds = [type(layer.mlp).__name__ for layer in model.layers]
            same(kinds, [GatedMLP.__name__, MoeMLP.__name__], "the list of the layers' MLPs")
            x = random_bf16(*a.scratch.shape)[0]
            upload(a.scratch, x.astype(a.scratch.dtype))
            work = functools.partial(launch, model.layers[1].mlp.ops(a.scratch, a.scratch, a))
            names = {kernel.name for kernel, _ in hold_launches(work) if kernel}
            require(
                ("group_by_expert" in names) == (tokens > 4),
                "Group the tokens only if there are more than GEMV_TOKENS, which is 4 here.",
            )
            work()
            compare(a.scratch, _exact(checkpoint, x, renormalize), relative=2**-6, absolute=0.01)
            same(vars(model.head)["weight"] is model.embedding, not renormalize, "the head's tie")
            _require_own_weights(model, checkpoint)
            for found, name in [
                (model.layers[1].attention_norm, "layers.1.input_layernorm"),
                (model.layers[1].mlp_norm, "layers.1.post_attention_layernorm"),
                (model.final_norm, "norm"),
            ]:
                compare(found, checkpoint[f"model.{name}.weight"], name)


def _require_own_weights(model: Any, checkpoint: Checkpoint) -> None:
    dense = model.layers[0].mlp
    held = {"0.gate_up": dense.gate_up.weight, "0.down": dense.down.weight}
    for n, attention in enumerate(layer.attention for layer in model.layers):
        same(attention.layer, n, f"the number by which layer {n} finds its KV cache")
        held[f"{n}.qkv"], held[f"{n}.qk_norm"] = attention.qkv.linear.weight, attention.qkv.vector
        held[f"{n}.output"] = attention.output.weight
    load = Weights(checkpoint).load
    for group, found in held.items():
        compare(found, to_host(load(group)), f"the weights that should be {group}")


def _exact(checkpoint: Checkpoint, x: HostArray, renormalize: bool) -> HostArray:
    def stacked(part: str) -> HostArray:
        names = (f"model.layers.1.mlp.experts.{n}.{part}_proj.weight" for n in range(8))
        return np.array([checkpoint[name] for name in names], np.float64)

    logits = x @ checkpoint["model.layers.1.mlp.gate.weight"].astype(np.float64).T
    gate_up = np.concatenate([stacked("gate"), stacked("up")], axis=1)
    return experts.mixed(x, gate_up, stacked("down"), *experts.routed(logits, 2, renormalize))
