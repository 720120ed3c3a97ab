"""Noting a fault. If it is fatal, the launch stops when the present instruction has ended."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import native, pointer, record
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine.bits import lowest
from labkit.simt.engine.codes import NOWHERE
from labkit.simt.engine.state import FAULT, STATS, Fault, Machine, Warp


@native
def describe(fault: Fault, warp: Warp, code: int, lanes: int, first: int, second: int) -> None:
    """What ``first`` and ``second`` mean depends on the code."""
    fault.code, fault.pc, fault.lanes, fault.time = code, warp.pc, lanes, warp.not_before
    fault.thread = warp.number * WARP_SIZE + lowest(lanes)
    fault.buffer, fault.first, fault.second = NOWHERE, first, second


@native
def room_for(machine: Machine, code: int, pc: int) -> Fault:
    """Only the first fatal fault is kept, and of the others, the first of each code at each instruction."""
    log, stats = machine.log, record(STATS, machine.kernel.stats, pc)
    if machine.fatal >> code & 1:
        if not machine.fault.code:
            return machine.fault
    elif not stats.noted >> code & 1 and log.warning_count < log.warning_room:
        stats.noted |= 1 << code
        log.warning_count += 1
        return record(FAULT, log.warnings, log.warning_count - 1)
    return record(FAULT, log.warnings, log.warning_room)


@native
def note(machine: Machine, warp: Warp, code: int, lanes: int, first: int, second: int) -> None:
    describe(room_for(machine, code, warp.pc), warp, code, lanes, first, second)


@native
def note_access(machine: Machine, warp: Warp, code: int, lanes: int, second: int) -> None:
    """A fault of the access that is being carried out, at the offset of the first of the lanes."""
    fault = room_for(machine, code, warp.pc)
    describe(fault, warp, code, lanes, pointer(np.int64, machine.access.offsets)[lowest(lanes)], second)
    fault.buffer = machine.access.buffer
