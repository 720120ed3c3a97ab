"""What ``@cuda.jit`` makes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from labkit.compiler import arithmetic, ir
from labkit.compiler.types import Array, Scalar
from labkit.compiler.values import Compiled, Definition
from labkit.errors import CompileError, KernelError
from labkit.languages.numba_cuda import signatures
from labkit.languages.numba_cuda.dialect import CudaDialect
from labkit.runtime.arguments import Argument
from labkit.runtime.memory import Tensor
from labkit.simt.kernel import DeviceFunction, GpuKernel, type_of

_IGNORED_OPTIONS = ("inline", "forceinline", "debug", "opt", "lineinfo", "cache", "fastmath", "max_registers", "lto")
_IGNORED_OPTIONS += ("launch_bounds",)  # type: ignore[assignment]


def decorate(definition: Definition, texts: Sequence[str] = (), given: Mapping[str, Any] | None = None) -> Compiled:
    """What ``@cuda.jit`` makes, from the text of its signature and its keyword arguments."""
    given = dict(given or {})
    is_device = given.pop("device", False)
    if unknown := [name for name in given if name not in _IGNORED_OPTIONS]:
        raise CompileError(f"cuda.jit has no option {unknown[0]} here. Leave it out.", definition.location)
    function = DeviceFunction(definition) if is_device else JitKernel(definition)
    declared = signatures.parse(texts[0], len(function.parameters), definition.location) if texts else []
    if isinstance(function, JitKernel):
        function.signatures = declared
    if len(declared) == 1:
        function.declared_types = tuple(kind if isinstance(kind, Scalar) else None for kind in declared[0])
    return function


class JitKernel(GpuKernel):
    dialect = CudaDialect
    signatures: Sequence[signatures.Signature] = ()

    def _typed(self, arguments: Sequence[Argument]) -> Sequence[Argument]:
        """The numbers are converted for the first signature that the arrays suit."""
        arguments = super()._typed(arguments)
        if not self.signatures:
            return arguments
        types = list(map(type_of, arguments))
        for _, *declared in self.signatures:
            pairs = list(zip(types, declared, strict=False))
            if all(have == want or not (isinstance(have, Array) or isinstance(want, Array)) for have, want in pairs):
                return [_converted(*pair) for pair in zip(arguments, declared, strict=False)]
        wanted = " or ".join(f"({', '.join(map(str, signature[1:]))})" for signature in self.signatures)
        detail = f"{self.__name__} is declared for {wanted}, but the launch passes ({', '.join(map(str, types))})."
        raise KernelError("launch", detail, self.definition.location)


def _converted(argument: Argument, kind: Any) -> Argument:
    if isinstance(argument, Tensor):
        return argument
    try:
        return ir.Constant(kind, arithmetic.convert(argument.value, kind))
    except arithmetic.ArithmeticFault as fault:
        raise KernelError("launch", str(fault)) from None
