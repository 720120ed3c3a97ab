"""Where paths meet. A C variable keeps its type, so only its value has to be merged."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from labkit.compiler import ir, values
from labkit.compiler.c.places import Address, Slot, State, Storage


class Join:
    """Paths that are waiting to meet."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._builder = storage, storage.builder
        self._paths: list[tuple[ir.Block, State, bool]] = []
        """Each with whether its block is among the builder's yet."""

    def __len__(self) -> int:
        return len(self._paths)

    def arrive(self) -> None:
        """Bring the path being built here, unless it has already ended."""
        if self._builder.block:
            self._add(self._builder.block, placed=True)
            self._builder.block = None

    def _add(self, block: ir.Block, *, placed: bool) -> None:
        self._builder.spend(len(self._storage.state) / 64)
        self._paths.append((block, dict(self._storage.state), placed))

    def meet(self, kept: Iterable[Slot] | None = None) -> bool:
        """Carry on after all the paths, with all slots or the ``kept`` ones. False if there are no paths."""
        builder, storage = self._builder, self._storage
        paths, self._paths = self._paths, []
        builder.blocks += [block for block, _, placed in paths if not placed]
        states = [state for _, state, _ in paths]
        slots = [slot for state in states for slot in state] if kept is None else kept
        if len(paths) <= 1:
            builder.block = paths[0][0] if paths else None
            storage.state = {slot: states[0][slot] for slot in slots if slot in states[0]} if paths else {}
            return bool(paths)
        target, merged = builder.new_block("join"), {}
        passed: list[list[ir.Operand]] = [[] for _ in paths]
        for slot in dict.fromkeys(slots):
            builder.spend(len(paths) / 64)
            candidates = [state.get(slot) or storage.unset(slot) for state in states]
            known = [each for each in candidates if not isinstance(each, ir.Unset)] or candidates
            first = known[0]
            # An address that one path never set is not worth moving its variable to memory for.
            if all(values.same(first, each) for each in (known if isinstance(first, Address | str) else candidates)):
                merged[slot] = first
                continue
            merged[slot] = receive(storage, target, slot)
            for operands, candidate in zip(passed, candidates, strict=True):
                operands.append(as_operand(storage, candidate))
        for (builder.block, _, _), operands in zip(paths, passed, strict=True):
            builder.finish(ir.Jump(target, tuple(operands), builder.location))
        builder.start(target)
        storage.state = merged
        return True


def fork(storage: Storage, condition: ir.Operand, if_true: Join, if_false: Join) -> None:
    if isinstance(condition, ir.Constant):
        return (if_true if condition.value else if_false).arrive()
    # The blocks take their places when their joins meet, which keeps the blocks in the order of the source.
    for block, join in zip(storage.builder.fork(condition), (if_true, if_false), strict=True):
        assert block
        join._add(block, placed=False)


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
        self._learnt = storage.lessons.carried.setdefault(key, {})
        self._learnt |= dict.fromkeys(assigned)
        self._carried = [slot for slot in self._learnt if slot in storage.state]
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
            if slot not in self._learnt and not values.same(before, storage.state.get(slot, before)):
                self._learnt[slot] = None
                storage.lessons.settled = False
        if not has_way_out:
            self._header.instructions.insert(0, ir.Instruction("endless", None, (), storage.builder.location))
        self._jump()
