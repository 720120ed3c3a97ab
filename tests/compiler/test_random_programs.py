"""Random scalar programs, compiled and run on the engine, against the same text run by Python on NumPy scalars."""

import math
import random

import numpy as np
import pytest

from labkit import bang

pytestmark = pytest.mark.usefixtures("verified_ir")

VARIABLES = {"i": ["a", "b", "c"], "h": ["p", "q"], "f": ["x", "y"]}
ARRAYS = {"i": "ints", "h": "halves", "f": "floats"}
CASTS = {"i": "int", "h": "np.float16", "f": "np.float32"}


class Writer:
    """Integers are kept small, since Python's do not wrap. Everything else may overflow or become NaN."""

    def __init__(self, seed, host=False):
        self.random = random.Random(seed)
        self.host = host
        self.loops = 0

    def pick(self, *makers):
        return self.random.choice(makers)()

    def leaf(self, kind):
        choice = self.random.random()
        if choice < 0.6:
            return self.random.choice(VARIABLES[kind])
        if choice < 0.8 and not self.host:
            return f"{CASTS[kind]}({ARRAYS[kind]}[{self.leaf('i')} % 8])"
        return f"({self.random.randint(-9, 9)})" if kind == "i" else f"{CASTS[kind]}({self.random.uniform(-4, 4)})"

    def value(self, kind, depth=3):
        if depth == 0 or self.random.random() < 0.15:
            return self.leaf(kind)
        choose = self.random.choice

        def same():
            return self.value(kind, depth - 1)

        def integer():
            return self.value("i", depth - 1)

        common = [
            lambda: f"({same()} {choose('+-*')} {same()})",
            lambda: f"({same()} if {self.condition(depth - 1)} else {same()})",
            lambda: f"{choose(['min', 'max'])}({same()}, {same()})",
            lambda: f"{choose(['abs', '-'])}({same()})",
            lambda: f"({same()}, {same()}, {same()})[{integer()} % 6 - 3]",
            lambda: f"({same()} {choose(['and', 'or'])} {same()})",
        ]
        if kind == "i":
            return self.pick(
                *common,
                lambda: f"({same()} {choose(['//', '%'])} ({same()} or -7))",
                lambda: f"({same()} {choose('&|^')} ~{same()})",
                lambda: f"({self.leaf('i')} {choose(['<<', '>>', '**'])} ({same()} % 3))",
                lambda: f"helper({same()} % 50, b={self.leaf('i')})",
                lambda: f"{choose(['int', 'round', 'math.floor', 'math.ceil'])}({same()} / 4)",
                lambda: f"int({self.condition(depth - 1)})",
            )
        return self.pick(
            *common,
            lambda: f"({same()} / {same()})",
            lambda: f"({self.random.uniform(-3, 3)} {choose('+-*/')} {same()})",
            lambda: f"({same()} {choose('+-*')} {self.leaf('i')})",
            lambda: f"({same()} + {self.value('h', depth - 1)})",
            lambda: f"{CASTS[kind]}({self.value(choose('hf'), depth - 1)})",
            lambda: f"np.sqrt({same()})",
        )

    def condition(self, depth=2):
        kind, choose = self.random.choice("iihf"), self.random.choice
        sides = [self.value(kind, max(depth - 1, 0)) for _ in range(choose([2, 2, 3]))]
        test = sides[0] + "".join(f" {choose(['<', '<=', '>', '>=', '==', '!='])} {side}" for side in sides[1:])
        if depth and self.random.random() < 0.3:
            return f"({test} {choose(['and', 'or', 'and not', 'or not'])} {self.condition(depth - 1)})"
        return f"({test})"

    def block(self, depth, in_loop):
        return ["    " + line for _ in range(self.random.randint(1, 4)) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        kind, choose = self.random.choice("ihf"), self.random.choice
        name, value = choose(VARIABLES[kind]), self.value(kind) + " % 101" * (kind == "i")
        simple = [
            lambda: [f"{name} = {value}"],
            lambda: [f"{name} {choose('+-')}= {value}"] + [f"{name} %= 101"] * (kind == "i"),
            lambda: ["a, b, c, p, q = b, c, a, q, p"],
        ]
        if not self.host:
            simple.append(lambda: [f"{ARRAYS[kind]}[{self.value('i', 1)} % 8] = {value}"])
        if depth == 0 or self.random.random() < 0.45:
            return self.pick(*simple)
        self.loops += 1
        turns = f"turns{self.loops}"

        def body(loop=in_loop):
            return self.block(depth - 1, loop)

        def otherwise():
            return ["else:", *body()] if self.random.random() < 0.4 else []

        return self.pick(
            lambda: [f"if {self.condition()}:", *body(), *otherwise()],
            lambda: [f"if {self.condition()}:", *body(), f"elif {self.condition()}:", *body(), *otherwise()],
            lambda: [
                f"for {choose('abc')} in range(a % 4, b % 7, {choose(['1', '2', '-1', 'c % 5 - 2 or 3'])}):",
                *body(True),
                *otherwise(),
            ],
            lambda: ["for a, p in enumerate((p, q, p)):", *body(True)],
            lambda: [
                f"{turns} = 0",
                f"while {turns} < 4 and {self.condition()}:",
                f"    {turns} += 1",
                *body(True),
                *otherwise(),
            ],
            lambda: [f"if {self.condition()}:", "    " + (choose(["break", "continue"]) if in_loop else self.ending())],
        )

    def ending(self):
        if self.host:
            return "return a, b, c, p, q, x, y"
        return "ints[8], ints[9], ints[10], halves[8], halves[9], floats[8], floats[9] = a, b, c, p, q, x, y; return"

    def program(self):
        body = [line for _ in range(3) for line in self.block(3, False)]
        return "\n".join(
            [
                "def helper(a, b=0):",
                "    for step in range(a):",
                "        if (step * b) % 7 == 5:",
                "            return step",
                "    return -a",
                f"def main({'' if self.host else 'ints, halves, floats, '}a, b, p, x):",
                "    c, q, y = 3, np.float16(0.5), np.float32(-2)",
                *body,
                "    " + self.ending(),
            ]
        )


def both_versions(define, text, decorator):
    python = {"np": np, "math": math}
    exec(text, python)
    decorated = text.replace("def helper", "@bang.func\ndef helper").replace("def main", f"@{decorator}\ndef main")
    return python["main"], define(decorated).main


def scalars(rng):
    return int(rng.integers(-20, 20)), int(rng.integers(-20, 20)), np.float16(rng.normal()), np.float32(rng.normal())


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::labkit.KernelWarning")
@pytest.mark.parametrize("seeds", [range(80), pytest.param(range(80, 1500), marks=pytest.mark.slow)], ids=str)
def test_kernels_agree_with_numpy(define, seeds):
    for seed in seeds:
        text, rng = Writer(seed).program(), np.random.default_rng(seed)
        python, kernel = both_versions(define, text, "bang.kernel")
        for _ in range(2):
            expected = [rng.integers(-50, 50, 11), rng.normal(size=10).astype("f2"), rng.normal(size=10).astype("f4")]
            actual, numbers = [array.copy() for array in expected], scalars(rng)
            python(*expected, *numbers)
            kernel[bang.BLOCK, 1](*actual, *numbers)
            for got, wanted in zip(actual, expected, strict=True):
                np.testing.assert_array_equal(got, wanted, err_msg=f"seed {seed}\n{text}")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_host_code_agrees_with_numpy(define):
    for seed in range(30):
        text, numbers = Writer(seed, host=True).program(), scalars(np.random.default_rng(seed))
        python, compiled = both_versions(define, text, "bang.host")
        np.testing.assert_array_equal(compiled(*numbers), python(*numbers), err_msg=f"seed {seed}\n{text}")
