"""The work-group scheduler, and the clock that all SMs share."""

from __future__ import annotations

from labkit.runtime.native.functions import fill_bytes, inlined, native, record
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import issue, scheduling
from labkit.simt.engine.codes import NEVER, NOWHERE, REGISTER_BYTES, FaultCode, Stall, Status
from labkit.simt.engine.state import (
    BLOCK,
    BLOCK_SPAN,
    COPIES_BYTES,
    INSTRUCTION_BYTES,
    SCOREBOARD,
    SM,
    TRACE_WINDOW,
    WARP,
    Block,
    Machine,
    Sm,
)
from labkit.simt.engine.stopping import note

_SCOREBOARD_BYTES, _WINDOW_BYTES = SCOREBOARD.itemsize, TRACE_WINDOW.itemsize


@native
def _start_warp(machine: Machine, sm: Sm, block: Block, index: int) -> None:
    warp = record(WARP, block.warps, index)
    warp.number = block.number * machine.grid.warps_per_block + index
    warp.live = warp.mask = (1 << min(machine.grid.threads_per_block - index * WARP_SIZE, WARP_SIZE)) - 1
    warp.pc = warp.turns = warp.depth = warp.splits = warp.window = warp.idle_polls = 0
    warp.is_tainted = False
    warp.reconvergence = warp.fetch_line = NOWHERE
    warp.since = warp.not_before = block.started
    warp.stall = Stall.FETCH
    scheduling.set_age(warp)
    fill_bytes(warp.scoreboard, 0, machine.kernel.scoreboard_size * _SCOREBOARD_BYTES)
    fill_bytes(warp.local, 0, 2 * WARP_SIZE * machine.kernel.local_bytes)
    fill_bytes(warp.synced, 0, REGISTER_BYTES if warp.synced else 0)
    fill_bytes(warp.copies, 0, COPIES_BYTES if warp.copies else 0)
    for number in range(machine.log.window_count):
        window = record(TRACE_WINDOW, machine.log.windows, number)
        if window.warp == warp.number:
            warp.window, window.sm = machine.log.windows + number * _WINDOW_BYTES, sm.number
    warp.is_traced = warp.window != 0 or (sm.number == 0 and machine.log.event_count < machine.log.event_room)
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
    block.epoch = block.barrier_epoch = block.shared_epoch = block.global_epoch = 1
    block.barrier_pc = block.ended_thread = NOWHERE
    block.is_tainted = False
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
    scheduling.choose_all(machine, sm)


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
def _release_grid(machine: Machine) -> float:
    """Let all blocks pass a barrier of the grid, and say when."""
    grid = machine.grid
    if grid.arrived_blocks < grid.block_count:
        warp = record(WARP, grid.arrived_warp, 0)
        note(machine, warp, FaultCode.GRID_SKIPPED, warp.live, grid.block_count - grid.arrived_blocks, 0)
        return NEVER
    blocks, slots = record(SM, machine.sms, 0).blocks, machine.sm_count * grid.blocks_per_sm
    grid.arrived_blocks, time = 0, grid.arrival_time + machine.device.grid_barrier_latency
    for slot in range(slots):
        grid.epoch = max(grid.epoch, record(BLOCK, blocks, slot).epoch + 1)
    for slot in range(slots):
        block = record(BLOCK, blocks, slot)
        if block.live_warps:
            block.epoch = grid.epoch - 1
            issue.release(machine, record(SM, block.sm, 0), block, time)
    return time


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
            warp.pc = (warp.instruction - machine.kernel.code) // INSTRUCTION_BYTES
            note(machine, warp, FaultCode.STEPS, warp.mask or 1, 0, 0)
        if has_room and machine.grid.next_block < machine.grid.block_count:
            soonest = machine.clock.now
        if soonest == NEVER and machine.grid.arrived_blocks:
            soonest = _release_grid(machine)
        if machine.fault.code:
            return Status.FAULTED
        if soonest == NEVER:
            return Status.FINISHED
        machine.clock.now = max(soonest, machine.clock.now + machine.clock.quantum)
    return Status.PAUSED
