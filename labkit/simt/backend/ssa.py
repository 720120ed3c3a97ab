"""Leaving static single assignment form and coming back to it.

In between, a register is a variable that any instruction may set, so blocks can be copied with no renaming.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import Any

from labkit.compiler import ir
from labkit.simt.backend import code, flow


def dissolve(function: ir.Function) -> None:
    """Turn each jump's arguments into moves."""
    for block in function.blocks:
        if isinstance(jump := block.terminator, ir.Jump):
            held = [code.register(parameter.type) for parameter in jump.target.parameters]
            for targets, sources in ((held, jump.operands), (jump.target.parameters, held)):
                block.instructions += [code.move(*pair, jump.location) for pair in zip(targets, sources, strict=True)]
            jump.operands = ()
    for block in function.blocks:
        block.parameters = []


def clone(function: ir.Function, blocks: Sequence[ir.Block]) -> dict[ir.Block, ir.Block]:
    """Copies of dissolved blocks, which still lead to the original blocks."""
    copies = {block: code.block("copy") for block in blocks}
    for block, twin in copies.items():
        twin.instructions, twin.terminator = list(map(copy, block.instructions)), copy(block.terminator)
    function.blocks += copies.values()
    return copies


def construct(function: ir.Function) -> None:
    """Give each assignment a register of its own, and each join the parameters that it needs."""
    flow.put_in_order(function)
    _split_edges(function)
    assignments = Counter(each.result for each in function.instructions() if each.result)
    variables = {each for each, count in assignments.items() if count > 1}
    live, before = flow.live_in(function, variables.__contains__), flow.predecessors(function)
    carried = {
        block: sorted(live[block], key=lambda each: each.number) if len(before[block]) > 1 else []
        for block in function.blocks
    }
    moved = code.Substitution(function)
    at_end: dict[ir.Block, dict[Any, Any]] = {}
    for block in function.blocks:
        values = dict(at_end[before[block][0]]) if len(before[block]) == 1 else {}
        block.parameters = [_rename(function, values, variable) for variable in carried[block]]

        def current(operand: Any, values: dict[Any, Any] = values) -> Any:
            return values.get(operand, ir.Constant(operand.type, 0)) if operand in variables else moved(operand)

        for instruction in block.instructions:
            code.rewrite(instruction, current)
            if instruction.operation != "mov":
                if instruction.result in variables:
                    instruction.result = _rename(function, values, instruction.result)
            elif instruction.result in variables:
                values[instruction.result] = instruction.operands[0]
                code.share_names(function, instruction.result, instruction.operands[0])
            else:
                moved.add(instruction.result, instruction.operands[0])
        block.instructions = [each for each in block.instructions if each.operation != "mov"]
        if isinstance(block.terminator, ir.Jump):
            block.terminator.operands = tuple(carried[block.terminator.target])
        code.rewrite(block.terminator, current)
        at_end[block] = values


def _rename(function: ir.Function, values: dict[Any, Any], variable: Any) -> ir.Register:
    fresh = values[variable] = code.register(variable.type)
    code.share_names(function, variable, fresh)
    return fresh


def _split_edges(function: ir.Function) -> None:
    """Only a jump can pass arguments, so a branch reaches a join through a block of its own."""
    before = flow.predecessors(function)
    for block in function.blocks:
        if isinstance(branch := block.terminator, ir.Branch):
            for side in ("if_true", "if_false"):
                if len(before[target := getattr(branch, side)]) > 1:
                    edge = code.block("edge")
                    edge.terminator = ir.Jump(target, (), branch.location)
                    setattr(branch, side, edge)
    flow.put_in_order(function)
