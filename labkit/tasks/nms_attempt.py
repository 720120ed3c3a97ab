"""Measures an answer to the NMS lab: the function in every mode, then the operator round it, then the model."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from labkit import graph as graphs
from labkit.compiler.values import Compiled
from labkit.graph.custom import node_attributes
from labkit.plugins.yolov3 import unsuitable
from labkit.runtime import devices
from labkit.runtime.launch import Launch
from labkit.runtime.operator import Operator
from labkit.tasks.common.answer import function
from labkit.tasks.common.attempt import blaming, stage
from labkit.tasks.common.running import CaseRuns, Timing, Trial, run_cases
from labkit.tasks.common.task import AnswerError, CaseResult, Findings, Reading
from labkit.tasks.common.workbench import Model
from labkit.tasks.mlu.advice import busiest, scalar_work
from labkit.tasks.mlu.attempt import MluAttempt
from labkit.tasks.nms import SOUND_SHARE, STAGE_MEASURES
from labkit.tasks.nms_cases import STAGES, FunctionTrial
from labkit.tasks.yolo_workbench import CORES, YoloWorkbench

SHORT_VECTOR_BYTES = 1024
"""Below this, starting a vector operation takes longer than doing it."""


class NmsAttempt(MluAttempt):
    def readers(self) -> dict[str, Callable[[], Reading]]:
        stages = {f"{name}_right": functools.partial(self._right_up_to, name) for name in STAGE_MEASURES}
        own = {"operator_right": lambda: Reading(self.timing() is not None), "quantisation_sound": self._sound}
        return {**super().readers(), **stages, **own}

    def _sound(self) -> Reading:
        share = self.read("quantised_accuracy")
        return Reading(share.value >= SOUND_SHARE, share.advice)

    def tested(self) -> tuple[Trial, Compiled]:
        first_step = "Begin with nms_detection, on one core and in NRAM. Make it right first, then fast."
        nms_detection = function(self.answer, self.task.kernel, self.task.kernel_decorator, first_step)
        if problem := unsuitable(nms_detection):
            raise AnswerError("compile", "nms_detection cannot be called.", problem)
        return FunctionTrial(), nms_detection

    def _right_up_to(self, name: str) -> Reading:
        trial, nms_detection = self.tested()
        stages = STAGES[: STAGES.index(name) + 1]
        cases = [case for case in trial.cases(self.conditions.seed) if case.attrs["stage"] in stages]
        with devices.device(self.conditions.device, self.conditions.step_limit):
            _require_all(run_cases(trial, nms_detection, cases, self.conditions).results, "kernel", "test cases")
        return Reading(True)

    @stage
    def scene_runs(self) -> CaseRuns:
        launcher = self.launcher()
        with devices.device(graphs.SessionOptions(core_num=CORES).share()[0]):
            return run_cases(self.task, launcher, self.task.cases(self.conditions.seed), self.conditions)

    @stage
    def timing(self) -> Timing:
        """The mean over the scenes. An operator that finds the wrong boxes has no time."""
        runs = self.scene_runs()
        _require_all(runs.results, "operator", "runs of the whole operator")
        cycles, seconds, share = (
            fmean(getattr(timing, name) for timing in runs.timings) for name in ("cycles", "seconds", "roofline_share")
        )
        return Timing(round(cycles), seconds, share, runs.shown)

    def speed_advice(self) -> str:
        return _speed_advice(max(self.timing().launches, key=_cycles_of_the_answer))

    def latency_advice(self) -> str:
        own = self.timing().seconds * 1e3
        if own > 0.2 * self.edited_ms():
            return self.speed_advice()
        return (
            f"The stock layers take {self.edited_ms() - own:.1f} ms of that. Check core_num, precision and "
            "optype_black_list in SESSION, and quantization_type and int_op_list in QUANTISATION."
        )

    def check_edit(self, edited: Model, operator: Operator) -> None:
        """A wrong anchor would only show as a poor mAP, and a higher threshold would be a way to do less."""
        assert isinstance(self.bench, YoloWorkbench)
        node = next(node for node in edited.graph.node if node.op == operator.name)
        if list(node.input) != self.bench.roles["heads"]:
            raise graphs.EditError(f'The inputs of node {node.name!r} must be ["${{heads}}"], coarsest head first.')
        given = {**operator.attrs, **node_attributes(node, operator)}
        for name, wanted in self.bench.edition.layout.attributes().items():
            if not _same_attribute(given[name], wanted):
                raise graphs.EditError(
                    f"Node {node.name!r} has {name} = {str(given[name])[:200]}, but this model is marked with {wanted}."
                )

    @stage
    def edited_ms(self) -> float:
        edited, session, timing = self.edited(), self.session(), self.timing()
        self.conditions.progress("Pricing the graph")
        with blaming("session", "The edited model cannot be placed on the device."):
            return edited.latency(session, timing.seconds).milliseconds

    def findings(self) -> Findings:
        return replace(super().findings(), launches=self.done["scene_runs"].shown if "scene_runs" in self.done else ())


def _require_all(results: Sequence[CaseResult], kind: str, what: str) -> None:
    failing = [case for case in results if case.fault or not all(each.value for each in case.readings.values())]
    if failing:
        first = failing[0]
        count = f"{len(results) - len(failing)} of {len(results)} {what} pass. The first to fail is {first.title}."
        if first.fault:
            raise AnswerError(first.fault.kind, f"{count}\n{first.fault.headline}", first.fault.detail)
        raise AnswerError(kind, count, "\n".join(each.advice for each in first.readings.values() if not each.value))


def _same_attribute(given: Any, wanted: Any) -> bool:
    """A graph holds its floats in 32 bits."""
    numbers = np.asarray(given)
    return numbers.dtype.kind in "if" and numbers.shape == np.shape(wanted) and np.allclose(numbers, wanted, 1e-6, 0)


def _cycles_of_the_answer(launch: Launch) -> float:
    return -math.inf if launch.kernel == "yolov3_decode" else launch.cycles


def _speed_advice(launch: Launch) -> str:
    if scalar := scalar_work(launch):
        return scalar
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
