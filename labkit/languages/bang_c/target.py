"""BANG C's qualifiers, built-in variables and intrinsics, as the IR of `labkit.mlu.operations`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from labkit.compiler import ir, values
from labkit.compiler.builder import Builder
from labkit.compiler.c import library
from labkit.compiler.c.operators import Operators, constant
from labkit.compiler.c.target import STACK, BuiltinCall, Target
from labkit.compiler.c.tree import CType, Node
from labkit.compiler.expressions import suggestion
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Value, integer
from labkit.errors import KernelError
from labkit.languages.bang_c.headers import INTRINSIC_NAMES, MATHS, TYPED_FILLS
from labkit.mlu.device import VECTOR_BYTES
from labkit.mlu.intrinsics import INTRINSICS, SPECIALS, Either, Element, Space
from labkit.mlu.operations import ANY_INDEX, Declaration, MluDialect, call_intrinsic

_BARRIER = re.compile(r"barrier\.sync\.local\s+(%?\d{1,9})\s*,\s*(%?\d{1,9})")
_SCALAR_FUNCTIONS = {"abs": ("abs", 1), "min": ("min", 2), "max": ("max", 2)}
_SCALAR_FUNCTIONS |= {name + suffix: row for name, row in MATHS.items() for suffix in ("", "f")}
_MICROSECONDS = 1_000_000


class BangTarget(Target):
    access = ANY_INDEX
    most_picked = 8

    def __init__(self, builder: Builder) -> None:
        if not isinstance(builder.dialect, MluDialect):
            raise builder.error("A BANG C function runs only on the card: call it from a kernel.")
        super().__init__(builder)

    def space_of(self, declaration: Node) -> str | None:
        variable = declaration.detail
        if "ldram" in variable.marks or ("device" in variable.marks and not variable.constant):
            raise self.builder.error(
                f"{variable.name} is a variable in DRAM, which is not supported. Pass an array to the kernel."
            )
        return next((mark for mark in variable.marks if mark in ("nram", "wram", "sram")), None)

    def allocate(self, name: str, space: str, element: Scalar, count: int) -> ir.Operand:
        memory = Space.NRAM if space == STACK else Space[space.upper()]
        if not 0 < count < 2**48:
            detail = f"{name} has {count:,} elements, but a buffer needs at least 1 and must fit in {memory.name}."
            raise KernelError("capacity", detail, self.builder.location)
        declaration = Declaration(name, memory, element, count * element.size, on_stack=space == STACK)
        return self.builder.compute("buffer", Array(element), [], declaration, pure=False)

    def special(self, name: str) -> ir.Operand | None:
        return self.builder.compute("special", Scalar.INT32, [], name) if name in SPECIALS else None

    def assembly(self, text: str, operands: Sequence[Value]) -> None:
        for statement in filter(None, map(str.strip, re.sub(r"\\[nt]", " ", text).split(";"))):
            barrier = _BARRIER.fullmatch(statement)
            given = {f"%{number}": operand for number, operand in enumerate(operands)}
            if statement == "sync":
                self._intrinsic("sync", [])
            elif barrier and all(word.isdigit() or word in given for word in barrier.groups()):
                self._intrinsic(
                    "barrier", [given[word] if word in given else integer(int(word)) for word in barrier.groups()]
                )
            else:
                raise self.builder.error(
                    'The only inline assembly that is supported is "sync;" and "barrier.sync.local number, cores;".'
                )

    def clear(self, pointer: Any, count: int) -> int:
        """With the vector unit, if the pointer is the start of a buffer in NRAM."""
        made = (each.detail for each in self.builder.blocks[0].instructions if each.result is pointer)
        declaration = next(made, None)
        if not isinstance(declaration, Declaration) or declaration.space != Space.NRAM or declaration.on_stack:
            return 0
        whole = count - count % (VECTOR_BYTES // pointer.type.element.size)
        self._intrinsic("write_zero", [pointer, integer(whole)])
        return whole

    def enumerator(self, value: ir.Operand, of: CType) -> ir.Operand:
        """``bang.NRAM`` becomes the enum's own NRAM, if it has one, and so on."""
        if not {"NRAM", "GDRAM"} <= set(of.enumerators):
            return value
        choices = [integer(of.enumerators.get(space.name, -1)) for space in Space]
        if isinstance(value, ir.Constant) and 0 <= value.value < len(choices):
            return choices[int(value.value)]
        return self.builder.compute("pick", Scalar.INT64, [value, *choices], pure=False)

    def call(self, call: BuiltinCall) -> Value:
        name, operators = call.name, call.storage.operators
        if name == "gettimeofday":
            return self._time_of_day(call)
        if name in ("printf", "__bang_printf"):
            return library.printf(call)
        arguments = [call.storage.at_run_time(each) for each in call.arguments]
        if name == "__labkit_assert":
            return self.builder.perform("assert", arguments[:1], arguments[1][:500])
        labels = list(call.labels)
        if name == "__bang_square" and len(arguments) == 3:
            return self._intrinsic("mul", [*arguments[:2], *arguments[1:]], [*labels[:2], *labels[1:]])
        if name in INTRINSIC_NAMES:
            if name in TYPED_FILLS and arguments and values.is_array(arguments[0]):
                arguments[0] = operators.view(arguments[0], TYPED_FILLS[name])
            return self._intrinsic(
                INTRINSIC_NAMES[name], _as_declared(operators, INTRINSIC_NAMES[name], arguments), labels
            )
        if name in ("__bang_lock", "__bang_unlock"):
            return None
        if name.startswith("__"):
            detail = f"{name} is not defined here, and is not an intrinsic that labkit simulates."
            raise self.builder.error(detail + suggestion(name, INTRINSIC_NAMES))
        if not arguments or not all(map(values.is_scalar, arguments)):
            return NotImplemented
        if name in ("isnan", "isinf") and len(arguments) == 1:
            return library.CLASSIFIERS[name](operators, arguments[0])
        operation, count = _SCALAR_FUNCTIONS.get(name, ("", 0))
        if len(arguments) != count or call.result.kind != "number":
            return NotImplemented
        if operation == "round":
            return library.rounded_away(operators, operators.cast(arguments[0], call.result.scalar))
        return operators.apply(operation, call.result.scalar, *arguments)

    def _intrinsic(self, name: str, arguments: list[Value], labels: list[str | None] | None = None) -> Value:
        self.builder.argument_names = labels or []
        return call_intrinsic(name, self.builder, *arguments)

    def _time_of_day(self, call: BuiltinCall) -> Value:
        """The simulated time since the launch began."""
        storage, now = call.storage, self.builder.compute("clock", Scalar.INT64, [])
        parts = (self.builder.compute(name, Scalar.INT64, [now, integer(_MICROSECONDS)]) for name in ("quot", "rem"))
        storage.store(storage.follow(call.arguments[0], integer(0), call.types[0].item), tuple(parts))
        return constant(Scalar.INT32, 0)


def _as_declared(operators: Operators, intrinsic: str, arguments: list[Value]) -> list[Value]:
    """The real intrinsics take their counts and positions as ``int``, to which C converts a float or an unsigned."""
    data = [
        at for at, parameter in enumerate(INTRINSICS[intrinsic].parameters) if isinstance(parameter, Element | Either)
    ]
    return [
        operators.cast(value, Scalar.INT32)
        if at not in data and values.is_scalar(value) and (value.type.is_float or value.type is Scalar.UINT32)
        else value
        for at, value in enumerate(arguments)
    ]
