"""What a course's variant changes in the batched product, and BERT with such products in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit import graph as graphs
from labkit.graph.nodes import graph_of, make_constant, make_node
from labkit.graph.tf import GraphDef, NodeDef
from labkit.labs import Case
from labkit.marking.cases import errors
from labkit.models.bert.fused import Formats
from labkit.models.bert.workbench import BertWorkbench

OPERANDS = ("left", "right")
TENSORS = (*OPERANDS, "result")
HALF = np.dtype(np.float16)
ALIKE = 0.02
"""The relative L2 error within which a result is taken to be a guess's."""


@dataclass(frozen=True)
class Problem:
    """The published operator is a plain product. A variant has another layout, and a fused activation."""

    heads_first: str = ""
    """The one of `TENSORS` whose two batch axes are stored the other way round."""
    activated: str = ""
    """The one that goes through a leaky ReLU inside the operator."""
    slope: float = 1.0
    """For negative values. It is a power of two, so that it can be undone exactly."""

    @classmethod
    def drawn(cls, random: np.random.Generator) -> Problem:
        heads_first, activated = random.choice(TENSORS, 2).tolist()
        return cls(heads_first, activated, float(random.choice([0.5, 0.25, 0.125])))

    def stored(self, tensor: str, array: np.ndarray) -> np.ndarray:
        """From the published layout to this one, or back."""
        return np.ascontiguousarray(array.swapaxes(0, 1)) if tensor == self.heads_first else array

    def posed(self, case: Case) -> Case:
        """A case of the published problem, as this one has it."""
        if self.heads_first not in OPERANDS:
            return case
        description = f"{case.description} ({self.heads_first} has its batch axes swapped)"
        return replace(
            case, description=description, make_inputs=lambda: list(map(self.stored, OPERANDS, case.make_inputs()))
        )

    def operands(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What the plain product inside the operator multiplies."""
        return [self._activated(name, self.stored(name, array)) for name, array in zip(OPERANDS, inputs, strict=True)]

    def reference(self, inputs: Sequence[np.ndarray], attrs: Mapping[str, Any]) -> np.ndarray:
        """Summed in double precision, so that every computer rounds it to the same halves."""
        product = np.matmul(*as_multiplied(self.operands(inputs), attrs), dtype=np.float64)
        return self.stored("result", self._activated("result", product).astype(HALF))

    def product_in(self, result: np.ndarray) -> np.ndarray:
        """The plain product that a result was made from, in float32."""
        return replace(self, slope=1 / self.slope)._activated("result", self.stored("result", np.asarray(result, np.float32)))

    def diagnose(self, inputs: Sequence[np.ndarray], attrs: Mapping[str, Any], actual: np.ndarray) -> str:
        """For a mistake in what the variant adds, or else ""."""
        if not self.activated or errors(actual, self.reference(inputs, attrs)).diff2 <= ALIKE:
            return ""
        for other in ("", *TENSORS):
            if errors(actual, replace(self, activated=other).reference(inputs, attrs)).diff2 <= ALIKE:
                found = f"is applied to {other}" if other else "is missing"
                return f"The leaky ReLU {found}. In your course the operator applies it to {self.activated}."
        if actual.size > actual[0, 0].size:
            first, wanted = actual[0, 0], self.reference(inputs, attrs)[0, 0]
            if errors(first, wanted).diff2 <= ALIKE:
                return (
                    f"The first matrix is right, and later ones are not. In your course {self.heads_first} has its two "
                    "batch axes swapped, so check which matrix of each tensor a job takes."
                )
        return ""

    def _activated(self, tensor: str, array: np.ndarray) -> np.ndarray:
        return np.where(array < 0, array * self.slope, array) if tensor == self.activated else array


PUBLISHED = Problem()


def as_multiplied(inputs: Sequence[np.ndarray], attrs: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The operands in float32, as [..., m, k] and [..., k, n]."""
    left, right = (array.astype(np.float32) for array in inputs)
    return left.mT if attrs["adj_x"] else left, right.mT if attrs["adj_y"] else right


class BmmWorkbench(BertWorkbench):
    """In a variant, the role ``product`` is all the stock nodes that the operator replaces, and ``result`` the last.

    BERT was trained with plain products. So a stock node outside the operator undoes each further step inside it.
    """

    def __init__(self, edition: str, model: str | None = None, problem: Problem = PUBLISHED) -> None:
        super().__init__(edition, model)
        self.problem = problem

    def float_graph(self) -> GraphDef:
        return self._varied(super().float_graph())

    def pricing_graph(self) -> GraphDef:
        return self._varied(super().pricing_graph())

    def slots(self, priced: bool = False, formats: Formats | None = None) -> list[graphs.Slot]:
        slots = super().slots(priced, formats)
        return slots if self.problem == PUBLISHED else list(map(self._varied_slot, slots))

    def _ops(self, tensor: str) -> list[str]:
        """The operator's steps on one tensor, from the plain product outwards."""
        return ["LeakyRelu"] * (tensor == self.problem.activated) + ["Transpose"] * (tensor == self.problem.heads_first)

    def _varied_slot(self, slot: graphs.Slot) -> graphs.Slot:
        (product,) = slot.nodes
        nodes = [product, *(f"{product}/{tensor}_{op}" for tensor in TENSORS for op in self._ops(tensor))]
        roles = {**slot.roles, "product": nodes, "result": product}
        for tensor in TENSORS:
            if ops := self._ops(tensor):
                roles[tensor] = f"{product}/{'undo_' * (tensor in OPERANDS)}{tensor}_{ops[-1]}"
        return replace(slot, nodes=nodes, roles=roles)

    def _varied(self, published: GraphDef) -> GraphDef:
        if self.problem == PUBLISHED:
            return published
        nodes: list[NodeDef] = []
        results: dict[str, str] = {}

        def there_and_back(product: str, tensor: str, source: str) -> str:
            ops, is_operand = self._ops(tensor), tensor in OPERANDS
            for op, undoes in [*((op, is_operand) for op in ops), *((op, not is_operand) for op in reversed(ops))]:
                name = f"{product}/{'undo_' * undoes}{tensor}_{op}"
                if op == "Transpose":
                    nodes.append(make_constant(f"{name}/perm", np.array([1, 0, 2, 3], np.int32)))
                    nodes.append(make_node(name, op, [source, f"{name}/perm"], T=HALF, Tperm=np.dtype(np.int32)))
                else:
                    slope = 1 / self.problem.slope if undoes else self.problem.slope
                    nodes.append(make_node(name, op, [source], T=HALF, alpha=slope))
                source = name
            return source

        graph = graph_of(published.node, published)
        for node in graph.node:
            node.input[:] = [results.get(source, source) for source in node.input]
            if node.op == "BatchMatMulV2":
                node.input[:] = [there_and_back(node.name, *pair) for pair in zip(OPERANDS, node.input, strict=True)]
            nodes.append(node)
            if node.op == "BatchMatMulV2":
                results[node.name] = there_and_back(node.name, "result", node.name)
        return graph_of(nodes, published)
