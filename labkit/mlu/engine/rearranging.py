"""The vector intrinsics that only move elements. Each sets its source aside first, poison and all."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import ADDRESS_ALIGNMENT, VECTOR_BYTES, WRAM_LANES
from labkit.mlu.engine import lanes, memory, reductions
from labkit.mlu.engine.lanes import LEFT, MARKS, RESULT, RIGHT
from labkit.mlu.engine.state import Core, Machine, Problem
from labkit.mlu.engine.tables import argument, charge, data_of, fault, instruction_of, operand, poison_of, scratch
from labkit.mlu.intrinsics import Variant
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import copy_bytes, fill_bytes, inlined, native, pointer
from labkit.runtime.native.structs import Address, Kind


@native
def _set_source_aside(machine: Machine, core: Core, nbytes: int) -> None:
    copy_bytes(scratch(machine, RIGHT), data_of(machine, core, 1), nbytes)
    copy_bytes(scratch(machine, RESULT), poison_of(machine, core, 1), nbytes)


@inlined
def _place_element(
    machine: Machine, target: Address, shadow: Address, to_index: int, from_index: int, size: int
) -> None:
    bits = numbers.read_register(scratch(machine, RIGHT) + from_index * size, Kind.INT64.value, size)
    numbers.write_bits(target + to_index * size, bits, size)
    marks = numbers.read_register(scratch(machine, RESULT) + from_index * size, Kind.INT64.value, size)
    numbers.write_bits(shadow + to_index * size, marks, size)


@native
def _place_bytes(machine: Machine, core: Core, to_byte: int, from_byte: int, nbytes: int) -> None:
    copy_bytes(data_of(machine, core, 0) + to_byte, scratch(machine, RIGHT) + from_byte, nbytes)
    copy_bytes(poison_of(machine, core, 0) + to_byte, scratch(machine, RESULT) + from_byte, nbytes)


@native
def _begin(machine: Machine, core: Core, target_count: int, source_count: int) -> bool:
    """The checks of an intrinsic that cannot work in place."""
    if not (memory.check_source(machine, core, 1, source_count) and memory.check_target(machine, core, target_count)):
        return False
    if not (memory.are_disjoint(machine, core, target_count, source_count) and charge(machine, target_count)):
        return False
    _set_source_aside(machine, core, source_count * operand(machine, core, 1).size)
    return True


@native
def _check_masked(machine: Machine, core: Core) -> bool:
    return memory.is_length(machine, core, 3, VECTOR_BYTES // operand(machine, core, 0).size) and memory.check_source(
        machine, core, 1, argument(machine, core, 3)
    )


@native
def collect(machine: Machine, core: Core) -> bool:
    count, size = argument(machine, core, 3), int(operand(machine, core, 0).size)
    if not (_check_masked(machine, core) and reductions.read_written(machine, core, 2, count)):
        return False
    if not memory.check_target(machine, core, reductions.non_zeros(machine, count)):
        return False
    _set_source_aside(machine, core, count * size)
    target, shadow, kept = data_of(machine, core, 0), poison_of(machine, core, 0), 0
    for i in range(count):
        if pointer(np.float32, scratch(machine, LEFT))[i] != 0:
            _place_element(machine, target, shadow, kept, i, size)
            kept += 1
    memory.finish(machine, core, kept, count)
    memory.occupy(machine, core, 2, count)
    memory.give_result(machine, core, kept)
    return True


@native
def maskmove(machine: Machine, core: Core) -> bool:
    count, size = argument(machine, core, 3), int(operand(machine, core, 0).size)
    if not (_check_masked(machine, core) and memory.check_source(machine, core, 2, count)):
        return False
    if not (memory.check_target(machine, core, count) and charge(machine, count)):
        return False
    marks = scratch(machine, MARKS)
    fill_bytes(marks, 0, count)
    memory.gather_poison(machine, core, 2, count, count, marks)
    lanes.read_floats(machine, core, 2, count, scratch(machine, LEFT))
    _set_source_aside(machine, core, count * size)
    target, shadow = data_of(machine, core, 0), poison_of(machine, core, 0)
    for i in range(count):
        if pointer(np.float32, scratch(machine, LEFT))[i] != 0:
            _place_element(machine, target, shadow, i, i, size)
        if pointer(np.uint8, marks)[i]:
            fill_bytes(shadow + i * size, pointer(np.uint8, marks)[i], size)
    memory.finish(machine, core, count, count)
    memory.occupy(machine, core, 2, count)
    return True


@native
def look_up(machine: Machine, core: Core) -> bool:
    count, entries = argument(machine, core, 3), argument(machine, core, 4)
    if not (_check_masked(machine, core) and memory.at_least(machine, core, 4, 1)):
        return False
    if not (memory.check_source(machine, core, 2, entries) and memory.check_target(machine, core, count)):
        return False
    if not charge(machine, 6.0 * count):
        return False
    for i in range(count):
        index, value, poison = lanes.element(machine, core, 1, i), 0, lanes.mark(machine, core, 1, i)
        if 0 <= index < entries:
            value, poison = lanes.element(machine, core, 2, index), max(poison, lanes.mark(machine, core, 2, index))
        lanes.put(machine, core, i, value, poison)
    lanes.commit(machine, core, count)
    memory.finish(machine, core, count, count)
    memory.occupy(machine, core, 2, entries)
    return True


@native
def transpose(machine: Machine, core: Core) -> bool:
    """Also mirror and the rotations."""
    height, width, size = argument(machine, core, 2), argument(machine, core, 3), int(operand(machine, core, 0).size)
    multiple = ADDRESS_ALIGNMENT // size
    if not (memory.is_length(machine, core, 2, multiple) and memory.is_length(machine, core, 3, multiple)):
        return False
    count, variant = memory.capped(float(height) * width), instruction_of(machine, core).variant
    if not _begin(machine, core, count, count):
        return False
    # Where the source's first element goes, and how far each of its rows and columns moves it on.
    first, per_row, per_column = 0, 1, height
    if variant == Variant.MIRROR:
        first, per_row, per_column = width - 1, width, -1
    elif variant == Variant.ROTATE90:
        first, per_row, per_column = height - 1, -1, height
    elif variant == Variant.ROTATE180:
        first, per_row, per_column = count - 1, -width, -1
    elif variant == Variant.ROTATE270:
        first, per_row, per_column = count - height, 1, -height
    target, shadow = data_of(machine, core, 0), poison_of(machine, core, 0)
    for row in range(height if count else 0):
        for column in range(width):
            _place_element(
                machine, target, shadow, first + row * per_row + column * per_column, row * width + column, size
            )
    return memory.finish(machine, core, count, count)


@native
def pad(machine: Machine, core: Core) -> bool:
    size = operand(machine, core, 0).size
    if not (memory.are_positive(machine, core, 2, 5) and memory.is_length(machine, core, 2, VECTOR_BYTES // size)):
        return False
    for position in range(5, 9):
        if not memory.at_least(machine, core, position, 0):
            return False
    channels, height, width = argument(machine, core, 2), argument(machine, core, 3), argument(machine, core, 4)
    top, left = argument(machine, core, 5), argument(machine, core, 7)
    rows, columns = float(height) + top + argument(machine, core, 6), float(width) + left + argument(machine, core, 8)
    count, padded = memory.capped(float(height) * width * channels), memory.capped(rows * columns * channels)
    if not _begin(machine, core, padded, count):
        return False
    fill_bytes(data_of(machine, core, 0), 0, padded * size)
    memory.mark_target(machine, core, padded * size, 0)
    pixel = channels * size
    for row in range(height):
        _place_bytes(machine, core, ((top + row) * int(columns) + left) * pixel, row * width * pixel, width * pixel)
    memory.run_vector_unit(machine, core, padded * size, 1, argument(machine, core, 1))
    memory.occupy(machine, core, 0, padded)
    memory.occupy(machine, core, 1, count)
    return True


@inlined
def wram_row(channel: int, channels: int) -> int:
    """WRAM deals a filter across its lanes, so this is the row that an output channel really gets."""
    return channel % WRAM_LANES * (channels // WRAM_LANES) + channel // WRAM_LANES


@native
def fills_lanes(machine: Machine, core: Core, position: int) -> bool:
    """Check a count of output channels."""
    channels = argument(machine, core, position)
    return channels % WRAM_LANES == 0 or fault(machine, Problem.LENGTH.value, position, channels, WRAM_LANES)


@native
def reshape_filter(machine: Machine, core: Core) -> bool:
    if not (memory.are_positive(machine, core, 2, 6) and fills_lanes(machine, core, 2)):
        return False
    channels = argument(machine, core, 2)
    row = float(argument(machine, core, 3)) * argument(machine, core, 4) * argument(machine, core, 5)
    count = memory.capped(row * channels)
    if not _begin(machine, core, count, count):
        return False
    nbytes = int(row) * operand(machine, core, 0).size
    for channel in range(channels):
        _place_bytes(machine, core, wram_row(channel, channels) * nbytes, channel * nbytes, nbytes)
    return memory.finish(machine, core, count, count)


@native
def move(machine: Machine, core: Core) -> bool:
    given, nbytes = instruction_of(machine, core).count, argument(machine, core, 2)
    for position in range(2, given):
        if not memory.is_multiple(machine, core, position, 1):
            return False
    to_step, from_step, gaps = 0, 0, 0
    if given > 3 and nbytes:
        to_step, from_step, gaps = argument(machine, core, 3), argument(machine, core, 4), argument(machine, core, 5)
    written, read = float(to_step) * gaps + nbytes, float(from_step) * gaps + nbytes
    to_size, from_size = operand(machine, core, 0).size, operand(machine, core, 1).size
    if not (
        memory.check_source(machine, core, 1, read / from_size)
        and memory.check_target(machine, core, written / to_size)
    ):
        return False
    if not charge(machine, (gaps + 1.0) * (8 + nbytes / 32) + read / 32):
        return False
    _set_source_aside(machine, core, int(read))
    for piece in range(gaps + 1):
        _place_bytes(machine, core, piece * to_step, piece * from_step, nbytes)
    # A piece takes whole cycles of the vector unit (assumed).
    occupied = (gaps + 1) * ((nbytes + VECTOR_BYTES - 1) // VECTOR_BYTES * VECTOR_BYTES)
    memory.run_vector_unit(machine, core, occupied, 1, argument(machine, core, 1))
    memory.occupy(machine, core, 0, -(-int(written) // to_size))
    memory.occupy(machine, core, 1, -(-int(read) // from_size))
    return True
