"""Notebook 04."""

EXERCISES = [
    ("in merges:", "in sorted(merges, reverse=True):", "order of the list"),
    ("(merged[-1], token) == pair", 'merged[-1] + token == "".join(pair)', "just their sum"),
    ("held.decode()", 'held.decode(errors="replace")', "decoded by itself"),
    ("held += token", "held = token", "Bytes were dropped"),
    ('            held = b""\n', "", "came twice"),
    (" or stop.startswith(rest)", "", "could still grow"),
    ("rest.startswith(stop) or ", "", "Cut where"),
    ("range(len(text))", "reversed(range(len(text)))", "longest ending"),
    (
        'pieces.append(held.decode())\n            held = b""',
        'pieces.append(held.decode(errors="ignore"))\n'
        '            held = b"" if pieces[-1] else held',
        "Bytes were dropped",
    ),
    ('pieces.append("")', "pass", "one piece for each token"),
    ("merged[-1] += token", "merged[-1] = token", "!looked at"),
    ("return text[:start]", "return text[: start + 1]", "!Cut where"),
    ("held.decode()", 'held.decode(errors="ignore")', "Bytes were dropped"),
    ("held.decode()", 'held.decode("latin-1")', "!came twice"),
]

PROMOTIONS = [
    (
        "model/tokenizer.py",
        "rules.update(truncation=None, padding=None)",
        "pass",
        "tokenizer.json with",
    ),
    (
        "model/tokenizer.py",
        "add_special_tokens=add_special_tokens",
        "add_special_tokens=True",
        "False)`",
    ),
    ("model/chat.py", "=add_generation_prompt", "=True", "no generation prompt"),
    ("engine/detokenizer.py", " or text.endswith(BROKEN)", "", "a character of four tokens"),
    ("engine/detokenizer.py", "text.endswith(BROKEN)", "BROKEN in text", "never valid"),
    ("engine/detokenizer.py", "= self.held, []", "= [], []", "drops the space"),
    (
        "engine/detokenizer.py",
        "= self.held, []",
        "= self.shown + self.held, []",
        "A few are enough",
    ),
    ("engine/detokenizer.py", "next(whole, endings[0])", "prompt_ids[-4:]", "ends in bytes"),
    (
        "engine/detokenizer.py",
        "self._held_text().rstrip(BROKEN)",
        '""',
        "an answer that ends inside",
    ),
    ("engine/detokenizer.py", "next(whole, endings[0])", "[]", "prompt that ends inside"),
    ("engine/detokenizer.py", "range(4, 8)", "range(1, 5)", "special token ends the prompt"),
]

ALSO_RIGHT = [
    (
        "    return pieces",
        "    import codecs\n"
        '    return list(map(codecs.getincrementaldecoder("utf-8")().decode, tokens))',
    ),
]
