"""Loads, stores and atomics: their checks and their effects."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import fill_bytes, inlined, native, pointer, record
from labkit.runtime.native.numbers import (
    double_bits,
    double_from,
    is_float,
    read_register,
    rounded,
    stored_bits,
    write_bits,
)
from labkit.runtime.native.structs import Address, Kind
from labkit.simt.backend.code import BUFFER_SHIFT
from labkit.simt.device import BANK_BYTES, WARP_SIZE
from labkit.simt.engine import hierarchy, races
from labkit.simt.engine.bits import count_ones, lowest
from labkit.simt.engine.lanes import register
from labkit.simt.engine.state import (
    ALL_LANES,
    ATOMIC_FLAG,
    BLOCK,
    BUFFER,
    EPOCH_SHIFT,
    LAST_EPOCH,
    REQUEST,
    SCOREBOARD,
    SM,
    THREAD_SHIFT,
    Atomic,
    Buffer,
    Instruction,
    Machine,
    Op,
    Problem,
    Space,
    Stall,
    Stats,
    Warp,
)
from labkit.simt.engine.stopping import has_failed, note

_MIDDLE = 1 << BUFFER_SHIFT - 1


@inlined
def _locate(machine: Machine, warp: Warp, instruction: Instruction, lanes: int) -> int:
    """Work out the offsets of the lanes that use the same buffer as the first, and give those lanes, or 0."""
    addresses = pointer(np.int64, register(machine, warp, instruction.a))
    offsets = pointer(np.int64, machine.access.offsets)
    number = ((addresses[lowest(lanes)] + instruction.displacement) >> BUFFER_SHIFT) - 1
    if not (0 <= number < machine.kernel.buffer_count and instruction.reach >> (number & 63) & 1):
        note(machine.fault, warp, Problem.WILD, lanes, -1, 0, 0)
        return 0
    machine.access.buffer = number
    start = ((number + 1) << BUFFER_SHIFT) + _MIDDLE - instruction.displacement
    last, low_bits = record(BUFFER, machine.kernel.buffers, number).nbytes - instruction.size, instruction.size - 1
    stray = 0
    for lane in range(WARP_SIZE):
        offset = offsets[lane] = addresses[lane] - start
        stray |= (offset | (last - offset) | -(offset & low_bits)) & -(lanes >> lane & 1)
    if stray >= 0:
        return lanes
    elsewhere, wrong = 0, 0
    for lane in range(WARP_SIZE):
        offset = offsets[lane]
        elsewhere |= int((offset + _MIDDLE) >> BUFFER_SHIFT != 0) << lane
        wrong |= int((offset < 0) | (offset > last) | (offset & low_bits != 0)) << lane
    lanes &= ~elsewhere
    if wrong & lanes:
        offset = offsets[lowest(wrong & lanes)]
        problem = Problem.MISALIGNED if 0 <= offset <= last else Problem.EXTENT
        note(machine.fault, warp, problem, wrong & lanes, number, offset, 0)
        return 0
    return lanes


@inlined
def _data(warp: Warp, buffer: Buffer) -> Address:
    """For local memory, lane 0's."""
    if buffer.space == Space.SHARED:
        return record(BLOCK, warp.block, 0).shared + buffer.data
    return warp.local + buffer.data if buffer.space == Space.LOCAL else buffer.data


@native
def _watch(machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, buffer: Buffer, lanes: int) -> None:
    """Check global or shared memory for races, and for reads of what nothing has written."""
    block, offsets = record(BLOCK, warp.block, 0), pointer(np.int64, machine.access.offsets)
    is_shared, stores, shift = buffer.space == Space.SHARED, instruction.op == Op.STORE, buffer.granule_shift
    shadow, step = buffer.shadow + (block.shadow if is_shared else 0), 8 * buffer.shadow_words
    mark = min(block.epoch, LAST_EPOCH) << EPOCH_SHIFT | instruction.site
    mark |= warp.number * WARP_SIZE << THREAD_SHIFT | (ATOMIC_FLAG if instruction.op == Op.ATOMIC else 0)
    if is_shared and instruction.op == Op.LOAD and instruction.size == 1 << shift and not machine.kernel.fences:
        elements = machine.access.distinct if instruction.size >= BANK_BYTES else lanes
        if races.are_well_read(block, shadow, shift, machine.access.offsets, elements):
            return
    previous, before_that = -1, -1
    while lanes:
        lane = lowest(lanes)
        lanes &= lanes - 1
        offset, access = offsets[lane], mark | lane << THREAD_SHIFT
        if offset == previous == before_that and not stores:
            continue  # Two lanes stand for all that read one element.
        previous, before_that = offset, previous
        is_unwritten = buffer.unwritten != 0 and pointer(np.uint8, buffer.unwritten)[offset] != 0
        for granule in range(offset >> shift, (offset + instruction.size) >> shift if step else 0):
            at = shadow + granule * step
            if stores:
                conflict = races.unordered_read(machine, block, warp, at, access) if step > 8 else 0
                conflict = conflict or _conflicting_write(machine, warp, instruction, stats, buffer, at, access)
            else:
                conflict = races.on_read(machine, block, warp, at, access) if step > 8 else 0
                is_unwritten |= is_shared and pointer(np.int64, at)[races.WRITE] == 0
            if conflict:
                note(machine.fault, warp, Problem.RACE, 1 << lane, machine.access.buffer, offset, conflict)
                return
        if stores:
            value = pointer(np.int64, register(machine, warp, instruction.c))[lane]
            write_bits(_data(warp, buffer) + offset, stored_bits(value, instruction.kind), instruction.size)
            if is_unwritten:
                write_bits(buffer.unwritten + offset, 0, instruction.size)
        elif is_unwritten:
            note(block.unwritten_read, warp, Problem.UNWRITTEN, 1 << lane, machine.access.buffer, offset, 0)


@inlined
def _conflicting_write(
    machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, buffer: Buffer, granule: Address, access: int
) -> int:
    """An earlier write that races with this one. If both store the same value, that is only counted."""
    conflict = races.on_write(machine, record(BLOCK, warp.block, 0), warp, granule, access)
    if conflict:
        lane, size = access >> THREAD_SHIFT & (WARP_SIZE - 1), instruction.size
        value = stored_bits(pointer(np.int64, register(machine, warp, instruction.c))[lane], instruction.kind)
        present = read_register(_data(warp, buffer) + pointer(np.int64, machine.access.offsets)[lane], Kind.INT64, size)
        if (value ^ present) << (64 - 8 * size) == 0:
            stats.warnings += 1
            stats.warning_site = conflict & (ATOMIC_FLAG - 1)
            return 0
    return conflict


@native
def _use_local(machine: Machine, warp: Warp, instruction: Instruction, buffer: Buffer, lanes: int) -> None:
    """Each lane's local memory is followed by as many flags, which say what has been written."""
    offsets = pointer(np.int64, machine.access.offsets)
    while lanes:
        lane = lowest(lanes)
        lanes &= lanes - 1
        at = _data(warp, buffer) + 2 * lane * machine.kernel.local_bytes + offsets[lane]
        if instruction.op == Op.STORE:
            value = pointer(np.int64, register(machine, warp, instruction.c))[lane]
            write_bits(at, stored_bits(value, instruction.kind), instruction.size)
            fill_bytes(at + machine.kernel.local_bytes, 1, instruction.size)
        elif not pointer(np.uint8, at + machine.kernel.local_bytes)[0]:
            note(machine.fault, warp, Problem.UNWRITTEN, 1 << lane, machine.access.buffer, offsets[lane], 0)


@inlined
def _combined_floats(operation: int, old: float, given: float) -> float:
    if operation == Atomic.ADD or operation == Atomic.SUB:
        return old + given if operation == Atomic.ADD else old - given
    if old != old and (operation == Atomic.NANMIN or operation == Atomic.NANMAX):
        return given
    if operation == Atomic.MIN or operation == Atomic.NANMIN:
        return given if given < old else old
    return given if given > old or operation == Atomic.EXCH else old


@native
def _combined(operation: int, kind: int, old: int, given: int, replacement: int) -> int:
    """What an atomic leaves in memory."""
    if operation == Atomic.CAS:
        return replacement if old == given else old
    if is_float(kind):
        return double_bits(rounded(_combined_floats(operation, double_from(old), double_from(given)), kind))
    is_less = np.uint64(given) < np.uint64(old) if kind == Kind.UINT64 else given < old
    if operation == Atomic.ADD or operation == Atomic.SUB:
        return old + given if operation == Atomic.ADD else old - given
    if operation == Atomic.AND or operation == Atomic.OR or operation == Atomic.XOR:
        return old & given if operation == Atomic.AND else old | given if operation == Atomic.OR else old ^ given
    if operation == Atomic.INC:
        return 0 if is_less or old == given else old + 1
    if operation == Atomic.DEC:
        return given if is_less or old == 0 else old - 1
    is_minimum = operation == Atomic.MIN or operation == Atomic.NANMIN
    return given if operation == Atomic.EXCH or is_less == is_minimum else old


@native
def _fetch_values(machine: Machine, warp: Warp, instruction: Instruction, buffer: Buffer, lanes: int) -> None:
    offsets, results = pointer(np.int64, machine.access.offsets), pointer(np.int64, warp.registers + instruction.result)
    data, spacing = _data(warp, buffer), 2 * machine.kernel.local_bytes if buffer.space == Space.LOCAL else 0
    kind, size, is_atomic = instruction.kind, instruction.size, instruction.op == Op.ATOMIC
    if lanes == ALL_LANES and kind == Kind.FLOAT32 and not (is_atomic or spacing):  # By far the commonest.
        for lane in range(WARP_SIZE):
            results[lane] = double_bits(pointer(np.float32, data + offsets[lane])[0])
        return
    while lanes:
        lane = lowest(lanes)
        lanes &= lanes - 1
        at = data + lane * spacing + offsets[lane]
        old = read_register(at, kind, size)
        if is_atomic:
            given = pointer(np.int64, register(machine, warp, instruction.c))[lane]
            replacement = pointer(np.int64, register(machine, warp, instruction.d))[lane]
            write_bits(at, stored_bits(_combined(instruction.mode, kind, old, given, replacement), kind), size)
        results[lane] = old


@native
def _time_global(
    machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, buffer: Buffer, lanes: int, now: float
) -> float:
    device, sm = machine.device, record(SM, record(BLOCK, warp.block, 0).sm, 0)
    count = hierarchy.coalesce(machine, lanes, buffer.place, instruction.size)
    machine.access.transactions = 0
    for index in range(count):
        machine.access.transactions += count_ones(record(REQUEST, machine.access.requests, index).sectors)
    stats.global_requests += 1
    stats.global_sectors += machine.access.transactions
    stats.global_bytes += count_ones(lanes) * instruction.size
    cycles = max(count / device.l1_lines_per_cycle, 1.0)
    if 1 < count and cycles < count:  # noqa: SIM300
        cycles = max(cycles, hierarchy.wavefronts(machine, lanes, buffer.place, instruction.size, True))
    stats.global_cycles += cycles
    start = max(sm.memory_free, now)
    served = sm.memory_free = start + cycles
    if instruction.op == Op.LOAD:
        return max(served - 1 + device.l1_latency, hierarchy.read(machine, sm, stats, count, start))
    if instruction.op == Op.STORE:
        hierarchy.write(machine, sm, stats, count, start)
        return served
    factor = device.float_atomic_factor if is_float(instruction.kind) else 1.0
    return hierarchy.update(machine, sm, stats, count, lanes, buffer.place, factor, start)


@native
def _time_on_chip(
    machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, buffer: Buffer, lanes: int, now: float
) -> float:
    """Local and constant memory always hit (assumed), and take a pass for each different element."""
    device, sm = machine.device, record(SM, record(BLOCK, warp.block, 0).sm, 0)
    is_atomic, latency = instruction.op == Op.ATOMIC, device.shared_latency
    if buffer.space == Space.SHARED:
        cycles = float(machine.access.transactions)
        if is_atomic:
            cycles *= device.shared_atomic_cycles * (device.float_atomic_factor if is_float(instruction.kind) else 1.0)
        stats.shared_requests += 1
        stats.shared_wavefronts += machine.access.transactions
        stats.shared_bytes += count_ones(lanes) * instruction.size
        stats.shared_cycles += cycles
    else:
        machine.access.transactions = hierarchy.different_offsets(machine, lanes)
        cycles, latency = float(machine.access.transactions), device.l1_latency
        stats.local_requests += buffer.space == Space.LOCAL
        stats.global_cycles += cycles
    sm.memory_free = max(sm.memory_free, now) + cycles
    return sm.memory_free - 1 + latency


@native
def access(machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, now: float) -> None:
    left, writes = warp.mask, instruction.op != Op.LOAD
    pending = record(SCOREBOARD, warp.scoreboard, instruction.sets)
    while left and not has_failed(machine):
        lanes = _locate(machine, warp, instruction, left)
        if not lanes:
            return
        left &= ~lanes
        buffer = record(BUFFER, machine.kernel.buffers, machine.access.buffer)
        if writes and buffer.read_only:
            note(machine.fault, warp, Problem.READ_ONLY, lanes, machine.access.buffer, 0, 0)
            return
        buffer.changed |= writes
        if instruction.op == Op.ATOMIC:
            record(BLOCK, warp.block, 0).has_used_atomics = True
        if buffer.space == Space.SHARED:
            hierarchy.use_banks(machine, instruction, lanes, buffer.place)
        if buffer.space == Space.LOCAL:
            _use_local(machine, warp, instruction, buffer, lanes)
        elif writes or buffer.shadow_words or buffer.unwritten:
            _watch(machine, warp, instruction, stats, buffer, lanes)
        if buffer.space == Space.GLOBAL:
            done = _time_global(machine, warp, instruction, stats, buffer, lanes, now)
        else:
            done = _time_on_chip(machine, warp, instruction, stats, buffer, lanes, now)
        if instruction.op != Op.STORE:
            _fetch_values(machine, warp, instruction, buffer, lanes)
            if instruction.sets:
                pending.time = max(pending.time, done)
                pending.stall = Stall.SHARED_MEMORY if buffer.space == Space.SHARED else Stall.GLOBAL_MEMORY
