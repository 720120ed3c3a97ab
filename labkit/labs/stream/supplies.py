"""What the pipeline lab supplies: an offline model, a generated video, and a rehearsal in simulated time."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from labkit import graph
from labkit.labs import stream
from labkit.loading import load
from labkit.models.yolo import architectures, scenes
from labkit.labs.stream import media, timing
from labkit.labs.stream.batch_times import batch_seconds
from labkit.marking.answer import part
from labkit.models.yolo.workbench import YoloWorkbench

REHEARSED_FRAMES, REHEARSED_PIXELS = 480, 1280 * 720


def save_model(
    path: str | Path, answer: str | Path | None = None, edition: str = "builtin", model: str | None = None
) -> Path:
    """YOLO in int8, with its class names beside it. Its NMS is that of an nms-mlu answer, or else TensorFlow's."""
    path, bench = Path(path), YoloWorkbench(edition, model)
    if path.suffix != ".offline":
        raise stream.StreamError(f"The model's name must end in .offline, and {path} does not.")
    if answer is None:
        saved = bench.reference
    else:
        module = load(answer)
        edit, operator = (part(module, name, "Finish the lab nms-mlu first.") for name in ("GRAPH_EDIT", "OPERATOR"))
        saved = bench.reference.edited(edit, operator)
    graph.Session(saved.graph, saved.operators).save(path)
    path.with_suffix(".names").write_text("\n".join(bench.edition.class_names) + "\n", encoding="utf-8")
    return path


def save_video(path: str | Path, frames: int = 24) -> Path:
    """A generated video: a camera that slides along a row of the built-in edition's scenes."""
    step, side = 16, architectures.SIDE
    row = np.hstack([scenes.generate("validation", index)[0] for index in range(2 + frames * step // side)])
    with media.VideoWriter(Path(path), media.DEFAULT_FPS) as writer:
        for number in range(frames):
            writer.write(row[:, number * step : number * step + side])
    return Path(path)


def rehearse(tables: object, where: str = "the pipeline") -> stream.Schedule:
    """These settings on a 1280 x 720 video with YOLOv3-tiny in int8, from shapes alone. No file is opened."""
    config = stream.parse_config(tables, where)
    options = timing.session_options(graph.SessionOptions(core_version="MLU270"), config.infer)
    stations = timing.stations(config, [REHEARSED_PIXELS], [batch_seconds(config.infer.batch, options)])
    return stream.simulate(stations, config.source.frames or REHEARSED_FRAMES, config.source.camera_fps)
