"""The ladder of gemm-mlu, and its advice."""

import shutil

import pytest

import labkit
from labkit import labs

ANSWERS = labs.find("gemm-mlu").files.answers


@pytest.mark.slow
@pytest.mark.parametrize("points", [60, 70, 80, 90, 100])
def test_each_answer_gets_its_mark(points):
    assert labkit.check("gemm-mlu", ANSWERS / f"{points}.py").score == points


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("(weights, work, K", "(weights, work + K * N, K", "not in WRAM's order"),
        ("fill_wram(weights, a);", "__memcpy(weights, a, sizeof weights, NRAM2WRAM);", "as it came"),
    ],
)
def test_a_wrong_layout_in_wram_is_named(tmp_path, right, wrong, words):
    (tmp_path / "tiles.mlu").write_text((ANSWERS / "tiles.mlu").read_text().replace(right, wrong))
    report = labkit.check("gemm-mlu", shutil.copy(ANSWERS / "70.py", tmp_path), step="kernel")
    assert words in report.to_text()
