"""The `tinyvllm` command."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from tinyvllm import __version__
from tinyvllm.arg_utils import MODEL_HELP, FlexibleArgumentParser, add_engine_flags
from tinyvllm.config import DRAIN_SECONDS, MAX_BODY_BYTES, MAX_QUEUE


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:2] == ["bench", "serve"]:  # One command, since any other word there is a workload.
        words[:2] = ["bench serve"]
    arguments = build_parser().parse_args(words)
    module, _, function = arguments.run.partition(":")
    try:
        if module != "course":
            _name_changed_files()
        status: int = getattr(importlib.import_module(f"tinyvllm.commands.{module}"), function)(
            arguments
        )
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ModuleNotFoundError as error:
        print(f"tinyvllm: {error}. {_advice_for(error.name or '')}", file=sys.stderr)
        return 1
    except (ValueError, RuntimeError, OSError) as error:
        print(f"tinyvllm: {error}", file=sys.stderr)
        return 1
    return status


def _name_changed_files() -> None:
    """Beforehand, since a wrong file may as well give gibberish as an error."""
    from tinyvllm.course.promoting import originals

    if changed := originals.changed_files():
        print(f"tinyvllm: {originals.way_back(changed, 'The package has')}", file=sys.stderr)


def _advice_for(missing: str) -> str:
    if missing.startswith("tinyvllm"):
        return "`tinyvllm course reset` brings back a promoted file."
    if missing in ("fastapi", "uvicorn", "prometheus_client", "pydantic"):
        return 'The server is an extra. In the checkout, run `pip install -e ".[server]"`.'
    return 'In the checkout, run `pip install -e ".[course]"`.'


def build_parser() -> argparse.ArgumentParser:
    parser = FlexibleArgumentParser(prog="tinyvllm", description="An LLM engine, and its course.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        return added

    generate = command("generate", "talk:generate", "continue a text")
    generate.add_argument("prompt")
    generate.add_argument("--chat", action="store_true", help="answer it as a user's message")
    _add_model_arguments(generate)
    chat = command("chat", "talk:chat", "hold a conversation")
    chat.add_argument("--system", help="the system message")
    _add_model_arguments(chat)

    _add_server_arguments(command("serve", "serve:serve", "serve OpenAI's API over HTTP"))

    download = command("download", "doctor:download", "fetch a model into the Hugging Face cache")
    doctor = command("doctor", "doctor:doctor", "check the set-up, and say how to mend it")
    for each in (download, doctor):
        each.add_argument("--model", help=MODEL_HELP)

    quantize = command("quantize", "quantize:quantize", "write a model with 4-bit or FP8 weights")
    quantize.add_argument("model", metavar="MODEL", help="a folder or Hub id")
    quantize.add_argument("out", metavar="OUT", help="a new or empty folder")
    quantize.add_argument(
        "-q", "--quantization", choices=["int4", "fp8"], default="int4", help="default: int4"
    )
    quantize.add_argument(
        "--group-size", type=int, choices=[32, 64, 128], help="default: the largest that fits"
    )
    quantize.add_argument("--asymmetric", action="store_true", help="give each group a zero point")

    bench = command("bench", "bench:bench", "time the engine beside the card's limits")
    bench.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help="default: the five standard ones"
    )
    timed = bench.add_mutually_exclusive_group()
    timed.add_argument(
        "--model", help="a Hub id or folder; with only a config.json, random weights"
    )
    timed.add_argument(
        "--shape", choices=["1b", "8b", "30b-a3b"], help="a model's, with random weights (1b)"
    )
    bench.add_argument(
        "--quantization", choices=["int4", "fp8"], help="of every layer; the head stays bf16"
    )
    bench.add_argument(
        "--engines",
        nargs="+",
        choices=["tinyvllm", "vllm", "transformers"],
        help="default: all that are installed",
    )
    bench.add_argument("--json", metavar="FILE", help="also write the results to this file")
    bench.add_argument("--profile", action="store_true", help="time each kernel of three steps")
    bench.add_argument("--kv-cache-dtype", default="auto", help="fp8 is for tinyvllm and vLLM")
    _add_my_engine_arguments(bench)
    add_engine_flags(bench, ["tuned"])
    _add_load_arguments(
        command("bench serve", "bench_serve:bench_serve", "time any OpenAI server under load")
    )

    check = command("check", "check:check", "check one notebook's exercises, or show progress")
    check.add_argument(
        "number", nargs="?", metavar="NN", help="a lesson's number, or a part's name"
    )
    check.add_argument("--timeout", type=int, default=120, help="seconds allowed for each cell")

    bisect = command("bisect", "bisect:bisect", "find which of your parts makes your engine wrong")
    bisect.add_argument("prompt", nargs="?", help="one that went wrong")
    bisect.add_argument("--model", help=MODEL_HELP)
    bisect.add_argument("--max-tokens", type=int, default=6, help="default: %(default)s")
    bisect.add_argument("--tuned", action="store_true", help="with part IV's kernels")
    bisect.add_argument("--timeout", type=int, default=120, help="seconds allowed for each try")

    _add_course_commands(command("course", "", "keep notebooks, package and exercises in step"))
    _add_class_commands(command("class", "", "hand the course to a class, and grade it"))
    return parser


_FOR_ONE_CONVERSATION = ["quantization", "max_model_len", "gpu_memory_utilization"]
_FOR_ONE_CONVERSATION += ["kv_cache_dtype", "speculative_config", "chat_template", "tuned"]
_FOR_ONE_CONVERSATION += ["tensor_parallel_size"]


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help=MODEL_HELP)
    parser.add_argument("--max-tokens", type=int, default=256, help="default: %(default)s")
    parser.add_argument("--temperature", type=float, default=0.0, help="default: 0, the likeliest")
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1.0)
    parser.add_argument("--seed", type=int, help="default: a new one each run")
    add_engine_flags(parser, _FOR_ONE_CONVERSATION)
    parser.add_argument(
        "--my-kernels", action="store_true", help="use the kernels that passed your exercises"
    )
    _add_my_engine_arguments(parser)


def _add_my_engine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--my-engine", action="store_true", help="use the parts that you have built"
    )


def _add_server_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help=MODEL_HELP)
    parser.add_argument("--model", dest="model_flag", help=argparse.SUPPRESS)
    parser.add_argument("--host", default="127.0.0.1", help="default: this machine only")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free")
    parser.add_argument("--api-key", help="require this bearer token (default: $TINYVLLM_API_KEY)")
    parser.add_argument("--served-model-name", help="default: MODEL, as given")
    limits = {
        "--max-body-bytes": (MAX_BODY_BYTES, "a larger request gets 413"),
        "--max-queue": (MAX_QUEUE, "answers that may wait beyond --max-num-seqs; more get 429"),
        "--drain-seconds": (DRAIN_SECONDS, "how long requests under way may take after SIGTERM"),
    }
    for flag, (default, meaning) in limits.items():
        parser.add_argument(flag, type=int, default=default, help=f"{meaning} (default: {default})")
    parser.add_argument(
        "--shutdown-timeout", dest="drain_seconds", type=int, help=argparse.SUPPRESS
    )
    parser.add_argument(
        "--allowed-origins",
        default="",
        metavar="LIST",
        help="web pages that may call it, with commas between or in JSON (default: none)",
    )
    parser.add_argument(
        "--replicas", type=int, metavar="N", help="run N engines behind this address, on Ray Serve"
    )
    parser.add_argument(
        "--routing", choices=["prefix", "round-robin"], help="among replicas (default: prefix)"
    )
    parser.add_argument("--enable-auto-tool-choice", action="store_true", help="let it call tools")
    parser.add_argument(
        "--tool-call-parser", choices=["hermes", "llama3_json"], help="how it writes a call"
    )
    # These of vLLM's ask for what this server does anyway.
    for flag in (
        "disable-log-requests",
        "disable-uvicorn-access-log",
        "enable-prompt-tokens-details",
    ):
        parser.add_argument(f"--{flag}", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--show-hidden-metrics-for-version", help=argparse.SUPPRESS)
    parser.add_argument("--uvicorn-log-level", choices=["warning"], help=argparse.SUPPRESS)
    add_engine_flags(parser)
    # Every stream waits for a step of prompts to end. Offline, nobody is watching.
    parser.set_defaults(max_num_batched_tokens=6144)
    _add_my_engine_arguments(parser)


def _add_load_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--base-url", default="http://127.0.0.1:8000", help="default: %(default)s")
    parser.add_argument("--model", help="default: the first that the server lists")
    parser.add_argument("--api-key", help="the bearer token to send")
    parser.add_argument(
        "--request-rate",
        type=float,
        nargs="+",
        default=[float("inf")],
        metavar="RATE",
        help="requests a second, with one run for each (default: inf, as fast as they are served)",
    )
    parser.add_argument(
        "--max-concurrency",
        type=int,
        metavar="N",
        help="default: no limit, or 256 at a rate of inf",
    )
    sizes = {
        "--num-prompts": (1024, "requests in each run"),
        "--input-len": (512, "words in a prompt, each a token"),
        "--output-len": (256, "tokens in an answer"),
        "--processes": (8, "that share the clients"),
    }
    for flag, (default, meaning) in sizes.items():
        parser.add_argument(
            flag, type=int, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    parser.add_argument("--json", metavar="FILE", help="also write the results to this file")
    parser.add_argument("--plot", metavar="FILE", help="draw them against load, as PNG, SVG or PDF")


def _add_course_commands(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    sync = actions.add_parser("sync", help="copy promoted cells to the package, or back")
    sync.set_defaults(run="course:sync")
    way = sync.add_mutually_exclusive_group(required=True)
    way.add_argument("--check", action="store_true", help="fail on drift and on orphans")
    way.add_argument("--to-package", action="store_true")
    way.add_argument("--to-notebooks", action="store_true")
    way.add_argument("--originals", action="store_true", help="authors: set what reset restores")

    reset = actions.add_parser("reset", help="restore promoted files, keeping a copy of yours")
    reset.set_defaults(run="course:reset")
    reset.add_argument("files", nargs="*", metavar="FILE", help="such as kernels/norm/rmsnorm.cu")
    reset.add_argument("--cells", action="store_true", help="restore their cells too")

    exercises = actions.add_parser("exercises", help="update exercises/, keeping every answer")
    exercises.set_defaults(run="course:exercises")
    exercises.add_argument("--check", action="store_true", help="only report what is out of date")

    upgrade = actions.add_parser("upgrade", help="get the newest release, keeping all your work")
    upgrade.set_defaults(run="course:upgrade")
    upgrade.add_argument(
        "--from", dest="old", metavar="FOLDER", help="instead, copy your work from an older copy"
    )

    export = actions.add_parser("export", help="write all your work into one file")
    export.set_defaults(run="carrying:export")
    export.add_argument("file", metavar="FILE", help="such as my-work.zip")

    taking = actions.add_parser("import", help="take in the work that an export holds")
    taking.set_defaults(run="carrying:take_in")
    taking.add_argument("file", metavar="FILE")


def _add_class_commands(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    copy = actions.add_parser("copy", help="make a copy of the course with no solutions")
    copy.set_defaults(run="teaching:copy")
    copy.add_argument("folder", metavar="FOLDER", help="a new or empty folder")

    grade = actions.add_parser("grade", help="run a folder of submissions, and write their marks")
    grade.set_defaults(run="teaching:grade")
    grade.add_argument(
        "submissions", metavar="FOLDER", help="with a folder, a zip or a notebook for each student"
    )
    grade.add_argument(
        "--only", nargs="+", metavar="NN", help="lessons' numbers and parts' names (default: all)"
    )
    grade.add_argument(
        "--output", default="marks", metavar="NAME", help="write NAME.csv and NAME.json (marks)"
    )
    grade.add_argument("--overwrite", action="store_true", help="replace those files if they exist")
    limits = {
        "--jobs": (1, "N", "submissions to run at once"),
        "--timeout": (120, "SECONDS", "for each exercise or build"),
        "--total-timeout": (3600, "SECONDS", "for each submission"),
        "--memory": (2048, "MB", "for all of a submission's processes together"),
    }
    for flag, (default, unit, meaning) in limits.items():
        grade.add_argument(
            flag, type=int, default=default, metavar=unit, help=f"{meaning} (default: {default})"
        )
