"""The members of ``cuda`` that kernels use."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from labkit.compiler import ir, operators, values
from labkit.compiler.builder import Builder
from labkit.compiler.operators import apply, cast
from labkit.compiler.types import Scalar
from labkit.compiler.values import Builtin, Namespace, Special, Value, describe
from labkit.errors import KernelError
from labkit.languages.numba_cuda import libdevice, maths
from labkit.languages.numba_cuda.complex_numbers import ComplexType
from labkit.languages.numba_cuda.dialect import indices, on_the_gpu, subarray
from labkit.languages.numba_cuda.records import ComplexArray
from labkit.simt.device import WARP_SIZE
from labkit.simt.operations import MOST_DIMENSIONS, Access, Declaration, Strided

_WHOLE_WARP = ir.Constant(Scalar.UINT32, 0xFFFFFFFF)
_WORDS = (Scalar.INT32, Scalar.UINT32, Scalar.INT64, Scalar.UINT64)
_NUMBERS = (*_WORDS, Scalar.FLOAT32, Scalar.FLOAT64)
_VECTOR_ELEMENTS: dict[str, Scalar] = {f"{each}x": each for each in Scalar if each not in (Scalar.BOOL, Scalar.FLOAT16)}
_VECTOR_ELEMENTS |= {"float": Scalar.FLOAT32, "double": Scalar.FLOAT64} | {
    sign + name: Scalar(f"{sign}int{bits}")
    for sign in ("", "u")
    for name, bits in (("char", 8), ("short", 16), ("int", 32), ("long", 64), ("longlong", 64))
}
_ATOMIC_TYPES = {
    **dict.fromkeys(("add", "sub", "min", "max", "nanmin", "nanmax"), _NUMBERS),
    **dict.fromkeys(("and", "or", "xor", "exch", "cas"), _WORDS),
    **dict.fromkeys(("inc", "dec"), (Scalar.UINT32, Scalar.UINT64)),
}


def _special(name: str, builder: Builder) -> ir.Operand:
    on_the_gpu(builder, f"cuda.{name}")
    return builder.compute("special", Scalar.INT32, [], name)


def _per_axis(builder: Builder, ndim: Value, along: Callable[[str], Value]) -> Value:
    count = builder.need_constant(ndim, "The number of dimensions")
    if count not in (1, 2, 3):
        raise builder.error(f"A grid has 1, 2 or 3 dimensions, not {count}.")
    return along("x") if count == 1 else tuple(map(along, "xyz"[:count]))


def _grid(builder: Builder, ndim: Value) -> Value:
    def position(axis: str) -> Value:
        block, size, thread = (_special(f"{name}.{axis}", builder) for name in ("blockIdx", "blockDim", "threadIdx"))
        return apply(builder, "add", apply(builder, "mul", block, size), thread)

    return _per_axis(builder, ndim, position)


def _gridsize(builder: Builder, ndim: Value) -> Value:
    def size(axis: str) -> Value:
        return apply(builder, "mul", _special(f"gridDim.{axis}", builder), _special(f"blockDim.{axis}", builder))

    return _per_axis(builder, ndim, size)


def _declare(space: str, builder: Builder, shape: Value, dtype: Value, alignment: Value = None) -> Value:
    given = shape if isinstance(shape, tuple) else (shape,)
    if isinstance(dtype, ComplexType):
        parts = _declare(space, builder, (*given, values.integer(2)), dtype.part)
        return ComplexArray(
            subarray(builder, parts, (*[slice(None)] * len(given), values.integer(at))) for at in (0, 1)
        )
    sizes = tuple(builder.need_constant(size, f"The shape of a {space} array") for size in given)
    element, name = (
        builder.need_dtype(dtype),
        builder.target_name or f"the {space} array of line {builder.location.line}",
    )
    is_dynamic = space == "shared" and sizes == (0,)
    if not is_dynamic and not (0 < len(sizes) <= MOST_DIMENSIONS and min(sizes) > 0):
        detail = f"The shape is {sizes}, but it needs 1 to {MOST_DIMENSIONS} sizes, each at least 1."
        raise KernelError("capacity", detail, builder.location)
    site = (builder.call_site, element, sizes) if space == "shared" else None
    declaration = Declaration(name, space, element, None if is_dynamic else sizes, site=site)
    return builder.compute("buffer", Strided(element, len(sizes)), [], declaration)


def _constant_like(builder: Builder, ary: Value) -> Value:
    if not isinstance(ary, values.Table):
        raise builder.error(f"cuda.const.array_like takes a global NumPy array, but this is {describe(ary)}.")
    return builder.dialect.table(builder, ary)


def _barrier(combine: str, builder: Builder, predicate: Value) -> Value:
    return builder.compute("barrier", Scalar.INT32, [operators.truth(builder, predicate)], combine, pure=False)


def _mask(builder: Builder, mask: Value) -> ir.Operand:
    return cast(builder, builder.need_integer(mask, "The mask"), Scalar.UINT32)


def _syncwarp(builder: Builder, mask: Value = _WHOLE_WARP) -> None:
    builder.perform("syncwarp", [_mask(builder, mask)])


def _shuffle(mode: str, builder: Builder, mask: Value, value: Value, lane: Value) -> Value:
    number: Any = builder.need_scalar(value, "The shuffled value")
    source = cast(builder, builder.need_integer(lane, "The lane"), Scalar.INT64)
    return builder.compute("shuffle", number.type, [_mask(builder, mask), number, source], mode, pure=False)


def _vote(mode: str, builder: Builder, mask: Value, predicate: Value) -> Value:
    kind = Scalar.INT32 if mode == "ballot" else Scalar.BOOL
    return builder.compute("vote", kind, [_mask(builder, mask), operators.truth(builder, predicate)], mode, pure=False)


def _lanes_below(builder: Builder) -> Value:
    one = values.integer(1)
    below = apply(builder, "sub", apply(builder, "shl", one, _special("laneid", builder)), one)
    return cast(builder, below, Scalar.UINT32)


def _bits(name: str, builder: Builder, x: Value) -> Value:
    number: Any = builder.need_integer(x, "The argument")
    kind = number.type if number.type.size >= 4 or name in ("popc", "clz") else Scalar.UINT32
    if kind is Scalar.BOOL or name == "brev":
        kind = Scalar.UINT64 if kind.size == 8 else Scalar.UINT32
    result = builder.compute(name, kind, [cast(builder, number, kind)])
    return cast(builder, result, Scalar.UINT32) if name == "ffs" else result


def _select(builder: Builder, test: Value, a: Value, b: Value) -> Value:
    kind = operators.common_type(builder, [builder.need_scalar(each, "Each choice") for each in (a, b)])
    return builder.compute("select", kind, [operators.truth(builder, test), *(cast(builder, x, kind) for x in (a, b))])


def _atomic(name: str, builder: Builder, ary: Value, idx: Value, *numbers: Value) -> Value:
    if not values.is_array(ary):
        hint = " Write cuda.atomic.add(a, i, x), not cuda.atomic.add(a[i], x)." if values.is_scalar(ary) else ""
        raise builder.error(f"The first argument must be an array, but it is {describe(ary)}.{hint}")
    element, allowed = ary.type.element, _ATOMIC_TYPES[name]
    if element not in allowed:
        raise builder.error(f"This atomic works on arrays of {', '.join(map(str, allowed))}, but not of {element}.")
    operands = [cast(builder, builder.need_scalar(each, "The value"), element) for each in numbers]
    place = [ary, *indices(builder, ary, idx)]
    return builder.compute("atomic", element, [*place, *operands], Access(atomic=name), pure=False)


def _update(name: str) -> Callable[..., Value]:
    def lower(builder: Builder, ary: Value, idx: Value, val: Value = None) -> Value:
        return _atomic(name, builder, ary, idx, val)

    return lower


def _vector(element: Scalar, width: int, builder: Builder, *parts: Value) -> Value:
    numbers = [builder.need_scalar(each, "Each part") for each in values.leaves(parts)]
    if len(numbers) != width:
        raise builder.error(f"This vector has {width} parts, but it is given {len(numbers)}.")
    return values.named(tuple("xyzw"[:width]))(cast(builder, each, element) for each in numbers)


def _builtin(name: str, lower: Callable[..., Value], meaning: str) -> Builtin:
    @wraps(lower)
    def guarded(builder: Builder, *arguments: Value, **keywords: Value) -> Value:
        on_the_gpu(builder, f"cuda.{name}")
        return lower(builder, *arguments, **keywords)

    return Builtin(f"cuda.{name}", guarded, f"cuda.{name}: {meaning}")


_GRID = Namespace("grid", {"sync": Builtin("grid.sync", lambda builder: builder.perform("barrier", [], "grid"))})

_FUNCTIONS: dict[str, tuple[Callable[..., Value], str]] = {
    "grid": (_grid, "this thread's position in the whole grid, in 1, 2 or 3 dimensions"),
    "gridsize": (_gridsize, "the number of threads in the grid, in 1, 2 or 3 dimensions"),
    "shared.array": (partial(_declare, "shared"), "memory for the whole block; shape 0 takes its size from the launch"),
    "local.array": (partial(_declare, "local"), "memory for this thread alone"),
    "const.array_like": (_constant_like, "a read-only copy of a global NumPy array"),
    "syncthreads": (lambda builder: builder.perform("barrier", []), "waits for every live thread of the block"),
    "syncthreads_count": (partial(_barrier, "count"), "a barrier that counts the threads whose predicate is true"),
    "syncthreads_and": (partial(_barrier, "and"), "a barrier that gives 1 if every thread's predicate is true"),
    "syncthreads_or": (partial(_barrier, "or"), "a barrier that gives 1 if any thread's predicate is true"),
    "cg.this_grid": (lambda builder: _GRID, "the group of all threads, whose sync() waits for the whole grid"),
    "syncwarp": (_syncwarp, "waits for the lanes of the mask, and orders their memory accesses"),
    "shfl_sync": (partial(_shuffle, "index"), "the value of the given lane"),
    "shfl_up_sync": (partial(_shuffle, "up"), "the value of the lane so many below, or this lane's own"),
    "shfl_down_sync": (partial(_shuffle, "down"), "the value of the lane so many above, or this lane's own"),
    "shfl_xor_sync": (partial(_shuffle, "xor"), "the value of the lane whose number differs in the given bits"),
    "ballot_sync": (partial(_vote, "ballot"), "an int32 with a bit for each lane whose predicate is true"),
    "all_sync": (partial(_vote, "all"), "whether the predicate is true in every lane of the mask"),
    "any_sync": (partial(_vote, "any"), "whether the predicate is true in any lane of the mask"),
    "eq_sync": (partial(_vote, "eq"), "whether the predicate is the same in every lane of the mask"),
    "activemask": (
        lambda builder: builder.compute("activemask", Scalar.UINT32, [], pure=False),
        "the lanes that are running this instruction",
    ),
    "lanemask_lt": (_lanes_below, "the lanes below this one"),
    "popc": (partial(_bits, "popc"), "the number of set bits"),
    "clz": (partial(_bits, "clz"), "the number of leading zero bits"),
    "ffs": (partial(_bits, "ffs"), "the position of the lowest set bit, counted from 1; 0 if there is none"),
    "brev": (partial(_bits, "brev"), "the bits in reverse order"),
    "fma": (lambda builder, a, b, c: maths.of_floats("fma", builder, a, b, c), "a * b + c, rounded once"),
    "cbrt": (lambda builder, x: maths.of_floats("cbrt", builder, x), "the cube root"),
    "selp": (_select, "a if the test is true, else b, with no branch"),
    **{
        name: (lambda builder: builder.perform("fence", []), "makes this thread's earlier writes visible first")
        for name in ("threadfence", "threadfence_block", "threadfence_system")
    },
    **{
        f"atomic.{name}{'_' * (name in ('and', 'or'))}": (_update(name), "updates one element, and gives its old value")
        for name in _ATOMIC_TYPES
        if name != "cas"
    },
    **{f"libdevice.{name}": (lower, "as in CUDA's maths library") for name, lower in libdevice.FUNCTIONS.items()},
    **{f"fp16.{name}": (lower, "an operation in half precision") for name, lower in libdevice.HALF.items()},
    **{
        f"{name}{width}": (partial(_vector, element, width), "a vector, with the parts x, y, z and w")
        for name, element in _VECTOR_ELEMENTS.items()
        for width in range(1, 5)
    },
    "atomic.cas": (
        lambda builder, ary, idx, old, val: _atomic("cas", builder, ary, idx, old, val),
        "stores val if the element equals old, and gives its old value",
    ),
    "atomic.compare_and_swap": (
        lambda builder, ary, old, val: _atomic("cas", builder, ary, values.integer(0), old, val),
        "cuda.atomic.cas on element 0",
    ),
}


def _names() -> dict[str, Value]:
    names: dict[str, Value] = {"laneid": Special("cuda.laneid", partial(_special, "laneid"))}
    names["warpsize"] = ir.Constant(Scalar.INT32, WARP_SIZE)
    for group in ("threadIdx", "blockIdx", "blockDim", "gridDim"):
        axes = {axis: Special(f"cuda.{group}.{axis}", partial(_special, f"{group}.{axis}")) for axis in "xyz"}
        names[group] = Namespace(f"cuda.{group}", dict(axes))
    for name, (lower, meaning) in _FUNCTIONS.items():
        group, _, member = name.rpartition(".")
        home = names.setdefault(group, Namespace(f"cuda.{group}", {})).members if group else names
        home[member] = _builtin(name, lower, meaning)
    return names


NAMES = _names()
