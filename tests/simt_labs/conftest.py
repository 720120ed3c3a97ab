import functools

import pytest

from labkit import marking
from labkit.compiler.cells import Cell
from labkit.paths import course_files


@pytest.fixture(scope="session")
def answer():
    """The text of a ladder answer, with each old piece of text replaced by its new one."""

    def answer(lab, points, changes=()):
        text = (course_files("solutions") / "ladder" / lab / f"{points}.py").read_text(encoding="utf-8")
        for old, new in dict(changes).items():
            assert old in text
            text = text.replace(old, new)
        return text

    return answer


@pytest.fixture(scope="session")
def mark():
    return functools.cache(lambda lab, text, **options: marking.mark(lab, [Cell(text, "answer.py")], **options))
