"""The language of launchers and shape functions.

Host code sees the shapes of tensors but never their elements, so all work on data is done, and timed, on the card.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Any, cast

from labkit.compiler import ir, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.dialect import Dialect
from labkit.compiler.types import Array, Scalar, Type
from labkit.compiler.values import Builtin, Compiled, Value, describe
from labkit.runtime.launchable import Launchable

MOST_DIMENSIONS = 8
_NO_ELEMENTS = "Host code cannot read or write a tensor's elements, which are on the card. Do that in a kernel."


class HostDialect(Dialect):
    """Adds the operations ``dimension``, ``row``, ``rows``, ``reshape``, ``workspace`` and ``launch``."""

    integers_wrap = True

    def __init__(self) -> None:
        self.launched: dict[tuple[Launchable, tuple[Type, ...]], None] = {}
        """Each Python kernel that the code launches, with the types that it passes."""

    def inlines(self, function: Compiled) -> bool:
        return not isinstance(function, Launchable)

    def subscript(self, builder: Builder, array: Any, index: Value) -> Value:
        if isinstance(index, tuple) and index and not any(isinstance(each, slice) for each in index[:-1]):
            return reduce(partial(self.subscript, builder), index, array)
        if isinstance(index, slice) and index.step is None and array.type.ndim:
            start = values.integer(0) if index.start is None else builder.need_integer(index.start, "An index")
            stop = values.integer(2**62) if index.stop is None else builder.need_integer(index.stop, "An index")
            return builder.compute("rows", array.type, [array, start, stop])
        if isinstance(index, slice | tuple):
            raise builder.error("Host code can slice a tensor only along its first axis, and without a step.")
        if array.type.ndim <= 1:
            raise builder.error(_NO_ELEMENTS)
        row = Array(array.type.element, array.type.ndim - 1)
        return builder.compute("row", row, [array, builder.need_integer(index, "An index")], pure=False)

    def store(self, builder: Builder, array: ir.Operand, index: Value, value: Value) -> None:
        raise builder.error(_NO_ELEMENTS)

    def attribute(self, builder: Builder, array: Any, name: str) -> Value:
        shape = tuple(builder.compute("dimension", Scalar.INT64, [array], axis) for axis in range(array.type.ndim))
        element, one = array.type.element, cast("ir.Operand", values.integer(1))
        attributes: dict[str, Value] = {
            "shape": shape,
            "size": reduce(partial(operators.apply, builder, "mul"), shape, one),
            "ndim": values.integer(len(shape)),
            "dtype": element,
            "itemsize": values.integer(element.size),
            "ravel": Builtin("ravel", lambda builder: _reshape(array, builder, attributes["size"])),
            "reshape": Builtin("reshape", partial(_reshape, array)),
        }
        if name not in attributes:
            raise builder.error(f"A tensor has no {name} in host code. It has {', '.join(attributes)}.")
        return attributes[name]

    def configure(self, builder: Builder, function: Compiled, configuration: Value) -> Value:
        if not isinstance(function, Launchable):
            raise builder.error(f"Only a kernel can be launched, and this is {describe(function)}.")
        brackets = function.read_brackets(builder, configuration)

        def launch(builder: Builder, *arguments: Value) -> None:
            function.check_count(len(arguments), builder.location)
            for name, argument in zip(function.parameters, arguments, strict=False):
                if not values.is_operand(argument):
                    raise builder.error(f"{name} must be a tensor or a number, but it is {describe(argument)}.")
            if isinstance(function.definition, values.PythonDefinition):
                self.launched[function, tuple(each.type for each in arguments)] = None
            builder.perform("launch", [*brackets, *arguments], (function, len(brackets)))

        return Builtin(function.__name__, launch)


def _sizes(builder: Builder, shape: Value) -> list[ir.Operand]:
    sizes = shape if isinstance(shape, tuple) else (shape,)
    if len(sizes) > MOST_DIMENSIONS:
        raise builder.error(f"A tensor has at most {MOST_DIMENSIONS} dimensions.")
    return [builder.need_integer(size, "A size") for size in sizes]


def _reshape(array: Any, builder: Builder, *shape: Value) -> Value:
    sizes = _sizes(builder, shape[0] if len(shape) == 1 else shape)
    return builder.compute("reshape", Array(array.type.element, len(sizes)), [array, *sizes], pure=False)


def allocate(name: str, builder: Builder, shape: Value, dtype: Value) -> Value:
    """Lowers a call that asks for spare device memory."""
    if not isinstance(builder.dialect, HostDialect):
        raise builder.error(f"{name} is for a launcher, which passes the memory to its kernel.")
    sizes = _sizes(builder, shape)
    return builder.compute("workspace", Array(builder.need_dtype(dtype), len(sizes)), sizes)
