"""The checks that every access passes: bounds, address space, alignment, copies in flight, and poison."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import ADDRESS_ALIGNMENT, VECTOR_BYTES
from labkit.mlu.engine import streams
from labkit.mlu.engine.state import HIGH, LOW, NO_RESULT, OFFSET, Core, Extent, Machine, Problem, Region
from labkit.mlu.engine.tables import (
    EXTENT,
    argument,
    counters_of,
    device_of,
    excused,
    fault,
    instruction_of,
    is_series_300,
    offset_of,
    operand,
    poison_of,
    region_of,
)
from labkit.mlu.intrinsics import Space
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import fill_bytes, inlined, native, pointer, record
from labkit.runtime.native.structs import Address

EVERY_BYTE = 0x0101010101010101
"""Times a mark, this repeats it in each byte of an element."""
FARTHEST = 1 << 48
"""Offsets and sizes are capped here, far outside any memory, so that sums of them cannot wrap round."""


@inlined
def capped(nbytes: float) -> int:
    return int(max(min(nbytes, FARTHEST), -FARTHEST))


@inlined
def is_backed(region: Region, start: int, nbytes: int) -> bool:
    """Whether the simulator has memory behind these bytes."""
    return -region.margin <= start and start + nbytes <= region.nbytes + region.margin


@native
def in_bounds(machine: Machine, core: Core, position: int, nbytes: int, clips: bool) -> bool:
    """``clips`` says that the caller leaves out any bytes that are not backed, so that any overrun can be excused."""
    slots = pointer(np.int64, core.registers + 8 * operand(machine, core, position).slot)
    if nbytes == 0 or (slots[LOW] <= slots[OFFSET] and slots[OFFSET] + nbytes <= slots[HIGH]):
        return True
    if clips or is_backed(region_of(machine, core, position), slots[OFFSET], nbytes):
        return excused(machine, core, Problem.EXTENT.value, position, nbytes, 0)
    return fault(machine, Problem.EXTENT.value, position, nbytes, 0)


@native
def is_multiple(machine: Machine, core: Core, position: int, multiple: int) -> bool:
    """Check a count of elements."""
    count = argument(machine, core, position)
    if count < 0:
        return fault(machine, Problem.NEGATIVE.value, position, count, 0)
    return count % multiple == 0 or excused(machine, core, Problem.LENGTH.value, position, count, multiple)


@native
def is_length(machine: Machine, core: Core, position: int, multiple: int) -> bool:
    """Check a vector's length, which must be a multiple only before the 300 series."""
    return is_multiple(machine, core, position, 1 if is_series_300(machine) else multiple)


@native
def at_least(machine: Machine, core: Core, position: int, least: int) -> bool:
    value = argument(machine, core, position)
    return value >= least or fault(machine, Problem.SHAPE.value, position, value, least)


@native
def are_positive(machine: Machine, core: Core, first: int, end: int) -> bool:
    for position in range(first, end):  # noqa: SIM110
        if not at_least(machine, core, position, 1):
            return False
    return True


@inlined
def _overlaps(extent: Extent, start: int, size: int) -> bool:
    """Whether any piece of the extent overlaps one run of bytes."""
    piece = 0
    if extent.stride and start >= extent.start + extent.size:
        piece = (start - extent.start - extent.size) // extent.stride + 1
    first = extent.start + piece * extent.stride
    return piece < extent.pieces and first < start + size and start < first + extent.size


@native
def clear_of_copies(
    machine: Machine, core: Core, position: int, buffer: int, start: int, size: int, write: bool, queue: int
) -> bool:
    """Check bytes against the core's copies in flight, other than those ahead on the stream ``queue``."""
    machine.steps += core.in_flight_count
    for index in range(core.in_flight_count):
        extent: Extent = record(EXTENT, core.in_flight, index)
        conflicts = extent.buffer == buffer and (write or extent.write) and extent.stream != queue
        if conflicts and _overlaps(extent, start, size):
            machine.other_site, machine.other_write = extent.site, extent.write
            return excused(machine, core, Problem.RACE_COPY.value, position, buffer, int(write))
    return True


@native
def check_operand(machine: Machine, core: Core, position: int, count: float, space: int, write: bool) -> bool:
    """Check ``count`` elements of an operand of the vector or matrix unit."""
    region, start = region_of(machine, core, position), offset_of(machine, core, position)
    nbytes = capped(count * operand(machine, core, position).size)
    if region.space != space:
        return fault(machine, Problem.SPACE.value, position, space, 0)
    if not in_bounds(machine, core, position, nbytes, False):
        return False
    misaligned = start % ADDRESS_ALIGNMENT and not is_series_300(machine)
    if misaligned and not excused(machine, core, Problem.ADDRESS.value, position, start, ADDRESS_ALIGNMENT):
        return False
    if region.in_flight and nbytes:
        return clear_of_copies(machine, core, position, argument(machine, core, position), start, nbytes, write, -1)
    return True


@inlined
def check_source(machine: Machine, core: Core, position: int, count: float) -> bool:
    return check_operand(machine, core, position, count, Space.NRAM.value, False)


@inlined
def check_target(machine: Machine, core: Core, count: float) -> bool:
    return check_operand(machine, core, 0, count, Space.NRAM.value, True)


@native
def are_disjoint(machine: Machine, core: Core, target_count: int, source_count: int) -> bool:
    """Check that the destination does not overlap the first source."""
    target, source = offset_of(machine, core, 0), offset_of(machine, core, 1)
    target_end = target + target_count * operand(machine, core, 0).size
    source_end = source + source_count * operand(machine, core, 1).size
    if argument(machine, core, 0) == argument(machine, core, 1) and target < source_end and source < target_end:
        return excused(machine, core, Problem.IN_PLACE.value, 0, 0, 0)
    return True


@native
def stays_ahead(machine: Machine, core: Core, position: int, count: int, period: int) -> bool:
    """Check that a unit which streams from front to back would read this source before it overwrites it."""
    if argument(machine, core, 0) != argument(machine, core, position):
        return True
    target, source = offset_of(machine, core, 0), offset_of(machine, core, position)
    target_end = target + count * operand(machine, core, 0).size
    source_end = source + period * operand(machine, core, position).size
    if target_end - target <= VECTOR_BYTES or source_end <= target or (target <= source and target_end <= source_end):
        return True
    return excused(machine, core, Problem.OVERLAP.value, position, 0, 0)


@native
def occupy(machine: Machine, core: Core, position: int, count: int) -> None:
    """Keep other streams off an operand until the work just queued is done. Operand 0 is the one written."""
    start, nbytes = offset_of(machine, core, position), count * operand(machine, core, position).size
    streams.hold(machine, core, argument(machine, core, position), start, nbytes, position == 0)


@native
def give_result(machine: Machine, core: Core, register: int) -> None:
    """Hand a number to the scalar stream, which waits for it unless nothing uses it."""
    result = instruction_of(machine, core).result
    if result != NO_RESULT:
        pointer(np.int64, core.registers)[result], pointer(np.uint8, core.poison)[result] = register, 0
        streams.stall(machine, core, core.compute_free)


@native
def run_vector_unit(machine: Machine, core: Core, nbytes: int, passes: int, source: int) -> None:
    counters = counters_of(machine, core)
    counters.vector_instructions += 1
    counters.vector_bytes += nbytes * passes
    cycles = streams.vector_cycles(device_of(machine), nbytes, passes)
    streams.compute(machine, core, cycles, nbytes, source, argument(machine, core, 0))


@native
def finish(machine: Machine, core: Core, target_count: int, source_count: int) -> bool:
    """Queue one pass over the first source, which writes so many elements of the destination."""
    run_vector_unit(machine, core, source_count * operand(machine, core, 1).size, 1, argument(machine, core, 1))
    occupy(machine, core, 0, target_count)
    occupy(machine, core, 1, source_count)
    return True


@native
def first_poisoned(shadow: Address, nbytes: int) -> int:
    """The first poisoned byte, or -1."""
    marks = pointer(np.uint8, shadow)
    any_mark = np.uint8(0)
    for i in range(nbytes):
        any_mark = np.uint8(any_mark | marks[i])
    if any_mark:
        for i in range(nbytes):
            if marks[i]:
                return i
    return -1


@inlined
def element_poison(shadow: Address, size: int) -> int:
    mark = 0
    for i in range(size):
        mark = max(mark, pointer(np.uint8, shadow)[i])
    return mark


@inlined
def _merge_marks(marks: Address, shadow: Address, count: int, size: int) -> None:
    found = pointer(np.uint8, marks)
    for i in range(count):
        found[i] = max(found[i], np.uint8(element_poison(shadow + i * size, size)))


@native
def gather_poison(machine: Machine, core: Core, position: int, count: int, period: int, marks: Address) -> bool:
    """Add an operand's poison to one mark per element; the operand repeats every ``period``. True if it has any."""
    shadow, size = poison_of(machine, core, position), operand(machine, core, position).size
    if first_poisoned(shadow, period * size) < 0:
        return False
    machine.steps += count // 16
    for start in range(0, count, period):
        # With the size as a literal, each case becomes a loop of its own that the host can vectorise.
        length = min(period, count - start)
        if size == 2:
            _merge_marks(marks + start, shadow, length, 2)
        elif size == 4:
            _merge_marks(marks + start, shadow, length, 4)
        else:
            _merge_marks(marks + start, shadow, length, size)
    return True


@native
def scatter_poison(machine: Machine, core: Core, count: int, marks: Address) -> None:
    """Give the destination one mark per element."""
    shadow, size = poison_of(machine, core, 0), int(operand(machine, core, 0).size)
    for i in range(count):
        numbers.write_bits(shadow + i * size, pointer(np.uint8, marks)[i] * EVERY_BYTE, size)


@inlined
def mark_target(machine: Machine, core: Core, nbytes: int, mark: int) -> None:
    fill_bytes(poison_of(machine, core, 0), mark, nbytes)
