"""Checks on how a kernel got its result, for answers that are right but miss the point."""

import numpy as np

from tinyvllm.course.comparing import require
from tinyvllm.device import HostArray
from tinyvllm.device.emulator.trace import SECTOR_BYTES, Trace


def _global(trace: Trace, writes: bool) -> HostArray:
    accesses = trace.accesses(writes=writes)
    return np.asarray(accesses[~accesses["shared"]])


def require_shared_out(trace: Trace, most_bytes: int) -> None:
    """No thread writes more than `most_bytes`, and no two write the same place."""
    writes = _global(trace, writes=True)
    _, thread = np.unique(writes[["block", "thread"]], return_inverse=True)
    require(
        len(np.unique(writes["address"])) == len(np.unique(writes[["address", "block", "thread"]])),
        "The numbers are right, but several threads write the same element. Give each its own.",
    )
    require(
        np.bincount(thread, writes["bytes"]).max() <= most_bytes,
        "The numbers are right, but one thread does far more than its share. Share the work out.",
    )


def require_few_reads(trace: Trace, most_bytes: int) -> None:
    reads = _global(trace, writes=False)
    _, thread = np.unique(reads[["block", "thread"]], return_inverse=True)
    require(
        np.bincount(thread, reads["bytes"]).max() <= most_bytes,
        "The numbers are right, but one thread reads much of the row by itself. Share it out.",
    )


def require_wide(trace: Trace, stores: bool = True) -> None:
    """Every access to bf16 data moves a whole chunk."""
    require(
        all((_global(trace, writes)["bytes"] != 2).all() for writes in {False, stores}),
        "The numbers are right, but p[chunk].at[i] goes to memory for each number. Copy the whole "
        "chunk into a bf16x8 variable, work on that, and store it whole.",
    )


def require_coalesced(trace: Trace, stores: bool = True) -> None:
    for writes in {False, stores}:
        wanted = _global(trace, writes)["bytes"].sum()
        moved = SECTOR_BYTES * trace.sectors(writes=writes)
        require(
            moved <= 2 * wanted,
            f"The numbers are right, but {wanted:,} bytes took sectors worth {moved:,}. "
            "Neighbouring threads should touch neighbouring elements.",
        )
