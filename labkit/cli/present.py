"""``labkit present``."""

from __future__ import annotations

import threading
import time
import webbrowser
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labkit.cli.progress import console, step
from labkit.errors import LabkitError

if TYPE_CHECKING:
    from labkit.present.room import Room
    from labkit.present.scene import Scene
    from labkit.present.server import ClassPage


def present(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[SCENE.toml]...", help="Your own scenes, shown first.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    course: Annotated[Path | None, typer.Option(metavar="DIR", help="Also show this course's marks, live.")] = None,
    assignment: Annotated[str | None, typer.Option(help="Only this assignment's marks.")] = None,
    room: Annotated[bool, typer.Option("--room", help="Let the room vote by phone.")] = False,
    room_host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Let phones in at this address; 0.0.0.0 means all.")
    ] = None,
    room_port: Annotated[int, typer.Option(min=0, max=65535, help="The phones' port; 0 takes any free one.")] = 0,
    room_url: Annotated[
        str | None, typer.Option(metavar="URL", help="What the QR code shows, if phones come through a tunnel.")
    ] = None,
    votes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new CSV file for the votes; by default votes-DATE-TIME.csv.")
    ] = None,
) -> None:
    """Open the classroom page: editable kernels, sliders, and questions for the room."""
    from labkit.present import scene
    from labkit.present.server import Classroom
    from labkit.present.worker import Worker

    if assignment and not course:
        raise LabkitError("--assignment needs --course, to say whose marks to show.")
    if not room and (room_host or room_port or room_url or votes):
        raise LabkitError("--room-host, --room-port, --room-url and --votes need --room.")
    scenes = [*(scene.read(path.expanduser()) for path in files or ()), *scene.built_in()]
    marks = _class_page(course.expanduser(), assignment) if course else None
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        phones = stack.enter_context(closing(_room(scenes, room_host, room_port, room_url, votes))) if room else None
        worker = stack.enter_context(closing(Worker()))
        server = stack.enter_context(Classroom(scenes, worker, port, marks, phones))
        with step("Preparing the simulators (a minute or two the first time)"):
            worker.start()
        console.print(f"The classroom page is at {server.url}")
        console.print("Whoever has that address can run code as you, from this computer. To stop, press Ctrl-C.")
        if phones:
            _describe(phones)
        if browser:
            threading.Thread(target=webbrowser.open, args=[server.single_use_url()], daemon=True).start()
        server.serve_forever()


def _room(scenes: list[Scene], host: str | None, port: int, url: str | None, file: Path | None) -> Room:
    from labkit.present.room import LOOPBACK, Room
    from labkit.present.votes import Votes

    file = (file or Path(time.strftime("votes-%Y-%m-%d-%H%M%S.csv"))).expanduser().absolute()
    if file.exists():
        raise LabkitError(f"{file} exists already. Name a new file for the votes.")
    if not file.parent.is_dir():
        raise LabkitError(f"There is no folder {file.parent} for the votes.")
    return Room(Votes(scenes, file), host or LOOPBACK, port, url)


def _describe(room: Room) -> None:
    from labkit.present.room import own_addresses

    console.print(f"The room votes at {room.url}")
    console.print(f"Its votes will be saved in {room.votes.file}")
    if room.is_local:
        addresses = " or ".join(own_addresses()) or "ADDRESS"
        console.print(f"Only this computer can open the room. To let phones in, add --room-host {addresses}")


def _class_page(course: Path, assignment: str | None) -> ClassPage:
    from labkit.course.reports.class_page import class_page, revision

    def page(known: str) -> dict[str, str]:
        current = revision(course)
        return {"revision": current} | ({} if current == known else {"html": class_page(course, assignment)})

    class_page(course, assignment)  # A wrong folder or assignment is refused now, and not in front of the room.
    return page
