"""Launchers and shape functions. They are compiled like kernels, and their IR is interpreted here."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from labkit.compiler import arithmetic, ir, live, values
from labkit.compiler.module import Decorator
from labkit.compiler.pipeline import Compilation, compile_function
from labkit.compiler.types import Array, Scalar, Type
from labkit.compiler.values import Compiled, Definition, Unusable, Value
from labkit.compiler.wording import PYTHON
from labkit.errors import CompileError, KernelError, Location
from labkit.runtime import devices, launchable, queues
from labkit.runtime.arguments import Argument, HostArguments
from labkit.runtime.language import HostDialect
from labkit.runtime.launch import Launch
from labkit.runtime.memory import Tensor

MOST_STEPS = 200_000
MOST_LAUNCHES = 512
MOST_KERNELS = 16
"""Counting each set of argument types, since each is compiled."""
MOST_WORKSPACE_BYTES = 256 * 2**20
_FULLY_TRACED_LAUNCHES = 8


@dataclass(frozen=True)
class HostRun:
    result: Any
    launches: tuple[Launch, ...]


class HostFunction(Compiled):
    """A launcher or a shape function."""

    decorator = "labkit.host"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._compiled: dict[object, tuple[Value, Compilation, HostDialect]] = {}
        """The last for each set of argument types, attribute names and devices, with the attributes' values."""

    def __call__(self, *given: object, **attributes: object) -> Any:
        """Try it from Python. Gives what it returns, or else its launch, or a tuple if it made several."""
        names = [*self.parameters, *(f"argument {number + 1}" for number in range(len(self.parameters), len(given)))]
        arguments = HostArguments(dict(zip(names, given, strict=False)))
        run = self.run(arguments.values, attributes, show=partial(print, end=""))
        arguments.copy_back()
        for launch in run.launches:
            queues.use(None, "cores", launch.seconds)
            launchable.warn(launch)
        if run.result is not None or not run.launches:
            return run.result
        return run.launches[0] if len(run.launches) == 1 else run.launches

    def run(
        self,
        arguments: Sequence[Argument],
        attributes: Mapping[str, object],
        *,
        may_launch: bool = True,
        show: Callable[[str], object] = lambda text: None,
    ) -> HostRun:
        """Attributes are compile-time constants, so they may be text or tuples as well as numbers."""
        fixed = {name: live.lift(value) for name, value in attributes.items()}
        for name, value in fixed.items():
            if isinstance(value, Unusable):
                raise KernelError("launch", f"{name} {value.reason}", self.definition.location)
        types, interpreter = tuple(map(_type_of, arguments)), _Interpreter(may_launch, show)
        key = types, *fixed, *devices.all_chosen()  # BANG C's macros depend on the device.
        before, compilation, dialect = self._compiled.get(key, (None, None, HostDialect()))
        try:
            if not compilation or compilation.changed() or not values.same(before, tuple(fixed.values())):
                dialect = HostDialect()
                compilation = compile_function(self, types, dialect, fixed)
                self._compiled[key] = tuple(fixed.values()), compilation, dialect
            live.warn_if_unfoldable(compilation.definitions)
            live.check_current(compilation.definitions)
            result = interpreter.run(compilation.function, arguments)
        except CompileError as error:
            raise error.with_others(_errors_of_kernels(dialect)) from None
        return HostRun(result, tuple(interpreter.launches))


def host(function: Callable[..., Any]) -> HostFunction:
    """Make a function host code: a launcher, or the shape function of an operator."""
    return HostFunction(live.define(function))


DECORATOR = Decorator(HostFunction)
values.NAMESPACES.setdefault("labkit", values.Namespace("labkit", {})).members["host"] = DECORATOR


def _errors_of_kernels(dialect: HostDialect) -> Iterator[CompileError]:
    """Compiles every kernel that the host code names, although it did not get as far as launching them."""
    for kernel, types in list(dialect.launched)[:MOST_KERNELS]:
        try:
            with suppress(KernelError):
                kernel.lower([kernel.dialect().parameter_type(each) for each in types])
        except CompileError as error:
            yield error


def _type_of(argument: Argument) -> Type:
    return argument.type if isinstance(argument, ir.Constant) else Array(Scalar(argument.dtype.name), argument.ndim)


class _Interpreter:
    def __init__(self, may_launch: bool, show: Callable[[str], object]) -> None:
        self.launches: list[Launch] = []
        self._may_launch, self._show = may_launch, show
        self._registers: dict[ir.Operand, Any] = {}
        self._steps = 0
        self._kernel_steps = 0
        self._workspace_bytes = 0
        self._kernels: set[object] = set()

    def run(self, function: ir.Function, arguments: Sequence[Argument]) -> Any:
        for register, argument in zip(function.parameters.values(), arguments, strict=True):
            self._registers[register] = argument.value if isinstance(argument, ir.Constant) else argument
        block = function.blocks[0]
        while True:
            for instruction in block.instructions:
                result = self._execute(instruction, self._read(instruction.operands, instruction.location))
                if instruction.result:
                    self._registers[instruction.result] = result
            end = block.terminator
            assert end
            self._steps += 1 + len(end.operands) + sum(len(each.operands) for each in block.instructions) // 2
            if self._steps > MOST_STEPS:
                detail = f"Host code was stopped after {MOST_STEPS:,} steps.\nCheck that its loops end."
                raise KernelError("step-limit", detail, end.location)
            if isinstance(end, ir.Return):
                return _assemble(function.result, iter(self._read(end.operands, end.location)))
            if isinstance(end, ir.Branch):
                block = end.if_true if self._read(end.operands, end.location)[0] else end.if_false
            else:
                block = end.target
                self._registers.update(zip(block.parameters, [self._peek(each) for each in end.operands], strict=True))

    def _peek(self, operand: ir.Operand) -> Any:
        return operand.value if isinstance(operand, ir.Constant) else self._registers.get(operand, operand)

    def _read(self, operands: Sequence[ir.Operand], location: Location) -> list[Any]:
        found = [self._peek(operand) for operand in operands]
        for value in found:
            if isinstance(value, ir.Unset):
                raise KernelError("uninitialised", f"{value.variable} was not set on the path taken.", location)
        return found

    def _execute(self, instruction: Any, operands: list[Any]) -> Any:
        name = instruction.operation
        try:
            if name in arithmetic.OPERATIONS:
                exact = arithmetic.exact(name, instruction.operands[0].type, operands)
                return arithmetic.convert(exact, instruction.result.type)
            return getattr(self, f"_{name}")(instruction, *operands)
        except arithmetic.ArithmeticFault as fault:
            raise KernelError("arithmetic", str(fault), instruction.location) from None

    def _cast(self, instruction: Any, value: ir.Number) -> ir.Number:
        return arithmetic.convert(value, instruction.result.type)

    def _pick(self, instruction: ir.Instruction, index: int, *items: Any) -> Any:
        return items[_checked_index(instruction, index, len(items))]

    def _in_range(self, instruction: ir.Instruction, position: int, stop: int, step: int) -> bool:
        if step == 0:
            raise arithmetic.ArithmeticFault("The step of this range is 0, so it would never end.")
        return position < stop if step > 0 else position > stop

    def _assert(self, instruction: ir.Instruction, condition: bool) -> None:
        if not condition:
            raise KernelError("launch", f"An assertion failed. {instruction.detail}".strip(), instruction.location)

    def _endless(self, instruction: ir.Instruction) -> None:
        raise KernelError("step-limit", PYTHON.endless_loop, instruction.location)

    def _print(self, instruction: Any, *numbers: ir.Number) -> None:
        self._steps += len(instruction.detail) // 10
        self._show(instruction.detail % numbers)

    def _dimension(self, instruction: Any, array: Tensor) -> int:
        return int(array.shape[instruction.detail])

    def _row(self, instruction: ir.Instruction, array: Tensor, index: int) -> Tensor:
        return array[_checked_index(instruction, index, array.shape[0])]

    def _rows(self, instruction: ir.Instruction, array: Tensor, start: int, stop: int) -> Tensor:
        return array[start:stop]

    def _reshape(self, instruction: ir.Instruction, array: Tensor, *shape: int) -> Tensor:
        try:
            return array.reshape(shape)
        except KernelError as fault:
            raise KernelError(fault.kind, fault.detail, instruction.location) from None

    def _workspace(self, instruction: Any, *shape: int) -> Tensor:
        element = instruction.result.type.element
        self._workspace_bytes += math.prod(max(size, 1) for size in shape) * element.size
        self._steps += 100
        if min(shape, default=0) < 0 or self._workspace_bytes > MOST_WORKSPACE_BYTES:
            size = " x ".join(f"{size:,}" for size in shape)
            detail = f"The size is {size}, but a launcher's workspace is 0 to {MOST_WORKSPACE_BYTES:,} bytes in all."
            raise KernelError("capacity", detail, instruction.location)
        return Tensor.empty(shape, element.dtype)

    def _launch(self, instruction: Any, *given: Any) -> None:
        kernel, bracketed = instruction.detail
        arguments = [
            value if isinstance(value, Tensor) else ir.Constant(operand.type, value)
            for operand, value in zip(instruction.operands[bracketed:], given[bracketed:], strict=True)
        ]
        self._kernels.add((kernel, *map(_type_of, arguments)))
        if not self._may_launch:
            raise KernelError("launch", "A shape function cannot launch a kernel.", instruction.location)
        if len(self.launches) == MOST_LAUNCHES or len(self._kernels) > MOST_KERNELS:
            detail = f"A launcher can make {MOST_LAUNCHES} launches of {MOST_KERNELS} kernels.\nLoop inside the kernel."
            raise KernelError("step-limit", detail, instruction.location)
        launch = kernel.launch_from_host(
            given[:bracketed],
            arguments,
            instruction.location,
            step_limit=max(devices.step_limit() - self._kernel_steps, 1),
            detailed=len(self.launches) < _FULLY_TRACED_LAUNCHES,
            show=self._show,
        )
        self._kernel_steps += launch.counters["steps"]
        self.launches.append(launch)


def _checked_index(instruction: ir.Instruction, index: int, length: int) -> int:
    if not -length <= index < length:
        raise KernelError("out-of-bounds", f"The index is {index}, but there are {length} items.", instruction.location)
    return index


def _assemble(shape: object, leaves: Iterator[Any]) -> Any:
    if isinstance(shape, tuple):
        return tuple(_assemble(part, leaves) for part in shape)
    return None if shape is None else next(leaves)
