"""The intrinsics, other than copies, that write shared memory: atomics, ``gdramset`` and ``sramset``.

Each waits until it is done. Atomics take effect in the order in which the simulator runs the cores, which is one of the
orders that a card could take. They do not race with each other, but they order nothing else.
"""

from __future__ import annotations

import numpy as np

from labkit.mlu.engine import history, lanes, memory, streams
from labkit.mlu.engine.state import NO_OPERATION, Core, Machine, Problem, Use
from labkit.mlu.engine.tables import (
    argument,
    charge,
    counters_of,
    data_of,
    device_of,
    excused,
    fault,
    instruction_of,
    offset_of,
    operand,
    poison_of,
    region_of,
    register_poison,
    scratch,
)
from labkit.mlu.intrinsics import Space, Variant
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import fill_bytes, native, pointer
from labkit.runtime.native.structs import Address

_PATTERN_BYTES = 256


@native
def _check(machine: Machine, core: Core, position: int, count: int, space: int) -> bool:
    """Check the shared operand, apart from races between cores."""
    region, start = region_of(machine, core, position), offset_of(machine, core, position)
    nbytes = memory.capped(float(count) * operand(machine, core, position).size)
    if region.space != space:
        return fault(machine, Problem.SPACE.value, position, space, 0)
    if region.read_only:
        return fault(machine, Problem.READ_ONLY.value, position, 0, 0)
    if space == Space.SRAM and machine.task_type == 1 and not excused(machine, core, Problem.NO_SRAM.value, 0, 0, 0):
        return False
    if not memory.in_bounds(machine, core, position, nbytes, False):
        return False
    buffer = argument(machine, core, position)
    if region.in_flight and not memory.clear_of_copies(machine, core, position, buffer, start, nbytes, True, -1):
        return False
    return not region.history or history.has_room(machine, nbytes // history.LINE + 2)


@native
def _visit(machine: Machine, core: Core, position: int, skip: int, nbytes: int, use: int, values: Address) -> bool:
    region, start = region_of(machine, core, position), offset_of(machine, core, position) + skip
    if region.history and not history.visit(machine, core, region, start, nbytes, use, values):
        machine.problem_operand = position
        return False
    return True


@native
def _finish(machine: Machine, core: Core, position: int, nbytes: int, reads: bool, source: int) -> bool:
    """An atomic costs a read and then a write (assumed)."""
    region, device, counters = region_of(machine, core, position), device_of(machine), counters_of(machine, core)
    target, ready = argument(machine, core, position), max(core.time, core.compute_free) if reads else core.time
    region.written = True
    if region.poison:
        fill_bytes(poison_of(machine, core, position), 0, nbytes)
    if region.space == Space.SRAM:
        streams.move(machine, core, ready, streams.move_cycles(device, nbytes, 1, False), True, nbytes, source, target)
        return True
    cycles, bus_bytes = (
        streams.gdram_copy_cycles(device, nbytes, 1, True, False),
        streams.gdram_traffic(nbytes, 1, True),
    )
    if reads:
        cycles += streams.gdram_copy_cycles(device, nbytes, 1, False, False)
        bus_bytes += streams.gdram_traffic(nbytes, 1, False)
        counters.gdram_read_bytes += nbytes
    counters.gdram_write_bytes += nbytes
    counters.gdram_bus_bytes += bus_bytes
    counters.gdram_pieces += 1
    streams.enqueue(machine, core, ready, cycles, bus_bytes, True, nbytes, source, target)
    return True


@native
def fill(machine: Machine, core: Core) -> bool:
    target, count = operand(machine, core, 0), argument(machine, core, 1)
    space = Space.GDRAM.value if instruction_of(machine, core).variant == Variant.GDRAM else Space.SRAM.value
    if not (memory.is_multiple(machine, core, 1, 1) and _check(machine, core, 0, count, space)):
        return False
    poison, size = register_poison(machine, core, 2), int(target.size)
    if poison and not excused(machine, core, Problem.POISON_STORE.value, 0, poison, 0):
        return False
    if count == 0 or not charge(machine, count / 2):
        return count == 0
    bits, data = numbers.stored_bits(argument(machine, core, 2), target.kind), data_of(machine, core, 0)
    for byte in range(0, _PATTERN_BYTES, size):
        numbers.write_bits(scratch(machine, 0) + byte, bits, size)
    for skip in range(0, count * size, _PATTERN_BYTES):
        if not _visit(
            machine, core, 0, skip, min(_PATTERN_BYTES, count * size - skip), Use.WRITE.value, scratch(machine, 0)
        ):
            return False
    for i in range(count):
        numbers.write_bits(data + i * size, bits, size)
    return _finish(machine, core, 0, count * size, False, -1)


@native
def _are_written(machine: Machine, core: Core, target: int, count: int) -> bool:
    """Check the values, and the target unless it is only replaced."""
    poison = 0
    for i in range(count):
        poison = max(poison, lanes.mark(machine, core, target + 1, i))
    if region_of(machine, core, target).poison and instruction_of(machine, core).operation != NO_OPERATION:
        byte = memory.first_poisoned(poison_of(machine, core, target), count * operand(machine, core, target).size)
        if byte >= 0:
            poison = pointer(np.uint8, poison_of(machine, core, target))[byte]
    return not poison or excused(machine, core, Problem.POISON_STORE.value, target, poison, 0)


@native
def update(machine: Machine, core: Core) -> bool:
    instruction, kind, size = (
        instruction_of(machine, core),
        operand(machine, core, 0).kind,
        operand(machine, core, 0).size,
    )
    fetches = instruction.variant == Variant.FETCH
    target = int(fetches)
    if instruction.count > target + 2 and not memory.is_multiple(machine, core, target + 2, 1):
        return False
    count = argument(machine, core, target + 2) if instruction.count > target + 2 else 1
    from_vector = operand(machine, core, target + 1).is_pointer
    if from_vector and not memory.check_source(machine, core, target + 1, count):
        return False
    if not _check(machine, core, target, count, Space.GDRAM.value) or (
        fetches and not memory.check_target(machine, core, count)
    ):
        return False
    if count == 0 or not charge(machine, 8.0 * count):
        return count == 0
    if not (
        _are_written(machine, core, target, count)
        and _visit(machine, core, target, 0, count * size, Use.ATOMIC.value, 0)
    ):
        return False
    for i in range(count):
        old, new = lanes.element(machine, core, target, i), lanes.element(machine, core, target + 1, i)
        if instruction.operation != NO_OPERATION:
            new = lanes.combine(instruction.operation, kind, old, new)
        if fetches:
            poison = lanes.mark(machine, core, target, i) if region_of(machine, core, target).poison else 0
            lanes.put(machine, core, i, old, poison)
        lanes.store(machine, core, data_of(machine, core, target) + i * size, new, 0)
    if fetches:
        lanes.commit(machine, core, count)
    return _finish(
        machine, core, target, count * size, True, argument(machine, core, target + 1) if from_vector else -1
    )
