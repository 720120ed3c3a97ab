"""In a light install, a notebook skips the cells that need the models, so that Run All reaches the kernels."""

from __future__ import annotations

import ast
import os
from types import TracebackType
from typing import Any

from labkit import optional
from labkit.display import running_shell


class _Skipper:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.unset: set[str] = set()
        """The names that the skipped cells would have set."""

    def reason(self, error: BaseException | None) -> str:
        """Why a cell that raised this is skipped, or "" if it has failed."""
        if isinstance(error, optional.MissingLibraryError):
            return str(error)
        if isinstance(error, NameError) and error.name in self.unset:
            return f"This cell needs {error.name}, from a cell above that was skipped for lack of the models."
        return ""

    def show(self, shell: Any, kind: type, error: BaseException, traceback: TracebackType, **_: Any) -> None:
        if reason := self.reason(error):
            print(f"Skipped. {reason}")
        else:
            shell.showtraceback(running_compiled_code=True)

    def after_cell(self, result: Any) -> None:
        """Jupyter stops Run All at a cell whose result holds an error."""
        if self.reason(getattr(result, "error_in_exec", None)):
            result.error_in_exec = None
            nodes = ast.walk(ast.parse(self.shell.transform_cell(result.info.raw_cell)))
            self.unset |= {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def skip_cells_that_need_the_models() -> None:
    """Not under nbgrader, which would take a skipped test cell for one that passed."""
    if (shell := running_shell()) and "NBGRADER_EXECUTION" not in os.environ and optional.models_requirements():
        skipper = _Skipper(shell)
        shell.set_custom_exc((optional.MissingLibraryError, NameError), skipper.show)
        shell.events.register("post_run_cell", skipper.after_cell)
