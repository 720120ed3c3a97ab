"""What threads do together: barriers, syncwarps, shuffles, votes and fences."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import copy_bytes, inlined, native, pointer, record
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import divergence
from labkit.simt.engine.bits import count_ones, lowest
from labkit.simt.engine.lanes import fill, register, where_true
from labkit.simt.engine.state import (
    ALL_LANES,
    BLOCK,
    FAULT,
    INSTRUCTION,
    NOWHERE,
    REGISTER_BYTES,
    SCOREBOARD,
    SM,
    WARP,
    Block,
    Instruction,
    Machine,
    Mode,
    Op,
    Problem,
    Stall,
    Stats,
    Warp,
)
from labkit.simt.engine.stopping import fail, has_failed

_FAULT_BYTES = FAULT.itemsize


@native
def report_unwritten_read(machine: Machine, block: Block) -> None:
    """No write of this block can race with the read any more, so the read itself is the fault."""
    if record(FAULT, block.unwritten_read, 0).problem != Problem.NONE:
        copy_bytes(machine.fault, block.unwritten_read, _FAULT_BYTES)


@native
def arrive(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    """At a barrier."""
    block = record(BLOCK, warp.block, 0)
    if block.ended_thread != NOWHERE:
        fail(machine, warp, Problem.BARRIER_SKIPPED, warp.mask, block.ended_thread, 0)
    elif block.barrier_pc != NOWHERE and block.barrier_pc != warp.pc:
        fail(machine, warp, Problem.BARRIERS_DIFFER, warp.mask, block.barrier_thread, block.barrier_pc)
    block.barrier_pc, block.barrier_thread = warp.pc, warp.number * WARP_SIZE + lowest(warp.mask)
    block.barrier_lanes = warp.mask
    if divergence.gather(warp, ALL_LANES):
        warp.is_at_barrier = True
        block.arrived_warps += 1
        block.arrived_threads += count_ones(warp.mask)
        block.votes += count_ones(where_true(register(machine, warp, instruction.a)) & warp.mask)


@native
def release(machine: Machine, block: Block, now: float) -> None:
    """Let every warp at the barrier pass it."""
    report_unwritten_read(machine, block)
    instruction, votes = record(INSTRUCTION, machine.kernel.code, block.barrier_pc), block.votes
    if instruction.mode != Mode.COUNT:
        votes = int(votes == block.arrived_threads if instruction.mode == Mode.AND else votes > 0)
    device = machine.device
    passing = now + device.barrier_latency + block.arrived_warps * device.barrier_warp_cycles
    for index in range(machine.grid.warps_per_block):
        warp = record(WARP, block.warps, index)
        if warp.is_at_barrier:
            if instruction.mode != Mode.PLAIN:
                fill(warp.registers + instruction.result, warp.mask, votes)
            warp.pc += 1
            divergence.hold(warp, passing, Stall.BARRIER)
    block.epoch += 1
    block.barrier_epoch, block.barrier_pc = block.epoch, NOWHERE
    block.arrived_warps = block.arrived_threads = block.votes = 0


@native
def end_lanes(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    """A thread that runs to the kernel's end has skipped any barrier that others reach after that."""
    block = record(BLOCK, warp.block, 0)
    if instruction.op == Op.EXIT:
        block.ended_thread = warp.number * WARP_SIZE + lowest(warp.mask)
        if block.barrier_pc != NOWHERE and not has_failed(machine):
            fail(machine, warp, Problem.BARRIER_SKIPPED, block.barrier_lanes, block.ended_thread, 0)
            fault = record(FAULT, machine.fault, 0)
            fault.pc, fault.thread = block.barrier_pc, block.barrier_thread
    warp.live &= ~warp.mask
    divergence.remove(warp)


@native
def fence(machine: Machine, warp: Warp) -> None:
    block = record(BLOCK, warp.block, 0)
    block.epoch += 1
    pointer(np.int64, machine.kernel.fences)[block.number] = block.epoch


@native
def note_syncwarp(warp: Warp, lanes: int) -> None:
    block = record(BLOCK, warp.block, 0)
    block.epoch += 1
    fill(warp.synced, lanes, block.epoch)


@inlined
def _source_lane(mode: int, lane: int, given: int) -> int:
    given &= WARP_SIZE - 1
    if mode == Mode.INDEX or mode == Mode.XOR:
        return given if mode == Mode.INDEX else lane ^ given
    source = lane - given if mode == Mode.UP else lane + given
    return source if 0 <= source < WARP_SIZE else lane


@inlined
def _verdict(mode: int, voters: int, ayes: int) -> int:
    if mode == Mode.BALLOT:
        return int(np.int32(ayes))
    return int(
        (ayes == voters and mode != Mode.ANY) or (ayes != 0 if mode == Mode.ANY else mode == Mode.EQ and not ayes)
    )


@native
def exchange(machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, now: float) -> None:
    """A syncwarp, a shuffle or a vote. Each lane's a is the mask of the lanes that must take part."""
    masks, wanted = pointer(np.int64, register(machine, warp, instruction.a)), 0
    for lane in range(WARP_SIZE):
        if warp.mask >> lane & 1:
            wanted |= masks[lane]
            if not masks[lane] >> lane & 1:
                fail(machine, warp, Problem.LANE_NOT_NAMED, 1 << lane, masks[lane], 0)
    if has_failed(machine) or not divergence.gather(warp, wanted):
        return
    warp.pc += 1
    if instruction.op == Op.SYNC_WARP:
        note_syncwarp(warp, warp.mask)
        return
    copy_bytes(machine.access.offsets, register(machine, warp, instruction.b), REGISTER_BYTES)
    values, ayes = pointer(np.int64, machine.access.offsets), where_true(machine.access.offsets)
    given = pointer(np.int64, register(machine, warp, instruction.c))
    results = pointer(np.int64, warp.registers + instruction.result)
    for lane in range(WARP_SIZE):
        if warp.mask >> lane & 1:
            present = masks[lane] & warp.mask
            if instruction.op == Op.VOTE:
                results[lane] = _verdict(instruction.mode, present, ayes & present)
            else:
                source = _source_lane(instruction.mode, lane, given[lane])
                results[lane] = values[source] if present >> source & 1 else 0
                stats.warnings += 1 - (present >> source & 1)
    if instruction.op == Op.SHUFFLE:
        sm = record(SM, record(BLOCK, warp.block, 0).sm, 0)
        pending = record(SCOREBOARD, warp.scoreboard, instruction.sets)
        sm.memory_free = max(sm.memory_free, now) + instruction.busy_cycles
        stats.shared_cycles += instruction.busy_cycles
        pending.time = max(pending.time, sm.memory_free + machine.device.shared_latency)
        pending.stall = Stall.SHARED_MEMORY
