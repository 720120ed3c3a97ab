"""clang's cursors as the nodes that `tree.Node` describes: [kind, type, file, line, detail, children]."""

from __future__ import annotations

from typing import Any

from clang.cindex import Cursor

from . import libclang
from .layouts import Layouts
from .libclang import identity, kind, operands

Row = list[Any]

_LITERALS = {"IntegerLiteral", "FloatingLiteral", "CharacterLiteral", "CXXBoolLiteralExpr", "UnaryExpr"}
_CASTS = {"CStyleCastExpr", "CXXStaticCastExpr", "CXXReinterpretCastExpr", "CXXConstCastExpr", "CXXFunctionalCastExpr"}
_PLAIN = {
    "ArraySubscriptExpr": "subscript",
    "BreakStmt": "break",
    "CXXThisExpr": "this",
    "CompoundStmt": "block",
    "ConditionalOperator": "conditional",
    "ContinueStmt": "continue",
    "DoStmt": "do",
    "InitListExpr": "list",
    "NullStmt": "block",
    "ReturnStmt": "return",
    "StmtExpr": "statements",
}
_REFUSED = {
    "AddrLabelExpr": "the address of a label",
    "CXXDeleteExpr": "delete",
    "CXXForRangeStmt": "a range-based for",
    "CXXNewExpr": "new",
    "CXXThrowExpr": "throw",
    "CXXTryStmt": "try",
    "IndirectGotoStmt": "a computed goto",
    "LambdaExpr": "a lambda",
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
        self._numbers: dict[int, int] = {}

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
        return self._row("declare", cursor, detail, [self.node(value)] if value else [])

    def node(self, cursor: Cursor) -> Row:
        self.count += 1
        self._depth += 1
        if self.count > self._most_nodes:
            raise TooLarge(
                f"The code is too large: with its macros expanded it has over {self._most_nodes:,} parts.", cursor
            )
        if self._depth > self._deepest:
            raise TooLarge(f"The code is nested more than {self._deepest} deep. Break it into steps.", cursor)
        name = kind(cursor)
        if name in _PLAIN:
            row = self._row(_PLAIN[name], cursor, None, [self.node(child) for child in cursor.get_children()])
        elif name in _LITERALS:
            row = self._number(cursor, libclang.constant(cursor))
        elif name in _CASTS:
            row = self._cast(cursor, operands(cursor)[-1])
        elif method := getattr(self, f"_{name}", None):
            row = method(cursor)
        else:
            row = self._refuse(cursor, _REFUSED.get(name, f"this construct ({name})"))
        self._depth -= 1
        return row

    def _row(self, name: str, cursor: Cursor, detail: object = None, children: list[Any] | None = None) -> Row:
        return [name, self.layouts.number(cursor.type), *self.place(cursor.location), detail, children or []]

    def _refuse(self, cursor: Cursor, construct: str) -> Row:
        return self._row("unsupported", cursor, construct)

    def _number(self, cursor: Cursor, value: float | None) -> Row:
        return self._refuse(cursor, "this expression") if value is None else self._row("number", cursor, value)

    def _cast(self, cursor: Cursor, operand: Cursor) -> Row:
        inner = self.node(operand)
        if self.layouts.are_alike(self.layouts.number(cursor.type), inner[1]):
            return inner
        return self._row("cast", cursor, None, [inner])

    def _inner(self, cursor: Cursor) -> Row:
        return self.node(list(cursor.get_children())[-1])

    _ParenExpr = _CompoundLiteralExpr = _inner

    def _UnexposedStmt(self, cursor: Cursor) -> Row:
        """A statement with an attribute, such as ``#pragma unroll``."""
        return self._inner(cursor) if list(cursor.get_children()) else self._refuse(cursor, "this statement")

    def _GNUNullExpr(self, cursor: Cursor) -> Row:
        return self._number(cursor, 0)

    _CXXNullPtrLiteralExpr = _GNUNullExpr

    def _StringLiteral(self, cursor: Cursor) -> Row:
        return self._row("string", cursor, libclang.string(cursor))

    def _UnexposedExpr(self, cursor: Cursor) -> Row:
        children, parts = list(cursor.get_children()), operands(cursor)
        if libclang.type_kind(cursor.type) == "Void" and len(children) > 1:
            steps = [each.spelling if kind(each) == "MemberRef" else libclang.constant(each) for each in children[:-1]]
            return self._row("designated", cursor, steps, [self.node(parts[-1])])
        if len(parts) == 1 and libclang.node_class(cursor) == self._swizzle_class:
            return self._row("swizzle", cursor, libclang.swizzle_name(cursor, parts[0]), [self.node(parts[0])])
        if len(parts) == len(children) == 1:
            return self._cast(cursor, parts[0])
        return self._number(cursor, libclang.constant(cursor))

    def _DeclRefExpr(self, cursor: Cursor) -> Row:
        target = cursor.referenced
        name = "" if target is None else kind(target)  # A template's number refers to nothing.
        if name in ("", "EnumConstantDecl", "NonTypeTemplateParameter"):
            return self._number(cursor, libclang.constant(cursor))
        if name not in ("VarDecl", "ParmDecl"):
            return self._refuse(cursor, "a pointer to a function" if name == "FunctionDecl" else "this kind of name")
        return self._named(cursor, target)

    def _named(self, cursor: Cursor, variable: Cursor) -> Row:
        is_global = _is_global(variable)
        is_folded = is_global and variable.type.get_canonical().is_const_qualified()
        if is_folded and (value := libclang.constant(variable.get_definition() or variable)) is not None:
            return self._number(cursor, value)
        return self._row("global" if is_global else "local", cursor, self.number(variable, wanted=is_global))

    def _MemberRefExpr(self, cursor: Cursor) -> Row:
        member, owners = cursor.referenced, operands(cursor)
        if member is not None and kind(member) == "VarDecl":
            return self._named(cursor, member)
        if member is None or kind(member) != "FieldDecl":
            return self._refuse(cursor, "a method without calling it")
        return self._row("member", cursor, member.spelling, [self._owner(cursor, owners)])

    def _owner(self, member: Cursor, owners: list[Cursor]) -> Row:
        return self.node(owners[0]) if owners else self._row("this", member)

    def _UnaryOperator(self, cursor: Cursor) -> Row:
        return self._row("unary", cursor, libclang.unary_operator(cursor), [self._inner(cursor)])

    def _BinaryOperator(self, cursor: Cursor) -> Row:
        operator, sides = libclang.binary_operator(cursor), [self.node(each) for each in operands(cursor)]
        if operator == "=" or kind(cursor) == "CompoundAssignOperator":
            return self._row("assign", cursor, operator[:-1], sides)
        return self._row("binary", cursor, operator, sides)

    _CompoundAssignOperator = _BinaryOperator

    def _CallExpr(self, cursor: Cursor) -> Row:
        callee, given = cursor.referenced, list(cursor.get_arguments())
        name = kind(callee) if callee is not None else ""
        if name == "CXXConstructor":
            if given:
                return self.node(given[0])
            # `S s;` leaves the members unset, and `S()`, which names the type, zeroes them.
            return self._row("list" if list(cursor.get_children()) else "unset", cursor)
        if name not in ("FunctionDecl", "CXXMethod"):
            return self._refuse(cursor, "a call through a pointer")
        if name == "CXXMethod" and callee.spelling == "operator=" and callee.is_default_method():
            return self._row("assign", cursor, "", [self.node(each) for each in given])
        arguments = []
        parameters = list(callee.get_arguments())
        if name == "CXXMethod" and not callee.is_static_method():
            if len(given) > len(parameters):
                arguments.append(self.node(given.pop(0)))  # an operator
            else:
                arguments.append(self._owner(cursor, operands(operands(cursor)[0])))
        for position, argument in enumerate(given):
            is_default = argument.location.file is None and position < len(parameters)
            arguments.append(self.node(operands(parameters[position])[-1] if is_default else argument))
        return self._row("call", cursor, self.number(callee, wanted=True), arguments)

    def _DeclStmt(self, cursor: Cursor) -> Row:
        variables = [each for each in cursor.get_children() if kind(each) == "VarDecl" and not _is_global(each)]
        return self._row("declarations", cursor, None, [self.variable(each) for each in variables])

    def _IfStmt(self, cursor: Cursor) -> Row:
        """A chain of ``else if`` becomes one node, so that its length is not nesting."""
        children: list[Row] = []
        link = cursor
        while kind(link) == "IfStmt":
            declared, parts = self._leading_declarations(link)
            if len(parts) > 2 + libclang.has_else(link):
                return self._refuse(link, "an expression before the condition of an if")
            if declared and children:
                return self._row("if", cursor, None, [*children, self.node(link)])
            if declared:
                return self._row("block", cursor, None, [*declared, self._row("if", link, None, self._all(parts))])
            children += self._all(parts[:2])
            if len(parts) < 3:
                return self._row("if", cursor, None, children)
            link = parts[2]
        return self._row("if", cursor, None, [*children, self.node(link)])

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
            return self._refuse(cursor, "a declaration in a loop's condition")
        start, condition, step, body = (self.node(part) if part else None for part in parts)
        nothing = self._row("block", cursor)
        loop = self._row("loop", cursor, None, [condition or nothing, step or nothing, body])
        return self._row("block", cursor, None, [start or nothing, loop])

    def _WhileStmt(self, cursor: Cursor) -> Row:
        declared, (condition, body) = self._leading_declarations(cursor)
        if declared:
            return self._refuse(cursor, "a declaration in a loop's condition")
        return self._row("loop", cursor, None, [self.node(condition), self._row("block", cursor), self.node(body)])

    def _SwitchStmt(self, cursor: Cursor) -> Row:
        declared, (value, body) = self._leading_declarations(cursor)
        children = [self.node(value)]
        for statement in body.get_children() if kind(body) == "CompoundStmt" else [body]:
            while kind(statement) in ("CaseStmt", "DefaultStmt"):
                *labels, inner = statement.get_children()
                children.append(self._row("case", statement, [libclang.constant(label) for label in labels]))
                statement = inner
            children.append(self.node(statement))
        return self._row("block", cursor, None, [*declared, self._row("switch", cursor, None, children)])

    def _CaseStmt(self, cursor: Cursor) -> Row:
        return self._refuse(cursor, "a case label inside another statement of its switch")

    _DefaultStmt = _CaseStmt

    def _LabelStmt(self, cursor: Cursor) -> Row:
        return self._row("label", cursor, cursor.spelling, [self._inner(cursor)])

    def _GotoStmt(self, cursor: Cursor) -> Row:
        return self._row("goto", cursor, next(cursor.get_children()).spelling)

    def _GCCAsmStmt(self, cursor: Cursor) -> Row:
        words = [token.spelling[1:-1] for token in cursor.get_tokens() if token.spelling.startswith('"')]
        return self._row("assembly", cursor, "".join(words[:1]))


def _is_global(variable: Cursor) -> bool:
    return kind(variable) == "VarDecl" and libclang.has_global_storage(variable) == 1


def _is_constant(variable: Cursor) -> bool:
    return any(word in variable.type.get_canonical().spelling.split() for word in ("const", "__constant"))
