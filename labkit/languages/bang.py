"""BANG for Python: flat pointers, on-chip buffers and the MLU's intrinsics, on top of the Python front end."""

from __future__ import annotations

from functools import partial
from typing import Any

from labkit.compiler import ir, library, live, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.language import PythonLanguage
from labkit.compiler.module import Decorator
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Builtin, Special, Value
from labkit.errors import KernelError
from labkit.mlu.device import MEMORY_CORE
from labkit.mlu.intrinsics import DIRECTIONS, FORMS, FUSIONS, SPECIALS, Space, TaskType
from labkit.mlu.kernel import DeviceFunction, Kernel
from labkit.mlu.operations import ELEMENT_TYPES, Declaration, MluDialect, call_intrinsic
from labkit.mlu.wording import MluWording
from labkit.runtime import function, language


class BangWording(MluWording):
    pointer_to_element = "p[i:]"
    not_on_the_memory_core = "if bang.coreId != bang.MEMORY_CORE"
    view_first = "Take the view first, and then slice it."
    before_the_start = "The pointer is before the start. A slice cannot count from the end, as it does in NumPy."
    go_round = "To go round and round it, use the index"

    def name(self, name: str) -> str:
        return f"bang.{name}"


WORDING = BangWording()


class KernelDialect(MluDialect):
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


class BangKernel(Kernel):
    dialect = KernelDialect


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


def _call(name: str, builder: Builder, /, *arguments: Value, **keywords: Value) -> Value:
    _on_the_card(builder, name)
    result = call_intrinsic(name, builder, *arguments, **keywords)
    return result and operators.held(builder, result)


def _intrinsic(name: str) -> Builtin:
    meanings = (f"{WORDING.usage(row)}: {row.meaning}" for row in FORMS[name])
    return Builtin(f"bang.{name}", partial(_call, name), "\n".join(meanings))


def _allocator(space: Space, meaning: str) -> Builtin:
    name = f"bang.{space.name.lower()}"
    return Builtin(name, partial(_declare, space), f"{name}(size, dtype): {meaning}. The size is a constant.")


NAMES: dict[str, object] = {
    **{name: _intrinsic(name) for name in FORMS},
    **{name: Special(f"bang.{name}", partial(_special, name)) for name in SPECIALS},
    "nram": _allocator(Space.NRAM, "a buffer in this core's own memory, where vector work happens"),
    "wram": _allocator(Space.WRAM, "a buffer for the matrix unit's filters"),
    "sram": _allocator(Space.SRAM, "a buffer that the cores of a cluster share"),
    "printf": Builtin("bang.printf", library.printf, "bang.printf(format, *numbers): prints, as C's printf does"),
    "workspace": Builtin(
        "bang.workspace",
        lambda builder, size, dtype: language.allocate("bang.workspace", builder, size, dtype),
        "bang.workspace(size, dtype): spare GDRAM, for a launcher's kernels.",
    ),
    **DIRECTIONS,
    **FUSIONS,
    **Space.__members__,
    **TaskType.__members__,
    "MEMORY_CORE": MEMORY_CORE,
}
"""The members of ``labkit.bang`` that compiled code uses."""

_MEMBERS = {
    **{name: live.lift(member) for name, member in NAMES.items()},
    "kernel": Decorator(BangKernel, WORDING),
    "func": Decorator(DeviceFunction, WORDING),
    "host": function.DECORATOR,
}
LANGUAGE = PythonLanguage(name="BANG for Python", wording=WORDING, modules={"labkit.bang": _MEMBERS})
