"""A hint for the punctuation that a Chinese input method types in place of ASCII's."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

from labkit.display import running_shell

_LOOK_ALIKES = {"\u3002": ".", "\u3001": ",", "\u3010": "[", "\u3011": "]", "\u300a": "<", "\u300b": ">", "\u2014": "-"}
_LOOK_ALIKES |= {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2212": "-", "\u00d7": "*"}


def hint(error: SyntaxError) -> str:
    """What to type instead, as a line to follow the error; "" if this is not the cause."""
    stray = re.search(r"invalid (?:non-printable )?character .*U\+([0-9A-F]{4,5})", error.msg or "")
    return advice(chr(int(stray[1], 16))) if stray else ""


def advice(character: str) -> str:
    """The same for one character of any language's code; "" if it stands for no ASCII one."""
    plain = _LOOK_ALIKES.get(character) or unicodedata.normalize("NFKC", character)
    if plain == character or len(plain) != 1 or not plain.isascii():
        return ""
    shown, wanted = ("A wide space", "an ordinary one") if plain == " " else (character, plain)
    return (
        f"\n{shown} is not ASCII punctuation. Switch your input method to English and type {wanted} in its place."
        " (请切换到英文输入法再输入标点。)"
    )


def watch_notebook() -> None:
    """In a notebook, Python refuses such a cell before the compiler sees it, so the hint follows Python's error."""

    def after_cell(result: Any) -> None:
        error = getattr(result, "error_before_exec", None)
        if isinstance(error, SyntaxError) and (line := hint(error)):
            print(line.strip())

    if shell := running_shell():
        shell.events.register("post_run_cell", after_cell)
