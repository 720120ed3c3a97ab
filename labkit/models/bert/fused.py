"""BERT with each encoder layer as one node, whose kernel is in layer_kernel.py."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labkit.errors import LabkitError
from labkit.graph.layers import operand_formats
from labkit.graph.nodes import blank_constant, by_name, graph_of, in_order, make_constant, make_node
from labkit.graph.rounding import FixedPoint
from labkit.graph.tf import GraphDef
from labkit.models.bert.checkpoint import Architecture, Weights
from labkit.models.bert.network import LOGITS, MASK, layer_boundaries

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator

BITS = 16
Formats = Mapping[str, Sequence[FixedPoint]]


@functools.cache
def operator() -> Operator:
    from labkit.loading import load
    from labkit.runtime.operator import Operator  # These bring in the engine, which the stock model does without.

    return Operator.declare(load(Path(__file__).with_name("layer_kernel.py")).OPERATOR)


def fuse(graph: GraphDef, architecture: Architecture, weights: Weights | None) -> GraphDef:
    """`graph` must be quantised, for the ranges of its activations. Without weights, the result is only to price."""
    width, inner = architecture.hidden_size, architecture.intermediate_size
    if width % 64 or width > 768 or inner % width or architecture.head_size not in (32, 64):
        raise LabkitError(
            "The fused layer needs a hidden_size that is a multiple of 64 up to 768 and divides intermediate_size, "
            "and heads of 32 or 64."
        )
    nodes = by_name(graph)
    formats, boundaries = operand_formats(nodes), layer_boundaries(architecture)
    blocks = 4 + 2 * inner // width
    layouts: dict[str, tuple[tuple[int, ...], np.dtype]] = {
        "weights": ((blocks, width, width), np.dtype(np.int16)),
        "vectors": ((blocks + 4, width), np.dtype(np.float16)),
        "positions": ((2 * blocks + 3,), np.dtype(np.int32)),
    }
    for index, name in enumerate(boundaries[1:]):
        if weights is None:
            added = [blank_constant(f"layer_{index}/{part}", *layout) for part, layout in layouts.items()]
        else:
            packed = _packed(weights, formats, index, blocks)
            added = [make_constant(f"layer_{index}/{part}", array) for part, array in zip(layouts, packed, strict=True)]
        sources = [boundaries[index], MASK, *(node.name for node in added)]
        added.append(make_node(name, operator().name, sources, head_size=architecture.head_size))
        nodes |= {node.name: node for node in added}
    return graph_of(in_order(nodes, [LOGITS]), graph)


def _packed(weights: Weights, formats: Formats, index: int, blocks: int) -> list[np.ndarray]:
    """The kernel's three constant inputs. It uses positions without scales, which costs at most one of its 16 bits."""

    def position(node: str, operand: int = 0) -> int:
        if f"layer_{index}/{node}" not in formats:
            raise LabkitError("To fuse the layers, first quantise with int_op_list = FC, BatchMatMul.")
        form = formats[f"layer_{index}/{node}"][operand]
        return int(form.position.item()) + form.bits - BITS

    def dense(name: str) -> tuple[np.ndarray, np.ndarray]:
        return weights[f"bert.encoder.layer.{index}.{name}.weight"], weights[f"bert.encoder.layer.{index}.{name}.bias"]

    parts = [(f"attention/to_{name}", *dense(f"attention.self.{name}")) for name in ("query", "key", "value")]
    parts.append(("attention/merge", *dense("attention.output.dense")))
    (widen, widen_bias), (narrow, narrow_bias) = dense("intermediate.dense"), dense("output.dense")
    for share, rows in enumerate(np.split(np.arange(len(widen)), (blocks - 4) // 2)):
        parts.append(("feed_forward/widen", widen[rows], widen_bias[rows]))
        parts.append(("feed_forward/narrow", narrow[:, rows], narrow_bias * (share == 0)))

    matrices, positions = [], []
    for node, matrix, _ in parts:
        own = int(FixedPoint.covering(np.abs(matrix).max(), BITS).position)
        matrices.append(np.rint(matrix / 2.0**own).astype(np.int16))
        positions += [position(f"{node}/MatMul"), own]
    positions += [position("attention/scores"), position("attention/scores", 1), position("attention/context", 1)]
    vectors = [*(bias for *_, bias in parts), *dense("attention.output.LayerNorm"), *dense("output.LayerNorm")]
    return [np.stack(matrices), np.array(vectors, np.float16), np.array(positions, np.int32)]
