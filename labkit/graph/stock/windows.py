"""A window that slides over pictures, as convolution and pooling have it. Pictures are batch x y x x x channels."""

# mypy: allow-untyped-defs

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from labkit import cuda
from labkit.graph.stock.launching import need

Pair = tuple[int, int]


@dataclass(frozen=True)
class Sliding:
    """Each field is for y, then x."""

    size: Pair
    stride: Pair
    margin: Pair
    """How far the first window starts before the picture."""
    places: Pair

    @classmethod
    def over(cls, shape: Sequence[int], size: Sequence[int], stride: Sequence[int], padding: str) -> Sliding:
        """With TensorFlow's two paddings. "SAME" puts an odd row or column of padding last."""
        need(padding in ("VALID", "SAME"), f'The padding is {padding!r}, and not "VALID" or "SAME".')
        need(len(shape) == 4 and min(shape) > 0, f"{tuple(shape)} is not batch x height x width x channels.")
        need(len(size) == len(stride) == 2 and min(*size, *stride) > 0, "A window has two sizes and strides from 1 up.")
        axes = []
        for length, window, step in zip(shape[1:3], size, stride, strict=True):
            places = -(-(length if padding == "SAME" else length - window + 1) // step)
            need(places > 0, f"A window of {tuple(size)} does not fit in pictures of shape {tuple(shape)}.")
            axes.append((window, step, max((places - 1) * step + window - length, 0) // 2, places))
        return cls(*zip(*axes, strict=True))

    @property
    def arguments(self) -> tuple[int, ...]:
        """As the kernels take them: step_y, step_x, top, left."""
        return (*self.stride, *self.margin)


@cuda.jit(device=True)
def covered(start, size, length):
    """The rows or columns of the picture under a window that starts there: the first, and one past the last."""
    return max(start, 0), min(start + size, length)


@cuda.jit(device=True)
def covering(at, size, step, places):
    """The windows that hold a row or column, which is counted with the margin: the first, and one past the last."""
    return max(at - size + step, 0) // step, min(at // step + 1, places)
