"""Running a graph node by node: on the GPU where a rule allows, and otherwise on the host, through TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from labkit.graph import stock
from labkit.graph.custom import Executor, is_stock_op, require_known_op
from labkit.graph.errors import SessionError, quoted, suggestion
from labkit.graph.gpu import free_ops
from labkit.graph.gpu.rules import RULES, Rule
from labkit.graph.gpu.timeline import Step, Timeline
from labkit.graph.gpu.values import Call, Value
from labkit.graph.nodes import (
    by_name,
    data_inputs,
    declared_shape,
    element_type,
    find,
    fits,
    full_name,
    graph_of,
    in_order,
    node_of,
    short_name,
    split_tensor,
)
from labkit.graph.options import EVERY_OP
from labkit.graph.stock_costs import HOST
from labkit.graph.tf import GraphDef, NodeDef, tf
from labkit.simt import device

_UPDATES: Mapping[str, Callable[..., np.ndarray]] = {
    "AssignAddVariableOp": np.add,
    "AssignSubVariableOp": np.subtract,
    "ResourceApplyGradientDescent": lambda weights, rate, gradient: weights - rate * gradient,
}
"""What each does on the host, where TensorFlow cannot help: the variables are this session's own."""
_WRITES = {"AssignVariableOp", *_UPDATES}
_VARIABLE_OPS = {"VarHandleOp", "ReadVariableOp", *_WRITES}
_BRANCHING_OPS = {"Switch", "Merge", "Enter", "Exit", "NextIteration"}


@dataclass
class _Run:
    values: dict[str, Value]
    """By tensor."""
    variables: dict[str, Value]
    steps: list[Step] = field(default_factory=list)

    def copied(self, value: Value, op: str) -> None:
        seconds = device.current().host_copy_seconds(value.either.nbytes)
        self.steps.append(Step(short_name(value.name), op, "pcie", seconds, f"{value.either.nbytes:,} bytes"))

    def on_host(self, value: Value) -> np.ndarray:
        if value.host is None:
            value.host = value.either.copy_to_host()
            self.copied(value, "CopyToHost")
        return value.host


class GpuSession:
    """A graph that is ready to run on the GPU in force. Variables keep their values, on the GPU, between runs.

    `rules` adds to or replaces the stock rules, by op. Ops in `optype_black_list` run on the host; "*" is all of them.
    `detailed` keeps what the views of single warps need, which costs time and memory.
    """

    def __init__(
        self,
        graph: GraphDef,
        *,
        rules: Mapping[str, Rule] | None = None,
        optype_black_list: Collection[str] = (),
        detailed: bool = False,
    ) -> None:
        self._nodes, self._rules, self._detailed = by_name(graph), {**RULES, **(rules or {})}, detailed
        self._barred = {optype_black_list} if isinstance(optype_black_list, str) else set(optype_black_list)
        for op in (*self._rules, *(self._barred - {EVERY_OP})):
            if not is_stock_op(op):
                raise SessionError(f"TensorFlow has no op {quoted(op)}.{suggestion(op, dir(tf.raw_ops))}")
        unordered = graph_of(graph.node, graph)  # TensorFlow is to run one node at a time, and none that it waits for.
        for node in unordered.node:
            require_known_op(node, {}, graph)
            node.input[:] = data_inputs(node)
        self._host = Executor(unordered, {}, lambda node, arrays: ())
        self._variables: dict[str, Value] = {}
        self._folded: dict[str, tuple[list[Any], list[Value]]] = {}
        self.timeline = self._timeline([])
        """Of the last run."""

    def run(self, fetches: str | Sequence[str], feeds: Mapping[str, Any] | None = None) -> Any:
        """The value of one tensor, or a list of several. A node with no output gives None.

        Variables are written as late as the graph allows, and a run that fails writes none.
        """
        wanted = [full_name(name) for name in ([fetches] if isinstance(fetches, str) else fetches)]
        for tensor in wanted:
            name, port = split_tensor(tensor)
            if port >= max(len(self._operation(find(self._nodes, name)).outputs), 1):
                raise SessionError(f"The graph has no tensor {quoted(tensor)}: its node has fewer outputs.")
        fed = {full_name(name): self._fed(name, given) for name, given in (feeds or {}).items()}
        run = _Run(dict(fed), dict(self._variables))
        for node in self._schedule(wanted, fed):
            outputs = self._evaluate(run, node)
            run.values |= {f"{node.name}:{port}": value for port, value in enumerate(outputs)} | fed
        results = [run.on_host(run.values[tensor]).copy() if tensor in run.values else None for tensor in wanted]
        self._variables, self.timeline = run.variables, self._timeline(run.steps)
        return results[0] if isinstance(fetches, str) else results

    def close(self) -> None:
        """Free TensorFlow's copy of the graph, and the GPU's memory. The session cannot be used again."""
        self._host.close()
        self._variables, self._folded = {}, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @staticmethod
    def _timeline(steps: Sequence[Step]) -> Timeline:
        return Timeline(tuple(steps), device.current().name, int(device.current().sms))

    def _operation(self, node: NodeDef) -> Any:
        return self._host.graph.get_operation_by_name(node.name)

    def _fed(self, tensor: str, given: Any) -> Value:
        node, array = find(self._nodes, tensor), np.array(given)
        outputs, port = self._operation(node).outputs, split_tensor(tensor)[1]
        if port >= len(outputs) or not outputs[port].dtype.is_numpy_compatible:
            raise SessionError(f"The graph has no tensor of numbers called {quoted(tensor)}.")
        dtype = np.dtype(outputs[port].dtype.as_numpy_dtype)
        if array.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu") and array.size:
            raise SessionError(f"The feed for {quoted(tensor)} must be an array of {dtype}, not of {array.dtype}.")
        if node.op == "Placeholder" and not fits(array.shape, declared_shape(node)):
            raise SessionError(f"Input {quoted(node.name)} has the shape {declared_shape(node)}, not {array.shape}.")
        return Value(tensor, array.astype(dtype))

    def _schedule(self, wanted: Sequence[str], fed: Collection[str]) -> list[NodeDef]:
        order, late = in_order(self._nodes, wanted, fed), set[str]()
        for node in order:
            self._require_runnable(node)
            if node.op in _WRITES or any(node_of(tensor) in late for tensor in node.input):
                late.add(node.name)
        return sorted(order, key=lambda node: node.name in late)

    def _require_runnable(self, node: NodeDef) -> None:
        if node.op == "Placeholder":
            raise SessionError(f"The input {quoted(node.name)} is needed, but was not fed.")
        operation = self._operation(node)
        tensors = (*operation.inputs, *operation.outputs)
        has_state = node.op == "VariableV2" or not all(tensor.dtype.is_numpy_compatible for tensor in tensors)
        if node.op in _BRANCHING_OPS or (has_state and node.op not in _VARIABLE_OPS):
            raise SessionError(
                f"Node {quoted(node.name)} is a {node.op}, which a GpuSession cannot run. It takes graphs with no "
                "branches, whose only state is resource variables, changed by assignment or plain gradient descent."
            )

    def _evaluate(self, run: _Run, node: NodeDef) -> list[Value]:
        if node.op in _VARIABLE_OPS:
            return self._use_variable(run, node)
        inputs = [run.values[tensor] for tensor in data_inputs(node)]
        if free_ops.reads_only_shapes(node):
            return self._fold(node, [each.either.shape for each in inputs], lambda: free_ops.from_shapes(node, inputs))
        if node.op == "Const":
            return self._fold(node, [], lambda: [tf.make_ndarray(node.attr["value"].tensor)])
        if (outputs := free_ops.renamed(node, inputs)) is not None:
            return outputs
        if all(each.is_constant for each in inputs) and not self._operation(node).op_def.is_stateful:
            return self._fold(node, inputs, lambda: self._in_tensorflow(node, [each.either for each in inputs]))
        return self._compute(run, node, inputs, lambda arrays: self._in_tensorflow(node, arrays))

    def _fold(self, node: NodeDef, key: list[Any], compute: Callable[[], Sequence[np.ndarray]]) -> list[Value]:
        """A constant, which is worked out again only if the shapes or constants behind it have changed."""
        if node.name not in self._folded or self._folded[node.name][0] != key:
            self._folded[node.name] = key, [Value(node.name, array, is_constant=True) for array in compute()]
        return self._folded[node.name][1]

    def _use_variable(self, run: _Run, node: NodeDef) -> list[Value]:
        if node.op == "VarHandleOp":
            return []
        handle, *others = data_inputs(node)
        name, inputs = node_of(handle), [run.values[tensor] for tensor in others]
        if node.op == "AssignVariableOp":
            run.variables[name] = inputs[0]
            return []
        if name not in run.variables:
            raise SessionError(f"The variable {quoted(name)} has no value yet. Run the graph's initialiser first.")
        current = run.variables[name]
        if node.op == "ReadVariableOp":
            if current.is_constant:  # It starts in place, but what is computed from it must not be folded.
                is_for_kernels = element_type(node, "dtype") == np.float32
                card = Call(node, [current]).array(0) if is_for_kernels else None
                run.variables[name] = Value(name, current.host, card)
            return [run.variables[name]]
        if inputs[-1].either.shape != current.either.shape:
            shapes = f"{current.either.shape} by {inputs[-1].either.shape}"
            raise SessionError(f"Node {quoted(node.name)} cannot change a variable of shape {shapes}.")
        (run.variables[name],) = self._compute(run, node, [current, *inputs], lambda xs: [_UPDATES[node.op](*xs)])
        return []

    def _compute(
        self, run: _Run, node: NodeDef, inputs: Sequence[Value], on_host: Callable[[list[np.ndarray]], Sequence[Any]]
    ) -> list[Value]:
        try:
            return self._on_gpu(run, node, inputs)
        except stock.UnsupportedError as error:
            reason = str(error).rstrip(".")
        arrays = [run.on_host(value) for value in inputs]
        results = [np.asarray(each) for each in on_host(arrays)]
        seconds = HOST.op_seconds + sum(each.nbytes for each in (*arrays, *results)) / HOST.memory_rate
        run.steps.append(Step(node.name, node.op, "host", seconds, reason))
        return [Value(f"{node.name}:{port}", array) for port, array in enumerate(results)]

    def _on_gpu(self, run: _Run, node: NodeDef, inputs: Sequence[Value]) -> list[Value]:
        if self._barred & {node.op, EVERY_OP}:
            raise stock.UnsupportedError("It is in optype_black_list.")
        if "CPU" in node.device.upper():
            raise stock.UnsupportedError("It is pinned to the CPU.")
        if node.op not in self._rules:
            raise stock.UnsupportedError(f"The GPU has no kernel for {node.op}.")
        call = Call(node, inputs)
        with stock.recording(detailed=self._detailed) as launches:
            given = self._rules[node.op](call)
        for value, array in call.uploads.items():
            value.card = array
            if not value.is_constant:
                run.copied(value, "CopyToGPU")
        if launches:
            run.steps.append(Step(node.name, node.op, "gpu", sum(x.seconds for x in launches), "", tuple(launches)))
        outputs = given if isinstance(given, tuple) else (given,)
        return [Value(f"{node.name}:{port}", card=array) for port, array in enumerate(outputs)]

    def _in_tensorflow(self, node: NodeDef, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        operation = self._operation(node)
        outputs, _ = self._host.run(
            (list(operation.outputs), operation), dict(zip(data_inputs(node), arrays, strict=True))
        )
        return list(map(np.asarray, outputs))
