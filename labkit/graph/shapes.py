"""The shape and type of every tensor, worked out without running the graph or reading its weights."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.graph.custom import Operators, node_attributes
from labkit.graph.errors import GraphError, quoted, tensorflow_reason
from labkit.graph.files import without_values
from labkit.graph.nodes import Nodes, Shape, data_inputs, declared_shape, find, fits, full_name, short_name
from labkit.graph.tf import NodeDef, tf

InputShapes = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class TensorType:
    dtype: np.dtype
    known_shape: Shape | None
    """None if it depends on the data."""
    name: str

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise GraphError(f"The shape of {quoted(short_name(self.name))} does not follow from the inputs' shapes.")
        return self.known_shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype} {'of unknown shape' if self.known_shape is None else list(self.known_shape)}"


def checked_input_shapes(nodes: Nodes, input_shapes: InputShapes) -> dict[str, Shape]:
    """The shapes by their placeholders' names."""
    checked = {}
    for tensor, shape in input_shapes.items():
        node = find(nodes, tensor)
        if node.op != "Placeholder":
            raise GraphError(f"Node {quoted(node.name)} is a {node.op}, not an input of the graph.")
        if not all(isinstance(size, int | np.integer) and 0 < size < 2**31 for size in shape):
            raise GraphError(f"The shape of {quoted(node.name)} must be positive whole numbers, not {list(shape)}.")
        if not fits(shape, declared_shape(node)):
            raise GraphError(f"Input {quoted(node.name)} has the shape {declared_shape(node)}, not {tuple(shape)}.")
        checked[node.name] = tuple(map(int, shape))
    return checked


def infer_types(
    order: Sequence[NodeDef], input_shapes: Mapping[str, Shape], operators: Operators
) -> dict[str, TensorType]:
    return {tensor.name: tensor for tensor in tensor_types(order, input_shapes, operators)}


def tensor_types(
    order: Sequence[NodeDef], input_shapes: Mapping[str, Shape], operators: Operators
) -> Iterator[TensorType]:
    """Rebuild the graph node by node. TensorFlow works out stock ops' shapes, and an operator gives its own."""
    tensors: dict[str, Any] = {}
    types: dict[str, TensorType] = {}
    scratch = tf.Graph()
    for node in order:
        sources = data_inputs(node)
        for source in sources:
            if source not in types:
                raise GraphError(f"Node {quoted(node.name)} reads {quoted(source)}, but there is no such output.")
        with scratch.as_default():
            if node.op in operators:
                results = _custom_results(node, operators, [types[source] for source in sources])
            elif node.name in input_shapes:
                results = [tf.compat.v1.placeholder(tf.as_dtype(node.attr["dtype"].type), input_shapes[node.name])]
            else:
                try:
                    results = _stock_results(scratch, node, [tensors[source] for source in sources])
                except (ValueError, TypeError, tf.errors.OpError) as error:
                    given = "; ".join(str(types[source]) for source in sources)
                    raise GraphError(
                        f"Node {quoted(node.name)} ({node.op}) cannot take {given}: {tensorflow_reason(error)}."
                    ) from None
        for port, result in enumerate(results):
            name = f"{node.name}:{port}"
            shape = tuple(result.shape) if result.shape.is_fully_defined() else None
            dtype = np.dtype(result.dtype.as_numpy_dtype if result.dtype.is_numpy_compatible else object)
            tensors[name], types[name] = result, TensorType(dtype, shape, name)
            yield types[name]


def _stock_results(scratch: Any, node: NodeDef, inputs: list[Any]) -> list[Any]:
    attrs = {key: value for key, value in without_values(node).attr.items() if not key.startswith("_")}
    return list(scratch.create_op(node.op, inputs, attrs=attrs).outputs)


def _custom_results(node: NodeDef, operators: Operators, inputs: list[TensorType]) -> list[Any]:
    operator = operators[node.op]
    attrs = node_attributes(node, operator)
    for (argument, dtype), given in zip(operator.inputs.items(), inputs, strict=True):
        if given.dtype != dtype:
            raise GraphError(
                f"Node {quoted(node.name)} reads {quoted(short_name(given.name))}, which is {given.dtype}, "
                f"but {operator.name} declares its input {quoted(argument)} as {dtype}."
            )
    shapes = operator.output_shapes([given.shape for given in inputs], attrs)
    try:
        return [tf.compat.v1.placeholder(*pair) for pair in zip(operator.outputs.values(), shapes, strict=True)]
    except (ValueError, TypeError) as error:
        raise GraphError(f"Node {quoted(node.name)} cannot have the shapes {shapes}: {error}") from None


def type_of(types: Mapping[str, TensorType], tensor: str) -> TensorType:
    if full_name(tensor) not in types:
        raise GraphError(f"The graph has no tensor {quoted(tensor)}: its node has fewer outputs.")
    return types[full_name(tensor)]
