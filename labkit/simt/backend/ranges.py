"""The values that each integer can have, and the work that knowing them saves.

Like Numba's compiler, this does not assume that a thread's index, or the counter of a range with run-time ends, is
at least 0. So such an index pays for Python's wrap-around here as it does on a real GPU.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from labkit.compiler import ir
from labkit.compiler.types import Scalar
from labkit.simt.backend import code, flow

Span = tuple[int, int]
"""The least and the greatest value."""

_WHOLE_RANGE: dict[Any, Span] = {
    kind: (int(np.iinfo(kind.dtype).min), int(np.iinfo(kind.dtype).max)) for kind in Scalar if kind.dtype.kind in "iu"
}
_WHOLE_RANGE[Scalar.BOOL] = (0, 1)
_OPPOSITE = {"lt": "ge", "ge": "lt", "le": "gt", "gt": "le"}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def span_of(operand: Any, known: Mapping[Any, Span]) -> Span:
    if operand.type.is_float:
        return _WHOLE_RANGE[Scalar.INT64]
    if isinstance(operand, ir.Constant):
        return int(operand.value), int(operand.value)
    return known.get(operand) or _WHOLE_RANGE[operand.type]


def _result(instruction: Any, spans: list[Span]) -> Span | None:
    name = instruction.operation
    if name in ("popc", "clz", "ffs"):
        return 0, 64
    if name == "cvt":
        return None if instruction.detail.is_float else spans[0]
    if name == "select":
        return min(spans[1][0], spans[2][0]), max(spans[1][1], spans[2][1])
    if len(spans) < 2 or name in code.MEMORY:
        return None
    (low, high), (least, most) = spans[:2]
    if name in ("add", "sub"):
        return (low + least, high + most) if name == "add" else (low - most, high - least)
    if name in ("mul", "mad"):
        corners, extra = [a * b for a in spans[0] for b in spans[1]], spans[2] if name == "mad" else (0, 0)
        return min(corners) + extra[0], max(corners) + extra[1]
    if name in ("min", "max"):
        return (min(low, least), min(high, most)) if name == "min" else (max(low, least), max(high, most))
    if name == "and" and max(low, least) >= 0:
        return 0, min(top for bottom, top in spans if bottom >= 0)
    if name in ("or", "xor") and min(low, least) >= 0:
        return 0, (1 << max(high, most).bit_length()) - 1
    if least > 0 and (name == "mod" or (name == "rem" and low >= 0)):
        return 0, most - 1
    if least > 0 and (name == "floordiv" or (name == "quot" and low >= 0)):
        return min(low // least, low // most), max(high // least, high // most)
    if name in ("shl", "shr") and 0 <= least == most < 64:
        return (low << least, high << least) if name == "shl" else (low >> least, high >> least)
    return (low, high) if name == "wrap" and low >= 0 else None


def _note(instruction: Any, known: Any) -> Span | None:
    if not instruction.result or instruction.result.type.is_float:
        return None
    span = _result(instruction, [span_of(each, known) for each in instruction.operands])
    lowest, highest = _WHOLE_RANGE[instruction.result.type]
    return span if span and lowest <= span[0] and span[1] <= highest else None


def analyse(function: ir.Function) -> dict[Any, Span]:
    """What holds everywhere."""
    known: dict[Any, Span] = {}
    for instruction in function.instructions():
        if span := _note(instruction, known):
            known[instruction.result] = span
    return known


def _implied(condition: Any, holds: bool, defined: Mapping[Any, Any], known: Any) -> Iterator[tuple[Any, Span]]:
    """What a branch's condition says of the integers that it compares."""
    pending = [condition]
    for each in pending:
        test = defined.get(each)
        if test and test.operation == ("and" if holds else "or") and len(pending) < 16:
            pending += test.operands
        elif test and test.operation in _OPPOSITE and not test.detail.is_float:
            relation = test.operation if holds else _OPPOSITE[test.operation]
            for name, (left, right) in ((relation, test.operands), (_MIRRORED[relation], test.operands[::-1])):
                (low, high), (least, most) = span_of(left, known), span_of(right, known)
                if name[0] == "l":
                    yield left, (low, min(high, most - (name == "lt")))
                else:
                    yield left, (max(low, least + (name == "gt")), high)


def _counter_starts(function: ir.Function, defined: Mapping[Any, Any]) -> Iterator[tuple[Any, Span]]:
    """A counter that rises from a constant to a constant stays between them."""
    for loop in flow.loops(function):
        branch, entry, latch = loop.header.terminator, loop.entry.terminator, loop.latch.terminator
        if not (isinstance(branch, ir.Branch) and isinstance(entry, ir.Jump) and isinstance(latch, ir.Jump)):
            continue
        test = defined.get(branch.condition)
        if not test or test.operation != "lt" or test.detail.is_float or branch.if_false in loop.blocks:
            continue
        for counter, first, following in zip(loop.header.parameters, entry.operands, latch.operands, strict=True):
            add = defined.get(following)
            if add and add.operation == "add" and add.operands[0] is counter is test.operands[0]:
                start, stop, step = map(code.constant, (first, test.operands[1], add.operands[1]))
                if None not in (start, stop, step) and step > 0 and stop + step <= _WHOLE_RANGE[following.type][1]:
                    yield counter, (start, max(start, stop + step - 1))


def exploit(function: ir.Function, *, sees_counters: bool = True) -> None:
    """Drop the wrap-arounds, checks and conversions that cannot matter.

    Numba's own code tests a count of turns, so it learns nothing from the end of a ``range``: see ``sees_counters``.
    """
    defined, before = code.definitions(function), flow.predecessors(function)
    everywhere: dict[Any, Span] = dict(_counter_starts(function, defined))
    replaced = code.Substitution(function)
    facts: list[dict[Any, Span]] = []
    for block, depth in flow.dominator_walk(function):
        facts[depth:] = [dict(facts[depth - 1]) if depth else {}]
        known = ChainMap(facts[depth], everywhere)
        if len(before[block]) == 1 and isinstance(branch := before[block][0].terminator, ir.Branch):
            for operand, span in _implied(branch.condition, block is branch.if_true, defined, known):
                if span[0] <= span[1] and (sees_counters or not code.is_counter(function, operand)):
                    known[operand] = span
        kept = []
        for each in block.instructions:
            if found := _note(each, known):
                everywhere[each.result] = found
            if found and each.operation in ("wrap", "cvt") and each.detail is not Scalar.BOOL:
                replaced.add(each.result, each.operands[0])
            elif each.operation != "check" or not _within(*(span_of(operand, known) for operand in each.operands)):
                kept.append(each)
        block.instructions = kept
    replaced.apply()


def _within(index: Span, length: Span) -> bool:
    return index[0] >= 0 and index[1] < length[0]
