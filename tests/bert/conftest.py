import functools

import pytest

from labkit import marking, tasks
from labkit.compiler.cells import Cell
from labkit.data import MissingDataError
from labkit.models.bert import hub
from labkit.paths import course_files


@pytest.fixture(scope="session")
def bench():
    return tasks.workbench("bmm-mlu")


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
def answer():
    """The text of a ladder answer, with each old piece of text replaced by its new one."""

    def answer(points=100, changes=()):
        text = (course_files("solutions") / "ladder" / "bmm-mlu" / f"{points}.py").read_text(encoding="utf-8")
        for old, new in dict(changes).items():
            assert old in text
            text = text.replace(old, new)
        return text

    return answer


@pytest.fixture(scope="session")
def mark():
    return functools.cache(lambda text, **options: marking.mark("bmm-mlu", [Cell(text, "answer.py")], **options))


@pytest.fixture(scope="session")
def blocker():
    """The number and all the words of the first tier that a report does not pass."""

    def blocker(report):
        tier = next(tier for tier in report.tiers if not tier.passed)
        return tier.points, f"{tier.reason}\n{tier.advice}"

    return blocker
