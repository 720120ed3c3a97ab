"""Running a row of `alu` on the active lanes of a warp.

The table becomes one switch in LLVM, with a loop in each case that the host's vector unit can run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types

from labkit.runtime.native.functions import declare, emit_call, inlined
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine.alu import COMMON, CONVERSIONS, INTEGERS, NARROWINGS, ONE_BY_ONE, OPERATIONS, TO_FLOATS
from labkit.simt.engine.bits import keep_rolled
from labkit.simt.engine.codes import ALL_LANES, REGISTER_BYTES
from labkit.simt.engine.rows import Row, fill, load, repeated, store, where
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


def _for_lanes(builder: Any, mask: Any, emit: Callable[[Any], None], *, is_straight: bool) -> None:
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
    keep_rolled(turn, *[["llvm.loop.vectorize.width", cgutils.int32_t(WARP_SIZE)]] * is_straight)
    builder.position_at_end(done)


def _generate(wanted: set[str] | None, context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
    """``wanted`` names the operations to include, if not all."""
    operation, narrowing, mask, *addresses = arguments
    row_type = context.get_value_type(signature.return_type)
    # With narrower stores, the processor could not forward the results to the one load that takes the whole row.
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    def room() -> Any:
        words = cgutils.alloca_once(builder, _WORD, size=WARP_SIZE)
        words.align = 64
        return words

    def switch(number: Any, table: Any, otherwise: Any, inputs: Callable[[Any], Sequence[Any]]) -> Any:
        done, shared = builder.append_basic_block("done"), room()
        cases, outcomes = builder.switch(number, done), [(otherwise, builder.block)]
        for index, (name, *row) in table:
            cases.add_case(_WORD(index), case := builder.append_basic_block("case"))
            builder.position_at_end(case)
            results = room() if name in COMMON else shared  # With room of its own, a row stays in the host's registers.
            on_lane = partial(_on_lane, builder, _caller(context, builder, *row), inputs(results), results)
            _for_lanes(builder, mask if name in ONE_BY_ONE else None, on_lane, is_straight=name in COMMON)
            outcomes.append((builder.load(builder.bitcast(results, row_type.as_pointer()), align=64), builder.block))
            builder.branch(done)
        builder.position_at_end(done)
        chosen = builder.phi(row_type)
        for outcome in outcomes:
            chosen.add_incoming(*outcome)
        return chosen

    def in_place(results: Any) -> list[Any]:
        builder.store(wide, builder.bitcast(results, row_type.as_pointer()), align=64)
        return [results] * 3

    operands = [builder.inttoptr(address, _WORD.as_pointer()) for address in addresses]
    operations = [(index, row) for index, row in enumerate(OPERATIONS) if not wanted or row[0] in wanted]
    wide = switch(operation, operations, row_type(llvm.Undefined), lambda results: operands)
    return switch(narrowing, enumerate(NARROWINGS), wide, in_place)


def _on_lane(builder: Any, call: Callable[..., Any], inputs: Sequence[Any], results: Any, lane: Any) -> None:
    builder.store(call(*(builder.load(builder.gep(each, [lane])) for each in inputs)), builder.gep(results, [lane]))


def _switch_over(wanted: set[str] | None) -> Callable[..., Row]:
    def run(operation: int, narrowing: int, mask: int, a: Address, b: Address, c: Address) -> Row:
        raise NotImplementedError("Only native code can call this.")

    declare(run, Row.numba_type(*[types.int64] * 6), partial(_generate, wanted))
    return run


_run, _convert = _switch_over(None), _switch_over(CONVERSIONS)


@inlined
def _place(registers: Address, constants: Address, operand: int) -> Address:
    return (registers if operand >= 0 else constants) + operand


@inlined
def register(machine: Machine, warp: Warp, operand: int) -> Address:
    return _place(warp.registers, machine.kernel.constants_end, operand)


@inlined
def row_of(machine: Machine, warp: Warp, operand: int) -> Row:
    return load(register(machine, warp, operand))


@inlined
def converted(machine: Machine, warp: Warp, instruction: Instruction, source: Address) -> Row:
    """For a load, the row as a register holds it; for a store, as memory does."""
    zeros = register(machine, warp, instruction.b)
    return _convert(instruction.operation, instruction.narrowing, ALL_LANES, source, zeros, zeros)


@inlined
def compute(instruction: Instruction, registers: Address, constants: Address, mask: int, spare: Address) -> None:
    """``spare`` has room for three rows."""
    a, b = _place(registers, constants, instruction.a), _place(registers, constants, instruction.b)
    c, operation = _place(registers, constants, instruction.c), instruction.operation
    if instruction.shortcut and not (((load(a) | load(b) | (load(b) - 1)) & -(1 << 31)) != 0) & mask:
        operation = instruction.shortcut
    # An idle lane may hold an integer, which as a double is subnormal, and so very slow.
    if (mask != ALL_LANES) & (_FIRST_OF_FLOATS <= operation < _END_OF_FLOATS):
        store(spare, where(mask, load(a), repeated(0)))
        store(spare + REGISTER_BYTES, where(mask, load(b), repeated(0)))
        store(spare + 2 * REGISTER_BYTES, where(mask, load(c), repeated(0)))
        a, b, c = spare, spare + REGISTER_BYTES, spare + 2 * REGISTER_BYTES
    fill(registers + instruction.result, mask, _run(operation, instruction.narrowing, mask, a, b, c))
