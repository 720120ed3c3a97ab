"""OpenCL's address spaces, work-items, barriers and atomics, as the IR of `labkit.simt.operations`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from labkit.compiler import ir
from labkit.compiler.builder import Builder
from labkit.compiler.c import library
from labkit.compiler.c.operators import Operators, constant
from labkit.compiler.c.places import Memory
from labkit.compiler.c.target import CONSTANT, STACK, BuiltinCall
from labkit.compiler.c.tree import Node
from labkit.compiler.types import Scalar
from labkit.compiler.values import Value, integer
from labkit.languages.gpu_c import SHARED, GpuTarget
from labkit.languages.opencl_c import numbers
from labkit.simt.operations import Access

_SPECIALS = {
    "get_local_id": "threadIdx",
    "get_group_id": "blockIdx",
    "get_local_size": "blockDim",
    "get_num_groups": "gridDim",
}
_WORK_ITEM_FUNCTIONS = (*_SPECIALS, "get_global_id", "get_global_size", "get_global_offset")
_ATOMICS = {name: name for name in ("add", "sub", "and", "or", "xor", "min", "max")}
_ATOMICS |= {"inc": "add", "dec": "sub", "xchg": "exch", "cmpxchg": "cas"}


@dataclass(frozen=True)
class Range:
    """What a kernel is compiled for of its launch."""

    dimensions: int = 1
    offset: tuple[int, ...] = (0, 0, 0)


class OpenClTarget(GpuTarget):
    masks_shifts = True

    def __init__(self, builder: Builder, launched: Range | None = None) -> None:
        super().__init__(builder)
        self._range = launched or Range()

    def space_of(self, declaration: Node) -> str | None:
        return {"local": SHARED, "constant": CONSTANT}.get(declaration.type.space)

    def call(self, call: BuiltinCall) -> Value:
        name = call.name
        if name in _WORK_ITEM_FUNCTIONS:
            return self._along_an_axis(call.storage.operators, name, call.arguments[0])
        if name == "get_work_dim":
            return constant(Scalar.UINT32, self._range.dimensions)
        if name == "barrier":
            flags = getattr(call.arguments[0], "value", None)
            return self.builder.perform("barrier", [], {1: SHARED, 2: "global"}.get(flags))  # type: ignore[arg-type]
        if name.endswith("mem_fence"):
            return self.builder.perform("fence", [])
        if name == "prefetch":
            return None
        if name == "printf":
            return library.printf(call)
        if (atomic := re.fullmatch(r"atom(?:ic)?_(\w+)", name)) and atomic[1] in _ATOMICS:
            return self._atomic(call, _ATOMICS[atomic[1]])
        if access := re.fullmatch(r"v(load|store)(?:_half)?(\d*)(?:_rte)?", name):
            return self._vector_access(call, access[1] == "store", int(access[2] or 1))
        if name.startswith("as_") and len(call.arguments) == 1:
            return self._reinterpret(call)
        if name in numbers.WITH_A_SECOND_RESULT:
            first, second = (
                numbers.by_lane(call, each, call.arguments[:1]) for each in numbers.WITH_A_SECOND_RESULT[name]
            )
            call.storage.store(call.storage.follow(call.arguments[1], integer(0), call.types[1].item), second)
            return first
        is_numeric = all(each.kind in ("number", "vector") for each in (*call.types, call.result))
        return numbers.lower(call) if is_numeric and call.arguments else NotImplemented

    def _along_an_axis(self, operators: Operators, name: str, axis: Any) -> ir.Operand:
        result: ir.Operand = constant(Scalar.UINT64, name.endswith(("size", "groups")))
        for number in range(3):
            is_this = operators.apply("eq", Scalar.UINT32, axis, integer(number))
            if is_this != constant(Scalar.BOOL, False):
                value = operators.cast(self._work_item(operators, name, number), Scalar.UINT64)
                result = operators.select(is_this, value, result)
        return result

    def _work_item(self, operators: Operators, name: str, axis: int) -> ir.Operand:
        if name in _SPECIALS:
            return self.builder.compute("special", Scalar.INT32, [], f"{_SPECIALS[name]}.{'xyz'[axis]}")
        offset = integer(self._range.offset[axis])
        if name == "get_global_offset":
            return offset
        group = self._work_item(operators, "get_num_groups" if name == "get_global_size" else "get_group_id", axis)
        total = operators.apply("mul", Scalar.INT64, group, self._work_item(operators, "get_local_size", axis))
        if name == "get_global_size":
            return total
        total = operators.apply("add", Scalar.INT64, total, self._work_item(operators, "get_local_id", axis))
        return operators.apply("add", Scalar.INT64, total, offset)

    def _atomic(self, call: BuiltinCall, name: str) -> ir.Operand:
        kind, (pointer, *operands) = call.result.scalar, map(call.storage.at_run_time, call.arguments)
        arguments = [pointer, integer(0), *(operands or [constant(kind, 1)])]
        return self.builder.compute("atomic", kind, arguments, Access(pointer=True, atomic=name), pure=False)

    def _vector_access(self, call: BuiltinCall, stores: bool, width: int) -> Value:
        storage, operators, item = call.storage, call.storage.operators, call.types[-1].item
        *stored, index, pointer = call.arguments
        first = operators.apply("mul", Scalar.INT64, index, integer(width))
        places = [
            storage.follow(pointer, operators.apply("add", Scalar.INT64, first, integer(lane)), item)
            for lane in range(width)
        ]
        if stores:
            for place, lane in zip(places, numbers.lanes_of(stored[0]), strict=True):
                storage.store(place, operators.cast(lane, item.scalar))
            return None
        lanes = tuple(operators.cast(storage.load(place), call.result.element) for place in places)
        return lanes if width > 1 else lanes[0]

    def _reinterpret(self, call: BuiltinCall) -> Value:
        """Unless only the signs differ, the bits go through private memory."""
        storage, source, result = call.storage, call.types[0], call.result
        kinds = source.element, result.element
        if source.count == result.count and kinds[0].is_float == kinds[1].is_float:
            return storage.operators.convert(call.arguments[0], source, result)
        scratch = self.allocate(call.name, STACK, source.element, source.size // source.element.size)
        if source.count == 3:
            storage.zero(Memory(source, scratch, integer(0)))
        storage.store(Memory(source, scratch, integer(0)), call.arguments[0])
        return storage.load(Memory(result, storage.operators.view(scratch, result.element), integer(0)))
