"""vLLM's less common sampling settings and results. Appendix A puts them to work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tinyvllm.engine.validation import check_flag, check_integer, check_number, unwrap_numpy

MAX_LOGPROBS = 20
MAX_N = 16_384


@dataclass
class Logprob:
    logprob: float  # Of the raw logits: before any bias, penalty or temperature.
    rank: int  # 1 for the likeliest token.
    decoded_token: str | None


Logprobs = dict[int, Logprob]  # For one position: the token that is there, and the likeliest.


@dataclass(kw_only=True)
class ExtraParams:
    n: int = 1
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: Mapping[int, float] | None = None
    min_tokens: int = 0
    stop: str | Sequence[str] | None = None
    include_stop_str_in_output: bool = False
    logprobs: int | None = None
    prompt_logprobs: int | None = None

    def __post_init__(self) -> None:
        unwrap_numpy(self)
        check_integer("n", self.n, 1)
        check_number("n", self.n, 1, MAX_N)
        check_number("min_p", self.min_p, 0, 1)
        check_number("presence_penalty", self.presence_penalty, -2, 2)
        check_number("frequency_penalty", self.frequency_penalty, -2, 2)
        check_number("repetition_penalty", self.repetition_penalty, 0, 1e6, above=True)
        check_integer("min_tokens", self.min_tokens, 0)
        check_flag("include_stop_str_in_output", self.include_stop_str_in_output)
        for name in ("logprobs", "prompt_logprobs"):
            if (count := getattr(self, name)) is not None:
                check_integer(name, count, 0)
                check_number(name, count, 0, MAX_LOGPROBS)
        self.stop = _stop_strings(self.stop)
        if self.logit_bias is not None:
            self.logit_bias = _biases(self.logit_bias)

    @property
    def edits_logits(self) -> bool:
        penalties = self.presence_penalty or self.frequency_penalty or self.repetition_penalty != 1
        return bool(penalties or self.logit_bias or self.min_tokens or self.min_p)

    @property
    def needs_turns(self) -> bool:
        """Whether Python must see each step's results before it plans the next."""
        return self.edits_logits or self.logprobs is not None or self.prompt_logprobs is not None


def _stop_strings(given: object) -> list[str]:
    stops = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(stops, Sequence) or not all(isinstance(each, str) for each in stops):
        raise TypeError(f"stop must be a string or a list of strings, not {given!r:.60}")
    if "" in stops:
        raise ValueError("stop cannot hold an empty string")
    return list(stops)


def _biases(given: object) -> dict[int, float]:
    """As in vLLM, an id may be a string, and a bias is held to between -100 and 100."""
    if not isinstance(given, Mapping):
        raise TypeError(f"logit_bias must map token ids to numbers, not {given!r:.60}")
    biases = {}
    for key, bias in given.items():
        token = int(key) if isinstance(key, str) and key.isdecimal() else key
        token = check_integer("A token id in logit_bias", token, 0)
        check_number("A value in logit_bias", bias, float("-inf"), float("inf"))
        biases[token] = float(min(100, max(-100, bias)))
    return biases
