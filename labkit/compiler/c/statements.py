"""Lowering C's statements, with the functions that they call inlined."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from labkit.compiler import ir
from labkit.compiler.c import flow
from labkit.compiler.c.expressions import Buffered, Expressions, Frame
from labkit.compiler.c.flow import Join, Loop
from labkit.compiler.c.operators import constant
from labkit.compiler.c.places import Place, Slot, Storage, slots_of
from labkit.compiler.c.target import CONSTANT, BuiltinCall
from labkit.compiler.c.tree import Function, Node, Unit
from labkit.compiler.types import Scalar
from labkit.compiler.values import Value, integer
from labkit.errors import Location


class Statements(Expressions):
    """One pass over a function."""

    def __init__(self, storage: Storage, unit: Unit, function: Function) -> None:
        super().__init__(storage, unit)
        self._inlined: dict[Function, None] = {}
        self.frame = Frame(function, None, (), Join(storage), scopes=[[]])
        for number in globals_of(unit, function):
            with self.at(declaration := unit.globals[number]):
                if place := self.target.variable(declaration, storage):
                    self.globals[number] = place
                elif declaration.detail.defined:
                    self._declare(declaration, is_global=True)

    def lines(self) -> list[Location]:
        """The declarations of the global variables that have code, and then each function that was inlined."""
        declarations = (self.unit.globals[number] for number in self.globals)
        coded = (each for each in declarations if each.children and not each.is_library)
        initialised = [node.location for each in coded for node in each.walk() if not node.is_library]
        return [*initialised, *(line for function in self._inlined for line in function.lines)]

    def run(self, function: Function, arguments: Sequence[Value], call: Node | None = None) -> Value:
        """Lower a function's body here. An argument for a reference, and a method's object, are places."""
        assert function.body
        self._inlined[function] = None
        caller, kept = self.frame, list(self.storage.state)
        result = None
        if function.result.kind not in ("void", "reference"):
            result = self.resolved(self.create(call or function.body, function.result))
            kept += slots_of(result)
        path = (*caller.path, call) if call else ()
        self.frame = frame = Frame(function, caller, path, Join(self.storage), scopes=[[]], result=result)
        if function.owner:
            frame.this = self.storage.as_base(arguments[0], function.owner) or arguments[0]
            arguments = arguments[1:]
        for parameter, argument in zip(function.parameters, arguments, strict=False):
            if parameter.type.kind == "reference":
                frame.variables[parameter.detail.number] = argument
            else:
                variable = frame.variables[parameter.detail.number] = self.create(parameter, parameter.type.decayed)
                self.storage.store(self.resolved(variable), argument)
        self.evaluate(function.body)
        frame.returns.arrive()
        self.frame = caller
        self.resume(frame.returns, kept)
        return self._referred_to(frame) if function.result.kind == "reference" else result and self.storage.load(result)

    def _referred_to(self, frame: Frame) -> Place:
        if not frame.returned or any(place is not frame.returned[0] for place in frame.returned):
            name = frame.function.name
            raise self.builder.error(f"{name} returns a reference, so it can have only one return. Return a value.")
        return frame.returned[0]

    def _call(self, node: Node) -> Value:
        return self._call_of(self.unit.functions[node.detail], node, list(node.children))

    def _invoke(self, node: Node) -> Value:
        """A call through a pointer is a choice among the functions of that type whose address is taken."""
        pointer, given = self.value(node.children[0]), node.children[1:]
        candidates = {number + 1: each for number, each in self.unit.functions.items() if each.signature == node.detail}
        if isinstance(pointer, ir.Constant) and pointer.value in candidates:
            return self._call_of(candidates[int(pointer.value)], node, list(given))
        if not candidates or any(each.result.kind == "reference" for each in candidates.values()):
            raise self.builder.error(
                "A pointer to a function must be set in device code, and the function cannot return a reference."
            )
        done, result = Join(self.storage), None if node.type.kind == "void" else self.temporary(node)
        for left, (number, function) in zip(reversed(range(len(candidates))), candidates.items(), strict=True):
            chosen, other = Join(self.storage), Join(self.storage)
            matches = self.operators.apply("eq", Scalar.INT64, pointer, integer(number))
            if not left:
                self.builder.perform("assert", [matches], "The pointer does not point to a device function.")
            flow.fork(self.storage, matches if left else constant(Scalar.BOOL, True), chosen, other)
            if chosen.meet():
                value = self._call_of(function, node, list(given))
                if result:
                    self.storage.store(result, value)
                done.arrive()
            other.meet()
        self.resume(done)
        return result and self.storage.load(result)

    def construct(self, place: Place, node: Node) -> None:
        if node.kind == "construct":
            self._call_of(self.unit.functions[node.detail], node, list(node.children), place)
        elif not self._is_idle(node):
            for position in range(place.type.count):
                self.initialise(self.storage.part(place, position), node.children[0])

    def _is_idle(self, node: Node) -> bool:
        """Whether an initialiser does nothing."""
        if node.kind == "construct" and not node.children:
            body = self.unit.functions[node.detail].body
            return body is not None and self._is_idle(body)
        return node.kind in ("each", "block", "initialise", "member", "this", "unset") and all(
            map(self._is_idle, node.children)
        )

    def _initialise(self, node: Node) -> None:
        target, value = node.children
        self.initialise(self.frame.this if target.kind == "this" else self.field(target), value)

    def _call_of(self, function: Function, node: Node, given: list[Node], constructed: Place | None = None) -> Value:
        builder = self.builder
        if function.body is None:
            values = [self.value(each) for each in given]
            types, labels = [each.type.decayed for each in given], list(map(self._label_of, given))
            result = self.target.call(BuiltinCall(function.name, values, types, labels, node.type, self.storage))
            if result is NotImplemented:
                raise builder.error(
                    f"{function.name} is not defined in this file or its headers, and labkit has no such built-in."
                )
            return result
        frame = self.frame
        while frame.caller:
            if frame.function is function:
                raise builder.error(f"{function.name} calls itself, but there is no recursion. Write a loop.")
            frame = frame.caller
        arguments: list[Value] = [constructed or self.owner(given.pop(0))] if function.owner else []
        for parameter, argument in zip(function.parameters, given, strict=False):
            by_reference = parameter.type.kind == "reference"
            arguments.append(self.place(argument) if by_reference else self.converted(argument, parameter.type))
        builder.spend(len(self.storage.state) / 64)
        return self.run(function, arguments, node)

    def _label_of(self, argument: Node) -> str | None:
        while argument.kind == "cast":
            [argument] = argument.children
        if argument.kind == "global":
            return str(self.unit.globals[argument.detail].detail.name)
        return _local_names(self.frame.function).get(argument.detail) if argument.kind == "local" else None

    @contextmanager
    def _scope(self) -> Iterator[None]:
        self.frame.scopes.append([])
        yield
        for slot in self.frame.scopes.pop():
            self.storage.state.pop(slot, None)

    def _sequence(self, statements: Sequence[Node]) -> None:
        for statement in statements:
            if self.builder.block or statement.kind == "label":
                self.evaluate(statement)
            elif statement.kind == "declarations":
                self._skip(statement)

    def _skip(self, declarations: Node) -> None:
        """Variables whose declarations are jumped over still exist, with no value."""
        for each in declarations.children:
            if each.type.kind != "reference":
                self.frame.variables[each.detail.number] = self.create(each, each.type)

    def _block(self, node: Node) -> None:
        with self._scope():
            self._sequence(node.children)

    def _declarations(self, node: Node) -> None:
        self._sequence(node.children)

    def _statements(self, node: Node) -> Value:
        statements = node.children[0].children
        with self._scope():
            self._sequence(statements[:-1])
            if self.builder.block is None:
                self.resume(Join(self.storage))
            value = self.value(statements[-1]) if statements else None
        if self.builder.block is None:
            self.resume(Join(self.storage))
        return value

    def _declare(self, node: Node, *, is_global: bool = False) -> None:
        variables, number = self.globals if is_global else self.frame.variables, node.detail.number
        if node.type.kind == "reference":
            variables[number] = self.place(node.children[0])
            return
        variable = variables[number] = self.create(node, node.type)
        if isinstance(variable, Buffered) and variable.space == CONSTANT:
            variables[number] = self.storage.table(node, self.image(node))
        elif node.children and node.children[0].kind != "unset":
            self.initialise(self.resolved(variable), node.children[0])
        elif is_global and not node.detail.marks:
            self.storage.zero(self.resolved(variable))

    def image(self, node: Node) -> np.ndarray:
        """The bytes with which a variable starts."""
        if node.type.holds("union") or not node.children:
            raise self.builder.error("A variable in constant memory needs an initialiser, and cannot hold a union.")
        with self._scope():
            draft = self.storage.registers(node, node, node.type)
            self.frame.scopes[-1] += slots_of(draft)
            self.initialise(draft, node.children[0])
            image = np.zeros(node.type.size, np.uint8)
            self.storage.lay_out(image, node.type, self.storage.load(draft))
            return image

    def _if(self, node: Node) -> None:
        done, parts = Join(self.storage), node.children
        for condition, body in zip(parts[::2], parts[1::2], strict=False):
            taken, other = Join(self.storage), Join(self.storage)
            self.branch(condition, taken, other)
            if taken.meet():
                self.evaluate(body)
                done.arrive()
            if not other.meet():
                break
        if len(parts) % 2 and self.builder.block:
            self.evaluate(parts[-1])
        done.arrive()
        done.meet()

    def _assigned_slots(self, loop: Node) -> list[Slot]:
        """What the loop plainly assigns. Knowing it at once saves a pass."""
        known = self.frame.variables
        places = (known.get(number) for number in _assigned_variables(loop))
        return [place for place in places if isinstance(place, Slot)]

    def _ways_out(self) -> int:
        return len(self.frame.returns) + sum(len(join) for join in self.frame.labels.values() if join)

    def _turn(self, body: Node, after: Join) -> None:
        frame, again = self.frame, Join(self.storage)
        frame.breaks.append(after)
        frame.continues.append(again)
        self.evaluate(body)
        frame.breaks.pop()
        frame.continues.pop()
        again.arrive()
        again.meet()

    def _loop(self, node: Node) -> None:
        condition, step, body = node.children
        loop = Loop(self.storage, (self.frame.path, node), self._assigned_slots(node))
        inside, after, ways_out = Join(self.storage), Join(self.storage), self._ways_out()
        if condition.kind == "block":
            inside.arrive()
        else:
            self.branch(condition, inside, after)
        if inside.meet():
            self._turn(body, after)
            self._sequence([step])
        loop.close(has_way_out=bool(after) or self._ways_out() > ways_out)
        after.meet()

    def _do(self, node: Node) -> None:
        body, condition = node.children
        again, after, ways_out = Join(self.storage), Join(self.storage), self._ways_out()
        literal = condition.children[0] if condition.kind == "cast" else condition
        if literal.kind == "number" and not literal.detail:  # A macro's do { ... } while (0).
            self._turn(body, after)
            after.arrive()
        else:
            loop = Loop(self.storage, (self.frame.path, node), self._assigned_slots(node))
            self._turn(body, after)
            if self.builder.block:
                self.branch(condition, again, after)
            again.meet()
            loop.close(has_way_out=bool(after) or self._ways_out() > ways_out)
        after.meet()

    def _switch(self, node: Node) -> None:
        value, body = self.value(node.children[0]), node.children[1:]
        entries = {each: Join(self.storage) for each in body if each.kind == "case"}
        after = Join(self.storage)
        for case, entry in entries.items():
            # A case has one value, or the two ends of a range.
            tests = zip(("eq",) if len(case.detail) == 1 else ("ge", "le"), case.detail, strict=False)
            if case.detail and self.builder.block:
                passed = [
                    self.operators.apply(name, value.type, value, constant(value.type, end)) for name, end in tests
                ]
                other = Join(self.storage)
                both = passed[0] if len(passed) == 1 else self.operators.apply("and", Scalar.BOOL, *passed)
                flow.fork(self.storage, both, entry, other)
                other.meet()
        next((entry for case, entry in entries.items() if not case.detail), after).arrive()
        self.frame.breaks.append(after)
        with self._scope():
            for statement in body:
                if statement in entries:
                    entries[statement].arrive()
                    entries[statement].meet()
                else:
                    self._sequence([statement])
            after.arrive()
            after.meet()
        self.frame.breaks.pop()

    def _break(self, node: Node) -> None:
        self.frame.breaks[-1].arrive()

    def _continue(self, node: Node) -> None:
        self.frame.continues[-1].arrive()

    def _return(self, node: Node) -> None:
        frame = self.frame
        for operand in node.children:
            if frame.function.result.kind == "reference":
                frame.returned.append(self.place(operand))
            elif frame.result:
                self.storage.store(frame.result, self.converted(operand, frame.result.type))
            else:
                self.evaluate(operand)
        if not frame.path and frame.function.body and node is not frame.function.body.children[-1]:
            self.target.return_early()
        frame.returns.arrive()

    def _goto(self, node: Node) -> None:
        assert self.frame.function.body
        label = self.frame.labels.setdefault(node.detail, Join(self.storage))
        if label is None or node not in _outward_gotos(self.frame.function.body):
            raise self.builder.error("A goto can only jump forward, to a label in a block that holds it. Write a loop.")
        label.arrive()

    def _label(self, node: Node) -> None:
        if waiting := self.frame.labels.get(node.detail):
            waiting.arrive()
            waiting.meet()
        self.frame.labels[node.detail] = None
        self._sequence(node.children)

    def _assembly(self, node: Node) -> None:
        self.target.assembly(node.detail, [self.storage.at_run_time(self.value(each)) for each in node.children])


@lru_cache(maxsize=256)
def _local_names(function: Function) -> dict[int, str]:
    nodes = (*function.parameters, *(function.body.walk() if function.body else ()))
    return {each.detail.number: each.detail.name for each in nodes if each.kind == "declare"}


@lru_cache(maxsize=4096)
def _assigned_variables(loop: Node) -> tuple[int, ...]:
    changes = (
        each for each in loop.walk() if each.kind == "assign" or (each.kind == "unary" and len(each.detail) == 3)
    )
    return tuple(dict.fromkeys(each.children[0].detail for each in changes if each.children[0].kind == "local"))


@lru_cache(maxsize=256)
def _outward_gotos(body: Node) -> frozenset[Node]:
    """The gotos whose label is a statement of a block that holds them."""
    found = set()
    pending: list[tuple[Node, frozenset[str]]] = [(body, frozenset())]
    for node, labels in pending:
        if node.kind == "goto" and node.detail in labels:
            found.add(node)
        for child in node.children if node.kind in ("block", "switch") else ():
            while child.kind == "label":
                labels, child = labels | {child.detail}, child.children[0]
        pending += [(child, labels) for child in node.children]
    return frozenset(found)


@lru_cache(maxsize=256)
def globals_of(unit: Unit, function: Function) -> tuple[int, ...]:
    """The global variables that a function can reach, each after those that its initialiser needs."""
    found: dict[int, None] = {}
    seen: set[tuple[str, int]] = set()

    def visit(root: Node | None) -> None:
        for node in root.walk() if root else ():
            if node.kind not in ("call", "construct", "invoke", "global") or (node.kind, node.detail) in seen:
                continue
            seen.add((node.kind, node.detail))
            if node.kind == "global":
                visit(unit.globals[node.detail])
                found[node.detail] = None
            elif node.kind == "invoke":
                for each in unit.functions.values():
                    visit(each.body if each.signature == node.detail else None)
            else:
                visit(unit.functions[node.detail].body)

    visit(function.body)
    return tuple(found)
