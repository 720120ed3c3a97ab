"""Kernels and device functions: compiling on first use, and launching."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from labkit.compiler import arithmetic, ir, values
from labkit.compiler.builder import Builder
from labkit.compiler.types import Array, Scalar, Type
from labkit.compiler.values import Compiled, Definition, Value
from labkit.errors import CompileError, KernelError, Location
from labkit.runtime import devices, queues
from labkit.runtime.arguments import Argument, HostArguments
from labkit.runtime.launchable import Helper, Launchable, warn
from labkit.runtime.memory import Tensor
from labkit.simt import device, options, runtime, signatures
from labkit.simt.configuration import Configuration
from labkit.simt.language import CudaDialect
from labkit.simt.operations import MOST_DIMENSIONS, Strided
from labkit.simt.record import GpuLaunch, Listing

FORALL_THREADS = 256
_IGNORED_OPTIONS = ("inline", "forceinline", "debug", "opt", "lineinfo", "cache", "fastmath", "max_registers", "lto")
_IGNORED_OPTIONS += ("launch_bounds",)  # type: ignore[assignment]


def decorate(definition: Definition, texts: Sequence[str] = (), given: Mapping[str, Any] | None = None) -> Compiled:
    """What ``@cuda.jit`` makes, from the text of its signature and its keyword arguments."""
    given = dict(given or {})
    is_device = given.pop("device", False)
    if unknown := [name for name in given if name not in _IGNORED_OPTIONS]:
        raise CompileError(f"cuda.jit has no option {unknown[0]} here. Leave it out.", definition.location)
    function = DeviceFunction(definition) if is_device else GpuKernel(definition)
    declared = signatures.parse(texts[0], len(function.parameters), definition.location) if texts else []
    if isinstance(function, GpuKernel):
        function.signatures = declared
    if len(declared) == 1:
        function.declared_types = tuple(kind if isinstance(kind, Scalar) else None for kind in declared[0])
    return function


class DeviceFunction(Helper):
    decorator = "cuda.jit"


class GpuKernel(Launchable):
    """A function that runs on the GPU. Launch it with ``kernel[grid, block](arguments)``."""

    decorator, dialect = "cuda.jit", CudaDialect
    brackets_hold, example_brackets = "a grid and a block", "blocks, 256"
    results_go = "into an array"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.signatures: list[signatures.Signature] = []
        self._programs: dict[Any, tuple[ir.Function, Any]] = {}

    def __getitem__(self, brackets: Any) -> Callable[..., GpuLaunch]:
        if not isinstance(brackets, tuple) or not 2 <= len(brackets) <= 4:
            raise self._misuse("The brackets take a grid, a block, and perhaps a stream and bytes of shared memory")
        grid, block, stream, dynamic_bytes = (*brackets, 0, 0)[:4]
        return partial(self._launch_from_python, Configuration.checked(grid, block, dynamic_bytes), stream)

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., GpuLaunch | None]:
        """A launch of at least ``ntasks`` threads in one dimension."""
        threads = tpb or FORALL_THREADS
        return self[-(-ntasks // threads), threads, stream, sharedmem] if ntasks else lambda *arguments: None

    def listing(self, *given: object) -> Listing:
        """The machine code for arguments like these, beside its source."""
        return self._program(self._typed(self._arguments(given).values)).listing

    def launch(
        self,
        configuration: Configuration,
        arguments: Sequence[Argument],
        *,
        step_limit: int,
        detailed: bool = True,
        show: Callable[[str], object] = lambda text: None,
    ) -> GpuLaunch:
        """Run on arguments that are already on the card. ``show`` gets what was printed, even before a fault."""
        from labkit.simt import faults, recording, replay, run  # They import Numba, which only a launch needs.

        arguments = self._typed(arguments)
        job = run.Job(self._program(arguments), device.current(), options.current(), configuration, step_limit)
        tracer = replay.Tracer(job, arguments, detailed=detailed)
        running = run.Run(job, arguments, tracer.windows, run.TRACE_EVENTS if detailed else run.TRACE_EVENTS // 20)
        tracer.buffers = running.placement.table
        has_finished = running.finish()
        launch = recording.launch_record(running, tracer)
        show(launch.printed)
        if has_finished:
            return launch
        error = faults.explain(running, launch)
        tracer.faulting_warp = error.moment.actor if error.moment else None
        raise error

    def read_brackets(self, builder: Builder, configuration: Value) -> list[ir.Operand]:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise builder.error("The brackets take a grid and a block, as in [blocks, 256].")
        numbers = []
        for what, given in zip(("grid", "block"), configuration, strict=False):
            sizes = given if isinstance(given, tuple) else (given,)
            if not 1 <= len(sizes) <= 3:
                raise builder.error(f"The {what} must be one to three integers.")
            numbers += [builder.need_integer(size, f"The {what}") for size in (*sizes, *[values.integer(1)] * 2)[:3]]
        dynamic_bytes = configuration[3] if configuration[3:] else values.integer(0)
        return [*numbers, builder.need_integer(dynamic_bytes, "The size of shared memory")]

    def launch_from_host(
        self,
        brackets: Sequence[int],
        arguments: Sequence[Argument],
        location: Location,
        *,
        step_limit: int,
        detailed: bool,
        show: Callable[[str], object],
    ) -> GpuLaunch:
        configuration = Configuration.checked(tuple(brackets[:3]), tuple(brackets[3:6]), brackets[6], location)
        return self.launch(configuration, arguments, step_limit=step_limit, detailed=detailed, show=show)

    def _arguments(self, given: Sequence[object]) -> HostArguments:
        self.check_count(len(given))
        return HostArguments(dict(zip(self.parameters, given, strict=False)), runtime.place)

    def _launch_from_python(self, configuration: Configuration, stream: Any, *given: object) -> GpuLaunch:
        queue, arguments = runtime.queue_of(stream), self._arguments(given)
        launch = self.launch(
            configuration, arguments.values, step_limit=devices.step_limit(), show=partial(print, end="")
        )
        arguments.copy_back()
        # As in Numba, a NumPy argument crosses the link both ways.
        copying = sum(map(device.current().host_copy_seconds, arguments.copied_bytes))
        for resource, seconds in (("link", copying), ("cores", launch.seconds), ("link", copying)):
            if seconds:
                queues.use(queue, resource, seconds)  # type: ignore[arg-type]
        warn(launch)
        return launch

    def _typed(self, arguments: Sequence[Argument]) -> Sequence[Argument]:
        """The arguments, with their numbers converted for the first signature that their arrays suit."""
        for name, argument in zip(self.parameters, arguments, strict=False):
            if isinstance(argument, Tensor) and argument.ndim > MOST_DIMENSIONS:
                raise KernelError(
                    "launch", f"{name} has {argument.ndim} dimensions, but the most is {MOST_DIMENSIONS}."
                )
        if not self.signatures:
            return arguments
        types = list(map(_type_of, arguments))
        for _, *declared in self.signatures:
            pairs = list(zip(types, declared, strict=False))
            if all(have == want or not (isinstance(have, Array) or isinstance(want, Array)) for have, want in pairs):
                return [_converted(*pair) for pair in zip(arguments, declared, strict=False)]
        wanted = " or ".join(f"({', '.join(map(str, signature[1:]))})" for signature in self.signatures)
        detail = f"{self.__name__} is declared for {wanted}, but the launch passes ({', '.join(map(str, types))})."
        raise KernelError("launch", detail, self.definition.location)

    def _program(self, arguments: Sequence[Argument]) -> Any:
        from labkit.simt.backend.pipeline import generate
        from labkit.simt.encoding import encode

        types, optimise = tuple(map(_type_of, arguments)), options.current().optimise
        contiguous = tuple(
            isinstance(each, Tensor) and each.strides[-1:] == (each.dtype.itemsize,) for each in arguments
        )
        function, key = self.lower(types), (types, contiguous, optimise)
        if key not in self._programs or self._programs[key][0] is not function:
            self._programs[key] = function, encode(generate(function, contiguous, optimise=optimise))
        return self._programs[key][1]


def _type_of(argument: Argument) -> Type:
    return argument.type if isinstance(argument, ir.Constant) else Strided(Scalar(argument.dtype.name), argument.ndim)


def _converted(argument: Argument, kind: Any) -> Argument:
    if isinstance(argument, Tensor):
        return argument
    try:
        return ir.Constant(kind, arithmetic.convert(argument.value, kind))
    except arithmetic.ArithmeticFault as fault:
        raise KernelError("launch", str(fault)) from None
