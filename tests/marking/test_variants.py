"""A course's variant: no published answer solves it, and labkit derives the answers that do."""

import json

import pytest

from labkit import labs, marking, practice
from labkit.course.folder import create_course
from labkit.course.grading.terms import Job, course_terms
from labkit.course.release import release
from labkit.loading import load
from labkit.marking import carried, catalogue
from labkit.marking.trials import Trial
from labkit.runtime import devices

CODES = [f"code{number}" for number in range(20)]


@pytest.fixture(autouse=True)
def no_variant_is_left_in_use(monkeypatch):
    monkeypatch.setattr(catalogue, "_course", None)
    monkeypatch.setattr(catalogue, "_variants", {})


def first_error(lab, path):
    """The worst element's error on the first case. The first tier allows 1."""
    (exercise,) = lab.exercises
    with devices.device(lab.device):
        return Trial(exercise, exercise.take(load(path)), exercise.cases(0)[0]).readings["worst_error"].value


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sbc-mlu", "sbc-simt"])
def test_over_20_variants_of_sbc_the_published_answers_fail_and_the_derived_best_is_exact(name):
    published = labs.find(name)
    assert {first_error(published, path) for path in published.files.answers.rglob("*.py")} == {0}
    for lab in (labs.find(name, code) for code in CODES):
        # The published answers all give the same bits, so one stands for the others.
        assert first_error(lab, published.files.answers / "100.py") > 1, lab.variant
        assert first_error(lab, lab.files.answers / "100.py") == 0, lab.variant


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sbc-mlu", "sbc-simt"])
def test_each_kind_of_sbc_variant_runs_in_the_model(name):
    kinds = {(lab.problem.op, lab.problem.comes_first): lab for lab in (labs.find(name, str(n)) for n in range(40))}
    assert len(kinds) == 6
    for lab in kinds.values():
        report = marking.mark(lab, marking.read_answer(name, lab.files.answers / "100.py"), rubric="strict")
        assert set(report.marks.values()) == {100} and report.accuracy > 0.85, report


def test_a_course_keeps_its_variant_and_its_notebook_carries_it(tmp_path):
    course = create_course(tmp_path, ["sbc-simt", "qbn"], variant=True)
    code = catalogue.variant_file(tmp_path, "sbc-simt").read_text().strip()
    notebook = release(course, "sbc-simt") / "sbc-simt.ipynb"
    text = notebook.read_text(encoding="utf-8")
    assert (
        "one more step" in text and "NUMBERS" not in text and (tmp_path / "secret-seed.txt").read_text()[:8] not in text
    )
    assert carried.carried_by("sbc-simt", marking.read_answer("sbc-simt", notebook)).variant == code
    assert "NUMBERS" in (tmp_path / "variants/sbc-simt/answers/100.py").read_text(encoding="utf-8")

    settings = tmp_path / "labkit.toml"
    settings.write_text(settings.read_text().replace("variant = true", "variant = false"))
    published = labs.find("sbc-simt", "").files.answers / "100.py"
    job = Job(course_terms(tmp_path, "sbc-simt", "sbc-simt"), tuple(marking.read_answer("sbc-simt", published)))
    catalogue.use_course(tmp_path / "elsewhere")
    report = Job.from_dict(json.loads(json.dumps(job.to_dict()))).run().report
    assert report.score < 60 and code in report.model and "Only the means" in report.tiers[0].advice


def test_a_self_check_follows_the_notebooks_variant():
    plain = labs.find("sbc-mlu").problem.reference
    assert practice.check("sbc_numpy", plain)
    carried.marked_on("sbc-mlu", variant="code0")
    assert "also has a" in repr(practice.check("sbc_numpy", plain))
    assert practice.check("sbc_numpy", labs.find("sbc-mlu", "code0").problem.reference)
