"""The work-group scheduler, and the clock that all SMs share."""

from __future__ import annotations

from labkit.runtime.native.functions import fill_bytes, inlined, native, record
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import issue
from labkit.simt.engine.state import (
    BLOCK,
    BLOCK_SPAN,
    NEVER,
    NOWHERE,
    REGISTER_BYTES,
    SCOREBOARD,
    SM,
    TRACE_WINDOW,
    WARP,
    WARP_SLOT,
    Block,
    Machine,
    Problem,
    Sm,
    Stall,
    Status,
)
from labkit.simt.engine.stopping import fail, has_failed

_SCOREBOARD_BYTES, _WINDOW_BYTES = SCOREBOARD.itemsize, TRACE_WINDOW.itemsize


@native
def _start_warp(machine: Machine, sm: Sm, block: Block, index: int) -> None:
    warp = record(WARP, block.warps, index)
    warp.number = block.number * machine.grid.warps_per_block + index
    warp.live = warp.mask = (1 << min(machine.grid.threads_per_block - index * WARP_SIZE, WARP_SIZE)) - 1
    warp.pc = warp.depth = warp.steps = warp.splits = warp.window = 0
    warp.reconvergence = warp.fetch_line = NOWHERE
    warp.since = warp.not_before = block.started
    warp.stall = Stall.FETCH
    record(WARP_SLOT, warp.slot, 0).age = warp.number
    fill_bytes(warp.scoreboard, 0, machine.kernel.scoreboard_size * _SCOREBOARD_BYTES)
    fill_bytes(warp.local, 0, 2 * WARP_SIZE * machine.kernel.local_bytes)
    fill_bytes(warp.synced, 0, REGISTER_BYTES if warp.synced else 0)
    for number in range(machine.log.window_count):
        window = record(TRACE_WINDOW, machine.log.windows, number)
        if window.warp == warp.number:
            warp.window, window.sm = machine.log.windows + number * _WINDOW_BYTES, sm.number
    issue.prepare(machine, warp, block.started)


@native
def _start_block(machine: Machine, sm: Sm, block: Block) -> None:
    device = machine.device
    dispatched = max(machine.grid.dispatch_time, block.free_at)
    machine.grid.dispatch_time += device.dispatch_cycles
    block.number = machine.grid.next_block
    block.started = max(dispatched + device.block_start_cycles, machine.clock.now)
    machine.grid.next_block += 1
    block.first_thread = block.number * machine.grid.warps_per_block * WARP_SIZE
    block.end_thread = block.first_thread + machine.grid.warps_per_block * WARP_SIZE
    block.epoch = block.barrier_epoch = 1
    block.barrier_pc = block.ended_thread = NOWHERE
    block.live_warps, block.has_used_atomics = machine.grid.warps_per_block, False
    fill_bytes(block.shadow, 0, machine.kernel.shared_shadow_bytes)
    if not sm.resident:
        sm.idle_cycles += max(block.started - sm.occupied_until, 0.0)
    sm.resident += 1
    if block.number < machine.log.placement_room:
        placement = record(BLOCK_SPAN, machine.log.placements, block.number)
        placement.sm, placement.start = sm.number, block.started
    for index in range(machine.grid.warps_per_block):
        _start_warp(machine, sm, block, index)
    issue.choose_all(machine, sm)


@inlined
def _dispatch(machine: Machine) -> None:
    """Deal blocks round the SMs that have room, as fast as the dispatcher can."""
    machine.grid.dispatch_time = max(machine.grid.dispatch_time, machine.clock.now - machine.clock.quantum)
    full = 0
    while full < machine.sm_count and machine.grid.next_block < machine.grid.block_count:
        if machine.grid.dispatch_time >= machine.clock.now + machine.clock.quantum:
            return
        sm = record(SM, machine.sms, machine.grid.next_sm)
        machine.grid.next_sm = machine.grid.next_sm + 1 if machine.grid.next_sm + 1 < machine.sm_count else 0
        full += 1
        if sm.resident < machine.grid.blocks_per_sm:
            full = slot = 0
            while record(BLOCK, sm.blocks, slot).live_warps:
                slot += 1
            _start_block(machine, sm, record(BLOCK, sm.blocks, slot))


@native
def advance(machine: Machine) -> int:
    """Run until the launch ends, faults or is due for a pause."""
    while machine.clock.instructions + machine.clock.checks < machine.clock.pause_at:
        _dispatch(machine)
        soonest, has_room = NEVER, False
        for step in range(machine.sm_count):
            # The SM that goes first has the pick of the shared queues, so they take turns at it.
            sm = record(SM, machine.sms, (machine.clock.turn + step) % machine.sm_count)
            if sm.next_time < machine.clock.now + machine.clock.quantum:
                issue.run_until(machine, sm, machine.clock.now + machine.clock.quantum)
            soonest, has_room = min(soonest, sm.next_time), has_room or sm.resident < machine.grid.blocks_per_sm
        machine.clock.turn += 1
        if machine.clock.instructions + machine.clock.checks > machine.clock.instruction_limit:
            warp = record(WARP, machine.last_warp, 0)
            fail(machine, warp, Problem.STEPS, warp.mask or 1, 0, 0)
        if has_failed(machine):
            return Status.FAULTED
        if has_room and machine.grid.next_block < machine.grid.block_count:
            soonest = machine.clock.now
        if soonest == NEVER:
            return Status.FINISHED
        machine.clock.now = max(soonest, machine.clock.now + machine.clock.quantum)
    return Status.PAUSED
