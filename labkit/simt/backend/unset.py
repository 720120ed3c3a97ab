"""Faults for variables that are read on a path that never set them."""

from __future__ import annotations

from typing import Any

from labkit.compiler import ir
from labkit.compiler.types import Scalar
from labkit.simt.backend import code


def add_checks(function: ir.Function) -> None:
    """Give each value that may be unset a flag, and check the flag wherever the value is used."""
    names = _may_be_unset(function)
    flags: dict[Any, Any] = {each: code.register(Scalar.BOOL) for each in names}

    def flag_of(operand: Any) -> Any:
        return code.FALSE if isinstance(operand, ir.Unset) else flags.get(operand, code.TRUE)

    for block in function.blocks:
        checked = []
        for step in code.steps(block):
            if isinstance(step, ir.Jump):
                passed = zip(step.target.parameters, step.operands, strict=True)
                step.operands += tuple(flag_of(operand) for parameter, operand in passed if parameter in flags)
            elif getattr(step, "result", None) in flags:
                flags[step.result] = flag_of(step.operands[0])
            else:
                for operand in step.operands:
                    if (flag := flag_of(operand)) is not code.TRUE:
                        name = operand.variable if isinstance(operand, ir.Unset) else names[operand]
                        checked.append(ir.Instruction("assert_set", None, (flag,), step.location, name))
            checked.append(step)
        block.instructions = checked[:-1]
    for block in function.blocks:
        block.parameters += [flags[each] for each in block.parameters if each in flags]


def _may_be_unset(function: ir.Function) -> dict[Any, str]:
    """A cast only passes the doubt on, as the front end casts variables where paths meet."""
    flows: list[tuple[Any, Any]] = [
        (each.result, each.operands[0]) for each in function.instructions() if each.operation == "cast"
    ]
    for block in function.blocks:
        if isinstance(jump := block.terminator, ir.Jump):
            flows += zip(jump.target.parameters, jump.operands, strict=True)
    names: dict[Any, str] = {}
    known = -1
    while known != len(names):
        known = len(names)
        for target, source in flows:
            if isinstance(source, ir.Unset) or source in names:
                names.setdefault(target, source.variable if isinstance(source, ir.Unset) else names[source])
    return names
