"""What /metrics reports."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from tinyvllm.engine.engine import Engine

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class _Speculation(Collector):
    def __init__(self, stats: object) -> None:
        self.stats = stats

    def collect(self) -> Iterator[CounterMetricFamily]:
        for name, count in vars(self.stats).items():
            meaning = f"Speculative decoding: {name.replace('_', ' ')}"
            yield CounterMetricFamily(f"tinyvllm:spec_decode_num_{name}", meaning, count)


class Metrics:
    def __init__(self, engine: Engine) -> None:
        registry, scheduler = CollectorRegistry(), engine.scheduler
        self.registry = registry
        if stats := getattr(engine.core, "stats", None):
            registry.register(_Speculation(stats))

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tinyvllm:{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(f"tinyvllm:{name}", meaning, buckets=_SECONDS, registry=registry)

        self.prompt_tokens = counter("prompt_tokens", "Tokens in the prompts accepted")
        self.generation_tokens = counter("generation_tokens", "Tokens generated")
        self.preemptions = counter("num_preemptions", "Requests sent back to the queue")
        self.finished = counter("request_finished", "Answers that have ended", "finished_reason")
        self.first_token = histogram("time_to_first_token_seconds", "From arrival to first token")
        self.latency = histogram("e2e_request_latency_seconds", "From arrival to last token")
        gauges = {
            "num_requests_running": ("Answers in the batch", lambda: len(scheduler.running)),
            "num_requests_waiting": ("Answers in the queue", lambda: len(scheduler.waiting)),
            "kv_cache_usage_perc": (
                "Share of the blocks in use, from 0 to 1",
                lambda: 1 - scheduler.pool.free_blocks / scheduler.pool.num_blocks,
            ),
        }
        for name, (meaning, read) in gauges.items():
            Gauge(f"tinyvllm:{name}", meaning, registry=registry).set_function(read)
