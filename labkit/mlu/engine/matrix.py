"""The matrix unit: ``conv``, and ``mlp`` as a convolution of one pixel."""

from __future__ import annotations

import math

import numpy as np

from labkit.mlu.device import ADDRESS_ALIGNMENT, WRAM_LANES
from labkit.mlu.engine import memory, streams
from labkit.mlu.engine.state import Core, Machine, Problem
from labkit.mlu.engine.tables import (
    argument,
    charge,
    counters_of,
    data_of,
    device_of,
    fault,
    instruction_of,
    operand,
    poison_of,
    scratch,
)
from labkit.mlu.intrinsics import Space
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import fill_bytes, inlined, native, pointer
from labkit.runtime.native.structs import Address, Kind

PIXELS, WEIGHTS, PIXEL_MARKS, WEIGHT_MARKS = range(4)
"""The parts of the scratch memory."""
SOURCE = 1
NO_BIAS = -1
_ARGUMENTS_WITH_BIAS = 13
_LONGEST_NARROW_SUM = 1 << 16
"""This many int8 products cannot overflow 32 bits."""


@native
def _widen(machine: Machine, core: Core, position: int, count: int, values: Address, marks: Address) -> bool:
    """Copy an operand as int16, with one poison mark per element. True if it has any poison."""
    data, wide = data_of(machine, core, position), pointer(np.int16, values)
    if operand(machine, core, position).size == 1:
        for i in range(count):
            wide[i] = pointer(np.int8, data)[i]
    else:
        for i in range(count):
            wide[i] = pointer(np.int16, data)[i]
    fill_bytes(marks, 0, count)
    return memory.gather_poison(machine, core, position, count, count, marks)


@inlined
def _dot(left: Address, right: Address, count: int, narrow: bool) -> int:
    a, b = pointer(np.int16, left), pointer(np.int16, right)
    if narrow:
        short_total = np.int32(0)
        for i in range(count):
            short_total = np.int32(short_total + np.int32(a[i]) * np.int32(b[i]))
        return int(short_total)
    total = 0
    for i in range(count):
        total += int(np.int32(np.int32(a[i]) * np.int32(b[i])))
    return total


@native
def _dot_poison(machine: Machine, pixel: int, weight: int, count: int) -> int:
    """Integers have no NaN, so poison times a written zero is zero: padding one side with zeros is enough."""
    a = pointer(np.int16, scratch(machine, PIXELS) + 2 * pixel)
    b = pointer(np.int16, scratch(machine, WEIGHTS) + 2 * weight)
    a_marks = pointer(np.uint8, scratch(machine, PIXEL_MARKS) + pixel)
    b_marks = pointer(np.uint8, scratch(machine, WEIGHT_MARKS) + weight)
    mark = np.uint8(0)
    for i in range(count):
        from_a = a_marks[i] if (b_marks[i] != 0) | (b[i] != 0) else np.uint8(0)
        from_b = b_marks[i] if a[i] != 0 else np.uint8(0)
        mark = max(mark, from_a, from_b)
    return int(mark)


@inlined
def _put(machine: Machine, core: Core, index: int, channel: int, value: float, mark: int, bias: int) -> None:
    target = operand(machine, core, 0)
    kind, size = int(target.kind), int(target.size)
    if bias != NO_BIAS:
        value += numbers.double_from(numbers.read_register(data_of(machine, core, bias) + channel * size, kind, size))
        mark = max(mark, memory.element_poison(poison_of(machine, core, bias) + channel * size, size))
    if kind == Kind.FLOAT16 and numbers.HALF_OVERFLOW <= abs(value) < math.inf and not mark:
        counters_of(machine, core).half_overflows += 1
    bits = numbers.stored_bits(numbers.double_bits(numbers.rounded(value, kind)), kind)
    numbers.write_bits(data_of(machine, core, 0) + index * size, bits, size)
    numbers.write_bits(poison_of(machine, core, 0) + index * size, mark * memory.EVERY_BYTE, size)


@native
def _convolve(
    machine: Machine,
    core: Core,
    weights: int,
    bias: int,
    ci: int,
    h: int,
    w: int,
    kh: int,
    kw: int,
    stride_x: int,
    stride_y: int,
    co: int,
    position: int,
) -> bool:
    """``weights`` and ``bias`` are the places of those operands."""
    rows, columns = (h - kh) // stride_y + 1, (w - kw) // stride_x + 1
    pixel_count, weight_count = memory.capped(float(h) * w * ci), memory.capped(float(co) * kh * kw * ci)
    output_count = memory.capped(float(rows) * columns * co)
    if not memory.check_operand(machine, core, weights, weight_count, Space.WRAM.value, False):
        return False
    if not (
        memory.check_source(machine, core, SOURCE, pixel_count) and memory.check_target(machine, core, output_count)
    ):
        return False
    if bias != NO_BIAS and not memory.check_source(machine, core, bias, co):
        return False
    width = max(operand(machine, core, SOURCE).size, operand(machine, core, weights).size)
    multiply_adds = rows * columns * weight_count
    if not memory.are_disjoint(machine, core, output_count, pixel_count):
        return False
    if not charge(machine, multiply_adds * width / 128 + output_count + (pixel_count + weight_count) / 16):
        return False

    pixels, filters = scratch(machine, PIXELS), scratch(machine, WEIGHTS)
    poisoned = _widen(machine, core, SOURCE, pixel_count, pixels, scratch(machine, PIXEL_MARKS))
    poisoned |= _widen(machine, core, weights, weight_count, filters, scratch(machine, WEIGHT_MARKS))
    run, scale = kw * ci, 2.0 ** max(min(position, 900), -900)
    narrow = width == 1 and run <= _LONGEST_NARROW_SUM
    for output in range(rows * columns):
        corner = (output // columns * stride_y * w + output % columns * stride_x) * ci
        for channel in range(co):
            # WRAM deals the filter across its lanes, so this is the row that the channel really gets.
            row = channel % WRAM_LANES * (co // WRAM_LANES) + channel // WRAM_LANES
            total, mark = 0, 0
            for y in range(kh):
                pixel, weight = corner + y * w * ci, (row * kh + y) * run
                total += _dot(pixels + 2 * pixel, filters + 2 * weight, run, narrow)
                if poisoned:
                    mark = max(mark, _dot_poison(machine, pixel, weight, run))
            _put(machine, core, output * co + channel, channel, total * scale, mark, bias)

    if width == 1:
        counters_of(machine, core).int8_multiply_adds += multiply_adds
    else:
        counters_of(machine, core).int16_multiply_adds += multiply_adds
    cycles = streams.matrix_cycles(device_of(machine), multiply_adds, width)
    nbytes = output_count * operand(machine, core, 0).size
    streams.compute(machine, core, cycles, nbytes, argument(machine, core, SOURCE), argument(machine, core, 0))
    memory.occupy(machine, core, 0, output_count)
    memory.occupy(machine, core, SOURCE, pixel_count)
    memory.occupy(machine, core, weights, weight_count)
    if bias != NO_BIAS:
        memory.occupy(machine, core, bias, co)
    return True


@native
def _at_least(machine: Machine, core: Core, position: int, least: int) -> bool:
    value = argument(machine, core, position)
    return value >= least or fault(machine, Problem.SHAPE.value, position, value, least)


@native
def _check_channels(machine: Machine, core: Core, inputs: int, outputs: int) -> bool:
    multiple = ADDRESS_ALIGNMENT // operand(machine, core, SOURCE).size
    if not (_at_least(machine, core, inputs, 1) and _at_least(machine, core, outputs, 1)):
        return False
    return memory.is_multiple(machine, core, inputs, multiple) and memory.is_multiple(
        machine, core, outputs, WRAM_LANES
    )


@native
def conv(machine: Machine, core: Core) -> bool:
    has_bias = instruction_of(machine, core).count == _ARGUMENTS_WITH_BIAS
    first = 4 if has_bias else 3
    if not _check_channels(machine, core, first, first + 7):
        return False
    for position in range(first + 1, first + 7):
        if not _at_least(machine, core, position, 1):
            return False
    ci, h, w = argument(machine, core, first), argument(machine, core, first + 1), argument(machine, core, first + 2)
    kh, kw = argument(machine, core, first + 3), argument(machine, core, first + 4)
    stride_x, stride_y = argument(machine, core, first + 5), argument(machine, core, first + 6)
    co, position = argument(machine, core, first + 7), argument(machine, core, first + 8)
    if not (_at_least(machine, core, first + 1, kh) and _at_least(machine, core, first + 2, kw)):
        return False
    return _convolve(machine, core, 2, 3 if has_bias else NO_BIAS, ci, h, w, kh, kw, stride_x, stride_y, co, position)


@native
def mlp(machine: Machine, core: Core) -> bool:
    height, width, position = argument(machine, core, 4), argument(machine, core, 5), argument(machine, core, 6)
    return _check_channels(machine, core, 5, 4) and _convolve(
        machine, core, 3, 2, width, 1, 1, 1, 1, 1, 1, height, position
    )
