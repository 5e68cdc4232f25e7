"""The executor for one machine. A worker is `python -m` of this file, so it needs no `__main__`."""

import contextlib
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tinyvllm.device import DeviceError
from tinyvllm.device.cuda.choosing import find_gpus
from tinyvllm.device.select import wanted
from tinyvllm.distributed.executor import Answer, WorkerError, answer, gather, hung


class ProcessExecutor:
    def __init__(self, size: int) -> None:
        self.processes: list[subprocess.Popen[bytes]] = []
        self.sockets: list[socket.socket] = []
        self.starting, self.is_closed = threading.Lock(), False
        try:
            # Not on this thread: Ctrl-C inside `Popen` would lose track of a process.
            with ThreadPoolExecutor(1) as thread:
                for rank, own in enumerate(_placements(size)):
                    thread.submit(self.start, rank, size, own).result()
        except BaseException:
            self.close()
            raise

    def start(self, rank: int, size: int, environment: dict[str, str]) -> None:
        path = os.pathsep.join(x or os.curdir for x in sys.path)
        ours, theirs = socket.socketpair()
        with self.starting, theirs:
            if self.is_closed:
                return ours.close()
            self.sockets.append(ours)
            arguments = map(str, [theirs.fileno(), os.getpid(), rank, size])
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | environment | {"PYTHONPATH": path},
                start_new_session=True,  # Ctrl-C must not stop a rank in mid-collective.
            )
            self.processes.append(process)

    def call(self, method: str, *arguments: Any, timeout: float) -> list[Any]:
        message = pickle.dumps((method, arguments))

        def wait(seconds: float) -> Answer | None:
            if not (ready := waiting.select(seconds)):
                return None
            rank = waiting.unregister(ready[0][0].fileobj).data
            return rank, *self.receive(rank, method, timeout)

        with selectors.PollSelector() as waiting:
            for rank, link in enumerate(self.sockets):
                waiting.register(link, selectors.EVENT_READ, rank)
                link.settimeout(timeout)
                try:
                    link.sendall(message)
                except TimeoutError:
                    raise hung([rank], method, timeout) from None
                except ConnectionError:
                    raise self.death_of(rank) from None
            return gather(len(self.sockets), wait, method, timeout)

    def receive(self, rank: int, method: str, timeout: float) -> Any:
        try:
            with self.sockets[rank].makefile("rb") as reply:
                return pickle.load(reply)
        except TimeoutError:
            raise hung([rank], method, timeout) from None
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            raise self.death_of(rank) from None

    def death_of(self, rank: int) -> WorkerError:
        self.close()
        if (status := self.processes[rank].returncode) < 0:
            return WorkerError(f"Rank {rank}'s process was ended by {signal.Signals(-status).name}")
        return WorkerError(f"Rank {rank}'s process exited with status {status}")

    def close(self) -> None:
        """A worker has nothing to save. Its group holds any compiler that it has started."""
        with self.starting:
            self.is_closed = True
        for process in self.processes:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        for process in self.processes:
            process.wait()
        for link in self.sockets:
            link.close()


def _placements(size: int) -> list[dict[str, str]]:
    """What each rank's environment must add. A rank uses the first of the GPUs that it sees."""
    if wanted() != "cuda":
        return [{}] * size
    visible, gpus = os.environ.get("CUDA_VISIBLE_DEVICES"), find_gpus()
    cards = visible.split(",") if visible else [*map(str, range(len(gpus.sms) if gpus else 0))]
    if not cards or (len(cards) < size and os.environ.get("NCCL_MULTI_RANK_GPU_ENABLE") != "1"):
        raise DeviceError(
            f"tensor_parallel_size={size} needs {size} GPUs, and this process has {len(cards)}. "
            "With TINYVLLM_DEVICE=cpu the ranks run on the emulator."
        )
    firsts = (rank % len(cards) for rank in range(size))
    local = {"NCCL_SOCKET_IFNAME": os.environ.get("NCCL_SOCKET_IFNAME", "lo")}
    return [local | {"CUDA_VISIBLE_DEVICES": ",".join(cards[x:] + cards[:x])} for x in firsts]


def _die_with(parent: int) -> None:
    """Even while the model is loading, or a step is stuck."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)


def _main(descriptor: int, parent: int, rank: int, size: int) -> None:
    threading.Thread(target=_die_with, args=[parent], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: None)  # systemd sends it to all, and a server drains.
    from tinyvllm.distributed.worker import Worker

    worker, link = Worker(rank, size), socket.socket(fileno=descriptor)
    link.set_inheritable(False)
    with link.makefile("rb") as calls, contextlib.suppress(EOFError, ConnectionError):
        while True:
            link.sendall(answer(worker, *pickle.load(calls)))
    os.killpg(0, signal.SIGKILL)  # A tidy exit would have NCCL wait for the other ranks.


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
