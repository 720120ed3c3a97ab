"""Noting a fault. The launch stops when the present instruction has ended."""

from __future__ import annotations

from labkit.runtime.native.functions import inlined, native, record
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine.bits import lowest
from labkit.simt.engine.state import FAULT, Machine, Problem, Warp


@native
def note(at: Address, warp: Warp, problem: int, lanes: int, buffer: int, first: int, second: int) -> None:
    """Only the first fault is kept. What ``first`` and ``second`` mean depends on the problem."""
    fault = record(FAULT, at, 0)
    if fault.problem == Problem.NONE:
        fault.problem, fault.pc, fault.lanes = problem, warp.pc, lanes
        fault.time = warp.not_before
        fault.thread = warp.number * WARP_SIZE + lowest(lanes)
        fault.buffer, fault.first, fault.second = buffer, first, second


@native
def fail(machine: Machine, warp: Warp, problem: int, lanes: int, first: int, second: int) -> None:
    note(machine.fault, warp, problem, lanes, -1, first, second)


@inlined
def has_failed(machine: Machine) -> bool:
    return record(FAULT, machine.fault, 0).problem != Problem.NONE
