"""Darknet's layers in TensorFlow: a function for each kind, and the table that names them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labkit.graph.tf import tf
from labkit.models.darknet.cfg import Section
from labkit.models.darknet.facts import Convolution
from labkit.models.darknet.weights import BATCH_NORM_EPSILON, Weights

Tensor = Any
Multiply = Callable[[Tensor, np.ndarray | None], Tensor]
LARGEST_WINDOW = 64
MOST_GROUPS = 64  # unless there is one for each channel


@dataclass(frozen=True)
class Head:
    """The raw numbers from which a ``[yolo]`` layer's boxes are decoded."""

    node: str  # its value is batch x rows x columns x (anchors x (5 + classes))
    rows: int
    columns: int
    anchors: tuple[tuple[float, float], ...]  # width and height in pixels of the input; only those of its mask
    classes: int
    is_plain: bool = True  # decoded as in YOLOv3, without YOLOv4's scale_x_y or new_coords


class Builder:
    """What a layer can reach: the outputs before it, and the next weights in the file.

    A subclass changes the arithmetic by overriding `product` and `stored`.
    """

    def __init__(self, images: Tensor, weights: Weights | None) -> None:
        self.images, self.weights = images, weights
        self.outputs: list[Tensor] = []
        self.heads: list[Head] = []
        self.convolutions: dict[int, Convolution] = {}
        """By the layer's number."""

    def product(self, source: Tensor, kernel: np.ndarray | None, multiply: Multiply) -> Tensor:
        """A layer's sums of products. The kernel's last axis is the filters."""
        return multiply(source, kernel)

    def stored(self, section: Section, result: Tensor, sources: Sequence[int]) -> Tensor:
        """A layer's output, as the layers after it will read it."""
        return result

    def sources(self, section: Section) -> tuple[int, ...]:
        """The numbers of the layers that this one reads. The picture is -1."""
        count, key = len(self.outputs), LAYERS[section.kind].sources_key
        named = tuple(number % count for number in section.integers(key)) if key else ()
        return named if section.kind == "route" else (count - 1, *named)

    @property
    def last(self) -> Tensor:
        return self.outputs[-1] if self.outputs else self.images

    def earlier(self, section: Section, key: str) -> list[Tensor]:
        """The outputs that a key lists: from the start, or if negative, back from this layer."""
        count = len(self.outputs)
        for number in (numbers := section.integers(key)):
            if not -count <= number < count:
                raise section.error(f"{key} names layer {number}, but only {count} layers come before this one.", key)
        return [self.outputs[number] for number in numbers]

    def take(self, section: Section, shape: Sequence[int]) -> np.ndarray | None:
        layer = f"layer {len(self.outputs)} (line {section.line})"
        return None if self.weights is None else self.weights.take(shape, layer)

    def vector(self, section: Section, name: str, size: int) -> Tensor:
        return _constant(name, self.take(section, [size]), [size])


def _constant(name: str, values: np.ndarray | None, shape: Sequence[int]) -> Tensor:
    if values is not None:
        return tf.constant(values.reshape(shape), tf.float32, name=name)
    empty = tf.make_tensor_proto([], tf.float32)
    empty.tensor_shape.CopyFrom(tf.TensorShape(shape).as_proto())
    return tf.raw_ops.Const(value=empty, dtype=tf.float32, name=name)


ACTIVATIONS: Mapping[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "leaky": lambda x: tf.nn.leaky_relu(x, 0.1),
    "relu": lambda x: tf.nn.relu(x),
    "logistic": lambda x: tf.sigmoid(x),
    "tanh": lambda x: tf.tanh(x),
    "swish": lambda x: x * tf.sigmoid(x),
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
}


def _activated(section: Section, source: Tensor, default: str) -> Tensor:
    return ACTIVATIONS[section.choice("activation", default, ACTIVATIONS)](source)


def _convolutional(builder: Builder, section: Section) -> Tensor:
    source, channels = builder.last, builder.last.shape[3]
    filters, groups = section.integer("filters"), section.integer("groups", 1)
    size, stride = section.integer("size", high=LARGEST_WINDOW), section.integer("stride", 1, high=LARGEST_WINDOW)
    padding = size // 2 if section.integer("pad", 0, low=0) else section.integer("padding", 0, 0, LARGEST_WINDOW)
    if channels % groups or filters % groups or MOST_GROUPS < groups < channels:
        raise section.error(
            f"groups is {groups}, but it must divide both the {channels} input channels and the {filters} filters, "
            f"and be at most {MOST_GROUPS} or one for each channel.",
            "groups",
        )
    _check_window(section, source, size, 2 * padding)

    bias = builder.vector(section, "bias", filters)
    normalised = section.integer("batch_normalize", 0, low=0)
    statistics = [builder.vector(section, name, filters) for name in ("scale", "mean", "variance") if normalised]
    kernel = builder.take(section, (filters, channels // groups, size, size))
    kernel = None if kernel is None else kernel.transpose(2, 3, 1, 0)

    height, width = source.shape[1:3]
    shape = Convolution(height, width, channels, filters, (size, size), stride, padding, groups)
    return _finished(section, _sums(builder, shape, kernel), bias, statistics)


def _connected(builder: Builder, section: Section) -> Tensor:
    """A convolution whose window is the whole input. Here the file has the statistics after the weights."""
    height, width, channels = builder.last.shape[1:]
    filters = section.integer("output")
    bias = builder.vector(section, "bias", filters)
    kernel = builder.take(section, (filters, channels, height, width))
    kernel = None if kernel is None else kernel.transpose(2, 3, 1, 0)
    normalised = section.integer("batch_normalize", 0, low=0)
    statistics = [builder.vector(section, name, filters) for name in ("scale", "mean", "variance") if normalised]
    shape = Convolution(height, width, channels, filters, (height, width))
    return _finished(section, _sums(builder, shape, kernel), bias, statistics)


def _sums(builder: Builder, shape: Convolution, kernel: np.ndarray | None) -> Tensor:
    builder.convolutions[len(builder.outputs)] = shape
    return builder.product(builder.last, kernel, functools.partial(_convolved, shape))


def _convolved(layer: Convolution, source: Tensor, kernel: np.ndarray | None) -> Tensor:
    channels, filters, groups, stride, padding = (
        layer.channels,
        layer.filters,
        layer.groups,
        layer.stride,
        layer.padding,
    )
    same = stride == 1 and layer.window == (2 * padding + 1,) * 2  # with a stride, SAME would pad unevenly
    if padding and not same:
        source = tf.pad(source, [[0, 0], [padding] * 2, [padding] * 2, [0, 0]])
    window = {"strides": [1, stride, stride, 1], "padding": "SAME" if same else "VALID"}
    if groups == channels > 1:
        weights = _constant("weights", kernel, (*layer.window, channels, filters // channels))
        result = tf.raw_ops.DepthwiseConv2dNative(input=source, filter=weights, **window)
    else:
        shape = (*layer.window, channels // groups, filters // groups)
        kernels = [None] * groups if kernel is None else np.split(kernel, groups, axis=3)
        sources = tf.split(source, groups, axis=3) if groups > 1 else [source]
        parts = [
            tf.raw_ops.Conv2D(input=part, filter=_constant("weights", values, shape), **window)
            for part, values in zip(sources, kernels, strict=True)
        ]
        result = _joined(parts)
    return result


def _finished(section: Section, result: Tensor, bias: Tensor, statistics: Sequence[Tensor]) -> Tensor:
    if not statistics:
        return _activated(section, tf.nn.bias_add(result, bias), "logistic")
    scale, mean, variance = statistics
    result = tf.raw_ops.FusedBatchNorm(
        x=result, scale=scale, offset=bias, mean=mean, variance=variance, epsilon=BATCH_NORM_EPSILON, is_training=False
    ).y
    return _activated(section, result, "logistic")


def _maxpool(builder: Builder, section: Section) -> Tensor:
    source, stride = builder.last, section.integer("stride", 1, high=LARGEST_WINDOW)
    size = section.integer("size", stride, high=LARGEST_WINDOW)
    padding = section.integer("padding", size - 1, 0, LARGEST_WINDOW)  # of both sides together
    _check_window(section, source, size, padding)
    before = padding // 2
    same = padding == size - 1 and all(max(size - 1 - (n - 1) % stride, 0) // 2 == before for n in source.shape[1:3])
    if not same:
        margin = [before, padding - before]
        source = tf.pad(source, [[0, 0], margin, margin, [0, 0]], constant_values=tf.float32.min)
    return tf.nn.max_pool2d(source, size, stride, "SAME" if same else "VALID")


def _check_window(section: Section, source: Tensor, size: int, padding: int) -> None:
    if size > min(source.shape[1:3]) + padding:
        raise section.error(f"size is {size}, but the input is only {_described(source)}.", "size")


def _shortcut(builder: Builder, section: Section) -> Tensor:
    result = builder.last
    for other in builder.earlier(section, "from"):
        result = result + (other if other.shape[1:] == result.shape[1:] else _fitted(section, other, result))
    return _activated(section, result, "linear")


def _fitted(section: Section, other: Tensor, result: Tensor) -> Tensor:
    """As in Darknet's own ResNets: every n-th pixel of a larger layer, and only the channels that both have."""
    _, height, width, channels = result.shape
    step = other.shape[1] // height
    if not step or other.shape[2] // width != step:
        raise section.error(
            f"it adds {_described(other)} to {_described(result)}; the first must be as high and as wide as the "
            "second, or larger by the same factor in both.",
            "from",
        )
    part = other[:, : height * step : step, : width * step : step, :channels]
    return tf.pad(part, [[0, 0], [0, 0], [0, 0], [0, channels - part.shape[3]]])


def _multiplied(builder: Builder, section: Section) -> Tensor:
    """Attention: an earlier layer times this one, which has a factor for each element or else for each channel."""
    other, *others = builder.earlier(section, "from")
    needed = tuple(other.shape[1:]) if section.kind == "sam" else (1, 1, other.shape[3])
    if others or tuple(builder.last.shape[1:]) != needed:
        raise section.error(
            f"from must name one layer. To multiply {_described(other)}, the layer before must be "
            f"{' x '.join(map(str, needed))}, and it is {_described(builder.last)}.",
            "from",
        )
    return _activated(section, other * builder.last, "linear")


def _reorg(builder: Builder, section: Section) -> Tensor:
    """YOLOv2's trade of pixels for channels. It is not `space_to_depth`: Darknet reads its input, which lies channels
    first, as if it were `stride` times as high and as wide. Published weights were trained with that order."""
    _, height, width, channels = builder.last.shape
    stride = section.integer("stride", 1, high=LARGEST_WINDOW)
    if height % stride or width % stride or channels % stride**2:
        raise section.error(
            f"its input is {_described(builder.last)}. The stride of {stride} must divide the height and the width, "
            "and its square the channels.",
            "stride",
        )
    misread = tf.reshape(
        tf.transpose(builder.last, (0, 3, 1, 2)), (-1, channels // stride**2 * height, stride, width, stride)
    )
    shape = (-1, channels * stride**2, height // stride, width // stride)
    return tf.transpose(tf.reshape(tf.transpose(misread, (0, 2, 4, 1, 3)), shape), (0, 2, 3, 1))


def _crop(builder: Builder, section: Section) -> Tensor:
    """The middle of the picture, moved from 0 to 1 to -1 to 1 unless it says noadjust."""
    _, height, width, _ = builder.last.shape
    rows, columns = section.integer("crop_height", high=height), section.integer("crop_width", high=width)
    top, left = (height - rows) // 2, (width - columns) // 2
    middle = builder.last[:, top : top + rows, left : left + columns]
    return middle if section.integer("noadjust", 0, low=0) else middle * 2 - 1


def _softmax(builder: Builder, section: Section) -> Tensor:
    """Over all of a picture's values together."""
    shape = builder.last.shape[1:]
    return tf.reshape(tf.nn.softmax(tf.reshape(builder.last, (-1, shape.num_elements()))), (-1, *shape))


def _route(builder: Builder, section: Section) -> Tensor:
    sources = builder.earlier(section, "layers")
    if len({tuple(source.shape[1:3]) for source in sources}) > 1:
        raise section.error(
            f"it joins {' and '.join(map(_described, sources[:4]))}, whose heights and widths must agree. "
            "Check these layer numbers, and that the height and width in [net] are multiples of 32.",
            "layers",
        )
    groups = section.integer("groups", 1, high=MOST_GROUPS)
    group = section.integer("group_id", 0, low=0, high=groups - 1)
    if any(source.shape[3] % groups for source in sources):
        raise section.error(f"groups is {groups}, which does not divide the channels of each layer.", "groups")
    return _joined([tf.split(source, groups, axis=3)[group] if groups > 1 else source for source in sources])


def _upsample(builder: Builder, section: Section) -> Tensor:
    stride = section.integer("stride", 2, high=LARGEST_WINDOW)
    return tf.raw_ops.ResizeNearestNeighbor(images=builder.last, size=[stride * n for n in builder.last.shape[1:3]])


def _avgpool(builder: Builder, section: Section) -> Tensor:
    return tf.reduce_mean(builder.last, axis=(1, 2), keepdims=True)


def _unchanged(builder: Builder, section: Section) -> Tensor:
    """For a layer that acts only in training."""
    return builder.last


def _yolo(builder: Builder, section: Section) -> Tensor:
    sides, classes = section.numbers("anchors"), section.integer("classes", 20)
    count = section.integer("num", max(len(sides) // 2, 1))
    if len(sides) != 2 * count or min(sides) <= 0:
        raise section.error(f"anchors must be {count} pairs of a width and a height above 0.", "anchors")
    mask = section.integers("mask") if "mask" in section.values else list(range(count))
    if not all(0 <= number < count for number in mask):
        raise section.error(f"mask must choose among the anchors 0 to {count - 1}.", "mask")
    rows, columns = _grid(builder, section, len(mask), classes)
    with tf.name_scope(""):
        result = tf.identity(builder.last, f"head_{len(builder.heads)}")
    anchors = tuple((sides[2 * number], sides[2 * number + 1]) for number in mask)
    scale = section.numbers("scale_x_y") if "scale_x_y" in section.values else [1]
    is_plain = scale == [1] and not section.integer("new_coords", 0, low=0)
    builder.heads.append(Head(result.op.name, rows, columns, anchors, classes, is_plain))
    return result


def _region(builder: Builder, section: Section) -> Tensor:
    """YOLOv2's last layer. Each anchor has a centre in its cell, the logarithms of its size, and probabilities."""
    anchors, classes = section.integer("num", 1), section.integer("classes", 20)
    rows, columns = _grid(builder, section, anchors, classes)
    by_anchor = tf.reshape(builder.last, (-1, rows * columns * anchors, 5 + classes))
    centre, size, presence, scores = tf.split(by_anchor, [2, 2, 1, classes], axis=2)
    chances = tf.nn.softmax(scores) if section.integer("softmax", 0, low=0) else tf.sigmoid(scores)
    activated = tf.concat([tf.sigmoid(centre), size, tf.sigmoid(presence), chances], axis=2)
    return tf.reshape(activated, (-1, *builder.last.shape[1:]))


def _grid(builder: Builder, section: Section, anchors: int, classes: int) -> tuple[int, int]:
    """The rows and columns of a detector's cells."""
    _, rows, columns, channels = builder.last.shape
    if channels != anchors * (5 + classes):
        raise section.error(
            f"{anchors} anchors and {classes} classes need filters={anchors * (5 + classes)} in the layer before, "
            f"which has {channels}."
        )
    return rows, columns


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return tf.concat(parts, 3) if len(parts) > 1 else parts[0]


def _described(tensor: Tensor) -> str:
    return " x ".join(map(str, tensor.shape[1:]))


@dataclass(frozen=True)
class Layer:
    build: Callable[[Builder, Section], Tensor]
    fixed: Mapping[str, float | None] = field(default_factory=dict)
    """Keys that would change the result, each with the one value that is supported, or None if it must be absent.

    Any other key that `build` does not read is taken to concern training only.
    """
    sources_key: str = ""
    """The key that names earlier layers to read."""


_ONE_STRIDE: dict[str, float | None] = {"stride_x": None, "stride_y": None, "antialiasing": 0}
_PLAIN_WEIGHTS = dict.fromkeys(("binary", "xnor", "flipped", "dontload", "dontloadscales", "cbn", "coordconv"), 0)

LAYERS: Mapping[str, Layer] = {
    "convolutional": Layer(_convolutional, {"dilation": 1, "share_index": None, **_ONE_STRIDE, **_PLAIN_WEIGHTS}),
    "maxpool": Layer(_maxpool, {"maxpool_depth": 0, **_ONE_STRIDE}),
    "avgpool": Layer(_avgpool),
    "shortcut": Layer(_shortcut, {"alpha": 1, "beta": 1, "weights_type": None}, "from"),
    "sam": Layer(_multiplied, {}, "from"),
    "scale_channels": Layer(_multiplied, {"scale_wh": 0}, "from"),
    "route": Layer(_route, {}, "layers"),
    "reorg": Layer(_reorg, {"reverse": 0, "flatten": 0, "extra": 0}),
    "upsample": Layer(_upsample, {"scale": 1}),
    "dropout": Layer(_unchanged),
    "cost": Layer(_unchanged),
    "connected": Layer(_connected, _PLAIN_WEIGHTS),
    "crop": Layer(_crop),
    "softmax": Layer(_softmax, {"groups": 1, "temperature": 1, "spatial": 0, "tree": None}),
    "yolo": Layer(_yolo),
    "region": Layer(_region, {"coords": 4, "background": 0, "tree": None}),
}
