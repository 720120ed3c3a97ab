"""Import paths of earlier releases. Programs may go on using them, but labkit's own code does not."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import abc, import_module, machinery
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

MOVED = {
    # The toolkit
    "labkit.bangc": "labkit.languages.bang_c",
    "labkit.bangc.notebooks": "labkit.compiler.c.notebooks",
    "labkit.devices": "labkit.runtime.devices",
    "labkit.hosting": "labkit.runtime",
    "labkit.launch": "labkit.runtime.launch",
    "labkit.mlu.dialect": "labkit.languages.bang",
    "labkit.mlu.record": "labkit.mlu.recording",
    "labkit.native": "labkit.runtime.native",
    "labkit.opencl.compiler": "labkit.languages.opencl_c",
    "labkit.simt.intrinsics": "labkit.languages.numba_cuda.intrinsics",
    "labkit.simt.language": "labkit.languages.numba_cuda.dialect",
    "labkit.simt.maths": "labkit.languages.numba_cuda.maths",
    "labkit.simt.promotion": "labkit.languages.numba_cuda.promotion",
    "labkit.simt.signatures": "labkit.languages.numba_cuda.signatures",
    # The views
    "labkit.views.frame.film": "labkit.views.frame.embed",
    "labkit.views.gpu.beats": "labkit.views.gpu.spans",
    "labkit.views.roofs": "labkit.views.roofline_chart",
    # The course
    "labkit.course.aliases": "labkit.course.reports.aliases",
    "labkit.course.archives": "labkit.course.intake.archives",
    "labkit.course.attempts": "labkit.course.grading.attempts",
    "labkit.course.class_page": "labkit.course.reports.class_page",
    "labkit.course.collect": "labkit.course.intake.collect",
    "labkit.course.decisions": "labkit.course.grading.decisions",
    "labkit.course.exchange": "labkit.course.intake.exchange",
    "labkit.course.execute": "labkit.course.grading.execute",
    "labkit.course.explain": "labkit.course.reports.explain",
    "labkit.course.export": "labkit.course.reports.export",
    "labkit.course.feedback": "labkit.course.reports.feedback",
    "labkit.course.grade": "labkit.course.grading.grade",
    "labkit.course.gradebook": "labkit.course.grading.gradebook",
    "labkit.course.handin": "labkit.course.intake.handin",
    "labkit.course.identify": "labkit.course.intake.identify",
    "labkit.course.marker_process": "labkit.child",
    "labkit.course.pages": "labkit.course.reports.pages",
    "labkit.course.results": "labkit.course.grading.results",
    "labkit.course.roster": "labkit.course.intake.roster",
    "labkit.course.similarity": "labkit.course.reports.similarity",
    "labkit.course.spreadsheet": "labkit.course.intake.spreadsheet",
    "labkit.course.submission": "labkit.course.grading.submission",
    "labkit.course.terms": "labkit.course.grading.terms",
    "labkit.course.times": "labkit.course.intake.times",
    "labkit.course.workers": "labkit.course.grading.workers",
    "labkit.course.writer": "labkit.course.grading.writer",
    # The labs
    "labkit.energy": "labkit.labs.energy",
    "labkit.library": "labkit.labs",
    "labkit.library.polybench": "labkit.labs.gpu_inside.polybench",
    "labkit.library.qbn": "labkit.labs.qbn",
    "labkit.library.stock": "labkit.graph.stock",
    "labkit.plugins": "labkit.labs.nms",
    "labkit.plugins.yolov3": "labkit.labs.nms.operator",
    "labkit.plugins.yolov3_kernels": "labkit.labs.nms.yolov3_kernels",
    "labkit.practice.bmm_mlu": "labkit.labs.bmm.practice_mlu",
    "labkit.practice.gpu_inside": "labkit.labs.gpu_inside.practice",
    "labkit.practice.intro_mlu": "labkit.labs.intro.practice_mlu",
    "labkit.practice.intro_simt": "labkit.labs.intro.practice_simt",
    "labkit.practice.kernels": "labkit.labs.intro.puzzles",
    "labkit.practice.lenet": "labkit.labs.lenet.practice",
    "labkit.practice.nms_mlu": "labkit.labs.nms.practice_mlu",
    "labkit.practice.qbn": "labkit.labs.qbn.practice",
    "labkit.practice.sbc_mlu": "labkit.labs.sbc.practice_mlu",
    "labkit.practice.verdict": "labkit.marking.verdict",
    "labkit.stream": "labkit.labs.stream",
    "labkit.tasks": "labkit.labs",
    "labkit.tasks.bert_workbench": "labkit.models.bert.workbench",
    "labkit.tasks.bmm": "labkit.labs.bmm.exercises_mlu",
    "labkit.tasks.bmm_cases": "labkit.labs.bmm.products",
    "labkit.tasks.bmm_diagnosis": "labkit.labs.bmm.diagnosis",
    "labkit.tasks.bmm_simt": "labkit.labs.bmm.lab_simt",
    "labkit.tasks.common": "labkit.marking",
    "labkit.tasks.common.answer": "labkit.marking.answer",
    "labkit.tasks.common.attempt": "labkit.marking.model_steps",
    "labkit.tasks.common.cases": "labkit.marking.cases",
    "labkit.tasks.common.exercise_task": "labkit.marking.lab",
    "labkit.tasks.common.exercises": "labkit.marking.exercise",
    "labkit.tasks.common.formulas": "labkit.marking.formulas",
    "labkit.tasks.common.operator_task": "labkit.marking.kernels",
    "labkit.tasks.common.running": "labkit.marking.trials",
    "labkit.tasks.common.task": "labkit.marking.measures",
    "labkit.tasks.common.workbench": "labkit.models.workbench",
    "labkit.tasks.east_workbench": "labkit.models.east.workbench",
    "labkit.tasks.energy": "labkit.labs.energy.lab",
    "labkit.tasks.gpu_inside": "labkit.labs.gpu_inside.lab",
    "labkit.tasks.lenet": "labkit.labs.lenet.lab",
    "labkit.tasks.nms": "labkit.labs.nms.scenes_mlu",
    "labkit.tasks.nms_boxes": "labkit.labs.nms.boxes",
    "labkit.tasks.nms_caller": "labkit.labs.nms.caller",
    "labkit.tasks.nms_cases": "labkit.labs.nms.contract",
    "labkit.tasks.nms_diagnosis": "labkit.labs.nms.diagnosis",
    "labkit.tasks.nms_simt": "labkit.labs.nms.lab_simt",
    "labkit.tasks.qbn": "labkit.labs.qbn.lab",
    "labkit.tasks.sbc": "labkit.labs.sbc.lab_mlu",
    "labkit.tasks.sbc_diagnosis": "labkit.labs.sbc.diagnosis",
    "labkit.tasks.sbc_simt": "labkit.labs.sbc.lab_simt",
    "labkit.tasks.simt": "labkit.labs",
    "labkit.tasks.simt.yolo": "labkit.labs.nms.workbench_simt",
    "labkit.tasks.stream": "labkit.labs.stream.lab",
    "labkit.tasks.stream_supplies": "labkit.labs.stream.supplies",
    "labkit.tasks.yolo_workbench": "labkit.models.yolo.workbench",
    "labkit.views.problems.energy": "labkit.labs.energy.pictures",
    "labkit.views.problems.pipelines": "labkit.labs.stream.pictures",
}
"""Old module: new module. A package's row also moves the modules in it, unless they have rows of their own."""

RENAMED: dict[str, str] = {
    "labkit.bang:yolov3_detection_output": "labkit.labs.nms.operator:yolov3_detection_output",
    "labkit.tasks.sbc:reference": "labkit.labs.sbc.problem:reference",
    "labkit.tasks:Task": "labkit.labs:Lab",
    "labkit.tasks.common.task:Task": "labkit.labs:Lab",
    "labkit.tasks.common.task:Attempt": "labkit.marking.attempt:Attempt",
    "labkit.tasks.nms_cases:FunctionTrial": "labkit.labs.nms.contract:Function",
    "labkit.views:energies": "labkit.labs.energy.pictures:energies",
    "labkit.views:memory_plan": "labkit.labs.energy.pictures:memory_plan",
    "labkit.views:pipeline": "labkit.labs.stream.pictures:pipeline",
    "labkit.course.workers:Outcome": "labkit.course.grading.workers:JobResult",
    "labkit.views.frame.film:film": "labkit.views.frame.embed:pack",
    "labkit.views.gpu.beats:Beat": "labkit.views.gpu.spans:Span",
    "labkit.views.gpu.beats:beats_of": "labkit.views.gpu.spans:spans_of",
}
"""``old.module:name``: ``new.module:name``, for a name that the module's successor does not have."""


def read(module: str, name: str) -> Any:
    """A name or a submodule that has left a module. It can serve as that module's ``__getattr__``."""
    if f"{module}:{name}" in RENAMED:
        return resolve_name(RENAMED[f"{module}:{name}"])
    if f"{module}.{name}" in MOVED:
        return import_module(f"{module}.{name}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def renamed_in(module: str) -> list[str]:
    return [old.partition(":")[2] for old in RENAMED if old.startswith(f"{module}:")]


def _successor(name: str) -> str | None:
    old = max((old for old in MOVED if f"{name}.".startswith(f"{old}.")), key=len, default=None)
    return old and MOVED[old] + name.removeprefix(old)


class _Finder(abc.MetaPathFinder, abc.Loader):
    """Makes an old path a module that reads each name from its new place."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> machinery.ModuleSpec | None:
        successor = _successor(name)
        if successor is None:
            return None
        try:
            import_module(successor)
        except ModuleNotFoundError as error:
            if error.name != successor:
                raise
            return None
        return machinery.ModuleSpec(name, self, is_package=True, loader_state=successor)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        old, successor = module.__name__, sys.modules[module.__spec__.loader_state]

        def forward(name: str) -> Any:
            if f"{old}:{name}" in RENAMED or f"{old}.{name}" in MOVED:
                return read(old, name)
            if name == "__all__" and not hasattr(successor, name):
                return [name for name in dir(successor) if not name.startswith("_")]
            return getattr(successor, name)

        vars(module).update(__getattr__=forward, __dir__=lambda: dir(successor), __doc__=successor.__doc__)


def install() -> None:
    sys.meta_path.insert(0, _Finder())
