"""Races between cores.

Each 64-byte line of GDRAM and SRAM keeps a list of the accesses that a later one could race with. Only
barriers order the accesses of different cores, so a race is found whether or not it changed this run's result.
"""

from __future__ import annotations

import numpy as np

from labkit.mlu.engine.state import ACTORS_PER_CLUSTER, ACTORS_PER_JOB, Access, Core, Machine, Problem, Region
from labkit.mlu.engine.tables import ACCESS, fault
from labkit.runtime.native.functions import inlined, native, pointer, record

LINE = 64


@inlined
def _happened_before(access: Access, core: Core) -> bool:
    if access.actor == core.actor:
        return True
    if access.actor // ACTORS_PER_CLUSTER == core.actor // ACTORS_PER_CLUSTER:
        return access.phase < core.phase
    return access.actor // ACTORS_PER_JOB == core.actor // ACTORS_PER_JOB and access.phase < core.global_phase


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


@inlined
def has_room(machine: Machine, lines: int) -> bool:
    """Whether this many more accesses can be recorded. If not, Python is asked for a larger table."""
    if machine.access_count + lines < machine.access_capacity:
        return True
    machine.accesses_wanted = machine.access_count + lines + 1
    return False


@inlined
def _visit_line(machine: Machine, core: Core, region: Region, line: int, mask: int, write: bool) -> bool:
    heads = pointer(np.int32, region.history)
    previous, number, same_site = 0, int(heads[line]), 0
    other_job, by_one_job, by_two_jobs = -1, 0, 0
    while number:
        access = record(ACCESS, machine.accesses, number)
        following = int(access.next)
        machine.steps += 1
        if _happened_before(access, core):
            same = access.actor == core.actor and access.phase == core.phase and access.site == core.site
            if same and access.write == write:
                same_site = number
            elif write or not access.write:
                access.mask &= ~mask  # Whatever races with the old access will race with the new one too.
        elif access.mask & mask and (write or access.write):
            machine.other_site, machine.other_actor, machine.other_write = access.site, access.actor, access.write
            return _race(machine, line, access.mask & mask, write)
        elif not access.write:
            job = access.actor // ACTORS_PER_JOB
            if other_job < 0 or job == other_job:
                other_job, by_one_job = job, by_one_job | access.mask
            else:
                by_two_jobs |= by_one_job & access.mask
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
        access.mask, access.write, access.next = mask, write, heads[line]
        access.actor, access.phase, access.site = core.actor, core.phase, core.site
        heads[line] = number
    return True


@native
def _race(machine: Machine, line: int, shared: int, write: bool) -> bool:
    byte = 0
    while not (shared >> byte) & 1:
        byte += 1
    return fault(machine, Problem.RACE_CORES.value, 0, line * LINE + byte, int(write))


@native
def visit(machine: Machine, core: Core, region: Region, start: int, size: int, write: bool) -> bool:
    """Check and record an access to ``size`` bytes. The caller has made sure that there is room."""
    end = start + size
    for line in range(start // LINE, (end + LINE - 1) // LINE):
        first, last = max(start - line * LINE, 0), min(end - line * LINE, LINE)
        mask = -1 if last - first == LINE else ((1 << (last - first)) - 1) << first
        if not _visit_line(machine, core, region, line, mask, write):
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
