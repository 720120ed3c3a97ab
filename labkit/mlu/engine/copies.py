"""``memcpy`` and ``memcpy_async``."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import GDRAM_UNIT
from labkit.mlu.engine import history, memory, streams
from labkit.mlu.engine.state import COPIES_IN_FLIGHT, Core, Machine, Problem, Status, Stream
from labkit.mlu.engine.tables import (
    EXTENT,
    argument,
    charge,
    counters_of,
    data_of,
    device_of,
    fault,
    instruction_of,
    offset_of,
    poison_of,
    region_of,
)
from labkit.mlu.intrinsics import FIRST_DIRECTION, Space
from labkit.runtime.native.functions import copy_bytes, fill_bytes, inlined, native, pointer, record

TARGET, SOURCE, BYTES, DIRECTION, TARGET_STRIDE, SOURCE_STRIDE, SEGMENTS = range(7)


@inlined
def is_for_memory_core(machine: Machine, core: Core) -> bool:
    route = argument(machine, core, DIRECTION) - FIRST_DIRECTION
    return route == 4 * Space.GDRAM.value + Space.SRAM.value or route == 4 * Space.SRAM.value + Space.GDRAM.value


@inlined
def _is_strided(machine: Machine, core: Core) -> bool:
    return instruction_of(machine, core).count > SEGMENTS


@inlined
def _pieces(machine: Machine, core: Core) -> int:
    return memory.capped(argument(machine, core, SEGMENTS)) + 1 if _is_strided(machine, core) else 1


@inlined
def _stride(machine: Machine, core: Core, side: int) -> int:
    return argument(machine, core, TARGET_STRIDE + side) if _pieces(machine, core) > 1 else 0


@inlined
def _span(machine: Machine, core: Core, side: int) -> int:
    gaps = float(_pieces(machine, core) - 1) * _stride(machine, core, side)
    return memory.capped(gaps + argument(machine, core, BYTES))


@native
def check_route(machine: Machine, core: Core) -> bool:
    """Check the direction against the pointers and the task type."""
    route = argument(machine, core, DIRECTION) - FIRST_DIRECTION
    source, target = region_of(machine, core, SOURCE).space, region_of(machine, core, TARGET).space
    if route != 4 * source + target or (source == Space.WRAM and target == Space.WRAM):
        return fault(machine, Problem.DIRECTION.value, DIRECTION, source, target)
    if machine.task_type == 1 and (source == Space.SRAM or target == Space.SRAM):
        return fault(machine, Problem.NO_SRAM.value, 0, 0, 0)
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
    if region_of(machine, core, TARGET).read_only:
        return fault(machine, Problem.READ_ONLY.value, TARGET, 0, 0)
    return memory.in_bounds(machine, core, SOURCE, _span(machine, core, SOURCE)) and memory.in_bounds(
        machine, core, TARGET, _span(machine, core, TARGET)
    )


@native
def _check_races(machine: Machine, core: Core, side: int, queue: int) -> bool:
    region, buffer = region_of(machine, core, side), argument(machine, core, side)
    size, stride, write = argument(machine, core, BYTES), _stride(machine, core, side), side == TARGET
    for piece in range(_pieces(machine, core)):
        start = offset_of(machine, core, side) + piece * stride
        if region.in_flight and not memory.clear_of_copies(machine, core, side, buffer, start, size, write, queue):
            return False
        if region.history and not history.visit(machine, core, region, start, size, write):
            machine.problem_operand = side
            return False
        if not charge(machine, 0):
            return False
    return True


@native
def _lines_touched(machine: Machine, core: Core, side: int) -> int:
    if not region_of(machine, core, side).history:
        return 0
    by_piece = float(_pieces(machine, core)) * (argument(machine, core, BYTES) // history.LINE + 2)
    return min(memory.capped(by_piece), _span(machine, core, side) // history.LINE + 2)


@native
def _move_data(machine: Machine, core: Core) -> bool:
    source, target, size = (
        region_of(machine, core, SOURCE),
        region_of(machine, core, TARGET),
        argument(machine, core, BYTES),
    )
    target.written = True
    for piece in range(_pieces(machine, core)):
        read, written = piece * _stride(machine, core, SOURCE), piece * _stride(machine, core, TARGET)
        marks = poison_of(machine, core, SOURCE) + read
        if source.poison and target.space == Space.GDRAM:
            byte = memory.first_poisoned(marks, size)
            if byte >= 0:
                origin = pointer(np.uint8, marks)[byte]
                return fault(machine, Problem.POISON_COPY.value, SOURCE, origin, read + byte)
        copy_bytes(data_of(machine, core, TARGET) + written, data_of(machine, core, SOURCE) + read, size)
        if target.poison and source.poison:
            copy_bytes(poison_of(machine, core, TARGET) + written, marks, size)
        elif target.poison:
            fill_bytes(poison_of(machine, core, TARGET) + written, 0, size)
    return True


@native
def _side_cycles(machine: Machine, core: Core, side: int) -> float:
    """How long one end of the copy takes. Pieces that lie end to end count as one."""
    device, counters = device_of(machine), counters_of(machine, core)
    size, pieces = argument(machine, core, BYTES), _pieces(machine, core)
    if _stride(machine, core, side) == size:
        size, pieces = size * pieces, 1
    if region_of(machine, core, side).space != Space.GDRAM:
        return streams.move_cycles(device, size, pieces)
    counters.gdram_pieces += pieces
    counters.gdram_bus_bytes += streams.gdram_traffic(size, pieces, side == TARGET)
    for piece in range(pieces):
        # A piece that starts part-way into a unit can reach into one more.
        start = (offset_of(machine, core, side) + piece * _stride(machine, core, side)) % GDRAM_UNIT
        if start + (size - 1) % GDRAM_UNIT >= GDRAM_UNIT:
            counters.gdram_bus_bytes += GDRAM_UNIT
    if side == TARGET:
        counters.gdram_write_bytes += size * pieces
    else:
        counters.gdram_read_bytes += size * pieces
    return streams.gdram_copy_cycles(device, size, pieces, side == TARGET)


@native
def _schedule(machine: Machine, core: Core, stream: int, blocking: bool) -> None:
    device, counters = device_of(machine), counters_of(machine, core)
    nbytes = argument(machine, core, BYTES) * _pieces(machine, core)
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
        transfer = streams.enqueue(core)
        transfer.ready, transfer.started, transfer.remaining, transfer.blocking = ready, -1.0, cycles, blocking
        transfer.demand = (counters.gdram_bus_bytes - bus_bytes_before) / device.gdram_rate / cycles
        transfer.site, transfer.nbytes, transfer.source, transfer.target = core.site, nbytes, source, target
        if blocking:
            core.status = Status.AWAITING_IO.value
        return
    begin = max(ready, core.move_free)
    core.move_free = begin + cycles
    core.move_done = core.move_free + device.move_latency_cycles
    finish = core.move_done if blocking else core.move_free
    counters.onchip_copy_bytes += nbytes
    counters.move += finish - begin
    streams.trace(machine, core, stream, core.site, begin, finish, nbytes, source, target)
    if blocking:
        streams.stall(machine, core, begin)
        streams.skip_to(machine, core, finish)


@native
def _leave_in_flight(machine: Machine, core: Core, side: int, stream: int) -> None:
    extent = record(EXTENT, core.in_flight, core.in_flight_count)
    core.in_flight_count += 1
    region_of(machine, core, side).in_flight += 1
    extent.buffer, extent.start = argument(machine, core, side), offset_of(machine, core, side)
    extent.size, extent.stride = argument(machine, core, BYTES), _stride(machine, core, side)
    extent.pieces, extent.write, extent.stream, extent.site = _pieces(machine, core), side == TARGET, stream, core.site


@native
def copy(machine: Machine, core: Core, blocking: bool) -> bool:
    """False if the copy was not made: it is at fault, or must be tried again."""
    if not (check_route(machine, core) and _check_sizes(machine, core)):
        return False
    if argument(machine, core, BYTES) == 0:
        return True
    if not blocking and core.in_flight_count == 2 * COPIES_IN_FLIGHT and not streams.drain(machine, core):
        return False
    if not history.has_room(machine, _lines_touched(machine, core, SOURCE) + _lines_touched(machine, core, TARGET)):
        return False
    if not charge(machine, _pieces(machine, core) * (8 + argument(machine, core, BYTES) / 32)):
        return False
    in_gdram = Space.GDRAM.value in (region_of(machine, core, SOURCE).space, region_of(machine, core, TARGET).space)
    stream = Stream.IO.value if in_gdram else Stream.MOVE.value
    # A stream keeps its own asynchronous copies in order, so a load may follow a store from the same buffer.
    queue = -1 if blocking else stream
    if not (_check_races(machine, core, SOURCE, queue) and _check_races(machine, core, TARGET, queue)):
        return False
    if not _move_data(machine, core):
        return False
    _schedule(machine, core, stream, blocking)
    if not blocking:
        _leave_in_flight(machine, core, SOURCE, stream)
        _leave_in_flight(machine, core, TARGET, stream)
    return True
