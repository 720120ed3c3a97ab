"""A student's written answer as HTML that can do no harm. Formgrader would run a student's script as the instructor.

Formulas and pasted pictures are shown. All else stays the text that the student typed.
"""

from __future__ import annotations

import html
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

LONGEST_SHOWN_TEXT = 100_000
LONGEST_FORMULA = 2000
MOST_PICTURE_CHARACTERS = 10_000_000
"""In one answer, as Base64."""

OPENING, CLOSING = '<pre style="white-space: pre-wrap">', "</pre>"

_SPECIAL = re.compile(
    r"`[^`\n]*`|\\\$"  # In code, and after a backslash, a dollar sign is only itself.
    r"|!\[[^\]\n]{0,200}\]\(attachment:(?P<picture>[^)\n]{1,200})\)"
    rf"|\$\$(?P<block>[^$]{{1,{LONGEST_FORMULA}}})\$\$|\$(?P<inline>[^$`\n]{{1,{LONGEST_FORMULA}}})\$(?!\d)"
)
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MATH_ATTRIBUTES = ["display", "mathvariant", "stretchy", "fence", "accent", "linethickness", "displaystyle"]


def as_html(text: str, attachments: Mapping[str, Any]) -> str:
    """It is on one line, so that Markdown passes it through as it is."""
    text, parts, end, room = shown(text), [], 0, MOST_PICTURE_CHARACTERS
    for match in _SPECIAL.finditer(text):
        special = _formula(match["block"] or match["inline"], bool(match["block"])) if match.lastgroup else ""
        if match["picture"]:
            special = _picture(attachments.get(match["picture"]) or attachments.get(unquote(match["picture"])))
            special, room = special if len(special) <= room else "", room - len(special)
        parts += [html.escape(text[end : match.start()]), special or html.escape(match[0])]
        end = match.end()
    return OPENING + "".join([*parts, html.escape(text[end:])]).replace("\n", "&#10;") + CLOSING


def shown(text: str) -> str:
    if len(text) > LONGEST_SHOWN_TEXT:
        text = f"{text[:LONGEST_SHOWN_TEXT]}\n[cut after {LONGEST_SHOWN_TEXT:,} characters]"
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair, and UTF-8 cannot.


def _formula(latex: str | None, is_block: bool) -> str:
    """As MathML, which a browser draws with no script."""
    try:
        return _markup(convert_to_element(latex, display="block" if is_block else "inline")) if latex else ""
    except Exception:  # The converter raises many kinds, and a broken formula is best shown as it was typed.
        return ""


def _markup(element: Element) -> str:
    """The converter's own output would pass on a student's tags, links and styles."""
    kept = "".join(f' {name}="{html.escape(value)}"' for name, value in element.items() if name in _MATH_ATTRIBUTES)
    inside = html.escape(html.unescape(element.text or "")) + "".join(map(_markup, element))
    return f"<{element.tag}{kept}>{inside}</{element.tag}>"


def _picture(bundle: Any) -> str:
    for kind in _PICTURE_TYPES if isinstance(bundle, Mapping) else ():
        data = bundle.get(kind)
        data = "".join(map(str, data)) if isinstance(data, list) else data
        if isinstance(data, str) and re.fullmatch(r"[A-Za-z0-9+/=\s]+", data):
            return (
                f'<img alt="A pasted picture" style="max-width: 100%" src="data:{kind};base64,{"".join(data.split())}">'
            )
    return ""
