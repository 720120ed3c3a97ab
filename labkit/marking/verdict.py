"""Whether an answer does what an exercise, or a tier of a rubric, asks of it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from labkit.marking import sheet
from labkit.marking.measures import NOT_STARTED, AnswerError
from labkit.runtime.launch import Launch

if TYPE_CHECKING:
    from labkit.views import View


@dataclass(frozen=True, repr=False)
class Verdict:
    """It is true if it has passed, and it shows itself in a notebook."""

    status: Literal["passed", "not yet", "not started"]
    reason: str
    """One or two sentences."""
    detail: str = ""
    """Advice or an error message, shown with its own line breaks."""
    picture: View | None = None
    launch: Launch | None = None
    """The launch that the verdict is about, for ``labkit.profile``."""
    fault: str | None = None
    """The kind of the fault, if there was one."""

    @classmethod
    def of(cls, error: AnswerError) -> Verdict:
        reason, detail = (error.headline, error.detail) if error.headline else (error.detail, "")
        return cls("not started" if error.kind == NOT_STARTED else "not yet", reason, detail, fault=error.kind)

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        lines = [f"{self.status}: {self.reason}", *self.detail.splitlines()]
        drawn = self.picture.text.splitlines() if self.picture else []
        return "\n".join([*map(sheet.visible, lines), *(line for line in drawn if line not in lines)])

    def _repr_html_(self) -> str:
        reason = re.sub(r"`(\w+)`", r"<code>\1</code>", sheet.escaped(self.reason))
        return (
            '<div class="labkit-verdict tex2jax_ignore mathjax_ignore" '
            'style="font-family:system-ui,sans-serif;font-size:14px;max-width:1000px;margin:6px 0 10px">'
            f"{sheet.badge(self.status)} {reason}{sheet.advice(self.detail)}</div>"
            f"{self.picture.html if self.picture else ''}"
        )
