# Promoted from notebooks/04_tokenization.ipynb.
"""Turns tokens into text as they arrive, without ever showing half a character."""

from tinyvllm.model.tokenizer import Tokenizer

BROKEN = "\N{REPLACEMENT CHARACTER}"


class Detokenizer:
    def __init__(
        self, tokenizer: Tokenizer, prompt_ids: list[int], skip_special_tokens: bool = True
    ) -> None:
        self.tokenizer, self.skip_special_tokens = tokenizer, skip_special_tokens
        # Some tokenizers drop the space at the start of whatever they decode. So new tokens are
        # decoded behind some that have been shown, and only the difference is kept.
        # If those began inside a character, Llama 2's would garble all the bytes that follow.
        endings = [prompt_ids[-count:] for count in range(4, 8)]
        whole = (ids for ids in endings if not tokenizer.decode(ids).startswith(BROKEN))
        self.shown = next(whole, endings[0])
        self.held: list[int] = []

    def push(self, token: int) -> str:
        """The text that this token completes, which may be none."""
        self.held.append(token)
        text = self._held_text()
        if not text or text.endswith(BROKEN):
            return ""
        self.shown, self.held = self.held, []
        return text

    def finish(self) -> str:
        """Whatever is still held back, less a last character that will now never be whole."""
        return self._held_text().rstrip(BROKEN)

    def _held_text(self) -> str:
        before = self.tokenizer.decode(self.shown, self.skip_special_tokens)
        after = self.tokenizer.decode(self.shown + self.held, self.skip_special_tokens)
        if not after.startswith(before):  # The prompt itself ended inside a character.
            before = before.rstrip(BROKEN)
        return after[len(before) :]
