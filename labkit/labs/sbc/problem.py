"""What the operator SBC computes, the pictures that it is tried on, and EAST with that operator in front."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.graph.tf import GraphDef, tf
from labkit.labs import generator
from labkit.models.east import MEANS, roles
from labkit.models.east.workbench import EastWorkbench

HALF_MEANS = np.array(MEANS, np.float16)
SHADES = (np.arange(255 * 8 + 1) / 8).astype(np.float16)
"""From 0 to 255 in eighths, because a resized photograph is not all whole numbers."""
IN_NUMPY = {"Sub": np.subtract, "Mul": np.multiply, "Minimum": np.minimum, "Maximum": np.maximum}


@dataclass(frozen=True)
class Problem:
    """The published operator only subtracts. A variant fuses one more step, before or after the subtraction."""

    op: str = ""
    """The TensorFlow op of that step."""
    values: tuple[float, ...] = ()
    """Its number for each channel."""
    comes_first: bool = False

    @classmethod
    def drawn(cls, random: np.random.Generator) -> Problem:
        """A gain, or a limit that cuts off the brightest or the darkest values."""
        op, first = str(random.choice(["Mul", "Minimum", "Maximum"])), bool(random.integers(2))
        depth = random.permutation(np.arange(12, 28))[:3]
        limit = (255 - depth if op == "Minimum" else depth) - (0 if first else np.round(MEANS))
        gain = 0.5 ** random.permutation([1, 2, 3])  # exact, so a fused multiply-add gives the same bits
        return cls(op, tuple((gain if op == "Mul" else limit).astype(float).tolist()), first)

    @property
    def steps(self) -> list[tuple[str, tuple[float, ...]]]:
        steps = [("Sub", tuple(MEANS)), *[(self.op, self.values)] * bool(self.op)]
        return steps[::-1] if self.comes_first else steps

    def reference(self, images: np.ndarray) -> np.ndarray:
        """As the stock nodes compute it: each step on halves, and rounded to half."""
        for op, values in self.steps:
            images = IN_NUMPY[op](images, np.array(values, np.float16))
        return images

    def diagnose(self, images: np.ndarray, actual: np.ndarray) -> str:
        """For a variant, in words that quote no value."""
        for guess, words in (
            (self, "The results are close. Compute each step in half, with constants that are halves."),
            (PUBLISHED, f"Only the means are subtracted. In your course the operator also has a {self.op}."),
            (Problem(self.op, self.values, not self.comes_first), "The two steps are in the wrong order."),
        ):
            if np.allclose(actual, guess.reference(images), rtol=0, atol=0.3):
                return words
        return "Check that both steps take the number of each element's own channel, and cover every element."


PUBLISHED = Problem()
reference = PUBLISHED.reference


def pictures(seed: int | str, purpose: str, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Noise as large as the means themselves, so that no shortcut comes near the right result."""
    return [SHADES[generator(seed, purpose).integers(len(SHADES), size=shape, dtype=np.uint16)]]


class SbcWorkbench(EastWorkbench):
    """In a variant, the role ``subs`` has the further step's three nodes too."""

    def __init__(self, edition: str, model: str | None = None, problem: Problem = PUBLISHED) -> None:
        super().__init__(edition, model)
        self.problem = problem
        self.extra = [f"{problem.op.lower()}_{channel}" for channel in range(3)] if problem.op else []
        self.roles = {**self.roles, "subs": [*roles.SUBS, *self.extra]}
        self.replaceable = {*self.replaceable, *self.extra, *(f"{name}/y" for name in self.extra)}

    def float_graph(self) -> GraphDef:
        return self._varied(super().float_graph())

    def pricing_graph(self) -> GraphDef:
        return self._varied(super().pricing_graph())

    def _varied(self, published: GraphDef) -> GraphDef:
        """The network was trained with no gain, so stock nodes behind the operator undo one."""
        if not self.extra:
            return published
        with tf.Graph().as_default() as front:
            image = tf.compat.v1.placeholder(tf.float16, (None, *self.input_shapes[roles.INPUT][1:]), roles.INPUT)
            planes: Any = tf.split(image, 3, axis=3, name=roles.SPLIT)
            for op, values in self.problem.steps:
                named = zip(planes, values, roles.SUBS if op == "Sub" else self.extra, strict=True)
                planes = [getattr(tf.raw_ops, op)(x=plane, y=value, name=name) for plane, value, name in named]
            result = tf.cast(tf.concat(planes, 3, name=roles.CONCAT), tf.float32, name=roles.CAST)
            if self.problem.op == "Mul":
                gain = np.array(self.problem.values, np.float32)
                result = tf.raw_ops.Mul(x=result, y=1 / gain, name="undo_gain")
                if self.problem.comes_first:
                    result = tf.raw_ops.Add(x=result, y=np.array(MEANS, np.float32) * (1 / gain - 1), name="undo_offset")
        graph = front.as_graph_def()
        taken = {node.name for node in graph.node}
        for node in (node for node in published.node if node.name not in taken):
            node.input[:] = [result.op.name if name == roles.CAST else name for name in node.input]
            graph.node.append(node)
        return graph
