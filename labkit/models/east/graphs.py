"""EAST as a frozen TensorFlow graph: the front end that students replace, then the network."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.graph.tf import GraphDef, tf
from labkit.models.east import roles
from labkit.models.east.network import BATCH_NORM_EPSILON, IMAGE_SHAPE, LONGEST_DISTANCE, MEANS, Widths, east

BATCH_NORM_PARTS = ("gamma", "beta", "moving_mean", "moving_variance")


def build(widths: Widths, weights: Mapping[str, np.ndarray] | None, batch: int | None = None) -> GraphDef:
    """The whole model. Without weights, each weight is a Const that has a shape and no content."""
    with tf.Graph().as_default() as graph:
        score, distances, angle = east(_TensorFlowLayers(weights), _front_end(batch), widths)
        distances = tf.raw_ops.Mul(x=distances, y=LONGEST_DISTANCE, name="feature_fusion/mul_6")
        angle = tf.raw_ops.Sub(x=angle, y=0.5, name="feature_fusion/sub")
        angle = tf.raw_ops.Mul(x=angle, y=math.pi / 2, name="feature_fusion/mul_7")
        geometry = tf.concat([distances, angle], 3, name=roles.HEADS[1])
    assert (score.op.name, geometry.op.name) == roles.HEADS
    return graph.as_graph_def()


def with_front_end(frozen: bytes) -> GraphDef:
    """The published graph, which expects its means already removed, behind the front end."""
    with tf.Graph().as_default() as graph:
        _front_end(None)
    whole = graph.as_graph_def()
    for node in tf.compat.v1.GraphDef.FromString(frozen).node:
        if node.name != roles.INPUT:
            node.input[:] = [roles.CAST if name == roles.INPUT else name for name in node.input]
            whole.node.append(node)
    return whole


def _front_end(batch: int | None) -> Any:
    image = tf.compat.v1.placeholder(tf.float16, (batch, *IMAGE_SHAPE), name=roles.INPUT)
    channels = tf.split(image, 3, axis=3, name=roles.SPLIT)
    centred = [
        tf.raw_ops.Sub(x=channel, y=mean, name=name)
        for channel, mean, name in zip(channels, MEANS, roles.SUBS, strict=True)
    ]
    return tf.cast(tf.concat(centred, 3, name=roles.CONCAT), tf.float32, name=roles.CAST)


class _TensorFlowLayers:
    """`network.Layers` in the op types that the published graph uses."""

    def __init__(self, weights: Mapping[str, np.ndarray] | None) -> None:
        self.weights = weights

    def channels(self, source: Any) -> int:
        return int(source.shape[3])

    def convolve(self, name: str, source: Any, channels: int, size: int, stride: int = 1) -> Any:
        if stride > 1:  # SAME would pad unevenly
            margin = [size // 2] * 2
            scope = name.rpartition("/")[0]
            source = tf.raw_ops.Pad(input=source, paddings=[[0, 0], margin, margin, [0, 0]], name=f"{scope}/Pad")
        result = self._convolution(name, source, channels, size, stride)
        gamma, beta, mean, variance = (
            self._weight(f"{name}/BatchNorm/{part}", [channels]) for part in BATCH_NORM_PARTS
        )
        return tf.raw_ops.FusedBatchNorm(
            x=result,
            scale=gamma,
            offset=beta,
            mean=mean,
            variance=variance,
            epsilon=BATCH_NORM_EPSILON,
            is_training=False,
            name=f"{name}/BatchNorm/FusedBatchNorm",
        ).y

    def relu(self, name: str, source: Any) -> Any:
        return tf.raw_ops.Relu(features=source, name=name)

    def add(self, name: str, left: Any, right: Any) -> Any:
        return tf.raw_ops.Add(x=left, y=right, name=name)

    def pool(self, name: str, source: Any, size: int) -> Any:
        window = [1, size, size, 1]
        return tf.raw_ops.MaxPool(input=source, ksize=window, strides=[1, 2, 2, 1], padding="SAME", name=name)

    def enlarge(self, name: str, source: Any) -> Any:
        return tf.raw_ops.ResizeBilinear(images=source, size=[2 * side for side in source.shape[1:3]], name=name)

    def concatenate(self, name: str, left: Any, right: Any) -> Any:
        return tf.concat([left, right], 3, name=name)

    def head(self, name: str, source: Any, channels: int) -> Any:
        result = self._convolution(name, source, channels, 1, 1)
        biases = self._weight(f"{name}/biases", [channels])
        result = tf.raw_ops.BiasAdd(value=result, bias=biases, name=f"{name}/BiasAdd")
        return tf.raw_ops.Sigmoid(x=result, name=f"{name}/Sigmoid")

    def _convolution(self, name: str, source: Any, channels: int, size: int, stride: int) -> Any:
        return tf.raw_ops.Conv2D(
            input=source,
            filter=self._weight(f"{name}/weights", [size, size, self.channels(source), channels]),
            strides=[1, stride, stride, 1],
            padding="SAME" if stride == 1 else "VALID",
            name=f"{name}/Conv2D",
        )

    def _weight(self, name: str, shape: Sequence[int]) -> Any:
        if self.weights is None:
            empty = tf.make_tensor_proto([], tf.float32)
            empty.tensor_shape.CopyFrom(tf.TensorShape(shape).as_proto())
            return tf.raw_ops.Const(value=empty, dtype=tf.float32, name=name)
        if name not in self.weights or list(self.weights[name].shape) != list(shape):
            raise LabkitError(f"The EAST weights have no {name} of shape {tuple(shape)}. Reinstall labkit.")
        return tf.constant(self.weights[name], tf.float32, name=name)
