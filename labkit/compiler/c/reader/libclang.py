"""The parts of libclang 18 that its Python bindings leave out."""

from __future__ import annotations

import ctypes
import re
from functools import cache
from typing import Any

from clang import cindex
from clang.cindex import Cursor, SourceLocation, SourceRange, Token, Type

_WORD = 8
_INTEGER, _FLOAT = 1, 2
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|.)", re.DOTALL)
_ESCAPED = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
FUNCTIONS = ("FunctionDecl", "CXXMethod", "CXXConstructor", "CXXConversion", "CXXDestructor")
RECORDS = ("StructDecl", "ClassDecl", "UnionDecl")
_MEMBERS = (*FUNCTIONS, "FieldDecl", "C++ base class specifier")
UNARY_OPERATORS = ("", "x++", "x--", "++x", "--x", "&", "*", "+", "-", "~", "!", "__real", "__imag", "+", "co_await")


def _function(name: str, result: Any, *parameters: Any) -> Any:
    function = cindex.conf.lib[f"clang_{name}"]
    function.restype, function.argtypes = result, parameters
    if result is cindex._CXString:
        function.errcheck = cindex._CXString.from_result
    elif result is Cursor:
        function.errcheck = Cursor.from_cursor_result
    elif result is Type:
        function.errcheck = Type.from_result
    return function


_kind_name = cache(_function("getCursorKindSpelling", cindex._CXString, ctypes.c_int))
_type_kind_name = cache(_function("getTypeKindSpelling", cindex._CXString, ctypes.c_int))
_binary_name = cache(_function("getBinaryOperatorKindSpelling", cindex._CXString, ctypes.c_int))
_binary_kind = _function("getCursorBinaryOperatorKind", ctypes.c_int, Cursor)
_unary_kind = _function("getCursorUnaryOperatorKind", ctypes.c_int, Cursor)
_evaluate = _function("Cursor_Evaluate", ctypes.c_void_p, Cursor)
_result_kind = _function("EvalResult_getKind", ctypes.c_int, ctypes.c_void_p)
_result_integer = _function("EvalResult_getAsLongLong", ctypes.c_int64, ctypes.c_void_p)
_result_float = _function("EvalResult_getAsDouble", ctypes.c_double, ctypes.c_void_p)
_dispose_result = _function("EvalResult_dispose", None, ctypes.c_void_p)
_tokenize = _function("getToken", ctypes.POINTER(Token), cindex.TranslationUnit, SourceLocation)
_is_expression = cache(_function("isExpression", ctypes.c_int, ctypes.c_int))
_specialised = _function("getSpecializedCursorTemplate", Cursor, Cursor)
_contents = _function("getFileContents", ctypes.c_void_p, cindex.TranslationUnit, cindex.File, ctypes.c_void_p)
is_invalid = _function("isInvalidDeclaration", ctypes.c_uint, Cursor)
is_virtual_base = _function("isVirtualBase", ctypes.c_uint, Cursor)
item_of = _function("getElementType", Type, Type)
count_of = _function("getNumElements", ctypes.c_longlong, Type)
initialiser = _function("Cursor_getVarDeclInitializer", Cursor, Cursor)
has_global_storage = _function("Cursor_hasVarDeclGlobalStorage", ctypes.c_int, Cursor)


def kind(cursor: Cursor) -> str:
    """Such as "ForStmt". The bindings' own enumeration lacks some kinds, and raises on them."""
    return str(_kind_name(cursor._kind_id))


def type_kind(of: Type) -> str:
    return str(_type_kind_name(of._kind_id))


def identity(declaration: Cursor) -> int:
    return int(declaration.canonical.data[0])


def is_expression(cursor: Cursor) -> bool:
    return bool(_is_expression(cursor._kind_id))


def operands(cursor: Cursor) -> list[Cursor]:
    return list(filter(is_expression, cursor.get_children()))


def body_of(function: Cursor) -> Cursor | None:
    return next((each for each in function.get_children() if kind(each) == "CompoundStmt"), None)


def pattern_of(record: Cursor) -> Cursor:
    """Where a class's members are written. libclang shows none in a template's instance."""
    template = _specialised(record)
    if template is None:
        return record
    is_written = any(kind(each) in _MEMBERS for each in record.get_children())
    while not is_written and not template.is_definition() and (earlier := _specialised(template)) is not None:
        template = earlier  # A template that is a member of another.
    return record if is_written else template.get_definition() or template


def base_specifiers(record: Cursor) -> list[Cursor]:
    return [each for each in pattern_of(record).get_children() if kind(each) == "C++ base class specifier"]


def bases(record: Cursor) -> list[Type]:
    return [each.type.get_canonical() for each in base_specifiers(record)]


def declaration_behind(cursor: Cursor) -> Cursor | None:
    """The class or enumeration of which a declaration holds, or points to, an object."""
    if kind(cursor) not in ("VarDecl", "ParmDecl", "FieldDecl", "TypedefDecl", "TypeAliasDecl"):
        return None
    of = cursor.type.get_canonical()
    while type_kind(of) in ("Pointer", "LValueReference", "RValueReference", "ConstantArray", "IncompleteArray"):
        of = item_of(of) if type_kind(of).endswith("Array") else of.get_pointee()
    return of.get_declaration()


def end_of_statement(declaration: Cursor) -> int:
    """The offset of the semicolon after a declaration, whose own extent leaves out an initialiser that is wrong."""
    end, size = declaration.extent.end, ctypes.c_size_t()
    start = _contents(declaration.translation_unit, end.file, ctypes.byref(size))
    return int(end.offset + ctypes.string_at(start + end.offset, min(size.value - end.offset, 4096)).find(b";"))


def marks(declaration: Cursor) -> list[str]:
    """The annotations that qualifiers such as ``__nram__`` stand for."""
    return [child.spelling for child in declaration.get_children() if kind(child) == "attribute(annotate)"]


def binary_operator(cursor: Cursor) -> str:
    return str(_binary_name(_binary_kind(cursor)))


def unary_operator(cursor: Cursor) -> str:
    return UNARY_OPERATORS[int(_unary_kind(cursor))]


def constant(cursor: Cursor) -> int | float | None:
    """The value, if clang can work it out. A large unsigned number comes as a negative one with the same bits."""
    result = _evaluate(cursor)
    if not result:
        return None
    read = {_INTEGER: _result_integer, _FLOAT: _result_float}.get(_result_kind(result))
    value = read(result) if read else None
    _dispose_result(result)
    return value


def string(literal: Cursor) -> str:
    def unescaped(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8) & 0xFF if match[1].isdigit() else _ESCAPED.get(match[1][0], match[1][0])])

    return _ESCAPE.sub(unescaped, literal.spelling.partition('"')[2][:-1].encode()).decode(errors="replace")


# libclang does not say which parts of an `if` or a `for` are present, nor what a swizzle selects, and inside a macro
# the tokens cannot tell. So these read clang's own nodes, whose layout the pinned version fixes.


def _word(statement: Cursor, number: int) -> int:
    return ctypes.c_uint64.from_address(statement.data[1] + _WORD * number).value


def node_class(statement: Cursor) -> int:
    return ctypes.c_uint8.from_address(statement.data[1]).value


def has_else(statement: Cursor) -> bool:
    return bool(_word(statement, 0) >> 11 & 1)


def is_lvalue(expression: Cursor) -> bool:
    return bool(_word(expression, 0) >> 8 & 3)


def is_damaged(cursor: Cursor) -> bool:
    """Whether clang has marked a declaration or an expression as holding an error."""
    return bool(_word(cursor, 0) >> 17 & 1 if is_expression(cursor) else is_invalid(cursor))


@cache
def _sample_loop() -> Cursor:
    unit = cindex.Index.create().parse("loop.c", unsaved_files=[("loop.c", "void f() { for (;;); }")])
    return next(each for each in unit.cursor.walk_preorder() if kind(each) == "ForStmt")


def _hidden(near: Cursor, address: int) -> Any:
    """A cursor for a node that libclang never visits. It makes one if it is shown the node as the body of a loop."""
    loop, shown = (ctypes.c_uint64 * 8)(node_class(_sample_loop()), 0, 0, 0, 0, address), Cursor.from_buffer_copy(near)
    shown._kind_id, shown.data[1], shown._tu = _sample_loop()._kind_id, ctypes.addressof(loop), near._tu
    return next(shown.get_children(), None)


def range_for_parts(loop: Cursor) -> list[Any]:
    """The start if there is one, the condition, the step, the declaration of the variable, and the body."""
    words = [_word(loop, number) for number in range(1, 10)]
    last = words.index(list(loop.get_children())[-1].data[1])
    assert last >= 7, "this is not the libclang that labkit is pinned to"
    return [_hidden(loop, address) for address in (words[last - 7], *words[last - 3 : last + 1])]


def list_items(listed: Cursor) -> tuple[list[Any], Any]:
    """One converted value for each member of an initialiser in braces, and the value of an array's remaining items.

    libclang itself shows the list only as it is written.
    """
    other_form = _word(listed, 6)
    if other_form and not other_form & 7:
        listed = _hidden(listed, other_form)
    addresses = range(_word(listed, 2), _word(listed, 3), _WORD)
    items = [_hidden(listed, ctypes.c_uint64.from_address(each).value) for each in addresses]
    is_array = type_kind(listed.type.get_canonical()) == "ConstantArray"
    return items, _hidden(listed, _word(listed, 7) & ~7) if is_array else None


def for_parts(loop: Cursor) -> list[Cursor | None] | None:
    """The start, condition, step and body; or None if the condition declares a variable."""
    start, declared, *rest = (_word(loop, number) for number in range(1, 6))
    children = {child.data[1]: child for child in loop.get_children()}
    if declared:
        return None
    assert {start, *rest} - {0} == set(children), "this is not the libclang that labkit is pinned to"
    return [children.get(address) for address in (start, *rest)]


def swizzle_name(swizzle: Cursor, vector: Cursor) -> str:
    assert _word(swizzle, 2) == vector.data[1], "this is not the libclang that labkit is pinned to"
    place = SourceLocation.from_buffer_copy(swizzle.location)
    place.int_data = _word(swizzle, 4) & 0xFFFFFFFF
    unit = swizzle.translation_unit
    return str(cindex.conf.lib.clang_getTokenSpelling(unit, _tokenize(unit, place).contents))


def words_to_closing_bracket(cursor: Cursor) -> list[str]:
    """The tokens from a cursor's start to the end of its first round brackets, as written, even inside a macro."""
    unit, start = cursor.translation_unit, cursor.extent.start
    first = next(unit.get_tokens(extent=SourceRange.from_locations(start, start)), None)
    if first is None or first.location.file is None:
        return []
    end = SourceLocation.from_position(unit, first.location.file, first.location.line + 50, 1)
    words, depth = [], 0
    for token in unit.get_tokens(extent=SourceRange.from_locations(first.location, end)):
        words.append(token.spelling)
        depth += (words[-1] == "(") - (words[-1] == ")")
        if words[-1] == ")" and not depth:
            break
    return words
