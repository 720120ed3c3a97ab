"""``labkit present``."""

from __future__ import annotations

import threading
import webbrowser
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labkit.cli.progress import console, step
from labkit.errors import LabkitError

if TYPE_CHECKING:
    from labkit.present.server import ClassPage


def present(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[SCENE.toml]...", help="Your own scenes, shown first.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    course: Annotated[Path | None, typer.Option(metavar="DIR", help="Also show this course's marks, live.")] = None,
    assignment: Annotated[str | None, typer.Option(help="Only this assignment's marks.")] = None,
) -> None:
    """Open the classroom page: editable kernels, sliders, and questions for the room."""
    from labkit.present import scene
    from labkit.present.server import Classroom
    from labkit.present.worker import Worker

    if assignment and not course:
        raise LabkitError("--assignment needs --course, to say whose marks to show.")
    scenes = [*(scene.read(path.expanduser()) for path in files or ()), *scene.built_in()]
    marks = _class_page(course.expanduser(), assignment) if course else None
    with closing(Worker()) as worker, Classroom(scenes, worker, port, marks) as server, suppress(KeyboardInterrupt):
        with step("Preparing the simulators (a minute or two the first time)"):
            worker.start()
        console.print(f"The classroom page is at {server.url}")
        console.print("Whoever has that address can run code as you, from this computer. To stop, press Ctrl-C.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[server.single_use_url()], daemon=True).start()
        server.serve_forever()


def _class_page(course: Path, assignment: str | None) -> ClassPage:
    from labkit.course.reports.class_page import class_page, revision

    def page(known: str) -> dict[str, str]:
        current = revision(course)
        return {"revision": current} | ({} if current == known else {"html": class_page(course, assignment)})

    class_page(course, assignment)  # A wrong folder or assignment is refused now, and not in front of the room.
    return page
