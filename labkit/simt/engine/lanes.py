"""Running a row of `alu` on the active lanes of a warp.

The table becomes one switch in LLVM, with a loop in each case that the host's vector unit can run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types

from labkit.runtime.native.functions import declare, emit_call, inlined, native
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine.alu import INTEGERS, NARROWINGS, ONE_BY_ONE, OPERATIONS, TO_FLOATS
from labkit.simt.engine.codes import ALL_LANES, REGISTER_BYTES
from labkit.simt.engine.rows import Row, load, repeated, store, where
from labkit.simt.engine.state import Instruction, Machine, Warp

_WORD = llvm.IntType(64)
_FIRST_OF_FLOATS, _END_OF_FLOATS = len(INTEGERS), len(OPERATIONS) - len(TO_FLOATS)
_NUMBA_TYPES = {int: types.int64, float: types.float64}


def _caller(context: Any, builder: Any, takes: type, gives: type, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that emits a call of this row on three words."""
    signature = _NUMBA_TYPES[gives](*[_NUMBA_TYPES[takes]] * 3)

    def call(*words: Any) -> Any:
        operands = [builder.bitcast(word, context.get_value_type(signature.args[0])) for word in words]
        return builder.bitcast(emit_call(function, True, context, builder, signature, operands), _WORD)

    return call


def _for_lanes(builder: Any, mask: Any, emit: Callable[[Any], None]) -> None:
    """A loop over the lanes of the mask, or over all lanes if that is None."""
    before, body, done = builder.block, builder.append_basic_block("lane"), builder.append_basic_block("lanes")
    builder.branch(body)
    builder.position_at_end(body)
    state = builder.phi(_WORD)
    state.add_incoming(mask or _WORD(0), before)
    emit(builder.cttz(state, llvm.IntType(1)(1)) if mask else state)
    following = builder.and_(state, builder.sub(state, _WORD(1))) if mask else builder.add(state, _WORD(1))
    state.add_incoming(following, builder.block)
    turn = builder.cbranch(builder.icmp_signed("!=", following, _WORD(0 if mask else WARP_SIZE)), body, done)
    # LLVM would unroll so short a loop into scalar code before its vectoriser saw it.
    module = builder.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    hints = llvm.MDValue(module, [], name=str(len(module.metadata)))
    hints.operands = (hints, hint)
    turn.set_metadata("llvm.loop", hints)
    builder.position_at_end(done)


def _generate(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
    operation, narrowing, mask, *addresses = arguments
    results = cgutils.alloca_once(builder, _WORD, size=WARP_SIZE)
    results.align = 64
    # With narrower stores, the processor could not forward the results to the one load that takes the whole row.
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    def switch(number: Any, table: Sequence[Any], inputs: Sequence[Any]) -> None:
        done = builder.append_basic_block("done")
        cases = builder.switch(number, done)
        for index, (name, *row) in enumerate(table):
            cases.add_case(_WORD(index), case := builder.append_basic_block("case"))
            builder.position_at_end(case)

            def on_lane(lane: Any, call: Callable[..., Any] = _caller(context, builder, *row)) -> None:  # noqa: B008
                value = call(*(builder.load(builder.gep(each, [lane])) for each in inputs))
                builder.store(value, builder.gep(results, [lane]))

            _for_lanes(builder, mask if name in ONE_BY_ONE else None, on_lane)
            builder.branch(done)
        builder.position_at_end(done)

    switch(operation, OPERATIONS, [builder.inttoptr(address, _WORD.as_pointer()) for address in addresses])
    switch(narrowing, NARROWINGS, [results] * 3)
    return builder.load(builder.bitcast(results, context.get_value_type(signature.return_type).as_pointer()), align=64)


def _run(operation: int, narrowing: int, mask: int, a: Address, b: Address, c: Address) -> Row:
    raise NotImplementedError("Only native code can call this.")


declare(_run, Row.numba_type(*[types.int64] * 6), _generate)


@inlined
def register(machine: Machine, warp: Warp, operand: int) -> Address:
    return (warp.registers if operand >= 0 else machine.kernel.constants_end) + operand


@inlined
def row_of(machine: Machine, warp: Warp, operand: int) -> Row:
    return load(register(machine, warp, operand))


@native
def apply(
    machine: Machine, operation: int, narrowing: int, mask: int, target: Address, a: Address, b: Address, c: Address
) -> None:
    """Set the target in the lanes of the mask, which must have some."""
    # An idle lane may hold an integer, which as a double is subnormal, and so very slow.
    if (mask != ALL_LANES) & (_FIRST_OF_FLOATS <= operation < _END_OF_FLOATS):
        spare = machine.access.scratch
        store(spare, where(mask, load(a), repeated(0)))
        store(spare + REGISTER_BYTES, where(mask, load(b), repeated(0)))
        store(spare + 2 * REGISTER_BYTES, where(mask, load(c), repeated(0)))
        a, b, c = spare, spare + REGISTER_BYTES, spare + 2 * REGISTER_BYTES
    results = _run(operation, narrowing, mask, a, b, c)
    store(target, results if mask == ALL_LANES else where(mask, results, load(target)))


@inlined
def compute(machine: Machine, warp: Warp, instruction: Instruction) -> None:
    a, b = register(machine, warp, instruction.a), register(machine, warp, instruction.b)
    c, operation = register(machine, warp, instruction.c), instruction.operation
    if instruction.shortcut and not (((load(a) | load(b) | (load(b) - 1)) >> 31) != 0) & warp.mask:
        operation = instruction.shortcut
    apply(machine, operation, instruction.narrowing, warp.mask, warp.registers + instruction.result, a, b, c)
