"""What the h100 preset models besides the others: the habits of NVIDIA's compiler, and its memory system."""

import importlib.util
import itertools
import random
from pathlib import Path

import numpy as np
import pytest

import labkit
from labkit import KernelError, cuda

_specification = importlib.util.spec_from_file_location(
    "compare", Path(__file__).parents[2] / "benchmarks/h100/compare.py"
)
compare = importlib.util.module_from_spec(_specification)
_specification.loader.exec_module(compare)
PROBES, RECORDED = compare.load("probes")
NUMBERS = np.arange(64, dtype=np.float32)


@pytest.fixture(autouse=True)
def on_the_h100():
    with labkit.device("h100"):
        yield


@pytest.mark.parametrize(
    "probe",
    [
        "together_dram_32",  # A warp waits for the slowest of latencies that vary.
        "c_two_roots",  # Routines with branches do not overlap.
        "c_sum_down_if",  # A loop is unrolled once its `if` has no branch.
        "c_neighbours_4",  # Aligned neighbours in shared memory are one load.
        "atomic_shared_float32_1",
        "store_scattered_thinly",
        "c_scale_restricted",  # Loads pass the stores before them.
        "c_accumulate_restricted",
        "c_rows_written",  # Each written line takes its time at the SM's port.
    ],
)
def test_a_probe_of_each_mechanism_takes_as_long_as_on_the_card(probe):
    counters, output = compare.simulate(PROBES.CASES[probe])
    assert compare.digest(output) == RECORDED[probe]["sha256_16"]
    assert counters["cycles"] == pytest.approx(RECORDED[probe]["cycles"], rel=0.2)
    assert counters["shared_load_wavefronts"] == RECORDED[probe]["shared_load_wavefronts"] or "atomic" in probe


@cuda.jit
def neighbours(out, src, end):
    i, total = cuda.grid(1), np.float32(0)
    for j in range(-1, 2):
        if 0 <= i + j < end:
            total += src[i + j]
    out[i] = total


def test_only_the_lanes_inside_an_if_carry_out_its_loads():
    out = np.zeros(64, np.float32)
    launch = neighbours[1, 64](out, NUMBERS, 64)
    assert (out == np.convolve(NUMBERS, np.ones(3), "same")).all()
    assert (launch.counters["branches"], launch.counters["global_load_bytes"]) == (0, 4 * (3 * 64 - 2))
    loads = [step.access.addresses for step in launch.warp(0).steps if step.access and step.access.kind == "load"]
    assert sorted(each[0] for each in loads) == [-1, 0, 4]
    with labkit.device("caslab"):
        assert neighbours[1, 64](out, NUMBERS, 64).counters["divergent_branches"] == 2


def test_they_are_still_checked():
    out, half_written = np.zeros(64, np.float32), cuda.device_array(64, np.float32)
    with pytest.raises(KernelError, match=r"(?s)out-of-bounds.*64"):
        neighbours[1, 64](out, NUMBERS, 65)
    half_written[:32].copy_to_device(NUMBERS[:32])
    neighbours[1, 64](out, half_written, 32)
    with pytest.raises(KernelError, match="nothing has written"):
        neighbours[1, 64](out, half_written, 33)


@cuda.jit
def take_tickets(out, count):
    out[cuda.grid(1)] = cuda.atomic.add(count, 0, 1)


def test_lanes_that_add_to_one_counter_go_together_and_still_get_a_number_each():
    out = np.zeros(4096, np.int32)
    launch = take_tickets[16, 256](out, np.zeros(1, np.int32))
    assert sorted(out) == list(range(4096))
    assert launch.cycles < launch.device.launch_cycles + 4096


def test_a_field_that_has_not_changed_is_not_stored_again(tmp_path):
    (tmp_path / "k.cu").write_text(
        "struct Pair { int kept, changed; };\n"
        "__global__ void k(Pair *pairs) { Pair p = pairs[threadIdx.x]; p.changed += 5; pairs[threadIdx.x] = p; }\n"
        "__global__ void restore(int *a, int *b) { int old = *a; *b = 7; *a = old; }"
    )
    module, pairs, both = labkit.load(tmp_path / "k.cu"), np.ones((32, 2), np.int32), np.ones(1, np.int32)
    assert module.k[1, 32](pairs).counters["global_store_requests"] == 1
    assert (pairs == [1, 6]).all()
    module.restore[1, 1](both, both)
    assert both[0] == 1


def test_moving_constants_out_of_an_index_never_changes_the_element(tmp_path):
    """Parts of each index are negative, which in unsigned arithmetic wraps round."""
    rng = random.Random(0)

    def index(depth):
        if not depth:
            return rng.choice(["t", "u", "n", "(u - n)", "(n - t)", "(long)t", "3", "5u"])
        left, right, number = index(depth - 1), index(depth - 1), rng.choice(["2", "4", "4u", "-3"])
        forms = f"({left} + {right})", f"({left} - {right})", f"({left} * {number})", f"({left} + {number})"
        return rng.choice([*forms, f"(int)({left})", f"(unsigned)({left} << 1)"])

    places = [index(2) for _ in range(24)]
    body = "".join(
        f"out[{2 * k} * 32 + t] = s[(int)({at} + 1024)] + s[(unsigned)({at} + 1025)] * 4096;"
        f"out[{2 * k + 1} * 32 + t] = src[(int)({at} + 1024)];\n"
        for k, at in enumerate(places)
    )
    (tmp_path / "k.cu").write_text(
        "__global__ void k(int *out, const int *src, int n) {\n"
        "__shared__ int s[2048]; int t = threadIdx.x; unsigned u = threadIdx.x;\n"
        f"for (int i = t; i < 2048; i += 32) s[i] = i;\n__syncthreads();\n{body}}}"
    )
    kernel, (moved, plain) = labkit.load(tmp_path / "k.cu").k, np.zeros((2, 48 * 32), np.int32)
    kernel[1, 32](moved, np.arange(2048, dtype=np.int32), 9)
    with cuda.options(optimise=False):
        kernel[1, 32](plain, np.arange(2048, dtype=np.int32), 9)
    assert (moved == plain).all()


@pytest.mark.parametrize(("size", "loads"), [(8, 2), (7, 7)])
def test_a_wider_load_stays_inside_its_array(size, loads):
    @cuda.jit
    def total(out):
        tile, t = cuda.shared.array(size, np.float32), cuda.threadIdx.x
        tile[t] = t
        cuda.syncthreads()
        result = np.float32(0)
        for k in range(size):
            result += tile[k]
        out[t] = result

    out = np.zeros(size, np.float32)
    assert total[1, size](out).counters["shared_load_requests"] == loads
    assert (out == sum(range(size))).all()


def loaded(tmp_path, text):
    (tmp_path / "k.cu").write_text(text)
    return labkit.load(tmp_path / "k.cu").k


@pytest.mark.parametrize(("promise", "stores"), [("", 9), ("__restrict__", 1)])
def test_a_sum_in_memory_is_loaded_once_and_with_restrict_stored_once(tmp_path, promise, stores):
    kernel = loaded(
        tmp_path,
        f"__global__ void k(float *{promise} out, const float *src, int n) {{"
        "for (int k = 0; k < n; k++) out[threadIdx.x] += src[k]; }",
    )
    out = NUMBERS[:32].copy()
    counters = kernel[1, 32](out, NUMBERS, 9).counters
    assert (out == NUMBERS[:32] + 36).all()
    assert (counters["global_load_requests"], counters["global_store_requests"]) == (9 + 1, stores)
    assert kernel[1, 32](out, NUMBERS, 0).counters["global_store_requests"] == 0
    both = np.ones(4, np.float32)
    kernel[1, 1](both, both[:], 2)
    assert both[0] == 3
    kernel[1, 1](both[1:], both, 2)
    assert both[1] == 8  # The promise is broken, and the second turn still reads what the first has stored.


@pytest.mark.parametrize("seed", range(12))
def test_moving_loads_and_stores_never_changes_a_result(tmp_path, seed):
    rng = random.Random(seed)

    def place():
        return f"{rng.choice('aabcs')}[{rng.choice(['0', '1', 'n', 'n + 1', 'k', 'k + 1'])}]"

    def loop():
        body = [f"{place()} {rng.choice(['=', '+=', '+='])} {place()} ^ k;" for _ in range(rng.randint(1, 3))]
        return f"for (int k = 0; k < n; k++) {{ {' '.join(body)} }}\n"

    kernel = loaded(
        tmp_path,
        "__global__ void k(int *__restrict__ a, int *b, int *c, int n) {\n"
        "__shared__ int s[8]; for (int k = 0; k < 8; k++) s[k] = k;\n"
        f"{''.join(loop() for _ in range(6))}a[7] += s[0] + s[1] + s[n] + s[n + 1]; }}",
    )
    for turns, sharing in itertools.product((1, 6), ((0, 1, 2), (0, 1, 1), (0, 0, 0))):
        found = []
        for optimise in (True, False):
            arrays = [np.arange(8, dtype=np.int32) * (k + 2) for k in range(3)]
            with cuda.options(optimise=optimise):
                kernel[1, 1](*(arrays[k] for k in sharing), turns)
            found.append(np.concatenate(arrays).tolist())
        assert found[0] == found[1]


@pytest.mark.parametrize(("count", "spills"), [(200, False), (270, True)])
def test_values_spill_to_local_memory_only_past_255_registers(count, spills):
    @cuda.jit
    def many(out, src):
        values = cuda.local.array(count, np.float32)
        for k in range(count):
            values[k] = k
        for turn in range(src.size):
            for k in range(count):
                values[k] += src[turn]
        total = np.float32(0)
        for k in range(count):
            total += values[k]
        out[0] = total

    out = np.zeros(1, np.float32)
    counters = many[1, 1](out, NUMBERS[:3]).counters
    assert out[0] == sum(range(count)) + 3 * count
    assert (counters["local_requests"] > 0, counters["registers"] > 200) == (spills, True)
