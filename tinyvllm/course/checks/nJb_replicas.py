"""Notebook Jb: replicas and routing."""

import contextlib
import random
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from operator import length_hint
from typing import Any
from unittest import mock

from tinyvllm.course.checks.nFb_ngram_lookup import Counted
from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import Mistake, case, require, same


def _shared(one: list[int], other: list[int]) -> int:
    pairs = [*zip(one, other, strict=False)]
    return next((i for i, (x, y) in enumerate(pairs) if x != y), len(pairs))


def _matches(trie: Any, tokens: list[Any]) -> dict[str, int]:
    found = trie.matches(list(tokens))
    require(found is not None, "`matches` gave None. Return the dict, even if a child is missing.")
    return dict(found)


def _check_example(trie: Any) -> None:
    """Each usual mistake gives a result of its own here."""
    sent = [([1, 2, 3], "a"), ([1, 2, 0, 0], "b"), ([1], "c")]
    mistakes = {
        "Each is one short. A match of one token has the length 1.": {"a": 2, "b": 1, "c": 0},
        "A replica holds every prefix of a prompt, and not only the whole of it.": {"a": 3, "c": 1},
        "Keep the shorter matches too, when a deeper node has fewer replicas.": {"a": 3},
        "`add` has replaced a child that was there. Make only those that are missing.": {"c": 1},
    }
    with case(f"the tokens [1, 2, 3, 9], after these were added: {sent}"):
        for tokens, replica in sent:
            trie.add(list(tokens), replica)
        same(_matches(trie, [1, 2, 3, 9]), {"a": 3, "b": 2, "c": 1}, "the result", mistakes)


def check_trie(kind: Callable[[], Any]) -> None:
    _check_example(kind())
    draw, trie, sent = random.Random(0), kind(), list[tuple[list[int], str]]()
    for _ in range(60):
        tokens = draw.choices(range(3), k=draw.randrange(6))
        wanted: dict[str, int] = {}
        for earlier, replica in sent:
            if length := _shared(earlier, tokens):
                wanted[replica] = max(length, wanted.get(replica, 0))
        with case(f"the tokens {tokens}, after these were added: {sent}"):
            for _ in range(2):  # Looking must change nothing.
                same(_matches(trie, tokens), wanted, "the result")
            sent.append((tokens, draw.choice("abc")))
            trie.add(list(tokens), sent[-1][1])

    trie = kind()
    for token in range(300):
        trie.add([*map(Counted, (7, token, 1))], "ab"[token % 2])
    Counted.uses = 0
    same(dict(trie.matches([*map(Counted, (7, 299, 2))])), {"a": 1, "b": 2}, "the last result")
    require(Counted.uses < 50, "`matches` searches the earlier prompts. Follow one path instead.")
    Counted.uses = 0
    trie.add([*map(Counted, range(200))], "a")
    trie.matches([*map(Counted, range(200))])
    require(Counted.uses < 5000, "Each prefix is read from its start. Take one token a step.")


def check_relay(relay: Callable[[dict[str, int], str, Iterator[str]], Any]) -> None:
    def failing() -> Generator[str, None, None]:
        yield "x"
        raise ConnectionError

    leak = "The count stays up, so this replica will look busier for ever."
    swallowed = (
        "The error never reaches the caller. An `except`, or `return` in `finally`, eats it."
    )
    for ending in ("ends", "is closed by its client", "fails"):
        for is_dropped in (False, True):
            loads = {"a": 2, "b": 5}
            story = f"a stream from replica 'a' that {ending}"
            story += ", after that replica has been dropped" * is_dropped
            with case(story):
                events = failing() if ending == "fails" else iter("xy")
                stream = relay(loads, "a", events)
                same(next(stream), "x", "the first event")
                require(ending == "fails" or length_hint(events), "Pass each event on as it comes.")
                same(loads, {"a": 3, "b": 5}, "`loads` during the stream")
                loads["a"] += 4  # Other requests have begun.
                if is_dropped:
                    del loads["a"]
                try:
                    if ending == "ends":
                        same(list(stream), ["y"], "the rest of the stream")
                    elif ending == "fails":
                        with contextlib.suppress(ConnectionError):
                            list(stream)
                            raise Mistake(swallowed)
                    else:
                        stream.close()
                except KeyError:
                    require(False, "It raises KeyError, since the replica is no longer in `loads`.")
                require(not (is_dropped and "a" in loads), "The dead replica is back in `loads`.")
                wanted = {"b": 5} if is_dropped else {"a": 6, "b": 5}
                same(loads, wanted, "`loads` afterwards", {leak: {"a": 7, "b": 5}})


def check_owner(owner: Callable[[str, dict[str, int], int], str]) -> None:
    keys = [f"user {each}" for each in range(600)]

    def owners(loads: dict[str, int], salt: int = 0) -> list[str]:
        real = hash
        # Python's `hash` of a text differs from one process to the next. This stands in for that.
        with mock.patch("builtins.hash", lambda x: real((salt, x))):
            found = [owner(key, dict(loads), 10) for key in keys]
        require(set(found) <= set(loads), f"The result must be one of the replicas, {[*loads]}.")
        return found

    def moved(after: list[str]) -> list[tuple[str, str]]:
        return [(x, y) for x, y in zip(usual, after, strict=True) if x != y]

    idle = dict.fromkeys(["north", "south", "east", "west"], 0)
    usual = owners(idle)
    require(not moved(owners(idle)), "The same key must always get the same answer.")
    require(not moved(owners(idle, 1)), "Python's `hash` differs between processes. Use hashlib.")
    shares = Counter(usual)
    require(min(shares[x] for x in idle) > 100, f"600 keys are shared unevenly: {dict(shares)}.")
    backwards = dict(reversed(idle.items()))
    require(
        not moved(owners(backwards)),
        "The answer changes with the order of `loads`, and routers may have different orders.",
    )
    busy = dict(zip(idle, (9, 0, 5, 9), strict=True))
    require(not moved(owners(busy)), "A key has left a replica whose load is below the limit.")

    for name in ("south", "west"):
        others = {x: 0 for x in idle if x != name}
        for what, loads in {"has died": others, "is at the limit": idle | {name: 10}}.items():
            with case(f"four replicas, of which {name} {what}"):
                moves = moved(after := owners(loads))
                require(name not in after, "A replica at the limit must be passed over.")
                strays = sum(before != name for before, _ in moves)
                require(
                    not strays, f"{strays} keys of the others have moved, and lost their cache."
                )
                heirs = Counter(heir for _, heir in moves)
                require(
                    len(heirs) == 3, f"Its keys should be spread out, and went to {dict(heirs)}."
                )
    for least in idle:
        full = dict(zip(idle, (12, 14, 15, 13), strict=True)) | {least: 11}
        with case(f"every replica at or over the limit of 10, with the loads {full}"):
            same(set(owners(full)), {least}, "the set of replicas that are chosen")


EXERCISES = {
    "rebuild": Exercise("Rebuild the index, as one trie", check_trie),
    "debug": Exercise("Mend the count of open requests", check_relay),
    "transfer": Exercise("Route with no memory", check_owner),
}
