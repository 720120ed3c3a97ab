"""Random terms against a small model of the rules. After each step, every page and export must agree with it."""

import csv
import os
import random
import re
import shutil
import statistics
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pytest

from labkit.course.reports.export import export

from . import qbn_course as q
from .qbn_course import LAB

STUDENTS = ("s1", "s2", "s3")
START = datetime(2027, 3, 10)


@dataclass(frozen=True)
class Work:
    points: int
    words: str
    time: datetime


@dataclass
class Student:
    attempts: list = field(default_factory=list)
    marked: Work | None = None
    compared: list = field(default_factory=list)
    written: dict = field(default_factory=dict)
    override: int | None = None
    until: datetime | None = None

    def due(self, due):
        return max(due, self.until or due)

    def candidates(self, rule, due):
        on_time = [each for each in self.attempts if each.time <= self.due(due)] or self.attempts
        rules = {"latest": self.attempts[-1:], "first": self.attempts[:1], "latest-on-time": on_time[-1:]}
        return rules.get(rule, on_time)

    def result(self, rule, due):
        """The lab's mark and the exported score."""
        candidates = self.candidates(rule, due)
        is_marked = self.marked in candidates and set(candidates) <= set(self.compared)
        if self.override is None and not is_marked:
            return None, None if self.attempts else 0
        mark = self.marked.points if self.override is None else self.override
        counting = self.marked if self.marked in candidates else candidates[-1] if candidates else None
        is_late = counting and counting.time > self.due(due)
        return mark, 0 if is_late else mark + self.written.get(self.marked and self.marked.words, 0)


class Term:
    def __init__(self, room, seed, rule):
        self.room, self.chance, self.rule = room, random.Random(seed), rule
        self.students = {name: Student() for name in STUDENTS}
        self.now, self.due = START, datetime(2027, 3, 14, 18)
        self.download, self.database = room.root.parent / "download", room.root / "gradebook.db"
        self.backups = [self.database.read_bytes()]
        self.run = room.labkit
        room.edit("labkit.toml", '\nattempts = "latest"', f'\nattempts = "{rule}"')

    def someone(self):
        name = self.chance.choice(STUDENTS)
        return name, self.students[name]

    def hand_in(self):
        """Each download also holds all that was handed in before."""
        self.now += timedelta(hours=self.chance.choice([1, 30, 60]))
        for name in self.chance.sample(STUDENTS, self.chance.randint(1, 2)):
            attempts = self.students[name].attempts
            work = Work(self.chance.choice([70, 100]), self.chance.choice(["Words.", "Others."]), self.now)
            path = self.download / name / (f"qbn ({len(attempts)}).ipynb" if attempts else "qbn.ipynb")
            path.parent.mkdir(parents=True, exist_ok=True)
            text = q.notebook(work.points, work.words).replace('"nbformat":', f'"by": "{name} {self.now}", "nbformat":')
            path.write_text(text, encoding="utf-8")
            attempts.append(work)
        self.run("collect", LAB, self.download, "--at", f"{self.now} UTC")

    def grade(self):
        for each in self.students.values():
            if candidates := each.candidates(self.rule, self.due):
                each.marked, each.compared = max(reversed(candidates), key=lambda work: work.points), candidates
        self.run("grade")

    def move_the_due_time(self):
        self.due = START + timedelta(hours=self.chance.randrange(0, 200), minutes=30)
        if self.chance.random() < 0.5:
            self.run("release", LAB, "--due", f"{self.due} UTC")
        else:
            with self.room.gradebook() as gradebook:
                gradebook.update_or_create_assignment(LAB, duedate=self.due)
            self.run("status")

    def extend(self):
        name, student = self.someone()
        student.until = self.chance.choice([None, self.due + timedelta(days=2), self.due + timedelta(days=20)])
        self.run("extend", LAB, name, f"{student.until} UTC" if student.until else "none", "--reason", "Ill")

    def override(self):
        name, student = self.someone()
        student.override = self.chance.choice([None, None, 0, 85])
        self.run("override", LAB, name, student.override, "--reason", "Appeal")

    def mark_a_written_answer(self):
        name, student = self.someone()
        if student.marked:
            student.written[student.marked.words] = points = self.chance.randint(0, 5)
            q.formgrader(self.room, name, points)
            self.run(*self.chance.choice([["status"], ["export", self.room.root.parent / "marks.csv"]]))

    def restore_the_gradebook(self):
        self.database.write_bytes(self.chance.choice(self.backups))
        self.run("status")

    def kill(self):
        """The folder is copied in the middle of a command, and the command is run again on that copy."""
        before, left, copy = self.results(), self.chance.randint(1, 12), self.room.root.with_name("killed")

        def counting(real):
            def call(*arguments, **options):
                nonlocal left
                if (left := left - 1) == 0:
                    shutil.copytree(self.room.root, copy)
                return real(*arguments, **options)

            return call

        def run(*words):
            with pytest.MonkeyPatch.context() as patch:
                for name in ("replace", "rename", "rmdir"):
                    patch.setattr(os, name, counting(getattr(os, name)))
                self.room.labkit(*words)
            if copy.exists():
                shutil.rmtree(self.room.root)
                copy.rename(self.room.root)
                for name, score in q.scores(self.room).items():
                    assert score in (None, before[name][1], self.results()[name][1]), name
                self.room.labkit(*words)

        self.run = run
        self.chance.choice([self.hand_in, self.grade, self.grade, self.override, self.extend])()
        self.run = self.room.labkit

    def results(self):
        return {name: each.result(self.rule, self.due) for name, each in self.students.items()}

    def check(self):
        """It runs no command, so nothing that is stale gets a chance to catch up."""
        results, course, table = self.results(), self.room.open(), self.room.root.parent / "table.csv"
        scores = {name: score for name, (_, score) in results.items()}
        assert q.status_scores(self.room) == scores
        for kind, column in {"nbgrader": "score", "canvas": LAB, "moodle": LAB, "totals": None}.items():
            export(course, table, kind)
            rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))[-len(STUDENTS) :]
            for row, (mark, score) in zip(rows, results.values(), strict=True):
                assert q.number(row[column or "total"]) == (score if column else score and mark), kind
        marks = [mark for mark, _ in results.values() if mark is not None]
        assert f"{len(marks)} of 3 students marked" in q.page(self.room, "class")
        assert not marks or re.search(rf"median {statistics.median(marks):g}\.\s", q.page(self.room, "class"))
        for name, student in self.students.items():
            if student.marked:
                assert q.feedback_score(self.room, name) == scores[name], name
                assert scores[name] in (None, q.gradebook_score(self.room, name)), name
        self.backups.append(self.database.read_bytes())


RULES = ("latest", "latest-on-time", "best")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_every_page_and_export_agrees_with_the_rules(qbn, seed):
    term = Term(qbn, seed, RULES[seed])
    steps = [term.move_the_due_time, term.extend, term.override, term.restore_the_gradebook, term.kill]
    steps = [*steps, term.hand_in, term.grade, term.mark_a_written_answer] * (3 if seed else 1)
    steps += [term.mark_a_written_answer, term.grade]
    term.chance.shuffle(steps)
    for step in (term.hand_in, term.grade, *steps):
        print(step.__name__)
        step()
        term.check()
