"""What threads do together: barriers, syncwarps, shuffles, votes and fences."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import divergence, stopping, taint
from labkit.simt.engine.bits import count_ones, lowest
from labkit.simt.engine.codes import ALL_LANES, NOWHERE, FaultCode, Mode, Op, Stall
from labkit.simt.engine.lanes import register, row_of
from labkit.simt.engine.rows import Row, fill, gather, lane_numbers, load, repeated, store, where
from labkit.simt.engine.state import BLOCK, INSTRUCTION, SCOREBOARD, SM, WARP, Block, Instruction, Machine, Stats, Warp
from labkit.simt.engine.stopping import note


@native
def arrive(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    """At a barrier."""
    block = record(BLOCK, warp.block, 0)
    if block.ended_thread != NOWHERE:
        note(machine, warp, FaultCode.BARRIER_SKIPPED, warp.mask, block.ended_thread, 0)
    elif block.barrier_pc != NOWHERE and block.barrier_pc != warp.pc:
        note(machine, warp, FaultCode.BARRIERS_DIFFER, warp.mask, block.barrier_thread, block.barrier_pc)
    block.barrier_pc, block.barrier_thread = warp.pc, warp.number * WARP_SIZE + lowest(warp.mask)
    block.barrier_lanes = warp.mask
    if divergence.assemble(warp, ALL_LANES & ~warp.excused):
        warp.excused = 0
        warp.is_at_barrier = True
        block.arrived_warps += 1
        block.arrived_threads += count_ones(warp.mask)
        if instruction.mode != Mode.PLAIN:
            block.votes += count_ones((row_of(machine, warp, instruction.a) != 0) & warp.mask)


@native
def release(machine: Machine, block: Block, now: float) -> None:
    """Let every warp at the barrier pass it."""
    taint.report(machine, block)
    device, mode = machine.device, record(INSTRUCTION, machine.kernel.code, block.barrier_pc).mode
    passing = now + device.barrier_latency + block.arrived_warps * device.barrier_warp_cycles
    for index in range(machine.grid.warps_per_block):
        warp = record(WARP, block.warps, index)
        if warp.is_at_barrier:
            instruction, votes = record(INSTRUCTION, machine.kernel.code, warp.pc), block.votes
            if instruction.result:
                if instruction.mode != Mode.COUNT:
                    votes = int(votes == block.arrived_threads if instruction.mode == Mode.AND else votes > 0)
                fill(warp.registers + instruction.result, warp.mask, repeated(votes))
            warp.pc += 1
            divergence.hold(warp, passing, Stall.BARRIER)
    block.epoch += 1
    block.barrier_epoch, block.barrier_pc = block.epoch, NOWHERE
    block.shared_epoch = block.shared_epoch if mode == Mode.GLOBAL else block.epoch
    block.global_epoch = block.global_epoch if mode == Mode.SHARED else block.epoch
    block.arrived_warps = block.arrived_threads = block.votes = 0


@native
def end_lanes(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    """A thread that runs to the kernel's end has skipped any barrier that others reach after that."""
    block = record(BLOCK, warp.block, 0)
    if instruction.op == Op.EXIT:
        block.ended_thread = warp.number * WARP_SIZE + lowest(warp.mask)
        if block.barrier_pc != NOWHERE:
            fault = stopping.room_for(machine, FaultCode.BARRIER_SKIPPED, block.barrier_pc)
            stopping.describe(fault, warp, FaultCode.BARRIER_SKIPPED, block.barrier_lanes, block.ended_thread, 0)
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
    fill(warp.synced, lanes, repeated(block.epoch))


@inlined
def _source_lanes(mode: int, given: Row) -> Row:
    own = lane_numbers()
    if mode == Mode.INDEX or mode == Mode.XOR:
        return given if mode == Mode.INDEX else own ^ given
    sources = own - given if mode == Mode.UP else own + given
    return where((sources >= 0) & (sources < WARP_SIZE), sources, own)


@inlined
def _verdict(mode: int, voters: int, ayes: int) -> int:
    if mode == Mode.BALLOT:
        return int(np.int32(ayes))
    return int(
        (ayes == voters and mode != Mode.ANY) or (ayes != 0 if mode == Mode.ANY else mode == Mode.EQ and not ayes)
    )


@inlined
def _permute(machine: Machine, source: Address, target: Address, lanes: int, served: int) -> None:
    gather(machine.access.values, source, machine.access.granules, 8, False)
    fill(target, lanes, where(served, load(machine.access.values), repeated(0)))


@native
def _shuffle(machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, now: float) -> None:
    sources = _source_lanes(instruction.mode, row_of(machine, warp, instruction.c) & (WARP_SIZE - 1))
    served = ((row_of(machine, warp, instruction.a) & warp.mask) >> sources & 1) != 0
    if warp.mask & ~served:
        note(machine, warp, FaultCode.ABSENT_LANE, warp.mask & ~served, 0, 0)
    store(machine.access.granules, sources << 3)
    _permute(machine, register(machine, warp, instruction.b), warp.registers + instruction.result, warp.mask, served)
    if warp.is_tainted:
        _permute(machine, warp.origins + max(instruction.b, 0), warp.origins + instruction.result, warp.mask, served)
    sm, pending = record(SM, warp.sm, 0), record(SCOREBOARD, warp.scoreboard, instruction.sets)
    sm.memory_free = max(sm.memory_free, now) + instruction.busy_cycles
    stats.shared_cycles += instruction.busy_cycles
    pending.time, pending.stall = max(pending.time, sm.memory_free + machine.device.shared_latency), Stall.SHARED_MEMORY


@native
def exchange(machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, now: float) -> None:
    """A syncwarp, a shuffle or a vote. Each lane's a is the mask of the lanes that must take part."""
    masks, wanted, left = pointer(np.int64, register(machine, warp, instruction.a)), 0, warp.mask
    unnamed = warp.mask & ((row_of(machine, warp, instruction.a) >> lane_numbers() & 1) == 0)
    if unnamed:
        note(machine, warp, FaultCode.LANE_NOT_NAMED, unnamed & -unnamed, masks[lowest(unnamed)], 0)
    while left:
        wanted |= masks[lowest(left)]
        left &= row_of(machine, warp, instruction.a) != masks[lowest(left)]
    if machine.fault.code or not divergence.assemble(warp, wanted):
        return
    if instruction.op == Op.SYNC_WARP:
        note_syncwarp(warp, warp.mask)
    elif instruction.op == Op.SHUFFLE:
        _shuffle(machine, warp, instruction, stats, now)
    else:
        ayes, left = row_of(machine, warp, instruction.b) != 0, warp.mask
        while left:
            voters = masks[lowest(left)]
            alike = left & (row_of(machine, warp, instruction.a) == voters)
            verdict = _verdict(instruction.mode, voters & warp.mask, ayes & voters & warp.mask)
            fill(warp.registers + instruction.result, alike, repeated(verdict))
            left ^= alike
    warp.pc += 1
