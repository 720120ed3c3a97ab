"""The ``bang`` language: flat pointers, on-chip buffers and intrinsics, on top of the shared front end.

Its IR operations:

    special   -                    ``detail`` names it: taskId and so on
    buffer    -                    ``detail`` is a `Declaration`
    load      p, i
    store     p, i, x
    offset    p, i                 p moved by i elements
    window    p, i, j              p moved by i elements and fenced at i and j
    view      p                    p with the result's element type
    length    p                    elements from p to its end
    call      operands...          ``detail`` is a `Call`

and for C, whose loads and stores have `ANY_INDEX` as their ``detail``:

    null      -                    the null pointer
    address   p                    p as an integer
    clock     -                    microseconds since the launch began
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from labkit.compiler import ir, library, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.dialect import Dialect
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Builtin, Special, Value, describe
from labkit.errors import KernelError
from labkit.mlu.device import MEMORY_CORE
from labkit.mlu.intrinsics import DIRECTIONS, SPECIALS, TABLE, Element, Intrinsic, Pointer, Space, TaskType, name_of

ELEMENT_TYPES = tuple(scalar for scalar in Scalar if scalar not in (Scalar.FLOAT64, Scalar.UINT64))
"""What memory can hold. The card has no double precision."""

ANY_INDEX = "any index"
"""Lets an index be negative, as long as the element lies within the pointer's bounds."""


@dataclass(frozen=True)
class Declaration:
    name: str
    space: Space
    element: Scalar
    nbytes: int
    on_stack: bool = False
    """Whether it is a C function's plain local array."""


@dataclass(frozen=True)
class Call:
    intrinsic: Intrinsic
    parameters: tuple[str, ...]
    """The parameter that each operand fills."""
    labels: tuple[str, ...]
    """What to call each operand in a message: the variable that was passed, or else the parameter."""


class KernelDialect(Dialect):
    integers_wrap = True

    def subscript(self, builder: Builder, array: Any, index: Value) -> Value:
        if not isinstance(index, slice):
            loaded = builder.compute("load", array.type.element, [array, _index(builder, index)], pure=False)
            return operators.held(builder, loaded)
        if index.step is not None:
            raise builder.error("A slice cannot have a step. Use the strided form of bang.memcpy to gather elements.")
        start = values.integer(0) if index.start is None else _index(builder, index.start)
        if index.stop is None:
            return builder.compute("offset", array.type, [array, start])
        return builder.compute("window", array.type, [array, start, _index(builder, index.stop)])

    def store(self, builder: Builder, array: Any, index: Value, value: Value) -> None:
        if isinstance(index, slice):
            raise builder.error("A slice cannot be assigned. Use bang.memcpy to copy, or bang.nramset to fill.")
        number = operators.cast(builder, builder.need_scalar(value, "The stored value"), array.type.element)
        builder.perform("store", [array, _index(builder, index), number])

    def attribute(self, builder: Builder, array: Any, name: str) -> Value:
        if name in ("size", "shape"):
            length = builder.compute("length", Scalar.INT64, [array])
            return length if name == "size" else (length,)
        if name == "dtype":
            return array.type.element
        if name == "itemsize":
            return values.integer(array.type.element.size)
        if name == "view":
            return Builtin("view", lambda builder, dtype: builder.compute("view", pointer_to(builder, dtype), [array]))
        raise builder.error(f"A pointer has no {name}. It has size, dtype, itemsize and view(dtype).")


def _index(builder: Builder, index: Value) -> ir.Operand:
    if isinstance(index, tuple):
        raise builder.error("A pointer is flat, whatever the array's shape. Work out one index: p[row * width + col].")
    return operators.cast(builder, builder.need_integer(index, "An index"), Scalar.INT64)


def pointer_to(builder: Builder, dtype: Value) -> Array:
    element = builder.need_dtype(dtype)
    if element not in ELEMENT_TYPES:
        raise builder.error(f"The MLU's memory cannot hold {element}. Use np.float16, np.float32 or a signed integer.")
    return Array(element)


def _on_the_card(builder: Builder, what: str) -> None:
    if not isinstance(builder.dialect, KernelDialect):
        raise builder.error(f"bang.{what} exists only on the card: use it in a @bang.kernel or a @bang.func.")


def _special(name: str, builder: Builder) -> Value:
    _on_the_card(builder, name)
    return builder.compute("special", Scalar.INT64, [], name)


def _declare(space: Space, builder: Builder, size: Value, dtype: Value) -> Value:
    _on_the_card(builder, space.name.lower())
    if isinstance(size, tuple):
        raise builder.error("A buffer is flat. Give its size as one number, such as rows * columns.")
    count, pointer = builder.need_constant(size, "A buffer's size"), pointer_to(builder, dtype)
    if not 0 < count < 2**48:
        detail = f"The size is {count:,}, but a buffer needs at least 1 element and must fit in {space.name}."
        raise KernelError("capacity", detail, builder.location)
    name = builder.target_name or f"the buffer of line {builder.location.line}"
    declaration = Declaration(name, space, pointer.element, count * pointer.element.size)
    return builder.compute("buffer", pointer, [], declaration, pure=False)


def call_intrinsic(row: Intrinsic, builder: Builder, /, *arguments: Value, **keywords: Value) -> None:
    _on_the_card(builder, row.name)
    given = len(arguments) + len(keywords)
    parameters = [each for each in row.parameters if given == len(row.parameters) or name_of(each) not in row.optional]
    names = [name_of(each) for each in parameters]
    if given != len(names) or set(keywords) != set(names[len(arguments) :]):
        forms = " or ".join(dict.fromkeys([row.usage(short=True), row.usage()]))
        raise builder.error(f"These {given} arguments do not fit. The call is {forms}.")
    bound = dict(zip(names, arguments, strict=False)) | keywords
    passed = dict(zip(names, builder.argument_names, strict=False))
    operands = []
    for parameter in parameters:
        value, what = (
            bound[name_of(parameter)],
            f"In {row.usage(short=given < len(row.parameters))}, {name_of(parameter)}",
        )
        if isinstance(parameter, Pointer):
            operands.append(_checked_pointer(builder, parameter, bound, what))
        elif isinstance(parameter, Element):
            operands.append(operators.cast(builder, builder.need_scalar(value, what), bound["dst"].type.element))
        else:
            operands.append(operators.cast(builder, builder.need_integer(value, what), Scalar.INT64))
    builder.perform("call", operands, Call(row, tuple(names), tuple(passed.get(name) or name for name in names)))


def _checked_pointer(builder: Builder, parameter: Pointer, bound: dict[str, Value], what: str) -> ir.Operand:
    value = bound[parameter.name]
    if not values.is_array(value):
        hint = " p[i] is one element; the pointer to it is p[i:]." if values.is_scalar(value) else ""
        raise builder.error(f"{what} must be a pointer, but it is {describe(value)}.{hint}")
    allowed = (bound[parameter.like].type.element,) if parameter.like else parameter.types
    if value.type.element not in allowed:
        wanted = " or ".join(map(str, allowed)) + (f", as {parameter.like} does" if parameter.like else "")
        raise builder.error(
            f"{what} must point to {wanted}, but it is {describe(value)}. "
            "Declare the buffer with that type, or convert the data first."
        )
    return value


def _allocator(space: Space, meaning: str) -> Builtin:
    name = f"bang.{space.name.lower()}"
    return Builtin(name, partial(_declare, space), f"{name}(size, dtype): {meaning}. The size is a constant.")


NAMES: dict[str, object] = {
    **{
        row.name: Builtin(f"bang.{row.name}", partial(call_intrinsic, row), f"{row.usage()}: {row.meaning}")
        for row in TABLE
    },
    **{name: Special(f"bang.{name}", partial(_special, name)) for name in SPECIALS},
    "nram": _allocator(Space.NRAM, "a buffer in this core's own memory, where vector work happens"),
    "wram": _allocator(Space.WRAM, "a buffer for the matrix unit's filters"),
    "sram": _allocator(Space.SRAM, "a buffer that the cores of a cluster share"),
    "printf": Builtin("bang.printf", library.printf, "bang.printf(format, *numbers): prints, as C's printf does"),
    **DIRECTIONS,
    **Space.__members__,
    **TaskType.__members__,
    "MEMORY_CORE": MEMORY_CORE,
}
"""The members of ``labkit.bang`` that kernels use."""
