"""clang's errors, as sentences that say what to do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from labkit.compiler import punctuation
from labkit.compiler.c.sources import is_standard
from labkit.compiler.cells import Cell

_PROSE = re.compile(r"""/\*.*?(?:\*/|\Z)|//[^\n]*|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?""", re.DOTALL)
"""Comments, strings and characters, in which any punctuation may stand."""
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:\\\n|[^\n])*)", re.MULTILINE)


def explained(message: str, cell: Cell, line: int, files: Iterable[Cell]) -> str:
    """``message`` is about that line of ``cell``, which can use the macros of ``files``."""
    return _sentence(message) + _punctuation_hint(message, cell, line, files)


def on_lacking(message: str, headers: Sequence[str]) -> str:
    """A hint for a name that may have been declared in one of the headers that were read as empty."""
    unusual = [each for each in headers if not is_standard(each)]
    if not unusual or not re.search(r"undeclared|unknown type|no (member|template|type) named", message):
        return ""
    listed = ", ".join(f"<{each}>" for each in unusual[:5])
    return f" labkit did not find {listed}. If a header is your own, name its folder with include= or -I."


def _sentence(message: str) -> str:
    message = re.sub("_Float16|__fp16", "half", re.sub(r" \(aka '(_Float16|__fp16)'\)", "", message))
    if missing := re.fullmatch(r"'(.*)' file not found.*", message):
        return f"#include cannot reach {missing[1]}. It reaches only labkit's headers and the code's own files."
    if unknown := re.match(r"use of undeclared identifier '(__\w+)'(?:; did you mean '(\w+)'\?)?", message):
        guess = f" Did you mean {unknown[2]}?" if unknown[2] else ""
        return f"{unknown[1]} is not declared, and labkit does not simulate an intrinsic of that name.{guess}"
    return message[:1].upper() + message[1:] + ("" if message.endswith((".", "?")) else ".")


def _punctuation_hint(message: str, cell: Cell, line: int, files: Iterable[Cell]) -> str:
    """clang names a stray character, except in a directive. There it reports only what follows from it."""
    if named := re.search(r"character <U\+([0-9A-F]{4,5})>", message):
        return punctuation.advice(chr(int(named[1], 16)))
    code = "".join(_code(cell).split("\n")[line - 1 : line])
    if advice := _first_advice(code):
        return advice
    macros = {name: body for each in files for name, body in _DEFINE.findall(_code(each))}
    names = re.findall(r"\w+", code)
    for name in names:  # It grows on the way, since macros use macros.
        body = macros.pop(name, "")
        if advice := _first_advice(body):
            return f" Look at the #define of {name[:100]}.{advice}"
        names += re.findall(r"\w+", body)
    return ""


def _code(cell: Cell) -> str:
    """Without comments and strings, and with every line in its place."""
    return _PROSE.sub(lambda prose: " " + "\n" * prose[0].count("\n"), "\n".join(cell.lines))


def _first_advice(code: str) -> str:
    """To clang, a wide space is a space."""
    return next(filter(None, map(punctuation.advice, re.findall(r"[^\0-\x7f\s]", code))), "")
