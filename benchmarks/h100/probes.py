"""Small kernels that each isolate one latency or rate. The h100 preset is fitted to their times, in probes.json.

The source is plain numba.cuda, or in probes.cu. CASES has the form of that in studied.py.
A case named latency_* is one warp on a chain of dependent steps. Its twin rate_* fills one SM with 32 such warps.
"""

import math
from functools import partial

import numpy as np
from inputs import floats, ints, shuffled
from numba import cuda

ALL_LANES = 0xFFFFFFFF
ROUNDS = 256
"""A chain has eight steps in each round."""

# Latencies of memory. Two lengths of each chase give the latency as a difference, free of the cold misses.


@cuda.jit
def chase(out, links, steps):
    at = links[0]
    for _ in range(steps):
        at = links[at]
    out[0] = at


@cuda.jit
def chase_shared(out, links, steps):
    copy = cuda.shared.array(1024, np.uint32)
    for i in range(cuda.threadIdx.x, 1024, 32):
        copy[i] = links[i]
    cuda.syncthreads()
    at = copy[0]
    for _ in range(steps):
        at = copy[at]
    out[cuda.threadIdx.x] = at


def chase_case(kernel, threads, stops, bytes_apart, steps):
    """One ring through all the stops, in a scrambled order."""
    places = shuffled(stops) * (bytes_apart // 4)
    links = np.zeros(stops * bytes_apart // 4, np.uint32)
    links[places] = np.roll(places, -1)
    return kernel, 1, threads, [np.zeros(threads, np.uint32), links, steps]


@cuda.jit
def chase_together(out, links, starts, steps):
    """A warp waits for the slowest of its lanes."""
    at = starts[cuda.grid(1)]
    for _ in range(steps):
        at = links[at]
    out[cuda.grid(1)] = at


def together_case(blocks, lanes, stops, steps):
    """The lanes are evenly spaced round one ring."""
    links = chase_case(None, 1, stops, 128, steps)[3][1]
    starts = (shuffled(stops)[:: stops // (blocks * lanes)][: blocks * lanes] * 32).astype(np.uint32)
    return chase_together, blocks, lanes, [np.zeros_like(starts), links, starts, steps]


# What a launch pays once, with cold caches.


def make_straight(count):
    @cuda.jit
    def straight(out, x, y):
        """Code that runs once, so that each instruction has to be fetched."""
        a, b, c, d = x + np.float32(cuda.threadIdx.x), x, y, x + y
        for _ in range(count):
            a, b, c, d = a * x + b, b * x + c, c * x + d, d * x + a
            a, b, c, d = a * y + b, b * y + c, c * y + d, d * y + a
            a, b, c, d = a * x + b, b * x + c, c * x + d, d * x + a
            a, b, c, d = a * y + b, b * y + c, c * y + d, d * y + a
        out[cuda.grid(1)] = a + b + c + d

    return straight


def straight_case(count, blocks):
    return make_straight(count), blocks, 32, [np.zeros(32 * blocks, np.float32), np.float32(0), np.float32(0)]


@cuda.jit
def many_arguments(out, a, b, c, d, e):
    i = cuda.grid(1)
    out[0, i] = a[0, i] + b[0, i] + c[0, i] + d[0, i] + e[0, i]


@cuda.jit
def read_only(out, src):
    if src[cuda.grid(1)] < 0:
        out[0] = 1


# Latencies and rates of arithmetic.


def make_chain(function):
    step = cuda.jit(device=True)(function)

    @cuda.jit
    def chain(out, start, operand, rounds):
        t = cuda.threadIdx.x
        x, y = start[t], operand[t]
        for _ in range(rounds):
            x = step(step(step(step(x, y), y), y), y)
            x = step(step(step(step(x, y), y), y), y)
        out[t] = x

    return chain


def multiply_add(x, y):
    return x * y + y


def subtract(x, y):
    return y - x


def add_xor(x, y):
    return (x + y) ^ y


def square_add(x, y):
    return x * x + y


def floor_divide(x, y):
    return (x + 1_000_003) // y


def floor_divide_wide(x, y):
    return (x + 1_000_000_000_000_003) // y


def remainder(x, y):
    return (x + 1_000_003) % y


def remainder_by_constant(x, y):
    return (x + y) % 3


def divide(x, y):
    return y / x


def square_root(x, y):
    return math.sqrt(x + y)


def exponential(x, y):
    return math.exp(y - x)


def through_integer(x, y):
    return np.float32(np.int32(x)) + y


def shuffle(x, y):
    return cuda.shfl_xor_sync(ALL_LANES, x, 1) + y


CHAINS = {
    "fma_float32": (multiply_add, np.float32, -1),
    "fma_float64": (multiply_add, np.float64, -1),
    "subtract_float16": (subtract, np.float16, 5),
    "add_xor_int64": (add_xor, np.int64, 12345),
    "multiply_int64": (square_add, np.int64, 12345),
    "divide_int64": (floor_divide, np.int64, 7),
    "divide_wide_int64": (floor_divide_wide, np.int64, 7),
    "remainder_int64": (remainder, np.int64, 1009),
    "remainder_by_constant": (remainder_by_constant, np.int64, 1009),
    "divide_float32": (divide, np.float32, 3),
    "divide_float64": (divide, np.float64, 3),
    "sqrt_float32": (square_root, np.float32, 2),
    "exp_float32": (exponential, np.float32, 1),
    "convert_float32": (through_integer, np.float32, 1),
    "shuffle": (shuffle, np.float32, 1),
}


def chain_case(function, dtype, operand, threads):
    start = ints(threads, 50, dtype=dtype) + dtype(1)
    return make_chain(function), 1, threads, [np.zeros_like(start), start, np.full(threads, operand, dtype), ROUNDS]


# Control.


@cuda.jit
def barriers(out, rounds):
    for _ in range(rounds):
        cuda.syncthreads()
        cuda.syncthreads()
        cuda.syncthreads()
        cuda.syncthreads()
    out[cuda.threadIdx.x] = rounds


@cuda.jit
def branches(out, sides, rounds):
    """Each side loops, so that neither can be turned into predicated instructions."""
    t = cuda.threadIdx.x
    side, x = sides[t], t + 1
    for _ in range(rounds):
        if side & 1:
            for _ in range(side):
                x = (x + 77) ^ (x >> 3)
        else:
            for _ in range(side - 1):
                x = (x - 13) ^ (x << 1)
    out[t] = x


def branches_case(sides):
    return branches, 1, 32, [np.zeros(32, np.int64), np.resize(np.array(sides, np.int64), 32), 1024]


@cuda.jit
def empty(out):
    pass


@cuda.jit
def one_store(out):
    out[0] = 1


# Rates of memory.


@cuda.jit
def reread(out, src, stride, rounds):
    """src's length is a power of two, and each thread goes round it in steps of the grid's size."""
    i, total = cuda.grid(1), np.float32(0)
    at, step, mask = i * stride, cuda.gridsize(1) * stride, src.size - 1
    for _ in range(rounds):
        total += src[at & mask] + src[(at + step) & mask] + src[(at + 2 * step) & mask] + src[(at + 3 * step) & mask]
        at += 4 * step
    out[i] = total


def reread_case(blocks, threads, size, stride, rounds):
    return reread, blocks, threads, [np.zeros(blocks * threads, np.float32), floats(size, 4), stride, rounds]


@cuda.jit
def reread_shared(out, stride, rounds):
    table = cuda.shared.array(1024, np.float32)
    t = cuda.threadIdx.x
    table[t] = t & 3
    cuda.syncthreads()
    total = np.float32(0)
    for turn in range(rounds):
        at = (t * stride + turn) & 511
        total += table[at] + table[at + 128] + table[at + 256] + table[at + 384]
    out[t] = total


@cuda.jit
def stream_copy(out, src):
    i = cuda.grid(1)
    out[i] = src[i]


def copy_case(count, dtype=np.float64):
    return stream_copy, count // 256, 256, [np.zeros(count, dtype), ints(count, 1000, dtype=dtype)]


def read_case(count):
    return read_only, count // 256, 256, [np.zeros(1, np.int32), ints(count, 1000, dtype=np.float64)]


@cuda.jit
def gather(out, src, places):
    i = cuda.grid(1)
    out[i] = src[places[i]]


def gather_case(count, size):
    return gather, count // 256, 256, [np.zeros(count, np.int32), ints(size, 99), ints(count, size, 1)]


def store_case(count, stride):
    return strided_store, count // 256, 256, [np.zeros(count * stride, np.int32), stride]


def scatter_case(count, size):
    return scatter, count // 256, 256, [np.zeros(size, np.int32), shuffled(size)[:count]]


@cuda.jit
def strided_store(out, stride):
    i = cuda.grid(1)
    out[i * stride] = i


@cuda.jit
def scatter(out, places):
    i = cuda.grid(1)
    out[places[i]] = i


@cuda.jit
def count_global(out, places):
    cuda.atomic.add(out, places[cuda.grid(1)], 1)


def count_case(places, dtype=np.int32):
    return count_global, places.size // 256, 256, [np.zeros(places.max() + 1, dtype), places]


@cuda.jit
def count_shared(out, places, rounds):
    counts = cuda.shared.array(1024, np.int32)
    t = cuda.threadIdx.x
    counts[t] = 0
    cuda.syncthreads()
    for turn in range(rounds):
        cuda.atomic.add(counts, (places[t] + turn) & 1023, 1)
    cuda.syncthreads()
    out[t] = counts[t]


def count_shared_case(places):
    return count_shared, 1, 1024, [np.zeros(1024, np.int32), places, 128]


@cuda.jit
def sum_shared(out, places, rounds):
    """The card has no instruction for this, and tries a compare-and-swap until it works."""
    sums = cuda.shared.array(1024, np.float32)
    t = cuda.threadIdx.x
    for part in range(4):
        sums[256 * part + t] = 0
    cuda.syncthreads()
    for turn in range(rounds):
        cuda.atomic.add(sums, (places[t] + turn) & 1023, 1)
    cuda.syncthreads()
    out[t] = sums[t]


def sum_shared_case(bins):
    return sum_shared, 1, 256, [np.zeros(256, np.float32), ints(256, bins), 32]


def c_case(name, blocks, threads, *inputs, each=1):
    return name, blocks, threads, [np.zeros(blocks * threads * each, np.float32), *inputs]


F32, I32 = np.float32, np.int32
CASES = {
    "one_store": lambda: (one_store, 1, 1, [np.zeros(1, np.int32)]),
    "empty_1_block": lambda: (empty, 1, 32, [np.zeros(1, np.int32)]),
    "empty_8192_blocks": lambda: (empty, 8192, 256, [np.zeros(1, np.int32)]),
    "empty_32768_blocks": lambda: (empty, 32768, 256, [np.zeros(1, np.int32)]),
    "empty_32768_warps": lambda: (empty, 32768, 32, [np.zeros(1, np.int32)]),
    "empty_8192_large_blocks": lambda: (empty, 8192, 1024, [np.zeros(1, np.int32)]),
    **{f"chase_l1_{steps}": partial(chase_case, chase, 1, 32, 128, steps) for steps in (2000, 4000)},
    **{f"chase_l2_{steps}": partial(chase_case, chase, 1, 8192, 128, steps) for steps in (12000, 20000)},
    **{f"chase_dram_{steps}": partial(chase_case, chase, 1, 4096, 512, steps) for steps in (1000, 2000)},
    **{f"chase_shared_{steps}": partial(chase_case, chase_shared, 32, 1024, 4, steps) for steps in (2000, 4000)},
    **{f"latency_{name}": partial(chain_case, *chain, 32) for name, chain in CHAINS.items()},
    **{f"rate_{name}": partial(chain_case, *chain, 1024) for name, chain in CHAINS.items()},
    "latency_barrier": lambda: (barriers, 1, 64, [np.zeros(64, np.int32), 512]),
    "rate_barrier": lambda: (barriers, 1, 1024, [np.zeros(1024, np.int32), 512]),
    "branch_uniform": partial(branches_case, [1]),
    "branch_divergent": partial(branches_case, [1, 2]),
    "rate_l1": partial(reread_case, 1, 1024, 1 << 13, 1, 128),
    "rate_l1_stride_8": partial(reread_case, 1, 1024, 1 << 13, 8, 128),
    "rate_l1_stride_33": partial(reread_case, 1, 1024, 1 << 13, 33, 128),
    "rate_l1_stride_32": partial(reread_case, 1, 1024, 1 << 13, 32, 128),
    "rate_shared": lambda: (reread_shared, 1, 1024, [np.zeros(1024, np.float32), 1, 256]),
    "rate_shared_8_way": lambda: (reread_shared, 1, 1024, [np.zeros(1024, np.float32), 8, 256]),
    "rate_l2_one_sm": partial(reread_case, 1, 1024, 1 << 18, 1, 256),
    **{f"rate_l2_{rounds}": partial(reread_case, 1055, 256, 1 << 21, 1, rounds) for rounds in (6, 12)},
    "copy_8_mb": partial(copy_case, 1 << 20),
    "copy_48_mb": partial(copy_case, 6 << 20),
    "store_stride_1": lambda: (strided_store, 4096, 256, [np.zeros(1 << 20, np.int32), 1]),
    "store_stride_8": lambda: (strided_store, 2048, 256, [np.zeros(1 << 22, np.int32), 8]),
    "store_scattered": lambda: (scatter, 4096, 256, [np.zeros(1 << 20, np.int32), shuffled(1 << 20)]),
    "atomic_one_address": lambda: count_case(np.zeros(1 << 17, np.int32)),
    "atomic_one_address_float32": lambda: count_case(np.zeros(1 << 17, np.int32), np.float32),
    "atomic_one_line": lambda: count_case(np.arange(1 << 18, dtype=np.int32) % 32),
    "atomic_in_order": lambda: count_case(np.arange(1 << 19, dtype=np.int32)),
    "atomic_scattered": lambda: count_case(ints(1 << 19, 1 << 18)),
    "atomic_shared_one_address": lambda: count_shared_case(np.zeros(1024, np.int32)),
    "atomic_shared_scattered": lambda: count_shared_case(ints(1024, 1024)),
    **{f"together_dram_{lanes}": partial(together_case, 1, lanes, 1 << 14, 200) for lanes in (1, 2, 4, 8, 32)},
    **{f"together_l2_{lanes}": partial(together_case, 1, lanes, 1 << 12, 8192) for lanes in (2, 8)},
    **{f"together_{blocks}_sms": partial(together_case, blocks, 4, 1 << 16, 32) for blocks in (1, 16, 128, 512)},
    **{f"straight_{16 * count}": partial(straight_case, count, 1) for count in (1, 4, 8, 16)},
    "straight_256_everywhere": partial(straight_case, 16, 132),
    **{
        f"arguments_{blocks}": lambda blocks=blocks: (
            many_arguments,
            blocks,
            32,
            [floats((1, 32 * blocks), 9, salt) for salt in range(6)],
        )
        for blocks in (1, 132)
    },
    **{
        f"read_{count >> 7}_kb": partial(read_case, count)
        for count in (256, 1 << 15, 1 << 17, 1 << 18, 1 << 19, 1 << 20)
    },
    **{
        f"copy_{count >> 8}_kb": partial(copy_case, count, np.int32)
        for count in (256, 1 << 15, 1 << 17, 1 << 18, 1 << 19)
    },
    **{f"store_{count >> 8}_kb": partial(store_case, count, 1) for count in (256, 1 << 15, 1 << 18, 1 << 21)},
    **{f"store_few_stride_{stride}": partial(store_case, 1 << 17, stride) for stride in (2, 4, 8, 16, 32)},
    "store_stride_2": partial(store_case, 1 << 20, 2),
    "store_scattered_densely": partial(scatter_case, 1 << 18, 1 << 18),
    "store_scattered_thinly": partial(scatter_case, 1 << 17, 1 << 22),
    **{
        f"gather_from_{size >> 8}_kb": partial(gather_case, 1 << 18, size)
        for size in (1 << 12, 1 << 16, 1 << 20, 1 << 23)
    },
    **{f"atomic_{size}_bins": lambda size=size: count_case(ints(1 << 17, size)) for size in (16, 256, 4096)},
    "atomic_one_line_float32": lambda: count_case(np.arange(1 << 18, dtype=np.int32) % 32, np.float32),
    "atomic_scattered_float32": lambda: count_case(ints(1 << 19, 1 << 18), np.float32),
    **{f"atomic_shared_float32_{bins}": partial(sum_shared_case, bins) for bins in (1, 8, 1024)},
    **{f"c_straight_{count}": lambda count=count: c_case(f"straight_{count}", 1, 32, F32(0)) for count in (256, 1024)},
    **{f"c_{name}": lambda name=name: c_case(name, 1, 256, I32(64)) for name in ("neighbours_2", "neighbours_4")},
    **{
        f"c_{name}": lambda name=name: c_case(name, 1, 32, I32(256))
        for name in ("two_roots", "two_quotients", "short_ifs")
    },
    **{
        f"c_{name}": lambda name=name: c_case(name, 1, 32, floats(1 << 15, 9), I32(256))
        for name in ("sum_down", "sum_two_down", "sum_down_if")
    },
    **{
        f"c_accumulate_{kind}": lambda kind=kind: c_case(
            f"accumulate_{kind}", 32, 128, floats(1 << 20, 4), floats(256, 4, 1), I32(256), I32(4096)
        )
        for kind in ("plain", "restricted")
    },
    **{
        f"c_scale_{kind}": lambda kind=kind: c_case(
            f"scale_{kind}", 32, 128, floats(1 << 20, 9), I32(1 << 20), each=256
        )
        for kind in ("plain", "restricted")
    },
    **{
        f"c_live_{count}_{blocks}": lambda count=count, blocks=blocks: c_case(
            f"live_{count}", blocks, 128, floats(512, 2), I32(40)
        )
        for count in (100, 200, 260, 300, 400)
        for blocks in (1, 264)
    },
    "c_live_bounded": lambda: c_case("live_bounded", 132, 1024, floats(512, 2), I32(20)),
    "c_rows_by_thread": lambda: c_case("rows_by_thread", 8, 128, floats(200 << 10, 12), I32(200), each=200),
    "c_rows_read_only": lambda: c_case("rows_read_only", 8, 128, floats(200 << 10, 12), I32(200)),
    "c_rows_written": lambda: c_case("rows_written", 8, 128, I32(200), each=200),
}
