"""Finding things in the machine's tables, and stopping it."""

from __future__ import annotations

import numpy as np

from labkit.mlu.device import SERIES_300, MluDevice
from labkit.mlu.engine import state
from labkit.mlu.engine.state import Access, Core, Counters, Extent, Instruction, Machine, Operand, Problem, Region
from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Address, dtype_of

MACHINE, CORE, INSTRUCTION, OPERAND = Machine.dtype, Core.dtype, Instruction.dtype, Operand.dtype
REGION, COUNTERS, EXTENT, ACCESS = Region.dtype, Counters.dtype, Extent.dtype, Access.dtype
TRANSFER, EVENT, DEVICE = state.Transfer.dtype, state.Event.dtype, dtype_of(MluDevice)


@inlined
def device_of(machine: Machine) -> MluDevice:
    return record(DEVICE, machine.device, 0)


@inlined
def is_series_300(machine: Machine) -> bool:
    return device_of(machine).architecture >= SERIES_300


@inlined
def core_at(machine: Machine, index: int) -> Core:
    return record(CORE, machine.cores, index)


@inlined
def counters_of(machine: Machine, core: Core) -> Counters:
    return record(COUNTERS, machine.counters, core.site)


@inlined
def instruction_of(machine: Machine, core: Core) -> Instruction:
    return record(INSTRUCTION, machine.code, core.site)


@inlined
def operand(machine: Machine, core: Core, position: int) -> Operand:
    """An argument of the intrinsic that the core is carrying out."""
    return record(OPERAND, machine.operands, instruction_of(machine, core).first + position)


@inlined
def argument(machine: Machine, core: Core, position: int) -> int:
    """An integer argument's value, or the buffer that a pointer argument points into."""
    return pointer(np.int64, core.registers)[operand(machine, core, position).slot]


@inlined
def register_poison(machine: Machine, core: Core, position: int) -> int:
    return pointer(np.uint8, core.poison)[operand(machine, core, position).slot]


@inlined
def offset_of(machine: Machine, core: Core, position: int) -> int:
    return pointer(np.int64, core.registers)[operand(machine, core, position).slot + state.OFFSET]


@native
def region_of(machine: Machine, core: Core, position: int) -> Region:
    return record(REGION, core.regions, argument(machine, core, position))


@native
def data_of(machine: Machine, core: Core, position: int) -> Address:
    return region_of(machine, core, position).data + offset_of(machine, core, position)


@native
def poison_of(machine: Machine, core: Core, position: int) -> Address:
    return region_of(machine, core, position).poison + offset_of(machine, core, position)


@inlined
def scratch(machine: Machine, part: int) -> Address:
    return machine.scratch + part * machine.scratch_bytes


@inlined
def fault(machine: Machine, problem: int, position: int, value: int, detail: int) -> bool:
    """Stop the launch. Always False, so that a check can end with ``return fault(...)``."""
    machine.problem, machine.excusable = problem, False
    machine.problem_operand = position
    machine.problem_value = value
    machine.problem_detail = detail
    return False


@native
def excused(machine: Machine, core: Core, problem: int, position: int, value: int, detail: int) -> bool:
    """A fault that a card would run through. True if it has been reported at this instruction, which may now go on."""
    if instruction_of(machine, core).excused >> problem & 1:
        return True
    fault(machine, problem, position, value, detail)
    machine.excusable = True
    return False


@native
def charge(machine: Machine, steps: float) -> bool:
    """Count bulk work as the scalar steps that take as long to simulate, so that one limit bounds any kernel."""
    if machine.steps + steps > machine.step_limit:
        return fault(machine, Problem.STEP_LIMIT.value, 0, 0, 0)
    machine.steps += int(steps)
    return True
