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
}
"""Old module: new module. A package's row also moves the modules in it, unless they have rows of their own."""

RENAMED: dict[str, str] = {
    "labkit.course.workers:Outcome": "labkit.course.grading.workers:JobResult",
    "labkit.views.frame.film:film": "labkit.views.frame.embed:pack",
    "labkit.views.gpu.beats:Beat": "labkit.views.gpu.spans:Span",
    "labkit.views.gpu.beats:beats_of": "labkit.views.gpu.spans:spans_of",
}
"""``old.module:name``: ``new.module:name``, for a name that the module's successor does not have."""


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

        def read(name: str) -> Any:
            if f"{old}:{name}" in RENAMED:
                return resolve_name(RENAMED[f"{old}:{name}"])
            if name == "__all__" and not hasattr(successor, name):
                return [name for name in dir(successor) if not name.startswith("_")]
            return getattr(successor, name)

        vars(module).update(__getattr__=read, __dir__=lambda: dir(successor), __doc__=successor.__doc__)


def install() -> None:
    sys.meta_path.insert(0, _Finder())
