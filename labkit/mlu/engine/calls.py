"""Carrying out an intrinsic: who takes part, and which family's code does the work."""

from __future__ import annotations

import numpy as np

from labkit.mlu.engine import atomics, barriers, copies, matrix, rearranging, reductions, vectors
from labkit.mlu.engine.state import NO_NRAM, NO_RESULT, Core, Machine, Problem
from labkit.mlu.engine.tables import argument, excused, instruction_of, operand, register_poison
from labkit.mlu.intrinsics import Family
from labkit.runtime.native.functions import native, pointer

CALL_STEPS = 24
"""About how many scalar steps take as long to simulate as the checks of one call."""
PRINT_HEADER = 2
"""Words before a print's values: its instruction and its time. Each value then has a word of poison too."""


@native
def _arguments_are_written(machine: Machine, core: Core) -> bool:
    for position in range(instruction_of(machine, core).count):
        mark = register_poison(machine, core, position)
        if mark and not operand(machine, core, position).is_data:
            return excused(machine, core, Problem.POISON_ADDRESS.value, position, mark, 0)
    return True


@native
def _compute(machine: Machine, core: Core, family: int) -> bool:
    if family == Family.MOVE:
        return rearranging.move(machine, core)
    if family == Family.FILL:
        return vectors.fill(machine, core)
    if family == Family.FILL_SHARED:
        return atomics.fill(machine, core)
    if family == Family.ATOMIC:
        return atomics.update(machine, core)
    if family == Family.FUSION:
        return vectors.fusion(machine, core)
    if family == Family.COUNT:
        return reductions.count_non_zeros(machine, core)
    if family == Family.TO_SCALAR:
        return reductions.to_scalar(machine, core)
    if family == Family.REDUCE_SUM:
        return reductions.reduce_sum(machine, core)
    if family == Family.POOL:
        return reductions.pool(machine, core)
    if family == Family.COLLECT:
        return rearranging.collect(machine, core)
    if family == Family.MASKMOVE:
        return rearranging.maskmove(machine, core)
    if family == Family.LOOKUP:
        return rearranging.look_up(machine, core)
    if family == Family.TRANSPOSE:
        return rearranging.transpose(machine, core)
    if family == Family.PAD:
        return rearranging.pad(machine, core)
    if family == Family.RESHAPE_FILTER:
        return rearranging.reshape_filter(machine, core)
    if family == Family.CONV:
        return matrix.conv(machine, core)
    if family == Family.MLP:
        return matrix.mlp(machine, core)
    if family == Family.MATMUL:
        return matrix.matmul(machine, core)
    if family == Family.MAXIMUM or family == Family.MINIMUM:
        return reductions.extreme(machine, core, family == Family.MAXIMUM)
    return vectors.elementwise(machine, core, family)


@native
def call(machine: Machine, core: Core, family: int) -> bool:
    """False if the call did not happen: it is at fault, or must be tried again."""
    machine.steps += CALL_STEPS
    if family == Family.SYNC or family == Family.SYNC_CLUSTER or family == Family.SYNC_ALL:
        return _arguments_are_written(machine, core) and barriers.arrive(machine, core, family)
    is_copy = family == Family.COPY or family == Family.COPY_ASYNC
    for_memory_core = is_copy and copies.is_for_memory_core(machine, core)
    if core.is_memory_core and not for_memory_core:
        result = instruction_of(machine, core).result
        if result != NO_RESULT:
            pointer(np.int64, core.registers)[result], pointer(np.uint8, core.poison)[result] = 0, NO_NRAM
        return True
    if for_memory_core and not core.is_memory_core and machine.task_type > 1:
        # The core skips the copy, but a direction that does not suit the pointers is still a mistake.
        unknown = register_poison(machine, core, copies.TARGET) or register_poison(machine, core, copies.SOURCE)
        return unknown != 0 or copies.check_route(machine, core)
    if not _arguments_are_written(machine, core):
        return False
    if is_copy:
        return copies.copy(machine, core, family == Family.COPY)
    return _compute(machine, core, family)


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
