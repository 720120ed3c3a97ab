"""Running a short ``if`` with no branch, as NVIDIA's compiler does, so that loads under several of them can overlap."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from labkit.compiler import ir
from labkit.compiler.types import Scalar
from labkit.simt.backend import code, flow, idioms
from labkit.simt.backend.costs import Price, Pricing

MOST_FLATTENED = 24
"""Machine instructions, on both sides together."""
MOST_IN_CONDITION = 8


def flatten(function: ir.Function) -> bool:
    """Each innermost ``if`` that only loads and computes. Outside a loop, arithmetic alone must be a condition's."""
    if idioms.guesses(function):  # Which loads may overlap with atomics is read from the branches.
        return False
    if _merge_conditions(function):
        return True
    pricing, before = Pricing(function, optimise=True, like_nvidia=True), flow.predecessors(function)
    looping, changed = {block for loop in flow.loops(function) for block in loop.blocks}, False
    for block in function.blocks:
        if not isinstance(branch := block.terminator, ir.Branch):
            continue
        ends: list[Any] = [side.terminator for side in block.successors]
        work = [each for side in block.successors for each in side.instructions]
        if (
            all(isinstance(end, ir.Jump) and end.target is ends[0].target for end in ends)
            and all(len(before[side]) == 1 for side in block.successors)
            and all(map(_can_be_predicated, work))
            and (block in looping or _is_worth_it(work, ends[0].target))
            and _is_cheap([pricing.price(each) for each in work if pricing.is_real(each)])
        ):
            _join(function, block, branch, ends)
            changed = True
    return changed


def _is_worth_it(work: list[Any], join: ir.Block) -> bool:
    is_condition = [each.type for each in join.parameters] == [Scalar.BOOL]
    return not work or is_condition or any(each.operation == "ld" for each in work)


def _is_cheap(prices: list[Price]) -> bool:
    return sum(each.cost.slots for each in prices) <= MOST_FLATTENED and not any(each.has_branches for each in prices)


def _merge_conditions(function: ir.Function) -> bool:
    """C's ``a && b`` and ``a || b`` are two branches with one target in common. They become one."""
    before, changed = flow.predecessors(function), False
    for block in reversed(function.blocks):
        first: Any = block.terminator
        for inner, away, is_and in zip(block.successors, block.successors[::-1], (True, False), strict=False):
            second: Any = inner.terminator
            if (
                isinstance(first, ir.Branch)
                and isinstance(second, ir.Branch)
                and len(before[inner]) == 1
                and len(inner.instructions) <= MOST_IN_CONDITION
                and all(each.pure for each in inner.instructions)
                and _lead_alike(away, second.if_false if is_and else second.if_true)
            ):
                conditions = first.condition, second.condition
                both: Any = code.pure("and" if is_and else "or", Scalar.BOOL, conditions, first.location)
                block.instructions += [*inner.instructions, both]
                block.terminator, changed = (
                    ir.Branch(both.result, second.if_true, second.if_false, first.location),
                    True,
                )
                break
    return changed


def _lead_alike(*edges: Any) -> bool:
    one, other = (each.terminator for each in edges)
    is_bare = all(isinstance(each.terminator, ir.Jump) and not each.instructions for each in edges)
    return is_bare and one.target is other.target and repr(one.operands) == repr(other.operands)


def _can_be_predicated(each: Any) -> bool:
    if each.operation == "ld":
        return each.detail.space != "local" and replace(each.detail, is_predicated=False).is_plain
    return each.pure or each.operation == "check"


def _join(function: ir.Function, block: ir.Block, branch: ir.Branch, ends: list[ir.Jump]) -> None:
    def emit(operation: str, kind: Any, *operands: Any) -> Any:
        block.instructions.append(code.pure(operation, kind, operands, branch.location))
        return block.instructions[-1].result

    conditions = branch.condition, emit("xor", Scalar.BOOL, branch.condition, code.TRUE)
    for side, holds in zip(block.successors, conditions, strict=True):
        work: list[Any] = side.instructions
        for each in work:
            if each.operation == "check":  # The other lanes check that 0 is below 1.
                pairs = zip(each.operands, (0, 1), strict=True)
                each.operands = tuple(emit("select", Scalar.INT64, holds, own, code.whole(n)) for own, n in pairs)
            elif each.operation == "ld":
                lanes = emit("and", Scalar.BOOL, holds, each.operands[2]) if each.detail.is_predicated else holds
                each.operands, each.detail = (*each.operands[:2], lanes), replace(each.detail, is_predicated=True)
            block.instructions.append(each)
    chosen = []
    for parameter, *values in zip(ends[0].target.parameters, *(end.operands for end in ends), strict=True):
        chosen.append(emit("select", parameter.type, branch.condition, *values))
        code.share_names(function, parameter, chosen[-1])
    block.terminator = ir.Jump(ends[0].target, tuple(chosen), branch.location)
