# Promoted from notebooks/H_structured_output.ipynb.
"""Follows one request's answer through its grammar, and says which tokens may come next."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

Narrow = Callable[[bytearray, list[int]], None]  # Clears more bits, as `bad_words` does.
FORGIVEN = 1e-4  # `peak` falls by this many seconds with each token.


class Guide:
    """It is told the whole answer each time, so nobody need tell it of a rejected draft."""

    def __init__(self, vocab: int, grammar: Any, narrow: Narrow | None = None) -> None:
        self.vocab, self.grammar, self.narrow = vocab, grammar, narrow
        self.matcher: Any = None
        self.consumed: list[int] = []
        self.failures: dict[tuple[int, ...], str] = {}  # Answers that the matcher gave up on.
        # A mask for `consumed`, which other threads are making. The job says what each one took.
        self.ahead: tuple[Future[dict[Guide, float]], memoryview] | None = None
        self.peak = grammar.seconds if grammar else 0.0  # The most that a mask has lately taken.
        self.spare = 0.0  # Seconds of waiting or of masking, since the pacer last looked.

    def mask(self, answer: list[int], eos_token_ids: tuple[int, ...]) -> bytearray:
        size, end = 4 * (self.vocab // 32 + 1), self.vocab
        mask = bytearray(self.grammar_mask(answer, size) if self.grammar else b"\xff" * size)
        may_end = mask[end // 8] >> end % 8 & 1
        for token in eos_token_ids:
            mask[token // 8] = mask[token // 8] & ~(1 << token % 8) | may_end << token % 8
        if self.narrow:
            self.narrow(mask, answer)
        return mask

    def grammar_mask(self, answer: list[int], size: int) -> Any:
        seconds = self.ahead[0].result()[self] if self.ahead else 0.0  # It was using the matcher.
        ahead, self.ahead, began = self.ahead, None, time.perf_counter()
        if not answer:
            return self.grammar.first_mask
        if ahead and answer == self.consumed:
            mask: Any = ahead[1]
        elif self.follow(answer):
            mask, seconds = self.matcher.compute_bitmask(), time.perf_counter() - began
            self.spare += seconds
        else:  # A wrong draft, or a step after the EOS token. Only the end is allowed.
            mask = (1 << self.vocab).to_bytes(size, "little")
        self.peak = max(seconds, self.peak - FORGIVEN)
        if self.matcher.is_error():
            self.failures[tuple(answer)] = self.matcher.get_error().partition("\n")[0]
        return mask

    def follow(self, answer: list[int]) -> bool:
        """Bring the matcher to the end of the answer, if the grammar allows that answer."""
        consumed, self.consumed = self.consumed, []  # If interrupted, it will start afresh.
        same = min(len(consumed), len(answer))
        while consumed[:same] != answer[:same]:
            same -= 1
        if not same or (same < len(consumed) and not self.matcher.rollback(len(consumed) - same)):
            self.matcher, same = self.grammar.start.deep_copy(), 0
        count: int = same + self.matcher.try_consume_tokens(answer[same:])
        self.consumed = [] if self.matcher.is_error() else answer[:count]
        return count == len(answer)
