"""Carrying out an intrinsic: who takes part, and which family's code does the work."""

from __future__ import annotations

import numpy as np

from labkit.mlu.engine import copies, matrix, reductions, streams, vectors
from labkit.mlu.engine.state import Core, Machine, Problem, Status
from labkit.mlu.engine.tables import argument, counters_of, fault, instruction_of
from labkit.mlu.engine.vectors import register_poison
from labkit.mlu.intrinsics import Family
from labkit.runtime.native.functions import native, pointer

CALL_STEPS = 24
"""About how many scalar steps take as long to simulate as the checks of one call."""
PRINT_HEADER = 2
"""Words before a print's values: its instruction and its time. Each value then has a word of poison too."""


@native
def _arguments_are_written(machine: Machine, core: Core, family: int) -> bool:
    for position in range(instruction_of(machine, core).count):
        is_data = position == 2 and (family == Family.FILL or family == Family.SCALED)
        if register_poison(machine, core, position) and not is_data:
            return fault(machine, Problem.POISON_ADDRESS.value, position, register_poison(machine, core, position), 0)
    return True


@native
def _synchronise(machine: Machine, core: Core, family: int) -> bool:
    if family != Family.SYNC and machine.task_type == 1:
        return fault(machine, Problem.BARRIER_IN_BLOCK.value, 0, 0, 0)
    if not streams.drain(machine, core):
        return False
    if family != Family.SYNC:
        core.status = Status.AT_GLOBAL_BARRIER.value if family == Family.SYNC_ALL else Status.AT_CLUSTER_BARRIER.value
        counters_of(machine, core).barriers += 1
    return True


@native
def call(machine: Machine, core: Core, family: int) -> bool:
    """False if the call did not happen: it is at fault, or must be tried again."""
    machine.steps += CALL_STEPS
    if family == Family.SYNC or family == Family.SYNC_CLUSTER or family == Family.SYNC_ALL:
        return _synchronise(machine, core, family)
    is_copy = family == Family.COPY or family == Family.COPY_ASYNC
    for_memory_core = is_copy and copies.is_for_memory_core(machine, core)
    if core.is_memory_core and not for_memory_core:
        return True
    if for_memory_core and not core.is_memory_core:
        # The core skips the copy, but a direction that does not suit the pointers is still a mistake.
        unknown = register_poison(machine, core, copies.TARGET) or register_poison(machine, core, copies.SOURCE)
        return unknown != 0 or copies.check_route(machine, core)
    if not _arguments_are_written(machine, core, family):
        return False
    if is_copy:
        return copies.copy(machine, core, family == Family.COPY)
    if family == Family.FILL:
        return vectors.fill(machine, core)
    if family == Family.MAXIMUM or family == Family.MINIMUM:
        return reductions.extreme(machine, core, family == Family.MAXIMUM)
    if family == Family.COLLECT:
        return reductions.collect(machine, core)
    if family == Family.COUNT:
        return reductions.count_non_zeros(machine, core)
    if family == Family.MASKMOVE:
        return reductions.maskmove(machine, core)
    if family == Family.TRANSPOSE:
        return reductions.transpose(machine, core)
    if family == Family.CONV:
        return matrix.conv(machine, core)
    if family == Family.MLP:
        return matrix.mlp(machine, core)
    return vectors.elementwise(machine, core, family)


@native
def record_print(machine: Machine, core: Core) -> None:
    count = instruction_of(machine, core).count
    machine.steps += count
    if machine.prints_dropped or machine.printed_count + PRINT_HEADER + 2 * count > machine.printed_capacity:
        machine.prints_dropped += 1
        return
    words = pointer(np.int64, machine.printed + 8 * machine.printed_count)
    words[0], words[1] = core.site, int(core.time)
    for position in range(count):
        words[PRINT_HEADER + 2 * position] = argument(machine, core, position)
        words[PRINT_HEADER + 2 * position + 1] = register_poison(machine, core, position)
    machine.printed_count += PRINT_HEADER + 2 * count
