"""`kv_cache_dtype="fp8"`."""

from unittest import mock

import numpy as np
import pytest

from tests import tiny
from tests.driving import all_logits, answers, assert_idle, greedy, python, tiny_llm
from tinyvllm.attention import fp8_cache
from tinyvllm.attention.kv_cache import KVCache
from tinyvllm.config import EngineConfig
from tinyvllm.course.experiments.memory import device_with
from tinyvllm.course.layout import PACKAGE
from tinyvllm.device import compile_cuda, to_host
from tinyvllm.engine.sizing import pool_blocks
from tinyvllm.kernels.attention.kv_write import kv_write
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import LLAMA_SHAPE
from tinyvllm.my_engine import my_llm

ROUND = """
#include <cuda_fp8.h>
__global__ void round_to_fp8(bf16* qkv, int heads) {
    bf16& x = qkv[((blockIdx.x + 1) * heads - 1 - blockIdx.y) * blockDim.x + threadIdx.x];
    x = float(__nv_fp8_e4m3(float(x)));
}
"""


def cache_of(llm):
    return llm.engine.core.runner.forward_pass.backend.cache


def rounded_in_bf16():
    """Engines made and run in this block round by NVIDIA's header, and keep a bf16 cache."""
    kernel = compile_cuda(ROUND).round_to_fp8

    def write(keys, values, qkv, metadata):
        kernel[(len(qkv), 2 * keys.shape[2]), keys.shape[3]](qkv, qkv.shape[1])
        kv_write(keys, values, qkv, metadata)

    return mock.patch.multiple(fp8_cache, Fp8Cache=KVCache, fp8_write=write)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["grouped-scaled", *tiny.QWENS])
def test_logits_are_those_of_rounded_keys_and_values(variant, tmp_path, both_engines):
    folder, ids = tiny.write_model(tmp_path, variant), tiny.random_ids(40)

    def logits(name="fp8_e4m3"):
        llm = tiny_llm(folder, kv_cache_dtype=name, max_num_batched_tokens=16)
        return all_logits(llm, ids, [1, 9, 1])

    found = logits()
    with rounded_in_bf16():
        np.testing.assert_array_equal(found, logits())
    assert 0 < np.abs(found - logits("bfloat16")).mean() < 0.08


@pytest.mark.slow
def test_with_prefix_caching_chunking_preemption_and_graphs(tiny_folder, both_engines):
    prompts = [tiny.random_ids(8) + tiny.random_ids(n, seed=n) for n in (9, 5, 11)]
    sizes = {"block_size": 4, "num_gpu_blocks_override": 10, "max_num_batched_tokens": 7}

    def results():
        llm = tiny_llm(tiny_folder, kv_cache_dtype="fp8", **sizes)
        outputs = llm.generate(prompts, greedy(12, logprobs=0), use_tqdm=False)
        assert llm.engine.scheduler.preemptions
        assert llm.engine.core.runner.graphs.replays
        assert outputs[1].num_cached_tokens == 8
        assert_idle(llm)
        return [(x.outputs[0].token_ids, x.outputs[0].cumulative_logprob) for x in outputs]

    found = results()
    with rounded_in_bf16():
        assert found == results()


def test_huge_keys_and_values_saturate(tmp_path):
    folder = tiny.write_config(tmp_path)
    tensors = tiny.random_tensors(folder)
    for name in ("k_proj", "v_proj"):
        tensors[f"model.layers.0.self_attn.{name}.weight"] *= 1024
    tiny.save_file(tensors, folder / "model.safetensors")
    llm = tiny_llm(folder, kv_cache_dtype="fp8", num_gpu_blocks_override=1)
    assert np.isfinite(all_logits(llm, tiny.random_ids(16), [15, 1])).all()
    for pool in (cache_of(llm).keys, cache_of(llm).values):
        assert (to_host(pool[0]) & 0x7F).max() == 0x7E  # 448, where 0x7f is NaN.


def test_twice_the_tokens_fit(tiny_folder):
    with device_with(20 << 30, 24 << 30):
        wide, narrow = (
            pool_blocks(read_config(LLAMA_SHAPE), EngineConfig(kv_cache_dtype=name))
            for name in ("auto", "fp8")
        )
    assert narrow // 2 == wide > 1000
    wide, narrow = (cache_of(tiny_llm(tiny_folder, kv_cache_dtype=x)) for x in ("auto", "fp8"))
    assert 2 * narrow.keys[0].nbytes == 2 * narrow.values[1].nbytes == wide.keys[0].nbytes


@pytest.mark.parametrize("name", ["fp8_e5m2", "float16", "FP8", None, 8])
def test_other_types_are_refused_by_name(tiny_folder, name):
    with pytest.raises(ValueError, match=f"kv_cache_dtype must be one of .*'fp8'.*not {name!r}"):
        tiny_llm(tiny_folder, kv_cache_dtype=name)


def test_a_learners_parts_work_or_are_named(tiny_folder):
    def mine(path):
        options = {"skip_tokenizer_init": True, "num_gpu_blocks_override": 4}
        return my_llm(tiny_folder, {path: PACKAGE / path}, kv_cache_dtype="fp8", **options)

    for path in ("kernels/attention/flash.cuh", "engine/assembly.py"):
        with pytest.raises(ValueError, match=f"your {path.rpartition('/')[2]}.*bf16 KV cache"):
            mine(path)
    llm, ours = mine("attention/paged.py"), tiny_llm(tiny_folder, kv_cache_dtype="fp8", tuned=False)
    assert cache_of(llm).keys[0].itemsize == 1
    assert answers(llm, [1, 2, 3], greedy(3)) == answers(ours, [1, 2, 3], greedy(3))


@pytest.mark.slow
def test_a_bf16_engine_loads_nothing_of_it(tiny_folder):
    program = f"""
import sys
from tests.driving import answers, greedy, tiny_llm
from tinyvllm.kernels import loader
answers(tiny_llm({str(tiny_folder)!r}), [1, 2], greedy(2))
print([x for x in sys.modules if "fp8_cache" in x], loader.has_read("fp8_chunk.cuh"))
"""
    assert python("-c", program).stdout == "[] False\n"
