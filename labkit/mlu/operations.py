"""The IR operations that a language for the MLU may use, beyond those of `labkit.compiler.ir`.

    special   -                    ``detail`` names it: taskId and so on
    buffer    -                    ``detail`` is a `Declaration`
    load      p, i
    store     p, i, x
    offset    p, i                 p moved by i elements
    window    p, i, j              p moved by i elements and fenced at i and j
    view      p                    p with the result's element type
    length    p                    elements from p to its end
    call      operands...          ``detail`` is a `Call`. A few intrinsics give a number

and for C, whose loads and stores have `ANY_INDEX` as their ``detail``:

    null      -                    the null pointer
    address   p                    p as an integer
    clock     -                    microseconds since the launch began
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from labkit.compiler import ir, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.dialect import Dialect
from labkit.compiler.types import Scalar
from labkit.compiler.values import Value, describe
from labkit.errors import CompileError
from labkit.mlu.intrinsics import FORMS, FUSIONS, Either, Element, Fusion, Intrinsic, Parameter, Pointer, Space, name_of
from labkit.mlu.wording import MluWording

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
    variant: int
    """The row's own, or the steps of a fusion."""


class MluDialect(Dialect):
    """The base of a language whose kernels run on the MLU."""

    integers_wrap = True


def call_intrinsic(name: str, builder: Builder, /, *arguments: Value, **keywords: Value) -> ir.Operand | None:
    """Call the first form of the intrinsic that the arguments fit."""
    words: MluWording = builder.wording
    given, refusals = len(arguments) + len(keywords), []
    for row in FORMS[name]:
        parameters = [
            each for each in row.parameters if given == len(row.parameters) or name_of(each) not in row.optional
        ]
        names = [name_of(each) for each in parameters]
        if given == len(names) and set(keywords) == set(names[len(arguments) :]):
            try:
                return _call(row, builder, parameters, dict(zip(names, arguments, strict=False)) | keywords)
            except CompileError as refusal:
                refusals.append(refusal)
    forms = " or ".join(dict.fromkeys(words.usage(row, short=short) for row in FORMS[name] for short in (True, False)))
    raise refusals[0] if refusals else builder.error(f"These {given} arguments do not fit. The call is {forms}.")


def _call(row: Intrinsic, builder: Builder, parameters: list[Parameter], bound: dict[str, Value]) -> ir.Operand | None:
    usage = builder.wording.usage(row, short=len(parameters) < len(row.parameters))
    passed = dict(zip(map(name_of, parameters), builder.argument_names, strict=False))
    operands: dict[str, Any] = {}
    variant = row.variant
    for parameter in parameters:
        name = name_of(parameter)
        value, what, first = bound[name], f"In {usage}, {name}", next(iter(operands), "")
        if isinstance(parameter, Fusion):
            variant = builder.need_constant(value, what)
            if variant not in FUSIONS.values():
                raise builder.error(f"{what} must be one of {', '.join(map(builder.wording.name, FUSIONS))}.")
        elif isinstance(parameter, Pointer):
            operands[name] = _checked_pointer(builder, parameter, bound, what)
        elif isinstance(parameter, Either) and values.is_array(value):
            operands[name] = _checked_pointer(builder, Pointer(name, like=first), bound, what)
        elif isinstance(parameter, Element | Either):
            operands[name] = operators.cast(builder, builder.need_scalar(value, what), operands[first].type.element)
        else:
            operands[name] = operators.cast(builder, builder.need_integer(value, what), Scalar.INT64)
    call = Call(row, tuple(operands), tuple(passed.get(name) or name for name in operands), variant)
    if row.result is None:
        builder.perform("call", list(operands.values()), call)
        return None
    kind = operands[row.result].type.element if isinstance(row.result, str) else row.result
    return builder.compute("call", kind, list(operands.values()), call, pure=False)


def _checked_pointer(builder: Builder, parameter: Pointer, bound: dict[str, Value], what: str) -> ir.Operand:
    value, words = bound[parameter.name], builder.wording
    if not values.is_array(value):
        hint = (
            f" p[i] is one element; the pointer to it is {words.pointer_to_element}." if values.is_scalar(value) else ""
        )
        raise builder.error(f"{what} must be a pointer, but it is {describe(value, words)}.{hint}")
    allowed = (bound[parameter.like].type.element,) if parameter.like else parameter.types
    if value.type.element not in allowed:
        wanted = " or ".join(map(words.type, allowed)) + (f", as {parameter.like} does" if parameter.like else "")
        raise builder.error(
            f"{what} must point to {wanted}, but it is {describe(value, words)}. "
            "Declare the buffer with that type, or convert the data first."
        )
    return value
