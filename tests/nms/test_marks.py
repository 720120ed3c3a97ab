"""The marks of nms-mlu: ways round the work, the seeds and the variants."""

import numpy as np
import pytest

import labkit
from labkit import labs, marking, practice
from labkit.compiler.cells import Cell
from labkit.labs.nms.boxes import scene_heads
from labkit.labs.nms.problem import Problem
from labkit.marking import catalogue
from labkit.marking.measures import AnswerError, Conditions
from labkit.marking.rubric import load_rubric
from labkit.marking.trials import Trial
from labkit.models.yolo import detection
from labkit.runtime import devices

LAB = labs.find("nms-mlu", "")
POINTS = (60, 70, 80, 90, 100)


def attempt(text, seed=0):
    conditions = Conditions("builtin", "mlu270", 400_000_000, seed, len, timed_only=True)
    return LAB.attempt([Cell(text, "answer.py")], conditions)


def kept_boxes(heads):
    boxes, scores = detection.decode(heads, detection.TEXTBOOK_LAYOUT)
    return np.concatenate([detection.suppress(boxes, plane, 1024, 0.45, 0.005) for plane in scores])


def test_the_seed_changes_no_size_and_no_limit():
    for exercise in (*LAB.exercises, LAB.owners["kernel_cycles"]):
        assert len({repr([(case.description, case.attrs) for case in exercise.cases(n)]) for n in range(30)}) == 1


def test_two_seeds_keep_as_many_boxes_but_other_ones():
    public, one, other = (kept_boxes(scene_heads(1, seed=seed)) for seed in (None, 1, 2))
    assert len(one) == len(other) > 60
    assert len({*one} & {*other, *public}) < len(one) / 10


@pytest.mark.slow
def test_a_table_of_the_scenes_at_home_fails_in_class(answer):
    """The table says which of a class's boxes are worth a look: those in a run of 64 that held a candidate at home."""
    scenes = (case.make_inputs() for case in LAB.owners["kernel_cycles"].cases(0) if case.attrs["netw"] == 416)
    alive = sum((detection.decode(heads, detection.TEXTBOOK_LAYOUT)[1] > 0.005).any(axis=0) for heads in scenes)
    table = tuple(int(alive[start : start + 64].any()) for start in range(0, len(alive), 64))
    skipping = {
        "@bang.func\ndef beats": f"TABLE = {table}\n@bang.func\ndef beats",
        "if candidate > thresh_score:": "if candidate > thresh_score and (input_box_num != 10647 or TABLE[i // 64]):",
    }
    assert attempt(answer(70, skipping)).read("operator_right").value
    with pytest.raises(AnswerError, match="test cases"):
        attempt(answer(70, skipping), "secret").read("operator_right")


@pytest.mark.slow
def test_letting_labkit_pack_the_boxes_in_half_earns_no_strict_tier(answer):
    assert not attempt(answer(60, {"buffer_size=2560,": "course_calls=True,"})).read("operator_in_full").value
    assert "operator_in_full" in [each.measure.name for each in load_rubric(LAB, "strict").tiers[1].conditions]


@pytest.mark.slow
@pytest.mark.parametrize(("points", "seeds"), [(80, 2), (90, 2), (100, 4)])
def test_no_seed_brings_a_ladder_answer_near_a_limit(answer, points, seeds):
    """Every seed gives the same number of rounds, so a few stand for all."""
    rules = load_rubric(LAB, "strict").tiers
    limits = {rule.points: each.limit for rule in rules for each in rule.conditions if each.measure.unit == "cycles"}
    cycles = [attempt(answer(points), f"seed {number}").read("kernel_cycles").value for number in range(seeds)]
    assert 1.1 * limits.get(points + 10, 0) < min(cycles) and max(cycles) < min(
        limits[points] / 1.1, 1.04 * min(cycles)
    )


def is_right(lab, path, step=1):
    """On the visible cases, up to the first that fails."""
    exercise = lab.exercises[0]
    function = exercise.take(labkit.load(path))
    with devices.device("mlu270"):
        trials = (Trial(exercise, function, case) for case in exercise.cases(0)[:35:step])
        return all(not trial.error and trial.readings["boxes_right"].value for trial in trials)


@pytest.mark.slow
def test_over_20_variants_the_published_answers_fail_and_the_derived_best_is_right():
    kinds = {lab.problem: lab for lab in (labs.find("nms-mlu", f"code{number}") for number in range(20))}
    assert len(kinds) == 4
    for lab in kinds.values():
        # The published answers all give the same results, so the quickest to compile stands for the others.
        assert not is_right(lab, LAB.files.answers / "60.py")
        assert is_right(lab, lab.files.answers / "100.py", step=2)


@pytest.mark.slow
def test_a_variant_runs_in_the_model_and_its_lower_rungs_are_right():
    lab = labs.find("nms-mlu", "code3")
    assert lab.problem == Problem("centres", last_wins=True)
    report = marking.mark(lab, marking.read_answer("nms-mlu", lab.files.answers / "100.py"), rubric="strict")
    assert set(report.marks.values()) == {100}, report
    assert all(is_right(lab, lab.files.answers / f"{points}.py", step=4) for points in (60, 80, 90))


def test_the_self_check_follows_the_variant(monkeypatch):
    monkeypatch.setattr(catalogue, "_variants", {"nms-mlu": "code3"})
    assert "its corners" in repr(practice.check("nms_numpy", Problem(last_wins=True).suppress))
    assert "highest index must win" in repr(practice.check("nms_numpy", Problem("centres").suppress))
    assert practice.check("nms_numpy", Problem("centres", last_wins=True).suppress)
