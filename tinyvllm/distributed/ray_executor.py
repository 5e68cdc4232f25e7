"""The executor for several machines: each worker is a Ray actor."""

import contextlib
import os
import pickle
import threading
from typing import Any

from tinyvllm.distributed.executor import Answer, WorkerError, answer, gather
from tinyvllm.ray_session import gpus_for_each, ray_session, use_the_reserved_device

START_SECONDS = 120  # For Ray to find room for the workers, and again for them to start.


class Rank:
    """We pickle both ways, since Ray's own arrays are read-only and its errors have other types."""

    def __init__(self, rank: int, size: int, is_local: bool) -> None:
        from tinyvllm.distributed.worker import Worker

        use_the_reserved_device()
        if is_local:
            os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        self.worker = Worker(rank, size)

    def call(self, message: bytes) -> bytes:
        return answer(self.worker, *pickle.loads(message))


class RayExecutor:
    def __init__(self, size: int) -> None:
        self.actors: list[Any] = []
        self.group: Any = None
        self.calling, self.session = threading.RLock(), contextlib.ExitStack()
        is_local = self.session.enter_context(ray_session())
        try:
            self._start(size, is_local)
        except BaseException:
            self.close()
            raise

    def _start(self, size: int, is_local: bool) -> None:
        import ray
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        # All are reserved or none, on as few machines as will do. Emulated ranks need the same one.
        gpus = gpus_for_each(size)
        bundles = [{"CPU": 0.01, "GPU": gpus}] * size
        self.group = ray.util.placement_group(bundles, "PACK" if gpus else "STRICT_PACK")
        if not self.group.wait(START_SECONDS):
            raise WorkerError(f"In {START_SECONDS} s, Ray found no room for {size} workers")
        for rank in range(size):
            place = PlacementGroupSchedulingStrategy(self.group, rank)
            actor = ray.remote(Rank).options(num_cpus=0, num_gpus=gpus, scheduling_strategy=place)
            self.actors.append(actor.remote(rank, size, is_local))
        self.call("__repr__", timeout=START_SECONDS)

    def call(self, method: str, *arguments: Any, timeout: float) -> list[Any]:
        import ray

        def wait(seconds: float) -> Answer | None:
            if not (ready := ray.wait([*waiting], timeout=seconds)[0]):
                return None
            rank = waiting.pop(ready[0])
            try:
                result, error = pickle.loads(ray.get(ready[0]))
            except ray.exceptions.RayError as death:
                raise WorkerError(f"Rank {rank}'s process has ended. Ray says: {death}") from None
            return rank, result, error

        message = pickle.dumps((method, arguments))
        with self.calling:
            if not self.actors:
                raise WorkerError("The workers have been stopped")
            waiting = {x.call.remote(message): rank for rank, x in enumerate(self.actors)}
            return gather(len(waiting), wait, method, timeout)

    def close(self) -> None:
        import ray

        (actors, self.actors), (group, self.group) = (self.actors, []), (self.group, None)
        if ray.is_initialized():  # At exit, Ray may have shut down first.
            for actor in actors:
                ray.kill(actor)
            if group:
                ray.util.remove_placement_group(group)
        with self.calling:  # A call in another thread has now failed, and must be out of Ray.
            self.session.close()
