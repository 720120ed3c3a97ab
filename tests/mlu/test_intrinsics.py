"""The intrinsics on an MLU270 against NumPy, on awkward values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from labkit import KernelError, bang

pytestmark = pytest.mark.filterwarnings("ignore::labkit.KernelWarning", "ignore::RuntimeWarning")

FLOATS = [np.float16, np.float32]


@pytest.fixture
def call(define):
    """Runs one statement on NRAM copies of the arrays (WRAM for "w"), and gives "dst" as it was left."""

    def run(statement, **arrays):
        lines = ["@bang.kernel", f"def k({', '.join(f'{name}_in' for name in arrays)}):"]
        for name, array in arrays.items():
            space = "WRAM" if name == "w" else "NRAM"
            lines.append(f"    {name} = bang.{space.lower()}({array.size}, np.{array.dtype})")
            lines.append(f"    bang.memcpy({name}, {name}_in, {array.nbytes}, bang.GDRAM2{space})")
        lines += [f"    {statement}", f"    bang.memcpy(dst_in, dst, {arrays['dst'].nbytes}, bang.NRAM2GDRAM)"]
        copies = {name: array.copy() for name, array in arrays.items()}
        define("\n".join(lines)).k[bang.BLOCK, 1](*copies.values())
        return copies["dst"]

    return run


def awkward(dtype, seed, n=4096):
    """Ordinary values, ties, zeros of both signs, subnormals, infinities and NaN."""
    rng = np.random.default_rng(seed)
    tiny = np.finfo(np.float16).smallest_subnormal
    special = rng.choice([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 65504, tiny, -3 * tiny], n)
    ordinary = rng.normal(size=n) * 2.0 ** rng.integers(-20, 14, n)
    return np.select([rng.random(n) < 0.1, rng.random(n) < 0.3], [special, rng.integers(-3, 4, n)], ordinary).astype(
        dtype
    )


def wide(function):
    return lambda a: function(a.astype(np.float64)).astype(np.float32)


PAIRS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "maxequal": np.maximum,
    "minequal": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "and_": np.logical_and,
    "or_": np.logical_or,
    "xor": np.logical_xor,
    "svmax_relu": lambda a, b: b + np.maximum(a - b, 0),
    "svmin_relu": lambda a, b: b - np.maximum(b - a, 0),
}
SCALED = {"add_const": np.add, "sub_const": np.subtract, "mul_const": np.multiply}
CYCLIC = {
    f"cycle_{name}": function for name, function in PAIRS.items() if not name.startswith(("sv", "and", "or", "xor"))
}
ACTIVE = {
    "active_relu": lambda a: np.maximum(a, 0),
    "not_": np.logical_not,
    "active_abs": np.abs,
    "active_sigmoid": wide(lambda a: 1 / (1 + np.exp(-a))),
    "active_exp": wide(np.exp),
    "active_log": wide(np.log),
    "active_rsqrt": wide(lambda a: 1 / np.sqrt(a)),
    "active_recip": np.reciprocal,
    "active_sqrt": np.sqrt,
    "active_tanh": wide(np.tanh),
}
QUANTISED = [
    ("half2int8_rd", "int82half", np.float16, np.int8),
    ("half2int16_rd", "int162half", np.float16, np.int16),
    ("float2int8_rd", "int82float", np.float32, np.int8),
    ("float2int16_rd", "int162float", np.float32, np.int16),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", PAIRS)
def test_pairs_in_place(call, name, dtype):
    a, b = awkward(dtype, 1), awkward(dtype, 2)
    assert_array_equal(call(f"bang.{name}(dst, dst, b, 4096)", dst=a, b=b), PAIRS[name](a, b).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SCALED)
def test_a_constant_takes_the_type_of_the_data(call, name, dtype):
    a = awkward(dtype, 3)
    assert_array_equal(call(f"bang.{name}(dst, a, 123.68, 4096)", dst=a * 0, a=a), SCALED[name](a, dtype(123.68)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", CYCLIC)
def test_a_segment_repeats(call, name, dtype):
    a, seg = awkward(dtype, 4, 960), awkward(dtype, 5, 192)
    assert_array_equal(call(f"bang.{name}(dst, dst, seg, 960, 192)", dst=a, seg=seg), CYCLIC[name](a, np.tile(seg, 5)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ACTIVE)
def test_activations(call, name, dtype):
    a = awkward(dtype, 6)
    assert_array_equal(call(f"bang.{name}(dst, dst, 4096)", dst=a), ACTIVE[name](a).astype(dtype))


@pytest.mark.parametrize("position", [-9, 0, 3])
@pytest.mark.parametrize(("there", "back", "real", "whole"), QUANTISED)
def test_quantising_rounds_to_nearest_and_saturates(call, there, back, real, whole, position):
    a = np.concatenate([np.nan_to_num(awkward(real, 7)), np.arange(-32, 32).astype(real) / 2])
    limits = np.iinfo(whole)
    expected = np.clip(np.rint(a.astype(float) / 2.0**position), limits.min, limits.max).astype(whole)
    assert_array_equal(call(f"bang.{there}(dst, a, {a.size}, {position})", dst=expected * 0, a=a), expected)
    restored = call(f"bang.{back}(dst, q, {a.size}, {position})", dst=a * 0, q=expected)
    assert_array_equal(restored, (expected * 2.0**position).astype(real))


def test_every_half_widens_exactly_and_every_tie_narrows_to_even(call):
    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    assert_array_equal(call("bang.half2float(dst, a, 65536)", dst=np.zeros(2**16, np.float32), a=halves), halves)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = (finite + np.append(finite[1:], np.float32(65536))) / 2
    for floats in (finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)):
        narrowed = call(f"bang.float2half_rd(dst, a, {floats.size})", dst=np.zeros(floats.size, np.float16), a=floats)
        assert narrowed.tobytes() == floats.astype(np.float16).tobytes()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.int16, np.int32])
def test_fills(call, dtype):
    ones = np.ones(256, dtype)
    assert_array_equal(call("bang.nramset(dst, 128, -7.5)", dst=ones), np.repeat([-7.5, 1], 128).astype(dtype))
    assert_array_equal(call("bang.write_zero(dst[128:], 128)", dst=ones), np.repeat([1, 0], 128))


@pytest.mark.parametrize(("dtype", "bits"), [(np.float16, np.uint16), (np.float32, np.uint32)])
@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes_give_the_first_index_as_raw_bits(call, name, dtype, bits):
    a = np.random.default_rng(8).integers(-50, 50, 4096).astype(dtype)
    result = call(f"bang.{name}(dst, a, 4096)", dst=np.full(64, 9, dtype), a=a)
    assert (result[0], result.view(bits)[1]) == (getattr(a, name)(), getattr(a, "arg" + name)())
    assert (result[2:] == 9).all()


def test_an_index_that_needs_17_bits_is_poison(call):
    a = np.zeros(2**16 + 64, np.float16)
    a[-1] = 1
    with pytest.raises(KernelError, match="16 bits"):
        call(f"bang.max(dst, a, {a.size})", dst=np.zeros(64, np.float16), a=a)


@pytest.mark.parametrize("dtype", FLOATS)
def test_masks(call, dtype):
    a, old, mask = (awkward(dtype, seed, 512) for seed in (9, 10, 11))
    kept = a[mask != 0]
    assert_array_equal(call("bang.collect(dst, dst, m, 512)", dst=a, m=mask), np.append(kept, a[kept.size :]))
    assert_array_equal(call("bang.maskmove(dst, a, m, 512)", dst=old, a=a, m=mask), np.where(mask != 0, a, old))
    assert call("bang.count(dst, m, 512)", dst=np.zeros(1, np.uint32), m=mask)[0] == kept.size


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_transpose(call, dtype):
    a = np.random.default_rng(12).integers(-99, 99, (64, 192)).astype(dtype)
    assert_array_equal(call("bang.transpose(dst, a, 64, 192)", dst=np.zeros((192, 64), dtype), a=a), a.T)


def dealt(filters):
    """Channel c goes to row (c mod 64) x (co / 64) + (c div 64)."""
    channels = np.arange(len(filters))
    rows = np.empty_like(filters)
    rows[channels % 64 * (len(filters) // 64) + channels // 64] = filters
    return rows


def integers(dtype, shape, seed):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("with_bias", [False, True])
@pytest.mark.parametrize("real", FLOATS)
@pytest.mark.parametrize(("pixel", "weight", "position"), [("i1", "i1", -6), ("i2", "i2", -22), ("i2", "i1", -14)])
def test_conv(call, pixel, weight, position, real, with_bias):
    image, filters = integers(pixel, (7, 9, 64), 13), integers(weight, (192, 3, 2, 64), 14)
    bias = np.random.default_rng(15).normal(size=192).astype(real)
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(np.int64), (3, 2), (0, 1))[::2, ::3]
    exact = np.einsum("yxcij,oijc->yxo", windows, filters.astype(np.int64))
    expected = (exact * 2.0**position + bias * with_bias).astype(real)
    statement = f"bang.conv(dst, a, w, {'bias, ' * with_bias}64, 7, 9, 3, 2, 3, 2, 192, {position})"
    assert_array_equal(call(statement, dst=expected * 0, a=image, w=dealt(filters), bias=bias), expected)
    assert (call(statement, dst=expected * 0, a=image, w=filters, bias=bias) != expected).any()


def test_int16_sums_are_exact_at_the_extremes(call):
    a, w = np.full(4096, -32768, np.int16), np.full((64, 4096), -32768, np.int16)
    result = call("bang.conv(dst, a, w, 4096, 1, 1, 1, 1, 1, 1, 64, 0)", dst=np.zeros(64, np.float32), a=a, w=w)
    assert (result == 2.0**42).all()


def test_mlp(call):
    vector, matrix = integers("i1", 192, 16), integers("i1", (128, 192), 17)
    bias = np.arange(128, dtype=np.float16)
    expected = (matrix.astype(int) @ vector.astype(int) / 64 + bias).astype(np.float16)
    result = call("bang.mlp(dst, a, bias, w, 128, 192, -6)", dst=bias * 0, a=vector, bias=bias, w=dealt(matrix))
    assert_array_equal(result, expected)


@pytest.mark.parametrize("name", ["memcpy", "memcpy_async"])
def test_a_strided_copy_moves_segnum_plus_one_pieces(call, name):
    a, expected = np.arange(100, dtype=np.uint8), np.zeros(100, np.uint8)
    for piece in range(5):
        expected[1 + piece * 7 :][:3] = a[2 + piece * 11 :][:3]
    statement = f"bang.{name}(dst[1:], a[2:], 3, bang.NRAM2NRAM, 7, 11, 4); bang.sync()"
    assert_array_equal(call(statement, dst=expected * 0, a=a), expected)


def test_data_survives_a_trip_in_every_direction(define):
    route = "GDRAM GDRAM SRAM SRAM NRAM NRAM WRAM NRAM SRAM WRAM SRAM GDRAM WRAM GDRAM NRAM GDRAM".split()  # noqa: SIM905
    lines = ["@bang.kernel", "def k(GDRAM):"]
    lines += [f"    {space} = bang.{space.lower()}(2000, np.uint8)" for space in ("SRAM", "NRAM", "WRAM")]
    hops = list(zip(route, route[1:]))  # noqa: B905, RUF007
    for hop, (source, target) in enumerate(hops):
        copy = f"bang.memcpy({target}[{101 * (hop + 1)}:], {source}[{101 * hop}:], 101, bang.{source}2{target})"
        lines += ["    if bang.coreId in (0, bang.MEMORY_CORE):", f"        {copy}", "    bang.sync_cluster()"]
    data = np.zeros((len(route), 101), np.uint8)
    data[0] = np.arange(101)
    define("\n".join(lines)).k[bang.UNION1, 4](data)
    assert len(set(hops)) == 15
    assert_array_equal(data[-1], data[0])


@pytest.mark.parametrize("seed", range(40))
def test_random_vector_programs(call, seed):
    rng = np.random.default_rng(seed)
    dtype = FLOATS[seed % 2]
    start = rng.normal(size=1024).astype(dtype)
    memory, statements = start.copy(), []
    for _ in range(25):
        n = 64 * rng.integers(1, 5)
        d, a, b = 32 * rng.integers(0, 24, 3)
        name = rng.choice([*PAIRS, *CYCLIC, *SCALED, "memcpy"])
        left = memory[a : a + n]
        if name in PAIRS:
            arguments, result = f"dst[{b}:], {n}", PAIRS[name](left, memory[b : b + n])
        elif name in CYCLIC:
            arguments, result = f"dst[{b}:], {n}, 64", CYCLIC[name](left, np.resize(memory[b : b + 64], n))
        elif name in SCALED:
            arguments, result = f"dst[{b}], {n}", SCALED[name](left, memory[b])
        else:
            arguments, result = f"{left.nbytes}, bang.NRAM2NRAM", left.copy()
        statements.append(f"bang.{name}(dst[{d}:], dst[{a}:], {arguments})")
        memory[d : d + n] = result
    assert_array_equal(call("; ".join(statements), dst=start), memory)
