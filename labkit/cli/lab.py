"""``labkit lab``."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from labkit.cli.progress import console, warm_up_engines
from labkit.errors import LabkitError
from labkit.paths import course_files

FIRST_LESSON = "intro-mlu/intro-mlu.ipynb"


def lab(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where your notebooks live.")] = Path("my-labs"),
    copy_only: Annotated[bool, typer.Option("--copy-only", help="Do not start JupyterLab.")] = False,
) -> None:
    """Copy the labs to DIR, never over your work, and open JupyterLab.

    Words after -- go to JupyterLab: labkit lab my-labs -- --no-browser --port=8899
    """
    if folder.name.startswith("-"):
        raise LabkitError(f"Name the folder before JupyterLab's options: labkit lab my-labs -- {folder}")
    folder = folder.expanduser().resolve()
    copied = copy_labs(folder)
    console.print(f"Your notebooks are in {folder}")
    if not copy_only:
        warm_up_engines()
        opening = [f"--LabApp.default_url=/lab/tree/{FIRST_LESSON}"] if FIRST_LESSON in copied else []
        _start_jupyterlab(folder, [*opening, *context.args])


def copy_labs(folder: Path) -> list[str]:
    """Copy each file that the folder lacks, and return their names."""
    labs = course_files("labs")
    if folder.is_relative_to(labs):
        raise LabkitError(f"{labs} holds labkit's own clean copies. Name another folder for your work.")
    if folder.exists() and not folder.is_dir():
        raise LabkitError(f"{folder} is a file. Name a folder for your work.")
    copied = []
    for original in sorted(labs.glob("*/*.ipynb")):
        name = original.relative_to(labs).as_posix()
        target, content = folder / name, original.read_bytes()
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            file = target.open("xb")
        except FileExistsError:
            console.print(f"Kept your {name}. For a clean copy, rename yours and run this again.")
            continue
        try:
            with file:
                file.write(content)
        except BaseException:
            target.unlink()  # Half a notebook would be taken for the student's work next time.
            raise
        console.print(f"Copied {name}")
        copied.append(name)
    return copied


def _start_jupyterlab(folder: Path, options: list[str]) -> None:
    from labkit.course.environment import child_environment

    console.print("Starting JupyterLab. To stop it, press Ctrl-C twice.")
    command = [sys.executable, "-P", "-m", "jupyterlab", f"--ServerApp.root_dir={folder}", *options]
    # Otherwise a "python3" kernel registered from another installation, without labkit, may come first.
    environment = {**child_environment(), "JUPYTER_PREFER_ENV_PATH": "1"}
    if os.name != "nt":
        os.execve(sys.executable, command, environment)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for JupyterLab to handle.
    raise typer.Exit(subprocess.run(command, env=environment).returncode)
