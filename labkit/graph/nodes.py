"""Walking a GraphDef and making its nodes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from labkit.graph.errors import GraphError, quoted, suggestion
from labkit.graph.tf import GraphDef, NodeDef, tf

Nodes = Mapping[str, NodeDef]
Shape = tuple[int, ...]

SHAPE_READERS = frozenset({"Shape", "ShapeN", "Size", "Rank"})
"""Ops whose result is known once the shapes are."""


def split_tensor(tensor: str) -> tuple[str, int]:
    """The node and the output that "node", "node:1" or the control input "^node" names."""
    name, colon, port = tensor.lstrip("^").rpartition(":")
    if colon and port.isascii() and port.isdigit() and len(port) < 7:
        return name, int(port)
    return tensor.lstrip("^"), 0


def node_of(tensor: str) -> str:
    return split_tensor(tensor)[0]


def full_name(tensor: str) -> str:
    """The spelling with the output's number, under which tensors are compared."""
    name, port = split_tensor(tensor)
    return f"{name}:{port}"


def short_name(tensor: str) -> str:
    return full_name(tensor).removesuffix(":0")


def data_inputs(node: NodeDef) -> list[str]:
    return [full_name(tensor) for tensor in node.input if not tensor.startswith("^")]


def by_name(graph: GraphDef) -> dict[str, NodeDef]:
    nodes: dict[str, NodeDef] = {}
    for node in graph.node:
        if node.name in nodes:
            raise GraphError(f"The graph has two nodes named {quoted(node.name)}.")
        nodes[node.name] = node
    return nodes


def find(nodes: Nodes, tensor: str) -> NodeDef:
    name = node_of(tensor)
    if name not in nodes:
        raise GraphError(f"The graph has no node {quoted(name)}.{suggestion(name, nodes)}")
    return nodes[name]


def readers(nodes: Nodes) -> dict[str, list[NodeDef]]:
    """For each node's name, the nodes that read it, once for each input that does."""
    found: dict[str, list[NodeDef]] = {name: [] for name in nodes}
    for node in nodes.values():
        for tensor in node.input:
            found.setdefault(node_of(tensor), []).append(node)
    return found


def final_tensors(nodes: Nodes) -> list[str]:
    """The results that nothing reads."""
    read_by = readers(nodes)
    return [
        f"{name}:0"
        for name, node in nodes.items()
        if not read_by[name] and node.op not in ("Const", "NoOp", "Placeholder")
    ]


def in_order(nodes: Nodes, wanted: Iterable[str] | None = None, given: Collection[str] = ()) -> list[NodeDef]:
    """The nodes needed for the `wanted` tensors (default: all), each after its inputs, stopping at `given` tensors."""
    order: list[NodeDef] = []
    finished: dict[str, bool] = {}
    roots = list(nodes if wanted is None else wanted)
    stack = [(find(nodes, tensor), False) for tensor in reversed(roots) if full_name(tensor) not in given]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            finished[node.name] = True
            order.append(node)
        elif node.name not in finished:
            finished[node.name] = False
            stack.append((node, True))
            for tensor in reversed(node.input):
                source = node_of(tensor)
                if full_name(tensor) in given:
                    continue
                if source not in nodes:
                    raise GraphError(f"Node {quoted(node.name)} reads {quoted(tensor)}, which is not in the graph.")
                if finished.get(source) is False:
                    raise GraphError(f"Node {quoted(node.name)} is in a cycle: its input {quoted(tensor)} needs it.")
                stack.append((nodes[source], False))
    return order


def known_in_advance(order: Sequence[NodeDef], weights: Collection[str] = ()) -> set[str]:
    """Nodes that depend on no input's values: constants, shapes, and `weights` that are left as placeholders."""
    known = set(weights)
    for node in order:
        sources = [node_of(tensor) for tensor in data_inputs(node)]
        if node.op in ("Const", "NoOp", *SHAPE_READERS) or (sources and all(name in known for name in sources)):
            known.add(node.name)
    return known


def constant_value(nodes: Nodes, tensor: str) -> np.ndarray | None:
    """The value of a constant, seen through the Identity nodes that freezing leaves behind."""
    node = find(nodes, tensor)
    while node.op == "Identity":
        node = find(nodes, node.input[0])
    return tf.make_ndarray(node.attr["value"].tensor) if node.op == "Const" else None


def attribute(value: Any) -> Any:
    """A Python value as an AttrValue."""
    message = tf.compat.v1.AttrValue
    if isinstance(value, np.dtype):
        return message(type=tf.as_dtype(value).as_datatype_enum)
    if isinstance(value, np.ndarray):
        return message(tensor=tf.make_tensor_proto(value))
    if isinstance(value, list | tuple):
        whole = all(isinstance(item, int | np.integer) for item in value)
        return message(list=message.ListValue(i=map(int, value)) if whole else message.ListValue(f=value))
    if isinstance(value, str):
        return message(s=value.encode())
    if isinstance(value, bool | np.bool_):
        return message(b=bool(value))
    return message(i=value) if isinstance(value, int | np.integer) else message(f=value)


def plain_attribute(message: Any) -> Any:
    """The inverse of `attribute` for numbers, text and lists. A stored 0.45 comes back as 0.45, not 0.44999998."""
    kind = message.WhichOneof("value")
    if kind == "list":
        return [*message.list.i, *(float(str(np.float32(item))) for item in message.list.f)]
    if kind == "f":
        return float(str(np.float32(message.f)))
    if kind == "s":
        return message.s.decode(errors="replace")
    return getattr(message, kind) if kind in ("i", "b") else None


def attribute_of(node: NodeDef, name: str, default: Any = None) -> Any:
    """Indexing a protobuf map would add the missing entry to the caller's graph, so look first."""
    return plain_attribute(node.attr[name]) if name in node.attr else default


def element_type(node: NodeDef, name: str = "T") -> np.dtype | None:
    return np.dtype(tf.as_dtype(node.attr[name].type).as_numpy_dtype) if name in node.attr else None


def declared_shape(placeholder: NodeDef) -> tuple[int | None, ...] | None:
    """A placeholder's shape with None for each open size, or None if even its rank is open."""
    if "shape" not in placeholder.attr or placeholder.attr["shape"].shape.unknown_rank:
        return None
    return tuple(None if dim.size < 0 else dim.size for dim in placeholder.attr["shape"].shape.dim)


def fits(shape: Sequence[int], declared: tuple[int | None, ...] | None) -> bool:
    if declared is None:
        return True
    return len(shape) == len(declared) and all(b in (None, a) for a, b in zip(shape, declared, strict=True))


def make_node(name: str, op: str, inputs: Sequence[str] = (), /, **attrs: Any) -> NodeDef:
    encoded = {key: attribute(value) for key, value in attrs.items()}
    return tf.compat.v1.NodeDef(name=name, op=op, input=inputs, attr=encoded)


def make_constant(name: str, value: np.ndarray) -> NodeDef:
    return make_node(name, "Const", dtype=value.dtype, value=value)


def blank_constant(name: str, shape: Sequence[int], dtype: np.dtype) -> NodeDef:
    """A constant with a shape and no content, which is enough to edit and to price."""
    node = make_node(name, "Const", dtype=dtype)
    node.attr["value"].tensor.dtype = node.attr["dtype"].type
    node.attr["value"].tensor.tensor_shape.CopyFrom(tf.TensorShape(shape).as_proto())
    return node


def copy_of(node: NodeDef) -> NodeDef:
    copy = tf.compat.v1.NodeDef()
    copy.CopyFrom(node)
    return copy


def graph_of(nodes: Iterable[NodeDef], like: GraphDef) -> GraphDef:
    """A new graph of copies of `nodes`, with the version and function library of `like`."""
    graph = tf.compat.v1.GraphDef()
    for node in nodes:
        graph.node.add().CopyFrom(node)
    for part in ("versions", "library"):
        if like.HasField(part):
            getattr(graph, part).CopyFrom(getattr(like, part))
    return graph


def without_orphans(nodes: Nodes, before: Nodes) -> list[NodeDef]:
    """`nodes`, less the constants that had a reader in `before` and have lost it."""
    order = in_order(nodes)
    constant = known_in_advance(order)
    read_before = readers(before)
    roots = [name for name in nodes if name not in constant or (name in before and not read_before[name])]
    needed = {node.name for node in in_order(nodes, roots)}
    return [node for node in order if node.name in needed]
