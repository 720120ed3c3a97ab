"""The parts of Python's built-ins, ``math`` and NumPy that compiled code may use."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from labkit.compiler import ir, operators, values
from labkit.compiler.arithmetic import MATHS_FUNCTIONS
from labkit.compiler.builder import Builder
from labkit.compiler.operators import apply, cast
from labkit.compiler.types import Scalar
from labkit.compiler.values import Builtin, Iteration, List, Range, Table, Value, describe, integer

_FORMAT_FIELD = re.compile(r"%([-+ #0]{0,3}\d{0,2}(?:\.\d{1,2})?)(?:hh?|ll?)?(.?)", re.DOTALL)


@dataclass(frozen=True)
class Formatted:
    """An f-string that holds run-time numbers. It is good only for printing."""

    template: str
    operands: tuple[ir.Operand, ...]


def convert(builder: Builder, target: Scalar, value: Value) -> ir.Operand:
    """A call such as ``np.float16(value)``."""
    return operators.held(builder, cast(builder, builder.need_scalar(value, f"The argument of {target}"), target))


def items_of(builder: Builder, value: Value) -> tuple[Value, ...]:
    """The items of a tuple, or of a range whose ends are constant."""
    if isinstance(value, tuple | dict) and not isinstance(value, values.Struct):
        builder.spend(len(value) / 16)
        return value if isinstance(value, tuple) else tuple(value)
    if not isinstance(value, Range):
        raise builder.error(f"A tuple or a range is needed here, but this is {describe(value)}.")
    start, stop, step = (builder.need_constant(end, "This range") for end in (value.start, value.stop, value.step))
    builder.reserve(max(0, (stop - start) // step))
    return tuple(map(integer, range(start, stop, step)))


def as_formatted(builder: Builder, value: Value, specification: str = "") -> Formatted:
    """How ``print`` or an f-string shows one value."""
    if isinstance(value, Formatted):
        return value
    if isinstance(value, str | Scalar):
        return Formatted(str(value).replace("%", "%%"), ())
    if not re.fullmatch(r"(\+?0?\d{0,2}(\.\d{1,2})?[dfegx])?", specification):
        raise builder.error("This format is not supported. Use one such as {x:5d} or {x:.3f}.")
    return _checked_format(builder, f"%{specification or 's'}", [value])


def concatenate(builder: Builder, parts: list[Formatted], separator: str = "") -> Formatted:
    builder.reserve(sum(len(part.template) + len(separator) for part in parts) / 10)
    operands = tuple(operand for part in parts for operand in part.operands)
    return Formatted(separator.replace("%", "%%").join(part.template for part in parts), operands)


def printf(builder: Builder, format: Value, *numbers: Value) -> None:
    if not isinstance(format, str):
        raise builder.error(f"The first argument of printf must be text, but it is {describe(format)}.")
    checked = _checked_format(builder, format, list(numbers))
    builder.perform("print", checked.operands, checked.template)


def _checked_format(builder: Builder, template: str, numbers: list[Value]) -> Formatted:
    """A C format as a Python one whose fields all suit their numbers and are at most 99 wide."""
    operands: list[ir.Operand] = []
    builder.reserve(len(template) / 10)

    def field(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%%"
        if not match[2] or match[2] not in "diuxXfeEgGs":
            raise builder.error(f"{match[0]!r} is not a format that can be printed. Use %d, %x, %f, %e or %g.")
        if len(operands) == len(numbers):
            raise builder.error(f"The format has more fields than the {len(numbers)} values that follow it.")
        need = builder.need_integer if match[2] in "diuxX" else builder.need_scalar
        operands.append(need(numbers[len(operands)], "A printed value"))
        return f"%{match[1]}{match[2]}"

    checked = _FORMAT_FIELD.sub(field, template)
    if len(operands) < len(numbers):
        raise builder.error(f"The format has {len(operands)} fields, but {len(numbers)} values follow it.")
    return Formatted(checked, tuple(operands))


def _print(builder: Builder, *items: Value, sep: Value = " ", end: Value = "\n") -> None:
    if not isinstance(sep, str) or not isinstance(end, str):
        raise builder.error("sep and end must be text.")
    line = concatenate(builder, [as_formatted(builder, each) for each in items], sep)
    builder.perform("print", line.operands, line.template + end.replace("%", "%%"))


def _range(builder: Builder, *ends: Value) -> Range:
    if not 1 <= len(ends) <= 3:
        raise builder.error("range takes one to three integers.")
    given = [cast(builder, builder.need_integer(end, "An argument of range"), Scalar.INT64) for end in ends]
    start, stop, step = (integer(0), given[0], integer(1)) if len(given) == 1 else (*given, integer(1))[:3]
    if step == integer(0):
        raise builder.error("The step of a range cannot be 0.")
    return Range(start, stop, step)


def length(builder: Builder, sequence: Value) -> Value:
    if isinstance(sequence, values.Struct):
        return operators.item(builder, sequence.attribute(builder, "shape"), integer(0))
    if values.is_array(sequence) and sequence.type.ndim:
        return builder.dialect.attribute(builder, sequence, "shape")[0]
    if not isinstance(sequence, tuple | str | dict):
        raise builder.error(f"len needs a tuple or an array, but this is {describe(sequence)}.")
    return integer(len(sequence))


def _reduction(name: str, start: int | None = None) -> Callable[..., Value]:
    def lower(builder: Builder, *items: Value) -> Value:
        if len(items) == 1 and values.is_array(items[0]):
            raise builder.error(f"This function works on single numbers. {builder.dialect.for_whole_arrays}")
        numbers = items_of(builder, items[0]) if len(items) == 1 else items
        builder.spend(len(numbers))
        operands = [builder.need_scalar(each, "Each item") for each in numbers]
        if not operands and start is None:
            raise builder.error(f"{name} needs at least one number.")
        return reduce(partial(apply, builder, name), operands or [integer(start or 0)])

    return lower


def _elementary(name: str, to_integer: bool = False) -> Callable[..., Value]:
    def lower(builder: Builder, x: Value) -> Value:
        operand = builder.need_scalar(x, "The argument")
        if to_integer:
            return cast(builder, operand if values.is_integer(x) else apply(builder, name, operand), Scalar.INT64)
        return apply(builder, name, operand)

    return lower


def _whole_numbers(function: Callable[..., int]) -> Callable[..., Value]:
    def lower(builder: Builder, *numbers: Value) -> Value:
        result = function()
        for number in numbers:
            result = function(result, builder.need_constant(number, f"An argument of {function.__name__}"))
            if result >= 2**63:
                raise builder.error(operators.TOO_LARGE)
        return integer(result)

    return lower


def _array(builder: Builder, object: Value, dtype: Value = None) -> Table:
    rows = items_of(builder, object)
    numbers = [builder.need_scalar(each, "Each item") for each in values.leaves(rows)]
    if not numbers or not all(isinstance(each, ir.Constant) for each in numbers):
        raise builder.error("np.array can only make a table of constants. Declare a buffer to hold other data.")
    builder.spend(len(numbers))
    kind = operators.common_type(builder, numbers) if dtype is None else builder.need_dtype(dtype)

    def table(items: tuple[Value, ...]) -> Table:
        made = Table(table(each) if isinstance(each, tuple) else convert(builder, kind, each) for each in items)
        if len({each.shape if isinstance(each, Table) else () for each in made}) != 1:
            raise builder.error("The rows of an array must all have the same length.")
        return made

    return table(rows)


def iteration(builder: Builder, iterable: Value) -> Iteration:
    """How to go through something at run time."""
    if isinstance(iterable, Iteration):
        return iterable
    if values.is_array(iterable):
        return Iteration(length(builder, iterable), partial(builder.dialect.subscript, builder, iterable))
    if isinstance(iterable, values.Struct):
        return Iteration(length(builder, iterable), partial(iterable.item, builder))
    if isinstance(iterable, Range):
        start, step = iterable.start, iterable.step
        turns = apply(builder, "neg", apply(builder, "floordiv", apply(builder, "sub", start, iterable.stop), step))
        return Iteration(turns, lambda at: apply(builder, "add", start, apply(builder, "mul", at, step)))
    if not isinstance(iterable, tuple):
        raise builder.error(f"A loop runs over range(...), a tuple or an array, but this is {describe(iterable)}.")
    table: Value = builder.dialect.table(builder, iterable) if isinstance(iterable, Table) else iterable
    item = builder.dialect.subscript if values.is_array(table) else operators.item
    return Iteration(integer(len(iterable)), partial(item, builder, table))


def _is_fixed(iterable: Value) -> bool:
    """Whether its items can be listed at compile time."""
    if isinstance(iterable, Range):
        return all(isinstance(end, ir.Constant) for end in vars(iterable).values())
    return isinstance(iterable, tuple | dict) and not isinstance(iterable, values.Struct)


def _zip(builder: Builder, *iterables: Value, strict: Value = None) -> Value:
    is_strict = strict is not None and builder.need_constant(strict, "strict")
    if all(map(_is_fixed, iterables)):
        rows = [items_of(builder, each) for each in iterables]
        if is_strict and len(set(map(len, rows))) > 1:
            raise builder.error("The arguments of this zip have different lengths.")
        return builder.bounded(tuple(zip(*rows, strict=False)))
    parts = [iteration(builder, each) for each in iterables]
    for part in parts[1:] if is_strict else ():
        is_equal = apply(builder, "eq", part.length, parts[0].length)
        builder.perform("assert", [is_equal], "The arguments of this zip have different lengths.")
    shortest = reduce(partial(apply, builder, "min"), (each.length for each in parts))
    return Iteration(shortest, lambda at: tuple(each.item(at) for each in parts))


def _enumerate(builder: Builder, iterable: Value, start: Value = None) -> Value:
    def count(at: ir.Operand) -> ir.Operand:
        return at if start is None else apply(builder, "add", at, builder.need_integer(start, "start"))

    if _is_fixed(iterable):
        return builder.bounded(tuple((count(integer(at)), each) for at, each in enumerate(items_of(builder, iterable))))
    inner = iteration(builder, iterable)
    return Iteration(inner.length, lambda at: (count(at), inner.item(at)))


def _reversed(builder: Builder, sequence: Value) -> Value:
    if _is_fixed(sequence) and not isinstance(sequence, Range):
        return items_of(builder, sequence)[::-1]
    inner = iteration(builder, sequence)
    last = apply(builder, "sub", inner.length, integer(1))
    if isinstance(sequence, Range):
        before = apply(builder, "sub", sequence.start, sequence.step)
        return Range(inner.item(last), before, apply(builder, "neg", sequence.step))
    return Iteration(inner.length, lambda at: inner.item(apply(builder, "sub", last, at)))


def _of_truths(name: str, builder: Builder, iterable: Value) -> Value:
    return operators.combine(builder, name, [operators.truth(builder, each) for each in items_of(builder, iterable)])


def as_dict(builder: Builder, pairs: Value = (), /, **items: Value) -> Value:
    listed = tuple(pairs.items()) if isinstance(pairs, dict) else items_of(builder, pairs)
    if not all(
        isinstance(each, tuple) and len(each) == 2 and isinstance(each[0], str | ir.Constant) for each in listed
    ):
        raise builder.error("The keys of a dict must be text or constant numbers.")
    return builder.bounded(dict(listed) | items)


def _get(owner: dict[Value, Value], builder: Builder, key: Value, default: Value = None) -> Value:
    is_absent = isinstance(key, str | ir.Constant) and key not in owner
    return default if is_absent else operators.item(builder, owner, key)


DICT_METHODS: dict[str, Callable[..., Value]] = {
    "get": _get,
    "items": lambda owner, builder: builder.bounded(tuple(owner.items())),
    "keys": lambda owner, builder: builder.bounded(tuple(owner)),
    "values": lambda owner, builder: builder.bounded(tuple(owner.values())),
}


def _is_infinite(builder: Builder, x: Value) -> Value:
    return apply(builder, "eq", _elementary("abs")(builder, x), ir.Constant(Scalar.FLOAT64, math.inf))


def _float(builder: Builder, x: Value) -> Value:
    if isinstance(x, str) and x in ("inf", "-inf", "nan"):
        return ir.Constant(Scalar.FLOAT64, float(x))
    return convert(builder, Scalar.FLOAT64, x)


def _table(prefix: str, functions: dict[str, Callable[..., Any]]) -> dict[str, Value]:
    return {name: Builtin(prefix + name, lower) for name, lower in functions.items()}


BUILTINS = _table(
    "",
    {
        "abs": _elementary("abs"),
        "all": partial(_of_truths, "and"),
        "any": partial(_of_truths, "or"),
        "bool": lambda builder, x: operators.truth(builder, x),
        "dict": as_dict,
        "divmod": lambda builder, x, y: tuple(operators.binary(builder, name, x, y) for name in ("floordiv", "mod")),
        "enumerate": _enumerate,
        "float": _float,
        "int": lambda builder, x: convert(builder, Scalar.INT64, x),
        "len": length,
        "list": lambda builder, iterable: builder.bounded(List(items_of(builder, iterable))),
        "max": _reduction("max"),
        "min": _reduction("min"),
        "pow": lambda builder, base, exp: operators.binary(builder, "pow", base, exp),
        "print": _print,
        "range": _range,
        "reversed": _reversed,
        "round": _elementary("rint", to_integer=True),
        "sum": _reduction("add", start=0),
        "tuple": lambda builder, iterable: builder.bounded(tuple(items_of(builder, iterable))),
        "zip": _zip,
    },
)

_CONSTANTS = {name: ir.Constant(Scalar.FLOAT64, getattr(math, name)) for name in ("pi", "e", "inf", "nan")}
_COMMON: dict[str, Callable[..., Any]] = {
    **{name: _elementary(name) for name in MATHS_FUNCTIONS},
    "fabs": lambda builder, x: apply(builder, "mul", _elementary("abs")(builder, x), ir.Constant(Scalar.FLOAT64, 1.0)),
    "gcd": _whole_numbers(math.gcd),
    "isinf": _is_infinite,
    "isnan": lambda builder, x: operators.binary(builder, "ne", x, x),
    "lcm": _whole_numbers(math.lcm),
    "prod": _reduction("mul", start=1),
}
_MATH: dict[str, Callable[..., Any]] = {
    **{name: lower for name, lower in _COMMON.items() if hasattr(math, name)},
    **{name: _elementary(name, to_integer=True) for name in ("floor", "ceil", "trunc")},
    "pow": lambda builder, x, y: apply(builder, "pow", _float(builder, x), _float(builder, y)),
}
_NUMPY: dict[str, Callable[..., Any]] = {
    **_COMMON,
    "abs": _elementary("abs"),
    "array": _array,
    "maximum": lambda builder, x, y: operators.binary(builder, "max", x, y),
    "minimum": lambda builder, x, y: operators.binary(builder, "min", x, y),
    "dtype": lambda builder, dtype: builder.need_dtype(dtype),
}
_TYPES = {scalar.value: scalar for scalar in Scalar} | {"half": Scalar.FLOAT16, "bool_": Scalar.BOOL}

values.namespace("math", _CONSTANTS | _table("math.", _MATH))
values.namespace("numpy", {**_CONSTANTS, **_table("np.", _NUMPY), **_TYPES})

_SIGNS = {
    name: name for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "xor", "eq", "ne", "lt", "le", "gt", "ge")
}
_SIGNS |= {"truediv": "div", "and_": "and", "or_": "or", "lshift": "shl", "rshift": "shr"}


def _operator(name: str) -> Callable[..., Value]:
    return lambda builder, a, b: operators.compare(builder, name, a, b)


_OPERATOR = _table("operator.", {name: _operator(sign) for name, sign in _SIGNS.items()})
values.NAMESPACES["_operator"] = values.namespace("operator", _OPERATOR)
