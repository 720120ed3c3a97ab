import functools

import pytest

from labkit import labs, marking
from labkit.compiler.cells import Cell
from labkit.data import MissingDataError
from labkit.models.bert import hub


@pytest.fixture(scope="session")
def bench():
    return labs.workbench("bmm-mlu")


@pytest.fixture(scope="session")
def edition(bench):
    return bench.edition


@pytest.fixture(scope="session")
def published():
    """The folder of BERT-base. No test downloads it."""
    try:
        return hub.model_folder(hub.PUBLISHED, download=False)
    except MissingDataError:
        pytest.skip(f"needs {hub.PUBLISHED}: open the full edition once to download it")


@pytest.fixture(scope="session")
def answer(ladder_text):
    return lambda points=100, changes=(): ladder_text("bmm-mlu", points, changes)


@pytest.fixture(scope="session")
def mark():
    return functools.cache(lambda text, **options: marking.mark("bmm-mlu", [Cell(text, "answer.py")], **options))
