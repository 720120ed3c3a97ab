"""The simulated end-to-end latency of a graph, from shapes alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from labkit.graph.config import QuantisationConfig
from labkit.graph.custom import Operators, index_operators, node_attributes, require_known_op
from labkit.graph.errors import GraphError, SessionError, quoted
from labkit.graph.files import without_values
from labkit.graph.launching import launch_node
from labkit.graph.layers import BITS, collapsed
from labkit.graph.nodes import (
    Nodes,
    Shape,
    by_name,
    copy_of,
    data_inputs,
    final_tensors,
    full_name,
    in_order,
    known_in_advance,
    node_of,
    short_name,
)
from labkit.graph.op_table import ELEMENTWISE_PASSES, MATRIX_OPS
from labkit.graph.options import SessionOptions
from labkit.graph.placement import Placement, place
from labkit.graph.quantiser import MLU_DEVICE, chosen_layers
from labkit.graph.shapes import InputShapes, checked_input_shapes, infer_types, type_of
from labkit.graph.stock_costs import StockCosts
from labkit.graph.tf import GraphDef, NodeDef
from labkit.mlu import costs
from labkit.runtime.launch import duration

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator

Where = Literal["mlu", "gpu", "host", "pcie"]


@dataclass(frozen=True)
class NodeCost:
    """One step of a run: a node, or a copy of the tensor `name` between host and card."""

    name: str
    op: str
    placement: Where
    seconds: float
    """Simulated. A node that is fused into another's kernel has 0, and that kernel has the time."""
    note: str = ""


@dataclass(frozen=True, repr=False)
class Latency:
    """The steps of one run in order. They do not overlap, so their simulated times add up."""

    nodes: tuple[NodeCost, ...]
    device: str
    cores: int

    @property
    def seconds(self) -> float:
        return sum(node.seconds for node in self.nodes)

    @property
    def milliseconds(self) -> float:
        return self.seconds * 1e3

    def table(self, count: int | None = 10) -> str:
        """The `count` slowest steps, or with None every step in order."""
        shown = self.nodes if count is None else sorted(self.nodes, key=lambda node: -node.seconds)[:count]
        rows = [("time", "share", "where", "op", "node")]
        for node in shown:
            name = f"{node.name} ({node.note})" if node.note else node.name
            share = f"{node.seconds / (self.seconds or 1):.0%}"
            rows.append((duration(node.seconds), share, node.placement, node.op, name))
        width = max(len(row[3]) for row in rows)
        lines = [f"{time:>10} {share:>5}  {where:<5}  {op:<{width}}  {name}" for time, share, where, op, name in rows]
        if rest := len(self.nodes) - len(shown):
            others = self.seconds - sum(node.seconds for node in shown)
            lines.append(f"{duration(others):>10} {others / (self.seconds or 1):>5.0%}  {rest} other steps")
        return "\n".join([repr(self), *lines])

    def __repr__(self) -> str:
        return f"{duration(self.seconds)} simulated on {self.cores} core(s) of the {self.device}"


def price(
    graph: GraphDef,
    input_shapes: InputShapes,
    operators: Iterable[Operator] = (),
    options: SessionOptions | None = None,
    *,
    outputs: Sequence[str] | None = None,
    quantisation: QuantisationConfig | None = None,
    operator_seconds: Mapping[str, float] | None = None,
) -> Latency:
    """Price one run, from inputs on the host to `outputs` (default: the tensors that nothing reads) back on it.

    Weights may be absent, or be placeholders that `input_shapes` leaves out. With `quantisation`, a float graph is
    priced as `quantise` would leave it. A custom node takes the time in `operator_seconds` under its name or op type;
    failing that it is launched on generated values, which suits only kernels whose time does not depend on the data.
    """
    options, custom = options or SessionOptions(), index_operators(operators)
    nodes = {name: without_values(node) for name, node in by_name(graph).items()}
    nodes = _as_if_quantised(nodes, quantisation) if quantisation else collapsed(nodes)
    wanted = [full_name(tensor) for tensor in outputs or final_tensors(nodes)]
    order = in_order(nodes, wanted)
    for node in order:
        require_known_op(node, custom, graph)
    shapes = _shapes_of_one_copy(checked_input_shapes(nodes, input_shapes), options.data_parallelism)
    types = infer_types(order, shapes, custom)
    weights = [node.name for node in order if node.op == "Placeholder" and node.name not in shapes]
    for name in weights:
        if not shapes or types[f"{name}:0"].known_shape is None:
            raise GraphError(f"input_shapes must give the shape of {quoted(name)}.")
    device, cores = options.share()
    stock = StockCosts(nodes, types, known_in_advance(order, weights), device, cores, options.model_parallelism)
    run = _Run(stock, custom, options, operator_seconds or {})
    placements = place(order, custom, options, weights)
    kernels = _kernels(order, placements, stock, wanted)
    for node in order:
        if node.name not in placements:
            run.pass_through(node)
        elif node.name in kernels:
            run.execute(kernels[node.name], placements)
    for tensor in wanted:
        run.bring(type_of(types, tensor).name, "host")
    return Latency(tuple(run.steps), device.name, cores * options.data_parallelism)


def _as_if_quantised(nodes: Nodes, config: QuantisationConfig) -> dict[str, NodeDef]:
    marked = {name: copy_of(node) for name, node in nodes.items()}
    for layer in chosen_layers(marked, config):
        layer.attr[BITS].i = config.bits
    if config.device_mode != "origin":
        for node in marked.values():
            node.device = MLU_DEVICE if config.device_mode == "mlu" else ""
    return marked


def _shapes_of_one_copy(shapes: Mapping[str, Shape], copies: int) -> dict[str, Shape]:
    if copies == 1:
        return dict(shapes)
    for name, shape in shapes.items():
        if not shape or shape[0] % copies:
            raise SessionError(
                f"data_parallelism is {copies}, which does not divide the batch of {quoted(name)}: {shape}."
            )
    return {name: (shape[0] // copies, *shape[1:]) for name, shape in shapes.items()}


def _kernels(
    order: Sequence[NodeDef], placements: Mapping[str, Placement], stock: StockCosts, wanted: Sequence[str]
) -> dict[str, list[NodeDef]]:
    """Chains of nodes that run as one kernel, each under the name of its last node.

    An element-wise op joins the matrix or element-wise kernel before it, if nothing else needs that one's result.
    """
    reads = Counter(wanted)
    for node in order:
        if node.name not in stock.constants:
            reads.update(set(data_inputs(node)))
    kernels: dict[str, list[NodeDef]] = {}
    for node in order:
        if node.name not in placements:
            continue
        kernels[node.name] = [node]
        if placements[node.name].where != "mlu" or node.op not in ELEMENTWISE_PASSES:
            continue
        for source in stock.inputs(node):
            chain = kernels.get(node_of(source.name))
            if (
                chain
                and (chain[0].op in MATRIX_OPS or chain[0].op in ELEMENTWISE_PASSES)
                and placements[chain[0].name].where == "mlu"
                and reads[source.name] == 1
                and source.shape == stock.outputs(node)[0].shape
            ):
                kernels[node.name] = [*kernels.pop(node_of(source.name)), node]
                break
    return kernels


class _Run:
    """Walks through one run, noting each step and where each tensor is."""

    def __init__(
        self, stock: StockCosts, operators: Operators, options: SessionOptions, operator_seconds: Mapping[str, float]
    ) -> None:
        self.stock, self.operators, self.options, self.operator_seconds = stock, operators, options, operator_seconds
        self.steps: list[NodeCost] = []
        self._places: dict[str, set[str]] = {}
        """By tensor. Constants are in both places from the start, and are not listed."""
        self._launched: dict[str, float] = {}

    def pass_through(self, node: NodeDef) -> None:
        if node.name not in self.stock.constants:
            sources = data_inputs(node)  # Another name for the same data shares its set of places.
            self._places[f"{node.name}:0"] = self._places.get(sources[0], {"host", "mlu"}) if sources else {"host"}

    def bring(self, tensor: str, where: str) -> None:
        places = self._places.get(tensor)
        if places is None or where in places:
            return
        places.add(where)
        nbytes = self.stock.types[tensor].nbytes * self.options.data_parallelism  # All copies share the one link.
        seconds = costs.host_copy_seconds(self.stock.device, nbytes)
        op = "CopyToHost" if where == "host" else "CopyToMLU"
        self.steps.append(NodeCost(short_name(tensor), op, "pcie", seconds, f"{nbytes:,} bytes"))

    def execute(self, chain: Sequence[NodeDef], placements: Mapping[str, Placement]) -> None:
        first, placement = chain[0], placements[chain[0].name]
        for node in chain:
            for tensor in data_inputs(node):
                self.bring(tensor, placement.where)
        if first.op in self.operators:
            seconds = self._custom_seconds(first)
        elif placement.where == "host":
            seconds = self.stock.host_seconds(first) * self.options.data_parallelism  # And the one host.
        else:
            seconds = self.stock.mlu_seconds(first, placement.bits, chain[1:])
        self.steps.append(NodeCost(first.name, first.op, placement.where, seconds, placement.note))
        self.steps += [NodeCost(node.name, node.op, "mlu", 0.0, f"fused into {first.name}") for node in chain[1:]]
        for result in self.stock.outputs(chain[-1]):
            self._places[result.name] = {placement.where}

    def _custom_seconds(self, node: NodeDef) -> float:
        for key in (node.name, node.op):
            if key in self.operator_seconds:
                return float(self.operator_seconds[key])
        operator, inputs = self.operators[node.op], self.stock.inputs(node)
        signature = repr((node.op, [tensor.shape for tensor in inputs], node_attributes(node, operator)))
        if signature not in self._launched:
            generator = np.random.default_rng(0)
            arrays = [generator.random(tensor.shape, np.float32).astype(tensor.dtype) for tensor in inputs]
            self._launched[signature] = launch_node(node, operator, arrays, self.options).seconds
        return self._launched[signature]
