"""The memory hierarchy below the coalescer: the caches, the slices and DRAM.

Every launch starts with empty caches. L1 writes through and does not allocate on a write; L2 writes back (assumed).
"""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Address
from labkit.simt.device import BANK_BYTES, LINE_BYTES, SECTOR_BYTES, WARP_SIZE, GpuDevice
from labkit.simt.engine.bits import count_ones, lowest, pick
from labkit.simt.engine.codes import DELAYS, Policy
from labkit.simt.engine.state import BUFFER, LINE, REQUEST, Line, Machine, Request, Sm, Stats

_WHOLE_LINE = (1 << LINE_BYTES // SECTOR_BYTES) - 1


@inlined
def _spread(number: int, count: int) -> int:
    """Picks a set or a slice. Folding in the high bits keeps a power-of-two stride from always picking one."""
    folded = np.uint32(number ^ number >> 5 ^ number >> 10 ^ number >> 15)
    return int(np.int64(folded % np.uint32(count) if count & (count - 1) else folded & np.uint32(count - 1)))


@inlined
def look_up(machine: Machine, cache: Address, sets: int, ways: int, line: int) -> Line:
    """The entry that holds the line, or else the one to replace: the least recently used."""
    first = _spread(line, sets)
    best = 1 << 62
    for way in range(ways):
        entry = record(LINE, cache, first + way * sets)  # So a launch touches only the ways that it fills.
        best = min(best, pick(entry.tag == line + 1, -1, entry.used) << 8 | way)
        if not entry.used:  # The ways fill in order, so the rest are empty too.
            break
    chosen = record(LINE, cache, first + (best & 0xFF) * sets)
    machine.caches.lookups += 1
    chosen.used = machine.caches.lookups
    return chosen


@inlined
def claim(entry: Line, line: int) -> None:
    if entry.tag != line + 1:
        entry.tag, entry.ready = line + 1, 0.0
        entry.valid = entry.dirty = entry.copied = entry.gaps = 0


@inlined
def _serve(machine: Machine, queue: Address, now: float, cycles: float) -> float:
    """When a resource that all SMs share has done this work. Within a quantum, their order does not count."""
    busy_until = pointer(np.float64, queue)
    busy_until[0] = max(busy_until[0], machine.clock.now) + cycles
    return max(now, busy_until[0])


@inlined
def _at_slice(machine: Machine, device: GpuDevice, line: int, now: float, cycles: float) -> float:
    number = _spread(int(line * LINE_BYTES / device.slice_bytes), int(device.slices))
    return _serve(machine, machine.caches.slices + 8 * number, now, cycles)


@inlined
def _at_dram(machine: Machine, device: GpuDevice, stats: Stats, nbytes: int, now: float, writes: bool) -> float:
    stats.dram_write_bytes += nbytes if writes else 0
    stats.dram_read_bytes += 0 if writes else nbytes
    stats.global_cycles += nbytes / device.dram_rate * device.sms
    return _serve(machine, machine.caches.dram, now, nbytes / device.dram_rate)


@inlined
def _bytes(sectors: int) -> int:
    return count_ones(sectors) * SECTOR_BYTES


@inlined
def _region(device: GpuDevice, line: int) -> int:
    return int(line * LINE_BYTES / device.region_bytes)


@inlined
def _scrambled(device: GpuDevice, line: int) -> int:
    """A number below `DELAYS` that looks random, and is the same throughout a region of memory."""
    mixed = (_region(device, line) + 1) * 0x2545F4914F6CDD1D
    return (mixed ^ mixed >> 32) * 0x5851F42D4C957F2D >> 40 & DELAYS - 1


@inlined
def _fetched(device: GpuDevice, sectors: int) -> int:
    """The sectors that DRAM gives when it is asked for these."""
    if device.dram_fetch_bytes > 2 * SECTOR_BYTES:
        return _WHOLE_LINE
    neighbours = (sectors & 0b0101) << 1 | (sectors & 0b1010) >> 1
    return sectors | neighbours if device.dram_fetch_bytes > SECTOR_BYTES else sectors


@native
def _write_back(machine: Machine, stats: Stats, entry: Line, now: float) -> float:
    """When DRAM has this dirty line. If its sectors are only partly written, their other bytes are read first."""
    device, dirty = machine.device, int(entry.dirty)
    if entry.gaps > 0 and machine.caches.dirty_room:
        _at_dram(machine, device, stats, _bytes(dirty), now, False)
        region = _region(device, entry.tag - 1)
        if region != machine.caches.last_filled:
            _serve(machine, machine.caches.dram, now, device.dram_turn_cycles)
        machine.caches.last_filled = region
    entry.dirty = entry.gaps = 0
    return _at_dram(machine, device, stats, int(_bytes(dirty) * (1 - min(device.early_write_share, 1.0))), now, True)


@inlined
def _make_room_to_write(machine: Machine, stats: Stats, line: int, now: float) -> float:
    """This line of L2 becomes dirty. Only so many may be, so it may have to wait for the oldest to go to DRAM."""
    caches = machine.caches
    ring, at = pointer(np.int64, caches.dirty_lines), caches.dirtied
    oldest, ring[at] = ring[at], line + 1
    caches.dirtied = at + 1 if at + 1 < caches.dirty_room else 0
    if not oldest:
        return now
    entry = look_up(machine, caches.l2, caches.l2_sets, int(machine.device.l2_ways), oldest - 1)
    return _write_back(machine, stats, entry, now) if entry.tag == oldest and entry.dirty else now


@inlined
def _in_l2(machine: Machine, device: GpuDevice, stats: Stats, line: int, now: float) -> Line:
    entry = look_up(machine, machine.caches.l2, machine.caches.l2_sets, int(device.l2_ways), line)
    if entry.tag != line + 1 and entry.dirty:
        _write_back(machine, stats, entry, now)
    claim(entry, line)
    return entry


@native
def _from_below(machine: Machine, sm: Sm, stats: Stats, line: int, sectors: int, now: float) -> float:
    """When these sectors reach an SM, from L2 or from DRAM."""
    device = machine.device
    fetched, scrambled = _fetched(device, sectors), _scrambled(device, line) if machine.caches.delays else 0
    delay = pointer(np.float64, machine.caches.delays)[scrambled] if machine.caches.delays else 0.0
    dram_latency = device.dram_latency + delay * device.dram_latency_spread
    if not machine.caches.l2_sets:
        return _at_dram(machine, device, stats, _bytes(fetched), now, False) + dram_latency
    entry, latency = _in_l2(machine, device, stats, line, now), device.l2_latency + delay * device.l2_latency_spread
    stats.l2_hit_sectors += count_ones(sectors & entry.valid)
    if sectors & ~entry.valid:
        arrival = _at_dram(machine, device, stats, _bytes(fetched & ~entry.valid), now, False) + dram_latency
        entry.valid, entry.ready = entry.valid | fetched, max(entry.ready, arrival)
    if (scrambled ^ sm.number) & 1 and sectors & ~entry.copied:
        entry.copied |= fetched
        latency += device.far_l2_latency
    return max(now + latency, entry.ready)


@inlined
def _port_cycles(device: GpuDevice, sectors: int) -> float:
    return max(count_ones(sectors) * device.port_sector_cycles, device.port_request_cycles)


@inlined
def _read_line(machine: Machine, sm: Sm, stats: Stats, line: int, sectors: int, now: float) -> float:
    device = machine.device
    entry = look_up(machine, sm.l1, machine.caches.l1_sets, int(device.l1_ways), line)
    claim(entry, line)
    missing = sectors & ~entry.valid
    if missing:
        stats.l1_read_bytes += _bytes(missing)
        start = max(sm.port_in, now)
        sm.port_in = start + _port_cycles(device, missing)
        cycles = max(count_ones(missing) * device.slice_sector_cycles, device.slice_read_cycles)
        start = _at_slice(machine, device, line, start, cycles)
        entry.ready = max(entry.ready, _from_below(machine, sm, stats, line, missing, start))
        entry.valid |= missing
    return entry.ready


@native
def read(machine: Machine, sm: Sm, stats: Stats, requests: Address, count: int, now: float) -> float:
    """When the last of the coalesced requests has its data."""
    done, before, sectors = now, stats.l1_read_bytes, 0
    for index in range(count):
        request = record(REQUEST, requests, index)
        done = max(done, _read_line(machine, sm, stats, request.line, request.sectors, now))
        sectors += count_ones(request.sectors)
    missed = (stats.l1_read_bytes - before) // SECTOR_BYTES
    stats.l1_hit_sectors += sectors - missed
    if missed and count == 1 and machine.policy == Policy.PREFETCH_AWARE:
        # The next warp's line. That warp is in another fetch group, so it will not ask for a while.
        _read_line(machine, sm, stats, record(REQUEST, requests, 0).line + 1, _WHOLE_LINE, now)
    return done


@inlined
def _take_in(machine: Machine, sm: Sm, stats: Stats, request: Request, cycles: float) -> float:
    stats.global_cycles += cycles / machine.device.slices * machine.device.sms
    return _at_slice(machine, machine.device, request.line, sm.port_out, cycles)


@native
def _send(
    machine: Machine, sm: Sm, stats: Stats, request: Request, cycles: float, if_whole: float, now: float
) -> float:
    """When a write or an atomic has been taken in. If that is far off, the load/store unit has to wait.

    It takes ``cycles`` at its slice, or ``if_whole`` if L2 has every byte of its sectors already.
    """
    device = machine.device
    stats.l1_write_bytes += _bytes(request.sectors)
    sm.port_out = max(sm.port_out, now) + _port_cycles(device, request.sectors) + device.port_write_cycles
    if machine.caches.l2_sets:
        entry = _in_l2(machine, device, stats, request.line, sm.port_out)
        done = _take_in(
            machine, sm, stats, request, cycles if entry.gaps or request.sectors & ~entry.valid else if_whole
        )
        _at_dram(
            machine, device, stats, int(_bytes(request.sectors & ~entry.dirty) * device.early_write_share), done, True
        )
        if machine.caches.dirty_room and not entry.dirty:
            done = _make_room_to_write(machine, stats, request.line, done)
        entry.gaps = max(entry.gaps + _bytes(request.sectors & ~entry.valid) - request.nbytes, 0)
        entry.dirty |= request.sectors
        entry.valid |= request.sectors
    else:
        done = _take_in(machine, sm, stats, request, cycles)
        done = _at_dram(machine, device, stats, _bytes(request.sectors), done, True)
    sm.memory_free = max(sm.memory_free, done - device.write_queue_cycles)
    machine.clock.finish_time = max(machine.clock.finish_time, done + device.write_latency)
    return done


@native
def write(machine: Machine, sm: Sm, stats: Stats, requests: Address, count: int, now: float) -> None:
    device = machine.device
    for index in range(count):
        request = record(REQUEST, requests, index)
        sectors, each = count_ones(request.sectors), device.slice_sector_cycles
        if request.nbytes < sectors * SECTOR_BYTES:
            each += device.partial_write_cycles
        cycles = device.slice_write_cycles + sectors * each
        least = (
            max(device.overwrite_cycles, sectors * device.slice_sector_cycles) if device.overwrite_cycles else cycles
        )
        _send(machine, sm, stats, request, cycles, min(least, cycles), now)


@native
def write_local(machine: Machine, sm: Sm, lines: int, lanes: int, size: int, now: float) -> None:
    """A store to so many different elements of local memory, each of which has lines of its own. L2 keeps them."""
    device, sectors = machine.device, min(-(-lanes // lines), size * WARP_SIZE // SECTOR_BYTES)
    each = device.slice_sector_cycles + (device.partial_write_cycles if lanes < lines * WARP_SIZE else 0.0)
    cycles = device.slice_write_cycles + sectors * each
    for _ in range(lines):
        machine.caches.lookups += 1
        sm.port_out = max(sm.port_out, now) + _port_cycles(device, (1 << sectors) - 1) + device.port_write_cycles
        done = _at_slice(machine, device, machine.caches.lookups * LINE_BYTES, sm.port_out, cycles)
        sm.memory_free = max(sm.memory_free, done - device.write_queue_cycles)


@inlined
def _passes(machine: Machine, lanes: int, place: int, line: int) -> int:
    """A pass updates each word of one sector at most once, so lanes at the same word take turns."""
    offsets = pointer(np.int64, machine.access.offsets)
    turns = pointer(np.int64, machine.access.scratch)
    words, per_sector = LINE_BYTES // BANK_BYTES, SECTOR_BYTES // BANK_BYTES
    for word in range(words):
        turns[word] = 0
    while lanes:
        word = (place + offsets[lowest(lanes)] - line * LINE_BYTES) >> lowest(BANK_BYTES)
        lanes &= lanes - 1
        if 0 <= word < words:
            turns[word] += 1
    total = 0
    for first in range(0, words, per_sector):
        most = 0
        for word in range(first, first + per_sector):
            most = max(most, turns[word])
        total += most
    return total


@native
def update(
    machine: Machine, sm: Sm, stats: Stats, requests: Address, count: int, lanes: int, factor: float, now: float
) -> float:
    """When an atomic's old values are back. It is carried out at the slices."""
    device, place, done = machine.device, record(BUFFER, machine.kernel.buffers, machine.access.buffer).place, now
    for index in range(count):
        request = record(REQUEST, requests, index)
        arrival = _from_below(machine, sm, stats, request.line, request.sectors, now)
        cycles = _passes(machine, lanes, place, request.line) * device.atomic_cycles * factor
        done = max(done, arrival, _send(machine, sm, stats, request, cycles, cycles, now) + device.l2_latency)
    return done
