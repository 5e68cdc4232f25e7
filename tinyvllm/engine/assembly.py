# Promoted from notebooks/27_the_engine.ipynb.
"""Builds an engine out of its parts."""

from pathlib import Path

from tinyvllm.attention.backend import AttentionBackend
from tinyvllm.attention.choosing import with_wgmma
from tinyvllm.attention.kv_cache import KVCache
from tinyvllm.attention.paged import PagedBackend
from tinyvllm.attention.tensor_core import TensorCoreBackend
from tinyvllm.config import EngineConfig
from tinyvllm.device import current
from tinyvllm.engine.block_pool import BlockPool
from tinyvllm.engine.core import EngineCore
from tinyvllm.engine.cuda_graphs import CudaGraphs
from tinyvllm.engine.engine import Engine
from tinyvllm.engine.forward_pass import ForwardPass
from tinyvllm.engine.model_runner import ModelRunner
from tinyvllm.engine.scheduler import Scheduler
from tinyvllm.engine.sizing import context_length, max_requests, pool_blocks
from tinyvllm.engine.warm_up import warm_up
from tinyvllm.kernels.sampling.draw import draw
from tinyvllm.layers.activations import allocate_activations
from tinyvllm.layers.fusion import fuse
from tinyvllm.layers.pruning import RowPruning
from tinyvllm.layers.skinny_fusion import fuse_skinny
from tinyvllm.loading.footprint import weight_bytes
from tinyvllm.loading.opening import open_checkpoint, schemes_of
from tinyvllm.loading.tokenizer import Tokenizer
from tinyvllm.loading.weights import Tensors
from tinyvllm.models.registry import load_model
from tinyvllm.sampling.sampler import Sampler

GRAPH_TOKENS = 1536  # With more, a 1B model keeps an H100 busy for as long as Python needs.


def build_engine(folder: Path, options: EngineConfig) -> Engine:
    checkpoint = open_checkpoint(folder, options)  # A Checkpoint, unless random or quantized.
    config = checkpoint.config
    weights = weight_bytes(config, schemes_of(checkpoint))
    max_model_len = context_length(config, options)
    tokenizer = None if options.skip_tokenizer_init else Tokenizer(folder)

    pool = BlockPool(
        pool_blocks(config, options, weights), options.block_size, options.enable_prefix_caching
    )
    scheduler = Scheduler(pool, max_requests(options), options.max_num_batched_tokens)
    max_table = min(pool.num_blocks, pool.blocks_for(max_model_len))

    on_gpu = current().name == "cuda"  # What is tuned for a GPU is slower on the emulator.
    tuned = on_gpu if options.tuned is None else options.tuned
    runner = build_runner(checkpoint, options, pool.num_blocks, max_table, tuned)
    if on_gpu and runner.graphs:
        warm_up(runner, runner.graphs)
    overlap = tuned and not options.enforce_eager
    core = EngineCore(scheduler, runner, config.eos_token_ids, overlap)
    return Engine(core, config, tokenizer, max_model_len, options.seed)


def build_runner(
    checkpoint: Tensors, options: EngineConfig, num_blocks: int, max_table: int, tuned: bool
) -> ModelRunner:
    """All that lives on the device. `tuned` chooses part IV's kernels."""
    config, model = checkpoint.config, load_model(checkpoint)
    budget, requests = options.max_num_batched_tokens, max_requests(options)
    sampler = Sampler(requests, config.eos_token_ids)
    has_mma = tuned and current().sm >= 80  # Before sm_80, tensor cores cannot multiply bf16.
    if tuned:
        model.rewrites.append(fuse_skinny if has_mma else fuse)
        sampler.draw, sampler.greedy = draw, None  # It splits a greedy row too.

    backend = TensorCoreBackend if has_mma else PagedBackend
    attention: AttentionBackend
    if options.has_fp8_cache:  # Appendix Ec.
        from tinyvllm.attention.fp8_cache import Fp8Backend, Fp8Cache

        attention = Fp8Backend(Fp8Cache(config, num_blocks, options.block_size), backend)
    else:
        attention = with_wgmma(backend(KVCache(config, num_blocks, options.block_size)))
    buffers = allocate_activations(config, budget, requests)
    forward_pass = ForwardPass(model, attention, buffers, max_table)
    graphs = CudaGraphs(requests, min(GRAPH_TOKENS, budget) if tuned else 0)
    runner = ModelRunner(forward_pass, sampler, None if options.enforce_eager else graphs)
    if tuned:
        runner.pruning = RowPruning(min_tokens=GRAPH_TOKENS + 1)  # It allocates: no graph can.
        model.rewrites.insert(0, runner.pruning)
    return runner
