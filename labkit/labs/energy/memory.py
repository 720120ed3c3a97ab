"""Where each layer's output lies in one arena, when a buffer is reused once its last reader has run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from labkit.errors import LabkitError
from labkit.models.darknet import Network, Outline


@dataclass(frozen=True)
class Buffer:
    name: str
    size: int
    """In bytes."""
    first: int
    last: int
    """It is alive from the layer that writes it to the last that reads it, both included."""
    offset: int = 0

    def meets(self, other: Buffer) -> bool:
        """Whether the two are ever alive together."""
        return self.first <= other.last and other.first <= self.last

    def collides(self, other: Buffer) -> bool:
        return self.meets(other) and self.offset < other.offset + other.size and other.offset < self.offset + self.size


@dataclass(frozen=True, repr=False)
class Plan:
    """All figures are bytes of activations, for one picture."""

    buffers: tuple[Buffer, ...]

    @property
    def peak(self) -> int:
        return max(buffer.offset + buffer.size for buffer in self.buffers)

    @property
    def keeping_everything(self) -> int:
        return sum(buffer.size for buffer in self.buffers)

    @property
    def floor(self) -> int:
        """The most that is alive at once. No plan can need less."""
        births = {buffer.first for buffer in self.buffers}
        return max(sum(each.size for each in self.buffers if each.first <= layer <= each.last) for layer in births)

    def __repr__(self) -> str:
        return f"a peak of {self.peak:,} bytes, against {self.keeping_everything:,} if everything is kept"


def lifetimes(network: Network | Outline, element_bytes: int) -> list[Buffer]:
    """A buffer for the picture and for each layer that makes new values. The results live to the end."""
    buffers = {-1: Buffer("picture", math.prod(network.input_shape) * element_bytes, 0, 0)}
    holder, end = {-1: -1}, len(network.layers) - 1
    for layer in network.layers:
        number = layer.number
        holder[number] = holder[layer.sources[0]] if layer.is_alias else number
        if not layer.is_alias:
            buffers[number] = Buffer(f"{number} {layer.kind}", math.prod(layer.shape) * element_bytes, number, number)
        for source in (holder[each] for each in layer.sources):
            last = end if layer.kind == "yolo" else max(number, buffers[source].last)
            buffers[source] = replace(buffers[source], last=last)
    return list(buffers.values())


def _placed(buffers: Sequence[Buffer]) -> Plan:
    """Each in turn goes in the lowest gap that is free for all its life."""
    placed: list[Buffer] = []
    for buffer in buffers:
        offset = 0
        for other in sorted(filter(buffer.meets, placed), key=lambda other: other.offset):
            if offset + buffer.size <= other.offset:
                break
            offset = max(offset, other.offset + other.size)
        placed.append(replace(buffer, offset=offset))
    return Plan(tuple(sorted(placed, key=lambda buffer: buffer.first)))


def plan_memory(network: Network | Outline, element_bytes: int = 4) -> Plan:
    """The better of two greedy plans: largest buffer first, and in the order of the layers."""
    if element_bytes not in (1, 2, 4, 8):
        raise LabkitError(f"element_bytes is {element_bytes!r}, but it must be 1, 2, 4 or 8.")
    buffers = lifetimes(network, element_bytes)
    return min(_placed(sorted(buffers, key=lambda buffer: -buffer.size)), _placed(buffers), key=lambda plan: plan.peak)
