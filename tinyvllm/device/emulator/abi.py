"""The structs of native/abi.h, as ctypes sees them."""

import ctypes
import enum
from ctypes import c_char_p, c_double, c_int32, c_int64, c_uint32, c_uint64, c_void_p

import numpy as np

MAX_GIVEN_REGIONS = 128
MAX_SHARED_ARRAYS = 32
MAX_SITES = 4096
SITE_DEPTH = 12
MAX_WAITERS = 8

Space = enum.IntEnum("Space", "GLOBAL READ_ONLY CONSTANT SHARED", start=0)
Kind = enum.IntEnum("Kind", "READ WRITE POLL SIGNAL COUNT SWAP EARLIER_KERNEL", start=0)
Outcome = enum.IntEnum(
    "Outcome",
    "FINISHED OUT_OF_BOUNDS BAD_INDEX MISALIGNED UNWRITTEN WROTE_CONSTANT LOCAL_ATOMIC RACE "
    "BAD_SHIFT BAD_CAST SPLIT_BARRIER MISSED_BARRIER SPLIT_WARP ABSENT_LANE SPLIT_TILE STUCK "
    "CRASHED TRAPPED ASSERTED INTERRUPTED TOO_MUCH_SHARED TOO_MANY_THREADS TRACE_FULL NO_MEMORY "
    "BUSY_ACCUMULATOR BUSY_OPERAND NO_WGMMA_FENCE NO_WGMMA_WAIT NO_PROXY_FENCE BAD_DESCRIPTOR "
    "SPLIT_WARPGROUP NO_MBARRIER TOO_MANY_MBARRIERS DEADLOCK BUSY_REGISTERS STRAY_DESCRIPTOR",
    start=0,
)

Sites = c_uint64 * SITE_DEPTH * MAX_SITES

ACCESS = np.dtype(
    [
        ("offset", "i8"),
        ("block", "i4"),
        ("barriers_passed", "i4"),
        ("thread", "u2"),
        ("site", "u2"),
        ("region", "u1"),
        ("bytes", "u1"),
        ("writes", "?"),
    ],
    align=True,
)


class Region(ctypes.Structure):
    _fields_ = (
        ("start", c_uint64),
        ("bytes", c_uint64),
        ("element_bytes", c_uint64),
        ("name", c_char_p),
        ("space", c_int32),
        ("is_argument", c_int32),
    )


class Party(ctypes.Structure):
    _fields_ = (("thread", c_int32), ("site", c_int32), ("kind", c_int32), ("block", c_uint32))


class Finding(ctypes.Structure):
    _fields_ = (
        ("outcome", c_int32),
        ("first", Party),
        ("second", Party),
        ("region", c_int32),
        ("bytes", c_int32),
        ("signal", c_int32),
        ("offset", c_int64),
        ("value", c_double),
        ("text", c_char_p),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("entry", c_void_p),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("dynamic_shared_bytes", c_uint64),
        ("arguments", c_char_p),
        ("argument_bytes", c_int32),
        ("region_count", c_int32),
        ("checked", c_int32),
        ("interruptible", c_int32),
        ("stand_in", ctypes.POINTER(c_uint64)),
        ("earlier_writes", c_void_p),
        ("earlier_count", c_uint64),
        ("trace", c_void_p),
        ("trace_capacity", c_uint64),
        ("trace_length", c_uint64),
        ("barriers", c_uint64),
        ("shuffles", c_uint64),
        ("printed_bytes", c_uint64),
        ("writes", c_void_p),
        ("write_count", c_uint64),
        ("finding", Finding),
        ("waiters", Party * MAX_WAITERS),
        ("regions", Region * (MAX_GIVEN_REGIONS + MAX_SHARED_ARRAYS)),
    )
