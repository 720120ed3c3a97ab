"""A cfg and its weights, put together as a frozen graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from labkit.graph.tf import GraphDef, tf
from labkit.models.darknet.cfg import Section, read_cfg
from labkit.models.darknet.facts import LayerFacts, parameters_of
from labkit.models.darknet.layers import LAYERS, Builder, Head, Tensor
from labkit.models.darknet.weights import Weights

INPUT = "images"
LONGEST_SIDE = 4096
MOST_ELEMENTS = 2**28  # in one layer's output for one picture


@dataclass(frozen=True, eq=False)
class Network:
    graph: GraphDef
    """Its placeholder `INPUT` takes float32 pictures, channels last, from 0 to 1."""
    input_shape: tuple[int, int, int]
    """Height, width, channels."""
    heads: tuple[Head, ...]
    """One for each ``[yolo]`` section, in the cfg's order."""
    output: str
    """The last layer's node."""
    layers: tuple[LayerFacts, ...] = ()


def read(cfg: str | Path, weights: str | Path | None, batch: int | None = None) -> Network:
    """Without weights, each is a Const that has a shape and no content, which is enough for pricing."""
    return build(read_cfg(cfg), None if weights is None else Weights.read(weights), batch)


def build(
    sections: Sequence[Section],
    weights: Weights | None,
    batch: int | None = None,
    arithmetic: Callable[[Tensor, Weights | None], Builder] = Builder,
) -> Network:
    facts = []
    net, *layers = sections
    height, width = (net.integer(side, high=LONGEST_SIDE) for side in ("height", "width"))
    shape = (height, width, net.integer("channels", 3))
    with tf.Graph().as_default() as graph:
        builder = arithmetic(tf.compat.v1.placeholder(tf.float32, (batch, *shape), name=INPUT), weights)
        for index, section in enumerate(layers):
            if section.kind not in LAYERS:
                raise section.error(f"labkit has no such layer. It has {', '.join(LAYERS)}.")
            layer = LAYERS[section.kind]
            for key, plain in layer.fixed.items():
                if key in section.values and (plain is None or section.numbers(key) != [plain]):
                    raise section.error(f"labkit cannot compute this layer with this {key}.", key)
            with tf.name_scope(f"layer_{index}"):
                result = layer.build(builder, section)
                sources = builder.sources(section)
                is_alias = result.op.type == "Identity" or any(
                    result is each for each in (builder.last, *builder.outputs)
                )
                result = builder.stored(section, result, sources)
            if math.prod(result.shape[1:]) > MOST_ELEMENTS:
                raise section.error(f"its output has more than {MOST_ELEMENTS:,} elements.")
            builder.outputs.append(result)
            convolution = builder.convolutions.get(index)
            parameters = parameters_of(section, convolution)
            facts.append(
                LayerFacts(index, section.kind, tuple(result.shape[1:]), sources, is_alias, parameters, convolution)
            )
    if weights is not None:
        weights.finish(net.source)
    return Network(graph.as_graph_def(), shape, tuple(builder.heads), builder.last.op.name, tuple(facts))
