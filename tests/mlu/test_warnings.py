"""``labkit.checks("warn")``, and the two things that are warnings in either mode."""

import numpy as np
import pytest

import labkit
from labkit import KernelError, KernelWarning, bang

pytestmark = pytest.mark.filterwarnings("ignore::labkit.KernelWarning")


@bang.kernel
def one_row_too_many(out, src, rows):
    a, b = bang.nram(128, np.float32), bang.nram(128, np.float32)
    bang.memcpy(a, src, 512, bang.GDRAM2NRAM)
    for _ in range(3):
        bang.memcpy(b, a, 128, bang.NRAM2NRAM, 128, 128, rows)
    bang.memcpy(out[128 * bang.taskId :], b, 512, bang.NRAM2GDRAM)


@pytest.mark.parametrize("rows", [4, 100_000])
def test_an_overrun_is_listed_once_and_the_results_are_right(rows):
    out, src = np.zeros((8, 128), np.float32), np.arange(128, dtype=np.float32)
    with labkit.checks("warn"), pytest.warns(KernelWarning, match="segnum"):
        launch = one_row_too_many[bang.BLOCK, 8](out, src, rows)
    assert (out == src).all()
    assert [(each.kind, "NRAM2NRAM" in each.location.text) for each in launch.warnings] == [("out-of-bounds", True)]
    with labkit.checks("warn"), labkit.checks("strict"), pytest.raises(KernelError, match="out-of-bounds"):
        one_row_too_many[bang.BLOCK, 8](out, src, rows)


def test_a_kernel_without_faults_takes_the_same_time_in_both_modes():
    arguments = np.zeros((8, 128), np.float32), np.zeros(128, np.float32), 3
    with labkit.checks("warn"):
        launch = one_row_too_many[bang.BLOCK, 8](*arguments)
    assert (launch.cycles, launch.warnings) == (one_row_too_many[bang.BLOCK, 8](*arguments).cycles, ())


@bang.kernel
def careless(data, neighbour):
    tile = bang.nram(8, np.float32)
    bang.memcpy_async(tile, data, 48, bang.GDRAM2NRAM)
    bang.add_const(tile, tile, 1, 12)
    bang.sync()
    bang.memcpy(data, tile, 48, bang.NRAM2GDRAM)
    data[-5] = data[10**9]
    neighbour[0] = data[10] + bang.nram(1, np.float32)[0]


def test_reads_outside_gdram_give_zeros_and_writes_there_are_dropped():
    data, neighbour = np.arange(10, dtype=np.float32), np.ones(2, np.float32)
    with labkit.checks("warn"):
        launch = careless[bang.BLOCK, 1](data, neighbour)
    assert (data.tolist(), neighbour.tolist()) == (list(range(1, 11)), [0, 1])
    assert {each.kind for each in launch.warnings} == {"out-of-bounds", "alignment", "race", "uninitialised"}


@pytest.mark.parametrize(
    "statement",
    [
        "bang.add(a, a, a, 2**20)",
        "bang.add(a, a, data, 64)",
        "bang.memcpy(a, data, -1, bang.GDRAM2NRAM)",
        "assert False",
    ],
)
def test_what_a_card_would_not_survive_still_stops(define, statement):
    kernel = define(f"@bang.kernel\ndef k(data):\n    a = bang.nram(64, np.float16)\n    {statement}").k
    with labkit.checks("warn"), pytest.raises(KernelError):
        kernel[bang.BLOCK, 1](np.zeros(64, np.float16))


@bang.kernel
def reuse_without_a_barrier(out):
    """Each core overwrites its slot long after the others have read it, though nothing says so."""
    slots = bang.sram(4, np.int32)
    slots[bang.coreId] = bang.coreId
    bang.sync_cluster()
    total = slots[0] + slots[1] + slots[2] + slots[3]
    for _ in range(1000):
        total += bang.taskDim
    slots[bang.coreId] = -100
    out[bang.coreId] = total


def test_a_race_is_decided_by_simulated_time():
    out = np.zeros(4, np.int32)
    with labkit.checks("warn"):
        launch = reuse_without_a_barrier[bang.UNION1, 4](out)
    assert (out.tolist(), {each.kind for each in launch.warnings}) == ([4006] * 4, {"race"})


def test_there_are_two_modes():
    with pytest.raises(labkit.LabkitError, match='"strict" or "warn"'), labkit.checks("off"):
        pass


@bang.kernel
def set_flag(out, flag, odd_one):
    tile = bang.nram(64, np.int32)
    bang.nramset(tile, 64, 5)
    bang.memcpy(flag[1:], tile, 200, bang.NRAM2GDRAM)
    flag[0] = 1 + (bang.taskId == odd_one)
    out[bang.taskId] = flag[0] + flag[50]


def test_storing_the_same_value_is_a_warning_and_another_value_a_race():
    out, flag = np.zeros(2000, np.int32), np.zeros(51, np.int32)
    launch = set_flag[bang.BLOCK, 2000](out, flag, -1)
    assert (out == 6).all()
    assert [(each.kind, "same value" in each.message) for each in launch.warnings] == [(None, True)] * 2
    with pytest.raises(KernelError, match="race"):
        set_flag[bang.BLOCK, 2000](out, flag, 1999)


@pytest.mark.parametrize(
    ("statement", "warns"),
    [
        ("bang.add(a, a, a[64:], 256)", False),
        ("bang.add(a[64:], a, a[64:], 256)", True),
        ("bang.cycle_add(a, a, a[64:], 256, 64)", True),
        ("bang.half2float(a.view(np.float32), a[256:], 256)", False),
        ("bang.half2float(a.view(np.float32), a, 256)", True),
        ("bang.float2half_rd(a, a.view(np.float32), 256)", False),
    ],
)
def test_a_destination_that_overtakes_its_source_is_a_warning(define, statement, warns):
    launch = define(f"@bang.kernel\ndef k():\n    a = bang.nram(512, np.float16)\n    {statement}").k[bang.BLOCK, 1]()
    assert ["overlaps" in each.message for each in launch.warnings] == [True] * warns
