"""What a lesson does about a card that is small, or lacks a feature."""

import os

from tinyvllm.device import current

# The compute capability that each came with.
FEATURES = {
    "bf16 tensor cores": 80,
    "programmatic dependent launch": 90,
    "wgmma": 90,
    "FP8 tensor cores": 89,
}
_ONE_GENERATION = {"wgmma"}  # Later cards lack these too.
_ROOMY = 16e9  # Free bytes in which every experiment fits at its full size.


def card_has(feature: str) -> bool:
    sm, first = current().sm, FEATURES[feature]
    return sm == first if feature in _ONE_GENERATION else sm >= first


def lesson_needs(feature: str) -> None:
    """Go over to the emulator if the card lacks the feature. Call it before making any array."""
    if not card_has(feature):
        when = "exists only on" if feature in _ONE_GENERATION else "came with"
        print(
            f"This lesson is about {feature}, which {when} sm_{FEATURES[feature]}. Your "
            f"{current().description} is sm_{current().sm}, so the lesson runs on the emulator."
        )
        os.environ["TINYVLLM_DEVICE"] = "cpu"
        current.cache_clear()


def is_small_card() -> bool:
    return current().memory()[0] < _ROOMY
