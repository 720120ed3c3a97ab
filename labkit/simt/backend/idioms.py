"""Finding the plain loads that may overlap with atomics, because an atomic checks whatever they read."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from labkit.compiler import graphs, ir
from labkit.simt.backend import code, flow, layout

_REPEATABLE = ("min", "max", "nanmin", "nanmax", "and", "or", "exch", "cas")
"""Doing one of these when an up-to-date read would have shown no need changes nothing."""


def guesses(function: ir.Function) -> dict[ir.Instruction, bool]:
    """The loads whose value only feeds a compare-and-swap or gates an atomic, on the array that they read.

    Each maps to whether that is right in every order. A compare-and-swap is if it is tried again in a loop.
    """
    work: list[Any] = list(function.instructions())
    updated = {number for each in work if each.operation == "atom" for number in each.detail.buffers}
    loads = [each for each in work if each.operation == "ld" and each.result and each.detail.buffers & updated]
    if not loads:
        return {}
    search = _Search(function)
    return {load: verdict for load in loads if (verdict := search.judge(load)) is not None}


def _is_local(step: Any) -> bool:
    return getattr(step, "operation", "") in code.MEMORY and step.detail.space == "local"


class _Search:
    def __init__(self, function: ir.Function) -> None:
        self.homes = {step: block for block in function.blocks for step in code.steps(block)}
        self.joins, self.dominators = layout.post_dominators(function), flow.dominators(function)
        self.users: dict[Any, list[Any]] = defaultdict(list)
        """Of each register, and by its number, of each local array."""
        for step in self.homes:
            for source in (*step.operands, *(step.detail.buffers if _is_local(step) and step.result else ())):
                self.users[source].append(step)

    def judge(self, load: Any) -> bool | None:
        def is_own(step: Any) -> bool:
            return getattr(step, "operation", "") == "atom" and bool(step.detail.buffers & load.detail.buffers)

        uses, all_swaps = self._uses(load), [each for each in filter(is_own, self.homes) if each.detail.atomic == "cas"]
        # A loop's first turn may have been copied out of it, so this goes by the line.
        looping = {each.location for each in all_swaps if self._is_in_loop(self.homes[each])}
        swaps = [each for each in all_swaps if each in uses]
        retried = [self.homes[each] for each in swaps if each.location in looping]
        is_sure, atomics = len(retried) == len(swaps), list(swaps)
        for use in uses:
            if use in swaps or any(self._follows(self.homes[use], block) for block in retried):
                continue
            if not isinstance(use, ir.Branch):
                return None
            gated = self._first_effects(self.homes[use])
            atomics += filter(is_own, gated)
            if not (looping or all(map(is_own, gated))):  # In a hash table, what a probe finds can also end the search.
                return None
            is_sure &= all(is_own(each) and each.detail.atomic in _REPEATABLE for each in gated)
        return is_sure if atomics else None

    def _uses(self, load: Any) -> list[Any]:
        """What the value reaches in the end, through arithmetic, jumps and local arrays."""
        values = [load.result]
        found: dict[Any, None] = {}
        for value in values:
            for user in self.users[value]:
                if isinstance(user, ir.Jump):
                    passed = zip(user.target.parameters, user.operands, strict=True)
                    onward = [parameter for parameter, operand in passed if operand is value]
                elif _is_local(user):
                    onward = [user.result] if user.result else list(user.detail.buffers)
                elif getattr(user, "operation", "") in code.CHECKS:
                    onward = []
                elif getattr(user, "result", None) and user.operation not in (*code.MEMORY, *code.SYNCHRONISING):
                    onward = [user.result]
                else:
                    onward, found[user] = [], None
                values += [each for each in onward if each not in values]
        return list(found)

    def _is_in_loop(self, block: ir.Block) -> bool:
        return any(block in each.successors for each in graphs.reverse_postorder(block, lambda each: each.successors))

    def _follows(self, block: ir.Block, earlier: ir.Block) -> bool:
        """Whether every path to the block goes through the earlier one."""
        while block is not earlier and self.dominators[block] is not block:
            block = self.dominators[block]
        return block is earlier

    def _first_effects(self, start: ir.Block) -> list[Any]:
        """On each path that this block's branch decides, the first instruction that other threads could notice."""
        found: list[Any] = []
        for join in (self.joins[start], None):
            blocks, found = [each for each in start.successors if each is not join], []
            for block in blocks:
                effects = [
                    each
                    for each in block.instructions
                    if each.operation in ("st", "atom", "print") and not _is_local(each)
                ]
                found += effects[:1]
                blocks += [each for each in block.successors if not effects and each is not join and each not in blocks]
            if not any(map(layout.leaves_early, blocks)):  # An early return decides all that comes after it too.
                break
        return found
