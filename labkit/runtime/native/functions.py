"""How an engine's functions become native code, and how they reach memory.

Nothing here allocates or counts references: Python owns every array and hands over its address.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

import numba
import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, codegen, compiler, types
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin

from labkit.runtime.native.structs import Address, dtype_of

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_TYPES = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.void}
_TYPES |= {np.float32: types.float32, np.uint16: types.uint16}


def _numba_type(hint: Any) -> Any:
    return _TYPES.get(hint) or getattr(hint, "numba_type", None) or numba.from_dtype(dtype_of(hint))


class _Fragment(codegen.JITCodeLibrary):
    """One function's LLVM code, left as it is until a whole engine is linked.

    Numba would optimise and assemble each function again inside every function above it, which takes most of a minute.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


@cache
def _compiled(function: Callable[..., Any], takes: tuple[Any, ...], gives: Any, inline: bool) -> Any:
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), OPTIONS | {"nopython": True, "forceinline": inline})
    flags.no_compile = flags.no_cpython_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    library = _Fragment(contexts[1].codegen(), function.__qualname__)
    return compiler.compile_extra(*contexts, function, takes, gives, flags, {}, library)


def emit_call(
    function: Callable[..., Any], inline: bool, context: Any, builder: Any, signature: Any, arguments: Any
) -> Any:
    """Write a call of the function into the LLVM code that is being built. Native code raises no exceptions."""
    result = _compiled(function, signature.args, signature.return_type, inline)
    context.add_linking_libs(dict.fromkeys([result.library, *result.library._linking_libraries]))
    callee = context.declare_function(builder.module, result.fndesc)
    with builder.goto_entry_block():  # Numba's own call would clear this, and an exception's record, every time.
        returned = builder.alloca(callee.args[0].type.pointee)
    passed = context.get_arg_packer(signature.args).as_arguments(builder, arguments)
    builder.call(callee, [returned, callee.args[1].type(llvm.Undefined), *passed])
    return context.get_returned_value(builder, signature.return_type, builder.load(returned))


def declare(function: Callable[..., Any], signature: Any, emit: Callable[..., Any]) -> None:
    """Let native code call the function, or use the operator, with these types. ``emit`` writes its LLVM code."""
    templates.infer_global(function, types.Function(templates.make_concrete_template("native", function, [signature])))
    lower_builtin(function, *signature.args)(emit)


def untyped(function: Function, *, inline: bool) -> Function:
    """Compile a function for whatever types other native code calls it with."""

    class Template(templates.AbstractTemplate):
        key = staticmethod(function)

        def generic(self, takes: Any, keywords: Any) -> Any:
            return _compiled(function, tuple(map(types.unliteral, takes)), None, inline).signature

    templates.infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(partial(emit_call, function, inline))
    return function


def native(function: Function, *, inline: bool = False) -> Function:
    """Let native code call the function. It is compiled for exactly its annotated types, when it is first needed."""
    hints = get_type_hints(function)
    signature = _numba_type(hints.pop("return"))(*map(_numba_type, hints.values()))
    declare(function, signature, partial(emit_call, function, inline))
    return function


def inlined(function: Function) -> Function:
    """`native`, for small functions on a hot path."""
    return native(function, inline=True)


if TYPE_CHECKING:

    def record(dtype: Any, address: Address, index: int) -> Any: ...
    def pointer(dtype: Any, address: Address) -> Any: ...
    def copy_bytes(target: Address, source: Address, count: int) -> None: ...
    def fill_bytes(target: Address, value: int, count: int) -> None: ...

else:

    @intrinsic
    def record(context, dtype, address, index):
        """Record number ``index`` of a table."""

        def generate(context, builder, signature, arguments):
            step = builder.mul(arguments[2], arguments[2].type(dtype.dtype.size))
            return builder.inttoptr(builder.add(arguments[1], step), context.get_value_type(dtype.dtype))

        return dtype.dtype(dtype, types.int64, types.int64), generate

    @intrinsic
    def pointer(context, dtype, address):
        """Numbers at an address, to be indexed without checks."""
        result = types.CPointer(dtype.dtype)

        def generate(context, builder, signature, arguments):
            return builder.inttoptr(arguments[1], context.get_value_type(result))

        return result(dtype, types.int64), generate

    @intrinsic
    def copy_bytes(context, target, source, count):
        """C's memmove."""

        def generate(context, builder, signature, arguments):
            ends = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
            cgutils.raw_memmove(builder, *ends, arguments[2], 1)

        return types.void(types.int64, types.int64, types.int64), generate

    @intrinsic
    def fill_bytes(context, target, value, count):
        """C's memset."""

        def generate(context, builder, signature, arguments):
            start = builder.inttoptr(arguments[0], cgutils.voidptr_t)
            cgutils.memset(builder, start, arguments[2], builder.trunc(arguments[1], llvm.IntType(8)))

        return types.void(types.int64, types.int64, types.int64), generate
