"""The element-wise intrinsics. Each widens its operands to float32, applies its row's function, and narrows."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from labkit.mlu import intrinsics
from labkit.mlu.device import VECTOR_BYTES
from labkit.mlu.engine import lanes, memory
from labkit.mlu.engine.state import Core, Machine, Problem
from labkit.mlu.engine.tables import argument, charge, counters_of, data_of, fault, instruction_of, operand, scratch
from labkit.mlu.intrinsics import Family
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import copy_bytes, fill_bytes, inlined, native, pointer, untyped
from labkit.runtime.native.structs import Address, Kind

LEFT, RIGHT, RESULT, MARKS = range(4)
"""The parts of the scratch memory."""


@inlined
def _narrowed(value: np.float32, half: bool) -> np.float32:
    return numbers.from_half(numbers.to_half(value)) if half else value


def _compiled_element(function: Any) -> Any:
    """A function from the table, with native versions of the helpers that it calls."""
    jit = partial(untyped, inline=True)
    helpers = {helper.__name__: jit(helper) for helper in intrinsics.ELEMENT_HELPERS} | {"narrowed": _narrowed}
    return jit(FunctionType(function.__code__, function.__globals__ | helpers))


def _loops(first: int, last: int) -> Callable[[int, Address, Address, Address, int, bool], None]:
    """Native code that runs the loop of element function ``which``, one of those from ``first`` to ``last``."""
    if first == last:
        element = _compiled_element(intrinsics.ELEMENT_FUNCTIONS[first])

        def loop(which: int, result: Address, left: Address, right: Address, count: int, half: bool) -> None:
            for i in range(count):
                value = element(pointer(np.float32, left)[i], pointer(np.float32, right)[i], half)
                pointer(np.float32, result)[i] = np.float32(value)

        return native(loop)
    middle = (first + last) // 2
    lower, upper = _loops(first, middle), _loops(middle + 1, last)

    def choose(which: int, result: Address, left: Address, right: Address, count: int, half: bool) -> None:
        if which <= middle:
            lower(which, result, left, right, count, half)
        else:
            upper(which, result, left, right, count, half)

    return native(choose)


_apply = _loops(0, len(intrinsics.ELEMENT_FUNCTIONS) - 1)


@inlined
def register_poison(machine: Machine, core: Core, position: int) -> int:
    return pointer(np.uint8, core.poison)[operand(machine, core, position).slot]


@native
def _overflowed(machine: Machine, count: int) -> bool:
    """Whether finite, written operands gave a result too large for a half."""
    left, right = pointer(np.float32, scratch(machine, LEFT)), pointer(np.float32, scratch(machine, RIGHT))
    result, marks = pointer(np.float32, scratch(machine, RESULT)), pointer(np.uint8, scratch(machine, MARKS))
    found = False
    for i in range(count):
        found |= abs(result[i]) >= np.float32(numbers.HALF_OVERFLOW)
    if found:
        for i in range(count):
            finite = math.isfinite(left[i]) and math.isfinite(right[i])
            if abs(result[i]) >= numbers.HALF_OVERFLOW and finite and not marks[i]:
                return True
    return False


@native
def _second_operand_period(machine: Machine, core: Core, family: int, count: int) -> int:
    """After how many elements the second vector starts again: 0 if there is none, and -1 for a fault."""
    if family == Family.PAIR:
        return count if memory.check_source(machine, core, 2, count) else -1
    if family != Family.CYCLIC:
        return 0
    period = argument(machine, core, 4)
    return period if memory.check_source(machine, core, 2, period) else -1


@native
def _check_length(machine: Machine, core: Core, family: int, position: int, multiple: int) -> bool:
    if family == Family.CYCLIC:
        count, period = argument(machine, core, 3), argument(machine, core, 4)
        if not memory.is_multiple(machine, core, 4, multiple):
            return False
        if count >= 0 and (period == 0 or count % period):
            return fault(machine, Problem.SEGMENT.value, 3, count, period)
    return memory.is_multiple(machine, core, position, multiple)


@native
def _read_second_operand(machine: Machine, core: Core, family: int, count: int, period: int) -> None:
    right = scratch(machine, RIGHT)
    if period:
        lanes.read_floats(right, data_of(machine, core, 2), operand(machine, core, 2).kind, period)
        for start in range(period, count, period):
            copy_bytes(right + 4 * start, right, 4 * period)
        return
    value = 1.0
    if family == Family.SCALED:
        value = numbers.double_from(argument(machine, core, 2))
    elif family == Family.QUANTISE or family == Family.DEQUANTISE:
        position = max(min(argument(machine, core, 3), 126), -126)
        value = 2.0 ** (position if family == Family.DEQUANTISE else -position)
    for i in range(count):
        pointer(np.float32, right)[i] = value


@native
def elementwise(machine: Machine, core: Core, family: int) -> bool:
    instruction = instruction_of(machine, core)
    target, source = operand(machine, core, 0), operand(machine, core, 1)
    width = max(target.size, source.size)
    length_position = 3 if family == Family.PAIR or family == Family.SCALED or family == Family.CYCLIC else 2
    if not _check_length(machine, core, family, length_position, VECTOR_BYTES // width):
        return False
    count = argument(machine, core, length_position)
    if not (memory.check_source(machine, core, 1, count) and memory.check_target(machine, core, count)):
        return False
    period = _second_operand_period(machine, core, family, count)
    if period < 0 or not charge(machine, (count + period) * (0.125 if instruction.passes == 1 else 2)):
        return False
    if count == 0:
        return True

    marks = scratch(machine, MARKS)
    scalar_mark = register_poison(machine, core, 2) if family == Family.SCALED else 0
    fill_bytes(marks, scalar_mark, count)
    poisoned = memory.gather_poison(machine, core, 1, count, count, marks) or scalar_mark != 0
    if period:
        poisoned |= memory.gather_poison(machine, core, 2, count, period, marks)

    half = target.kind == Kind.FLOAT16
    lanes.read_floats(scratch(machine, LEFT), data_of(machine, core, 1), source.kind, count)
    _read_second_operand(machine, core, family, count, period)
    _apply(instruction.element, scratch(machine, RESULT), scratch(machine, LEFT), scratch(machine, RIGHT), count, half)
    lanes.write_floats(data_of(machine, core, 0), scratch(machine, RESULT), target.kind, count)
    if poisoned:
        memory.scatter_poison(machine, core, count, marks)
    else:
        memory.mark_target(machine, core, count * target.size, 0)
    if half and _overflowed(machine, count):
        counters_of(machine, core).half_overflows += 1

    memory.run_vector_unit(machine, core, count * width, instruction.passes, argument(machine, core, 1))
    memory.occupy(machine, core, 0, count)
    memory.occupy(machine, core, 1, count)
    if period:
        memory.occupy(machine, core, 2, period)
    return True


@native
def fill(machine: Machine, core: Core) -> bool:
    target, count = operand(machine, core, 0), argument(machine, core, 1)
    if not (
        memory.is_multiple(machine, core, 1, VECTOR_BYTES // target.size) and memory.check_target(machine, core, count)
    ):
        return False
    if not charge(machine, count / 8):
        return False
    has_value = instruction_of(machine, core).count > 2
    bits = numbers.stored_bits(argument(machine, core, 2), target.kind) if has_value else 0
    data, size = data_of(machine, core, 0), int(target.size)
    for i in range(count):
        numbers.write_bits(data + i * size, bits, size)
    memory.mark_target(machine, core, count * size, register_poison(machine, core, 2) if has_value else 0)
    memory.run_vector_unit(machine, core, count * size, 1, -1)
    memory.occupy(machine, core, 0, count)
    return True
