"""The intermediate representation: typed basic blocks in static single assignment form.

Each register is set once. Where paths meet, the block takes parameters and each jump passes arguments.
Helpers are inlined, so a program is one function. Every instruction knows its source line.

The operations that all machines share are those of `arithmetic.OPERATIONS`, and:

    cast      x                  x in the result's type
    pick      i, a, b, ...       item i of the rest; a negative i counts from the end
    in_range  i, stop, step      whether a range has not yet ended; a step of 0 is a fault
    assert    condition          ``detail`` is the message
    endless   -                  a fault: the loop just entered has no way out
    print     values...          ``detail`` is a %-format

A dialect adds its own for memory, thread numbers and intrinsics.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from labkit.compiler.types import Scalar, Type
from labkit.errors import Location

Number = bool | int | float

EXPRESSION_RESULT = "the result"
"""The name of the hidden variable in which the paths of an expression or a call meet."""
RANGE_COUNTER = "the counter of loop"
"""Starts the name of the hidden variable that a ``for`` steps."""


@dataclass(frozen=True, eq=False)
class Register:
    type: Type
    number: int

    def __str__(self) -> str:
        return f"%{self.number}"


@dataclass(frozen=True)
class Constant:
    type: Scalar
    value: Number
    """Already rounded or wrapped to the type."""

    def __str__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Unset:
    """What a variable holds on a path that never assigned it."""

    type: Type
    variable: str

    def __str__(self) -> str:
        return f"unset({self.variable})"


Operand = Register | Constant | Unset


@dataclass(eq=False)
class Instruction:
    operation: str
    result: Register | None
    operands: tuple[Operand, ...]
    location: Location
    detail: object = None
    """Whatever else the operation needs, fixed at compile time."""
    pure: bool = False
    """Whether it can neither fault nor change anything, so that it may be dropped when its result is unused."""

    def __str__(self) -> str:
        target = f"{self.result}: {self.result.type} = " if self.result else ""
        return f"{target}{self.operation} {_listed(self.operands)}".rstrip()


@dataclass(eq=False)
class Jump:
    target: Block
    operands: tuple[Operand, ...]
    """One for each of the target's parameters."""
    location: Location

    def __str__(self) -> str:
        return f"jump {self.target.label}({_listed(self.operands)})"


@dataclass(eq=False)
class Branch:
    """A two-way choice. Neither target has parameters."""

    condition: Operand
    if_true: Block
    if_false: Block
    location: Location

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (self.condition,)

    def __str__(self) -> str:
        return f"branch {self.condition} ? {self.if_true.label} : {self.if_false.label}"


@dataclass(eq=False)
class Return:
    operands: tuple[Operand, ...]
    location: Location

    def __str__(self) -> str:
        return f"return {_listed(self.operands)}".rstrip()


Terminator = Jump | Branch | Return


@dataclass(eq=False)
class Block:
    label: str
    parameters: list[Register] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    terminator: Terminator | None = None
    """None only while the block is being built."""

    @property
    def successors(self) -> tuple[Block, ...]:
        if isinstance(self.terminator, Branch):
            return self.terminator.if_true, self.terminator.if_false
        return (self.terminator.target,) if isinstance(self.terminator, Jump) else ()


@dataclass(eq=False)
class Function:
    name: str
    parameters: dict[str, Register]
    blocks: list[Block]
    """In source order, the entry first."""
    source: tuple[Location, ...]
    """Every line of the function and of the helpers inlined into it."""
    location: Location
    result: object = None
    """The shape of what it returns: None, a type, or nested tuples of types. `Return` lists the leaves."""
    variables: dict[Register, tuple[str, ...]] = field(default_factory=dict)
    """The names in the source that each register was assigned to."""

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def __str__(self) -> str:
        parameters = ", ".join(f"{name} {register}: {register.type}" for name, register in self.parameters.items())
        lines = [f"{self.name}({parameters})"]
        for block in self.blocks:
            lines.append(f"{block.label}({', '.join(f'{each}: {each.type}' for each in block.parameters)}):")
            steps = [*block.instructions, block.terminator]
            lines += [f"    {step!s:<60} ; line {step.location.line}" for step in steps if step]
        return "\n".join(lines)


def _listed(operands: tuple[Operand, ...]) -> str:
    return ", ".join(map(str, operands))
