"""Swapping one part of a graph for custom nodes, and refusing an edit that does anything else."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from labkit.graph.custom import Operators, custom_node, index_operators, is_stock_op
from labkit.graph.edit_literal import Edit, read_edit
from labkit.graph.errors import EditError, GraphError, listing, quoted, suggestion
from labkit.graph.layers import collapsed
from labkit.graph.nodes import (
    Nodes,
    Shape,
    by_name,
    copy_of,
    data_inputs,
    find,
    full_name,
    graph_of,
    in_order,
    known_in_advance,
    make_node,
    node_of,
    readers,
    short_name,
    split_tensor,
    without_orphans,
)
from labkit.graph.roles import Roles
from labkit.graph.shapes import InputShapes, TensorType, checked_input_shapes, infer_types, tensor_types
from labkit.graph.tf import GraphDef, NodeDef

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator


@dataclass(frozen=True)
class Slot:
    """The part of a graph that an edit must replace, and the only part that it may."""

    nodes: Sequence[str]
    """Constants that only these nodes read go with them, and need not be listed. A quantised layer is one node."""
    roles: Roles = field(default_factory=dict)
    """What each ${role} stands for: a name, a number, or a list of either."""
    scope: str = ""
    """Put before the name of each new node, so that one edit can fill many slots."""


@dataclass(frozen=True)
class _Boundary:
    """Where a slot meets the rest of its graph."""

    members: frozenset[str]
    constants: frozenset[str]
    """Nodes outside it, known in advance, that it reads."""
    inputs: tuple[str, ...]
    """The other tensors that it reads."""
    outputs: tuple[str, ...]
    """Its tensors that are read outside it, or are results of the graph."""
    results: tuple[str, ...]
    """Those of `outputs` that nothing reads."""


def apply_edit(
    graph: GraphDef,
    edit: Any,
    slot: Slot | Sequence[Slot],
    operators: Iterable[Operator],
    input_shapes: InputShapes,
) -> GraphDef:
    """A copy of the graph with the GRAPH_EDIT literal `edit` applied to the slot, or to each of several.

    The new nodes must read just what the slot read, and give just what it gave, of the same types and of the same
    shapes at `input_shapes`. Where the slot ends in a result of the graph, that result keeps its name.
    """
    slots = [slot] if isinstance(slot, Slot) else list(slot)
    custom = index_operators(operators)
    before = collapsed(by_name(graph), {node_of(name) for slot in slots for name in slot.nodes})
    shapes = checked_input_shapes(before, input_shapes)
    constant, read_by = known_in_advance(in_order(before)), readers(before)
    boundaries = [_boundary(before, read_by, constant, slot) for slot in slots]
    old_outputs = [tensor for boundary in boundaries for tensor in boundary.outputs]
    old_types = infer_types(in_order(before, old_outputs), shapes, custom)

    try:
        added: dict[str, NodeDef] = {}
        replacements: dict[str, str] = {}
        for slot, boundary in zip(slots, boundaries, strict=True):
            replacements |= _fill(before, boundary, read_edit(edit, slot.roles), slot.scope, custom, added)
        removed = {name for boundary in boundaries for name in boundary.members}
        kept = [node for name, node in before.items() if name not in removed]
        after = {node.name: _rewired(node, replacements, removed) for node in [*kept, *added.values()]}
        _check_types(after, replacements, old_types, shapes, custom)
    except GraphError as error:
        raise EditError(str(error)) from None

    for old in (tensor for boundary in boundaries for tensor in boundary.results):
        alias = make_node(node_of(old), "Identity", [short_name(replacements[old])], T=old_types[old].dtype)
        after[alias.name] = alias
    return graph_of(without_orphans(after, before), graph)


def _check_types(
    nodes: Nodes,
    replacements: Mapping[str, str],
    old_types: Mapping[str, TensorType],
    shapes: Mapping[str, Shape],
    operators: Operators,
) -> None:
    """Each new tensor as soon as it is known, or a stock node between two slots would get the blame."""
    for now in tensor_types(in_order(nodes, replacements.values()), shapes, operators):
        for was in (old_types[old] for old, new in replacements.items() if new == now.name):
            if was.dtype != now.dtype or was.known_shape not in (None, now.known_shape):
                raise EditError(
                    f"New node {quoted(short_name(now.name))} gives {now}, but {quoted(short_name(was.name))}, which "
                    f"it replaces, gives {was}. Check the node's attributes, and the operator's outputs and its shape "
                    "function."
                )


def _boundary(nodes: Nodes, read_by: Mapping[str, list[NodeDef]], constant: set[str], slot: Slot) -> _Boundary:
    names = [name for name in dict.fromkeys(find(nodes, name).name for name in slot.nodes) if name not in constant]
    members = frozenset(names)
    sources = dict.fromkeys(tensor for name in names for tensor in data_inputs(nodes[name]))
    outside = [tensor for tensor in sources if node_of(tensor) not in members]
    read_outside = dict.fromkeys(
        tensor
        for name in names
        for reader in read_by[name]
        if reader.name not in members
        for tensor in data_inputs(reader)
        if node_of(tensor) == name
    )
    results = tuple(f"{name}:0" for name in names if not read_by[name])
    return _Boundary(
        members=members,
        constants=frozenset(node_of(tensor) for tensor in outside) & constant,
        inputs=tuple(tensor for tensor in outside if node_of(tensor) not in constant),
        outputs=(*read_outside, *results),
        results=results,
    )


def _fill(
    nodes: Nodes, boundary: _Boundary, edit: Edit, scope: str, operators: Operators, added: dict[str, NodeDef]
) -> dict[str, str]:
    """Check one slot's edit and put its nodes in `added`. Returns the new tensor for each of the slot's outputs."""
    _check_removals(nodes, boundary, edit)
    output_counts = _check_new_nodes(nodes, edit, scope, operators, added)

    def is_new(tensor: str, reader: str) -> bool:
        name, port = split_tensor(tensor)
        if name in output_counts and port >= output_counts[name]:
            raise EditError(f"{reader} reads {quoted(tensor)}, but that node has {output_counts[name]} output(s).")
        return name in output_counts

    for new in edit.add:
        inputs = []
        for tensor in new.inputs:
            if is_new(tensor, f"New node {quoted(new.name)}"):
                inputs.append(scope + short_name(tensor))
            else:
                _check_old_input(nodes, boundary, new.name, tensor)
                inputs.append(short_name(tensor))
        added[scope + new.name] = custom_node(scope + new.name, operators[new.op], inputs, new.attrs)

    replacements: dict[str, str] = {}
    for old, tensor in edit.rewire:
        if full_name(old) not in boundary.outputs:
            raise EditError(
                f'"rewire" may redirect only the readers of {_shown(boundary.outputs)}, not of {quoted(old)}.'
            )
        if full_name(old) in replacements:
            raise EditError(f'"rewire" has {quoted(old)} twice.')
        if not is_new(tensor, '"rewire"'):
            raise EditError(
                f'"rewire" sends the readers of {quoted(old)} to {quoted(tensor)}, but they must read one of the new '
                f"nodes: {listing(output_counts)}."
            )
        replacements[full_name(old)] = scope + full_name(tensor)
    if dangling := [tensor for tensor in boundary.outputs if tensor not in replacements]:
        reader = next((name for name, node in nodes.items() if dangling[0] in data_inputs(node)), None)
        who = f"Node {quoted(reader)} still reads" if reader else "The graph's result is still"
        raise EditError(f'{who} {_shown(dangling[:1])}, which is removed. Give its replacement in "rewire".')
    _check_all_used(boundary, {scope + name: added[scope + name] for name in output_counts}, replacements)
    return replacements


def _shown(tensors: Iterable[str]) -> str:
    return listing(map(short_name, tensors))


def _check_removals(nodes: Nodes, boundary: _Boundary, edit: Edit) -> None:
    members = sorted(boundary.members)
    for name in map(short_name, edit.remove):
        if name not in nodes:
            raise EditError(f'"remove" has {quoted(name)}, but the graph has no such node.{suggestion(name, members)}')
        if name not in boundary.members and name not in boundary.constants:
            raise EditError(f"Node {quoted(name)} must stay. The edit may remove only {listing(members)}.")
    if left := [name for name in members if name not in map(short_name, edit.remove)]:
        raise EditError(f'The new node replaces all of {listing(members)}, but "remove" lacks {listing(left)}.')


def _check_new_nodes(nodes: Nodes, edit: Edit, scope: str, operators: Operators, added: Nodes) -> dict[str, int]:
    """Returns the number of outputs of each."""
    output_counts: dict[str, int] = {}
    for new in edit.add:
        if new.name in output_counts or scope + new.name in nodes or scope + new.name in added:
            raise EditError(f"There is already a node named {quoted(scope + new.name)}. Give the new one another name.")
        if new.op not in operators:
            kind = "one of TensorFlow's own ops" if is_stock_op(new.op) else "not declared"
            raise EditError(
                f"New node {quoted(new.name)} has the op {quoted(new.op)}, which is {kind}. "
                f"An edit may add only your operator: {listing(operators)}."
            )
        output_counts[new.name] = len(operators[new.op].outputs)
    if not output_counts:
        raise EditError('"add" is empty, but something must take the place of the removed nodes.')
    return output_counts


def _check_old_input(nodes: Nodes, boundary: _Boundary, reader: str, tensor: str) -> None:
    source = node_of(tensor)
    if full_name(tensor) in boundary.inputs or source in boundary.constants:
        return
    if source not in nodes:
        problem = "is not in the graph"
    else:
        problem = "is removed" if source in boundary.members else "the removed nodes did not read"
    raise EditError(
        f"New node {quoted(reader)} reads {quoted(tensor)}, which {problem}. It may read {_shown(boundary.inputs)}."
    )


def _check_all_used(boundary: _Boundary, added: Nodes, replacements: Mapping[str, str]) -> None:
    read = {tensor for node in added.values() for tensor in data_inputs(node)}
    from_outside = {tensor for tensor in read if node_of(tensor) not in added}
    used = {node.name for node in in_order(added, replacements.values(), from_outside)}
    if unused := [name for name in added if name not in used]:
        raise EditError(f'Nothing uses the new node {quoted(unused[0])}. Name it in "rewire", or leave it out.')
    if ignored := [tensor for tensor in boundary.inputs if tensor not in read]:
        raise EditError(f"The removed nodes read {_shown(ignored)}, so a new node must read it too.")


def _rewired(node: NodeDef, replacements: Mapping[str, str], removed: set[str]) -> NodeDef:
    if not any(node_of(tensor) in removed for tensor in node.input):
        return node
    copy = copy_of(node)
    del copy.input[:]
    for tensor in node.input:
        if node_of(tensor) not in removed:
            copy.input.append(tensor)
        elif not tensor.startswith("^"):
            copy.input.append(short_name(replacements[full_name(tensor)]))
    return copy
