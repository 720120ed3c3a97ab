"""A video goes in and an annotated one comes out."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from labkit import LabkitError, graph
from labkit.cli import app
from labkit.labs import stream
from labkit.labs.stream import media, timing
from labkit.labs.stream.supplies import save_model, save_video
from labkit.models import yolo
from labkit.paths import course_files

CONFIG = """version = 1
[source]
path = "in.avi"
[preprocess]
workers = 3
[infer]
model = "yolo.offline"
batch = 4
data_parallelism = 2
[draw]
workers = 2
[sink]
path = "out.mp4"
"""


@pytest.fixture(scope="module")
def supplies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("视频 supplies")
    save_model(folder / "yolo.offline")
    save_video(folder / "in.avi", 7)
    return folder


def frames_of(path):
    return list(media.open_frames(path)[0])


def run(supplies, source, sink, **infer):
    tables = {"source": {"path": str(source)}, "infer": {"model": "yolo.offline", **infer}, "sink": {"path": str(sink)}}
    frames = []
    return stream.run(stream.parse_config(tables, folder=supplies), frames.append), frames


@pytest.mark.slow
def test_a_new_process_annotates_every_frame_in_order(supplies):
    (supplies / "p.toml").write_text(CONFIG, "utf-8-sig", newline="\r\n")
    command = [sys.executable, "-m", "labkit", "stream", "run", supplies / "p.toml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "7 frames at" in done.stdout, done.stderr
    before, after = (np.array(frames_of(supplies / name), np.int16) for name in ("in.avi", "out.mp4"))
    assert [np.abs(before - frame).mean(axis=(1, 2, 3)).argmin() for frame in after] == list(range(7))
    assert ((np.abs(after - before).max(axis=3) > 80).mean(axis=(1, 2)) > 0.02).all()


def test_a_video_in_place_of_the_settings_leads_to_settings_that_work(tmp_path):
    assert "--help` shows one" in str(CliRunner().invoke(app, ["stream", "run", "in.mp4"]).exception)
    shown = CliRunner().invoke(app, ["stream", "run", "--help"]).output.splitlines()
    (tmp_path / "p.toml").write_text("\n".join(line for line in shown if " = " in line))
    assert stream.read_config(tmp_path / "p.toml").infer.model == str(tmp_path / "yolo.offline")


def test_a_folder_is_read_in_natural_order_and_its_objects_are_found(supplies, tmp_path):
    samples = yolo.edition().samples[:2]
    Image.fromarray(samples[0].image).save(tmp_path / "f2.png")
    Image.fromarray(samples[1].image).resize((833, 833)).save(tmp_path / "F10.PNG")
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "._f2.png").touch()
    schedule, frames = run(supplies, tmp_path, tmp_path / "out.avi")
    assert schedule.frames == len(frames_of(tmp_path / "out.avi")) == 2
    for frame, sample, scale in zip(frames, samples, (1, 833 / 416), strict=True):
        assert yolo.detection.overlaps(sample.boxes.T * scale, frame.found.boxes[0]).max() > 0.6
        assert frame.found.class_names == list(yolo.scenes.CLASS_NAMES)


def test_one_frame_costs_what_the_graph_layer_says(supplies):
    session = graph.load_offline_model(supplies / "yolo.offline")
    whole = session.price({"images": (1, 416, 416, 3)}).seconds
    assert timing.stock_seconds(session.graph, (416, 416, 3), 1, session.options) == pytest.approx(whole)


@pytest.mark.slow
def test_a_students_nms_runs_inside_and_finds_the_same(supplies, tmp_path):
    own = save_model(tmp_path / "own.offline", course_files("solutions") / "ladder/nms-mlu/100.py")
    _, theirs = run(supplies, "in.avi", tmp_path / "a.mp4")
    schedule, ours = run(supplies, "in.avi", tmp_path / "b.mp4", model=str(own), batch=2, data_parallelism=2)
    for mine, stock in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.sort(mine.found.boxes, 0), np.sort(stock.found.boxes, 0), atol=0.1)
    assert len(set(schedule.stations[2].seconds)) > 1  # The kernel's time depends on the frame.


def test_a_bad_frame_is_named_and_the_old_output_is_kept(supplies, tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), np.zeros((8, 8, 3), np.uint8))
    (tmp_path / "1.png").write_text("not a picture")
    (tmp_path / "out.mp4").write_text("old")
    with pytest.raises(stream.StreamError, match=r"source, at frame 1\. .*1\.png"):
        run(supplies, tmp_path, tmp_path / "out.mp4")
    assert len(list(tmp_path.iterdir())) == 3 and (tmp_path / "out.mp4").read_text() == "old"


def test_a_damaged_video_does_not_pass_for_a_short_one(supplies, tmp_path):
    whole = (supplies / "in.avi").read_bytes()
    start = whole.index(b"\xff\xd8\xff", len(whole) // 2)
    stop = whole.index(b"\xff\xd9", start)
    for content, words in (
        (whole[:start], "says that it has 7 frames"),
        (whole[:start] + bytes(stop - start) + whole[stop:], "damaged"),
        (b"<html>", "cannot be read as a video"),
    ):
        (tmp_path / "bad.avi").write_bytes(content)
        with pytest.raises(stream.StreamError, match=words):
            frames_of(tmp_path / "bad.avi")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("out.mp4", "in.avi", "write over the source"),
        ("out.mp4", "out.gif", "ends in .mp4 or .avi"),
        ("in.avi", "gone.avi", "no video or folder"),
        ("in.avi", "clips\\new.avi", "single quotes"),
        ("yolo.offline", "in.avi", "not an offline model"),
        ('model = "yolo.offline"', "", "needs .infer. model"),
        ("workers = 3", "worker = 3", "Did you mean workers"),
        ("batch = 4", "batch = 0", "from 1 to 64"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(supplies, old, new, words):
    (supplies / "bad.toml").write_text(CONFIG.replace(old, new))
    with pytest.raises(LabkitError, match=words):
        stream.run(stream.read_config(supplies / "bad.toml"))
