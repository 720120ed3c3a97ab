"""The parts of measuring an answer that belong to the MLU: its operator, its session and its latency."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from labkit import graph as graphs
from labkit.hosting.operator import Operator, OperatorError
from labkit.mlu import device
from labkit.tasks.common.answer import part
from labkit.tasks.common.attempt import OperatorAttempt, blaming, stage
from labkit.tasks.mlu.advice import speed_advice
from labkit.tasks.mlu.task import MluTask


class MluAttempt(OperatorAttempt):
    task: MluTask

    def speed_advice(self) -> str:
        return speed_advice(self.timing().launches, self.timing().roofline_share)

    @stage
    def operator(self) -> Operator:
        declaration = part(self.answer, "OPERATOR", "Declare the operator, so that TensorFlow can call your kernel.")
        launcher = self.launcher()
        with blaming("operator", "OPERATOR is not right yet."):
            Operator.declare(declaration)
            if declaration["launch"].__name__ != launcher.__name__:
                raise OperatorError(f'"launch" must be {self.task.launcher}, the launcher that the test cases use.')
            # A launcher may be improved after OPERATOR was written. The model runs the one that was tested and timed.
            operator = Operator.declare({**declaration, "launch": launcher})
            _check_interface(self.task, operator)
            self.check_shapes(operator)
        return operator

    def check_shapes(self, operator: Operator) -> None:
        for case in self.task.cases(0):
            if not case.hidden:
                inputs = case.make_inputs()
                declared_shapes = operator.output_shapes([array.shape for array in inputs], dict(case.attrs))
                shapes = [np.shape(array) for array in self.task.expected(case, inputs)]
                if list(declared_shapes) != shapes:
                    raise OperatorError(
                        f'For {case.description}, "shape" gives {", ".join(map(str, declared_shapes))}, but the result '
                        f"is {', '.join(map(str, shapes))}."
                    )

    @stage
    def session(self) -> Mapping[str, Any]:
        settings = part(self.answer, "SESSION", "Choose the session's options: the device, its cores, the precision.")
        with blaming("session", "SESSION is not right yet."):
            options = graphs.SessionOptions.parse(settings)
            if options.core_version and options.core_version.lower() != self.conditions.device:
                raise graphs.SessionError(
                    f"core_version is {options.core_version}, but this lab is marked on the "
                    f"{self.conditions.device.upper()}."
                )
            most = self.task.most_cores
            if most and (options.core_num or options.card().cores) > most:
                raise graphs.SessionError(f'This lab is marked on {most} cores, so set "core_num" to {most}.')
        return {**settings, "save_offline_model": False}

    @stage
    def edited_ms(self) -> float:
        edited, session, timing = self.edited(), self.session(), self.timing()
        self.conditions.progress("Pricing the graph")
        with blaming("session", "The edited model cannot be placed on the device."):
            latency = edited.latency(session, timing.seconds).milliseconds
            if graphs.SessionOptions.parse(session).share()[1] < device.current().cores:
                # The cases were timed on the whole card, and the kernel may be slower on a part of it.
                latency = max(latency, edited.latency(session).milliseconds)
        return latency


def _check_interface(task: MluTask, operator: Operator) -> None:
    for key, declared, wanted in (
        ("name", [operator.name], [task.operator]),
        ("inputs", [dtype.name for dtype in operator.inputs.values()], list(task.input_types)),
        ("outputs", [dtype.name for dtype in operator.outputs.values()], list(task.output_types)),
        ("attrs", sorted(operator.attrs), sorted(task.attributes)),
    ):
        if declared != wanted:
            raise OperatorError(
                f'"{key}" has {", ".join(declared) or "nothing"}, but this lab needs {", ".join(wanted) or "none"}.'
            )
