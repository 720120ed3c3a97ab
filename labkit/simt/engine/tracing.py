"""Keeping the steps of chosen warps, and the first instructions of SM 0."""

from __future__ import annotations

from labkit.runtime.native.functions import copy_bytes, native, record
from labkit.simt.engine.bits import count_ones
from labkit.simt.engine.state import (
    EVENT,
    PATH,
    PENDING,
    REGISTER_BYTES,
    STEP,
    TRACE_WINDOW,
    TRACED_DEPTH,
    Instruction,
    Machine,
    Warp,
)

_PATH_BYTES = PATH.itemsize


@native
def before(warp: Warp, now: float, stall: int) -> None:
    window = record(TRACE_WINDOW, warp.window, 0)
    index, window.total = warp.steps - window.first, warp.steps + 1
    if 0 <= index < window.count:
        step, below = record(STEP, window.steps, index), min(warp.depth, TRACED_DEPTH - 1)
        step.pc, step.mask, step.time, step.stall, step.depth = warp.pc, warp.mask, now, stall, below + 1
        stack = window.stacks + index * TRACED_DEPTH * _PATH_BYTES
        copy_bytes(stack, warp.stack + (warp.depth - below) * _PATH_BYTES, below * _PATH_BYTES)
        top = record(PATH, stack, below)
        top.mask, top.pc, top.meeting = warp.mask, warp.pc, warp.meeting


@native
def after(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    window = record(TRACE_WINDOW, warp.window, 0)
    index = warp.steps - window.first
    if 0 <= index < window.count:
        step = record(STEP, window.steps, index)
        step.buffer, step.transactions = machine.last_buffer, machine.transactions
        copy_bytes(window.values + index * REGISTER_BYTES, warp.registers + instruction.result, REGISTER_BYTES)
        copy_bytes(window.offsets + index * REGISTER_BYTES, machine.offsets, REGISTER_BYTES)


@native
def add_event(
    machine: Machine, warp: Warp, instruction: Instruction, pc: int, mask: int, now: float, stall: int
) -> None:
    if machine.event_count < machine.event_room:
        event = record(EVENT, machine.events, machine.event_count)
        event.start, event.waited, event.stall = now, now - warp.since, stall
        event.end = max(
            now + max(instruction.issue_cycles, 1.0), record(PENDING, warp.scoreboard, instruction.sets).time
        )
        event.core, event.task, event.unit, event.site = warp.slot, warp.number, instruction.unit, pc
        event.nbytes = count_ones(mask) * instruction.size
    machine.event_count += 1
