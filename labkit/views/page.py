"""What all views share: the frame, the colours, and keeping a user's text as text.

Text takes the page's own colour and tints are translucent, so one style suits light and dark themes. Styles are inline
because JupyterLab strips style sheets from a notebook that it does not trust.
"""

from __future__ import annotations

import html
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from labkit.errors import LabkitError

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
ORANGE, SKY, GREEN, YELLOW, BLUE, VERMILION, PINK = (
    "#e69f00",
    "#56b4e9",
    "#009e73",
    "#f0e442",
    "#0072b2",
    "#d55e00",
    "#cc79a7",
)
GREY = "#999999"
FAINT = "rgba(128,128,128,.14)"
RULE = "1px solid rgba(128,128,128,.4)"
HATCHED = "repeating-linear-gradient(135deg,rgba(128,128,128,.75) 0 2px,rgba(128,128,128,.12) 2px 5px)"
MONOSPACE = "font-family:ui-monospace,Menlo,Consolas,monospace;font-size:13px;"


@dataclass(frozen=True)
class Unit:
    """How one unit of a core is drawn."""

    paint: str
    """A CSS background."""
    meaning: str


_UNITS = {
    "scalar": Unit(ORANGE, "one value at a time"),
    "compute": Unit(GREEN, "vectors and matrices"),
    "move": Unit(PINK, "copies on the chip"),
    "io": Unit(SKY, "to and from GDRAM"),
    "waiting": Unit(HATCHED, "the core stands still"),
}


def unit(name: str) -> Unit:
    return _UNITS.get(name, Unit(GREY, "other work"))


class ViewError(LabkitError):
    """A view was given something that it cannot draw."""


@dataclass(frozen=True, repr=False)
class View:
    """One picture, in two forms."""

    text: str
    """For a terminal."""
    html: str
    """A fragment that needs no script, font or style sheet."""

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def framed(question: str, summary: str, body: str, lines: list[str], note: str = "") -> View:
    """A view under its question. `body` is HTML; `lines` say the same in plain text."""
    page = (
        '<div class="labkit-view tex2jax_ignore mathjax_ignore" style="font-family:system-ui,sans-serif;'
        'font-size:14px;line-height:1.4;max-width:1000px;white-space:normal;margin:4px 0 10px">'
        f'<div style="font-size:17px;font-weight:600">{escaped(question)}</div>'
        f'<div style="margin-bottom:8px">{escaped(summary)}</div>{body}'
        f'<div style="margin-top:4px;font-size:13px;opacity:.8">{escaped(note)}</div></div>'
    )
    return View("\n".join(visible(line).rstrip() for line in (question, summary, *lines, note) if line), page)


def legend(paints: Mapping[str, str]) -> str:
    """A swatch for each label."""
    entries = (
        '<span style="display:inline-block;margin-right:16px">'
        f'<span style="display:inline-block;width:22px;height:12px;margin-right:5px;background:{paint}"></span>'
        f"{escaped(label)}</span>"
        for label, paint in paints.items()
    )
    return f'<div class="legend" style="margin-top:8px;font-size:13px">{"".join(entries)}</div>'


def unit_legend(names: list[str]) -> str:
    return legend({f"{name}: {unit(name).meaning}": unit(name).paint for name in names})


def block(start: float, width: float, paint: str, label: str = "", **attributes: Any) -> str:
    """A piece of a `lane`. Its start and width are fractions of the lane."""
    named = "".join(f' {key.replace("_", "-")}="{attribute(str(value))}"' for key, value in attributes.items())
    return (
        f'<div{named} style="position:absolute;top:0;bottom:0;left:{start:.3%};width:{width:.3%};min-width:1px;'
        f"background:{paint};color:#000;font-size:12px;text-align:center;white-space:nowrap;overflow:hidden;"
        f'box-shadow:inset -1px 0 rgba(0,0,0,.35)">{escaped(label)}</div>'
    )


def lane(blocks: str, height: int = 20, paint: str = FAINT) -> str:
    """A strip as wide as its parent, on which blocks are placed."""
    return f'<div style="position:relative;height:{height}px;line-height:{height}px;background:{paint}">{blocks}</div>'


def axis(ticks: Mapping[float, str], caption: str) -> str:
    """Labels under a lane, each at its fraction of the width."""
    marks = "".join(
        '<div style="position:absolute;white-space:nowrap;padding:0 3px;'
        + (f"left:{place:.3%};border-left" if place < 0.94 else f"right:{1 - place:.3%};border-right")
        + f':{RULE}">{escaped(label)}</div>'
        for place, label in ticks.items()
    )
    return f'<div style="font-size:12px">{lane(marks, 18, "none")}<div>{escaped(caption)}</div></div>'


def grid(columns: str, cells: list[str], gap: str = "3px 10px") -> str:
    """Cells laid out row by row. `columns` is a CSS grid template."""
    inside = "".join(f'<div style="min-width:0">{cell}</div>' for cell in cells)
    return f'<div style="display:grid;grid-template-columns:{columns};gap:{gap};align-items:center">{inside}</div>'


def byte_size(nbytes: float) -> str:
    """In the powers of 1,024 that memories are sold in."""
    for name in ("B", "KB", "MB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {name}"
        nbytes /= 1024
    return f"{nbytes:.4g} GB"


def visible(text: str) -> str:
    """With control characters spelt out, so that they can neither steer a terminal nor reorder a line."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character
        for character in text.expandtabs(4)
    )


def attribute(text: str) -> str:
    return html.escape(visible(text))


def escaped(text: str) -> str:
    # An element round each dollar sign keeps a notebook from typesetting what lies between two of them.
    return attribute(text).replace("$", "<span>$</span>")
