"""The matrix unit: ``conv``, and ``mlp`` and ``matmul`` as convolutions with a filter of one pixel."""

from __future__ import annotations

import math

import numpy as np

from labkit.mlu.device import ADDRESS_ALIGNMENT
from labkit.mlu.engine import lanes, memory, streams
from labkit.mlu.engine.rearranging import fills_lanes, wram_row
from labkit.mlu.engine.state import Core, Machine
from labkit.mlu.engine.tables import (
    argument,
    charge,
    counters_of,
    data_of,
    device_of,
    instruction_of,
    operand,
    poison_of,
    scratch,
)
from labkit.mlu.intrinsics import Space
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import copy_bytes, fill_bytes, inlined, native, pointer
from labkit.runtime.native.structs import Address, Kind

PIXELS, WEIGHTS, PIXEL_MARKS, WEIGHT_MARKS, SUMS = range(5)
"""The parts of the scratch memory."""
SOURCE = 1
NO_BIAS = -1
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


@native
def _put_row(machine: Machine, core: Core, output: int, co: int, bias: int, marks: Address) -> None:
    """Write one output pixel from its channels' sums, which are doubles, and their marks."""
    kind, size = int(operand(machine, core, 0).kind), int(operand(machine, core, 0).size)
    target, shadow = data_of(machine, core, 0) + output * co * size, poison_of(machine, core, 0) + output * co * size
    for channel in range(co):
        value, mark = pointer(np.float64, scratch(machine, SUMS))[channel], int(pointer(np.uint8, marks)[channel])
        if bias != NO_BIAS:
            value += numbers.double_from(lanes.element(machine, core, bias, channel))
            mark = max(mark, lanes.mark(machine, core, bias, channel))
        if kind == Kind.FLOAT16 and numbers.HALF_OVERFLOW <= abs(value) < math.inf and not mark:
            counters_of(machine, core).half_overflows += 1
        bits = numbers.stored_bits(numbers.double_bits(numbers.rounded(value, kind)), kind)
        numbers.write_bits(target + channel * size, bits, size)
        numbers.write_bits(shadow + channel * size, mark * memory.EVERY_BYTE, size)


@inlined
def _row_marks(machine: Machine, co: int) -> Address:
    """In the scratch part SUMS, a double for each channel is followed by a float, and then by two marks."""
    return scratch(machine, SUMS) + 12 * co


@native
def _sum_integers(
    machine: Machine, corner: int, pitch: int, kh: int, run: int, co: int, scale: float, narrow: bool, poisoned: bool
) -> None:
    pixels, filters = scratch(machine, PIXELS), scratch(machine, WEIGHTS)
    for channel in range(co):
        total, mark = 0, 0
        for y in range(kh):
            pixel, weight = corner + y * pitch, (wram_row(channel, co) * kh + y) * run
            total += _dot(pixels + 2 * pixel, filters + 2 * weight, run, narrow)
            if poisoned:
                mark = max(mark, _dot_poison(machine, pixel, weight, run))
        pointer(np.float64, scratch(machine, SUMS))[channel] = total * scale
        pointer(np.uint8, _row_marks(machine, co))[channel] = mark


@native
def _first_mark(shadow: Address, nbytes: int) -> int:
    byte = memory.first_poisoned(shadow, nbytes)
    return pointer(np.uint8, shadow)[byte] if byte >= 0 else 0


@native
def _widen_floats(machine: Machine, core: Core, weights: int, pixel_count: int, depth: int, co: int) -> None:
    """Lay the filter out as [depth, co], so that the host can work on all channels at once, each in its own order."""
    size, rows = operand(machine, core, weights).size, pointer(np.float32, scratch(machine, PIXELS))
    lanes.read_floats(machine, core, weights, depth * co, scratch(machine, PIXELS))
    for channel in range(co):
        first = wram_row(channel, co) * depth
        for i in range(depth):
            pointer(np.float32, scratch(machine, WEIGHTS))[i * co + channel] = rows[first + i]
        mark = _first_mark(poison_of(machine, core, weights) + first * size, depth * size)
        pointer(np.uint8, _row_marks(machine, co))[co + channel] = mark
    lanes.read_floats(machine, core, SOURCE, pixel_count, scratch(machine, PIXELS))
    copy_bytes(scratch(machine, PIXEL_MARKS), poison_of(machine, core, SOURCE), pixel_count * size)


@native
def _sum_floats(machine: Machine, corner: int, pitch: int, kh: int, run: int, co: int, size: int) -> None:
    """Unwritten memory may hold NaN, so here poison times zero is poison."""
    sums, marks, mark = (
        pointer(np.float32, scratch(machine, SUMS) + 8 * co),
        pointer(np.uint8, _row_marks(machine, co)),
        0,
    )
    fill_bytes(scratch(machine, SUMS) + 8 * co, 0, 4 * co)
    for y in range(kh):
        pixels = pointer(np.float32, scratch(machine, PIXELS) + 4 * (corner + y * pitch))
        mark = max(mark, _first_mark(scratch(machine, PIXEL_MARKS) + (corner + y * pitch) * size, run * size))
        for i in range(run):
            pixel, weights = pixels[i], pointer(np.float32, scratch(machine, WEIGHTS) + 4 * (y * run + i) * co)
            for channel in range(co):
                sums[channel] += pixel * weights[channel]
    for channel in range(co):
        pointer(np.float64, scratch(machine, SUMS))[channel] = sums[channel]
        marks[channel] = max(mark, marks[co + channel])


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
    floats = numbers.is_float(operand(machine, core, SOURCE).kind)
    if not charge(machine, multiply_adds * min(width, 2) / 128 + output_count + (pixel_count + weight_count) / 16):
        return False

    run, scale, poisoned = kw * ci, 2.0 ** max(min(position, 900), -900), False
    if floats:
        _widen_floats(machine, core, weights, pixel_count, kh * run, co)
    else:
        poisoned = _widen(machine, core, SOURCE, pixel_count, scratch(machine, PIXELS), scratch(machine, PIXEL_MARKS))
        poisoned |= _widen(
            machine, core, weights, weight_count, scratch(machine, WEIGHTS), scratch(machine, WEIGHT_MARKS)
        )
    narrow = width == 1 and run <= _LONGEST_NARROW_SUM
    for output in range(rows * columns):
        corner = (output // columns * stride_y * w + output % columns * stride_x) * ci
        if floats:
            _sum_floats(machine, corner, w * ci, kh, run, co, width)
        else:
            _sum_integers(machine, corner, w * ci, kh, run, co, scale, narrow, poisoned)
        _put_row(machine, core, output, co, bias, _row_marks(machine, co))

    counters = counters_of(machine, core)
    if width == 1:
        counters.int8_multiply_adds += multiply_adds
    elif width == 4:
        counters.float_multiply_adds += multiply_adds
    elif floats:
        counters.half_multiply_adds += multiply_adds
    else:
        counters.int16_multiply_adds += multiply_adds
    cycles = streams.matrix_cycles(device_of(machine), multiply_adds, width, floats)
    nbytes = output_count * operand(machine, core, 0).size
    streams.compute(machine, core, cycles, nbytes, argument(machine, core, SOURCE), argument(machine, core, 0))
    memory.occupy(machine, core, 0, output_count)
    memory.occupy(machine, core, SOURCE, pixel_count)
    memory.occupy(machine, core, weights, weight_count)
    if bias != NO_BIAS:
        memory.occupy(machine, core, bias, co)
    return True


@native
def _check_channels(machine: Machine, core: Core, inputs: int, outputs: int) -> bool:
    multiple = ADDRESS_ALIGNMENT // operand(machine, core, SOURCE).size
    if not (memory.at_least(machine, core, inputs, 1) and memory.at_least(machine, core, outputs, 1)):
        return False
    return memory.is_multiple(machine, core, inputs, multiple) and fills_lanes(machine, core, outputs)


@inlined
def _position(machine: Machine, core: Core, place: int) -> int:
    """The forms for half and float have none."""
    return argument(machine, core, place) if place < instruction_of(machine, core).count else 0


@native
def conv(machine: Machine, core: Core) -> bool:
    has_bias = operand(machine, core, 3).is_pointer
    first = 4 if has_bias else 3
    if not (
        _check_channels(machine, core, first, first + 7) and memory.are_positive(machine, core, first + 1, first + 7)
    ):
        return False
    ci, h, w = argument(machine, core, first), argument(machine, core, first + 1), argument(machine, core, first + 2)
    kh, kw = argument(machine, core, first + 3), argument(machine, core, first + 4)
    stride_x, stride_y = argument(machine, core, first + 5), argument(machine, core, first + 6)
    co, position = argument(machine, core, first + 7), _position(machine, core, first + 8)
    if not (memory.at_least(machine, core, first + 1, kh) and memory.at_least(machine, core, first + 2, kw)):
        return False
    return _convolve(machine, core, 2, 3 if has_bias else NO_BIAS, ci, h, w, kh, kw, stride_x, stride_y, co, position)


@native
def mlp(machine: Machine, core: Core) -> bool:
    height, width, position = argument(machine, core, 4), argument(machine, core, 5), argument(machine, core, 6)
    return _check_channels(machine, core, 5, 4) and _convolve(
        machine, core, 3, 2, width, 1, 1, 1, 1, 1, 1, height, position
    )


@native
def matmul(machine: Machine, core: Core) -> bool:
    m, k, n = argument(machine, core, 3), argument(machine, core, 4), argument(machine, core, 5)
    if not (memory.at_least(machine, core, 3, 1) and _check_channels(machine, core, 4, 5)):
        return False
    return _convolve(machine, core, 2, NO_BIAS, k, m, 1, 1, 1, 1, 1, n, _position(machine, core, 6))
