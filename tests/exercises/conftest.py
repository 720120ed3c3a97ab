import pytest

from labkit import marking
from labkit.paths import course_files


@pytest.fixture
def spoilt(tmp_path):
    """The file of a lab's best answer, with each old piece of text replaced by its new one."""

    def spoilt(lab, changes):
        text = (course_files("solutions") / "ladder" / lab / "100.py").read_text(encoding="utf-8")
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "answer.py").write_text(text, encoding="utf-8")
        return tmp_path / "answer.py"

    return spoilt


@pytest.fixture
def feedback(spoilt):
    """What the check of one step says about a spoilt answer, which must not pass."""

    def feedback(lab, step, changes):
        report = marking.check(lab, spoilt(lab, changes), step=step)
        assert not report.passed
        return f"{report.reason}\n{report.advice}"

    return feedback
