import functools

import pytest

from labkit import marking
from labkit.compiler.cells import Cell
from labkit.paths import course_files


@pytest.fixture(scope="session")
def answer():
    """The text of a ladder answer, with each old piece of text replaced by its new one."""

    def answer(points=100, changes=()):
        text = (course_files("solutions") / "ladder" / "nms-mlu" / f"{points}.py").read_text(encoding="utf-8")
        for old, new in dict(changes).items():
            assert old in text, old
            text = text.replace(old, new)
        return text

    return answer


@pytest.fixture(scope="session")
def mark():
    return functools.cache(lambda text, **options: marking.mark("nms-mlu", [Cell(text, "answer.py")], **options))


@pytest.fixture
def check_step(tmp_path):
    def check_step(text, step):
        (tmp_path / "answer.py").write_text(text, encoding="utf-8")
        return marking.check("nms-mlu", tmp_path / "answer.py", step=step)

    return check_step
