"""Marking a class: find what has changed, send that to the workers, and write each mark as it comes back."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from labkit.course.course import Course, Lab
from labkit.course.examiner import points_for
from labkit.course.grading.attempts import Attempt, Attempts, students_with_work
from labkit.course.grading.results import due_times, results
from labkit.course.grading.terms import Job, Marked, Terms, course_terms
from labkit.course.grading.workers import JobResult, Workers
from labkit.course.grading.writer import Writer
from labkit.course.intake import roster
from labkit.course.records import RECORDS, digest, read_record, write_record, write_whole
from labkit.course.settings import CourseError, Settings
from labkit.errors import LabkitError
from labkit.marking import read_answer


@dataclass
class Line:
    """What became of one student's work on one lab."""

    lab: str
    student: str
    before: float | None = None
    """labkit's own mark, as the gradebook had it."""
    after: float | None = None
    fresh: bool = False
    """Whether it was written, or in a preview would be."""
    by_hand: bool = False
    """Whether a mark set by hand stands in its place."""
    problem: str = ""
    flagged: bool = False
    """Whether the problem lies in the marking, such as a cap, and not in the student's file."""
    note: str = ""


@dataclass
class Summary:
    lines: list[Line] = field(default_factory=list)


@dataclass(frozen=True)
class _Waiting:
    line: Line
    attempts: Attempts
    jobs: list[tuple[Attempt, Job]]
    inputs: str
    writer: Writer
    settings: Settings


def rubric_copy(course: Course, rubric_hash: str) -> Path:
    """Each rubric that has given a mark is kept, so that an appeal can be replayed after it has changed."""
    return course.root / RECORDS / "rubrics" / f"{rubric_hash}.toml"


@dataclass
class Grader:
    course: Course
    workers: Workers
    preview: bool = False
    """Mark, but leave the gradebook, submitted/ and the feedback as they are."""
    force: bool = False
    """Mark again even what has not changed."""
    retry: bool = True
    """Try again what could not be marked last time, though nothing has changed."""
    on_start: Callable[[int], None] = lambda count: None
    on_mark: Callable[[Line], None] = lambda line: None

    def grade(self, labs: Sequence[Lab]) -> Summary:
        summary = Summary()
        with self.course.locked(), contextlib.ExitStack() as stack:
            plans = [list(self._plan(lab, stack.enter_context(Writer(self.course, lab)), summary)) for lab in labs]
            # A lab with few answers goes first, so that no worker is left alone with a cold model at the end.
            waiting = [each for plan in sorted(plans, key=len) for each in plan]
            self.on_start(len(waiting))
            self._mark(waiting)
        return summary

    def _plan(self, lab: Lab, writer: Writer, summary: Summary) -> Iterator[_Waiting]:
        students = students_with_work(self.course, lab)
        if not students:
            return
        settings, terms = self.course.settings(lab.name), course_terms(self.course.root, lab.name, lab.task)
        write_whole(rubric_copy(self.course, terms.rubric.digest), terms.rubric_text.encode())
        due, marks = due_times(self.course, lab), results(self.course, lab.name)
        enrolled = roster.class_list(self.course)
        for student in students:
            line = Line(lab.name, student)
            summary.lines.append(line)
            if student in marks:
                line.before = line.after = marks[student].automatic
                line.by_hand = marks[student].by_hand
            if student not in enrolled and roster.is_loaded(self.course):
                line.problem = "Unknown student. Add them to the roster, or rename their folder in submitted/."
                continue
            try:
                attempts = Attempts(self.course, lab, student)
                attempts.adopt()
                chosen = attempts.candidates(settings.attempts, due[student])
                yield from self._plan_one(line, attempts, chosen, terms, settings, writer)
            except (LabkitError, OSError) as error:
                self._give_up(line, writer, str(error))

    def _plan_one(
        self, line: Line, attempts: Attempts, chosen: list[Attempt], terms: Terms, settings: Settings, writer: Writer
    ) -> Iterator[_Waiting]:
        latest = attempts.standing()[-1].problem if attempts.all else "Its folder in submitted/ is empty."
        if not chosen:
            raise CourseError(latest)
        if latest:
            line.note = f"An earlier attempt counts, because the last cannot be read. {latest}"
        inputs = digest(terms.digest, attempts.lab.cells_digest, [(each.digest, each.timestamp) for each in chosen])
        state = writer.state(line.student)
        if state.get("inputs") == inputs and not self.force:
            if "problem" in state and not self.retry:
                line.problem, line.flagged = state["problem"], True
                return
            if "problem" not in state and line.before is not None and attempts.placed in [a.number for a in chosen]:
                if not self.preview:
                    writer.present(line.student)
                return
        jobs = [(each, Job(terms, tuple(read_answer(terms.task, attempts.notebook(each))))) for each in chosen]
        yield _Waiting(line, attempts, jobs, inputs, writer, settings)

    def _mark(self, waiting: Sequence[_Waiting]) -> None:
        """Each result is stored by its content as soon as it comes, so no answer is ever marked twice."""
        needed: dict[str, tuple[Job, Settings]] = {}
        waiters: dict[str, list[_Waiting]] = defaultdict(list)
        problems: dict[str, str] = {}
        for each in waiting:
            for key, job in {job.key: job for _, job in each.jobs}.items():
                if self.force or not self._stored(key):
                    needed[key] = job, each.settings
                    waiters[key].append(each)

        def ready(each: _Waiting) -> bool:
            return not any(job.key in needed for _, job in each.jobs)

        replies = self.workers.mark(list(needed.values()))
        for each in filter(ready, waiting):
            self._finish(each, problems)
        for reply in replies:
            self._store(reply, problems)
            del needed[reply.key]
            for each in filter(ready, waiters.pop(reply.key)):
                self._finish(each, problems)

    def _store(self, reply: JobResult, problems: dict[str, str]) -> None:
        if reply.marked is None:
            problems[reply.key] = reply.problem
        else:
            write_record(self._store_path(reply.key), reply.marked.to_dict())

    def _store_path(self, key: str) -> Path:
        return self.course.root / RECORDS / "marks" / f"{key}.json"

    def _stored(self, key: str) -> Marked | None:
        try:
            return Marked.from_dict(read_record(self._store_path(key)))
        except (KeyError, LabkitError):  # It is missing or damaged, and can be worked out again.
            return None

    def _finish(self, each: _Waiting, problems: dict[str, str]) -> None:
        line = each.line
        try:
            if problem := next((problems[job.key] for _, job in each.jobs if job.key in problems), None):
                raise CourseError(problem)
            marked = [(self._stored(job.key), attempt) for attempt, job in each.jobs]
            best, attempt = max(((m, a) for m, a in reversed(marked) if m), key=lambda pair: pair[0].report.score)
            if not self.preview:
                each.attempts.adopt()  # nbgrader's own collect may have run meanwhile.
                each.attempts.place(attempt)
                each.writer.record(line.student, best, each.inputs, attempt.digest)
            line.after, line.fresh = points_for(best.report, each.attempts.lab.points), True
        except (LabkitError, OSError) as error:
            line.flagged = True
            self._give_up(line, each.writer, str(error), each.inputs)
        self.on_mark(line)

    def _give_up(self, line: Line, writer: Writer, problem: str, inputs: str = "") -> None:
        line.problem, line.after = problem, None
        if not self.preview:
            writer.flag(line.student, problem, inputs)
