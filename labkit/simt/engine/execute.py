"""The effect of one instruction on one warp."""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import collectives, divergence, lanes, memory
from labkit.simt.engine.bits import count_ones, lowest
from labkit.simt.engine.lanes import register
from labkit.simt.engine.state import BLOCK, SPECIALS, Instruction, Machine, Op, Problem, Stats, Warp
from labkit.simt.engine.stopping import fail

_BLOCK_X, _LANE = SPECIALS.index("blockIdx.x"), SPECIALS.index("laneid")


@inlined
def _coordinate(number: int, axis: int, width: int, height: int) -> int:
    row = np.uint32(number) // np.uint32(width)
    if axis == 0:
        return number - int(np.int64(row)) * width
    return int(row % np.uint32(height) if axis == 1 else row // np.uint32(height))


@native
def _read_special(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    block, results = record(BLOCK, warp.block, 0), pointer(np.int64, warp.registers + instruction.result)
    which, first = instruction.mode, warp.number * WARP_SIZE - block.first_thread
    if _BLOCK_X <= which < _LANE:
        value = _coordinate(block.number, which - _BLOCK_X, machine.grid.x, machine.grid.y)
        lanes.fill(warp.registers + instruction.result, warp.mask, value)
        return
    for lane in range(WARP_SIZE):
        if warp.mask >> lane & 1:
            results[lane] = (
                lane if which == _LANE else _coordinate(first + lane, which, machine.grid.block_x, machine.grid.block_y)
            )


@native
def _check_index(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    indices = pointer(np.int64, register(machine, warp, instruction.a))
    lengths, wraps, wrong = pointer(np.int64, register(machine, warp, instruction.b)), -instruction.mode, 0
    for lane in range(WARP_SIZE):
        wrong |= int((indices[lane] >= lengths[lane]) | (indices[lane] < (-lengths[lane] & wraps))) << lane
    wrong &= warp.mask
    if wrong:
        fail(machine, warp, Problem.INDEX, wrong, indices[lowest(wrong)], lengths[lowest(wrong)])


@native
def _operands_are_valid(machine: Machine, warp: Warp, instruction: Instruction) -> bool:
    left = pointer(np.int64, register(machine, warp, instruction.a))
    right, wrong = pointer(np.int64, register(machine, warp, instruction.b)), 0
    for lane in range(WARP_SIZE):
        wrong |= int(right[lane] < 0 if instruction.op == Op.SHIFT else right[lane] == 0) << lane
    wrong &= warp.mask
    if wrong:
        fail(machine, warp, Problem.OPERAND, wrong, left[lowest(wrong)], right[lowest(wrong)])
    return not wrong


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
    if op == Op.SPECIAL:
        _read_special(machine, warp, instruction)
    elif op == Op.ASSERT:
        wrong = warp.mask & ~lanes.where_true(register(machine, warp, instruction.a))
        if wrong:
            fail(machine, warp, Problem.ASSERTION, wrong, 0, 0)
    elif op == Op.ACTIVE_MASK:
        lanes.fill(warp.registers + instruction.result, warp.mask, warp.mask)
    elif op == Op.FENCE:
        collectives.fence(machine, warp)
    elif op == Op.PRINT:
        _print(machine, warp, instruction)
    elif op != Op.ENTER and _operands_are_valid(machine, warp, instruction) and op != Op.RANGE:
        lanes.compute(machine, warp, instruction)


@native
def run(machine: Machine, warp: Warp, instruction: Instruction, stats: Stats, now: float) -> None:
    """Also moves the warp on to its next instruction, unless it has to wait for other threads."""
    op = instruction.op
    if op == Op.COMPUTE:
        lanes.compute(machine, warp, instruction)
    elif op == Op.LOAD or op == Op.STORE or op == Op.ATOMIC:
        memory.access(machine, warp, instruction, stats, now)
    elif op == Op.CHECK:
        _check_index(machine, warp, instruction)
    elif op == Op.BRANCH or op == Op.JUMP:
        taken = lanes.where_true(register(machine, warp, instruction.a)) if op == Op.BRANCH else warp.mask
        return divergence.branch(machine, warp, instruction, stats, taken & warp.mask)
    elif op == Op.EXIT or op == Op.LEAVE:
        return collectives.end_lanes(machine, warp, instruction)
    elif op == Op.BARRIER:
        return collectives.arrive(machine, warp, instruction)
    elif op == Op.SYNC_WARP or op == Op.SHUFFLE or op == Op.VOTE:
        return collectives.exchange(machine, warp, instruction, stats, now)
    else:
        _run_rare(machine, warp, instruction)
    warp.pc += 1
    return None
