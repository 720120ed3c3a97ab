"""A launch's tuples, complex numbers and records, taken apart into the arrays and numbers that a card takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.compiler import ir, live, values
from labkit.compiler.values import Value
from labkit.languages.numba_cuda.records import ComplexArray, Records, records
from labkit.runtime.arguments import HostArguments
from labkit.runtime.memory import Tensor
from labkit.simt import runtime


@dataclass(frozen=True, eq=False)
class InOut:
    """A host array that is copied to the card and back, as a bare one is."""

    value: Any


class In(InOut):
    """A host array that is not copied back."""


class Out(InOut):
    """A host array that is only copied back. Until the kernel writes an element, that holds garbage."""


class NumbaArguments(HostArguments):
    """Its ``values`` may be tuples of arguments, and also things that exist only at compile time."""

    def __init__(self, given: Mapping[str, object]) -> None:
        self._hints: dict[str, InOut] = {}
        plain: dict[str, object] = {}

        def outline(name: str, thing: Any) -> Value:
            while isinstance(thing, InOut):
                self._hints[name], thing = thing, thing.value
            if isinstance(thing, tuple):
                kind = values.named(thing._fields) if hasattr(thing, "_fields") else tuple
                return kind(outline(f"{name}[{at}]", each) for at, each in enumerate(thing))
            if isinstance(thing, np.void) and thing.dtype.names:
                thing = np.asarray(thing)
            lifted = None if isinstance(thing, np.ndarray | list | dict) else live.lift(thing)
            if isinstance(lifted, values.Struct | values.Compiled):
                return lifted
            plain[name] = thing
            return name

        outlines = [outline(*pair) for pair in given.items()]
        super().__init__(plain, self._place_as_hinted)
        placed = dict(zip(plain, self.values, strict=True))
        self.values = list(mapped(lambda each: placed[each] if isinstance(each, str) else each, tuple(outlines)))

    def _place_as_hinted(self, array: np.ndarray, name: str, *, read_only: bool) -> Tensor:
        if isinstance(self._hints.get(name), Out):
            return runtime.device_array_like(array)
        return runtime.place(array, name, read_only=read_only and name not in self._hints)

    def copy_back(self) -> None:
        self._placed, everything = (
            [row for row in self._placed if not isinstance(self._hints.get(row[0]), In)],
            self._placed,
        )
        super().copy_back()
        self._placed = everything


def prepared(extension: Any, argument: object) -> object:
    import numba  # Whoever has an extension has imported it already.

    kind = None if isinstance(argument, InOut | Tensor) else numba.typeof(argument)
    return extension.prepare_args(kind, argument, stream=0, retr=[])[1]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    return type(tree)(mapped(function, each) for each in tree) if isinstance(tree, tuple) else function(tree)


def by_field(argument: Any) -> Value:
    """An array of records or of complex numbers becomes an array for each field."""
    if not isinstance(argument, runtime.DeviceNDArray) or not (fields := argument.fields):
        return argument
    parts = list(fields.values())
    kind = ComplexArray if argument.dtype.kind == "c" else records(tuple(fields), parts[0].ndim - argument.ndim)
    return kind(map(by_field, parts))


def is_passed(leaf: object) -> bool:
    return isinstance(leaf, Tensor | ir.Constant)


def passed(name: str, tree: Value) -> Iterator[tuple[str, Any]]:
    """Each array and number, under the name that messages give it."""
    if isinstance(tree, tuple):
        for at, each in enumerate(tree):
            yield from passed(f"{name}.{tree.fields[at]}" if isinstance(tree, Records) else f"{name}[{at}]", each)
    elif is_passed(tree):
        yield name, tree


def layout(tree: Value) -> object:
    """All but the arrays and numbers."""
    return (type(tree), *map(layout, tree)) if isinstance(tree, tuple) else None if is_passed(tree) else tree
