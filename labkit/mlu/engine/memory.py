"""The checks that every access passes: bounds, address space, alignment, copies in flight, and poison."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import ADDRESS_ALIGNMENT
from labkit.mlu.engine import streams
from labkit.mlu.engine.state import HIGH, LOW, OFFSET, Core, Extent, Machine, Problem
from labkit.mlu.engine.tables import (
    EXTENT,
    argument,
    counters_of,
    device_of,
    fault,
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


@native
def in_bounds(machine: Machine, core: Core, position: int, nbytes: int) -> bool:
    slots = pointer(np.int64, core.registers + 8 * operand(machine, core, position).slot)
    if nbytes and (slots[OFFSET] < slots[LOW] or slots[OFFSET] + nbytes > slots[HIGH]):
        return fault(machine, Problem.EXTENT.value, position, nbytes, 0)
    return True


@native
def is_multiple(machine: Machine, core: Core, position: int, multiple: int) -> bool:
    """Check a count of elements."""
    count = argument(machine, core, position)
    if count < 0:
        return fault(machine, Problem.NEGATIVE.value, position, count, 0)
    return count % multiple == 0 or fault(machine, Problem.LENGTH.value, position, count, multiple)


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
            return fault(machine, Problem.RACE_COPY.value, position, buffer, int(write))
    return True


@native
def check_operand(machine: Machine, core: Core, position: int, count: float, space: int, write: bool) -> bool:
    """Check ``count`` elements of an operand of the vector or matrix unit."""
    region, start = region_of(machine, core, position), offset_of(machine, core, position)
    nbytes = capped(count * operand(machine, core, position).size)
    if region.space != space:
        return fault(machine, Problem.SPACE.value, position, space, 0)
    if not in_bounds(machine, core, position, nbytes):
        return False
    if start % ADDRESS_ALIGNMENT:
        return fault(machine, Problem.ADDRESS.value, position, start, ADDRESS_ALIGNMENT)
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
        return fault(machine, Problem.IN_PLACE.value, 0, 0, 0)
    return True


@native
def occupy(machine: Machine, core: Core, position: int, count: int) -> None:
    """Keep other streams off an operand until the work just queued is done. Operand 0 is the one written."""
    start, nbytes = offset_of(machine, core, position), count * operand(machine, core, position).size
    streams.hold(machine, core, argument(machine, core, position), start, nbytes, position == 0)


@native
def run_vector_unit(machine: Machine, core: Core, nbytes: int, passes: int, source: int) -> None:
    counters = counters_of(machine, core)
    counters.vector_instructions += 1
    counters.vector_bytes += nbytes * passes
    cycles = streams.vector_cycles(device_of(machine), nbytes, passes)
    streams.compute(machine, core, cycles, nbytes, source, argument(machine, core, 0))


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
        if size == 2:
            _merge_marks(marks + start, shadow, period, 2)
        elif size == 4:
            _merge_marks(marks + start, shadow, period, 4)
        else:
            _merge_marks(marks + start, shadow, period, 1)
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
