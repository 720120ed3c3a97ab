"""Which nodes run on the card, and which fall back to the host."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from labkit.graph.custom import Operators, is_stock_op
from labkit.graph.errors import SessionError, quoted, suggestion
from labkit.graph.layers import BITS, FIRST_CONV
from labkit.graph.nodes import attribute_of, element_type, known_in_advance
from labkit.graph.op_table import FREE_OPS, MATRIX_OPS, MLU_OPS, MOVING_OPS
from labkit.graph.options import EVERY_OP, SessionOptions
from labkit.graph.tf import NodeDef, tf


@dataclass(frozen=True)
class Placement:
    where: Literal["mlu", "host"]
    note: str = ""
    """Why a node is on the host, or the operands of the matrix unit."""
    bits: int | None = None
    """The width at which the matrix unit runs it."""


def place(
    order: Sequence[NodeDef],
    operators: Operators,
    options: SessionOptions,
    weights: Collection[str] = (),
) -> Mapping[str, Placement]:
    """A place for each node that does work when the graph runs. `order` has its quantised layers collapsed."""
    for op in options.optype_black_list:
        if op in operators:
            raise SessionError(f"optype_black_list has {quoted(op)}, but that operator has a kernel for the MLU only.")
        if op != EVERY_OP and not is_stock_op(op):
            raise SessionError(f"optype_black_list has {quoted(op)}, which is no op.{suggestion(op, dir(tf.raw_ops))}")
    constant = known_in_advance(order, weights)
    placements = {}
    for node in order:
        if node.op in operators:
            placements[node.name] = Placement("mlu", "custom operator")
        elif node.name not in constant and node.op not in FREE_OPS and FIRST_CONV not in node.attr:
            placements[node.name] = placement = _place_stock(node, options)
            if placement.where == "host" and "MLU" in node.device.upper():
                raise SessionError(
                    f"Node {quoted(node.name)} is pinned to the MLU but cannot run there ({placement.note}). "
                    "With device_mode = clean it falls back to the host."
                )
    return placements


def _place_stock(node: NodeDef, options: SessionOptions) -> Placement:
    if node.op in options.optype_black_list or EVERY_OP in options.optype_black_list:
        return Placement("host", "in optype_black_list")
    if "CPU" in node.device.upper():
        return Placement("host", "pinned to the CPU")
    if node.op not in MLU_OPS:
        return Placement("host", "no MLU kernel for this op")
    if attribute_of(node, "data_format", "NHWC") != "NHWC":
        return Placement("host", "the MLU needs NHWC")
    dtype = element_type(node)
    if dtype is not None and dtype.name not in ("float16", "float32") and node.op not in MOVING_OPS:
        return Placement("host", f"no MLU kernel for {dtype}")
    if node.op not in MATRIX_OPS:
        return Placement("mlu")
    bits = attribute_of(node, BITS)
    if bits is None:
        return Placement("host", "not quantised, and the matrix unit takes only integers")
    if options.precision == "float":
        return Placement("host", "precision is float, and the matrix unit takes only integers")
    if options.precision == "int8" and bits > 8:
        raise SessionError(
            f"precision is int8, but layer {quoted(node.name)} is quantised to int{bits}. "
            "Make precision and quantization_type agree."
        )
    bits = 16 if options.precision == "int16" else bits
    return Placement("mlu", f"int{bits}", bits)
