"""Building static single assignment form where paths meet. Each front end says how its variables are merged."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from labkit.compiler import ir
from labkit.compiler.builder import Builder
from labkit.compiler.values import Value

Variables = dict[Any, Value]


class Join(ABC):
    """Paths that are waiting to meet."""

    cost: float
    """The work that one variable on one path counts for."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._paths: list[tuple[ir.Block, Variables]] = []

    def __len__(self) -> int:
        return len(self._paths)

    def add(self, block: ir.Block | None, variables: Variables) -> None:
        """Bring a path here, unless it has already ended. No block is being built afterwards."""
        if block:
            self.builder.spend(len(variables) * self.cost)
            self._paths.append((block, dict(variables)))
        self.builder.block = None

    def merge(self, kept: Iterable[Any] | None = None) -> Variables:
        """Carry on after all the paths, with all variables or the ``kept`` ones. No paths leave no block."""
        builder, paths, self._paths = self.builder, self._paths, []
        states = [variables for _, variables in paths]
        keys = dict.fromkeys((key for state in states for key in state) if kept is None else kept)
        if len(paths) <= 1:
            builder.block, state = paths[0] if paths else (None, {})
            return {key: state[key] for key in keys if key in state}
        target, merged, received = builder.new_block("join"), {}, []
        for key in keys:
            builder.spend(len(paths) * self.cost)
            count = len(target.parameters)
            merged[key] = self.receive(target, key, states)
            received += [key] * (len(target.parameters) > count)
        for builder.block, state in paths:
            passed = [operand for key in received for operand in self.send(key, state, merged[key])]
            builder.finish(ir.Jump(target, tuple(passed), builder.location))
        builder.start(target)
        return merged

    @abstractmethod
    def receive(self, target: ir.Block, key: Any, states: list[Variables]) -> Value:
        """A variable's value after the join: the one that all paths agree on, or new parameters of the block."""

    @abstractmethod
    def send(self, key: Any, state: Variables, received: Value) -> list[ir.Operand]:
        """What one path passes for those parameters."""
