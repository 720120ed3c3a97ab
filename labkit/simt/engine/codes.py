"""The numbers that the encoder and the engine agree on."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import Any

from labkit.runtime.native.structs import dtype_of, numbered
from labkit.simt.backend.code import BUFFER_SHIFT
from labkit.simt.device import BANK_BYTES, BANKS, LINE_BYTES, SECTOR_BYTES, WARP_SIZE, GpuDevice
from labkit.simt.isa import Unit
from labkit.simt.operations import ATOMICS, BARRIERS, SPECIALS
from labkit.simt.options import SCHEDULERS
from labkit.simt.record import STALLS


def _enum(name: str, members: Iterable[str]) -> Any:
    words = [each.upper().replace(" ", "_").replace("-", "_") for each in members]
    return numbered(name, words, module=__name__, start=0)


Stall = _enum("Stall", STALLS)
Policy = _enum("Policy", SCHEDULERS)
Atomic = _enum("Atomic", ATOMICS)
Space = _enum("Space", ("global", "shared", "local", "constant"))
Mode = _enum("Mode", (*BARRIERS, "index", "up", "down", "xor", "ballot", "all", "any", "eq"))
"""Of a barrier, a shuffle or a vote."""

STALL_COUNT, UNIT_COUNT = len(STALLS), len(Unit)
BORROWED = [dtype_of(GpuDevice), list(STALLS), SCHEDULERS, ATOMICS, SPECIALS, list(Unit), BUFFER_SHIFT]
BORROWED += [BARRIERS, BANK_BYTES, BANKS, LINE_BYTES, SECTOR_BYTES]
"""What the native code is built from besides this package, so that its cache can follow."""

ALL_LANES = (1 << WARP_SIZE) - 1
REGISTER_BYTES = 8 * WARP_SIZE
"""A register holds, for each lane, an int64 or the bits of a double."""
HOST_LINE = 64
"""Bytes of a line of this computer's cache."""
NEVER = 1e300
NOWHERE = -1
STEPS_PER_INSTRUCTION = 8
"""What a warp instruction counts for against the step limit, as it takes that much longer than a scalar step."""
TRACED_DEPTH = 48

COPY_GROUPS = 8
"""The groups of asynchronous copies that a warp tells apart."""
DELAYS = 1024
"""The different latencies that memory can have."""
SLOT_BITS = 8
"""Enough for the number of a scheduler's warp slot."""
SLOTS_AT_ONCE = 8

# An access as shadow memory holds it: from the top, the thread, the epoch, a flag and the site (the source line).
SITE_BITS, EPOCH_BITS = 11, 20
LAST_SITE, LAST_EPOCH = (1 << SITE_BITS) - 1, (1 << EPOCH_BITS) - 1
EPOCH_SHIFT = SITE_BITS + 1
THREAD_SHIFT = EPOCH_SHIFT + EPOCH_BITS
ATOMIC_FLAG = SILENT_FLAG = 1 << SITE_BITS
"""Among reads the flag marks an atomic. On a write it marks a silent store: one of the value that was there already."""
IN_FLIGHT = -(1 << 63)
"""Marks the write of an asynchronous copy, which has its group's number in place of an epoch."""

# What is special about a site, as bits. They can turn a race into a warning, or into nothing.
IS_ATOMIC, IS_VOLATILE, IS_GATE, IS_GUESS = 1, 2, 4, 8


class Op(IntEnum):
    ENTER = auto()
    """It only takes time."""
    COMPUTE = auto()
    DIVIDE = auto()
    """As COMPUTE, but b must not be 0."""
    SHIFT = auto()
    """As COMPUTE, but b must not be negative."""
    RANGE = auto()
    SPECIAL = auto()
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    CHECK = auto()
    ASSERT = auto()
    """`Instruction.mode` is the `FaultCode` for a lane whose a is false."""
    BRANCH = auto()
    JUMP = auto()
    EXIT = auto()
    LEAVE = auto()
    BARRIER = auto()
    SYNC_WARP = auto()
    SHUFFLE = auto()
    VOTE = auto()
    ACTIVE_MASK = auto()
    FENCE = auto()
    PRINT = auto()
    MMA = auto()
    COMMIT = auto()
    WAIT_COPIES = auto()


class Status(IntEnum):
    FINISHED = 0
    PAUSED = auto()
    """So that Python can notice Ctrl-C."""
    FAULTED = auto()


class FaultCode(IntEnum):
    """What a check found. `labkit.simt.faults` puts each into words, and says which of them stop a launch."""

    NONE = 0
    INDEX = auto()
    EXTENT = auto()
    WILD = auto()
    MISALIGNED = auto()
    READ_ONLY = auto()
    UNWRITTEN = auto()
    RACE = auto()
    OPERAND = auto()
    ASSERTION = auto()
    BARRIER_SKIPPED = auto()
    BARRIERS_DIFFER = auto()
    LANES_MISSING = auto()
    LANE_NOT_NAMED = auto()
    STACK = auto()
    STEPS = auto()
    UNSET = auto()
    GRID_SKIPPED = auto()
    WARP_INCOMPLETE = auto()
    COPY_IN_FLIGHT = auto()
    SAME_VALUE = auto()
    SILENT_STORE = auto()
    GATE = auto()
    VOLATILE = auto()
    BARRIER_FLAGS = auto()
    ABSENT_LANE = auto()
