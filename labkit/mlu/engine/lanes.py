"""Reading and writing the elements of a vector.

The common intrinsics widen whole vectors to float32, which the host can vectorise. The others take one element at a
time, as a register holds it, and gather their results in the scratch memory so that they can work in place.
"""

from __future__ import annotations

import math

import numpy as np

from labkit.mlu.engine import alu, memory
from labkit.mlu.engine.state import Core, Machine
from labkit.mlu.engine.tables import argument, counters_of, data_of, operand, poison_of, register_poison, scratch
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import copy_bytes, inlined, native, pointer
from labkit.runtime.native.numbers import from_half, to_half
from labkit.runtime.native.structs import Address, Kind

LEFT, RIGHT, RESULT, MARKS = range(4)
"""The parts of the scratch memory."""


@native
def read_floats(machine: Machine, core: Core, position: int, count: int, target: Address) -> None:
    """Widen an operand to float32, which holds a half, an int8 or an int16 exactly."""
    floats, source = pointer(np.float32, target), data_of(machine, core, position)
    kind, size = operand(machine, core, position).kind, operand(machine, core, position).size
    if kind == Kind.FLOAT16:
        for i in range(count):
            floats[i] = from_half(pointer(np.uint16, source)[i])
    elif kind == Kind.FLOAT32:
        for i in range(count):
            floats[i] = pointer(np.float32, source)[i]
    elif kind == Kind.INT16:
        for i in range(count):
            floats[i] = pointer(np.int16, source)[i]
    elif kind == Kind.INT8:
        for i in range(count):
            floats[i] = pointer(np.int8, source)[i]
    else:
        for i in range(count):
            floats[i] = numbers.read_register(source + i * size, kind, size)


@inlined
def _saturated(value: np.float32, largest: np.float32) -> np.float32:
    return min(max(np.rint(value), -largest - np.float32(1)), largest) if value == value else np.float32(0)


@native
def write_floats(machine: Machine, core: Core, count: int, source: Address) -> None:
    """Narrow float32 into the destination. Its 24 bits are enough for +, - and * to round as if computed in half."""
    floats, target = pointer(np.float32, source), data_of(machine, core, 0)
    kind, size = operand(machine, core, 0).kind, operand(machine, core, 0).size
    if kind == Kind.FLOAT16:
        for i in range(count):
            pointer(np.uint16, target)[i] = to_half(floats[i])
    elif kind == Kind.FLOAT32:
        for i in range(count):
            pointer(np.float32, target)[i] = floats[i]
    elif kind == Kind.INT16:
        for i in range(count):
            pointer(np.int16, target)[i] = np.int32(_saturated(floats[i], np.float32(32767)))
    elif kind == Kind.INT8:
        for i in range(count):
            pointer(np.int8, target)[i] = np.int32(_saturated(floats[i], np.float32(127)))
    else:
        least, most = (0.0, 255.0) if kind == Kind.UINT8 else (-(2.0**31), 2.0**31 - 1)
        for i in range(count):
            whole = min(max(np.rint(np.float64(floats[i])), least), most) if floats[i] == floats[i] else 0.0
            numbers.write_bits(target + i * size, int(whole), size)


@native
def element(machine: Machine, core: Core, position: int, index: int) -> int:
    """One element of an operand. A scalar operand is the same at every index."""
    source = operand(machine, core, position)
    if not source.is_pointer:
        return numbers.wrapped(argument(machine, core, position), source.kind)
    return numbers.read_register(data_of(machine, core, position) + index * source.size, source.kind, source.size)


@native
def mark(machine: Machine, core: Core, position: int, index: int) -> int:
    """The poison of that element."""
    source = operand(machine, core, position)
    if not source.is_pointer:
        return register_poison(machine, core, position)
    return memory.element_poison(poison_of(machine, core, position) + index * source.size, source.size)


@native
def combine(operation: int, kind: int, left: int, right: int) -> int:
    """A scalar operation on two elements, before it is rounded or wrapped."""
    if numbers.is_float(kind):
        return numbers.double_bits(alu.on_floats(operation, numbers.double_from(left), numbers.double_from(right)))
    return 0 if alu.integers_fault(operation, right) else alu.on_c_integers(operation, left, right, False)


@native
def store(machine: Machine, core: Core, target: Address, value: int, poison: int) -> None:
    """Round or wrap a result to the destination's type, and write it."""
    kind = operand(machine, core, 0).kind
    if numbers.is_float(kind):
        exact = numbers.double_from(value)
        if kind == Kind.FLOAT16 and numbers.HALF_OVERFLOW <= abs(exact) < math.inf and not poison:
            counters_of(machine, core).half_overflows += 1
        value = numbers.stored_bits(numbers.double_bits(numbers.rounded(exact, kind)), kind)
    numbers.write_bits(target, value, operand(machine, core, 0).size)


@native
def put(machine: Machine, core: Core, index: int, value: int, poison: int) -> None:
    """Set one result aside until `commit`."""
    store(machine, core, scratch(machine, RESULT) + index * operand(machine, core, 0).size, value, poison)
    pointer(np.uint8, scratch(machine, MARKS))[index] = poison


@native
def commit(machine: Machine, core: Core, count: int) -> None:
    copy_bytes(data_of(machine, core, 0), scratch(machine, RESULT), count * operand(machine, core, 0).size)
    memory.scatter_poison(machine, core, count, scratch(machine, MARKS))
