"""``labkit lab``."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from labkit.cli import start_page
from labkit.cli.progress import console, start_engines
from labkit.errors import LabkitError
from labkit.paths import course_files


def lab(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where your notebooks live.")] = Path("my-labs"),
    copy_only: Annotated[bool, typer.Option("--copy-only", help="Do not start JupyterLab.")] = False,
    language: Annotated[
        str | None, typer.Option(help="en, or zh for the MLU lessons in Chinese. DIR keeps it for next time.")
    ] = None,
) -> None:
    """Copy the labs to DIR, never over your work, and open JupyterLab.

    Words after -- go to JupyterLab: labkit lab my-labs -- --no-browser --port=8899
    """
    if folder.name.startswith("-"):
        raise LabkitError(f"Name the folder before JupyterLab's options: labkit lab my-labs -- {folder}")
    folder = folder.expanduser().resolve()
    copied = copy_labs(folder, language)
    console.print(f"Your notebooks are in {folder}, and {start_page.NAME} gives their order.")
    if not copy_only:
        console.print("The simulators compile in the background, which takes about a minute the first time.")
        start_engines(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)  # A launch would report the same error.
        opening = [f"--LabApp.default_url=/lab/tree/{start_page.NAME}"] if start_page.NAME in copied else []
        _start_jupyterlab(folder, [*opening, *context.args])


def copy_labs(folder: Path, language: str | None = None) -> list[str]:
    """Copy each file that the folder lacks, and return their names. Naming a language also changes clean copies."""
    from labkit.course.translations import LANGUAGES, Translation, require_language

    def in_language(original: Path, language: str) -> bytes:
        return Translation.load(original.stem, language).file(original.read_bytes())

    labs = course_files("labs")
    if folder.is_relative_to(labs):
        raise LabkitError(f"{labs} holds labkit's own clean copies. Name another folder for your work.")
    if folder.exists() and not folder.is_dir():
        raise LabkitError(f"{folder} is a file. Name a folder for your work.")
    originals = {path.relative_to(labs).as_posix(): path for path in sorted(labs.glob("*/*.ipynb"))}
    page = folder / start_page.NAME
    old_page = page.read_bytes() if page.is_file() else b""
    chosen = language or start_page.language_of(old_page)
    require_language(chosen)
    copied = []
    for name, original in originals.items():
        target = folder / name
        if language and target.is_file():
            clean = {each: in_language(original, each) for each in LANGUAGES}
            if target.read_bytes() in {*clean.values()} - {clean[chosen]}:
                target.unlink()
        if not target.exists() and _write_new(target, in_language(original, chosen)):
            copied.append(name)
    if copied:
        console.print(f"Copied {', '.join(Path(name).stem for name in copied)}.")
    if kept := len(originals) - len(copied):
        console.print(f"Kept {kept} of yours. For a clean copy of a notebook, rename yours and run this again.")

    if (copied or chosen != start_page.language_of(old_page)) and start_page.is_untouched(old_page):
        page.unlink()  # It may not list the new notebooks.
    if _write_new(page, start_page.content({path.parent.name for path in originals.values()}, chosen)):
        copied.append(start_page.NAME)
    return copied


def _write_new(target: Path, content: bytes) -> bool:
    """Write the file, unless it is there already."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = target.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except BaseException:
        target.unlink()  # Half a notebook would be taken for the student's work next time.
        raise
    return True


def _start_jupyterlab(folder: Path, options: list[str]) -> None:
    from labkit.course.environment import child_environment

    console.print("Starting JupyterLab. To stop it, press Ctrl-C twice.")
    command = [sys.executable, "-P", "-m", "jupyterlab", f"--ServerApp.root_dir={folder}", *options]
    # At any log level JupyterLab prints its address, unless it was given a token.
    if not (re.search(r"--debug|--log.level|\.token", " ".join(options)) or "JUPYTER_TOKEN" in os.environ):
        command += ["--ServerApp.log_level=WARN", "--LabApp.log_level=WARN"]
    # Otherwise a "python3" kernel registered from another installation, without labkit, may come first.
    environment = {**child_environment(), "JUPYTER_PREFER_ENV_PATH": "1"}
    configs = [os.environ.get("JUPYTER_CONFIG_PATH"), str(course_files("grading") / "jupyterlab")]
    environment["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, configs))
    if os.name != "nt":
        os.execve(sys.executable, command, environment)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for JupyterLab to handle.
    raise typer.Exit(subprocess.run(command, env=environment).returncode)
