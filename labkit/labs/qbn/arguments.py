"""The arguments of quantised batch norm, and the status that each fault in them gets."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral, Real
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.runtime.memory import Tensor

TYPES = ("int8", "uint8", "int32")
_OPTIONAL = ("weight", "bias")


class Status(IntEnum):
    SUCCESS = 0
    PARAM_NULLPTR = 161001
    PARAM_INVALID = 161002
    RUNTIME_ERROR = 361001


class Refusal(LabkitError):
    """A call did not succeed."""

    def __init__(self, message: str, status: Status = Status.PARAM_INVALID) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, eq=False)
class Arguments:
    input: Any
    mean: Any
    var: Any
    input_scale: Any
    input_zero_point: Any
    output_scale: Any
    output_zero_point: Any
    weight: Any
    bias: Any
    epsilon: Any
    output: Any

    @property
    def channels(self) -> int:
        return int(self.input.shape[1])

    @property
    def plane(self) -> int:
        return int(self.input.shape[2] * self.input.shape[3])

    @property
    def statistics(self) -> tuple[Any, ...]:
        """For a kernel: four vectors, and whether the last two are to be read. The means stand in for a missing one."""
        vectors = (self.mean if vector is None else vector for vector in (self.weight, self.bias))
        return self.mean, self.var, *vectors, self.weight is not None, self.bias is not None

    @property
    def numbers(self) -> tuple[float, ...]:
        scalars = self.input_scale, self.input_zero_point, self.output_scale, self.output_zero_point, self.epsilon
        return tuple(map(float, scalars))

    @property
    def limits(self) -> tuple[float, float]:
        return float(np.iinfo(self.input.dtype).min), float(np.iinfo(self.input.dtype).max)

    @property
    def tensors(self) -> dict[str, Any]:
        names = ("input", "mean", "var", "weight", "bias", "output")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def check(self, kinds: tuple[type[Tensor], ...]) -> None:
        """Raises Refusal. It reads no element, since those are on the card and may not be written yet."""
        for name, value in vars(self).items():
            if value is None and name not in _OPTIONAL:
                raise Refusal(f"{name} is None. Only weight and bias may be left out.", Status.PARAM_NULLPTR)
        kind = next((each for each in kinds if isinstance(self.input, each)), kinds)
        for name, tensor in self.tensors.items():
            check_tensor(name, tensor, kind)
        self._check_shapes()
        self._check_numbers()
        in_place = self.output.offset == self.input.offset
        for name, tensor in self.tensors.items():
            if name != "output" and overlap(tensor, self.output) and not (name == "input" and in_place):
                raise Refusal(f"output shares memory with {name}. It may only be the whole of the input.")

    def _check_shapes(self) -> None:
        input, output = self.input, self.output
        if input.ndim != 4 or input.dtype.name not in TYPES:
            raise Refusal(f"input is {_described(input)}, but it must be 4-D (NCHW), in int8, uint8 or int32.")
        if (output.shape, output.dtype) != (input.shape, input.dtype):
            raise Refusal(f"output is {_described(output)}, but it must be {_described(input)}, like the input.")
        for name, vector in self.tensors.items():
            if name not in ("input", "output") and (vector.shape, vector.dtype) != ((self.channels,), np.float32):
                raise Refusal(f"{name} is {_described(vector)}, but it must be float32[{self.channels}].")

    def _check_numbers(self) -> None:
        for name in ("input_scale", "output_scale", "epsilon"):
            value, least = getattr(self, name), "0 or more" if name == "epsilon" else "above 0"
            if (
                not _is(value, Real)
                or not 0 <= _plain(value) <= sys.float_info.max
                or (not value and name != "epsilon")
            ):
                raise Refusal(f"{name} is {_quoted(value)}, but it must be a finite number, {least}.")
        lowest, highest = self.limits
        for name in ("input_zero_point", "output_zero_point"):
            value = getattr(self, name)
            if not _is(value, Integral) or not lowest <= int(value) <= highest:
                wanted = f"an integer that fits {self.input.dtype}: {lowest:.0f} to {highest:.0f}"
                raise Refusal(f"{name} is {_quoted(value)}, but it must be {wanted}.")


def check_tensor(name: str, tensor: Any, kind: type[Tensor] | tuple[type[Tensor], ...]) -> None:
    if not isinstance(tensor, kind):
        raise Refusal(
            f"{name} is a {type(tensor).__name__}, but every array must be on one card. Put them all there with "
            "cuda.to_device, or all with bang.to_device."
        )
    if tensor.spacing:
        raise Refusal(f"{name} is a strided view, but its elements must lie in C order with no gaps.")


def overlap(one: Tensor, other: Tensor) -> bool:
    ends = min(one.offset + one.nbytes, other.offset + other.nbytes)
    return one.allocation is other.allocation and max(one.offset, other.offset) < ends


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _quoted(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 64:
        return "an integer of over 64 bits"
    return str(value) if isinstance(value, Real) else f"a {type(value).__name__}"


def _described(tensor: Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"
