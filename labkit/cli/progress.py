"""Progress lines that read well both in a terminal and in a log."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Prints users' paths and names as they are, and never breaks one across lines."""


@contextmanager
def step(title: str) -> Iterator[None]:
    """Say what is starting, and keep a spinner turning until it ends."""
    console.print(title)
    started = time.monotonic()
    with console.status(Text("working", style="dim")):
        yield
    console.print(f"      done in {time.monotonic() - started:.0f} s", style="dim")


def warm_up_engine(prefix: str = "") -> None:
    with step(f"{prefix}Preparing the simulator (about half a minute the first time)"):
        from labkit.mlu.engine import warm_up

        warm_up()
