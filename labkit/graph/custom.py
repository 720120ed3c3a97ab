"""Nodes whose op type is an `Operator`, and the TensorFlow session that runs them.

TensorFlow takes any function in a graph's library as an op type. So an operator becomes a function of its name, whose
one step calls back into Python and launches the kernel. A callback lives only as long as its process, so graphs are
kept with bare nodes, and the library is added each time that one is loaded.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.graph.errors import GraphError, SessionError, listing, quoted, suggestion, tensorflow_reason
from labkit.graph.nodes import attribute, data_inputs, graph_of, make_node, plain_attribute
from labkit.graph.tf import GraphDef, NodeDef, session_config, tf

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator

Operators = Mapping[str, "Operator"]
Launcher = Callable[[NodeDef, Sequence[np.ndarray]], Sequence[np.ndarray]]

LONGEST_ATTRIBUTE = 1024


def is_stock_op(op: str) -> bool:
    return op[:1].isupper() and hasattr(tf.raw_ops, op)


def index_operators(operators: Iterable[Operator]) -> dict[str, Operator]:
    indexed: dict[str, Operator] = {}
    for operator in operators:
        if is_stock_op(operator.name):
            raise GraphError(f"TensorFlow already has an op {quoted(operator.name)}. Give the operator another name.")
        if indexed.setdefault(operator.name, operator) is not operator:
            raise GraphError(f"Two operators are named {quoted(operator.name)}.")
    return indexed


def require_known_op(node: NodeDef, operators: Operators, graph: GraphDef) -> None:
    if node.op in operators or is_stock_op(node.op):
        return
    if all(function.signature.name != node.op for function in graph.library.function):
        raise GraphError(
            f"Node {quoted(node.name)} has the op {quoted(node.op)}, which is neither TensorFlow's nor one of the "
            f"operators given ({listing(operators)})."
        )


def custom_node(name: str, operator: Operator, inputs: Sequence[str], attrs: Mapping[str, Any]) -> NodeDef:
    """A bare node of the operator's type. Attributes that are not given keep the operator's defaults."""
    node = make_node(name, operator.name, inputs)
    for key, value in attrs.items():
        node.attr[key].CopyFrom(attribute(_checked_attribute(name, operator, key, value)))
    node_attributes(node, operator)
    return node


def node_attributes(node: NodeDef, operator: Operator) -> dict[str, Any]:
    """The attributes that the node sets, once it is known to fit its operator."""
    if len(data_inputs(node)) != len(operator.inputs):
        raise GraphError(
            f"Node {quoted(node.name)} has {len(data_inputs(node))} inputs, but {operator.name} takes "
            f"{len(operator.inputs)}: {listing(operator.inputs)}."
        )
    return {
        key: _checked_attribute(node.name, operator, key, plain_attribute(node.attr[key]))
        for key in sorted(node.attr)
        if key in operator.attrs or not key.startswith("_")
    }


def _checked_attribute(name: str, operator: Operator, key: str, value: Any) -> Any:
    """An attribute must be of the same kind as its default."""
    if key not in operator.attrs:
        raise GraphError(
            f"Node {quoted(name)} sets {quoted(key)}, but the attributes of {operator.name} are: "
            f"{listing(operator.attrs)}.{suggestion(key, operator.attrs)}"
        )
    default = operator.attrs[key]
    try:
        if not isinstance(default, list | tuple):
            return _like(default, value)
        if not isinstance(value, list | tuple) or len(value) > LONGEST_ATTRIBUTE:
            raise TypeError(f"a list of at most {LONGEST_ATTRIBUTE} numbers")
        whole = all(isinstance(item, int | np.integer) for item in default or value)
        return tuple(_like(0 if whole else 0.0, item) for item in value)
    except TypeError as error:
        raise GraphError(f"Node {quoted(name)} sets {quoted(key)} to {quoted(value)}, but it needs {error}.") from None


def _like(default: Any, value: Any) -> Any:
    default, value = (each.item() if isinstance(each, np.generic) else each for each in (default, value))
    if isinstance(default, bool | str):
        if type(value) is not type(default) or len(str(value)) > LONGEST_ATTRIBUTE:
            raise TypeError("True or False" if isinstance(default, bool) else "a short text")
        return value
    if isinstance(default, int):
        if type(value) is not int or abs(value) >= 2**63:
            raise TypeError("64-bit whole numbers")
        return value
    if type(value) not in (int, float) or not abs(value) <= float(np.finfo(np.float32).max):
        raise TypeError("finite 32-bit numbers")
    return float(value)


def _function_for(operator: Operator) -> Any:
    """The library function that makes `operator.name` an op type. Each node names its own callback in `token`."""
    function = tf.compat.v1.GraphDef().library.function.add()
    function.signature.name = operator.name
    function.signature.attr.add(name="token", type="string")
    call = function.node_def.add(name="launch", op="PyFunc")
    call.attr["token"].placeholder = "token"
    call.attr["Tin"].list.SetInParent()
    for index, dtype in enumerate(operator.inputs.values()):
        argument = function.signature.input_arg.add(name=f"input_{index}", type=attribute(np.dtype(dtype)).type)
        call.input.append(argument.name)
        call.attr["Tin"].list.type.append(argument.type)
    for index, dtype in enumerate(operator.outputs.values()):
        result = function.signature.output_arg.add(name=f"output_{index}", type=attribute(np.dtype(dtype)).type)
        function.ret[result.name] = f"launch:output:{index}"
        call.attr["Tout"].list.type.append(result.type)
    return function


class Executor:
    """A graph loaded into TensorFlow, which calls `launch` for each custom node."""

    def __init__(self, graph: GraphDef, operators: Operators, launch: Launcher) -> None:
        self._launch = launch
        self._lock = threading.Lock()
        self._context = contextvars.copy_context()
        self._failure: BaseException | None = None
        self._callbacks = tf.Graph()  # A callback is forgotten with the graph that registered it.
        loadable = graph_of(graph.node, graph)
        loadable.library.function.extend(map(_function_for, operators.values()))
        for original, node in zip(graph.node, loadable.node, strict=True):
            node.device = ""
            if "_class" in node.attr:
                del node.attr["_class"]
            if node.op in operators:
                node.ClearField("attr")
                node.attr["token"].s = self._register(original)
        self.graph = tf.Graph()
        try:
            with self.graph.as_default():
                tf.import_graph_def(loadable, name="")
        except (ValueError, TypeError, tf.errors.OpError) as error:
            raise GraphError(f"TensorFlow refuses the graph: {str(error)[:400]}") from None
        config = session_config()
        config.inter_op_parallelism_threads = -1  # Nodes run one by one in this thread, so Ctrl-C reaches a kernel.
        self._session = tf.compat.v1.Session(graph=self.graph, config=config)

    def _register(self, node: NodeDef) -> bytes:
        def callback(*arrays: np.ndarray) -> list[np.ndarray]:
            try:
                return list(self._context.copy().run(self._launch, node, arrays))
            except BaseException as error:
                self._failure = error  # TensorFlow would pass on only its text.
                raise

        with self._callbacks.as_default():
            return tf.compat.v1.py_func(callback, [], [tf.float32])[0].op.get_attr("token")

    def run(self, fetches: Any, feeds: Mapping[str, np.ndarray]) -> Any:
        with self._lock:
            self._context, self._failure = contextvars.copy_context(), None
            try:
                return self._session.run(fetches, dict(feeds))
            except (tf.errors.OpError, ValueError, TypeError) as error:
                node = getattr(error, "node_def", None)
                where = f"Node {quoted(node.name)} cannot run" if node else "The graph cannot run"
                failure = self._failure or SessionError(f"{where}: {tensorflow_reason(error)}.")
            raise failure

    def close(self) -> None:
        self._session.close()
