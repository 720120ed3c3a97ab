import functools

import pytest

from labkit import marking
from labkit.compiler.cells import Cell


@pytest.fixture(scope="session")
def answer(ladder_text):
    return lambda points=100, changes=(): ladder_text("nms-mlu", points, changes)


@pytest.fixture(scope="session")
def mark():
    return functools.cache(lambda text, **options: marking.mark("nms-mlu", [Cell(text, "answer.py")], **options))


@pytest.fixture
def check_step(tmp_path):
    def check_step(text, step):
        (tmp_path / "answer.py").write_text(text, encoding="utf-8")
        return marking.check("nms-mlu", tmp_path / "answer.py", step=step)

    return check_step
