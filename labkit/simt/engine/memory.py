"""Loads, stores and atomics: their checks and their effects."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Address
from labkit.simt.backend.code import BUFFER_SHIFT
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import atomics, copies, divergence, lsu, races, taint
from labkit.simt.engine.bits import later, leading_zeros, lowest, prefetch
from labkit.simt.engine.codes import HOST_LINE, REGISTER_BYTES, FaultCode, Op, Space
from labkit.simt.engine.lanes import converted, register, row_of
from labkit.simt.engine.rows import fill, gather, lane_numbers, load, repeated, scatter, shifted, store, union, where
from labkit.simt.engine.state import (
    BLOCK,
    BUFFER,
    PENDING,
    SCOREBOARD,
    Buffer,
    Instruction,
    Machine,
    Pending,
    Warp,
)
from labkit.simt.engine.stopping import note, note_access

_MIDDLE = 1 << BUFFER_SHIFT - 1


@native
def _drop_strays(machine: Machine, warp: Warp, instruction: Instruction, lanes: int, last: int) -> int:
    """Some lanes are in other buffers, or at offsets that are not valid. Gives the lanes that are dealt with now."""
    access, offsets = machine.access, load(machine.access.offsets)
    lanes &= (offsets + _MIDDLE) >> BUFFER_SHIFT == 0
    outside = (offsets < 0) | (offsets > last)
    wrong = lanes & (outside | (offsets & (instruction.size - 1) != 0))
    if wrong & outside:
        note_access(machine, warp, FaultCode.EXTENT, wrong & outside, 0)
    if wrong & ~outside:
        note_access(machine, warp, FaultCode.MISALIGNED, wrong & ~outside, 0)
    if instruction.result:  # If the launch goes on, these lanes read 0 and write nothing.
        fill(warp.registers + instruction.result, wrong, repeated(0))
    access.lanes = 0 if machine.fault.code else lanes & ~wrong
    if access.lanes:
        first = pointer(np.int64, access.offsets)[lowest(access.lanes)]
        store(access.offsets, where(access.lanes, offsets, repeated(first)))
    return lanes


@inlined
def _locate(machine: Machine, warp: Warp, instruction: Instruction, lanes: int) -> int:
    """Set up the machine's access for those of the lanes that use the same buffer as the first, and give them."""
    access, addresses = machine.access, register(machine, warp, instruction.a)
    first, access.lanes = pointer(np.int64, addresses)[lowest(lanes)], 0
    number = ((first + instruction.displacement) >> BUFFER_SHIFT) - 1
    if not (0 <= number < machine.kernel.buffer_count and instruction.reach >> (number & 63) & 1):
        note(machine, warp, FaultCode.WILD, lanes, 0, 0)
        return lanes
    start = ((number + 1) << BUFFER_SHIFT) + _MIDDLE - instruction.displacement
    last = record(BUFFER, machine.kernel.buffers, number).nbytes - instruction.size
    size, access.buffer, access.lanes = instruction.size, number, lanes
    origin = first - start - lowest(lanes) * size  # Lane 0's offset, if the lanes are at consecutive elements.
    top = 63 - leading_zeros(lanes)
    may_be_dense = pointer(np.int64, addresses)[top] == start + origin + top * size
    if may_be_dense and 0 <= origin <= last - (WARP_SIZE - 1) * size and not origin & (size - 1):
        offsets = (lane_numbers() << lowest(size)) + origin
        if not (load(addresses) != offsets + start) & lanes:
            store(access.offsets, offsets)
            access.is_dense = access.is_distinct = True
            return lanes
    offsets = where(lanes, load(addresses), repeated(first)) - start
    store(access.offsets, offsets)
    access.is_dense = access.is_distinct = False
    if union(offsets | repeated(last) - offsets | repeated(0) - (offsets & size - 1)) < 0:
        return _drop_strays(machine, warp, instruction, lanes, last)
    is_one_run = (lanes + (lanes & -lanes)) & lanes == 0
    access.is_distinct = is_one_run and (offsets <= shifted(offsets)) & lanes & lanes << 1 == 0
    return lanes


@inlined
def _poisoned(machine: Machine, poison: Address, offsets: Address, size: int, is_dense: bool) -> int:
    """The lanes whose bytes of this map are not all 0."""
    gather(machine.access.scratch, poison, offsets, size, is_dense)
    return (load(machine.access.scratch) != 0) & machine.access.lanes


@inlined
def _store(machine: Machine, warp: Warp, instruction: Instruction, buffer: Buffer, data: Address) -> None:
    access, size, zeros = machine.access, instruction.size, register(machine, warp, instruction.b)
    store(access.values, converted(machine, warp, instruction, register(machine, warp, instruction.c)))
    if buffer.space == Space.LOCAL:
        scatter(access.values, data, access.granules, size, False, access.lanes)
        store(access.scratch, repeated(-1))
        scatter(access.scratch, data + machine.kernel.local_bytes, access.granules, size, False, access.lanes)
        return
    blank = _poisoned(machine, buffer.unwritten, access.offsets, size, access.is_dense) if buffer.unwritten else 0
    gather(access.scratch, data, access.offsets, size, access.is_dense)
    races.check_writes(machine, warp, instruction, buffer, (load(access.scratch) == load(access.values)) & ~blank)
    scatter(access.values, data, access.offsets, size, access.is_dense, access.lanes)
    if blank:
        scatter(zeros, buffer.unwritten, access.offsets, size, access.is_dense, access.lanes)


@inlined
def _load(machine: Machine, warp: Warp, instruction: Instruction, buffer: Buffer, data: Address) -> None:
    """Or an atomic."""
    access, is_local = machine.access, buffer.space == Space.LOCAL
    blank = races.check_reads(machine, warp, instruction, buffer) if buffer.planes else 0
    if is_local:
        blank = access.lanes & ~_poisoned(machine, data + machine.kernel.local_bytes, access.granules, 1, False)
    elif buffer.unwritten:
        blank = _poisoned(machine, buffer.unwritten, access.offsets, instruction.size, access.is_dense)
        blank &= load(access.scratch) & 0xFF != 0
    if blank:
        taint.begin(machine, warp, instruction, blank)
    if instruction.op == Op.ATOMIC:
        atomics.update(machine, warp, instruction, data, 2 * machine.kernel.local_bytes if is_local else 0)
    else:
        offsets = access.granules if is_local else access.offsets
        gather(access.values, data, offsets, instruction.size, access.is_dense and not is_local)
        fill(warp.registers + instruction.result, access.lanes, converted(machine, warp, instruction, access.values))


@inlined
def _look_ahead(machine: Machine, buffer: Buffer, size: int) -> None:
    """Another warp is likely to want the next elements, so have the host fetch them."""
    offset = pointer(np.int64, machine.access.offsets)[0] + 2 * WARP_SIZE * size
    prefetch(buffer.data + offset)
    prefetch(buffer.data + offset + HOST_LINE)
    for plane in range(buffer.planes):
        for line in range(0, REGISTER_BYTES, HOST_LINE):
            prefetch(buffer.shadow + plane * buffer.plane_bytes + (offset >> buffer.granule_shift << 3) + line)


@inlined
def _carry_out(machine: Machine, warp: Warp, instruction: Instruction, pending: Pending) -> None:
    access, block = machine.access, record(BLOCK, warp.block, 0)
    buffer = record(BUFFER, machine.kernel.buffers, access.buffer)
    data = buffer.data
    if instruction.op != Op.LOAD:
        if buffer.read_only:
            note_access(machine, warp, FaultCode.READ_ONLY, access.lanes, 0)
            return
        buffer.changed = True
    block.has_used_atomics |= instruction.op == Op.ATOMIC or instruction.polls
    if buffer.space == Space.SHARED:
        broadcasts = instruction.op != Op.ATOMIC or instruction.is_increment or instruction.is_aggregated
        access.transactions = lsu.count_wavefronts(machine, instruction, buffer.place, broadcasts)
        access.is_distinct |= broadcasts and access.distinct == access.lanes
        data += block.shared
    elif buffer.space == Space.LOCAL:  # Each lane's memory is followed by as many flags, set for what it has written.
        for lane in range(WARP_SIZE):
            start = 2 * lane * machine.kernel.local_bytes
            pointer(np.int64, access.granules)[lane] = start + pointer(np.int64, access.offsets)[lane]
        data += warp.local
    if not instruction.is_untimed:
        if buffer.space == Space.GLOBAL and access.is_dense:
            _look_ahead(machine, buffer, instruction.size)
        lsu.split(machine, warp, instruction, buffer, pending)
    if instruction.moves_data and instruction.op == Op.STORE:
        _store(machine, warp, instruction, buffer, data)
    elif instruction.moves_data:
        _load(machine, warp, instruction, buffer, data)


@native
def _take_buffer(machine: Machine, warp: Warp, instruction: Instruction, lanes: int, pending: Pending) -> int:
    """Carry out the access for the lanes that use the same buffer as the first, and give the others."""
    lanes &= ~_locate(machine, warp, instruction, lanes)
    if machine.access.lanes:
        _carry_out(machine, warp, instruction, pending)
    return lanes


@inlined
def _taking_part(machine: Machine, warp: Warp, instruction: Instruction) -> int:
    return warp.mask & (row_of(machine, warp, instruction.c) != 0) if instruction.is_predicated else warp.mask


@inlined
def access_early(machine: Machine, warp: Warp, instruction: Instruction, pending: Pending) -> None:
    """The effect of an access to one buffer. ``pending`` gets what `lsu.serve` will need."""
    lanes = _taking_part(machine, warp, instruction)
    while lanes and not machine.fault.code:  # Only lanes whose addresses are wild are left for a second turn.
        lanes = _take_buffer(machine, warp, instruction, lanes, pending)


@inlined
def await_data(warp: Warp, instruction: Instruction) -> None:
    if instruction.sets:
        result = record(SCOREBOARD, warp.scoreboard, instruction.sets)
        result.time, result.stall = later(result.time, warp.arrival.time), warp.arrival.stall


@native
def access(machine: Machine, warp: Warp, instruction: Instruction, now: float) -> None:
    """The effect of an access, with its timing."""
    lanes, pending = _taking_part(machine, warp, instruction), record(PENDING, warp.last, 0)
    if not instruction.is_untimed:
        warp.arrival.time = 0.0
    while lanes and not machine.fault.code:
        pending.passes = 0
        lanes = _take_buffer(machine, warp, instruction, lanes, pending)
        if pending.passes:
            lsu.serve(machine, warp, instruction, pending, now)
    await_data(warp, instruction)
    if instruction.is_async and not instruction.moves_data:
        copies.note_arrival(warp)
    if instruction.polls:
        found = pointer(np.int64, warp.registers + instruction.result)[lowest(warp.mask)]
        divergence.count_poll(warp, found * 1_000_003 + pointer(np.int64, machine.access.offsets)[lowest(warp.mask)])
