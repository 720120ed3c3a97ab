"""The load/store unit: the banks of shared memory, the coalescer, and how long an access takes."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.numbers import is_float
from labkit.runtime.native.structs import Address
from labkit.simt.device import BANK_BYTES, BANKS, LINE_BYTES, SECTOR_BYTES, WARP_SIZE
from labkit.simt.engine import divergence, hierarchy
from labkit.simt.engine.bits import count_ones, later, lowest, pick
from labkit.simt.engine.codes import Op, Space, Stall
from labkit.simt.engine.rows import load, repeated, shifted, store, union
from labkit.simt.engine.state import (
    PATTERN,
    PATTERN_HEAD,
    REQUEST,
    SM,
    STATS,
    Buffer,
    Instruction,
    Machine,
    Pending,
    Warp,
)

_SECTOR_SHIFT, _LINE_SHIFT = SECTOR_BYTES.bit_length() - 1, LINE_BYTES.bit_length() - 1


@native
def _wavefronts(machine: Machine, lanes: int, place: int, size: int, broadcasts: bool) -> int:
    """The most different words that the lanes want from any one bank. An 8-byte element takes two banks."""
    offsets, counts = pointer(np.int64, machine.access.offsets), pointer(np.int64, machine.access.scratch)
    shift = lowest(max(size, BANK_BYTES))
    words, last_bank = (load(machine.access.offsets) + place) >> shift, (BANKS * BANK_BYTES >> shift) - 1
    store(machine.access.scratch, repeated(0))
    left, most, distinct = lanes, 1, 0
    while left:
        lane, left = lowest(left), left & (left - 1)
        word = (place + offsets[lane]) >> shift
        is_first = int((lowest((words == word) & lanes) == lane) | (not broadcasts))
        counts[word & last_bank] += is_first
        most, distinct = max(most, counts[word & last_bank]), distinct | is_first << lane
    machine.access.distinct = distinct
    return most


@native
def _wide_wavefronts(machine: Machine, lanes: int, place: int) -> int:
    """A 128-bit access is served a quarter of the warp at a time, or a half if its lanes share addresses in pairs."""
    offsets, unpaired_1, unpaired_2, total = pointer(np.int64, machine.access.offsets), 0, 0, 0
    for lane in range(WARP_SIZE):
        unpaired_1 |= lanes >> lane & lanes >> (lane ^ 1) & (offsets[lane] != offsets[lane ^ 1])
        unpaired_2 |= lanes >> lane & lanes >> (lane ^ 2) & (offsets[lane] != offsets[lane ^ 2])
    count = 8 if unpaired_1 and unpaired_2 else 16
    for quarter in range(WARP_SIZE // count):
        served = lanes & ((1 << count) - 1) << quarter * count
        total += _wavefronts(machine, served, place, 16, True) if served else 0
    return total


@inlined
def count_wavefronts(machine: Machine, instruction: Instruction, place: int, broadcasts: bool) -> int:
    """Also sets the access's `distinct`.

    Moving every lane by the same number of words changes neither, and that is how most instructions repeat.
    """
    access, at = machine.access, machine.access.patterns + instruction.pattern
    if access.is_dense and instruction.size == BANK_BYTES:
        access.distinct = access.lanes
        return 1
    pattern, first = record(PATTERN, at, 0), pointer(np.int64, access.offsets)[lowest(access.lanes)]
    key = access.lanes | ((place + first) & (BANK_BYTES - 1) | broadcasts * BANK_BYTES) << WARP_SIZE
    distances = load(access.offsets) - first
    if key != pattern.key or union(distances ^ load(at + PATTERN_HEAD)):
        if instruction.size == 16:
            pattern.wavefronts = _wide_wavefronts(machine, access.lanes, place)
        else:
            pattern.wavefronts = _wavefronts(machine, access.lanes, place, instruction.size, broadcasts)
        pattern.key, pattern.distinct = key, access.distinct
        store(at + PATTERN_HEAD, distances)
    access.distinct = pattern.distinct
    return pattern.wavefronts


@inlined
def _different_offsets(machine: Machine) -> int:
    lanes, count = machine.access.lanes, 0
    while lanes:
        count += 1
        lanes &= load(machine.access.offsets) != pointer(np.int64, machine.access.offsets)[lowest(lanes)]
    return count


@inlined
def _coalesce_run(machine: Machine, requests: Address, start: int, end: int) -> int:
    """For lanes that use every byte from one address up to another."""
    count, last = 0, end - 1
    machine.access.transactions = (last >> _SECTOR_SHIFT) - (start >> _SECTOR_SHIFT) + 1
    while start <= last:
        request, stop = record(REQUEST, requests, count), min(last, start | LINE_BYTES - 1)
        request.line, request.nbytes = start >> _LINE_SHIFT, stop + 1 - start
        request.sectors = 2 * _sector_bit(stop) - _sector_bit(start)
        start, count = stop + 1, count + 1
    return count


@inlined
def _sector_bit(address: int) -> int:
    return 1 << ((address & LINE_BYTES - 1) >> _SECTOR_SHIFT)


@inlined
def _coalesce(machine: Machine, requests: Address, place: int, size: int) -> int:
    """Sort the lanes into one request for each line, and give the number of those. Also counts the sectors."""
    access, lanes, offsets = machine.access, machine.access.lanes, pointer(np.int64, machine.access.offsets)
    if access.is_dense and not (lanes + (lanes & -lanes)) & lanes:
        start = place + offsets[lowest(lanes)]
        return _coalesce_run(machine, requests, start, start + size * count_ones(lanes))
    sectors = load(access.offsets) + place & -SECTOR_BYTES
    starts = lanes & ((sectors != shifted(sectors)) | ~(lanes << 1))  # Each is the first of a run in one sector.
    hints, count, transactions = pointer(np.int64, access.scratch), 0, 0
    seen = 0  # A bit for each hash of a line. `hints` has the last request with each, and then each one's previous.
    while starts:
        lane, starts = lowest(starts), starts & (starts - 1)
        address, run = place + offsets[lane], lanes & ((starts & -starts) - 1)
        line, number = address >> _LINE_SHIFT, count
        hashed = (line ^ line >> 6 ^ line >> 12) & 63
        if seen >> hashed & 1:
            number = hints[hashed]
            while number >= 0 and record(REQUEST, requests, number).line != line:
                number = hints[64 + number]
        if number < 0 or number == count:
            hints[64 + count], hints[hashed] = pick(seen >> hashed & 1 != 0, hints[hashed], -1), count
            number, count, seen = count, count + 1, seen | 1 << hashed
            request = record(REQUEST, requests, number)
            request.line, request.sectors, request.nbytes = line, 0, 0
        request = record(REQUEST, requests, number)
        transactions += not request.sectors & _sector_bit(address)
        request.sectors |= _sector_bit(address)
        request.nbytes += size * count_ones(run)
        lanes ^= run
    access.transactions = transactions
    return count


@inlined
def split(machine: Machine, warp: Warp, instruction: Instruction, buffer: Buffer, pending: Pending) -> None:
    """Count the access's transactions, and put them in ``pending``.

    Local and constant memory take a pass for each different element.
    """
    access, stats = machine.access, record(STATS, instruction.stats, 0)
    nbytes, pending.space = count_ones(access.lanes) * instruction.size, buffer.space
    if buffer.space == Space.GLOBAL:
        count = pending.request_count = _coalesce(
            machine, warp.queue + pending.requests, buffer.place, instruction.size
        )
        has_banks = count > 1 and machine.device.l1_lines_per_cycle > 1
        pending.passes = count_wavefronts(machine, instruction, buffer.place, True) if has_banks else 1
        stats.global_requests += 1
        stats.global_sectors += access.transactions
        stats.global_bytes += nbytes
    elif buffer.space == Space.SHARED:
        pending.passes = access.transactions
        stats.shared_requests += 1
        stats.shared_wavefronts += access.transactions
        stats.shared_bytes += nbytes
    else:
        pending.passes = access.transactions = _different_offsets(machine)
        stats.local_requests += buffer.space == Space.LOCAL


@native
def _serve_global(machine: Machine, warp: Warp, instruction: Instruction, pending: Pending, now: float) -> float:
    device, sm, stats = machine.device, record(SM, warp.sm, 0), record(STATS, instruction.stats, 0)
    requests, count = warp.queue + pending.requests, int(pending.request_count)
    cycles = later(count / device.l1_lines_per_cycle, float(pending.passes))
    stats.global_cycles += cycles
    start = later(sm.memory_free, now)
    served = sm.memory_free = start + cycles
    if instruction.op == Op.LOAD:
        return later(served - 1 + device.l1_latency, hierarchy.read(machine, sm, stats, requests, count, start))
    if instruction.op == Op.STORE:
        hierarchy.write(machine, sm, stats, requests, count, start)
        return served
    access, factor = machine.access, device.float_atomic_factor if is_float(instruction.kind) else 1.0
    if machine.caches.l2_sets:  # There a float only takes longer to come back, so other sectors fill the wait.
        factor = max(factor / access.transactions, 1.0)
    lanes = access.lanes & -access.lanes if instruction.is_aggregated else access.lanes
    return hierarchy.update(machine, sm, stats, requests, count, lanes, factor, start)


@inlined
def _serve_on_chip(machine: Machine, warp: Warp, instruction: Instruction, pending: Pending, now: float) -> float:
    """Local and constant memory always hit (assumed)."""
    device, sm, stats = machine.device, record(SM, warp.sm, 0), record(STATS, instruction.stats, 0)
    cycles, latency = float(pending.passes), device.shared_latency
    if pending.space != Space.SHARED:
        stats.global_cycles, latency = stats.global_cycles + cycles, device.l1_latency
        if instruction.op == Op.STORE and device.writes_local_through:
            hierarchy.write_local(machine, sm, pending.passes, pending.lanes, instruction.size, now)
    else:
        if instruction.op == Op.ATOMIC:
            cycles *= device.shared_atomic_cycles * (device.float_atomic_factor if is_float(instruction.kind) else 1.0)
            if is_float(instruction.kind):
                divergence.hold(warp, now + pending.passes * device.shared_retry_latency, Stall.SHARED_MEMORY)
        stats.shared_cycles += cycles
    sm.memory_free = later(sm.memory_free, now) + cycles
    return sm.memory_free - 1 + latency


@inlined
def serve(machine: Machine, warp: Warp, instruction: Instruction, pending: Pending, now: float) -> None:
    """Take the time of an access that has been `split`, and note when its data arrives."""
    if pending.space == Space.GLOBAL:
        done = _serve_global(machine, warp, instruction, pending, now)
    else:
        done = _serve_on_chip(machine, warp, instruction, pending, now)
    warp.arrival.time = later(warp.arrival.time, done)
    warp.arrival.stall = Stall.SHARED_MEMORY if pending.space == Space.SHARED else Stall.GLOBAL_MEMORY
