"""The parts of measuring an answer that belong to the MLU: its session and its latency."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from labkit import graph as graphs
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
