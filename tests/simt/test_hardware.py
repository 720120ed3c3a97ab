"""Wide accesses, the tensor core, asynchronous copies and barriers of the grid, through the IR's own operations."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import labkit
from labkit import KernelError, KernelWarning, cuda
from labkit.compiler.types import Scalar
from labkit.compiler.values import Builtin, integer
from labkit.simt.operations import Access


def operation(lower):
    return Builtin(lower.__name__, lower)


def moved(builder, array, index):
    return builder.compute("offset", array.type, [array, index])


def access(array, count, k):
    return Access(pointer=True, align=count * array.type.element.size, within=k * array.type.element.size)


def results(builder, name, kind, count, operands):
    token = builder.compute(name, Scalar.INT32, operands, pure=False)
    return tuple(builder.compute("component", kind, [token], k) for k in range(count))


@operation
def load(builder, array, index, count):
    at, kind, count = moved(builder, array, index), array.type.element, count.value
    return tuple(
        builder.compute("load", kind, [at, integer(k)], access(array, count, k), pure=False) for k in range(count)
    )


@operation
def store(builder, array, index, values):
    at = moved(builder, array, index)
    for k, value in enumerate(values):
        builder.perform("store", [at, integer(k), value], access(array, len(values), k))


load_matrix = Builtin(
    "load_matrix",
    lambda builder, array, index, *strides: results(
        builder, "load_matrix", array.type.element, 8, [moved(builder, array, index), *strides]
    ),
)
mma = Builtin("mma", lambda builder, a, b, c: results(builder, "mma", c[0].type, 4, [*a, *b, *c]))
copy = Builtin(
    "copy",
    lambda builder, target, i, source, j: builder.perform(
        "copy_async", [moved(builder, target, i), moved(builder, source, j)], 16
    ),
)
commit = Builtin("commit", lambda builder: builder.perform("commit", []))
wait = Builtin("wait", lambda builder, count: builder.perform("wait_copies", [count]))
sync_grid = Builtin("sync_grid", lambda builder: builder.perform("barrier", [], "grid"))
bits = Builtin("bits", lambda builder, x, kind: builder.compute("bitcast", kind, [x]))
poll = Builtin(
    "poll",
    lambda builder, array: builder.compute(
        "load", array.type.element, [array, integer(0)], Access(pointer=True, volatile=True), pure=False
    ),
)
NUMBERS = np.arange(1024, dtype=np.float32)
CARD = json.loads((Path(__file__).parents[2] / "benchmarks/h100/units.json").read_text(encoding="utf-8"))


@cuda.jit
def reverse_fours(out, src, shift):
    tile = cuda.shared.array(256, np.float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    x, y, z, w = load(src, 4 * i + shift, 4)
    store(tile, 4 * t, (w, z, y, x))
    cuda.syncthreads()
    store(out, 4 * i, load(tile, 4 * t, 4))


@pytest.mark.parametrize("optimise", [True, False])
def test_four_floats_are_one_access(optimise):
    out = np.zeros(512, np.float32)
    with cuda.options(optimise=optimise):
        launch = reverse_fours[2, 64](out, NUMBERS, 0)
    assert (out == NUMBERS[:512].reshape(-1, 4)[:, ::-1].ravel()).all()
    wanted = {"global_load_requests": 4, "global_store_requests": 4, "global_load_sectors": 64}
    wanted |= {"shared_load_requests": 4, "shared_store_wavefronts": 16, "global_load_bytes": 2048}
    assert ({name: launch.counters[name] for name in wanted} == wanted) == optimise
    assert ("ld.global.v4.f32" in str(launch.listing)) == optimise
    assert {step.access.itemsize for step in launch.warp(0).steps if step.access} == {16 if optimise else 4}


def test_a_wide_access_must_be_aligned_and_inside_its_array():
    with pytest.raises(KernelError, match="128-bit access, whose address must be a multiple of 16"):
        reverse_fours[2, 64](np.zeros(512, np.float32), NUMBERS, 2)
    with pytest.raises(KernelError, match="out-of-bounds"):
        reverse_fours[2, 64](np.zeros(511, np.float32), NUMBERS, 0)


@cuda.jit
def read_fours(out, together, different, apart):
    tile = cuda.shared.array(1280, np.float32)
    for i in range(cuda.laneid, tile.size, 32):
        tile[i] = i
    cuda.syncwarp()
    x, y, z, w = load(tile, cuda.laneid // together % different * apart // 4, 4)
    out[cuda.laneid] = x + y + z + w


def test_a_wide_shared_load_takes_as_many_cycles_as_on_the_card():
    recorded = {name: cycles for name, cycles in CARD.items() if name.startswith("128-bit")}
    assert len(recorded) == 13
    for name, cycles in recorded.items():
        launch = read_fours[1, 32](np.zeros(32), *map(int, re.findall(r"\d+", name)[1:]))
        assert launch.counters["shared_load_wavefronts"] == round(cycles), name


@cuda.jit
def tile_product(out, a, b, rows):
    """A goes through shared memory, of which only so many rows are filled, and B comes straight from global memory."""
    tile, lane = cuda.shared.array(256, np.float16), cuda.laneid
    for i in range(lane, 16 * rows, 32):
        tile[i] = a[i]
    cuda.syncwarp()
    left, right, one = load_matrix(tile, 0, 16, 1), load_matrix(b, 0, 1, 16), np.float32(1)
    for half in range(2):
        part = (right[2], right[3], right[6], right[7]) if half else (right[0], right[1], right[4], right[5])
        d = mma(left, part, (one, one, one, one))
        store(out, lane // 4 * 16 + lane % 4 * 2 + 8 * half, (d[0], d[1]))
        if out.size > 128:
            store(out, 128 + lane // 4 * 16 + lane % 4 * 2 + 8 * half, (d[2], d[3]))


A, B = np.random.default_rng(0).integers(-9, 9, (2, 16, 16)).astype(np.float16)


@pytest.mark.parametrize("optimise", [True, False])
@pytest.mark.parametrize("rows", [16, 8])
def test_the_tensor_core_multiplies_tiles(optimise, rows):
    out = np.zeros(16 * rows, np.float32)
    with labkit.device("h100"), cuda.options(optimise=optimise):
        launch = tile_product[1, 32](out, A.ravel(), B.ravel(), rows)
    assert (out.reshape(rows, 16) == A[:rows].astype(np.float32) @ B + 1).all()
    assert launch.counters["tensor_flops"] == 2 * 16**3
    assert launch.counters["shared_load_requests"] == 1


@cuda.jit
def lone(out):
    x = np.float32(1)
    out[cuda.laneid] = mma((x, x, x, x, x, x, x, x), (x, x, x, x), (x, x, x, x))[0]


@cuda.jit
def chain(out, turns):
    x = out[0]
    c = (x, x, x, x)
    for _ in range(turns):
        for _ in range(16):
            c = mma((x, x, x, x, x, x, x, x), (x, x, x, x), c)
    out[1 + cuda.threadIdx.x] = c[0] + c[1] + c[2] + c[3]


@pytest.mark.parametrize(("warps", "probe"), [(1, "one chain"), (32, "4 chains in 4 warps of a scheduler")])
def test_the_tensor_core_has_the_latency_and_the_rate_of_the_card(warps, probe):
    # Taking turns, all the chains end together, so that the unit is busy to the last.
    with labkit.device("h100"), cuda.options(scheduler="round-robin"):
        few, many = (chain[1, 32 * warps](np.zeros(1025, np.float32), turns) for turns in (2, 12))
    assert (many.cycles - few.cycles) / 160 / -(-warps // 4) == pytest.approx(CARD[f"mma, {probe}"], rel=0.05)
    assert many.roofline.bound == "compute"


def test_mistakes_with_the_tensor_core():
    out = np.zeros(256, np.float32)
    with pytest.raises(KernelError, match=r"no tensor cores\.\s+The h100"):
        lone[1, 32](out)
    with labkit.device("h100"):
        with pytest.raises(KernelError, match="all 32 lanes"):
            lone[1, 31](out)
        with pytest.raises(KernelError, match="nothing has written"):
            tile_product[1, 32](out, A.ravel(), B.ravel(), 15)


@cuda.jit
def pipelined_sum(out, src, ahead, spared, barriers):
    stages, t = cuda.shared.array(512, np.float32), cuda.threadIdx.x
    total, turns = np.float32(0), src.size // 256
    if ahead:
        copy(stages, 4 * t, src, 4 * t)
        commit()
    for turn in range(turns):
        if turn + ahead < turns:
            copy(stages, (turn + ahead) % 2 * 256 + 4 * t, src, (turn + ahead) * 256 + 4 * t)
        commit()
        if barriers == 2:
            cuda.syncthreads()
        wait(spared)
        if barriers == 1:
            cuda.syncthreads()
        for j in range(64):
            total += stages[turn % 2 * 256 + (t + 4 * j) % 256]
        cuda.syncthreads()
    out[t] = total


def test_a_copy_overlaps_with_the_work_before_its_wait():
    out, source = np.zeros(64, np.float32), np.tile(NUMBERS, 4)
    at_once, ahead = (pipelined_sum[1, 64](out, source, depth, depth, 1) for depth in (0, 1))
    assert (out == np.tile(source.reshape(-1, 4).sum(axis=0), 16)).all()
    assert at_once.cycles - ahead.cycles > 12 * at_once.device.dram_latency
    assert ahead.counters["global_load_bytes"] == source.nbytes


@pytest.mark.parametrize(("spared", "barriers", "says"), [(2, 1, "has not waited"), (1, 2, "")])
def test_a_read_before_the_wait_or_its_barrier_is_a_fault(spared, barriers, says):
    with pytest.raises(KernelError, match=says or None) as caught:
        pipelined_sum[1, 64](np.zeros(64, np.float32), NUMBERS, 1, spared, barriers)
    assert caught.value.kind == "race"


@cuda.jit
def rotate(data, turns, blocks_that_wait):
    i = cuda.grid(1)
    for _ in range(turns):
        mine = data[(i + 64) % data.size]
        if cuda.blockIdx.x < blocks_that_wait:
            sync_grid()
        data[i] = mine
        if cuda.blockIdx.x < blocks_that_wait:
            sync_grid()


def test_a_barrier_of_the_grid_orders_its_blocks():
    data = np.arange(20 * 64)
    rotate[20, 64](data, 3, 20)
    assert (data == np.roll(np.arange(20 * 64), -192)).all()
    with pytest.raises(KernelError, match="race"):
        rotate[20, 64](data, 3, 0)
    with labkit.checks("warn"), pytest.raises(KernelError, match="1 of the blocks ended without"):
        rotate[20, 64](data, 3, 19)
    with pytest.raises(KernelError, match="holds only 64"):
        rotate[65, 64](np.arange(65 * 64), 3, 65)


@cuda.jit
def reinterpret(out, back, src):
    i = cuda.grid(1)
    out[i] = bits(src[i], out.dtype)
    back[i] = bits(bits(src[i], out.dtype), src.dtype)


@pytest.mark.parametrize("size", [2, 4, 8])
def test_a_bitcast_keeps_the_bits(size):
    source = np.array([0, -0.0, 1.5, -3, np.inf, 6e-8], f"f{size}")
    out, back = np.zeros(6, f"i{size}"), np.zeros_like(source)
    reinterpret[1, 6](out, back, source)
    assert out.tobytes() == back.tobytes() == source.tobytes()


@cuda.jit
def wait_for_flag(flag):
    if cuda.threadIdx.x == 0:
        while not poll(flag):
            pass
        flag[1] = 5
    else:
        cuda.atomic.exch(flag, 0, 1)


def test_a_volatile_load_is_made_in_every_turn():
    flag = np.zeros(2, np.int32)
    with pytest.warns(KernelWarning, match="volatile"):
        wait_for_flag[1, 2](flag)
    assert flag[1] == 5
