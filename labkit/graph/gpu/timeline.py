"""What one run of a graph did, and for how long."""

from __future__ import annotations

from dataclasses import dataclass

from labkit.graph.pricing import Latency, NodeCost
from labkit.runtime.launch import Launch, duration


@dataclass(frozen=True)
class Step(NodeCost):
    """Its placement is "gpu", "host" or "pcie". A host step's note says why it is there."""

    launches: tuple[Launch, ...] = ()


@dataclass(frozen=True, repr=False)
class Timeline(Latency):
    """From feeds on the host to results back on it. Nodes that do no work have no step."""

    nodes: tuple[Step, ...]

    @property
    def launches(self) -> tuple[Launch, ...]:
        return tuple(launch for step in self.nodes for launch in step.launches)

    @property
    def kernel_seconds(self) -> float:
        """Without the copies and the host's work."""
        return sum(launch.seconds for launch in self.launches)

    def __repr__(self) -> str:
        kernels = f"{duration(self.kernel_seconds)} of it in {len(self.launches)} launch(es)"
        return f"{duration(self.seconds)} simulated on the {self.device} GPU, {kernels}"
