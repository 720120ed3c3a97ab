"""The engine against the readable interpreter: values, and each instruction's lanes, stack and transactions."""

from pathlib import Path

import numpy as np
import pytest

import labkit
from labkit import cuda
from labkit.simt import interpreter
from labkit.simt.interpreter import interpret

from .test_random_programs import SIZE, THREADS, Writer

pytestmark = pytest.mark.filterwarnings("ignore::labkit.KernelWarning")


def engines_steps(launch, warp):
    trace = launch.warp(warp, steps=5_000)
    for step in trace.steps:
        instruction = launch.listing.instructions[step.pc]
        operation = instruction.text.split()[0].partition(".")[0].replace("leave", "exit")
        transactions = step.access.transactions if operation in ("ld", "st") else 0
        yield interpreter.Step(
            warp, instruction.location.line, operation, tuple(entry.mask for entry in step.stack), transactions
        )


def assert_agree(kernel, grid, block, *arguments, shared_bytes=0, rtol=0):
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    launch = kernel[grid, block, 0, shared_bytes](*arguments)
    steps = interpret(kernel, grid, block, *copies, shared_bytes=shared_bytes)
    for engines, interpreters in zip(arguments, copies, strict=True):
        if rtol:
            np.testing.assert_allclose(engines, interpreters, rtol=rtol)
        else:
            np.testing.assert_array_equal(engines, interpreters)
    for warp in range(launch.warp_count):  # The listing leaves out a jump to the very next instruction.
        expected = [step for step in steps if step.warp == warp and step.operation != "jump"]
        assert [step for step in engines_steps(launch, warp) if step.operation != "jump"] == expected
    return steps


@pytest.mark.parametrize("optimise", [True, False])
@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 40), marks=pytest.mark.slow)], ids=str)
def test_random_programs(define, seeds, optimise):
    """Those of over 5,000 instructions are left out, since the interpreter takes seconds for each."""
    compared = 0
    for seed in seeds:
        table, source = np.random.default_rng(seed).integers(-50, 50, (2, SIZE), np.int32)
        kernel = define(f"TABLE = np.array({table.tolist()})\n{Writer(seed).program()}").k
        out = np.zeros((THREADS, 8), np.int64)
        with cuda.options(optimise=optimise):
            if kernel[1, THREADS](out.copy(), source, 5).counters["warp_instructions"] <= 5_000:
                print("seed", seed)
                assert_agree(kernel, 1, THREADS, out, source, 5)
                compared += 1
    assert compared >= len(seeds) // 3


@cuda.jit
def gather(out, source, stride):
    tile, t = cuda.shared.array(0, source.dtype), cuda.threadIdx.x
    tile[t * stride] = source[t * stride]
    cuda.syncthreads()
    out[t] = tile[t // 2 * 2 * stride]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("stride", [1, 2, 3, 8, 32, 33])
def test_coalescing_and_bank_conflicts(dtype, stride):
    source = np.arange(32 * stride).astype(dtype)
    assert_agree(gather, 1, 32, np.zeros(32, dtype), source, stride, shared_bytes=source.nbytes)


@pytest.mark.parametrize(("stride", "sectors", "wavefronts"), [(1, 4, 1), (2, 8, 2), (32, 32, 32), (33, 32, 1)])
def test_the_textbook_counts_of_transactions(stride, sectors, wavefronts):
    source = np.ones(32 * stride, np.float32)
    steps = interpret(gather, 1, 32, np.zeros(32, np.float32), source, stride, shared_bytes=source.nbytes)
    assert [step.transactions for step in steps if step.transactions][:2] == [sectors, wavefronts]


@cuda.jit
def mixed(out, counts, x):
    column, row, layer = cuda.grid(3)
    if column >= x.shape[2]:
        return
    value = x[layer, row, column]
    cuda.atomic.add(counts, int(value * 4), 2)
    cuda.atomic.max(counts, 4, column)
    below = cuda.shfl_up_sync(0xFFFFFFFF, value, 1) - cuda.shfl_down_sync(0xFFFFFFFF, value, 2)
    votes = cuda.any_sync(0xFFFFFFFF, value > 0.99) + cuda.eq_sync(0xFFFFFFFF, row > 0) + cuda.syncthreads_or(row == 3)
    if value > 0.5:
        votes += cuda.activemask() % 7
    out[layer, row, column] = abs(below) + votes + value * value + 1 / (1 + value)


def test_floats_atomics_and_collectives_in_three_dimensions():
    x = np.random.default_rng(0).random((4, 6, 13), np.float32)
    assert_agree(mixed, (2, 2, 2), (8, 3, 2), np.zeros_like(x), np.zeros(5, np.int32), x, rtol=1e-6)


@cuda.jit
def collatz(out):
    n = cuda.grid(1) + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        out[cuda.grid(1)] += 1


@pytest.mark.parametrize("reconvergence", ["post-dominator", "exit"])
def test_each_policy_of_reconvergence(reconvergence):
    out = np.zeros(10, np.int64)
    with cuda.options(optimise=False, reconvergence=reconvergence):
        assert_agree(collatz, 1, 10, out)
    assert out.tolist() == [0, 1, 7, 2, 5, 8, 16, 3, 19, 6]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out[t + 1] = 1", "outside out"),
        ("if t < 5:\n        cuda.syncthreads()\n    out[t] = 1", "lanes that must take part"),
        ("print(t)", "cannot go past the print"),
        ("while out[t] == 0:\n        out[t] = 0", "has run 500 instructions"),
    ],
)
def test_what_it_cannot_run_is_refused_and_changes_nothing(define, monkeypatch, body, words):
    monkeypatch.setattr(interpreter, "MOST_STEPS", 500)
    out, kernel = np.zeros(32), define(f"@cuda.jit\ndef k(out):\n    t = cuda.grid(1)\n    {body}").k
    with pytest.raises(labkit.LabkitError, match=words):
        interpret(kernel, 1, 32, out)
    assert not out.any()


def test_it_stays_short_enough_to_read():
    assert len(Path(interpreter.__file__).read_text(encoding="utf-8").splitlines()) <= 400
