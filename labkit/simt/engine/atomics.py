"""What an atomic does to memory."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer
from labkit.runtime.native.numbers import (
    double_bits,
    double_from,
    is_float,
    read_register,
    rounded,
    stored_bits,
    write_bits,
)
from labkit.runtime.native.structs import Address, Kind
from labkit.simt.engine.bits import lowest
from labkit.simt.engine.codes import Atomic
from labkit.simt.engine.lanes import register
from labkit.simt.engine.state import Instruction, Machine, Warp


@inlined
def _combined_floats(operation: int, old: float, given: float) -> float:
    if operation == Atomic.ADD or operation == Atomic.SUB:
        return old + given if operation == Atomic.ADD else old - given
    if old != old and (operation == Atomic.NANMIN or operation == Atomic.NANMAX):
        return given
    if operation == Atomic.MIN or operation == Atomic.NANMIN:
        return given if given < old else old
    return given if given > old or operation == Atomic.EXCH else old


@inlined
def _combined(operation: int, kind: int, old: int, given: int, replacement: int) -> int:
    """What an atomic leaves in memory."""
    if operation == Atomic.CAS:
        return replacement if old == given else old
    if is_float(kind):
        return double_bits(rounded(_combined_floats(operation, double_from(old), double_from(given)), kind))
    is_less = np.uint64(given) < np.uint64(old) if kind == Kind.UINT64 else given < old
    if operation == Atomic.ADD or operation == Atomic.SUB:
        return old + given if operation == Atomic.ADD else old - given
    if operation == Atomic.AND or operation == Atomic.OR or operation == Atomic.XOR:
        return old & given if operation == Atomic.AND else old | given if operation == Atomic.OR else old ^ given
    if operation == Atomic.INC:
        return 0 if is_less or old == given else old + 1
    if operation == Atomic.DEC:
        return given if is_less or old == 0 else old - 1
    is_minimum = operation == Atomic.MIN or operation == Atomic.NANMIN
    return given if operation == Atomic.EXCH or is_less == is_minimum else old


@native
def update(machine: Machine, warp: Warp, instruction: Instruction, data: Address, spacing: int) -> None:
    """The lanes take turns, in order. Each lane's memory starts ``spacing`` bytes after that of the lane before."""
    given = pointer(np.int64, register(machine, warp, instruction.c))
    replacements = pointer(np.int64, register(machine, warp, instruction.d))
    kind, size, left = instruction.kind, instruction.size, machine.access.lanes
    while left:
        lane, left = lowest(left), left & (left - 1)
        at = data + lane * spacing + pointer(np.int64, machine.access.offsets)[lane]
        old = read_register(at, kind, size)
        new = _combined(instruction.mode, kind, old, given[lane], replacements[lane])
        write_bits(at, stored_bits(new, kind), size)
        pointer(np.int64, warp.registers + instruction.result)[lane] = old
