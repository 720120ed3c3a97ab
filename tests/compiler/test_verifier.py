"""The verifier notices each broken rule of the IR."""

import pytest

from labkit.compiler import ir, verifier
from labkit.compiler.types import Array, Scalar

SOURCE = """
@bang.kernel
def k(out, n):
    x = n * 3 if n > 0 else n - 1
    out[0] = x
"""


def find(function, operation):
    return next(each for each in function.instructions() if each.operation == operation)


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda f: setattr(find(f, "sub"), "operands", (find(f, "mul").result,) * 2), "not set on every path"),
        (lambda f: setattr(find(f, "sub"), "result", find(f, "mul").result), "set twice"),
        (lambda f: setattr(find(f, "mul"), "operands", (f.parameters["n"], ir.Constant(Scalar.INT32, 3))), "types"),
        (lambda f: setattr(f.blocks[1].terminator, "operands", ()), "types"),
        (lambda f: setattr(f.blocks[-1], "terminator", None), "no terminator"),
        (lambda f: f.blocks.pop(), "reachable"),
    ],
)
def test_a_spoilt_function_is_refused(define, spoil, says):
    function = define(SOURCE).k.lower([Array(Scalar.INT64), Scalar.INT64])
    assert not list(verifier.violations(function))
    spoil(function)
    assert says in " ".join(verifier.violations(function))
