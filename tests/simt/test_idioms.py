"""Idioms that are right in every order run, each beside the true fault that it resembles. And checks as warnings."""

import textwrap
import warnings

import numpy as np
import pytest

import labkit
import labkit.opencl as cl
from labkit import KernelError, KernelWarning, cuda
from labkit.simt.options import RECONVERGENCES

HEAD = "@cuda.jit\ndef k(out, src):\n    i, t = cuda.grid(1), cuda.threadIdx.x\n    s = cuda.shared.array(64, np.int32)"
SOURCE = np.arange(128, dtype=np.int32) * 37 % 101


@pytest.fixture
def run(define):
    def run(body, brackets=(2, 64)):
        """The output, and the launch's warnings."""
        kernel, out = define(HEAD + textwrap.indent(textwrap.dedent(body), "    ")).k, np.zeros(128, np.int32)
        with warnings.catch_warnings(), labkit.device("caslab", step_limit=20_000_000):
            warnings.simplefilter("ignore", KernelWarning)
            return out, kernel[brackets](out, SOURCE).warnings

    return run


RETRY = """
    seen = out[0]
    while True:
        found = cuda.atomic.cas(out, 0, seen, seen + src[i])
        if found == seen:
            break
        seen = found"""
PARTLY_WRITTEN = """
    if t < 40:
        s[t] = t
    cuda.syncthreads()
    x = s[t]
"""
RIGHT = {
    "a compare-and-swap loop": (RETRY, [SOURCE.sum()], ""),
    "a read that spares a maximum": ("\nif src[i] > out[0]:\n    cuda.atomic.max(out, 0, src[i])", [100], ""),
    "the same with a return": ("\nif src[i] <= out[0]:\n    return\ncuda.atomic.max(out, 0, src[i])", [100], ""),
    "a claim, tested first": (
        """
        if out[i % 4] == 0:
            if cuda.atomic.cas(out, i % 4, 0, 1) == 0:
                out[4 + i % 4] = 7""",
        [1, 1, 1, 1, 7, 7, 7, 7],
        "",
    ),
    "a read that gates a sum": ("\nif out[0] < 999:\n    cuda.atomic.add(out, 0, 1)", [128], "out of date"),
    "a store of what is there": ("\nout[i] = out[0]", [0], "already holds"),
    "the same after a barrier": (
        "\ns[t] = 7\ncuda.syncthreads()\ns[t] = 7\nout[i] = s[63 - t]",
        [7] * 128,
        "already holds",
    ),
    "garbage that is not stored": (PARTLY_WRITTEN + "    if t < 40:\n        out[i] = x * 2", range(0, 80, 2), ""),
    "garbage that is not chosen": (PARTLY_WRITTEN + "    out[i] = x if t < 40 else -1", [*range(40), -1], ""),
    "garbage behind a false test": (PARTLY_WRITTEN + "    if t < 40 and x > 1:\n        out[i] = 1", [0, 0, 1], ""),
    "garbage shuffled to lanes that drop it": (
        PARTLY_WRITTEN + "    x = cuda.shfl_down_sync(0xFFFFFFFF, x, 1)\n    if t < 39:\n        out[i] = x",
        range(1, 32),
        "",
    ),
}
WRONG = {
    "a read that is stored too": ("\ns[t] = out[0]\ncuda.atomic.max(out, 0, i)", "race"),
    "a read that gates a store": ("\nif out[0] == 0:\n    out[1] = 1\ncuda.atomic.max(out, 0, i)", "race"),
    "a gate against a plain store": ("\nif src[i] > out[0]:\n    cuda.atomic.max(out, 0, 1)\nout[i] = 200", "race"),
    "a store of what is there, against one of something else": ("\nif t < 2:\n    out[i // 64] = t", "race"),
    "a store of what is there, against an atomic": ("\nout[0] = 0\ncuda.atomic.add(out, 0, t // 63)", "race"),
    "a store that repeats an unordered one": ("\ns[t] = 7\nout[i] = 0\ns[t] = 7\nout[i] = s[63 - t]", "race"),
    "garbage that is stored": (PARTLY_WRITTEN + "    if t < 41:\n        out[i] = x * 2", "uninitialised"),
    "garbage that decides a branch": (PARTLY_WRITTEN + "    if x > 99:\n        out[i] = 1", "uninitialised"),
    "garbage shuffled to a lane that keeps it": (
        PARTLY_WRITTEN + "    x = cuda.shfl_down_sync(0xFFFFFFFF, x, 1)\n    if t < 40:\n        out[i] = x",
        "uninitialised",
    ),
}


@pytest.mark.parametrize(("body", "start", "warning"), RIGHT.values(), ids=RIGHT)
def test_an_idiom_that_is_right_in_every_order_runs(run, body, start, warning):
    out, notices = run(body)
    assert out[: len(start)].tolist() == list(start)
    assert any(warning in each.message for each in notices) if warning else not notices
    assert not any(each.kind for each in notices)


@pytest.mark.parametrize(("body", "kind"), WRONG.values(), ids=WRONG)
def test_what_only_resembles_one_is_a_fault(run, body, kind):
    with pytest.raises(KernelError) as caught:
        run(body)
    assert caught.value.kind == kind


def test_garbage_is_reported_at_its_read_with_its_use(run):
    with pytest.raises(
        KernelError, match=r"s\[40\], which nothing has written. The value is used at line 10"
    ) as caught:
        run(PARTLY_WRITTEN + "    if t < 41:\n        out[i] = x")
    assert caught.value.line == 8


LOCKS = {
    "compare-and-swap": ("while cuda.atomic.cas(out, 1, 0, 1):", "cuda.atomic.exch(out, 1, 0)"),
    "exchange": ("while cuda.atomic.exch(out, 1, 1):", "cuda.atomic.exch(out, 1, 0)"),
    "in turn, last lane first": ("while cuda.atomic.add(out, 1, 0) != 79 - i:", "cuda.atomic.add(out, 1, 1)"),
}


@pytest.mark.parametrize("reconvergence", RECONVERGENCES)
@pytest.mark.parametrize(("take", "give"), LOCKS.values(), ids=LOCKS)
def test_lanes_that_spin_let_the_others_run(run, take, give, reconvergence):
    body = f"\n{take}\n    pass\nout[0] += 1\ncuda.threadfence()\n{give}\ncuda.syncthreads()\nout[2 + i] = 1"
    with cuda.options(reconvergence=reconvergence):
        out, _ = run(body, (2, 40))
    assert (out[0], out[2:].sum()) == (80, 80)


RUN_THROUGH = {
    "past the end": ("\nout[i + 1] = src[i + 1] + 1", ["out-of-bounds"], [0, *SOURCE[1:] + 1]),
    "a read past the end gives 0": ("\nout[i] = src[i + 127] + 1", ["out-of-bounds"], [SOURCE[127] + 1, 1, 1]),
    "into the next row": (
        """
        tile = cuda.shared.array((2, 32), np.int32)
        tile[0, t] = t
        cuda.syncthreads()
        out[i] = tile[t // 32, t % 32]""",
        ["out-of-bounds"],
        range(64),
    ),
    "a race": ("\ns[t] = t\nout[i] = s[t ^ 1]", ["race"], [1, 0, 3, 2]),
    "garbage": ("\nout[i] = min(abs(s[t]), 0) + 1", ["uninitialised"], [1] * 128),
    "division by zero": ("\nout[i] = 8 // (1 - t)", ["arithmetic"], [8]),
    "a barrier inside a guard": (
        "\nif t < 40:\n    s[t] = t\n    cuda.syncthreads()\n    out[i] = s[39 - t]",
        ["barrier"],
        range(39, -1, -1),
    ),
    "a barrier on each side": (
        """
        if t % 2:
            s[t] = t
            cuda.syncthreads()
            out[i] = s[63 - t]
        else:
            s[t] = t
            cuda.syncthreads()
            out[i] = s[63 - t]""",
        ["barrier", "barrier"],
        range(63, -1, -1),
    ),
}


@pytest.mark.parametrize(("body", "kinds", "start"), RUN_THROUGH.values(), ids=RUN_THROUGH)
def test_with_checks_as_warnings_the_launch_goes_on(run, body, kinds, start):
    with pytest.raises(KernelError):
        run(body)
    with labkit.checks("warn"):
        out, notices = run(body)
    assert [each.kind for each in notices] == kinds
    assert out[: len(start)].tolist() == list(start)


@pytest.mark.parametrize("body", ["\nassert t < 5", "\nout[i + 2**45] = 1", "\nwhile t != 99:\n    t += 2"])
def test_what_stops_a_card_stops_the_launch_in_either_mode(run, body):
    with labkit.checks("warn"), pytest.raises(KernelError):
        run(body)


def test_a_launch_that_lacks_an_axis_gets_a_hint(run):
    body = "\nx, y = cuda.grid(2)\nout[x + 64 * y] = 1"
    assert "no y axis" in run(body)[1][0].message
    assert not run(body, ((2, 1), (64, 1)))[1]


def on_opencl(source, data, *sizes):
    context = cl.create_some_context()
    queue = cl.CommandQueue(context)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
    cl.Program(context, source).build().k(queue, *sizes, buffer)
    cl.enqueue_copy(queue, data, buffer)
    return data


def test_a_float_maximum_by_compare_and_swap_in_opencl():
    source = """kernel void k(global float *best) {
        float mine = get_global_id(0) % 50;
        int seen = as_int(*best), found;
        while (as_float(seen) < mine) {
            found = atomic_cmpxchg((global int *)best, seen, as_int(mine));
            if (found == seen) break;
            seen = found;
        }
    }"""
    assert on_opencl(source, np.zeros(1, np.float32), (128,), (64,))[0] == 49


@pytest.mark.parametrize(("space", "other"), [("GLOBAL", "LOCAL"), ("LOCAL", "GLOBAL")])
def test_a_barrier_orders_only_the_memory_that_its_flags_name(space, other):
    source = """kernel void k(global int *out) {
        local int tile[64];
        int t = get_local_id(0);
        ARRAY[t] = t + 1;
        barrier(FLAGS);
        out[64 + t] = ARRAY[63 - t];
    }""".replace("ARRAY", "out" if space == "GLOBAL" else "tile")
    with pytest.warns(KernelWarning, match=f"lack CLK_{space}_MEM_FENCE"):
        on_opencl(source.replace("FLAGS", f"CLK_{other}_MEM_FENCE"), np.zeros(128, np.int32), (64,), (64,))
    with warnings.catch_warnings(action="error"):
        for flags in (f"CLK_{space}_MEM_FENCE", "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"):
            assert on_opencl(source.replace("FLAGS", flags), np.zeros(128, np.int32), (64,), (64,))[64] == 64
