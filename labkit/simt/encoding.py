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
from labkit.simt.backend import code, layout, widening
from labkit.simt.backend.costs import Price
from labkit.simt.backend.pipeline import MachineCode
from labkit.simt.device import GpuDevice
from labkit.simt.engine import alu, codes, state
from labkit.simt.engine.codes import NOWHERE, REGISTER_BYTES, Atomic, FaultCode, Mode, Op
from labkit.simt.isa import Cost, Unit
from labkit.simt.operations import SPECIALS
from labkit.simt.record import BasicBlock, ListedInstruction, Listing

_NARROWINGS = {name: number for number, (name, *_) in enumerate(alu.NARROWINGS)}
_OPS = {"ld": Op.LOAD, "st": Op.STORE, "atom": Op.ATOMIC, "sreg": Op.SPECIAL, "check": Op.CHECK, "range": Op.RANGE}
_OPS |= {"bar": Op.BARRIER, "syncwarp": Op.SYNC_WARP, "shfl": Op.SHUFFLE, "vote": Op.VOTE, "fence": Op.FENCE}
_OPS |= {"activemask": Op.ACTIVE_MASK, "print": Op.PRINT, "mma": Op.MMA, "commit": Op.COMMIT}
_ASSERTIONS = {"assert": FaultCode.ASSERTION, "endless": FaultCode.ASSERTION, "assert_set": FaultCode.UNSET}
_OPS |= {"wait_copies": Op.WAIT_COPIES, **dict.fromkeys(_ASSERTIONS, Op.ASSERT)}
_IN_REGISTERS = (Op.ENTER, Op.COMPUTE, Op.DIVIDE, Op.SHIFT, Op.RANGE, Op.SPECIAL, Op.CHECK, Op.ASSERT)
_OPS |= {"bra": Op.BRANCH, "jump": Op.JUMP, "enter": Op.ENTER, "turns": Op.ENTER, "exit": Op.EXIT, "leave": Op.LEAVE}
_ALIASES = {"next": "add", "gt": "lt", "ge": "le"}
_UNSIGNED = {
    "floordiv": "quot",
    "mod": "rem",
    **{name: name for name in ("quot", "rem", "shr", "min", "max", "lt", "le")},
}
_SHORTCUTS = {"floordiv": "small quot", "quot": "small quot", "mod": "small rem", "rem": "small rem"}
_ZERO = code.whole(0)


@dataclass(eq=False)
class Program:
    """A kernel that is ready to run. The engine numbers all instructions; the listing leaves out the checks."""

    machine_code: MachineCode
    steps: list[ir.Instruction] = field(default_factory=list)
    prices: list[Price | None] = field(default_factory=list)
    """None for a check, or for a part of a wide access."""
    table: np.ndarray = field(init=False)
    uniforms: dict[Any, int] = field(default_factory=dict)
    """The constants, by their bits, and the parameters, by register. The first is nearest the end of their table."""
    listed_operands: list[int] = field(default_factory=list)
    sites: dict[tuple[Location, str, int], int] = field(default_factory=dict)
    """The race detector's number for each line, with its kind of access and its bits such as `IS_VOLATILE`."""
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
    if price.may_be_long:
        row["long_cycles"] = isa.LONG_DIVISION.slots * device.issue_cycles
        row["long_latency"] = max(isa.LONG_DIVISION.depth * each, row["long_cycles"])
    if price.unit is Unit.TENSOR and device.tensor_flops:
        row["busy_cycles"], row["latency"] = isa.MMA_FLOPS / device.tensor_flops, device.tensor_latency
    row["holds_warp"] = price.has_branches and device.compiles_as_nvidia
    if row["op"] in (Op.BRANCH, Op.JUMP):
        row["holds_warp"], row["latency"] = True, 0 if row["is_predicated"] else device.branch_latency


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
        self.parts: dict[ir.Instruction, list[Any]] = {}
        """Of each wide access and ``mma``."""
        self.uses = code.use_counts(self.function)

    def run(self) -> Program:
        program, pricing = self.program, self.source.pricing
        for block in self.function.blocks:
            self.starts[block] = len(program.steps)
            self.parts |= widening.parts_of(block)
            for each in (each for each in block.instructions if each.operation != "component"):
                program.steps.append(each)
                program.prices.append(pricing.price(each) if pricing.is_real(each) and not code.is_part(each) else None)
            self._add_terminator(block)
            self.homes += [block] * (len(program.steps) - len(self.homes))
        program.table = state.Instruction.table(len(program.steps))
        for row, step, price, home in zip(program.table, program.steps, program.prices, self.homes, strict=True):
            self._fill(row, step, home)
            row["is_untimed"], row["unit"] = price is None, price.unit if price else 0
            row["is_aggregated"] = bool(price and price.is_aggregated)
            row["only_computes"] = row["op"] == Op.COMPUTE and bool(price and not price.may_be_long)
            row["in_registers"] = row["op"] in _IN_REGISTERS
            if not price and not (code.is_part(step) and not step.detail.is_async):  # type: ignore[attr-defined]
                row["awaits_c"] = 0
        program.register_count = len(self.numbers) + 1
        is_listed = ~program.table["is_untimed"]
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
        elif name in ("print", "mma"):
            listed = list(map(self._offset, operands))
            if name == "mma":
                results = {each.detail: self._offset(each.result) for each in self.parts[step]}
                listed, operands, row["kind"] = (
                    listed + [results.get(k, 0) for k in range(4)],
                    (),
                    Kind[step.detail.name],
                )
            row["target"], row["other"] = len(self.program.listed_operands), len(listed)
            self.program.listed_operands += listed
        elif name in _ASSERTIONS:
            row["mode"] = _ASSERTIONS[name]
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
        if step.result and name != "mma":
            row["result"] = self._offset(step.result)
            # Nothing waits for the old value of an atomic that ignores it.
            row["sets"] = row["result"] // REGISTER_BYTES * (name != "atom" or step.result in self.uses)

    def _fill_access(self, row: Any, step: Any) -> None:
        memory = step.detail
        element = memory.element
        row["kind"], row["size"], row["is_async"] = Kind[element.name], memory.size, memory.is_async
        row["moves_data"], row["is_predicated"] = not memory.width, memory.is_predicated
        is_special = memory.atomic or memory.volatile or memory.width or memory.is_part or memory.is_async
        row["is_plain_access"] = len(memory.buffers) == 1 and not is_special
        row["polls"] = step.result in self.uses and (memory.volatile or step.operation == "atom")
        in_memory = Scalar(f"uint{8 * element.size}")
        source, target = (element, in_memory) if step.operation == "st" else (in_memory, element)
        row["operation"], row["narrowing"] = (
            alu.NUMBERS[_bitcast(source, target)],
            _NARROWINGS.get(target.value, NOWHERE),
        )
        if element.is_float:
            row["narrowing"] = NOWHERE
        row["reach"] = register_bits(Scalar.UINT64, sum({1 << number % 64 for number in memory.buffers}))
        row["pattern"] = self.program.access_count * state.PATTERN_BYTES
        self.program.access_count += 1
        row["displacement"] = step.operands[1].value
        bits = codes.IS_ATOMIC if memory.atomic else codes.IS_VOLATILE * memory.volatile
        if step in self.source.guesses:
            bits |= codes.IS_GUESS if self.source.guesses[step] else codes.IS_GATE
        site = self.program.sites.setdefault((step.location, step.operation, bits), len(self.program.sites))
        row["site"] = min(site, codes.LAST_SITE)
        if memory.atomic:
            row["mode"] = Atomic[memory.atomic.upper()]
            adds_one = memory.atomic == "add" and code.constant(step.operands[2]) == 1
            row["is_increment"] = adds_one and not memory.element.is_float

    def _fill_arithmetic(self, row: Any, step: Any) -> tuple[Any, ...]:
        name = _ALIASES.get(step.operation, step.operation.removeprefix("fast_"))
        kind, result = code.kind_of(step), step.result.type
        row["kind"] = Kind[kind.name]
        operands = step.operands[::-1] if step.operation in ("gt", "ge") else step.operands
        takes: type = float if kind.is_float and name not in ("mov", "select") else int
        if name not in ("mov", "select"):
            row["narrowing"] = _NARROWINGS.get(result.value, NOWHERE)
        if name == "cvt":
            name, takes, operands = _conversion(kind, result, operands[0])
        elif name == "bitcast":
            name, takes = _bitcast(kind, result)
        elif name in ("popc", "clz", "ffs", "brev"):
            operands = (operands[0], code.whole(8 * kind.size))
        elif takes is int and name in ("floordiv", "mod", "quot", "rem"):
            row["op"], row["shortcut"] = Op.COMPUTE if step.pure else Op.DIVIDE, alu.NUMBERS[_SHORTCUTS[name], int]
        elif name == "mad" and (scale := int(code.constant(operands[1]) or 0)) > 0 and scale.bit_count() == 1:
            name, operands = "shl and add", (operands[0], code.whole(scale.bit_length() - 1), operands[2])
        elif takes is int and name == "pow":
            row["op"] = Op.SHIFT
        if kind is Scalar.UINT64 and name in _UNSIGNED:
            name = f"unsigned {_UNSIGNED[name]}"
        elif takes is float and name == "rem":
            name = "fmod"
        elif name == "abs" and kind.dtype.kind == "u":
            name = "mov"
        if result is Scalar.FLOAT32 and (f"single {name}", takes) in alu.NUMBERS:
            name, row["narrowing"] = f"single {name}", NOWHERE
        row["operation"] = alu.NUMBERS[name, takes]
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
            words += ["async" * detail.is_async, "volatile" * detail.volatile, detail.space, detail.atomic]
            words += [f"v{detail.width // detail.element.size}"] * bool(detail.width)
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
        if step in self.parts and not getattr(detail, "is_async", False):
            values = ", ".join(self._operand_text(each.result or each.operands[2]) for each in self.parts[step])
            results, operands = ([], [*operands, f"{{{values}}}"]) if name == "st" else ([f"{{{values}}}"], operands)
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


def _bitcast(source: Scalar, target: Scalar) -> tuple[str, type]:
    """The operation, and what it takes. A register holds a float16 or a float32 as a double."""
    if target is Scalar.BOOL:
        return "ne", int
    if source.size == 8 or source.is_float == target.is_float:
        return "mov", int
    return (f"bits of {source}", float) if source.is_float else (f"{target} from bits", int)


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
