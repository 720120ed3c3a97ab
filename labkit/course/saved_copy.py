"""Compares the answer that a student has run with the one in the saved notebook, which is what gets marked."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from labkit.compiler import session, syntax
from labkit.compiler.c.notebooks import names_in
from labkit.compiler.cells import Cell
from labkit.errors import LabkitError
from labkit.marking.reading import ANSWER_NAMES, read_answer


def warning_about_saved_copy(assignment: str) -> str:
    """A sentence for the student if the two differ. It is "" if they agree, or if the file cannot be found."""
    path = session.saved_file()
    try:
        names = differing_names(read_answer(assignment), read_answer(assignment, path)) if path else []
    except LabkitError:
        return ""
    if not (path and names):
        return ""
    return (
        f"This mark is for the cells that you ran, and the saved {path.name} differs in {', '.join(names)}.\n"
        "The saved file is what gets marked, so save it before you hand it in."
    )


def differing_names(ran: Sequence[Cell], saved: Sequence[Cell]) -> list[str]:
    """The parts of the answer, and the names that those use in turn, whose last definitions are not the same."""
    here, there = _definitions(ran), _definitions(saved)
    waiting, seen = [name for name in ANSWER_NAMES if name in here or name in there], set()
    differing = []
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        if name not in here or name not in there or ast.dump(here[name]) != ast.dump(there[name]):
            differing.append(name)
        waiting += [used for used in _globals_used(here.get(name) or there[name]) if used in here or used in there]
    return sorted(differing)


def _definitions(cells: Sequence[Cell]) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for cell in cells:
        found |= dict.fromkeys(names_in(cell), ast.Expr(ast.Constant(cell.text.strip())))
        try:
            statements = syntax.parse(cell).body
        except LabkitError:
            continue
        for node in statements:
            if isinstance(node, ast.FunctionDef):
                found[node.name] = node
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
                found.update(dict.fromkeys(_names(node, ast.Store), node))
    return found


def _globals_used(node: ast.stmt) -> set[str]:
    if not isinstance(node, ast.FunctionDef):
        return _names(node, ast.Load)
    return _names(node, ast.Load) - _names(node, ast.Store) - {argument.arg for argument in node.args.args}


def _names(node: ast.AST, use: type) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use)}
