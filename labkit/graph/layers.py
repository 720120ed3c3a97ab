"""A quantised layer as stock nodes, which any TensorFlow can run.

    input -> x factor -> round -> saturate -> Conv2D on whole numbers -> x 1 / factors -> output
                                 int8 weights -^

The last node keeps the layer's name, so the rest of the graph is untouched. The card does all this in one kernel, so
placement, pricing and edits see it as one node again, through `collapsed`.
"""

from collections.abc import Collection, Sequence

import numpy as np

from labkit.graph.nodes import (
    Nodes,
    attribute,
    attribute_of,
    copy_of,
    data_inputs,
    element_type,
    make_constant,
    make_node,
    node_of,
)
from labkit.graph.rounding import FixedPoint, largest_integer
from labkit.graph.tf import NodeDef

PART_OF = "_part_of"
"""On each step of a quantised layer: the layer's name."""
BITS = "_bits"
"""On the step that computes on whole numbers."""
FIRST_CONV = "_first_conv"
"""On the nodes that use_convfirst adds."""

FLOAT = np.dtype(np.float32)
_OPERAND_LABELS = ("input", "filter")


def channel_axis(layer: NodeDef) -> int:
    """The axis of the weights that counts output channels."""
    return -2 if attribute_of(layer, "transpose_b") or attribute_of(layer, "adj_y") else -1


def quantised_nodes(layer: NodeDef, formats: Sequence[FixedPoint], weights: np.ndarray | None) -> list[NodeDef]:
    """The nodes that take the place of `layer`. `weights` is its second operand, if that is a constant."""
    steps = _Steps(layer)
    operands = [steps.rounded("input", data_inputs(layer)[0], formats[0])]
    if weights is not None:
        operands.append(steps.stored(formats[1].integers(weights).astype(f"int{formats[1].bits}")))
    elif len(formats) == 2:
        operands.append(steps.rounded("right", data_inputs(layer)[1], formats[1]))
    step = 1 / np.prod(np.broadcast_arrays(*(form.factor.astype(np.float64).squeeze() for form in formats)), axis=0)
    if layer.op == "LRN":  # It is not linear, so it is given the rounded values at their true size.
        result = steps.compute([steps.times("rescale", operands[0], step)], formats)
    else:
        result = steps.times("rescale", steps.compute(operands, formats), step)
    steps.cast("output", result, FLOAT, steps.dtype)
    steps.nodes[-1].name = layer.name
    return steps.nodes


class _Steps:
    """Collects one layer's nodes. Each method adds some, and returns the name of its result."""

    def __init__(self, layer: NodeDef) -> None:
        self.layer = layer
        self.dtype = element_type(layer) or element_type(layer, "Tout") or FLOAT
        self.nodes: list[NodeDef] = []

    def add(self, node: NodeDef, is_step: bool = True) -> str:
        node.name = f"{self.layer.name}/quantised/{node.name}"
        node.device = self.layer.device
        if is_step:
            node.attr[PART_OF].s = self.layer.name.encode()
        self.nodes.append(node)
        return node.name

    def cast(self, name: str, source: str, old: np.dtype, new: np.dtype) -> str:
        return source if old == new else self.add(make_node(name, "Cast", [source], SrcT=old, DstT=new))

    def times(self, name: str, source: str, factor: np.ndarray) -> str:
        constant = self.add(make_constant(f"{name}/factor", np.asarray(factor, FLOAT)))
        return self.add(make_node(name, "Mul", [source, constant], T=FLOAT))

    def rounded(self, name: str, source: str, form: FixedPoint) -> str:
        scaled = self.times(name, self.cast(f"{name}/widen", source, self.dtype, FLOAT), form.factor)
        nearest = self.add(make_node(f"{name}/round", "Rint", [scaled], T=FLOAT))
        largest = largest_integer(form.bits)
        low = self.add(make_constant(f"{name}/low", np.array(-largest - 1, FLOAT)))
        high = self.add(make_constant(f"{name}/high", np.array(largest, FLOAT)))
        return self.add(make_node(f"{name}/saturate", "ClipByValue", [nearest, low, high], T=FLOAT))

    def stored(self, integers: np.ndarray) -> str:
        constant = self.add(make_constant("weights", integers), is_step=False)
        return self.add(make_node("weights/read", "Cast", [constant], SrcT=integers.dtype, DstT=FLOAT), is_step=False)

    def compute(self, operands: list[str], formats: Sequence[FixedPoint]) -> str:
        node = copy_of(self.layer)
        node.name = self.layer.op
        node.input[:] = [*operands, *(tensor for tensor in self.layer.input if tensor.startswith("^"))]
        _retype(node, FLOAT)
        node.attr[BITS].i = formats[0].bits
        for label, form in zip(_OPERAND_LABELS, formats, strict=False):
            node.attr[f"_{label}_position"].CopyFrom(attribute(form.position.ravel().tolist()))
            node.attr[f"_{label}_scale"].CopyFrom(attribute(form.scale.ravel().tolist()))
        return self.add(node)


def operand_formats(nodes: Nodes) -> dict[str, tuple[FixedPoint, ...]]:
    """By the name of each quantised layer: the format of its input, then that of its weights or right operand."""
    return {
        attribute_of(node, PART_OF): tuple(
            FixedPoint(
                node.attr[BITS].i, *(np.array(attribute_of(node, f"_{label}_{part}")) for part in ("position", "scale"))
            )
            for label in _OPERAND_LABELS
            if f"_{label}_position" in node.attr
        )
        for node in nodes.values()
        if BITS in node.attr
    }


def _retype(node: NodeDef, dtype: np.dtype) -> None:
    for key in ("T", "Ta", "Tb", "Tout"):
        if key in node.attr:
            node.attr[key].CopyFrom(attribute(dtype))


def collapsed(nodes: Nodes, only: Collection[str] | None = None) -> dict[str, NodeDef]:
    """`nodes` with each quantised layer, or `only` some, as one node again. Good for shapes, but not for running."""
    layer_of = {name: attribute_of(node, PART_OF) for name, node in nodes.items()}
    steps = {name for name, layer in layer_of.items() if layer and (only is None or layer in only)}
    result = {name: node for name, node in nodes.items() if name not in steps}
    for name, node in nodes.items():
        if name not in steps or BITS not in node.attr:
            continue
        layer = copy_of(node)
        layer.name = layer_of[name]
        dtype = element_type(nodes[layer.name], "DstT") or FLOAT
        _retype(layer, dtype)
        for index, tensor in enumerate(layer.input):
            while layer_of.get(node_of(tensor)) == layer.name:
                tensor = nodes[node_of(tensor)].input[0]
            if tensor == f"{layer.name}/quantised/weights/read":
                result[tensor] = copy_of(nodes[tensor])
                result[tensor].attr["DstT"].CopyFrom(attribute(dtype))
            layer.input[index] = tensor
        result[layer.name] = layer
    return result
