"""Marks an answer against a rubric, without running any of the student's Python."""

from labkit.marking.marker import check, mark
from labkit.marking.report import Figure, Report, StepReport, Tier
from labkit.tasks import PUBLIC_SEED, assignments

__all__ = ["PUBLIC_SEED", "Figure", "Report", "StepReport", "Tier", "assignments", "check", "mark"]
