"""Programs and kernels, as host code builds and launches them."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from labkit.compiler import ir
from labkit.compiler.c import functions, sources
from labkit.compiler.c.tree import Node
from labkit.compiler.cells import Cell
from labkit.errors import CompileError
from labkit.languages.opencl_c import LANGUAGE, kernels
from labkit.languages.opencl_c.kernels import ClKernel
from labkit.languages.opencl_c.target import Range
from labkit.opencl.constants import Queryable, kernel_work_group_info, program_build_info
from labkit.opencl.dispatch import CommandQueue, Event, checked_events, checked_queue
from labkit.opencl.errors import BuildError, LogicError
from labkit.opencl.memory import Buffer, LocalMemory, host_bytes
from labkit.opencl.platforms import Context, Device
from labkit.runtime import devices
from labkit.runtime.launchable import warn
from labkit.runtime.memory import Tensor
from labkit.simt.device import WARP_SIZE
from labkit.simt.options import options as gpu_options
from labkit.text import decode

CHOSEN_GROUP_SIZE = 256
"""The most work-items in a group, when the launch leaves that open."""

_UNSET = object()


class Program:
    def __init__(self, context: Context, source: str | bytes) -> None:
        if not isinstance(context, Context) or not isinstance(source, str | bytes):
            raise LogicError("INVALID_VALUE", "A program takes a context and its source text.")
        self.context, self.source = context, source if isinstance(source, str) else decode(source)
        self._kernels: dict[str, ClKernel] | None = None
        self._options: list[str] = []

    def build(self, options: str | Sequence[str] | None = None, devices: Any = None, cache_dir: Any = None) -> Self:
        """``-D``, ``-U``, ``-I``, ``-cl-opt-disable`` and ``-cl-single-precision-constant`` have an effect."""
        self._options = _split(options)
        for_clang, folders = _sorted_options(self._options)
        main = Cell(self.source.lstrip("\ufeff"), "the program")
        try:
            gathered = sources.gather(main, "the program.cl", partial(_header, folders))
            defined = functions.members(LANGUAGE, gathered, for_clang)
            self._kernels = {name: each for name, each in defined.items() if isinstance(each, ClKernel)}
            for kernel in self._kernels.values():
                kernel.check()
        except CompileError as error:
            raise BuildError(error.detail, error.location) from None
        return self

    def get_build_info(self, device: Device, param: str) -> str:
        """The log is empty: a build that fails raises its error."""
        return " ".join(self._options) if param == program_build_info.OPTIONS else ""

    @property
    def is_optimised(self) -> bool:
        return "-cl-opt-disable" not in self._options

    def built(self) -> dict[str, ClKernel]:
        if self._kernels is None:
            raise LogicError("INVALID_PROGRAM_EXECUTABLE", "Call build() on the program before using its kernels.")
        return self._kernels

    @property
    def kernel_names(self) -> str:
        return ";".join(self.built())

    def all_kernels(self) -> list[Kernel]:
        return [Kernel(self, name) for name in self.built()]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_") and name not in (vars(self).get("_kernels") or ()):
            raise AttributeError(name)
        if name not in self.built():
            raise AttributeError(f"The program has no kernel {name}. It has: {', '.join(self.built()) or 'none'}.")
        return Kernel(self, name)


def _split(options: str | Sequence[str] | None) -> list[str]:
    lexer = shlex.shlex(options if isinstance(options, str) else " ".join(options or ()), posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""  # A backslash is part of a path.
    try:
        return list(lexer)
    except ValueError as error:
        raise LogicError("INVALID_BUILD_OPTIONS", f"{error}.") from None


def _sorted_options(options: list[str]) -> tuple[tuple[str, ...], list[Path]]:
    """The options that clang gets, and the folders of headers."""
    for_clang, folders, words = [], [Path()], iter(options)
    for word in words:
        if word[:2] in ("-D", "-U", "-I") and (value := word[2:] or next(words, "")):
            if word[:2] == "-I":
                folders.append(Path(value))
            else:
                for_clang.append(word[:2] + value)
        elif word == "-cl-single-precision-constant":
            for_clang.append(word)
        elif not word.startswith(("-cl-", "-w", "-W", "-g", "-O")):
            raise LogicError("INVALID_BUILD_OPTIONS", f"{word} is not an option of OpenCL.")
    return tuple(for_clang), folders


def _header(folders: list[Path], path: str) -> Cell | None:
    return next(filter(None, (sources.on_disk(folder, confined=False)(path) for folder in folders)), None)


class Kernel(Queryable):
    def __init__(self, program: Program, name: str) -> None:
        if name not in program.built():
            raise LogicError("INVALID_KERNEL_NAME", f"There is no kernel {name}. There are: {program.kernel_names}.")
        self.program, self.context, self.function_name = program, program.context, name
        self._code = program.built()[name]
        self.num_args = len(self._code.declared)
        self._arguments: list[Any] = [_UNSET] * self.num_args
        self._dtypes: Sequence[Any] = [None] * self.num_args

    def get_work_group_info(self, param: str, device: Device) -> int:
        return device.max_work_group_size if param == kernel_work_group_info.WORK_GROUP_SIZE else WARP_SIZE

    def set_scalar_arg_dtypes(self, dtypes: Sequence[Any]) -> None:
        """Lets plain Python numbers be passed. Give None for each other argument."""
        self._check_count(len(dtypes))
        self._dtypes = list(dtypes)

    def set_arg(self, index: int, value: Any) -> None:
        if index not in range(self.num_args):
            raise LogicError("INVALID_ARG_INDEX", f"{self.function_name} has {self.num_args} arguments, so no {index}.")
        self._arguments[index] = value if self._dtypes[index] is None else np.array(value, self._dtypes[index])

    def set_args(self, *arguments: Any) -> None:
        self._check_count(len(arguments))
        for index, value in enumerate(arguments):
            self.set_arg(index, value)

    def _check_count(self, count: int) -> None:
        if count != self.num_args:
            usage = f"{self.function_name}({', '.join(each.detail.name for each in self._code.declared)})"
            raise LogicError("INVALID_KERNEL_ARGS", f"{usage} takes {self.num_args} arguments, but is given {count}.")

    def __call__(
        self, queue: CommandQueue, global_size: Any, local_size: Any, *arguments: Any, **options: Any
    ) -> Event:
        checked_queue(queue)
        self.set_args(*arguments)
        offset = options.pop("global_offset", None)
        return enqueue_nd_range_kernel(queue, self, global_size, local_size, offset, **options)


def _argument(parameter: Node, value: Any) -> Tensor | ir.Constant | LocalMemory | None:
    name, kind = parameter.detail.name, parameter.type.decayed
    if value is _UNSET:
        raise LogicError("INVALID_KERNEL_ARGS", f"The argument {name} has not been set.")
    if kind.kind == "pointer":
        wanted = LocalMemory if kernels.is_local(parameter) else Buffer
        if not isinstance(value, wanted) and (value is not None or wanted is LocalMemory):
            hint = " Pass its .data." if hasattr(value, "queue") else ""
            raise LogicError(
                "INVALID_ARG_VALUE", f"{name} takes a {wanted.__name__}, not a {type(value).__name__}.{hint}"
            )
        return value.typed(kind.item.element.dtype) if isinstance(value, Buffer) else value
    example = f"np.{kind.scalar}(...)" if kind.kind == "number" else f"an array of {kind.size} bytes"
    if not isinstance(value, np.generic | np.ndarray | bytes) or (data := host_bytes(value)).size != kind.size:
        detail = f"{name} is declared as {kind}, so pass {example}. It is given one of type {type(value).__name__}."
        raise LogicError("INVALID_ARG_SIZE", detail)
    if kind.kind != "number":
        return Tensor.holding(data.view(kind.element.dtype), name, read_only=True)
    if isinstance(value, np.generic) and (value.dtype.kind == "f") != kind.scalar.is_float:
        detail = f"{name} is declared as {kind}, so it would take the bits of this {value.dtype} for another number."
        raise LogicError("INVALID_ARG_VALUE", f"{detail} Pass {example}.")
    return ir.Constant(kind.scalar, data.view(kind.scalar.dtype)[0].item())


def _sizes(given: Any, status: str, count: int | None = None, least: int = 1) -> tuple[int, ...]:
    sizes = tuple(given) if isinstance(given, Iterable) else ()
    if len(sizes) not in ([count] if count else [1, 2, 3]) or not all(
        isinstance(n, int | np.integer) and n >= least for n in sizes
    ):
        detail = f"{given!r} must be a tuple of {count or '1 to 3'} whole numbers, each at least {least}."
        raise LogicError(status, detail)
    return tuple(map(int, sizes))


def _chosen_group(total: tuple[int, ...]) -> tuple[int, ...]:
    group: list[int] = []
    for size, most in zip(total, Device.max_work_item_sizes, strict=False):
        room = min(CHOSEN_GROUP_SIZE // math.prod(group), most)
        group.append(max(each for each in range(1, room + 1) if size % each == 0))
    return tuple(group)


def enqueue_nd_range_kernel(
    queue: CommandQueue,
    kernel: Kernel,
    global_work_size: Sequence[int],
    local_work_size: Sequence[int] | None,
    global_work_offset: Sequence[int] | None = None,
    wait_for: Iterable[Event] | None = None,
    g_times_l: bool = False,
    allow_empty_ndrange: bool = False,
) -> Event:
    checked_queue(queue)
    events, total = checked_events(wait_for), _sizes(global_work_size, "INVALID_GLOBAL_WORK_SIZE", least=0)
    if 0 in total:
        return queue.submit("barrier", "marker", None, 0, events)
    count = len(total)
    group = (
        _chosen_group(total) if local_work_size is None else _sizes(local_work_size, "INVALID_WORK_GROUP_SIZE", count)
    )
    offset = (
        (0,) * count if global_work_offset is None else _sizes(global_work_offset, "INVALID_GLOBAL_OFFSET", count, 0)
    )
    if g_times_l:
        total = tuple(map(math.prod, zip(total, group, strict=True)))
    if any(size % each for size, each in zip(total, group, strict=True)):
        detail = f"Groups of {group} do not divide {total}. Round the global size up, and let spare work-items return."
        raise LogicError("INVALID_WORK_GROUP_SIZE", detail)
    if math.prod(group) > Device.max_work_group_size:
        raise LogicError(
            "INVALID_WORK_GROUP_SIZE", f"A group can have {Device.max_work_group_size} work-items, not {group}."
        )
    grid = tuple(size // each for size, each in zip(total, group, strict=True))
    arguments = list(map(_argument, kernel._code.declared, kernel._arguments))
    plain = nullcontext() if kernel.program.is_optimised else gpu_options(optimise=False)
    with devices.device(queue.device.table), plain:
        launch = kernel._code.dispatch(grid, group, Range(count, (*offset, 0, 0)), arguments)
    warn(launch)
    kernarg = {
        each.detail.name: placed.value if isinstance(placed, ir.Constant) else repr(given)
        for each, placed, given in zip(kernel._code.declared, arguments, kernel._arguments, strict=True)
    }
    return queue.submit(
        "kernel dispatch", launch.kernel, "cores", launch.seconds, events, launch=launch, kernarg=kernarg
    )
