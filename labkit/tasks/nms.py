"""The YOLOv3 lab: write nms_detection, the non-maximum suppression inside the operator Yolov3DetectionOutput."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from statistics import fmean
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit import graph as graphs
from labkit.models.darknet import Head
from labkit.models.yolo import detection
from labkit.models.yolo.architectures import TINY_ANCHORS
from labkit.models.yolo.detection import TEXTBOOK_LAYOUT, Layout
from labkit.models.yolo.graphs import OPERATOR_INPUTS
from labkit.runtime import devices
from labkit.runtime.operator import Operator, OperatorRun
from labkit.tasks.common.cases import ERROR_MEASURES, Case
from labkit.tasks.common.task import Attempt, Conditions, Measure, Reading
from labkit.tasks.mlu.task import MluTask
from labkit.tasks.nms_boxes import scene_heads
from labkit.tasks.yolo_workbench import CORES, YoloWorkbench

if TYPE_CHECKING:
    from labkit.loading import Module

TIMED_SCENES = (0, 1, 2, 4)
SOUND_SHARE = 0.981
TOLERANCE = 1e-5
"""For scores and coordinates, which two ways of computing an exponential round differently."""
OTHER_LAYOUT = Layout(224, 320, (Head("", 7, 10, TINY_ANCHORS[4:], 12), Head("", 14, 20, TINY_ANCHORS[2:4], 12)))
"""Unlike YOLOv3's in every attribute, so that a launcher must pass them all on."""

STAGE_MEASURES = {
    "tile": "for up to 64 boxes, on one core with everything in NRAM",
    "segments": "for any number of boxes, on one core with everything in NRAM",
    "memories": "on one core, for every memory and save_method",
    "cores": "on four cores",
}


class NmsWorkbench(YoloWorkbench):
    def time_operator(self, operator: Operator | Mapping[str, Any], scene: int = TIMED_SCENES[0]) -> OperatorRun:
        """Run an operator, or its ``OPERATOR`` dictionary, on YOLOv3's heads for one of the fixed scenes."""
        declared = operator if isinstance(operator, Operator) else Operator.declare(operator)
        with devices.device(graphs.SessionOptions(core_num=CORES).share()[0]):
            return declared.run(scene_heads(scene), TEXTBOOK_LAYOUT.attributes())

    def operator_seconds(self, operator: Operator, options: graphs.SessionOptions) -> float:
        with devices.device(options.card()):
            return fmean(self.time_operator(operator, scene).seconds for scene in TIMED_SCENES)


class NmsMlu(MluTask):
    """These cases try the whole operator. Those of nms_detection alone are in `nms_cases`."""

    name = "nms-mlu"
    weight = 1.1
    kernel = "nms_detection"
    kernel_decorator = "bang.func"
    launcher = "launch_yolo"
    operator = "Yolov3DetectionOutput"
    input_types = ("float32",) * OPERATOR_INPUTS
    output_types = ("float32",)
    attributes = tuple(TEXTBOOK_LAYOUT.attributes())
    operator_nodes = 1
    most_cores = CORES
    metric = "mAP"
    timed_work = "an image"
    steps = MappingProxyType(
        {
            **{stage: (f"{stage}_right",) for stage in STAGE_MEASURES},
            "kernel": ("boxes_right", "inputs_unchanged"),
            "operator": ("operator_declared", "operator_right"),
            "quantisation": ("quantisation_sound",),
            "graph": ("in_graph", "relative_accuracy", "latency_ms"),
        }
    )

    def __init__(self) -> None:
        super().__init__()
        own = [
            Measure("boxes_right", "yes or no", "the right boxes are kept", "the output is wrong", per_case=True),
            Measure("operator_right", "yes or no", "the operator finds the right boxes in YOLO's heads"),
            Measure(
                "quantisation_sound",
                "yes or no",
                f"the quantisation keeps the {SOUND_SHARE:.1%} of the reference's mAP that the top tier needs",
                f"the quantisation keeps under {SOUND_SHARE:.1%} of the reference's mAP",
            ),
            *(
                Measure(f"{stage}_right", "yes or no", f"the function is right {how}")
                for stage, how in STAGE_MEASURES.items()
            ),
        ]
        unused = {*(measure.name for measure in ERROR_MEASURES), "identical_outputs"} - {"inputs_unchanged"}
        kept = [measure for measure in self.measures.values() if measure.name not in unused]
        self.measures = {measure.name: measure for measure in (*own, *kept)}

    def cases(self, seed: int | str) -> list[Case]:
        def case(description: str, scenes: Sequence[int], layout: Layout, hidden: bool) -> Case:
            make_inputs = functools.partial(_heads, scenes, layout, seed if hidden else None)
            return Case(description, make_inputs, hidden, layout == TEXTBOOK_LAYOUT, layout.attributes(len(scenes)))

        first, *others = TIMED_SCENES
        return [
            case("one image of YOLOv3", [first], TEXTBOOK_LAYOUT, hidden=False),
            case("a batch of 2, from a network with two heads and 12 classes", [5, 6], OTHER_LAYOUT, hidden=False),
            *(case("one image of YOLOv3", [index], TEXTBOOK_LAYOUT, hidden=True) for index in others),
        ]

    def expected(self, case: Case, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [detection.detection_output(inputs, TEXTBOOK_LAYOUT if case.timed else OTHER_LAYOUT)]

    def compare(
        self, case: Case, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], run: OperatorRun
    ) -> dict[str, Reading]:
        right = not run.changed_inputs and all(map(same_detections, run.outputs[0], expected[0]))
        return {"operator_right": Reading(right, "" if right else self.diagnose(case, inputs, run.outputs))}

    def diagnose(self, case: Case, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> str:
        return (
            f"Check that {self.launcher} hands on its inputs and every attribute in order and unchanged. If it does, "
            "look for what differs from the test cases: here there are 10,647 boxes, coordinates run from 0 to 1, and "
            "buffer and sram still hold what the class before left in them."
        )

    def open_workbench(self, edition: str) -> NmsWorkbench:
        return NmsWorkbench(edition)

    def open_model(self, edition: str, model: str) -> NmsWorkbench:
        return NmsWorkbench(edition, model)

    def attempt(self, answer: Module, conditions: Conditions) -> Attempt:
        from labkit.tasks.nms_attempt import NmsAttempt

        return NmsAttempt(self, answer, conditions)


def same_detections(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Whether one image's output has the expected rows, in any order."""
    got, wanted = (rows[np.lexsort((rows[:, 2], rows[:, 1]))] for rows in map(detection.rows_of, (actual, expected)))
    return bool(actual[0] == expected[0]) and np.allclose(got, wanted, rtol=0, atol=TOLERANCE)


def _heads(scenes: Sequence[int], layout: Layout, seed: int | str | None) -> list[np.ndarray]:
    heads = [np.concatenate(batch) for batch in zip(*(scene_heads(n, layout, seed) for n in scenes), strict=True)]
    return (heads + heads[-1:] * OPERATOR_INPUTS)[:OPERATOR_INPUTS]


TASKS = [NmsMlu()]
