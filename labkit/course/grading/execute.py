"""The second half of ``nbgrader autograde``: the instructor's test cells run, and nothing else does.

They run as a notebook of their own, in an empty folder, so no file of the student's can shadow an import. The
student's code reaches them as JSON.
"""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode, v4
from nbgrader import preprocessors

from labkit.course.cells import MARK_CELL, examined_lab, grade_id, is_test, only_marks
from labkit.course.course import Course
from labkit.course.environment import child_environment
from labkit.course.examiner import REPORT_TYPE, SUBMISSION_VARIABLE, Submission, output_data, points_for
from labkit.course.grading.gradebook import course_directory, instructor_cells, notebook_path
from labkit.course.grading.submission import submitted_code
from labkit.course.grading.terms import Job, Marked, course_terms
from labkit.course.intake.archives import folder_entries
from labkit.course.intake.handin import sole_hand_in
from labkit.course.settings import SETTINGS_FILE, CourseError, read_settings

MARKED, BASIS = "labkit_marked", "labkit_basis"
"""The keys under which ``labkit course grade`` hands over a worker's result, among nbconvert's resources."""
BASIS_TYPE = "application/vnd.labkit.basis+json"
KERNEL_START_SECONDS = 300
_NO_MARK = "No mark was recorded"


@dataclass(frozen=True)
class Basis:
    """What a mark was given for. It is kept beside the report, and all of it is digests."""

    answer: str = ""
    among: Sequence[str] = ()
    """The attempts from which that one was chosen."""
    inputs: str = ""
    code: str = ""


class ExecuteTests(preprocessors.Execute):
    """nbgrader's Execute for an ordinary notebook. For a lab, it runs only the tests that the gradebook holds."""

    def preprocess(self, nb: NotebookNode, resources: Any = None, km: Any = None) -> tuple[NotebookNode, Any]:
        tests = {grade_id(cell): cell for cell in instructor_cells(resources) if is_test(cell)}
        if not tests:
            return super().preprocess(nb, resources, km)

        course, assignment = Path(course_directory(self).root), resources["nbgrader"]["assignment"]
        mark = tests[MARK_CELL]
        points = mark.metadata.nbgrader.points
        marked: Marked | None = resources.get(MARKED)
        if marked and len(tests) == 1 and only_marks(mark.source):
            value = {"text/plain": repr(points_for(marked.report, points))}
            shown = v4.new_output("display_data", output_data(marked))
            mark.outputs, mark.execution_count = [shown, v4.new_output("execute_result", value, execution_count=1)], 1
        else:
            task = examined_lab(mark.source) or assignment
            path = notebook_path(self, "submitted", resources)
            work = marked or Job(course_terms(course, assignment, task), tuple(submitted_code(task, path)))
            _run(list(tests.values()), Submission(work, points), read_settings(course, assignment).time_limit_seconds)
        _require_mark(mark, points)
        basis = resources.get(BASIS) or _basis_of(notebook_path(self, "submitted", resources), course, assignment)
        for output in mark.outputs:
            if REPORT_TYPE in output.get("data", {}):
                output.data[BASIS_TYPE] = asdict(basis)
        for cell in nb.cells:
            if test := tests.get(grade_id(cell)):
                cell.outputs, cell.execution_count = test.outputs, test.execution_count
        return nb, resources


def _basis_of(submitted: Path, root: Path, assignment: str) -> Basis:
    """Under nbgrader's own command, which marks whatever is in submitted/."""
    lab = Course(root).lab(assignment)
    answer = sole_hand_in(lab, folder_entries(submitted.parent), "").digest
    return Basis(answer, [answer], code=course_terms(root, assignment, lab.task).code)


class _ThisPython(KernelSpecManager):
    """Whichever kernels this computer has registered, the marking one is the Python that holds labkit."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=argv, display_name="labkit", language="python")


def _run(tests: list[NotebookNode], submission: Submission, time_limit_seconds: int) -> None:
    """Run the cells in a new kernel, and leave their outputs in them."""
    notebook = v4.new_notebook()
    notebook.cells = tests
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        submission.write(folder / "submission.json")
        environment = {
            **child_environment(),
            SUBMISSION_VARIABLE: str(folder / "submission.json"),
            "IPYTHONDIR": str(folder / "ipython"),  # The instructor's own start-up files stay out of the marks.
        }
        client = NotebookClient(
            notebook,
            km=AsyncKernelManager(kernel_spec_manager=_ThisPython()),
            timeout=time_limit_seconds,
            startup_timeout=KERNEL_START_SECONDS,
            allow_errors=True,
            record_timing=False,
            shutdown_kernel="immediate",
        )
        with (folder / "kernel.log").open("w+", errors="replace") as log:
            try:
                client.execute(cwd=scratch, env=environment, stdout=log, stderr=log, cleanup_kc=True)
            except CellTimeoutError:
                raise CourseError(
                    f"{_NO_MARK}: marking took over {time_limit_seconds} s. See time_limit_seconds in {SETTINGS_FILE}."
                ) from None
            except (DeadKernelError, RuntimeError) as error:
                log.seek(0)
                raise CourseError(f"{_NO_MARK}: {error}. Was memory short?\n{log.read()[-2000:]}") from None
    for test in tests:
        # nbgrader gives 0 for anything on stderr, such as TensorFlow's greeting.
        test.outputs = [output for output in test.outputs if output.get("name") != "stderr"]


def _require_mark(cell: NotebookNode, points: float) -> None:
    """nbgrader reads an error as 0 and a strange value as full marks. Neither would be the student's doing."""
    for output in cell.outputs:
        if output.output_type == "error":
            details = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(output.traceback))
            raise CourseError(f"{_NO_MARK}, because the test cell failed:\n{details}\n{output.evalue}")
    values = [output.data.get("text/plain", "") for output in cell.outputs if output.output_type == "execute_result"]
    in_range = len(values) == 1 and re.fullmatch(r"\d+(\.\d+)?", values[0]) and float(values[0]) <= points
    if not in_range or not any(REPORT_TYPE in output.get("data", {}) for output in cell.outputs):
        raise CourseError(f"{_NO_MARK}: the test cell {MARK_CELL!r} must end with examiner.mark().")
