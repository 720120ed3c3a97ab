"""Lowering the statements of one function, with the helpers that it calls inlined."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from labkit.compiler import ir, joins, library, operators, syntax, values
from labkit.compiler.builder import Builder
from labkit.compiler.expressions import ConsequentError, Expressions
from labkit.compiler.joins import Join, Shape
from labkit.compiler.types import Scalar
from labkit.compiler.values import Compiled, Definition, ForeignDefinition, PythonDefinition, Range, Value, describe
from labkit.errors import MOST_ERRORS, CompileError

_RESULT = ir.EXPRESSION_RESULT

CallPath = tuple[ast.AST, ...]
"""The calls through which a piece of code was inlined."""


@dataclass
class Lowering:
    """What the passes over one kernel learn and share.

    A loop's variables need their types before its body is seen. So a pass starts from what is known, and
    another follows if a body turned out to widen a type or to bring in a variable.
    """

    loop_shapes: dict[CallPath, dict[str, Shape]] = field(default_factory=dict)
    settled: bool = True
    errors: list[CompileError] | None = None
    """Given a list, a statement's error is added to it, and the statements after it are still compiled."""
    definitions: dict[Definition, None] = field(default_factory=dict)
    """Every function that was compiled, in order of first use."""
    globals_read: dict[tuple[values.Scope, str], Value] = field(default_factory=dict)


@dataclass(frozen=True)
class _RecordingScope(values.Scope):
    scope: values.Scope
    lowering: Lowering

    def lookup(self, name: str) -> Value:
        key = (self.scope, name)
        if key not in self.lowering.globals_read:
            self.lowering.globals_read[key] = self.scope.lookup(name)
        return self.lowering.globals_read[key]

    def names(self) -> list[str]:
        return self.scope.names()


@dataclass(frozen=True)
class Caller:
    """A place from which functions are inlined."""

    builder: Builder
    lowering: Lowering
    path: CallPath = ()
    active: tuple[Definition, ...] = ()

    def inline(self, function: Compiled, call: ast.Call, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        builder = self.builder
        if not builder.dialect.inlines(function):
            launch = f" Launch it from the host, as in {function.__name__}[{function.example_brackets}](...)."
            hint = launch * bool(function.example_brackets)
            raise builder.error(f"This is {describe(function)}, which cannot be called from here.{hint}")
        if function.definition in self.active:
            raise builder.error(f"{function.__name__} calls itself, but there is no recursion. Write a loop.")
        target_name = builder.target_name
        result = self.run(function, arguments, keywords, (*self.path, call))
        builder.target_name = target_name
        if builder.block is None:  # The helper never returns, but the expression around the call must be finished.
            builder.start(builder.new_block("unreachable"))
        return result

    def run(self, function: Compiled, arguments: list[Value], keywords: dict[str, Value], path: CallPath) -> Value:
        """Lower a function's body here, and give what it returns."""
        definition, builder = function.definition, self.builder
        is_new, self.lowering.definitions[definition] = definition not in self.lowering.definitions, None
        if isinstance(definition, ForeignDefinition):
            bound = _bind_arguments(builder, function, arguments, keywords, lambda constant: constant)
            return definition.lower(builder, [bound[name] for name in function.parameters])
        assert isinstance(definition, PythonDefinition)
        if is_new:
            syntax.check(definition)
        body = _Body(Caller(builder, self.lowering, path, (*self.active, definition)), definition)
        body.variables = _bind_arguments(builder, function, arguments, keywords, body.evaluate)
        returned, *declared = function.declared_types(builder, [*map(body.variables.get, function.parameters)]) or [
            None
        ]
        for name, kind in zip(function.parameters, declared, strict=False):
            body.variables[name] = _as_declared(builder, kind, body.variables[name])
        body.local_names = frozenset(syntax.assigned_names(definition.node))
        builder.spend(len(body.local_names) / 8)
        body.statements(definition.node.body)
        body.returns.arrive({_RESULT: None})
        result = body.returns.merge().get(_RESULT)
        return _as_declared(builder, returned, result) if builder.block and result is not values.FAILED else result


def _as_declared(builder: Builder, kind: Value, value: Value) -> Value:
    if isinstance(kind, values.Builtin):
        return kind.lower(builder, value)
    return library.convert(builder, kind, value) if kind else value


def _bind_arguments(
    builder: Builder,
    function: Compiled,
    arguments: list[Value],
    keywords: dict[str, Value],
    evaluate: Callable[[Any], Value],
) -> dict[str, Value]:
    names, defaults = function.parameters, function.definition.defaults
    builder.spend(len(names))
    usage = f"{function.__name__}({', '.join(names)})"
    if len(arguments) > len(names):
        raise builder.error(f"{usage} takes {len(names)} arguments, but got {len(arguments)}.")
    bound = dict(zip(names, arguments, strict=False))
    for name, value in keywords.items():
        if name in bound or name not in names:
            raise builder.error(f"{usage} got {'two values for' if name in bound else 'the unknown'} {name}.")
        bound[name] = value
    for name in names:
        if name not in bound:
            if name not in defaults:
                raise builder.error(f"{usage} got no value for {name}.")
            bound[name] = evaluate(defaults[name])
    return bound


def _ignores_the_loop(header: ir.Block, condition: ir.Operand) -> bool:
    """Whether a loop's test reads neither memory nor anything that the loop assigns."""
    used = {condition, *(operand for each in header.instructions for operand in each.operands)}
    return all(each.pure for each in header.instructions) and used.isdisjoint(header.parameters)


class _Body(Expressions):
    """One inlined copy of a function. A method ``_if`` handles ``ast.If``."""

    def __init__(self, caller: Caller, definition: PythonDefinition) -> None:
        scope = _RecordingScope(definition.scope, caller.lowering)
        super().__init__(caller.builder, scope, definition.locate, caller.inline)
        self.returns = Join(caller.builder)
        self._caller = caller
        self._last_statement = definition.node.body[-1]
        self._loops: list[tuple[Join, Join]] = []
        """For each loop that is open, where ``break`` and ``continue`` go."""

    def statements(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            if self.builder.block is None:
                return
            before = self.variables, self.builder.depth, self.builder.location, len(self._loops)
            try:
                with self.at(node):
                    method = getattr(self, "_" + type(node).__name__.lower(), None)
                    if method is None:
                        raise self.builder.error(syntax.refusal(node))
                    self.builder.target_name = ""
                    method(node)
            except CompileError as error:
                errors = self._caller.lowering.errors
                if errors is None or len(errors) >= MOST_ERRORS or self.builder.is_past_a_limit:
                    raise
                errors += [] if isinstance(error, ConsequentError) else [error]
                self.variables, self.builder.depth, self.builder.location, open_loops = before
                del self._loops[open_loops:]
                self._pass_over(node)

    def _pass_over(self, failed: ast.stmt) -> None:
        """Carry on in such a way that what depends on the statement gives no errors of its own."""
        inside = list(syntax.walk_own([failed]))
        self.builder.spend(len(inside) / 8)
        stored = (each.id for each in inside if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        self.variables |= dict.fromkeys(stored, values.FAILED)
        if any(isinstance(each, ast.Return) for each in inside):
            self.builder.start(self.builder.new_block("failed"))
            self.returns.arrive({_RESULT: values.FAILED})
        self.builder.start(self.builder.new_block("failed"))

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Constant):  # A docstring, or "...".
            return
        value = self.evaluate(node.value, discarded=isinstance(node.value, ast.Call))
        if isinstance(value, values.Builtin | Compiled):
            raise self.builder.error(f"This names {describe(value)} but does not call it. Add its arguments in ().")

    def _assign(self, node: ast.Assign) -> None:
        self._assign_to(node.targets, node.value)

    def _annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign_to([node.target], node.value)

    def _assign_to(self, targets: list[ast.expr], source: ast.expr) -> None:
        self.builder.target_name = targets[0].id if isinstance(targets[0], ast.Name) else ""
        value = self.evaluate(source)
        for target in targets:
            self.bind(target, value)

    def _augassign(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Subscript):
            container, index = self.evaluate(target.value), self.index(target.slice)
            self.store(
                container, index, self.operation(node.op, self.item(container, index), self.evaluate(node.value))
            )
        else:
            self.bind(target, self.operation(node.op, self.evaluate(target), self.evaluate(node.value)))

    def _assert(self, node: ast.Assert) -> None:
        condition = self.condition(node.test)
        message = node.msg.value if isinstance(node.msg, ast.Constant) and isinstance(node.msg.value, str) else ""
        self.builder.perform("assert", [condition], message[:500])

    def _raise(self, node: ast.Raise) -> None:
        """There is nothing to catch it, so it is an assertion that fails."""
        call = node.exc if isinstance(node.exc, ast.Call) else None
        named = call.func if call else node.exc
        if not isinstance(named, ast.Name | ast.Attribute):
            raise self.builder.error('A raise takes an exception, as in raise ValueError("n is too large").')
        kind = self._name(named) if isinstance(named, ast.Name) else None
        said = call.args[0] if call and call.args else None
        text = (
            self._name(said) if isinstance(said, ast.Name) else said.value if isinstance(said, ast.Constant) else None
        )
        message = values.Raised(
            f"It raises {ast.unparse(named)[:100]}" + (f": {text[:500]}" if isinstance(text, str) else ".")
        )
        message.kind = kind if isinstance(kind, type) else vars(builtins).get(getattr(named, "id", ""))
        self.builder.perform("assert", [ir.Constant(Scalar.BOOL, False)], message)
        self.builder.finish(ir.Return((), self.builder.location))

    def _return(self, node: ast.Return) -> None:
        if not self._caller.path and node is not self._last_statement:
            self.builder.dialect.leave_early(self.builder)
        self.returns.arrive({_RESULT: node.value and self.evaluate(node.value)})

    def _if(self, node: ast.If) -> None:
        done = Join(self.builder)
        branches: list[ast.stmt] = [node]
        # An elif chain is walked rather than recursed into, so that its length is not nesting.
        while len(branches) == 1 and isinstance(branch := branches[0], ast.If) and self.builder.block:
            with self.at(branch):
                taken, other = self.builder.fork(self.condition(branch.test))
            before = self.variables
            if taken:
                self.builder.start(taken)
                self.variables = dict(before)
                self.statements(branch.body)
                done.arrive(self.variables)
            self.variables, branches = before, branch.orelse
            if other:
                self.builder.start(other)
        self.statements(branches)
        done.arrive(self.variables)
        self.variables = done.merge()

    def _break(self, node: ast.Break) -> None:
        self._innermost_loop("break")[0].arrive(self.variables)

    def _continue(self, node: ast.Continue) -> None:
        self._innermost_loop("continue")[1].arrive(self.variables)

    def _innermost_loop(self, keyword: str) -> tuple[Join, Join]:
        if not self._loops:
            raise self.builder.error(f"This {keyword} is not inside a loop.")
        return self._loops[-1]

    def _while(self, node: ast.While) -> None:
        self._loop(node, syntax.assigned_names(node), lambda: self.condition(node.test), lambda: None)

    def _for(self, node: ast.For) -> None:
        builder, sequence = self.builder, self.evaluate(node.iter)
        if isinstance(sequence, tuple) and not sequence:
            return self.statements(node.orelse)
        if isinstance(sequence, Range):
            steps, item_at = sequence, lambda position: position
        else:
            items = library.iteration(builder, sequence)
            steps, item_at = Range(values.integer(0), items.length, values.integer(1)), items.item
        counter = f"{ir.RANGE_COUNTER} {len(self._loops)}"
        self.variables[counter] = steps.start

        def test() -> ir.Operand:
            if isinstance(steps.step, ir.Constant):
                comparison = "lt" if steps.step.value > 0 else "gt"
                return operators.apply(builder, comparison, self.variables[counter], steps.stop)
            return builder.compute(
                "in_range", Scalar.BOOL, [self.variables[counter], steps.stop, steps.step], pure=False
            )

        def begin_turn() -> None:
            position = self.variables[counter]
            self.variables[counter] = operators.apply(builder, "add", position, steps.step)
            self.bind(node.target, item_at(position))

        self._loop(node, (counter, *syntax.assigned_names(node)), test, begin_turn)

    def _loop(
        self,
        node: ast.For | ast.While,
        carried: tuple[str, ...],
        test: Callable[[], ir.Operand],
        begin_turn: Callable[[], None],
    ) -> None:
        builder, lowering = self.builder, self._caller.lowering
        known = lowering.loop_shapes.setdefault((*self._caller.path, node), {})
        self._learn_shapes(known, carried)
        shapes = dict(known)
        header = builder.new_block("loop")
        joins.jump(builder, header, shapes, self.variables)
        builder.start(header)
        self.variables |= {name: joins.receive(builder, header, shape) for name, shape in shapes.items()}
        for name in shapes:
            builder.name(self.variables[name], name)
        at_header = self.variables
        condition = test()
        never_changes = builder.block is header and _ignores_the_loop(header, condition)
        inside, outside = builder.fork(condition)
        returns_before = len(self.returns)

        breaks, continues = Join(builder), Join(builder)
        if inside:
            builder.start(inside)
            self.variables = dict(at_header)
            begin_turn()
            self._loops.append((breaks, continues))
            self.statements(node.body)
            self._loops.pop()
            continues.arrive(self.variables)
            self.variables = continues.merge()
            if never_changes and not breaks and len(self.returns) == returns_before:
                inside.instructions.insert(0, ir.Instruction("endless", None, (), builder.location))
        if builder.block:
            self._learn_shapes(known, carried)
            if known == shapes:
                joins.jump(builder, header, shapes, self.variables)
            else:
                lowering.settled = False
                builder.block = None
        if outside:
            builder.start(outside)
            # In a pass that will be repeated, code after the loop must still find the variables that it set.
            late = {name: shape for name, shape in known.items() if name not in shapes or shape != shapes[name]}
            self.variables = at_header | {name: joins.receive(builder, outside, shape) for name, shape in late.items()}
            self.statements(node.orelse)
            breaks.arrive(self.variables)
        self.variables = breaks.merge()

    def _learn_shapes(self, known: dict[str, Shape], carried: tuple[str, ...]) -> None:
        self.builder.spend(len(self.variables) / 8 + len(carried))
        for name in carried:
            if name in self.variables:
                shape = joins.shape_of(self.variables[name])
                known[name] = joins.widen(self.builder, known.get(name, shape), shape)
