"""The whole operator Yolov3DetectionOutput, tried and timed on the heads of generated scenes."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from labkit import graph as graphs
from labkit.labs import Case, KernelExercise, Measure, Reading
from labkit.labs.nms.boxes import scene_heads
from labkit.labs.nms.operator import only_course_calls
from labkit.labs.nms.problem import PUBLISHED, Problem
from labkit.marking.attempt import Attempt
from labkit.marking.exercise import Arrays
from labkit.marking.measures import AnswerError, Findings
from labkit.marking.trials import CaseRuns, Timing, require_no_fault, run_cases
from labkit.models.darknet import Head
from labkit.models.yolo import detection
from labkit.models.yolo.architectures import TINY_ANCHORS
from labkit.models.yolo.detection import TEXTBOOK_LAYOUT, Layout
from labkit.models.yolo.graphs import OPERATOR_INPUTS
from labkit.models.yolo.workbench import CORES, YoloWorkbench
from labkit.runtime import devices
from labkit.runtime.launch import Launch
from labkit.runtime.operator import Operator, OperatorRun

TIMED_SCENES = (0, 1, 2, 4)
TOLERANCE = 1e-5
"""For scores and coordinates, which two ways of computing an exponential round differently."""
HALF_TOLERANCE, HALF_DISAGREEMENT = 1e-3, 0.03
"""In half, also the share of the boxes that may differ: two scores can become equal, or one cross the threshold."""
OTHER_LAYOUT = Layout(224, 320, (Head("", 7, 10, TINY_ANCHORS[4:], 12), Head("", 14, 20, TINY_ANCHORS[2:4], 12)))
"""Unlike YOLOv3's in every attribute, so that a launcher must pass them all on."""
WIDE_LAYOUT = Layout(
    384, 448, tuple(replace(head, rows=12 << n, columns=14 << n) for n, head in enumerate(TEXTBOOK_LAYOUT.heads))
)
"""Nearly as many boxes as YOLOv3's, in another shape."""

SHORT_VECTOR_BYTES = 1024
"""Below this, starting a vector operation takes longer than doing it."""


class NmsWorkbench(YoloWorkbench):
    def time_operator(self, operator: Operator | Mapping[str, Any], scene: int = TIMED_SCENES[0]) -> OperatorRun:
        """Run an operator, or its ``OPERATOR`` dictionary, on YOLOv3's heads for one of the fixed scenes."""
        declared = operator if isinstance(operator, Operator) else Operator.declare(operator)
        with devices.device(graphs.SessionOptions(core_num=CORES).share()[0]):
            return declared.run(scene_heads(scene), TEXTBOOK_LAYOUT.attributes())

    def operator_seconds(self, operator: Operator, options: graphs.SessionOptions) -> float:
        with devices.device(options.card()):
            return fmean(self.time_operator(operator, scene).seconds for scene in TIMED_SCENES)


class WholeOperator(KernelExercise):
    subject, decorator, launcher = "nms_detection", "bang.func", "launch_yolo"
    timed_work = "an image"
    case_measures = ()
    further_measures = (
        Measure("operator_right", "yes or no", "the operator finds the right boxes in YOLO's heads"),
        Measure("operator_builds", "yes or no", "the operator finds the right boxes, at least with the course's calls"),
        Measure(
            "operator_in_full",
            "yes or no",
            "the function gets all the boxes, in float",
            "the launcher has course_calls=True, so labkit packs the boxes and rounds them to half",
        ),
    )

    def __init__(self, problem: Problem = PUBLISHED) -> None:
        self.problem = problem

    def measure(self, attempt: Attempt, name: str) -> Reading:
        try:
            return super().measure(attempt, name)
        except AnswerError:
            if name != "operator_builds":
                raise
        cases = [case for case in self.cases(attempt.conditions.seed) if not case.hidden]
        token = only_course_calls.set(True)
        try:
            require_no_fault(self.subject, run_cases(self, self.taken(attempt), cases, attempt.conditions).results)
        finally:
            only_course_calls.reset(token)
        return Reading(True)

    def report(self, attempt: Attempt, so_far: Findings) -> Findings:
        so_far = super().report(attempt, so_far)
        note = "The operator called nms_detection as the textbook's course does: in half, on one core, from NRAM."
        return replace(so_far, notes=(*so_far.notes, note)) if _in_half(so_far.launches) else so_far

    def cases(self, seed: int | str) -> list[Case]:
        def case(description: str, scenes: Sequence[int], layout: Layout, hidden: bool) -> Case:
            make_inputs = functools.partial(_heads, scenes, layout, seed if hidden else None)
            return Case(description, make_inputs, hidden, layout != OTHER_LAYOUT, layout.attributes(len(scenes)))

        first, *others, last = TIMED_SCENES
        return [
            case("one image of YOLOv3", [first], TEXTBOOK_LAYOUT, hidden=False),
            case("a batch of 2, from a network with two heads and 12 classes", [5, 6], OTHER_LAYOUT, hidden=False),
            *(case("one image of YOLOv3", [index], TEXTBOOK_LAYOUT, hidden=True) for index in others),
            case("one image of 384 x 448", [last], WIDE_LAYOUT, hidden=True),
        ]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        layout = next(each for each in (TEXTBOOK_LAYOUT, WIDE_LAYOUT, OTHER_LAYOUT) if each.width == case.attrs["netw"])
        return [detection.detection_output(inputs, layout)]

    def run(self, taken: Any, case: Case, inputs: Arrays, expected: Arrays) -> OperatorRun:
        with devices.device(graphs.SessionOptions(core_num=CORES).share()[0]):
            return super().run(taken, case, inputs, expected)

    def mistake(self, case: Case, inputs: Arrays, expected: Arrays, run: OperatorRun) -> str:
        agree = _close_detections if _in_half(run.launches) else same_detections
        return "" if all(map(agree, run.outputs[0], expected[0])) else self.diagnose(case, inputs, run.outputs)

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        form = f', with box_form="{self.problem.form}"' * (self.problem != PUBLISHED)
        return (
            f"Check that {self.launcher} hands on its inputs and every attribute in order and unchanged{form}. If so, "
            "look for what differs from the test cases: here there are 10,647 boxes, coordinates run from 0 to 1, and "
            "buffer and sram still hold what the class before left in them."
        )

    def read(self, measure: str, taken: Any, runs: CaseRuns) -> Reading:
        if measure != "operator_in_full":
            return Reading(True)
        in_full = not any(_in_half(timing.launches) for timing in runs.timings)
        return Reading(in_full, "Give split_mode, src and buffer_size in its place.")

    def overall(self, runs: CaseRuns) -> Timing:
        """The mean over the hidden scenes. A table could know the visible one, which comes first."""
        cycles, seconds, share = (
            fmean(getattr(timing, name) for timing in runs.timings[1:])
            for name in ("cycles", "seconds", "roofline_share")
        )
        return Timing(round(cycles), seconds, share, runs.shown)

    def speed_advice(self, timing: Timing) -> str:
        return _speed_advice(max(timing.launches, key=_cycles_of_the_answer))


def same_detections(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Whether one image's output has the expected rows, in any order."""
    got, wanted = (rows[np.lexsort((rows[:, 2], rows[:, 1]))] for rows in map(detection.rows_of, (actual, expected)))
    return bool(actual[0] == expected[0]) and np.allclose(got, wanted, rtol=0, atol=TOLERANCE)


def _in_half(launches: Sequence[Launch]) -> bool:
    return any(each.kernel == "yolov3_suppress_as_the_course" for each in launches)


def _close_detections(actual: np.ndarray, expected: np.ndarray) -> bool:
    got, wanted = map(detection.rows_of, (actual, expected))
    close = (np.abs(got[:, None] - wanted) <= HALF_TOLERANCE).all(axis=2)
    unmatched = int(np.sum(~close.any(axis=0))), int(np.sum(~close.any(axis=1))), abs(len(got) - len(wanted))
    return max(unmatched) <= math.ceil(HALF_DISAGREEMENT * len(wanted))


def _heads(scenes: Sequence[int], layout: Layout, seed: int | str | None) -> list[np.ndarray]:
    heads = [np.concatenate(batch) for batch in zip(*(scene_heads(n, layout, seed) for n in scenes), strict=True)]
    return (heads + heads[-1:] * OPERATOR_INPUTS)[:OPERATOR_INPUTS]


def _cycles_of_the_answer(launch: Launch) -> float:
    return -math.inf if launch.kernel == "yolov3_decode" else launch.cycles


def _speed_advice(launch: Launch) -> str:
    from labkit.views.findings import busiest, quoting, scalar_work  # The views are slow to import.

    if (scalar := max(scalar_work(launch), key=lambda finding: finding.weight)).weight > 0.8:
        return "\n".join(quoting(launch, [scalar]))
    lines = [line for line in launch.lines if line.location.source != "yolov3_kernels.py"] or list(launch.lines)
    events = launch.trace.events
    vector_work = np.bincount(events["core"][events["unit"] == launch.trace.units.index("compute")], minlength=CORES)
    length = launch.counters["vector_bytes"] / max(launch.counters["vector_instructions"], 1)
    if length < SHORT_VECTOR_BYTES and launch.counters["vector_instructions"] > 100_000:
        return (
            f"A vector operation covers only {length:,.0f} bytes on average, and each costs cycles to start. Raise "
            f"buffer_size, and make the segments as long as it allows. {busiest(lines)}"
        )
    if np.count_nonzero(vector_work > vector_work.max() / 10) < CORES:
        return f"The suppression does not keep all {CORES} cores busy. {busiest(lines)}"
    return (
        f"Only about 1 score in 5,000 is above thresh_score, yet the cores put {launch.counters['vector_bytes']:,} "
        f"bytes through their vector units. Try each src too. {busiest(lines)}"
    )
