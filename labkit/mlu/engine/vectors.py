"""The element-wise intrinsics. Most widen their operands to float32, apply their row's function, and narrow."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from labkit.mlu import intrinsics
from labkit.mlu.device import VECTOR_BYTES
from labkit.mlu.engine import lanes, memory
from labkit.mlu.engine.lanes import LEFT, MARKS, RESULT, RIGHT
from labkit.mlu.engine.state import NO_OPERATION, Core, Machine, Operation, Problem
from labkit.mlu.engine.tables import (
    argument,
    charge,
    counters_of,
    data_of,
    excused,
    fault,
    instruction_of,
    operand,
    register_poison,
    scratch,
)
from labkit.mlu.intrinsics import Family
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import copy_bytes, fill_bytes, inlined, native, pointer, untyped
from labkit.runtime.native.structs import Address, Kind

_ELEMENT_STEPS = 3
"""About how many scalar steps take as long to simulate as one element that is not widened to float32."""


@inlined
def _narrowed(value: np.float32, half: bool) -> np.float32:
    return numbers.from_half(numbers.to_half(value)) if half else value


_HELPERS: dict[str, Any] = {"narrowed": _narrowed}


def _compiled_element(function: Any) -> Any:
    """A function from the table, with native versions of the helpers that it calls."""
    return untyped(FunctionType(function.__code__, function.__globals__ | _HELPERS), inline=True)


for _helper in intrinsics.ELEMENT_HELPERS:
    _HELPERS[_helper.__name__] = _compiled_element(_helper)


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
def _check_segment(machine: Machine, core: Core, position: int, multiple: int) -> bool:
    """Check a segment's length, which follows the whole length at ``position``."""
    count, period = argument(machine, core, position), argument(machine, core, position + 1)
    if not memory.is_length(machine, core, position + 1, multiple):
        return False
    if count > 0 and period == 0:
        return fault(machine, Problem.SEGMENT.value, position, count, period)
    return count <= 0 or count % period == 0 or excused(machine, core, Problem.SEGMENT.value, position, count, period)


@native
def _check_operands(machine: Machine, core: Core, sources: int, count: int, period: int) -> bool:
    """Check the destination and so many sources. Those after the first are scalars, or have ``period`` elements."""
    if not (memory.check_source(machine, core, 1, count) and memory.check_target(machine, core, count)):
        return False
    for position in range(1, 1 + sources):
        length = count if position == 1 else period
        if operand(machine, core, position).is_pointer and not (
            memory.check_source(machine, core, position, length)
            and memory.stays_ahead(machine, core, position, count, length)
        ):
            return False
    return True


@native
def _queue(machine: Machine, core: Core, sources: int, count: int, period: int) -> bool:
    width = max(operand(machine, core, 0).size, operand(machine, core, 1).size)
    memory.run_vector_unit(
        machine, core, count * width, instruction_of(machine, core).passes, argument(machine, core, 1)
    )
    for position in range(1 + sources):
        if operand(machine, core, position).is_pointer:
            memory.occupy(machine, core, position, count if position < 2 else period)
    return True


@native
def _read_second_operand(machine: Machine, core: Core, family: int, count: int, period: int) -> bool:
    """Widen it into the scratch part RIGHT, and add its poison to MARKS. True if it has any."""
    right, value, poison = scratch(machine, RIGHT), 1.0, 0
    if family == Family.PAIR or family == Family.CYCLIC:
        if operand(machine, core, 2).is_pointer:
            lanes.read_floats(machine, core, 2, period, right)
            for start in range(period, count, period):
                copy_bytes(right + 4 * start, right, 4 * min(period, count - start))
            return memory.gather_poison(machine, core, 2, count, period, scratch(machine, MARKS))
        bits, poison = argument(machine, core, 2), register_poison(machine, core, 2)
        value = numbers.double_from(bits) if numbers.is_float(operand(machine, core, 2).kind) else float(bits)
        fill_bytes(scratch(machine, MARKS), poison, count)
    elif family == Family.QUANTISE or family == Family.DEQUANTISE:
        position = argument(machine, core, 3) - (
            argument(machine, core, 4) if instruction_of(machine, core).count > 4 else 0
        )
        value = 2.0 ** max(min(position if family == Family.DEQUANTISE else -position, 126), -126)
    for i in range(count):
        pointer(np.float32, right)[i] = value
    return poison != 0


@native
def _on_floats(machine: Machine, core: Core, family: int, count: int, period: int) -> None:
    marks, target = scratch(machine, MARKS), operand(machine, core, 0)
    fill_bytes(marks, 0, count)
    poisoned = _read_second_operand(machine, core, family, count, period)
    poisoned |= memory.gather_poison(machine, core, 1, count, count, marks)
    lanes.read_floats(machine, core, 1, count, scratch(machine, LEFT))
    which, half = instruction_of(machine, core).element, target.kind == Kind.FLOAT16
    _apply(which, scratch(machine, RESULT), scratch(machine, LEFT), scratch(machine, RIGHT), count, half)
    lanes.write_floats(machine, core, count, scratch(machine, RESULT))
    if poisoned:
        memory.scatter_poison(machine, core, count, marks)
    else:
        memory.mark_target(machine, core, count * target.size, 0)
    if half and _overflowed(machine, count):
        counters_of(machine, core).half_overflows += 1


@native
def _on_integers(machine: Machine, core: Core, sources: int, count: int, period: int) -> None:
    operation, kind = instruction_of(machine, core).operation, operand(machine, core, 0).kind
    right, right_mark = -1, 0  # With one source, the operation is abs, or xor with every bit.
    for i in range(count):
        left, left_mark = lanes.element(machine, core, 1, i), lanes.mark(machine, core, 1, i)
        if sources == 2:
            right, right_mark = lanes.element(machine, core, 2, i % period), lanes.mark(machine, core, 2, i % period)
        masked = operation == Operation.AND and not ((left or left_mark) and (right or right_mark))
        lanes.put(
            machine, core, i, lanes.combine(operation, kind, left, right), 0 if masked else max(left_mark, right_mark)
        )
    lanes.commit(machine, core, count)


@native
def elementwise(machine: Machine, core: Core, family: int) -> bool:
    instruction, target = instruction_of(machine, core), operand(machine, core, 0)
    sources = 2 if family == Family.PAIR or family == Family.CYCLIC else 1
    multiple = VECTOR_BYTES // max(target.size, operand(machine, core, 1).size)
    if family == Family.CYCLIC and not _check_segment(machine, core, 3, multiple):
        return False
    count = argument(machine, core, sources + 1)
    period = argument(machine, core, 4) if family == Family.CYCLIC else count
    if not (
        memory.is_length(machine, core, sources + 1, multiple)
        and _check_operands(machine, core, sources, count, period)
    ):
        return False
    on_integers = instruction.operation != NO_OPERATION and not numbers.is_float(target.kind)
    elements = count + (period if sources == 2 and operand(machine, core, 2).is_pointer else 0)
    if not charge(machine, elements * (_ELEMENT_STEPS if on_integers else 0.125 if instruction.passes == 1 else 2)):
        return False
    if count == 0:
        return True
    if on_integers:
        _on_integers(machine, core, sources, count, period)
    else:
        _on_floats(machine, core, family, count, period)
    return _queue(machine, core, sources, count, period)


@native
def fusion(machine: Machine, core: Core) -> bool:
    instruction, kind, count = instruction_of(machine, core), operand(machine, core, 0).kind, argument(machine, core, 4)
    has_segment = instruction.count > 5
    if not memory.is_length(machine, core, 4, 1) or (has_segment and not _check_segment(machine, core, 4, 1)):
        return False
    period = argument(machine, core, 5) if has_segment else count
    if not (_check_operands(machine, core, 3, count, period) and charge(machine, 3.0 * count * _ELEMENT_STEPS)):
        return False
    first, second = Operation.ADD.value + instruction.variant // 3, Operation.ADD.value + instruction.variant % 3
    for i in range(count):
        value, poison = lanes.element(machine, core, 1, i), lanes.mark(machine, core, 1, i)
        for position in range(2, 4):
            other = lanes.element(machine, core, position, i % period)
            value = lanes.combine(first if position == 2 else second, kind, value, other)
            poison = max(poison, lanes.mark(machine, core, position, i % period))
        lanes.put(machine, core, i, value, poison)
    lanes.commit(machine, core, count)
    return _queue(machine, core, 3, count, period)


@native
def fill(machine: Machine, core: Core) -> bool:
    target, count = operand(machine, core, 0), argument(machine, core, 1)
    if not (
        memory.is_length(machine, core, 1, VECTOR_BYTES // target.size) and memory.check_target(machine, core, count)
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
