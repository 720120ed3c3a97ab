"""The ``cuda`` language: Numba's typing and arrays, on top of the shared front end."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labkit.compiler import ir, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.types import Array, Scalar, Type
from labkit.compiler.values import Builtin, Compiled, Table, Value
from labkit.languages.numba_cuda import complex_maths, complex_numbers, maths, promotion
from labkit.simt.operations import Access, Cut, Declaration, GpuDialect, Strided


class CudaDialect(GpuDialect):
    for_whole_arrays = (
        "Let each thread take its own element, as in a[cuda.grid(1)], or loop over them. "
        "An element needs an index for each axis, unless the launch passes a.ravel()."
    )
    library = maths.LIBRARY | complex_numbers.LIBRARY | complex_maths.LIBRARY

    def parameter_type(self, argument: Type) -> Type:
        return Strided(argument.element, argument.ndim) if isinstance(argument, Array) else argument

    def common_type(self, left: Scalar, right: Scalar) -> Scalar:
        return promotion.unify(left, right)

    def operand_type(self, operation: str, types: Sequence[Scalar]) -> Scalar:
        return promotion.operand_type(operation, types)

    def inverted(self, kind: Scalar) -> ir.Constant:
        if kind is Scalar.BOOL:
            return ir.Constant(kind, True)
        return ir.Constant(kind, 2 ** (8 * kind.size) - 1 if kind.dtype.kind == "u" else -1)

    def inlines(self, function: Compiled) -> bool:
        return function.decorator == "cuda.jit"

    def leave_early(self, builder: Builder) -> None:
        builder.perform("leave", [])

    def table(self, builder: Builder, table: Table) -> Value:
        numbers = list(values.leaves(table))
        builder.spend(len(numbers) / 4)
        if len(numbers) != math.prod(table.shape):  # Its elements are complex.
            return table
        if not numbers or not all(isinstance(each, ir.Constant) for each in numbers):
            return table  # Such as one of two tables, chosen at run time. It is indexed as a tuple is.
        element = numbers[0].type
        contents = np.array([each.value for each in numbers], element.dtype).reshape(table.shape)
        declaration = Declaration(builder.target_name or "a constant array", "constant", element, table.shape, contents)
        return builder.compute("buffer", Strided(element, contents.ndim), [], declaration)

    def subscript(self, builder: Builder, array: Any, index: Value) -> Value:
        parts = _parts(builder, array, index)
        if len(parts) == array.type.ndim and not any(isinstance(part, slice) for part in parts):
            operands = [array, *indices(builder, array, index)]
            return builder.compute("load", array.type.element, operands, Access(), pure=False)
        return subarray(builder, array, index)

    def store(self, builder: Builder, array: Any, index: Value, value: Value) -> None:
        if values.is_array(value):
            raise builder.error("One array cannot be assigned to another. Copy its elements in a loop.")
        number = operators.cast(builder, builder.need_scalar(value, "The stored value"), array.type.element)
        parts = _parts(builder, array, index)
        if len(parts) < array.type.ndim or any(isinstance(part, slice) for part in parts):
            part: Any = self.subscript(builder, array, index)
            for_each_row(builder, part, lambda at: self.store(builder, part, at, number))
        else:
            builder.perform("store", [array, *indices(builder, array, index), number], Access())

    def attribute(self, builder: Builder, array: Any, name: str) -> Value:
        ndim, element = array.type.ndim, array.type.element
        if name in ("shape", "strides"):
            operation = "dimension" if name == "shape" else "stride"
            return tuple(builder.compute(operation, Scalar.INT64, [array], axis) for axis in range(ndim))
        if name == "size":
            return builder.compute("size", Scalar.INT64, [array])
        fixed = {"ndim": values.integer(ndim), "dtype": element, "itemsize": values.integer(element.size)}
        if name in fixed:
            return fixed[name]
        if name == "view" and ndim == 1:
            return Builtin(
                "view", lambda builder, dtype: builder.compute("view", Strided(builder.need_dtype(dtype)), [array])
            )
        raise builder.error(
            f"An array has no {name} in a kernel. It has shape, size, ndim, strides, dtype and itemsize. "
            "Reshape it on the host, and work on its elements with loops."
        )

    def configure(self, builder: Builder, function: Compiled, configuration: Value) -> Value:
        raise builder.error("A kernel cannot launch a kernel. Launch both from the host, one after the other.")


def for_each_row(builder: Builder, array: Any, turn: Callable[[ir.Operand], None]) -> None:
    """Build a loop along the first axis."""
    length = builder.dialect.attribute(builder, array, "shape")[0]
    header, position = builder.new_block("loop"), builder.new_register(Scalar.INT64)
    header.parameters.append(position)
    builder.finish(ir.Jump(header, (values.integer(0),), builder.location))
    builder.start(header)
    inside, outside = builder.fork(operators.apply(builder, "lt", position, length))
    assert inside and outside
    builder.start(inside)
    turn(position)
    following = operators.apply(builder, "add", position, values.integer(1))
    builder.finish(ir.Jump(header, (following,), builder.location))
    builder.start(outside)


def subarray(builder: Builder, array: Any, index: Value) -> ir.Operand:
    """The part that an index selects. It has no axes if it is one element."""
    operands, cuts = [array], []
    for part in _parts(builder, array, index):
        given = (part.start, part.stop, part.step) if isinstance(part, slice) else (part,)
        operands += [_index(builder, each) for each in given if each is not None or len(given) == 1]
        cuts.append(Cut(True, *(each is not None for each in given)) if isinstance(part, slice) else Cut())
    result = Strided(array.type.element, array.type.ndim - cuts.count(Cut()))
    return builder.compute("subarray", result, operands, tuple(cuts), pure=False)


def _parts(builder: Builder, array: Any, index: Value) -> tuple[Value, ...]:
    parts = index if isinstance(index, tuple) else (index,)
    if len(parts) > array.type.ndim:
        dimensions = f"{array.type.ndim} dimension{'s' * (array.type.ndim != 1)}"
        raise builder.error(f"There are {len(parts)} indices here, but the array has {dimensions}.")
    return parts


def _index(builder: Builder, index: Value) -> ir.Operand:
    operand = builder.need_integer(index, "An index")
    return operand if operand.type is Scalar.UINT64 else operators.cast(builder, operand, Scalar.INT64)


def indices(builder: Builder, array: Any, index: Value) -> list[ir.Operand]:
    """One integer for each axis of the array."""
    parts = _parts(builder, array, index)
    if len(parts) < array.type.ndim:
        raise builder.error(f"One element of this array needs a tuple of {array.type.ndim} indices.")
    return [_index(builder, part) for part in parts]


def on_the_gpu(builder: Builder, what: str) -> None:
    if not isinstance(builder.dialect, CudaDialect):
        raise builder.error(f"{what} exists only on the GPU: use it in a @cuda.jit function.")
