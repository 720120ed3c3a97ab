"""Whole OpenCL programs, each run with ``cl`` as pyopencl on PoCL and then as labkit.opencl."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import labkit.opencl

pytestmark = pytest.mark.filterwarnings("ignore:.*(compiler output|kernel cach|has been retrieved)")

PROGRAMS = []
NO_ORACLE = 77


@pytest.fixture(scope="module")
def pocl(tmp_path_factory):
    """What PoCL gives for each program. It has a process of its own, as its LLVM can clash with TensorFlow's."""
    folder = tmp_path_factory.mktemp("pocl")
    environment = {**os.environ, "POCL_CACHE_DIR": str(folder), "PYOPENCL_NO_CACHE": "1"}
    run = subprocess.run([sys.executable, __file__, folder / "results"], env=environment, capture_output=True)
    if run.returncode == NO_ORACLE:
        pytest.skip("the oracle is not installed: pyopencl, and PoCL (Debian: pocl-opencl-icd)")
    assert run.returncode == 0, run.stderr.decode(errors="replace")
    return pickle.loads((folder / "results").read_bytes())


def run_on_pocl(target):
    try:
        import pyopencl.array

        names = [platform.name for platform in pyopencl.get_platforms()]
    except Exception:
        names = []
    if "Portable Computing Language" not in names:
        sys.exit(NO_ORACLE)
    target.write_bytes(pickle.dumps({run.__name__: run(pyopencl, Host(pyopencl, run.__name__)) for run in PROGRAMS}))


class Host:
    def __init__(self, cl, name):
        platforms = sorted(cl.get_platforms(), key=lambda platform: "Portable" not in platform.name)
        self.cl, self.context = cl, cl.Context(platforms[0].get_devices()[:1])
        self.queue = cl.CommandQueue(self.context)
        self.source = (Path(__file__).with_name("kernels") / f"{name}.cl").read_text(encoding="utf-8")
        self.rng = np.random.default_rng(0)

    def build(self, options=""):
        return self.cl.Program(self.context, self.source).build(options)

    def buffer(self, array):
        flags = self.cl.mem_flags
        return self.cl.Buffer(self.context, flags.READ_WRITE | flags.COPY_HOST_PTR, hostbuf=array)

    def empty(self, nbytes):
        return self.cl.Buffer(self.context, self.cl.mem_flags.READ_WRITE, nbytes)

    def read(self, buffer, dtype):
        array = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
        self.cl.enqueue_copy(self.queue, array, buffer)
        return array

    def floats(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)


def program(function):
    PROGRAMS.append(function)
    return function


@program
def saxpy(cl, host):
    x, y = (cl.array.to_device(host.queue, host.floats(1000)) for _ in range(2))
    kernel = host.build().saxpy
    kernel.set_scalar_arg_dtypes([None, None, np.float32, np.uint32])
    kernel(host.queue, (1024,), None, y.data, x.data, 2.5, 1000).wait()
    return [y.get()]


@program
def reduction(cl, host):
    data, partial = host.rng.integers(-(2**31), 2**31, 10_001, np.int32), host.empty(8 * 6)
    host.build().reduce(
        host.queue, (6,), (128,), host.buffer(data), partial, cl.LocalMemory(1024), np.int32(data.size), g_times_l=True
    )
    sums = host.read(partial, np.int64)
    assert sums.sum() == data.sum(dtype=np.int64)
    return [sums]


@program
def bitonic(cl, host):
    data = host.rng.integers(0, 2**32, 1024, np.uint32)
    keys, kernel = host.buffer(data), cl.Kernel(host.build(), "pass")
    for stage in range(1, 11):
        for step in reversed(range(stage)):
            kernel.set_args(keys, np.uint32(1 << stage), np.uint32(1 << step))
            cl.enqueue_nd_range_kernel(host.queue, kernel, (512,), (64,))
    assert np.array_equal(host.read(keys, np.uint32), np.sort(data))
    return [host.read(keys, np.uint32)]


@program
def transpose(cl, host):
    data, out = host.rng.normal(size=(37, 50)), host.empty(37 * 50 * 8)
    kernel = host.build(["-D", "TILE=16", "-DREAL=double", "-cl-mad-enable"]).transpose
    kernel(host.queue, (64, 48), (16, 16), out, host.buffer(data), np.int32(50), np.int32(37))
    mapped, _ = cl.enqueue_map_buffer(host.queue, out, cl.map_flags.READ, 0, (50, 37), np.float64)
    with mapped.base:
        assert np.array_equal(mapped, data.T)
        return [mapped.copy()]


@program
def black_scholes(cl, host):
    inputs, calls, puts = host.rng.uniform(10, 100, (3, 256, 4)).astype(np.float32), host.empty(4096), host.empty(4096)
    host.build().options(host.queue, (256,), (32,), calls, puts, host.buffer(inputs), cl.cltypes.make_float2(0.02, 0.3))
    return [host.read(calls, np.float32), host.read(puts, np.float32)]


@program
def bfs(cl, host):
    counts = host.rng.integers(0, 6, 500, np.int32)
    nodes = host.buffer(np.stack([np.cumsum(counts, dtype=np.int32) - counts, counts], axis=1))
    edges = host.buffer(host.rng.integers(0, 500, counts.sum(), np.int32))
    depth, frontier, following, found = host.empty(2000), host.empty(2000), host.empty(2000), host.empty(4)
    cl.enqueue_fill_buffer(host.queue, depth, np.int32(-1), 0, 2000)
    for buffer in (depth, frontier):
        cl.enqueue_copy(host.queue, buffer, np.zeros(1, np.int32))
    kernel, count, level = host.build().expand, 1, 0
    while count:
        level += 1
        cleared = cl.enqueue_fill_buffer(host.queue, found, np.int32(0), 0, 4)
        kernel(
            host.queue,
            (count,),
            (1,),
            nodes,
            edges,
            depth,
            frontier,
            following,
            found,
            np.int32(level),
            wait_for=[cleared],
        )
        frontier, following, count = following, frontier, int(host.read(found, np.int32)[0])
    assert level > 4
    return [host.read(depth, np.int32)]


@program
def kmeans(cl, host):
    data = host.floats(256, 5) + 4 * host.rng.integers(0, 2, (256, 1)).astype(np.float32)
    points, centres, member = host.buffer(data), host.empty(4 * 5 * 4), host.empty(1024)
    cl.enqueue_copy(host.queue, centres, points, byte_count=80, src_offset=20)
    kernels = {kernel.function_name: kernel for kernel in host.build().all_kernels()}
    for _ in range(4):
        kernels["assign"](host.queue, (256,), None, points, centres, member, np.int32(4), np.int32(5))
        kernels["update"](host.queue, (5, 4), None, points, centres, member, np.int32(256))
    return [host.read(member, np.int32), host.read(centres, np.float32)]


@program
def floyd_warshall(cl, host):
    lengths = np.where(host.rng.random((24, 24)) < 0.12, host.rng.integers(1, 99, (24, 24)), 2**32 - 1).astype(
        np.uint32
    )
    np.fill_diagonal(lengths, 0)
    distance, via, kernel = host.buffer(lengths), cl.array.zeros(host.queue, (24, 24), np.uint16), host.build().relax
    for k in range(24):
        kernel(host.queue, (24, 24), (8, 8), distance, via.data, np.uint32(k))
    return [host.read(distance, np.uint32), via.get()]


@program
def matmul(cl, host):
    a, b, c, tile = host.floats(16, 40), host.floats(40, 24), host.empty(16 * 24 * 4), cl.LocalMemory(256)
    host.build().matmul(host.queue, (24, 16), (8, 8), c, host.buffer(a), host.buffer(b), np.int32(40), tile, tile)
    np.testing.assert_allclose(host.read(c, np.float32).reshape(16, 24), a @ b, atol=1e-4)
    return [host.read(c, np.float32)]


@program
def histogram(cl, host):
    pixels, bins = host.buffer(host.rng.integers(0, 256, (640, 4), np.uint8)), host.buffer(np.zeros(64, np.uint32))
    extremes = host.buffer(np.array([999, -1, 0], np.int32))
    host.build().histogram(host.queue, (640,), (64,), pixels, bins, extremes)
    return [host.read(bins, np.uint32), host.read(extremes, np.int32)]


@program
def scan(cl, host):
    data = host.buffer(host.rng.integers(-9, 10, 512, np.int32))
    host.build().scan(host.queue, (192,), (96,), data.get_sub_region(1024, 768), cl.LocalMemory(768))
    return [host.read(data, np.int32)]


@program
def nbody(cl, host):
    body = np.dtype(
        {"names": ["place", "speed", "charge"], "formats": ["4f4", "3f4", "i1"], "offsets": [0, 16, 32], "itemsize": 48}
    )
    bodies = np.zeros(64, body)
    bodies["place"], bodies["speed"], bodies["charge"] = (
        abs(host.floats(64, 4)),
        host.floats(64, 3),
        np.arange(64) % 3 - 1,
    )
    before, after, energy, kernel = host.buffer(bodies), host.buffer(bodies), host.empty(256), host.build().move
    settings = np.array((0.01, 0.1, 64), "f4,f4,i4")
    kernel(host.queue, (64,), (32,), after, before, settings, None)
    kernel(host.queue, (64,), (32,), before, after, settings, energy)
    return [*(host.read(before, body)[name] for name in body.names), host.read(energy, np.float32)]


@program
def sobel(cl, host):
    image, out = host.buffer(host.rng.integers(0, 120, (20, 30), np.uint8)), host.empty(600)
    host.build().sobel(host.queue, (30, 20), None, out, image, cl.cltypes.make_int2(30, 20))
    return [host.read(out, np.uint8)]


@program
def monte_carlo(cl, host):
    hits = host.empty(4 * 8 * 6 * 4)
    host.build().darts(host.queue, (8, 6, 4), (4, 3, 2), hits, np.uint64(2**63 + 5), global_offset=(10, 20, 30))
    return [host.read(hits, np.uint32)]


@program
def builtins(cl, host):
    built, whole, real = host.build(), host.buffer(np.zeros(6400, np.int64)), host.buffer(np.zeros(6400, np.float32))
    built.integers(host.queue, (64,), (32,), whole, host.buffer(host.rng.integers(-(2**31), 2**31, 256, np.int32)))
    built.floats(host.queue, (64,), (32,), real, host.buffer(host.floats(256)), host.empty(128))
    return [host.read(whole, np.int64).reshape(64, 100), host.read(real, np.float32).reshape(64, 100)]


@pytest.mark.parametrize("run", PROGRAMS, ids=lambda run: run.__name__)
@pytest.mark.slow
def test_the_results_are_pocls(pocl, run):
    expected, actual = pocl[run.__name__], run(labkit.opencl, Host(labkit.opencl, run.__name__))
    for got, wanted in zip(actual, expected, strict=True):
        assert wanted.any()
        # OpenCL lets maths functions, and the fusing of a * b + c, differ in the last bits.
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-6 * min(np.abs(wanted).max(), 20))
        else:
            np.testing.assert_array_equal(got, wanted)


if __name__ == "__main__":
    run_on_pocl(Path(sys.argv[1]))
