"""Progress lines that read well both in a terminal and in a log."""

from __future__ import annotations

import subprocess
import sys
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

import labkit

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Prints users' paths and names as they are, and never breaks one across lines."""


MOST_NAMES = 30


def say(text: str, style: str | None = None) -> None:
    """Names and paths may come from students, so control characters are spelt out, and cannot steer the terminal."""
    plain = (each if each == "\n" or unicodedata.category(each)[0] != "C" else ascii(each)[1:-1] for each in text)
    console.print("".join(plain), style=style)


def listing(heading: str, names: Sequence[str]) -> None:
    if names:
        say(f"{heading} ({len(names)}): {', '.join(names[:MOST_NAMES])}" + ", ..." * (len(names) > MOST_NAMES))


@contextmanager
def step(title: str) -> Iterator[None]:
    """Say what is starting, and keep a spinner turning until it ends."""
    console.print(title)
    started = time.monotonic()
    with console.status(Text("working", style="dim")):
        yield
    console.print(f"      done in {time.monotonic() - started:.0f} s", style="dim")


def start_engines(**options: Any) -> list[subprocess.Popen]:
    """Side by side, in processes of their own. An engine that is in Numba's cache already is only loaded."""
    machines = [folder.parent.name for folder in Path(labkit.__file__).parent.glob("*/engine")]
    programs = [f"from labkit.{name}.engine import warm_up; warm_up()" for name in machines]
    return [subprocess.Popen([sys.executable, "-P", "-c", program], **options) for program in programs]


def warm_up_engines(prefix: str = "") -> None:
    with step(f"{prefix}Preparing the simulators (about a minute the first time)"):
        if [job for job in start_engines() if job.wait()]:
            raise labkit.LabkitError("A simulator did not compile. `labkit doctor` says what to fix.")
