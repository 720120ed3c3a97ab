"""Races between cores.

Each 64-byte line of GDRAM and SRAM keeps a list of the accesses that a later one could race with. Only
barriers order the accesses of different cores, so a race is found whether or not it changed this run's result.
One kind is only a warning: cores that store the same value, each of which may then read it back.
"""

from __future__ import annotations

import numpy as np

from labkit.mlu.engine.state import ACTORS_PER_JOB, Access, Core, Machine, Problem, Region, Status, Use
from labkit.mlu.engine.tables import ACCESS, core_at, excused, instruction_of
from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Address

LINE = 64
_INSTANT = 0.01
"""Cycles. Clocks that differ by less are level."""
_CONFLICTS_KEPT = 64
"""Once a race is excused, a line forgets all but this many of the accesses in it, so that its list stays short."""


@inlined
def _happened_before(access: Access, core: Core) -> bool:
    if access.actor == core.actor:
        return True
    place = access.actor - (core.actor - core.place)
    return 0 <= place < ACTORS_PER_JOB and access.phase < pointer(np.int64, core.phases)[place]


@inlined
def _release(machine: Machine, number: int) -> None:
    record(ACCESS, machine.accesses, number).next = machine.free_access
    machine.free_access = number


@inlined
def _allocate(machine: Machine) -> int:
    number = machine.free_access
    if number:
        machine.free_access = record(ACCESS, machine.accesses, number).next
        return number
    machine.access_count += 1
    return machine.access_count


@native
def has_its_turn(machine: Machine, core: Core) -> bool:
    """False if the access must be tried again, after a core of the same job that is behind in time."""
    for index in range(core.leader, core.leader + machine.group_size):
        other = core_at(machine, index)
        if other.status == Status.RUNNING and other.time < core.time - instruction_of(machine, core).cycles - _INSTANT:
            return False
    return True


@inlined
def has_room(machine: Machine, lines: int) -> bool:
    """Whether this many more accesses can be recorded. If not, Python is asked for a larger table."""
    if machine.access_count + lines < machine.access_capacity:
        return True
    machine.accesses_wanted = machine.access_count + lines + 1
    return False


@native
def _own_writes(machine: Machine, core: Core, first: int) -> int:
    """The bytes of a line that the core has written since its last barrier."""
    mask, number, phase = 0, first, pointer(np.int64, core.phases)[core.place]
    while number:
        access = record(ACCESS, machine.accesses, number)
        if access.use == Use.WRITE and access.actor == core.actor and access.phase == phase:
            mask |= access.mask
        number = int(access.next)
    return mask


@native
def _conflict(
    machine: Machine, core: Core, region: Region, access: Access, line: int, shared: int, use: int, incoming: Address
) -> bool:
    """Judge two accesses that nothing orders. True if the launch can go on."""
    problem = Problem.RACE_CORES.value
    if use == Use.WRITE and access.use == Use.WRITE and incoming:
        old, new = pointer(np.uint8, region.data + line * LINE), pointer(np.uint8, incoming + line * LINE)
        changed = 0
        for byte in range(LINE):
            if shared >> byte & 1 and old[byte] != new[byte]:
                changed |= 1 << byte
        if changed:
            shared = changed
        else:
            problem = Problem.SAME_VALUE.value
        machine.steps += 8
    byte = 0
    while not shared >> byte & 1:
        byte += 1
    machine.other_site, machine.other_actor, machine.other_write = access.site, access.actor, access.use != Use.READ
    return excused(machine, core, problem, 0, line * LINE + byte, int(use != Use.READ))


@inlined
def _visit_line(
    machine: Machine, core: Core, region: Region, line: int, mask: int, use: int, incoming: Address
) -> bool:
    heads, phase = pointer(np.int32, region.history), pointer(np.int64, core.phases)[core.place]
    if use == Use.READ and heads[line]:
        # Whatever races with reading one's own write races with that write too, and is judged there.
        mask &= ~_own_writes(machine, core, heads[line])
    previous, number, same_site, conflicts = 0, int(heads[line]), 0, 0
    other_job, by_one_job, by_two_jobs = -1, 0, 0
    while number:
        access = record(ACCESS, machine.accesses, number)
        following = int(access.next)
        machine.steps += 1
        if _happened_before(access, core):
            if access.actor == core.actor and access.phase == phase and access.site == core.site and access.use == use:
                same_site = number
            elif use == Use.WRITE or access.use == use:
                access.mask &= ~mask  # Whatever races with the old access will race with the new one too.
        elif access.use == use and use != Use.WRITE:
            job = access.actor // ACTORS_PER_JOB
            if other_job < 0 or job == other_job:
                other_job, by_one_job = job, by_one_job | access.mask
            else:
                by_two_jobs |= by_one_job & access.mask
        elif access.mask & mask:
            if not _conflict(machine, core, region, access, line, access.mask & mask, use, incoming):
                return False
            conflicts += 1
            if conflicts > _CONFLICTS_KEPT and use == Use.WRITE:
                access.mask &= ~mask
        if access.mask:
            previous = number
        else:
            if previous:
                record(ACCESS, machine.accesses, previous).next = following
            else:
                heads[line] = following
            _release(machine, number)
        number = following
    # Once two jobs have read a byte, any write to it races with one of them, so more readers need no record.
    mask &= ~by_two_jobs
    if same_site:
        record(ACCESS, machine.accesses, same_site).mask |= mask
    elif mask:
        number = _allocate(machine)
        access = record(ACCESS, machine.accesses, number)
        access.mask, access.use, access.next = mask, use, heads[line]
        access.actor, access.phase, access.site = core.actor, phase, core.site
        heads[line] = number
    return True


@native
def visit(machine: Machine, core: Core, region: Region, start: int, size: int, use: int, values: Address) -> bool:
    """Check and record an access to ``size`` bytes. The caller has made sure that there is room.

    ``values`` are the bytes that a write is about to store, or 0 if they are not known.
    """
    incoming = values - start if values else 0
    start, end = max(start, 0), min(start + size, region.nbytes)
    for line in range(start // LINE, (end + LINE - 1) // LINE if start < end else 0):
        first, last = max(start - line * LINE, 0), min(end - line * LINE, LINE)
        mask = -1 if last - first == LINE else ((1 << (last - first)) - 1) << first
        if not _visit_line(machine, core, region, line, mask, use, incoming):
            return False
    return True


@native
def forget(machine: Machine, region: Region) -> None:
    """Clear the history of an SRAM buffer that passes to a new job."""
    heads = pointer(np.int32, region.history)
    for line in range((region.nbytes + LINE - 1) // LINE):
        while heads[line]:
            number = int(heads[line])
            heads[line] = record(ACCESS, machine.accesses, number).next
            _release(machine, number)
