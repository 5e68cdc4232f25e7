# Promoted from notebooks/A_serving.ipynb.
"""Ends an answer at a piece of text, and never shows any part of that text too soon."""

from tinyvllm.engine.detokenizer import Detokenizer
from tinyvllm.engine.sampling_params import SamplingParams
from tinyvllm.model.tokenizer import Tokenizer


class StopStrings(Detokenizer):
    def __init__(self, tokenizer: Tokenizer, prompt_ids: list[int], params: SamplingParams) -> None:
        super().__init__(tokenizer, prompt_ids, params.skip_special_tokens)
        self.params, self.stops = params, list(params.stop or [])
        self.doubtful, self.count = "", 0
        self.found: str | None = None

    def push(self, token: int) -> str:
        text, self.count = self.doubtful + super().push(token), self.count + 1
        seen = text + super().finish() if self.held else text  # A token may end in mid-character.
        # A stop counts only if it ends in the new text, and only once min_tokens have gone by.
        matches = [
            (start + len(stop), start, stop)
            for stop in self.stops
            if (start := seen.find(stop, max(0, len(self.doubtful) - len(stop) + 1))) >= 0
        ]
        if matches and self.count > self.params.min_tokens:
            end, start, self.found = min(matches)
            return seen[: end if self.params.include_stop_str_in_output else start]

        # Hold back the longest ending that could still grow into a stop.
        first = max(0, len(text) - max(map(len, self.stops), default=0))
        cuts = range(first, len(text))
        cut = next((i for i in cuts if any(s.startswith(text[i:]) for s in self.stops)), len(text))
        self.doubtful = text[cut:]
        return text[:cut]

    def finish(self) -> str:
        return "" if self.found else self.doubtful + super().finish()
