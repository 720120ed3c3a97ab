"""Where C's objects live, and how they are read and written.

A variable stays in registers for as long as the compiler can follow every use of it: `&x` is then an `Address`,
which exists only at compile time. If such an address is needed at run time, or a long array gets an index that is
not constant, the variable *escapes*. The function is then lowered again, with that variable in memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from labkit.compiler import ir
from labkit.compiler.builder import Builder
from labkit.compiler.c.operators import Operators, constant
from labkit.compiler.c.target import STACK, Target
from labkit.compiler.c.tree import CType, Node
from labkit.compiler.types import Array, Scalar, Type
from labkit.compiler.values import Value, integer

MOST_IN_REGISTERS = 64
"""Numbers in one array or struct. A larger one is in memory from the start."""
MOST_POINTERS = 256
"""In one array or struct. Memory cannot hold pointers, so these are always in registers."""

_buffers: WeakKeyDictionary[Builder, dict[object, ir.Operand]] = WeakKeyDictionary()
"""A declaration has one buffer in a kernel, however often its function is inlined."""


@dataclass(frozen=True, eq=False)
class Slot:
    """A number or pointer in a register."""

    type: CType
    owner: Node
    name: str


@dataclass(frozen=True, eq=False)
class Parts:
    """An aggregate in registers, or some lanes of a vector."""

    type: CType
    owner: Node | None
    parts: tuple[Place, ...]


@dataclass(frozen=True, eq=False)
class Memory:
    type: CType
    pointer: ir.Operand
    index: ir.Operand
    """In the pointer's elements."""
    whole: tuple[int, int] | None = None
    """While a struct is copied in one go, its alignment and this part's offset in it."""


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several places in registers, chosen at run time."""

    type: CType
    options: tuple[Place, ...]
    index: ir.Operand


@dataclass(frozen=True, eq=False)
class Retyped:
    """A place in registers, as a cast pointer sees it."""

    type: CType
    place: Place

    @property
    def owner(self) -> Node | None:
        return _owner_of(self.place)


Place = Slot | Parts | Memory | Choice | Retyped
State = dict[Slot, Value]


@dataclass(frozen=True)
class Address:
    """A pointer to one of a row of places that are in registers."""

    row: tuple[Place, ...]
    index: ir.Operand


@dataclass
class DataFlowFacts:
    """What the passes over one function learn and share."""

    escaped: set[Node] = field(default_factory=set)
    carried: dict[object, dict[Slot, None]] = field(default_factory=dict)
    """For each loop, the slots that it changes."""
    registers: dict[object, Place] = field(default_factory=dict)
    """Each variable's slots, so that they are the same objects in every pass."""
    settled: bool = True


def slots_of(place: Place | None) -> list[Slot]:
    if isinstance(place, Retyped):
        return slots_of(place.place)
    if isinstance(place, Parts):
        return [slot for part in place.parts for slot in slots_of(part)]
    return [place] if isinstance(place, Slot) else []


def _owner_of(place: Place) -> Node | None:
    if isinstance(place, Choice):
        return _owner_of(place.options[0])
    return None if isinstance(place, Memory) else place.owner


def _name_of(owner: Node) -> str:
    return owner.detail.name if owner.kind == "declare" else f"the value of line {owner.location.line}"


def _lane_size(kind: CType) -> int:
    """The size of its numbers, if they are all alike and have no gaps between them; otherwise 0."""
    size = kind.only_scalar.size if kind.only_scalar else 0
    return size if size * kind.leaves == kind.size and not kind.holds("union") else 0


def _laid_over(kind: CType, slots: Iterator[Slot], owner: Node) -> Place:
    if kind.is_aggregate:
        return Parts(kind, owner, tuple(_laid_over(member, slots, owner) for member in kind.members))
    slot = next(slots)
    return slot if slot.type.scalar is kind.scalar else Retyped(kind, slot)


class Storage:
    def __init__(self, builder: Builder, target: Target, facts: DataFlowFacts) -> None:
        self.builder, self.target, self.facts = builder, target, facts
        self.operators = Operators(builder, target)
        self.state: State = {}

    def register_type(self, kind: CType) -> Type:
        return Array(kind.item.element) if kind.kind == "pointer" else Scalar(kind.scalar)

    def space_of(self, owner: Node, kind: CType) -> str | None:
        """The memory that holds a variable or a temporary value, or None for registers."""
        self.operators.require_usable(kind)
        if kind.holds("reference") or kind.holds("other"):
            raise self.builder.error(f"Device code cannot use {kind}, because of the type of one of its members.")
        if kind.holds("pointer"):
            if kind.leaves > MOST_POINTERS or kind.holds("union"):
                detail = f"up to {MOST_POINTERS} of them, and none in a union"
                raise self.builder.error(f"An array or struct can hold pointers, but only {detail}.")
            return None
        declared = self.target.space_of(owner) if owner.kind == "declare" else None
        on_stack = owner in self.facts.escaped or kind.leaves > MOST_IN_REGISTERS or kind.holds("union")
        return declared or (STACK if on_stack else None)

    def buffer(self, owner: Node, kind: CType, space: str) -> Memory:
        """The memory of a variable. It is set aside on first use, so an array that is never used takes none."""
        builder, name = self.builder, _name_of(owner)
        known = _buffers.setdefault(builder, {})
        if owner not in known:
            here = builder.block, builder.location
            builder.block, builder.location = builder.blocks[0], here[1] if owner.is_library else owner.location
            element = self.target.element_of(kind)
            made = self.target.allocate(name, space, element, kind.size // element.size)
            known[owner] = self.operators.view(made, kind.element)
            builder.block, builder.location = here
        return Memory(kind, known[owner], integer(0))

    def table(self, owner: Node, image: np.ndarray) -> Memory:
        """Constant memory that holds a variable's bytes."""
        kind, known = owner.type, _buffers.setdefault(self.builder, {})
        if owner not in known:
            here, self.builder.block = self.builder.block, self.builder.blocks[0]
            known[owner] = self.target.table(_name_of(owner), image.view(kind.element.dtype))
            self.builder.block = here
        return Memory(kind, known[owner], integer(0))

    def lay_out(self, image: np.ndarray, kind: CType, value: Value) -> None:
        if isinstance(value, ir.Constant):
            image[: kind.size].view(value.type.dtype)[0] = value.value
        elif not isinstance(value, tuple):
            raise self.builder.error("A table in constant memory must be filled with constant numbers.")
        else:
            starts = [each.offset for each in kind.fields] or [each * kind.item.size for each in range(len(value))]
            for start, member, item in zip(starts, kind.members, value, strict=True):
                self.lay_out(image[start:], member, item)

    def registers(self, key: object, owner: Node, kind: CType) -> Place:
        """A variable that has just come to life, with no value."""
        self.builder.spend(kind.leaves / 4)
        if key not in self.facts.registers:
            self.facts.registers[key] = self._new(owner, kind, _name_of(owner))
        place = self.facts.registers[key]
        self.state |= {slot: self.unset(slot) for slot in slots_of(place)}
        return place

    def _new(self, owner: Node, kind: CType, name: str) -> Place:
        self.builder.spend(0.25)
        if not kind.is_aggregate:
            return Slot(kind, owner, name)
        return Parts(kind, owner, tuple(self._new(owner, member, name) for member in kind.members))

    def unset(self, slot: Slot) -> ir.Unset:
        return ir.Unset(self.register_type(slot.type), slot.name)

    def part(self, place: Place, number: int) -> Place:
        """A member of a struct or union, or a constant item of an array or vector."""
        kind = place.type
        member = kind.item or kind.fields[number].type
        if isinstance(place, Parts):
            return place.parts[number]
        if isinstance(place, Choice):
            return Choice(member, tuple(self.part(each, number) for each in place.options), place.index)
        assert isinstance(place, Memory)
        operators = self.operators
        step = operators.elements(integer(number), member) if kind.item else integer(kind.fields[number].offset)
        index = operators.apply("add", Scalar.INT64, place.index, step)
        offset = number * member.size if kind.item else kind.fields[number].offset
        whole = place.whole and (place.whole[0], place.whole[1] + offset)
        if kind.is_volatile:
            member = replace(member, is_volatile=True)
        if member.element is kind.element:
            return Memory(member, place.pointer, index, whole)
        pointer = operators.view(operators.offset(place.pointer, index), member.element)
        return Memory(member, pointer, integer(0), whole)

    def within(self, place: Place, path: Sequence[int]) -> Place:
        for position in path:
            place = self.part(place, position)
        return place

    def as_base(self, place: Place, base: CType) -> Place | None:
        """An object as one of this class, which may be its own."""
        while place.type.name != base.name:
            if not place.type.fields or place.type.fields[0].name:
                return None
            place = self.part(place, 0)
        return place

    def _all_parts(self, place: Place) -> list[Place]:
        kind = place.type
        self.builder.spend(kind.leaves / 4)
        if isinstance(place, Memory):
            place = replace(place, whole=place.whole or (kind.alignment, 0))
            if kind.kind == "union":
                byte = CType("number", "char", 1, Scalar.UINT8)
                place = replace(place, type=CType("array", kind.name, kind.size, item=byte, count=kind.size))
        return [self.part(place, number) for number in range(place.type.count or len(place.type.fields))]

    def load(self, place: Place) -> Value:
        """An array gives all its items, as it does within a struct."""
        if place.type.is_aggregate:
            return tuple(map(self.load, self._all_parts(place)))
        if isinstance(place, Slot):
            return self.state.get(place) or self.unset(place)
        if isinstance(place, Retyped):
            return self._retyped_value(self.load(place.place), place.type)
        if isinstance(place, Choice):
            options = [self.at_run_time(self.load(each)) for each in place.options]
            self.builder.spend(len(options))
            return self.builder.compute("pick", options[0].type, [self._checked(place), *options], pure=False)
        assert isinstance(place, Memory)
        self._require_number(place.type)
        access = self.target.access_to(place)
        return self.builder.compute("load", place.type.scalar, [place.pointer, place.index], access, pure=False)

    def _retyped_value(self, value: Value, kind: CType) -> Value:
        if isinstance(value, ir.Unset):
            return ir.Unset(self.register_type(kind), value.variable)
        return (
            self.cast_pointer(value, kind.item) if kind.kind == "pointer" else self.target.cast_bits(value, kind.scalar)
        )

    def cast_pointer(self, pointer: Value, item: CType) -> Value:
        """An `Address` stays one if its row can be seen as a row of such items."""
        if isinstance(pointer, Address) and pointer.row and (kept := self._retyped_address(pointer, item)):
            return kept
        return pointer if isinstance(pointer, str) else self.operators.view(self.at_run_time(pointer), item.element)

    def _retyped_address(self, address: Address, item: CType) -> Address | None:
        row = tuple(each.place if isinstance(each, Retyped) else each for each in address.row)
        own, casts_bits = row[0].type, self.target.casts_bits
        if self.as_base(row[0], item):
            return Address(tuple(self.as_base(each, item) or each for each in row), address.index)
        is_one_for_one = own.kind == item.kind == "pointer" or (
            casts_bits and own.kind == item.kind == "number" and own.size == item.size
        )
        if is_one_for_one or (item.kind == "void" and (casts_bits or own.holds("pointer"))):
            return Address(tuple(Retyped(item, each) for each in row), address.index)
        if not (casts_bits and _lane_size(own) == _lane_size(item) != 0 and isinstance(address.index, ir.Constant)):
            return None
        # As between a float4 and an array of floats.
        slots = [slot for each in row[max(int(address.index.value), 0) :] for slot in slots_of(each)]
        if address.index.value < 0 or len(slots) < item.leaves:
            return None
        remaining = iter(slots)
        return Address(
            tuple(_laid_over(item, remaining, slots[0].owner) for _ in range(len(slots) // item.leaves)), integer(0)
        )

    def store(self, place: Place, value: Value) -> None:
        if place.type.is_aggregate:
            for part, item in zip(self._all_parts(place), value, strict=True):
                self.store(part, item)
        elif isinstance(place, Slot):
            self.state[place] = value
            self.builder.name(value, place.name)
        elif isinstance(place, Retyped):
            self.store(place.place, self._retyped_value(value, place.place.type))
        elif isinstance(place, Choice):
            value, operators = self.at_run_time(value), self.operators
            self.builder.compute(
                "pick", Scalar.INT64, [self._checked(place), *[integer(0)] * len(place.options)], pure=False
            )
            for number, option in enumerate(place.options):
                chosen = operators.apply("eq", Scalar.INT64, place.index, integer(number))
                self.store(option, operators.select(chosen, value, self.at_run_time(self.load(option))))
        else:
            assert isinstance(place, Memory)
            self._require_number(place.type)
            self.builder.perform("store", [place.pointer, place.index, value], self.target.access_to(place))

    def _checked(self, choice: Choice) -> ir.Operand:
        """The index, made too large if it is negative: ``pick`` would count that from the end."""
        return self.operators.cast(self.operators.cast(choice.index, Scalar.UINT32), Scalar.INT64)

    def _require_number(self, kind: CType) -> None:
        self.operators.require_usable(kind)
        if kind.kind == "pointer":
            raise self.builder.error("A pointer cannot be kept in memory. Keep it in a variable, or store an offset.")
        if kind.kind != "number":
            raise self.builder.error(f"A pointer to {kind} cannot be followed. Cast it first.")

    def zero(self, place: Place) -> None:
        if isinstance(place, Memory):
            self._zero_memory(place)
        for slot in slots_of(place):
            is_pointer = slot.type.kind == "pointer"
            self.state[slot] = self.target.null(slot.type.item.element) if is_pointer else constant(slot.type.scalar, 0)

    def _zero_memory(self, place: Memory) -> None:
        builder, operators, element = self.builder, self.operators, place.type.element
        pointer, count = operators.offset(place.pointer, place.index), place.type.size // element.size
        first = self.target.clear(pointer, count) if count > MOST_IN_REGISTERS else 0
        if count - first <= MOST_IN_REGISTERS:
            for index in range(first, count):
                builder.perform("store", [pointer, integer(index), constant(element, 0)], self.target.access)
            return
        loop = builder.new_block("loop")
        loop.parameters.append(position := builder.new_register(Scalar.INT64))
        builder.finish(ir.Jump(loop, (integer(first),), builder.location))
        builder.start(loop)
        inside, after = builder.fork(operators.apply("lt", Scalar.INT64, position, integer(count)))
        assert inside and after
        builder.start(inside)
        builder.perform("store", [pointer, position, constant(element, 0)], self.target.access)
        builder.finish(ir.Jump(loop, (operators.apply("add", Scalar.INT64, position, integer(1)),), builder.location))
        builder.start(after)

    def address_of(self, place: Place) -> Value:
        if isinstance(place, Memory):
            return self.operators.offset(place.pointer, place.index)
        if isinstance(place, Choice):
            return Address(place.options, place.index)
        return Address((place,), integer(0))

    def first_item(self, array: Place) -> Value:
        """The pointer that an array decays to."""
        if isinstance(array, Memory):
            return self.address_of(array)
        if isinstance(array, Choice):
            return Address(tuple(self._all_parts(array)), integer(0))
        assert isinstance(array, Parts)
        return Address(array.parts, integer(0))

    def follow(self, pointer: Value, index: ir.Operand, item: CType) -> Place:
        """``pointer[index]``."""
        operators = self.operators
        if isinstance(pointer, str):
            raise self.builder.error("Text can only be printed.")
        if isinstance(pointer, Address):
            position = operators.apply("add", Scalar.INT64, pointer.index, index)
            if isinstance(position, ir.Constant) and 0 <= position.value < len(pointer.row):
                return pointer.row[int(position.value)]
            is_short = item.kind == "number" and len(pointer.row) <= self.target.most_picked
            owner = _owner_of(pointer.row[0]) if pointer.row else None
            if pointer.row and (is_short or item.holds("pointer") or (owner and owner.type.holds("pointer"))):
                return Choice(item, pointer.row, position)
        return Memory(item, self.at_run_time(pointer), operators.elements(index, item))

    def at_run_time(self, value: Value) -> Any:
        """The value, unless it is an `Address`. That makes its variable escape, and this pass's result is a dummy."""
        if not isinstance(value, Address):
            return value
        first = value.row[0] if value.row else None
        owner = _owner_of(first) if first else None
        if first is None or owner is None or owner.type.holds("pointer") or first.type.holds("pointer"):
            raise self.builder.error(
                "This pointer to a pointer, or into a struct or array that holds pointers, cannot be followed at "
                "compile time. Point it at one variable only, and do not cast it."
            )
        self.facts.escaped.add(owner)
        self.facts.settled = False
        return ir.Unset(Array(first.type.element), _name_of(owner))
