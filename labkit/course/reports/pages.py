"""labkit's HTML pages. Each is one file, escapes all that it is given, and may ask nothing of the network."""

from __future__ import annotations

from typing import Any

import jinja2

from labkit.runtime.launch import duration


def _markdown(text: str) -> str:
    from nbconvert.filters import markdown2html

    return markdown2html(text)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("labkit.course.reports", "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    markdown=_markdown,
    number=lambda value: f"{round(value, 2):g}",
    percent=lambda share: f"{share:.0%}",
    ms=lambda milliseconds: "" if milliseconds is None else duration(milliseconds / 1e3),
)


def render(page: str, **values: Any) -> str:
    """The only script that a page may run is the player of the views, and only if it has a `picture`."""
    script = "'none'"
    if values.get("picture"):
        from labkit.views import SCRIPT_SOURCE as script
    text = _TEMPLATES.get_template(f"{page}.html.j2").render(script_source=script, **values)
    return text.encode(errors="replace").decode()
