"""``memcpy`` and ``memcpy_async``."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import GDRAM_UNIT
from labkit.mlu.engine import history, memory, streams
from labkit.mlu.engine.state import COPIES_IN_FLIGHT, Core, Machine, Problem, Stream, Use
from labkit.mlu.engine.tables import (
    EXTENT,
    argument,
    charge,
    counters_of,
    device_of,
    excused,
    fault,
    instruction_of,
    offset_of,
    region_of,
)
from labkit.mlu.intrinsics import FIRST_DIRECTION, Space
from labkit.runtime.native.functions import copy_bytes, fill_bytes, inlined, native, pointer, record

TARGET, SOURCE, BYTES, DIRECTION, TARGET_STRIDE, SOURCE_STRIDE, SEGMENTS = range(7)
_TWO_LEVELS = 12
"""The arguments of a copy whose ends each have a stride and a segnum, and then a second pair for runs of those."""


@inlined
def is_for_memory_core(machine: Machine, core: Core) -> bool:
    route = argument(machine, core, DIRECTION) - FIRST_DIRECTION
    return route == 4 * Space.GDRAM.value + Space.SRAM.value or route == 4 * Space.SRAM.value + Space.GDRAM.value


@inlined
def _is_strided(machine: Machine, core: Core) -> bool:
    return instruction_of(machine, core).count > SEGMENTS


@native
def _count(machine: Machine, core: Core, side: int, level: int) -> int:
    """At level 0 the pieces in one run, and at level 1 the runs."""
    if instruction_of(machine, core).count == _TWO_LEVELS:
        return memory.capped(argument(machine, core, TARGET_STRIDE + 4 * side + 2 * level + 1)) + 1
    return memory.capped(argument(machine, core, SEGMENTS)) + 1 if level == 0 and _is_strided(machine, core) else 1


@native
def _stride(machine: Machine, core: Core, side: int, level: int) -> int:
    if _count(machine, core, side, level) <= 1:
        return 0
    two_levels = instruction_of(machine, core).count == _TWO_LEVELS
    return memory.capped(argument(machine, core, TARGET_STRIDE + (4 * side + 2 * level if two_levels else side)))


@native
def _pieces(machine: Machine, core: Core, side: int) -> int:
    return memory.capped(float(_count(machine, core, side, 0)) * _count(machine, core, side, 1))


@native
def _start(machine: Machine, core: Core, side: int, piece: int) -> int:
    """Where a piece starts in its buffer."""
    if piece == 0:
        return offset_of(machine, core, side)
    run, within = divmod(piece, _count(machine, core, side, 0))
    gaps = float(within) * _stride(machine, core, side, 0) + float(run) * _stride(machine, core, side, 1)
    return offset_of(machine, core, side) + memory.capped(gaps)


@native
def _span(machine: Machine, core: Core, side: int) -> int:
    span = float(argument(machine, core, BYTES))
    for level in range(2):
        span += float(_count(machine, core, side, level) - 1) * _stride(machine, core, side, level)
    return memory.capped(span)


@native
def check_route(machine: Machine, core: Core) -> bool:
    """Check the direction against the pointers and the task type."""
    route = argument(machine, core, DIRECTION) - FIRST_DIRECTION
    source, target = region_of(machine, core, SOURCE).space, region_of(machine, core, TARGET).space
    if route != 4 * source + target or (source == Space.WRAM and target == Space.WRAM):
        return fault(machine, Problem.DIRECTION.value, DIRECTION, source, target)
    no_sram = machine.task_type == 1 and (source == Space.SRAM or target == Space.SRAM)
    if no_sram and not excused(machine, core, Problem.NO_SRAM.value, 0, 0, 0):
        return False
    if _is_strided(machine, core) and (source == Space.WRAM or target == Space.WRAM):
        return fault(machine, Problem.WRAM_STRIDED.value, 0, 0, 0)
    return True


@native
def _check_sizes(machine: Machine, core: Core) -> bool:
    for position in range(BYTES, instruction_of(machine, core).count):
        if argument(machine, core, position) < 0:
            return fault(machine, Problem.NEGATIVE.value, position, argument(machine, core, position), 0)
    if argument(machine, core, BYTES) == 0:
        return True
    if _pieces(machine, core, TARGET) != _pieces(machine, core, SOURCE):
        return fault(machine, Problem.PIECES.value, 0, _pieces(machine, core, TARGET), _pieces(machine, core, SOURCE))
    if region_of(machine, core, TARGET).read_only:
        return fault(machine, Problem.READ_ONLY.value, TARGET, 0, 0)
    return memory.in_bounds(machine, core, SOURCE, _span(machine, core, SOURCE), True) and memory.in_bounds(
        machine, core, TARGET, _span(machine, core, TARGET), True
    )


@native
def _check_races(machine: Machine, core: Core, side: int, queue: int) -> bool:
    region, source = region_of(machine, core, side), region_of(machine, core, SOURCE)
    if not (region.in_flight or region.history):
        return True
    buffer, size, write = argument(machine, core, side), argument(machine, core, BYTES), side == TARGET
    use = Use.WRITE.value if write else Use.READ.value
    for piece in range(_pieces(machine, core, side)):
        start, read = _start(machine, core, side, piece), _start(machine, core, SOURCE, piece)
        if region.in_flight and not memory.clear_of_copies(machine, core, side, buffer, start, size, write, queue):
            return False
        values = source.data + read if memory.is_backed(source, read, size) else 0
        if region.history and not history.visit(machine, core, region, start, size, use, values):
            machine.problem_operand = side
            return False
        if not charge(machine, 0):
            return False
    return True


@native
def _lines_touched(machine: Machine, core: Core, side: int) -> int:
    region = region_of(machine, core, side)
    if not region.history:
        return 0
    by_piece = float(_pieces(machine, core, side)) * (argument(machine, core, BYTES) // history.LINE + 2)
    return min(memory.capped(by_piece), min(_span(machine, core, side), region.nbytes) // history.LINE + 2)


@native
def _move_piece(machine: Machine, core: Core, written: int, read: int, size: int) -> bool:
    """Bytes that an excused overrun takes from nowhere are zeros, and those that it sends nowhere are dropped."""
    source, target = region_of(machine, core, SOURCE), region_of(machine, core, TARGET)
    first, end = max(0, -target.margin - written), min(size, target.nbytes + target.margin - written)
    if first < end and not memory.is_backed(source, read, size):
        fill_bytes(target.data + written + first, 0, end - first)
        if target.poison:
            fill_bytes(target.poison + written + first, 0, end - first)
        first, end = max(first, -source.margin - read), min(end, source.nbytes + source.margin - read)
    if first >= end:
        return True
    read, written, size = read + first, written + first, end - first
    if source.poison and target.space == Space.GDRAM:
        byte = memory.first_poisoned(source.poison + read, size)
        if byte >= 0:
            origin, place = (
                pointer(np.uint8, source.poison)[read + byte],
                read + byte - offset_of(machine, core, SOURCE),
            )
            if not excused(machine, core, Problem.POISON_COPY.value, SOURCE, origin, place):
                return False
    target.written = True
    copy_bytes(target.data + written, source.data + read, size)
    if target.poison and source.poison and target.space != Space.GDRAM:
        copy_bytes(target.poison + written, source.poison + read, size)
    elif target.poison:
        fill_bytes(target.poison + written, 0, size)
    return True


@native
def _side_cycles(machine: Machine, core: Core, side: int) -> float:
    """How long one end of the copy takes. Pieces that lie end to end count as one."""
    device, counters = device_of(machine), counters_of(machine, core)
    size, joined = argument(machine, core, BYTES), 1
    for level in range(2):
        if _count(machine, core, side, level) > 1 and _stride(machine, core, side, level) != size * joined:
            break
        joined *= _count(machine, core, side, level)
    size, pieces = size * joined, _pieces(machine, core, side) // joined
    if region_of(machine, core, side).space != Space.GDRAM:
        return streams.move_cycles(device, size, pieces, core.is_memory_core)
    counters.gdram_pieces += pieces
    counters.gdram_bus_bytes += streams.gdram_traffic(size, pieces, side == TARGET)
    for piece in range(pieces):
        # A piece that starts part-way into a unit can reach into one more.
        start = _start(machine, core, side, piece * joined) % GDRAM_UNIT
        if start + (size - 1) % GDRAM_UNIT >= GDRAM_UNIT:
            counters.gdram_bus_bytes += GDRAM_UNIT
    if side == TARGET:
        counters.gdram_write_bytes += size * pieces
    else:
        counters.gdram_read_bytes += size * pieces
    return streams.gdram_copy_cycles(device, size, pieces, side == TARGET, core.is_memory_core)


@native
def _schedule(machine: Machine, core: Core, stream: int, blocking: bool) -> None:
    counters = counters_of(machine, core)
    nbytes = argument(machine, core, BYTES) * _pieces(machine, core, TARGET)
    source, target = argument(machine, core, SOURCE), argument(machine, core, TARGET)
    ready = core.time
    for side in (TARGET, SOURCE):
        start = offset_of(machine, core, side)
        end = start + _span(machine, core, side)
        ready = max(ready, streams.released_at(core, argument(machine, core, side), start, end, side == TARGET))
    bus_bytes_before = counters.gdram_bus_bytes
    reading, writing = _side_cycles(machine, core, SOURCE), _side_cycles(machine, core, TARGET)
    both_in_gdram = region_of(machine, core, SOURCE).space == region_of(machine, core, TARGET).space == Space.GDRAM
    cycles = reading + writing if both_in_gdram else max(reading, writing)
    counters.copies += 1
    if stream == Stream.IO:
        bus_bytes = counters.gdram_bus_bytes - bus_bytes_before
        streams.enqueue(machine, core, ready, cycles, bus_bytes, blocking, nbytes, source, target)
    else:
        streams.move(machine, core, ready, cycles, blocking, nbytes, source, target)


@native
def _leave_in_flight(machine: Machine, core: Core, side: int, stream: int) -> None:
    extent = record(EXTENT, core.in_flight, core.in_flight_count)
    core.in_flight_count += 1
    region_of(machine, core, side).in_flight += 1
    extent.buffer, extent.start = argument(machine, core, side), offset_of(machine, core, side)
    extent.size, extent.write, extent.stream, extent.site = (
        argument(machine, core, BYTES),
        side == TARGET,
        stream,
        core.site,
    )
    # With two levels, the one with the shorter stride counts as a single piece, gaps and all.
    wide = int(_stride(machine, core, side, 1) > _stride(machine, core, side, 0))
    extent.size += (_count(machine, core, side, 1 - wide) - 1) * _stride(machine, core, side, 1 - wide)
    extent.stride, extent.pieces = _stride(machine, core, side, wide), _count(machine, core, side, wide)


@native
def copy(machine: Machine, core: Core, blocking: bool) -> bool:
    """False if the copy was not made: it is at fault, or must be tried again."""
    if not (check_route(machine, core) and _check_sizes(machine, core)):
        return False
    if argument(machine, core, BYTES) == 0:
        return True
    if not blocking and core.in_flight_count == 2 * COPIES_IN_FLIGHT and not streams.drain(machine, core):
        return False
    lines = _lines_touched(machine, core, SOURCE) + _lines_touched(machine, core, TARGET)
    if lines and machine.in_time_order and not history.has_its_turn(machine, core):
        return False
    if not history.has_room(machine, lines):
        return False
    pieces, size = _pieces(machine, core, TARGET), argument(machine, core, BYTES)
    if not charge(machine, pieces * (8 + size / 32)):
        return False
    in_gdram = Space.GDRAM.value in (region_of(machine, core, SOURCE).space, region_of(machine, core, TARGET).space)
    stream = Stream.IO.value if in_gdram else Stream.MOVE.value
    # A stream keeps its own asynchronous copies in order, so a load may follow a store from the same buffer.
    queue = -1 if blocking else stream
    if not (_check_races(machine, core, SOURCE, queue) and _check_races(machine, core, TARGET, queue)):
        return False
    for piece in range(pieces):
        if not _move_piece(
            machine, core, _start(machine, core, TARGET, piece), _start(machine, core, SOURCE, piece), size
        ):
            return False
    _schedule(machine, core, stream, blocking)
    if not blocking:
        _leave_in_flight(machine, core, SOURCE, stream)
        _leave_in_flight(machine, core, TARGET, stream)
    return True
