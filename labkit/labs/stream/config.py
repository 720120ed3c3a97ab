"""The pipeline's settings: a table for each module, from a TOML file or a dict."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_type_hints

from labkit import settings_file
from labkit.settings_file import number

MOST_FRAMES = 1_000_000


@dataclass(frozen=True)
class Module:
    milliseconds: float = number(0.0, 0.0, 1e6)
    """Simulated, for a frame or a batch. 0 leaves it to the timing model."""


@dataclass(frozen=True)
class Source(Module):
    path: str = ""
    camera_fps: float = number(0.0, 0.0, 1e6)
    """Frames come at this rate in simulated time. With 0 they are all there from the start, as in a file."""
    frames: int = number(0, 0, MOST_FRAMES)
    """Stop after so many. 0 takes all."""


@dataclass(frozen=True)
class Queued(Module):
    queue: int = number(4, 1, 256)
    """Frames that can wait in front of the module."""


@dataclass(frozen=True)
class Parallel(Queued):
    workers: int = number(1, 1, 32)


@dataclass(frozen=True)
class Infer(Queued):
    model: str = ""
    batch: int = number(1, 1, 64)
    core_num: int = number(0, 0, 1024)
    data_parallelism: int = number(0, 0, 64)
    model_parallelism: int = number(0, 0, 1024)
    """For each of these three, 0 keeps what the model was saved with."""


@dataclass(frozen=True)
class Postprocess(Parallel):
    threshold: float = number(0.3, 0.0, 1.0)
    names: str = ""
    """A file with a class's name on each line. By default, the model's path with the suffix .names, if that exists."""


@dataclass(frozen=True)
class Sink(Queued):
    path: str = ""
    fps: float = number(0.0, 0.0, 1000.0)
    """Of the video that is written. 0 takes the source's."""


@dataclass(frozen=True)
class Watchdog:
    seconds: float = number(300.0, 0.01, 1e6)
    """Real time for which nothing may move before the run is given up."""


@dataclass(frozen=True)
class Config:
    source: Source
    preprocess: Parallel
    infer: Infer
    postprocess: Postprocess
    draw: Parallel
    sink: Sink
    watchdog: Watchdog


_TABLES = get_type_hints(Config)
_PATHS = (("source", "path"), ("infer", "model"), ("postprocess", "names"), ("sink", "path"))


def parse_config(tables: object, where: str = "the pipeline", folder: Path = Path()) -> Config:
    """From a dict of dicts. Paths are relative to `folder`."""
    given = settings_file.require_known(tables, _TABLES, where)
    parts: dict[str, Any] = {
        name: settings_file.parse(kind, given.get(name, {}), f"[{name}] of {where}") for name, kind in _TABLES.items()
    }
    for name, key in _PATHS:
        if path := getattr(parts[name], key):
            if any(character < " " for character in path):
                raise settings_file.SettingsError(
                    f"In [{name}] of {where}, {key} is {path!r}. Put a path with backslashes in 'single quotes'."
                )
            parts[name] = replace(parts[name], **{key: str(folder / os.path.expanduser(path.replace("\\", "/")))})
    return Config(**parts)


def read_config(path: str | Path) -> Config:
    return parse_config(settings_file.read(path), str(path), Path(path).expanduser().parent)
