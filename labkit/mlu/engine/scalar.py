"""The instruction loop of one core."""

from __future__ import annotations

import math

import numpy as np

from labkit.mlu.engine import alu, calls, elements, streams
from labkit.mlu.engine.state import (
    HIGH,
    OFFSET,
    POINTER_SLOTS,
    Core,
    Instruction,
    Machine,
    Op,
    Operation,
    Problem,
    Status,
)
from labkit.mlu.engine.tables import INSTRUCTION, OPERAND, counters_of, device_of, excused, fault, operand
from labkit.runtime.native import numbers
from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Kind

_FUNCTION_STEPS = 4
"""A maths function takes about as long to simulate as this many additions."""


@inlined
def _integer(machine: Machine, core: Core, instruction: Instruction, of_c: bool) -> bool:
    registers, poison = pointer(np.int64, core.registers), pointer(np.uint8, core.poison)
    left, right = registers[instruction.a], registers[instruction.b]
    if right <= 0 and alu.integers_fault(instruction.code, right):
        if not (poison[instruction.b] or excused(machine, core, Problem.ARITHMETIC.value, 0, 0, 0)):
            return False
        right = 1
    if of_c:
        exact = alu.on_c_integers(instruction.code, left, right, instruction.element == Kind.UINT64)
        registers[instruction.result] = numbers.wrapped(exact, instruction.kind)
    else:
        registers[instruction.result] = alu.on_integers(instruction.code, left, right)
    poison[instruction.result] = max(poison[instruction.a], poison[instruction.b])
    return True


@inlined
def _put_float(machine: Machine, core: Core, instruction: Instruction, exact: float, mark: int) -> None:
    result = numbers.rounded(exact, instruction.kind)
    if abs(result) == math.inf and abs(exact) != math.inf and instruction.kind == Kind.FLOAT16 and not mark:
        counters_of(machine, core).half_overflows += 1
    pointer(np.float64, core.registers)[instruction.result] = result
    pointer(np.uint8, core.poison)[instruction.result] = mark


@inlined
def _float(machine: Machine, core: Core, instruction: Instruction) -> None:
    floats, poison = pointer(np.float64, core.registers), pointer(np.uint8, core.poison)
    left, right = floats[instruction.a], floats[instruction.b]
    mark = max(poison[instruction.a], poison[instruction.b])
    if instruction.op == Op.COMPARE_FLOATS:
        pointer(np.int64, core.registers)[instruction.result] = alu.compare_floats(instruction.code, left, right)
        poison[instruction.result] = mark
        return
    if instruction.code > Operation.DIV:
        machine.steps += _FUNCTION_STEPS
    _put_float(machine, core, instruction, alu.on_floats(instruction.code, left, right), mark)


@inlined
def _cast(machine: Machine, core: Core, instruction: Instruction) -> bool:
    registers, mark = pointer(np.int64, core.registers), pointer(np.uint8, core.poison)[instruction.a]
    whole, real = registers[instruction.a], pointer(np.float64, core.registers)[instruction.a]
    from_float = numbers.is_float(instruction.code)
    if numbers.is_float(instruction.kind):
        if not from_float:
            real = float(np.uint64(whole)) if instruction.code == Kind.UINT64 else float(whole)
        _put_float(machine, core, instruction, real, mark)
        return True
    if from_float and instruction.kind == Kind.BOOL:
        whole = int(real != 0)
    elif from_float:
        fits = abs(real) < 2.0**63
        if not (fits or mark or excused(machine, core, Problem.ARITHMETIC.value, 0, 0, 0)):
            return False
        whole = int(real) if fits else 0
    registers[instruction.result] = numbers.wrapped(whole, instruction.kind)
    pointer(np.uint8, core.poison)[instruction.result] = mark
    return True


@inlined
def _jump(machine: Machine, core: Core, instruction: Instruction) -> None:
    registers, poison = pointer(np.int64, core.registers), pointer(np.uint8, core.poison)
    for index in range(instruction.first, instruction.first + instruction.count, 2):
        target, source = (
            record(OPERAND, machine.operands, index).slot,
            record(OPERAND, machine.operands, index + 1).slot,
        )
        registers[target], poison[target] = registers[source], poison[source]
    machine.steps += instruction.count >> 3
    core.pc = instruction.result


@native
def _pick(machine: Machine, core: Core, instruction: Instruction) -> bool:
    registers, poison = pointer(np.int64, core.registers), pointer(np.uint8, core.poison)
    index, items = registers[instruction.a], instruction.count - 1
    if poison[instruction.a] and not excused(machine, core, Problem.POISON_ADDRESS.value, 0, poison[instruction.a], 0):
        return False
    if not -items <= index < items:
        return fault(machine, Problem.PICK.value, 0, index, items)
    chosen = operand(machine, core, 1 + (index + items if index < 0 else index))
    for part in range(POINTER_SLOTS if chosen.is_pointer else 1):
        registers[instruction.result + part] = registers[chosen.slot + part]
    poison[instruction.result] = poison[chosen.slot]
    return True


@native
def _other(machine: Machine, core: Core, instruction: Instruction) -> bool:
    """The instructions that are too rare, or too large, to be worth a place in the main loop."""
    registers, poison = pointer(np.int64, core.registers), pointer(np.uint8, core.poison)
    a, b, c, result = instruction.a, instruction.b, instruction.c, instruction.result
    if instruction.op == Op.CALL:
        return calls.call(machine, core, instruction.code)
    if instruction.op == Op.IN_RANGE:
        poison[result] = max(poison[a], poison[b], poison[c])
        registers[result] = registers[a] < registers[b] if registers[c] > 0 else registers[a] > registers[b]
        return registers[c] != 0 or poison[c] != 0 or fault(machine, Problem.ZERO_STEP.value, 0, 0, 0)
    if instruction.op == Op.LENGTH:
        registers[result] = max(registers[a + HIGH] - registers[a + OFFSET], 0) // instruction.size
        poison[result] = poison[a]
    elif instruction.op == Op.ADDRESS:
        registers[result], poison[result] = elements.as_integer(registers[a], registers[a + OFFSET]), poison[a]
    elif instruction.op == Op.CLOCK:
        registers[result], poison[result] = int(core.time * 1e6 / device_of(machine).clock_hz), 0
    elif instruction.op == Op.ASSERT:
        if poison[a] and not excused(machine, core, Problem.POISON_BRANCH.value, 0, poison[a], 0):
            return False
        return registers[a] != 0 or fault(machine, Problem.ASSERTION.value, 0, 0, 0)
    elif instruction.op == Op.PRINT:
        calls.record_print(machine, core)
    else:
        if not streams.drain(machine, core):
            return False
        streams.close_scalar_run(machine, core)
        core.status = Status.RETURNED.value
    return True


@native
def run(machine: Machine, core: Core) -> None:
    """Run until the core has to wait, returns or faults, or it is time to pause."""
    registers, poison = pointer(np.int64, core.registers), pointer(np.uint8, core.poison)
    while True:
        core.site = core.pc
        core.pc += 1
        instruction: Instruction = record(INSTRUCTION, machine.code, core.site)
        op, done, leave = instruction.op, True, False
        core.time += instruction.cycles
        if op == Op.INTEGER:
            done = _integer(machine, core, instruction, False)
        elif op == Op.BRANCH:
            core.pc = instruction.b if registers[instruction.a] else instruction.c
            if poison[instruction.a]:
                done = excused(machine, core, Problem.POISON_BRANCH.value, 0, poison[instruction.a], 0)
        elif op == Op.JUMP:
            _jump(machine, core, instruction)
            leave = machine.steps >= machine.pause_at and core.pc <= core.site
        elif op == Op.FLOAT or op == Op.COMPARE_FLOATS:
            _float(machine, core, instruction)
        elif op == Op.LOAD or op == Op.STORE:
            done = elements.access(machine, core, instruction)
        elif op == Op.C_INTEGER:
            done = _integer(machine, core, instruction, True)
        elif op == Op.CAST:
            done = _cast(machine, core, instruction)
        elif op == Op.OFFSET or op == Op.WINDOW:
            elements.move_pointer(core, instruction)
        elif op == Op.PICK:
            done = _pick(machine, core, instruction)
        else:
            done = _other(machine, core, instruction)
            leave = core.status != Status.RUNNING
        if not done:
            core.pc = core.site
            core.time -= instruction.cycles
            return
        instruction.executions += 1
        machine.steps += 1
        if leave:
            return
