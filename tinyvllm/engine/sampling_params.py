# Promoted from notebooks/14_sampling.ipynb.
"""How a request chooses its tokens, and when it stops. Names and defaults are vLLM's."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinyvllm.engine.extras import ExtraParams
from tinyvllm.engine.validation import check_flag, check_integer, check_number


@dataclass(kw_only=True)
class SamplingParams(ExtraParams):
    temperature: float = 1.0  # 0 always takes the likeliest token.
    top_k: int = 0  # 0 and -1 are off.
    top_p: float = 1.0
    seed: int | None = None  # -1 also means none.
    max_tokens: int | None = 16  # None fills the context.
    stop_token_ids: Sequence[int] | None = None
    ignore_eos: bool = False
    skip_special_tokens: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("temperature", self.temperature, 0, 1e6)
        check_integer("top_k", self.top_k, -1)
        check_number("top_p", self.top_p, 0, 1, above=True)
        self.seed = None if self.seed == -1 else self.seed
        if self.seed is not None:
            check_integer("seed", self.seed, -(2**63))
        if self.max_tokens is not None:
            check_integer("max_tokens", self.max_tokens, 1)
        if not isinstance(self.stop_token_ids, Sequence | None):
            raise TypeError(f"stop_token_ids must be a list of ids, not {self.stop_token_ids!r}")
        self.stop_token_ids = [
            check_integer("A stop token id", token, 0) for token in self.stop_token_ids or []
        ]
        check_flag("ignore_eos", self.ignore_eos)
        check_flag("skip_special_tokens", self.skip_special_tokens)
