"""The operations that CUDA's headers name, and CUDA's kinds of variable, as the IR of `labkit.simt.operations`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labkit.compiler import ir, values
from labkit.compiler.arithmetic import OPERATIONS
from labkit.compiler.builder import Builder
from labkit.compiler.c import library
from labkit.compiler.c.operators import Operators
from labkit.compiler.c.places import Memory, Place, Storage
from labkit.compiler.c.target import CONSTANT, BuiltinCall
from labkit.compiler.c.tree import CType, Node
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Value, integer
from labkit.languages.gpu_c import SHARED, GpuTarget
from labkit.simt.isa import FUNCTIONS
from labkit.simt.operations import ATOMICS, Access, Declaration, GpuDialect

_WIDEST_ACCESS = 16
_FLOATS = {Scalar.FLOAT16, Scalar.FLOAT32, Scalar.FLOAT64}
_WORDS = {Scalar.INT32, Scalar.UINT32, Scalar.INT64, Scalar.UINT64}
_NUMBERS, _NOTHING = set(Scalar), {None}
_OPERANDS = {"b": Scalar.BOOL, "u": Scalar.UINT32, "i": Scalar.INT64}

_OPERATIONS: dict[str, tuple[str, set[Any]]] = {
    **{name: ("r" * row.operands, _FLOATS) for name, row in FUNCTIONS.items()},
    **dict.fromkeys(("popc", "clz", "ffs", "brev"), ("r", _WORDS)),
    **dict.fromkeys(("min", "max"), ("rr", _WORDS | _FLOATS)),
    "abs": ("r", _WORDS | _FLOATS),
    "round": ("r", _FLOATS),
    "fma": ("rrr", _FLOATS),
    "select": ("brr", _NUMBERS),
    "bits": ("n", _NUMBERS),
    "laneid": ("", {Scalar.INT32}),
    "activemask": ("", {Scalar.UINT32}),
    **dict.fromkeys(("barrier grid", "fence", "commit"), ("", _NOTHING)),
    **dict.fromkeys(("barrier count", "barrier and", "barrier or"), ("b", {Scalar.INT32})),
    "syncwarp": ("u", _NOTHING),
    **{f"shuffle {how}": ("uri", _NUMBERS) for how in ("index", "up", "down", "xor")},
    **{f"vote {how}": ("ub", {Scalar.BOOL}) for how in ("all", "any", "eq")},
    "vote ballot": ("ub", {Scalar.INT32}),
    **{f"atomic {how}": ("prr" if how == "cas" else "pr", _WORDS) for how in ATOMICS},
    "atomic add": ("pr", _WORDS | _FLOATS),
    "copy_async": ("ppi", _NOTHING),
    "wait_copies": ("i", _NOTHING),
    "load_matrix": ("pii", {Scalar.FLOAT16, Scalar.UINT16}),
    "mma": ("n" * 12 + "r" * 4, {Scalar.FLOAT16, Scalar.FLOAT32}),
}
"""The operands of each, and the types that its result may have. Any code can name an operation, so both are checked.

r is a number of the result's type, n any number, p a pointer, and `_OPERANDS` has the rest.
"""
_RESULTS = {"load_matrix": 8, "mma": 4}
"""These give a struct that holds an array of so many numbers."""


def space_of_variable(declaration: Node) -> str | None:
    """Where a global or static variable lives: "global", `CONSTANT`, `SHARED`, or None for a plain constant."""
    variable = declaration.detail
    if SHARED in variable.marks:
        return SHARED
    if declaration.is_library or not variable.defined or (variable.constant and not variable.marks):
        return None
    return CONSTANT if "constant" in variable.marks else "global"


class CudaTarget(GpuTarget):
    casts_bits = True

    def __init__(self, builder: Builder, variables: Mapping[Node, np.ndarray | ir.Operand] | None = None) -> None:
        """``variables`` has the contents of each in constant memory, and the pointer to each in global memory."""
        if not isinstance(builder.dialect, GpuDialect):
            raise builder.error("A CUDA function runs only on the GPU: call it from a kernel.")
        super().__init__(builder)
        self._variables = variables or {}

    def space_of(self, declaration: Node) -> str | None:
        return SHARED if SHARED in declaration.detail.marks else None

    def element_of(self, kind: CType) -> Scalar:
        return kind.only_scalar or kind.element

    def variable(self, declaration: Node, storage: Storage) -> Place | None:
        kind, name, space = declaration.type, declaration.detail.name, space_of_variable(declaration)
        if space == SHARED and kind.holds("pointer"):
            raise self.builder.error(f"{name} holds a pointer, which cannot be kept in memory. Store an offset.")
        if space is None or (space == SHARED and declaration.detail.defined):
            return None
        if space == SHARED:
            element = self.element_of(kind)
            pointer: Any = self.builder.compute("buffer", Array(element), [], Declaration(name, SHARED, element, None))
        elif (pointer := self._variables.get(declaration)) is None:
            raise self.builder.error(f"{name} is a variable on the device, so only a kernel in CUDA C++ can use it.")
        elif isinstance(pointer, np.ndarray):
            pointer = self.table(name, pointer)
        return Memory(kind, storage.operators.view(pointer, kind.element), integer(0))

    def special(self, name: str) -> Value:
        if name not in ("threadIdx", "blockIdx", "blockDim", "gridDim"):
            return None
        axes = (self.builder.compute("special", Scalar.INT32, [], f"{name}.{axis}") for axis in "xyz")
        return tuple(self.builder.compute("cast", Scalar.UINT32, [each]) for each in axes)

    def access_to(self, place: Memory) -> Access:
        alignment, offset = place.whole or (0, 0)
        alignment = min(alignment, _WIDEST_ACCESS) if alignment > place.type.size else 0
        within = offset % alignment if alignment else 0
        return Access(pointer=True, volatile=place.type.is_volatile, align=alignment, within=within)

    def cast_bits(self, number: Any, kind: Scalar) -> ir.Operand:
        if number.type is kind:
            return number
        if isinstance(number, ir.Constant):
            bits = np.array(number.value, number.type.dtype).view(kind.dtype)
            if bits == bits:  # A constant would lose the payload of a NaN.
                return ir.Constant(kind, bits.item())
        return self.builder.compute("bitcast" if number.type.is_float or kind.is_float else "cast", kind, [number])

    def assembly(self, text: str, operands: Sequence[Value]) -> None:
        if text.strip() or operands:
            raise self.builder.error("Inline PTX is not supported. Use CUDA's own function for the instruction.")

    def call(self, call: BuiltinCall) -> Value:
        if call.name == "printf" and call.arguments:
            return library.printf(call)
        if call.name == "__syncthreads":
            return self.builder.perform("barrier", [])
        if call.name == "__builtin_is_constant_evaluated":
            return ir.Constant(Scalar.BOOL, False)
        if call.name != "__labkit" or not call.arguments or not isinstance(name := call.arguments[0], str):
            return NotImplemented
        given = [call.storage.at_run_time(each) for each in call.arguments[1:]]
        if name == "assert" and len(given) == 2 and isinstance(given[0], str) and values.is_scalar(given[1]):
            return self.builder.perform("assert", [call.storage.operators.truth(given[1])], given[0][:500])
        kind = call.result.only_scalar
        letters, results = _OPERATIONS.get(name, ("", set()))
        is_shaped = call.result.leaves == _RESULTS.get(name, 1) and call.result.is_aggregate == (name in _RESULTS)
        is_typed = kind in results and (kind is None) == (call.result.kind == "void") and is_shaped
        tests = (values.is_array if letter == "p" else values.is_scalar for letter in letters)
        if not is_typed or len(given) != len(letters) or not all(map(lambda test, x: test(x), tests, given)):
            raise self.builder.error(f"The GPU has no operation {name[:50]} for these types.")
        operators, wanted = call.storage.operators, _OPERANDS | ({"r": kind} if kind else {})
        operands = [
            operators.cast(each, wanted[letter]) if letter in wanted else each
            for letter, each in zip(letters, given, strict=True)
        ]
        return self._operation(operators, name, kind, operands)

    def _operation(self, operators: Operators, full_name: str, kind: Any, operands: list[Any]) -> Value:
        builder, (name, _, how) = self.builder, full_name.partition(" ")
        if name in OPERATIONS:
            return operators.apply(name, kind, *operands)
        if method := getattr(self, f"_{name}", None):
            return method(operators, how, kind, *operands)
        if kind is None:
            return builder.perform(name, operands, how or None)
        return builder.compute(
            name, kind, operands, how or None, pure=not re.match("barrier|shuffle|vote|active", name)
        )

    def _round(self, operators: Operators, how: str, kind: Scalar, x: ir.Operand) -> Value:
        return library.rounded_away(operators, x)

    def _select(self, operators: Operators, how: str, kind: Scalar, *operands: ir.Operand) -> Value:
        return operators.select(*operands)

    def _bits(self, operators: Operators, how: str, kind: Scalar, x: Any) -> Value:
        if x.type.size != kind.size:
            raise self.builder.error("Only a type of the same size can hold a number's bits.")
        return self.cast_bits(x, kind)

    def _laneid(self, operators: Operators, how: str, kind: Scalar) -> Value:
        return self.builder.compute("special", kind, [], "laneid")

    def _atomic(self, operators: Operators, how: str, kind: Scalar, pointer: Any, *numbers: ir.Operand) -> Value:
        operands = [operators.view(pointer, kind), integer(0), *numbers]
        return self.builder.compute("atomic", kind, operands, Access(pointer=True, atomic=how), pure=False)

    def _copy_async(self, operators: Operators, how: str, kind: None, target: Any, source: Any, size: Any) -> Value:
        if not isinstance(size, ir.Constant) or size.value not in (4, 8, 16):
            raise self.builder.error("An asynchronous copy's size must be the constant 4, 8 or 16.")
        return self.builder.perform("copy_async", [target, source], size.value)

    def _load_matrix(self, operators: Operators, how: str, kind: Scalar, pointer: Any, *strides: Any) -> Value:
        if integer(1) not in strides:
            raise self.builder.error("The rows or the columns of a tile must be next to each other.")
        return self._components("load_matrix", kind, [operators.view(pointer, kind), *strides])

    def _mma(self, operators: Operators, how: str, kind: Scalar, *operands: Any) -> Value:
        factor = Scalar.FLOAT16 if operands[0].type is Scalar.FLOAT16 else Scalar.FLOAT32
        return self._components(
            "mma", kind, [*(operators.cast(each, factor) for each in operands[:12]), *operands[12:]]
        )

    def _components(self, name: str, kind: Scalar, operands: list[Any]) -> Value:
        results = self.builder.compute(name, Scalar.INT32, operands, pure=False)
        return (tuple(self.builder.compute("component", kind, [results], at) for at in range(_RESULTS[name])),)
