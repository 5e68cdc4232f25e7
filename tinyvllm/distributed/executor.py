"""Whatever starts a worker for each rank, calls them, and stops them."""

import pickle
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any, Protocol

NEWS_SECONDS = 10  # For a death to be reported, once a neighbour has lost its link. Ray is slow.

Answer = tuple[int, Any, Exception | None]  # A rank, its result and its error.


class WorkerError(RuntimeError):
    """A worker died, hung or failed. All of them have been stopped, and the `LLM` is of no use."""


class Executor(Protocol):
    def call(self, method: str, *arguments: Any, timeout: float) -> list[Any]:
        """Call every rank's `Worker` at once, and return their results in order of rank.

        Raise as soon as one fails, since the others may be waiting for it in a collective.
        """

    def close(self) -> None:
        """Kill the workers. Any thread may do so, at any time, and more than once."""


def gather(
    size: int, wait: Callable[[float], Answer | None], method: str, timeout: float
) -> list[Any]:
    """Every rank's result. `wait(seconds)` gives the next answer, or None if none comes so soon."""
    results: dict[int, Any] = {}
    bystander, deadline = None, time.monotonic() + timeout
    while len(results) < size and (found := wait(max(0, deadline - time.monotonic()))):
        rank, result, error = found
        if isinstance(error, ConnectionError):  # Its neighbour's death is the news.
            bystander, deadline = error, min(deadline, time.monotonic() + NEWS_SECONDS)
        elif error:
            raise error
        results[rank] = result
    if bystander:
        raise bystander
    if silent := [rank for rank in range(size) if rank not in results]:
        raise hung(silent, method, timeout)
    return [results[rank] for rank in range(size)]


def hung(ranks: Iterable[int], method: str, timeout: float) -> WorkerError:
    return WorkerError(
        f"No answer to {method!r} within {timeout:g} s from rank {', '.join(map(str, ranks))}. One "
        "that hangs keeps the others waiting. If it was only slow, raise "
        "distributed_timeout_seconds."
    )


def answer(worker: Any, method: str, arguments: tuple[Any, ...]) -> bytes:
    """In a worker's process: one call's result and its error, of which one is None, pickled."""
    try:
        return pickle.dumps((getattr(worker, method)(*arguments), None))
    except Exception as error:
        return pickle.dumps((None, portable(error, f"rank {worker.rank}")))


def portable(error: Exception, place: str) -> Exception:
    """Its traceback goes along as a note. Not every exception survives pickling."""
    note = f"In {place}:\n" + "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(note)
    return copy
