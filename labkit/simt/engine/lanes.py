"""Running a row of `alu` on the active lanes of a warp.

The table becomes one switch in LLVM. A full warp takes a loop that the host's vector unit can run; any other mask
visits its lanes one by one, since what the idle lanes hold may be slow to compute with, or may trap.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from labkit.runtime.native.functions import emit_call, inlined, native, pointer
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine.alu import NARROWINGS, OPERATIONS
from labkit.simt.engine.state import ALL_LANES, Instruction, Machine, Warp

_WORD = llvm.IntType(64)
_NUMBA_TYPES = {int: types.int64, float: types.float64}


def _compiled(context: Any, builder: Any, table: Sequence[Any]) -> list[Callable[..., Any]]:
    """For each row, a function that emits a call to it on three words."""

    def caller(takes: type, gives: type, function: Callable[..., Any]) -> Callable[..., Any]:
        signature = _NUMBA_TYPES[gives](*[_NUMBA_TYPES[takes]] * 3)

        def call(*words: Any) -> Any:
            operands = [builder.bitcast(word, context.get_value_type(signature.args[0])) for word in words]
            value = emit_call(function, True, context, builder, signature, operands)
            return builder.bitcast(value, _WORD)

        return call

    return [caller(*row[1:]) for row in table]


def _switch(builder: Any, number: Any, calls: list[Callable[..., Any]], emit: Callable[[Any], None]) -> None:
    done = builder.append_basic_block("done")
    switch = builder.switch(number, done)
    for index, call in enumerate(calls):
        case = builder.append_basic_block("case")
        switch.add_case(_WORD(index), case)
        builder.position_at_end(case)
        emit(call)
        builder.branch(done)
    builder.position_at_end(done)


def _generate(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> None:
    operation, narrowing, mask, *addresses = arguments
    target, *sources = (builder.inttoptr(address, _WORD.as_pointer()) for address in addresses)
    operations, narrowings = _compiled(context, builder, OPERATIONS), _compiled(context, builder, NARROWINGS)
    results = cgutils.alloca_once(builder, _WORD, size=WARP_SIZE)

    def on_lane(call: Callable[..., Any], inputs: Sequence[Any], lane: Any) -> None:
        builder.store(call(*(builder.load(builder.gep(each, [lane])) for each in inputs)), builder.gep(results, [lane]))

    def on_all(call: Callable[..., Any], inputs: Sequence[Any]) -> None:
        with cgutils.for_range(builder, _WORD(WARP_SIZE)) as loop:
            on_lane(call, inputs, loop.index)

    with builder.if_else(builder.icmp_signed("==", mask, _WORD(ALL_LANES))) as (full, partial):
        with full:
            _switch(builder, operation, operations, lambda call: on_all(call, sources))
            _switch(builder, narrowing, narrowings, lambda call: on_all(call, [results] * 3))
            cgutils.raw_memcpy(builder, target, results, _WORD(WARP_SIZE), 8, align=8)
        with partial:
            left = cgutils.alloca_once(builder, _WORD)
            builder.store(mask, left)
            with cgutils.for_range(builder, builder.ctpop(mask)):
                bits = builder.load(left)
                lane = builder.cttz(bits, llvm.IntType(1)(1))
                builder.store(builder.and_(bits, builder.sub(bits, _WORD(1))), left)
                _switch(builder, operation, operations, lambda call: on_lane(call, sources, lane))
                _switch(builder, narrowing, narrowings, lambda call: on_lane(call, [results] * 3, lane))
                builder.store(builder.load(builder.gep(results, [lane])), builder.gep(target, [lane]))


if TYPE_CHECKING:

    def _run(operation: int, narrowing: int, mask: int, target: Address, *operands: Address) -> None: ...

else:

    @intrinsic
    def _run(context, operation, narrowing, mask, target, a, b, c):
        return types.void(*[types.int64] * 7), _generate


@inlined
def register(machine: Machine, warp: Warp, operand: int) -> Address:
    return (warp.registers if operand >= 0 else machine.kernel.constants_end) + operand


@native
def compute(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    a, b = register(machine, warp, instruction.a), register(machine, warp, instruction.b)
    c, target = register(machine, warp, instruction.c), warp.registers + instruction.result
    _run(instruction.operation, instruction.narrowing, warp.mask, target, a, b, c)


@inlined
def where_true(values: Address) -> int:
    """The mask of the lanes whose value is not 0."""
    mask = 0
    for lane in range(WARP_SIZE):
        mask |= int(pointer(np.int64, values)[lane] != 0) << lane
    return mask


@native
def fill(values: Address, mask: int, value: int) -> None:
    for lane in range(WARP_SIZE):
        if mask >> lane & 1:
            pointer(np.int64, values)[lane] = value
