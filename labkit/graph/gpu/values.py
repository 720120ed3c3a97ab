"""A tensor that may be on the host, on the GPU or on both, and a node's view of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.graph.nodes import attribute_of
from labkit.graph.stock.launching import need
from labkit.graph.tf import NodeDef
from labkit.simt.runtime import DeviceNDArray, place


@dataclass(eq=False)
class Value:
    """It gains a copy when the other side needs one, and its elements never change."""

    name: str
    host: np.ndarray | None = None
    card: DeviceNDArray | None = None
    is_constant: bool = False
    """It follows from constants and shapes, so it is in place before the run starts, at no cost."""

    @property
    def either(self) -> Any:
        return self.card if self.host is None else self.host

    def reshaped(self, shape: Sequence[int]) -> Value:
        """The same memory. Raises ValueError if the sizes do not agree."""
        shape = np.broadcast_to(0, self.either.shape).reshape(shape).shape
        host = None if self.host is None else self.host.reshape(shape)
        return Value(self.name, host, None if self.card is None else self.card.reshape(shape), self.is_constant)


class Call:
    """One node that is about to run, as its rule sees it."""

    def __init__(self, node: NodeDef, inputs: Sequence[Value]) -> None:
        self.node = node
        self.inputs = inputs
        self.uploads: dict[Value, DeviceNDArray] = {}
        """They count only if the rule goes through."""

    def array(self, index: int) -> DeviceNDArray:
        """An input, on the GPU."""
        value = self.inputs[index]
        if value.card is not None:
            return value.card
        if value not in self.uploads:
            need(value.either.dtype.kind in "iuf", f"The GPU has no kernels for {value.either.dtype}.")
            self.uploads[value] = place(np.asarray(value.host, order="C"))
        return self.uploads[value]

    def arrays(self) -> list[DeviceNDArray]:
        return [self.array(index) for index in range(len(self.inputs))]

    def numbers(self, index: int) -> Any:
        """An input that the host needs to set the launch up, such as a shape, as Python's numbers."""
        host = self.inputs[index].host
        need(host is not None, "A size or an axis was computed on the GPU.")
        return np.asarray(host).tolist()

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute_of(self.node, name, default)
