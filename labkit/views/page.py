"""Words on a page: keeping a user's text as text, and writing figures for people."""

from __future__ import annotations

import html
import math
import unicodedata
from numbers import Integral, Real

from labkit.errors import LabkitError
from labkit.text import counted as counted  # Release 0.1.0 had it here.

FAINT = "rgba(128,128,128,.14)"
MONOSPACE = "font-family:ui-monospace,Menlo,Consolas,monospace;font-size:13px;"


class ViewError(LabkitError):
    """A view was given something that it cannot draw."""


def whole(name: str, value: object, least: int = 1, most: int = 2**48) -> int:
    """An argument that must be a whole number in a range."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ViewError(f"{name} is {value!r}, but it must be a whole number from {least:,} to {most:,}.")
    return int(value)


def finite(name: str, value: object) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ViewError(f"{name} is {value!r}, but it must be a number.")
    return float(value)


def byte_size(nbytes: float) -> str:
    """In the powers of 1,024 that memories are sold in."""
    for name in ("B", "KB", "MB"):
        if nbytes < 1024:
            return f"{nbytes:.{4 if nbytes >= 999 else 3}g} {name}"
        nbytes /= 1024
    return f"{nbytes:.3g} GB"


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def visible(text: str) -> str:
    """With control characters spelt out, so that they can neither steer a terminal nor reorder a line."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Cn") else character
        for character in text.expandtabs(4)
    )


def attribute(text: str) -> str:
    return html.escape(visible(text))


def escaped(text: str) -> str:
    # An element round each dollar sign keeps a notebook from typesetting what lies between two of them.
    return attribute(text).replace("$", "<span>$</span>")
