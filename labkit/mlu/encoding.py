"""From IR to the tables that the engine runs: registers become slots, and blocks one list of instructions."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from labkit.compiler import ir, passes
from labkit.compiler.arithmetic import MATHS_FUNCTIONS, OPERATIONS
from labkit.compiler.types import Array, Scalar
from labkit.errors import KernelError, Location
from labkit.mlu.device import MEMORY_CORE, MluDevice
from labkit.mlu.engine import state
from labkit.mlu.engine.state import POINTER_SLOTS, Op
from labkit.mlu.intrinsics import DIRECTIONS, ELEMENT_FUNCTIONS, SPECIALS, Either, Element, Space
from labkit.mlu.operations import ANY_INDEX, Call, Declaration
from labkit.runtime.arguments import register_bits
from labkit.runtime.native.structs import Kind

_ZERO = len(SPECIALS)
"""The slot that unused operand fields name."""
_SLOW = {"div", "floordiv", "mod", "quot", "rem", "pow", *MATHS_FUNCTIONS} - {"floor", "ceil", "trunc", "rint"}
_PLAIN = (
    "in_range",
    "pick",
    "offset",
    "window",
    "length",
    "address",
    "clock",
    "load",
    "store",
    "assert",
    "print",
    "call",
)

Step = ir.Instruction | ir.Terminator


@dataclass(frozen=True)
class Site:
    """Where an encoded instruction came from."""

    step: Step
    name: str

    @property
    def location(self) -> Location:
        return self.step.location


@dataclass(frozen=True, eq=False)
class Program:
    function: ir.Function
    code: np.ndarray
    operands: np.ndarray
    sites: tuple[Site, ...]
    registers: np.ndarray
    poison: np.ndarray
    """The registers and their poison at the start of a task, apart from the arguments."""
    parameter_slots: tuple[int, ...]
    buffers: tuple[tuple[Declaration, Location], ...]
    uses_memory_core: bool
    _cycles: dict[MluDevice, np.ndarray] = field(default_factory=dict)

    @cached_property
    def lines(self) -> tuple[list[Location], np.ndarray]:
        """The lines that have code, in the order of the source, and the index among them of each instruction's."""
        order = {location: place for place, location in enumerate(self.function.source)}
        lines = sorted(dict.fromkeys(site.location for site in self.sites), key=lambda line: order.get(line, -1))
        index = {location: place for place, location in enumerate(lines)}
        return lines, np.array([index[site.location] for site in self.sites])

    def code_for(self, device: MluDevice) -> np.ndarray:
        """A fresh copy of the code, with each instruction's time on the scalar stream filled in."""
        code = self.code.copy()
        if device not in self._cycles:
            pairs = zip(code["op"], self.sites, strict=True)
            self._cycles[device] = np.array([_cycles(device, Op(op), site) for op, site in pairs])
        code["cycles"] = self._cycles[device]
        return code


def _cycles(device: MluDevice, op: Op, site: Site) -> float:
    if op in (Op.JUMP, Op.RETURN, Op.LOAD, Op.STORE):
        return 0  # A loop's jump is paid for by its branch, and an access's cost depends on the memory it reaches.
    if site.name == "sign cast":
        return 0  # The card's own register would keep its bits.
    if op in (Op.CALL, Op.PRINT):
        return device.issue_cycles
    if op in (Op.BRANCH, Op.ASSERT):
        return device.branch_cycles
    on_floats = op in (Op.FLOAT, Op.COMPARE_FLOATS) or site.name == "float cast"
    cycles = device.float_cycles if on_floats else device.integer_cycles
    return cycles * device.slow_scalar_factor if site.name in _SLOW else cycles


def encode(function: ir.Function) -> Program:
    return _Encoder(function).finish()


class _Encoder:
    def __init__(self, function: ir.Function) -> None:
        self._function = function
        self._registers = [0] * (_ZERO + 1)
        self._poisoned: list[int] = []
        self._slots: dict[object, int] = {}
        self._same_as: dict[ir.Operand, ir.Operand] = {}
        self._buffers: list[tuple[Declaration, Location]] = []
        self._code: list[dict[str, Any]] = []
        self._sites: list[Site] = []
        self._operands: list[tuple[int, int, int, bool, bool]] = []
        self._used = {operand for step in function.instructions() for operand in step.operands}
        self._used.update(operand for block in function.blocks for operand in _read_by(block.terminator))

    def finish(self) -> Program:
        function = self._function
        free = {each for each in function.instructions() if self._needs_no_code(each)}
        starts = {}
        for block, following in zip(function.blocks, [*function.blocks[1:], None], strict=True):
            starts[block] = len(self._code)
            for instruction in block.instructions:
                if instruction not in free:
                    self._instruction(instruction)
            assert block.terminator
            self._terminator(block.terminator, following)
        parameter_slots = tuple(map(self._slot, function.parameters.values()))
        code = state.Instruction.table(len(self._code))
        for name in state.Instruction.dtype.names:
            column = [fields.get(name, _ZERO if name in ("a", "b", "c") else 0) for fields in self._code]
            code[name] = [starts[each] if isinstance(each, ir.Block) else each for each in column]
        poison = np.zeros(len(self._registers), np.uint8)
        poison[self._poisoned] = state.UNSET_VARIABLE
        return Program(
            function=function,
            code=code,
            operands=np.array(self._operands, state.Operand.dtype),
            sites=tuple(self._sites),
            registers=np.array(self._registers, np.int64),
            poison=poison,
            parameter_slots=parameter_slots,
            buffers=tuple(self._buffers),
            uses_memory_core=_uses_memory_core(function, any(each.space == Space.SRAM for each, _ in self._buffers)),
        )

    def _needs_no_code(self, instruction: Any) -> bool:
        """Settle the instructions whose result is there from the start, or is their operand's own bits."""
        if instruction.operation == "special":
            self._slots[instruction.result] = SPECIALS.index(instruction.detail)
        elif instruction.operation == "null":
            self._slots[instruction.result] = self._new_slots([0, state.NULL_OFFSET, 0, 0])
        elif instruction.operation == "buffer":
            if len(self._buffers) == state.MOST_BUFFERS // 2:
                detail = f"A kernel can declare {len(self._buffers)} buffers, counting each call of a helper."
                raise KernelError("capacity", detail, instruction.location)
            self._slots[instruction.result] = self._new_slots([len(self._buffers), 0, 0, instruction.detail.nbytes])
            self._buffers.append((instruction.detail, instruction.location))
        elif instruction.operation == "view" or (instruction.operation == "cast" and _widens(instruction)):
            self._same_as[instruction.result] = instruction.operands[0]
        else:
            return False
        return True

    def _new_slots(self, contents: list[int]) -> int:
        self._registers += contents
        return len(self._registers) - len(contents)

    def _slot(self, operand: ir.Operand) -> int:
        path = []
        while operand in self._same_as:
            path.append(operand)
            operand = self._same_as[operand]
        self._same_as.update(dict.fromkeys(path, operand))
        key = register_bits(operand.type, operand.value) if isinstance(operand, ir.Constant) else operand
        if key not in self._slots:
            self._slots[key] = self._new_slots([key] if isinstance(key, int) else [0] * _width(operand))
            if isinstance(operand, ir.Unset):
                self._poisoned.append(self._slots[key])
        return self._slots[key]

    def _emit(self, step: Step, name: str, op: Op, **fields: Any) -> None:
        self._code.append({"op": op, **fields})
        self._sites.append(Site(step, name))

    def _instruction(self, instruction: ir.Instruction) -> None:
        name, operands, result = instruction.operation, instruction.operands, instruction.result
        slots = [self._slot(operand) for operand in operands]
        fields: dict[str, Any] = dict(zip("abc", slots, strict=False))
        fields |= {"first": len(self._operands), "count": len(operands), "result": self._slot(result) if result else 0}
        call = instruction.detail if isinstance(instruction.detail, Call) else None
        data = [each.name for each in call.intrinsic.parameters if isinstance(each, Element | Either)] if call else []
        for position, (slot, operand) in enumerate(zip(slots, operands, strict=True)):
            element, is_pointer = _element(operand), isinstance(operand.type, Array)
            is_data = call is not None and call.parameters[position] in data and not is_pointer
            if call and call.intrinsic.bitwise:
                element = Scalar(f"uint{8 * element.size}")
            self._operands.append((slot, Kind[element.name], element.size, is_pointer, is_data))
        if operands:
            first = _element(operands[0])
            typed = _element(result) if result and name != "length" else first
            fields |= {"kind": Kind[typed.name], "size": typed.size}
        if name == "endless":
            op = Op.ASSERT  # With no operand it tests the zero slot, and so fails.
        elif name in _PLAIN:
            op, fields["code"] = Op[name.upper()], int(instruction.detail == ANY_INDEX)
        elif name == "cast":
            op, fields["code"] = Op.CAST, Kind[first.name]
            if first.is_float or typed.is_float:
                name = "float cast"
            elif first.size == typed.size and Scalar.BOOL not in (first, typed):
                name = "sign cast"
        else:
            fields["code"] = state.Operation[name.upper()]
            op = Op.INTEGER if not first.is_float else Op.COMPARE_FLOATS if OPERATIONS[name].compares else Op.FLOAT
            if op is Op.INTEGER and (first not in (Scalar.INT64, Scalar.BOOL) or name in ("quot", "rem")):
                op, fields["element"] = Op.C_INTEGER, Kind[first.name]
        if call:
            row = call.intrinsic
            name, element_function = row.name, ELEMENT_FUNCTIONS.index(row.element) if row.element else 0
            fields |= {"code": row.family, "element": element_function, "passes": row.passes, "variant": call.variant}
            fields["operation"] = state.Operation[row.operation.upper()] if row.operation else state.NO_OPERATION
            if result not in self._used:
                fields["result"] = state.NO_RESULT
        self._emit(instruction, name, op, **fields)

    def _terminator(self, terminator: ir.Terminator, following: ir.Block | None) -> None:
        if isinstance(terminator, ir.Return):
            self._emit(terminator, "return", Op.RETURN)
        elif isinstance(terminator, ir.Branch):
            condition = self._slot(terminator.condition)
            self._emit(terminator, "branch", Op.BRANCH, a=condition, b=terminator.if_true, c=terminator.if_false)
        elif (moves := self._moves(terminator)) or terminator.target is not following:
            first = len(self._operands)
            self._operands += [(slot, 0, 0, False, False) for move in moves for slot in move]
            self._emit(terminator, "jump", Op.JUMP, result=terminator.target, first=first, count=2 * len(moves))

    def _moves(self, jump: ir.Jump) -> list[tuple[int, int]]:
        """(target, source) pairs that can be carried out one after another."""
        pairs = [
            (self._slot(parameter) + part, self._slot(operand) + part)
            for parameter, operand in zip(jump.target.parameters, jump.operands, strict=True)
            for part in range(_width(parameter))
        ]
        moves = {target: source for target, source in pairs if target != source}
        # A source that is also a target, as in "a, b = b, a", is set aside first.
        spare = {source: self._new_slots([0]) for source in dict.fromkeys(moves.values()) if source in moves}
        saves = [(slot, source) for source, slot in spare.items()]
        return saves + [(target, spare.get(source, source)) for target, source in moves.items()]


def _read_by(terminator: ir.Terminator | None) -> tuple[ir.Operand, ...]:
    if isinstance(terminator, ir.Branch):
        return (terminator.condition,)
    return terminator.operands if isinstance(terminator, ir.Jump) else ()


def _width(operand: ir.Operand) -> int:
    return POINTER_SLOTS if isinstance(operand.type, Array) else 1


def _element(operand: ir.Operand) -> Scalar:
    return operand.type.element if isinstance(operand.type, Array) else operand.type


def _widens(cast: Any) -> bool:
    source, target = cast.operands[0].type, cast.result.type
    if source.is_float != target.is_float:
        return False
    if source.is_float:
        return bool(target.size > source.size)
    keeps_value = source is Scalar.BOOL or (target.size > source.size and (target.is_signed or not source.is_signed))
    return bool(keeps_value or target.size == 8)


def _uses_memory_core(function: ir.Function, has_sram: bool) -> bool:
    """Whether the kernel copies between GDRAM and SRAM, or tests for the memory core. If not, it runs without one."""
    makers = {each.result: each for each in function.instructions()}

    def uncast(operand: ir.Operand) -> ir.Operand:
        while isinstance(operand, ir.Register) and operand in makers and makers[operand].operation == "cast":
            operand = makers[operand].operands[0]
        return operand

    directions = [each.operands[3] for each in function.instructions() if _is_copy(each)]
    feeds = passes.sources(function)
    seen: set[ir.Operand] = set()
    while directions:
        direction = uncast(directions.pop())
        if isinstance(direction, ir.Constant):
            if direction.value in (DIRECTIONS["GDRAM2SRAM"], DIRECTIONS["SRAM2GDRAM"]):
                return True
        elif isinstance(direction, ir.Register) and direction not in seen:
            seen.add(direction)
            maker = makers.get(direction)
            if maker and maker.operation == "pick":
                directions += maker.operands[1:]
            elif has_sram and (maker or direction not in feeds):
                return True  # It could be any direction.
            else:
                directions += feeds.get(direction, [])
    core_ids = {each.result for each in function.instructions() if each.detail == "coreId"}
    return any(
        any(isinstance(operand, ir.Constant) and operand.value == MEMORY_CORE for operand in test.operands)
        and not core_ids.isdisjoint(map(uncast, test.operands))
        for test in function.instructions()
        if test.operation in ("eq", "ne", "lt", "ge", "gt", "le", "and")
    )


def _is_copy(instruction: ir.Instruction) -> bool:
    return isinstance(instruction.detail, Call) and "direction" in instruction.detail.parameters
