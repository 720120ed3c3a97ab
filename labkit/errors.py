"""The errors that labkit raises on purpose, and the source locations they point at."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from labkit import display

if TYPE_CHECKING:
    from labkit.runtime.launch import Launch

FaultKind = Literal[
    "out-of-bounds",
    "uninitialised",
    "race",
    "alignment",
    "capacity",
    "address-space",
    "barrier",
    "arithmetic",
    "launch",
    "step-limit",
]

LONGEST_QUOTED_LINE = 200
MOST_ERRORS = 20


@dataclass(frozen=True)
class Location:
    """One line of a student's file or notebook cell."""

    source: str
    """The name of the file or cell, such as ``answer.py`` or ``cell 7``."""
    line: int
    """Counted from 1 at the top of that file or cell."""
    text: str = ""
    """The line as written."""
    function: str = ""
    """The function that holds the line, or "" at top level."""
    wording: Any = field(default=None, compare=False, repr=False)
    """The `Wording` of that function's language."""

    def __str__(self) -> str:
        if self.function:
            return f"line {self.line} of {self.function} ({self.source})"
        return f"line {self.line} of {self.source}"

    @property
    def quoted(self) -> str:
        """The line indented, ready to stand in a message."""
        text = self.text.strip()
        return "    " + (text if len(text) <= LONGEST_QUOTED_LINE else text[:LONGEST_QUOTED_LINE] + " ...")


@dataclass(frozen=True)
class Moment:
    """When and where a running kernel faulted, for the picture of it."""

    launch: Launch
    """The record of the launch up to the fault."""
    cycle: float
    actor: int
    """The MLU core's number as the trace has it, or the GPU warp's number in the whole launch."""
    lanes: int = 0
    """The mask of the warp's lanes at fault."""
    buffer: int | None = None
    """The memory involved, as an index into the launch's buffers."""
    extent: tuple[int, int] | None = None
    """The bytes asked for, from the start of that buffer: the first, and one past the last. They may lie outside it."""


class LabkitError(Exception):
    """A problem whose message is meant for the user, with no traceback needed."""


class SourceError(LabkitError):
    """A problem with a line of kernel source."""

    def __init__(self, label: str, detail: str, location: Location | None, actor: str = "") -> None:
        self.detail = detail
        """What went wrong and the usual fix, without the heading and the quoted line."""
        self.location = location
        if location is None:
            super().__init__(f"{label}: {detail}")
            return
        heading = f"{label}: {location}" + (f", {actor}" if actor else "")
        quoted = [location.quoted] if location.text.strip() else []
        super().__init__("\n".join([heading, *quoted, detail]))

    @property
    def line(self) -> int | None:
        """The line in the student's file or cell, when the problem has one."""
        return self.location.line if self.location else None

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through labkit's own code."""
        return [f"{type(self).__name__}: {self}"]


class CompileError(SourceError):
    """The source is outside the kernel language, or past one of the compiler's limits."""

    def __init__(self, detail: str, location: Location | None = None, others: Iterable[CompileError] = ()) -> None:
        super().__init__("cannot compile", detail, location)
        by_line: dict[Location | None, CompileError] = {}
        for error in (each for other in others for each in (other, *other.others)):
            if error.location != location:
                by_line.setdefault(error.location, CompileError(error.detail, error.location))
        self.others: tuple[CompileError, ...] = tuple(by_line.values())[: MOST_ERRORS - 1]
        """The further errors in the same code, at most one for each line. The message lists them too."""
        self.args = ("\n\n".join(map(str, (self, *self.others))),)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.detail, self.location, self.others)

    def with_others(self, others: Iterable[CompileError]) -> CompileError:
        return CompileError(self.detail, self.location, (*self.others, *islice(others, 10 * MOST_ERRORS)))


class KernelError(SourceError):
    """The kernel broke a rule of the machine."""

    def __init__(
        self,
        kind: FaultKind,
        detail: str,
        location: Location | None = None,
        actor: str = "",
        other: Location | None = None,
    ) -> None:
        super().__init__(kind, detail, location, actor)
        self.kind = kind
        self.actor = actor
        """The core or thread at fault, in words."""
        self.other = other
        """The second line of a race or of a barrier that cannot complete."""
        self.check = ""
        """The engine's check that failed, such as "index" or "race_copy"; "" if the kernel had not started to run."""
        self.buffer: str | None = None
        """The name of the memory involved."""
        self.moment: Moment | None = None
        """Set by the engine when the kernel had started to run. It is not pickled."""
        self._pictured = False

    def _render_traceback_(self) -> list[str]:
        """In a notebook, the picture of the fault comes before its message. IPython asks twice, for its history."""
        if self.moment and not self._pictured:
            self._pictured = True
            display.show(self)
        return super()._render_traceback_()

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {"check": self.check, "buffer": self.buffer}
        return type(self), (self.kind, self.detail, self.location, self.actor, self.other), fields

    def during(self, check: str, moment: Moment) -> KernelError:
        """The same error, with what the engine knows of a fault in a running kernel."""
        self.check, self.moment = check, moment
        self.buffer = None if moment.buffer is None else moment.launch.buffers[moment.buffer].name
        return self


class KernelWarning(UserWarning):
    """The kernel ran, but something about it deserves a look."""


class KernelInterrupt(KeyboardInterrupt):
    """The user stopped a running kernel."""

    def __init__(self, location: Location) -> None:
        self.location = location
        advice = "If it should have ended by now, check that the loop round this line ends, or try a smaller size."
        super().__init__(f"The kernel was stopped at {location}\n{location.quoted}\n{advice}")

    def _render_traceback_(self) -> list[str]:
        return [f"KeyboardInterrupt: {self}"]


@contextmanager
def interruptible(where: Callable[[], Location]) -> Iterator[None]:
    """Ctrl-C or Stop inside the block names the kernel's line, in place of a traceback through the simulator."""
    try:
        yield
    except KeyboardInterrupt:
        raise KernelInterrupt(where()) from None
