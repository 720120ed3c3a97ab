"""Ordering each block so that loads start early and independent work fills the waits.

A warp issues in order, so this is what lets one thread have several loads in flight.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from labkit.compiler import ir
from labkit.simt.backend import code, flow
from labkit.simt.backend.costs import Pricing

WINDOW = 48
"""How far ahead of the source's order an instruction may be taken."""
COMFORTABLE_REGISTERS = 28
"""With more than about 32 registers a thread, an SM cannot hold all its warps."""
SPARE_REGISTERS = 8
"""What may be spent beyond the need of the source's order, in a kernel that is past that anyway."""
_LOAD_LATENCY = {"global": 300, "generic": 300}
_NEAR_LATENCY, _ARITHMETIC_LATENCY = 24, 4


def schedule(function: ir.Function, pricing: Pricing, *, like_nvidia: bool = False) -> None:
    uniform = set(function.parameters.values())
    live = flow.live_in(
        function,
        lambda each: each in pricing.real and each not in uniform,
        lambda step: step.operands if pricing.is_real(step) else (),
    )
    schedulers = {}
    for block in function.blocks:
        if len(block.instructions) > 2:
            after = set(block.terminator.operands).union(uniform, *(live[each] for each in block.successors))  # type: ignore[union-attr]
            at_start = sum(map(pricing.width, live[block] | set(block.parameters)))
            schedulers[block] = _Scheduler(block, pricing, after, at_start, like_nvidia)
    limits = {block: each.limit() for block, each in schedulers.items()}
    for block, scheduler in schedulers.items():
        # A thread has as many registers as its neediest block takes, so NVIDIA's compiler lets every block use them.
        block.instructions = scheduler.run(max(limits.values()) if like_nvidia else limits[block])


def _dependencies(block: ir.Block, like_nvidia: bool) -> list[set[int]]:
    """Faults keep their order, except that a load may pass a store, or a shared atomic, that it cannot overlap.

    ``like_nvidia`` lets it pass other loads too, so that one which waits for its address does not hold up the rest.
    """
    work: Sequence[Any] = block.instructions
    maker = {each.result: index for index, each in enumerate(work)}
    needs = [{maker[operand] for operand in each.operands if operand in maker} for each in work]
    # The parts of an asynchronous copy or of a matrix's load have addresses of their own, and must stay together.
    has_parts_apart = any(each.operation == "mma" or getattr(each.detail, "is_async", False) for each in work)
    stores: list[int] = []
    fixed: list[int] = []  # The last read or other effect that nothing may pass,
    free: list[int] = []  # and the loads and checks since.
    for index, each in enumerate(work):
        if each.pure:
            continue
        is_read = each.operation == "check" or (each.operation == "ld" and not each.detail.volatile)
        is_free = (is_read or each.operation == "assert_set") and like_nvidia and not has_parts_apart
        needs[index].update(fixed, _prelude(work, free, each) if is_free else free)
        if each.operation == "st" or (each.operation == "atom" and each.detail.space == "shared"):
            needs[index].update(stores[-1:])
            stores.append(index)
            continue
        if each.operation == "ld":
            near = [store for store in stores if each.detail.may_overlap(work[store].detail)]
            needs[index].update([store for store in near if not (is_free and code.are_apart(each, work[store]))][-1:])
        elif each.operation != "check" and not is_free:
            needs[index].update(stores[-1:])
            stores = []
        fixed, free = (fixed, [*free, index]) if is_free else ([index], [])
    # A value that takes a parameter's place round a loop can share its register only after the parameter's last use.
    for jump in (each.terminator for each in (block, *block.successors)):
        if isinstance(jump, ir.Jump) and jump.target is block:
            for parameter, value in zip(block.parameters, jump.operands, strict=True):
                if value in maker:
                    needs[maker[value]].update(at for at in range(maker[value]) if parameter in work[at].operands)
    return needs


def _prelude(work: Sequence[Any], earlier: list[int], read: Any) -> list[int]:
    """What a load or a check must follow: the check before it, or the rest of the wide access that it is part of."""
    return [index for index in earlier[-1:] if work[index].operation == "check" or code.is_part(read)]


class _Scheduler:
    def __init__(
        self, block: ir.Block, pricing: Pricing, live_after: set[Any], at_start: int, like_nvidia: bool
    ) -> None:
        self.work: list[Any] = block.instructions
        self.needs = _dependencies(block, like_nvidia)
        self.real = list(map(pricing.is_real, self.work))
        self.at_start = at_start
        self.reads = [
            {
                operand: pricing.width(operand)
                for operand in each.operands
                if operand in pricing.real and operand not in live_after
            }
            if is_real
            else {}
            for each, is_real in zip(self.work, self.real, strict=True)
        ]
        self.makes = [pricing.width(each.result) if each.result else 0 for each in self.work]
        self.follows = [code.is_part(each) and each.operation != "st" for each in self.work]
        for index in reversed(range(1, len(self.work))):
            if self.follows[index]:  # Its register is taken when the instruction that it is part of issues.
                self.makes[index - 1], self.makes[index] = self.makes[index - 1] + self.makes[index], 0
        self.window = WINDOW * (4 if like_nvidia or any(self.follows) else 1)
        self.slots, self.latency = [0] * len(self.work), [0] * len(self.work)
        for index, each in enumerate(self.work):
            if self.real[index]:
                cost = pricing.price(each).cost
                self.slots[index] = cost.slots
                self.latency[index] = cost.depth * _ARITHMETIC_LATENCY + cost.special * _NEAR_LATENCY
                if each.operation in ("ld", "atom", "shfl", "component"):
                    self.latency[index] = _LOAD_LATENCY.get(getattr(each.detail, "space", ""), _NEAR_LATENCY)
        if like_nvidia:
            self._keep_branches(pricing)

    def _delay(self, earlier: int, later: int) -> int:
        return self.latency[earlier] if self.work[earlier].result in self.work[later].operands else 0

    def _growth(self, index: int, uses: Counter[Any]) -> int:
        return self.makes[index] - sum(width for operand, width in self.reads[index].items() if uses[operand] == 1)

    def limit(self) -> int:
        uses = Counter(operand for reads in self.reads for operand in reads)
        pressure = peak = self.at_start
        for index, reads in enumerate(self.reads):
            pressure += self._growth(index, uses)
            peak = max(peak, pressure)
            uses.subtract(reads.keys())
        return max(peak, COMFORTABLE_REGISTERS) if peak <= COMFORTABLE_REGISTERS + 2 else peak + SPARE_REGISTERS

    def _keep_branches(self, pricing: Pricing) -> None:
        """Nothing moves past a routine that has branches in it."""
        since = 0
        for index, each in enumerate(self.work):
            self.needs[index].update([since - 1] * bool(since))
            if self.real[index] and pricing.price(each).has_branches:
                self.needs[index].update(range(since, index))
                since = index + 1

    def run(self, limit: int) -> list[ir.Instruction]:
        count = len(self.work)
        urgency = list(self.latency)
        followers: list[list[int]] = [[] for _ in range(count)]
        for later in reversed(range(count)):
            for earlier in self.needs[later]:
                followers[earlier].append(later)
                urgency[earlier] = max(urgency[earlier], self._delay(earlier, later) + urgency[later])
        waiting, earliest = [len(each) for each in self.needs], [0] * count
        uses = Counter(operand for reads in self.reads for operand in reads)
        pressure, now = self.at_start, 0
        remaining, order = list(range(count)), []
        while remaining:
            ready = [index for index in remaining[: self.window] if not waiting[index]]
            chosen = next((index for index in ready if not self.real[index] or self.follows[index]), None)
            if chosen is None:
                affordable = [index for index in ready if pressure + self._growth(index, uses) <= limit] or ready[:1]
                chosen = min(affordable, key=lambda index: (max(earliest[index], now), -urgency[index]))
                now = max(now, earliest[chosen]) + self.slots[chosen]
            pressure += self._growth(chosen, uses)
            uses.subtract(self.reads[chosen].keys())
            for later in followers[chosen]:
                waiting[later] -= 1
                earliest[later] = max(earliest[later], now + self._delay(chosen, later))
            remaining.remove(chosen)
            order.append(self.work[chosen])
        return order
