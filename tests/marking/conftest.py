import functools

import pytest

from labkit import marking
from labkit.compiler.cells import Cell
from labkit.paths import course_files


@pytest.fixture(scope="session")
def ladder():
    """The path of the ladder's answer for a mark."""
    return lambda points: course_files("solutions") / "ladder" / "sbc-mlu" / f"{points}.py"


@pytest.fixture(scope="session")
def answer(ladder):
    """The text of a ladder answer, with each old piece of text replaced by its new one."""

    def answer(points=90, changes=()):
        text = ladder(points).read_text(encoding="utf-8")
        for old, new in dict(changes).items():
            assert old in text
            text = text.replace(old, new)
        return text

    return answer


@pytest.fixture(scope="session")
def mark():
    """Marks an answer given as the texts of its cells."""

    @functools.cache
    def mark(*texts, **options):
        return marking.mark("sbc-mlu", [Cell(text, f"cell {n}") for n, text in enumerate(texts, start=1)], **options)

    return mark


@pytest.fixture(scope="session")
def blocker():
    """The number and all the words of the first tier that a report does not pass."""

    def blocker(report):
        tier = next(tier for tier in report.tiers if not tier.passed)
        return tier.points, f"{tier.reason}\n{tier.advice}"

    return blocker


@pytest.fixture
def check_step(tmp_path):
    def check_step(text, step):
        (tmp_path / "answer.py").write_text(text, encoding="utf-8")
        return marking.check("sbc-mlu", tmp_path / "answer.py", step=step)

    return check_step
