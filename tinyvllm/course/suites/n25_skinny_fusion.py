"""Notebook 25d: the skinny GEMM's launchers, and the pass that puts them in a model."""

from array import array
from functools import partial

import numpy as np

from tinyvllm.attention.kv_cache import KVCache
from tinyvllm.course.grading.comparing import case, compare, poisoned, random_bf16, refuses, same
from tinyvllm.course.references import oracle
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.bookkeeping import request_with
from tinyvllm.course.suites.n25_skinny import EPS, MakeWeights, bf16_weights, norm_weights
from tinyvllm.course.suites.rope_scene import RopeScene
from tinyvllm.course.suites.tiny_model import tiny_model
from tinyvllm.device import HostArray, empty, hold_launches
from tinyvllm.engine.chunk import Chunk
from tinyvllm.kernels.elementwise.add import add
from tinyvllm.kernels.gemm import projections
from tinyvllm.kernels.gemm.skinny import Matrix
from tinyvllm.kernels.ops import Op
from tinyvllm.layers.skinny_fusion import fuse_skinny
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.models.decoder import Decoder
from tinyvllm.models.llama import load_llama
from tinyvllm.stages.paged import paged_runner

PROMPTS = [[5, 210, 17, 0, 99, 5, 140, 33, 71], [180, 2, 64, 64, 9, 121, 48, 200, 13, 77]]
SMALL = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 128, "vocab_size": 216}
SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 1}


@on_each_device
def check_skinny_fusion() -> None:
    judge_qkv(bf16_weights, RopeScene((2, 2, 64, 5), [13, -1, 0, 37, 4]), width=72)
    judge_qkv(bf16_weights, RopeScene((1, 1, 128, 16), [41, 16]), width=72)
    (x, on_x), (w, weight) = random_bf16(3, 72), bf16_weights(21, 72)
    projections.project(out := poisoned((3, 21)), on_x, weight)
    compare(out, x @ w.T, "project", absolute=1e-4)
    with refuses("a result with fewer rows than x"):
        projections.project(empty((1, 8)), empty((2, 8)), empty((8, 8)))
    checkpoint = Checkpoint(tiny_model(None, **SMALL))
    model = load_llama(checkpoint)
    model.rewrites = [fuse_skinny]
    judge_model(model, [oracle.run_oracle(checkpoint, each).logits for each in PROMPTS])
    _check_choices(model)


def judge_qkv(make: MakeWeights, scene: RopeScene, width: int) -> None:
    tokens, heads, head_dim = scene.shape
    (x, on_x), (norm, on_norm) = random_bf16(tokens, width), norm_weights(width)
    (w, weight), qkv = make(heads * head_dim, width), poisoned(scene.shape)
    with case(f"project_qkv, with {scene.description}"):
        caches, rotation = (scene.keys, scene.values), (scene.frequencies, scene.metadata)
        projections.project_qkv(qkv, *caches, on_x, on_norm, weight, *rotation, EPS)
        scene.judge(qkv, (oracle.rmsnorm(x, norm, EPS) @ w.T).reshape(scene.shape))


def chunk(name: int, start: int, end: int, samples: bool = True) -> Chunk:
    request = request_with(PROMPTS[name][: end + (not samples)])
    request.blocks = array("i", [[4, 1], [0, 3]][name])
    return Chunk(request, start, end)


def judge_model(model: Decoder, exact: list[HostArray], absolute: float = 0.08) -> None:
    """`exact` has the logits after every token of each of PROMPTS."""
    runner = paged_runner(model, KVCache(model.config, 5, 5), tokens=19, requests=2)
    for description, spans in [
        ("two prompts", [(0, 0, 6), (1, 0, 9)]),
        ("two decodes", [(1, 9, 10), (0, 6, 7)]),
    ]:
        with case(f"a tiny model's logits, for {description}"):
            wanted = [exact[name][end - 1] for name, _, end in spans]
            compare(runner.run([chunk(*each) for each in spans]), wanted, absolute=absolute)


def _check_choices(model: Decoder) -> None:
    runner = paged_runner(model, KVCache(model.config, 5, 5), tokens=39, requests=6)
    fused = [f"skinny_gemm<Bf16Weights, {each}>" for each in ("Qkv", "Add", "Gate", "Add")]
    for tokens, chunks, names in [
        (1, [chunk(0, 0, 1)], ["project_qkv", "project_add", "project_gate", "project_add"]),
        (2, [chunk(0, 0, 2)], fused),
        (9, [chunk(0, 0, 9)], fused),
        (39, [chunk(0, 0, 9), *[chunk(1, 0, 6, samples=False)] * 5], ["gemm"] * 4),
    ]:
        launches = hold_launches(partial(runner.run, chunks))
        found = [kernel.name if kernel else "gemm" for kernel, _ in launches]
        found = [name for name in found if "gemm" in name or "project" in name]
        same(found, [*names * 2, "project_logits"], f"the list of GEMMs for {tokens} tokens")

    def own_gemm(*_: object) -> None:
        """Stands for a quantized layer's."""

    matrix = Matrix("Other", (8, 8), (), 4, 3, own_gemm)
    for tokens, dtype, adds, wanted in [
        (1, None, True, [projections.project_add]),
        (3, None, False, [projections.project]),
        (3, np.float32, False, [own_gemm]),
        (4, None, True, [own_gemm, add]),
    ]:
        x, residual = empty((tokens, 8)), empty((tokens, 8))
        out = empty((tokens, 8), dtype or x.dtype)
        ops = [Op(own_gemm, out, x, matrix), *[Op(add, residual, out)] * adds]
        what = f"for a Matrix with max_tokens=3, and {tokens} rows of {out.dtype}, the launchers"
        same([op.launcher for op in fuse_skinny(ops)], wanted, what)
