"""Passes that every machine's IR goes through."""

from __future__ import annotations

from collections import defaultdict

from labkit.compiler import graphs, ir


def remove_unreachable_blocks(function: ir.Function) -> None:
    reached = set(graphs.reverse_postorder(function.blocks[0], lambda block: block.successors))
    function.blocks = [block for block in function.blocks if block in reached]


def sources(function: ir.Function) -> dict[ir.Register, list[ir.Operand]]:
    """For each register, the operands that it is computed from or, for a block's parameter, passed."""
    found: dict[ir.Register, list[ir.Operand]] = defaultdict(list)
    for block in function.blocks:
        for instruction in block.instructions:
            if instruction.result:
                found[instruction.result] += instruction.operands
        if isinstance(block.terminator, ir.Jump):
            for parameter, operand in zip(block.terminator.target.parameters, block.terminator.operands, strict=True):
                found[parameter].append(operand)
    return found


def remove_dead_code(function: ir.Function) -> None:
    """Drop the pure instructions and the block parameters whose values nothing needs."""
    feeds = sources(function)
    pending = [operand for each in function.instructions() if not each.pure for operand in each.operands]
    for block in function.blocks:
        if isinstance(block.terminator, ir.Branch | ir.Return):
            pending += block.terminator.operands
    needed: set[ir.Register] = set()
    while pending:
        operand = pending.pop()
        if isinstance(operand, ir.Register) and operand not in needed:
            needed.add(operand)
            pending += feeds[operand]
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if not each.pure or each.result in needed]
        if isinstance(jump := block.terminator, ir.Jump):
            passed = zip(jump.target.parameters, jump.operands, strict=True)
            jump.operands = tuple(operand for parameter, operand in passed if parameter in needed)
    for block in function.blocks:
        block.parameters = [parameter for parameter in block.parameters if parameter in needed]
