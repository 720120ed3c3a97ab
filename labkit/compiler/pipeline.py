"""The compiler's entry point: a decorated function and its argument types in, IR out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain

from labkit.compiler import diagnostics, ir, joins, limits, operators, passes, values
from labkit.compiler.builder import Budget, Builder
from labkit.compiler.dialect import Dialect
from labkit.compiler.statements import Caller, Lowering
from labkit.compiler.types import Scalar, Type
from labkit.compiler.values import Compiled, Definition, Scope, Value
from labkit.errors import CompileError, KernelError

_recorded: ContextVar[list[ir.Function] | None] = ContextVar("labkit_recorded", default=None)


@dataclass(frozen=True)
class Compilation:
    function: ir.Function
    definitions: tuple[Definition, ...]
    """The function and its helpers."""
    globals_read: Mapping[tuple[Scope, str], Value]
    """The constants and helpers that were built into the code."""

    def changed(self) -> list[str]:
        """Those that no longer have the same values, as happens in a notebook."""
        return [name for (scope, name), value in self.globals_read.items() if not _still_holds(scope, name, value)]


def _still_holds(scope: Scope, name: str, value: Value) -> bool:
    try:
        return values.same(scope.lookup(name), value)
    except KeyError:
        return False


@contextmanager
def recording() -> Iterator[list[ir.Function]]:
    """Collects each function that is compiled inside the block."""
    found: list[ir.Function] = []
    token = _recorded.set(found)
    try:
        yield found
    finally:
        _recorded.reset(token)


def compile_function(
    function: Compiled, types: Sequence[Type], dialect: Dialect, fixed: Mapping[str, Value] | None = None
) -> Compilation:
    """Compile for arguments of these types. ``fixed`` gives later parameters compile-time values, by name."""
    errors: list[CompileError] = []
    lowering = Lowering(errors=errors)
    try:
        lowered = _settled(function, types, dialect, fixed or {}, lowering)
    except CompileError as error:
        errors.append(error)
    except KernelError:
        if not errors:
            raise
    if errors:
        raise errors[0].with_others(chain(errors[1:], diagnostics.static_errors(lowering.definitions)))
    passes.remove_unreachable_blocks(lowered)
    passes.remove_dead_code(lowered)
    if (found := _recorded.get()) is not None:
        found.append(lowered)
    return Compilation(lowered, tuple(lowering.definitions), lowering.globals_read)


def _settled(
    function: Compiled, types: Sequence[Type], dialect: Dialect, fixed: Mapping[str, Value], lowering: Lowering
) -> ir.Function:
    location, budget = function.definition.location, Budget()
    try:
        for _ in range(limits.TYPING_PASSES):
            lowering.settled = True
            lowered = _lower(function, types, dict(fixed), Builder(dialect, location, budget), lowering)
            if lowering.settled or lowering.errors:
                return lowered
    except RecursionError:
        raise CompileError("The code is nested too deeply. Break it into steps.", location) from None
    raise CompileError(
        "The types of the variables in its loops do not settle. Give each a typed first value.", location
    )


def _holds_dict(value: Value) -> bool:
    return isinstance(value, dict) or (isinstance(value, tuple) and any(map(_holds_dict, value)))


def _lower(
    function: Compiled, types: Sequence[Type], fixed: dict[str, Value], builder: Builder, lowering: Lowering
) -> ir.Function:
    registers = [builder.new_register(kind) for kind in types]
    arguments = [operators.held(builder, each) if isinstance(each.type, Scalar) else each for each in registers]
    result = Caller(builder, lowering).run(*function.as_call(list(arguments)), fixed, path=())
    result = None if lowering.errors else result
    if isinstance(result, values.Unusable):
        raise builder.error(f"The result {result.reason}")
    leaves = [] if result is None else list(values.leaves(result))
    if any(map(values.is_array, leaves)):
        raise builder.error("An array cannot be returned. Write the result into an argument, and remove the return.")
    if _holds_dict(result) or not all(map(values.is_scalar, leaves)):
        raise builder.error("Only numbers and tuples of numbers can be returned from here.")
    if builder.block:
        builder.finish(ir.Return(tuple(leaves), function.definition.exit))
    return ir.Function(
        name=function.__name__,
        parameters=dict(zip(function.parameters, registers, strict=False)),
        blocks=builder.blocks,
        source=tuple(line for definition in lowering.definitions for line in definition.lines()),
        location=function.definition.location,
        result=None if result is None else joins.shape_of(result),
        variables=builder.variables,
    )
