"""``labkit stream``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from labkit.cli.progress import console, say, step
from labkit.errors import LabkitError

app = typer.Typer(no_args_is_help=True, help="Find the objects in a video, with a pipeline around an offline model.")


@app.command()
def model(
    path: Annotated[Path, typer.Argument(metavar="FILE.offline", help="Where to save it.")],
    answer: Annotated[Path | None, typer.Option(help="An nms-mlu notebook or .py file, whose NMS goes inside.")] = None,
    edition: Annotated[
        str, typer.Option(help="builtin knows generated shapes; full knows COCO's objects.")
    ] = "builtin",
    model: Annotated[str | None, typer.Option(help="One of the full edition's, such as yolov3-tiny.")] = None,
) -> None:
    """Save YOLO in int8 as an offline model, with its class names beside it."""
    from labkit.labs.stream.supplies import save_model

    with step("Quantising the model"):
        saved = save_model(path.expanduser(), answer and answer.expanduser(), edition, model)
    say(f"Saved {saved}.")


@app.command()
def video(
    path: Annotated[Path, typer.Argument(metavar="FILE.mp4", help="Where to save it.")],
    frames: Annotated[int, typer.Option(min=1, max=2000)] = 48,
) -> None:
    """Save a generated video of the shapes that the built-in model knows."""
    from labkit.labs.stream.supplies import save_video

    if path.expanduser().exists():
        raise LabkitError(f"{path} exists already. Choose another name.")
    say(f"Saved {save_video(path.expanduser(), frames)}.")


@app.command()
def run(config: Annotated[Path, typer.Argument(metavar="PIPELINE.toml")]) -> None:
    """Run the pipeline, write the annotated video, and show the run in simulated time.

    The shortest PIPELINE.toml is:

    \b
    version = 1
    source.path = "in.mp4"
    infer.model = "yolo.offline"
    sink.path = "out.mp4"
    """
    from labkit.labs import stream
    from labkit.labs.stream.media import VIDEO_SUFFIXES

    if config.is_dir() or config.suffix.lower() in VIDEO_SUFFIXES:
        raise LabkitError(
            f"Give a .toml file of settings, and name {config} inside it. `labkit stream run --help` shows one."
        )
    settings = stream.read_config(config)
    with console.status("Loading the model") as status:
        schedule = stream.run(settings, lambda frame: status.update(f"Frames written: {frame.number + 1:,}"))
    say(f"Saved {settings.sink.path}.\n{schedule!r}")
