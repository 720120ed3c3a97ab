"""Stock ops written as real kernels. Each must give TensorFlow's answer, in about the time that its node is priced at.

Run with -s to see the ratios.
"""

import numpy as np
import pytest

from labkit import graph
from labkit.graph.tf import tf

ADD = """
@bang.kernel
def add(result, left, right):
    a = bang.nram(2 * TILE, ELEMENT)
    b = bang.nram(2 * TILE, ELEMENT)
    first = bang.taskId * TILES * TILE
    for turn in range(TILES + 2):  # store tile turn - 2, load tile turn, and add tile turn - 1
        moving = turn % 2 * TILE
        working = TILE - moving
        if turn >= 2:
            bang.memcpy_async(result[first + (turn - 2) * TILE :], a[moving:], TILE * SIZE, bang.NRAM2GDRAM)
        if turn < TILES:
            bang.memcpy_async(a[moving:], left[first + turn * TILE :], TILE * SIZE, bang.GDRAM2NRAM)
            bang.memcpy_async(b[moving:], right[first + turn * TILE :], TILE * SIZE, bang.GDRAM2NRAM)
        if 1 <= turn <= TILES:
            bang.add(a[working:], a[working:], b[working:], TILE)
        bang.sync()
"""

SPLIT_AND_CONCAT = """
@bang.kernel
def split(parts, whole):
    tile = bang.nram(TILE * PIECE, ELEMENT)
    for part in range(PARTS):
        for row in range(bang.taskId * TILE, ROWS, bang.taskDim * TILE):
            source = whole[(row * PARTS + part) * PIECE :]
            bang.memcpy(tile, source, PIECE * SIZE, bang.GDRAM2NRAM, PIECE * SIZE, PARTS * PIECE * SIZE, TILE - 1)
            bang.memcpy(parts[(part * ROWS + row) * PIECE :], tile, TILE * PIECE * SIZE, bang.NRAM2GDRAM)

@bang.kernel
def concat(whole, parts):
    tile = bang.nram(TILE * PIECE, ELEMENT)
    for part in range(PARTS):
        for row in range(bang.taskId * TILE, ROWS, bang.taskDim * TILE):
            bang.memcpy(tile, parts[(part * ROWS + row) * PIECE :], TILE * PIECE * SIZE, bang.GDRAM2NRAM)
            target = whole[(row * PARTS + part) * PIECE :]
            bang.memcpy(target, tile, PIECE * SIZE, bang.NRAM2GDRAM, PARTS * PIECE * SIZE, PIECE * SIZE, TILE - 1)
"""

# A matrix product is the same kernel with WIDTH and WINDOW at 1.
CONVOLUTION = """
CHANNELS = CO // GROUPS
FILTER = CHANNELS * WINDOW * WINDOW * DEPTH
IN_ROWS = (TILE - 1) * STRIDE + WINDOW
IN = (IN_ROWS * WIDTH * CI + 127) // 128 * 128
PADDED = (IN_ROWS * WIDTH + 1) // 2 * 2 * DEPTH if DEPTH != CI else 128
PIXELS = TILE * ((WIDTH - WINDOW) // STRIDE + 1)
OUT = PIXELS * CHANNELS

@bang.kernel
def convolve(result, image, weights):
    filters = bang.wram(FILTER, INTEGER)
    loaded = bang.nram(2 * IN, ELEMENT)
    halves = bang.nram(IN, np.float16)
    integers = bang.nram(IN, INTEGER)
    padded = bang.nram(PADDED, INTEGER)
    sums = bang.nram(2 * OUT, ELEMENT)
    group = bang.taskId % GROUPS
    first = bang.taskId // GROUPS * TILES
    bang.memcpy_async(filters, weights[group * FILTER :], FILTER * BYTES, bang.GDRAM2WRAM)
    if DEPTH != CI:
        bang.write_zero(padded.view(np.float16), PADDED * BYTES // 2)
    for turn in range(TILES + 2):
        moving = turn % 2
        if turn >= 2:
            target = result[(first + turn - 2) * PIXELS * CO + group * CHANNELS :]
            if GROUPS == 1:
                bang.memcpy_async(target, sums[moving * OUT :], OUT * SIZE, bang.NRAM2GDRAM)
            else:
                piece = CHANNELS * SIZE
                bang.memcpy_async(target, sums[moving * OUT :], piece, bang.NRAM2GDRAM, CO * SIZE, piece, PIXELS - 1)
        if turn < TILES:
            source = image[(first + turn) * TILE * STRIDE * WIDTH * CI :]
            bang.memcpy_async(loaded[moving * IN :], source, IN_ROWS * WIDTH * CI * SIZE, bang.GDRAM2NRAM)
        if 1 <= turn <= TILES:
            tile = loaded[(1 - moving) * IN :]
            out = sums[(1 - moving) * OUT :]
            if SIZE == 4:
                bang.float2half_rd(halves, tile, IN)
                bang.mul_const(halves, halves, 2, IN)
            else:
                bang.mul_const(halves, tile, 2, IN)
            bang.TO_INTEGER(integers, halves, IN, 0)
            if DEPTH != CI:
                piece = CI * BYTES
                bang.memcpy(padded, integers, piece, bang.NRAM2NRAM, DEPTH * BYTES, piece, IN_ROWS * WIDTH - 1)
                bang.conv(out, padded, filters, DEPTH, IN_ROWS, WIDTH, WINDOW, WINDOW, STRIDE, STRIDE, CHANNELS, 0)
            else:
                bang.conv(out, integers, filters, DEPTH, IN_ROWS, WIDTH, WINDOW, WINDOW, STRIDE, STRIDE, CHANNELS, 0)
            bang.mul_const(out, out, 0.5, OUT)
        bang.sync()
"""

BATCH_PRODUCT = """
@bang.kernel
def multiply(result, left, right):  # right is stored [64, K], so WRAM's layout is the plain one
    halves = bang.nram(max(M, 64) * K, np.float16)
    integers = bang.nram(max(M, 64) * K, np.int16)
    filters = bang.wram(64 * K, np.int16)
    sums = bang.nram(M * 64, np.float16)
    for item in range(bang.taskId, BATCH, bang.taskDim):
        bang.memcpy(halves, right[item * 64 * K :], 64 * K * 2, bang.GDRAM2NRAM)
        bang.mul_const(halves, halves, 2, 64 * K)
        bang.half2int16_rd(integers, halves, 64 * K, 0)
        bang.memcpy(filters, integers, 64 * K * 2, bang.NRAM2WRAM)
        bang.memcpy(halves, left[item * M * K :], M * K * 2, bang.GDRAM2NRAM)
        bang.mul_const(halves, halves, 2, M * K)
        bang.half2int16_rd(integers, halves, M * K, 0)
        bang.conv(sums, integers, filters, K, M, 1, 1, 1, 1, 1, 64, 0)
        bang.mul_const(sums, sums, 0.25, M * 64)
        bang.memcpy(result[item * M * 64 :], sums, M * 64 * 2, bang.NRAM2GDRAM)
"""


@pytest.fixture
def launch(load_source):
    def run(source, name, cores, arrays, **constants):
        from labkit import bang

        dtype = arrays[0].dtype
        constants |= {"ELEMENT": f"np.{dtype}", "SIZE": dtype.itemsize}
        lines = ["import numpy as np", "from labkit import bang", *(f"{k} = {v}" for k, v in constants.items())]
        kernel = load_source("\n".join([*lines, source]))[name]
        return kernel[{1: bang.BLOCK, 4: bang.UNION1, 16: bang.UNION4}[cores], cores](*arrays)

    return run


@pytest.fixture
def compare(build, request):
    """Prices a network of one node, and holds it to a launch."""

    def check(launched, network, shapes, cores, bits=None):
        config = bits and graph.QuantisationConfig.parse(
            f"quantization_type = int{bits}\nint_op_list = Conv FC BatchMatMul"
        )
        options = graph.SessionOptions(core_num=cores)
        latency = graph.price(build(network), shapes, options=options, quantisation=config)
        (node,) = [node for node in latency.nodes if node.placement == "mlu"]
        print(f"\n{request.node.name}: priced / launched = {node.seconds / launched.seconds:.3f}")
        assert node.seconds == pytest.approx(launched.seconds, rel=0.2)

    return check


def small_numbers(shape, dtype):
    """Whole numbers, on which integer and float arithmetic agree exactly."""
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


@pytest.mark.parametrize(
    ("cores", "tiles", "tile", "dtype"),
    [
        (16, 10, 16384, "float16"),
        (16, 1, 1024, "float32"),
        (16, 3, 20480, "float32"),
        (4, 8, 8192, "float32"),
        (1, 6, 32768, "float16"),
    ],
)
def test_element_wise(launch, compare, cores, tiles, tile, dtype):
    left, right = small_numbers((2, cores * tiles * tile), dtype)
    result = np.empty_like(left)
    launched = launch(ADD, "add", cores, [result, left, right], TILE=tile, TILES=tiles)
    np.testing.assert_array_equal(result, left + right)
    shapes = dict.fromkeys("ab", left.shape)
    compare(launched, lambda input: input("a", left.shape, dtype) + input("b", left.shape, dtype), shapes, cores)


@pytest.mark.parametrize("name", ["split", "concat"])
@pytest.mark.parametrize(
    ("cores", "rows", "tile", "parts", "piece", "dtype"),
    [
        (16, 672 * 1280, 13440, 3, 1, "float16"),
        (16, 4096, 256, 2, 4, "float32"),
        (16, 2048, 64, 2, 128, "float32"),
        (4, 256, 16, 4, 1024, "float16"),
        (1, 1000, 250, 3, 32, "float16"),
    ],
)
def test_split_and_concat(launch, compare, name, cores, rows, tile, parts, piece, dtype):
    whole = small_numbers((rows, parts * piece), dtype)
    pieces = np.stack(np.split(whole, parts, axis=1))
    expected, source = (pieces, whole) if name == "split" else (whole, pieces)
    result = np.empty_like(expected)
    launched = launch(SPLIT_AND_CONCAT, name, cores, [result, source], ROWS=rows, TILE=tile, PARTS=parts, PIECE=piece)
    np.testing.assert_array_equal(result, expected)
    if name == "split":
        compare(launched, lambda input: tf.split(input("x", whole.shape, dtype), parts, 1), {"x": whole.shape}, cores)
    else:
        shapes = {f"x{part}": (rows, piece) for part in range(parts)}
        compare(launched, lambda input: tf.concat([input(*each, dtype) for each in shapes.items()], 1), shapes, cores)


def wram_layout(weights, groups, depth, bits):
    """[kh, kw, ci, co] to each group's filters, padded and dealt across WRAM's 64 lanes."""
    filters = np.pad(weights, [(0, 0), (0, 0), (0, depth - weights.shape[2]), (0, 0)]).transpose(3, 0, 1, 2)
    return np.ascontiguousarray(filters.reshape(groups, -1, 64, filters[0].size).swapaxes(1, 2), f"int{bits}")


@pytest.mark.parametrize(
    ("cores", "groups", "tiles", "tile", "width", "window", "stride", "ci", "co", "bits", "dtype"),
    [
        pytest.param(16, 1, 2, 2, 42, 3, 1, 64, 64, 8, "float32", id="3x3"),
        pytest.param(16, 1, 2, 4, 33, 3, 2, 64, 128, 8, "float16", id="3x3 with stride 2"),
        pytest.param(16, 1, 4, 2, 40, 1, 1, 64, 256, 8, "float32", id="1x1"),
        pytest.param(16, 1, 2, 4, 69, 7, 2, 3, 64, 8, "float32", id="7x7 on three channels"),
        pytest.param(4, 4, 1, 8, 10, 3, 1, 256, 256, 8, "float16", id="3x3 with many weights"),
        pytest.param(1, 1, 4, 6, 26, 3, 1, 64, 64, 16, "float16", id="3x3 in int16 on one core"),
        pytest.param(16, 1, 42, 80, 1, 1, 1, 64, 256, 8, "float32", id="EAST's first shortcut"),
        pytest.param(16, 1, 4, 64, 1, 1, 1, 256, 128, 8, "float32", id="tall product"),
        pytest.param(16, 4, 2, 32, 1, 1, 1, 768, 768, 16, "float16", id="product in int16"),
        pytest.param(16, 4, 8, 32, 1, 1, 1, 768, 768, 16, "float16", id="BERT's dense layer"),
        pytest.param(4, 4, 1, 8, 1, 1, 1, 1024, 1024, 8, "float16", id="flat product"),
        pytest.param(1, 1, 4, 128, 1, 1, 1, 256, 256, 8, "float16", id="product on one core"),
    ],
)
def test_convolution_and_matrix_product(
    launch, compare, cores, groups, tiles, tile, width, window, stride, ci, co, bits, dtype
):
    height = (cores // groups * tiles * tile - 1) * stride + window
    image, weights = small_numbers((1, height, width, ci), dtype), small_numbers((window, window, ci, co), dtype)
    expected = tf.nn.conv2d(image.astype("f"), weights.astype("f"), stride, "VALID").numpy()
    result, depth = np.empty(expected.shape, dtype), max(ci, 512 // bits)
    launched = launch(
        CONVOLUTION.replace("TO_INTEGER", f"half2int{bits}_rd"),
        "convolve",
        cores,
        [result, image, wram_layout(weights, groups, depth, bits)],
        **{"GROUPS": groups, "TILES": tiles, "TILE": tile, "WIDTH": width, "WINDOW": window, "STRIDE": stride},
        **{"CI": ci, "DEPTH": depth, "CO": co, "INTEGER": f"np.int{bits}", "BYTES": bits // 8},
    )
    np.testing.assert_array_equal(result, expected)

    def network(input):
        if width == 1:
            return tf.matmul(input("x", (height, ci), dtype), weights[0, 0])
        return tf.nn.conv2d(input("x", image.shape, dtype), weights, stride, "VALID")

    compare(launched, network, {"x": (height, ci) if width == 1 else image.shape}, cores, bits)


@pytest.mark.parametrize(("cores", "batch", "m", "k"), [(16, 96, 128, 128), (4, 8, 32, 512)])
def test_batch_product(launch, compare, cores, batch, m, k):
    left, right = small_numbers((batch, m, k), "float16"), small_numbers((batch, 64, k), "float16")
    result = np.empty((batch, m, 64), "float16")
    launched = launch(BATCH_PRODUCT, "multiply", cores, [result, left, right], BATCH=batch, M=m, K=k)
    np.testing.assert_array_equal(result, left.astype("f") @ right.astype("f").mT)
    shapes = {"a": left.shape, "b": right.shape}

    def network(input):
        return tf.matmul(*(input(*each, "float16") for each in shapes.items()), adjoint_b=True)

    compare(launched, network, shapes, cores, 16)
