"""EAST's layers, written once for every use: the built-in graph, the pricing graph and training.

A residual network halves the picture five times. A U-shaped branch then merges four of its stages back up to a
quarter of the picture's size, where each cell says whether it lies in a word and how far off the word's edges are.
Layers have the names that they have in the published graph.
"""

from dataclasses import dataclass
from typing import Protocol, TypeVar

IMAGE_SHAPE = (672, 1280, 3)  # height, width, RGB
MEANS = (123.68, 116.78, 103.94)
CELL = 4  # pixels along the side of one output cell
LONGEST_DISTANCE = 512.0  # pixels from a cell to a word's edge when the sigmoid gives 1
BATCH_NORM_EPSILON = 1.001e-5

Tensor = TypeVar("Tensor")


@dataclass(frozen=True)
class Widths:
    """Everything that differs between one size of EAST and another."""

    stem: int  # channels of the first convolution
    bottlenecks: tuple[int, ...]  # channels inside the units of each of the four blocks
    units: tuple[int, ...]  # residual units in each block
    expansion: int  # a unit's output channels over its bottleneck's
    merges: tuple[int, ...]  # channels at 1/16, 1/8 and 1/4 scale on the way back up


RESNET_50 = Widths(stem=64, bottlenecks=(64, 128, 256, 512), units=(3, 4, 6, 3), expansion=4, merges=(128, 64, 32))
SMALL = Widths(stem=16, bottlenecks=(16, 32, 48, 64), units=(2, 2, 2, 2), expansion=2, merges=(48, 32, 16))


class Layers(Protocol[Tensor]):
    """The operations that EAST is made of, in whichever framework is building it."""

    def channels(self, source: Tensor) -> int: ...

    def convolve(self, name: str, source: Tensor, channels: int, size: int, stride: int = 1) -> Tensor:
        """Convolution, padded equally on all sides, then batch normalisation."""

    def relu(self, name: str, source: Tensor) -> Tensor: ...

    def add(self, name: str, left: Tensor, right: Tensor) -> Tensor: ...

    def pool(self, name: str, source: Tensor, size: int) -> Tensor:
        """Maximum at stride 2, padded at the right and bottom only."""

    def enlarge(self, name: str, source: Tensor) -> Tensor:
        """Bilinear doubling that keeps each old value at an even position."""

    def concatenate(self, name: str, left: Tensor, right: Tensor) -> Tensor: ...

    def head(self, name: str, source: Tensor, channels: int) -> Tensor:
        """A 1 x 1 convolution with a bias, then a sigmoid."""


def east(layers: Layers[Tensor], image: Tensor, widths: Widths) -> tuple[Tensor, Tensor, Tensor]:
    """From an image with its means removed to score, distances and angle, each still between 0 and 1."""
    features = _merge(layers, _backbone(layers, image, widths), widths)
    return (
        layers.head("feature_fusion/Conv_7", features, 1),
        layers.head("feature_fusion/Conv_8", features, 4),
        layers.head("feature_fusion/Conv_9", features, 1),
    )


def _backbone(layers: Layers[Tensor], image: Tensor, widths: Widths) -> list[Tensor]:
    """Features at 1/32, 1/16, 1/8 and 1/4 scale."""
    stem = _activated(layers, "resnet_v1_50/conv1", image, widths.stem, 7, stride=2)
    stages = [layers.pool("resnet_v1_50/pool1/MaxPool", stem, 3)]
    for block, (bottleneck, units) in enumerate(zip(widths.bottlenecks, widths.units, strict=True), start=1):
        features = stages[-1]
        for unit in range(1, units + 1):
            name = f"resnet_v1_50/block{block}/unit_{unit}/bottleneck_v1"
            stride = 2 if unit == units and block < 4 else 1
            features = _residual_unit(layers, name, features, bottleneck, bottleneck * widths.expansion, stride)
        stages.append(features)
    return [stages[4], stages[2], stages[1], stages[0]]


def _residual_unit(
    layers: Layers[Tensor], name: str, source: Tensor, bottleneck: int, channels: int, stride: int
) -> Tensor:
    shortcut = source
    if layers.channels(source) != channels:
        shortcut = layers.convolve(f"{name}/shortcut", source, channels, 1, stride)
    elif stride == 2:
        shortcut = layers.pool(f"{name}/shortcut/MaxPool", source, 1)
    residual = _activated(layers, f"{name}/conv1", source, bottleneck, 1)
    residual = _activated(layers, f"{name}/conv2", residual, bottleneck, 3, stride)
    residual = layers.convolve(f"{name}/conv3", residual, channels, 1)
    return layers.relu(f"{name}/Relu", layers.add(f"{name}/add", shortcut, residual))


def _merge(layers: Layers[Tensor], stages: list[Tensor], widths: Widths) -> Tensor:
    features, *finer_stages = stages
    for step, (finer, channels) in enumerate(zip(finer_stages, widths.merges, strict=True)):
        enlarged = layers.enlarge(_numbered("ResizeBilinear", step), features)
        features = layers.concatenate(_numbered("concat", step), enlarged, finer)
        features = _activated(layers, _numbered("Conv", 2 * step), features, channels, 1)
        features = _activated(layers, _numbered("Conv", 2 * step + 1), features, channels, 3)
    return _activated(layers, _numbered("Conv", 6), features, widths.merges[-1], 3)


def _activated(layers: Layers[Tensor], name: str, source: Tensor, channels: int, size: int, stride: int = 1) -> Tensor:
    return layers.relu(f"{name}/Relu", layers.convolve(name, source, channels, size, stride))


def _numbered(kind: str, index: int) -> str:
    return f"feature_fusion/{kind}_{index}" if index else f"feature_fusion/{kind}"
