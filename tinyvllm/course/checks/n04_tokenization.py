"""Notebook 04: tokenization."""

from collections.abc import Callable

from tinyvllm.course.comparing import require
from tinyvllm.course.exercises import Exercise

Merges = list[tuple[str, str]]


def check_encode(encode: Callable[[str, Merges], list[str]]) -> None:
    cases: list[tuple[str, Merges, list[str], str]] = [
        ("cat", [], ["c", "a", "t"], "With no merges, each letter is a token."),
        ("hat", [("a", "t")], ["h", "at"], "Is the last pair of the word looked at?"),
        ("that", [("a", "t"), ("h", "at")], ["t", "hat"], "A merge can use the result of another."),
        (
            "banana",
            [("a", "n")],
            ["b", "an", "an", "a"],
            "A merge applies wherever its pair occurs.",
        ),
        ("the", [("h", "e"), ("t", "h")], ["t", "he"], "Apply merges in the order of the list."),
        ("aaa", [("a", "a")], ["aa", "a"], "Go from the left; a letter can join only one token."),
        (
            "abc",
            [("a", "b"), ("a", "bc")],
            ["ab", "c"],
            "Both halves must match, not just their sum.",
        ),
        ("", [("a", "b")], [], "An empty word has no tokens."),
    ]
    for word, merges, wanted, advice in cases:
        found = encode(word, list(merges))
        require(found == wanted, f"encode({word!r}, {merges}) gave {found}, not {wanted}. {advice}")


def check_stream(stream: Callable[[list[bytes]], list[str]]) -> None:
    pepper = "🌶".encode()
    cases = [
        ([b"a", b" b"], ["a", " b"]),
        ([pepper[:2], pepper[2:3], pepper[3:], b"!"], ["", "", "🌶", "!"]),
        ([b"caf", b"\xc3", b"\xa9", b"s"], ["caf", "", "é", "s"]),
    ]
    for tokens, wanted in cases:
        found = list(stream(tokens))
        story = f"For {tokens} you gave {found}, and it should be {wanted}."
        text, whole = "".join(found), "".join(wanted)
        require("\ufffd" not in text, f"{story} Part of a character was decoded by itself.")
        require(
            len(text) >= len(whole), f"{story} Bytes were dropped. Keep them until they are whole."
        )
        require(
            len(text) == len(whole), f"{story} Text came twice. Forget bytes once they are shown."
        )
        require(found == wanted, f"{story} Give one piece for each token, as early as it can be.")


def check_showable(showable: Callable[[str, str], str]) -> None:
    cases = [
        ("The quick", "own fox", "The quick", "Nothing here could begin the stop string."),
        ("The quick brown fox ran", "own fox", "The quick br", "Cut where the stop string begins."),
        (
            "The quick brown",
            "own fox",
            "The quick br",
            "The end could still grow into the stop string.",
        ),
        ("The quick bro", "own fox", "The quick br", "Even one letter could be its beginning."),
        (
            "The quick brown dog",
            "own fox",
            "The quick brown dog",
            "That was a false alarm: let it go.",
        ),
        ("xabab", "ababc", "x", "Hold back the longest ending that fits, not the shortest."),
        ("a.b.c", ".", "a", "Cut at its first appearance."),
        ("", "stop", "", "There is nothing to show yet."),
    ]
    for text, stop, wanted, advice in cases:
        found = showable(text, stop)
        require(
            found == wanted,
            f"showable({text!r}, {stop!r}) gave {found!r}, not {wanted!r}. {advice}",
        )


EXERCISES = {
    "rebuild": Exercise("Apply the merges", check_encode),
    "debug": Exercise("Mend the stream", check_stream),
    "transfer": Exercise("Stop strings", check_showable),
}
