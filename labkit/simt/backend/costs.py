"""Choosing the cheapest form of each instruction, and what it then costs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from labkit.compiler import arithmetic, ir, passes
from labkit.compiler.types import Scalar
from labkit.simt import isa
from labkit.simt.backend import code, lowering, ranges
from labkit.simt.device import WARP_SIZE
from labkit.simt.isa import Cost, Unit

_KEEP_LOW_BITS = ("add", "sub", "mul", "mad", "and", "or", "xor", "neg", "shl", "select")
"""The low 32 bits of their result depend on only the low 32 bits of their operands."""
_AGGREGATED = ("add", "sub", "min", "max", "and", "or", "xor")
_ROUNDED_ONCE = ("add", "sub", "mul", "div", "sqrt")
_DIVISION = "division"
_ROUNDINGS = {"floordiv": "down", "mod": "down", "quot": "to zero", "rem": "to zero"}


@dataclass(frozen=True)
class Price:
    unit: Unit
    cost: Cost
    kind: Scalar | None = None
    """The type that the listing shows."""
    flops: int = 0
    may_be_long: bool = False
    """Whether `isa.LONG_DIVISION` applies."""
    has_branches: bool = False
    """NVIDIA's routine for it tests for a slow path, so the warp can do nothing else meanwhile."""
    is_aggregated: bool = False
    """An atomic whose lanes combine their values first, so that only one goes to memory."""


def fuse(function: ir.Function) -> None:
    """Make ``mad`` of an integer product and its sum, and let a store do its own truncating."""
    uses = code.use_counts(function)
    for block in function.blocks:
        work: list[Any] = block.instructions
        defined = {each.result: each for each in work}
        for each in work:
            if each.operation == "st" and (source := defined.get(each.operands[-1])) and source.operation == "cvt":
                if {source.detail.dtype.kind, each.detail.element.dtype.kind} <= {
                    "i",
                    "u",
                } and source.result.type is each.detail.element:
                    each.operands = (*each.operands[:2], source.operands[0])
            elif each.operation == "add" and not code.kind_of(each).is_float:
                for product, addend in (each.operands, each.operands[::-1]):
                    source = defined.get(product)
                    if (
                        source
                        and source.operation == "mul"
                        and uses[product] == 1
                        and product.type is code.kind_of(each)
                    ):
                        each.operation, each.operands = "mad", (*source.operands, addend)
                        break
    passes.remove_dead_code(function)


def fuse_scalings(function: ir.Function) -> None:
    """A division by a power of two has become a product, which is exact, so its sum can take it in."""
    lowering.contract(function, lambda each: math.frexp(code.constant(each.operands[1]) or 0)[0] in (0.5, -0.5))
    passes.remove_dead_code(function)


def narrow_doubles(function: ir.Function) -> None:
    """One step or comparison in float64 between float32s, as in ``out[i] = 0.5 * a[i]``, gives the same in float32."""
    defined = code.definitions(function)

    def single(operand: Any) -> Any:
        if isinstance(operand, ir.Constant):
            narrowed = arithmetic.convert(operand.value, Scalar.FLOAT32)
            return ir.Constant(Scalar.FLOAT32, narrowed) if narrowed == operand.value else None
        source = defined.get(operand)
        return source.operands[0] if source and (source.operation, source.detail) == ("cvt", Scalar.FLOAT32) else None

    for result, each in defined.items():
        if each.operation in code.COMPARISONS and each.detail is Scalar.FLOAT64 and all(map(single, each.operands)):
            each.operands, each.detail = tuple(map(single, each.operands)), Scalar.FLOAT32
        elif (each.operation, each.detail, result.type) == ("cvt", Scalar.FLOAT64, Scalar.FLOAT32):
            source = defined.get(each.operands[0])
            if source and source.operation in _ROUNDED_ONCE and all(map(single, source.operands)):
                each.operation, each.operands, each.detail = source.operation, tuple(map(single, source.operands)), None


def mark_divisions(function: ir.Function) -> None:
    """Python's ``//`` and ``%`` by a power of two are a shift and a mask, but Numba's code allows for the sign too."""
    work: list[Any] = [each for each in function.instructions() if each.operation in ("floordiv", "mod")]
    for each in work:
        divisor = code.constant(each.operands[1])
        if each.result.type is Scalar.INT64 and divisor and divisor > 1 and divisor.bit_count() == 1:
            name, number = ("and", divisor - 1) if each.operation == "mod" else ("shr", divisor.bit_length() - 1)
            each.operation, each.operands, each.detail = name, (each.operands[0], code.whole(number)), _DIVISION


def add_entry(function: ir.Function) -> None:
    """A thread begins with an instruction for its stack, and one for each parameter that it uses."""
    work = [
        step for block in function.blocks for step in code.steps(block) if getattr(step, "operation", "") != "check"
    ]
    used = {operand for step in work for operand in step.operands}.intersection(function.parameters.values())
    function.blocks[0].instructions.insert(0, ir.Instruction("enter", None, (), function.location, 1 + len(used)))


def _uniform(function: ir.Function) -> set[Any]:
    """Registers that are sure to be the same in all lanes."""
    found: set[Any] = set(function.parameters.values())
    for each in function.instructions():
        is_steady = each.pure and (each.operation != "sreg" or str(each.detail).startswith("blockIdx"))
        if is_steady and all(isinstance(operand, ir.Constant) or operand in found for operand in each.operands):
            found.add(each.result)
    return found


def _second_results(function: ir.Function) -> set[Any]:
    """The quotients whose remainders have been worked out before them in their block, and the other way round."""
    found = set()
    for block in function.blocks:
        seen = set()
        for each in (each for each in block.instructions if each.operation in _ROUNDINGS):
            key = (_ROUNDINGS[each.operation], *each.operands)
            found |= {each.result} if key in seen else set()
            seen.add(key)
    return found


class Pricing:
    def __init__(self, function: ir.Function, optimise: bool, *, like_nvidia: bool = False) -> None:
        self._like_nvidia = like_nvidia
        self._uniform = _uniform(function) if like_nvidia else set()
        self._second_results = _second_results(function) if like_nvidia else set()
        self._feeds = passes.sources(function)
        self.real = self._needed(function)
        """The registers that the machine needs. The others exist only for the checks."""
        self._spans = ranges.analyse(function)
        self._wide = self._needed_whole(function) if optimise else self.real

    def is_real(self, step: Any) -> bool:
        return (
            step.result in self.real
            if getattr(step, "pure", False)
            else getattr(step, "operation", "") not in code.CHECKS
        )

    def _needed(self, function: ir.Function) -> set[Any]:
        pending: list[Any] = []
        for block in function.blocks:
            for each in block.instructions:
                if each.operation == "ld" and code.is_part(each):  # Its address is the wide access's.
                    self._feeds[each.result] = []  # type: ignore[index]
                elif each.operation == "st" and code.is_part(each):
                    pending += () if each.detail.is_async else each.operands[2:]  # type: ignore[attr-defined]
                elif not each.pure and each.operation not in code.CHECKS:
                    pending += [each.result, *each.operands]
            if isinstance(block.terminator, ir.Branch):
                pending.append(block.terminator.condition)
        return self._closure(pending, set())

    def _needed_whole(self, function: ir.Function) -> set[Any]:
        """The registers whose top 32 bits something reads. An address in shared or local memory has none."""
        pending: list[Any] = []
        passing = {parameter for block in function.blocks for parameter in block.parameters}
        for each in filter(self.is_real, function.instructions()):
            detail: Any = each.detail
            if each.operation in code.MEMORY:
                pending += each.operands[:1] if detail.space in ("global", "generic") and not detail.is_part else ()
                pending += each.operands[2:] if detail.element.size == 8 else ()
            elif each.operation in _KEEP_LOW_BITS:
                passing.add(each.result)  # type: ignore[arg-type]
            elif each.operation == "wrap":
                pending.append(each.operands[0])
            elif each.operation != "cvt" or each.result.type.is_float or each.result.type.size == 8:  # type: ignore[union-attr]
                pending += each.operands
        return self._closure(pending, set(self._feeds) - passing)

    def _closure(self, pending: list[Any], opaque: set[Any]) -> set[Any]:
        found: set[Any] = set()
        while pending:
            operand = pending.pop()
            if isinstance(operand, ir.Register) and operand not in found:
                found.add(operand)
                pending += () if operand in opaque else self._feeds.get(operand, ())
        return found

    def _is_small(self, operand: Any) -> bool:
        low, high = ranges.span_of(operand, self._spans)
        return high < 2**32 if low >= 0 else low >= -(2**31) and high < 2**31

    def width(self, register: Any) -> int:
        """In 32-bit registers. A bool has a predicate register instead."""
        if register.type is Scalar.BOOL or register not in self.real:
            return 0
        if register.type.size < 8:
            return 1
        return 2 if register.type.is_float or (register in self._wide and not self._is_small(register)) else 1

    def price(self, each: Any) -> Price:
        name = each.operation
        if name in code.MEMORY:
            is_free = each.detail.is_part or (each.detail.is_async and name == "st")  # A copy is one instruction.
            if (
                each.detail.atomic in _AGGREGATED
                and each.operands[0] in self._uniform
                and not each.detail.element.is_float
            ):
                return Price(Unit.MEMORY, isa.AGGREGATED_ATOMIC, each.detail.element, is_aggregated=True)
            return Price(Unit.MEMORY, Cost(0 if is_free else 1), each.detail.element)
        if name == "mma":
            return Price(Unit.TENSOR, Cost(1), each.detail, isa.MMA_FLOPS // WARP_SIZE)
        if name in ("component", "bitcast"):
            return Price(Unit.INTEGER, Cost(0, 0), each.result.type)
        if name == "shfl":
            return Price(Unit.MEMORY, Cost(max(self.width(each.result), 1)), each.result.type)
        if name == "enter":
            return Price(Unit.CONTROL, Cost(each.detail))
        if name == "turns":
            return Price(Unit.INTEGER, isa.COUNTING_TURNS)
        if name == "sreg":
            return Price(Unit.INTEGER, Cost(1, 4), Scalar.INT32)
        if name in isa.OTHERS and name != "cvt":
            return Price(Unit.INTEGER, Cost(1, 3)) if name in ("vote", "activemask") else Price(Unit.CONTROL, Cost(1))
        kind = code.kind_of(each)
        if name == "cvt":
            kinds = (kind, each.result.type)
            if self._like_nvidia and set(kinds) == {Scalar.INT32, Scalar.UINT32}:
                return Price(Unit.INTEGER, Cost(0, 0), each.result.type)
            is_slow = Scalar.FLOAT64 in kinds or (
                not kinds[1].is_float if kind.is_float else kinds[1].is_float and not self._is_small(each.operands[0])
            )
            return Price(Unit.INTEGER, isa.CONVERSION.wide if is_slow else isa.CONVERSION.narrow, each.result.type)
        row = isa.row_of(name, kind)
        if kind.is_float:
            is_double = kind is Scalar.FLOAT64
            unit = Unit.INTEGER if name in ("mov", "select") else Unit.DOUBLE if is_double else Unit.FLOAT
            return Price(
                unit, row.wide if is_double else row.narrow, kind, row.flops, has_branches=name in isa.WITH_BRANCHES
            )
        return self._price_on_integers(each, kind, row)

    def _price_on_integers(self, each: Any, kind: Scalar, row: isa.Row) -> Price:
        name, small = each.operation, [self._is_small(operand) for operand in each.operands]
        fits = not each.result or self.width(each.result) < 2
        is_narrow = kind.size < 8 or (fits and (name in (*_KEEP_LOW_BITS, "wrap", "mov") or all(small)))
        if each.detail == _DIVISION and each.operands[0].type.is_signed:
            return Price(Unit.INTEGER, isa.FLOORED_SHIFT, kind)
        if each.result in self._second_results:  # It is a product and a difference.
            name, row = "mad", isa.ON_INTEGERS["mad"]
        if name in ("mul", "mad") and all(small[:2]) and not is_narrow:
            return Price(Unit.INTEGER, isa.WIDENING_PRODUCT, kind)
        if name in ("mul", "mad") and (code.constant(each.operands[1]) or 0).bit_count() == 1 and not is_narrow:
            return Price(Unit.INTEGER, isa.SCALING, kind)
        if name in isa.BY_CONSTANT and code.constant(each.operands[1]) is not None:
            row = isa.BY_CONSTANT[name]
        shown = (Scalar.INT32 if kind.is_signed else Scalar.UINT32) if is_narrow and kind.size == 8 else kind
        may_be_long = name in ("floordiv", "mod", "quot", "rem") and row is isa.ON_INTEGERS[name] and not is_narrow
        return Price(
            Unit.INTEGER,
            row.narrow if is_narrow else row.wide,
            shown,
            may_be_long=may_be_long,
            has_branches=may_be_long,
        )
