"""Launching a custom node's kernels on the cores that its session has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from labkit.graph.custom import node_attributes
from labkit.graph.errors import SessionError, quoted
from labkit.graph.options import SessionOptions
from labkit.graph.tf import NodeDef
from labkit.runtime import devices

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator, OperatorRun


def launch_node(
    node: NodeDef, operator: Operator, arrays: Sequence[np.ndarray], options: SessionOptions
) -> OperatorRun:
    table, cores = options.share()
    with devices.device(table):
        run = operator.run(list(arrays), node_attributes(node, operator))
    for launch in run.launches:
        # The smallest device table is one cluster, so the engine cannot enforce a single core.
        if cores == 1 and launch.counters["cores"] > 1:
            raise SessionError(
                f"Node {quoted(node.name)} launches {launch.kernel}[{launch.configuration}], but the session gives it "
                "one core. Launch one BLOCK task, or raise core_num."
            )
    return run
