"""Turning a float graph into one whose matrix layers compute on int8 or int16."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labkit.graph import calibration
from labkit.graph.cache import DiskCache, content_key, graph_digest
from labkit.graph.config import LONGEST_CONFIG, QuantisationConfig
from labkit.graph.custom import Operators, index_operators, require_known_op
from labkit.graph.errors import GraphError, QuantisationError, quoted
from labkit.graph.files import load_graph, save_graph
from labkit.graph.layers import FIRST_CONV, PART_OF, channel_axis, quantised_nodes
from labkit.graph.nodes import (
    Nodes,
    by_name,
    constant_value,
    data_inputs,
    element_type,
    graph_of,
    in_order,
    known_in_advance,
    make_constant,
    make_node,
    node_of,
    readers,
    without_orphans,
)
from labkit.graph.rounding import FixedPoint, weight_thresholds
from labkit.graph.samples import Feeds, Sample, calibration_feeds, input_nodes, read_samples, written_path
from labkit.graph.tf import GraphDef, NodeDef
from labkit.text import read_text

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator

MLU_DEVICE = "/device:MLU:0"
METHOD_VERSION = "quantiser 1"
"""Part of each cache key. Change it when the same inputs should give other thresholds."""


@dataclass(frozen=True)
class QuantisedLayer:
    name: str
    op: str
    formats: tuple[FixedPoint, ...]
    """The format of its input, then that of its weights or right operand."""
    error: float | None
    """With debug on, the relative L2 error of its output on the first sample, all earlier layers' rounding included."""


@dataclass(frozen=True, eq=False, repr=False)
class Quantised:
    graph: GraphDef
    layers: tuple[QuantisedLayer, ...]
    config: QuantisationConfig
    sample_count: int
    """How many samples calibration used."""

    def report(self) -> str:
        """Each layer's position and scale, as a table."""
        width = max(len(layer.name) for layer in self.layers)
        lines = [repr(self), f"{'layer':<{width}}  {'input position, scale':<24}{'weight position, scale':<24}"]
        lines[-1] += "error" if self.config.debug else ""
        for layer in self.layers:
            formats = "".join(f"{_described(form):<24}" for form in layer.formats)
            error = "" if layer.error is None else f"{layer.error:.2%}"
            lines.append(f"{layer.name:<{width}}  {formats:<48}{error}")
        return "\n".join(line.rstrip() for line in lines)

    def __repr__(self) -> str:
        return f"{len(self.layers)} layers in int{self.config.bits}, calibrated on {self.sample_count} sample(s)"


def _described(form: FixedPoint) -> str:
    if form.position.size > 1:
        return f"{form.position.min()} to {form.position.max()}, by channel"
    return f"{form.position.item()}, {form.scale.item():.4f}"


def chosen_layers(nodes: Nodes, config: QuantisationConfig) -> list[NodeDef]:
    """The layers that the config quantises: those of int_op_list on the way to its outputs."""
    try:
        input_nodes(nodes, config)
        order = in_order(nodes, config.outputs or None)
    except GraphError as error:
        raise QuantisationError(f"The quantisation config does not fit the graph. {error}") from None
    if any(PART_OF in node.attr for node in nodes.values()):
        raise QuantisationError("The graph is quantised already. Start from the float graph.")
    constant = known_in_advance(order)
    return [
        node
        for node in order
        if node.op in config.ops
        and node.name not in constant
        and (element_type(node) or element_type(node, "Tout") or np.dtype("float32")).kind == "f"
    ]


def quantise(
    graph: GraphDef,
    config: QuantisationConfig,
    samples: Iterable[Sample],
    operators: Iterable[Operator] = (),
    *,
    cache: DiskCache | None = None,
) -> Quantised:
    """Calibrate on the first num_runs x batch_size samples and quantise. No path in the config is touched.

    A sample is an RGB uint8 image, or a dict of arrays to feed as they are. `operators` is for a graph that already
    has custom nodes. With a `cache`, calibration runs once for each graph, config and set of samples.
    """
    nodes, custom = by_name(graph), index_operators(operators)
    for node in graph.node:
        require_known_op(node, custom, graph)
    layers = chosen_layers(nodes, config)
    if not layers:
        raise QuantisationError(
            f"There is nothing to quantise: int_op_list is {', '.join(config.int_op_list)}, "
            "and no such layer leads to output_tensor_names."
        )
    normalisation = _first_conv_nodes(nodes, config, layers)
    feeds = calibration_feeds(nodes, config, samples)

    def remembered(what: str, compute: Callable[[], Mapping[str, np.ndarray]]) -> Mapping[str, np.ndarray]:
        if cache is None or key is None:
            return compute()
        found = cache.get(key + what)
        if found is None:
            cache.put(key + what, found := dict(compute()))
        return found

    # A kernel's source is no part of the key, so nothing that a custom node may have touched is kept.
    key = _cache_key(graph, config, feeds) if cache and not any(node.op in custom for node in graph.node) else None
    thresholds = remembered("thresholds", lambda: _thresholds(graph, custom, config, layers, feeds))
    formats = {layer.name: _formats(layer, thresholds, config.bits) for layer in layers}
    rounded = _rewritten(graph, layers, formats)
    errors: Mapping[str, np.ndarray] = {}
    if config.debug:
        outputs = [f"{layer.name}:0" for layer in layers]
        errors = remembered("errors", lambda: calibration.relative_errors(graph, rounded, custom, outputs, feeds[0]))
    _insert_after_input(rounded, normalisation)
    if config.device_mode != "origin":
        for node in rounded.node:
            node.device = MLU_DEVICE if config.device_mode == "mlu" else ""
    records = (
        QuantisedLayer(layer.name, layer.op, formats[layer.name], float(errors[f"{layer.name}:0"]) if errors else None)
        for layer in layers
    )
    return Quantised(rounded, tuple(records), config, len(feeds))


def _cache_key(graph: GraphDef, config: QuantisationConfig, feeds: Sequence[Feeds]) -> str:
    fed = [content_key(name, sample[name]) for sample in feeds for name in sorted(sample)]
    return content_key(METHOD_VERSION, graph_digest(graph), config.digest, *fed)


def _weights(nodes: Nodes, layer: NodeDef) -> np.ndarray | None:
    operands = data_inputs(layer)
    weights = constant_value(nodes, operands[1]) if len(operands) > 1 else None
    if weights is not None and not (weights.size and np.isfinite(weights).all()):
        raise QuantisationError(f"The weights of {quoted(layer.name)} are empty, or hold an infinity or a NaN.")
    return None if weights is None else weights.astype(np.float32, copy=False)


def _thresholds(
    graph: GraphDef, operators: Operators, config: QuantisationConfig, layers: Sequence[NodeDef], feeds: Sequence[Feeds]
) -> dict[str, np.ndarray]:
    """The threshold of each layer's operands, under the key "layer operand-number"."""
    nodes = by_name(graph)
    thresholds: dict[str, np.ndarray] = {}
    activations: dict[str, str] = {}
    for layer in layers:
        weights = _weights(nodes, layer)
        for index, tensor in enumerate(data_inputs(layer)):
            if index == 0 or weights is None:
                activations[f"{layer.name} {index}"] = tensor
                continue
            search = config.weight_quantization_alg == "threshold_search"
            axis = channel_axis(layer) if config.channel_quantization else None
            thresholds[f"{layer.name} {index}"] = weight_thresholds(weights, config.bits, search, axis)
    search = config.activation_quantization_alg == "threshold_search"
    tensors = list(dict.fromkeys(activations.values()))
    measured = calibration.activation_thresholds(graph, operators, tensors, feeds, config.bits, search)
    return thresholds | {key: measured[tensor] for key, tensor in activations.items()}


def _formats(layer: NodeDef, thresholds: Mapping[str, np.ndarray], bits: int) -> tuple[FixedPoint, ...]:
    operands = range(len(data_inputs(layer)))
    return tuple(FixedPoint.covering(thresholds[f"{layer.name} {index}"], bits) for index in operands)


def _rewritten(graph: GraphDef, layers: Sequence[NodeDef], formats: Mapping[str, Sequence[FixedPoint]]) -> GraphDef:
    before = by_name(graph)
    after = dict(before)
    for layer in layers:
        after |= {node.name: node for node in quantised_nodes(layer, formats[layer.name], _weights(before, layer))}
    return graph_of(without_orphans(after, before), graph)


def _first_conv_nodes(nodes: Nodes, config: QuantisationConfig, layers: Sequence[NodeDef]) -> list[NodeDef]:
    """With use_convfirst, the nodes that apply mean and std inside the graph, so that it takes raw pixels."""
    if not config.use_convfirst or (config.mean, config.std) == ((0.0,), (1.0,)):
        return []
    inputs, read_by = input_nodes(nodes, config), readers(nodes)
    if len(inputs) != 1:
        raise QuantisationError("use_convfirst needs a graph with one input. Set it to False.")
    following = list(read_by[inputs[0].name])
    while following:
        node = following.pop()
        if node.op in ("Identity", "Cast", "Pad"):
            following += read_by[node.name]
        elif node.op != "Conv2D" or node not in layers:
            raise QuantisationError(
                f"use_convfirst lets the first convolution apply mean and std, but the input goes to "
                f"{quoted(node.name)}, a {node.op} that is not a quantised convolution. Set it to False."
            )
    name, dtype = f"{inputs[0].name}/first_conv", element_type(inputs[0], "dtype")
    if dtype is None or dtype.kind != "f":
        raise QuantisationError(f"use_convfirst needs a half or float input, but {quoted(inputs[0].name)} is {dtype}.")
    return [
        make_constant(f"{name}/mean", np.array(config.mean, dtype)),
        make_constant(f"{name}/std", np.array(config.std, dtype)),
        make_node(f"{name}/centre", "Sub", [inputs[0].name, f"{name}/mean"], T=dtype, **{FIRST_CONV: True}),
        make_node(name, "RealDiv", [f"{name}/centre", f"{name}/std"], T=dtype, **{FIRST_CONV: True}),
    ]


def _insert_after_input(graph: GraphDef, added: Sequence[NodeDef]) -> None:
    if not added:
        return
    placeholder = added[-2].input[0]
    for node in graph.node:
        node.input[:] = [added[-1].name if node_of(tensor) == placeholder else tensor for tensor in node.input]
    graph.node.extend(added)


def quantise_file(
    path: str | Path, make_samples: Callable[[QuantisationConfig], Iterable[Sample]] | None = None
) -> Quantised:
    """Quantise as an INI file says: read original_models_path and data_path, and write save_model_path.

    Relative paths start at the file's folder. `make_samples` stands in for data_path where samples are not images,
    and is given the config with its paths made whole.
    """
    path = Path(path)
    config = QuantisationConfig.parse(read_text(path, 4 * LONGEST_CONFIG))

    def named(key: str) -> Path:
        if key not in config.paths:
            raise QuantisationError(f"{path} does not set {key}.")
        return written_path(config.paths[key], path.parent)

    source, destination = named("original_models_path"), named("save_model_path")
    if source.resolve() == destination.resolve():
        raise QuantisationError(f"save_model_path would overwrite the float model, {source}. Choose another name.")
    if make_samples:
        samples = make_samples(replace(config, paths={key: str(named(key)) for key in config.paths}))
    else:
        samples = read_samples(named("data_path"), path.parent)
    quantised = quantise(load_graph(source), config, samples)
    save_graph(quantised.graph, destination)
    if config.debug:
        print(quantised.report())
    return quantised
