"""Tokenizer files so small that a check knows every id: byte b is token b."""

import json
from pathlib import Path
from typing import Any

START, END = 256, 257
MERGED = {b"he": 258, b" t": 259, b" the": 260, b"f\xc3": 261}
_MERGES = [(b"h", b"e"), (b" ", b"t"), (b" t", b"he"), (b"f", b"\xc3")]
_SPECIAL = {"<s>": START, "</s>": END}


def write_byte_level(folder: Path, **changes: Any) -> None:
    """As SmolLM2's and Llama 3's. Like the second, it puts a start token before every text."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    letters = {byte: chr(byte) for byte in printable}
    letters |= {byte: chr(256 + index) for index, byte in enumerate(others)}

    def spell(token: bytes) -> str:
        return "".join(letters[byte] for byte in token)

    vocabulary = {letter: byte for byte, letter in letters.items()}
    vocabulary |= {spell(token): number for token, number in MERGED.items()}
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    model = {"vocab": vocabulary | _SPECIAL, "merges": [list(map(spell, x)) for x in _MERGES]}
    _write(folder, model | changes.pop("model", {}), pre_tokenizer=step, decoder=step, **changes)


def write_llama2_style(folder: Path) -> None:
    """It drops the space that starts a text. Bytes beyond ASCII are tokens of another kind."""
    letters = range(32, 127)
    vocabulary = {chr(byte).replace(" ", "▁"): byte for byte in letters}
    # Every byte must have a fallback token, though those of the letters are never used.
    spare = {byte: END + 1 + index for index, byte in enumerate(letters)}
    vocabulary |= {f"<0x{byte:02X}>": spare.get(byte, byte) for byte in range(256)}
    decoders = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    _write(
        folder,
        {"vocab": vocabulary | _SPECIAL, "merges": [], "byte_fallback": True},
        normalizer={"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        decoder={"type": "Sequence", "decoders": decoders},
    )


def _write(folder: Path, model: dict[str, Any], **steps: Any) -> None:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    start, text = {"SpecialToken": {"id": "<s>", "type_id": 0}}, {"id": "A", "type_id": 0}
    rules = {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": name, "special": True, **flags}
            for name, number in _SPECIAL.items()
        ],
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, {"Sequence": text}],
            "pair": [start, {"Sequence": text}, {"Sequence": text | {"id": "B"}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [START], "tokens": ["<s>"]}},
        },
        "model": {"type": "BPE", **model},
    }
    (folder / "tokenizer.json").write_text(json.dumps(rules | steps), encoding="utf-8")
