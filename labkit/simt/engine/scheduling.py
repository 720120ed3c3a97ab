"""A warp scheduler's choice of the warp that issues next.

Times are never negative, so rows can compare them by their bits.
"""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.numbers import double_bits, double_from
from labkit.simt.engine.bits import later, pick, prefetch
from labkit.simt.engine.codes import NEVER, REGISTER_BYTES, SLOT_BITS, Policy
from labkit.simt.engine.rows import fill, load, repeated, smallest, where
from labkit.simt.engine.state import SCHEDULER, Machine, Scheduler, Sm, Warp
from labkit.simt.isa import Unit

_LAST_RANK = 1 << 62


@inlined
def set_ready(warp: Warp, time: float, unit: int) -> None:
    scheduler = record(SCHEDULER, warp.scheduler, 0)
    pointer(np.float64, scheduler.ready)[warp.slot] = later(time, pointer(np.float64, scheduler.units)[unit])
    pointer(np.int64, scheduler.wanted_units)[warp.slot] = unit


@inlined
def reserve(scheduler: Scheduler, unit: int, until: float) -> None:
    """The unit is busy until then, so the warps that want it are not ready sooner."""
    pointer(np.float64, scheduler.units)[unit] = until
    if until > scheduler.clock:
        for at in range(0, 8 * scheduler.slot_count, REGISTER_BYTES):
            too_soon = (load(scheduler.wanted_units + at) == unit) & (load(scheduler.ready + at) < double_bits(until))
            fill(scheduler.ready + at, too_soon, repeated(double_bits(until)))


@native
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
def choose(machine: Machine, sm: Sm, scheduler: Scheduler) -> None:
    """Find the warp that this scheduler will issue next, and when."""
    has_room = sm.memory_free - machine.device.memory_queue_cycles
    if has_room > pointer(np.float64, scheduler.units)[Unit.MEMORY.value]:
        reserve(scheduler, Unit.MEMORY, has_room)
    is_greedy, time = machine.policy == Policy.GREEDY_THEN_OLDEST, scheduler.clock
    last_ready, best = pointer(np.float64, scheduler.ready)[scheduler.last], _LAST_RANK
    if is_greedy and last_ready <= time:
        scheduler.next_time, scheduler.choice = time, scheduler.last
        return
    soonest = double_bits(NEVER)
    for at in range(0, 8 * scheduler.slot_count, REGISTER_BYTES):
        soonest = min(soonest, smallest(load(scheduler.ready + at)))
    time = scheduler.next_time = later(double_from(soonest), time)
    if is_greedy:
        for at in range(0, 8 * scheduler.slot_count, REGISTER_BYTES):
            are_ready = load(scheduler.ready + at) <= double_bits(time)
            best = min(best, smallest(where(are_ready, load(scheduler.ages + at), repeated(_LAST_RANK))))
        best = pick(last_ready <= time, scheduler.last, best)
    else:
        best = _next_in_turn(machine, scheduler, time)
    scheduler.choice = best & (1 << SLOT_BITS) - 1
    prefetch(pointer(np.int64, scheduler.warps)[scheduler.choice])


@native
def choose_all(machine: Machine, sm: Sm) -> None:
    sm.next_time = NEVER
    for index in range(machine.scheduler_count):
        scheduler = record(SCHEDULER, sm.schedulers, index)
        choose(machine, sm, scheduler)
        sm.next_time = min(sm.next_time, scheduler.next_time)
