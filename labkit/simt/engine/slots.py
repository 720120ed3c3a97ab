"""Passes over a scheduler's warp slots, `SLOTS_AT_ONCE` at a time, with the host's vector instructions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types

from labkit.runtime.native.functions import declare
from labkit.runtime.native.structs import Address
from labkit.simt.engine.bits import keep_rolled, splat
from labkit.simt.engine.codes import NEVER, SLOTS_AT_ONCE

_TIMES, _WORDS = (llvm.VectorType(each, SLOTS_AT_ONCE) for each in (llvm.DoubleType(), llvm.IntType(64)))


def least(ready: Address, ages: Address, count: int, time: float) -> float:
    """The least age, which is negative, of the slots that are ready by then. If none is, the first time that one is."""
    raise NotImplementedError("Only native code can call this.")


def postpone(ready: Address, units: Address, count: int, unit: int, until: float) -> None:
    """The slots that want this unit are not ready before then."""
    raise NotImplementedError("Only native code can call this.")


@contextmanager
def _for_slots(builder: Any, count: Any, *addresses: Any) -> Iterator[list[Any]]:
    """A loop that has a pointer into each of the arrays."""
    before, body, done = builder.block, builder.append_basic_block("slots"), builder.append_basic_block("done")
    builder.branch(body)
    builder.position_at_end(body)
    first = builder.phi(count.type)
    offset, following = builder.mul(first, count.type(8)), builder.add(first, count.type(SLOTS_AT_ONCE))
    yield [builder.inttoptr(builder.add(each, offset), _TIMES.as_pointer()) for each in addresses]
    first.add_incoming(count.type(0), before)
    first.add_incoming(following, builder.block)
    keep_rolled(builder.cbranch(builder.icmp_signed("<", following, count), body, done))
    builder.position_at_end(done)


def _either(builder: Any, sign: str, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(sign, one, other), one, other)


def _least(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> Any:
    *addresses, count, time = operands
    found = cgutils.alloca_once_value(builder, _TIMES([NEVER] * SLOTS_AT_ONCE))
    with _for_slots(builder, count, *addresses) as places:
        ready, ages = map(builder.load, places)
        keys = builder.select(builder.fcmp_ordered(">", ready, splat(builder, _TIMES, time)), ready, ages)
        builder.store(_either(builder, "<", keys, builder.load(found)), found)
    name, kind = f"llvm.vector.reduce.fmin.v{SLOTS_AT_ONCE}f64", llvm.FunctionType(time.type, [_TIMES])
    reduce = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(reduce, [builder.load(found)], fastmath=("nnan", "nsz"))


def _postpone(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> None:
    *addresses, count, unit, until = operands
    with _for_slots(builder, count, *addresses) as places:
        ready, units = map(builder.load, places)
        wants = builder.icmp_signed("==", builder.bitcast(units, _WORDS), splat(builder, _WORDS, unit))
        floor = builder.select(wants, splat(builder, _TIMES, until), _TIMES(None))
        builder.store(_either(builder, ">", ready, floor), places[0])


declare(least, types.float64(*[types.int64] * 3, types.float64), _least)
declare(postpone, types.void(*[types.int64] * 4, types.float64), _postpone)
