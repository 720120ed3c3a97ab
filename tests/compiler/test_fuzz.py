"""Any text gives a result or one of labkit's own errors: never a crash, a hang or an executed statement."""

import ast
import contextlib
import copy
import random
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit
from labkit import CompileError, KernelError, bang
from labkit.compiler.cells import Cell
from labkit.loading import load_cells
from labkit.mlu.intrinsics import TABLE, Pointer
from labkit.mlu.kernel import Kernel
from labkit.runtime.function import HostFunction

pytestmark = pytest.mark.filterwarnings("ignore::labkit.KernelWarning")

SEED_TEXT = '''
import math
import numpy as np
from labkit import bang
SIZE = math.lcm(3, 64)
TABLE = np.array([1.5, 2.5], np.float16)
NAMES = {"a": [f"x{i:02d}" for i in range(3)], "b": (1, 2) * 2, **dict(c=None)}

@bang.func
def split(n, parts=4):
    share, rest = divmod(n, parts)
    if rest and not share:
        return 0, 1.0
    return share + (rest > 0), max(n, 2) / 3

@bang.kernel
def k(out, src, n):
    """Text."""
    tile = bang.nram(SIZE, np.float16)
    shared = bang.sram(64, "float16")
    count, scale = split(n, parts=bang.taskDim)
    bang.memcpy(shared, src[:64], 128, bang.GDRAM2SRAM)
    bang.sync_cluster()
    if bang.coreId == bang.MEMORY_CORE:
        return
    bang.memcpy_async(tile, src, 64, bang.GDRAM2NRAM, 64, 64, 5)
    bang.sync()
    bang.cycle_sub(tile, tile, tile[64:], SIZE, 64)
    bang.mul_const(tile, tile, scale, SIZE)
    bang.max(tile, tile, 64)
    total = 0
    for i, x in enumerate(TABLE):
        while total < 3 <= n and i in (0, 1):
            total += x * NAMES["b"][i] if i else math.sqrt(2.0)
        else:
            continue
    assert len(src) >= -n, "message"
    print(f"{total:.2f}", n, end="")
    bang.printf("%d %5.1f\\n", tile.view(np.uint16)[1], total)
    out[bang.taskId] = total + np.float32(tile[0]) ** 2

@bang.host
def launch(out, src, n):
    spare = bang.workspace(src.size, src.dtype)
    k[bang.UNION1, 4](out.ravel(), src[0:], src.shape[0] + n)
    return src.shape[:-1] + (n,)
'''
PIECES = [
    *re.findall(r"\w+|\S", SEED_TEXT),
    *["9**9**9", "-1", "0", "2**62", "1e999", "''", "()", "None", "...", "b'x'", "1j", "[0]*99999", "lambda: 0", "\n"],
    *["\x00", "\ud800", "\uff0c", "%time ", "!", "%%time\n", "\t", "\\", "__import__", "yield", ":=", "@", "*", "**"],
]
ODDITIES = """9**9**9, -1, 0, 2**62, -2**62, 1e999, math.nan, '', '%s%', (), [], {}, None, True, out, tile, range(n), k,
split, launch, np.int8, np.float64, np.uint64, bang, bang.nram, (out, 1), range(2**62), range(-2**62, 2**62, -1), n,
{1: out}, f'{n}', out.shape, out[1:2], out.view, sum, list, tuple, round, int, bool, np.array, np.dtype, abs"""
EXPRESSIONS = ast.parse(f"[{ODDITIES}]", mode="eval").body.elts

_watching = False
_effects = []


def _audit(event, arguments):
    # To quote a syntax error, Python's parser tries to open the file name that it was given, "<unknown>".
    if _watching and event in ("exec", "open", "os.system", "subprocess.Popen") and arguments[0] != "<unknown>":
        _effects.append((event, arguments))


sys.addaudithook(_audit)


def exercise(text):
    """Read everything that the text defines and run what can be run. Returns how many launches finished."""
    global _watching
    _watching = True
    try:
        return _run_everything(text)
    finally:
        _watching = False


def _run_everything(text):
    finished = 0
    try:
        module = load_cells([Cell(text, "fuzz.py")])
    except CompileError:
        return 0
    for name in list(module)[-50:]:
        with contextlib.suppress(CompileError, KernelError), labkit.device("mlu270", step_limit=100_000):
            value = module[name]
            arguments = np.zeros(256, np.float16), np.ones(256, np.float16), 7
            if isinstance(value, Kernel):
                value[bang.UNION1, 4](*arguments)
                finished += 1
            elif isinstance(value, HostFunction):
                value(*arguments)
                finished += 1
    return finished


@pytest.fixture(autouse=True)
def nothing_is_executed():
    assert exercise(SEED_TEXT) == 2  # This also gets labkit's own lazy imports out of the way.
    _effects.clear()
    yield
    assert _effects == []


def mutate_tokens(rng):
    tokens = re.findall(r"\w+|\s+|\S", SEED_TEXT)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens))
        tokens[at : at + rng.randint(0, 2)] = rng.choices(PIECES, k=rng.randint(0, 2))
    return "".join(tokens)


def mutate_tree(rng):
    tree = ast.parse(SEED_TEXT)
    for _ in range(rng.randint(1, 2)):
        kind = ast.expr if rng.random() < 0.8 else ast.stmt
        nodes = [node for node in ast.walk(tree) if isinstance(node, kind)]
        victim = rng.choice(nodes)
        graft = copy.deepcopy(rng.choice(EXPRESSIONS if kind is ast.expr and rng.random() < 0.6 else nodes))

        class Swap(ast.NodeTransformer):
            def visit(self, node, victim=victim, graft=graft):
                return graft if node is victim else self.generic_visit(node)

        tree = Swap().visit(tree)
    with contextlib.suppress(ValueError):
        return ast.unparse(tree)
    return ""


@pytest.mark.parametrize("seeds", [range(200), pytest.param(range(200, 12_000), marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("mutate", [mutate_tokens, mutate_tree])
@pytest.mark.slow
def test_mutants(mutate, seeds):
    finished = [exercise(mutate(random.Random(seed))) for seed in seeds]
    assert 0 in finished
    assert 2 in finished


@pytest.mark.parametrize("rounds", [2, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("device", "mode"), [("mlu270", "strict"), ("mlu370", "warn")])
def test_intrinsics_with_wild_arguments_stay_inside_the_simulated_memory(device, mode, rounds):
    rng = random.Random(rounds)
    numbers = [
        0,
        1,
        -1,
        2,
        32,
        64,
        64,
        64,
        128,
        4096,
        2**31,
        2**48,
        2**62,
        -(2**62),
        2**63 - 1,
        2**63 - 64,
        *range(32, 48),
    ]
    finished = 0
    for row in [*TABLE, *(row for row in TABLE if row.optional for _ in range(3))] * rounds:
        arguments = []
        for parameter in row.parameters:
            if isinstance(parameter, Pointer):
                space = rng.choice(["a", "a", "a", "b", "b", "out"])
                if parameter.name in ("filter", "weight") or (row.name, parameter.name) == ("matmul", "b"):
                    space = "w"
                window = rng.choice(
                    [":"] * 6 + [f"{rng.choice(numbers)}:", f"{rng.choice(numbers)}:{rng.choice(numbers)}"]
                )
                arguments.append(
                    f"{space}.view(np.{'float16' if len(parameter.types) > 2 else parameter.types[0]})[{window}]"
                )
            else:
                arguments.append(str(rng.choice(numbers if rng.random() < 0.4 else [1, 64])))
        with labkit.device(device), labkit.checks(mode):
            finished += exercise(
                "@bang.kernel\ndef k(out, src, n):\n"
                "    a, b, w = bang.nram(4096, np.half), bang.nram(4096, np.half), bang.wram(4096, np.half)\n"
                f"    bang.write_zero(a, 4096)\n    bang.{row.name}({', '.join(arguments)})"
            )
    assert finished > 5 * rounds


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map(" ".join))
def test_arbitrary_text(text):
    assert exercise(text) == 0
    assert exercise(f"@bang.kernel\ndef k(out, src, n):\n    {text}") in (0, 1)


def kernel(*lines):
    return "@bang.kernel\ndef k(out, src, n):\n" + "".join(f"    {line}\n" for line in lines)


BOMBS = {
    "power tower": kernel("out[0] = 9**9**9"),
    "power tower at the top level": "X = 9**9**9\n" + kernel("out[0] = X"),
    "shift": "X = 1 << 10**18\n" + kernel("out[0] = X"),
    "long literal": kernel("out[0] = 0x" + "f" * 100_000),
    "long tuple": kernel("out[0] = ((1,) * 10**12)[n]"),
    "long text": "X = 'ab' * 10**12\n" + kernel("print(X)"),
    "doubling tuple": "X = (1, 1)\n" + "X = (X, X)\n" * 200 + kernel("out[0] = len(X)"),
    "doubling text": "X = 'ab'\n" + "X = f'{X}{X}'\n" * 200 + kernel("print(X)"),
    "doubling f-string": kernel("x = f'{n}'", *["x = f'{x}{x}'"] * 200, "print(x)"),
    "wide format": kernel("bang.printf('%999999999d', n)"),
    "comprehensions": "X = [[[0 for a in range(9999)] for b in range(9999)] for c in range(9999)]\n" + kernel("X"),
    "brackets": kernel("out[0] = " + "(" * 5000 + "1" + ")" * 5000),
    "unclosed brackets": kernel("out[0] = " + "{[(" * 60 + ":"),
    "long sum": kernel("out[0] = n" + " + n" * 50_000),
    "middling sum": kernel("out[0] = n" + " + n" * 500),
    "signs": kernel("out[0] = " + "-" * 100_000 + "n"),
    "attributes": kernel("out" + ".view" * 50_000),
    "recursion": "@bang.func\ndef f(n):\n    return f(n)\n" + kernel("f(n)"),
    "exponential inlining": "@bang.func\ndef f0(n):\n    return n + 1\n"
    + "".join(f"@bang.func\ndef f{i + 1}(n):\n    return f{i}(f{i}(n))\n" for i in range(30))
    + kernel("out[0] = f30(n)"),
    "deep inlining": "@bang.func\ndef f0(n):\n    return n\n"
    + "".join(f"@bang.func\ndef f{i + 1}(n):\n    return f{i}(n)\n" for i in range(2000))
    + kernel("out[0] = f2000(n)"),
    "types that keep changing": kernel(
        *[f"v{i} = 0" for i in range(40)],
        "for _ in range(n):",
        *[f"    v{i} = v{i + 1}" for i in range(39)],
        "    v39 = src[0]",
    ),
    "many variables and branches": kernel(*[f"v{i} = n" for i in range(8000)], *["if n: v0 += 1"] * 8000),
    "many unknown names": "".join(f"name{i} = mane{i}\n" for i in range(20_000)) + kernel("name19999"),
    "huge file": "#" * 3_000_000 + "\n" + kernel("pass"),
}


@pytest.mark.parametrize("text", BOMBS.values(), ids=BOMBS)
def test_a_bomb_is_refused(text):
    with pytest.raises(CompileError) as caught:
        load_cells([Cell(text, "bomb.py")]).k[bang.BLOCK, 1](np.zeros(4, np.float16), np.zeros(4, np.float16), 1)
    assert len(str(caught.value)) < 5000


def test_statements_with_effects_do_not_have_them(tmp_path):
    target = (tmp_path / "made").as_posix()
    effect = f"open({target!r}, 'w')"
    text = f"""
import antigravity, labkit
{effect}
X = {effect}
labkit.mlu.device.MLU270 = None
bang.UNION1 = 3
while True: pass
@{effect}
def decorated(): pass
class Thing({effect}): pass
@bang.kernel
def k(out: {effect}, src, n) -> {effect}:
    value: {effect} = bang.UNION1
    out[bang.taskId] = value
@bang.kernel
def reaching(out, src, n):
    np.float16.__class__.__init__.__globals__
"""
    assert exercise(text) == 1
    assert not Path(target).exists()
    assert "antigravity" not in sys.modules
    assert (bang.UNION1, labkit.mlu.device.MLU270.name) == (4, "mlu270")
