"""Closed forms for the accesses of a convolution on a systolic array. The module `nest` counts them one by one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from labkit import settings_file
from labkit.errors import LabkitError
from labkit.models.darknet import Network, Outline
from labkit.models.darknet.facts import Convolution
from labkit.settings_file import number

DATAFLOWS = ("input", "weight", "output")
"""What stays in a processing element while the other two move."""

Counts = Counter[tuple[str, str]]
"""By event and tensor. The tensors are weights, inputs and sums. The events are mac, register, neighbour, buffer and
dram, and also dac for an operand that enters the array and adc for a sum that leaves it."""


@dataclass(frozen=True)
class Array:
    """A grid of processing elements, and the elements that its buffer can keep of each tensor."""

    rows: int = number(16, 1, 4096)
    columns: int = number(16, 1, 4096)
    weight_buffer: int = number(32768, 0, 2**32)
    input_buffer: int = number(32768, 0, 2**32)
    sum_buffer: int = number(32768, 0, 2**32)

    def __post_init__(self) -> None:
        settings_file.check(Array, vars(self), "the array")


def require_dataflow(dataflow: object) -> None:
    if dataflow not in DATAFLOWS:
        raise LabkitError(f"The dataflow is {repr(dataflow)[:60]}, but it must be one of {', '.join(DATAFLOWS)}.")


def count(layer: Convolution, dataflow: str, array: Array) -> Counts:
    require_dataflow(dataflow)
    filters, inputs = layer.filters // layer.groups, _inputs_touched(layer)
    if dataflow == "output":
        one = _holding_sums(filters, layer.depth, layer.pixels, inputs, array)
    else:
        weights = _Operand("weights", filters, filters * layer.depth, array.weight_buffer)
        pixels = _Operand("inputs", layer.pixels, inputs, array.input_buffer)
        held, moving = (weights, pixels) if dataflow == "weight" else (pixels, weights)
        one = _holding_an_operand(held, moving, layer.depth, array)
    one["mac", "sums"] = filters * layer.depth * layer.pixels
    for operand in ("weights", "inputs"):
        one["dac", operand] = one["buffer", operand]
    return Counter({key: value * layer.groups for key, value in one.items() if value})


def count_network(network: Network | Outline, dataflow: str, array: Array) -> Counts:
    """Over the layers that multiply. Each starts and ends in DRAM."""
    require_dataflow(dataflow)
    return sum((count(layer.convolution, dataflow, array) for layer in network.layers if layer.convolution), Counter())


@dataclass(frozen=True)
class _Operand:
    name: str
    vectors: int
    """Filters or pixels, each as long as the layer is deep."""
    distinct: int
    """Its elements in DRAM, where windows that overlap share theirs."""
    room: int


def _holding_an_operand(held: _Operand, moving: _Operand, depth: int, array: Array) -> Counts:
    """Each column holds a piece of one vector. The other operand runs along the rows, and the sums run down."""
    strips, folds = _pieces(held.vectors, array.columns), len(_pieces(depth, array.rows))
    sums = held.vectors * moving.vectors
    spilt = sum(max(width * moving.vectors - array.sum_buffer, 0) for width in strips)
    return Counter(
        {
            ("register", held.name): held.vectors * depth + sums * depth,
            ("neighbour", moving.name): moving.vectors * depth * (held.vectors - len(strips)),
            ("neighbour", "sums"): sums * (depth - folds),
            ("buffer", held.name): held.vectors * depth,
            ("buffer", moving.name): moving.vectors * depth * len(strips),
            ("buffer", "sums"): sums * (2 * folds - 1),
            ("adc", "sums"): sums * folds,
            ("dram", held.name): held.distinct,
            ("dram", moving.name): _fetched(moving.distinct, len(strips), moving.room),
            ("dram", "sums"): sums + 2 * (folds - 1) * spilt,
        }
    )


def _holding_sums(filters: int, depth: int, pixels: int, inputs: int, array: Array) -> Counts:
    """A column for each filter and a row for each pixel. Inputs run along the rows, and weights run down."""
    strips, folds = _pieces(filters, array.columns), len(_pieces(pixels, array.rows))
    sums = filters * pixels
    return Counter(
        {
            ("register", "sums"): 2 * sums * depth,
            ("neighbour", "inputs"): pixels * depth * (filters - len(strips)),
            ("neighbour", "weights"): filters * depth * (pixels - folds),
            ("buffer", "inputs"): pixels * depth * len(strips),
            ("buffer", "weights"): filters * depth * folds,
            ("buffer", "sums"): sums,
            ("adc", "sums"): sums,
            ("dram", "inputs"): _fetched(inputs, len(strips), array.input_buffer),
            ("dram", "weights"): sum(_fetched(width * depth, folds, array.weight_buffer) for width in strips),
            ("dram", "sums"): sums,
        }
    )


def _pieces(length: int, longest: int) -> Sequence[int]:
    whole, rest = divmod(length, longest)
    return [longest] * whole + [rest] * bool(rest)


def _fetched(size: int, passes: int, room: int) -> int:
    """What fits is fetched once, and the rest on every pass."""
    return size + (passes - 1) * max(size - room, 0)


def _inputs_touched(layer: Convolution) -> int:
    """Of one group. A stride can step over some, and the padding is not stored."""
    touched = layer.channels // layer.groups
    for side, size, places in zip((layer.height, layer.width), layer.window, layer.output_sides, strict=True):
        reached = {place * layer.stride - layer.padding + tap for place in range(places) for tap in range(size)}
        touched *= len(reached.intersection(range(side)))
    return touched
