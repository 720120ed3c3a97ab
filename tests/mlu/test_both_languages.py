"""The intrinsics on an MLU370, with lengths that are multiples of nothing, in Python and in BANG C, against NumPy."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import labkit
from labkit import bang
from labkit.languages.bang_c.wording import c_name
from labkit.mlu.intrinsics import FUSIONS, INTRINSICS

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*half overflowed")

N = 75
RNG = np.random.default_rng(370)
C_TYPES = {"float16": "half", "float32": "float"}
NUMBERS = ["f2", "f4", "i1", "u2", "i4"]


@dataclass
class Case:
    """The statement works on copies of the arrays: "w" is in WRAM, "g" stays in GDRAM, and the rest are in NRAM."""

    name: str
    statement: str
    arrays: dict
    expected: dict

    def source(self, function, in_c):
        parameters, before, after = [], [], []
        for name, array in self.arrays.items():
            kind, space = C_TYPES.get(array.dtype.name, f"{array.dtype}_t"), "WRAM" if name == "w" else "NRAM"
            parameters.append(f"{kind} *" * in_c + name + "_in" * (name != "g"))
            if name == "g":
                continue
            declared = f"{name} = bang.{space.lower()}({array.size}, np.{array.dtype})"
            before.append(f"__{space.lower()}__ {kind} {name}[{array.size}]" if in_c else declared)
            before.append(f"bang.memcpy({name}, {name}_in, {array.nbytes}, bang.GDRAM2{space})")
            after.append(f"bang.memcpy({name}_in, {name}, {array.nbytes}, bang.{space}2GDRAM)")
        body = "; ".join([*before, self.statement, *after])
        if not in_c:
            return f"@bang.kernel\ndef {function}({', '.join(parameters)}):\n    {body}"
        body = re.sub(r"bang\.(\w+)", lambda name: c_name(name[1]) if name[1] in INTRINSICS else name[1], body)
        return f"__mlu_entry__ void {function}({', '.join(parameters)}) {{ {body}; }}\n"


CASES = {}


def case(name, arguments, expected, *, gives=False, dtype=None, changed=None, **arrays):
    """``expected`` is the start of dst, whose other elements must stay as they were."""
    expected = np.ravel(expected).astype(dtype or next(iter(arrays.values())).dtype)
    dst = np.full(expected.size + 3, 7, expected.dtype)
    statement = "dst[0] = " * gives + f"bang.{name}({arguments})"
    results = {"dst": np.append(expected, dst[-3:]), **(changed or {})}
    CASES[f"{name}_{len(CASES)}"] = Case(name, statement, {"dst": dst, **arrays}, results)


def data(dtype, shape=N):
    """Small whole numbers, so that some are equal or zero, mixed with numbers from the type's whole range."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        wide = RNG.normal(size=shape) * 30
    else:
        wide = RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape)
    return np.where(RNG.random(shape) < 0.5, RNG.integers(0, 4, shape), wide).astype(dtype)


def small(dtype, *shape):
    return RNG.integers(-4, 5, shape).astype(dtype)


def on_bits(function):
    return lambda a, b: function(a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")).view(a.dtype)


def binary_cases():
    functions = {
        **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "maxequal": np.maximum, "minequal": np.minimum},
        **{"eq": np.equal, "ne": np.not_equal, "gt": np.greater, "ge": np.greater_equal, "lt": np.less},
        **{"le": np.less_equal, "and_": np.logical_and, "or_": np.logical_or, "xor": np.logical_xor},
        **{"band": on_bits(np.bitwise_and), "bor": on_bits(np.bitwise_or), "bxor": on_bits(np.bitwise_xor)},
    }
    with_scalar = {"add": "add_const", "sub": "sub_const", "mul": "mul_const"}
    with_scalar |= {"maxequal": "maxeq_scalar", "minequal": "mineq_scalar"}
    for number, (name, function) in enumerate(functions.items()):
        for dtype in (NUMBERS[number % 2], NUMBERS[2 + number % 3]):
            a, b, stem = data(dtype), data(dtype), name.rstrip("_")
            case(name, f"dst, a, b, {N}", function(a, b), a=a, b=b)
            case(f"cycle_{stem}", f"dst, a, b, {N}, 15", function(a, np.resize(b[:15], N)), a=a, b=b)
            if not (name.startswith("b") and a.dtype.kind == "f"):
                scalar = with_scalar.get(name, f"{stem}_scalar")
                case(scalar, f"dst, a, 2, {N}", function(a, np.full_like(a, 2)), a=a)
    a, b, whole = data("f4"), data("f4") + 0.5, data("i4")
    case("div", f"dst, a, b, {N}", a / b, a=a, b=b)
    case("rem", f"dst, a, b, {N}", np.fmod(a, b), a=a, b=b)
    case("div", f"dst, a, -7, {N}", np.trunc(whole / -7), a=whole)
    case("div", f"dst, a, 0, {N}", whole * 0, a=whole)
    case("rem", f"dst, a, 7, {N}", np.fmod(whole, 7), a=whole)
    case("sll", f"dst, a, 5, {N}", whole << 5, a=whole)
    case("sra", f"dst, a, 5, {N}", whole >> 5, a=whole)
    case("srl", f"dst, a, 5, {N}", whole.view("u4") >> 5, a=whole)
    holes = np.where(a > 20, np.nan, a)
    case("maximum", f"dst, a, b, {N}", np.fmax(holes, b), a=holes, b=b)
    case("minimum", f"dst, a, b, {N}", np.fmin(holes, b), a=holes, b=b)


def fusion_cases():
    steps = {"A": np.add, "S": np.subtract, "M": np.multiply}
    for number, op in enumerate(FUSIONS):
        dtype = ["f2", "f4", "i4"][number % 3]
        x, a, b, first, second = data(dtype), data(dtype, 25), data(dtype, 25), steps[op[-2]], steps[op[-1]]
        exact = x.astype("i8" if dtype == "i4" else "f8")
        expected = second(first(exact, np.tile(a, 3)), np.tile(b, 3))
        case("fusion", f"bang.{op}, dst, x, a, b, {N}, 25", expected, x=x, a=a, b=b)
        case("fusion", f"bang.{op}, dst, x, 3, -2, {N}", second(first(exact, 3), -2), x=x)


def unary_cases():
    a, whole = data("f4") / 8, data("i2")
    functions = {"active_sin": np.sin, "active_cos": np.cos, "pow2": np.exp2, "floor": np.floor}
    for name, function in {**functions, "active_sign": lambda x: np.where(x < 0, -1, 1)}.items():
        case(name, f"dst, a, {N}", function(a.astype(float)), a=a)
    positive = {"log": np.log, "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5, "recip": np.reciprocal, "exp": np.exp}
    positive |= {"tanh": np.tanh, "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "relu": np.abs}
    for name, function in positive.items():
        case(f"active_{name}", f"dst, a, {N}", function((abs(a) + 1).astype(float)), a=abs(a) + 1)
    case("log2", f"dst, a, {N}", np.log2((abs(a) + 1).astype(float)), a=abs(a) + 1)
    for name, function in {"bnot": np.invert, "not_": np.logical_not, "active_abs": np.abs}.items():
        case(name, f"dst, a, {N}", function(whole), a=whole)


def conversion_cases():
    def away(x):
        return np.sign(x) * np.ceil(abs(x))

    names = {"half": "f2", "float": "f4", "int8": "i1", "int16": "i2", "int32": "i4", "uchar": "u1"}
    halves = np.unique(np.arange(2**16).astype("u2").view("f2").astype(float))[:-1]
    for name in INTRINSICS:
        parts = re.fullmatch(f"({'|'.join(names)})2({'|'.join(names)})_?(.*)", name)
        if not parts:
            continue
        a, target = data(names[parts[1]]), np.dtype(names[parts[2]])
        if parts[1] == "float":
            a[:8] = 1e6, -1e6, 3e9, -3e9, 1e-7, -1e-7, 2.5, 65510
        extra = {0: "", 1: ", -1", 2: ", 1, 2"}[len(INTRINSICS[name].parameters) - 3]
        exact = a.astype(float) * (1 if not extra else 0.5 if target.kind == "f" else 2)
        if target.kind != "f":
            rounding = {"tz": np.trunc, "oz": away, "dn": np.floor, "up": np.ceil}.get(parts[3], np.rint)
            exact = np.clip(rounding(exact), np.iinfo(target).min, np.iinfo(target).max)
        elif parts[3] not in ("", "rd"):
            up = {"tz": exact < 0, "oz": exact > 0, "dn": False, "up": True}[parts[3]]
            exact = np.where(up, halves[halves.searchsorted(exact)], halves[halves.searchsorted(exact, "right") - 1])
        case(name, f"dst, a, {N}{extra}", exact, dtype=target, a=a)


def reduction_cases():
    a = small("f4", N)
    a[:3] = a[-2:] = 0
    case("count", f"a, {N}", np.count_nonzero(a), gives=True, a=a)
    case("sum", f"a, {N}", a.sum(), gives=True, a=a)
    case("findfirst1", f"a, {N}", np.flatnonzero(a)[0], gives=True, a=a)
    case("findlast1", f"a, {N}", np.flatnonzero(a)[-1], gives=True, a=a)
    case("findfirst1", "a, 3", 0xFFFFFFFF, gives=True, dtype="u4", a=a)
    case("reduce_sum", "dst, a, 64", [[row.sum(), *[7] * 31] for row in a[:64].reshape(2, 32)], a=a)
    half = data("f2")
    case("max", f"dst, a, {N}", [half.max(), *np.array([half.argmax()], "u4").view("f2")], a=half)
    image = small("f2", 7, 8, 5)
    for name, function in {"sumpool": np.sum, "avgpool": np.mean, "maxpool": np.max, "minpool": np.min}.items():
        windows = function(sliding_window_view(image.astype(float), (3, 2), (0, 1)), axis=(3, 4))
        case(name, "dst, a, 5, 7, 8, 3, 2, 3, 1", windows[:, ::3], a=image)
        case(name, "dst, a, 5, 7, 8, 3, 2", windows[::3, ::2], a=image)


def rearranging_cases():
    a, mask, grid = data("i4"), data("i4"), data("f2", (5, 7))
    case("filter", f"dst, a, m, {N}", a[mask != 0], a=a, m=mask)
    case("filter", f"a, a, m, {N}", np.count_nonzero(mask), gives=True, a=a, m=mask)
    case("maskmove", f"dst, a, m, {N}", np.where(mask != 0, a, 7), a=a, m=mask)
    index = RNG.integers(0, 12, N).astype("u4")
    case("lut", f"dst, i, a, {N}, 10", np.where(index < 10, a[index], 0), a=a, i=index)
    turned = {
        "transpose": grid.T,
        "mirror": grid[:, ::-1],
        **{f"rotate{90 * n}": np.rot90(grid, -n) for n in (1, 2, 3)},
    }
    for name, expected in turned.items():
        case(name, "dst, a, 5, 7", expected, a=grid)
    image = data("f4", (4, 5, 3))
    case("pad", "dst, a, 3, 4, 5, 1, 2, 0, 3", np.pad(image, [(1, 2), (0, 3), (0, 0)]), a=image)
    case("move", "dst, a, 44", a[:11], a=a)
    case("move", "dst, a, 8, 8, 28, 4", [a[7 * i + j] for i in range(5) for j in (0, 1)], a=a)
    case("memcpy", "dst, a, 2, bang.NRAM2NRAM, 2, 34, 0, 0, 14, 4, 2, 6", grid.T, a=grid)
    case("nramset", f"dst, {N}, 3", np.full(N, 3), a=a)


def dealt(filters):
    return filters.reshape(-1, 64, *filters.shape[1:]).swapaxes(0, 1).copy()


def matrix_cases():
    for dtype in ("f2", "f4"):
        a, b = small(dtype, 5, 96), small(dtype, 128, 96)
        case("matmul", "dst, a, w, 5, 96, 128", a.astype(float) @ b.T, dtype="f4", a=a, w=dealt(b))
        case("reshape_filter", "dst, b, 128, 1, 3, 32", dealt(b), b=b)
        image, filters, bias = small(dtype, 4, 5, 32), small(dtype, 128, 2, 3, 32), small(dtype, 128)
        sums = np.einsum("yxcij,oijc->yxo", sliding_window_view(image.astype(float), (2, 3), (0, 1))[:, ::2], filters)
        case("conv", "dst, a, w, 32, 4, 5, 2, 3, 2, 1, 128", sums, a=image, w=dealt(filters))
        case("conv", "dst, a, w, b, 32, 4, 5, 2, 3, 2, 1, 128", sums + bias, a=image, w=dealt(filters), b=bias)
    a, b = data("i1", (3, 64)), data("i1", (64, 64))
    case("matmul", "dst, a, w, 3, 64, 64, -2", a.astype(int) @ b.T / 4, dtype="f4", a=a, w=b)


def shared_memory_cases():
    functions = {"add": np.add, "max": np.maximum, "min": np.minimum, "exch": lambda old, new: new}
    functions |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    for number, (name, function) in enumerate(functions.items()):
        g, a = (data(NUMBERS[min(number, 4)]) for _ in range(2))
        case(f"atomic_{name}", f"dst, g, a, {N}", g, changed={"g": function(g, a)}, g=g, a=a)
        if name != "exch":
            changed = np.append(function(g[:1], g.dtype.type(3)), g[1:])
            case(f"atomic_reduce_{name}", "g, 3", [], changed={"g": changed}, g=g)
    g = data("f2", 300)
    case("gdramset", "g, 299, 1.5", [], changed={"g": np.append(np.full(299, 1.5), g[-1])}, g=g)


with np.errstate(all="ignore"):
    for add in (binary_cases, fusion_cases, unary_cases, conversion_cases, reduction_cases, rearranging_cases):
        add()
    matrix_cases()
    shared_memory_cases()


@pytest.fixture(autouse=True)
def mlu370():
    with labkit.device("mlu370"):
        yield


@pytest.fixture(scope="module")
def in_c(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "cases.mlu"
    path.write_text("".join(each.source(f"k_{key}", True) for key, each in CASES.items()))
    with labkit.device("mlu370"):
        return labkit.load(path)


@pytest.mark.parametrize("name", dict.fromkeys(each.name for each in CASES.values()))
def test_against_numpy(define, in_c, name):
    for key, each in CASES.items():
        for kernel in (define(each.source("k", False)).k, in_c[f"k_{key}"]) if each.name == name else ():
            arrays = {label: array.copy() for label, array in each.arrays.items()}
            kernel[bang.BLOCK, 1](*arrays.values())
            for label, expected in each.expected.items():
                assert_array_equal(arrays[label], expected, each.statement)


def test_every_intrinsic_is_tested_here_or_in_the_files_beside():
    elsewhere = {
        "memcpy_async",
        "write_zero",
        "min",
        "collect",
        "mlp",
        "svmax_relu",
        "svmin_relu",
        "sramset",
        "barrier",
    }
    elsewhere |= {"sync", "sync_cluster", "sync_all", "sync_cluster_ipu", "sync_all_ipu"}
    assert {each.name for each in CASES.values()} | elsewhere == set(INTRINSICS)
