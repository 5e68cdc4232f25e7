# Promoted from notebooks/Fc_draft_model.ipynb.
"""Builds an engine that speculates: a plain one, with another step loop in front of its own."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from tinyvllm.config import EngineConfig
from tinyvllm.device import current
from tinyvllm.engine.assembly import build_engine
from tinyvllm.engine.core import EngineCore
from tinyvllm.engine.engine import Engine
from tinyvllm.engine.model_runner import ModelRunner
from tinyvllm.engine.sizing import max_requests
from tinyvllm.engine.warm_up import warm_up
from tinyvllm.speculation.config import MAX_ROWS, read_speculative_config
from tinyvllm.speculation.costs import Costs, measure_costs
from tinyvllm.speculation.draft_model import DraftModelProposer
from tinyvllm.speculation.lookup_policy import LookupPolicy
from tinyvllm.speculation.loop import Policy, Proposer, SpeculativeCore
from tinyvllm.speculation.ngram import NgramProposer
from tinyvllm.speculation.payoff import Payoff
from tinyvllm.speculation.preparing import build_draft_engine, verifier_bytes
from tinyvllm.speculation.probing_policy import ProbingPolicy
from tinyvllm.speculation.verifier import verifying_runner


def build_speculative_engine(folder: Path, options: EngineConfig) -> Engine:
    config = read_speculative_config(options.speculative_config)
    most = config.num_speculative_tokens
    rows = min(MAX_ROWS, options.max_num_batched_tokens, max_requests(options) * (1 + most))

    # The target's KV cache takes all that is left of the engine's share, so it is made last.
    free, total = current().memory()
    draft = build_draft_engine(config.model, folder, options, rows) if config.model else None
    taken = max(0, free - current().memory()[0]) + verifier_bytes(folder, rows)
    share = max(1e-9, options.gpu_memory_utilization - taken / total)
    engine = build_engine(folder, replace(options, gpu_memory_utilization=share))

    max_table = engine.scheduler.pool.blocks_for(longest(engine))
    verifier = verifying_runner(cast(ModelRunner, engine.core.runner), rows, max_table)
    if current().name == "cuda" and verifier.graphs:
        warm_up(verifier, verifier.graphs)
    proposer: Proposer
    policy: Policy
    if draft:
        proposer = drafting = DraftModelProposer(draft.core, longest(draft))
        payoff = Payoff(costs_of(engine, verifier), costs_of(draft, draft.core.runner))
        policy = ProbingPolicy(drafting, payoff)
    else:
        proposer = looking = NgramProposer(config.prompt_lookup_min, config.prompt_lookup_max)
        policy = LookupPolicy(looking, Payoff(costs_of(engine, verifier)))
    loop = SpeculativeCore(engine.core, verifier, rows, proposer, policy, most)
    engine.core = cast(EngineCore, loop)  # It has all that the engine uses of one.
    return engine


def longest(engine: Engine) -> int:
    """The most tokens that one request can have in the KV cache."""
    pool = engine.scheduler.pool
    return min(engine.max_model_len, pool.num_blocks * pool.block_size)


def costs_of(engine: Engine, runner: object) -> Costs:
    return measure_costs(cast(ModelRunner, runner), longest(engine))
