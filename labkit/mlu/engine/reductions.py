"""The vector intrinsics that reduce or rearrange: max, min, count, collect, maskmove and transpose."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import ADDRESS_ALIGNMENT, VECTOR_BYTES
from labkit.mlu.engine import lanes, memory
from labkit.mlu.engine.state import WIDE_INDEX, Core, Machine, Problem
from labkit.mlu.engine.tables import argument, charge, data_of, fault, operand, poison_of, scratch
from labkit.mlu.engine.vectors import LEFT, MARKS, RESULT, RIGHT
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import copy_bytes, fill_bytes, inlined, native, pointer
from labkit.runtime.native.structs import Address, Kind

EXTREME_MULTIPLE = 64
"""Elements, for half and float alike."""


@native
def _read_written(machine: Machine, core: Core, position: int, count: int) -> bool:
    """Widen an operand that must hold no poison into the scratch part LEFT."""
    if not (memory.check_source(machine, core, position, count) and charge(machine, count / 3)):
        return False
    source, shadow = operand(machine, core, position), poison_of(machine, core, position)
    byte = memory.first_poisoned(shadow, count * source.size)
    if byte >= 0:
        return fault(machine, Problem.POISON_REDUCTION.value, position, pointer(np.uint8, shadow)[byte], byte)
    lanes.read_floats(scratch(machine, LEFT), data_of(machine, core, position), source.kind, count)
    return True


@native
def _finish(machine: Machine, core: Core, target_count: int, source_count: int) -> bool:
    nbytes = source_count * operand(machine, core, 1).size
    memory.run_vector_unit(machine, core, nbytes, 1, argument(machine, core, 1))
    memory.occupy(machine, core, 0, target_count)
    memory.occupy(machine, core, 1, source_count)
    return True


@inlined
def _copy_element(target: Address, to_index: int, source: Address, from_index: int, size: int) -> None:
    bits = numbers.read_register(source + from_index * size, Kind.INT64.value, size)
    numbers.write_bits(target + to_index * size, bits, size)


@native
def _non_zeros(machine: Machine, count: int) -> int:
    total = 0
    for i in range(count):
        total += pointer(np.float32, scratch(machine, LEFT))[i] != 0
    return total


@native
def extreme(machine: Machine, core: Core, largest: bool) -> bool:
    count, size = argument(machine, core, 2), int(operand(machine, core, 0).size)
    if count == 0:
        return fault(machine, Problem.SHAPE.value, 2, 0, EXTREME_MULTIPLE)
    if not (memory.is_multiple(machine, core, 2, EXTREME_MULTIPLE) and _read_written(machine, core, 1, count)):
        return False
    if not memory.check_target(machine, core, 2):
        return False
    floats = pointer(np.float32, scratch(machine, LEFT))
    sign = np.float32(1 if largest else -1)
    best, best_value = 0, sign * floats[0]
    for i in range(1, count):
        # NaN never wins over a number.
        if sign * floats[i] > best_value or (best_value != best_value and floats[i] == floats[i]):
            best, best_value = i, sign * floats[i]
    target = data_of(machine, core, 0)
    _copy_element(target, 0, data_of(machine, core, 1), best, size)
    numbers.write_bits(target + size, best, size)
    memory.mark_target(machine, core, 2 * size, 0)
    if size == 2 and best > 0xFFFF:
        fill_bytes(poison_of(machine, core, 0) + size, WIDE_INDEX, size)
    return _finish(machine, core, 2, count)


@native
def count_non_zeros(machine: Machine, core: Core) -> bool:
    count, room = argument(machine, core, 2), 4 / operand(machine, core, 0).size
    if not memory.is_multiple(machine, core, 2, VECTOR_BYTES // operand(machine, core, 1).size):
        return False
    if not (_read_written(machine, core, 1, count) and memory.check_target(machine, core, room)):
        return False
    numbers.write_bits(data_of(machine, core, 0), _non_zeros(machine, count), 4)
    memory.mark_target(machine, core, 4, 0)
    return _finish(machine, core, max(int(room), 1), count)


@native
def _set_source_aside(machine: Machine, core: Core, nbytes: int) -> None:
    """Copy the source and its poison to the scratch parts RIGHT and RESULT, so that the work can be in place."""
    copy_bytes(scratch(machine, RIGHT), data_of(machine, core, 1), nbytes)
    copy_bytes(scratch(machine, RESULT), poison_of(machine, core, 1), nbytes)


@native
def collect(machine: Machine, core: Core) -> bool:
    count, size = argument(machine, core, 3), int(operand(machine, core, 0).size)
    if not (
        memory.is_multiple(machine, core, 3, VECTOR_BYTES // size) and memory.check_source(machine, core, 1, count)
    ):
        return False
    if not (_read_written(machine, core, 2, count) and memory.check_target(machine, core, _non_zeros(machine, count))):
        return False
    _set_source_aside(machine, core, count * size)
    target, shadow, kept = data_of(machine, core, 0), poison_of(machine, core, 0), 0
    for i in range(count):
        if pointer(np.float32, scratch(machine, LEFT))[i] != 0:
            _copy_element(target, kept, scratch(machine, RIGHT), i, size)
            _copy_element(shadow, kept, scratch(machine, RESULT), i, size)
            kept += 1
    _finish(machine, core, kept, count)
    memory.occupy(machine, core, 2, count)
    return True


@native
def maskmove(machine: Machine, core: Core) -> bool:
    count, size = argument(machine, core, 3), int(operand(machine, core, 0).size)
    if not (
        memory.is_multiple(machine, core, 3, VECTOR_BYTES // size) and memory.check_source(machine, core, 1, count)
    ):
        return False
    if not (memory.check_source(machine, core, 2, count) and memory.check_target(machine, core, count)):
        return False
    if not charge(machine, count):
        return False
    marks = scratch(machine, MARKS)
    fill_bytes(marks, 0, count)
    memory.gather_poison(machine, core, 2, count, count, marks)
    lanes.read_floats(scratch(machine, LEFT), data_of(machine, core, 2), operand(machine, core, 2).kind, count)
    _set_source_aside(machine, core, count * size)
    target, shadow = data_of(machine, core, 0), poison_of(machine, core, 0)
    for i in range(count):
        if pointer(np.uint8, marks)[i]:
            fill_bytes(shadow + i * size, pointer(np.uint8, marks)[i], size)
        elif pointer(np.float32, scratch(machine, LEFT))[i] != 0:
            _copy_element(target, i, scratch(machine, RIGHT), i, size)
            _copy_element(shadow, i, scratch(machine, RESULT), i, size)
    _finish(machine, core, count, count)
    memory.occupy(machine, core, 2, count)
    return True


@native
def transpose(machine: Machine, core: Core) -> bool:
    height, width, size = argument(machine, core, 2), argument(machine, core, 3), int(operand(machine, core, 0).size)
    multiple = ADDRESS_ALIGNMENT // size
    if not (memory.is_multiple(machine, core, 2, multiple) and memory.is_multiple(machine, core, 3, multiple)):
        return False
    count = memory.capped(float(height) * width)
    if not (memory.check_source(machine, core, 1, count) and memory.check_target(machine, core, count)):
        return False
    if not (memory.are_disjoint(machine, core, count, count) and charge(machine, count)):
        return False
    target, source = data_of(machine, core, 0), data_of(machine, core, 1)
    target_shadow, source_shadow = poison_of(machine, core, 0), poison_of(machine, core, 1)
    for row in range(height if count else 0):
        for column in range(width):
            _copy_element(target, column * height + row, source, row * width + column, size)
            _copy_element(target_shadow, column * height + row, source_shadow, row * width + column, size)
    return _finish(machine, core, count, count)
