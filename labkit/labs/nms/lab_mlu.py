"""The YOLOv3 lab: write nms_detection, the non-maximum suppression inside the operator Yolov3DetectionOutput."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit import graph as graphs
from labkit.graph.custom import node_attributes
from labkit.labs import Lab, Measure, Reading
from labkit.labs.nms.contract import STAGES, CourseCalls, Function
from labkit.labs.nms.operator import HEADER, ROW
from labkit.labs.nms.problem import PUBLISHED, Problem
from labkit.labs.nms.scenes_mlu import NmsWorkbench, WholeOperator
from labkit.marking.attempt import Attempt, Step
from labkit.marking.kernel_files import KernelFile
from labkit.marking.model_steps import Declare, Edit, Price, Quantise
from labkit.models.yolo.detection import TEXTBOOK_LAYOUT
from labkit.models.yolo.graphs import OPERATOR_INPUTS
from labkit.models.yolo.workbench import CORES, YoloWorkbench
from labkit.runtime.operator import Operator

OP = "Yolov3DetectionOutput"
SOUND_SHARE = 0.981


class SoundQuantisation(Step):
    measures = (
        Measure(
            "quantisation_sound",
            "yes or no",
            f"the quantisation keeps the {SOUND_SHARE:.1%} of the reference's mAP that the top tier needs",
            f"the quantisation keeps under {SOUND_SHARE:.1%} of the reference's mAP",
        ),
    )

    def measure(self, attempt: Attempt, name: str) -> Reading:
        share = attempt.read("quantised_accuracy")
        return Reading(share.value >= SOUND_SHARE, share.advice)


class EditHeads(Edit):
    def check_nodes(self, attempt: Attempt, nodes: Sequence[Any], operator: Operator) -> None:
        """A wrong anchor would only show as a poor mAP, and a higher threshold would be a way to do less."""
        assert isinstance(attempt.bench, YoloWorkbench)
        node = nodes[0]
        if list(node.input) != attempt.bench.roles["heads"]:
            raise graphs.EditError(f'The inputs of node {node.name!r} must be ["${{heads}}"], coarsest head first.')
        given = {**operator.attrs, **node_attributes(node, operator)}
        for name, wanted in attempt.bench.edition.layout.attributes().items():
            if not _same_attribute(given[name], wanted):
                raise graphs.EditError(
                    f"Node {node.name!r} has {name} = {str(given[name])[:200]}, but this model is marked with {wanted}."
                )


def _same_attribute(given: Any, wanted: Any) -> bool:
    """A graph holds its floats in 32 bits."""
    numbers = np.asarray(given)
    return numbers.dtype.kind in "if" and numbers.shape == np.shape(wanted) and np.allclose(numbers, wanted, 1e-6, 0)


class PriceYolo(Price):
    def advice(self, attempt: Attempt) -> str:
        own = self.kernel.timing(attempt).seconds * 1e3
        if own > 0.2 * self.edited_ms(attempt):
            return self.kernel.speed_advice(self.kernel.timing(attempt))
        return (
            f"The stock layers take {self.edited_ms(attempt) - own:.1f} ms of that. Check core_num, precision and "
            "optype_black_list in SESSION, and quantization_type and int_op_list in QUANTISATION."
        )


def launcher_for(problem: Problem, parameters: Sequence[str]) -> str:
    """The launcher and the declaration that go round a kernel file."""
    inputs, attributes = [f"input{number}" for number in range(OPERATOR_INPUTS)], TEXTBOOK_LAYOUT.attributes()
    passed = ", ".join([*inputs, "output", *attributes])
    declared = {"name": OP, "inputs": dict.fromkeys(inputs, "float32"), "outputs": {"output": "float32"}}
    return (
        f"@bang.host\ndef {WholeOperator.launcher}({passed}):\n"
        f"    bang.yolov3_detection_output({WholeOperator.subject}, {passed}, course_calls=True, "
        f"box_form={problem.form!r})\n"
        f"@bang.host\ndef shape({', '.join(inputs)}, batchNum, maxBoxNum):\n"
        f"    return batchNum, {HEADER} + {ROW} * maxBoxNum\n"
        f"OPERATOR = dict({', '.join(f'{key}={value!r}' for key, value in declared.items())}, "
        f"attrs={attributes!r}, shape=shape, launch={WholeOperator.launcher})"
    )


def lab(problem: Problem) -> Lab:
    kernel = WholeOperator(problem)
    operator = Declare(kernel, OP, ["float32"] * OPERATOR_INPUTS, ["float32"], list(TEXTBOOK_LAYOUT.attributes()))
    return Lab(
        "YOLOv3's suppression, from one tile to four cores that must agree",
        [Function(problem), CourseCalls(problem)],
        device="mlu270",
        needs=["sbc-mlu"],
        hours=8,
        week=3,
        weight=1.1,
        bench=NmsWorkbench,
        problem=problem,
        variants=lambda random: lab(Problem.drawn(random)),
        model=[
            kernel,
            operator,
            Quantise("mAP"),
            SoundQuantisation(),
            PriceYolo(kernel, CORES),
            EditHeads(operator, "mAP"),
        ],
        kernel_file=KernelFile(
            kernel.subject,
            "nms_detection",
            "From 70 points on, the operator runs inside YOLOv3, which needs a launcher of your own, OPERATOR, "
            "QUANTISATION, GRAPH_EDIT and SESSION.",
            functools.partial(launcher_for, problem),
        ),
        steps={
            **{stage: (f"{stage}_right",) for stage in STAGES},
            "kernel": ("boxes_right", "inputs_unchanged"),
            "operator": ("operator_declared", "operator_right"),
            "quantisation": ("quantisation_sound",),
            "graph": ("in_graph", "relative_accuracy", "latency_ms"),
        },
    )


LAB = lab(PUBLISHED)
