"""What the kernel language means where it is not plain Python, and how it refuses what it lacks."""

import math

import numpy as np
import pytest

from labkit import CompileError, bang
from labkit.compiler.types import Array, Scalar

pytestmark = pytest.mark.usefixtures("verified_ir")


def kernel(body):
    return "@bang.kernel\ndef k(out, h, n):\n    " + body.replace("\n", "\n    ")


@pytest.fixture
def run(define):
    def launch(body, dtype=np.float32, n=7, before=""):
        out = np.zeros(1, dtype)
        define(before + kernel(body)).k[bang.BLOCK, 1](out, np.array([2048, 0.1, 3], np.float16), n)
        return out[0]

    return launch


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[0] = h[0] + 1", 2048),
        ("out[0] = h[0] + 1.0", 2048),
        ("out[0] = h[0] + np.float32(1)", 2049),
        ("out[0] = h[2] * 0.1", np.float16(3) * np.float16(0.1)),
        ("total = 0\nfor i in range(n): total += h[0] if i == 0 else 1\nout[0] = total", 2048),
        ("total = np.float32(0)\nfor i in range(n): total += h[0] if i == 0 else 1\nout[0] = total", 2054),
        ("x = h[1]\nx = n\nout[0] = h[x - 5]", 3),
        ("for i in range(n): last = i\nout[0] = last * 10 + i", 66),
        ("p = h\nfor i in range(2): p = p[1:]\nout[0] = p[0] + len(p)", 4),
        ("out[0] = h.view(np.uint16)[2]", np.float16(3).view(np.uint16)),
        ("out[0] = h[1:9].size + h.itemsize + h.shape[0]", 7),
        ("out[0] = np.int8(n * 30) + np.uint8(-n)", -46 + 249),
        ("size = 32\nsize *= 2\nt = bang.nram(size, h.dtype)\nout[0] = t.size", 64),
        ("if h.dtype == np.float32: out[0] = undefined_here\nelse: out[0] = 1", 1),
        ("out[0] = (n in (1, 7)) + (n not in [7]) + (None is None)", 2),
        ("out[0] = n / 2 + 2**-1", 4),
        ("out[0] = (n + 0.5) // -2 + (n + 0.5) % -2", -4.5),
        ("out[0] = math.isnan(h[1] * math.inf * 0) + math.isinf(n / 0) + sum((1, n))", 10),
    ],
)
def test_meaning(run, body, expected):
    assert run(body) == expected


@pytest.mark.parametrize(
    "name", ["sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tanh", "floor", "ceil", "trunc"]
)
def test_maths_gives_the_same_folded_and_at_run_time(run, name):
    expected = np.float32(getattr(math, name)(7 / 3))
    assert run(f"out[0] = math.{name}(n / 3)") == run(f"out[0] = math.{name}(7 / 3)") == expected


@pytest.mark.parametrize(
    ("expression", "n"),
    [
        *((f"n {sign} {right}", n) for sign in ("//", "%") for right in (3, -3, -1) for n in (7, -7, -(2**63))),
        *((f"n {sign} {right}", n) for sign in ("<<", ">>") for right in (1, 63, 64, 200) for n in (5, -5)),
        ("n * n", 2**40 + 1),
        ("abs(n)", -(2**63)),
    ],
)
def test_integers_have_64_bits_with_pythons_division(run, expression, n):
    expected = (eval(expression, {"n": n}) + 2**63) % 2**64 - 2**63
    assert run(f"out[0] = {expression}", np.int64, n) == expected
    assert run(f"n = {n + 1} - 1\nout[0] = {expression}", np.int64) == expected


def test_a_double_is_rounded_to_half_once(define):
    store = define(kernel("out[0] = n")).k
    out, rng = np.zeros(1, np.float16), np.random.default_rng(0)
    for value in [1 + 2**-11 + 2**-40, 2**-25 + 2**-60, 2**-25, 65519.99, -0.0, *rng.normal(size=50) * 1e-5]:
        store[bang.BLOCK, 1](out, out, float(value))
        assert out.tobytes() == np.float16(value).tobytes()


def test_a_long_elif_chain_is_not_nesting(run):
    assert run("if n == 0: pass\n" + "".join(f"elif n == {i}: out[0] = {2 * i}\n" for i in range(1, 300)), n=250) == 500


@pytest.mark.parametrize(
    ("body", "line", "says"),
    [
        ("out[0] = np.sum(h)", 1, "none of its array functions"),
        ("out[:] = 0", 1, "bang.memcpy"),
        ("out[0] = h - 1", 1, "not on pointers"),
        ("out[0, 1] = 1", 1, "flat"),
        ("out[0] = h[::3][0]", 1, "strided"),
        ("pass\nout[n / 2] = 1", 2, "// rather than /"),
        ("t = bang.nram(n, np.float16)", 1, "known at compile time"),
        ("t = bang.nram(64, np.float64)", 1, "cannot hold float64"),
        ("t = bang.nram(64)", 1, "dtype"),
        ("bang.cycle_subb(h, h, h, 64, 64)", 1, "Did you mean cycle_sub"),
        ("out[0] = taskId", 1, "Did you mean bang.taskId"),
        ("count = 1\nout[0] = cuont", 2, "Did you mean count"),
        ("bang.add(h, h, 64)", 1, r"bang.add\(dst, a, b, n\)"),
        ("bang.add(h, h, out, 64)", 1, "b must point to float16, as dst does"),
        ("bang.add(h[0], h, h, 64)", 1, r"p\[i:\]"),
        ("bang.sync", 1, "does not call it"),
        ("if n:\n    x = h\nelse:\n    x = 1\nout[0] = x", 5, "pointer to float16 on one path"),
        ("for i in range(n):\n    total += i", 2, "before the loop"),
        ("for x in 3: pass", 1, "range"),
        ("x = [1, 2]\nx[0] = 3", 2, "cannot be changed"),
        ("if False:\n    import os", 2, "imported"),
        ("try: pass\nexcept: pass", 1, "no try"),
        ("open('x')", 1, "cannot be used"),
        ("k(out, h, n)", 1, "cannot be called"),
        ("k[bang.BLOCK, 1](out, h, n)", 1, "Only host code"),
        ("out[0] = h[0] & 1", 1, "need integers"),
        ("bang.printf('%d', h[0])", 1, "must be an integer"),
        ("out[0] = (1 +\n    nowhere)", 2, "not defined"),
        ("return n", 0, "cannot return a value"),
    ],
)
def test_refusals_name_the_line_and_what_to_do(run, body, line, says):
    with pytest.raises(CompileError, match=says) as caught:
        run(body)
    assert caught.value.line == line + 2


def test_an_error_in_a_helper_points_into_the_helper(run):
    with pytest.raises(CompileError, match="line 3 of first") as caught:
        run("out[0] = first(n)", before="@bang.func\ndef first(p):\n    return p[0]\n")
    assert caught.value.line == 3


def test_the_ir_is_typed_and_keeps_source_lines(define):
    compiled = define(kernel("unused = n * 3\nfor i in range(n):\n    out[i] = h[i] + 1")).k
    function = compiled.program([Array(Scalar.FLOAT32), Array(Scalar.FLOAT16), Scalar.INT64]).function
    found = [
        (each.operation, each.result and str(each.result.type), each.location.line) for each in function.instructions()
    ]
    assert found == [
        ("lt", "bool", 4),
        ("add", "int64", 4),
        ("load", "float16", 5),
        ("add", "float16", 5),
        ("cast", "float32", 5),
        ("store", None, 5),
    ]
    assert "; line 5" in str(function)


@pytest.mark.parametrize(
    "body",
    [
        "a, b = (64 * x for x in divmod(n, 3))\nresult = a - b",
        "first, *middle, last = (n, 2, 3, 4, 5)\nresult = first * sum(middle) + last + len((*middle, *range(2)))",
        "result = max(*[x * y for x, y in zip((1, 2), (n, 5), strict=True)], 0)",
        "d = {k: v * n for k, v in dict(zip(('a', 'b'), (1, 2))).items() if k != 'a'}\nresult = d.get('a', 5) + d['b']",
        "result = sum(i * j for i in range(4) for j in range(i) if j % 2) + ('a' in {'a': 1})",
        "result = all(x > 2 for x in (n, 3)) + 2 * any([n < 0, n == 7]) + pow(n, **{'exp': 2})",
        "result = 0\nfor i in reversed(range(-3, n, 3)):\n    result = 10 * result + i",
        "result = 0\nfor i in reversed(range(n, 1)):\n    result += 1",
        "result = 0\nfor at, (i, j) in enumerate(zip(range(n, 0, -2), (5, 6, 7)), 1):\n    result += at * i * j",
        "result = 1\nif n < 0:\n    raise ValueError('negative')",
    ],
)
def test_ordinary_python_means_what_it_does_in_python(run, body):
    names = {"n": 7}
    exec(body, names)
    assert run(f"{body}\nout[0] = result", np.int64, 7) == names["result"]


MANY_MISTAKES = """
@bang.func
def helper(p):
    return p[0, 1]                      # wrong

@bang.kernel
def first(x):
    tile = bang.nram(x.size, np.int8)   # wrong
    tile[0] = helper(x)
    for i in range(4):
        x[i / 2] = tile[i] + 1
        x[i / 2] = 1                    # wrong
    y = helper(x)
    x[0] = y + 1

@bang.kernel
def second(x):
    bang.add(x, x, 64)                  # wrong

@bang.kernel
def never_launched(x):
    with x:                             # wrong
        x[0] = bang.taskid              # wrong

@bang.host
def launch(x):
    count = x.lenght                    # wrong
    first[bang.BLOCK, 1](x[0, 0])
    second[bang.BLOCK, 1](x)
    second[bang.BLOCK, count](x)
"""


def test_all_of_a_files_errors_are_reported_at_once_and_none_follows_from_another(define):
    with pytest.raises(CompileError) as caught:
        define(MANY_MISTAKES).launch(np.zeros((2, 2, 64), np.float16))
    errors = [caught.value, *caught.value.others]
    wrong = [number for number, line in enumerate(MANY_MISTAKES.split("\n")) if line.endswith("# wrong")]
    assert sorted(error.line for error in errors) == wrong
    assert all(error.detail in str(caught.value) for error in errors)
