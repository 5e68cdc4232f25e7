"""The kernels of a sparse layer, in checked mode too, and their launches on real cards."""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from tests.small_card.simulation import SimulatedCard, as_the_device
from tinyvllm.course.suites import ni_grouping, ni_routing
from tinyvllm.device import empty, to_device, to_host, traced
from tinyvllm.kernels.moe.expert_gemv import expert_gemv
from tinyvllm.kernels.moe.grouped_gemm import group_by_expert, grouped_gemm, tiling
from tinyvllm.kernels.moe.routing import route
from tinyvllm.kernels.ops import launch
from tinyvllm.layers.moe import MoeMLP, Workspace
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import QWEN_MOE_SHAPE
from tinyvllm.loading.experts import MAX_EXPERTS, MAX_WIDTH, Experts
from tinyvllm.loading.footprint import workspace_bytes


@pytest.mark.parametrize(
    "check",
    [
        ni_routing.check_routing,
        ni_routing.check_expert_gemv,
        pytest.param(ni_grouping.check_grouped_gemm, marks=pytest.mark.slow),
        ni_grouping.check_moe,
    ],
)
def test_the_lessons_checks(check):
    check()


@pytest.mark.slow
def test_the_most_experts():
    logits = np.random.default_rng(0).standard_normal((1, MAX_EXPERTS), np.float32)
    logits[0, -1] = 9
    chosen, weights = empty((1, 3), np.int32), empty((1, 3), np.float32)
    order, tiles = empty(3, np.int32), empty((3, 3), np.int32)
    route(chosen, weights, to_device(logits), True)
    group_by_expert(order, tiles, chosen, MAX_EXPERTS)
    assert to_host(chosen).tolist() == np.argsort(-logits)[:, :3].tolist()
    assert to_host(tiles)[-1].tolist() == [MAX_EXPERTS - 1, 2, 1]


def grouped(out, x, matrices, chosen):
    order = empty(chosen.size, np.int32)
    tiles = empty((tiling(chosen.size, len(matrices))[1], 3), np.int32)
    group_by_expert(order, tiles, chosen, len(matrices))
    grouped_gemm(out, x, matrices, order, tiles, True)


@pytest.mark.slow
@pytest.mark.parametrize("multiply", [expert_gemv, grouped])
@pytest.mark.parametrize("width", [96, 192, 384])
def test_the_widths_of_a_ranks_share(width, multiply):
    ni_routing.compare_products(multiply, ni_grouping.ROUTINGS[0][:3], 5, width, 16)


@pytest.mark.slow
@pytest.mark.parametrize(("multiply", "reads"), [(expert_gemv, 6), (grouped, 4)])
def test_only_the_chosen_experts_are_read(multiply, reads):
    """Six assignments go to four experts."""
    matrices, x = (
        to_device(np.zeros((16, 8, 96)), "bfloat16"),
        to_device(np.ones((3, 96)), "bfloat16"),
    )
    with traced() as trace:
        multiply(empty((6, 4)), x, matrices, to_device(ni_grouping.ROUTINGS[0][:3], np.int32))
    assert 32 * trace.sectors("matrices") == reads * matrices[0].nbytes


def test_decodes_get_short_tiles_and_long_prompts_tall_ones():
    heights = [tiling(8 * tokens, 128)[0]["ROWS"] for tokens in (32, 192, 193, 768, 769, 8192)]
    assert heights == [16, 16, 32, 32, 128, 128]


def test_no_routing_needs_more_tiles_than_are_launched():
    random = np.random.default_rng(0)
    for _ in range(500):
        counts = random.choice([0, 1, 16, 17, 32, 33, 128, 129], random.integers(1, 9))
        shape, most = tiling(counts.sum(), len(counts))
        assert np.ceil(counts / shape["ROWS"]).sum() <= most <= counts.sum()


def test_the_footprint_counts_the_workspace():
    config = replace(
        read_config(QWEN_MOE_SHAPE), hidden_size=8, experts=Experts(9, 3, 16, True, ())
    )
    arrays = vars(Workspace(config.experts, config.hidden_size)).values()
    assert workspace_bytes(config) == sum(each.nbytes for each in arrays)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA has no NVRTC for macOS")
@pytest.mark.parametrize("sm", [75, 90])
@pytest.mark.parametrize(
    ("hidden", "count", "top_k", "width"),
    [(2048, 128, 8, 768), (4096, 128, 8, 192), (8, MAX_EXPERTS, 1, MAX_WIDTH)],
    ids=["30B-A3B", "an eighth of 235B-A22B", "the limits"],
)
def test_every_launch_fits(hidden, count, top_k, width, sm):
    """The card raises if a launch needs more registers or shared memory than it has."""
    card, experts = SimulatedCard(sm, 80e9), Experts(count, top_k, width, True, (0,))
    with (
        as_the_device(card),
        mock.patch.object(card, "launch", wraps=card.launch) as launched,
        mock.patch.object(Experts, "max_tokens", 1024),
    ):
        matrices = empty((count, 2 * width, hidden)), empty((count, hidden, width))
        workspace = Workspace(experts, hidden)
        layer = MoeMLP(experts, empty((count, hidden)), *matrices, workspace, sm >= 80)
        for tokens in (1, 32, 256, 1024):
            launch(layer.ops(x := empty((tokens, hidden)), x, None))
    kernels = [call.args[0] for call in launched.call_args_list]
    assert all(kernel.is_pdl for kernel in kernels)
    gemm = "grouped_gemm<MmaSums>" if sm >= 80 else "grouped_gemm<PlainSums>"
    others = {"router_gemv", "route", "expert_gemv", "group_by_expert", "weighted_sum"}
    assert {kernel.name for kernel in kernels} == {gemm, *others}
