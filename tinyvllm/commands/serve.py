"""`tinyvllm serve`."""

import os
import signal
import sys
from argparse import Namespace

from tinyvllm import LLM
from tinyvllm.commands.choosing import engine_choice, speculation
from tinyvllm.loading.hub import chosen_model
from tinyvllm.server.app import create_app
from tinyvllm.server.running import listen, server_for, url_of
from tinyvllm.validation import check_integer

_ENGINE_OPTIONS = (
    "max_model_len",
    "max_num_seqs",
    "max_num_batched_tokens",
    "num_gpu_blocks_override",
    "gpu_memory_utilization",
)


def serve(arguments: Namespace) -> int:
    for name, lowest in {"max_body_bytes": 1, "max_queue": 0, "drain_seconds": 0}.items():
        check_integer(f"--{name.replace('_', '-')}", getattr(arguments, name), lowest)
    if arguments.api_key == "":
        raise ValueError("--api-key is empty, which would let everyone in")
    model = arguments.model or chosen_model()
    key = arguments.api_key or os.environ.get("TINYVLLM_API_KEY")
    with listen(arguments.host, arguments.port) as listener:  # A busy port should fail at once.
        options = {name: getattr(arguments, name) for name in _ENGINE_OPTIONS}
        llm = LLM(model, **options, **engine_choice(arguments), **speculation(arguments))
        name = arguments.served_model_name or model
        app = create_app(llm, name, key, arguments.max_body_bytes, arguments.max_queue)
        server = server_for(app, arguments.drain_seconds)
        # uvicorn drains, and then passes the signal on to whatever handled it before.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        print(f"tinyvllm: serving {name} at {url_of(listener)}/v1", file=sys.stderr, flush=True)
        server.run([listener])
    return 0
