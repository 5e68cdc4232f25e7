"""What the front end counts and times. metrics.py gives it to Prometheus."""

import bisect
from collections import Counter
from collections.abc import Sequence

from tinyvllm.server.answers import Answer
from tinyvllm.server.jobs import Job, Update
from tinyvllm.server.messages import Gauges

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_STEP_SECONDS = (0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.075, *_SECONDS[4:])
_COUNTS = tuple(digit * 10**power for power in range(6) for digit in (1, 2, 5))


class Histogram:
    """prometheus_client's takes a lock and searches in Python, which is too slow for each token."""

    def __init__(self, meaning: str, bounds: Sequence[float] = _SECONDS) -> None:
        self.meaning, self.bounds = meaning, bounds
        self.counts, self.sum = [0] * (len(bounds) + 1), 0.0

    def observe(self, value: float, parts: int = 1) -> None:
        """With `parts`, the value is the sum of that many, which are taken to be equal."""
        self.counts[bisect.bisect_left(self.bounds, value / parts)] += parts
        self.sum += value


class Stats:
    """Each histogram has the name of its metric."""

    def __init__(self) -> None:
        self.gauges = Gauges()
        self.prompt_tokens = self.generation_tokens = self.cache_queries = self.cache_hits = 0
        self._step_tokens = 0
        self.finished = Counter({"stop": 0, "length": 0, "abort": 0})
        self.time_to_first_token_seconds = Histogram("From arrival to first token")
        self.inter_token_latency_seconds = Histogram("Between an answer's steps", _STEP_SECONDS)
        self.e2e_request_latency_seconds = Histogram("From arrival to last token")
        self.request_queue_time_seconds = Histogram("From arrival to first step", _STEP_SECONDS)
        self.request_prefill_time_seconds = Histogram("From first step to first token")
        self.request_decode_time_seconds = Histogram("From first token to last")
        self.request_inference_time_seconds = Histogram("From first step to last token")
        self.request_time_per_output_token_seconds = Histogram(
            "An answer's mean time for each token after its first", _STEP_SECONDS
        )
        self.request_prompt_tokens = Histogram("Tokens in an answer's prompt", _COUNTS)
        self.request_generation_tokens = Histogram("Tokens in an answer", _COUNTS)
        self.request_max_num_generation_tokens = Histogram("Tokens in an answer", _COUNTS)
        self.iteration_tokens_total = Histogram("New tokens and their prompts' in a step", _COUNTS)
        self.request_params_n = Histogram("A request's n", _COUNTS)
        self.request_params_max_tokens = Histogram("The tokens that an answer may have", _COUNTS)

    def accept(self, job: Job) -> None:
        self.prompt_tokens += sum(map(len, job.prompts))
        self.request_params_n.observe(job.params.n)

    def record(self, answer: Answer, update: Update, now: float, steps: int) -> None:
        """The update comes from at most this many steps."""
        if update.token_ids:
            self.generation_tokens += len(update.token_ids)
            self._step_tokens += len(update.token_ids)
            gaps = min(steps, len(update.token_ids))
            if not answer.first_token:
                self._begin(answer, now)
                gaps, answer.last_token = gaps - 1, now
            if gaps:
                self.inter_token_latency_seconds.observe(now - answer.last_token, gaps)
            answer.last_token = now
        if update.finish_reason:
            self.finished[update.finish_reason] += 1
            if update.finish_reason in ("stop", "length"):
                self._end(answer, now)

    def end_steps(self, steps: int) -> None:
        if self._step_tokens:
            self.iteration_tokens_total.observe(self._step_tokens, steps)
        self._step_tokens = 0

    def _begin(self, answer: Answer, now: float) -> None:
        answer.first_token, arrived = now, answer.job.arrived
        answer.scheduled = max(answer.scheduled, arrived)  # If another thread took that step.
        self.time_to_first_token_seconds.observe(now - arrived)
        self.request_queue_time_seconds.observe(answer.scheduled - arrived)
        self.request_prefill_time_seconds.observe(now - answer.scheduled)
        cached = answer.request.cached_tokens or 0
        self._step_tokens += len(answer.prompt) - cached
        if answer.model.options.enable_prefix_caching:
            self.cache_queries += len(answer.prompt)
            self.cache_hits += cached

    def _end(self, answer: Answer, now: float) -> None:
        decoding = now - answer.first_token
        self.e2e_request_latency_seconds.observe(now - answer.job.arrived)
        self.request_inference_time_seconds.observe(now - answer.scheduled)
        self.request_decode_time_seconds.observe(decoding)
        if answer.length > 1:
            self.request_time_per_output_token_seconds.observe(decoding / (answer.length - 1))
        self.request_prompt_tokens.observe(len(answer.prompt))
        self.request_generation_tokens.observe(answer.length)
        self.request_max_num_generation_tokens.observe(answer.length)
        self.request_params_max_tokens.observe(answer.request.max_length - len(answer.prompt))
