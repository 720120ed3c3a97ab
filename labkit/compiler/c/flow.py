"""Where paths meet. A C variable keeps its type, so only its value has to be merged."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from labkit.compiler import ir, ssa, values
from labkit.compiler.c.places import Address, Slot, State, Storage


class Join(ssa.Join):
    cost = 1 / 64

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage.builder)
        self._storage = storage
        self.unplaced: list[ir.Block] = []
        """Blocks that take their places when the paths meet, which keeps all blocks in the order of the source."""

    def arrive(self) -> None:
        self.add(self.builder.block, self._storage.state)

    def meet(self, kept: Iterable[Slot] | None = None) -> bool:
        """False if there are no paths."""
        self.builder.blocks += self.unplaced
        self.unplaced = []
        self._storage.state = self.merge(kept)
        return self.builder.block is not None

    def receive(self, target: ir.Block, key: Slot, states: list[State]) -> Any:
        candidates = [state.get(key) or self._storage.unset(key) for state in states]
        known = [each for each in candidates if not isinstance(each, ir.Unset)] or candidates
        first = known[0]
        # An address that one path never set is not worth moving its variable to memory for.
        if all(values.same(first, each) for each in (known if isinstance(first, Address | str) else candidates)):
            return first
        return receive(self._storage, target, key)

    def send(self, key: Slot, state: State, received: Any) -> list[ir.Operand]:
        return [as_operand(self._storage, state.get(key) or self._storage.unset(key))]


def fork(storage: Storage, condition: ir.Operand, if_true: Join, if_false: Join) -> None:
    if isinstance(condition, ir.Constant):
        return (if_true if condition.value else if_false).arrive()
    for block, join in zip(storage.builder.fork(condition), (if_true, if_false), strict=True):
        assert block
        join.add(block, storage.state)
        join.unplaced.append(block)


def receive(storage: Storage, block: ir.Block, slot: Slot) -> ir.Register:
    register = storage.builder.new_register(storage.register_type(slot.type))
    storage.builder.name(register, slot.name)
    block.parameters.append(register)
    return register


def as_operand(storage: Storage, value: Any) -> Any:
    if isinstance(value, str):
        raise storage.builder.error("Text cannot be chosen at run time. Print each text in a branch of its own.")
    return storage.at_run_time(value)


class Loop:
    """A loop's header. It takes only the slots that earlier passes saw the loop change, or that it is told of."""

    def __init__(self, storage: Storage, key: object, assigned: Iterable[Slot]) -> None:
        builder = storage.builder
        self._storage = storage
        self._changed = storage.facts.carried.setdefault(key, {})
        self._changed |= dict.fromkeys(assigned)
        self._carried = [slot for slot in self._changed if slot in storage.state]
        self._header = builder.new_block("loop")
        self._jump()
        builder.start(self._header)
        storage.state |= {slot: receive(storage, self._header, slot) for slot in self._carried}
        self._at_header = dict(storage.state)
        builder.spend(len(storage.state) / 64)

    def _jump(self) -> None:
        storage = self._storage
        operands = tuple(as_operand(storage, storage.load(slot)) for slot in self._carried)
        storage.builder.finish(ir.Jump(self._header, operands, storage.builder.location))

    def close(self, *, has_way_out: bool) -> None:
        """Go round again, if the end of the body can be reached."""
        storage = self._storage
        if storage.builder.block is None:
            return
        for slot, before in self._at_header.items():
            if slot not in self._changed and not values.same(before, storage.state.get(slot, before)):
                self._changed[slot] = None
                storage.facts.settled = False
        if not has_way_out:
            self._header.instructions.insert(0, ir.Instruction("endless", None, (), storage.builder.location))
        self._jump()
