import functools

import pytest

from labkit import marking
from labkit.compiler.cells import Cell


@pytest.fixture(scope="session")
def answer(ladder_text):
    return ladder_text


@pytest.fixture(scope="session")
def mark():
    return functools.cache(lambda lab, text, **options: marking.mark(lab, [Cell(text, "answer.py")], **options))
