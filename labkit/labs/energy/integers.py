"""Inference in int 8-16-8: 8-bit operands, 16-bit sums that wrap round, and 8-bit results.

A two's complement sum is right whenever its final value fits, whatever it passed through on the way. So the graph
adds whole numbers in float32, which is exact up to 2**24, and wraps once at the end.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from labkit import graph
from labkit.errors import LabkitError
from labkit.graph.tf import tf
from labkit.models import darknet
from labkit.models.darknet import Network, Weights
from labkit.models.darknet.cfg import Section
from labkit.models.darknet.layers import Builder, Multiply, Tensor

if TYPE_CHECKING:
    from labkit.models.yolo import Edition, Sample

LARGEST_OPERAND = 127
_TINY = 1e-20
_COPYING = ("maxpool", "upsample", "route", "reorg", "dropout", "cost", "yolo")
"""These make no new values, so they keep their source's step. A route takes the coarsest."""
_IN_FLOAT = ("softmax", "region")


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A model, and the largest magnitudes that it met in float, by layer."""

    sections: Sequence[Section]
    weights: Weights
    outputs: dict[int, float]
    sums: dict[int, np.ndarray]
    """For each filter."""


class _Watching(Builder):
    def product(self, source: Tensor, kernel: np.ndarray | None, multiply: Multiply) -> Tensor:
        sums = multiply(source, kernel)
        tf.reduce_max(tf.abs(sums), axis=(0, 1, 2), name="largest_sums")
        return sums

    def stored(self, section: Section, result: Tensor, sources: Sequence[int]) -> Tensor:
        tf.reduce_max(tf.abs(result), name="largest")
        return result


def calibrate(sections: Sequence[Section], weights: Weights, batches: Iterable[np.ndarray]) -> Calibration:
    network = darknet.build(sections, copy.copy(weights), arithmetic=_Watching)
    multiplying = [layer.number for layer in network.layers if layer.convolution]
    nodes = [f"layer_{number}/largest_sums" for number in multiplying]
    nodes += [f"layer_{layer.number}/largest" for layer in network.layers]
    with graph.Session(network.graph) as session:
        runs = [[*session.run(nodes, {darknet.INPUT: batch}), np.abs(batch).max()] for batch in batches]
    if not runs:
        raise LabkitError("Calibration needs at least one batch of pictures.")
    *largest, picture = (np.max(each, axis=0) for each in zip(*runs, strict=True))
    outputs = dict(enumerate(map(float, largest[len(multiplying) :])))
    return Calibration(
        sections, weights, {-1: float(picture), **outputs}, dict(zip(multiplying, largest, strict=False))
    )


class _InIntegers(Builder):
    """Each tensor holds whole multiples of its step."""

    def __init__(self, seen: Calibration, bits: int, headroom: float, images: Tensor, weights: Weights | None) -> None:
        self.seen, self.half_range, self.headroom = seen, 2 ** (bits - 1), headroom
        self.steps = {-1: max(seen.outputs[-1], _TINY) / LARGEST_OPERAND}
        super().__init__(_whole(images, self.steps[-1]) * self.steps[-1], weights)

    def product(self, source: Tensor, kernel: np.ndarray | None, multiply: Multiply) -> Tensor:
        assert kernel is not None
        number = len(self.outputs)
        step = self.steps[number - 1]
        # A filter's weights are as fine as 8 bits allow, or coarser if its sums would not fit.
        finest = np.abs(kernel).max(axis=(0, 1, 2)) / LARGEST_OPERAND
        fitting = self.headroom * self.seen.sums[number] / (step * (self.half_range - 1))
        weight_steps = np.maximum(np.maximum(finest, fitting), _TINY)
        sums = multiply(_whole(source, step), np.rint(kernel / weight_steps))
        span = 2.0 * self.half_range
        wrapped = tf.subtract(sums, span * tf.floor(sums / span + 0.5), name="sums")
        return wrapped * (step * weight_steps).astype(np.float32)

    def stored(self, section: Section, result: Tensor, sources: Sequence[int]) -> Tensor:
        number = len(self.outputs)
        if section.kind in _COPYING:
            step = max(self.steps[source] for source in sources)
        else:
            step = max(self.seen.outputs[number], _TINY) / LARGEST_OPERAND
        self.steps[number] = step
        if section.kind in _IN_FLOAT or (section.kind in _COPYING and len(sources) == 1):
            return result
        return _whole(result, step, "int8") * step


def _whole(values: Tensor, step: float, name: str | None = None) -> Tensor:
    return tf.math.rint(tf.clip_by_value(values / step, -LARGEST_OPERAND, LARGEST_OPERAND), name=name)


def integer_network(calibration: Calibration, sum_bits: int = 16, headroom: float = 1.5) -> Network:
    """The sums have room for `headroom` times the largest seen in calibration. With 0, no care is taken."""
    if sum_bits not in range(9, 33) or not isinstance(headroom, int | float) or not 0 <= headroom <= 1000:
        raise LabkitError(
            f"sum_bits must be 9 to 32 and headroom 0 to 1,000, but they are {sum_bits!r} and {headroom!r}."
        )
    arithmetic = functools.partial(_InIntegers, calibration, sum_bits, headroom)
    return darknet.build(calibration.sections, copy.copy(calibration.weights), arithmetic=arithmetic)


def infer(network: Network, batch: np.ndarray) -> list[np.ndarray]:
    """A detector's heads, or any other network's last layer."""
    with graph.Session(network.graph) as session:
        return session.run([head.node for head in network.heads] or [network.output], {darknet.INPUT: batch})


def calibrate_edition(edition: Edition) -> Calibration:
    pictures = (edition.preprocess(sample.image) for sample in edition.calibration())
    return calibrate(edition.sections, Weights.read(edition.weights), pictures)


def accuracy(edition: Edition, network: Network, samples: Sequence[Sample] | None = None) -> float:
    """The mAP at IoU 0.5 of a network that stands in for a YOLO edition's. Boxes are decoded in float."""
    from labkit.models.yolo import Detections, graphs
    from labkit.models.yolo.samples import mean_average_precision

    samples, found = edition.samples if samples is None else samples, []
    with graph.Session(graphs.detector(copy.deepcopy(network)).graph) as session:
        for sample in samples:
            output = session.run(graphs.OUTPUT, {darknet.INPUT: edition.preprocess(sample.image)})
            found.append(Detections.unpack(output, sample.shape))
    return mean_average_precision(found, samples)
