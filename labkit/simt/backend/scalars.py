"""Keeping a small local array in registers, when every index into it is a constant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from labkit.compiler import ir
from labkit.compiler.types import Scalar
from labkit.simt.backend import code, ssa
from labkit.simt.operations import Declaration

MOST_ELEMENTS = 128
OTHER_REGISTERS = 24
"""What is left for everything else, once the arrays have as many as a thread can give them."""


def promote(function: ir.Function, buffers: Sequence[Declaration], registers: int | None = None) -> bool:
    """Given a thread's ``registers``, an array may have any size, and the elements that do not fit stay in memory."""
    candidates = {
        number
        for number, each in enumerate(buffers)
        if each.space == "local" and (registers or each.nbytes <= MOST_ELEMENTS * each.element.size)
    }
    accesses: list[Any] = [each for each in function.instructions() if each.operation in code.MEMORY]
    for access in accesses:
        if _element(access, buffers) is None:
            candidates -= access.detail.buffers
    places = {each: _element(each, buffers) for each in accesses if each.detail.buffers & candidates}
    if registers:
        places = _those_that_fit(places, buffers, registers - OTHER_REGISTERS)
    if not places:
        return False
    ssa.dissolve(function)
    variables: dict[Any, tuple[ir.Register, ir.Register]] = {}
    """For each element, its value and whether it has one yet."""
    for block in function.blocks:
        rewritten = []
        for each in block.instructions:
            if (place := places.get(each)) is None:
                rewritten.append(each)
                continue
            buffer = buffers[place[0]]
            value, is_set = variables.setdefault(place, (code.register(buffer.element), code.register(Scalar.BOOL)))
            if each.result:
                name = f"Element {place[1]} of the local array {buffer.name}"
                rewritten.append(ir.Instruction("assert_set", None, (is_set,), each.location, name))
                rewritten.append(code.move(each.result, value, each.location))
            else:
                rewritten.append(code.move(value, each.operands[2], each.location))
                rewritten.append(code.move(is_set, code.TRUE, each.location))
        block.instructions = rewritten
    function.blocks[0].instructions[:0] = [
        code.move(variable, ir.Constant(variable.type, 0), function.location)  # type: ignore[arg-type]
        for pair in variables.values()
        for variable in pair
    ]
    ssa.construct(function)
    return True


def _those_that_fit(places: dict[Any, Any], buffers: Sequence[Declaration], room: int) -> dict[Any, Any]:
    """The accesses to the elements that are used the most."""
    kept = set()
    for place, _ in Counter(places.values()).most_common():
        room -= -(-buffers[place[0]].element.size // 4)
        kept |= {place} if room >= 0 else set()
    return {access: place for access, place in places.items() if place in kept}


def _element(access: Any, buffers: Sequence[Declaration]) -> tuple[int, int] | None:
    """The buffer and the element that a load or store is sure to reach."""
    address = code.constant(access.operands[0])
    if address is None or access.operation == "atom" or len(access.detail.buffers) != 1:
        return None
    (number,) = access.detail.buffers
    offset, buffer = address + access.operands[1].value - code.buffer_address(number), buffers[number]
    if access.detail.element is not buffer.element or offset not in range(0, buffer.nbytes, buffer.element.size):
        return None
    return number, offset // buffer.element.size
