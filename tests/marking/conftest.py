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
def answer(ladder_text):
    return lambda points=90, changes=(): ladder_text("sbc-mlu", points, changes)


@pytest.fixture(scope="session")
def mark():
    """Marks an answer given as the texts of its cells."""

    @functools.cache
    def mark(*texts, **options):
        return marking.mark("sbc-mlu", [Cell(text, f"cell {n}") for n, text in enumerate(texts, start=1)], **options)

    return mark


@pytest.fixture
def check_step(tmp_path):
    def check_step(text, step):
        (tmp_path / "answer.py").write_text(text, encoding="utf-8")
        return marking.check("sbc-mlu", tmp_path / "answer.py", step=step)

    return check_step
