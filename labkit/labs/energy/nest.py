"""A loop nest that computes a convolution as the array would, and counts each access as it makes it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np

from labkit.labs.energy.dataflows import Array, Counts, require_dataflow
from labkit.errors import LabkitError
from labkit.models.darknet.facts import Convolution

MOST_MACS = 2_000_000


class _Buffer:
    """It keeps the first elements that it is asked for, until it is full. Any other lasts for one pass."""

    def __init__(self, tensor: str, room: int, counts: Counts) -> None:
        self.tensor, self.room, self.counts = tensor, room, counts
        self.kept: set[Hashable] = set()
        self.passing: set[Hashable] = set()

    def keeps(self, element: Hashable) -> bool:
        if len(self.kept) < self.room:
            self.kept.add(element)
        return element in self.kept

    def feed(self, element: Hashable | None) -> None:
        """Send an element into the array. None is a zero of the padding."""
        self.counts.update([("buffer", self.tensor), ("dac", self.tensor)])
        if element is not None and element not in self.kept and element not in self.passing:
            self.counts["dram", self.tensor] += 1
            if not self.keeps(element):
                self.passing.add(element)


class _Group:
    def __init__(self, layer: Convolution, array: Array, image: np.ndarray, kernel: np.ndarray, counts: Counts) -> None:
        self.layer, self.array, self.image, self.kernel, self.counts = layer, array, image, kernel, counts
        self.taps = list(np.ndindex(kernel.shape[:3]))
        self.vectors = {"weights": kernel.shape[3], "inputs": layer.pixels}
        rooms = {"weights": array.weight_buffer, "inputs": array.input_buffer, "sums": array.sum_buffer}
        self.buffers = {tensor: _Buffer(tensor, room, counts) for tensor, room in rooms.items()}
        self.sums = np.zeros((layer.pixels, kernel.shape[3]), np.result_type(image, kernel, np.int64))

    def read(self, tensor: str, vector: int, term: int) -> float:
        down, across, channel = self.taps[term]
        if tensor == "weights":
            self.buffers[tensor].feed((vector, term))
            return self.kernel[down, across, channel, vector].item()
        layer = self.layer
        row, column = divmod(vector, layer.output_sides[1])
        y, x = row * layer.stride + down - layer.padding, column * layer.stride + across - layer.padding
        inside = 0 <= y < layer.height and 0 <= x < layer.width
        self.buffers[tensor].feed((y, x, channel) if inside else None)
        return self.image[y, x, channel].item() if inside else 0

    def hold_an_operand(self, held: str, moving: str) -> None:
        counts, sums = self.counts, self.sums if held == "weights" else self.sums.T
        for columns in _tiles(self.vectors[held], self.array.columns):
            self.buffers[moving].passing.clear()
            self.buffers["sums"].kept.clear()
            for rows in _tiles(len(self.taps), self.array.rows):
                registers = {(row, column): self.read(held, column, row) for row in rows for column in columns}
                counts["register", held] += len(registers)
                for vector in range(self.vectors[moving]):
                    operands = {row: self.read(moving, vector, row) for row in rows}
                    for column in columns:
                        kept = self.buffers["sums"].keeps((vector, column))
                        if rows.start:  # The sum so far comes back in at the top.
                            counts["buffer", "sums"] += 1
                            counts["dram", "sums"] += not kept
                        for row in rows:
                            counts["neighbour", moving] += column != columns.start
                            counts["neighbour", "sums"] += row != rows.start
                            counts.update([("register", held), ("mac", "sums")])
                            sums[vector, column] += registers[row, column] * operands[row]
                        counts.update([("buffer", "sums"), ("adc", "sums")])
                        counts["dram", "sums"] += not kept or rows.stop == len(self.taps)

    def hold_sums(self) -> None:
        counts = self.counts
        for columns in _tiles(self.vectors["weights"], self.array.columns):
            self.buffers["inputs"].passing.clear()
            self.buffers["weights"].kept.clear()
            for rows in _tiles(self.vectors["inputs"], self.array.rows):
                self.buffers["weights"].passing.clear()
                elements = [(row, column) for row in rows for column in columns]
                for term in range(len(self.taps)):
                    inputs = {row: self.read("inputs", row, term) for row in rows}
                    weights = {column: self.read("weights", column, term) for column in columns}
                    for row, column in elements:
                        counts["neighbour", "inputs"] += column != columns.start
                        counts["neighbour", "weights"] += row != rows.start
                        counts["register", "sums"] += 2 if term else 1  # The first product is only written.
                        counts["mac", "sums"] += 1
                        self.sums[row, column] += inputs[row] * weights[column]
                for _ in elements:
                    counts.update((event, "sums") for event in ("register", "adc", "buffer", "dram"))


def _tiles(length: int, size: int) -> Iterator[range]:
    return (range(start, min(start + size, length)) for start in range(0, length, size))


def walk(
    layer: Convolution, dataflow: str, array: Array, image: np.ndarray | None = None, kernel: np.ndarray | None = None
) -> tuple[Counts, np.ndarray]:
    """The counts and the output. Channels come last in the image, and filters in the kernel. Both default to ones."""
    require_dataflow(dataflow)
    if layer.macs > MOST_MACS:
        raise LabkitError(f"The layer has {layer.macs:,} multiply-adds, and the loop nest takes at most {MOST_MACS:,}.")
    shapes = (layer.height, layer.width, layer.channels), (*layer.window, layer.channels // layer.groups, layer.filters)
    image = np.ones(shapes[0], int) if image is None else image
    kernel = np.ones(shapes[1], int) if kernel is None else kernel
    if (image.shape, kernel.shape) != shapes:
        raise LabkitError(f"The image and the kernel must have the shapes {shapes}, not {image.shape, kernel.shape}.")
    counts: Counts = Counter()
    outputs = []
    for part, filters in zip(np.split(image, layer.groups, 2), np.split(kernel, layer.groups, 3), strict=True):
        group = _Group(layer, array, part, filters, counts)
        if dataflow == "output":
            group.hold_sums()
        else:
            group.hold_an_operand(*(("weights", "inputs") if dataflow == "weight" else ("inputs", "weights")))
        outputs.append(group.sums)
    return +counts, np.hstack(outputs).reshape(*layer.output_sides, layer.filters)
