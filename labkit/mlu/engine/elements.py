"""Scalar loads and stores, and the arithmetic of pointers."""

from __future__ import annotations

import numpy as np

from labkit.mlu.engine import history, memory, streams
from labkit.mlu.engine.state import (
    BUFFER,
    BUFFER_SPACING,
    HIGH,
    LOW,
    NO_NRAM,
    NULL_OFFSET,
    OFFSET,
    Core,
    Instruction,
    Machine,
    Op,
    Problem,
    Region,
    Status,
    Use,
)
from labkit.mlu.engine.tables import REGION, counters_of, device_of, excused, fault, instruction_of, scratch
from labkit.mlu.intrinsics import Space
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import inlined, native, pointer, record

_SHARED_ACCESS_STEPS = 3


@inlined
def _byte_offset(base: int, index: int, size: int) -> int:
    far = memory.FARTHEST
    return max(min(base + max(min(index, far), -far) * size, far), -far)


@inlined
def move_pointer(core: Core, instruction: Instruction) -> None:
    """Slicing never faults: a pointer may stray, as long as nothing goes through it."""
    registers, poison = pointer(np.int64, core.registers), pointer(np.uint8, core.poison)
    source, result = instruction.a, instruction.result
    base, low, high = registers[source + OFFSET], registers[source + LOW], registers[source + HIGH]
    offset = _byte_offset(base, registers[instruction.b], instruction.size)
    if instruction.op == Op.WINDOW:
        low, high = max(low, offset), min(high, _byte_offset(base, registers[instruction.c], instruction.size))
    registers[result + BUFFER], registers[result + OFFSET] = registers[source + BUFFER], offset
    registers[result + LOW], registers[result + HIGH] = low, high
    poison[result] = max(poison[source], poison[instruction.b], poison[instruction.c])


@inlined
def as_integer(buffer: int, offset: int) -> int:
    return offset - NULL_OFFSET if offset < NULL_OFFSET // 2 else (buffer + 1) * BUFFER_SPACING + offset


@native
def _reach_shared(machine: Machine, core: Core, region: Region, start: int, size: int, write: bool) -> bool:
    """The checks and time of an access to memory that other cores can see."""
    device, counters = device_of(machine), counters_of(machine, core)
    if region.space == Space.WRAM:
        return fault(machine, Problem.WRAM_SCALAR.value, 0, 0, 0)
    no_sram = region.space == Space.SRAM and machine.task_type == 1
    if no_sram and not excused(machine, core, Problem.NO_SRAM.value, 0, 0, 0):
        return False
    if write and region.read_only:
        return fault(machine, Problem.READ_ONLY.value, 0, 0, 0)
    if region.space == Space.GDRAM and core.queued:
        core.status = Status.AWAITING_IO.value  # The IO stream is in order, so earlier copies go first.
        return False
    if region.history:
        if machine.in_time_order and not history.has_its_turn(machine, core):
            return False
        instruction, use = instruction_of(machine, core), Use.WRITE.value if write else Use.READ.value
        bits = numbers.stored_bits(pointer(np.int64, core.registers)[instruction.c], instruction.kind)
        numbers.write_bits(scratch(machine, 0), bits, size)
        if not (
            history.has_room(machine, 2) and history.visit(machine, core, region, start, size, use, scratch(machine, 0))
        ):
            return False
    machine.steps += _SHARED_ACCESS_STEPS
    region.written |= write
    if region.space == Space.SRAM:
        return True
    if core.io_done > core.time:
        streams.stall(machine, core, core.io_done)
    cycles = streams.gdram_copy_cycles(device, size, 1, write, False)
    core.time += cycles
    counters.io += cycles
    counters.gdram_scalar_accesses += 1
    counters.gdram_bus_bytes += streams.gdram_traffic(size, 1, write)
    if write:
        counters.gdram_write_bytes += size
    else:
        counters.gdram_read_bytes += size
    return True


@inlined
def access(machine: Machine, core: Core, instruction: Instruction) -> bool:
    """``a[b]``, loaded into ``result`` or stored from ``c``. False if it is at fault, or must be tried again."""
    registers, poison = pointer(np.int64, core.registers), pointer(np.uint8, core.poison)
    write, size, slots = instruction.op == Op.STORE, int(instruction.size), instruction.a
    buffer, index = registers[slots + BUFFER], registers[instruction.b]
    region = record(REGION, core.regions, buffer)
    if core.is_memory_core and region.space == Space.NRAM and not (poison[slots] or region.on_stack):
        if not write:
            registers[instruction.result], poison[instruction.result] = 0, NO_NRAM
        return True
    mark = max(poison[slots], poison[instruction.b])
    if mark and not excused(machine, core, Problem.POISON_ADDRESS.value, 0, mark, 0):
        return False
    start = _byte_offset(registers[slots + OFFSET], index, size)
    if (index < 0 and not instruction.code) or start < registers[slots + LOW] or start + size > registers[slots + HIGH]:
        if not excused(machine, core, Problem.INDEX.value, 0, index, 0):
            return False
        if not memory.is_backed(region, start, size):
            if not write:
                registers[instruction.result], poison[instruction.result] = 0, 0
            return True
    if start & (size - 1) and not excused(machine, core, Problem.MISALIGNED_SCALAR.value, 0, start, size):
        return False
    if region.in_flight and not memory.clear_of_copies(machine, core, 0, buffer, start, size, write, -1):
        return False
    if region.space != Space.NRAM and not _reach_shared(machine, core, region, start, size, write):
        return False
    if region.space != Space.GDRAM:
        if core.compute_free > core.time:
            streams.stall(machine, core, streams.released_at(core, buffer, start, start + size, write))
        cycles, counters = device_of(machine).onchip_access_cycles, counters_of(machine, core)
        core.time += cycles
        counters.scalar += cycles
        counters.onchip_scalar_accesses += 1
    if not write:
        registers[instruction.result] = numbers.read_register(region.data + start, instruction.kind, size)
        poison[instruction.result] = memory.element_poison(region.poison + start, size) if region.poison else 0
        return True
    mark = poison[instruction.c]
    if mark and region.space == Space.GDRAM:
        if not excused(machine, core, Problem.POISON_STORE.value, 0, mark, start):
            return False
        mark = 0
    numbers.write_bits(region.data + start, numbers.stored_bits(registers[instruction.c], instruction.kind), size)
    if region.poison:
        numbers.write_bits(region.poison + start, mark * memory.EVERY_BYTE, size)
    return True
