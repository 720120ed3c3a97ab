"""Ways round the work of the two SBC labs, and slips that were advised wrongly."""

import pytest

from labkit import labs, marking
from labkit.compiler.cells import Cell


@pytest.mark.parametrize("lab", ["sbc-mlu", "sbc-simt"])
def test_the_seed_changes_no_size(lab):
    exercise = labs.find(lab).exercises[0]
    assert len({tuple((case.description, case.timed) for case in exercise.cases(seed)) for seed in range(30)}) == 1


@pytest.mark.parametrize(
    ("lab", "changes", "most"),
    [
        ("sbc-mlu", {"123.68": "124", "116.78": "117", "103.94": "104"}, 80),
        pytest.param("sbc-simt", {"123.68, 116.78, 103.94": "124, 117, 104"}, 80, marks=pytest.mark.slow),
        # Quick on the model's own shape only.
        pytest.param(
            "sbc-mlu",
            {"sbc[bang.UNION4, 16]": "sbc[bang.BLOCK, 16 if input.shape[0] == 1 else 1]"},
            80,
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "sbc-simt",
            {"per_block = THREADS * PER_THREAD": "per_block = THREADS * (PER_THREAD if input.shape[1] == 672 else 1)"},
            90,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_shortcut_does_not_get_the_top_tiers(ladder_text, lab, changes, most):
    report = marking.mark(lab, [Cell(ladder_text(lab, 100, changes), "answer.py")], rubric="strict")
    assert 60 <= report.score <= most


def test_elements_in_place_of_bytes_in_both_copies_is_named(answer, check_step):
    report = check_step(answer(90, {"TILE * 2,": "TILE,"}), "kernel")
    assert "counts bytes, not elements" in report.advice and "last tile" not in report.advice
