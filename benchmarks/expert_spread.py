"""Do random weights spread tokens over the experts? If not, a benchmark reads too few of them.

python -m benchmarks.expert_spread tinyvllm vllm
python -m benchmarks.expert_spread numpy --prompt 32

It counts the experts of each layer that the requests' last tokens choose, and fails below 90% of
what random choices would give. `numpy` runs tinyvllm's random weights without a GPU.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from tinyvllm.bench.contenders import VllmLike
from tinyvllm.bench.limits import expected_active
from tinyvllm.course.references import experts, oracle
from tinyvllm.device import Array, HostArray, to_host
from tinyvllm.kernels.moe.routing import route
from tinyvllm.kernels.ops import Op
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import QWEN_MOE_SHAPE, RandomCheckpoint
from tinyvllm.loading.shapes import EMBEDDING, tensor_groups

ENOUGH = 0.9
ANSWER = 8  # Tokens. Greedy answers that all became the same would share their experts.


def in_an_engine(name: str, folder: Path, prompts: HostArray) -> HostArray:
    """The experts of each request's last decode: (requests, sparse layers, top_k)."""
    options = {"enforce_eager": True} | (
        {"enable_return_routed_experts": True} if name == "vllm" else {}
    )
    engine = VllmLike(name, folder, True, prompts.shape[1] + ANSWER, **options)
    seen: list[HostArray] = []

    def watched(ops: list[Op]) -> list[Op]:
        seen.clear()
        return [Op(routes_and_notes, *op.arguments) if op.launcher is route else op for op in ops]

    def routes_and_notes(chosen: Array, weights: Array, logits: Array, renormalize: bool) -> None:
        route(chosen, weights, logits, renormalize)
        seen.append(to_host(chosen))

    params = engine.api.SamplingParams(temperature=0, max_tokens=ANSWER, ignore_eos=True)
    inputs = [{"prompt_token_ids": ids} for ids in prompts.tolist()]
    if name == "vllm":
        outputs = engine.llm.generate(inputs, params, use_tqdm=False)
        return np.array([each.outputs[0].routed_experts[-1] for each in outputs])
    engine.llm.engine.core.runner.forward_pass.model.rewrites.append(watched)
    last = []
    for each in inputs:  # One by one, since the requests of a batch end in different steps.
        engine.llm.generate(each, params, use_tqdm=False)
        last.append(np.concatenate(seen))
    return np.array(last)


def in_numpy(folder: Path, prompts: HostArray) -> HostArray:
    """The same for each prompt's last token, in float32. Every layer must be sparse."""
    checkpoint = RandomCheckpoint(config := read_config(folder))
    groups, sizes, eps = tensor_groups(config), config.experts, config.rms_norm_eps
    if not sizes or len(sizes.layers) < config.layers:
        raise ValueError("`numpy` needs a model whose layers are all sparse")
    angles = np.outer(np.arange(prompts.shape[1]), oracle.frequencies(config))
    residual, last = checkpoint[EMBEDDING][prompts.ravel()].astype(np.float32), []

    def load(group: str) -> HostArray:
        return np.concatenate([checkpoint[name] for name in groups[group]])

    def attend(qkv: HostArray, norms: HostArray) -> HostArray:
        q, k, v = np.split(qkv, [config.heads, config.heads + config.kv_heads], axis=1)
        q, k = oracle.rmsnorm(q, norms[0], eps), oracle.rmsnorm(k, norms[1], eps)
        return oracle.attention(oracle.rotate(q, angles), oracle.rotate(k, angles), v)

    for n in range(config.layers):
        x = oracle.rmsnorm(residual, load(f"{n}.attention_norm"), eps)
        qkv = (x @ load(f"{n}.qkv").astype(x.dtype).T).reshape(*prompts.shape, -1, config.head_dim)
        attended = np.array([attend(each, load(f"{n}.qk_norm").reshape(2, -1)) for each in qkv])
        residual += attended.reshape(len(x), -1) @ load(f"{n}.output").astype(x.dtype).T
        x = oracle.rmsnorm(residual, load(f"{n}.mlp_norm"), eps)
        logits = x @ load(f"{n}.router").astype(x.dtype).T
        chosen, weights = experts.routed(logits, sizes.top_k, sizes.renormalize)
        gate_up = load(f"{n}.experts_gate_up").reshape(sizes.count, 2 * sizes.width, -1)
        down = load(f"{n}.experts_down").reshape(sizes.count, -1, sizes.width)
        residual += experts.mixed(x, gate_up, down, chosen, weights)
        last.append(chosen.reshape(*prompts.shape, -1))
    within = np.mean([len(np.unique(prompt)) for layer in last for prompt in layer])
    print(f"numpy: the {prompts.shape[1]} tokens of one prompt use {within:.1f} experts a layer")
    return np.array(last)[:, :, -1].swapaxes(0, 1)


def choices(name: str, folder: Path, prompts: HostArray) -> HostArray:
    return in_numpy(folder, prompts) if name == "numpy" else in_an_engine(name, folder, prompts)


def is_spread(name: str, chosen: HostArray, expected: float) -> bool:
    used = [len(np.unique(layer)) for layer in chosen.swapaxes(0, 1)]
    print(
        f"{name}: {len(chosen)} requests use {np.mean(used):.1f} experts a layer ({min(used)} to "
        f"{max(used)}); random choices would use {expected:.1f}"
    )
    return bool(np.mean(used) >= ENOUGH * expected)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="+", choices=["tinyvllm", "vllm", "numpy"])
    parser.add_argument("--model", type=Path, default=QWEN_MOE_SHAPE, help="has a config.json")
    parser.add_argument("--requests", type=int, default=32)
    parser.add_argument("--prompt", type=int, default=512, help="tokens")
    options, verdicts = parser.parse_args(), []
    if not (sizes := (config := read_config(options.model)).experts):
        parser.error(f"{options.model} has no experts")
    shape = options.requests, options.prompt
    prompts = np.random.default_rng(0).integers(0, min(10_000, config.vocab_size), shape)
    for name in options.engines:  # Each in a process of its own, since each takes the whole card.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            chosen = pool.submit(choices, name, options.model, prompts).result()
        verdicts.append(is_spread(name, chosen, expected_active(sizes, options.requests)))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
