"""Ops that give a tensor another name or shape, or only ask for its shape. They move no data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from labkit.graph.gpu.values import Value
from labkit.graph.nodes import attribute_of, element_type
from labkit.graph.tf import NodeDef

_ALIASES = {"Identity", "IdentityN", "StopGradient", "PreventGradient", "PlaceholderWithDefault", "NoOp"}
_FROM_THE_SHAPE = {
    "Shape": lambda array: array.shape,
    "ShapeN": lambda array: array.shape,
    "Size": lambda array: array.size,
    "Rank": lambda array: array.ndim,
    "ZerosLike": lambda array: np.zeros(array.shape),
    "OnesLike": lambda array: np.ones(array.shape),
}


def reads_only_shapes(node: NodeDef) -> bool:
    return node.op in _FROM_THE_SHAPE


def from_shapes(node: NodeDef, inputs: Sequence[Value]) -> list[np.ndarray]:
    dtype = element_type(node, "T" if node.op.endswith("Like") else "out_type") or np.int32
    return [np.array(_FROM_THE_SHAPE[node.op](value.either), dtype) for value in inputs]


def renamed(node: NodeDef, inputs: Sequence[Value]) -> list[Value] | None:
    """None for any other op. None too if the shapes do not fit, so that TensorFlow can say what is wrong."""
    if node.op in _ALIASES:
        return list(inputs)
    if node.op not in ("Reshape", "ExpandDims", "Squeeze") or any(value.host is None for value in inputs[1:]):
        return None
    blank = np.broadcast_to(0, inputs[0].either.shape)
    try:
        if node.op == "Squeeze":
            shape = np.squeeze(blank, tuple(attribute_of(node, "squeeze_dims", [])) or None).shape
        elif node.op == "ExpandDims":
            shape = np.expand_dims(blank, inputs[1].either.ravel().tolist()).shape
        else:
            shape = inputs[1].either.ravel().tolist()
        return [inputs[0].reshaped(shape)]
    except ValueError:
        return None
