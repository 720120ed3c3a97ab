"""Checks the rules of `ir`. The tests run it on what each front end builds."""

from __future__ import annotations

from collections.abc import Iterator

from labkit.compiler import graphs, ir
from labkit.compiler.arithmetic import OPERATIONS
from labkit.compiler.types import Scalar


def violations(function: ir.Function) -> Iterator[str]:
    dominator = graphs.immediate_dominators(function.blocks[0], lambda block: block.successors)
    if set(dominator) != set(function.blocks):
        yield "The listed blocks are not the reachable ones."
    homes = dict.fromkeys(function.parameters.values(), function.blocks[0])
    for block in dominator:  # Each comes after those that dominate it.
        above = [block]
        while above[-1] is not function.blocks[0]:
            above.append(dominator[above[-1]])
        homes |= dict.fromkeys(block.parameters, block)
        for step in (*block.instructions, block.terminator):
            if step is None:
                yield f"{block.label} has no terminator."
                continue
            if any(isinstance(each, ir.Register) and homes.get(each) not in above for each in step.operands):
                yield f"{step}: an operand is not set on every path to it."
            if not _is_well_typed(step):
                yield f"{step}: the types do not fit."
            if isinstance(step, ir.Instruction) and step.result:
                if step.result in homes:
                    yield f"{step}: its register is set twice."
                homes[step.result] = block


def _is_well_typed(step: ir.Instruction | ir.Terminator) -> bool:
    types = [each.type for each in step.operands]
    if isinstance(step, ir.Jump):
        return types == [each.type for each in step.target.parameters]
    if isinstance(step, ir.Branch):
        return types == [Scalar.BOOL] and not (step.if_true.parameters or step.if_false.parameters)
    if isinstance(step, ir.Instruction) and step.operation in OPERATIONS:
        result = Scalar.BOOL if OPERATIONS[step.operation].compares else types[0]
        return len(set(types)) == 1 and step.result is not None and step.result.type is result
    return True
