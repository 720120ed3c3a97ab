"""Running a scene's code, as a notebook would, and drawing what it ends with."""

from __future__ import annotations

import ast
import contextlib
import io
import linecache
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import labkit
from labkit import bang, cuda, views
from labkit.compiler.cells import Cell
from labkit.compiler.language import c_languages
from labkit.errors import KernelError, LabkitError, SourceError
from labkit.loading import load_cells
from labkit.mlu.device import current
from labkit.present.scene import Value
from labkit.runtime import devices
from labkit.runtime.launch import Launch
from labkit.views.frame import embed

STEP_LIMIT = 200_000_000
"""Low enough that an endless loop is reported within seconds."""
LONGEST_PRINT = 2000


@dataclass(frozen=True)
class SceneResult:
    film: str = ""
    """The view, packed for the page. The public route /run uses this name."""
    printed: str = ""
    error: str = ""
    line: int | None = None
    """The line of the kernel's text that is at fault."""


def perform(kernel: str, launch: str, settings: Mapping[str, Value]) -> SceneResult:
    view, printed, error, line = None, io.StringIO(), "", None
    with contextlib.redirect_stdout(printed), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", labkit.KernelWarning)
        try:
            view = picture_of(last_value(kernel, launch, settings))
        except SourceError as fault:
            line = fault.line if fault.location and fault.location.source == "kernel" else None
            view, error = (views.fault(fault), "") if isinstance(fault, KernelError) else (None, str(fault))
        except (Exception, SystemExit) as problem:
            error, line = _explained(problem)
    said = "\n".join([printed.getvalue().rstrip(), *(str(each.message) for each in warned)]).strip()
    packed = embed.pack(view.pictures, (), view.opened_number or 0) if view else ""
    return SceneResult(packed, said[:LONGEST_PRINT], error, line)


def last_value(kernel: str, launch: str, settings: Mapping[str, Value]) -> Any:
    names: dict[str, Any] = {"__name__": "scene", "np": np, "labkit": labkit, "bang": bang, "cuda": cuda}
    names |= {"views": views, **settings}
    for name, text in (("kernel", kernel), ("launch", launch)):
        # The compiler finds a kernel's text here, as it does for a notebook's cell.
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    statements = ast.parse(launch, "launch").body
    if not statements or not isinstance(last := statements[-1], ast.Expr):
        raise LabkitError("End the launch code with what to show: a launch, or a view such as views.memory(launch).")
    with devices.device(current(), STEP_LIMIT):
        if kernel.lstrip().startswith("%%"):
            names |= _kernels_in_c(kernel, settings)
        else:
            exec(compile(kernel, "kernel", "exec", dont_inherit=True), names)
        exec(compile(ast.Module(statements[:-1], []), "launch", "exec", dont_inherit=True), names)
        return eval(compile(ast.Expression(last.value), "launch", "eval", dont_inherit=True), names)


def _kernels_in_c(text: str, settings: Mapping[str, Value]) -> dict[str, Any]:
    """The text is a notebook's cell, such as ``%%bangc``. It may include "sliders.h", which defines each slider."""
    magic, known = text.split()[0], [f"%%{each.magic}" for each in c_languages() if each.magic]
    if magic not in known:
        raise LabkitError(f"A kernel's first line may be {' or '.join(known)}, but this one is {magic}.")
    macros = (f"#define {name} {int(value) if isinstance(value, bool) else value}" for name, value in settings.items())
    header = [Cell("\n".join(macros), "sliders.h")] if "sliders.h" in text else []  # or each move would parse again
    module = load_cells([*header, Cell(text, "kernel")])
    if module.problems:
        raise module.problems[0]
    return {name: module[name] for name in module}


def picture_of(value: Any) -> views.View:
    if isinstance(value, views.View):
        return value
    if isinstance(value, Launch):
        return views.show(value)
    if isinstance(value, tuple | list) and value:
        return views.View(*(picture for each in value for picture in picture_of(each).pictures))
    if isinstance(value, dict) and value:
        return views.View(*(replace(picture_of(each).picture(), tab=str(tab)) for tab, each in value.items()))
    raise LabkitError(f"The last value is of type {type(value).__name__}. End with a launch, a view, or several.")


def _explained(problem: BaseException) -> tuple[str, int | None]:
    places: list[tuple[str | None, int | None]]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(problem.__traceback__)]
    words = str(problem) if isinstance(problem, LabkitError) else f"{type(problem).__name__}: {problem}"
    if isinstance(problem, SyntaxError):
        places, words = [(problem.filename, problem.lineno)], f"{type(problem).__name__}: {problem.msg}"
    for source, line in reversed(places):
        if source in ("kernel", "launch"):
            return f"line {line} of the {source} code\n{words[:LONGEST_PRINT]}", line if source == "kernel" else None
    return words[:LONGEST_PRINT], None
