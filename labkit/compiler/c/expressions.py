"""Lowering C's expressions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from labkit.compiler.c import flow
from labkit.compiler.c.flow import Join
from labkit.compiler.c.operators import COMPARISONS, constant, promoted
from labkit.compiler.c.places import Address, DataFlowFacts, Memory, Parts, Place, Slot, Storage, slots_of
from labkit.compiler.c.tree import CType, Function, Node, Unit
from labkit.compiler.types import Scalar
from labkit.compiler.values import Value, integer

NESTING = 230
"""Nodes inside each other, counted through calls."""
_INT = CType("number", "int", 4, Scalar.INT32)


@dataclass(frozen=True)
class Buffered:
    """A variable in memory, which is set aside when it is first used."""

    owner: Node
    type: CType
    space: str


@dataclass
class Frame:
    """One inlined copy of a function."""

    function: Function
    caller: Frame | None
    path: tuple[Node, ...]
    """The calls through which it was reached."""
    returns: Join
    variables: dict[int, Place | Buffered] = field(default_factory=dict)
    scopes: list[list[Slot]] = field(default_factory=list)
    """The slots to forget when each open block ends."""
    this: Any = None
    """The place of a method's object."""
    result: Place | None = None
    returned: list[Place] = field(default_factory=list)
    """For a function that returns a reference, what each ``return`` gave."""
    breaks: list[Join] = field(default_factory=list)
    continues: list[Join] = field(default_factory=list)
    labels: dict[str, Join | None] = field(default_factory=dict)
    """None once the label has been passed."""


class Expressions:
    """A method ``_cast`` handles that kind of node. It gives a `Place` where C has an lvalue, or else a value."""

    frame: Frame

    def __init__(self, storage: Storage, unit: Unit) -> None:
        self.storage, self.unit = storage, unit
        self.builder, self.operators, self.target = storage.builder, storage.operators, storage.target
        self.facts: DataFlowFacts = storage.facts
        self.globals: dict[int, Place | Buffered] = {}
        self._depth = 0

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Attribute what is built to this node's line."""
        builder = self.builder
        outer = builder.location
        builder.location = outer if node.is_library else node.location
        builder.spend(0.5)
        self._depth += 1
        if self._depth > NESTING:
            raise builder.error(f"With its calls inlined, the code is nested more than {NESTING} deep.")
        yield
        self._depth -= 1
        builder.location = outer

    def evaluate(self, node: Node) -> Any:
        with self.at(node):
            return getattr(self, f"_{node.kind}")(node)

    def value(self, node: Node) -> Any:
        """A number, pointer, text or tuple. A pointer may be an `Address`."""
        with self.at(node):
            found = getattr(self, f"_{node.kind}")(node)
            if not isinstance(found, Place):
                return found
            return self.storage.first_item(found) if found.type.kind == "array" else self.storage.load(found)

    def converted(self, node: Node, kind: CType) -> Value:
        return self._convert(self.value(node), node.type, kind)

    def _convert(self, value: Value, source: CType, target: CType) -> Value:
        if isinstance(value, Address):
            if target.decayed.kind == "pointer":
                is_alike = target.decayed.item.name == source.decayed.item.name
                return value if is_alike else self.storage.cast_pointer(value, target.decayed.item)
            if target.scalar is Scalar.BOOL:
                return constant(Scalar.BOOL, True)
        return self.operators.convert(self.storage.at_run_time(value), source, target)

    def place(self, node: Node) -> Place:
        """An lvalue's place, or a temporary one that holds any other value."""
        found = self.evaluate(node)
        if isinstance(found, Place):
            return found
        if isinstance(found, str):
            raise self.builder.error("Text can only be printed.")
        place = self.temporary(node)
        self.storage.store(place, found)
        return place

    def create(self, owner: Node, kind: CType) -> Place | Buffered:
        """A new object, which lasts until the innermost block ends."""
        if space := self.storage.space_of(owner, kind):
            return Buffered(owner, kind, space)
        place = self.storage.registers((self.frame.path, owner), owner, kind)
        self.frame.scopes[-1] += slots_of(place)
        return place

    def resolved(self, variable: Place | Buffered) -> Place:
        return (
            self.storage.buffer(variable.owner, variable.type, variable.space)
            if isinstance(variable, Buffered)
            else variable
        )

    def temporary(self, node: Node) -> Place:
        return self.resolved(self.create(node, node.type if node.kind == "list" else node.type.decayed))

    def branch(self, node: Node, if_true: Join, if_false: Join) -> None:
        """End the path with a choice. ``&&``, ``||`` and ``!`` become jumps."""
        with self.at(node):
            if node.kind == "binary" and node.detail in ("&&", "||"):
                rest = Join(self.storage)
                self.branch(node.children[0], *((rest, if_false) if node.detail == "&&" else (if_true, rest)))
                if rest.meet():
                    self.branch(node.children[1], if_true, if_false)
            elif node.kind == "unary" and node.detail == "!":
                self.branch(node.children[0], if_false, if_true)
            elif node.kind == "cast" and node.type.scalar is Scalar.BOOL:
                self.branch(node.children[0], if_true, if_false)
            else:
                value = self.value(node)
                known = isinstance(value, Address | str)
                flow.fork(self.storage, integer(1) if known else self.operators.truth(value), if_true, if_false)

    def _unsupported(self, node: Node) -> Value:
        raise self.builder.error(f"Device code cannot use {node.detail}.")

    def _number(self, node: Node) -> Value:
        if node.type.kind == "pointer":
            return self.operators.convert(integer(node.detail), _INT, node.type)
        self.operators.require_usable(node.type)
        return constant(node.type.scalar, node.detail)

    def _string(self, node: Node) -> Value:
        return node.detail

    def _local(self, node: Node) -> Place:
        if node.detail not in self.frame.variables:
            raise self.builder.error("This variable cannot be reached from here. Is its declaration jumped over?")
        return self.resolved(self.frame.variables[node.detail])

    def _global(self, node: Node) -> Value:
        if node.detail in self.globals:
            return self.resolved(self.globals[node.detail])
        name = self.unit.globals[node.detail].detail.name
        value = self.target.special(name)
        if value is None:
            raise self.builder.error(f"{name} is declared, but it is not defined in this file or its headers.")
        return value

    def _this(self, node: Node) -> Value:
        return self.storage.address_of(self.frame.this)

    def _cast(self, node: Node) -> Value:
        [operand] = node.children
        if node.type.kind == "void":
            self.evaluate(operand)
            return None
        return self.converted(operand, node.type)

    def _reinterpret(self, node: Node) -> Place:
        storage, place = self.storage, self.place(node.children[0])
        return storage.as_base(place, node.type) or storage.follow(
            storage.cast_pointer(storage.address_of(place), node.type), integer(0), node.type
        )

    def _subscript(self, node: Node) -> Place:
        base, index = node.children
        if base.type.kind == "vector":
            vector = self.place(base)
            row = Address(vector.parts, integer(0)) if isinstance(vector, Parts) else self.storage.address_of(vector)
            return self.storage.follow(row, self.value(index), node.type)
        pointer, position = self.value(base), self.value(index)
        if base.type.kind == "number":
            pointer, position = position, pointer
        return self.storage.follow(pointer, position, node.type)

    def owner(self, node: Node) -> Place:
        """What stands before a ``.`` or a ``->``."""
        if node.kind == "this":
            return self.frame.this
        if node.type.decayed.kind == "pointer":
            return self.storage.follow(self.value(node), integer(0), node.type.decayed.item)
        return self.place(node)

    def field(self, node: Node) -> Place:
        """The member that a node names. A reference is still the pointer as which it is kept."""
        owner, name = self.owner(node.children[0]), node.detail
        self.operators.require_usable(owner.type)

        def position(kind: CType) -> int | None:
            return next((at for at, each in enumerate(kind.fields) if name in (at, each.name)), None)

        path = owner.type.path_to(position)
        assert path, name
        return self.storage.within(owner, path)

    def _member(self, node: Node) -> Place:
        place = self.field(node)
        if place.type.is_reference:
            return self.storage.follow(self.storage.load(place), integer(0), place.type.item)
        if node.type.is_volatile and isinstance(place, Memory):
            return replace(place, type=replace(place.type, is_volatile=True))
        return place

    def _swizzle(self, node: Node) -> Place:
        vector = self.owner(node.children[0])
        lanes = _lanes(node.detail, vector.type.count)
        parts = tuple(self.storage.part(vector, min(lane, vector.type.count - 1)) for lane in lanes)
        return Parts(node.type, None, parts) if node.type.kind == "vector" else parts[0]

    def _unary(self, node: Node) -> Value:
        operator, [operand] = node.detail, node.children
        if operator == "&":
            if operand.kind == "subscript" and operand.children[0].type.decayed.kind == "pointer":
                base, index = operand.children
                return self._operate("+", self.value(base), self.value(index), (base.type, index.type), node.type)
            return self.storage.address_of(self.place(operand))
        if operator == "*":
            return self.storage.follow(self.value(operand), integer(0), node.type)
        if operator[:2] in ("++", "--", "x+", "x-"):
            place = self.place(operand)
            kind = place.type.item if place.type.kind == "vector" else place.type
            one = _INT if kind.kind == "pointer" else _promoted(kind)
            before, after = self._update(place, operator[1], constant(one.scalar, 1), one)
            return before if operator[0] == "x" else self._assigned(place, after)
        value = self.value(operand)
        if isinstance(value, Address | str):
            return constant(node.type.scalar, 0) if operator == "!" else value
        return self.operators.unary(operator, value, node.type)

    def _binary(self, node: Node) -> Value:
        operator, (left, right) = node.detail, node.children
        if operator == ",":
            self.evaluate(left)
            return self.evaluate(right)
        if operator in ("&&", "||") and node.type.kind != "vector":
            return self._choose(
                node, node, lambda: constant(node.type.scalar, 1), lambda: constant(node.type.scalar, 0)
            )
        return self._operate(operator, self.value(left), self.value(right), (left.type, right.type), node.type)

    def _operate(self, operator: str, left: Value, right: Value, types: tuple[CType, CType], result: CType) -> Value:
        operators = self.operators
        if operator in ("+", "-") and isinstance(left, Address) and types[1].kind == "number":
            return Address(
                left.row, operators.apply("add" if operator == "+" else "sub", Scalar.INT64, left.index, right)
            )
        in_one_row = isinstance(left, Address) and isinstance(right, Address) and left.row == right.row
        if in_one_row and (operator in COMPARISONS or operator == "-"):
            return operators.binary(operator, left.index, right.index, (_INT, _INT), result)
        left, right = self.storage.at_run_time(left), self.storage.at_run_time(right)
        return operators.binary(operator, left, right, (types[0].decayed, types[1].decayed), result.decayed)

    def _assign(self, node: Node) -> Value:
        target, source = node.children
        if target.kind == "conditional":
            raise self.builder.error("The result of ?: cannot be assigned to. Write an if.")
        if not node.detail:
            value = self.converted(source, target.type)
            place = self.place(target)
            self.storage.store(place, value)
            return self._assigned(place, value)
        value = self.value(source)
        place = self.place(target)
        return self._assigned(place, self._update(place, node.detail, value, source.type)[1])

    @staticmethod
    def _assigned(place: Place, value: Value) -> Value:
        """An assignment's result. Memory is not read again for it."""
        return place if isinstance(place, Slot) else value

    def _update(self, place: Place, operator: str, right: Value, right_type: CType) -> tuple[Value, Value]:
        """``place op= right``. Gives the values before and after."""
        kind, before = place.type, self.storage.load(place)
        working = kind
        if kind.kind == "number":
            working = _promoted(kind if operator in ("<<", ">>") else right_type)
        left = before if working is kind else self._convert(before, kind, working)
        result = self._operate(operator, left, right, (working, right_type), working)
        after = result if working is kind else self._convert(result, working, kind)
        self.storage.store(place, after)
        return before, after

    def _conditional(self, node: Node) -> Value:
        test, if_true, if_false = node.children
        if test.type.kind != "vector":
            return self._choose(
                node, test, *(lambda side=side: self.converted(side, node.type) for side in (if_true, if_false))
            )
        masks, sides = self.value(test), [self.converted(side, node.type) for side in (if_true, if_false)]
        signs = [self.operators.apply("lt", Scalar(f"int{8 * each.type.size}"), each, integer(0)) for each in masks]
        return tuple(map(self.operators.select, signs, *sides))

    def _choose(self, node: Node, test: Node, *sides: Any) -> Value:
        """The value of one side or the other, of which only that one is evaluated."""
        paths, done = (Join(self.storage), Join(self.storage)), Join(self.storage)
        result = None if node.type.kind == "void" else self.temporary(node)
        self.branch(test, *paths)
        for path, side in zip(paths, sides, strict=True):
            if path.meet():
                value = side()
                if result:
                    self.storage.store(result, value)
                done.arrive()
        self.resume(done)
        return result and self.storage.load(result)

    def resume(self, join: Join, kept: list[Slot] | None = None) -> None:
        """Meet within an expression, which must be finished even if nothing can reach the rest of it."""
        if not join.meet(kept):
            self.builder.start(self.builder.new_block("unreachable"))

    def _list(self, node: Node) -> Place:
        place = self.temporary(node)
        self.initialise(place, node)
        return place

    _unset = _construct = _closure = _list

    def construct(self, place: Place, node: Node) -> None:
        """Run a constructor on the place, or on each of its items."""
        raise NotImplementedError

    def initialise(self, place: Place, node: Node) -> None:
        kind = place.type
        if node.kind == "unset":
            return
        if node.kind == "default":
            return self.initialise(place, node.children[0])
        if kind.is_reference:
            return self.storage.store(place, self.storage.address_of(self.place(node)))
        if node.kind in ("construct", "each"):
            return self.construct(place, node)
        if node.kind == "closure":
            for position, captured in enumerate(node.children):
                self.initialise(self.storage.part(place, position), captured)
            return
        if node.kind in ("local", "member") and node.type.kind in ("array", "reference") and kind.kind != "pointer":
            return self.storage.store(place, self.storage.load(self.place(node)))  # A lambda's copy.
        if node.kind == "string" and kind.kind == "array":
            raise self.builder.error("Text cannot be kept in an array. Give it straight to printf.")
        if node.kind != "list":
            return self.storage.store(place, self.converted(node, kind))
        if kind.kind == "vector" and node.children:
            lanes = [lane for each in node.children for lane in _as_tuple(self.value(each))]
            lanes += [integer(0)] * (kind.count - len(lanes))
            return self.storage.store(place, tuple(self.operators.cast(each, kind.item.scalar) for each in lanes))
        items = list(reversed(node.children))
        filled = list(self._match(place, items, braced=True)) if items else []
        if sum(part.type.leaves for part, _ in filled) < kind.leaves or any(
            each.kind == "designated" for each in node.children
        ):
            self.storage.zero(place)
        for part, item in filled:
            with self.at(item):
                outer, self.frame.this = self.frame.this, place if item.kind == "default" else self.frame.this
                self.initialise(part, item)
                self.frame.this = outer

    def _match(self, place: Place, items: list[Node], *, braced: bool) -> Iterator[tuple[Place, Node]]:
        """Pair items, taken from the end of the list, with the parts that they fill. Inner braces may be left out."""
        kind = place.type
        if not kind.is_aggregate or (not braced and (items[-1].kind == "list" or items[-1].type.name == kind.name)):
            yield place, items.pop()
            return
        number, count = 0, 1 if kind.kind == "union" else kind.count or len(kind.fields)
        while items and (braced if items[-1].kind == "designated" else number < count):
            if items[-1].kind == "designated":
                item = items.pop()
                if len(item.detail) != 1:
                    raise self.builder.error("A designator can name one member or one index, not a path or a range.")
                number = item.detail[0] if kind.item else [each.name for each in kind.fields].index(item.detail[0])
                items.append(item.children[0])
            yield from self._match(self.storage.part(place, number), items, braced=False)
            number += 1


def _promoted(kind: CType) -> CType:
    scalar = promoted(kind.scalar)
    return kind if scalar is kind.scalar else _INT


def _as_tuple(value: Value) -> tuple[Value, ...]:
    return value if isinstance(value, tuple) else (value,)


def _lanes(name: str, count: int) -> list[int]:
    """The lanes that a swizzle such as ``xy``, ``s01`` or ``odd`` selects."""
    every = list(range(count + count % 2))
    halves = {"lo": every[: len(every) // 2], "hi": every[len(every) // 2 :], "even": every[::2], "odd": every[1::2]}
    if name in halves:
        return halves[name]
    return [int(each, 16) for each in name[1:]] if name[0] in "sS" else ["xyzwrgba".index(each) % 4 for each in name]
