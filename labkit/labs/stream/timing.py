"""How long each module takes, in simulated time. The card's part is priced by `labkit.graph`; the host's is assumed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from labkit import graph as graphs
from labkit.graph.tf import GraphDef
from labkit.models import darknet
from labkit.models.yolo.graphs import OUTPUT
from labkit.labs.stream.config import Config, Infer
from labkit.labs.stream.schedule import Station
from labkit.labs.stream.threads import StreamError

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator

NANOSECONDS_A_PIXEL = {"source": 1.0, "preprocess": 8.0, "postprocess": 0.0, "draw": 4.0, "sink": 1.5}
SECONDS_A_FRAME = 2e-4
"""Both assumed. A host module takes the sum, for the pixels of the source's frame."""


def session_options(saved: graphs.SessionOptions, infer: Infer) -> graphs.SessionOptions:
    keys = ("core_num", "data_parallelism", "model_parallelism")
    options = dataclasses.replace(saved, **{key: getattr(infer, key) for key in keys if getattr(infer, key)})
    if infer.batch % options.data_parallelism:
        raise StreamError(
            f"batch is {infer.batch}, but it must be a multiple of data_parallelism, which is "
            f"{options.data_parallelism}: each copy of the model takes an equal part."
        )
    return options


def stock_seconds(
    graph: GraphDef,
    shape: Sequence[int],
    batch: int,
    options: graphs.SessionOptions,
    operators: Iterable[Operator] = (),
    quantisation: graphs.QuantisationConfig | None = None,
) -> float:
    """One batch, without the custom nodes. Layers up to the heads take it whole, and the rest a frame at a time."""
    skeleton, operators, copies = graphs.without_weights(graph), list(operators), options.data_parallelism
    heads = [node.name for node in skeleton.node if node.name.startswith("head_") and node.name[5:].isdigit()]
    for node in skeleton.node:
        if node.name == darknet.INPUT:
            node.attr["shape"].shape.dim[0].size = -1

    def steps(frames: int, outputs: Sequence[str]) -> Sequence[graphs.NodeCost]:
        return graphs.price(
            skeleton,
            {darknet.INPUT: (frames, *shape)},
            operators,
            options,
            outputs=outputs,
            quantisation=quantisation,
            operator_seconds={operator.name: 0.0 for operator in operators},
        ).nodes

    layers = (
        [step for step in steps(batch, heads) if step.op != "CopyToHost" or step.name not in heads] if heads else []
    )
    priced = {(step.name, step.op) for step in layers}
    rest = [step for step in steps(copies, [OUTPUT]) if (step.name, step.op) not in priced]
    return sum(step.seconds for step in layers) + batch // copies * sum(step.seconds for step in rest)


def stations(config: Config, pixels: Sequence[int], infer_seconds: Sequence[float]) -> list[Station]:
    """From the size of each frame, and the card's time for each batch."""
    found = []
    for name in ("source", "preprocess", "infer", "postprocess", "draw", "sink"):
        module = getattr(config, name)
        if module.milliseconds:
            seconds = [module.milliseconds / 1e3]
        elif name == "infer":
            seconds = list(infer_seconds)
        else:
            seconds = [SECONDS_A_FRAME + count * NANOSECONDS_A_PIXEL[name] * 1e-9 for count in pixels]
        found.append(Station(name, seconds, *(getattr(module, key, 1) for key in ("queue", "workers", "batch"))))
    return found
