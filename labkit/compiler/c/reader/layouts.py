"""clang's types as the rows from which `tree.CType` is built."""

from __future__ import annotations

import re
from typing import Any

from clang.cindex import Cursor, Type

from . import libclang

_SIGNED = {"Char_S", "SChar", "Short", "Int", "Long", "LongLong", "WChar"}
_UNSIGNED = {"Char_U", "UChar", "UShort", "UInt", "ULong", "ULongLong", "Char16", "Char32"}
_OTHER_NUMBERS = {"Bool": "bool", "Half": "float16", "Float16": "float16", "Float": "float32", "Double": "float64"}
_POINTERS = {"Pointer": "pointer", "LValueReference": "reference", "RValueReference": "reference"}
_QUALIFIER = re.compile(r"\b(const|volatile|restrict|__restrict|__private|__global|__local|__constant)\b ?")


class Layouts:
    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._numbers: dict[int, int] = {}

    def number(self, written: Type) -> int:
        """The type's row, which is added if it is new."""
        canonical = written.get_canonical()
        key = canonical.data[0]
        if key not in self._numbers:
            row = {"name": _name(canonical), "size": 0}
            self._numbers[key] = len(self.rows)
            self.rows.append(row)
            row.update(self._describe(canonical), is_volatile=canonical.is_volatile_qualified())
            row["is_restricted"] = canonical.is_restrict_qualified()
        return self._numbers[key]

    def are_alike(self, one: int, other: int) -> bool:
        """Whether two types differ only in their qualifiers."""
        return one == other or all(self.rows[one].get(key) == self.rows[other].get(key) for key in ("name", "kind"))

    def _describe(self, of: Type) -> dict[str, Any]:
        kind = libclang.type_kind(of)
        if kind == "Void":
            return {"kind": "void", "size": 1}
        if is_function(of):  # A function, and a pointer to it, are its number.
            return {"kind": "number", "size": 8, "scalar": "int64"}
        if kind in _POINTERS:
            return {"kind": _POINTERS[kind], "size": 8, "item": self.number(of.get_pointee())}
        if kind == "NullPtr":
            return {"kind": "number", "size": 8, "scalar": "int64"}
        if kind in _SIGNED or kind in _UNSIGNED or kind in _OTHER_NUMBERS:
            scalar = _OTHER_NUMBERS.get(kind) or f"{'u' * (kind in _UNSIGNED)}int{8 * of.get_size()}"
            return {"kind": "number", "size": of.get_size(), "scalar": scalar, "space": _space(of)}
        if kind == "Enum":
            declaration = of.get_declaration()
            members = (each for each in declaration.get_children() if libclang.kind(each) == "EnumConstantDecl")
            enumerators = {each.spelling: each.enum_value for each in members}
            return self._describe(declaration.enum_type.get_canonical()) | {"enumerators": enumerators}
        if kind in ("ConstantArray", "ExtVector"):
            shape = "array" if kind == "ConstantArray" else "vector"
            item, count = self.number(libclang.item_of(of)), libclang.count_of(of)
            return {"kind": shape, "size": of.get_size(), "item": item, "count": count, "space": _space(of)}
        if kind in ("IncompleteArray", "VariableArray"):
            problem = "an array whose size is not a constant"
            return {"kind": "array", "item": self.number(libclang.item_of(of)), "problem": problem}
        if kind == "Record":
            return self._record(of)
        return {"kind": "other", "problem": f"the type {of.spelling}"}

    def _record(self, of: Type) -> dict[str, Any]:
        declaration, fields = of.get_declaration(), list(of.get_fields())
        if problem := _problem(of, declaration, fields):
            return {"kind": "other", "problem": f"{of.spelling}, {problem}"}
        bases = [("", self.number(each), 0) for each in libclang.bases(declaration)]
        members = [
            (each.spelling * each.spelling.isidentifier(), self.number(each.type), each.get_field_offsetof() // 8)
            for each in fields
        ]
        return {
            "kind": "union" if libclang.kind(declaration) == "UnionDecl" else "struct",
            "size": of.get_size(),
            "alignment": of.get_align(),
            "space": _space(of),
            "fields": bases + members,
        }


def is_function(of: Type) -> bool:
    """Or a pointer or a reference to one."""
    of = of.get_canonical()
    return libclang.type_kind(of.get_pointee() if libclang.type_kind(of) in _POINTERS else of).startswith("Function")


def _problem(of: Type, declaration: Cursor, fields: list[Cursor]) -> str:
    if of.get_size() < 0:
        return "whose members are not declared"
    if any(field.is_bitfield() for field in fields):
        return "which has bit-fields"
    bases = libclang.base_specifiers(declaration)
    if len(bases) > 1 or any(map(libclang.is_virtual_base, bases)):
        return "which has several bases or a virtual one"
    if any(libclang.type_kind(each.type.get_canonical()) != "Record" for each in bases):
        return "whose base depends on a template's parameter"
    for member in () if of.is_pod() else libclang.pattern_of(declaration).get_children():
        if libclang.kind(member) in libclang.FUNCTIONS and member.is_virtual_method():
            return "which has virtual functions"
        if libclang.kind(member) == "CXXDestructor" and not member.is_default_method():
            body = libclang.body_of(member.get_definition() or member)
            if body is None or list(body.get_children()):
                return "whose destructor does something"
    return ""


def _name(of: Type) -> str:
    name = re.sub("_Float16|__fp16", "half", _QUALIFIER.sub("", of.spelling)).strip()
    return re.sub(r"(?:unsigned (?=(\w)))?(\w+) (.*?) ?__attribute__\(\(ext_vector_type\((\d+)\)\)\)", _vector, name)


def _vector(match: re.Match[str]) -> str:
    return f"{'u' if match[1] else ''}{match[2]}{match[4]} {match[3]}".strip()


def _space(of: Type) -> str:
    """OpenCL's address space, which is part of a type there."""
    found = re.search(r"\b__(global|local|constant)\b", of.spelling)
    return found[1] if found else ""
