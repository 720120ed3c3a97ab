"""The right answers to the formulas. Students' copies of labkit leave this file out."""

from __future__ import annotations

from labkit.labs import energy
from labkit.labs.energy import Array, Convolution

_TENSORS = ("weights", "inputs", "sums")


def layer_cost(side: int, channels: int, filters: int, size: int, stride: int, padding: int) -> tuple[int, int]:
    layer = Convolution(side, side, channels, filters, (size, size), stride, padding)
    return layer.weights, layer.macs


def wrapped(total: int, bits: int) -> int:
    return (total + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _buffer_accesses(dataflow: str, filters: int, depth: int, pixels: int, rows: int, columns: int) -> list[int]:
    counts = energy.count(Convolution(1, pixels, depth, filters, (1, 1)), dataflow, Array(rows, columns))
    return [counts["buffer", tensor] for tensor in _TENSORS]


def weight_stationary(*sizes: int) -> list[int]:
    return _buffer_accesses("weight", *sizes)


def output_stationary(*sizes: int) -> list[int]:
    return _buffer_accesses("output", *sizes)
