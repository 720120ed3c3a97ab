"""Each fault as a pair: the same kernel with and without the mistake.

In a case's text, <<right~wrong>> is the difference. "# here" marks the line at fault and "# other" the second line.
"""

import itertools
import pickle
import re
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest

import labkit
from labkit import KernelError, KernelWarning, cuda
from labkit.simt.options import RECONVERGENCES, SCHEDULERS


@dataclass
class Case:
    kind: str
    body: str
    says: tuple[str, ...] = ()
    brackets: tuple = (2, 64)

    def text(self, wrong):
        body = re.sub(r"<<(.*?)~(.*?)>>", lambda match: match[2 if wrong else 1], textwrap.dedent(self.body))
        head = "@cuda.jit\ndef k(out, src, n):\n    i, t = cuda.grid(1), cuda.threadIdx.x\n"
        head += "    s = cuda.shared.array(64, np.int32)"
        return head + textwrap.indent(body, "    ")

    def lines(self, mark):
        return {number for number, line in enumerate(self.text(True).split("\n"), 1) if mark in line}


CASES = {
    "index past the end": Case(
        "out-of-bounds",
        """
        out[i<< ~ + 1>>] = 1  # here""",
        ("128", "out has 128", "thread 63 of block 1", "Guard the access"),
    ),
    "index before the start": Case(
        "out-of-bounds",
        """
        out[i] = src[-<<128~129>>]  # here""",
        ("-129",),
    ),
    "column outside its row, but inside the array": Case(
        "out-of-bounds",
        """
        tile = cuda.shared.array((8, 8), np.int32)
        if t < 8:
            tile[0, t<< ~ + 1>>] = 1  # here""",
        ("axis 1 of tile", "not from cuda.grid"),
    ),
    "index outside a slice": Case(
        "out-of-bounds",
        """
        part = src[4:8]
        out[i] = part[<<3~4>>]  # here""",
        ("part has 4",),
    ),
    "index outside a local array in registers": Case(
        "out-of-bounds",
        """
        mine = cuda.local.array(4, np.int32)
        for j in range(<<4~5>>):
            mine[j] = j  # here""",
    ),
    "index outside a tuple": Case(
        "out-of-bounds",
        """
        out[i] = (1, 2, 3)[t % <<3~4>>]  # here""",
    ),
    "too little dynamic shared memory": Case(
        "out-of-bounds",
        """
        dynamic = cuda.shared.array(0, np.<<int32~int64>>)
        dynamic[t] = 1  # here""",
        brackets=(2, 64, 0, 256),
    ),
    "shared memory that nothing fills": Case(
        "uninitialised",
        """
        if t < <<64~60>>:
            s[t] = 1
        cuda.syncthreads()
        out[i] = s[63 - t]  # here""",
        ("s[6",),
    ),
    "garbage used as an index": Case(
        "uninitialised",
        """
        <<s[t] = 1~pass>>
        out[i] = src[s[t] * 999 - 999]  # here""",
    ),
    "atomic on unset shared memory": Case(
        "uninitialised",
        """
        <<s[t] = 0~pass>>
        cuda.syncthreads()
        cuda.atomic.add(s, 0, 1)  # here""",
    ),
    "local array": Case(
        "uninitialised",
        """
        mine = cuda.local.array(4, np.int32)
        mine[t & 3] = 1
        out[i] = mine[t & <<3~1>>]  # here""",
        ("mine[",),
    ),
    "local array in registers": Case(
        "uninitialised",
        """
        mine = cuda.local.array(4, np.int32)
        if t < <<64~9>>:
            mine[2] = 1
        out[i] = mine[2]  # here""",
        ("mine",),
    ),
    "variable": Case(
        "uninitialised",
        """
        if t < <<64~9>>:
            x = 1
        if n > 99:
            x = 2.5
        out[i] = x  # here""",
        ("x was not set",),
    ),
    "missing barrier after a second write": Case(
        "race",
        """
        s[t] = 7
        cuda.syncthreads()
        s[t] = 8  # here other
        <<cuda.syncthreads()~pass>>
        out[i] = s[63 - t]  # here other""",
        ("cuda.syncthreads()",),
    ),
    "missing first barrier": Case(
        "race",
        """
        s[t] = src[i]  # here other
        <<cuda.syncthreads()~pass>>
        out[i] = s[63 - t]  # here other""",
    ),
    "missing barrier at the end of a turn": Case(
        "race",
        """
        for turn in range(n):
            s[t] = turn  # here other
            cuda.syncthreads()
            out[i] += s[t // 16]  # here other
            <<cuda.syncthreads()~pass>>""",
        ("barrier at line 7 is not enough",),
    ),
    "lanes of one warp": Case(
        "race",
        """
        s[t] = t  # here other
        <<cuda.syncwarp()~pass>>
        out[i] = s[t ^ 1]  # here other""",
        ("syncwarp",),
    ),
    "a syncwarp does not order two warps": Case(
        "race",
        """
        s[t] = t  # here other
        <<cuda.syncthreads()~cuda.syncwarp()>>
        out[i] = s[t ^ 32]  # here other""",
    ),
    "sum without an atomic": Case(
        "race",
        """
        <<cuda.atomic.add(out, 0, 1)~out[0] += 1>>  # here other""",
        ("out[0]", "cuda.atomic"),
    ),
    "blocks": Case(
        "race",
        """
        out[<<i~t>>] = i  # here other""",
        ("Blocks cannot wait",),
    ),
    "a barrier does not order two blocks": Case(
        "race",
        """
        out[i] = 1  # here other
        cuda.syncthreads()
        s[t] = out[i ^ <<32~64>>]  # here other""",
    ),
    "read of what atomics are changing": Case(
        "race",
        """
        s[t] = 0
        cuda.syncthreads()
        cuda.atomic.add(s, t // 2, 1)  # here other
        <<cuda.syncthreads()~pass>>
        out[i] = s[t]  # here other""",
    ),
    "last block without a fence": Case(
        "race",
        """
        if t == 0:
            out[1 + cuda.blockIdx.x] = 5  # other
            <<cuda.threadfence()~pass>>
            if cuda.atomic.add(out, 0, 1) == 1:
                out[3] = out[1] + out[2]  # here""",
    ),
    "last block resets the counter": Case(
        "race",
        """
        if t == 0:
            <<cuda.threadfence()~pass>>
            if cuda.atomic.add(out, 0, 1) == 1:  # other
                out[0] = 0  # here""",
    ),
    "views of one dynamic buffer": Case(
        "race",
        """
        words, halves = cuda.shared.array(0, np.int32), cuda.shared.array(0, np.int16)
        words[t] = t  # here other
        halves[<<128 + ~>>t] = 1000  # here other""",
        brackets=(1, 64, 0, 512),
    ),
    "barrier for half of a warp": Case(
        "barrier",
        """
        if t < <<64~16>>:
            cuda.syncthreads()  # here
        out[i] = 1""",
        ("Every thread",),
    ),
    "barrier for one warp": Case(
        "barrier",
        """
        if t >= <<0~32>>:
            cuda.syncthreads()  # here""",
    ),
    "a return excuses a thread, an if does not": Case(
        "barrier",
        """
        if t >= 40:
            <<return~pass>>
        else:
            cuda.syncthreads()  # here
        out[i] = 1""",
    ),
    "a barrier on each side": Case(
        "barrier",
        """
        if <<n~t>> & 1:
            cuda.syncthreads()  # here other
        else:
            cuda.syncthreads()  # here other""",
    ),
    "different numbers of turns": Case(
        "barrier",
        """
        for _ in range(<<n~t // 8>>):
            cuda.syncthreads()  # here""",
    ),
    "shuffle whose lanes are elsewhere": Case(
        "barrier",
        """
        if t % 32 < 16:
            out[i] = cuda.shfl_sync(<<0xFFFF~0xFFFFFFFF>>, t, 0)  # here other
        cuda.syncthreads()  # here other""",
    ),
    "mask without the caller": Case(
        "barrier",
        """
        out[i] = cuda.ballot_sync(<<0xFFFFFFFF~0xFFFF>>, True)  # here""",
        ("0x0000ffff",),
    ),
    "division by zero": Case(
        "arithmetic",
        """
        out[i] = 100 // (t<< + 1~>>)  # here""",
        ("100",),
    ),
    "range with no step": Case(
        "arithmetic",
        """
        for j in range(0, 9, n - <<1~n>>):  # here
            out[i] = j""",
    ),
    "negative power": Case(
        "arithmetic",
        """
        out[i] = 2 ** (n - <<1~9>>)  # here""",
    ),
    "misaligned view": Case(
        "alignment",
        """
        octets = cuda.shared.array(0, np.uint8)
        octets[<<4~2>>:].view(np.int32)[t] = 1  # here""",
        brackets=(1, 64, 0, 512),
    ),
    "too much shared memory": Case(
        "capacity",
        """
        big = cuda.shared.array(<<12000~12288>>, np.float32)  # here
        big[t] = s[t] = 1""",
        ("49,152",),
    ),
    "too much local memory": Case(
        "capacity",
        """
        big = cuda.local.array(<<100~10**9>>, np.float32)  # here
        big[t] = 1""",
    ),
    "write to constant memory": Case(
        "address-space",
        """
        table = cuda.const.array_like(np.array([1, 2]))
        <<out[i] = table[t & 1]~table[t & 1] = 1>>  # here""",
    ),
    "assertion": Case(
        "launch",
        """
        assert t < <<64~63>>, "too many"  # here""",
        ("too many",),
    ),
    "loop that ignores its test": Case(
        "step-limit",
        """
        while n > 0:  # here
            <<n -= 1~out[i] += 1>>""",
    ),
    "loop that the optimiser empties": Case(
        "step-limit",
        """
        if t < 5:
            while True:  # here
                if n * <<1~0>>:  # here
                    break""",
    ),
    "loop that misses its end": Case(
        "step-limit",
        """
        while t != 128:  # here
            t += <<1~2>>  # here""",
    ),
}


def launch(define, case, wrong):
    out = np.zeros(128, np.int32)
    with labkit.device("caslab", step_limit=2_000_000):
        define(case.text(wrong)).k[case.brackets](out, np.arange(128, dtype=np.int32), 3)
    return out


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_mistake_is_found_however_the_warps_are_run(define, case):
    for optimise, (reconvergence, scheduler) in itertools.product(
        (True, False), zip(RECONVERGENCES, SCHEDULERS[1::-1], strict=True)
    ):
        with cuda.options(optimise=optimise, reconvergence=reconvergence, scheduler=scheduler):
            with pytest.raises(KernelError) as caught:
                launch(define, case, wrong=True)
            launch(define, case, wrong=False)
        error = caught.value
        assert error.kind == case.kind
        assert error.line in case.lines("here")
        if case.lines("other"):
            assert {error.line, error.other.line} == case.lines("here") | case.lines("other")
        assert all(words in str(error) for words in case.says), str(error)


def test_every_kind_of_fault_has_a_case():
    assert {case.kind for case in CASES.values()} == set(labkit.errors.FaultKind.__args__)


def test_a_fault_leaves_numpy_arguments_alone_and_can_be_pickled(define):
    kernel = define("@cuda.jit\ndef k(out):\n    out[0] = 5\n    out[9] = 5").k
    out = np.zeros(4)
    with pytest.raises(KernelError) as caught:
        kernel[1, 1](out)
    assert not out.any()
    assert (caught.value.moment.buffer, caught.value.moment.extent) == (0, (72, 80))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_fault_is_the_first_in_simulated_time_and_later_stores_are_not_made(define):
    """Block 1 comes to its race after few instructions but slow loads, and block 2 after many fast ones."""
    kernel = define("""
        @cuda.jit
        def k(out, links):
            at = 0
            if cuda.blockIdx.x == 1:
                for _ in range(8):
                    at = links[at]
                out[1] = at
                out[0] = cuda.threadIdx.x
            elif cuda.blockIdx.x == 2:
                for k in range(links.size // 8):
                    at += k
                out[2] = at + cuda.threadIdx.x
        """).k
    out = cuda.to_device(np.zeros(3, np.int64))
    with pytest.raises(KernelError, match=r"out\[2\]") as caught:
        kernel[4, 32](out, np.arange(32, 32 + 512))
    assert out[1] == 0
    assert caught.value.moment.launch.warp(2).steps[-1].access.array == "out"


def test_the_same_value_from_many_threads_is_only_a_warning(define):
    out = np.zeros(1, np.float32)
    with pytest.warns(KernelWarning, match="same value"):
        define("@cuda.jit\ndef k(out):\n    out[0] = 1.5").k[3, 40](out)
    assert out[0] == 1.5


def test_a_shuffle_from_an_absent_lane_is_a_warning(define):
    kernel = define("@cuda.jit\ndef k(out):\n    out[cuda.laneid] = cuda.shfl_down_sync(0xFFFFFFFF, 7, 4)").k
    with pytest.warns(KernelWarning, match="undefined"):
        kernel[1, 8](np.zeros(8))


def test_reading_an_unwritten_device_array(define):
    kernel = define("@cuda.jit\ndef k(out):\n    out[cuda.grid(1)] += 1").k
    with pytest.raises(KernelError, match=r"out\[0\], which nothing has written"):
        kernel[1, 4](cuda.device_array(4))
    kernel[1, 4](cuda.to_device(np.zeros(4)))


def test_two_arguments_that_are_one_array_can_race(define):
    kernel = define("@cuda.jit\ndef k(out, src):\n    i = cuda.grid(1)\n    out[i] = src[63 - i]").k
    data = cuda.to_device(np.arange(64))
    kernel[1, 64](cuda.device_array_like(data), data)
    with pytest.raises(KernelError, match="race"):
        kernel[1, 64](data, data)


def test_a_lock_between_blocks_is_no_race(define):
    kernel = define("""
        @cuda.jit
        def k(total, lock):
            if cuda.threadIdx.x == 0:
                while cuda.atomic.cas(lock, 0, 0, 1):
                    pass
                total[0] += 1
                cuda.threadfence()
                cuda.atomic.exch(lock, 0, 0)
    """).k
    total = np.zeros(1, np.int32)
    kernel[20, 32](total, np.zeros(1, np.int32))
    assert total[0] == 20


@pytest.mark.parametrize(
    ("brackets", "says"),
    [
        ((1, 1025), "grid first"),
        ((1, (32, 32, 2)), "2,048 threads"),
        ((0, 32), "Round the number of blocks up"),
        ((2.5, 32), "To round up"),
        (((1, 70_000), 32), "65,535"),
        (((2**30, 100), 32), "can be simulated"),
        ((1, 32, 0, 10**6), "Dynamic shared"),
        ((1, 32, "fast"), "cuda.stream"),
        (32, "grid, a block"),
    ],
)
def test_bad_brackets(define, brackets, says):
    with pytest.raises(KernelError, match=says) as caught:
        define("@cuda.jit\ndef k(out):\n    pass").k[brackets](np.zeros(1))
    assert caught.value.kind == "launch"
