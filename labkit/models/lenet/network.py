"""LeNet-5's layers and weights, and inference straight on the stock kernels, with no TensorFlow.

As is usual now, it has ReLU and max pooling where the paper of 1998 has tanh and averages.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from labkit.errors import LabkitError
from labkit.graph import stock
from labkit.graph.stock import classifying, convolution, elementwise, matrices, moving, pooling
from labkit.runtime.launch import Launch
from labkit.simt.runtime import place

SIDE = 28
CLASSES = 10
MARGINS = ((0, 0), (2, 2), (2, 2), (0, 0))
"""The network's first layer sees 32 x 32 pixels."""
CONVOLUTIONS = {"conv1": (5, 5, 1, 6), "conv2": (5, 5, 6, 16)}
DENSE_LAYERS = {"dense1": (400, 120), "dense2": (120, 84), "dense3": (84, CLASSES)}
SHAPES = {
    f"{layer}/{part}": shape
    for layer, whole in (CONVOLUTIONS | DENSE_LAYERS).items()
    for part, shape in (("weights", whole), ("bias", whole[-1:]))
}

Weights = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Inference:
    probabilities: np.ndarray
    """Images x 10."""
    launches: tuple[Launch, ...]


def initial_weights(seed: int = 0) -> dict[str, np.ndarray]:
    """Random, with He's scale, which keeps the size of a signal through ReLU layers. Biases are 0."""
    generator = np.random.default_rng(seed)
    weights = {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}
    for layer, shape in (CONVOLUTIONS | DENSE_LAYERS).items():
        weights[f"{layer}/weights"][...] = generator.normal(0, math.sqrt(2 / math.prod(shape[:-1])), shape)
    return weights


def checked_weights(weights: Weights) -> dict[str, np.ndarray]:
    for name, shape in SHAPES.items():
        if name not in weights or np.shape(weights[name]) != shape:
            raise LabkitError(f"LeNet-5's weights need an array {name!r} of shape {shape}.")
    return {name: np.ascontiguousarray(weights[name], np.float32) for name in SHAPES}


def as_batch(images: npt.ArrayLike) -> np.ndarray:
    """One image or several as float32, n x 28 x 28 x 1. Integers run from 0 to 255, and floats from 0 to 1."""
    array = np.asarray(images)
    batch = array[..., 0] if array.shape[-3:] == (SIDE, SIDE, 1) else array
    if batch.shape[-2:] != (SIDE, SIDE) or batch.ndim > 3 or not batch.size or batch.dtype.kind not in "iuf":
        raise LabkitError(f"LeNet-5 takes one or more grey images of 28 x 28, not {array.dtype} {array.shape}.")
    white = 1 if batch.dtype.kind == "f" else 255
    if not 0 <= batch.min() <= batch.max() <= white:
        raise LabkitError(
            f"Pixels of {batch.dtype} must be from 0 to {white}, but these run from {batch.min()} to {batch.max()}."
        )
    return np.ascontiguousarray(batch.reshape(-1, SIDE, SIDE, 1), np.float32) / np.float32(white)


def infer(weights: Weights, images: npt.ArrayLike, *, detailed: bool = False) -> Inference:
    """The same launches that the graph makes. `detailed` keeps what the views of single warps need."""
    placed = {name: place(array) for name, array in checked_weights(weights).items()}
    with stock.recording(detailed=detailed) as launches:
        x = moving.pad(place(as_batch(images)), MARGINS)
        for layer in CONVOLUTIONS:
            x = elementwise.add_bias(convolution.convolve(x, placed[f"{layer}/weights"]), placed[f"{layer}/bias"])
            x = pooling.pool(pooling.max_pool, elementwise.apply(elementwise.relu, x))
        x = x.reshape(len(x), -1)
        for number, layer in enumerate(DENSE_LAYERS):
            x = elementwise.apply(elementwise.relu, x) if number else x
            x = elementwise.add_bias(matrices.matmul(x, placed[f"{layer}/weights"]), placed[f"{layer}/bias"])
        result = classifying.probabilities(x)
    return Inference(result.copy_to_host(), tuple(launches))
