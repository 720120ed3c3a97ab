import os
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

from labkit.compiler import pipeline, verifier
from labkit.compiler.cells import Cell
from labkit.loading import load_cells
from labkit.paths import course_files

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

AT_START = {name: os.environ[name] for name in ("PATH", "HOME", "LABKIT_DATA") if name in os.environ}
FIRST_FOLDER = Path.cwd()


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow: pass --slow to run it"))


@pytest.fixture(autouse=True)
def the_process_is_left_as_found():
    """Blames the test that loses a variable or the working folder, in place of whichever test needs it next."""
    yield
    changed = {name: value for name, value in AT_START.items() if os.environ.get(name) != value}
    folder = Path.cwd()
    os.environ.update(changed)
    os.chdir(FIRST_FOLDER)
    assert not changed, f"changed or removed: {sorted(changed)}"
    assert folder == FIRST_FOLDER


@pytest.fixture(scope="session")
def real_data():
    """The folder of published models and data."""
    folder = os.environ.get("LABKIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real models and data: point LABKIT_DATA at them")
    return Path(folder)


@pytest.fixture(scope="session")
def define():
    """Reads source text as a file of kernels. Line 1 is the first line that is not blank."""
    return lambda text: load_cells([Cell(textwrap.dedent(text).lstrip("\n"), "test.py")])


@pytest.fixture(scope="session")
def ladder_text():
    """The text of a ladder answer, with each old piece of text replaced by its new one."""

    def ladder_text(lab, points, changes=()):
        text = (course_files("solutions") / "ladder" / lab / f"{points}.py").read_text(encoding="utf-8")
        for old, new in dict(changes).items():
            assert old in text, old
            text = text.replace(old, new)
        return text

    return ladder_text


@pytest.fixture(scope="session")
def blocker():
    """The number and all the words of the first tier that a report does not pass."""

    def blocker(report):
        tier = next(tier for tier in report.tiers if not tier.passed)
        return tier.points, f"{tier.reason}\n{tier.advice}"

    return blocker


@pytest.fixture
def verified_ir():
    """Checks the IR of every function that the test compiles."""
    with pipeline.recording() as functions:
        yield
    assert [problem for function in functions for problem in verifier.violations(function)] == []
