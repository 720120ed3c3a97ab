"""The cuda language against Numba's own typing, NumPy and Python."""

import itertools
import math
import operator
import random

import numba
import numpy as np
import pytest
from numba.core.registry import cpu_target

import labkit
from labkit import CompileError, KernelError, cuda
from labkit.compiler.types import Scalar
from labkit.languages.numba_cuda.dialect import CudaDialect
from labkit.simt import isa
from labkit.simt.operations import Strided

TYPES = [each for each in Scalar if each is not Scalar.FLOAT16]
OPERATORS = {
    "a + b": operator.add,
    "a * b": operator.mul,
    "a / b": operator.truediv,
    "a // b": operator.floordiv,
    "a & b": operator.and_,
    "a >> b": operator.rshift,
    "min(a, b)": min,
}


@pytest.mark.parametrize("expression", OPERATORS)
def test_result_types_are_numbas(define, expression):
    cpu_target.typing_context.refresh()
    resolve = cpu_target.typing_context.resolve_function_type
    function = define(f"@cuda.jit\ndef f(a, b):\n    return {expression}").f
    for pair in itertools.product(TYPES, repeat=2):
        if Scalar.BOOL in pair or ("&" in expression or ">>" in expression) and any(x.is_float for x in pair):  # noqa: RUF021
            continue
        called = OPERATORS[expression]
        called = cpu_target.typing_context.resolve_value_type(called)
        expected = resolve(called, tuple(numba.from_dtype(each.dtype) for each in pair), {}).return_type
        assert str(labkit.compiler.pipeline.compile_function(function, pair, CudaDialect()).function.result) == str(
            expected
        ), pair


def evaluate(define, expression, *arguments, dtype=np.float64):
    names = ", ".join("abc"[: len(arguments)])
    out = np.zeros(1, dtype)
    define(f"@cuda.jit\ndef k(out, {names}):\n    out[0] = {expression}").k[1, 1](out, *arguments)
    return out[0]


@pytest.mark.parametrize("name", [name for name in isa.FUNCTIONS if hasattr(math, name)])
def test_maths(define, name):
    x = 1.75 if name == "acosh" else 0.625
    arguments = (x, -2.5)[: isa.FUNCTIONS[name].operands]
    expression = f"math.{name}({', '.join('ab'[: len(arguments)])})"
    expected = getattr(math, name)(*arguments)
    assert evaluate(define, expression, *arguments) == pytest.approx(expected, rel=1e-14)
    assert evaluate(define, expression, *map(np.float32, arguments)) == np.float32(expected)


@pytest.mark.parametrize(
    ("expression", "arguments", "expected"),
    [
        ("a * b", (np.int32(2**30), np.int32(8)), 2**33),
        ("a * 0.1", (np.float32(3),), 3 * 0.1),
        ("a * b", (np.float32(3), np.float32(0.1)), np.float32(3) * np.float32(0.1)),
        ("float(a) / np.float32(3)", (np.float32(1),), np.float32(1) / np.float32(3)),
        ("np.uint32(a)", (np.int32(-5),), 2**32 - 5),
        (
            "(np.uint64(a) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(60)",
            (3,),
            (3 * 0x9E3779B97F4A7C15 % 2**64) >> 60,
        ),
        ("~(a > 0)", (1,), 0),
        ("round(a, 1) + round(a)", (2.54,), 5.5),
        ("math.ldexp(a, 3) + math.degrees(math.pi) + math.modf(a)[0] + math.log(8, 2)", (1.5,), 195.5),
        ("math.isfinite(a) + 2 * math.isnan(a) + 4 * math.isinf(a)", (math.inf,), 4),
        ("pow(a, 3) + a**5 + np.maximum(a, 9)", (2,), 49),
        ("cuda.selp(a > 0, 4, 5) + cuda.warpsize + cuda.lanemask_lt()", (1,), 36),
        ("np.array([[1, 2], [3, 4]])[a, 0] + np.array([[1, 2], [3, 4]])[a][a]", (1,), 7),
        ("len(a) + a.ndim + a.size + a.strides[0] + a[1].shape[0]", (np.zeros((2, 3)),), 37),
        ("(np.array([1, 2]) if a else np.array([3, 4]))[a]", (0,), 3),
        ("a[()]", (np.array(2.5),), 2.5),
    ],
)
def test_expressions(define, expression, arguments, expected):
    assert evaluate(define, expression, *arguments) == expected


@pytest.mark.parametrize("seed", range(12))
def test_slices_and_strides_are_numpys(define, seed):
    rng = random.Random(seed)

    def cut():
        start, stop = (rng.choice(["", "n", "-n", str(rng.randint(-9, 9))]) for _ in range(2))
        return f"{start}:{stop}:{rng.choice(['', '', '2', '-1', '-n', 'n'])}"

    subscripts = [f"[{cut()}, {cut()}]", f"[{cut()}][:, {cut()}]", f"[-n][{cut()}]", f"[{cut()}, n]"]
    whole = np.arange(7 * 16).reshape(7, 16)
    view = rng.choice([np.s_[:, :], np.s_[::-1, 1::2]])
    for subscript, transposed in zip(subscripts, (False, True, True, False), strict=True):
        on_device, on_host = cuda.to_device(whole)[view], whole[view]
        if transposed:
            on_device, on_host = on_device.T, on_host.T
        expected = eval(f"a{subscript}", {"a": on_host, "n": 3})
        loops = (
            "for row in part:\n        for x in row:"
            if expected.ndim == 2
            else "if True:\n        for _, x in enumerate(part):"
        )
        kernel = define(
            f"@cuda.jit\ndef k(out, a, n):\n    part, at = a{subscript}, 1\n    out[0] = part.size\n"
            f"    {loops}\n            out[at] = x\n            at += 1"
        ).k
        out = np.zeros(200, np.int64)
        kernel[1, 1](out, on_device, 3)
        assert out[1 : 1 + out[0]].tolist() == expected.ravel().tolist(), subscript


def test_coordinates_of_a_three_dimensional_launch():
    @cuda.jit
    def where(out):
        x, y, z = cuda.grid(3)
        out[z, y, x, :] = cuda.gridsize(3)[1]
        out[z, y, x, 0] = cuda.laneid
        out[z, y, x, 1] = cuda.blockIdx.z * 100 + cuda.threadIdx.y

    out = np.zeros((6, 15, 14, 3), np.int32)
    where[(2, 3, 2), (7, 5, 3)](out)
    z, y, x = np.indices(out.shape[:3])
    assert (out == np.stack([(x % 7 + y % 5 * 7 + z % 3 * 35) % 32, z // 3 * 100 + y % 5, 0 * x + 15], -1)).all()


def test_two_shared_arrays_on_one_line_are_distinct_and_can_be_swapped():
    @cuda.jit
    def scan(data):
        old, new = cuda.shared.array(64, numba.int32), cuda.shared.array(64, dtype=numba.types.int32)
        t, step = cuda.threadIdx.x, 1
        old[t] = data[t]
        while step < cuda.blockDim.x:
            cuda.syncthreads()
            new[t] = old[t] + (old[t - step] if t >= step else 0)
            old, new, step = new, old, 2 * step
        data[t] = old[t]

    data = np.arange(64, dtype=np.int32)
    launch = scan[1, 64](data)
    assert (data == np.arange(64).cumsum()).all()
    assert [each.name for each in launch.buffers] == ["data", "old", "new"]


def test_lanes_of_one_warp_can_use_different_memories():
    weights = np.array([[10, 20], [30, 40]], np.int32)

    @cuda.jit
    def mixed(out, src):
        t = cuda.threadIdx.x
        mine = cuda.local.array(2, np.int32)
        mine[:] = -t
        out[t] = (src, mine, cuda.const.array_like(weights)[1])[t % 3][1]

    out = np.zeros(6, np.int32)
    mixed[1, 6](out, np.array([5, 6], np.int32))
    assert out.tolist() == [6, -1, 40, 6, -4, 40]


@pytest.mark.parametrize(
    "signature",
    ["void(float64[:], float32)", "(f8[::1], f4)", numba.void(numba.float64[:], numba.float32),
     (numba.double[:], numba.float32), ["void(int32[:], int32)", "void(float64[:], float32)"]],
    ids=str,
)  # fmt: skip
def test_a_signature_converts_numbers_and_checks_arrays(signature):
    @cuda.jit("int8(float64)", device=True, inline=True)
    def narrow(x):
        return x * 100

    @cuda.jit(signature)
    def scaled(out, x):
        out[0], out[1] = x, narrow(3)

    out = np.zeros(2)
    scaled[1, 1](out, 0.1)
    assert out.tolist() == [np.float32(0.1), 44]
    with pytest.raises(KernelError, match="is declared for"):
        scaled[1, 1](np.zeros(2, np.float32), 0.1)


def test_an_answer_is_read_with_either_import_and_keeps_its_constants_types(define):
    module = define("""
        import numba as nb
        from numba import cuda, float32
        SEED = np.uint64(0xFFFFFFFFFFFFFFF0)
        THIRD = np.float32(1 / 3)

        @cuda.jit(device=True)
        def twice(x):
            return x + x

        @cuda.jit(nb.void(nb.float64[:], float32), fastmath=False)
        def k(out, x):
            held = cuda.shared.array(1, float32)
            held[0] = x
            out[0], out[1] = twice(held[0]) * THIRD, SEED >> 4
    """)
    out = np.zeros(2)
    module.k[1, 1](out, 0.1)
    assert out.tolist() == [np.float32(0.2) * np.float32(1 / 3), float(0xFFFFFFFFFFFFFFF)]


def test_print(define, capsys):
    launch = define('@cuda.jit\ndef k(x):\n    print("lane", cuda.laneid, x, f"{x:.1f}")').k[1, 2](0.5)
    assert capsys.readouterr().out == launch.printed == "lane 0 0.500000 0.5\nlane 1 0.500000 0.5\n"


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("x = np.zeros(4)", "array functions"),
        ("x = a.sum()", "loops"),
        ("x = a + 1", "single numbers.*each thread"),
        ("x = sum(a)", "single numbers.*each thread"),
        ("x = a[cuda.threadIdx, 0]", r"such as cuda\.threadIdx\.x"),
        ("x = cuda.shfl_up_sync(n, 1)", r"It takes \(mask, value, \w+\)"),
        ("cuda.atomic.add(cuda.laneid, 1)", "an int32"),
        ("a[0] = a[1]", "Copy its elements"),
        ("a[0, 0, 0] = 1", "3 indices"),
        ("a[n / 2, 0] = 1", "//"),
        ("a[math.floor(1.5 * n), 0] = 1", r"int\(\)"),
        ("x = cuda.shared.array(n, np.float32)", "compile time"),
        ("x = cuda.grid(4)", "1, 2 or 3"),
        ("cuda.syncthread()", "syncthreads"),
        ("cuda.syncthreads", "does not call"),
        ("x = cuda.threadIdx.w", "not available"),
        ("cuda.atomic.add(a[0, 0], 1)", r"not cuda.atomic.add\(a\[i\], x\)"),
        ("cuda.atomic.add(a, 0, 1)", "tuple of 2"),
        ("cuda.atomic.or_(a, (0, 0), 1)", "not of float32"),
        ("x = cuda.device_array(4)", "launcher"),
        ("x = bang.taskId", "only on the card"),
        ("k[1, 1](a, n)", "from the host"),
        ("return 1", "cannot return"),
        ("x = [j for j in range(n)]", "compile time"),
    ],
)
def test_refusals_say_what_to_write(define, line, says):
    kernel = define(f"@cuda.jit\ndef k(a, n):\n    {line}").k
    with pytest.raises(CompileError, match=says):
        kernel.lower([Strided(Scalar.FLOAT32, 2), Scalar.INT64])


def test_a_launcher_that_forgets_the_brackets_is_shown_them(define):
    module = define("@cuda.jit\ndef k(a):\n    a[0] = 1\n@labkit.host\ndef launch(a):\n    k(a)")
    with pytest.raises(CompileError, match=r"k\[blocks, 256\]\(\.\.\.\)"):
        module.launch(np.zeros(1))
