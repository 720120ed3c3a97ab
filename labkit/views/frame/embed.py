"""Pictures for a page. Every frame is drawn here, and player.js only shows the one that the controls choose.

A view travels as compressed JSON in base64, so no text of a user's is ever part of the page's markup or script.
"""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from labkit.views import page
from labkit.views.frame import style, svg
from labkit.views.frame.picture import Picture
from labkit.views.frame.shapes import Each, Shape

TAG = "labkit-view-1"
"""The number is the packed form's version. A notebook may hold several, and each view brings its own player."""
_VARIABLES = {name: f"var(--{name})" for name in style.ON_A_PAGE}


def _player() -> str:
    script, sheet = (Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("player.js", "player.css"))
    colours = "".join(f"--{name}:{value};" for name, value in style.ON_A_PAGE.items())
    sheet = f":host{{{colours}font-family:{svg.SANS}}}{' '.join(sheet.split())}"
    settings = {"tag": TAG, "width": style.WIDTH, "sheet": sheet, "hatch": svg.hatch(_VARIABLES["rule"])}
    code = "\n".join(line for line in map(str.strip, script.splitlines()) if not line.startswith("//"))
    return f"((settings) => {{{code}}})({json.dumps(settings)});"


PLAYER = _player()
SCRIPT_SOURCE = f"'sha256-{base64.b64encode(hashlib.sha256(PLAYER.encode()).digest()).decode()}'"
"""What ``script-src`` must list in the Content-Security-Policy of a page whose views are to move."""


def pack(pictures: Sequence[Picture], headline: Sequence[str], opened: int | None) -> str:
    content = {"headline": [*map(page.visible, headline)], "opened": opened, "pictures": [*map(_plain, pictures)]}
    packed = gzip.compress(json.dumps(content, separators=(",", ":")).encode(), compresslevel=4, mtime=0)
    return base64.b64encode(packed).decode()


def _plain(picture: Picture) -> dict[str, Any]:
    numbers: dict[Shape, int] = {}
    layers = [
        {
            "controls": controls,
            "frames": [[numbers.setdefault(shape, len(numbers)) for shape in drawing] for drawing in drawings],
        }
        for controls, drawings in picture.frames()
    ]
    return {
        **{name: page.visible(getattr(picture, name)) for name in ("tab", "question", "summary", "note")},
        "height": picture.height,
        "controls": [asdict(control) for control in picture.controls],
        "layers": layers,
        "shapes": [*map(_encoded, numbers)],
    }


def _encoded(shape: Shape) -> tuple[str, dict[str, str], str | Each, str]:
    tag, attributes = svg.element(shape, _VARIABLES)
    marks = {f"data-{name}": str(value) for name, value in shape.marks}
    return tag, attributes | marks, shape.text if shape.kind == "text" else "", svg.tip(shape)


def fragment(pictures: Sequence[Picture], headline: Sequence[str], opened: int | None) -> str:
    """HTML that plays the pictures. Where scripts may not run, as in an untrusted notebook, it shows a still."""
    first = pictures[opened or 0]
    still = base64.b64encode(svg.document(first.poster(), "light").encode()).decode()
    words = page.attribute(f"{first.question} {first.summary}")
    fallback = f'<img alt="{words}" style="max-width:100%" src="data:image/svg+xml;base64,{still}">'
    if opened is None:
        fallback = f"<details><summary>{page.escaped(first.question)}</summary>{fallback}</details>"
    fallback = "".join(f"<div>{page.escaped(line)}</div>" for line in headline) + fallback
    return (
        f'<div class="labkit-view tex2jax_ignore mathjax_ignore"><{TAG} data-film="{pack(pictures, headline, opened)}">'
        f"{fallback}</{TAG}><script>{PLAYER}</script></div>"
    )


def document(title: str, body: str, theme: style.Theme | None) -> str:
    """A whole page, whose policy forbids every request. With no theme, it follows the reader's."""
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {SCRIPT_SOURCE}"
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{page.attribute(title)}</title><style>:root{{color-scheme:{theme or 'light dark'}}}"
        f"body{{margin:2vh 3vw}}{TAG}{{--widest:max(150vh,1000px);--tallest:max(72vh,480px);margin:auto;"
        f"font-size:clamp(15px,2.3vh,26px)}}</style></head><body>{body}</body></html>\n"
    )
