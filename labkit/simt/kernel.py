"""Kernels and device functions: compiling on first use, and launching."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from labkit.compiler import ir, values
from labkit.compiler.builder import Builder
from labkit.compiler.types import Scalar, Type
from labkit.compiler.values import Definition, Value
from labkit.errors import KernelError, Location
from labkit.runtime import checks, devices, queues
from labkit.runtime.arguments import Argument, HostArguments
from labkit.runtime.launchable import Helper, Launchable, warn
from labkit.runtime.memory import Tensor
from labkit.simt import device, options, runtime
from labkit.simt.configuration import Configuration
from labkit.simt.operations import MOST_DIMENSIONS, GpuDialect, Strided
from labkit.simt.record import GpuLaunch, Listing

FORALL_THREADS = 256


class DeviceFunction(Helper):
    decorator = "cuda.jit"


class GpuKernel(Launchable):
    """A function that runs on the GPU. Launch it with ``kernel[grid, block](arguments)``."""

    decorator, dialect = "cuda.jit", GpuDialect
    brackets_hold, example_brackets = "a grid and a block", "blocks, 256"
    results_go = "into an array"

    def __init__(self, definition: Definition, restricted: Collection[str] = ()) -> None:
        """``restricted`` names the parameters that are declared to share their arrays with no other."""
        super().__init__(definition)
        self._restricted = restricted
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

    def machine_code(self, *given: object) -> tuple[Any, HostArguments]:
        """The back end's `MachineCode` for these arguments, and the arguments as that code takes them."""
        arguments = self._arguments(given)
        arguments.values = list(self._typed(arguments.values))
        return self._program(arguments.values).machine_code, arguments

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
        job = run.Job(
            self._program(arguments, configuration.warps),
            device.current(),
            options.current(),
            configuration,
            step_limit,
            checks.warn_only(),
        )
        running, tracer = replay.run_traced(job, arguments, detailed=detailed)
        launch = recording.launch_record(running, tracer)
        show(launch.printed)
        if not running.fault["code"]:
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
        arguments.mark_temporary()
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
        """The arguments as the kernel takes them. A language with signatures converts the numbers here."""
        for name, argument in zip(self.parameters, arguments, strict=False):
            if isinstance(argument, Tensor) and argument.ndim > MOST_DIMENSIONS:
                raise KernelError(
                    "launch", f"{name} has {argument.ndim} dimensions, but the most is {MOST_DIMENSIONS}."
                )
        return arguments

    def _program(self, arguments: Sequence[Argument], warps: int = 1) -> Any:
        from labkit.simt.backend.pipeline import Nvidia, generate
        from labkit.simt.encoding import encode

        types, optimise = tuple(map(type_of, arguments)), options.current().optimise
        contiguous = tuple(
            isinstance(each, Tensor) and each.strides[-1:] == (each.dtype.itemsize,) for each in arguments
        )
        function, table = self.lower(types), device.current()

        def compiled(like: Nvidia | None) -> Any:
            key = types, contiguous, optimise, like
            if key not in self._programs or self._programs[key][0] is not function:
                self._programs[key] = function, encode(generate(function, contiguous, optimise=optimise, like=like))
            return self._programs[key][1]

        if not table.compiles_as_nvidia:
            return compiled(None)
        restricted, room = self._truly_restricted(arguments), int(table.registers_per_sm // (warps * device.WARP_SIZE))
        program = compiled(Nvidia(restricted))
        # A card refuses a block that needs too many registers, so this takes it that the kernel has launch bounds.
        return program if program.listing.registers <= room else compiled(Nvidia(restricted, max(room, 1)))

    def _truly_restricted(self, arguments: Sequence[Argument]) -> tuple[str, ...]:
        """A broken promise is not relied on, so that it cannot change a result."""
        places = [each.allocation if isinstance(each, Tensor) else None for each in arguments]
        named = zip(self.parameters, places, strict=False)
        return tuple(name for name, place in named if name in self._restricted and places.count(place) == 1)


def type_of(argument: Argument) -> Type:
    return argument.type if isinstance(argument, ir.Constant) else Strided(Scalar(argument.dtype.name), argument.ndim)
