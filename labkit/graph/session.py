"""Running a graph: TensorFlow computes the stock nodes, and the simulator runs the custom ones."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from labkit.graph import offline, pricing
from labkit.graph.cache import DiskCache, content_key
from labkit.graph.custom import Executor, index_operators, node_attributes, require_known_op
from labkit.graph.errors import SessionError, quoted
from labkit.graph.launching import launch_node
from labkit.graph.layers import collapsed
from labkit.graph.nodes import by_name, data_inputs, declared_shape, element_type, find, fits, full_name, in_order
from labkit.graph.options import SessionOptions
from labkit.graph.placement import place
from labkit.graph.shapes import InputShapes
from labkit.graph.tf import GraphDef, NodeDef, tf

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator, OperatorRun

DEFAULT_OFFLINE_MODEL = "model.offline"


class Session:
    """A graph that is ready to run. Leave the graph unchanged while its session is open."""

    def __init__(
        self, graph: GraphDef, operators: Iterable[Operator] = (), options: SessionOptions | None = None
    ) -> None:
        self.graph = graph
        self.options = options or SessionOptions()
        self.operator_runs: dict[str, list[OperatorRun]] = {}
        """By node, for the last run: one record for each copy of the model."""
        self._nodes = by_name(graph)
        self._operators = index_operators(operators)
        for node in graph.node:
            require_known_op(node, self._operators, graph)
            if node.op in self._operators:
                node_attributes(node, self._operators[node.op])
        self.placements = place(in_order(collapsed(self._nodes)), self._operators, self.options)
        """By node: `.where` is "mlu" or "host", and `.note` says why. Nodes that do no work are left out."""
        self._executor: Executor | None = None
        self._node_keys: dict[str, str] = {}
        if target := self.options.save_offline_model:
            self.save(DEFAULT_OFFLINE_MODEL if target is True else target)

    def run(self, fetches: str | Sequence[str], feeds: Mapping[str, Any]) -> Any:
        """The value of one tensor, or a list of several. Only the nodes between the feeds and the fetches run."""
        self.operator_runs = {}
        values = self._run(self._tensors(fetches), self._arrays(feeds))
        return values[0] if isinstance(fetches, str) else values

    def run_cached(
        self,
        fetches: str | Sequence[str],
        feeds: Mapping[str, Any],
        cache: DiskCache,
        cut: str | Sequence[str] | None = None,
    ) -> Any:
        """Like `run`, but the part after the `cut` tensors runs only if the cache has not seen their bytes.

        The default cut is the outputs of the custom nodes, which always run. The key covers the ops and weights after
        the cut but no names, so graphs that differ only before the cut share their entries.
        """
        self.operator_runs = {}
        wanted, fed = self._tensors(fetches), self._arrays(feeds)
        cut_tensors = [] if cut is None else self._tensors(cut)
        for node in in_order(self._nodes, wanted, fed):
            if node.op in self._operators:
                cut_tensors += [f"{node.name}:{port}" for port in range(len(self._operators[node.op].outputs))]
        if cut_tensors := [tensor for tensor in dict.fromkeys(cut_tensors) if tensor not in fed]:
            fed |= dict(zip(cut_tensors, self._run(cut_tensors, fed), strict=True))
        key = self._key(wanted, fed)
        found = cache.get(key)
        if found is None:
            found = {str(index): value for index, value in enumerate(self._run(wanted, fed))}
            cache.put(key, found)
        return found["0"] if isinstance(fetches, str) else list(found.values())

    def price(self, input_shapes: InputShapes, outputs: Sequence[str] | None = None) -> pricing.Latency:
        """The simulated latency of one run. See `labkit.graph.price`."""
        return pricing.price(self.graph, input_shapes, self._operators.values(), self.options, outputs=outputs)

    def save(self, path: str | Path) -> Path:
        """Write an offline model: the graph, the options and the source of its operators, in one file."""
        used = [operator for op, operator in self._operators.items() if any(node.op == op for node in self.graph.node)]
        return offline.write(Path(path), offline.OfflineModel(self.graph, used, self.options))

    def close(self) -> None:
        """Free TensorFlow's copy of the graph. A later run loads it again."""
        if self._executor is not None:
            self._executor.close()
            self._executor = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _tensors(self, names: str | Sequence[str]) -> list[str]:
        tensors = [full_name(name) for name in ([names] if isinstance(names, str) else names)]
        for tensor in tensors:
            find(self._nodes, tensor)
        return tensors

    def _arrays(self, feeds: Mapping[str, Any]) -> dict[str, np.ndarray]:
        arrays = {}
        for name, value in feeds.items():
            node, array = find(self._nodes, name), np.asarray(value)
            if array.dtype.kind not in "biuf":
                raise SessionError(f"The feed for {quoted(name)} must be an array of numbers, not of {array.dtype}.")
            if node.op == "Placeholder":
                array = array.astype(element_type(node, "dtype"), copy=False)
            arrays[full_name(name)] = array
        return arrays

    def _run(self, wanted: list[str], fed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        copies = self.options.data_parallelism
        if copies == 1:
            return self._run_one_copy(wanted, fed)
        for name, array in fed.items():
            if not array.ndim or len(array) % copies:
                raise SessionError(
                    f"data_parallelism is {copies}, which does not divide the batch of {quoted(name)}: {array.shape}."
                )
        parts = [
            self._run_one_copy(wanted, {name: np.split(array, copies)[copy] for name, array in fed.items()})
            for copy in range(copies)
        ]
        return [np.concatenate(list(map(np.atleast_1d, values))) for values in zip(*parts, strict=True)]

    def _run_one_copy(self, wanted: list[str], fed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        for node in in_order(self._nodes, wanted, fed):
            if node.op == "Placeholder":
                raise SessionError(f"The input {quoted(node.name)} is needed, but was not fed.")
        for name, array in fed.items():
            node = find(self._nodes, name)
            if node.op == "Placeholder" and not fits(array.shape, declared_shape(node)):
                raise SessionError(
                    f"Input {quoted(node.name)} has the shape {declared_shape(node)}, not {array.shape}."
                )
        if self._executor is None:
            self._executor = Executor(self.graph, self._operators, self._launch)
        return [np.asarray(value) for value in self._executor.run(wanted, fed)]

    def _launch(self, node: NodeDef, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        run = launch_node(node, self._operators[node.op], arrays, self.options)
        self.operator_runs.setdefault(node.name, []).append(run)
        return run.outputs

    def _key(self, wanted: list[str], fed: Mapping[str, np.ndarray]) -> str:
        """A tensor's key is made of its op and its inputs' keys, down to the weights and the fed bytes."""
        keys: dict[str, str] = {}

        @functools.cache
        def key_of(tensor: str) -> str:
            name, _, port = tensor.rpartition(":")
            return content_key(fed[tensor]) if tensor in fed else f"{keys[name]}:{port}"

        for node in in_order(self._nodes, wanted, fed):
            if node.name not in self._node_keys:
                attrs = [(key, node.attr[key].SerializeToString(deterministic=True)) for key in sorted(node.attr)]
                parts = [part for key, value in attrs if not key.startswith("_") for part in (key, value)]
                self._node_keys[node.name] = content_key(node.op, *parts)
            keys[node.name] = content_key(self._node_keys[node.name], *map(key_of, data_inputs(node)))
        library = self.graph.library.SerializeToString(deterministic=True)
        return content_key(tf.__version__, library, str(self.options.data_parallelism), *map(key_of, wanted))


def load_offline_model(path: str | Path) -> Session:
    """A session from a file that `Session.save` wrote. The operators' source is compiled again, never executed."""
    model = offline.read(Path(path))
    return Session(model.graph, model.operators, model.options)
