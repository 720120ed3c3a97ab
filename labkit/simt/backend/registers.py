"""Register allocation.

In static single assignment form, taking the lowest free register while walking the dominator tree needs no more
registers than there are values alive at once. A value prefers the register of the parameter that it is passed to.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

from labkit.compiler import ir
from labkit.compiler.types import Scalar
from labkit.simt.backend import flow
from labkit.simt.backend.costs import Pricing
from labkit.simt.device import MOST_REGISTERS_PER_THREAD

Slot = tuple[str, int]
"""A register file and a number in it: "r" for numbers, "p" for predicates, "g" for what only the checks need."""

RESERVED = 2
FEWEST = 16


@dataclass(frozen=True)
class Allocation:
    slots: dict[Any, Slot]
    most_alive: int
    """In 32-bit registers, as is the next."""
    values: int

    @property
    def count(self) -> int:
        """What a thread is given."""
        return min(max(self.most_alive + RESERVED, FEWEST), MOST_REGISTERS_PER_THREAD)


def allocate(function: ir.Function, pricing: Pricing) -> Allocation:
    uniform = set(function.parameters.values())

    def is_register(operand: Any) -> bool:
        return isinstance(operand, ir.Register) and operand not in uniform

    live = flow.live_in(function, is_register)
    partners: dict[Any, list[Any]] = {}
    for block in function.blocks:
        if isinstance(jump := block.terminator, ir.Jump):
            for parameter, operand in zip(jump.target.parameters, jump.operands, strict=True):
                partners.setdefault(parameter, []).append(operand)
                partners.setdefault(operand, []).append(parameter)
    slots: dict[Any, Slot] = {}

    def wishes(value: Any) -> list[Slot]:
        near = [each for each in partners.get(value, ()) if is_register(each)]
        near += [other for each in near for other in partners[each][:8]]
        return [slots[each] for each in near if each in slots]

    def assign(value: Any, taken: set[Slot], promised: set[Slot]) -> None:
        """``promised`` are the registers that later values of the block wish for."""
        file = "g" if value not in pricing.real else "p" if value.type is Scalar.BOOL else "r"
        others = (slot for slot in zip(itertools.repeat(file), itertools.count()) if slot not in promised)
        slots[value] = next(
            slot for slot in itertools.chain(wishes(value), others) if slot[0] == file and slot not in taken
        )
        taken.add(slots[value])

    for block in function.blocks:
        alive = set(filter(is_register, block.terminator.operands)).union(*(live[each] for each in block.successors))  # type: ignore[union-attr]
        dying = []
        for each in reversed(block.instructions):
            unused = [each.result] if each.result and each.result not in alive else []
            alive.discard(each.result)
            dying.append((set(filter(is_register, each.operands)) - alive, unused))
            alive.update(dying[-1][0])
        taken = {slots[each] for each in live[block]}
        for parameter in block.parameters:
            assign(parameter, taken, set())
        promised = {slot for each in block.instructions for slot in wishes(each.result)}
        taken -= {slots[each] for each in block.parameters if each not in alive}
        for each, (last_used, unused) in zip(block.instructions, reversed(dying), strict=True):
            taken -= {slots[operand] for operand in last_used}
            if each.result:
                assign(each.result, taken, promised)
            taken -= {slots[value] for value in unused}
    return Allocation(slots, _peak(function, pricing, uniform), sum(map(pricing.width, slots)))


def _peak(function: ir.Function, pricing: Pricing, uniform: set[Any]) -> int:
    def counted(step: Any) -> list[Any]:
        return [each for each in step.operands if each in pricing.real and each not in uniform] * pricing.is_real(step)

    live, peak = flow.live_in(function, lambda each: True, counted), 0
    for block in function.blocks:
        alive = set(counted(block.terminator)).union(*(live[each] for each in block.successors))
        pressure = sum(map(pricing.width, alive))
        for each in reversed(block.instructions):
            peak = max(peak, pressure)
            if each.result in alive:
                alive.remove(each.result)
                pressure -= pricing.width(each.result)
            for operand in set(counted(each)) - alive:
                alive.add(operand)
                pressure += pricing.width(operand)
        peak = max(peak, pressure)
    return peak


def insert_moves(function: ir.Function, pricing: Pricing, slots: dict[Any, Slot]) -> None:
    """Replace each jump's arguments by moves, in an order that overwrites nothing too soon."""
    for block in function.blocks:
        if not isinstance(jump := block.terminator, ir.Jump):
            continue
        passed = zip(jump.target.parameters, jump.operands, strict=True)
        pending = {target: source for target, source in passed if slots[target] != slots.get(source)}
        while pending:
            read = {slots.get(source) for source in pending.values()}
            target = next((each for each in pending if slots[each] not in read), None)
            if target is not None:
                source = pending.pop(target)
            else:  # Only cycles are left, so one value steps aside.
                waiting, source = next((each, value) for each, value in pending.items() if value in slots)
                target = pending[waiting] = ir.Register(waiting.type, -len(slots))
                file = slots[waiting][0]
                slots[target] = (file, 1 + max(number for each, number in slots.values() if each == file))
                if waiting in pricing.real:
                    pricing.real.add(target)
            block.instructions.append(ir.Instruction("mov", target, (source,), jump.location, pure=True))
        jump.operands = ()
