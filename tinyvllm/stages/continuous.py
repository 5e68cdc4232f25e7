# Promoted from notebooks/17_continuous_batching.ipynb.
"""Continuous batching: a request may start at any step."""

from tinyvllm.stages.static import StaticBatcher


class ContinuousBatcher(StaticBatcher):
    def may_admit(self) -> bool:
        return True
