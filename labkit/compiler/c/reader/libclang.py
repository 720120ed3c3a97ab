"""The parts of libclang 18 that its Python bindings leave out."""

from __future__ import annotations

import ctypes
import re
from functools import cache
from typing import Any

from clang import cindex
from clang.cindex import Cursor, SourceLocation, Token, Type

_WORD = 8
_INTEGER, _FLOAT = 1, 2
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|.)", re.DOTALL)
_ESCAPED = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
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


def operands(cursor: Cursor) -> list[Cursor]:
    return [child for child in cursor.get_children() if _is_expression(child._kind_id)]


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
