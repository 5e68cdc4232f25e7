"""`tinyvllm serve`."""

import contextlib
import functools
import os
import re
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from tinyvllm.arg_utils import engine_options
from tinyvllm.commands.choosing import checked, engine_choice
from tinyvllm.loading.hub import chosen_model
from tinyvllm.my_engine import my_modules
from tinyvllm.ray_session import require_ray
from tinyvllm.validation import check_integer

Loader = Callable[..., Any]


def serve(arguments: Namespace, load: Loader | None = None) -> int:
    """`load` is called in the engine's process, as `LLM` would be."""
    for name, lowest in {"max_body_bytes": 1, "max_queue": 0, "drain_seconds": 0}.items():
        check_integer(f"--{name.replace('_', '-')}", getattr(arguments, name), lowest)
    if arguments.api_key == "":
        raise ValueError("--api-key is empty, which would let everyone in")
    if arguments.enable_auto_tool_choice and not arguments.tool_call_parser:
        raise ValueError("--enable-auto-tool-choice needs --tool-call-parser")
    model = arguments.model or arguments.model_flag or chosen_model()
    options = checked(engine_options(arguments)) | engine_choice(arguments)
    if arguments.replicas is not None:
        return _run_replicas(arguments, model, options)
    if arguments.routing:
        raise ValueError("--routing needs --replicas")
    # The front end makes the text, so it too is imported with the learner's parts.
    with my_modules() if arguments.my_engine else contextlib.nullcontext():
        return _run(arguments, load, model, options)


def _origins(text: str) -> list[str]:
    """vLLM takes a JSON list, whose quotes a shell has often removed."""
    origins = re.findall(r"""[^\s,"']+""", text.strip().removeprefix("[").removesuffix("]"))
    for origin in origins:
        if not re.fullmatch(r"\*|null|[\w+.-]+://[^/*]+/?", origin):
            raise ValueError(
                f"--allowed-origins takes * or the like of http://host:80, not {origin}"
            )
    return origins


def _app_settings(arguments: Namespace, model: str) -> dict[str, Any]:
    parser = arguments.tool_call_parser if arguments.enable_auto_tool_choice else None
    return {
        "name": arguments.served_model_name or model,
        "api_key": arguments.api_key or os.environ.get("TINYVLLM_API_KEY"),
        "max_body_bytes": arguments.max_body_bytes,
        "max_queue": arguments.max_queue,
        "allowed_origins": _origins(arguments.allowed_origins),
        "tool_call_parser": parser,
    }


def _announce(name: str, url: str) -> None:
    print(f"tinyvllm: serving {name} at {url}/v1", file=sys.stderr, flush=True)


def _run(arguments: Namespace, load: Loader | None, model: str, options: dict[str, Any]) -> int:
    from tinyvllm import LLM
    from tinyvllm.server.app import create_app
    from tinyvllm.server.engine_process import EngineProcess
    from tinyvllm.server.running import Server, listen, quiet_the_collector, url_of

    build = functools.partial(load or LLM, model, **options)
    settings = _app_settings(arguments, model)
    # The port comes first, so that a busy one fails at once.
    with listen(arguments.host, arguments.port) as listener, EngineProcess(build) as engine:
        app = create_app(engine, **settings)
        server = Server(app, arguments.drain_seconds, stops_with_engine=True)
        # uvicorn drains, and then passes the signal on to whatever handled it before.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        quiet_the_collector()
        _announce(settings["name"], url_of(listener))
        server.run([listener])
    if server.engine.failure:
        raise RuntimeError(str(server.engine.failure))
    return 0


def _run_replicas(arguments: Namespace, model: str, options: dict[str, Any]) -> int:
    check_integer("--replicas", arguments.replicas, 1)
    if arguments.my_engine:
        raise ValueError("--my-engine cannot be used with --replicas")
    settings = _app_settings(arguments, model)
    require_ray()
    from tinyvllm.replicas.running import running, wait

    with running(
        arguments.host,
        arguments.port,
        model,
        arguments.replicas,
        routing=arguments.routing or "prefix",
        drain_seconds=arguments.drain_seconds,
        **settings | options,
    ) as url:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            _announce(settings["name"], url)
            wait()
    return 0
