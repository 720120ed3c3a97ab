"""Constant folding, common subexpressions, dead code, and straightening the control flow."""

from __future__ import annotations

from typing import Any

from labkit.compiler import arithmetic, ir, passes
from labkit.simt.backend import code, flow, folding

MOST_ROUNDS = 12
MOST_SPECULATED = 6
"""Instructions of a conditional expression that are worth running on both sides, to save its branch."""


def simplify(function: ir.Function) -> None:
    for _ in range(MOST_ROUNDS):
        straighten(function)
        _Numbering(function).run()
        passes.remove_dead_code(function)
        if not (_choose_without_branches(function) | straighten(function)):
            return


def straighten(function: ir.Function) -> bool:
    """Drop branches on constants and parameters that get only one value, and join blocks that follow each other."""
    changed = False
    for block in function.blocks:
        if isinstance(end := block.terminator, ir.Branch) and isinstance(end.condition, ir.Constant):
            block.terminator = ir.Jump(end.if_true if end.condition.value else end.if_false, (), end.location)
            changed = True
    flow.put_in_order(function)
    before = flow.predecessors(function)
    changed |= _remove_trivial_parameters(function, before)
    absorbed = set()
    for block in function.blocks:
        while block not in absorbed and isinstance(end := block.terminator, ir.Jump) and len(before[end.target]) == 1:
            block.instructions += end.target.instructions
            block.terminator = end.target.terminator
            absorbed.add(end.target)
    function.blocks = [block for block in function.blocks if block not in absorbed]
    return changed or bool(absorbed)


def _identity(operand: Any) -> Any:
    """A key that tells 0.0 from -0.0."""
    if type(operand) is not ir.Constant:
        return operand
    return repr(float(operand.value)) if operand.type.is_float else operand.value


def _remove_trivial_parameters(function: ir.Function, before: dict[ir.Block, list[ir.Block]]) -> bool:
    replaced, again = code.Substitution(function), True
    while again:
        again = False
        for block in (each for each in function.blocks if each.parameters):
            jumps: list[Any] = [each.terminator for each in before[block]]
            kept = []
            for place, parameter in enumerate(block.parameters):
                passed = {_identity(value): value for value in (replaced(jump.operands[place]) for jump in jumps)}
                passed.pop(parameter, None)
                if len(passed) == 1:
                    replaced.add(parameter, *passed.values())
                else:
                    kept.append(place)
            if len(kept) < len(block.parameters):
                again = True
                block.parameters = [block.parameters[place] for place in kept]
                for jump in jumps:
                    jump.operands = tuple(jump.operands[place] for place in kept)
    replaced.apply()
    return bool(replaced)


def _choose_without_branches(function: ir.Function) -> bool:
    """Turn ``a and b`` and ``x if c else y`` into ``select``. An ``if`` statement keeps its branch."""
    changed = False
    for block in function.blocks:
        if not isinstance(branch := block.terminator, ir.Branch):
            continue
        ends: list[Any] = [side.terminator for side in block.successors]
        work = [each for side in block.successors for each in side.instructions]
        if not all(isinstance(end, ir.Jump) and end.target is ends[0].target for end in ends):
            continue
        parameters = ends[0].target.parameters
        if (
            len(parameters) == 1
            and function.variables.get(parameters[0], ("",))[0] == ir.EXPRESSION_RESULT
            and len(work) <= MOST_SPECULATED
            and all(each.pure for each in work)
            and all(end.location == branch.location for end in ends)
        ):
            operands = (branch.condition, *(end.operands[0] for end in ends))
            choice: Any = code.pure("select", parameters[0].type, operands, branch.location)
            block.instructions += [*work, choice]
            block.terminator = ir.Jump(ends[0].target, (choice.result,), branch.location)
            changed = True
    return changed


class _Numbering:
    """One walk down the dominator tree that folds each instruction, and drops it if it has been done already."""

    def __init__(self, function: ir.Function) -> None:
        self._function = function
        self._replaced = code.Substitution(function)
        self._defined: dict[Any, ir.Instruction] = {}
        self._done: dict[Any, Any] = {}
        self._scopes: list[list[Any]] = []
        self._kept: list[ir.Instruction] = []
        self._loaded: dict[Any, tuple[Any, Any]] = {}
        """What memory is known to hold, by address: the access and the value."""
        self._folder = folding.Folder(self._defined.get, self._visit)

    def run(self) -> None:
        before = flow.predecessors(self._function)
        loaded_at_end: dict[ir.Block, dict[Any, tuple[Any, Any]]] = {}
        for block, depth in flow.dominator_walk(self._function):
            while len(self._scopes) > depth:
                for key in self._scopes.pop():
                    del self._done[key]
            self._scopes.append([])
            self._kept = []
            self._loaded = dict(loaded_at_end[before[block][0]]) if len(before[block]) == 1 else {}
            for instruction in block.instructions:
                code.rewrite(instruction, self._replaced)
                if (value := self._visit(instruction)) is not instruction.result:
                    self._replaced.add(instruction.result, value)
            code.rewrite(block.terminator, self._replaced)
            block.instructions, loaded_at_end[block] = self._kept, self._loaded

    def _visit(self, instruction: Any) -> Any:
        """Keep the instruction if it is needed, and give what stands for its result."""
        if (simpler := self._folder.fold(instruction)) is not None:
            return simpler
        name = instruction.operation
        if name in code.MEMORY:
            if (known := self._access(instruction)) is not None:
                return known
        elif name in ("bar", "syncwarp", "fence", "wait_copies"):
            self._loaded = {}
        elif not instruction.pure and folding.always_passes(instruction):
            return None
        elif instruction.pure or name in ("check", "assert_set") or name in arithmetic.OPERATIONS:
            detail = instruction.detail.wraps if name == "check" else instruction.detail
            key = (name, instruction.result and instruction.result.type, detail, *map(_identity, instruction.operands))
            if key in self._done:
                return self._done[key]
            self._done[key] = instruction.result
            self._scopes[-1].append(key)
        if instruction.result:
            self._defined[instruction.result] = instruction
        self._kept.append(instruction)
        return instruction.result

    def _access(self, instruction: Any) -> Any:
        memory = instruction.detail
        key = (memory.element, *map(_identity, instruction.operands[:2]))
        if instruction.operation == "ld":
            if not memory.is_plain:
                return None
            if key in self._loaded:
                return self._loaded[key][1]
            self._loaded[key] = (memory, instruction.result)
            return None
        self._loaded = {place: known for place, known in self._loaded.items() if not memory.may_overlap(known[0])}
        if instruction.operation == "st" and memory.is_plain:
            self._loaded[key] = (memory, instruction.operands[2])
        return None
