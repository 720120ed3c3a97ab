"""Reading a GRAPH_EDIT, which is untrusted, into checked values with its roles filled in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from labkit.graph.errors import EditError, GraphError, listing, quoted, suggestion
from labkit.graph.roles import Roles, fill_value

MOST_NEW_NODES = 16
MOST_ITEMS = 1024
LONGEST_TEXT = 512


@dataclass(frozen=True)
class NewNode:
    name: str
    op: str
    inputs: tuple[str, ...]
    attrs: Mapping[str, Any]


@dataclass(frozen=True)
class Edit:
    remove: tuple[str, ...]
    add: tuple[NewNode, ...]
    rewire: tuple[tuple[str, str], ...]
    """Pairs of an old tensor and the new one that its readers get instead."""


def read_edit(literal: Any, roles: Roles) -> Edit:
    fields = _fields(literal, "The graph edit", required=("remove", "add", "rewire"))
    added = _items(fields["add"], '"add"', MOST_NEW_NODES)
    rewire: list[tuple[str, str]] = []
    for old, new in _mapping(fields["rewire"], '"rewire"').items():
        olds, news = _names(old, '"rewire"', roles), _names(new, f'"rewire" of {quoted(old)}', roles)
        if len(olds) != len(news):
            raise EditError(
                f'"rewire" pairs {len(olds)} tensor(s), {listing(olds)}, with {len(news)}: {listing(news)}.'
            )
        rewire += zip(olds, news, strict=True)
    new_nodes = tuple(_new_node(entry, number, roles) for number, entry in enumerate(added, start=1))
    return Edit(_names(fields["remove"], '"remove"', roles), new_nodes, tuple(rewire))


def _new_node(literal: Any, number: int, roles: Roles) -> NewNode:
    named = isinstance(literal, Mapping) and isinstance(literal.get("name"), str)
    what = f"New node {quoted(literal['name']) if named else number}"
    fields = _fields(literal, what, required=("name", "op", "inputs"), optional=("attrs",))
    name, op = (_filled(fields[key], what, roles) for key in ("name", "op"))
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_./-]*", name):
        raise EditError(
            f"{what} needs a name of ASCII letters, digits and _ . / -, which starts with a letter or digit."
        )
    if not isinstance(op, str):
        raise EditError(f'{what} has {quoted(op)} as its "op", but that must be the name of an operator.')
    attrs = {}
    for key, value in _mapping(fields.get("attrs", {}), f'{what}: "attrs"').items():
        where = f"{what}: attribute {quoted(key)}"
        attrs[key] = _spliced(value, where, roles) if isinstance(value, list | tuple) else _filled(value, where, roles)
    return NewNode(name, op, _names(fields["inputs"], f'{what}: "inputs"', roles), attrs)


def _mapping(value: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise EditError(f"{what} must be a dict, but it is {quoted(value)}.")
    if len(value) > MOST_ITEMS:
        raise EditError(f"{what} has {len(value):,} entries; the limit is {MOST_ITEMS:,}.")
    for key in value:
        if not isinstance(key, str):
            raise EditError(f"{what} has {quoted(key)} as a key, but keys must be text.")
    return value


def _fields(value: Any, what: str, required: Sequence[str], optional: Sequence[str] = ()) -> Mapping[str, Any]:
    known = [*required, *optional]
    for key in _mapping(value, what):
        if key not in known:
            raise EditError(f"{what} has the unknown key {quoted(key)}.{suggestion(key, known)} Use {listing(known)}.")
    if missing := [key for key in required if key not in value]:
        raise EditError(f"{what} lacks {listing(missing)}.")
    return value


def _items(value: Any, what: str, limit: int) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise EditError(f"{what} must be a list, but it is {quoted(value)}.")
    if len(value) > limit:
        raise EditError(f"{what} has {len(value):,} entries; the limit is {limit:,}.")
    return value


def _filled(value: Any, what: str, roles: Roles) -> Any:
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        raise EditError(f"{what} has a text of {len(value):,} characters; the limit is {LONGEST_TEXT}.")
    if not isinstance(value, str | int | float):
        raise EditError(f"{what} has {quoted(value)} where a text or a number belongs.")
    try:
        return fill_value(value, roles)
    except GraphError as error:
        raise EditError(f"{what}: {error}") from None


def _spliced(value: Any, what: str, roles: Roles) -> list[Any]:
    """A list in which a role that stands for a list gives all its items."""
    items: list[Any] = []
    for item in _items(value, what, MOST_ITEMS):
        filled = _filled(item, what, roles)
        items += filled if isinstance(filled, list | tuple) else [filled]
        _items(items, what, MOST_ITEMS)
    return items


def _names(value: Any, what: str, roles: Roles) -> tuple[str, ...]:
    names = _spliced([value] if isinstance(value, str) else value, what, roles)
    for name in names:
        if not isinstance(name, str) or not name or name.startswith("^"):
            raise EditError(f"{what} has {quoted(name)} where the name of a node belongs.")
    return tuple(names)
