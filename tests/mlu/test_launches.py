"""Tasks, the memory core, arguments and the Launch record."""

import pickle

import numpy as np
import pytest

import labkit
from labkit import bang
from labkit.mlu.run import TRACE_EVENTS


@bang.kernel
def identify(out):
    row = out[6 * bang.taskId :]
    row[0], row[1], row[2] = bang.taskId, bang.taskDim, bang.coreId
    row[3], row[4], row[5] = bang.coreDim, bang.clusterId, bang.clusterDim


@pytest.mark.parametrize("device", ["mlu270", "mlu370"])
@pytest.mark.parametrize("task_type", [bang.BLOCK, bang.UNION1, bang.UNION2, bang.UNION4])
def test_each_task_knows_its_place(task_type, device):
    out = np.zeros((48, 6), np.int32)
    with labkit.device(device) as table:
        launch = identify[task_type, 48](out)
    width = int(task_type)
    assert out.tolist() == [[t, 48, t % min(width, 4), min(width, 4), t % width // 4, width // 4] for t in range(48)]
    assert (launch.device, launch.counters["cores"]) == (table, table.cores)


@bang.kernel
def cluster_sums(out, src):
    shared = bang.sram(5, np.float32)
    first = bang.taskId // 4
    bang.memcpy(shared, src[4 * first :], 16, bang.GDRAM2SRAM)
    bang.sync_cluster()
    if bang.coreId == 3:
        shared[4] = shared[0] + shared[1] + shared[2] + shared[3]
    bang.sync_cluster()
    bang.memcpy(out[first:], shared[4:], 4, bang.SRAM2GDRAM)


def test_the_memory_core_alone_copies_between_gdram_and_sram():
    src, out = np.arange(64, dtype=np.float32), np.zeros(16, np.float32)
    launch = cluster_sums[bang.UNION2, 64](out, src)
    assert np.array_equal(out, src.reshape(16, 4).sum(axis=1))
    copies = launch.trace.events[launch.trace.events["unit"] == launch.trace.units.index("io")]
    assert (len(copies), set(copies["core"])) == (32, {16, 17, 18, 19})


@pytest.mark.parametrize(
    ("line", "prints"),
    [
        ("pass", 4),
        ("if bang.coreId == 0x80: bang.printf('m\\n')", 6),
        ("if bang.coreId == bang.MEMORY_CORE: return", 4),
    ],
)
def test_the_memory_core_runs_only_if_the_kernel_asks_for_it(define, capsys, line, prints):
    kernel = define(f"@bang.kernel\ndef k():\n    {line}\n    bang.sync_all()\n    print('core', bang.coreId)").k
    launch = kernel[bang.UNION1, 4]()
    assert launch.printed.count("\n") == prints
    assert capsys.readouterr().out == launch.printed


def test_printing_is_bounded_and_survives_a_fault(define, capsys):
    kernel = define("""
        @bang.kernel
        def k(out, n):
            spare = bang.nram(1, np.float16)
            bang.printf("%ld%% %5.2f %s\\n", n, out[0], spare[0])
            for i in range(n):
                print(f"{i:03d}", out[0], i > 0, sep="|")
            out[n % 2] = 1""").k
    printed = kernel[bang.BLOCK, 1](np.float16([0.1]), 100_000).printed
    assert printed.startswith("100000%  0.10 0.0 (uninitialised)\n000|0.1|False\n001|0.1|True\n")
    assert printed.endswith("more prints\n")
    assert len(printed) < 110_000
    capsys.readouterr()
    with pytest.raises(labkit.KernelError) as caught:
        kernel[bang.BLOCK, 1](np.float16([0.1]), 1)
    assert "000|0.1" in capsys.readouterr().out
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@bang.kernel
def shift(dst, src, n=3):
    for i in range(n):
        dst[i] = src[i] + 1


def test_arrays_of_any_layout_arrive_flat_and_results_come_back():
    grid, big_endian = np.zeros((3, 4), np.int32), np.arange(6, dtype=">i2").reshape(2, 3)
    shift[bang.BLOCK, 1](grid[:, 1:3], big_endian.T, np.int8(6))
    assert grid.tolist() == [[0, 1, 4, 0], [0, 2, 5, 0], [0, 3, 6, 0]]
    shift[bang.BLOCK, 1](np.zeros(0, np.int32), np.zeros(0, np.int32), 0)


def test_arguments_that_share_memory_share_it_on_the_card():
    data = np.zeros(4, np.int32)
    shift[bang.BLOCK, 1](data, data)
    assert data.tolist() == [1, 1, 1, 0]
    shift[bang.BLOCK, 1](data[1:], data)
    assert data.tolist() == [1, 2, 3, 4]


@bang.kernel
def double(dst, src, n, size):
    tile = bang.nram(4096, np.float16)
    for start in range(bang.taskId * size, n, bang.taskDim * size):
        bang.memcpy(tile, src[start:], 2 * size, bang.GDRAM2NRAM)
        bang.mul_const(tile, tile, 2, size)
        bang.memcpy(dst[start:], tile, 2 * size, bang.NRAM2GDRAM)


def test_the_record_accounts_for_bytes_lines_and_events():
    src = np.ones(64 * 4096, np.float16)
    launch = double[bang.UNION4, 16](np.zeros_like(src), src, src.size, 4096)
    assert launch.seconds == launch.cycles / 1e9
    assert "simulated" in repr(launch)
    assert [(buffer.name, buffer.space) for buffer in launch.buffers] == [
        ("tile", "NRAM"),
        ("dst", "GDRAM"),
        ("src", "GDRAM"),
    ]
    _, load, multiply, store = launch.lines
    assert [line.location.text.split("(")[0].strip() for line in (load, multiply)] == ["bang.memcpy", "bang.mul_const"]
    assert load.executions == multiply.executions == store.executions == 64
    assert load.counters["gdram_read_bytes"] == store.counters["gdram_write_bytes"] == src.nbytes
    assert launch.counters["gdram_bus_bytes"] == 2 * launch.counters["vector_bytes"] == 2 * src.nbytes
    assert (launch.roofline.bound, launch.roofline.cycles) == ("memory", 2 * src.nbytes / 102.4)
    assert {line for line, _ in [(line.line, share) for line, share in launch.hottest(2)]} == {load.line, store.line}

    trace = launch.trace
    assert trace.dropped == 0
    assert trace.events["end"].max() == pytest.approx(launch.cycles, abs=1)
    for unit in ("scalar", "compute", "io"):
        events = trace.events[trace.events["unit"] == trace.units.index(unit)]
        assert (events["end"] - events["start"]).sum() == pytest.approx(sum(line.units[unit] for line in launch.lines))
        own = events[events["core"] == 5]
        assert (own["start"][1:] >= own["end"][:-1] - 1e-6).all(), "a stream does one thing at a time"
    first = trace.events[trace.events["unit"] == trace.units.index("io")][0]
    assert (trace.sites[first["site"]], first["source"], first["target"]) == ((load.location, "memcpy"), 2, 0)


def test_the_trace_is_bounded_and_runs_are_repeatable():
    src = np.ones(64 * 16384, np.float16)
    first, second = (double[bang.UNION4, 16](np.zeros_like(src), src, src.size, 64) for _ in range(2))
    assert len(first.trace) <= TRACE_EVENTS < first.trace.dropped
    assert set(first.trace.events["core"]) == set(range(16))
    assert (first.cycles, first.counters) == (second.cycles, second.counters)
    assert np.array_equal(first.trace.events, second.trace.events)


def test_any_number_of_asynchronous_copies_can_be_issued(define):
    kernel = define("""
        @bang.kernel
        def k(dst, src):
            tile = bang.nram(5000, np.int16)
            for i in range(5000):
                bang.memcpy_async(tile[i:], src[4999 - i:], 2, bang.GDRAM2NRAM)
            bang.memcpy_async(dst, tile, 10000, bang.NRAM2GDRAM)""").k
    src, dst = np.arange(5000, dtype=np.int16), np.zeros(5000, np.int16)
    assert kernel[bang.BLOCK, 1](dst, src).cycles > 5000 * labkit.mlu.device.MLU270.gdram_access_cycles
    assert np.array_equal(dst, src[::-1])


def test_floats_divide_as_in_numpy(define):
    values = np.array([1, -1, 0.1, -0.1, 0, -0.0, 6, -3, 1e30, np.inf, np.nan], np.float32)
    a, b = (each.ravel() for each in np.meshgrid(values, values))
    out = np.zeros((2, a.size), np.float32)
    define("""
        @bang.kernel
        def k(out, a, b, tenth):
            for i in range(a.size):
                out[i], out[a.size + i] = a[i] // b[i], a[i] % b[i]
            assert 1.0 // tenth == 9.0
    """).k[bang.BLOCK, 1](out, a, b, 0.1)
    with np.errstate(all="ignore"):
        expected = np.stack([a // b, a % b])
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    assert (np.signbit(out) == np.signbit(expected))[~np.isnan(expected)].all()
