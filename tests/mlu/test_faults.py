"""Each fault as a pair: the same kernel with and without the mistake.

In a case's text, <<right|wrong>> is the difference. "# here" marks the line at fault and "# other" the second line.
"""

import re
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest

import labkit
from labkit import KernelError, bang


@dataclass
class Case:
    kind: str
    body: str
    says: tuple[str, ...] = ()
    tasks: tuple = (bang.BLOCK, 1)

    def text(self, wrong):
        body = re.sub(r"<<(.*?)\|(.*?)>>", lambda match: match[2 if wrong else 1], textwrap.dedent(self.body))
        head = (
            "@bang.kernel\ndef k(out, src, n):\n    a = bang.nram(256, np.float16)\n    b = bang.nram(256, np.float16)"
        )
        return head + textwrap.indent(body, "    ")

    def line(self, mark):
        return next((number for number, line in enumerate(self.text(True).split("\n"), 1) if mark in line), None)


CLUSTER, CARD = (bang.UNION1, 4), (bang.UNION4, 16)

CASES = {
    "index past the end": Case(
        "out-of-bounds",
        """
        out[<<255|256>>] = 1  # here""",
        ("256", "out"),
    ),
    "negative index": Case(
        "out-of-bounds",
        """
        out[0] = src[8:][<<1|-1>>]  # here""",
        ("-1",),
    ),
    "index outside a bounded slice": Case(
        "out-of-bounds",
        """
        out[0] = src[8:16][<<7|8>>]  # here""",
        ("slice of src", "8 elements"),
    ),
    "escape from the front of a bounded slice": Case(
        "out-of-bounds",
        """
        out[0] = src[8:16][<<0|-1>>:][0]  # here""",
    ),
    "index that would wrap round": Case(
        "out-of-bounds",
        """
        out[n * <<0|2**55>>] = 1  # here""",
    ),
    "copy past the source": Case(
        "out-of-bounds",
        """
        bang.memcpy(a, src[<<0|1>>:], 512, bang.GDRAM2NRAM)  # here""",
        ("reads 512 bytes", "src"),
    ),
    "one strided piece too many": Case(
        "out-of-bounds",
        """
        bang.memcpy(a, src, 32, bang.GDRAM2NRAM, 32, 64, <<7|8>>)  # here""",
        ("segnum + 1",),
    ),
    "stride that would wrap round": Case(
        "out-of-bounds",
        """
        bang.memcpy(a, src, 32, bang.GDRAM2NRAM, 32, <<32|2**62>>, 4)  # here""",
    ),
    "negative size": Case(
        "out-of-bounds",
        """
        left = n - <<256|300>>
        bang.memcpy(a, src, left, bang.GDRAM2NRAM)  # here""",
        ("left is -44",),
    ),
    "vector length in bytes": Case(
        "out-of-bounds",
        """
        bang.write_zero(a, <<256|512>>)  # here""",
        ("elements, not bytes",),
    ),
    "tuple index": Case(
        "out-of-bounds",
        """
        for i in range(4):
            out[i] = (1.0, 2.0, 3.0)[<<i % 3|i>>]  # here""",
        ("3 items",),
    ),
    "window larger than the image": Case(
        "out-of-bounds",
        """
        w = bang.wram(64 * 128, np.int8)
        bang.conv(a, b.view(np.int8), w, 64, <<2|1>>, 1, 2, 1, 1, 1, 64, 0)  # here""",
        ("h is 1", "at least 2"),
    ),
    "padding copied to GDRAM": Case(
        "uninitialised",
        """
        bang.memcpy(a, src, 200, bang.GDRAM2NRAM)
        bang.mul_const(b, a, 2, 128)
        bang.memcpy(out, b, <<200|256>>, bang.NRAM2GDRAM)  # here""",
        ("Element 100 of b", "part of a"),
    ),
    "poison times zero": Case(
        "uninitialised",
        """
        <<bang.write_zero(a, 64)|bang.mul_const(a, a, 0, 64)>>
        out[0] = a[5] + 1  # here""",
    ),
    "poison in a branch": Case(
        "uninitialised",
        """
        a[0] = 1
        if a[<<0|1>>] > 0:  # here
            out[0] = 1""",
        ("condition",),
    ),
    "poison in an address": Case(
        "uninitialised",
        """
        a[0] = 1
        i = int(a[<<0|1>>])
        out[i] = 1  # here""",
    ),
    "poison in a length": Case(
        "uninitialised",
        """
        a[0] = 2
        bang.memcpy(b, src, int(a[<<0|1>>]), bang.GDRAM2NRAM)  # here""",
    ),
    "poison in a reduction": Case(
        "uninitialised",
        """
        <<bang.write_zero(a, 64)|pass>>
        bang.memcpy(a, src, 100, bang.GDRAM2NRAM)
        bang.max(b, a, 64)  # here""",
        ("element 50",),
    ),
    "poison through a segment": Case(
        "uninitialised",
        """
        bang.memcpy(a, src, 512, bang.GDRAM2NRAM)
        bang.memcpy(b, src, <<128|126>>, bang.GDRAM2NRAM)
        bang.cycle_add(a, a, b, 256, 64)
        out[0] = a[255]  # here""",
        ("part of b",),
    ),
    "padding of a product not zeroed": Case(
        "uninitialised",
        """
        w, staged = bang.wram(4096, np.int8), bang.nram(4096, np.int8)
        bang.nramset(staged, 4096, 1)
        bang.memcpy(w, staged, 4096, bang.NRAM2WRAM)
        <<bang.write_zero(b, 64)|pass>>
        bang.memcpy(b, src, 10, bang.GDRAM2NRAM)
        bang.conv(a, b.view(np.int8), w, 64, 1, 1, 1, 1, 1, 1, 64, 0)
        out[0] = a[0]  # here""",
    ),
    "variable set on one path": Case(
        "uninitialised",
        """
        if n > <<0|1000>>:
            x = 2
        out[0] = x  # here""",
        ("not set",),
    ),
    "NRAM of an earlier task": Case(
        "uninitialised",
        """
        if bang.taskId < <<32|16>>:
            a[0] = 1
        out[bang.taskId] = a[0]  # here""",
        tasks=(bang.BLOCK, 32),
    ),
    "NRAM on the memory core": Case(
        "uninitialised",
        """
        s = bang.sram(64, np.float16)
        bang.memcpy(s, src, 128, bang.GDRAM2SRAM)
        a[0] = 1
        if <<bang.coreId != bang.MEMORY_CORE|True>>:
            out[bang.coreId] = a[0]  # here""",
        ("memory core",),
        CLUSTER,
    ),
    "SRAM load hidden from the memory core": Case(
        "uninitialised",
        """
        s = bang.sram(64, np.float16)
        if bang.coreId == <<bang.MEMORY_CORE|0>>:
            bang.memcpy(s, src, 128, bang.GDRAM2SRAM)
        bang.sync_cluster()
        if bang.coreId == 0:
            out[0] = s[0]  # here""",
        ("Only the memory core",),
        CLUSTER,
    ),
    "tasks write one element": Case(
        "race",
        """
        out[<<bang.taskId|0>>] = bang.taskId  # here # other""",
        ("task 0", "task 1"),
        CLUSTER,
    ),
    "overlapping shares": Case(
        "race",
        """
        bang.nramset(a, 64, bang.taskId * 0.7)
        bang.memcpy(out[bang.taskId * 10 :], a, <<20|21>>, bang.NRAM2GDRAM)  # here # other""",
        ("element 10",),
        CARD,
    ),
    "no barrier in a cluster": Case(
        "race",
        """
        s = bang.sram(4, np.float16)
        s[bang.coreId] = 1  # here
        <<bang.sync_cluster()|bang.sync()>>
        if bang.coreId == 0:
            a[0] = s[1]  # other""",
        ("sync_cluster",),
        CLUSTER,
    ),
    "too narrow a barrier": Case(
        "race",
        """
        if bang.taskId == 0:
            out[0] = 1  # other
        <<bang.sync_all()|bang.sync_cluster()>>
        if bang.taskId == 15:
            out[1] = out[0]  # here""",
        ("sync_all",),
        CARD,
    ),
    "a barrier does not order waves": Case(
        "race",
        """
        if bang.taskId == 0:
            out[0] = 1  # other
        bang.sync_all()
        if bang.taskId == <<15|31>>:
            out[1] = out[0]  # here""",
        ("no barrier can order",),
        (bang.UNION4, 32),
    ),
    "SRAM read before the memory core is done": Case(
        "race",
        """
        s = bang.sram(64, np.float16)
        bang.memcpy(s, src, 128, bang.GDRAM2SRAM)  # here
        <<bang.sync_cluster()|pass>>
        bang.memcpy(a, s, 128, bang.SRAM2NRAM)  # other""",
        ("memory core",),
        CLUSTER,
    ),
    "compute on a load in flight": Case(
        "race",
        """
        bang.memcpy_async(a, src, 256, bang.GDRAM2NRAM)  # other
        <<bang.sync()|pass>>
        bang.add(b, a, a, 128)  # here""",
        ("bang.sync()",),
    ),
    "the other half of a buffer in flight": Case(
        "race",
        """
        bang.memcpy_async(a, src, 256, bang.GDRAM2NRAM)  # other
        bang.write_zero(a[<<128|64>>:], 64)  # here""",
    ),
    "the gaps of a strided load in flight": Case(
        "race",
        """
        bang.memcpy_async(a, src, 2, bang.GDRAM2NRAM, 6, 2, 9)  # other
        a[<<13|12>>] = 1  # here""",
    ),
    "overwrite of a store in flight": Case(
        "race",
        """
        bang.write_zero(a, 64)
        bang.memcpy_async(out, a, 128, bang.NRAM2GDRAM)  # other
        <<b[0] = a[0]|a[0] = 1>>  # here""",
    ),
    "blocking copy of a load in flight": Case(
        "race",
        """
        bang.memcpy_async(a, src, 128, bang.GDRAM2NRAM)  # other
        <<bang.sync()|pass>>
        bang.memcpy(out, a, 128, bang.NRAM2GDRAM)  # here""",
    ),
    "asynchronous copies on two streams": Case(
        "race",
        """
        bang.memcpy_async(a, src, 128, bang.GDRAM2NRAM)  # other
        bang.memcpy_async(<<out, a, 128, bang.NRAM2GDRAM|b, a, 128, bang.NRAM2NRAM>>)  # here""",
    ),
    "transpose in place": Case(
        "race",
        """
        c = bang.nram(2048, np.float16)
        bang.transpose(c[<<1024|0>>:], c, 32, 32)  # here # other""",
        ("in place",),
    ),
    "vector length": Case(
        "alignment",
        """
        count = <<128|100>>
        bang.add(a, a, b, count)  # here""",
        ("count is 100", "64 elements", "128"),
    ),
    "max of float": Case(
        "alignment",
        """
        bang.write_zero(a, 256)
        bang.max(b.view(np.float32), a.view(np.float32), <<64|32>>)  # here""",
        ("64 elements",),
    ),
    "segment length": Case(
        "alignment",
        """
        bang.cycle_sub(a, a, b, 192, <<192|3>>)  # here""",
        ("n_seg is 3",),
    ),
    "segment does not divide": Case(
        "alignment",
        """
        bang.cycle_sub(a, a, b, <<192|128>>, 192)  # here""",
        ("segment's 192 elements",),
    ),
    "vector address": Case(
        "alignment",
        """
        bang.add(a, a, b[<<32|16>>:], 64)  # here""",
        ("element 16", "32 elements"),
    ),
    "scalar address": Case(
        "alignment",
        """
        a[<<2|1>>:].view(np.float32)[0] = 1  # here""",
    ),
    "transpose side": Case(
        "alignment",
        """
        c = bang.nram(2048, np.float16)
        bang.transpose(c[1024:], c, 32, <<32|16>>)  # here""",
        ("width is 16",),
    ),
    "output channels": Case(
        "alignment",
        """
        w = bang.wram(4096, np.int8)
        bang.conv(a, b.view(np.int8), w, 64, 1, 1, 1, 1, 1, 1, <<64|32>>, 0)  # here""",
        ("co is 32",),
    ),
    "NRAM": Case(
        "capacity",
        """
        c = bang.nram(512 * 1024 - <<1024|1023>>, np.int8)  # here""",
        ("512 KB", "a 512"),
    ),
    "WRAM": Case(
        "capacity",
        """
        c = bang.wram(2**20 + <<0|1>>, np.int8)  # here""",
    ),
    "SRAM": Case(
        "capacity",
        """
        c = bang.sram(2**20 + <<0|1>>, np.float16)  # here""",
        tasks=CLUSTER,
    ),
    "vector work in GDRAM": Case(
        "address-space",
        """
        bang.add(a, a, <<b|src>>, 64)  # here""",
        ("src is in GDRAM", "GDRAM2NRAM"),
    ),
    "swapped direction": Case(
        "address-space",
        """
        bang.memcpy(a, src, 64, <<bang.GDRAM2NRAM|bang.NRAM2GDRAM>>)  # here""",
        ("destination comes first",),
    ),
    "WRAM to WRAM": Case(
        "address-space",
        """
        w = bang.wram(256, np.float16)
        bang.memcpy(w, <<a, 64, bang.NRAM2WRAM|w[64:], 64, bang.WRAM2WRAM>>)  # here""",
    ),
    "strided copy to WRAM": Case(
        "address-space",
        """
        w = bang.wram(256, np.float16)
        bang.memcpy(w, a, 64, bang.NRAM2WRAM<<|, 64, 128, 1>>)  # here""",
    ),
    "scalar access to WRAM": Case(
        "address-space",
        """
        w = bang.<<nram|wram>>(256, np.float16)
        w[0] = 1  # here""",
    ),
    "filter in NRAM": Case(
        "address-space",
        """
        w = bang.<<wram|nram>>(4096, np.int8)
        bang.conv(a, b.view(np.int8), w, 64, 1, 1, 1, 1, 1, 1, 64, 0)  # here""",
    ),
    "SRAM in a BLOCK task": Case(
        "address-space",
        """
        s = bang.<<nram|sram>>(256, np.float16)
        s[0] = 1  # here""",
        ("UNION1",),
    ),
    "barrier that one core skips": Case(
        "barrier",
        """
        if bang.taskId < <<4|3>>:
            bang.sync_cluster()  # here # other""",
        ("task 3", "returned"),
        CLUSTER,
    ),
    "two kinds of barrier": Case(
        "barrier",
        """
        if bang.taskId == 0:
            bang.sync_all()  # here
        else:
            bang.<<sync_all|sync_cluster>>()  # other""",
        tasks=CARD,
    ),
    "division by zero": Case(
        "arithmetic",
        """
        out[0] = 7 // (n - <<255|256>>)  # here""",
        ("7 is divided by zero",),
    ),
    "constant division by zero that is reached": Case(
        "arithmetic",
        """
        if n > <<1000|0>>:
            out[0] = 1 % 0  # here""",
    ),
    "negative shift": Case(
        "arithmetic",
        """
        out[0] = n >> (n - <<256|257>>)  # here""",
    ),
    "infinity to an integer": Case(
        "arithmetic",
        """
        out[0] = int(1 / (n - <<255|256>>))  # here""",
        ("inf",),
    ),
    "range with step zero": Case(
        "arithmetic",
        """
        for i in range(0, 4, n - <<255|256>>):  # here
            out[i] = 1""",
    ),
    "assertion": Case(
        "launch",
        """
        assert n % <<64|192>> == 0, "n must be whole tiles"  # here""",
        ("whole tiles",),
    ),
    "endless scalar loop": Case(
        "step-limit",
        """
        i = 0
        while i < n:  # here
            out[i] = 1
            <<i += 1|pass>>""",
        ("can never end",),
    ),
    "loop that steps over its end": Case(
        "step-limit",
        """
        i = 0
        while i != n:  # here
            i += <<2|3>>""",
        ("200,000 steps",),
    ),
    "loop whose only way out is never taken": Case(
        "step-limit",
        """
        while True:  # here
            if src[1] == <<1|2>>:
                return""",
    ),
    "endless loop of barriers and vectors": Case(
        "step-limit",
        """
        for _ in range(<<3|2**60>>):  # here
            bang.write_zero(a, 256)
            bang.sync_all()""",
        tasks=CARD,
    ),
    "endless copy": Case(
        "step-limit",
        """
        bang.memcpy(a, src, 2, bang.GDRAM2NRAM, 0, 0, <<9|10**15>>)  # here""",
    ),
}


def launch(define, case, wrong):
    out, src = np.full(256, -1, np.float16), np.arange(256, dtype=np.float16)
    try:
        with labkit.device("mlu270", step_limit=200_000):
            return define(case.text(wrong)).k[case.tasks](out, src, 256)
    except KernelError:
        assert (out == -1).all(), "a launch that faults leaves the caller's arrays alone"
        raise


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_mistake_is_a_fault_and_the_mended_kernel_then_runs(define, case):
    with pytest.raises(KernelError) as caught:
        launch(define, case, wrong=True)
    error = caught.value
    assert (error.kind, error.line) == (case.kind, case.line("# here")), str(error)
    assert (error.other and error.other.line) == case.line("# other")
    assert str(error).startswith(f"{case.kind}: line {error.line} of k")
    for words in (error.location.text.strip(), *case.says):
        assert words in str(error)
    assert launch(define, case, wrong=False).cycles > 0


def test_every_kind_of_fault_has_a_pair():
    assert {case.kind for case in CASES.values()} == set(labkit.errors.FaultKind.__args__)


@bang.kernel
def fill(out, value):
    out[bang.taskId] = value


@pytest.mark.parametrize(
    ("attempt", "says"),
    [
        (lambda out: fill(out, 1), "task type"),
        (lambda out: fill[bang.UNION1](out, 1), "task type"),
        (lambda out: fill[3, 3](out, 1), "bang.UNION4"),
        (lambda out: fill[bang.UNION2, 12](out, 1), "multiple of 8"),
        (lambda out: fill[bang.BLOCK, 0](out, 1), "from 1 to"),
        (lambda out: fill[bang.BLOCK, 2.0](out, 1), "integer"),
        (lambda out: fill[bang.BLOCK, 10**9](out, 1), "65,536"),
        (lambda out: fill[bang.BLOCK, 1](out), "takes 2 arguments"),
        (lambda out: fill[bang.BLOCK, 1](out.astype(float), 1), "astype"),
        (lambda out: fill[bang.BLOCK, 1]([0, 0], 1), "list"),
        (lambda out: fill[bang.BLOCK, 1](out, 2**70), "64 bits"),
        (lambda out: fill[bang.BLOCK, 1](out[:9], out[5:]), "share"),
    ],
)
def test_a_bad_launch_says_what_is_wrong(attempt, says):
    out = np.zeros(16, np.float16)
    with pytest.raises(KernelError, match=says) as caught:
        attempt(out)
    assert caught.value.kind == "launch"
    fill[bang.UNION2, 16](out, 1)
    assert (out == 1).all()


def test_a_read_only_array_cannot_be_written():
    out = np.zeros(16, np.float16)
    out.flags.writeable = False
    with pytest.raises(KernelError, match="read-only"):
        fill[bang.BLOCK, 1](out, 1)


@pytest.mark.parametrize(
    "statement",
    ["bang.mul_const(a, a, n, 64)", "a[0] = a[0] * n", "a[0] = 300 * n", "bang.active_exp(a, a, 64 * (n > 1))"],
)
def test_half_overflow_is_a_warning_with_its_line(define, statement, recwarn):
    kernel = define(f"""
        @bang.kernel
        def k(out, n):
            a = bang.nram(64, np.float16)
            bang.nramset(a, 64, 300)
            {statement}
            out[0] = a[0]""").k
    out = np.zeros(1, np.float16)
    assert kernel[bang.BLOCK, 1](out, 1).warnings == ()
    assert not recwarn
    with pytest.warns(labkit.KernelWarning, match="line 5"):
        record = kernel[bang.BLOCK, 1](out, 300)
    assert [notice.line for notice in record.warnings] == [5]
    assert out[0] == np.inf


@pytest.mark.slow
def test_the_default_limit_lets_500_million_operations_through_and_stops_an_endless_loop(define):
    kernel = define("""
        @bang.kernel
        def k(out, n):
            total, i = 0, 0
            while i != n:
                total = (total + i) ^ 5
                i += 1
            out[0] = total""").k
    assert kernel[bang.BLOCK, 1](np.zeros(1, np.int64), 10**8).counters["scalar_instructions"] >= 500_000_000
    with pytest.raises(KernelError, match="step-limit"):
        kernel[bang.BLOCK, 1](np.zeros(1, np.int64), -1)
