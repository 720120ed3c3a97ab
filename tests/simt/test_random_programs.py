"""Random kernels against an oracle that runs the same text in plain Python, one thread at a time."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest

import labkit
from labkit import cuda
from labkit.simt.options import RECONVERGENCES, SCHEDULERS

pytestmark = [pytest.mark.filterwarnings("ignore::labkit.KernelWarning"), pytest.mark.usefixtures("verified_ir")]

BLOCKS, THREADS, SIZE = 2, 72, 37
VARIABLES = "abcd"


class Writer:
    """Integers stay small, so Python's agree with 64-bit ones. Barriers and shuffles stand where all threads pass."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.loops = 0

    def number(self, names, depth=2):
        rng = self.rng
        if not depth or rng.random() < 0.2:
            return rng.choice([*names, *names, str(rng.randint(-9, 9))])
        x, y = self.number(names, depth - 1), self.number(names, depth - 1)
        forms = [
            f"({x} {rng.choice('++--*&|^')} {y})",
            f"({x} {rng.choice(['//', '%'])} {rng.choice(['2', '3', '8', '-5', f'(abs({y}) + 1)'])})",
            f"({x} {rng.choice(['<<', '>>'])} {rng.choice(['1', '3', f'({y} & 3)'])})",
            f"{rng.choice(['min', 'max'])}({x}, {y})",
            f"({x} if {self.condition(names, depth - 1)} else {y})",
            f"src[{x} % {2 * SIZE} - {SIZE}]",
            f"int(np.{rng.choice(['int8', 'int16', 'int32'])}(np.int64({x}))) * 1",
            f"(-1, 4, {y})[{x} % 3]",
        ]
        if "a" in names:
            forms += [f"mine[{rng.randint(-4, 3)}]", f"spare[{x} & 3]", f"tile[{x} % {THREADS}]", f"out[i, {x} & 3]"]
        return rng.choice(forms[:1] * 4 + forms)

    def condition(self, names, depth=1):
        rng = self.rng
        x, y = self.number(names, depth), self.number(names, depth)
        simple = f"{x} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {y}"
        if rng.random() < 0.6:
            return rng.choice([simple, f"{x} & 1", f"0 <= {x} < 5"])
        return f"({rng.choice(['', 'not '])}{simple} {rng.choice(['and', 'or'])} {self.condition(names, 0)})"

    def block(self, names, depth, *, in_loop=False, uniform=False, returns="return"):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            lines += self.statement(names, depth, in_loop, uniform, returns)
        return ["    " + line for line in lines]

    def statement(self, names, depth, in_loop, uniform, returns):
        rng, choice = self.rng, self.rng.random()
        in_kernel = "a" in names
        target = rng.choice(VARIABLES if in_kernel else "xy")
        if uniform and choice < 0.25:
            return rng.choice(
                [
                    ["cuda.syncthreads()", f"tile[t] = {target}", "cuda.syncthreads()"],
                    [f"{target} = cuda.syncthreads_count({self.condition(names)}) + 0"],
                    [f"{target} = cuda.shfl_xor_sync(0xFFFFFFFF, np.int64({target}), {rng.randint(1, 7)})"],
                    [f"{target} = cuda.ballot_sync(0xFFFFFFFF, {self.condition(names)}) % 1009"],
                ]
            )
        if not depth or choice < 0.45:
            value = f"{self.number(names)} % 1009 - 300"
            if not in_kernel:
                return [f"{target} = {value}"]
            stores = [f"mine[{rng.randint(0, 3)}]", f"spare[{target} & 3]", f"out[i, {self.number(names, 1)} & 3]"]
            if rng.random() < 0.1:
                return [f"{target} = helper({target}, {self.number(names, 1)} % 50)"]
            return [f"{rng.choice([target] * 4 + stores)} = {value}"]
        if choice < 0.58:
            ways = ["break", "continue"] * 2 * in_loop + [returns]
            return [f"if {self.condition(names)}{'' if in_loop else ' and i % 5 == 1'}:", f"    {rng.choice(ways)}"]
        inner = {"in_loop": in_loop, "returns": returns}
        if choice < 0.75:
            lines = [f"if {self.condition(names)}:", *self.block(names, depth - 1, **inner)]
            if rng.random() < 0.3:
                lines += [f"elif {self.condition(names)}:", *self.block(names, depth - 1, **inner)]
            return lines + ["else:", *self.block(names, depth - 1, **inner)] * (rng.random() < 0.5)
        self.loops += 1
        counter, inner["in_loop"] = f"k{self.loops}", True
        if uniform and rng.random() < 0.4:
            ends = rng.choice(["3", "n", "n, 0, -2"])
            return [f"for {counter} in range({ends}):", *self.block([*names, counter], depth - 1, uniform=True)]
        x = self.number(names, 1)
        if choice < 0.92:
            ends = rng.choice(["3", "-2, 3", f"{x} % 11", f"{x} % 9, -3, -2", f"-2, 9, {x} % 3 + 1", "n", "70, 0, -1"])
            body = self.block([*names, counter], 0 if "70" in ends else depth - 1, **inner)
            return [f"for {counter} in range({ends}):", *body]
        head = rng.choice([[f"while {counter} > 0:"], ["while True:", f"    if {counter} <= 0:", "        break"]])
        start = rng.choice(["16", f"{x} % 40"])
        step = rng.choice([">>= 1", "-= 5"])
        return [
            f"{counter} = {start}",
            *head,
            f"    {counter} {step}",
            *self.block([*names, counter], depth - 1, **inner),
        ]

    def program(self):
        names = [*VARIABLES, "i", "t", "n"]
        return "\n".join(
            [
                "@cuda.jit(device=True)",
                "def helper(x, y):",
                "    src, n, i = TABLE, 5, x",
                *self.block(["x", "y"], 2, returns="return y - 1"),
                "    return x + y",
                "@cuda.jit",
                "def k(out, src, n):",
                "    i, t = cuda.grid(1), cuda.threadIdx.x",
                f"    tile = cuda.shared.array({THREADS}, np.int64)",
                "    mine, spare = cuda.local.array(4, np.int64), cuda.local.array(4, np.int64)",
                "    for j in range(4):",
                "        mine[j] = spare[j] = t - j",
                "    a, b, c, d = i, src[i % 31], 3, t & 3",
                "    tile[t] = b",
                "    cuda.syncthreads()",
                *(line for _ in range(3) for line in self.block(names, 3, uniform=True)),
                "    out[i, 4], out[i, 5], out[i, 6], out[i, 7] = a, b, c + mine[1], d + spare[2]",
            ]
        )


def oracle(text, table, src, n):
    """Each thread is a generator, which pauses where threads meet."""
    for name in ("syncthreads_count", "shfl_xor_sync", "ballot_sync"):
        text = text.replace(f"= cuda.{name}(", f"= (yield '{name}', ")
    text = (
        text.replace("cuda.syncthreads()", "yield 'syncthreads', 0")
        .replace("@cuda.jit", "#")
        .replace("np.int64(", "int(")
    )
    for bits in (8, 16, 32):
        text = text.replace(f"np.int{bits}(", f"(lambda v: (v + 2**{bits - 1}) % 2**{bits} - 2**{bits - 1})(")
    code = compile(text, "oracle", "exec")

    class Rows(dict):
        def __missing__(self, key):
            return 0

    out = Rows()
    for block in range(BLOCKS):
        tile, threads = [None] * THREADS, {}
        for t in range(THREADS):
            machine = SimpleNamespace(
                grid=lambda _, i=block * THREADS + t: i,
                threadIdx=SimpleNamespace(x=t),
                shared=SimpleNamespace(array=lambda *_, tile=tile: tile),
                local=SimpleNamespace(array=lambda size, _: [None] * size),
            )
            exec(code, scope := {"cuda": machine, "np": np, "TABLE": table})
            threads[t] = scope["k"](out, src, n)
        replies = dict.fromkeys(threads)
        while replies:
            asked = {}
            for t, reply in replies.items():
                try:
                    asked[t] = threads[t].send(reply)
                except StopIteration:
                    continue
            replies = {t: answer(t, asked) for t in asked}
    return [[out[i, j] for j in range(8)] for i in range(BLOCKS * THREADS)]


def answer(t, asked):
    name, *operands = asked[t]
    if name == "shfl_xor_sync":
        return asked.get(t ^ operands[2], (0, 0, 0))[2]
    if name == "ballot_sync":
        bits = sum(1 << other % 32 for other in asked if other // 32 == t // 32 and asked[other][2])
        return bits - (bits >> 31 << 32)
    return sum(bool(each[1]) for each in asked.values())


@pytest.mark.parametrize("seed", [*range(20), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(20, 200))])
def test_every_scheduler_policy_and_optimisation_agrees_with_the_oracle(define, seed):
    text, rng = Writer(seed).program(), np.random.default_rng(seed)
    table, src = rng.integers(-50, 50, (2, SIZE)).tolist()
    expected = oracle(text, table, src, 5)
    kernel = define(f"TABLE = np.array({table})\n{text}").k
    for optimise, reconvergence, scheduler in itertools.product((True, False), RECONVERGENCES, SCHEDULERS):
        out = np.zeros((BLOCKS * THREADS, 8), np.int64)
        options = cuda.options(optimise=optimise, reconvergence=reconvergence, scheduler=scheduler)
        with options, labkit.device("caslab-fpga" if seed % 2 else "h100"):
            kernel[BLOCKS, THREADS](out, np.array(src, np.int32), 5)
        assert out.tolist() == expected, f"{optimise=}, {reconvergence}, {scheduler}\n{text}"


@pytest.mark.parametrize("seed", range(300, 310))
def test_running_ahead_changes_no_result_and_no_figure(define, seed):
    """With checks as warnings, every access waits for its turn. A traced warp, as on SM 0, never runs ahead."""
    text, rng = Writer(seed).program(), np.random.default_rng(seed)
    table, src = rng.integers(-50, 50, (2, SIZE))
    kernel, found = define(f"TABLE = np.array({table.tolist()})\n{text}").k, []
    for checks in ("strict", "warn"):
        out = np.zeros((40 * THREADS, 8), np.int64)
        with labkit.checks(checks), labkit.device("caslab" if seed % 2 else "h100"):
            launch = kernel[40, THREADS](out, src.astype(np.int32), 5)
        found.append((out.tolist(), launch.counters, launch.warp(7).steps[-1].cycle))
    assert found[0] == found[1]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("device", ["caslab", "h100"])
def test_variables_that_a_loop_passes_on_are_right_after_any_number_of_turns(define, seed, device):
    """As in ``a, b = b, a + b``, where the last value of ``a`` is one that ``b`` had before the last turn."""
    rng = random.Random(seed)

    def loop():
        values = [rng.choice([*VARIABLES, *VARIABLES, "k", "a + b", "c - k", "d ^ a"]) for _ in VARIABLES]
        return f"    for k in range(n):\n        a, b, c, d = {', '.join(values)}\n"

    results = "".join(f"    out[n, {place}] = {name}\n" for place, name in enumerate(VARIABLES))
    body = f"    a, b, c, d = n, 2, 3, 5\n{loop()}{loop()}{results}"
    found, expected = np.zeros((2, 18, 4), np.int64)
    with labkit.device(device):
        define(f"@cuda.jit\ndef k(out):\n    n = cuda.grid(1)\n{body}").k[1, 18](found)
    for n in range(18):
        exec(f"if True:\n{body}", {"out": expected, "n": n})
    assert found.tolist() == expected.tolist(), body
