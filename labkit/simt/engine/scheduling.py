"""A warp scheduler's choice of the warp that issues next."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.simt.engine import slots
from labkit.simt.engine.bits import later, pick, prefetch
from labkit.simt.engine.codes import HOST_LINE, NEVER, SLOT_BITS, Policy
from labkit.simt.engine.state import INSTRUCTION, PENDING_BYTES, SCHEDULER, Machine, Scheduler, Sm, Warp
from labkit.simt.isa import Unit

_LAST_RANK, _SLOT_MASK = 3 << 61, (1 << SLOT_BITS) - 1


@inlined
def set_age(warp: Warp) -> None:
    ages = pointer(np.float64, record(SCHEDULER, warp.scheduler, 0).ages)
    ages[warp.slot] = (warp.number << SLOT_BITS | warp.slot) - (1 << 52)


@inlined
def set_ready(scheduler: Scheduler, warp: Warp) -> float:
    """Note when both the warp and the unit that its next instruction wants are ready."""
    unit = record(INSTRUCTION, warp.instruction, 0).unit
    time = later(warp.not_before, pointer(np.float64, scheduler.units)[unit])
    pointer(np.float64, scheduler.ready)[warp.slot] = time
    pointer(np.int64, scheduler.wanted_units)[warp.slot] = unit
    pointer(np.int64, scheduler.fronts)[warp.slot] = warp.front
    return time


@inlined
def _settle_on(scheduler: Scheduler, slot: int) -> None:
    """Its slot is left out of the next search now, as the host stalls on a row that it has only just changed."""
    ready = pointer(np.float64, scheduler.ready)
    scheduler.choice, scheduler.chosen_warp = slot, pointer(np.int64, scheduler.warps)[slot]
    scheduler.chosen_ready, ready[slot] = scheduler.next_time, NEVER
    # Other schedulers will issue first, so the host has time to fetch what this warp needs.
    prefetch(scheduler.chosen_warp)
    prefetch(scheduler.chosen_warp + HOST_LINE)
    scheduler.chosen_front = pointer(np.int64, scheduler.fronts)[slot]
    prefetch(scheduler.chosen_front + PENDING_BYTES)
    prefetch(pointer(np.int64, scheduler.scoreboards)[slot])
    prefetch(pointer(np.int64, scheduler.scoreboards)[slot] + HOST_LINE)


@inlined
def reserve(scheduler: Scheduler, unit: int, until: float) -> None:
    """The unit is busy until then, so the warps that want it are not ready sooner."""
    pointer(np.float64, scheduler.units)[unit] = until
    if until > scheduler.clock:
        slots.postpone(scheduler.ready, scheduler.wanted_units, scheduler.slot_count, unit, until)


@inlined
def _next_in_turn(machine: Machine, scheduler: Scheduler, time: float) -> int:
    """Of the warps that are ready by then, the first after the last to issue; within its fetch group, if it has one."""
    count, last, groups, best = scheduler.slot_count, scheduler.last, pointer(np.int64, scheduler.groups), _LAST_RANK
    for slot in range(count):
        turn, groups_on = slot - last - 1 + (count if slot <= last else 0), groups[slot] - groups[last]
        if machine.policy != Policy.ROUND_ROBIN:
            turn += (groups_on + (scheduler.group_count if groups_on < 0 else 0)) * count
        best = min(best, turn << SLOT_BITS | slot if pointer(np.float64, scheduler.ready)[slot] <= time else _LAST_RANK)
    return best


@inlined
def _oldest(scheduler: Scheduler) -> int:
    """The slot of the oldest warp that can issue first. Sets `next_time` to when that is."""
    time = scheduler.clock
    age = slots.least(scheduler.ready, scheduler.ages, scheduler.slot_count, time)
    if age > 0:
        time, age = age, slots.least(scheduler.ready, scheduler.ages, scheduler.slot_count, age)
    scheduler.next_time = time
    return int(age) & _SLOT_MASK


@inlined
def _note_queue(machine: Machine, sm: Sm, scheduler: Scheduler) -> None:
    """The load/store unit is the SM's, so another scheduler may have filled its queue."""
    has_room, units = sm.memory_free - machine.device.memory_queue_cycles, pointer(np.float64, scheduler.units)
    if has_room > later(units[Unit.MEMORY.value], scheduler.clock):
        slots.postpone(scheduler.ready, scheduler.wanted_units, scheduler.slot_count, Unit.MEMORY.value, has_room)
    units[Unit.MEMORY.value] = later(has_room, units[Unit.MEMORY.value])


@native
def choose(machine: Machine, sm: Sm, scheduler: Scheduler) -> None:
    """Find the warp that this scheduler will issue next, and when."""
    ready = pointer(np.float64, scheduler.ready)
    if scheduler.chosen_ready != NEVER:
        ready[scheduler.choice] = scheduler.chosen_ready
    _note_queue(machine, sm, scheduler)
    slot = _oldest(scheduler)
    if machine.policy != Policy.GREEDY_THEN_OLDEST:
        slot = _next_in_turn(machine, scheduler, scheduler.next_time) & _SLOT_MASK
    elif ready[scheduler.last] <= scheduler.next_time:
        slot = scheduler.last
    _settle_on(scheduler, slot)


@inlined
def choose_again(machine: Machine, sm: Sm, scheduler: Scheduler, warp: Warp) -> None:
    """`set_ready` and `choose`, for the warp that has just issued.

    The search among the other warps does not depend on this one, so the host can work on both at once.
    """
    if machine.policy != Policy.GREEDY_THEN_OLDEST:
        set_ready(scheduler, warp)
        choose(machine, sm, scheduler)
        return
    _note_queue(machine, sm, scheduler)
    oldest = _oldest(scheduler)
    own, others = set_ready(scheduler, warp), scheduler.next_time
    scheduler.next_time = later(own if own < others else others, scheduler.clock)
    _settle_on(scheduler, pick(own <= others, int(warp.slot), oldest))


@native
def choose_all(machine: Machine, sm: Sm) -> None:
    sm.next_time = NEVER
    for index in range(machine.scheduler_count):
        scheduler = record(SCHEDULER, sm.schedulers, index)
        choose(machine, sm, scheduler)
        sm.next_time = min(sm.next_time, scheduler.next_time)
