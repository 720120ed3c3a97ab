"""Host code: launchers and shape functions. It is compiled like a kernel, and its IR is interpreted here.

Host code sees the shapes of tensors but never their elements, so all work on data is done, and timed, on the card.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, cast

from labkit import devices
from labkit.compiler import arithmetic, ir, live, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.dialect import Dialect
from labkit.compiler.pipeline import compile_function
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Builtin, Compiled, Unusable, Value, describe
from labkit.errors import KernelError, Location
from labkit.launch import Launch
from labkit.mlu import kernel, runtime
from labkit.mlu.dialect import pointer_to
from labkit.mlu.kernel import HostArguments, Kernel
from labkit.mlu.run import TRACE_EVENTS
from labkit.mlu.runtime import DeviceArray

MOST_STEPS = 200_000
MOST_LAUNCHES = 512
MOST_KERNELS = 16
"""Counting each set of argument types, since each is compiled."""
MOST_WORKSPACE_BYTES = 256 * 2**20
_FULLY_TRACED_LAUNCHES = 8
_NO_ELEMENTS = "Host code cannot read or write a tensor's elements, which are on the card. Do that in a kernel."


class HostDialect(Dialect):
    """Adds the operations ``dimension``, ``row``, ``rows``, ``ravel``, ``workspace`` and ``launch``."""

    integers_wrap = True

    def inlines(self, function: Compiled) -> bool:
        return not isinstance(function, Kernel)

    def subscript(self, builder: Builder, array: Any, index: Value) -> Value:
        if isinstance(index, slice) and index.step is None and array.type.ndim:
            start = values.integer(0) if index.start is None else builder.need_integer(index.start, "An index")
            stop = values.integer(2**62) if index.stop is None else builder.need_integer(index.stop, "An index")
            return builder.compute("rows", array.type, [array, start, stop])
        if isinstance(index, slice | tuple):
            raise builder.error("Host code can slice a tensor only along its first axis, and without a step.")
        if array.type.ndim <= 1:
            raise builder.error(_NO_ELEMENTS)
        row = Array(array.type.element, array.type.ndim - 1)
        return builder.compute("row", row, [array, builder.need_integer(index, "An index")], pure=False)

    def store(self, builder: Builder, array: ir.Operand, index: Value, value: Value) -> None:
        raise builder.error(_NO_ELEMENTS)

    def attribute(self, builder: Builder, array: Any, name: str) -> Value:
        shape = tuple(builder.compute("dimension", Scalar.INT64, [array], axis) for axis in range(array.type.ndim))
        element, one = array.type.element, cast("ir.Operand", values.integer(1))
        attributes = {
            "shape": shape,
            "size": reduce(partial(operators.apply, builder, "mul"), shape, one),
            "ndim": values.integer(len(shape)),
            "dtype": element,
            "itemsize": values.integer(element.size),
            "ravel": Builtin("ravel", lambda builder: builder.compute("ravel", Array(element), [array])),
        }
        if name not in attributes:
            raise builder.error(f"A tensor has no {name} in host code. It has {', '.join(attributes)}.")
        return attributes[name]

    def configure(self, builder: Builder, function: Compiled, configuration: Value) -> Value:
        if not isinstance(function, Kernel):
            raise builder.error(f"Only a @bang.kernel can be launched, and this is {describe(function)}.")
        if not isinstance(configuration, tuple) or len(configuration) != 2:
            raise builder.error("The brackets take a task type and a number of tasks, as in [bang.UNION4, 16].")
        tasks = [
            builder.need_integer(*pair)
            for pair in zip(configuration, ("The task type", "The number of tasks"), strict=True)
        ]

        def launch(builder: Builder, *arguments: Value) -> None:
            function.check_count(len(arguments), builder.location)
            for name, argument in zip(function.parameters, arguments, strict=False):
                if not values.is_operand(argument):
                    raise builder.error(f"{name} must be a tensor or a number, but it is {describe(argument)}.")
            builder.perform("launch", [*tasks, *arguments], function)

        return Builtin(function.__name__, launch)


def _workspace(builder: Builder, size: Value, dtype: Value) -> Value:
    if not isinstance(builder.dialect, HostDialect):
        raise builder.error("bang.workspace is for a @bang.host launcher, which passes the memory to its kernel.")
    return builder.compute("workspace", pointer_to(builder, dtype), [builder.need_integer(size, "The size")])


workspace = Builtin("bang.workspace", _workspace, "bang.workspace(size, dtype): spare GDRAM, for a launcher's kernels.")


@dataclass(frozen=True)
class HostRun:
    result: Any
    launches: tuple[Launch, ...]


class HostFunction(Compiled):
    """A launcher or a shape function."""

    decorator = "bang.host"

    def __call__(self, *given: object, **attributes: object) -> Any:
        """Try it from Python. Gives what it returns, or else its launch, or a tuple if it made several."""
        names = [*self.parameters, *(f"argument {number + 1}" for number in range(len(self.parameters), len(given)))]
        arguments = HostArguments(dict(zip(names, given, strict=False)))
        run = self.run(arguments.values, attributes, show=partial(print, end=""))
        arguments.copy_back()
        for launch in run.launches:
            runtime.launch_on(None, launch.seconds)
            kernel.warn(launch)
        if run.result is not None or not run.launches:
            return run.result
        return run.launches[0] if len(run.launches) == 1 else run.launches

    def run(
        self,
        arguments: Sequence[DeviceArray | ir.Constant],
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
        types = [
            each.type if isinstance(each, ir.Constant) else Array(Scalar(each.dtype.name), each.ndim)
            for each in arguments
        ]
        compilation = compile_function(self, types, HostDialect(), fixed)
        live.warn_if_unfoldable(compilation.definitions)
        interpreter = _Interpreter(may_launch, show)
        result = interpreter.run(compilation.function, arguments)
        return HostRun(result, tuple(interpreter.launches))


class _Interpreter:
    def __init__(self, may_launch: bool, show: Callable[[str], object]) -> None:
        self.launches: list[Launch] = []
        self._may_launch, self._show = may_launch, show
        self._registers: dict[ir.Operand, Any] = {}
        self._steps = 0
        self._kernel_steps = 0
        self._workspace_bytes = 0
        self._kernels: set[object] = set()

    def run(self, function: ir.Function, arguments: Sequence[DeviceArray | ir.Constant]) -> Any:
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
        raise KernelError("step-limit", ir.ENDLESS_LOOP, instruction.location)

    def _print(self, instruction: Any, *numbers: ir.Number) -> None:
        self._steps += len(instruction.detail) // 10
        self._show(instruction.detail % numbers)

    def _dimension(self, instruction: Any, array: DeviceArray) -> int:
        return int(array.shape[instruction.detail])

    def _row(self, instruction: ir.Instruction, array: DeviceArray, index: int) -> DeviceArray:
        return array[_checked_index(instruction, index, array.shape[0])]

    def _rows(self, instruction: ir.Instruction, array: DeviceArray, start: int, stop: int) -> DeviceArray:
        return array[start:stop]

    def _ravel(self, instruction: ir.Instruction, array: DeviceArray) -> DeviceArray:
        return array.ravel()

    def _workspace(self, instruction: Any, size: int) -> DeviceArray:
        element = instruction.result.type.element
        self._workspace_bytes += size * element.size
        self._steps += 100
        if size < 0 or self._workspace_bytes > MOST_WORKSPACE_BYTES:
            detail = (
                f"The size is {size:,}, but a launcher's workspace is from 0 to {MOST_WORKSPACE_BYTES:,} bytes in all."
            )
            raise KernelError("capacity", detail, instruction.location)
        return runtime.malloc(size, element.dtype)

    def _launch(self, instruction: Any, task_type: int, task_count: int, *given: Any) -> None:
        arguments = [
            value if isinstance(value, DeviceArray) else ir.Constant(operand.type, value)
            for operand, value in zip(instruction.operands[2:], given, strict=True)
        ]
        self._kernels.add((instruction.detail, *map(kernel.type_of, arguments)))
        if not self._may_launch:
            raise KernelError("launch", "A shape function cannot launch a kernel.", instruction.location)
        if len(self.launches) == MOST_LAUNCHES or len(self._kernels) > MOST_KERNELS:
            detail = f"A launcher can make {MOST_LAUNCHES} launches of {MOST_KERNELS} kernels.\nLoop inside the kernel."
            raise KernelError("step-limit", detail, instruction.location)
        launch = instruction.detail.launch(
            *kernel.check_tasks(task_type, task_count, instruction.location),
            arguments,
            step_limit=max(devices.step_limit() - self._kernel_steps, 1),
            trace_events=TRACE_EVENTS if len(self.launches) < _FULLY_TRACED_LAUNCHES else TRACE_EVENTS // 20,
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
