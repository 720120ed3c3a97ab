"""The MLU's instruction table: one row for each intrinsic.

A row names a *family*, which says how the engine reads the operands. An element-wise row also brings the
function for one element, which the engine compiles: it takes two float32 values and whether the data is half.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np

from labkit.compiler.types import Scalar


class Space(IntEnum):
    GDRAM = 0
    SRAM = 1
    NRAM = 2
    WRAM = 3


class TaskType(IntEnum):
    """The value is the number of cores that run together."""

    BLOCK = 1
    UNION1 = 4
    UNION2 = 8
    UNION4 = 16


FIRST_DIRECTION = 32
DIRECTIONS = {f"{src.name}2{dst.name}": FIRST_DIRECTION + 4 * src + dst for src in Space for dst in Space}

SPECIALS = ("taskId", "taskDim", "coreId", "coreDim", "clusterId", "clusterDim")


class Family(IntEnum):
    COPY = auto()
    COPY_ASYNC = auto()
    FILL = auto()
    PAIR = auto()
    SCALED = auto()
    CYCLIC = auto()
    UNARY = auto()
    QUANTISE = auto()
    DEQUANTISE = auto()
    RETYPE = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    COLLECT = auto()
    COUNT = auto()
    MASKMOVE = auto()
    TRANSPOSE = auto()
    CONV = auto()
    MLP = auto()
    SYNC = auto()
    SYNC_CLUSTER = auto()
    SYNC_ALL = auto()


HALF, FLOAT, INT8, INT16 = Scalar.FLOAT16, Scalar.FLOAT32, Scalar.INT8, Scalar.INT16
FLOATS, QUANTISED, ANY = (HALF, FLOAT), (INT8, INT16), tuple(Scalar)

ElementFunction = Callable[[float, float, bool], float]


@dataclass(frozen=True)
class Pointer:
    name: str
    types: tuple[Scalar, ...] = FLOATS
    like: str = ""
    """Another pointer whose type this one must share."""


@dataclass(frozen=True)
class Element:
    """A scalar that is converted to the destination's type."""

    name: str


Parameter = Pointer | Element | str
"""A plain name is an integer."""


def name_of(parameter: Parameter) -> str:
    return parameter if isinstance(parameter, str) else parameter.name


@dataclass(frozen=True)
class Intrinsic:
    name: str
    family: Family
    parameters: tuple[Parameter, ...]
    meaning: str
    element: ElementFunction | None = None
    passes: int = 1
    """Trips through the vector unit. More than one is assumed, except for the three-step helpers."""
    optional: tuple[str, ...] = ()
    """Parameters that are all given or all left out."""


def narrowed(value: float, half: bool) -> float:
    """An intermediate result, rounded as the data's type would hold it. The engine has a native version."""
    return float(np.float16(value)) if half else value


def _relu(a: float) -> float:
    return np.float32(0) if a < 0 else a  # type: ignore[return-value]


_DST, _SRC, _MASK = Pointer("dst"), Pointer("src", like="dst"), Pointer("mask", like="dst")
_STRIDES = ("dst_stride", "src_stride", "segnum")
_COPY = (Pointer("dst", ANY), Pointer("src", ANY), "bytes", "direction", *_STRIDES)
_BIAS = Pointer("bias", like="dst")

_add: ElementFunction = lambda a, b, half: a + b  # noqa: E731
_sub: ElementFunction = lambda a, b, half: a - b  # noqa: E731
_mul: ElementFunction = lambda a, b, half: a * b  # noqa: E731
_CHOICES: dict[str, tuple[str, ElementFunction]] = {
    "maxequal": ("the larger of {} and {}", lambda a, b, half: np.maximum(a, b)),
    "minequal": ("the smaller of {} and {}", lambda a, b, half: np.minimum(a, b)),
    "eq": ("1 if {} == {} else 0", lambda a, b, half: a == b),
    "ne": ("1 if {} != {} else 0", lambda a, b, half: a != b),
    "gt": ("1 if {} > {} else 0", lambda a, b, half: a > b),
    "ge": ("1 if {} >= {} else 0", lambda a, b, half: a >= b),
    "lt": ("1 if {} < {} else 0", lambda a, b, half: a < b),
    "le": ("1 if {} <= {} else 0", lambda a, b, half: a <= b),
}


def _pair(name: str, meaning: str, element: ElementFunction, passes: int = 1) -> Intrinsic:
    parameters = (_DST, Pointer("a", like="dst"), Pointer("b", like="dst"), "n")
    return Intrinsic(name, Family.PAIR, parameters, f"dst[i] = {meaning}", element, passes)


def _scaled(name: str, sign: str, element: ElementFunction) -> Intrinsic:
    return Intrinsic(name, Family.SCALED, (_DST, _SRC, Element("c"), "n"), f"dst[i] = src[i] {sign} c", element)


def _cyclic(name: str, meaning: str, element: ElementFunction) -> Intrinsic:
    parameters = (_DST, _SRC, Pointer("seg", like="dst"), "n_src", "n_seg")
    return Intrinsic(name, Family.CYCLIC, parameters, f"dst[i] = {meaning.format('src[i]', 'seg[i % n_seg]')}", element)


def _active(name: str, meaning: str, element: ElementFunction, passes: int = 4) -> Intrinsic:
    return Intrinsic(f"active_{name}", Family.UNARY, (_DST, _SRC, "n"), f"dst[i] = {meaning}", element, passes)


def _conversion(name: str, source: Scalar, target: Scalar) -> Intrinsic:
    parameters = (Pointer("dst", (target,)), Pointer("src", (source,)), "n")
    if not target.is_float:
        meaning = "dst[i] = src[i] / 2**pos, to nearest (ties to even) and saturating; assumed"
        return Intrinsic(name, Family.QUANTISE, (*parameters, "pos"), meaning, _mul)
    if not source.is_float:
        return Intrinsic(name, Family.DEQUANTISE, (*parameters, "pos"), "dst[i] = src[i] * 2**pos", _mul)
    return Intrinsic(name, Family.RETYPE, parameters, "dst[i] = src[i], to nearest", _mul)


def _extreme(name: str, family: Family, adjective: str) -> Intrinsic:
    meaning = f"dst[0] is the {adjective} element; dst[1] holds its index as raw uint16 (half) or uint32 (float) bits"
    return Intrinsic(name, family, (_DST, _SRC, "n"), meaning)


TABLE = (
    Intrinsic(
        "memcpy", Family.COPY, _COPY, "copies bytes and waits; with strides, segnum + 1 pieces", optional=_STRIDES
    ),
    Intrinsic("memcpy_async", Family.COPY_ASYNC, _COPY, "starts the same copy and does not wait", optional=_STRIDES),
    Intrinsic("nramset", Family.FILL, (Pointer("dst", ANY), "n", Element("value")), "dst[i] = value"),
    Intrinsic("write_zero", Family.FILL, (Pointer("dst", ANY), "n"), "dst[i] = 0"),
    _pair("add", "a[i] + b[i]", _add),
    _pair("sub", "a[i] - b[i]", _sub),
    _pair("mul", "a[i] * b[i]", _mul),
    *(_pair(name, meaning.format("a[i]", "b[i]"), element) for name, (meaning, element) in _CHOICES.items()),
    _pair("and_", "1 if neither a[i] nor b[i] is 0, else 0; assumed", lambda a, b, half: (a != 0) & (b != 0)),
    _pair("or_", "1 if a[i] or b[i] is not 0, else 0; assumed", lambda a, b, half: (a != 0) | (b != 0)),
    _pair("xor", "1 if just one of a[i] and b[i] is 0, else 0; assumed", lambda a, b, half: (a != 0) ^ (b != 0)),
    Intrinsic(
        "not_", Family.UNARY, (_DST, _SRC, "n"), "dst[i] = 1 if src[i] is 0, else 0; assumed", lambda a, b, half: a == 0
    ),
    _pair("svmax_relu", "b[i] + relu(a[i] - b[i])", lambda a, b, half: b + _relu(narrowed(a - b, half)), passes=3),
    _pair("svmin_relu", "b[i] - relu(b[i] - a[i])", lambda a, b, half: b - _relu(narrowed(b - a, half)), passes=3),
    _scaled("add_const", "+", _add),
    _scaled("sub_const", "-", _sub),
    _scaled("mul_const", "*", _mul),
    _cyclic("cycle_add", "{} + {}", _add),
    _cyclic("cycle_sub", "{} - {}", _sub),
    _cyclic("cycle_mul", "{} * {}", _mul),
    *(_cyclic(f"cycle_{name}", meaning, element) for name, (meaning, element) in _CHOICES.items()),
    _active("relu", "max(src[i], 0)", lambda a, b, half: _relu(a), passes=1),
    _active("abs", "abs(src[i])", lambda a, b, half: abs(a), passes=1),
    _active("sigmoid", "1 / (1 + exp(-src[i]))", lambda a, b, half: 1 / (1 + math.exp(-np.float64(a)))),
    _active("exp", "exp(src[i])", lambda a, b, half: math.exp(np.float64(a))),
    _active("log", "log(src[i])", lambda a, b, half: math.log(np.float64(a))),
    _active("rsqrt", "1 / sqrt(src[i])", lambda a, b, half: 1 / math.sqrt(np.float64(a))),
    _active("recip", "1 / src[i]", lambda a, b, half: 1 / np.float64(a)),
    _active("sqrt", "sqrt(src[i])", lambda a, b, half: math.sqrt(a)),
    _active("tanh", "tanh(src[i])", lambda a, b, half: math.tanh(np.float64(a))),
    _conversion("half2int8_rd", HALF, INT8),
    _conversion("half2int16_rd", HALF, INT16),
    _conversion("float2int8_rd", FLOAT, INT8),
    _conversion("float2int16_rd", FLOAT, INT16),
    _conversion("int82half", INT8, HALF),
    _conversion("int162half", INT16, HALF),
    _conversion("int82float", INT8, FLOAT),
    _conversion("int162float", INT16, FLOAT),
    _conversion("half2float", HALF, FLOAT),
    _conversion("float2half_rd", FLOAT, HALF),
    _extreme("max", Family.MAXIMUM, "largest"),
    _extreme("min", Family.MINIMUM, "smallest"),
    Intrinsic("collect", Family.COLLECT, (_DST, _SRC, _MASK, "n"), "packs the elements whose mask is not 0"),
    Intrinsic("count", Family.COUNT, (Pointer("dst", ANY), Pointer("src"), "n"), "counts non-zeros into a uint32"),
    Intrinsic("maskmove", Family.MASKMOVE, (_DST, _SRC, _MASK, "n"), "dst[i] = src[i] where mask[i] is not 0; assumed"),
    Intrinsic(
        "transpose",
        Family.TRANSPOSE,
        (Pointer("dst", ANY), Pointer("src", ANY, like="dst"), "height", "width"),
        "dst[width, height] from src[height, width]; not in place",
    ),
    Intrinsic(
        "conv",
        Family.CONV,
        (
            *(_DST, Pointer("src", QUANTISED), Pointer("filter", QUANTISED), _BIAS),
            *("ci", "h", "w", "kh", "kw", "stride_x", "stride_y", "co", "pos"),
        ),
        "convolves src[h, w, ci] with filter[co, kh, kw, ci] in WRAM, unpadded: the exact sum * 2**pos + bias",
        optional=("bias",),
    ),
    Intrinsic(
        "mlp",
        Family.MLP,
        (_DST, Pointer("src", QUANTISED), _BIAS, Pointer("weight", QUANTISED), "height", "width", "pos"),
        "weight[height, width] in WRAM times src[width]: the exact sum * 2**pos + bias",
    ),
    Intrinsic("sync", Family.SYNC, (), "waits for this core's own copies and vector work"),
    Intrinsic("sync_cluster", Family.SYNC_CLUSTER, (), "sync, then waits for the cluster's other cores"),
    Intrinsic("sync_all", Family.SYNC_ALL, (), "sync, then waits for all the cores that run together"),
)

INTRINSICS = {row.name: row for row in TABLE}
ELEMENT_FUNCTIONS = tuple(dict.fromkeys(row.element for row in TABLE if row.element))
ELEMENT_HELPERS = (_relu,)
"""Plain functions that the element functions call, which the engine must compile too."""
