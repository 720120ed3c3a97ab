"""What ``@cuda.jit`` makes."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from labkit.compiler import arithmetic, ir, values
from labkit.compiler.builder import Builder
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Compiled, Definition, Value
from labkit.errors import CompileError, KernelError, KernelWarning
from labkit.languages.numba_cuda import arguments as trees
from labkit.languages.numba_cuda import complex_numbers, signatures
from labkit.languages.numba_cuda.complex_numbers import Complex, ComplexType
from labkit.languages.numba_cuda.dialect import CudaDialect
from labkit.languages.numba_cuda.records import ComplexArray
from labkit.languages.numba_cuda.signatures import Signature
from labkit.runtime.arguments import HostArguments
from labkit.runtime.memory import Tensor
from labkit.simt.configuration import Configuration
from labkit.simt.kernel import DeviceFunction, GpuKernel, type_of
from labkit.simt.operations import Strided
from labkit.simt.record import GpuLaunch, Listing

_IGNORED_OPTIONS = {"inline", "forceinline", "debug", "opt", "lineinfo", "cache", "fastmath", "max_registers", "lto"}
_IGNORED_OPTIONS |= {"launch_bounds", "nopython", "nogil"}


def decorate(definition: Definition, texts: Sequence[str] = (), given: Mapping[str, Any] | None = None) -> Compiled:
    """What ``@cuda.jit`` makes, from the text of its signature and its keyword arguments."""
    given = dict(given or {})
    is_device = given.pop("device", False)
    if unknown := [name for name in given if name not in _IGNORED_OPTIONS]:
        raise CompileError(f"cuda.jit has no option {unknown[0]} here. Leave it out.", definition.location)
    function = JitFunction(definition) if is_device else JitKernel(definition)
    function.signatures = signatures.parse(texts[0], len(function.parameters), definition.location) if texts else []
    return function


class _Declared(Compiled):
    signatures: Sequence[Signature] = ()

    def declared_types(self, builder: Builder, arguments: Sequence[Value]) -> Sequence[Value]:
        if not self.signatures:
            return ()
        try:
            chosen = self.signatures[0] if len(self.signatures) == 1 else self._best(arguments)[0]
        except TypeError as mismatch:
            raise builder.error(str(mismatch)) from None
        return [None if isinstance(kind, Array) else kind for kind in chosen]

    def _best(self, arguments: Sequence[Value]) -> list[Signature]:
        return signatures.best(self.signatures, list(map(_signature_type, arguments)), self.__name__)


class JitFunction(_Declared, DeviceFunction):
    pass


class JitKernel(_Declared, GpuKernel):
    dialect = CudaDialect

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.extensions: list[Any] = []
        """As in Numba, each has a ``prepare_args`` that may replace the arguments."""
        self._spread: dict[object, _Spread] = {}

    def launch(self, configuration: Configuration, arguments: Sequence[Any], **options: Any) -> GpuLaunch:
        kernel, passed = self._taking(arguments)
        try:
            return GpuKernel.launch(kernel, configuration, passed, **options)
        except KernelError as error:
            if error.check != "assertion":
                raise
            raise _as_raised(error, kernel.lower(list(map(type_of, passed)))) from None

    def listing(self, *given: object) -> Listing:
        kernel, passed = self._taking(self._arguments(given).values)
        listing: Listing = kernel._program(kernel._typed(passed)).listing
        return listing

    def machine_code(self, *given: object) -> tuple[Any, HostArguments]:
        arguments = self._arguments(given)
        kernel, arguments.values = self._taking(arguments.values)
        return kernel._program(kernel._typed(arguments.values)).machine_code, arguments

    def note_change(self, names: list[str]) -> None:
        location = self.definition.location
        message = (
            f"{names[0]} has changed since {self.__name__} was first launched, and labkit uses the new value.\n"
            f"On a real GPU, Numba would keep the old one. Define {self.__name__} again, or pass it as an argument."
        )
        warnings.warn_explicit(message, KernelWarning, location.source, location.line)

    def _arguments(self, given: Sequence[object]) -> HostArguments:
        self.check_count(len(given))
        for extension in reversed(self.extensions):
            given = [trees.prepared(extension, each) for each in given]
        return trees.NumbaArguments(dict(zip(self.parameters, given, strict=False)))

    def _taking(self, arguments: Sequence[Any]) -> tuple[JitKernel, list[Any]]:
        """The kernel that takes these arguments as plain arrays and numbers, and those."""
        whole = trees.mapped(trees.by_field, tuple(arguments))
        if self.signatures:
            try:
                chosen, *rivals = self._best(whole)
                if rivals:
                    raise TypeError("The arguments suit several signatures equally well. Convert the numbers to one.")
                whole = tuple(map(_converted, whole, chosen[1:]))
            except (TypeError, arithmetic.ArithmeticFault) as mismatch:
                raise KernelError("launch", str(mismatch), self.definition.location) from None
        if all(map(trees.is_passed, whole)):
            return self, list(whole)
        passed = dict(pair for each in zip(self.parameters, whole, strict=False) for pair in trees.passed(*each))
        if (key := trees.layout(whole)) not in self._spread:
            outline = trees.mapped(lambda leaf: None if trees.is_passed(leaf) else leaf, whole)
            self._spread[key] = _Spread(self, outline, list(passed))
        return self._spread[key], list(passed.values())


class _Spread(JitKernel):
    """A kernel for one layout of tuples and records. It has a parameter for each None in the outline."""

    def __init__(self, whole: JitKernel, outline: tuple[Any, ...], parameters: list[str]) -> None:
        super().__init__(whole.definition)
        self._whole, self._outline, self.parameters = whole, outline, parameters

    def as_call(self, arguments: list[Value]) -> tuple[Compiled, list[Value]]:
        remaining = iter(arguments)
        return self._whole, list(trees.mapped(lambda leaf: next(remaining) if leaf is None else leaf, self._outline))


def _signature_type(value: Value) -> Any:
    if isinstance(value, Complex | ComplexArray):
        part = _signature_type(value[0])
        kind: Any = complex_numbers.TYPES[f"complex{16 * getattr(part, 'element', part).size}"]
        return Strided(kind, part.ndim) if isinstance(part, Array) else kind
    return type_of(value) if isinstance(value, Tensor) else getattr(value, "type", values.describe(value))


def _converted(argument: Any, kind: Any) -> Any:
    if isinstance(kind, ComplexType):
        parts = argument if isinstance(argument, Complex) else (argument, values.integer(0))
        return Complex(_converted(each, kind.part) for each in parts)
    return ir.Constant(kind, arithmetic.convert(argument.value, kind)) if isinstance(kind, Scalar) else argument


def _as_raised(error: KernelError, function: ir.Function) -> KernelError:
    """A fault that comes from ``raise ValueError`` is a ValueError too."""
    for each in function.instructions():
        if isinstance(each.detail, values.Raised) and each.location == error.location:
            with suppress(TypeError):  # The class is not known, or cannot be combined.
                kind = _combined(each.detail.kind)
                both: KernelError = kind.__new__(kind)
                both.args, both.__dict__ = error.args, error.__dict__
                return both
    return error


@cache
def _combined(kind: type) -> Any:
    def reduced(error: KernelError) -> tuple[Any, ...]:
        return KernelError, *KernelError.__reduce__(error)[1:]

    return type("KernelError", (KernelError, kind), {"__reduce__": reduced, "__str__": Exception.__str__})
