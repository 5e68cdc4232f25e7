# Promoted from notebooks/Fb_ngram_lookup.ipynb.
"""N-gram lookup: if a request's last few tokens have occurred before, guess what followed then."""

import itertools

from tinyvllm.engine.request import Request


def lookup(text: str, shortest: int, longest: int, count: int) -> str:
    """What follows the latest earlier occurrence of the longest ending that has one."""
    follows, end = "", len(text) - 1
    for size in range(shortest, min(longest, len(text) - 1) + 1):
        if (start := text.rfind(text[-size:], 0, end)) < 0:
            break
        end = start + size  # A longer ending contains this one, so it can occur no later.
        follows = text[end : end + count]
    return "".join(itertools.islice(itertools.cycle(follows), count))  # A loop goes on looping.


class NgramProposer:
    """Keeps each request's tokens as a string, one character each, which Python searches in C."""

    def __init__(self, shortest: int, longest: int) -> None:
        self.shortest, self.longest = shortest, longest
        self.texts: dict[Request, str] = {}

    def propose(self, requests: list[Request], count: int) -> list[list[int]]:
        before, self.texts, drafts = self.texts, {}, []
        for request in requests:
            text = before.get(request, "")
            text = self.texts[request] = text + "".join(map(chr, request.tokens[len(text) :]))
            drafts.append([*map(ord, lookup(text, self.shortest, self.longest, count))])
        return drafts

    def reset(self) -> None:
        self.texts = {}
