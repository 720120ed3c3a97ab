"""Lowering expressions."""

from __future__ import annotations

import ast
import builtins
import difflib
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import cast

from labkit.compiler import ir, library, limits, operators, syntax, values
from labkit.compiler.builder import Builder
from labkit.compiler.joins import Join, Variables
from labkit.compiler.types import Scalar
from labkit.compiler.values import Builtin, Compiled, Namespace, Scope, Special, Unusable, Value, describe
from labkit.errors import CompileError, Location

BINARY_OPERATIONS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "shl",
    ast.RShift: "shr",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_COMPARISONS |= {ast.Is: "is", ast.IsNot: "is", ast.In: "in", ast.NotIn: "in"}
_RESULT = ir.EXPRESSION_RESULT

Inliner = Callable[[Compiled, ast.Call, list[Value], dict[str, Value]], Value]


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:40], [each for each in known if len(each) < 40][:2000], n=1, cutoff=0.7)
    return f" Did you mean {close[0]}?" if close else ""


class ConsequentError(CompileError):
    """It only follows from an error that has been reported."""


class Expressions:
    """Evaluates the expressions of one function, or of the top level. A method ``_name`` handles ``ast.Name``."""

    def __init__(self, builder: Builder, scope: Scope, locate: Callable[[int], Location], inline: Inliner) -> None:
        self.builder = builder
        self.variables: Variables = {}
        self.local_names: frozenset[str] = frozenset()
        """As in Python, a name that is assigned anywhere in the function is never a global."""
        self._scope = scope
        self._locate = cache(locate)
        self._inline = inline

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Attribute what is built to this node's line."""
        builder = self.builder
        outer = builder.location
        builder.location = self._locate(node.lineno)
        builder.spend()
        builder.depth += 1
        if builder.depth > limits.NESTING:
            raise builder.error(f"The code is nested more than {limits.NESTING} deep. Break it into steps.")
        yield
        builder.depth -= 1
        builder.location = outer

    def evaluate(self, node: ast.expr, *, discarded: bool = False) -> Value:
        with self.at(node):
            method = getattr(self, "_" + type(node).__name__.lower(), None)
            if method is None:
                raise self.builder.error(syntax.refusal(node))
            value = method(node)
            if not discarded:
                self._require_usable(value, node.id if isinstance(node, ast.Name) else "The result")
            if isinstance(value, ir.Constant):
                return operators.adopted(self.builder, value)
            return value.lower(self.builder) if isinstance(value, Special) else value

    def named(self, node: ast.Name) -> Value:
        """What a name stands for, with nothing built."""
        with self.at(node):
            return self._require_usable(self._name(node), node.id)

    def _require_usable(self, value: Value, subject: str) -> Value:
        if isinstance(value, Unusable):
            cause = f"\n\n{value.cause}" if value.cause else ""
            kind = ConsequentError if value is values.FAILED else CompileError
            raise kind(f"{subject} {value.reason}{cause}", self.builder.location)
        return value

    def unpacked(self, nodes: Sequence[ast.expr]) -> list[tuple[Value, str | None]]:
        """The values in a row, with each ``*items`` spread out. Each comes with its name, if it is a variable."""
        found: list[tuple[Value, str | None]] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += [(each, None) for each in library.items_of(self.builder, self.evaluate(node.value))]
                self.builder.reserve(len(found))
            else:
                found.append((self.evaluate(node), node.id if isinstance(node, ast.Name) else None))
        return found

    def condition(self, node: ast.expr) -> ir.Operand:
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                return self._short_circuit(node.op, [partial(self.condition, each) for each in node.values])
            return operators.truth(self.builder, self.evaluate(node))

    def index(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Tuple) and any(isinstance(each, ast.Slice) for each in node.elts):
            return tuple(map(self.index, node.elts))
        if not isinstance(node, ast.Slice):
            return self.evaluate(node)
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def operation(self, operator: ast.operator, left: Value, right: Value) -> Value:
        if type(operator) not in BINARY_OPERATIONS:
            raise self.builder.error("There is no @ operator. Write loops, or use the machine's matrix intrinsic.")
        return operators.binary(self.builder, BINARY_OPERATIONS[type(operator)], left, right)

    def item(self, container: Value, index: Value) -> Value:
        builder = self.builder
        if isinstance(container, values.Struct):
            return container.item(builder, index)
        if isinstance(container, values.Table) and not isinstance(index, ir.Constant):
            container = builder.dialect.table(builder, container)
        if values.is_array(container):
            return builder.dialect.subscript(builder, container, index)
        if isinstance(container, Compiled):
            return builder.dialect.configure(builder, container, index)
        if not isinstance(container, tuple | dict):
            raise builder.error(f"This is {describe(container)}, so it cannot be indexed.")
        return operators.item(builder, container, index)

    def bind(self, target: ast.expr, value: Value) -> None:
        """Assign to a name, an element, or a tuple of those."""
        builder = self.builder
        with self.at(target):
            if isinstance(target, ast.Name):
                self.variables[target.id] = value
                builder.name(value, target.id)
            elif isinstance(target, ast.Tuple | ast.List):
                for part, item in zip(target.elts, self._items_for(target.elts, value), strict=True):
                    self.bind(part.value if isinstance(part, ast.Starred) else part, item)
            elif isinstance(target, ast.Subscript):
                self.store(self.evaluate(target.value), self.index(target.slice), value)
            elif isinstance(target, ast.Attribute) and isinstance(owner := self.evaluate(target.value), values.Struct):
                owner.store(builder, target.attr, value)
            else:
                raise builder.error("Only variables and the elements of arrays can be assigned.")

    def _items_for(self, targets: list[ast.expr], value: Value) -> Sequence[Value]:
        items = library.items_of(self.builder, value) if isinstance(value, values.Range) else value
        star = next((at for at, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
        items = None if isinstance(items, values.Struct) else items
        if isinstance(items, tuple) and star is not None and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - 1 - star)
            return *items[:star], self.builder.bounded(values.List(items[star:end])), *items[end:]
        if not isinstance(items, tuple) or len(items) != len(targets):
            raise self.builder.error(f"{len(targets)} names cannot be unpacked from {describe(value)}.")
        return items

    def store(self, container: Value, index: Value, value: Value) -> None:
        if isinstance(container, values.Struct):
            return container.store(self.builder, index, value)
        if not values.is_array(container):
            raise self.builder.error(f"This is {describe(container)}, which cannot be changed. Use a buffer.")
        self.builder.dialect.store(self.builder, container, index, value)

    def _constant(self, node: ast.Constant) -> Value:
        value = node.value
        if value is None or isinstance(value, str):
            return self.builder.bounded(value)
        if isinstance(value, bool):
            return ir.Constant(Scalar.BOOL, value)
        if isinstance(value, float):
            return ir.Constant(Scalar.FLOAT64, value)
        if isinstance(value, complex) and (make := self.builder.dialect.library.get("complex")):
            return make(self.builder, *(ir.Constant(Scalar.FLOAT64, part) for part in (value.real, value.imag)))
        if not isinstance(value, int):
            raise self.builder.error("Literals can be integers, floats, booleans and text. Replace this one.")
        if value >= 2**64:
            raise self.builder.error(operators.TOO_LARGE)
        return values.integer(value)

    def _name(self, node: ast.Name) -> Value:
        name = node.id
        if name in self.variables:
            return self.variables[name]
        if name in self.local_names:
            return Unusable("is read before it has a value. Set it first; if a loop sets it, do so before the loop.")
        try:
            return self._scope.lookup(name)
        except KeyError:
            if name in library.BUILTINS:
                return library.BUILTINS[name]
        if name in vars(builtins):
            return Unusable(f"cannot be used in compiled code. The built-ins are {', '.join(library.BUILTINS)}.")
        return Unusable(f"is not defined.{self._guess(name)}")

    def _guess(self, name: str) -> str:
        for module in reversed(values.NAMESPACES.values()):
            if name in module.members:
                return f" Did you mean {module.name.rpartition('.')[2]}.{name}?"
        known = [*self.variables, *self._scope.names()]
        self.builder.spend(2 * len(known))
        return suggestion(name, known)

    def member(self, owner: Namespace, name: str) -> Value:
        if name not in owner.members:
            hint = suggestion(name.removeprefix("__bang_"), owner.members)
            if owner.name == "numpy":
                hint = " A kernel has NumPy's number types and scalar maths, but none of its array functions."
            raise self.builder.error(f"{owner.name}.{name} is not available in compiled code.{hint}")
        return owner.members[name]

    def _attribute(self, node: ast.Attribute) -> Value:
        builder, owner, name = self.builder, self.evaluate(node.value), node.attr
        if isinstance(owner, Namespace):
            return self.member(owner, name)
        if isinstance(owner, dict) and name in library.DICT_METHODS:
            return Builtin(f"dict.{name}", partial(library.DICT_METHODS[name], owner))
        if isinstance(owner, values.Struct):
            return owner.attribute(builder, name)
        if isinstance(owner, values.Named) and name in owner.fields:
            return owner[owner.fields.index(name)]
        if values.is_scalar(owner) and (lower := builder.dialect.library.get(f"number.{name}")):
            return lower(builder, owner)
        if values.is_array(owner):
            return builder.dialect.attribute(builder, owner, name)
        if isinstance(owner, Scalar) and name == "itemsize":
            return values.integer(owner.size)
        if isinstance(owner, values.Table) and name in ("size", "shape"):
            return values.integer(math.prod(owner.shape)) if name == "size" else tuple(map(values.integer, owner.shape))
        raise builder.error(f"This is {describe(owner)}, which has no attribute {name} in compiled code.")

    def _subscript(self, node: ast.Subscript) -> Value:
        return self.item(self.evaluate(node.value), self.index(node.slice))

    def _tuple(self, node: ast.Tuple) -> Value:
        return self.builder.bounded(tuple(each for each, _ in self.unpacked(node.elts)))

    def _list(self, node: ast.List) -> Value:
        return self.builder.bounded(values.List(each for each, _ in self.unpacked(node.elts)))

    def _dict(self, node: ast.Dict) -> Value:
        pairs: list[Value] = []
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key, value = key_node and self.evaluate(key_node), self.evaluate(value_node)
            pairs += value.items() if key_node is None and isinstance(value, dict) else [(key, value)]
            self.builder.spend(len(value) if isinstance(value, dict) else 0)
        return library.as_dict(self.builder, tuple(pairs))

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp) -> Value:
        return self.builder.bounded(values.List(self._comprehend(node.generators, lambda: self.evaluate(node.elt))))

    _generatorexp = _listcomp

    def _dictcomp(self, node: ast.DictComp) -> Value:
        pairs = self._comprehend(node.generators, lambda: (self.evaluate(node.key), self.evaluate(node.value)))
        return library.as_dict(self.builder, tuple(pairs))

    def _comprehend(self, loops: list[ast.comprehension], element: Callable[[], Value]) -> list[Value]:
        """It is unrolled, so the number of items must be known at compile time."""
        if not loops:
            return [element()]
        sequence = library.items_of(self.builder, self.evaluate(loops[0].iter))
        outer, self.variables = self.variables, dict(self.variables)
        self.builder.spend(len(outer) / 8)
        items = []
        for item in sequence:
            self.bind(loops[0].target, item)
            if all(self.builder.need_constant(self.condition(each), "A comprehension's if") for each in loops[0].ifs):
                items += self._comprehend(loops[1:], element)
        self.variables = outer
        return items

    def _starred(self, node: ast.Starred) -> Value:
        raise self.builder.error("A * can unpack only inside a call, a tuple or a list.")

    def _joinedstr(self, node: ast.JoinedStr) -> Value:
        parts = []
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                specification = self.evaluate(part.format_spec) if part.format_spec else ""
                if not isinstance(specification, str):
                    raise self.builder.error("A format must be known at compile time.")
                parts.append(library.as_formatted(self.builder, self.evaluate(part.value), specification))
            else:
                parts.append(library.as_formatted(self.builder, self.evaluate(part)))
        whole = library.concatenate(self.builder, parts)
        if all(isinstance(operand, ir.Constant) for operand in whole.operands):
            return self.builder.bounded(whole.template % values.plain(whole.operands))
        return whole

    def _binop(self, node: ast.BinOp) -> Value:
        return self.operation(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def _unaryop(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return operators.negation(self.builder, self.condition(node.operand))
        operand = self.evaluate(node.operand)
        if isinstance(operand, values.Struct) and not isinstance(node.op, ast.Invert):
            return operand.operate(self.builder, "neg", operand) if isinstance(node.op, ast.USub) else operand
        self.builder.need_scalar(operand, "The operand")
        if isinstance(node.op, ast.Invert):
            return operators.apply(
                self.builder, "xor", operand, self.builder.dialect.inverted(cast("Scalar", operand.type))
            )
        return operators.apply(self.builder, "neg", operand) if isinstance(node.op, ast.USub) else operand

    def _boolop(self, node: ast.BoolOp) -> Value:
        return self._short_circuit(node.op, [partial(self.evaluate, each) for each in node.values])

    def _compare(self, node: ast.Compare) -> Value:
        sides = [self.evaluate(node.left)]

        def link(operator: ast.cmpop, right: ast.expr) -> Value:
            sides.append(self.evaluate(right))
            result = operators.compare(self.builder, _COMPARISONS[type(operator)], sides[-2], sides[-1])
            return operators.negation(self.builder, result) if isinstance(operator, ast.IsNot | ast.NotIn) else result

        links = zip(node.ops, node.comparators, strict=True)
        return self._short_circuit(ast.And(), [partial(link, *pair) for pair in links])

    def _short_circuit(self, operator: ast.boolop, steps: Sequence[Callable[[], Value]]) -> Value:
        """Evaluate steps in turn until one decides the ``and`` or ``or``."""
        builder, done = self.builder, Join(self.builder)
        for step in steps[:-1]:
            value = step()
            carry_on, decided = builder.fork(operators.truth(builder, value))
            if isinstance(operator, ast.Or):
                carry_on, decided = decided, carry_on
            if decided:
                builder.start(decided)
                done.arrive({_RESULT: value})
            if not carry_on:
                return done.merge()[_RESULT]
            builder.start(carry_on)
        done.arrive({_RESULT: steps[-1]()})
        return done.merge()[_RESULT]

    def _ifexp(self, node: ast.IfExp) -> Value:
        done = Join(self.builder)
        for block, side in zip(self.builder.fork(self.condition(node.test)), (node.body, node.orelse), strict=True):
            if block:
                self.builder.start(block)
                done.arrive({_RESULT: self.evaluate(side)})
        return done.merge()[_RESULT]

    def _call(self, node: ast.Call) -> Value:
        builder, callee = self.builder, self.evaluate(node.func)
        given = self.unpacked(node.args)
        keywords: dict[str, Value] = {}
        arguments = [each for each, _ in given]
        for each in node.keywords:
            more = {each.arg: self.evaluate(each.value)} if each.arg else self.evaluate(each.value)
            if not isinstance(more, dict) or not all(isinstance(key, str) and key not in keywords for key in more):
                raise builder.error("Name each argument once. A ** takes a dict whose keys are text.")
            builder.spend(len(more))
            keywords |= more
        if isinstance(callee, Compiled):
            return self._inline(callee, node, arguments, keywords)
        if isinstance(callee, Scalar):
            if len(arguments) != 1 or keywords:
                raise builder.error(f"np.{callee} takes one number.")
            return library.convert(builder, callee, arguments[0])
        if not isinstance(callee, Builtin):
            raise builder.error(f"This is {describe(callee)}, so it cannot be called.")
        lower = builder.dialect.library.get(callee.name, callee.lower)
        signature = inspect.signature(lower)
        try:
            signature.bind(builder, *arguments, **keywords)
        except TypeError as mismatch:
            names = [name for name, each in signature.parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
            takes = f" It takes ({', '.join(names[1:])})." * (1 < len(names) == len(signature.parameters))
            detail = f"The arguments do not suit {callee.name}: {mismatch}.{takes}"
            raise CompileError(detail, builder.location) from None
        builder.call_site = node
        builder.argument_names = [name for _, name in given]
        return lower(builder, *arguments, **keywords)
