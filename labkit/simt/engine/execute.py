"""The effect of one instruction on one warp."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import collectives, copies, divergence, lanes, memory, scheduling, taint, tensor
from labkit.simt.engine.bits import count_ones, lowest
from labkit.simt.engine.codes import REGISTER_BYTES, FaultCode, Op
from labkit.simt.engine.lanes import register, row_of
from labkit.simt.engine.rows import fill, load, repeated, union
from labkit.simt.engine.state import (
    BLOCK,
    INSTRUCTION,
    INSTRUCTION_BYTES,
    PENDING,
    PENDING_BYTES,
    SCHEDULER,
    SCOREBOARD,
    STATS,
    Instruction,
    Machine,
    Pending,
    Warp,
)
from labkit.simt.engine.stopping import note
from labkit.simt.operations import SPECIALS

_BLOCK_X, _LANE = SPECIALS.index("blockIdx.x"), SPECIALS.index("laneid")


@native
def _read_special(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    block, grid, which = record(BLOCK, warp.block, 0), machine.grid, instruction.mode
    if _BLOCK_X <= which < _LANE:
        row, x = divmod(block.number, grid.x)
        values = repeated(x if which == _BLOCK_X else row % grid.y if which == _BLOCK_X + 1 else row // grid.y)
    else:
        index = warp.number - block.first_thread // WARP_SIZE
        values = load(grid.thread_indices + (4 * index + min(which, 3)) * REGISTER_BYTES)
    fill(warp.registers + instruction.result, warp.mask, values)


@inlined
def _failing_lanes(machine: Machine, warp: Warp, instruction: Instruction) -> int:
    """Those whose operands are not valid, if the instruction checks them."""
    if instruction.op == Op.COMPUTE or instruction.op == Op.SPECIAL or instruction.op == Op.ENTER:
        return 0
    op, a, b = instruction.op, row_of(machine, warp, instruction.a), row_of(machine, warp, instruction.b)
    if op == Op.CHECK:
        if union(a | b - a - 1) >= 0:
            return 0
        return warp.mask & ((a >= b) | (a < (repeated(0) - b & -instruction.mode)))
    return warp.mask & (a == 0 if op == Op.ASSERT else b < 0 if op == Op.SHIFT else b == 0)


@inlined
def _is_long_division(machine: Machine, warp: Warp, instruction: Instruction) -> bool:
    if not instruction.long_cycles:
        return False
    a, b = row_of(machine, warp, instruction.a), row_of(machine, warp, instruction.b)
    return ((a + (1 << 32) | b + (1 << 32)) & -(1 << 33) != 0) & warp.mask != 0


@native
def _divide_slowly(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    scheduler, cycles = record(SCHEDULER, warp.scheduler, 0), instruction.long_cycles
    scheduler.clock += cycles
    warp.not_before = warp.not_before + instruction.long_latency if instruction.holds_warp else scheduler.clock
    busy_until = pointer(np.float64, scheduler.units)[instruction.unit] + cycles * machine.device.integer_interval
    scheduling.reserve(scheduler, instruction.unit, busy_until)
    record(SCOREBOARD, warp.scoreboard, instruction.sets).time += instruction.long_latency


@inlined
def _has_to_wait(machine: Machine, warp: Warp, instruction: Instruction) -> bool:
    if not instruction.in_registers:
        return True
    return _failing_lanes(machine, warp, instruction) != 0 or _is_long_division(machine, warp, instruction)


@inlined
def enqueue(at: Address, instruction: Address, mask: int, turns: int) -> None:
    pending = record(PENDING, at, 0)
    pending.instruction, pending.turns, pending.lanes = instruction, turns, count_ones(mask)
    pending.passes = pending.request_count = 0


@native
def run_in_registers(machine: Machine, warp: Warp, at: Address, end: Address) -> Address:
    """Carry out the next instructions that touch only registers, and queue them from ``at``. Gives where that ends.

    It stops before a check that fails, and before a division that takes longer than usual. With no room before
    ``end``, it carries out one instruction whatever its operands, and neither queues it nor moves on.
    """
    registers, constants, mask, spare = warp.registers, machine.kernel.constants_end, warp.mask, machine.access.scratch
    pc, turns, first = warp.pc, warp.turns, at
    while True:
        address = machine.kernel.code + pc * INSTRUCTION_BYTES
        instruction = record(INSTRUCTION, address, 0)
        if not instruction.only_computes and at < end and _has_to_wait(machine, warp, instruction):
            break
        if instruction.op == Op.SPECIAL:
            _read_special(machine, warp, instruction)
        elif instruction.result:
            lanes.compute(instruction, registers, constants, mask, spare)
        if at >= end:
            return at
        pc += 1
        if not instruction.is_untimed:
            enqueue(at, address, mask, turns)
            at, turns = at + PENDING_BYTES, 0
        if (at == end) | (pc == warp.reconvergence):
            break
    machine.clock.checks += pc - warp.pc - (at - first) // PENDING_BYTES
    warp.pc, warp.turns = pc, turns
    return at


@native
def _print(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    """For each lane, the instruction's number and then its operands."""
    printed, left = pointer(np.int64, machine.log.printed), warp.mask
    listed = pointer(np.int64, machine.kernel.listed_operands)
    while left and machine.log.printed_count + 1 + instruction.other <= machine.log.printed_room:
        printed[machine.log.printed_count] = warp.pc
        for index in range(instruction.other):
            values = pointer(np.int64, register(machine, warp, listed[instruction.target + index]))
            printed[machine.log.printed_count + 1 + index] = values[lowest(left)]
        machine.log.printed_count += 1 + instruction.other
        left &= left - 1
    machine.log.prints_dropped += count_ones(left)


@native
def _run_rare(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    op = instruction.op
    if instruction.in_registers:
        wrong = _failing_lanes(machine, warp, instruction)
        if wrong:
            code = FaultCode.INDEX.value if op == Op.CHECK else FaultCode.OPERAND.value
            a = pointer(np.int64, register(machine, warp, instruction.a))[lowest(wrong)]
            b = pointer(np.int64, register(machine, warp, instruction.b))[lowest(wrong)]
            note(machine, warp, instruction.mode if op == Op.ASSERT else code, wrong, a, b)
        if _is_long_division(machine, warp, instruction):
            _divide_slowly(machine, warp, instruction)
        run_in_registers(machine, warp, 0, 0)
    elif op == Op.ACTIVE_MASK:
        fill(warp.registers + instruction.result, warp.mask, repeated(warp.mask))
    elif op == Op.FENCE:
        collectives.fence(machine, warp)
    elif op == Op.PRINT:
        _print(machine, warp, instruction)
    elif op == Op.COMMIT:
        copies.commit(warp)
    elif op == Op.WAIT_COPIES:
        copies.wait(warp, register(machine, warp, instruction.a))


@inlined
def _branch(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    taken = row_of(machine, warp, instruction.a) != 0 if instruction.op == Op.BRANCH else warp.mask
    divergence.branch(machine, warp, instruction, record(STATS, instruction.stats, 0), taken & warp.mask)


@inlined
def run_early(machine: Machine, warp: Warp, instruction: Instruction, pending: Pending) -> bool:
    """Carry out a branch or an access before it issues, if that is safe."""
    if (instruction.op == Op.BRANCH or instruction.op == Op.JUMP) and divergence.has_room(machine, warp):
        _branch(machine, warp, instruction)
    elif instruction.is_plain_access and not instruction.reach & machine.kernel.in_turn:
        memory.access_early(machine, warp, instruction, pending)
        warp.pc += 1
    else:
        return False
    return True


@native
def run(machine: Machine, warp: Warp, instruction: Instruction, now: float) -> None:
    """Also moves the warp on to its next instruction, unless it has to wait for other threads."""
    op, stats = instruction.op, record(STATS, instruction.stats, 0)
    if warp.is_tainted:
        taint.propagate(machine, warp, instruction)
    if op == Op.LOAD or op == Op.STORE or op == Op.ATOMIC:
        if not (instruction.polls and divergence.yields(warp)):
            memory.access(machine, warp, instruction, now)
            warp.pc += 1
    elif op == Op.BRANCH or op == Op.JUMP:
        _branch(machine, warp, instruction)
    elif op == Op.EXIT or op == Op.LEAVE:
        collectives.end_lanes(machine, warp, instruction)
    elif op == Op.BARRIER:
        collectives.arrive(machine, warp, instruction)
    elif op == Op.SYNC_WARP or op == Op.SHUFFLE or op == Op.VOTE:
        collectives.exchange(machine, warp, instruction, stats, now)
    elif op == Op.MMA:
        tensor.multiply(machine, warp, instruction, now)
    else:
        _run_rare(machine, warp, instruction)
        warp.pc += 1
