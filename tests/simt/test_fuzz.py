"""Any kernel gives a result or one of labkit's own errors, and the back end's work is bounded."""

import ast
import contextlib
import copy
import random

import numpy as np
import pytest

import labkit
from labkit import CompileError, KernelError, cuda

pytestmark = pytest.mark.filterwarnings("ignore::labkit.KernelWarning")

SEED_TEXT = """
TABLE = np.array([[1.5, 2.5], [3, 4]], np.float32)

@cuda.jit("float32(float32, int32)", device=True)
def blend(x, n):
    if n > 5 and not x:
        return math.exp(x) ** 2
    return cuda.fma(x, TABLE[n & 1, 0], 0.5) / max(n, 1)

@cuda.jit
def k(out, src, n):
    x, y = cuda.grid(2)
    tile, spare = cuda.shared.array((2, 32), np.float16), cuda.shared.array(0, np.int32)
    mine = cuda.local.array(3, src.dtype)
    mine[:] = cuda.popc(n) << 2
    row = src[y, ::-1]
    tile[y, x] = spare[y * 32 + x] = row[x % len(row)]
    if cuda.syncthreads_or(x >= n // 2) == 0:
        return
    total = 0
    for j in range(x, n, cuda.gridsize(1)):
        total += blend(tile[1 - y, j] * mine[1], j) if j else -np.uint8(j)
    for j, weight in enumerate(mine):
        while total > 9 * j:
            total -= weight + 1
    total += cuda.shfl_down_sync(cuda.activemask(), total, 1) + cuda.any_sync(0xFFFFFFFF, x == 3)
    cuda.syncwarp()
    print(x, total)
    cuda.atomic.add(out, (y, 0), total)

@labkit.host
def launch(out, src, n):
    k[1, (32, 2), 0, 256](out.reshape(2, -1), src[0:], src.shape[0] + n)
"""
ODDITIES = """-1, 0, 2**62, -2**62, 0xFFFFFFFFFFFFFFFF, 1e999, math.nan, '', (), None, True, out, tile, mine, spare,
TABLE, range(n), range(2**62), k, blend, np.int8, np.uint64, np.bool_, np.float16(2), np.uint64(n), n > 0, cuda,
cuda.atomic.cas, cuda.clz, cuda.brev, cuda.selp, (out, src), out.shape, out[1:2], src[0, 0], round, int, float, abs,
min, math.gamma"""
EXPRESSIONS = ast.parse(f"[{ODDITIES}]", mode="eval").body.elts
OPERATORS = [ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.LShift, ast.RShift, ast.BitXor]


def mutant(rng):
    tree = ast.parse(SEED_TEXT)
    for _ in range(rng.randint(1, 2)):
        kind = rng.choices([ast.expr, ast.stmt, ast.operator], [7, 2, 1])[0]
        nodes = [node for node in ast.walk(tree) if isinstance(node, kind)]
        victim = rng.choice(nodes)
        graft = copy.deepcopy(rng.choice(EXPRESSIONS if kind is ast.expr and rng.random() < 0.5 else nodes))
        graft = rng.choice(OPERATORS)() if kind is ast.operator else graft

        class Swap(ast.NodeTransformer):
            def visit(self, node, victim=victim, graft=graft):
                return graft if node is victim else self.generic_visit(node)

        tree = Swap().visit(tree)
    with contextlib.suppress(ValueError):
        return ast.unparse(tree)
    return ""


def outcome(define, text, optimise):
    out = np.zeros((2, 8), np.float32)
    try:
        with labkit.device("caslab", step_limit=400_000), cuda.options(optimise=optimise):
            launcher = define(text).launch
            if isinstance(launcher, labkit.runtime.function.HostFunction):
                launcher(out, np.arange(16, dtype=np.float32).reshape(2, 8), 7)
    except (CompileError, KernelError):
        return None
    return out.tobytes()


@pytest.mark.parametrize("seeds", [range(200), pytest.param(range(200, 2000), marks=pytest.mark.slow)], ids=str)
@pytest.mark.slow
def test_mutants(define, seeds):
    assert outcome(define, SEED_TEXT, True)
    finished = 0
    for seed in seeds:
        text = mutant(random.Random(seed))
        if (optimised := outcome(define, text, True)) is not None:
            finished += 1
            assert outcome(define, text, False) in (optimised, None), text
    assert len(seeds) / 20 < finished < len(seeds)


def kernel(*lines):
    return "@cuda.jit\ndef k(out, n):\n" + "".join(f"    {line}\n" for line in lines)


def test_unrolling_stops_at_its_limit(define):
    nested = [f"{'    ' * depth}for j{depth} in range(60):" for depth in range(8)]
    text = kernel(*nested, "    " * 8 + "out[j0] += n")
    assert len(define(text).k.listing(np.zeros(64), 1).instructions) < 1000


@pytest.mark.parametrize(
    "text",
    [
        kernel(*["if n > 1: n += out[0]"] * 3000),
        kernel("out[0] = tuple(range(15000))[n]"),
        kernel(*["out = out[n::n]"] * 3000),
    ],
    ids=["branches", "choices", "slices"],
)
def test_a_kernel_past_the_limits_is_refused(define, text):
    with pytest.raises(CompileError, match="too large"):
        define(text).k.listing(np.zeros(64, np.int64), 1)
