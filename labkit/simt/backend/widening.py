"""Making one wide access of the loads or the stores of an aligned object's elements, such as those of a ``float4``."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from labkit.compiler import ir
from labkit.simt.backend import code

MOST_BYTES = 16


def widen(function: ir.Function) -> None:
    for block in function.blocks:
        replaced: dict[ir.Instruction, list[ir.Instruction]] = {}
        for (_, _, start, size), members in _groups(block):
            _merge(members, start, size, replaced)
        block.instructions = [new for old in block.instructions for new in replaced.get(old, [old])]


def _groups(block: ir.Block) -> list[tuple[Any, list[Any]]]:
    """The accesses to each object that nothing keeps apart, by operation, address, displacement and size."""
    found: list[tuple[Any, list[Any]]] = []
    growing: dict[Any, list[Any]] = {}
    work: list[Any] = block.instructions
    for each in work:
        if each.operation in code.SYNCHRONISING:
            growing = {}
        elif each.operation in code.MEMORY:
            memory, size = each.detail, min(each.detail.align, MOST_BYTES)
            key = (each.operation, each.operands[0], each.operands[1].value - memory.within % (size or 1), size)
            growing = {
                other: members
                for other, members in growing.items()
                if other == key or other[0] == each.operation == "ld" or not memory.may_overlap(members[0].detail)
            }
            if size > memory.size and memory.is_plain and not memory.atomic and memory.space in ("global", "shared"):
                if key not in growing:
                    found.append((key, growing.setdefault(key, [])))
                growing[key].append(each)
            else:
                growing.pop(key, None)
    return found


def _merge(members: list[Any], start: int, size: int, replaced: dict[Any, list[Any]]) -> None:
    """A load moves up to its first element, and a store down to its last. A store must write all its bytes."""
    if len(members) < 2 or size == 1:
        return
    middle, is_load = start + size // 2, members[0].operation == "ld"
    low = [each for each in members if each.operands[1].value < middle]
    covered = {each.operands[1].value + byte for each in members for byte in range(each.detail.size)}
    if not (0 < len(low) < len(members) and (is_load or len(covered) == size)):
        _merge(low, start, size // 2, replaced)
        _merge([each for each in members if each not in low], middle, size // 2, replaced)
        return
    first = members[0]
    operands = (first.operands[0], code.whole(start))
    wide = ir.Instruction(first.operation, None, operands, first.location, replace(first.detail, width=size))
    for each in members:
        each.detail, replaced[each] = replace(each.detail, is_part=True), []
    replaced[first if is_load else members[-1]] = [wide, *members] if is_load else [*members, wide]


def parts_of(block: ir.Block) -> dict[ir.Instruction, list[ir.Instruction]]:
    """Each wide access and ``mma`` of the block, with the instructions that carry its values."""
    found: dict[ir.Instruction, list[ir.Instruction]] = {}
    after: list[ir.Instruction] = []
    before: list[ir.Instruction] = []
    for each in block.instructions:
        if code.is_part(each):
            (before if each.operation == "st" else after).append(each)
        elif each.operation == "mma" or (each.operation == "ld" and not each.result):
            found[each] = after = []
        elif each.operation == "st" and len(each.operands) == 2:
            found[each], before = before, []
    return found
