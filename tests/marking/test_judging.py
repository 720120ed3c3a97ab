"""The rubrics' arithmetic and wording, on made-up measurements. test_answers.py does the same with real answers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import labs
from labkit.marking.judging import judge
from labkit.marking.measures import AnswerError, CaseResult, Reading
from labkit.marking.rubric import load_rubric

TEXTBOOK = load_rubric(labs.find("sbc-mlu"), "textbook")
PERFECT = {
    "diff1": 0,
    "worst_error": 0,
    "inputs_unchanged": True,
    "kernel_ms": 0.1,
    "in_graph": True,
    "quantised_accuracy": 1,
    "accuracy_change": 0,
    "saving_ms": 45,
    "identical_outputs": True,
}


def case(earns_credit=True, **changes):
    readings = {name: Reading(value) for name, value in (PERFECT | changes).items()}
    return CaseResult("a case", readings, earns_credit=earns_credit)


class MadeUp:
    def __init__(self, results=None, **changes):
        self.values = PERFECT | changes
        self.results = results or [case(**changes)]
        self.asked = set()

    def cases(self, *measures):
        return self.results

    def read(self, measure):
        self.asked.add(measure)
        if isinstance(self.values[measure], AnswerError):
            raise self.values[measure]
        return Reading(self.values[measure], f"advice on {measure}")


@pytest.mark.parametrize(
    ("measure", "just_enough", "too_little", "score_with", "score_without"),
    [
        ("diff1", 0.01, 0.0101, 100, 0),
        ("worst_error", 1.0, 1.01, 80, 0),
        ("worst_error", 0.125, 0.13, 100, 80),
        ("inputs_unchanged", True, False, 100, 0),
        ("kernel_ms", 29.999, 30, 100, 50),
        ("in_graph", True, False, 100, 60),
        ("quantised_accuracy", 0.95, 0.949, 100, 60),
        ("accuracy_change", 0.05, 0.0501, 70, 60),
        ("accuracy_change", 0.01, 0.0101, 80, 70),
        ("accuracy_change", 0.001, 0.0011, 100, 80),
        ("saving_ms", 0, -0.01, 70, 60),
        ("saving_ms", 10, 9.99, 80, 70),
        ("saving_ms", 25, 24.99, 90, 80),
        ("saving_ms", 40, 39.99, 100, 90),
        ("identical_outputs", True, False, 100, 90),
    ],
)
def test_each_textbook_condition_at_its_edge(measure, just_enough, too_little, score_with, score_without):
    assert judge(TEXTBOOK, MadeUp(**{measure: just_enough})).score == score_with
    assert judge(TEXTBOOK, MadeUp(**{measure: too_little})).score == score_without


@given(st.floats(-50, 60), st.floats(0, 0.1), st.booleans())
def test_the_mark_follows_the_textbooks_table(saving, change, identical):
    expected = 60
    for points, holds in (
        (70, change <= 0.05 and saving >= 0),
        (80, change <= 0.01 and saving >= 10),
        (90, change <= 0.001 and saving >= 25),
        (100, identical and saving >= 40),
    ):
        expected = points if holds and expected == points - 10 else expected
    judgement = judge(TEXTBOOK, MadeUp(saving_ms=saving, accuracy_change=change, identical_outputs=identical))
    assert judgement.score == expected
    assert [tier.passed for tier in judgement.tiers] == [tier.points <= expected for tier in judgement.tiers]


def test_partial_credit_is_the_share_of_cases_that_an_empty_kernel_would_fail():
    fault = CaseResult("a case", fault=AnswerError("race", "It stopped."))
    results = [case(), case(diff1=0.5), fault, case(), case(earns_credit=False)]
    assert judge(TEXTBOOK, MadeUp(results)).score == 25


def test_the_model_is_not_run_for_a_wrong_kernel():
    attempt = MadeUp(diff1=0.5)
    judge(TEXTBOOK, attempt)
    assert attempt.asked == set()


def test_a_failed_tier_gives_the_value_the_need_and_the_advice():
    tier = judge(TEXTBOOK, MadeUp(saving_ms=18.23)).tiers[3]
    assert (tier.points, tier.status) == (90, "not yet")
    assert tier.reason == "The model is 18.2 ms faster than the unedited one; at least 25 ms needed."
    assert tier.advice == "advice on saving_ms"


@pytest.mark.parametrize(("saving", "words"), [(39.9999, "is 39.9999 ms faster"), (-3, "is 3 ms slower")])
def test_a_near_miss_or_a_loss_does_not_read_as_a_pass(saving, words):
    assert words in judge(TEXTBOOK, MadeUp(saving_ms=saving)).tiers[-1].reason


def test_a_tier_that_only_forbids_a_loss_says_so():
    tiers = judge(TEXTBOOK, MadeUp(diff1=0.5)).tiers
    assert "the model is no slower than the unedited one" in tiers[1].reason
    assert "the model is at least 10 ms faster than the unedited one" in tiers[2].reason


def test_a_fault_of_the_installation_is_not_a_mark():
    attempt = MadeUp()
    attempt.read = lambda measure: open("/no/such/weights")  # noqa: SIM115
    with pytest.raises(OSError):
        judge(TEXTBOOK, attempt)
