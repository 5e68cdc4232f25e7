"""Finds a draft model, checks that it suits the target, and makes room for speculation."""

import math
from pathlib import Path

from tinyvllm.attention.sizes import kv_bytes_per_token
from tinyvllm.config import EngineConfig
from tinyvllm.device import current
from tinyvllm.engine.assembly import build_engine
from tinyvllm.engine.engine import Engine
from tinyvllm.engine.sizing import context_length, working_bytes
from tinyvllm.loading.added_tokens import tokenizer_rules
from tinyvllm.loading.config import read_config
from tinyvllm.loading.hub import ModelError, find_model

_CACHE_SHARE = 0.05  # Of the engine's memory, at most, is the draft model's KV cache.
_INHERITED = ("load_format", "block_size", "enforce_eager", "seed", "tuned")
_BUDGET = 512  # Tokens in one of its steps.


def verifier_bytes(folder: Path, rows: int) -> int:
    options = EngineConfig(max_num_seqs=rows, max_num_batched_tokens=rows)
    return working_bytes(read_config(folder), options)


def build_draft_engine(model: str, target: Path, options: EngineConfig, rows: int) -> Engine:
    """Its decode steps take `rows` rows, which is two for each request that can speculate."""
    folder = find_model(model, weights=options.load_format != "dummy")
    _check_vocabulary(model, folder, target)
    config, device = read_config(folder), current()
    length = min(config.max_positions, context_length(read_config(target), options))
    room = _CACHE_SHARE * options.gpu_memory_utilization * device.memory()[1]
    fit = min(room, device.max_kv_cache_bytes) // (options.block_size * kv_bytes_per_token(config))
    needed = rows // 2 * math.ceil(length / options.block_size)
    own = EngineConfig(
        **{name: getattr(options, name) for name in _INHERITED},
        skip_tokenizer_init=True,
        max_model_len=length,
        max_num_seqs=rows,
        max_num_batched_tokens=_BUDGET,
        num_gpu_blocks_override=options.num_gpu_blocks_override or max(1, min(int(fit), needed)),
    )
    return build_engine(folder, own)


def _check_vocabulary(model: str, folder: Path, target: Path) -> None:
    """Verification would keep the text right even so, but no draft would ever be accepted."""
    opening = f"The draft model {model} has another vocabulary than the target"
    own, wanted = (read_config(each).vocab_size for each in (folder, target))
    if own != wanted:
        raise ModelError(f"{opening}: its vocab_size is {own:,}, and not {wanted:,}")
    if all((each / "tokenizer.json").exists() for each in (folder, target)):
        pieces, others = _pieces(folder), _pieces(target)
        if strays := [x for x in pieces.keys() & others.keys() if pieces[x] != others[x]]:
            token = min(strays)
            raise ModelError(
                f"{opening}: its token {token} is {pieces[token]!r}, and not {others[token]!r}"
            )


def _pieces(folder: Path) -> dict[int, str]:
    """Less the added tokens, since the models of one family may name spare ones differently."""
    rules = tokenizer_rules(folder)
    try:
        vocabulary = rules["model"]["vocab"]
        if isinstance(vocabulary, list):  # A unigram model: pieces with their scores.
            vocabulary = {piece: token for token, (piece, _) in enumerate(vocabulary)}
        added = {each["id"] for each in rules.get("added_tokens", [])}
        return {token: piece for piece, token in vocabulary.items() if token not in added}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{folder / 'tokenizer.json'} is not a tokenizer: {error!r}") from error
