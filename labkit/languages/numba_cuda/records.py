"""Arrays of records and of complex numbers. Each is a strided array for every field, over the same memory."""

from __future__ import annotations

from functools import cache
from typing import Any, ClassVar

from labkit.compiler import ir, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.values import Struct, Value, describe
from labkit.languages.numba_cuda import complex_numbers
from labkit.languages.numba_cuda.complex_numbers import Complex
from labkit.languages.numba_cuda.dialect import for_each_row, subarray


class Records(Struct):
    """With no axes it is one record, which still refers to its array."""

    words = "a record or an array of records"
    fields: ClassVar[tuple[str, ...]]
    inner_axes: ClassVar[int] = 0
    """Those that the first field has of its own."""

    @property
    def ndim(self) -> int:
        return _ndim(self[0]) - self.inner_axes

    def attribute(self, builder: Builder, name: str) -> Value:
        if name in self.fields:
            return _read(builder, self[self.fields.index(name)])
        shape = _attribute(builder, self[0], "shape")[: self.ndim]
        if name == "size" and not self.inner_axes:
            return _attribute(builder, self[0], name)
        known = {"shape": shape, "ndim": values.integer(self.ndim)}
        return known[name] if name in known else super().attribute(builder, name)

    def item(self, builder: Builder, index: Value) -> Value:
        return _read(builder, self._part(builder, index))

    def store(self, builder: Builder, index: Value, value: Value) -> None:
        _write(builder, self._part(builder, index), value)

    def _part(self, builder: Builder, index: Value) -> Value:
        if not self.ndim and isinstance(index, ir.Constant) and index.value in range(len(self)):
            return self[int(index.value)]
        if isinstance(index, str):
            if index not in self.fields:
                raise builder.error(f"There is no field {index}. The fields are {', '.join(self.fields)}.")
            return self[self.fields.index(index)]
        if len(index if isinstance(index, tuple) else (index,)) > self.ndim:
            raise builder.error(f"There are too many indices here: the array has {self.ndim} dimensions.")
        parts = (
            each._part(builder, index) if isinstance(each, Records) else subarray(builder, each, index) for each in self
        )
        return type(self)(parts)


class ComplexArray(Records):
    words = "an array of complex numbers"
    fields = ("real", "imag")

    def attribute(self, builder: Builder, name: str) -> Value:
        if name == "dtype":
            return complex_numbers.TYPES[f"complex{16 * self[0].type.element.size}"]
        return super().attribute(builder, name)


@cache
def records(fields: tuple[str, ...], inner_axes: int) -> type[Records]:
    return type("Records", (Records,), {"fields": fields, "inner_axes": inner_axes})


def _ndim(array: Any) -> int:
    return array.ndim if isinstance(array, Records) else int(array.type.ndim)


def _attribute(builder: Builder, array: Value, name: str) -> Value:
    return (
        array.attribute(builder, name)
        if isinstance(array, Records)
        else builder.dialect.attribute(builder, array, name)
    )


def _read(builder: Builder, part: Value) -> Value:
    """A part that has no axes left is loaded, unless it is a record."""
    if _ndim(part):
        return part
    if isinstance(part, ComplexArray):
        return Complex(_read(builder, each) for each in part)
    return part if isinstance(part, Records) else builder.dialect.subscript(builder, part, ())


def _write(builder: Builder, part: Value, value: Value) -> None:
    if values.is_array(part) and values.is_array(value) and _ndim(part) == _ndim(value) > 0:
        sizes = (_attribute(builder, each, "shape") for each in (part, value))
        builder.perform("assert", [operators.compare(builder, "eq", *sizes)], "The two arrays differ in shape.")
        return _copy(builder, part, value)
    if not isinstance(part, Records):
        return builder.dialect.store(builder, part, (), value)
    if isinstance(part, ComplexArray):
        for field, number in zip(part, complex_numbers.make(builder, value), strict=True):
            _write(builder, field, number)
    elif type(value) is type(part) and not value.ndim and not part.ndim:
        _copy(builder, part, value)
    else:
        raise builder.error(f"One record takes another with the same fields, but this is {describe(value)}.")


def _copy(builder: Builder, target: Value, source: Value) -> None:
    if isinstance(target, Records) and type(source) is type(target):
        for pair in zip(target, source, strict=True):
            _copy(builder, *pair)
    elif values.is_array(target) and values.is_array(source) and _ndim(target) == _ndim(source) > 0:
        for_each_row(builder, target, lambda at: _copy(builder, *(subarray(builder, x, at) for x in (target, source))))
    else:
        _write(builder, target, _read(builder, source))
