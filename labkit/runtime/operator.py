"""An operator: a launcher with declared inputs, outputs and attributes, ready to be a node of a graph."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from labkit.compiler import live, values
from labkit.compiler.cells import Cell
from labkit.compiler.module import Module
from labkit.compiler.types import Scalar
from labkit.errors import KernelError, LabkitError
from labkit.runtime.function import HostFunction
from labkit.runtime.language import MOST_DIMENSIONS
from labkit.runtime.launch import Launch
from labkit.runtime.memory import Allocation, Tensor

Shape = tuple[int, ...]

MOST_ENTRIES = 32
"""Inputs, outputs or attributes."""
MOST_OUTPUT_BYTES = 2**30
_KEYS = ("name", "inputs", "outputs", "attrs", "shape", "launch")
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_UNWRITTEN_ADVICE = "Check that the launch covers all of it: the last tile, and every item of the batch."
_BYTES_ADVICE = "That leaves just 1/{0} written. A copy counts bytes, not elements: {0} for each of these."


class OperatorError(LabkitError):
    """An operator's declaration is wrong, or does not suit the tensors that it is given."""


@dataclass(frozen=True, eq=False)
class OperatorRun:
    outputs: list[np.ndarray]
    launches: tuple[Launch, ...]
    changed_inputs: tuple[str, ...]
    """The inputs whose copy on the card was different afterwards."""

    @property
    def cycles(self) -> int:
        return sum(launch.cycles for launch in self.launches)

    @property
    def seconds(self) -> float:
        return sum(launch.seconds for launch in self.launches)


def run_launcher(
    launcher: HostFunction,
    inputs: Sequence[np.ndarray],
    output_specs: Sequence[tuple[Shape, npt.DTypeLike]],
    attrs: Mapping[str, object] | None = None,
) -> OperatorRun:
    """Run a launcher on copies of the inputs and on outputs that start as poison."""
    if not isinstance(launcher, HostFunction):
        raise OperatorError(f"A launcher must be a @labkit.host function, but this is {_described(launcher)}.")
    placed = [Tensor.holding(np.asarray(array)) for array in inputs]
    outputs = [Tensor.empty(shape, dtype) for shape, dtype in output_specs]
    run = launcher.run([*placed, *outputs], _wanted_by(launcher, attrs or {}))
    names = launcher.parameters
    for name, output in zip(names[len(placed) :], outputs, strict=False):
        if not run.launches and output.size:
            detail = f"Nothing was written to {name}, because {launcher.__name__} launched no kernel."
            raise KernelError("uninitialised", detail, launcher.definition.location)
        written = output.size - (0 if output.poison is None else np.count_nonzero(output.poison))
        copies = any(launch.counters.get("copies") for launch in run.launches)
        in_elements = copies and written * output.dtype.itemsize == output.size
        output.require_written(name, _BYTES_ADVICE.format(output.dtype.itemsize) if in_elements else _UNWRITTEN_ADVICE)
    changed = tuple(
        name
        for name, before, after in zip(names, inputs, placed, strict=False)
        if after.allocation.changed and np.asarray(before, after.dtype).tobytes() != after.contents.tobytes()
    )
    return OperatorRun([output.contents for output in outputs], run.launches, changed)


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    inputs: dict[str, np.dtype]
    outputs: dict[str, np.dtype]
    attrs: dict[str, Any]
    """Each with its default."""
    shape: HostFunction
    launch: HostFunction

    @classmethod
    def declare(cls, declaration: object) -> Operator:
        """Check an ``OPERATOR`` dict."""
        if not isinstance(declaration, dict):
            raise OperatorError(f"An operator is declared by a dict, but this is {_described(declaration)}.")
        declaration = live.with_latest_functions(declaration, "OPERATOR")
        unknown = [str(key)[:64] for key in declaration if key not in _KEYS]
        missing = [key for key in _KEYS if key not in declaration and key != "attrs"]
        if unknown or missing:
            problem = f"has the unknown key {unknown[0]!r}" if unknown else f"lacks {', '.join(map(repr, missing))}"
            raise OperatorError(f"The operator's declaration {problem}. Its keys are {', '.join(_KEYS)}.")
        name = declaration["name"]
        if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name) or not name[0].isupper():
            raise OperatorError('The operator\'s "name" must be one word that starts with a capital, such as "SBC".')
        for key in ("shape", "launch"):
            if not isinstance(declaration[key], HostFunction):
                found = _described(declaration[key])
                raise OperatorError(f'The operator\'s "{key}" must be a @labkit.host function, but it is {found}.')
        attrs = _entries(declaration, "attrs")
        for attr, default in attrs.items():
            items = default if isinstance(default, list | tuple) else [default]
            if not all(isinstance(item, int | float | str | np.number | np.bool_) for item in items):
                raise OperatorError(f"The default of {attr} must be a number, a bool, text or a list of those.")
        inputs, outputs = _tensors(declaration, "inputs"), _tensors(declaration, "outputs")
        return cls(name, inputs, outputs, attrs, declaration["shape"], declaration["launch"])

    @property
    def cells(self) -> list[Cell]:
        """The source text that defines the operator, for storing it."""
        definition: Any = self.launch.definition
        return list(definition.scope.cells)

    @property
    def declared_as(self) -> str:
        """The name of the dict in `cells` that declares the operator."""
        module = Module(self.cells)
        for name in reversed(list(module)):
            try:
                candidate = Operator.declare(module[name])
            except LabkitError:
                continue
            if candidate._summary() == self._summary():
                return name
        raise OperatorError(f"To store {self.name}, declare it at the top level, as in OPERATOR = {{...}}.")

    def _summary(self) -> str:
        return repr((self.name, self.inputs, self.outputs, self.attrs, self.shape.__name__, self.launch.__name__))

    def output_shapes(self, input_shapes: Sequence[Shape], attrs: Mapping[str, object] | None = None) -> list[Shape]:
        self._check_count(len(input_shapes))
        nothing = Allocation(0, written=True)
        tensors = [
            Tensor(nothing, 0, tuple(map(int, shape)), dtype)
            for shape, dtype in zip(input_shapes, self.inputs.values(), strict=True)
        ]
        result = self.shape.run(tensors, _wanted_by(self.shape, self._with_defaults(attrs)), may_launch=False).result
        shapes = (
            list(result) if isinstance(result, tuple) and any(isinstance(each, tuple) for each in result) else [result]
        )
        source = f"{self.shape.__name__} ({self.shape.definition.location})"
        if len(shapes) != len(self.outputs) or not all(map(_is_shape, shapes)):
            wanted = "a shape, which is a tuple of sizes" if len(self.outputs) == 1 else f"{len(self.outputs)} shapes"
            raise OperatorError(f"{source} must return {wanted}, but it returned {str(result)[:200]}.")
        nbytes = sum(
            math.prod(shape) * dtype.itemsize for shape, dtype in zip(shapes, self.outputs.values(), strict=True)
        )
        if nbytes > MOST_OUTPUT_BYTES:
            raise OperatorError(f"{source} asks for {nbytes:,} bytes of output; the limit is {MOST_OUTPUT_BYTES:,}.")
        return shapes

    def run(self, input_arrays: Sequence[np.ndarray], attrs: Mapping[str, object] | None = None) -> OperatorRun:
        self._check_count(len(input_arrays))
        for (name, dtype), array in zip(self.inputs.items(), input_arrays, strict=True):
            if array.dtype.name != dtype.name:
                raise OperatorError(f"{self.name} declares its input {name} as {dtype}, but got {array.dtype}.")
        shapes = self.output_shapes([array.shape for array in input_arrays], attrs)
        specs = list(zip(shapes, self.outputs.values(), strict=True))
        return run_launcher(self.launch, input_arrays, specs, self._with_defaults(attrs))

    def _check_count(self, count: int) -> None:
        if count != len(self.inputs):
            raise OperatorError(f"{self.name} declares {len(self.inputs)} inputs, but got {count}.")

    def _with_defaults(self, attrs: Mapping[str, object] | None) -> dict[str, object]:
        for name in attrs or {}:
            if name not in self.attrs:
                raise OperatorError(f"{self.name} has no attribute {name}. It declares {list(self.attrs) or 'none'}.")
        return {**self.attrs, **(attrs or {})}


def _wanted_by(function: HostFunction, attrs: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in attrs.items() if name in function.parameters}


def _described(thing: object) -> str:
    lifted = live.lift(thing)
    return f"a plain {type(thing).__name__}" if isinstance(lifted, values.Unusable) else values.describe(lifted)


def _is_shape(shape: Any) -> bool:
    return (
        isinstance(shape, tuple)
        and len(shape) <= MOST_DIMENSIONS
        and all(type(n) is int and 0 <= n < 2**31 for n in shape)
    )


def _entries(declaration: dict[str, Any], key: str) -> dict[str, Any]:
    entries = declaration.get(key, {})
    if not isinstance(entries, dict) or len(entries) > MOST_ENTRIES:
        raise OperatorError(f'The operator\'s "{key}" must be a dict of at most {MOST_ENTRIES} names.')
    for name in entries:
        if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
            raise OperatorError(f'In the operator\'s "{key}", {str(name)[:64]!r} is not a name of letters and digits.')
    return dict(entries)


def _tensors(declaration: dict[str, Any], key: str) -> dict[str, np.dtype]:
    tensors = {}
    for name, given in _entries(declaration, key).items():
        scalar = Scalar.named(given) if isinstance(given, str) else live.lift(given)
        if not isinstance(scalar, Scalar) or scalar in (Scalar.FLOAT64, Scalar.UINT64):
            raise OperatorError(f'The type of {name} must be one that both machines have, such as "float16".')
        tensors[name] = scalar.dtype
    if not tensors:
        raise OperatorError(f'The operator\'s "{key}" is empty. Name each with its type, as in {{"x": "float16"}}.')
    return tensors
