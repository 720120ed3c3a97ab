"""The tensor core: D = A B + C for a 16 x 16 tile A and a 16 x 8 tile B, spread over a warp's registers.

The layout is that of PTX's ``mma.m16n8k16``. The sums are exact to a double and then rounded once (assumed).
"""

from __future__ import annotations

import numpy as np

from labkit.runtime.native.functions import inlined, native, pointer, record
from labkit.runtime.native.numbers import double_bits, double_from, rounded
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine import divergence
from labkit.simt.engine.codes import ALL_LANES, REGISTER_BYTES, FaultCode, Stall
from labkit.simt.engine.lanes import register
from labkit.simt.engine.state import SCOREBOARD, Instruction, Machine, Warp
from labkit.simt.engine.stopping import note

ROWS, COLUMNS, DEPTH = 16, 8, 16
# Where each matrix's registers start among the instruction's listed operands.
_B, _C, _D = 8, 12, 16
OPERANDS = _D


@inlined
def _place(lane: int, index: int) -> int:
    """Where register ``index`` of a lane lies in a tile of A, C or D whose rows are `DEPTH` long."""
    return (lane // 4 + 8 * (index >> 1 & 1)) * DEPTH + 2 * (lane % 4) + (index & 1) + 8 * (index >> 2)


@native
def _unpack(machine: Machine, warp: Warp, listed: Address, of_origins: bool) -> None:
    """Lay out A, the transpose of B, and C in the scratch rows, one after the other."""
    tiles = pointer(np.int64, machine.access.scratch)
    for index in range(_D):
        operand = pointer(np.int64, listed)[index]
        row = pointer(np.int64, warp.origins + max(operand, 0) if of_origins else register(machine, warp, operand))
        first, within = (0, index) if index < _B else ((ROWS + COLUMNS) * DEPTH, index - _C)
        if _B <= index < _C:
            first, within = ROWS * DEPTH, (index & 1) + 2 * (index - _B & 2)
        for lane in range(WARP_SIZE):
            tiles[first + _place(lane, within)] = row[lane]


@native
def _combine(machine: Machine, place: int, of_origins: bool) -> int:
    """One element of D, or the first origin among all that it is made from."""
    tiles, row, column = pointer(np.int64, machine.access.scratch), place & -DEPTH, (ROWS + place % DEPTH) * DEPTH
    c = tiles[(ROWS + COLUMNS) * DEPTH + place]
    if of_origins:
        for k in range(DEPTH):
            c = c or tiles[row + k] or tiles[column + k]
        return c
    total = double_from(c)
    for k in range(DEPTH):
        total += double_from(tiles[row + k]) * double_from(tiles[column + k])
    return double_bits(total)


@native
def multiply(machine: Machine, warp: Warp, instruction: Instruction, now: float) -> None:
    if not divergence.assemble(warp, ALL_LANES):
        return
    if warp.mask != ALL_LANES:
        note(machine, warp, FaultCode.WARP_INCOMPLETE, warp.mask, 0, 0)
    listed = machine.kernel.listed_operands + 8 * instruction.target
    warp.arrival.time = now + instruction.latency
    for of_origins in range(1 + warp.is_tainted):
        _unpack(machine, warp, listed, of_origins == 1)
        for index in range(instruction.other - _D):
            target = pointer(np.int64, listed)[_D + index]
            if not target:  # Nothing uses this result.
                continue
            results = pointer(np.int64, (warp.origins if of_origins else warp.registers) + target)
            for lane in range(WARP_SIZE):
                value = _combine(machine, _place(lane, index), of_origins == 1)
                results[lane] = value if of_origins else double_bits(rounded(double_from(value), instruction.kind))
            entry = record(SCOREBOARD, warp.scoreboard, target // REGISTER_BYTES)
            entry.time, entry.stall = warp.arrival.time, Stall.ARITHMETIC
    warp.pc += 1
