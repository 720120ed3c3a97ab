"""What C++ leaves unsaid about objects, spelt out: constructors, default values of members, and lambdas' captures."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from clang.cindex import Cursor, Type

from . import libclang
from .libclang import identity, kind, operands

if TYPE_CHECKING:
    from .nodes import Nodes, Row

THIS = 0
"""Stands among a lambda's captured variables for ``this``."""


class Classes:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._captures: dict[int, dict[int, tuple[int, Cursor]]] = {}
        """For each lambda's class, the position and the field of each variable that it captures."""
        self._needs_values: dict[int, bool] = {}

    def construction(self, call: Cursor, constructor: Cursor, arguments: list[Row]) -> Row:
        nodes = self._nodes
        if constructor.is_default_method() and arguments:
            return arguments[0]  # A plain copy.
        if constructor.is_default_method():
            # `S s;` leaves the members unset, and `S()`, which names the type, zeroes them.
            return self.default_value(call, call.type, zeroed=bool(list(call.get_children())))
        made = nodes.row("construct", call, nodes.number(constructor, wanted=True), arguments, _innermost(call.type))
        return self._for_each(call, call.type, made)

    def _for_each(self, at: Cursor, of: Type, value: Row) -> Row:
        of = of.get_canonical()
        if libclang.type_kind(of) != "ConstantArray":
            return value
        return self._nodes.row("each", at, None, [self._for_each(at, libclang.item_of(of), value)], of)

    def initialisers(self, constructor: Cursor) -> list[Row]:
        """The statements that give the base and the members their values, before a constructor's body."""
        nodes, record = self._nodes, constructor.semantic_parent
        children = [each for each in constructor.get_children() if kind(each) != "ParmDecl"]
        written, whole = {}, None
        for before, child in zip([None, *children], children, strict=False):
            if before is not None and kind(before) == "MemberRef":
                written[before.spelling] = child
            elif libclang.is_expression(child) and libclang.type_kind(child.type.get_canonical()) == "Record":
                whole = child
        this = nodes.row("this", constructor)

        def initialiser(name: object, of: Type, value: Row) -> Row:
            return nodes.row(
                "initialise", constructor, None, [nodes.row("member", constructor, name, [this], of), value]
            )

        if whole is not None and identity(whole.type.get_canonical().get_declaration()) == identity(record):
            return [nodes.row("initialise", constructor, None, [this, nodes.node(whole)])]  # It delegates.
        rows = [
            initialiser(0, base, nodes.node(whole) if whole else self.default_value(constructor, base, zeroed=False))
            for base in libclang.bases(record)
        ]
        for position, field in enumerate(record.type.get_fields(), start=len(rows)):
            given = written.pop(field.spelling, None)
            value = nodes.node(given) if given else self._member_value(constructor, field, zeroed=False)
            rows.append(initialiser(position, field.type, value))
        return rows + [initialiser(name, each.type, nodes.node(each)) for name, each in written.items()]

    def _member_value(self, at: Cursor, field: Cursor, *, zeroed: bool) -> Row:
        if value := _default_of(field):
            return self._nodes.row("default", value, None, [self._nodes.node(value)], field.type)
        return self.default_value(at, field.type, zeroed=zeroed)

    def default_value(self, at: Cursor, of: Type, *, zeroed: bool) -> Row:
        """What an object gets when the source gives it nothing."""
        nodes, record = self._nodes, _innermost(of).get_declaration()
        if not self.needs_values(of):
            return nodes.row("list" if zeroed else "unset", at, None, [], of)
        nodes.count_one(at)
        if (constructor := _default_constructor(record)) is None:
            value = nodes.row("list", at, None, self._remaining(at, record, 0, zeroed=zeroed), record.type)
        elif libclang.pattern_of(record) is record and not list(constructor.get_arguments()):
            value = nodes.row("construct", at, nodes.number(constructor, wanted=True), [], record.type)
        else:
            return nodes.refuse(at, f"a member of type {record.type.spelling} that is not initialised in so many words")
        return self._for_each(at, of, value)

    def _remaining(self, at: Cursor, record: Cursor, given: int, *, zeroed: bool) -> list[Row]:
        bases = libclang.bases(record)
        rows = [self.default_value(at, each, zeroed=zeroed) for each in bases[given:]]
        fields = list(record.type.get_fields())[max(given - len(bases), 0) :]
        return rows + [self._member_value(at, each, zeroed=zeroed) for each in fields]

    def needs_values(self, of: Type) -> bool:
        """Whether it has, at any depth, a default constructor or a member with a default value."""
        item = _innermost(of)
        if libclang.type_kind(item) != "Record" or item.is_pod():
            return False
        record = item.get_declaration()
        if (key := identity(record)) not in self._needs_values:
            fields = list(item.get_fields())
            self._needs_values[key] = (
                _default_constructor(record) is not None
                or any(map(_default_of, fields))
                or any(map(self.needs_values, [*libclang.bases(record), *(each.type for each in fields)]))
            )
        return self._needs_values[key]

    def listed(self, cursor: Cursor) -> Row:
        """An initialiser in braces. Zeros at its end are left out."""
        nodes, of = self._nodes, cursor.type.get_canonical()
        record = of.get_declaration()
        if libclang.type_kind(of) not in ("Record", "ConstantArray") or kind(record) == "UnionDecl":
            return nodes.row("list", cursor, None, [nodes.node(each) for each in cursor.get_children()])
        items, rest = libclang.list_items(cursor)
        if len(items) == 1 and items[0] and nodes.layouts.are_alike(*map(nodes.layouts.number, (of, items[0].type))):
            return nodes.node(items[0])  # A copy.
        if libclang.type_kind(of) == "ConstantArray":
            fields, members = [], [libclang.item_of(of)] * len(items)
        else:
            fields = [*[None] * len(libclang.bases(record)), *of.get_fields()]
            members = [*libclang.bases(record), *(each.type for each in of.get_fields())]
        rows = []
        for item, member, field in itertools.zip_longest(items, members, fields):
            # Where the list has no value, clang puts a node that has no parts.
            if item is not None and (
                kind(item) != "UnexposedExpr" or list(item.get_children()) or libclang.constant(item)
            ):
                rows.append(nodes.node(item))
            else:
                rows.append(
                    self._member_value(cursor, field, zeroed=True)
                    if field
                    else self.default_value(cursor, member, zeroed=True)
                )
        for _ in range(len(rows), libclang.count_of(of)) if rest and self.needs_values(of) else ():
            rows.append(nodes.node(rest))
        while rows and rows[-1][0] == "list" and not rows[-1][-1]:
            rows.pop()
        return nodes.row("list", cursor, None, rows)

    def closure(self, cursor: Cursor) -> Row:
        """A lambda's object. Each of its fields lies where its variable is first named."""
        nodes = self._nodes
        named: dict[int, Cursor] = {}
        for part in cursor.walk_preorder():
            if kind(part) in ("DeclRefExpr", "VariableRef"):
                named.setdefault(part.location.int_data, part)
        captures, items = {}, []
        for position, field in enumerate(cursor.type.get_fields()):
            use = named.get(field.location.int_data)
            variable = None if use is None else use.referenced
            captures[THIS if variable is None else identity(variable)] = position, field
            if variable is None and libclang.type_kind(field.type.get_canonical()) != "Pointer":
                items.append(nodes.refuse(cursor, "this capture"))
            elif variable is None:
                items.append(nodes.this(field))
            elif variable.location == field.location:  # As in [x = 2 * y].
                items.append(nodes.node(libclang.initialiser(variable)))
            else:
                items.append(nodes.named(use, variable))
        self._captures[identity(cursor.type.get_declaration())] = captures
        return nodes.row("closure", cursor, None, items)

    def captures_of(self, function: Cursor) -> dict[int, tuple[int, Cursor]] | None:
        """None unless it is a lambda's body."""
        return self._captures.get(identity(function.semantic_parent)) if kind(function) == "CXXMethod" else None


def _innermost(of: Type) -> Type:
    of = of.get_canonical()
    return _innermost(libclang.item_of(of)) if libclang.type_kind(of) == "ConstantArray" else of


def _default_of(field: Cursor) -> Any:
    """The other expressions that a member's declaration can hold are parts of its type."""
    last = next(reversed(operands(field)), None)
    if last is None or field.is_bitfield() or last.location.offset < field.location.offset:
        return None
    is_array = libclang.type_kind(field.type.get_canonical()) == "ConstantArray"
    return last if is_array == (libclang.type_kind(last.type.get_canonical()) == "ConstantArray") else None


def _default_constructor(record: Cursor) -> Cursor | None:
    """One that the user has written."""
    written = (each for each in libclang.pattern_of(record).get_children() if kind(each) == "CXXConstructor")
    return next((each for each in written if each.is_default_constructor() and not each.is_default_method()), None)
