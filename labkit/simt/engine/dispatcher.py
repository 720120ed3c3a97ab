"""The work-group scheduler, and the clock that all SMs share."""

from __future__ import annotations

from labkit.runtime.native.functions import fill_bytes, inlined, native, record
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import issue
from labkit.simt.engine.state import (
    BLOCK,
    DEVICE,
    NEVER,
    NOWHERE,
    PENDING,
    PLACEMENT,
    REGISTER_BYTES,
    SEAT,
    SM,
    TRACE_WINDOW,
    WARP,
    Block,
    Machine,
    Outcome,
    Problem,
    Sm,
    Stall,
)
from labkit.simt.engine.stopping import fail, has_failed

_PENDING_BYTES, _WINDOW_BYTES = PENDING.itemsize, TRACE_WINDOW.itemsize


@native
def _start_warp(machine: Machine, sm: Sm, block: Block, index: int) -> None:
    warp = record(WARP, block.warps, index)
    warp.number = block.number * machine.warps_per_block + index
    warp.live = warp.mask = (1 << min(machine.threads_per_block - index * WARP_SIZE, WARP_SIZE)) - 1
    warp.pc = warp.depth = warp.steps = warp.splits = warp.window = 0
    warp.meeting = warp.fetch_line = NOWHERE
    warp.since = warp.not_before = block.started
    warp.stall = Stall.FETCH
    record(SEAT, warp.seat, 0).age = warp.number
    fill_bytes(warp.scoreboard, 0, machine.scoreboard_size * _PENDING_BYTES)
    fill_bytes(warp.local, 0, 2 * WARP_SIZE * machine.local_bytes)
    fill_bytes(warp.synced, 0, REGISTER_BYTES if warp.synced else 0)
    for number in range(machine.window_count):
        window = record(TRACE_WINDOW, machine.windows, number)
        if window.warp == warp.number:
            warp.window, window.sm = machine.windows + number * _WINDOW_BYTES, sm.number
    issue.prepare(machine, warp, block.started)


@native
def _start_block(machine: Machine, sm: Sm, block: Block) -> None:
    device = record(DEVICE, machine.device, 0)
    dispatched = max(machine.dispatch_time, block.free_at)
    machine.dispatch_time += device.dispatch_cycles
    block.number, block.started = machine.next_block, max(dispatched + device.block_start_cycles, machine.now)
    machine.next_block += 1
    block.first_thread = block.number * machine.warps_per_block * WARP_SIZE
    block.end_thread = block.first_thread + machine.warps_per_block * WARP_SIZE
    block.stamp = block.barrier_stamp = 1
    block.barrier_pc = block.ended_thread = NOWHERE
    block.live_warps, block.has_used_atomics = machine.warps_per_block, False
    fill_bytes(block.history, 0, machine.shared_history_bytes)
    if not sm.resident:
        sm.idle_cycles += max(block.started - sm.occupied_until, 0.0)
    sm.resident += 1
    if block.number < machine.placement_room:
        placement = record(PLACEMENT, machine.placements, block.number)
        placement.sm, placement.start = sm.number, block.started
    for index in range(machine.warps_per_block):
        _start_warp(machine, sm, block, index)
    issue.choose_all(machine, sm)


@inlined
def _dispatch(machine: Machine) -> None:
    """Deal blocks round the SMs that have room, as fast as the dispatcher can."""
    machine.dispatch_time = max(machine.dispatch_time, machine.now - machine.window)
    full = 0
    while full < machine.sm_count and machine.next_block < machine.block_count:
        if machine.dispatch_time >= machine.now + machine.window:
            return
        sm = record(SM, machine.sms, machine.next_sm)
        machine.next_sm = machine.next_sm + 1 if machine.next_sm + 1 < machine.sm_count else 0
        full += 1
        if sm.resident < machine.blocks_per_sm:
            full = slot = 0
            while record(BLOCK, sm.blocks, slot).live_warps:
                slot += 1
            _start_block(machine, sm, record(BLOCK, sm.blocks, slot))


@native
def advance(machine: Machine) -> int:
    """Run until the launch ends, faults or is due for a pause."""
    while machine.instructions + machine.checks < machine.pause_at:
        _dispatch(machine)
        soonest, has_room = NEVER, False
        for step in range(machine.sm_count):
            # The SM that goes first has the pick of the shared queues, so they take turns at it.
            sm = record(SM, machine.sms, (machine.turn + step) % machine.sm_count)
            if sm.next_time < machine.now + machine.window:
                issue.run_until(machine, sm, machine.now + machine.window)
            soonest, has_room = min(soonest, sm.next_time), has_room or sm.resident < machine.blocks_per_sm
        machine.turn += 1
        if machine.instructions + machine.checks > machine.instruction_limit:
            warp = record(WARP, machine.last_warp, 0)
            fail(machine, warp, Problem.STEPS, warp.mask or 1, 0, 0)
        if has_failed(machine):
            return Outcome.FAULTED
        if has_room and machine.next_block < machine.block_count:
            soonest = machine.now
        if soonest == NEVER:
            return Outcome.FINISHED
        machine.now = max(soonest, machine.now + machine.window)
    return Outcome.PAUSED
