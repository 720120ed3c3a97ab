"""An SM at work: its warp schedulers, each warp's scoreboard, and the reasons for stalls."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.simt.engine import collectives, divergence, execute, hierarchy, tracing
from labkit.simt.engine.bits import count_ones
from labkit.simt.engine.state import (
    BLOCK,
    BLOCK_SPAN,
    INSTRUCTION,
    NEVER,
    NOWHERE,
    SCHEDULER,
    SCOREBOARD,
    SM,
    STALL_COUNT,
    STATS,
    WARP,
    WARP_SLOT,
    Block,
    Instruction,
    Machine,
    Op,
    Policy,
    Scheduler,
    Sm,
    Stall,
    Unit,
    Warp,
)
from labkit.simt.engine.stopping import has_failed


@inlined
def _await(warp: Warp, entry: int) -> None:
    pending = record(SCOREBOARD, warp.scoreboard, entry)
    divergence.hold(warp, pending.time, pending.stall)


@native
def _fetch(machine: Machine, warp: Warp, line: int) -> None:
    device, sm = machine.device, record(SM, record(BLOCK, warp.block, 0).sm, 0)
    entry = hierarchy.look_up(
        machine, sm.instruction_cache, machine.caches.instruction_sets, int(device.instruction_ways), line
    )
    if entry.tag != line + 1:
        hierarchy.claim(entry, line)
        entry.ready = warp.not_before + device.fetch_latency
    warp.fetch_line = line
    divergence.hold(warp, entry.ready, Stall.FETCH)


@native
def prepare(machine: Machine, warp: Warp, now: float) -> None:
    """Bring a warp to its next real instruction, running the checks on the way, and say when that can issue."""
    slot = record(WARP_SLOT, warp.slot, 0)
    slot.ready = NEVER
    while not has_failed(machine):
        if warp.mask == 0 or warp.pc == warp.reconvergence:
            divergence.pop(machine, warp, now)
            if warp.released:
                collectives.note_syncwarp(warp, warp.released)
                warp.released = 0
            if warp.mask == 0:
                return
        instruction = record(INSTRUCTION, machine.kernel.code, warp.pc)
        if not instruction.is_check:
            if instruction.fetch_line != warp.fetch_line:
                _fetch(machine, warp, instruction.fetch_line)
            _await(warp, instruction.awaits_a)
            _await(warp, instruction.awaits_b)
            _await(warp, instruction.awaits_c)
            _await(warp, instruction.awaits_d)
            slot.ready, slot.unit = warp.not_before, instruction.unit
            return
        machine.clock.checks += 1
        execute.run(machine, warp, instruction, record(STATS, machine.kernel.stats, warp.pc), now)


@inlined
def _rank(machine: Machine, scheduler: Scheduler, index: int) -> int:
    """Of the warps that are ready together, the lowest rank issues."""
    slot = record(WARP_SLOT, scheduler.slots, index)
    if machine.policy == Policy.GREEDY_THEN_OLDEST:
        return -1 if index == scheduler.last else slot.age
    turn = index - scheduler.last - 1 + (scheduler.slot_count if index <= scheduler.last else 0)
    if machine.policy == Policy.ROUND_ROBIN:
        return turn
    groups_on = slot.group - record(WARP_SLOT, scheduler.slots, scheduler.last).group
    return (groups_on + (scheduler.group_count if groups_on < 0 else 0)) * scheduler.slot_count + turn


@native
def choose(machine: Machine, sm: Sm, scheduler: Scheduler) -> None:
    """Find the warp that this scheduler will issue next, and when."""
    units = pointer(np.float64, scheduler.units)
    units[Unit.MEMORY.value] = sm.memory_free - machine.device.memory_queue_cycles
    slots, clock, greedy = scheduler.slots, scheduler.clock, record(WARP_SLOT, scheduler.slots, scheduler.last)
    if machine.policy == Policy.GREEDY_THEN_OLDEST and max(greedy.ready, units[greedy.unit]) <= clock:
        scheduler.next_time, scheduler.choice = clock, scheduler.last
        return
    soonest, best, choice = NEVER, 1 << 62, 0
    for index in range(scheduler.slot_count):
        slot = record(WARP_SLOT, slots, index)
        time, rank = max(slot.ready, units[slot.unit], clock), _rank(machine, scheduler, index)
        # With no short circuit, the host need not guess at a branch that it cannot predict.
        wins = (time < soonest) | ((time == soonest) & (rank < best))
        soonest, best, choice = min(time, soonest), rank if wins else best, index if wins else choice
    scheduler.next_time, scheduler.choice = soonest, choice


@native
def choose_all(machine: Machine, sm: Sm) -> None:
    sm.next_time = NEVER
    for index in range(machine.scheduler_count):
        scheduler = record(SCHEDULER, sm.schedulers, index)
        choose(machine, sm, scheduler)
        sm.next_time = min(sm.next_time, scheduler.next_time)


@inlined
def _count_stalls(machine: Machine, scheduler: Scheduler, warp: Warp, instruction: Instruction, now: float) -> int:
    """Share the wait for this instruction among its reasons, and give the main one."""
    stalls = pointer(np.float64, machine.kernel.stalls + 8 * STALL_COUNT * warp.pc)
    held = warp.not_before - warp.since
    blocked = max(pointer(np.float64, scheduler.units)[instruction.unit] - warp.not_before, 0.0)
    passed_over = now - warp.not_before - blocked
    unit = Stall.MEMORY_QUEUE.value if instruction.unit == Unit.MEMORY else Stall.BUSY_UNIT.value
    stalls[warp.stall] += held
    stalls[unit] += blocked
    stalls[Stall.NOT_SELECTED.value] += passed_over
    if now <= warp.since:
        return NOWHERE
    if held >= max(blocked, passed_over):
        return warp.stall
    return unit if blocked >= passed_over else Stall.NOT_SELECTED.value


@inlined
def _occupy(scheduler: Scheduler, warp: Warp, instruction: Instruction, now: float) -> None:
    units, done = pointer(np.float64, scheduler.units), now + instruction.latency
    scheduler.clock = now + instruction.issue_cycles
    units[instruction.unit] = now + instruction.busy_cycles
    if instruction.special_cycles:
        start = max(units[Unit.SPECIAL.value], now)
        units[Unit.SPECIAL.value], done = start + instruction.special_cycles, done + start - now
    warp.not_before = scheduler.clock
    pending = record(SCOREBOARD, warp.scoreboard, instruction.sets)
    if instruction.op == Op.BRANCH or instruction.op == Op.JUMP:
        divergence.hold(warp, done, Stall.BRANCH)
    elif instruction.sets and done > pending.time:
        pending.time, pending.stall = done, Stall.ARITHMETIC


@native
def _retire_warp(machine: Machine, sm: Sm, block: Block, warp: Warp, now: float) -> None:
    sm.warp_cycles += now - block.started
    if warp.splits > machine.log.most_splits:
        machine.log.most_splits, machine.log.most_split_warp = warp.splits, warp.number
    block.live_warps -= 1
    if block.live_warps:
        return
    collectives.report_unwritten_read(machine, block)
    sm.resident -= 1
    sm.occupied_until = now
    block.free_at = now
    machine.clock.finish_time = max(machine.clock.finish_time, now)
    if block.number < machine.log.placement_room:
        record(BLOCK_SPAN, machine.log.placements, block.number).end = now


@native
def _issue(machine: Machine, sm: Sm, scheduler: Scheduler) -> None:
    now, slot = scheduler.next_time, record(WARP_SLOT, scheduler.slots, scheduler.choice)
    warp = record(WARP, slot.warp, 0)
    pc, mask = warp.pc, warp.mask
    instruction, stats = record(INSTRUCTION, machine.kernel.code, pc), record(STATS, machine.kernel.stats, pc)
    stall = _count_stalls(machine, scheduler, warp, instruction, now)
    stats.warp_instructions += 1
    stats.thread_instructions += count_ones(mask)
    machine.clock.instructions += 1
    scheduler.last = scheduler.choice
    _occupy(scheduler, warp, instruction, now)
    if warp.window:
        machine.access.buffer = NOWHERE
        tracing.before(warp, now, stall)
    execute.run(machine, warp, instruction, stats, now)
    if warp.window:
        tracing.after(machine, warp, instruction)
    if sm.number == 0:
        tracing.add_event(machine, warp, instruction, pc, mask, now, stall)
    warp.steps += 1
    warp.since = scheduler.clock
    machine.last_warp = slot.warp
    slot.ready = NEVER
    if not warp.is_at_barrier:
        prepare(machine, warp, now)
    if slot.ready == NEVER and not has_failed(machine):
        _settle_block(machine, sm, warp, scheduler.clock)
    choose(machine, sm, scheduler)


@native
def _settle_block(machine: Machine, sm: Sm, warp: Warp, now: float) -> None:
    """This warp has ended or reached a barrier, so it may be the last that the others were waiting for."""
    block = record(BLOCK, warp.block, 0)
    if not warp.live:
        _retire_warp(machine, sm, block, warp, now)
    if block.live_warps and block.arrived_warps == block.live_warps:
        collectives.release(machine, block, now)
        for index in range(machine.grid.warps_per_block):
            waiting = record(WARP, block.warps, index)
            if waiting.is_at_barrier:
                waiting.is_at_barrier = False
                prepare(machine, waiting, now)
        choose_all(machine, sm)


@native
def run_until(machine: Machine, sm: Sm, end: float) -> None:
    queue_cycles = machine.device.memory_queue_cycles
    while not has_failed(machine):
        scheduler = record(SCHEDULER, sm.schedulers, 0)
        for index in range(1, machine.scheduler_count):
            other = record(SCHEDULER, sm.schedulers, index)
            if other.next_time < scheduler.next_time:
                scheduler = other
        sm.next_time = scheduler.next_time
        if scheduler.next_time >= end:
            return
        wants_memory = record(WARP_SLOT, scheduler.slots, scheduler.choice).unit == Unit.MEMORY
        if wants_memory and sm.memory_free - queue_cycles > scheduler.next_time:
            scheduler.clock = scheduler.next_time  # Another scheduler has filled the queue since this one chose.
            choose(machine, sm, scheduler)
        else:
            _issue(machine, sm, scheduler)
