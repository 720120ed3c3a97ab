"""Running the float graph on samples, to learn the range of each tensor that will be rounded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.graph.custom import Executor, Operators, node_attributes
from labkit.graph.errors import QuantisationError, SessionError, quoted
from labkit.graph.nodes import short_name
from labkit.graph.rounding import histogram, search_threshold
from labkit.graph.samples import Feeds
from labkit.graph.tf import GraphDef, NodeDef, tf

VALUES_KEPT = 1 << 17
"""About this many values of each tensor and sample are looked at one by one. All of them count for the range."""
THRESHOLD_BITS = 10
"""Processors sum floats in different orders. Rounding a threshold up hides the last bits in which they differ."""


@dataclass(frozen=True, eq=False)
class _Seen:
    largest: float
    values: np.ndarray


class _Probe:
    """A graph with reductions attached, so that whole activations never leave TensorFlow."""

    def __init__(self, graph: GraphDef, operators: Operators, tensors: Sequence[str]) -> None:
        def launch(node: NodeDef, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
            return operators[node.op].run(list(arrays), node_attributes(node, operators[node.op])).outputs

        self.executor = Executor(graph, operators, launch)
        with self.executor.graph.as_default() as loaded:
            self.fetches = {name: _summary(loaded.get_tensor_by_name(name)) for name in tensors}

    def look(self, feeds: Feeds) -> dict[str, _Seen]:
        try:
            summaries = self.executor.run(self.fetches, feeds)
        except SessionError as error:
            fed = ", ".join(f"{short_name(name)} {list(array.shape)}" for name, array in feeds.items())
            raise QuantisationError(f"Calibration failed on {fed}; check crop. {error}") from None
        seen = {name: _Seen(float(max(high, -low)), values) for name, (low, high, values) in summaries.items()}
        for name, tensor in seen.items():
            if not (np.isfinite(tensor.largest) and np.isfinite(tensor.values).all()):
                raise QuantisationError(
                    f"During calibration, {quoted(short_name(name))} held an infinity or a NaN. Check mean and std."
                )
        return seen


def _summary(tensor: Any) -> tuple[Any, Any, Any]:
    flat = tf.reshape(tensor, [-1])
    stride = tf.size(flat) // (6 * VALUES_KEPT) * 6 + 1  # Shares no factor with usual channel counts.
    return tf.reduce_min(flat), tf.reduce_max(flat), flat[::stride]


def activation_thresholds(
    graph: GraphDef, operators: Operators, tensors: Sequence[str], feeds: Sequence[Feeds], bits: int, search: bool
) -> dict[str, np.ndarray]:
    """For each tensor, the magnitude that its largest integer should stand for."""
    largest = dict.fromkeys(tensors, 0.0)
    counts: dict[str, np.ndarray] = {}
    probe = _Probe(graph, operators, tensors)
    try:
        for sample in feeds:
            for name, seen in probe.look(sample).items():
                largest[name] = max(largest[name], _rounded_up(seen.largest))
                if search:
                    counts[name] = counts.get(name, 0) + histogram(seen.values)
    finally:
        probe.executor.close()
    return {
        name: np.asarray(search_threshold(counts[name], value, bits) if search else value)
        for name, value in largest.items()
    }


def _rounded_up(value: float) -> float:
    fraction, exponent = np.frexp(value)
    return float(np.ldexp(np.ceil(fraction * 2**THRESHOLD_BITS), exponent - THRESHOLD_BITS))


def relative_errors(
    exact: GraphDef, rounded: GraphDef, operators: Operators, tensors: Sequence[str], feeds: Feeds
) -> Mapping[str, np.ndarray]:
    """The relative L2 distance between the two graphs at each tensor, on one sample."""
    seen = []
    for graph in (exact, rounded):
        probe = _Probe(graph, operators, tensors)
        try:
            seen.append({name: tensor.values.astype(np.float64) for name, tensor in probe.look(feeds).items()})
        finally:
            probe.executor.close()
    return {
        name: np.asarray(np.linalg.norm(seen[1][name] - seen[0][name]) / (np.linalg.norm(seen[0][name]) or 1.0))
        for name in tensors
    }
