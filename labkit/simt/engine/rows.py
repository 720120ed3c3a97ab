"""A row: a 64-bit integer for each lane of a warp, which native code works on with the host's vector instructions.

Rows have ``+ - & | ^ << >>``, and an integer on the right stands for that in every lane. A comparison gives a *mask*:
an integer with bit i set if it holds in lane i.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import binding
from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from labkit.runtime.native.functions import declare, inlined, native, pointer
from labkit.runtime.native.numbers import write_bits
from labkit.runtime.native.structs import Address
from labkit.simt.device import WARP_SIZE
from labkit.simt.engine.bits import lowest, splat
from labkit.simt.engine.codes import ALL_LANES

_WORD, _HALF_WORD = llvm.IntType(64), llvm.IntType(32)
_ROW, _HALF_ROW, _FLAGS = (llvm.VectorType(each, WARP_SIZE) for each in (_WORD, _HALF_WORD, llvm.IntType(1)))
_LANES = list(range(WARP_SIZE))
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_IS_AVX2 = "+avx2" in _FEATURES and "+avx512f" not in _FEATURES
binding.initialize_native_asmparser()


class _RowType(types.Type):
    pass


register_model(_RowType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _ROW))

if TYPE_CHECKING:
    Row = Any
else:

    class Row:
        numba_type = _RowType("row")


def _primitive(gives: Any, takes: Sequence[Any], emit: Callable[..., Any], function: Any = None) -> Any:
    """A function for native code alone, or a new use of an operator. ``emit`` gets LLVM's builder and the operands."""
    function = function or (lambda *operands: None)
    result, *parameters = ({int: types.int64, None: types.void, Row: Row.numba_type}[each] for each in (gives, *takes))
    declare(function, result(*parameters), lambda context, builder, signature, operands: emit(builder, *operands))
    return function


def _as_row(builder: Any, value: Any) -> Any:
    return value if value.type == _ROW else splat(builder, _ROW, value)


def _combine(method: str, builder: Any, left: Any, right: Any) -> Any:
    return getattr(builder, method)(left, _as_row(builder, right))


def _signs(builder: Any, row: Any) -> Any:
    if not _IS_AVX2:
        return builder.zext(builder.bitcast(builder.icmp_signed("<", row, _ROW(None)), _HALF_WORD), _WORD)
    masks = []  # For AVX2, LLVM would turn anything but assembly into a long chain of shuffles.
    for first in range(0, WARP_SIZE, 4):
        four = builder.shuffle_vector(row, row, llvm.VectorType(_HALF_WORD, 4)(_LANES[first : first + 4]))
        bits = builder.asm(llvm.FunctionType(_WORD, [four.type]), "vmovmskpd $1, ${0:k}", "=r,x", [four], False)
        masks.append(builder.shl(bits, _WORD(first)))
    return reduce(builder.or_, masks)


def _compare(sign: str, builder: Any, left: Any, right: Any) -> Any:
    return _signs(builder, builder.sext(builder.icmp_signed(sign, left, _as_row(builder, right)), _ROW))


def _load(kind: Any, builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _store(builder: Any, address: Any, row: Any) -> None:
    builder.store(row, builder.inttoptr(address, row.type.as_pointer()), align=1)


def _where(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return builder.select(builder.bitcast(builder.trunc(mask, _HALF_WORD), _FLAGS), chosen, other)


def _reduce(how: str, builder: Any, row: Any) -> Any:
    name = f"llvm.vector.reduce.{how}.v{WARP_SIZE}i64"
    return builder.call(cgutils.get_or_insert_function(builder.module, llvm.FunctionType(_WORD, [_ROW]), name), [row])


def _disguised(builder: Any, address: Any) -> Any:
    return builder.asm(llvm.FunctionType(_WORD, [_WORD]), "", "=r,0", [address], side_effect=False)


_METHODS = {"add": "add", "sub": "sub", "and_": "and_", "or_": "or_", "xor": "xor", "lshift": "shl", "rshift": "ashr"}
for _right in (Row, int):
    for _name, _method in _METHODS.items():
        _primitive(Row, [Row, _right], partial(_combine, _method), getattr(operator, _name))
    for _name, _sign in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        _primitive(int, [Row, _right], partial(_compare, _sign), getattr(operator, _name))

load = _primitive(Row, [int], partial(_load, _ROW))
store = _primitive(None, [int, Row], _store)
repeated = _primitive(Row, [int], _as_row)
lane_numbers = _primitive(Row, [], lambda builder: _ROW(_LANES))
where = _primitive(Row, [int, Row, Row], _where)
"""Takes a mask and two rows, and gives the first row in the mask's lanes."""
negative = _primitive(int, [Row], _signs)
"""A faster ``row < 0``."""
smallest = _primitive(int, [Row], partial(_reduce, "smin"))
union = _primitive(int, [Row], partial(_reduce, "or"))
"""The bits that any lane has."""
_same = _primitive(int, [int], _disguised)
"""Hides from LLVM that a store goes where a load came from. It would make a masked store, which is often slow."""
shifted = _primitive(Row, [Row], lambda builder, row: builder.shuffle_vector(row, row, _HALF_ROW([0, *_LANES[:-1]])))
"""Each lane gets the value of the lane before it. Lane 0 keeps its own."""
_load_halves = _primitive(Row, [int], lambda builder, address: builder.zext(_load(_HALF_ROW, builder, address), _ROW))
_store_halves = _primitive(
    None, [int, Row], lambda builder, at, row: _store(builder, at, builder.trunc(row, _HALF_ROW))
)


@inlined
def fill(target: Address, mask: int, values: Row) -> None:
    """Store only the lanes of the mask."""
    store(_same(target), values if mask == ALL_LANES else where(mask, values, load(target)))


@inlined
def gather(target: Address, start: Address, offsets: Address, size: int, is_dense: bool) -> None:
    """Store a row with the unsigned number of ``size`` bytes at each lane's offset, which dense lanes have in order."""
    if is_dense and size >= 4:
        first = start + pointer(np.int64, offsets)[0]
        store(target, load(first) if size == 8 else _load_halves(first))
    else:
        _gather_lanes(target, start, offsets, size)


@native
def _gather_lanes(target: Address, start: Address, offsets: Address, size: int) -> None:
    row, at = pointer(np.int64, target), pointer(np.int64, offsets)
    if size == 8:
        for lane in range(WARP_SIZE):
            row[lane] = pointer(np.int64, start + at[lane])[0]
    elif size == 4:
        for lane in range(WARP_SIZE):
            row[lane] = pointer(np.uint32, start + at[lane])[0]
    elif size == 2:
        for lane in range(WARP_SIZE):
            row[lane] = pointer(np.uint16, start + at[lane])[0]
    else:
        for lane in range(WARP_SIZE):
            row[lane] = pointer(np.uint8, start + at[lane])[0]


@native
def scatter(source: Address, start: Address, offsets: Address, size: int, is_dense: bool, lanes: int) -> None:
    """The reverse of `gather`, for some lanes. Of those at one offset, the last wins."""
    row, at = pointer(np.int64, source), pointer(np.int64, offsets)
    if is_dense and size == 8:
        fill(start + at[0], lanes, load(source))
    elif is_dense and size == 4 and lanes == ALL_LANES:
        _store_halves(start + at[0], load(source))
    else:
        while lanes:
            write_bits(start + at[lowest(lanes)], row[lowest(lanes)], size)
            lanes &= lanes - 1
