"""The IR under construction, and the compiler's budget of work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from labkit.compiler import ir, limits, values
from labkit.compiler.dialect import Dialect
from labkit.compiler.types import Scalar, Type
from labkit.compiler.values import Value
from labkit.compiler.wording import PYTHON
from labkit.errors import CompileError, Location

SomeValue = TypeVar("SomeValue")


class Budget:
    """Work left. Each visit to a syntax node spends some, so no input can keep the compiler busy for long."""

    def __init__(self, steps: float = limits.WORK) -> None:
        self.steps = self.left = steps


class Builder:
    def __init__(self, dialect: Dialect, location: Location, budget: Budget) -> None:
        self.dialect = dialect
        self.location = location
        """The line being compiled."""
        self.argument_names: Sequence[str | None] = ()
        """For each argument of the call being compiled, the variable that was passed, for use in messages."""
        self.call_site: object = None
        """That call's place in the source, which is the same each time that its function is inlined."""
        self.target_name = ""
        """The variable that the statement being compiled assigns, which names a buffer declared there."""
        self.variables: dict[ir.Register, tuple[str, ...]] = {}
        self.blocks: list[ir.Block] = []
        self.block: ir.Block | None = None
        """Where instructions go; None after a jump, where nothing can run."""
        self.depth = 0
        self._budget = budget
        self._count = 0
        self.start(self.new_block("entry"))

    @property
    def wording(self) -> Any:
        """That of the line being compiled."""
        return self.location.wording or PYTHON

    def error(self, detail: str) -> CompileError:
        return CompileError(detail, self.location)

    @property
    def is_past_a_limit(self) -> bool:
        return self._budget.left < 0 or self.depth > limits.NESTING

    def spend(self, work: float = 1) -> None:
        self._budget.left -= work
        if self._budget.left < 0:
            raise self.error(
                f"The code is too large: with its helpers inlined it takes over {self._budget.steps:,.0f} steps."
            )

    def bounded(self, value: SomeValue) -> SomeValue:
        """A new tuple, dict or string, once it is known to be within the limits."""
        size = values.weight(value)
        self.reserve(size)
        return value

    def reserve(self, items: float) -> None:
        """Account for a value of this many items, before it is made."""
        if items > limits.VALUE_ITEMS:
            bounds = f"{limits.VALUE_ITEMS:,} items and {limits.VALUE_DEPTH} levels"
            raise self.error(f"This value is too large: the limits are {bounds}.")
        self.spend(items / 4)

    def new_register(self, kind: Type) -> ir.Register:
        self._count += 1
        return ir.Register(kind, self._count)

    def name(self, value: Value, variable: str) -> None:
        """Note that the source calls this value so."""
        if isinstance(value, ir.Register) and variable not in (known := self.variables.get(value, ())):
            self.variables[value] = (*known[:7], variable)

    def new_block(self, purpose: str) -> ir.Block:
        self._count += 1
        return ir.Block(f"{purpose}{self._count}")

    def start(self, block: ir.Block) -> None:
        self.blocks.append(block)
        self.block = block

    def finish(self, terminator: ir.Terminator) -> None:
        assert self.block
        self.block.terminator = terminator
        self.block = None

    def fork(self, condition: ir.Operand) -> tuple[ir.Block | None, ir.Block | None]:
        """End the block with a choice. Returns the blocks for true and false; one is None if it cannot happen."""
        taken, other = self.new_block("then"), self.new_block("else")
        if isinstance(condition, ir.Constant):
            self.finish(ir.Jump(taken, (), self.location))
            return (taken, None) if condition.value else (None, taken)
        self.finish(ir.Branch(condition, taken, other, self.location))
        return taken, other

    def compute(
        self, operation: str, kind: Type, operands: Sequence[ir.Operand], detail: object = None, *, pure: bool = True
    ) -> ir.Register:
        """Add an instruction that has a result."""
        result = self.new_register(kind)
        self._add(ir.Instruction(operation, result, tuple(operands), self.location, detail, pure))
        return result

    def perform(self, operation: str, operands: Sequence[ir.Operand], detail: object = None) -> None:
        """Add an instruction that is there for its effect."""
        self._add(ir.Instruction(operation, None, tuple(operands), self.location, detail))

    def _add(self, instruction: ir.Instruction) -> None:
        assert self.block
        self.spend()
        self.block.instructions.append(instruction)

    def need_scalar(self, value: Value, what: str) -> ir.Operand:
        if not values.is_scalar(value):
            hint = " To read one element, write p[i]." if values.is_array(value) else ""
            raise self.error(f"{what} must be a number, but it is {values.describe(value, self.wording)}.{hint}")
        return value

    def need_integer(self, value: Value, what: str) -> ir.Operand:
        if not values.is_integer(value):
            hint = f" {self.wording.to_integer}" if values.is_scalar(value) else ""
            raise self.error(f"{what} must be an integer, but it is {values.describe(value, self.wording)}.{hint}")
        return value

    def need_constant(self, value: Value, what: str) -> int:
        operand = self.need_integer(value, what)
        if not isinstance(operand, ir.Constant):
            raise self.error(
                f"{what} must be known at compile time. Build it from literals and top-level constants, "
                "not from arguments or loop variables."
            )
        return int(operand.value)

    def need_dtype(self, value: Value) -> Scalar:
        dtype = Scalar.named(value) if isinstance(value, str) else value
        if not isinstance(dtype, Scalar):
            raise self.error(
                f"A type such as np.float16 is needed here, but this is {values.describe(value, self.wording)}."
            )
        return dtype
