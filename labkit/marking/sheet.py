"""Lays a report out, for a terminal or for a page.

Much of the text quotes a student's own code, so both forms treat all of it as untrusted.
"""

from __future__ import annotations

import html
import textwrap
import unicodedata
from dataclasses import dataclass

TEXT_WIDTH = 110
CODE_INDENT = "    "
"""A line of advice that starts with this is a quotation of code."""


@dataclass(frozen=True)
class Row:
    label: str
    status: str
    """One of "passed", "not yet" and "later"."""
    reason: str
    advice: str


@dataclass(frozen=True, kw_only=True)
class Sheet:
    title: str
    subtitle: str = ""
    summary: str = ""
    rows: tuple[Row, ...]
    figures: tuple[tuple[str, str], ...]
    notes: tuple[str, ...]
    footer: str = ""


def as_text(sheet: Sheet) -> str:
    label_width = max((len(label) for label, _ in sheet.figures), default=0)
    blocks = [
        [*_hanging("", f"{sheet.title} {sheet.subtitle}"), *_hanging("", sheet.summary)],
        [
            line
            for row in sheet.rows
            for line in _hanging(f"{row.label:>3}  {row.status:<10}", f"{row.reason}\n{row.advice}")
        ],
        [line for label, text in sheet.figures for line in _hanging(f"{label:<{label_width}}  ", text)],
        [line for note in sheet.notes for line in _hanging("Note: ", note)],
        _hanging("", sheet.footer),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _hanging(lead: str, text: str) -> list[str]:
    """The text wrapped in a column to the right of `lead`. Quoted code is never wrapped."""
    lead, lines = visible(lead), []
    for line in _lines(text):
        lines += [line] if line.startswith(CODE_INDENT) else textwrap.wrap(line, TEXT_WIDTH - len(lead))
    return [(" " * len(lead) if index else lead) + line for index, line in enumerate(lines)]


def _lines(text: str) -> list[str]:
    return [visible(line) for line in text.split("\n") if line.strip()]


def visible(text: str) -> str:
    """With control characters spelt out, so that they cannot steer a terminal."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character
        for character in text.expandtabs(4)
    )


# Text takes the page's own colour and tints are translucent, so one style suits light and dark pages. It is all
# inline because JupyterLab strips style sheets from notebooks that it does not trust.
_RULE = "border-top:1px solid rgba(128,128,128,.35);"
_CELL = "padding:6px 10px;text-align:left;vertical-align:top;background:transparent;"
_TABLE = "border-collapse:collapse;margin:8px 0;font-size:14px;color:inherit;table-layout:auto;"
_BADGES = {
    "passed": ("&#10003;", "background:#0a66a8;color:#fff;"),
    "not yet": ("&#10007;", "background:#b34700;color:#fff;"),
    "later": ("&#8230;", "background:rgba(128,128,128,.25);"),
}


def as_html(sheet: Sheet) -> str:
    figures = "".join(
        f'<tr style="background:transparent"><td style="{_CELL}padding:2px 10px;opacity:.75">{escaped(label)}</td>'
        f'<td style="{_CELL}padding:2px 10px">{escaped(text)}</td></tr>'
        for label, text in sheet.figures
    )
    notes = "".join(
        f'<div style="margin:8px 0;padding:2px 10px;border-left:3px solid rgba(128,128,128,.5)">{_prose(note)}</div>'
        for note in sheet.notes
    )
    return (
        '<div class="labkit-report tex2jax_ignore mathjax_ignore" style="font-family:system-ui,sans-serif;'
        'font-size:14px;line-height:1.45;max-width:900px;white-space:normal;overflow-wrap:break-word">'
        f'<div><b style="font-size:20px">{escaped(sheet.title)}</b> {escaped(sheet.subtitle)}</div>'
        f"{_prose(sheet.summary)}"
        f'<table style="{_TABLE}width:100%">{"".join(map(_row_html, sheet.rows))}</table>'
        f'<table style="{_TABLE}">{figures}</table>{notes}'
        f'<div style="font-size:12px;opacity:.75">{escaped(sheet.footer)}</div></div>'
    )


def _row_html(row: Row) -> str:
    narrow = f"{_CELL}{_RULE}width:1%;white-space:nowrap"
    label = f'<td style="{narrow}"><b>{escaped(row.label)}</b></td>' if row.label else ""
    return (
        f'<tr style="background:transparent">{label}<td style="{narrow}">{badge(row.status)}</td>'
        f'<td style="{_CELL}{_RULE}{"opacity:.75" if row.status == "later" else ""}">'
        f"{_prose(row.reason)}{advice(row.advice)}</td></tr>"
    )


def badge(status: str) -> str:
    symbol, colours = _BADGES.get(status, _BADGES["later"])
    return f'<span style="{colours}padding:2px 8px;border-radius:10px;white-space:nowrap">{symbol} {status}</span>'


def advice(text: str) -> str:
    style = "margin-top:6px;padding:6px 10px;border-left:3px solid #d9730d;background:rgba(217,115,13,.1)"
    return text and f'<div style="{style}">{_prose(text)}</div>'


def _prose(text: str) -> str:
    return "".join(
        '<div style="font-family:ui-monospace,monospace;font-size:13px;white-space:pre-wrap;margin:2px 0 2px 16px">'
        f"{escaped(line.removeprefix(CODE_INDENT))}</div>"
        if line.startswith(CODE_INDENT)
        else f"<div>{escaped(line)}</div>"
        for line in _lines(text)
    )


def escaped(text: str) -> str:
    # An element round each dollar sign keeps notebooks from typesetting "${split} ... ${concat}" as mathematics.
    return html.escape(visible(text)).replace("$", "<span>$</span>")
