"""Facts about a control-flow graph: order, dominators, loops and liveness."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from labkit.compiler import ir
from labkit.compiler.graphs import immediate_dominators, reverse_postorder
from labkit.simt.backend.code import steps


def put_in_order(function: ir.Function) -> None:
    """Keep the reachable blocks, in reverse postorder."""
    function.blocks = reverse_postorder(function.blocks[0], lambda block: block.successors)


def predecessors(function: ir.Function) -> dict[ir.Block, list[ir.Block]]:
    found: dict[ir.Block, list[ir.Block]] = {block: [] for block in function.blocks}
    for block in function.blocks:
        for following in block.successors:
            found[following].append(block)
    return found


def dominators(function: ir.Function) -> dict[ir.Block, ir.Block]:
    return immediate_dominators(function.blocks[0], lambda block: block.successors)


def dominator_walk(function: ir.Function) -> list[tuple[ir.Block, int]]:
    """The dominator tree in preorder, with each block's depth. The blocks must be in order."""
    parent = dominators(function)
    children: dict[ir.Block, list[ir.Block]] = {block: [] for block in function.blocks}
    for block in function.blocks[1:]:
        children[parent[block]].append(block)
    walk, pending = [], [(function.blocks[0], 0)]
    while pending:
        block, depth = pending.pop()
        walk.append((block, depth))
        pending += [(child, depth + 1) for child in reversed(children[block])]
    return walk


def retarget(block: ir.Block, mapping: Mapping[ir.Block, ir.Block]) -> None:
    end = block.terminator
    if isinstance(end, ir.Branch):
        end.if_true, end.if_false = mapping.get(end.if_true, end.if_true), mapping.get(end.if_false, end.if_false)
    elif isinstance(end, ir.Jump):
        end.target = mapping.get(end.target, end.target)


@dataclass(frozen=True, eq=False)
class Loop:
    """A loop with one way in and one way round."""

    header: ir.Block
    entry: ir.Block
    """The block outside that jumps to the header."""
    latch: ir.Block
    """The block inside that jumps back to it."""
    blocks: list[ir.Block]
    is_innermost: bool

    def instructions(self) -> list[ir.Instruction]:
        return [each for block in self.blocks for each in block.instructions]

    def defined(self) -> set[Any]:
        parameters = {each for block in self.blocks for each in block.parameters}
        return parameters | {each.result for each in self.instructions()}


def loops(function: ir.Function) -> list[Loop]:
    """Inner loops first. The blocks must be in order."""
    place = {block: index for index, block in enumerate(function.blocks)}
    before = predecessors(function)
    headers = {block for block in function.blocks if any(place[each] >= place[block] for each in before[block])}
    found = []
    for header in sorted(headers, key=lambda block: -place[block]):
        entry, *latches = sorted(before[header], key=place.__getitem__)
        if len(latches) != 1:
            continue
        inside = reverse_postorder(latches[0], lambda block, header=header: () if block is header else before[block])  # type: ignore[misc]
        if all(place[block] >= place[header] for block in inside):
            blocks = sorted(inside, key=place.__getitem__)
            found.append(Loop(header, entry, latches[0], blocks, headers.isdisjoint(blocks[1:])))
    return found


def live_in(
    function: ir.Function, tracked: Callable[[Any], bool], counted: Callable[[Any], Iterable[Any]] | None = None
) -> dict[ir.Block, set[Any]]:
    """The tracked registers that each block needs from before it. ``counted`` gives the operands that count."""
    needed: dict[ir.Block, set[Any]] = {}
    made: dict[ir.Block, set[Any]] = {}
    for block in function.blocks:
        needed[block], made[block] = set(), set(block.parameters)
        for step in steps(block):
            operands = counted(step) if counted else step.operands
            needed[block].update(each for each in operands if tracked(each) and each not in made[block])
            made[block].add(getattr(step, "result", None))
    changed = True
    while changed:
        changed = False
        for block in reversed(function.blocks):
            size = len(needed[block])
            for following in block.successors:
                needed[block] |= needed[following] - made[block]
            changed |= len(needed[block]) != size
    return needed
