"""Dealing jobs to groups of cores, and deciding who runs next.

A *job* is as many tasks as its task type runs at once. Each core runs until it has to wait; when all are
waiting, the GDRAM bus moves on to the moment at which one can continue.
"""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import CORES_PER_CLUSTER, MEMORY_CORE
from labkit.mlu.engine import barriers, history, scalar, streams
from labkit.mlu.engine.state import ACTORS_PER_CLUSTER, ACTORS_PER_JOB, Core, ExitReason, Machine, Problem, Status
from labkit.mlu.engine.tables import REGION, core_at, device_of, fault
from labkit.mlu.intrinsics import SPECIALS, Space
from labkit.runtime.native.functions import copy_bytes, fill_bytes, native, pointer, record

# The first registers hold the special names.
TASK_ID, TASK_DIM, CORE_ID, CORE_DIM, CLUSTER_ID, CLUSTER_DIM, TASK_ID_X = range(7)
TASK_DIM_X = SPECIALS.index("taskDimX")


@native
def _poison_buffers(machine: Machine, core: Core) -> None:
    """A task inherits nothing from the one that had its core before."""
    for buffer in range(machine.buffer_count):
        region = record(REGION, core.regions, buffer)
        first_in_cluster = core.place % ACTORS_PER_CLUSTER == 0
        if region.poison and region.space != Space.GDRAM and (region.space != Space.SRAM or first_in_cluster):
            fill_bytes(region.poison, buffer + 1, region.nbytes)
            machine.steps += region.nbytes // 128
            if region.history:
                history.forget(machine, region)


@native
def _start_task(machine: Machine, core: Core, job: int, time: float) -> None:
    cluster, position = divmod(core.place, ACTORS_PER_CLUSTER)
    core.actor = job * ACTORS_PER_JOB + core.place
    # The memory core has the task number of its cluster's first core (assumed).
    core.task = job * machine.task_type + cluster * CORES_PER_CLUSTER + position % CORES_PER_CLUSTER
    core.status, core.pc = Status.RUNNING.value, 0
    fill_bytes(core.phases, 0, 8 * ACTORS_PER_JOB)
    core.time = core.scalar_since = time + device_of(machine).task_start_cycles
    core.scalar_site = 0
    copy_bytes(core.registers, machine.initial_registers, 8 * machine.register_count)
    copy_bytes(core.poison, machine.initial_poison, machine.register_count)
    machine.steps += machine.register_count // 8 + machine.buffer_count + machine.core_count
    registers = pointer(np.int64, core.registers)
    registers[TASK_ID], registers[TASK_DIM] = core.task, machine.task_count
    registers[CORE_ID] = MEMORY_CORE if core.is_memory_core else position
    registers[CORE_DIM] = min(machine.task_type, CORES_PER_CLUSTER)
    registers[CLUSTER_ID], registers[CLUSTER_DIM] = cluster, machine.task_type // CORES_PER_CLUSTER
    x, y = machine.tasks_x, machine.tasks_y
    registers[TASK_ID_X], registers[TASK_DIM_X] = core.task % x, x
    registers[TASK_ID_X + 1], registers[TASK_DIM_X + 1] = core.task // x % y, y
    registers[TASK_ID_X + 2], registers[TASK_DIM_X + 2] = core.task // (x * y), machine.task_count // (x * y)
    _poison_buffers(machine, core)


@native
def _hand_out_jobs(machine: Machine) -> bool:
    """Give the next job to the idle group that finished first. True if there was one of each."""
    if machine.next_job * machine.task_type >= machine.task_count:
        return False
    chosen, earliest = -1, 0.0
    for leader in range(0, machine.core_count, machine.group_size):
        group = core_at(machine, leader)
        if group.status == Status.IDLE and (chosen < 0 or group.time < earliest):
            chosen, earliest = leader, group.time
    if chosen < 0:
        return False
    # A group that is still waiting for GDRAM may finish sooner, and the job would then be its own.
    if streams.advance_bus(machine, earliest):
        return True
    for index in range(chosen, chosen + machine.group_size):
        _start_task(machine, core_at(machine, index), machine.next_job, earliest)
    machine.next_job += 1
    return True


@native
def _retire_job(machine: Machine, leader: int) -> None:
    finish = 0.0
    for index in range(leader, leader + machine.group_size):
        if core_at(machine, index).status != Status.RETURNED:
            return
        finish = max(finish, core_at(machine, index).time)
    machine.finish_time = max(machine.finish_time, finish)
    for index in range(leader, leader + machine.group_size):
        core = core_at(machine, index)
        core.status, core.time = Status.IDLE.value, finish


@native
def _after_turn(machine: Machine, index: int) -> None:
    core = core_at(machine, index)
    if core.status == Status.RUNNING or core.status == Status.AWAITING_IO:
        return
    if machine.task_type > 1:
        barriers.release(machine, index)
    _retire_job(machine, core.leader)


@native
def _report_deadlock(machine: Machine) -> int:
    for index in range(machine.core_count):
        status = core_at(machine, index).status
        if status == Status.AT_CLUSTER_BARRIER or status == Status.AT_GLOBAL_BARRIER:
            machine.problem_core = index
            fault(machine, Problem.DEADLOCK.value, 0, 0, 0)
            return ExitReason.FAULTED.value
    return ExitReason.FINISHED.value


@native
def advance(machine: Machine) -> int:
    """Run until the launch ends, faults or pauses. It can be called again after a pause."""
    # After an excused fault, its instruction is finished before any other core runs.
    first, machine.excusable = machine.problem_core if machine.excusable else 0, False
    while True:
        ran = False
        for index in range(first, machine.core_count):
            if core_at(machine, index).status != Status.RUNNING:
                continue
            ran, machine.problem_core = True, index
            scalar.run(machine, core_at(machine, index))
            if not machine.problem and machine.steps >= machine.step_limit:
                fault(machine, Problem.STEP_LIMIT.value, 0, 0, 0)
            if machine.problem:
                return ExitReason.FAULTED.value
            _after_turn(machine, index)
            if machine.accesses_wanted or machine.steps >= machine.pause_at:
                return ExitReason.PAUSED.value
        first = 0
        machine.steps += machine.core_count // 4
        if not (ran or _hand_out_jobs(machine) or streams.advance_bus(machine, np.inf)):
            return _report_deadlock(machine)
