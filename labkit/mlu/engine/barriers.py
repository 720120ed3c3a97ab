"""Barriers: who waits for whom, and what each core then knows to have happened before."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import CORES_PER_CLUSTER
from labkit.mlu.engine import memory, streams
from labkit.mlu.engine.state import ACTORS_PER_JOB, EVERY_CORE, ORDINARY_CORES, Core, Machine, Status
from labkit.mlu.engine.tables import argument, core_at, counters_of, device_of, instruction_of, scratch
from labkit.mlu.intrinsics import Family, Variant
from labkit.runtime.native.functions import copy_bytes, fill_bytes, inlined, native, pointer


@native
def arrive(machine: Machine, core: Core, family: int) -> bool:
    """A core that has nobody to wait for, as in a BLOCK task, waits only for its own streams."""
    variant = instruction_of(machine, core).variant
    if variant == Variant.NUMBERED and not (
        memory.at_least(machine, core, 0, 0) and memory.at_least(machine, core, 1, 1)
    ):
        return False
    if not streams.drain(machine, core):
        return False
    left_out = core.is_memory_core and variant == Variant.WITHOUT_MEMORY_CORE
    if family == Family.SYNC or machine.task_type == 1 or left_out:
        return True
    core.status = Status.AT_GLOBAL_BARRIER.value if family == Family.SYNC_ALL else Status.AT_CLUSTER_BARRIER.value
    core.barrier = ORDINARY_CORES if variant == Variant.WITHOUT_MEMORY_CORE else EVERY_CORE
    if variant == Variant.NUMBERED:
        core.barrier, core.barrier_cores = argument(machine, core, 0), argument(machine, core, 1)
    counters_of(machine, core).barriers += 1
    return True


@inlined
def _has_arrived(core: Core, status: int, barrier: int) -> bool:
    """A memory core that has returned counts as there."""
    if core.is_memory_core and core.status == Status.RETURNED:
        return barrier == EVERY_CORE
    return core.status == status and core.barrier == barrier


@native
def _release(machine: Machine, first: int, count: int, status: int, barrier: int, needed: int) -> None:
    """Let those of these cores go on that wait at the barrier, if there are enough of them."""
    latest = 0.0
    for index in range(first, first + count):
        if _has_arrived(core_at(machine, index), status, barrier):
            latest, needed = max(latest, core_at(machine, index).time), needed - 1
    if needed > 0:
        return
    fill_bytes(scratch(machine, 0), 0, 8 * ACTORS_PER_JOB)
    merged = pointer(np.int64, scratch(machine, 0))
    for index in range(first, first + count):
        core = core_at(machine, index)
        if _has_arrived(core, status, barrier):
            phases = pointer(np.int64, core.phases)
            phases[core.place] += 1
            for place in range(ACTORS_PER_JOB):
                merged[place] = max(merged[place], phases[place])
    for index in range(first, first + count):
        core = core_at(machine, index)
        if core.status == status and core.barrier == barrier:
            copy_bytes(core.phases, scratch(machine, 0), 8 * ACTORS_PER_JOB)
            streams.stall(machine, core, latest + device_of(machine).barrier_cycles)
            core.status = Status.RUNNING.value


@native
def release(machine: Machine, index: int) -> None:
    """Complete any barrier that waited only for this core, which has just arrived at one or returned."""
    core, clusters = core_at(machine, index), machine.task_type // CORES_PER_CLUSTER
    size = machine.group_size // clusters
    barrier = EVERY_CORE if core.status == Status.RETURNED else core.barrier
    per_cluster = CORES_PER_CLUSTER if barrier == ORDINARY_CORES else size
    if barrier >= 0:
        # A count of five includes the memory core, which is not simulated if it has nothing to do.
        per_cluster = size if core.barrier_cores == CORES_PER_CLUSTER + 1 else core.barrier_cores
    _release(machine, index - index % size, size, Status.AT_CLUSTER_BARRIER.value, barrier, per_cluster)
    _release(machine, core.leader, machine.group_size, Status.AT_GLOBAL_BARRIER.value, barrier, per_cluster * clusters)
