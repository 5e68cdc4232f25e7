"""How the ranks find each other. Each gives an address, and is then told everybody's."""

import os
import socket
from typing import Any, Protocol

from tinyvllm.device import DeviceError
from tinyvllm.device.cuda.libraries import cupy_major
from tinyvllm.distributed.communicator import Communicator
from tinyvllm.distributed.nccl import NcclCommunicator
from tinyvllm.distributed.ring import RingCommunicator


class Meeting(Protocol):
    @property
    def address(self) -> Any: ...

    def join(self, addresses: list[Any]) -> Communicator: ...


class RingMeeting:
    """A loopback port, open until the left neighbour has called and given its password."""

    def __init__(self, rank: int) -> None:
        self.rank, self.listener = rank, socket.create_server(("127.0.0.1", 0))
        self.address = self.listener.getsockname(), os.urandom(16)

    def join(self, addresses: list[Any]) -> Communicator:
        place, password = addresses[(self.rank + 1) % len(addresses)]
        right = socket.create_connection(place)
        right.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        right.sendall(password)
        with self.listener:
            left = self.listener.accept()[0].makefile("rb")
        if left.read(16) != self.address[1]:
            raise DeviceError(f"Another program connected to rank {self.rank}'s port. Try again.")
        return RingCommunicator(self.rank, len(addresses), left, right)


class NcclMeeting:
    """Make it before the device is opened: CuPy keeps the first NCCL that it finds."""

    def __init__(self, rank: int) -> None:
        try:
            from cuda.pathfinder import load_nvidia_dynamic_lib

            load_nvidia_dynamic_lib("nccl")
        except (ImportError, OSError, RuntimeError) as error:
            raise DeviceError(
                "Tensor parallelism on GPUs needs NVIDIA's NCCL library, which was not found. Run "
                f"`pip install nvidia-nccl-cu{cupy_major() or 12}`."
            ) from error
        self.rank = rank

    @property
    def address(self) -> Any:
        from cupy.cuda import nccl

        return None if self.rank else nccl.get_unique_id()

    def join(self, addresses: list[Any]) -> Communicator:
        from cupy.cuda import nccl

        size = len(addresses)
        try:
            joined = nccl.NcclCommunicator(size, addresses[0], self.rank)
        except nccl.NcclError as error:
            version = nccl.get_version()
            raise DeviceError(
                f"NCCL {version // 10000}.{version // 100 % 100} could not connect the ranks: "
                f"{error}. Each rank needs a GPU of its own, except with NCCL 2.32 or later and "
                "NCCL_MULTI_RANK_GPU_ENABLE=1."
            ) from error
        return NcclCommunicator(self.rank, size, joined)
