"""Numba as people write it. The oracles are Python, NumPy and Numba's own rules."""

import cmath
import contextlib
import enum
import itertools
import math
import operator
import pickle
import types
from collections import namedtuple

import numba
import numpy as np
import pytest

import labkit
from labkit import CompileError, KernelError, cuda, float32, int32, vectorize, void
from labkit.compiler.types import Scalar
from labkit.cuda import libdevice
from labkit.cuda.random import create_xoroshiro128p_states, xoroshiro128p_normal_float32, xoroshiro128p_uniform_float64
from labkit.languages.numba_cuda import signatures
from labkit.simt import isa

pytestmark = pytest.mark.usefixtures("verified_ir")

EDGES = [0.0, -0.0, 1.0, -2.5, 0.1, 1234.5678, 1e-300, 5e-324, 3e-310, -1e300, 1.7e308, math.inf, -math.inf, math.nan]


@cuda.jit
def each(function, out, inputs):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = function(*[array[i] for array in inputs])


def on_the_gpu(function, *inputs, dtype=np.float64):
    out = np.zeros(len(inputs[0]), dtype)
    each.forall(out.size)(cuda.jit(function, device=True), out, tuple(map(np.array, inputs)))
    return out


@pytest.mark.parametrize(
    ("function", "seconds"),
    [
        (lambda x, _: math.modf(x)[0], [0]),
        (lambda x, _: math.frexp(x)[0] + math.frexp(x)[1], [0]),
        (lambda x, e: math.ldexp(x, e), [0, 3, 1100, -1074, -1075, -2000, 2090, 10**6, -(10**6)]),
        (lambda x, n: round(x, n), [0, 2, 12, -2, 400, -400]),
        (lambda x, y: math.nextafter(x, y), EDGES),
        (lambda x, y: math.remainder(x, y), [3.0, -0.3, 1e-300, math.inf]),
    ],
)
def test_the_edges_of_math_are_pythons(function, seconds):
    pairs, expected = [], []
    for x, second in itertools.product(EDGES, seconds):
        try:
            expected.append(repr(float(function(x, second))))
        except OverflowError:
            expected.append(repr(math.copysign(math.inf, x)))
        except ValueError:
            expected.append("nan")
        pairs.append((x, second))
    found = map(repr, on_the_gpu(function, *zip(*pairs, strict=True)).tolist())
    assert list(zip(pairs, found, strict=True)) == list(zip(pairs, expected, strict=True))


def test_the_choice_among_signatures_is_numbas():
    context = numba.core.registry.cpu_target.typing_context
    kinds = [Scalar(name) for name in ("int16", "int32", "uint32", "int64", "float32", "float64")]
    for given, (one, other) in itertools.product(kinds, itertools.combinations(kinds, 2)):
        offered = {numba.void(getattr(numba, kind.value)): kind for kind in (one, other)}
        try:
            theirs = offered[context.resolve_overload("f", offered, (getattr(numba, given.value),), {}, False)]
        except TypeError:
            assert len(signatures.best([(None, one), (None, other)], [given], "f")) == 2
        else:
            assert signatures.best([(None, one), (None, other)], [given], "f") == [(None, theirs)]


def test_a_kernel_and_a_device_function_take_their_best_signatures():
    @cuda.jit(["int32(int32)", "float64(float64)"], device=True)
    def halve(x):
        return x / 2

    @cuda.jit([void(float32[:], int32), "void(float32[:], float64)"])
    def keep(out, x):
        out[0], out[1] = x, halve(x)

    out = np.zeros(2, np.float32)
    for given, expected in ((2.75, [2.75, 1.375]), (np.int16(7), [7, 3])):
        keep[1, 1](out, given)
        assert out.tolist() == expected


def test_a_changed_global_is_used_with_a_warning():
    scale, out = 1, np.zeros(1)

    @cuda.jit
    def fill(out):
        out[0] = scale

    fill[1, 1](out)
    scale = 2
    with pytest.warns(labkit.KernelWarning, match="Numba would keep the old one"):
        fill[1, 1](out)
    assert out[0] == 2


def test_an_unfinished_kernel_is_refused_only_when_it_is_launched():
    @cuda.jit
    def homework():
        raise NotImplementedError("your turn")

    @cuda.jit
    def draft():
        with open("notes"):
            pass

    with pytest.raises(NotImplementedError, match="your turn") as caught:
        homework[1, 1]()
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), KernelError)
    with pytest.raises(CompileError, match="no with statement"):
        draft[1, 1]()


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a * b - 2 * a.conjugate() + 1j,
        lambda a, b: -a / b + (a == b) + abs(b),
        lambda a, b: a**2 + a**b + 2**a,
        lambda a, b: cmath.exp(a) + cmath.log(b) + cmath.sqrt(a) + cmath.rect(*cmath.polar(b)),
        lambda a, b: cmath.sin(a) * cmath.cosh(b) - cmath.cos(a) / cmath.sinh(b),
        lambda a, b: complex(b.imag, a.real) if a.real > 0 else 3,
    ],
)
def test_complex_arithmetic_is_pythons(function, dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 32, 2)).view(complex)[..., 0].astype(dtype)
    expected = [function(*pair) for pair in zip(a.tolist(), b.tolist(), strict=True)]
    np.testing.assert_allclose(on_the_gpu(function, a, b, dtype=dtype), expected, rtol=300 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["sqrt", "exp", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "acosh"])
def test_cmath_at_zeros_infinities_and_branch_cuts_is_pythons(name):
    function, parts, points = getattr(cmath, name), [0.0, -0.0, 0.5, -3.5, 40.0, math.inf, -math.inf], {}
    for number, pair in enumerate(itertools.product(parts, parts)):
        with contextlib.suppress(ValueError):
            points[number] = complex(*pair), function(complex(*pair))
    given, expected = zip(*points.values(), strict=True)
    found = on_the_gpu(lambda z: function(z), given, dtype=complex)
    np.testing.assert_allclose(found.view(float), np.array(expected).view(float), rtol=1e-14)


def test_a_kernel_reaches_other_modules_and_vector_types():
    helpers = types.ModuleType("helpers")
    helpers.SCALE, helpers.twice = 3, cuda.jit(lambda x: operator.add(x, x), device=True)
    assert on_the_gpu(lambda x: helpers.twice(cuda.int2(0, x).y) * helpers.SCALE, [1.5, 2]).tolist() == [6, 12]


def test_records_tuples_and_helpers_of_numbas():
    step_type = namedtuple("Step", "time gravity")
    kind = enum.IntEnum("Kind", "FIXED FREE")
    bodies = np.zeros(5, np.dtype([("kind", "i1"), ("speed", "f4", 2), ("phase", "c16")], align=True))
    bodies["kind"], bodies["phase"] = [1, 2, 2, 1, 2], 1j
    square = numba.njit(lambda x: x * x)

    @cuda.jit
    def fall(bodies, step, log):
        turned = cuda.local.array(1, np.complex128)
        body = bodies[cuda.grid(1)]
        if body.kind == kind.FREE:
            for axis in range(math.ceil(3 / 2)):
                body.speed[axis] += step.time * step.gravity[axis]
            turned[0] = square(body.phase)
            body["phase"] = turned[0]
        log[cuda.grid(1)] = body

    log, free = cuda.device_array(6, bodies.dtype), bodies["kind"] == 2
    fall[1, 5](bodies, step_type(0.5, (2, -10.0)), log)
    assert (bodies["speed"] == free[:, None] * [1, -5]).all()
    assert (bodies["phase"] == np.where(free, -1, 1j)).all()
    assert (log.copy_to_host()[:5] == bodies).all()
    assert np.isnan(log.copy_to_host()["phase"][5])


def test_every_row_of_the_gpus_functions_can_be_called():
    names = {"tgamma" if name == "gamma" else name for name in isa.FUNCTIONS if not name.startswith("fast_")}
    assert {*names, *(f"{name}f" for name in names)} <= set(dir(libdevice))
    x = np.linspace(0.25, 9, 36)
    np.testing.assert_allclose(on_the_gpu(lambda x: libdevice.rsqrt(x), x), x**-0.5, rtol=1e-15)
    np.testing.assert_allclose(on_the_gpu(lambda x: cuda.libdevice.fast_expf(x), x), np.exp(x), rtol=1e-5)
    assert (on_the_gpu(lambda x: libdevice.roundf(-x), x) == -np.floor(x + 0.5)).all()
    assert (on_the_gpu(lambda x: libdevice.float_as_int(x), x) == x.astype(np.float32).view(np.int32)).all()
    assert (on_the_gpu(lambda x: cuda.fp16.hfma(x, 0.1, 1), x) == np.float16(x * float(np.float16(0.1)) + 1)).all()


def test_the_grid_can_wait_for_itself():
    @cuda.jit
    def rotate(data):
        group, i = cuda.cg.this_grid(), cuda.grid(1)
        other = data[(i + 32) % data.size]
        group.sync()
        data[i] = other

    data = np.arange(64)
    rotate[2, 32](data)
    assert (data == np.roll(np.arange(64), 32)).all()


def test_random_numbers_are_numbas():
    theirs = pytest.importorskip("numba.cuda.random")
    expected = np.empty(5, theirs.xoroshiro128p_dtype)
    theirs.init_xoroshiro128p_states_cpu(expected, 42, 3)
    states, out = create_xoroshiro128p_states(5, seed=42, subsequence_start=3), np.zeros((5, 2))

    @cuda.jit
    def draw(states, out):
        i = cuda.grid(1)
        out[i, 0], out[i, 1] = xoroshiro128p_uniform_float64(states, i), xoroshiro128p_normal_float32(states, i)

    draw[1, 5](states, out)
    assert out[:, 0].tolist() == [theirs.xoroshiro128p_uniform_float64(expected, i) for i in range(5)]
    np.testing.assert_allclose(out[:, 1], [theirs.xoroshiro128p_normal_float32(expected, i) for i in range(5)], 1e-5)
    assert (states.copy_to_host() == expected).all()


def test_reduce_takes_any_size():
    add, data = cuda.reduce(lambda a, b: a + b), np.random.default_rng(1).integers(-99, 99, 9000)
    for size in (0, 1, 127, 129, 9000):
        assert add(data, size, init=5) == data[:size].sum() + 5


def test_vectorize_broadcasts_and_keeps_a_result_on_the_card():
    @vectorize(["int32(int32, int32)", "float32(float32, float32)"], target="cuda")
    def combine(a, b):
        return 2 * a + b

    a, b = np.arange(6, dtype=np.float32).reshape(2, 1, 3), np.float32([[1], [2]])
    np.testing.assert_array_equal(combine(a, b), 2 * a + b, strict=True)
    assert combine(cuda.to_device(a.astype(np.int32)), 1).copy_to_host().tolist() == (2 * a + 1).tolist()
    with pytest.raises(TypeError, match="no signature"):
        combine(a.astype(np.float64), b)


def test_the_names_that_tutorials_begin_with(capsys):
    assert cuda.detect() and "caslab (simulated)" in capsys.readouterr().out
    with labkit.device("h100") as table, cuda.gpus[0], cuda.defer_cleanup():
        assert table.sms == cuda.get_current_device().MULTIPROCESSOR_COUNT
        assert cuda.current_context().get_memory_info().total == table.dram_bytes
    with pytest.raises(labkit.LabkitError, match="no GPU 1"):
        cuda.select_device(1)

    @cuda.jit
    def bump(first, second):
        first[0] = second[0] = 1

    kept, shared = np.zeros(1), cuda.managed_array(1)
    bump[1, 1, cuda.default_stream()](cuda.In(kept), shared)
    assert (kept[0], shared[0], cuda.is_cuda_array(shared), cuda.is_cuda_array(kept)) == (0, 1, True, False)
