"""Simulated time.

A core's clock is its scalar stream. The compute and move streams belong to the core, so an instruction's
finishing time is known when it is issued. The IO streams share GDRAM, so their copies wait in a queue, and
`advance_bus` plays them out once every core is waiting for something.
"""

from __future__ import annotations

import math

from labkit.mlu import costs
from labkit.mlu.engine.state import COPIES_IN_FLIGHT, RECENT_EXTENTS, Core, Extent, Machine, Status, Stream, Transfer
from labkit.mlu.engine.tables import COUNTERS, EVENT, EXTENT, REGION, TRANSFER, core_at, counters_of, device_of
from labkit.runtime.native.functions import inlined, native, record

gdram_traffic = inlined(costs.gdram_traffic)
gdram_copy_cycles = inlined(costs.gdram_copy_cycles)
move_cycles = inlined(costs.move_cycles)
vector_cycles = inlined(costs.vector_cycles)
matrix_cycles = inlined(costs.matrix_cycles)

QUEUE_LENGTH = COPIES_IN_FLIGHT + 1
"""The asynchronous copies, and one that blocks."""
_INSTANT = 1e-6
"""Cycles. Anything shorter is rounding."""
_BUS_FULL = 0.9
"""The share of the bus at which memory cores start to take turns (assumed)."""


@native
def trace(
    machine: Machine, core: Core, unit: int, site: int, start: float, end: float, nbytes: int, source: int, target: int
) -> None:
    if core.event_count < machine.event_capacity:
        event = record(EVENT, core.events, core.event_count)
        event.core, event.task, event.unit, event.site = core.number, core.task, unit, site
        event.start, event.end, event.nbytes, event.source, event.target = start, end, nbytes, source, target
    core.event_count += 1


@native
def close_scalar_run(machine: Machine, core: Core) -> None:
    """Put the scalar instructions since the core last stood still into the trace, as one event."""
    if core.time > core.scalar_since:
        trace(machine, core, Stream.SCALAR.value, core.scalar_site, core.scalar_since, core.time, 0, -1, -1)
    core.scalar_since, core.scalar_site = core.time, core.pc


@native
def skip_to(machine: Machine, core: Core, time: float) -> None:
    """Move the core's clock on, while its own instruction is at work."""
    if time > core.time:
        close_scalar_run(machine, core)
        core.time = core.scalar_since = time


@native
def stall(machine: Machine, core: Core, time: float) -> None:
    """Move the core's clock on, while it waits for something else."""
    if time > core.time:
        counters_of(machine, core).waiting += time - core.time
        trace(machine, core, Stream.WAIT.value, core.site, core.time, time, 0, -1, -1)
        skip_to(machine, core, time)


@native
def compute(machine: Machine, core: Core, cycles: float, nbytes: int, source: int, target: int) -> None:
    """Queue work on the compute stream."""
    start = max(core.time, core.compute_free)
    core.compute_free = start + cycles
    counters_of(machine, core).compute += cycles
    trace(machine, core, Stream.COMPUTE.value, core.site, start, core.compute_free, nbytes, source, target)


@native
def hold(machine: Machine, core: Core, buffer: int, start: int, size: int, write: bool) -> None:
    """Note that the work just queued uses these bytes, so that other streams wait for it."""
    extent: Extent = record(EXTENT, core.recent, core.recent_count % RECENT_EXTENTS)
    stall(machine, core, extent.until)
    extent.buffer, extent.start, extent.size, extent.write = buffer, start, size, write
    extent.until = core.compute_free
    core.recent_count += 1


@native
def released_at(core: Core, buffer: int, start: int, end: int, write: bool) -> float:
    """When the compute stream will have finished with these bytes."""
    for age in range(1, min(core.recent_count, RECENT_EXTENTS) + 1):
        extent: Extent = record(EXTENT, core.recent, (core.recent_count - age) % RECENT_EXTENTS)
        if extent.until <= core.time:
            break
        overlaps = extent.buffer == buffer and extent.start < end and start < extent.start + extent.size
        if overlaps and (write or extent.write):
            return extent.until
    return core.time


@native
def drain(machine: Machine, core: Core) -> bool:
    """Wait for all of the core's streams. False if the bus must run first, and the instruction be tried again."""
    if core.queued:
        core.status = Status.AWAITING_IO.value
        return False
    stall(machine, core, max(core.compute_free, core.move_done, core.io_done))
    for index in range(core.in_flight_count):
        record(REGION, core.regions, record(EXTENT, core.in_flight, index).buffer).in_flight = 0
    core.in_flight_count = 0
    return True


@native
def enqueue(
    machine: Machine,
    core: Core,
    ready: float,
    cycles: float,
    bus_bytes: int,
    blocking: bool,
    nbytes: int,
    source: int,
    target: int,
) -> None:
    """Queue work on the IO stream."""
    device = device_of(machine)
    queued: Transfer = record(TRANSFER, core.transfers, (core.first_transfer + core.queued) % QUEUE_LENGTH)
    core.queued += 1
    queued.ready, queued.started, queued.remaining, queued.blocking = ready, -1.0, cycles, blocking
    queued.demand = bus_bytes / (device.gdram_rate * device.gdram_efficiency) / cycles
    queued.site, queued.nbytes, queued.source, queued.target = core.site, nbytes, source, target
    if blocking:
        core.status = Status.AWAITING_IO.value


@native
def move(
    machine: Machine, core: Core, ready: float, cycles: float, blocking: bool, nbytes: int, source: int, target: int
) -> None:
    """Queue work on the move stream."""
    begin, counters = max(ready, core.move_free), counters_of(machine, core)
    core.move_free = begin + cycles
    core.move_done = core.move_free + device_of(machine).move_latency_cycles
    finish = core.move_done if blocking else core.move_free
    counters.onchip_copy_bytes += nbytes
    counters.move += finish - begin
    trace(machine, core, Stream.MOVE.value, core.site, begin, finish, nbytes, source, target)
    if blocking:
        stall(machine, core, begin)
        skip_to(machine, core, finish)


@inlined
def _head(core: Core) -> Transfer:
    return record(TRANSFER, core.transfers, core.first_transfer)


@native
def _complete(machine: Machine, core: Core) -> bool:
    """Retire the copy at the head of the queue. True if the core can now carry on."""
    transfer = _head(core)
    core.io_done = machine.bus_time + device_of(machine).gdram_latency_cycles
    end = core.io_done if transfer.blocking else machine.bus_time
    record(COUNTERS, machine.counters, transfer.site).io += end - transfer.started
    site, source, target = transfer.site, transfer.source, transfer.target
    trace(machine, core, Stream.IO.value, site, transfer.started, end, transfer.nbytes, source, target)
    core.first_transfer = (core.first_transfer + 1) % QUEUE_LENGTH
    core.queued -= 1
    if core.queued or core.status != Status.AWAITING_IO:
        return False
    if transfer.blocking:
        stall(machine, core, transfer.started)
        skip_to(machine, core, core.io_done)
    core.status = Status.RUNNING.value
    return True


@native
def _admit_memory_core(machine: Machine) -> bool:
    """Start the copy of the memory core that has waited longest, if the other memory cores leave it any of the bus."""
    taken, chosen, earliest = 0.0, -1, machine.bus_time + _INSTANT
    for index in range(machine.core_count):
        core = core_at(machine, index)
        if core.is_memory_core and core.queued:
            if _head(core).started >= 0:
                taken += _head(core).demand
            elif _head(core).ready < earliest or (chosen < 0 and _head(core).ready == earliest):
                chosen, earliest = index, _head(core).ready
    if chosen < 0 or taken >= _BUS_FULL:
        return False
    _head(core_at(machine, chosen)).started = machine.bus_time
    return True


@native
def advance_bus(machine: Machine, horizon: float) -> bool:
    """Run GDRAM until some core can carry on. False if none can before the horizon."""
    while True:
        while _admit_memory_core(machine):
            pass
        demand, shortest, next_ready = 0.0, math.inf, math.inf
        for index in range(machine.core_count):
            core = core_at(machine, index)
            if core.queued:
                transfer = _head(core)
                if transfer.started < 0 and transfer.ready <= machine.bus_time + _INSTANT:
                    if core.is_memory_core:
                        continue
                    transfer.started = machine.bus_time
                if transfer.started < 0:
                    next_ready = min(next_ready, transfer.ready)
                else:
                    demand += transfer.demand
                    shortest = min(shortest, transfer.remaining)
        slowdown = max(demand, 1.0)
        if min(machine.bus_time + shortest * slowdown, next_ready) >= horizon:
            return False
        if machine.bus_time + shortest * slowdown <= next_ready:
            progress = shortest
            machine.bus_time += shortest * slowdown
        else:
            progress = (next_ready - machine.bus_time) / slowdown
            machine.bus_time = next_ready
        machine.steps += machine.core_count
        woken = False
        for index in range(machine.core_count):
            core = core_at(machine, index)
            if core.queued and _head(core).started >= 0:
                _head(core).remaining -= progress
                if _head(core).remaining <= _INSTANT:
                    woken |= _complete(machine, core)
        if woken:
            return True
