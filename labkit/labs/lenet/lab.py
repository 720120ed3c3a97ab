"""The lab ``lenet``: four kernels of LeNet-5's backward pass. Marking them needs no TensorFlow."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labkit.errors import LabkitError
from labkit.graph import stock
from labkit.graph.stock.launching import need, record
from labkit.labs import Case, KernelExercise, Lab, generator
from labkit.marking.cases import VISIBLE_SEED
from labkit.marking.exercise import Arrays
from labkit.runtime.memory import Tensor
from labkit.runtime.operator import OperatorRun
from labkit.simt import runtime

if TYPE_CHECKING:
    from labkit.graph.gpu import Call, Rule


Shape = tuple[int, ...]

THREADS = 128
FILTER = 5
TIMED = (8, 28, 28, 6, 1)
"""The first layer's gradient at a batch of 8, and its input channels."""


def _normal(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.normal(size=shape).astype(np.float32)


def _activations(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """Like a ReLU's results on a digit's even strokes: many are 0, and many others are equal."""
    return np.maximum(np.rint(3 * _normal(random, shape)) / 4, 0)


class _Backward(KernelExercise):
    """A kernel that can stand in for the stock one of `op`."""

    op: str
    slips: Mapping[str, Callable[..., np.ndarray]]
    """Advice, and the wrong result that calls for it."""

    @abstractmethod
    def inputs(self, random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
        """Random ones, for a gradient of this shape."""

    def hidden_shape(self, random: np.random.Generator) -> Shape:
        return (int(random.integers(130, 3000)),)

    def described(self, shape: Shape) -> str:
        return f"a gradient of shape {shape}"

    @abstractmethod
    def rule(self, taken: Any, call: Call) -> runtime.DeviceNDArray:
        """Run a node of `op` with what the student wrote."""

    def case(self, seed: int | str, number: int, shape: Shape, **kind: bool) -> Case:
        def make() -> list[np.ndarray]:
            return self.inputs(generator(seed, f"lenet {self.name} {number}"), shape)

        return Case(self.described(shape), make, **kind)  # type: ignore[arg-type]

    def cases(self, seed: int | str) -> list[Case]:
        random = generator(seed, f"lenet {self.name} shapes")
        return [
            *(self.case(VISIBLE_SEED, number, shape) for number, shape in enumerate(self.visible)),
            *(self.case(seed, number, self.hidden_shape(random), hidden=True) for number in range(2)),
        ]

    def diagnose(self, case: Case, inputs: Arrays, outputs: Arrays) -> str:
        slips = self.slips.items()
        return next((words for words, slip in slips if np.allclose(outputs[0], slip(*inputs), 1e-3, 1e-3)), "")


class _LaunchedByTheLab(_Backward):
    """With a thread for each element of its last input. Its result has the shape of its first."""

    def launch(self, kernel: Any, *arrays: Tensor) -> runtime.DeviceNDArray:
        result = runtime.device_array_like(arrays[0])
        stock.launch(kernel, -(-arrays[-1].size // THREADS), THREADS, *arrays, result)
        result.require_written("result", "Write every element, even those that are 0.")
        return result

    def run(self, taken: Any, case: Case, inputs: Arrays, expected: Arrays) -> OperatorRun:
        placed = list(map(runtime.place, inputs))
        with stock.recording(detailed=True) as launches:
            result = self.launch(taken, *placed)
        pairs = zip(taken.parameters, inputs, placed, strict=False)
        changed = tuple(name for name, before, after in pairs if not np.array_equal(before, after.contents))
        return OperatorRun([result.contents], tuple(launches), changed)


class ReluBackward(_LaunchedByTheLab):
    name = subject = "relu_backward"
    op = "ReluGrad"
    first_step = "Start with relu_backward: let the gradient through where the output is above 0."
    parameters = ("outputs", "gradient", "result")
    visible = ((8,), (256,), (1001,))
    slips = {  # noqa: RUF012
        "An output of exactly 0 was switched off, so test with > and not >=.": lambda outputs, gradient: gradient,
        "It is the output's sign that decides, and not the gradient's.": lambda _, gradient: np.maximum(gradient, 0),
    }

    def inputs(self, random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
        return [_activations(random, shape), _normal(random, shape)]

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        outputs, gradient = inputs
        return [np.where(outputs > 0, gradient, np.float32(0))]

    def rule(self, taken: Any, call: Call) -> runtime.DeviceNDArray:
        gradient, outputs = call.arrays()
        return self.launch(taken, outputs.ravel(), gradient.ravel()).reshape(outputs.shape)


class Descend(_LaunchedByTheLab):
    name = subject = "descend"
    op = "ResourceApplyGradientDescent"
    first_step = "Write descend: move each weight against its gradient, by rate[0] times it."
    parameters = ("weights", "rate", "gradient", "result")
    visible = ((6,), (256,), (2401,))
    slips = {  # noqa: RUF012
        "That goes uphill. The gradient points to a larger loss, so subtract it.": lambda w, rate, g: w + rate * g,
        "The rate is left out.": lambda w, rate, g: w - g,
    }

    def inputs(self, random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
        return [_normal(random, shape), random.uniform(0.05, 0.5, 1).astype(np.float32), _normal(random, shape)]

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        weights, rate, gradient = inputs
        return [weights - rate * gradient]

    def rule(self, taken: Any, call: Call) -> runtime.DeviceNDArray:
        return self.launch(taken, *(each.ravel() for each in call.arrays())).reshape(call.array(0).shape)


def _routed(choose: Callable[[np.ndarray], np.ndarray], images: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """`choose` gives each of a window's four places its share of the gradient."""
    n, height, width, channels = gradient.shape
    windows = images.reshape(n, height, 2, width, 2, channels).transpose(0, 1, 3, 5, 2, 4).reshape(*gradient.shape, 4)
    shares = (choose(windows) * gradient[..., None]).reshape(*gradient.shape, 2, 2)
    return shares.transpose(0, 1, 4, 2, 5, 3).reshape(images.shape).astype(np.float32)


def _first_largest(order: Sequence[int], windows: np.ndarray) -> np.ndarray:
    return np.array(order)[windows[..., order].argmax(axis=-1)][..., None] == np.arange(4)


class PoolBackward(_LaunchedByTheLab):
    name = subject = "pool_backward"
    op = "MaxPoolGrad"
    first_step = "Write pool_backward: find the largest of a 2 x 2 window, and give it the window's gradient."
    parameters = ("images", "gradient", "result")
    visible = ((1, 2, 3, 1), (2, 5, 5, 16), (3, 7, 2, 5))
    slips = {  # noqa: RUF012
        "Equal values all got the gradient. Only the first of them may, or it is counted twice.": partial(
            _routed, lambda windows: windows == windows.max(axis=-1, keepdims=True)
        ),
        "The last of equal values won. The first must: compare with > and not >=.": partial(
            _routed, partial(_first_largest, [3, 2, 1, 0])
        ),
        "Equal values are taken column by column. Go through the window row by row.": partial(
            _routed, partial(_first_largest, [0, 2, 1, 3])
        ),
    }

    def hidden_shape(self, random: np.random.Generator) -> Shape:
        return tuple(random.integers((2, 3, 3, 2), (5, 12, 12, 9)).tolist())

    def inputs(self, random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
        n, height, width, channels = shape
        return [_activations(random, (n, 2 * height, 2 * width, channels)), _normal(random, shape)]

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        return [_routed(partial(_first_largest, [0, 1, 2, 3]), *inputs)]

    def rule(self, taken: Any, call: Call) -> runtime.DeviceNDArray:
        images, gradient = call.array(0), call.array(2)
        halves = call.attribute("ksize") == call.attribute("strides") == [1, 2, 2, 1]
        need(halves and images.size == 4 * gradient.size, "pool_backward takes whole 2 x 2 windows, side by side.")
        return self.launch(taken, images, gradient)


def filter_gradient(images: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    windows = sliding_window_view(images.astype(np.float64), (FILTER, FILTER), axis=(1, 2))
    return np.einsum("nyxcij,nyxk->ijck", windows, gradient).astype(np.float32)


class FilterBackward(_Backward):
    name = subject = "filter_backward"
    launcher = "launch_filter_backward"
    op = "Conv2DBackpropFilter"
    first_step = "Write filter_backward: for each weight, add up pixel times gradient over all images and places."
    timed_work = "the first layer at a batch of 8"
    visible = ((1, 2, 3, 1, 1), (2, 10, 10, 16, 6), (3, 7, 2, 3, 2))
    slips = {  # noqa: RUF012
        "The result's dy and dx are swapped.": lambda x, g: filter_gradient(x, g).swapaxes(0, 1),
        "Only the first image is counted. Add up the whole batch.": lambda x, g: filter_gradient(x[:1], g[:1]),
        "That is the average over the batch. The sum is needed.": lambda x, g: filter_gradient(x, g) / len(x),
    }

    def hidden_shape(self, random: np.random.Generator) -> Shape:
        return tuple(random.integers((2, 3, 3, 2, 1), (5, 14, 14, 9, 5)).tolist())

    def described(self, shape: Shape) -> str:
        return f"a gradient of shape {shape[:4]}, with {shape[4]} channel(s) in the images"

    def cases(self, seed: int | str) -> list[Case]:
        timed = self.case(VISIBLE_SEED, -1, TIMED, timed=True), self.case(seed, -1, TIMED, timed=True, hidden=True)
        return sorted([*super().cases(seed), *timed], key=lambda case: case.hidden)

    def inputs(self, random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
        n, height, width, _, channels = shape
        return [_normal(random, (n, height + FILTER - 1, width + FILTER - 1, channels)), _normal(random, shape[:4])]

    def expected(self, case: Case, inputs: Arrays) -> list[np.ndarray]:
        return [filter_gradient(*inputs)]

    def rule(self, taken: Any, call: Call) -> runtime.DeviceNDArray:
        shape, plain = call.numbers(1), call.attribute("strides") == call.attribute("dilations", [1] * 4) == [1] * 4
        fits = plain and shape[:2] == [FILTER, FILTER] and call.attribute("padding") == "VALID"
        need(fits, "filter_backward takes 5 x 5 filters, with no padding and no stride.")
        result = runtime.device_array(shape, np.float32)
        record(taken.run([call.array(0), call.array(2), result], {}).launches)
        result.require_written("result")
        return result


EXERCISES = (ReluBackward(), Descend(), PoolBackward(), FilterBackward())
LAB = Lab(
    "how a framework runs and trains a network on a GPU",
    EXERCISES,
    needs=["intro-simt"],
    hours=3,
    week=12.5,
    weight=0.5,
    data="generated tensors, in LeNet-5's shapes and others",
)


def rules(written: Iterable[Any]) -> dict[str, Rule]:
    """Rules that make a `GpuSession` use these kernels of an answer. For filter_backward, give its launcher."""
    by_name = {each.launcher or each.subject: each for each in EXERCISES}
    found: dict[str, Rule] = {}
    for taken in written:
        exercise = by_name.get(getattr(taken, "__name__", ""))
        if exercise is None:
            raise LabkitError(f"{taken!r} is none of this lab's {', '.join(by_name)}.")
        found[exercise.op] = partial(exercise.rule, taken)
    return found
