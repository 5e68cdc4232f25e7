"""The Ray Serve application: a gateway, and the replicas behind it."""

from collections.abc import Sequence
from typing import Any

from ray import serve
from ray.serve.config import RequestRouterConfig

from tinyvllm.config import DRAIN_SECONDS, MAX_BODY_BYTES, MAX_QUEUE, read_options
from tinyvllm.replicas.gateway import Gateway
from tinyvllm.replicas.replica import Replica
from tinyvllm.replicas.router import POLICIES, PolicyRouter
from tinyvllm.validation import check_integer

_UNLIMITED = 100_000  # Ray would queue what is beyond its limit. Each engine has its own, with 429.


def application(
    model: str,
    replicas: int,
    *,
    gpus_per_replica: float | None = None,
    routing: str = "prefix",
    name: str | None = None,
    api_key: str | None = None,
    max_body_bytes: int = MAX_BODY_BYTES,
    max_queue: int = MAX_QUEUE,
    drain_seconds: int = DRAIN_SECONDS,
    allowed_origins: Sequence[str] = (),
    tool_call_parser: str | None = None,
    **options: Any,
) -> serve.Application:
    """For `serve.run`. `options` are `LLM`'s. A replica reserves a GPU for each rank."""
    check_integer("replicas", replicas, 1)
    if routing not in POLICIES:
        raise ValueError(f"routing must be one of {[*POLICIES]}, not {routing!r}")
    if api_key == "":
        raise ValueError("api_key is empty, which would let everyone in")
    if options.get("distributed_executor_backend") == "ray":
        raise ValueError('The ranks of a replica share a machine, so its backend must be "mp"')
    config = read_options(options, model)
    if gpus_per_replica is None:
        gpus_per_replica = config.tensor_parallel_size

    common: dict[str, Any] = {
        "max_ongoing_requests": _UNLIMITED,
        "graceful_shutdown_wait_loop_s": 0.2,
        "health_check_period_s": 1,
        "logging_config": {"enable_access_log": False, "log_level": "WARNING"},
    }
    router: dict[str, Any] = {"request_router_class": PolicyRouter}
    router["request_router_kwargs"] = {"routing": routing}
    engines = serve.deployment(
        Replica,
        num_replicas=replicas,
        ray_actor_options={"num_cpus": 0, "num_gpus": gpus_per_replica},
        request_router_config=RequestRouterConfig(**router),
        max_queued_requests=replicas * (config.max_num_seqs + max_queue),  # While none is alive.
        max_constructor_retry_count=1,  # At the start. A lost replica is always tried again.
        graceful_shutdown_timeout_s=drain_seconds,
        **common,
    )
    gateway = serve.deployment(
        serve.ingress()(Gateway),
        name="Gateway",
        ray_actor_options={"num_cpus": 0},
        graceful_shutdown_timeout_s=drain_seconds + 5,  # It tells clients of the replicas' end.
        **common,
    )
    settings = {"name": name or model, "max_body_bytes": max_body_bytes, "max_queue": max_queue}
    handle = engines.bind(model, options, settings | {"tool_call_parser": tool_call_parser})
    app: serve.Application = gateway.bind(handle, api_key, max_body_bytes, list(allowed_origins))
    return app
