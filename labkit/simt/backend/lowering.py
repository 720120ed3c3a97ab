"""From the shared IR to instructions on numbers. An array becomes an address, a size, a shape and strides."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit.compiler import ir, passes
from labkit.compiler.types import Array, Scalar
from labkit.errors import CompileError
from labkit.simt.backend import code, flow
from labkit.simt.backend.code import Bound, Memory, whole
from labkit.simt.operations import Cut, Declaration

DYNAMIC_BYTES = "dynamic shared bytes"
LARGEST_MULTIPLIED_POWER = 16


@dataclass(frozen=True)
class Descriptor:
    """Where an array's elements are."""

    address: Any
    size: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]

    def parts(self) -> tuple[Any, ...]:
        return (self.address, self.size, *self.shape, *self.strides)

    @classmethod
    def of(cls, parts: Sequence[Any]) -> Descriptor:
        ndim = len(parts) // 2 - 1
        return cls(parts[0], parts[1], tuple(parts[2 : 2 + ndim]), tuple(parts[2 + ndim :]))


def part_names(array: str, ndim: int) -> list[str]:
    """The names of the values that a launch passes for one array."""
    return [
        array,
        f"{array}.size",
        *(f"{array}.{part}[{axis}]" for part in ("shape", "strides") for axis in range(ndim)),
    ]


def lower(
    source: ir.Function, contiguous: Sequence[bool], restricted: Collection[str]
) -> tuple[ir.Function, list[Declaration]]:
    """Also gives the buffers: first the array arguments, whose space is "global", then what the kernel declares."""
    lowering = _Lowering(source, contiguous, restricted)
    return lowering.run(), lowering.buffers


class _Lowering:
    """A method ``_load`` lowers ``load``."""

    def __init__(self, source: ir.Function, contiguous: Sequence[bool], restricted: Collection[str]) -> None:
        self.source, self.restricted = source, restricted
        self.buffers: list[Declaration] = []
        self.parameters: dict[str, ir.Register] = {}
        self.values: dict[Any, Any] = {}
        self.origins: dict[Any, frozenset[int]] = {}
        self.wholes: dict[Any, int] = {}
        """The arrays that are a whole buffer, each with its number."""
        self.emitted: list[ir.Instruction] = []
        self.location = source.location
        for (name, register), is_contiguous in zip(source.parameters.items(), contiguous, strict=True):
            if not isinstance(kind := register.type, Array):
                self.parameters[name] = register
                continue
            array = Descriptor.of([self.uniform(part) for part in part_names(name, kind.ndim)])
            if is_contiguous and kind.ndim:
                array = replace(array, strides=(*array.strides[:-1], whole(kind.element.size)))
            self.values[register], self.origins[register] = array, frozenset([len(self.buffers)])
            self.buffers.append(Declaration(name, "global", kind.element, None))
            source.variables[register] = (name,)

    def run(self) -> ir.Function:
        source = self.source
        flow.put_in_order(source)
        self._find_origins()
        for block in source.blocks:
            for each in block.parameters:
                if isinstance(each.type, Array):
                    parts = [code.register(Scalar.INT64) for _ in range(2 + 2 * each.type.ndim)]
                    self.values[each] = Descriptor.of(parts)
            block.parameters = list(self.flattened(block.parameters))
        for block in source.blocks:
            self._lower_block(block)
        function = replace(source, parameters=self.parameters)
        flow.put_in_order(function)
        passes.remove_dead_code(function)
        return function

    def _lower_block(self, block: ir.Block) -> None:
        self.emitted = []
        for instruction in block.instructions:
            self.location = instruction.location
            if instruction.operation == "leave":
                block.terminator = ir.Return((code.TRUE,), instruction.location)
                break
            method = getattr(self, f"_{instruction.operation}", self._arithmetic)
            result = method(instruction, *map(self.value, instruction.operands))
            if instruction.result:
                self.values[instruction.result] = result
                code.share_names(self.source, instruction.result, result)
        block.instructions = self.emitted
        if isinstance(block.terminator, ir.Jump):
            block.terminator.operands = tuple(self.flattened(block.terminator.operands))
        else:
            code.rewrite(block.terminator, self.value)

    def _find_origins(self) -> None:
        for instruction in self.source.instructions():
            if instruction.operation == "buffer":
                self.origins[instruction.result] = frozenset([self._number(instruction)])
        self.wholes = {array: min(numbers) for array, numbers in self.origins.items()}
        feeds = {each: sources for each, sources in passes.sources(self.source).items() if isinstance(each.type, Array)}
        changed = True
        while changed:
            changed = False
            for array, sources in feeds.items():
                known = self.origins.get(array, frozenset())
                self.origins[array] = known.union(*(self.origins.get(each, ()) for each in sources))
                changed |= self.origins[array] != known

    def _number(self, instruction: Any) -> int:
        new = instruction.detail
        for number, old in enumerate(self.buffers):
            if (old.space, old.shape) == (new.space, new.shape) == ("shared", None):
                return number
            if new.site is not None and (old.site, old.element, old.shape) == (new.site, new.element, new.shape):
                return number
            if old.space == new.space == "constant" and old.element is new.element:  # noqa: SIM102
                if np.array_equal(old.contents, new.contents):  # type: ignore[arg-type]
                    return number
        name = self.source.variables.get(instruction.result, (new.name,))[0]
        self.buffers.append(replace(new, name=name, location=instruction.location))
        return len(self.buffers) - 1

    def uniform(self, name: str, kind: Scalar = Scalar.INT64) -> ir.Register:
        return self.parameters.setdefault(name, code.register(kind))

    def value(self, operand: Any) -> Any:
        if not isinstance(operand, ir.Unset):
            return self.values.get(operand, operand) if isinstance(operand, ir.Register) else operand
        kind = operand.type
        return Descriptor.of([whole(0)] * (2 + 2 * kind.ndim)) if isinstance(kind, Array) else ir.Constant(kind, 0)

    def flattened(self, operands: Sequence[Any]) -> Iterator[Any]:
        for value in map(self.value, operands):
            yield from value.parts() if isinstance(value, Descriptor) else (value,)

    def compute(self, operation: str, *operands: Any, kind: Any = Scalar.INT64, detail: object = None) -> Any:
        if operation in code.COMPARISONS and detail is None:
            kind, detail = Scalar.BOOL, Scalar.INT64
        self.emitted.append(code.pure(operation, kind, operands, self.location, detail))
        return self.emitted[-1].result

    def perform(self, operation: str, operands: Sequence[Any], detail: object, like: Any = None) -> Any:
        result = like.result and code.register(like.result.type) if like else None
        self.emitted.append(ir.Instruction(operation, result, tuple(operands), self.location, detail))
        return result

    def _arithmetic(self, instruction: Any, *operands: Any) -> Any:
        name = instruction.operation
        if name in code.COMPARISONS or name == "in_range":
            return self.compute(name, *operands, kind=Scalar.BOOL, detail=instruction.operands[0].type)
        last = code.constant(operands[-1]) if operands else None
        if instruction.pure or (name in ("floordiv", "mod", "quot", "rem", "shl", "shr") and (last or 0) > 0):
            return self.compute(name, *operands, kind=instruction.result.type, detail=instruction.detail)
        renamed = {"barrier": "bar", "shuffle": "shfl"}.get(name, name)
        return self.perform(renamed, operands, instruction.detail, instruction)

    def _print(self, instruction: Any, *numbers: Any) -> None:
        self.perform("print", numbers, (instruction.detail, [each.type for each in instruction.operands]))

    def _pow(self, instruction: Any, base: Any, exponent: Any) -> Any:
        times = code.constant(exponent)
        if times not in range(1, LARGEST_MULTIPLIED_POWER + 1):
            return self._arithmetic(instruction, base, exponent)
        result, kind = None, instruction.result.type
        for bit in reversed(f"{int(times):b}"):
            if bit == "1":
                result = base if result is None else self.compute("mul", result, base, kind=kind)
            base = self.compute("mul", base, base, kind=kind)
        return result

    def _cast(self, instruction: Any, number: Any) -> Any:
        source, target = instruction.operands[0].type, instruction.result.type
        if target is Scalar.BOOL:
            return self.compute("ne", number, ir.Constant(source, 0), kind=target, detail=source)
        if source.dtype.kind in "iu" and not target.is_float and np.can_cast(source.dtype, target.dtype):
            return number
        if source is Scalar.FLOAT16 and not target.is_float:  # Alone among the floats, Numba rounds a half.
            number = self.compute("rint", number, kind=source)
        return self.compute("cvt", number, kind=target, detail=source)

    def _special(self, instruction: Any) -> Any:
        if "Dim" in instruction.detail:
            return self.uniform(instruction.detail, Scalar.INT32)
        return self.compute("sreg", kind=Scalar.INT32, detail=instruction.detail)

    def _pick(self, instruction: Any, index: Any, *items: Any) -> Any:
        position = self._position(index, whole(len(items)), Bound("the tuple", None, wraps=True))
        chosen = items[0]
        for number, item in enumerate(items[1:], 1):
            matches = self.compute("eq", position, whole(number))
            if isinstance(item, Descriptor):
                pairs = zip(item.parts(), chosen.parts(), strict=True)
                chosen = Descriptor.of([self.compute("select", matches, *pair) for pair in pairs])
            else:
                chosen = self.compute("select", matches, item, chosen, kind=instruction.result.type)
        return chosen

    def _buffer(self, instruction: Any) -> Descriptor:
        declaration, (number,) = instruction.detail, self.origins[instruction.result]
        address, itemsize = whole(code.buffer_address(number)), declaration.element.size
        if (shape := declaration.shape) is None:
            length = self.compute("shr", self.uniform(DYNAMIC_BYTES, Scalar.INT32), whole(itemsize.bit_length() - 1))
            return Descriptor(address, length, (length,), (whole(itemsize),))
        strides = tuple(whole(itemsize * math.prod(shape[axis + 1 :])) for axis in range(len(shape)))
        return Descriptor(address, whole(math.prod(shape)), tuple(map(whole, shape)), strides)

    def _null(self, instruction: Any) -> Descriptor:
        return Descriptor(whole(0), whole(0), (whole(0),), (whole(instruction.result.type.element.size),))

    def _address(self, instruction: Any, array: Descriptor) -> Any:
        return array.address

    def _dimension(self, instruction: Any, array: Descriptor) -> Any:
        return array.shape[instruction.detail]

    def _stride(self, instruction: Any, array: Descriptor) -> Any:
        return array.strides[instruction.detail]

    def _size(self, instruction: Any, array: Descriptor) -> Any:
        return array.size

    def _offset(self, instruction: Any, array: Descriptor, count: Any) -> Descriptor:
        length = self.compute("sub", array.size, count)
        return Descriptor(self.compute("mad", count, array.strides[0], array.address), length, (length,), array.strides)

    def _view(self, instruction: Any, array: Descriptor) -> Descriptor:
        itemsize = instruction.result.type.element.size
        nbytes = self.compute("mul", array.size, array.strides[0])
        length = self.compute("shr", nbytes, whole(itemsize.bit_length() - 1))
        return Descriptor(array.address, length, (length,), (whole(itemsize),))

    def _position(self, index: Any, length: Any, bound: Bound) -> Any:
        self.perform("check", [index, length], bound)
        return self.compute("wrap", index, length) if bound.wraps else index

    def _bound(self, instruction: Any, axis: int, index: Any) -> Bound:
        array = instruction.operands[0]
        sources = " or ".join(self.buffers[number].name for number in sorted(self.origins.get(array, ())))
        name = self.source.variables.get(array, (f"this part of {sources}",))[0]
        buffer = self.wholes.get(array) if array.type.ndim == 1 else None
        return Bound(name, axis if array.type.ndim > 1 else None, index.type is not Scalar.UINT64, buffer)

    def _access(self, operation: str, instruction: Any, array: Descriptor, rest: Sequence[Any]) -> Any:
        address, ndim = array.address, len(array.shape)
        for axis, index in enumerate(rest[:ndim]):
            if not instruction.detail.pointer:
                index = self._position(index, array.shape[axis], self._bound(instruction, axis, index))
            address = self.compute("mad", index, array.strides[axis], address)
        access, memory = instruction.detail, self._memory(instruction.operands[0])
        memory = replace(
            memory, atomic=access.atomic, volatile=access.volatile, align=access.align, within=access.within
        )
        return self.perform(operation, [address, whole(0), *rest[ndim:]], memory, instruction)

    def _memory(self, array: Any) -> Memory:
        buffers = self.origins.get(array, frozenset())
        spaces = {self.buffers[number].space for number in buffers}
        is_restricted = bool(buffers) and all(self.buffers[number].name in self.restricted for number in buffers)
        space = spaces.pop() if len(spaces) == 1 else "generic"
        return Memory(array.type.element, buffers, space, is_restricted=is_restricted)

    def _read(self, address: Any, displacement: int, memory: Memory) -> ir.Register:
        result = code.register(memory.element)
        self.emitted.append(ir.Instruction("ld", result, (address, whole(displacement)), self.location, memory))
        return result

    def _copy_async(self, instruction: Any, target: Descriptor, source: Descriptor) -> None:
        writes, reads = (
            replace(self._memory(each), element=Scalar.UINT32, is_async=True) for each in instruction.operands
        )
        if writes.space != "shared" or reads.space not in ("global", "generic") or instruction.detail not in (4, 8, 16):
            raise CompileError(
                "An asynchronous copy takes 4, 8 or 16 bytes from global to shared memory.", self.location
            )
        self.perform("ld", [source.address, whole(0)], replace(reads, width=instruction.detail))
        for at in range(0, instruction.detail, 4):
            word = self._read(source.address, at, replace(reads, is_part=True))
            self.perform("st", [target.address, whole(at), word], replace(writes, is_part=True))
        self.perform("st", [target.address, whole(0)], replace(writes, width=instruction.detail))

    def _load_matrix(self, instruction: Any, tile: Descriptor, *strides: Any) -> list[Any]:
        """In shared memory this is ``ldmatrix``: each lane names 16 bytes, and the hardware deals them out."""
        compute, memory = self.compute, self._memory(instruction.operands[0])
        lane, by_rows = compute("sreg", kind=Scalar.INT32, detail="laneid"), code.constant(strides[1]) == 1
        row_bytes, column_bytes = (compute("mul", stride, whole(2)) for stride in strides)
        if memory.space == "shared":
            line = compute("mad", compute("and", lane, whole(15)), row_bytes if by_rows else column_bytes, tile.address)
            self.perform(
                "ld", [compute("add", line, compute("and", lane, whole(16))), whole(0)], replace(memory, width=16)
            )
        memory = replace(memory, is_part=memory.space == "shared", align=4 * by_rows)
        own = compute("mad", compute("shr", lane, whole(2)), row_bytes, tile.address)
        own = compute("mad", compute("and", lane, whole(3)), compute("mul", column_bytes, whole(2)), own)
        corners = [compute("mad", whole(8 * (k >> 1 & 1)), row_bytes, own) for k in range(8)]
        addresses = [compute("mad", whole(k % 2 + 8 * (k >> 2)), column_bytes, corners[k]) for k in range(8)]
        return [self._read(address, 0, replace(memory, within=k % 2 * 2)) for k, address in enumerate(addresses)]

    def _mma(self, instruction: Any, *operands: Any) -> list[Any]:
        kind = instruction.operands[-1].type
        product = self.perform("mma", operands, kind, instruction)
        return [self.compute("component", product, kind=kind, detail=index) for index in range(4)]

    def _component(self, instruction: Any, results: list[Any]) -> Any:
        return results[instruction.detail]

    def _bitcast(self, instruction: Any, number: Any) -> Any:
        source, target = instruction.operands[0].type, instruction.result.type
        if source.is_float == target.is_float:
            return self._cast(instruction, number)
        return self.compute("bitcast", number, kind=target, detail=source)

    def _load(self, instruction: Any, array: Descriptor, *rest: Any) -> Any:
        return self._access("ld", instruction, array, rest)

    def _store(self, instruction: Any, array: Descriptor, *rest: Any) -> Any:
        return self._access("st", instruction, array, rest)

    def _atomic(self, instruction: Any, array: Descriptor, *rest: Any) -> Any:
        return self._access("atom", instruction, array, rest)

    def _subarray(self, instruction: Any, array: Descriptor, *rest: Any) -> Descriptor:
        address, given, shape, strides = array.address, iter(rest), [], []
        for axis, cut in enumerate(instruction.detail):
            if cut.is_slice:
                first, count, step = self._slice(cut, given, array.shape[axis])
                shape.append(count)
                strides.append(self.compute("mul", array.strides[axis], step))
            else:
                index = next(given)
                first = self._position(index, array.shape[axis], self._bound(instruction, axis, index))
            address = self.compute("mad", first, array.strides[axis], address)
        shape += array.shape[len(instruction.detail) :]
        size: Any = whole(1)
        for length in shape:
            size = self.compute("mul", size, length)
        return Descriptor(address, size, tuple(shape), (*strides, *array.strides[len(instruction.detail) :]))

    def _slice(self, cut: Cut, given: Iterator[Any], length: Any) -> tuple[Any, Any, Any]:
        """The first index, the count and the step, as Python works them out."""
        compute = self.compute
        start, stop, step = (next(given) if has else None for has in (cut.has_start, cut.has_stop, cut.has_step))
        step = whole(1) if step is None else step
        backwards = compute("lt", step, whole(0))
        lowest = compute("select", backwards, whole(-1), whole(0))
        highest = compute("add", length, lowest)
        first, last = (
            compute("select", backwards, *defaults)
            if end is None
            else compute("min", compute("max", compute("wrap", end, length), lowest), highest)
            for end, defaults in ((start, (highest, lowest)), (stop, (lowest, highest)))
        )
        turns = code.register(Scalar.INT64)
        operands = (compute("sub", first, last), step)
        self.emitted.append(ir.Instruction("floordiv", turns, operands, self.location, pure=bool(code.constant(step))))
        return first, compute("max", compute("neg", turns), whole(0)), step


def contract(function: ir.Function, is_wanted: Callable[[Any], bool] = lambda product: True) -> None:
    """Fuse a float product into the sums that use it, if nothing else does, as NVIDIA's compiler would."""
    work = [step for block in function.blocks for step in code.steps(block)]
    needed = {each for step in work if getattr(step, "operation", "") not in ("add", "sub") for each in step.operands}
    for block in function.blocks:
        products: dict[Any, tuple[Any, ...]] = {}
        for each in block.instructions:
            if each.operation not in ("mul", "add", "sub") or not code.kind_of(each).is_float:
                continue
            left, right = each.operands
            if each.operation == "mul":
                products |= {} if each.result in needed or not is_wanted(each) else {each.result: each.operands}
            elif left in products:
                each.operation, each.operands = "fma" if each.operation == "add" else "fms", (*products[left], right)
            elif right in products:
                each.operation, each.operands = "fma" if each.operation == "add" else "fnma", (*products[right], left)
