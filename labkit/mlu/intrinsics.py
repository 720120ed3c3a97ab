"""The MLU's instruction table: one row for each intrinsic.

A row names a *family*, which says how the engine reads the operands. An element-wise row also brings the
function for one element, which the engine compiles: it takes two float32 values and whether the result is half.
On integers, the engine applies the scalar ``operation`` that the row names. An intrinsic with several forms has
several rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum, auto

import numpy as np

from labkit.compiler.types import Scalar
from labkit.mlu.device import SERIES_300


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
    UNION8 = 32


FIRST_DIRECTION = 32
DIRECTIONS = {f"{src.name}2{dst.name}": FIRST_DIRECTION + 4 * src + dst for src in Space for dst in Space}

SPECIALS: tuple[str, ...] = ("taskId", "taskDim", "coreId", "coreDim", "clusterId", "clusterDim")
SPECIALS += tuple(f"task{name}{axis}" for name in ("Id", "Dim") for axis in "XYZ")

FUSIONS = {f"FUSION_F{first}{second}": 3 * i + j for i, first in enumerate("ASM") for j, second in enumerate("ASM")}
"""Each letter is a step: add, subtract or multiply."""


class Family(IntEnum):
    COPY = auto()
    COPY_ASYNC = auto()
    MOVE = auto()
    FILL = auto()
    FILL_SHARED = auto()
    ATOMIC = auto()
    PAIR = auto()
    CYCLIC = auto()
    UNARY = auto()
    QUANTISE = auto()
    DEQUANTISE = auto()
    FUSION = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    COUNT = auto()
    TO_SCALAR = auto()
    REDUCE_SUM = auto()
    POOL = auto()
    COLLECT = auto()
    MASKMOVE = auto()
    LOOKUP = auto()
    TRANSPOSE = auto()
    PAD = auto()
    RESHAPE_FILTER = auto()
    CONV = auto()
    MLP = auto()
    MATMUL = auto()
    SYNC = auto()
    SYNC_CLUSTER = auto()
    SYNC_ALL = auto()


class Variant(IntEnum):
    """What sets a row apart from the others of its family."""

    PLAIN = 0
    AVERAGE = auto()
    COUNT = auto()
    FIRST = auto()
    LAST = auto()
    MIRROR = auto()
    ROTATE90 = auto()
    ROTATE180 = auto()
    ROTATE270 = auto()
    GDRAM = auto()
    SRAM = auto()
    FETCH = auto()
    """An atomic that also gives the old values."""
    WITHOUT_MEMORY_CORE = auto()
    NUMBERED = auto()


HALF, FLOAT, INT8, INT16, INT32 = Scalar.FLOAT16, Scalar.FLOAT32, Scalar.INT8, Scalar.INT16, Scalar.INT32
FLOATS, QUANTISED, ANY = (HALF, FLOAT), (INT8, INT16), tuple(Scalar)
INTEGERS = (INT8, INT16, INT32, Scalar.INT64, Scalar.UINT8, Scalar.UINT16, Scalar.UINT32)
NUMBERS = FLOATS + INTEGERS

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


@dataclass(frozen=True)
class Either:
    """A pointer to the destination's type, or a scalar that is converted to it."""

    name: str


@dataclass(frozen=True)
class Fusion:
    """One of `FUSIONS`. It is a constant, and becomes the call's variant."""

    name: str


Parameter = Pointer | Element | Either | Fusion | str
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
    operation: str = ""
    """The name of a scalar operation: on integer elements, or for each step of an atomic or a pool."""
    bitwise: bool = False
    """Whether elements are taken as unsigned integers of their own size."""
    variant: int = Variant.PLAIN
    result: Scalar | str | None = None
    """The type of the number that it gives, or the pointer whose type that is."""
    since: int = 0
    """The first architecture that has it."""


def narrowed(value: float, half: bool) -> float:
    """An intermediate result, rounded as the data's type would hold it. The engine has a native version."""
    return float(np.float16(value)) if half else value


def _relu(a: float) -> float:
    return np.float32(0) if a < 0 else a  # type: ignore[return-value]


def _half_step(a: float) -> float:
    """The gap between the halves on either side of a number."""
    return float(2.0 ** (min(max(np.floor(np.log2(abs(np.float64(a)))), -14), 15) - 10))


def _away(a: float) -> float:
    return math.copysign(np.ceil(abs(a)), a)


def _half_towards(a: float, up: bool) -> float:
    """The next half above or below. A finite number overflows only in the direction of the rounding."""
    step = _half_step(a)
    if math.isinf(a):
        return a
    return float(max(np.ceil(a / step) * step, -65504.0) if up else min(np.floor(a / step) * step, 65504.0))


_DST, _SRC, _MASK = Pointer("dst"), Pointer("src", like="dst"), Pointer("mask", like="dst")
_NUMBERS, _ANY = Pointer("dst", NUMBERS), Pointer("dst", ANY)
_A, _B, _SEG = Pointer("a", like="dst"), Pointer("b", like="dst"), Pointer("seg", like="dst")
_STRIDES = ("dst_stride", "src_stride", "segnum")
_COPY = (_ANY, Pointer("src", ANY), "bytes", "direction")
_TWO_STRIDES = tuple(
    f"{end}_{name}{level}" for end in ("dst", "src") for level in "12" for name in ("stride", "segnum")
)
_BIAS = Pointer("bias", like="dst")
_WINDOW = ("h", "w", "kh", "kw", "stride_x", "stride_y")

_add: ElementFunction = lambda a, b, half: a + b  # noqa: E731
_sub: ElementFunction = lambda a, b, half: a - b  # noqa: E731
_mul: ElementFunction = lambda a, b, half: a * b  # noqa: E731

_BINARY: dict[str, tuple[str, ElementFunction | None, str]] = {
    "add": ("{} + {}", _add, "add"),
    "sub": ("{} - {}", _sub, "sub"),
    "mul": ("{} * {}", _mul, "mul"),
    "maxequal": ("the larger of {} and {}", lambda a, b, half: np.maximum(a, b), "max"),
    "minequal": ("the smaller of {} and {}", lambda a, b, half: np.minimum(a, b), "min"),
    "eq": ("1 if {} == {} else 0", lambda a, b, half: a == b, "eq"),
    "ne": ("1 if {} != {} else 0", lambda a, b, half: a != b, "ne"),
    "gt": ("1 if {} > {} else 0", lambda a, b, half: a > b, "gt"),
    "ge": ("1 if {} >= {} else 0", lambda a, b, half: a >= b, "ge"),
    "lt": ("1 if {} < {} else 0", lambda a, b, half: a < b, "lt"),
    "le": ("1 if {} <= {} else 0", lambda a, b, half: a <= b, "le"),
    "and_": ("1 if neither {} nor {} is 0, else 0; assumed", lambda a, b, half: (a != 0) & (b != 0), ""),
    "or_": ("1 if {} or {} is not 0, else 0; assumed", lambda a, b, half: (a != 0) | (b != 0), ""),
    "xor": ("1 if just one of {} and {} is 0, else 0; assumed", lambda a, b, half: (a != 0) ^ (b != 0), ""),
    "band": ("the bits of {} & {}", None, "and"),
    "bor": ("the bits of {} | {}", None, "or"),
    "bxor": ("the bits of {} ^ {}", None, "xor"),
}
"""Meaning, function on floats, and operation on integers. Each has a form with a vector, a scalar and a segment."""
_WITH_SCALAR = {name: f"{name}_const" for name in ("add", "sub", "mul")}
_WITH_SCALAR |= {"maxequal": "maxeq_scalar", "minequal": "mineq_scalar"}

_FUNCTIONS: dict[str, tuple[str, ElementFunction]] = {
    "active_sigmoid": ("1 / (1 + exp(-{}))", lambda a, b, half: 1 / (1 + math.exp(-np.float64(a)))),
    "active_exp": ("exp({})", lambda a, b, half: math.exp(np.float64(a))),
    "active_log": ("log({})", lambda a, b, half: math.log(np.float64(a))),
    "active_rsqrt": ("1 / sqrt({})", lambda a, b, half: 1 / math.sqrt(np.float64(a))),
    "active_recip": ("1 / {}", lambda a, b, half: 1 / np.float64(a)),
    "active_sqrt": ("sqrt({})", lambda a, b, half: math.sqrt(a)),
    "active_tanh": ("tanh({})", lambda a, b, half: math.tanh(np.float64(a))),
    "active_sin": ("sin({})", lambda a, b, half: math.sin(np.float64(a))),
    "active_cos": ("cos({})", lambda a, b, half: math.cos(np.float64(a))),
    "log2": ("log2({})", lambda a, b, half: np.log2(np.float64(a))),
    "pow2": ("2 ** {}", lambda a, b, half: np.exp2(np.float64(a))),
}

_floor: ElementFunction = lambda a, b, half: np.floor(np.float64(a) * b)  # noqa: E731
_ROUNDINGS: dict[str, tuple[str, ElementFunction, ElementFunction]] = {
    "rd": ("to nearest (ties to even)", _mul, _mul),
    "tz": ("towards zero", lambda a, b, half: np.trunc(a * b), lambda a, b, half: _half_towards(a, a < 0)),
    "oz": ("away from zero", lambda a, b, half: _away(np.float64(a) * b), lambda a, b, half: _half_towards(a, a > 0)),
    "dn": ("down", _floor, lambda a, b, half: _half_towards(a, False)),
    "up": ("up", lambda a, b, half: np.ceil(np.float64(a) * b), lambda a, b, half: _half_towards(a, True)),
}
"""By suffix: the meaning, the function that rounds to an integer, and the one that rounds to a half."""
_TYPE_NAMES = {HALF: "half", FLOAT: "float", INT8: "int8", INT16: "int16", INT32: "int32", Scalar.UINT8: "uchar"}


def _binary(name: str, meaning: str, element: ElementFunction | None, operation: str) -> list[Intrinsic]:
    def form(name: str, family: Family, parameters: tuple[Parameter, ...], left: str, right: str) -> Intrinsic:
        text = f"dst[i] = {meaning.format(left, right)}"
        return Intrinsic(name, family, parameters, text, element, operation=operation, bitwise=not element)

    stem = name.rstrip("_")
    with_scalar = (_NUMBERS if element else Pointer("dst", INTEGERS), _SRC, Element("c"), "n")
    return [
        form(name, Family.PAIR, (_NUMBERS if element else _ANY, _A, _B, "n"), "a[i]", "b[i]"),
        form(_WITH_SCALAR.get(name, f"{stem}_scalar"), Family.PAIR, with_scalar, "src[i]", "c"),
        form(f"cycle_{stem}", Family.CYCLIC, (_NUMBERS, _SRC, _SEG, "n_src", "n_seg"), "src[i]", "seg[i % n_seg]"),
    ]


def _pair(name: str, meaning: str, element: ElementFunction, passes: int) -> Intrinsic:
    return Intrinsic(name, Family.PAIR, (_DST, _A, _B, "n"), f"dst[i] = {meaning}", element, passes)


def _division(name: str, meaning: str, element: ElementFunction, operation: str) -> Intrinsic:
    meaning = f"dst[i] = {meaning}; b may be a scalar. An integer divided by 0 gives 0; assumed"
    return Intrinsic(name, Family.PAIR, (_NUMBERS, _A, Either("b"), "n"), meaning, element, 4, operation=operation)


def _shift(name: str, meaning: str, operation: str, *, bitwise: bool) -> Intrinsic:
    parameters = (Pointer("dst", INTEGERS), _SRC, Either("bits"), "n")
    return Intrinsic(name, Family.PAIR, parameters, f"dst[i] = {meaning}", operation=operation, bitwise=bitwise)


def _unary(name: str, meaning: str, element: ElementFunction | None, passes: int = 1, dst: Pointer = _DST) -> Intrinsic:
    return Intrinsic(name, Family.UNARY, (dst, _SRC, "n"), f"dst[i] = {meaning.format('src[i]')}", element, passes)


def _converts(source: Scalar, target: Scalar) -> bool:
    return source is not target and (source.is_float or target.is_float or (source.is_signed and target.is_signed))


def _conversions(source: Scalar, target: Scalar) -> list[Intrinsic]:
    """One for each way of rounding, unless the target is the wider or the source an integer."""
    name, ends = f"{_TYPE_NAMES[source]}2{_TYPE_NAMES[target]}", (Pointer("dst", (target,)), Pointer("src", (source,)))
    family, parameters, value = Family.UNARY, (*ends, "n"), "src[i]"
    if source.is_signed and target.is_signed:
        family, value = Family.QUANTISE, "src[i] * 2**(src_pos - dst_pos), to nearest and saturating; assumed"
        return [Intrinsic(name, family, (*parameters, "dst_pos", "src_pos"), f"dst[i] = {value}", _mul)]
    if source.is_signed:
        return [Intrinsic(name, Family.DEQUANTISE, (*parameters, "pos"), "dst[i] = src[i] * 2**pos", _mul)]
    if target is FLOAT or not source.is_float:
        return [Intrinsic(name, family, parameters, "dst[i] = src[i]", _mul)]
    if target.is_signed:
        family, value = Family.QUANTISE, "src[i] / 2**pos"
    return [
        Intrinsic(
            f"{name}_{suffix}",
            family,
            (*parameters, "pos") if target.is_signed else parameters,
            f"dst[i] = {value}, rounded {how}{'' if target.is_float else ' and saturating'}; assumed",
            to_half if target.is_float else to_integer,
        )
        for suffix, (how, to_integer, to_half) in _ROUNDINGS.items()
    ]


def _extreme(name: str, family: Family, adjective: str) -> Intrinsic:
    meaning = f"dst[0] is the {adjective} element; dst[1] holds its index as raw uint16 (half) or uint32 (float) bits"
    return Intrinsic(name, family, (_DST, _SRC, "n"), meaning)


def _to_scalar(name: str, variant: Variant, result: Scalar | str, meaning: str) -> Intrinsic:
    return Intrinsic(name, Family.TO_SCALAR, (Pointer("src"), "n"), f"gives {meaning}", variant=variant, result=result)


def _pool(name: str, meaning: str, operation: str, variant: Variant = Variant.PLAIN) -> Intrinsic:
    meaning = f"the {meaning} of each kh x kw window of src[h, w, c]. The strides are kw and kh unless given; assumed"
    parameters = (_NUMBERS, _SRC, "c", *_WINDOW)
    return Intrinsic(name, Family.POOL, parameters, meaning, optional=_WINDOW[4:], operation=operation, variant=variant)


def _turn(name: str, variant: Variant, meaning: str) -> Intrinsic:
    return Intrinsic(
        name, Family.TRANSPOSE, (_ANY, _SRC, "height", "width"), f"{meaning}; not in place", variant=variant
    )


def _atomics(name: str, meaning: str, types: tuple[Scalar, ...]) -> list[Intrinsic]:
    meaning, operation = f"in GDRAM, target[i] becomes {meaning} in one step", "" if name == "exch" else name
    row = Intrinsic("", Family.ATOMIC, (), meaning, optional=("n",), operation=operation)
    fetching = (Pointer("dst", types), Pointer("target", like="dst"), Either("value"), "n")
    return [
        replace(row, name=f"atomic_reduce_{name}", parameters=(Pointer("target", types), Either("value"), "n")),
        replace(
            row,
            name=f"atomic_{name}",
            parameters=fetching,
            variant=Variant.FETCH,
            meaning=f"{meaning}; dst gets the old",
        ),
    ][not operation :]


def _fill_shared(space: Variant) -> Intrinsic:
    name, meaning = f"{space.name.lower()}set", f"dst[i] = value, in {space.name}"
    return Intrinsic(name, Family.FILL_SHARED, (_ANY, "n", Element("value")), meaning, variant=space)


def _sync(name: str, family: Family, whom: str, variant: Variant = Variant.PLAIN) -> Intrinsic:
    parameters = ("number", "cores") if variant is Variant.NUMBERED else ()
    return Intrinsic(name, family, parameters, f"sync, then waits for {whom}", variant=variant)


TABLE = (
    *(
        Intrinsic(name, family, (*_COPY, *strides), meaning, optional=_STRIDES)
        for name, family, meaning in [
            ("memcpy", Family.COPY, "copies bytes and waits; with strides, segnum + 1 pieces"),
            ("memcpy_async", Family.COPY_ASYNC, "starts the same copy and does not wait"),
        ]
        for strides in (_STRIDES, _TWO_STRIDES)
    ),
    Intrinsic(
        "move", Family.MOVE, (*_COPY[:3], *_STRIDES), "copies bytes within NRAM, in the vector unit", optional=_STRIDES
    ),
    Intrinsic("nramset", Family.FILL, (_ANY, "n", Element("value")), "dst[i] = value"),
    Intrinsic("write_zero", Family.FILL, (_ANY, "n"), "dst[i] = 0"),
    _fill_shared(Variant.GDRAM),
    _fill_shared(Variant.SRAM),
    *_atomics("add", "target[i] + value[i]", NUMBERS),
    *_atomics("max", "the larger of itself and value[i]", NUMBERS),
    *_atomics("min", "the smaller of itself and value[i]", NUMBERS),
    *_atomics("exch", "value[i]", NUMBERS),
    *_atomics("and", "target[i] & value[i]", INTEGERS),
    *_atomics("or", "target[i] | value[i]", INTEGERS),
    *_atomics("xor", "target[i] ^ value[i]", INTEGERS),
    *(row for name, definition in _BINARY.items() for row in _binary(name, *definition)),
    _division("div", "a[i] / b[i]", lambda a, b, half: a / b, "quot"),
    _division("rem", "the remainder of a[i] / b[i], with the sign of a[i]", lambda a, b, half: np.fmod(a, b), "rem"),
    _shift("sll", "src[i] << bits", "shl", bitwise=True),
    _shift("srl", "src[i] >> bits, filling with zeros", "shr", bitwise=True),
    _shift("sra", "src[i] >> bits, keeping the sign", "shr", bitwise=False),
    _pair("maximum", "the larger of a[i] and b[i], passing over NaN; assumed", lambda a, b, half: np.fmax(a, b), 1),
    _pair("minimum", "the smaller of a[i] and b[i], passing over NaN; assumed", lambda a, b, half: np.fmin(a, b), 1),
    _pair("svmax_relu", "b[i] + relu(a[i] - b[i])", lambda a, b, half: b + _relu(narrowed(a - b, half)), 3),
    _pair("svmin_relu", "b[i] - relu(b[i] - a[i])", lambda a, b, half: b - _relu(narrowed(b - a, half)), 3),
    Intrinsic(
        "fusion",
        Family.FUSION,
        (Fusion("op"), _NUMBERS, _SRC, Either("a"), Either("b"), "n_src", "n_seg"),
        "two steps with one rounding (assumed): FUSION_FMA is src * a + b. a and b are scalars, or repeat every n_seg",
        optional=("n_seg",),
        since=SERIES_300,
    ),
    _unary("not_", "1 if {} is 0, else 0; assumed", lambda a, b, half: a == 0, dst=_NUMBERS),
    replace(_unary("bnot", "the bits of ~{}", None, dst=_ANY), operation="xor", bitwise=True),
    replace(_unary("active_abs", "abs({})", lambda a, b, half: abs(a), dst=_NUMBERS), operation="abs"),
    _unary("active_relu", "max({}, 0)", lambda a, b, half: _relu(a)),
    _unary("active_sign", "-1 if {} < 0, else 1; assumed", lambda a, b, half: -1 if a < 0 else 1),
    _unary("floor", "floor({})", _floor),
    *(_unary(name, meaning, element, passes=4) for name, (meaning, element) in _FUNCTIONS.items()),
    *(
        row
        for source in _TYPE_NAMES
        for target in _TYPE_NAMES
        if _converts(source, target)
        for row in _conversions(source, target)
    ),
    _extreme("max", Family.MAXIMUM, "largest"),
    _extreme("min", Family.MINIMUM, "smallest"),
    Intrinsic("count", Family.COUNT, (_ANY, Pointer("src"), "n"), "counts non-zeros into a uint32"),
    _to_scalar("count", Variant.COUNT, Scalar.UINT32, "the number of non-zeros"),
    _to_scalar("sum", Variant.PLAIN, "src", "the sum, with one rounding; assumed"),
    _to_scalar("findfirst1", Variant.FIRST, Scalar.UINT32, "the index of the first non-zero, or 0xFFFFFFFF"),
    _to_scalar("findlast1", Variant.LAST, Scalar.UINT32, "the index of the last non-zero, or 0xFFFFFFFF"),
    Intrinsic("reduce_sum", Family.REDUCE_SUM, (_DST, _SRC, "n"), "sums each 128 bytes into their first element"),
    _pool("sumpool", "sum", "add"),
    _pool("avgpool", "mean", "add", Variant.AVERAGE),
    _pool("maxpool", "largest", "max"),
    _pool("minpool", "smallest", "min"),
    Intrinsic("collect", Family.COLLECT, (_NUMBERS, _SRC, _MASK, "n"), "packs the elements whose mask is not 0"),
    Intrinsic(
        "filter",
        Family.COLLECT,
        (_NUMBERS, _SRC, _MASK, "n"),
        "collect, which also gives the count",
        result=Scalar.UINT32,
    ),
    Intrinsic(
        "maskmove", Family.MASKMOVE, (_NUMBERS, _SRC, _MASK, "n"), "dst[i] = src[i] where mask[i] is not 0; assumed"
    ),
    Intrinsic(
        "lut",
        Family.LOOKUP,
        (_NUMBERS, Pointer("index", INTEGERS), Pointer("table", like="dst"), "n", "n_table"),
        "dst[i] = table[index[i]], or 0 for an index outside the table; assumed",
    ),
    _turn("transpose", Variant.PLAIN, "dst[width, height] from src[height, width]"),
    _turn("mirror", Variant.MIRROR, "reverses each row of src[height, width]"),
    _turn("rotate90", Variant.ROTATE90, "turns src[height, width] a quarter turn clockwise (assumed)"),
    _turn("rotate180", Variant.ROTATE180, "turns src[height, width] half a turn"),
    _turn("rotate270", Variant.ROTATE270, "turns src[height, width] a quarter turn anticlockwise (assumed)"),
    Intrinsic(
        "pad",
        Family.PAD,
        (_ANY, _SRC, "c", "h", "w", "top", "bottom", "left", "right"),
        "puts zeros round src[h, w, c]",
    ),
    Intrinsic(
        "reshape_filter",
        Family.RESHAPE_FILTER,
        (_ANY, _SRC, "co", "kh", "kw", "ci"),
        "puts the channels of src[co, kh, kw, ci] into the order that WRAM needs; not in place",
    ),
    Intrinsic(
        "conv",
        Family.CONV,
        (_DST, Pointer("src", QUANTISED), Pointer("filter", QUANTISED), _BIAS, "ci", *_WINDOW, "co", "pos"),
        "convolves src[h, w, ci] with filter[co, kh, kw, ci] in WRAM, unpadded: the exact sum * 2**pos + bias",
        optional=("bias",),
    ),
    Intrinsic(
        "conv",
        Family.CONV,
        (_DST, Pointer("src"), Pointer("filter", like="src"), _BIAS, "ci", *_WINDOW, "co"),
        "the same on half or float, summed in float",
        optional=("bias",),
        since=SERIES_300,
    ),
    Intrinsic(
        "matmul",
        Family.MATMUL,
        (_DST, Pointer("a"), Pointer("b", like="a"), "m", "k", "n"),
        "dst[m, n] = a[m, k] times b, summed in float. b is in WRAM, as a filter of n channels of k elements",
        since=SERIES_300,
    ),
    Intrinsic(
        "matmul",
        Family.MATMUL,
        (_DST, Pointer("a", QUANTISED), Pointer("b", QUANTISED), "m", "k", "n", "pos"),
        "the same on int8 or int16: the exact sum * 2**pos",
        since=SERIES_300,
    ),
    Intrinsic(
        "mlp",
        Family.MLP,
        (_DST, Pointer("src", QUANTISED), _BIAS, Pointer("weight", QUANTISED), "height", "width", "pos"),
        "weight[height, width] in WRAM times src[width]: the exact sum * 2**pos + bias",
    ),
    Intrinsic("sync", Family.SYNC, (), "waits for this core's own copies and vector work"),
    _sync("sync_cluster", Family.SYNC_CLUSTER, "the cluster's other cores"),
    _sync("sync_all", Family.SYNC_ALL, "all the cores that run together"),
    _sync("sync_cluster_ipu", Family.SYNC_CLUSTER, "the cluster, without its memory core", Variant.WITHOUT_MEMORY_CORE),
    _sync("sync_all_ipu", Family.SYNC_ALL, "the whole job, without its memory cores", Variant.WITHOUT_MEMORY_CORE),
    _sync("barrier", Family.SYNC_CLUSTER, "that many cores of the cluster to reach this number", Variant.NUMBERED),
)

FORMS = {row.name: tuple(other for other in TABLE if other.name == row.name) for row in TABLE}
INTRINSICS = {name: forms[0] for name, forms in FORMS.items()}
ELEMENT_FUNCTIONS = tuple(dict.fromkeys(row.element for row in TABLE if row.element))
ELEMENT_HELPERS = (_relu, _away, _half_step, _half_towards)
"""Plain functions that the element functions call, which the engine must compile too. Each calls only earlier ones."""
