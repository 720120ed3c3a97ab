"""The cycles of the kernels behind stock ops, from their shapes and `labkit.mlu.costs`.

Each function describes a kernel that could be written in `bang`, and the tests hold it to such a kernel. All deal
their tiles evenly to the cores. Those that compute load the next tile and store the last one meanwhile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from labkit.mlu import costs
from labkit.mlu.device import GDRAM_UNIT, WRAM_LANES, MluDevice

LARGEST_TILE_BYTES = 32 * 1024
"""Of one operand of a streaming kernel. Larger tiles gain little, and the first cannot overlap with anything."""


@dataclass(frozen=True)
class Copy:
    """One transfer to or from GDRAM, of separate pieces."""

    piece_bytes: int
    pieces: int = 1
    write: bool = False


def copy_cycles(device: MluDevice, cores: int, copies: Sequence[Copy]) -> float:
    """The IO stream's time for `copies`, while `cores` cores all do the same."""
    total = 0.0
    for copy in copies:
        if copy.piece_bytes and copy.pieces:
            alone = costs.gdram_copy_cycles(device, copy.piece_bytes, copy.pieces, copy.write)
            shared = (
                cores
                * costs.gdram_traffic(copy.piece_bytes, copy.pieces, copy.write)
                / (device.gdram_rate * device.gdram_efficiency)
            )
            total += max(alone, shared)
    return total


def _start_cycles(device: MluDevice) -> float:
    return device.launch_cycles + device.task_start_cycles


def _pipeline_cycles(device: MluDevice, tiles: float, load: float, work: float, store: float) -> float:
    """Only the first load and the last store have nothing to hide behind."""
    latency = device.gdram_latency_cycles
    return load + work + store + 2 * latency + max(tiles - 1, 0) * max(load + store + latency, work)


def streaming_cycles(
    device: MluDevice, cores: int, read_bytes: Sequence[int], written_bytes: int, vector_bytes: int, passes: int
) -> float:
    """Read each operand once, make `passes` vector passes over `vector_bytes`, and write the result."""
    largest = max(*read_bytes, written_bytes, 1)
    cores = min(cores, ceil(largest / 1024))
    tiles = ceil(largest / cores / LARGEST_TILE_BYTES)
    parts = cores * tiles
    load = copy_cycles(device, cores, [Copy(ceil(nbytes / parts)) for nbytes in read_bytes])
    store = copy_cycles(device, cores, [Copy(ceil(written_bytes / parts), write=True)])
    work = costs.vector_cycles(device, ceil(vector_bytes / parts), passes)
    return _start_cycles(device) + _pipeline_cycles(device, tiles, load, work, store)


def strided_cycles(device: MluDevice, cores: int, parts: Sequence[tuple[int, int]], scatter: bool) -> float:
    """Move parts, each given as (bytes in a piece, pieces), between a strided tensor and contiguous ones.

    Split gathers each output's pieces with a strided read, and Concat scatters each input's with a strided write.
    """
    total = _start_cycles(device)
    for piece_bytes, pieces in parts:
        if not piece_bytes * pieces:
            continue
        cuts = max(ceil(piece_bytes / LARGEST_TILE_BYTES), min(cores // pieces, piece_bytes // 1024))
        piece_bytes, pieces = ceil(piece_bytes / cuts), pieces * cuts
        busy = min(cores, pieces)
        share = ceil(pieces / busy)
        tiles = ceil(share * piece_bytes / LARGEST_TILE_BYTES)
        strided = copy_cycles(device, busy, [Copy(piece_bytes, share, write=scatter)])
        whole = tiles * copy_cycles(device, busy, [Copy(ceil(share * piece_bytes / tiles), write=not scatter)])
        on_chip = costs.move_cycles(device, piece_bytes, share)
        total += max(strided, on_chip) + whole + 2 * tiles * device.gdram_latency_cycles
    return total


@dataclass(frozen=True)
class Product:
    """A convolution. A matrix product is one with a 1 x 1 window and a row of the left matrix for each pixel."""

    rows: int
    """Output rows, of all images together."""
    columns: int
    in_channels: int
    out_channels: int
    operand_bytes: int
    """1 for int8, 2 for int16."""
    element_bytes: int
    """Of the half or float tensors in GDRAM."""
    window: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    problems: int = 1
    """Independent products, each with its own right operand."""
    stored_weights: bool = True
    """Whether the right operand lies ready as integers in WRAM's layout, or must be converted first."""
    extra_passes: int = 0
    """Vector passes of the element-wise ops that are fused onto the result."""
    extra_operands: int = 0
    """Whole tensors that those ops read, such as a shortcut."""

    @property
    def padded_in_channels(self) -> int:
        return ceil(self.in_channels * self.operand_bytes / GDRAM_UNIT) * GDRAM_UNIT // self.operand_bytes


def product_cycles(device: MluDevice, cores: int, product: Product, channel_groups: int | None = None) -> float:
    """The cores form `channel_groups` groups (default: the fastest number), and each group's cores share the rows.

    More groups mean that a core loads fewer weights, but that more cores read each input and write it in pieces.
    Every core loads its own copy of its weights, so a layer with few rows may be fastest with some cores idle.
    """
    divisors = [count for count in range(1, cores + 1) if cores % count == 0]
    return _start_cycles(device) + min(
        _grouped_cycles(device, product, groups, group_cores)
        for groups in ([channel_groups] if channel_groups else divisors)
        for group_cores in divisors
        if groups * group_cores <= cores
    )


def _grouped_cycles(device: MluDevice, product: Product, groups: int, group_cores: int) -> float:
    lane_sets = ceil(product.out_channels / WRAM_LANES)
    filter_bytes = product.window[0] * product.window[1] * product.padded_in_channels * product.operand_bytes
    group_sets = ceil(lane_sets / groups)
    blocks = ceil(group_sets / max(1, device.wram_bytes // (filter_bytes * WRAM_LANES)))
    channels = ceil(group_sets / blocks) * WRAM_LANES

    problems = ceil(product.problems / group_cores)
    rows = ceil(product.rows / max(1, group_cores // product.problems))
    busy = ceil(lane_sets / group_sets) * ceil(product.problems / problems) * ceil(product.rows / rows)

    tallest, width = _tile_shape(device, product, rows, channels)

    def with_tiles_of(height: int) -> float:
        tiles = rows / height * product.columns / width
        return _pipeline_cycles(device, tiles, *_tile_cycles(device, busy, product, height, width, channels))

    # Lower tiles overlap sooner, but load more rows twice.
    all_tiles = min(with_tiles_of(ceil(tallest / cuts)) for cuts in (1, 2, 4))
    return problems * blocks * (_weight_cycles(device, busy, product, channels * filter_bytes) + all_tiles)


def _input_extent(product: Product, height: int, width: int) -> tuple[int, int]:
    return (height - 1) * product.stride[0] + product.window[0], (width - 1) * product.stride[1] + product.window[1]


def _tile_shape(device: MluDevice, product: Product, rows: int, channels: int) -> tuple[int, int]:
    """The most output rows, or else the widest part of one row, for which two sets of buffers fit in NRAM."""

    def fits(height: int, width: int) -> bool:
        in_rows, in_columns = _input_extent(product, height, width)
        per_input = 2 * product.in_channels * product.element_bytes + product.padded_in_channels * product.operand_bytes
        per_output = 2 * channels * product.element_bytes * (1 + product.extra_operands)
        return in_rows * in_columns * per_input + height * width * per_output <= device.nram_bytes

    height, width = rows, product.columns
    while height > 1 and not fits(height, width):
        height = ceil(height / 2)
    while width > 1 and not fits(height, width):
        width = ceil(width / 2)
    return height, width


def _conversion_cycles(device: MluDevice, elements: int, element_bytes: int) -> float:
    """To half if need be, then times the scale, then to integers."""
    narrowing = costs.vector_cycles(device, elements * element_bytes, 1) if element_bytes > 2 else 0.0
    return narrowing + costs.vector_cycles(device, elements * 2, 2)


def _weight_cycles(device: MluDevice, busy: int, product: Product, nbytes: int) -> float:
    if product.stored_weights:
        return copy_cycles(device, busy, [Copy(nbytes)])
    elements = nbytes // product.operand_bytes
    load = copy_cycles(device, busy, [Copy(elements * product.element_bytes)]) + device.gdram_latency_cycles
    return load + _conversion_cycles(device, elements, product.element_bytes) + costs.move_cycles(device, nbytes, 1)


def _tile_cycles(
    device: MluDevice, busy: int, product: Product, height: int, width: int, channels: int
) -> tuple[float, float, float]:
    """Cycles to load, to compute and to store one tile."""
    in_rows, in_columns = _input_extent(product, height, width)
    in_pixels, pixels = in_rows * in_columns, height * width
    in_pieces = 1 if width == product.columns else in_rows
    source = Copy(in_pixels * product.in_channels * product.element_bytes // in_pieces, in_pieces)
    out_pieces = 1 if channels >= product.out_channels else pixels
    out_piece_bytes = pixels * min(channels, product.out_channels) * product.element_bytes // out_pieces

    work = _conversion_cycles(device, in_pixels * product.in_channels, product.element_bytes)
    if product.padded_in_channels != product.in_channels:
        work += costs.move_cycles(device, product.in_channels * product.operand_bytes, in_pixels)
    multiply_adds = pixels * product.window[0] * product.window[1] * product.padded_in_channels * channels
    work += costs.matrix_cycles(device, multiply_adds, product.operand_bytes)
    work += costs.vector_cycles(device, pixels * channels * product.element_bytes, 1 + product.extra_passes)
    if channels > product.out_channels:
        work += costs.move_cycles(device, product.out_channels * product.element_bytes, pixels)

    load = copy_cycles(device, busy, [source, *[Copy(out_piece_bytes, out_pieces)] * product.extra_operands])
    return load, work, copy_cycles(device, busy, [Copy(out_piece_bytes, out_pieces, write=True)])
