"""An SM at work: issuing instructions, each warp's scoreboard, and the reasons for stalls."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.numbers import double_bits, double_from
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import (
    ahead,
    collectives,
    divergence,
    execute,
    hierarchy,
    lsu,
    memory,
    scheduling,
    taint,
    tensor,
    tracing,
)
from labkit.simt.engine.bits import later, pick, prefetch
from labkit.simt.engine.codes import HOST_LINE, NEVER, NOWHERE, REGISTER_BYTES, Mode, Op, Stall
from labkit.simt.engine.state import (
    BLOCK,
    BLOCK_SPAN,
    INSTRUCTION,
    PENDING,
    PENDING_BYTES,
    SCHEDULER,
    SCOREBOARD,
    SM,
    STATS,
    WARP,
    Block,
    Instruction,
    Machine,
    Scheduler,
    Sm,
    Warp,
)
from labkit.simt.isa import Unit

_WARP_BYTES = WARP.itemsize


@native
def _fetch(machine: Machine, warp: Warp, line: int) -> None:
    if line == warp.fetch_line:
        return
    sm, ways = record(SM, warp.sm, 0), int(machine.device.instruction_ways)
    entry = hierarchy.look_up(machine, sm.instruction_cache, machine.caches.instruction_sets, ways, line)
    if entry.tag != line + 1:
        hierarchy.claim(entry, line)
        entry.ready = warp.not_before + machine.device.fetch_latency
    if machine.caches.holds_all_code:
        pointer(np.float64, sm.fetched)[line] = entry.ready
    warp.fetch_line = line
    divergence.hold(warp, entry.ready, Stall.FETCH)


@native
def _await_others(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    """The operands after the third."""
    divergence.await_register(warp, instruction.awaits_d)
    for index in range(instruction.target, instruction.target + tensor.OPERANDS * (instruction.op == Op.MMA)):
        operand = pointer(np.int64, machine.kernel.listed_operands)[index]
        divergence.await_register(warp, max(operand, 0) // REGISTER_BYTES)


@inlined
def _await_front(machine: Machine, warp: Warp, front: Address) -> None:
    """Hold the warp until its next instruction has been fetched and has its operands."""
    pending, warp.front = record(PENDING, front, 0), front
    warp.instruction = pending.instruction
    instruction = record(INSTRUCTION, warp.instruction, 0)
    if pending.turns:
        divergence.pay_for(machine, warp, pending.turns)
    if pointer(np.float64, record(SM, warp.sm, 0).fetched)[instruction.fetch_line] > warp.not_before:
        _fetch(machine, warp, instruction.fetch_line)
    time, latest = double_bits(warp.not_before), 0
    record(SCOREBOARD, warp.scoreboard, 0).stall = warp.stall  # It stands unless an operand comes later.
    for entry in (instruction.awaits_a, instruction.awaits_b, instruction.awaits_c):
        arrival = double_bits(record(SCOREBOARD, warp.scoreboard, entry).time)
        time, latest = max(arrival, time), pick(arrival > time, entry, latest)
    warp.not_before, warp.stall = double_from(time), record(SCOREBOARD, warp.scoreboard, latest).stall
    if instruction.awaits_d | (instruction.op == Op.MMA):
        _await_others(machine, warp, instruction)


@native
def prepare(machine: Machine, warp: Warp, now: float) -> None:
    if ahead.fill_queue(machine, warp, now):
        _await_front(machine, warp, warp.queue)
        scheduling.set_ready(record(SCHEDULER, warp.scheduler, 0), warp)


@inlined
def _count_stalls(machine: Machine, scheduler: Scheduler, warp: Warp, instruction: Instruction, now: float) -> int:
    """Share the wait for this instruction among its reasons, and give the main one."""
    stalls = pointer(np.float64, instruction.stalls)
    held = warp.not_before - warp.since
    blocked = later(pointer(np.float64, scheduler.units)[instruction.unit] - warp.not_before, 0.0)
    passed_over = now - warp.not_before - blocked
    unit = Stall.MEMORY_QUEUE.value if instruction.unit == Unit.MEMORY else Stall.BUSY_UNIT.value
    stalls[warp.stall] += held
    stalls[unit] += blocked
    stalls[Stall.NOT_SELECTED.value] += passed_over
    if not warp.is_traced or now <= warp.since:
        return NOWHERE
    if held >= max(blocked, passed_over):
        return warp.stall
    return unit if blocked >= passed_over else Stall.NOT_SELECTED.value


@inlined
def _occupy(scheduler: Scheduler, warp: Warp, instruction: Instruction, now: float) -> None:
    done = now + instruction.latency
    warp.not_before = scheduler.clock = now + instruction.issue_cycles
    if instruction.unit != Unit.MEMORY:  # That one is the SM's, and has a queue.
        scheduling.reserve(scheduler, instruction.unit, now + instruction.busy_cycles)
    if instruction.special_cycles:
        start = later(pointer(np.float64, scheduler.units)[Unit.SPECIAL.value], now)
        pointer(np.float64, scheduler.units)[Unit.SPECIAL.value] = start + instruction.special_cycles
        done = done + start - now
    if instruction.holds_warp:
        divergence.hold(warp, done, Stall.ARITHMETIC.value if instruction.sets else Stall.BRANCH.value)
    elif instruction.sets:
        pending = record(SCOREBOARD, warp.scoreboard, instruction.sets)
        pending.stall = pick(done > pending.time, Stall.ARITHMETIC.value, pending.stall)
        pending.time = later(done, pending.time)


@native
def _retire_warp(machine: Machine, sm: Sm, block: Block, warp: Warp, now: float) -> None:
    sm.warp_cycles += now - block.started
    if warp.splits > machine.log.most_splits:
        machine.log.most_splits, machine.log.most_split_warp = warp.splits, warp.number
    block.live_warps -= 1
    if block.live_warps:
        return
    taint.report(machine, block)
    sm.resident -= 1
    sm.occupied_until = block.free_at = now
    machine.clock.finish_time = max(machine.clock.finish_time, now)
    if block.number < machine.log.placement_room:
        record(BLOCK_SPAN, machine.log.placements, block.number).end = now


@native
def release(machine: Machine, sm: Sm, block: Block, now: float) -> None:
    """Let the block pass its barrier."""
    collectives.release(machine, block, now)
    size = machine.kernel.scoreboard_size * REGISTER_BYTES
    for index in range(machine.grid.warps_per_block):
        waiting = record(WARP, block.warps, index)
        if waiting.is_at_barrier:
            for at in range(size + REGISTER_BYTES, size + min(size, 16 * REGISTER_BYTES), HOST_LINE):
                prefetch(waiting.registers + at)  # The first registers of the warp that comes next.
            waiting.is_at_barrier = False
            prepare(machine, waiting, now)
    scheduling.choose_all(machine, sm)


@native
def _settle_block(machine: Machine, sm: Sm, warp: Warp, now: float) -> None:
    """This warp has ended or reached a barrier, so it may be the last that the others were waiting for."""
    block, grid = record(BLOCK, warp.block, 0), machine.grid
    if not warp.live:
        _retire_warp(machine, sm, block, warp, now)
    if not block.live_warps or block.arrived_warps < block.live_warps:
        return
    if record(INSTRUCTION, machine.kernel.code, block.barrier_pc).mode != Mode.GRID:
        release(machine, sm, block, now)
        return
    grid.arrived_blocks, grid.arrival_time = grid.arrived_blocks + 1, max(grid.arrival_time, now)
    grid.arrived_warp = block.warps + (block.barrier_thread - block.first_thread) // WARP_SIZE * _WARP_BYTES


@native
def _run_traced(machine: Machine, sm: Sm, warp: Warp, instruction: Instruction, now: float, stall: int) -> None:
    pc, mask, machine.access.buffer = warp.pc, warp.mask, NOWHERE
    if warp.window:
        tracing.before(warp, now, stall)
    execute.run(machine, warp, instruction, now)
    if warp.window:
        tracing.after(machine, warp, instruction)
    if sm.number == 0 and machine.log.event_count < machine.log.event_room:
        tracing.add_event(machine, warp, instruction, pc, mask, now, stall)
    else:
        warp.is_traced = warp.window != 0


@native
def _end_queue(machine: Machine, sm: Sm, scheduler: Scheduler, now: float, stall: int) -> bool:
    """The last instruction of the chosen warp's queue has issued. False if the warp has no other for now."""
    warp = record(WARP, scheduler.chosen_warp, 0)
    instruction = record(INSTRUCTION, warp.instruction, 0)
    if warp.is_traced:
        _run_traced(machine, sm, warp, instruction, now, stall)
    elif warp.is_due:
        execute.run(machine, warp, instruction, now)
    warp.since = scheduler.clock
    if not warp.is_at_barrier and ahead.fill_queue(machine, warp, now):
        return True
    if not machine.fault.code:
        _settle_block(machine, sm, warp, scheduler.clock)
    scheduling.choose(machine, sm, scheduler)
    return False


@inlined
def _issue(machine: Machine, sm: Sm, scheduler: Scheduler) -> None:
    now, machine.last_warp = scheduler.next_time, scheduler.chosen_warp
    warp = record(WARP, scheduler.chosen_warp, 0)
    instruction = record(INSTRUCTION, warp.instruction, 0)
    front, scheduler.chosen_ready = scheduler.chosen_front, NEVER
    pending = record(PENDING, front, 0)
    stall = _count_stalls(machine, scheduler, warp, instruction, now)
    stats = record(STATS, instruction.stats, 0)
    stats.warp_instructions += 1
    stats.thread_instructions += pending.lanes
    machine.clock.instructions += 1
    scheduler.last = scheduler.choice
    _occupy(scheduler, warp, instruction, now)
    if pending.passes:
        warp.arrival.time = 0.0
        lsu.serve(machine, warp, instruction, pending, now)
        memory.await_data(warp, instruction)
    if front != warp.last:
        front, warp.since = front + PENDING_BYTES, scheduler.clock
    elif _end_queue(machine, sm, scheduler, now, stall):
        front = warp.queue
    else:
        return
    _await_front(machine, warp, front)
    scheduling.choose_again(machine, sm, scheduler, warp)


@native
def run_until(machine: Machine, sm: Sm, end: float) -> None:
    """Let the schedulers issue in the order of their times, and then of their numbers."""
    before = machine.clock.instructions
    while not machine.fault.code:
        first, time = 0, double_bits(record(SCHEDULER, sm.schedulers, 0).next_time)
        for index in range(1, machine.scheduler_count):
            next_time = double_bits(record(SCHEDULER, sm.schedulers, index).next_time)
            first, time = pick(next_time < time, index, first), min(next_time, time)
        scheduler, sm.next_time = record(SCHEDULER, sm.schedulers, first), double_from(time)
        if time >= double_bits(end):
            break
        is_full = sm.memory_free - machine.device.memory_queue_cycles > sm.next_time
        if is_full & (pointer(np.int64, scheduler.wanted_units)[scheduler.choice] == Unit.MEMORY):
            scheduler.clock = sm.next_time  # Another scheduler has filled the queue since this one chose.
            scheduling.choose(machine, sm, scheduler)
        else:
            _issue(machine, sm, scheduler)
    machine.log.possible_events += 0 if sm.number else machine.clock.instructions - before
