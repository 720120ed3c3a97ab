"""LeNet-5 as TensorFlow graphs. TensorFlow's own differentiation and optimiser make the one that trains."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from labkit.errors import LabkitError
from labkit.graph.tf import GraphDef, tf
from labkit.models.lenet.network import (
    CLASSES,
    CONVOLUTIONS,
    DENSE_LAYERS,
    MARGINS,
    SHAPES,
    SIDE,
    Weights,
    as_batch,
    checked_weights,
)

GRADIENTS = tuple(f"gradient/{name}" for name in SHAPES)
WEIGHTS = tuple(f"value/{name}" for name in SHAPES)
"""Like `GRADIENTS`, tensors of the training graph, in the order of `SHAPES`."""
RATE = 0.03


def logits(images: Any, weights: Mapping[str, Any]) -> Any:
    """The layers, on TensorFlow's tensors."""
    x = tf.pad(images, MARGINS, name="pad")
    for layer in CONVOLUTIONS:
        x = tf.nn.conv2d(x, weights[f"{layer}/weights"], 1, "VALID", name=f"{layer}/product")
        x = tf.nn.relu(tf.nn.bias_add(x, weights[f"{layer}/bias"], name=f"{layer}/sum"), name=f"{layer}/relu")
        x = tf.nn.max_pool2d(x, 2, 2, "VALID", name=f"{layer}/pool")
    x = tf.reshape(x, (-1, DENSE_LAYERS["dense1"][0]), name="flatten")
    for number, layer in enumerate(DENSE_LAYERS, start=1):
        x = tf.matmul(x, weights[f"{layer}/weights"], name=f"{layer}/product")
        x = tf.nn.bias_add(x, weights[f"{layer}/bias"], name=f"{layer}/sum")
        x = tf.nn.relu(x, name=f"{layer}/relu") if number < len(DENSE_LAYERS) else x
    return tf.identity(x, name="logits")


def inference_graph(weights: Weights) -> GraphDef:
    """Frozen. Feed "images", and fetch "probabilities" or "logits"."""
    with tf.Graph().as_default() as graph:
        constants = {name: tf.constant(value, name=name) for name, value in checked_weights(weights).items()}
        tf.nn.softmax(logits(_images(), constants), name="probabilities")
    return graph.as_graph_def()


def training_graph(weights: Weights) -> GraphDef:
    """Fetch "initialise" once. Then feed "images", "labels" and "rate": "train" takes a step, and gives "loss"."""
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        variables = {name: tf.Variable(value, name=name) for name, value in checked_weights(weights).items()}
        scores = logits(_images(), variables)
        tf.nn.softmax(scores, name="probabilities")
        labels = v1.placeholder(tf.int32, (None,), "labels")
        losses, _ = tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=scores, labels=labels, name="losses")
        loss = tf.reduce_mean(losses, 0, name="loss")
        optimiser = v1.train.GradientDescentOptimizer(v1.placeholder(tf.float32, (), "rate"))
        pairs = optimiser.compute_gradients(loss, list(variables.values()), gate_gradients=optimiser.GATE_GRAPH)
        for (gradient, variable), gradient_name, value_name in zip(pairs, GRADIENTS, WEIGHTS, strict=True):
            tf.identity(gradient, name=gradient_name)
            tf.identity(variable, name=value_name)
        with tf.control_dependencies([optimiser.apply_gradients(pairs, name="step")]):
            tf.identity(loss, name="train")
        with tf.control_dependencies([v1.global_variables_initializer()]):
            tf.constant(True, name="initialise")
    return graph.as_graph_def()


def feeds(images: npt.ArrayLike, labels: npt.ArrayLike | None = None, rate: float = RATE) -> dict[str, np.ndarray]:
    """For the inference graph, or with labels for the training graph."""
    batch = as_batch(images)
    if labels is None:
        return {"images": batch}
    classes = np.atleast_1d(labels)
    if classes.shape != batch.shape[:1] or not np.isin(classes, range(CLASSES)).all():
        raise LabkitError(f"Each of the {len(batch):,} images needs one label, a whole number from 0 to 9.")
    return {"images": batch, "labels": classes.astype(np.int32), "rate": np.array(rate, np.float32)}


def _images() -> Any:
    return tf.compat.v1.placeholder(tf.float32, (None, SIDE, SIDE, 1), "images")
