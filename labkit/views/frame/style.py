"""Colours, type, and the measuring of text. A shape names its colours, and each kind of output looks them up."""

from __future__ import annotations

import functools
import unicodedata
from typing import Literal

from labkit.views.page import visible

Theme = Literal["light", "dark"]

WIDTH = 960
"""Of every picture, in its own units. It is scaled to the page, so type of 14 and up reads well from a projector."""

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness. Text on it is black.
HUES = {
    "orange": "#e69f00",
    "sky": "#56b4e9",
    "green": "#1fb287",
    "yellow": "#f0e442",
    "blue": "#1f7fc0",
    "red": "#e5681a",
    "pink": "#cc79a7",
    "grey": "#a3a3a3",
    "black": "#000000",
    "white": "#ffffff",
}
SERIES = ("sky", "orange", "green", "pink", "yellow", "grey")

_TONES = {  # light, dark, and on a page, where the tone follows the colour of the page's own text
    "paper": ("#ffffff", "#111111", "var(--jp-layout-color0,Canvas)"),
    "ink": ("#1a1a1a", "#f2f2f2", "currentColor"),
    "soft": ("#555555", "#b8b8b8", "color-mix(in srgb,currentColor 74%,transparent)"),
    "rule": ("#a8a8a8", "#666666", "color-mix(in srgb,currentColor 38%,transparent)"),
    "faint": ("#eeeeee", "#272727", "color-mix(in srgb,currentColor 9%,transparent)"),
    "alert": ("#b34700", "#ff9a5c", "color-mix(in srgb,#f56300 70%,currentColor)"),
}
THEMES = {
    "light": HUES | {name: tones[0] for name, tones in _TONES.items()},
    "dark": HUES | {name: tones[1] for name, tones in _TONES.items()},
}
ON_A_PAGE = HUES | {name: tones[2] for name, tones in _TONES.items()}
HATCH = "hatch"
"""A fill for what is idle, wasted or absent."""

SANS = ("Arial", "Helvetica", "Liberation Sans")
MONO = ("Menlo", "Consolas", "Liberation Mono", "DejaVu Sans Mono")
MONO_ADVANCE = 0.602
_ADVANCES = {
    character: advance
    for characters, advance in (
        ("ijl'|", 0.23),
        (" .,:;!/[]ftI", 0.28),
        ("r()-", 0.34),
        ("cksvxyzJ", 0.5),
        ("ABEFKPSTVXYZ", 0.67),
        ("wCDGHNOQRU", 0.75),
        ("mM%", 0.87),
        ("W…→←", 1.0),
    )
    for character in characters
}
_LONGEST_TEXT = 2000


def measure(text: str, size: float, *, mono: bool = False, bold: bool = False) -> float:
    """How wide the text is drawn, near enough to lay it out."""
    return _ems(text, mono) * size * (1.07 if bold and not mono else 1)


@functools.lru_cache(maxsize=8192)
def _ems(text: str, mono: bool) -> float:
    usual = MONO_ADVANCE if mono else 0.56
    narrow = len(text) * usual if mono else sum(_ADVANCES.get(character, usual) for character in text)
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return narrow + wide * (1 - usual)


def fitted(text: str, room: float, size: float, *, mono: bool = False, bold: bool = False) -> str:
    """The text, cut short with an ellipsis if it is wider than `room`."""
    text = visible(text[:_LONGEST_TEXT])
    if measure(text, size, mono=mono, bold=bold) <= room:
        return text
    return text[: _fitting(text, room - size, size, mono, bold)].rstrip() + "…"


def wrapped(text: str, room: float, size: float, *, mono: bool = False, bold: bool = False) -> list[str]:
    """The text in lines no wider than `room`, broken at spaces where it has any."""
    lines, rest = [], visible(text[:_LONGEST_TEXT])
    while rest:
        end = max(_fitting(rest, room, size, mono, bold), 1)
        if end < len(rest) and (space := rest.rfind(" ", 0, end + 1)) > end // 2:
            end = space
        lines.append(rest[:end].rstrip())
        rest = rest[end:].lstrip()
    return lines


def _fitting(text: str, room: float, size: float, mono: bool, bold: bool) -> int:
    for count, character in enumerate(text):
        room -= measure(character, size, mono=mono, bold=bold)
        if room < 0:
            return count
    return len(text)
