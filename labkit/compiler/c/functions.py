"""C functions as Python launches or calls them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from labkit.compiler import ir, values
from labkit.compiler import operators as python_operators
from labkit.compiler.builder import Builder
from labkit.compiler.c import parsing
from labkit.compiler.c.places import DataFlowFacts, Memory, Place, Storage
from labkit.compiler.c.sources import Sources
from labkit.compiler.c.statements import Statements
from labkit.compiler.c.target import Target
from labkit.compiler.c.tree import CType, Function, Node, Prototype, Unit
from labkit.compiler.language import CLanguage
from labkit.compiler.types import Scalar
from labkit.compiler.values import Compiled, ForeignDefinition, Value, describe
from labkit.errors import CompileError, KernelError, LabkitError, Location

MOST_INSTANCES = 32
MOST_SPREAD = 256
"""Numbers and pointers of one struct that a launch passes one by one. A larger struct is passed as its bytes."""

_SPELLINGS = {
    Scalar.BOOL: "bool",
    Scalar.FLOAT16: "_Float16",
    Scalar.FLOAT32: "float",
    Scalar.FLOAT64: "double",
    **{
        Scalar(f"{prefix}int{bits}"): f"{sign} {name}"
        for prefix, sign in (("", "signed"), ("u", "unsigned"))
        for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long"))
    },
}


@dataclass(frozen=True, eq=False)
class Translation:
    """A parsed file, with what it takes to parse it again for a template's instance."""

    language: CLanguage
    sources: Sources
    options: tuple[str, ...] = ()
    is_answer: bool = False
    """An answer is marked, so it can keep nothing from one launch to the next."""
    variables: dict[str, Any] = field(default_factory=dict)
    """The device memory of its global variables, by name."""
    _instances: set[str] = field(default_factory=set)

    def unit(self, instance: str = "") -> Unit:
        if len(self._instances | {instance}) > MOST_INSTANCES:
            detail = f"Python can use {MOST_INSTANCES} instances of one file's templates."
            raise CompileError(detail, self.sources.main.locate(1))
        self._instances.add(instance)
        macros = (f"-D{name}={value}" for name, value in self.language.macros().items())
        return parsing.parse(self.language, self.sources, (*macros, *self.options), instance)


def lower(
    target: Target, unit: Unit, function: Function, bind: Callable[[Statements], Sequence[Value]]
) -> tuple[Value, dict[int, Value], list[Location]]:
    """Lower a function into the target's builder, as often as it takes to settle where its variables live.

    ``bind`` makes the arguments. Gives the result, the last values of the arguments that are places, and the
    lines of the source that were used.
    """
    builder, facts = target.builder, DataFlowFacts()
    start, location = builder.new_block("call"), builder.location
    builder.finish(ir.Jump(start, (), location))
    blocks_before = len(builder.blocks)
    while True:  # Every pass but the last learns something, and all spend from the builder's budget.
        facts.settled, start.instructions, builder.location = True, [], location
        del builder.blocks[blocks_before:]
        builder.start(start)
        storage = Storage(builder, target, facts)
        body = Statements(storage, unit, function)
        arguments = bind(body)
        result = body.run(function, arguments)
        result = _for_python(storage, storage.load(result) if isinstance(result, Place) else result)
        finals = {at: storage.load(each) for at, each in enumerate(arguments) if isinstance(each, Place)}
        if facts.settled:
            return result, finals, body.lines()


def _for_python(storage: Storage, value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(_for_python(storage, each) for each in value)
    return storage.at_run_time(value)


def spread(name: str, kind: CType, offset: int = 0) -> Iterator[tuple[str, CType, int]]:
    """The parts as which a launch passes a parameter, each with its name and its offset."""
    if not _is_spread(kind):
        yield name, kind, offset
        return
    for position, member in enumerate(kind.members):
        field = None if kind.item else kind.fields[position]
        part = f"{name}.{field.name or position}" if field else f"{name}[{position}]"
        yield from spread(part, member, offset + (field.offset if field else position * member.size))


def _is_spread(kind: CType) -> bool:
    return kind.is_aggregate and kind.kind != "union" and kind.leaves <= MOST_SPREAD


def _gathered(kind: CType, parts: Iterator[Value]) -> Value:
    return tuple(_gathered(each, parts) for each in kind.members) if _is_spread(kind) else next(parts)


class CDefinition(ForeignDefinition):
    """``instance`` gives a template's arguments, such as ``"<half, 4>"``. Otherwise they follow from each call.

    If it ``spreads``, its parameters are the members of the function's structs.
    """

    def __init__(
        self, translation: Translation, prototype: Prototype, is_kernel: bool, instance: str = "", spreads: bool = False
    ) -> None:
        self.translation, self.prototype, self.is_kernel, self.instance = translation, prototype, is_kernel, instance
        self.location = self.exit = prototype.location
        self.is_empty, self.spreads = prototype.is_empty, spreads
        self._inlined: dict[Location, None] = {}
        self._spread_types: list[CType] | None = None
        if spreads or (instance and is_kernel and any(each.is_pack for each in prototype.parameters)):
            declared = self.function()[1].parameters
            names = [each.detail.name or "parameter" for each in declared]
            names = [name if names.count(name) == 1 else f"{name} {at}" for at, name in enumerate(names, start=1)]
            self._given, self.defaults = list(range(len(declared))), {}
            self._spread_types = [each.type.decayed for each in declared] if spreads else None
            parts = (part for pair in zip(names, self._spread_types or (), strict=False) for part in spread(*pair))
            self.parameters = [name for name, _, _ in parts] if spreads else names
            return
        self._given = [position for position in range(len(prototype.parameters)) if not self.is_supplied(position)]
        given = [prototype.parameters[position] for position in self._given]
        self.parameters = [each.name or f"parameter {number}" for number, each in enumerate(given, start=1)]
        named = zip(self.parameters, given, strict=True)
        self.defaults = {name: _number(each.default) for name, each in named if each.default is not None}

    def lines(self) -> Iterator[Location]:
        """Its own, and those of the C functions that went into it."""
        return iter(self._inlined or [self.location])

    def is_supplied(self, position: int) -> bool:
        """Whether the parameter gets its argument from `supply`, and not from Python."""
        return self.prototype.parameters[position].is_result and not self.is_kernel

    def supply(self, body: Statements, position: int, parameter: Node) -> Value:
        """A variable for a result that comes back through a reference. It starts at 0, as C callers set it."""
        place = body.resolved(body.create(parameter, parameter.type.item))
        body.storage.store(place, body.operators.cast(values.integer(0), parameter.type.item.scalar))
        return place

    def target(self, builder: Builder) -> Target:
        return self.translation.language.target(builder)

    def lower(self, builder: Builder, arguments: Sequence[Value]) -> Value:
        if self.is_empty:
            return None
        caller, builder.location, builder.target_name = builder.location, self.location, ""
        if self._spread_types is not None:
            parts = iter(arguments)
            arguments = [_gathered(each, parts) for each in self._spread_types]
        given = dict(zip(self._given, arguments, strict=True))
        unit, function = self.function(given)

        def bind(body: Statements) -> list[Value]:
            return [
                self._argument(body, node, given[at]) if at in given else self.supply(body, at, node)
                for at, node in enumerate(function.parameters)
            ]

        result, finals, lines = lower(self.target(builder), unit, function, bind)
        self._inlined.update(dict.fromkeys(lines))
        results = [result] * (result is not None) + [value for at, value in finals.items() if at not in given]
        builder.location = self.location
        returned = _held(builder, results[0] if len(results) == 1 else tuple(results) or None)
        builder.location = caller
        return returned

    def function(self, given: dict[int, Value] | None = None) -> tuple[Unit, Function]:
        """``given`` has the arguments by their positions, from which a template's own may follow."""
        prototype = self.prototype
        if prototype.number is not None:
            unit = self.translation.unit()
            if prototype not in unit.prototypes:  # The file was read for another device.
                twins = [each for each in unit.prototypes if each.path == prototype.path and each.number is not None]
                if len(twins) != 1 or len(twins[0].parameters) != len(prototype.parameters):
                    raise CompileError(
                        f"For this device, the file has no such {prototype.name}. Load it again here.", self.location
                    )
                prototype = twins[0]
            assert prototype.number is not None
            return unit, unit.functions[prototype.number]
        try:
            unit = self.translation.unit(prototype.path + (self.instance or self._deduced(given or {})))
        except CompileError as error:
            if "__labkit_instance" not in error.detail and "overloaded function" not in error.detail:
                raise
            example = f'{prototype.name}.instance("half, 4")'
            detail = f"The template arguments of {prototype.name} do not follow from the call. Give them: {example}."
            raise CompileError(detail, self.location) from None
        assert unit.instance is not None
        return unit, unit.functions[unit.instance]

    def _deduced(self, given: dict[int, Value]) -> str:
        """The template's first arguments, from the types of the call's. A pointer counts for more than a number."""
        found: dict[int | None, Scalar] = {}
        for position, value in sorted(given.items(), key=lambda pair: not values.is_array(pair[1])):
            if values.is_operand(value):
                kind = value.type.element if values.is_array(value) else value.type
                if kind is Scalar.FLOAT64 and not values.is_array(value):
                    kind = Scalar.FLOAT32  # A plain Python float. The machines' own type is float.
                found.setdefault(self.prototype.parameters[position].settles, kind)
        count = next(number for number in itertools.count() if number not in found)
        return f"<{', '.join(_SPELLINGS[found[number]] for number in range(count))}>"

    def _argument(self, body: Statements, parameter: Node, value: Value) -> Value:
        kind = parameter.type.decayed
        if kind.kind != "reference":
            return self._converted(body, parameter.detail.name, kind, value)
        place = body.resolved(body.create(parameter, kind.item))
        body.storage.store(place, self._converted(body, parameter.detail.name, kind.item, value))
        return place

    def _converted(self, body: Statements, name: str, kind: CType, value: Value) -> Value:
        builder, operators = body.builder, body.operators
        operators.require_usable(kind)
        if kind.kind == "pointer":
            if values.is_array(value) and _may_point_to(kind.item, value.type.element):
                return operators.view(value, kind.item.element)
            if value is None or (values.is_integer(value) and self.is_kernel):
                if value is not None:
                    is_zero = operators.apply("eq", Scalar.INT64, value, values.integer(0))
                    builder.perform("assert", [is_zero], f"{name} is a pointer, so pass an array, or 0 for NULL.")
                return body.target.null(kind.item.element)
        elif kind.kind == "number":
            if values.is_integer(value) and kind.enumerators and not self.is_kernel:
                return operators.cast(body.target.enumerator(value, kind), kind.scalar)
            if values.is_integer(value) or (values.is_scalar(value) and kind.scalar.is_float):
                return operators.cast(value, kind.scalar)
        elif values.is_array(value) and self.is_kernel and not kind.holds("pointer"):
            # A launch passes a struct or a vector as an array of its bytes.
            return body.storage.load(Memory(kind, operators.view(value, kind.element), values.integer(0)))
        elif isinstance(value, tuple) and kind.kind != "union" and len(value) == len(kind.members):
            return tuple(self._converted(body, name, *pair) for pair in zip(kind.members, value, strict=True))
        raise self._mismatch(
            builder, f"{self.prototype.name} declares {name} as {kind}, but it is given {describe(value)}."
        )

    def _mismatch(self, builder: Builder, detail: str) -> LabkitError:
        return KernelError("launch", detail, builder.location) if self.is_kernel else builder.error(detail)


class FromC(Compiled):
    """What the kernels and device functions of the C++ languages have in common."""

    def __init__(
        self, translation: Translation, prototype: Prototype, instance: str = "", spreads: bool = False
    ) -> None:
        super().__init__(CDefinition(translation, prototype, "entry" in prototype.marks, instance, spreads))
        self.translation, self.prototype = translation, prototype

    def instance(self, arguments: str) -> Self:
        """A template with its arguments given, as in ``kernel.instance("half, 4")``."""
        if self.prototype.number is not None:
            raise LabkitError(f"{self.__name__} is not a template.")
        return type(self)(self.translation, self.prototype, f"<{arguments}>")


def _may_point_to(declared: CType, element: Scalar) -> bool:
    """Bytes may stand for anything, and integers for the bits of any type of their size."""
    wanted = declared.element
    return (
        wanted is element or 1 in (wanted.size, element.size) or (wanted.size == element.size and not element.is_float)
    )


def _held(builder: Builder, value: Value) -> Any:
    """A result in the types that the calling language computes with."""
    if isinstance(value, tuple):
        return tuple(_held(builder, each) for each in value)
    return python_operators.held(builder, value) if values.is_scalar(value) else value


def _number(value: float) -> ir.Constant:
    return ir.Constant(Scalar.FLOAT64, value) if isinstance(value, float) else values.integer(int(value))


def members(
    language: CLanguage,
    sources: Sources,
    options: tuple[str, ...] = (),
    *,
    with_constants: bool = True,
    is_answer: bool = False,
) -> dict[str, Value]:
    """A file's functions and constants, by name. ``options`` are for clang."""
    translation = Translation(language, sources, options, is_answer)
    unit = translation.unit()
    found: dict[str, Value] = {name: _number(number) for name, number in unit.constants.items() if with_constants}
    by_name: dict[str, list[Prototype]] = {}
    for prototype in unit.prototypes:
        by_name.setdefault(prototype.name, []).append(prototype)
    for name, prototypes in by_name.items():
        if error := next(filter(None, (each.error for each in prototypes)), None):
            found[name] = values.Unusable("does not compile.", error)
            continue
        # A template's explicit specialisations are reached through the template.
        candidates = [each for each in prototypes if each.number is None] or prototypes
        overloaded = values.Unusable("has several overloads in C. Give the one that Python calls a name of its own.")
        found[name] = language.function(translation, candidates[0]) if len(candidates) == 1 else overloaded
    return found
