"""Processor instructions that Numba has no name for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from labkit.runtime.native.functions import inlined

if TYPE_CHECKING:

    def count_ones(bits: int) -> int: ...
    def lowest(bits: int) -> int: ...
    def leading_zeros(bits: int) -> int: ...
    def reversed_bits(bits: int) -> int: ...
    def fused(a: Any, b: Any, c: Any) -> Any: ...
    def prefetch(address: int) -> None: ...
    def pick(condition: bool, chosen: int, other: int) -> int: ...

else:

    def _on_bits(method):
        def declare(context, bits):
            return bits(bits), lambda context, builder, signature, arguments: method(builder, arguments[0])

        return intrinsic(declare)

    _ZERO_IS_DEFINED = llvm.IntType(1)(0)
    count_ones = _on_bits(lambda builder, bits: builder.ctpop(bits))
    lowest = _on_bits(lambda builder, bits: builder.cttz(bits, _ZERO_IS_DEFINED))
    leading_zeros = _on_bits(lambda builder, bits: builder.ctlz(bits, _ZERO_IS_DEFINED))
    reversed_bits = _on_bits(lambda builder, bits: builder.bitreverse(bits))

    @intrinsic
    def fused(context, a, b, c):
        """a * b + c, rounded once."""
        return a(a, a, a), lambda context, builder, signature, arguments: builder.fma(*arguments)

    @intrinsic
    def prefetch(context, address):
        """Ask for a line of the host's cache. Any address is safe."""

        def generate(context, builder, signature, arguments):
            options = [cgutils.int32_t(each) for each in (0, 3, 1)]  # To read, and to keep, data.
            kind = llvm.FunctionType(llvm.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), *options])

        return types.void(types.int64), generate

    @intrinsic
    def pick(context, condition, chosen, other):
        """``chosen if condition else other`` with no branch, for a condition that the host could not predict."""

        def generate(context, builder, signature, arguments):
            choice = builder.select(*arguments)
            choice.set_metadata("unpredictable", builder.module.add_metadata([]))
            return choice

        return types.int64(types.boolean, types.int64, types.int64), generate


@inlined
def later(one: float, other: float) -> float:
    """`max` with no thought of NaN, which makes it one instruction."""
    return one if one > other else other


def keep_rolled(turn: Any, *wishes: list[Any]) -> None:
    """Tell LLVM not to unroll the loop that ends in this branch, and give it any other wishes."""
    module = turn.module
    listed = list(map(module.add_metadata, (["llvm.loop.unroll.disable"], *wishes)))
    hints = llvm.MDValue(module, [], name=str(len(module.metadata)))
    hints.operands = (hints, *listed)
    turn.set_metadata("llvm.loop", hints)


def splat(builder: Any, kind: Any, number: Any) -> Any:
    """A vector of this kind, with the number in every element."""
    first = builder.insert_element(kind(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, llvm.VectorType(cgutils.int32_t, kind.count)(None))
