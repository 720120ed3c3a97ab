"""Every ladder answer, and every kernel that was timed on a real H100, has pictures that stay inside their frames."""

import os
import runpy
from pathlib import Path

import pytest

import labkit
from labkit import labs, views
from labkit.marking.measures import Conditions
from labkit.paths import course_files
from labkit.runtime import devices
from labkit.views.frame import style

LADDER = course_files("solutions") / "ladder"
ALWAYS_RUN = ("sbc-mlu/100.py", "nms-mlu/100.py", "bmm-mlu/100.py")
ANSWERS = sorted(
    path.relative_to(LADDER).as_posix() for machine in ("mlu", "simt") for path in LADDER.glob(f"*-{machine}/[0-9]*.py")
)
H100_CASES = Path(os.environ.get("LABKIT_GPU_RECORDINGS", "no folder")) / "kernels.py"


def strays(picture):
    """Text that leaves the picture, in any frame."""
    for _, drawings in picture.frames():
        for shape in {shape for drawing in drawings for shape in drawing}:
            if shape.kind == "text" and not shape.turned:
                texts = [shape.text] if isinstance(shape.text, str) else shape.text.texts
                width = max(style.measure(text, shape.size, mono=shape.mono, bold=shape.bold) for text in texts)
                left = shape.at[0] - width * {"start": 0, "middle": 0.5, "end": 1}[shape.anchor]
                if not (-4 <= left <= style.WIDTH + 4 - width and 0 <= shape.at[1] <= picture.height):
                    yield picture.tab, shape.text


def check(launches, folder):
    view = views.show(launches)
    assert len(view.html) < 2_000_000 and len(views.advice(launches)) <= 3
    assert [stray for picture in view.pictures for stray in strays(picture)] == []
    assert views.perfetto(launches, folder / "trace.json").stat().st_size > 0


@pytest.mark.parametrize(
    "name", [each if each in ALWAYS_RUN else pytest.param(each, marks=pytest.mark.slow) for each in ANSWERS]
)
def test_a_ladder_answer(name, tmp_path):
    task = labs.find(name.partition("/")[0])
    conditions = Conditions("builtin", task.device, devices.step_limit(), labs.PUBLIC_SEED, lambda step: None)
    attempt = task.attempt(labkit.load(LADDER / name), conditions)
    attempt.read("kernel_cycles")
    check(attempt.findings().launches, tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not H100_CASES.exists(), reason="point LABKIT_GPU_RECORDINGS at the folder of the H100's cases")
def test_the_cases_of_the_real_card(tmp_path):
    swapped = tmp_path / "kernels.py"
    swapped.write_text(H100_CASES.read_text().replace("from numba import cuda", "from labkit import cuda"))
    cases = runpy.run_path(str(swapped))["CASES"]
    assert len(cases) >= 18
    for build in cases.values():
        kernel, grid, block, arguments = build()
        with labkit.device("h100"):
            check(kernel[grid, block](*arguments), tmp_path)
