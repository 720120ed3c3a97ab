"""From machine code to the table of instructions that the engine runs, and to its listing."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labkit.compiler import ir
from labkit.compiler.types import Scalar
from labkit.errors import Location
from labkit.runtime.arguments import register_bits
from labkit.runtime.native.structs import Kind
from labkit.simt import isa
from labkit.simt.backend import code, layout
from labkit.simt.backend.costs import Price
from labkit.simt.backend.pipeline import MachineCode
from labkit.simt.device import GpuDevice
from labkit.simt.engine import state
from labkit.simt.engine.alu import NARROWINGS, OPERATIONS
from labkit.simt.engine.state import NOWHERE, REGISTER_BYTES, Atomic, Mode, Op
from labkit.simt.isa import Cost, Unit
from labkit.simt.operations import SPECIALS
from labkit.simt.record import BasicBlock, ListedInstruction, Listing

_OPERATIONS = {(name, takes): number for number, (name, takes, _, _) in enumerate(OPERATIONS)}
_NARROWINGS = {name: number for number, (name, *_) in enumerate(NARROWINGS)}
_OPS = {"ld": Op.LOAD, "st": Op.STORE, "atom": Op.ATOMIC, "sreg": Op.SPECIAL, "check": Op.CHECK, "range": Op.RANGE}
_OPS |= {"bar": Op.BARRIER, "syncwarp": Op.SYNC_WARP, "shfl": Op.SHUFFLE, "vote": Op.VOTE, "fence": Op.FENCE}
_OPS |= {
    "activemask": Op.ACTIVE_MASK,
    "print": Op.PRINT,
    **dict.fromkeys(("assert", "assert_set", "endless"), Op.ASSERT),
}
_OPS |= {"bra": Op.BRANCH, "jump": Op.JUMP, "enter": Op.ENTER, "exit": Op.EXIT, "leave": Op.LEAVE}
_ALIASES = {"next": "add", "gt": "lt", "ge": "le"}
_UNSIGNED = {
    "floordiv": "quot",
    "mod": "rem",
    **{name: name for name in ("quot", "rem", "shr", "min", "max", "lt", "le")},
}
_ZERO = code.whole(0)


@dataclass(eq=False)
class Program:
    """A kernel that is ready to run. The engine numbers all instructions; the listing leaves out the checks."""

    machine_code: MachineCode
    steps: list[ir.Instruction] = field(default_factory=list)
    prices: list[Price | None] = field(default_factory=list)
    """None for a check."""
    table: np.ndarray = field(init=False)
    uniforms: dict[Any, int] = field(default_factory=dict)
    """The constants, by their bits, and the parameters, by register. The first is nearest the end of their table."""
    listed_operands: list[int] = field(default_factory=list)
    sites: list[tuple[Location, str]] = field(default_factory=list)
    """The lines that access memory, as the race detector numbers them, each with its kind of access."""
    register_count: int = 1
    access_count: int = 0
    listing: Listing = field(init=False)
    listed_pcs: np.ndarray = field(init=False)
    """For each instruction, its place in the listing; for a check, that of the next one listed."""
    _timed: dict[GpuDevice, np.ndarray] = field(default_factory=dict)

    @property
    def function(self) -> ir.Function:
        return self.machine_code.function

    def timed_for(self, device: GpuDevice) -> np.ndarray:
        """The table with this device's cycles filled in."""
        if device not in self._timed:
            table, address = self.table.copy(), 0
            for row, price in zip(table, self.prices, strict=True):
                if price:
                    row["fetch_line"] = address // device.instruction_line_bytes
                    address += price.cost.slots * device.instruction_size
                    _set_cycles(row, price, device)
            self._timed = {device: table}
        return self._timed[device]


def _set_cycles(row: Any, price: Price, device: GpuDevice) -> None:
    cost, issue = price.cost, price.cost.slots * device.issue_cycles
    interval = {Unit.INTEGER: device.integer_interval, Unit.DOUBLE: device.double_interval}.get(price.unit, 1)
    each = device.double_latency if price.unit is Unit.DOUBLE else device.arithmetic_latency
    row["issue_cycles"] = issue
    row["busy_cycles"] = (cost.slots - cost.special) * device.issue_cycles * interval
    row["special_cycles"] = cost.special * device.issue_cycles * device.special_interval
    row["latency"] = max(cost.depth * each + cost.special * device.special_latency, issue)
    if row["op"] in (Op.BRANCH, Op.JUMP):
        row["latency"] = 0 if row["is_predicated"] else device.branch_latency


def encode(machine_code: MachineCode) -> Program:
    return _Encoder(machine_code).run()


class _Encoder:
    def __init__(self, machine_code: MachineCode) -> None:
        self.source, self.function = machine_code, machine_code.function
        self.program = Program(machine_code)
        self.slots = machine_code.allocation.slots
        self.numbers = {slot: number for number, slot in enumerate(sorted(set(self.slots.values())), 1)}
        self.names = {register: name for name, register in self.function.parameters.items()}
        self.blocks = {block: number for number, block in enumerate(self.function.blocks)}
        self.starts: dict[ir.Block | None, int] = {None: NOWHERE}
        self.homes: list[ir.Block] = []
        self.site_numbers: dict[tuple[Location, str], int] = {}
        self.uses = code.use_counts(self.function)

    def run(self) -> Program:
        program, pricing = self.program, self.source.pricing
        for block in self.function.blocks:
            self.starts[block] = len(program.steps)
            program.steps += block.instructions
            program.prices += [pricing.price(each) if pricing.is_real(each) else None for each in block.instructions]
            self._add_terminator(block)
            self.homes += [block] * (len(program.steps) - len(self.homes))
        program.table = state.Instruction.table(len(program.steps))
        for row, step, price, home in zip(program.table, program.steps, program.prices, self.homes, strict=True):
            self._fill(row, step, home)
            row["is_check"], row["unit"] = price is None, price.unit if price else 0
        program.register_count = len(self.numbers) + 1
        program.sites = list(self.site_numbers)
        is_listed = ~program.table["is_check"]
        program.listed_pcs = np.cumsum(is_listed) - is_listed
        program.listing = self._listing()
        return program

    def _add_terminator(self, block: ir.Block) -> None:
        end: Any = block.terminator
        has_work = any(map(self.source.pricing.is_real, block.instructions))
        if isinstance(end, ir.Jump) and has_work and self.blocks[end.target] == self.blocks[block] + 1:
            return
        name = {ir.Branch: "bra", ir.Jump: "jump"}.get(type(end)) or ("leave" if layout.leaves_early(block) else "exit")
        is_free = name == "jump" and block in self.source.predicated
        self.program.steps.append(ir.Instruction(name, None, end.operands if name == "bra" else (), end.location))
        self.program.prices.append(Price(Unit.CONTROL, Cost(0 if is_free else 1)))

    def _offset(self, operand: Any) -> int:
        if operand in self.slots:
            return self.numbers[self.slots[operand]] * REGISTER_BYTES
        key = register_bits(operand.type, operand.value) if isinstance(operand, ir.Constant) else operand
        return -REGISTER_BYTES * (1 + self.program.uniforms.setdefault(key, len(self.program.uniforms)))

    def _fill(self, row: Any, step: Any, home: ir.Block) -> None:
        name, operands = step.operation, step.operands
        row["op"], row["narrowing"] = _OPS.get(name, Op.COMPUTE), NOWHERE
        if name in code.MEMORY:
            self._fill_access(row, step)
            operands = (operands[0], _ZERO, *operands[2:])
        elif name in ("bra", "jump"):
            row["target"], row["other"] = (self.starts[each] for each in (home.successors[0], home.successors[-1]))
            row["reconvergence"], row["is_predicated"] = (
                self.starts[self.source.post_dominators[home]],
                home in self.source.predicated,
            )
        elif name == "print":
            row["target"], row["other"] = len(self.program.listed_operands), len(operands)
            self.program.listed_operands += map(self._offset, operands)
        elif name in ("bar", "shfl", "vote"):
            row["mode"] = Mode[(step.detail or "plain").upper()]
        elif name in ("sreg", "check"):
            row["mode"] = SPECIALS.index(step.detail) if name == "sreg" else step.detail.wraps
        elif name == "range":
            operands = (_ZERO, *operands)
        elif name not in _OPS:
            operands = self._fill_arithmetic(row, step)
        for letter, operand in zip("abcd", (*operands, *[_ZERO] * 4), strict=False):
            row[letter] = self._offset(operand)
            row[f"awaits_{letter}"] = max(row[letter], 0) // REGISTER_BYTES
        if step.result:
            row["result"] = self._offset(step.result)
            # Nothing waits for the old value of an atomic that ignores it.
            row["sets"] = row["result"] // REGISTER_BYTES * (name != "atom" or step.result in self.uses)

    def _fill_access(self, row: Any, step: Any) -> None:
        memory = step.detail
        row["kind"], row["size"] = Kind[memory.element.name], memory.element.size
        row["reach"] = register_bits(Scalar.UINT64, sum({1 << number % 64 for number in memory.buffers}))
        row["pattern"] = self.program.access_count * state.PATTERN_BYTES
        self.program.access_count += 1
        row["displacement"] = step.operands[1].value
        site = self.site_numbers.setdefault((step.location, step.operation), len(self.site_numbers))
        row["site"] = min(site, state.ATOMIC_FLAG - 1)
        if memory.atomic:
            row["mode"] = Atomic[memory.atomic.upper()]
            adds_one = memory.atomic == "add" and code.constant(step.operands[2]) == 1
            row["is_increment"] = adds_one and not memory.element.is_float

    def _fill_arithmetic(self, row: Any, step: Any) -> tuple[Any, ...]:
        name, kind, result = _ALIASES.get(step.operation, step.operation), code.kind_of(step), step.result.type
        operands = step.operands[::-1] if step.operation in ("gt", "ge") else step.operands
        takes: type = float if kind.is_float and name not in ("mov", "select") else int
        if name not in ("mov", "select"):
            row["narrowing"] = _NARROWINGS.get(result.value, NOWHERE)
        if name == "cvt":
            name, takes, operands = _conversion(kind, result, operands[0])
        elif name in ("popc", "clz", "ffs", "brev"):
            operands = (operands[0], code.whole(8 * kind.size))
        elif takes is int and name in ("floordiv", "mod", "quot", "rem"):
            row["op"] = Op.COMPUTE if step.pure else Op.DIVIDE
        elif takes is int and name == "pow":
            row["op"] = Op.SHIFT
        if kind is Scalar.UINT64 and name in _UNSIGNED:
            name = f"unsigned {_UNSIGNED[name]}"
        elif takes is float and name == "rem":
            name = "fmod"
        elif name == "abs" and kind.dtype.kind == "u":
            name = "mov"
        if result is Scalar.FLOAT32 and (f"single {name}", takes) in _OPERATIONS:
            name = f"single {name}"
        row["operation"] = _OPERATIONS[name, takes]
        return operands

    def _listing(self) -> Listing:
        program = self.program
        listed = [
            ListedInstruction(int(pc), self._text(step, price, home), step.location, self.blocks[home])
            for step, price, home, pc in zip(program.steps, program.prices, self.homes, program.listed_pcs, strict=True)
            if price
        ]
        firsts = [*(int(program.listed_pcs[self.starts[block]]) for block in self.blocks), len(listed)]
        blocks = tuple(
            BasicBlock(
                number,
                range(firsts[number], firsts[number + 1]),
                tuple(self.blocks[each] for each in block.successors),
                self.blocks.get(self.source.post_dominators[block]),  # type: ignore[arg-type]
            )
            for block, number in self.blocks.items()
        )
        needs = self.source.allocation
        return Listing(self.function.name, tuple(listed), blocks, needs.count, needs.most_alive, needs.values)

    def _text(self, step: Any, price: Price, home: ir.Block) -> str:
        name, detail = step.operation, step.detail
        words, operands = [name], [self._operand_text(each) for each in step.operands]
        if name in code.MEMORY:
            words += [detail.space, detail.atomic]
            extra = step.operands[1].value
            operands[:2] = [f"[{operands[0]}{f'{extra:+}' if extra else ''}]"]
        elif name in ("bra", "jump"):
            words += ["short"] * (home in self.source.predicated)
            operands += [f"B{self.blocks[each]}" for each in home.successors]
        elif name in ("bar", "shfl", "vote"):
            words.append(detail)
        elif name == "sreg":
            operands.append(detail)
        words += [price.kind and isa.suffix(price.kind), name == "cvt" and isa.suffix(detail)]
        results = [self._operand_text(step.result)] if step.result else []
        return f"{'.'.join(filter(None, words)):<15} {', '.join(results + operands)}".rstrip()

    def _operand_text(self, operand: Any) -> str:
        if operand in self.slots:
            return "{}{}".format(*self.slots[operand])
        if not isinstance(operand, ir.Constant):
            return f"${self.names[operand]}"
        if operand.type.is_float:
            return str(operand.type.dtype.type(operand.value))
        number = (int(operand.value) >> code.BUFFER_SHIFT) - 1
        if 0 <= number < len(self.source.buffers) and abs(extra := operand.value - code.buffer_address(number)) < 2**20:
            return f"&{self.source.buffers[number].name}{f'{extra:+}' if extra else ''}"
        return str(operand.value)


def _conversion(source: Scalar, target: Scalar, operand: Any) -> tuple[str, type, tuple[Any, ...]]:
    """The operation, what it takes, and its operands. Between integers or between floats, the narrowing does it all."""
    if source.is_float == target.is_float:
        return "mov", int, (operand,)
    if target.is_float:
        return f"from {'uint64' if source is Scalar.UINT64 else 'int64'}", int, (operand,)
    if target.size == 8:
        return f"to {target}", float, (operand,)
    # The card converts to 16 or 32 bits, and then cuts the result down.
    limits = np.iinfo(f"{target.dtype.kind}{max(target.size, 2)}")
    return "to narrow", float, (operand, *(ir.Constant(Scalar.FLOAT64, float(end)) for end in (limits.min, limits.max)))
