"""What becomes of a lab's workbench when the student's kernel is for the GPU."""

from __future__ import annotations

import functools

from labkit import graph as graphs
from labkit.errors import LabkitError
from labkit.tasks.common.workbench import GraphDef, Model, Workbench


class GpuWorkbench(Workbench):
    """The model stays in float, and only the student's kernel has a simulated time."""

    def score_only(self, count: int) -> None:
        """Keep the first samples. The GPU is simulated warp by warp, which takes far longer than the MLU's vectors."""
        self.samples = self.samples[:count]
        self.content_hash = graphs.content_key(self.content_hash, f"the first {count} on the GPU")
        self.textbook_accuracy = None

    @functools.cached_property
    def reference(self) -> Model:
        return self.stock

    def pricing_graph(self) -> GraphDef:
        raise LabkitError(
            "Stock nodes have a simulated time on the MLU only. On the GPU, time your launcher by itself."
        )
