"""The structs of native/runtime.h, as ctypes sees them."""

import ctypes
import enum
from ctypes import c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p

import numpy as np

MAX_ARGUMENTS = 64
MAX_SHARED_ARRAYS = 32
MAX_SITES = 4096
SITE_DEPTH = 6

Outcome = enum.IntEnum(
    "Outcome",
    "FINISHED OUT_OF_BOUNDS MISALIGNED UNWRITTEN RACE SPLIT_BARRIER MISSED_BARRIER SPLIT_WARP "
    "ABSENT_LANE CRASHED TRAPPED INTERRUPTED TOO_MUCH_SHARED TRACE_FULL NO_MEMORY",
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
    )


class Party(ctypes.Structure):
    _fields_ = (("thread", c_int32), ("site", c_int32), ("writes", c_int32))


class Finding(ctypes.Structure):
    _fields_ = (
        ("outcome", c_int32),
        ("first", Party),
        ("second", Party),
        ("region", c_int32),
        ("bytes", c_int32),
        ("signal", c_int32),
        ("offset", c_int64),
        ("block", c_uint32 * 3),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("entry", c_void_p),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("dynamic_shared_bytes", c_uint64),
        ("argument_count", c_int32),
        ("checked", c_int32),
        ("interruptible", c_int32),
        ("shared_count", c_int32),
        ("trace", c_void_p),
        ("trace_capacity", c_uint64),
        ("trace_length", c_uint64),
        ("barriers", c_uint64),
        ("shuffles", c_uint64),
        ("printed_bytes", c_uint64),
        ("finding", Finding),
        ("arguments", c_uint64 * MAX_ARGUMENTS),
        ("regions", Region * (MAX_ARGUMENTS + MAX_SHARED_ARRAYS)),
    )
