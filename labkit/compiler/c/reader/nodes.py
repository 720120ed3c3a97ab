"""clang's cursors as the nodes that `tree.Node` describes: [kind, type, file, line, detail, children]."""

from __future__ import annotations

import itertools
from typing import Any

from clang.cindex import Cursor, Type

from . import libclang
from .classes import THIS, Classes
from .layouts import Layouts, is_function
from .libclang import identity, kind, operands

Row = list[Any]

_LITERALS = {"IntegerLiteral", "FloatingLiteral", "CharacterLiteral", "CXXBoolLiteralExpr", "UnaryExpr"}
_LITERALS |= {"SizeOfPackExpr"}
_CASTS = {"CStyleCastExpr", "CXXStaticCastExpr", "CXXReinterpretCastExpr", "CXXConstCastExpr", "CXXFunctionalCastExpr"}
_PLAIN = {
    "ArraySubscriptExpr": "subscript",
    "BreakStmt": "break",
    "CompoundStmt": "block",
    "ConditionalOperator": "conditional",
    "ContinueStmt": "continue",
    "DoStmt": "do",
    "NullStmt": "block",
    "ReturnStmt": "return",
    "StmtExpr": "statements",
}
_REFUSED = {
    "AddrLabelExpr": "the address of a label",
    "CXXDeleteExpr": "delete",
    "CXXNewExpr": "new",
    "CXXThrowExpr": "throw",
    "CXXTryStmt": "try",
    "IndirectGotoStmt": "a computed goto",
}


class TooLarge(Exception):
    def __init__(self, detail: str, cursor: Cursor) -> None:
        self.detail, self.cursor = detail, cursor


class Nodes:
    """A method ``_ForStmt`` handles that kind of cursor."""

    def __init__(self, most_nodes: int, deepest: int, swizzle_class: int | None) -> None:
        self.layouts = Layouts()
        self.files: dict[str, int] = {}
        self.wanted: list[Cursor] = []
        """The functions and global variables that have been referred to, in the order of their numbers."""
        self._most_nodes, self._deepest, self._swizzle_class = most_nodes, deepest, swizzle_class
        self.count = self._depth = 0
        self.addressed: set[int] = set()
        """The functions that are used as values."""
        self._numbers: dict[int, int] = {}
        self._classes = Classes(self)
        self._captures: dict[int, tuple[int, Cursor]] | None = None
        """Those of the lambda whose body is being read."""

    def place(self, location: Any) -> tuple[int, int]:
        return self.files.setdefault(location.file.name if location.file else "", len(self.files)), location.line

    def number(self, declaration: Cursor, *, wanted: bool = False) -> int:
        key = identity(declaration)
        if key not in self._numbers:
            self._numbers[key] = len(self._numbers)
            if wanted:
                self.wanted.append(declaration.get_definition() or declaration)
        return self._numbers[key]

    def variable(self, cursor: Cursor) -> Row:
        is_parameter = kind(cursor) == "ParmDecl"
        detail = {
            "number": self.number(cursor),
            "name": cursor.spelling,
            "marks": libclang.marks(cursor),
            "constant": _is_constant(cursor),
            "defined": is_parameter or cursor.is_definition(),
        }
        value = None if is_parameter else libclang.initialiser(cursor)
        if value and detail["constant"] and (number := _constant_call(value)) is not None:
            return self.row("declare", cursor, detail, [self.row("number", cursor, number)])
        return self.row("declare", cursor, detail, [self.node(value)] if value else [])

    def body(self, function: Cursor) -> Row | None:
        if (written := libclang.body_of(function)) is None:
            return None
        self._captures = self._classes.captures_of(function)
        first = self._classes.initialisers(function) if kind(function) == "CXXConstructor" else []
        body, self._captures = self.node(written), None
        return self.row("block", written, None, [*first, body]) if first else body

    def count_one(self, cursor: Cursor) -> None:
        self.count += 1
        if self.count > self._most_nodes:
            raise TooLarge(
                f"The code is too large: with its macros expanded it has over {self._most_nodes:,} parts.", cursor
            )

    def node(self, cursor: Cursor) -> Row:
        self.count_one(cursor)
        self._depth += 1
        if self._depth > self._deepest:
            raise TooLarge(f"The code is nested more than {self._deepest} deep. Break it into steps.", cursor)
        name = kind(cursor)
        if name in _PLAIN:
            row = self.row(_PLAIN[name], cursor, None, [self.node(child) for child in cursor.get_children()])
        elif name in _LITERALS:
            row = self._number(cursor, libclang.constant(cursor))
        elif name in _CASTS:
            row = self._cast(cursor, operands(cursor)[-1])
        elif method := getattr(self, f"_{name}", None):
            row = method(cursor)
        else:
            row = self.refuse(cursor, _REFUSED.get(name, f"this construct ({name})"))
        self._depth -= 1
        return row

    def row(
        self,
        name: str,
        cursor: Cursor,
        detail: object = None,
        children: list[Any] | None = None,
        of: Type | None = None,
    ) -> Row:
        return [name, self.layouts.number(of or cursor.type), *self.place(cursor.location), detail, children or []]

    def refuse(self, cursor: Cursor, construct: str) -> Row:
        return self.row("unsupported", cursor, construct)

    def _number(self, cursor: Cursor, value: float | None) -> Row:
        return self.refuse(cursor, "this expression") if value is None else self.row("number", cursor, value)

    def _cast(self, cursor: Cursor, operand: Cursor) -> Row:
        inner = self.node(operand)
        if self.layouts.are_alike(self.layouts.number(cursor.type), inner[1]):
            return inner
        if is_function(cursor.type) and is_function(operand.type):
            return inner
        if libclang.is_lvalue(cursor) and libclang.is_lvalue(operand):
            return self.row("reinterpret", cursor, None, [inner])
        return self.row("cast", cursor, None, [inner])

    def _inner(self, cursor: Cursor) -> Row:
        return self.node(list(cursor.get_children())[-1])

    _ParenExpr = _CompoundLiteralExpr = _inner

    def _UnexposedStmt(self, cursor: Cursor) -> Row:
        """A statement with an attribute, such as ``#pragma unroll``."""
        return self._inner(cursor) if list(cursor.get_children()) else self.refuse(cursor, "this statement")

    def _GNUNullExpr(self, cursor: Cursor) -> Row:
        return self._number(cursor, 0)

    _CXXNullPtrLiteralExpr = _GNUNullExpr

    def _InitListExpr(self, cursor: Cursor) -> Row:
        return self._classes.listed(cursor)

    def _LambdaExpr(self, cursor: Cursor) -> Row:
        return self._classes.closure(cursor)

    def this(self, cursor: Cursor) -> Row:
        return self._captured(cursor, THIS) or self.row("this", cursor)

    _CXXThisExpr = this

    def _captured(self, cursor: Cursor, variable: int) -> Row | None:
        if not self._captures or variable not in self._captures:
            return None
        position, field = self._captures[variable]
        return self.row(
            "member", cursor, position, [self.row("this", cursor)], field.type if variable == THIS else None
        )

    def _StringLiteral(self, cursor: Cursor) -> Row:
        return self.row("string", cursor, libclang.string(cursor))

    def _UnexposedExpr(self, cursor: Cursor) -> Row:
        children, parts = list(cursor.get_children()), operands(cursor)
        if libclang.type_kind(cursor.type) == "Void" and len(children) > 1:
            steps = [each.spelling if kind(each) == "MemberRef" else libclang.constant(each) for each in children[:-1]]
            return self.row("designated", cursor, steps, [self.node(parts[-1])])
        if len(parts) == 1 and libclang.node_class(cursor) == self._swizzle_class:
            return self.row("swizzle", cursor, libclang.swizzle_name(cursor, parts[0]), [self.node(parts[0])])
        if len(parts) == len(children) == 1:
            return self._cast(cursor, parts[0])
        return self._number(cursor, libclang.constant(cursor))

    def _DeclRefExpr(self, cursor: Cursor) -> Row:
        target = cursor.referenced
        name = "" if target is None else kind(target)  # A template's number refers to nothing.
        if name in ("FunctionDecl", "CXXMethod") and is_function(cursor.type):
            self.addressed.add(number := self.number(target, wanted=True))
            return self.row("number", cursor, number + 1)
        if name in ("", "EnumConstantDecl", "NonTypeTemplateParameter"):
            given = operands(cursor) if is_function(cursor.type) or libclang.constant(cursor) is None else []
            return self.node(given[-1]) if given else self._number(cursor, libclang.constant(cursor))
        if name == "UnexposedDecl" and (value := libclang.constant(cursor)) is not None:  # A variable template.
            return self._number(cursor, value)
        if name not in ("VarDecl", "ParmDecl"):
            return self.refuse(cursor, "this kind of name")
        return self.named(cursor, target)

    def named(self, cursor: Cursor, variable: Cursor) -> Row:
        if captured := self._captured(cursor, identity(variable)):
            return captured
        is_global = _is_global(variable)
        # A lambda uses a constant without capturing it.
        is_outside = is_global or (self._captures is not None and kind(variable) == "VarDecl")
        is_folded = is_outside and variable.type.get_canonical().is_const_qualified()
        if is_folded and (value := libclang.constant(variable.get_definition() or variable)) is not None:
            return self._number(cursor, value)
        return self.row("global" if is_global else "local", cursor, self.number(variable, wanted=is_global))

    def _MemberRefExpr(self, cursor: Cursor) -> Row:
        member, owners = cursor.referenced, operands(cursor)
        if member is not None and kind(member) == "VarDecl":
            return self.named(cursor, member)
        if member is None or kind(member) != "FieldDecl":
            return self.refuse(cursor, "a method without calling it")
        if not member.spelling.isidentifier():  # A union or struct with no name. Its members are found through it.
            return self._owner(cursor, owners)
        return self.row("member", cursor, member.spelling, [self._owner(cursor, owners)])

    def _owner(self, member: Cursor, owners: list[Cursor]) -> Row:
        return self.node(owners[0]) if owners else self.this(member)

    def _UnaryOperator(self, cursor: Cursor) -> Row:
        if libclang.unary_operator(cursor) in ("&", "*") and is_function(cursor.type):
            [operand] = operands(cursor)
            if "FunctionProto" in (libclang.type_kind(each.type.get_canonical()) for each in (cursor, operand)):
                return self.node(operand)
        return self.row("unary", cursor, libclang.unary_operator(cursor), [self._inner(cursor)])

    def _BinaryOperator(self, cursor: Cursor) -> Row:
        operator, sides = libclang.binary_operator(cursor), [self.node(each) for each in operands(cursor)]
        if operator == "=" or kind(cursor) == "CompoundAssignOperator":
            return self.row("assign", cursor, operator[:-1], sides)
        return self.row("binary", cursor, operator, sides)

    _CompoundAssignOperator = _BinaryOperator

    def _CallExpr(self, cursor: Cursor) -> Row:
        callee, given = cursor.referenced, list(cursor.get_arguments())
        name = kind(callee) if callee is not None else ""
        if name == "CXXConstructor":
            return self._classes.construction(cursor, callee, self._arguments(callee, given))
        pointer = next(iter(operands(cursor)), None)
        # In f(x)(y), libclang takes f for the callee of both calls.
        is_returned = pointer is not None and is_function(pointer.type) and kind(_bare(pointer)) == "CallExpr"
        if name not in libclang.FUNCTIONS or is_returned:
            if pointer is None or not is_function(pointer.type):
                return self.refuse(cursor, "this kind of call")
            signature = pointer.type.get_canonical().get_pointee().spelling.removesuffix(" noexcept")
            return self.row("invoke", cursor, signature, self._all([pointer, *given]))
        if name == "CXXMethod" and callee.spelling == "operator=" and callee.is_default_method():
            return self.row("assign", cursor, "", self._all(given))
        owner = []
        if name != "FunctionDecl" and not callee.is_static_method():
            is_operator = len(given) > len(list(callee.get_arguments()))
            owner = [self.node(given.pop(0)) if is_operator else self._owner(cursor, operands(pointer))]
        return self.row("call", cursor, self.number(callee, wanted=True), owner + self._arguments(callee, given))

    def _arguments(self, callee: Cursor, given: list[Cursor]) -> list[Row]:
        parameters = list(callee.get_arguments())
        return [
            self.node(operands(parameters[at])[-1] if each.location.file is None and at < len(parameters) else each)
            for at, each in enumerate(given)
        ]

    def _DeclStmt(self, cursor: Cursor) -> Row:
        variables = [each for each in cursor.get_children() if kind(each) == "VarDecl" and not _is_global(each)]
        return self.row("declarations", cursor, None, [self.variable(each) for each in variables])

    def _IfStmt(self, cursor: Cursor) -> Row:
        """A chain of ``else if`` becomes one node, so that its length is not nesting."""
        children: list[Row] = []
        link = cursor
        while kind(link) == "IfStmt":
            declared, parts = self._leading_declarations(link)
            if len(parts) > 2 + libclang.has_else(link):
                return self.refuse(link, "an expression before the condition of an if")
            if declared and children:
                return self.row("if", cursor, None, [*children, self.node(link)])
            if declared:
                return self.row("block", cursor, None, [*declared, self.row("if", link, None, self._all(parts))])
            children += self._all(parts[:2])
            if len(parts) < 3:
                return self.row("if", cursor, None, children)
            link = parts[2]
        return self.row("if", cursor, None, [*children, self.node(link)])

    def _all(self, cursors: list[Cursor]) -> list[Row]:
        return [self.node(each) for each in cursors]

    def _leading_declarations(self, statement: Cursor) -> tuple[list[Row], list[Cursor]]:
        parts, declared = list(statement.get_children()), []
        while kind(parts[0]) in ("VarDecl", "DeclStmt"):
            part = parts.pop(0)
            declared.append(self.variable(part) if kind(part) == "VarDecl" else self.node(part))
        return declared[::-1], parts

    def _ForStmt(self, cursor: Cursor) -> Row:
        parts = libclang.for_parts(cursor)
        if parts is None:
            return self.refuse(cursor, "a declaration in a loop's condition")
        start, condition, step, body = (self.node(part) if part else None for part in parts)
        nothing = self.row("block", cursor)
        loop = self.row("loop", cursor, None, [condition or nothing, step or nothing, body])
        return self.row("block", cursor, None, [start or nothing, loop])

    def _CXXForRangeStmt(self, cursor: Cursor) -> Row:
        start, *parts = libclang.range_for_parts(cursor)
        begin, end = _variables_in(parts[0])
        hidden = [*_variables_in(libclang.initialiser(begin)), begin, end]
        first = [*self._all([start] if start else []), *map(self.variable, hidden)]
        condition, step, variable, body = self._all(parts)
        loop = self.row("loop", cursor, None, [condition, step, self.row("block", cursor, None, [variable, body])])
        return self.row("block", cursor, None, [*first, loop])

    def _WhileStmt(self, cursor: Cursor) -> Row:
        declared, (condition, body) = self._leading_declarations(cursor)
        if declared:
            return self.refuse(cursor, "a declaration in a loop's condition")
        return self.row("loop", cursor, None, [self.node(condition), self.row("block", cursor), self.node(body)])

    def _SwitchStmt(self, cursor: Cursor) -> Row:
        declared, (value, body) = self._leading_declarations(cursor)
        children = [self.node(value)]
        for statement in body.get_children() if kind(body) == "CompoundStmt" else [body]:
            while kind(statement) in ("CaseStmt", "DefaultStmt"):
                *labels, inner = statement.get_children()
                children.append(self.row("case", statement, [libclang.constant(label) for label in labels]))
                statement = inner
            children.append(self.node(statement))
        return self.row("block", cursor, None, [*declared, self.row("switch", cursor, None, children)])

    def _CaseStmt(self, cursor: Cursor) -> Row:
        return self.refuse(cursor, "a case label inside another statement of its switch")

    _DefaultStmt = _CaseStmt

    def _LabelStmt(self, cursor: Cursor) -> Row:
        return self.row("label", cursor, cursor.spelling, [self._inner(cursor)])

    def _GotoStmt(self, cursor: Cursor) -> Row:
        return self.row("goto", cursor, next(cursor.get_children()).spelling)

    def _GCCAsmStmt(self, cursor: Cursor) -> Row:
        tokens = libclang.words_to_closing_bracket(cursor)
        literals = itertools.dropwhile(lambda token: not token.startswith('"'), tokens)
        text = "".join(token[1:-1] for token in itertools.takewhile(lambda token: token.startswith('"'), literals))
        triples = zip(tokens, tokens[1:], tokens[3:], strict=False)
        names = [name for bracket, name, constraint in triples if bracket == "[" and constraint.startswith('"')]
        for number, name in enumerate(names):
            text = text.replace(f"%[{name}]", f"%{number}")
        if not any(token.startswith('"') for token in tokens):
            return self.refuse(cursor, "Inline assembly whose text comes from a macro's argument")
        return self.row("assembly", cursor, text, self._all(list(cursor.get_children())))


def _variables_in(expression: Cursor) -> list[Cursor]:
    named = (each.referenced for each in expression.walk_preorder() if kind(each) == "DeclRefExpr")
    return [each for each in named if each is not None and kind(each) in ("VarDecl", "ParmDecl")]


def _constant_call(value: Cursor) -> float | None:
    """What clang works out for an expression that calls constexpr functions, which may be recursive."""
    number = libclang.constant(value)
    calls = number is not None and any(kind(each) == "CallExpr" for each in value.walk_preorder())
    return number if calls and all(each.type.is_const_qualified() for each in _variables_in(value)) else None


def _bare(expression: Cursor) -> Cursor:
    """Without brackets and implicit conversions."""
    while kind(expression) in ("ParenExpr", "UnexposedExpr") and len(inner := operands(expression)) == 1:
        [expression] = inner
    return expression


def _is_global(variable: Cursor) -> bool:
    return kind(variable) == "VarDecl" and libclang.has_global_storage(variable) == 1


def _is_constant(variable: Cursor) -> bool:
    return any(word in variable.type.get_canonical().spelling.split() for word in ("const", "__constant"))
