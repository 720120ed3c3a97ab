"""What a self-check says."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from labkit.runtime.launch import Launch
from labkit.views import View, page

Status = Literal["passed", "not yet", "not started"]

_BADGES = {
    "passed": ("&#10003;", "background:#0a66a8;color:#fff"),
    "not yet": ("&#10007;", "background:#b34700;color:#fff"),
    "not started": ("&#8230;", "background:rgba(128,128,128,.25)"),
}


@dataclass(frozen=True, repr=False)
class Verdict:
    status: Status
    reason: str
    """One or two sentences."""
    detail: str = ""
    """An error message, shown with its own line breaks."""
    picture: View | None = None
    launch: Launch | None = None
    """The launch that the verdict is about, for ``labkit.profile``."""

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        lines = [f"{self.status}: {self.reason}", *self.detail.splitlines()]
        drawn = self.picture.text.splitlines() if self.picture else []
        return "\n".join([*map(page.visible, lines), *(line for line in drawn if line not in lines)])

    def _repr_html_(self) -> str:
        symbol, colours = _BADGES[self.status]
        reason = re.sub(r"`(\w+)`", r"<code>\1</code>", page.escaped(self.reason))
        detail = "<br>".join(map(page.escaped, self.detail.splitlines()))
        if detail:
            style = f"{page.MONOSPACE}white-space:pre-wrap;margin-top:6px;padding:6px 10px;background:{page.FAINT}"
            detail = f'<div style="{style}">{detail}</div>'
        return (
            '<div class="labkit-verdict tex2jax_ignore mathjax_ignore" '
            'style="font-family:system-ui,sans-serif;font-size:14px;max-width:1000px;margin:6px 0 10px">'
            f'<span style="{colours};padding:2px 8px;border-radius:10px;white-space:nowrap">{symbol} {self.status}'
            f"</span> {reason}{detail}</div>{self.picture.html if self.picture else ''}"
        )
