"""Finding the further errors in code that has failed to compile, so that they can all be fixed in one go."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from labkit.compiler import syntax
from labkit.compiler.builder import Budget, Builder
from labkit.compiler.dialect import ConstantsDialect
from labkit.compiler.expressions import Expressions
from labkit.compiler.statements import Caller, Lowering
from labkit.compiler.values import Definition, Namespace, PythonDefinition
from labkit.errors import CompileError


def static_errors(compiled: Iterable[Definition]) -> Iterator[CompileError]:
    """What is wrong whatever the types are, in these functions and then in the others of the same answer."""
    own = [each for each in compiled if isinstance(each, PythonDefinition)]
    neighbours = [each for scope in dict.fromkeys(each.scope for each in own) for each in scope.functions()]
    budget = Budget()
    for definition in dict.fromkeys([*own, *neighbours]):
        try:
            syntax.check(definition)
        except CompileError as error:
            yield error
        yield from _unknown_names(definition, budget)


def _unknown_names(definition: PythonDefinition, budget: Budget) -> Iterator[CompileError]:
    builder = Builder(ConstantsDialect(), definition.location, budget)
    reader = Expressions(builder, definition.scope, definition.locate, Caller(builder, Lowering()).inline)
    # An annotation is never evaluated, and neither is most of a raise.
    nodes = list(syntax.walk_own(definition.node.body, through=ast.comprehension))
    unread = [each.annotation if isinstance(each, ast.AnnAssign) else each for each in nodes if type(each) in _UNREAD]
    passed_over = set(syntax.walk_own(unread))
    own = {each.id for each in nodes if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load)}
    own |= {*definition.parameters, *(each.name for each in nodes if isinstance(each, ast.FunctionDef))}
    for node in nodes:
        name = node.value if isinstance(node, ast.Attribute) else node
        if isinstance(name, ast.Name) and name.id not in own and name not in passed_over:
            try:
                if isinstance(owner := reader.named(name), Namespace) and isinstance(node, ast.Attribute):
                    with reader.at(node):
                        reader.member(owner, node.attr)
            except CompileError as error:
                if budget.left < 0:
                    return
                builder.depth = 0
                yield error


_UNREAD = (ast.AnnAssign, ast.Raise)
