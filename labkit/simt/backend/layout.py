"""The last look at the control flow: block order, reconvergence points, and which branches are predicated."""

from __future__ import annotations

from typing import Any

from labkit.compiler import graphs, ir
from labkit.simt.backend import code, flow
from labkit.simt.backend.costs import Pricing

MOST_PREDICATED = 14
"""Machine instructions, on both sides together, that are cheaper to issue under a predicate than to branch round."""


def bypass_empty_blocks(function: ir.Function) -> None:
    """For use once jumps have no arguments."""
    onward: dict[ir.Block, ir.Block] = {}
    for block in function.blocks[1:]:
        target, seen = block, set()
        while not target.instructions and isinstance(target.terminator, ir.Jump) and target not in seen:
            seen.add(target)
            target = target.terminator.target
        onward[block] = target if target not in seen else block
    for block in function.blocks:
        flow.retarget(block, onward)
    flow.put_in_order(function)


def leaves_early(block: ir.Block) -> bool:
    return isinstance(block.terminator, ir.Return) and bool(block.terminator.operands)


def post_dominators(function: ir.Function) -> dict[ir.Block, ir.Block | None]:
    """Where the lanes that part at the end of each block are sure to meet again.

    Lanes that return early are simply gone, so paths to such a return do not count while there is any other.
    """
    before = flow.predecessors(function)
    ends = [block for block in function.blocks if not block.successors]
    sink = ir.Block("sink")
    found: dict[ir.Block, ir.Block | None] = dict.fromkeys(function.blocks)
    for counted in (ends, [block for block in ends if not leaves_early(block)]):
        before[sink] = counted
        for block, after in graphs.immediate_dominators(sink, before.__getitem__).items():
            found[block] = None if after is sink else after
    return found


def predicated_blocks(function: ir.Function, joins: dict[ir.Block, ir.Block | None], pricing: Pricing) -> set[ir.Block]:
    """The blocks whose branch or jump takes no time, because the hardware would run a short ``if`` under predicates."""
    place = {block: index for index, block in enumerate(function.blocks)}
    before = flow.predecessors(function)
    # Moves on an edge would be done before the branch, under its predicate.
    found = {
        side
        for block in function.blocks
        for side in block.successors
        if len(block.successors) == 2 and len(side.successors) == len(before[side]) == 1
        if all(each.operation == "mov" for each in side.instructions)
    }
    for block in function.blocks:
        join = joins[block]
        if not isinstance(block.terminator, ir.Branch):
            continue
        region: list[ir.Block] = [block]
        for each in region:
            region += [side for side in each.successors if side is not join and side not in region]
            if len(region) > MOST_PREDICATED:
                break
        work: list[Any] = [each for side in region[1:] for each in side.instructions if pricing.is_real(each)]
        if (
            len(region) <= MOST_PREDICATED
            and all(place[side] > place[each] for each in region for side in each.successors)
            and not any(each.operation in code.SYNCHRONISING for each in work)
            and sum(pricing.price(each).cost.slots for each in work) <= MOST_PREDICATED
        ):
            found.update(region)
    return found
