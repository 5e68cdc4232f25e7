"""Appendix A."""

STOPS, EDITS, SCORING = "engine/stop_strings.py", "engine/edits.py", "engine/scoring.py"
ADJUST, LOGPROBS = "kernels/adjust.cu", "kernels/logprobs.cu"

PROMOTIONS = [
    (STOPS, "for i in cuts if any", "for i in [] if any", "could still grow"),
    (STOPS, "for i in cuts if any", "for i in cuts[::-1] if any", "could still grow"),
    (STOPS, "if any(s.startswith(text[i:]) for s in self.stops)", "", "was not sent"),
    (STOPS, "min(matches)", "matches[0]", "stop that was found"),
    (STOPS, "self.count > self", "self.count >= self", "min_tokens"),
    (STOPS, "text + super().finish() if self.held else text", "text", "stop that was found"),
    (STOPS, "else self.doubtful + super", "else super", "With no stop met"),
    (EDITS, "return -self.params.temperature", "return self.params.temperature", "its sign"),
    (ADJUST, "block_max(largest) - reach", "block_max(largest) + reach", "its sign"),
    (EDITS, "-self.params.temperature * ", "-", "temperature."),
    (EDITS, "(count > 0) * params", "count * params", "Charge it once"),
    (EDITS, "toll = count * ", "toll = (count > 0) * ", "Charge it for each use"),
    (EDITS, " or token in self.in_prompt", "", "prompt too"),
    (EDITS, "< params.min_tokens", "<= params.min_tokens", "there is -inf"),
    (EDITS, "(token, *self.barred)", "(token,)", "-inf"),
    (EDITS, "out = empty(logits.shape, np.float32)", "out = logits", "Edit a copy"),
    (ADJUST, "logit > 0.0f ?", "true ?", "Multiply those"),
    (ADJUST, "logit / edit.repetition : logit * edit.repetition", "logit : logit", "!prompt too"),
    (ADJUST, "row[token] < line", "row[token] <= line", "'min_p': 1.0"),
    (ADJUST, "fmaxf(largest, row[token])", "fmaxf(largest, raw[token])", "min_p"),
    (ADJUST, "largest = -INFINITY", "largest = 0.0f", "min_p"),
    (ADJUST, "i += blockDim.x", "i += 1 << 20", "1301"),
    (LOGPROBS, "token < other_token", "token > other_token", "likeliest"),
    (LOGPROBS, "1.0f + block_sum(above)", "block_sum(above)", "count from 1"),
    (LOGPROBS, "largest = block_max(largest)", "largest = 0.0f", "near 500"),
    (SCORING, "stream[first - start :]", "stream[first:]", "second chunk"),
    (SCORING, "range(len(scored) - 1,", "range(start,", "preempted"),
    (
        SCORING,
        "request.prompt_length - 1)",
        "len(request.tokens) - 1)",
        "length of prompt_logprobs",
    ),
]
