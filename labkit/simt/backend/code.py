"""The vocabulary of lowered code."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from labkit.compiler import ir
from labkit.compiler.types import Scalar
from labkit.errors import Location

BUFFER_SHIFT = 40
"""An address holds its buffer's number above this many bits."""

CHECKS = ("check", "assert", "assert_set", "endless")
SYNCHRONISING = ("bar", "syncwarp", "shfl", "vote", "activemask", "fence", "mma", "commit", "wait_copies")
MEMORY = ("ld", "st", "atom")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
TRUE, FALSE = ir.Constant(Scalar.BOOL, True), ir.Constant(Scalar.BOOL, False)

_numbers = itertools.count(1_000_000)


@dataclass(frozen=True)
class Memory:
    """The detail of ``ld``, ``st`` and ``atom``."""

    element: Scalar
    buffers: frozenset[int]
    """Those that the address may point into."""
    space: str
    """Theirs, or "generic" if they differ."""
    atomic: str = ""
    volatile: bool = False
    align: int = 0
    within: int = 0
    width: int = 0
    """The bytes of a wide access. It takes the time, but moves no data: its parts do, one element each."""
    is_part: bool = False
    """A load's parts come straight after it, and a store's straight before."""
    is_async: bool = False
    is_predicated: bool = False
    """A load whose third operand says which lanes carry it out."""
    is_restricted: bool = False
    """No other argument reaches its buffers, as ``restrict`` promises."""

    @property
    def size(self) -> int:
        return self.width or self.element.size

    @property
    def is_plain(self) -> bool:
        """Whether it may be merged with another, or moved out of a loop."""
        return not (self.volatile or self.width or self.is_part or self.is_predicated)

    def may_overlap(self, other: Memory) -> bool:
        """Two arguments may be the same array, but what the kernel declares is distinct."""
        may_be_one = {self.space, other.space} <= {"global", "generic"}
        return bool(self.buffers & other.buffers) or (may_be_one and not (self.is_restricted or other.is_restricted))


@dataclass(frozen=True)
class Bound:
    """The detail of ``check``, whose operands are an index and a length."""

    array: str
    axis: int | None
    """None if there is only one."""
    wraps: bool
    buffer: int | None = None
    """Set if the array is a whole buffer with one axis."""


def buffer_address(number: int) -> int:
    """Of a buffer's first byte. It lies mid-way, so that a pointer a little before it still names the buffer."""
    return (2 * number + 3) << (BUFFER_SHIFT - 1)


def register(kind: Any) -> ir.Register:
    return ir.Register(kind, next(_numbers))


def block(purpose: str) -> ir.Block:
    return ir.Block(f"{purpose}{next(_numbers)}")


def whole(value: int) -> ir.Constant:
    return ir.Constant(Scalar.INT64, value)


def pure(operation: str, kind: Any, operands: Any, location: Location, detail: object = None) -> ir.Instruction:
    return ir.Instruction(operation, register(kind), tuple(operands), location, detail, pure=True)


def move(target: ir.Register, source: ir.Operand, location: Location) -> ir.Instruction:
    return ir.Instruction("mov", target, (source,), location, pure=True)


def kind_of(instruction: Any) -> Scalar:
    """The type of an instruction's operands. It is in ``detail`` if it differs from the result's."""
    return instruction.detail if isinstance(instruction.detail, Scalar) else instruction.result.type


def is_part(step: Any) -> bool:
    """Whether it only carries one of the values of a wide access or of an ``mma``, and so is no instruction itself."""
    operation = getattr(step, "operation", "")
    return operation == "component" or (operation in MEMORY and step.detail.is_part)


def are_apart(one: Any, other: Any) -> bool:
    """Whether two accesses add such constants to one address that they cannot overlap."""
    gap, bases = other.operands[1].value - one.operands[1].value, (one.operands[0], other.operands[0])
    if None not in map(constant, bases):
        gap += bases[1].value - bases[0].value
    elif bases[0] is not bases[1]:
        return False
    return not -other.detail.size < gap < one.detail.size


def is_counter(function: ir.Function, register: Any) -> bool:
    """Whether it is the position of a ``for`` in a ``range``."""
    return function.variables.get(register, ("",))[0].startswith(ir.RANGE_COUNTER)


def constant(operand: object) -> Any:
    """The value of a constant; otherwise None."""
    return operand.value if isinstance(operand, ir.Constant) else None


def definitions(function: ir.Function) -> dict[Any, ir.Instruction]:
    return {each.result: each for each in function.instructions() if each.result}


def steps(of: ir.Block) -> Iterator[Any]:
    """The instructions and then the terminator."""
    yield from of.instructions
    yield of.terminator


def use_counts(function: ir.Function) -> Counter[ir.Operand]:
    return Counter(operand for each in function.blocks for step in steps(each) for operand in step.operands)


def rewrite(step: Any, mapping: Callable[[Any], Any]) -> None:
    """Replace each operand of an instruction or terminator."""
    if isinstance(step, ir.Branch):
        step.condition = mapping(step.condition)
    else:
        step.operands = tuple(map(mapping, step.operands))


def share_names(function: ir.Function, old: Any, new: Any) -> None:
    """Let a value that takes another's place answer to its names too."""
    if old in function.variables and isinstance(new, ir.Register):
        function.variables[new] = tuple(dict.fromkeys((*function.variables.get(new, ()), *function.variables[old])))[:8]


class Substitution:
    """Registers that have been replaced, perhaps by registers that were replaced in turn."""

    def __init__(self, function: ir.Function) -> None:
        self._function = function
        self._replaced: dict[Any, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._replaced)

    def __call__(self, operand: Any) -> Any:
        while type(operand) is ir.Register and operand in self._replaced:
            operand = self._replaced[operand]
        return operand

    def add(self, old: Any, new: Any) -> None:
        self._replaced[old] = new
        share_names(self._function, old, new)

    def apply(self) -> None:
        if self._replaced:
            for each in self._function.blocks:
                for step in steps(each):
                    rewrite(step, self)
