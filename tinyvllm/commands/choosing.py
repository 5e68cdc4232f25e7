"""What `--my-engine`, `--tuned` and `--speculative-config` ask of `LLM`."""

import json
import sys
from argparse import Namespace
from typing import Any

from tinyvllm.my_engine import my_files


def engine_choice(arguments: Namespace) -> dict[str, Any]:
    if arguments.my_engine and my_files():
        from tinyvllm.course.building.keeping import summary

        print(f"tinyvllm: {summary(arguments.tuned)}", file=sys.stderr)
    flags = {"my_engine": arguments.my_engine, "tuned": arguments.tuned}
    return {name: True for name, is_set in flags.items() if is_set}


def speculation(arguments: Namespace) -> dict[str, Any]:
    if arguments.speculative_config is None:
        return {}
    from tinyvllm.speculation.config import read_speculative_config

    try:
        read_speculative_config(config := json.loads(arguments.speculative_config))
    except json.JSONDecodeError as error:
        raise ValueError(f"--speculative-config is not JSON: {error}") from None
    except TypeError as error:  # Here that is a user's mistake, and needs no traceback.
        raise ValueError(error) from None
    return {"speculative_config": config}
