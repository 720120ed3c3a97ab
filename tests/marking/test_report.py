import dataclasses
import json
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.marking import Figure, Report, StepReport, Tier
from labkit.marking.report import ReportError


def report_with(text):
    return Report(
        assignment="sbc-mlu",
        score=60,
        rubric=text,
        marks={text: 60, "other": 70},
        summary=text,
        tiers=(
            Tier(60, True, text),
            Tier(70, False, text, f"{text}\n    {text}"),
            Tier(80, False, text, reached=False),
        ),
        edition="builtin",
        model=text,
        sample_size=8,
        device="mlu270",
        labkit_version="0.1.0",
        answer_hash="a" * 64,
        rubric_hash="b" * 64,
        device_hash="c" * 64,
        figures=(Figure(text, text),),
        notes=(text,),
    )


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_json_has_the_public_keys_and_reads_back():
    report = dataclasses.replace(report_with("words"), latency_ms=1.5)
    fields = json.loads(report.to_json())
    assert fields.keys() >= {"version", "score", "edition", "latency_ms", "accuracy", "float_accuracy", "tiers"}
    assert fields["tiers"][0].keys() >= {"points", "passed", "reason"}
    assert Report.from_json(report.to_json()) == report


def test_a_report_names_its_timing_model_and_an_old_one_had_the_first():
    report = dataclasses.replace(report_with("words"), timing_model=2)
    assert "timing model 2" in " ".join(report.to_text().split())
    old = {name: value for name, value in report.to_dict().items() if name != "timing_model"} | {"version": 1}
    assert Report.from_dict(old).timing_model == 1


@pytest.mark.parametrize(
    ("text", "message"), [('{"version": 3}', "Upgrade labkit"), ("[]", "not a labkit report"), ("{", "not a labkit")]
)
def test_what_is_not_a_report_of_this_version_is_refused(text, message):
    with pytest.raises(ReportError, match=message):
        Report.from_json(text)


def test_a_students_text_stays_text_in_the_page():
    text = '</td><script>alert("x")</script><img src=x onerror=f()> ${a} & ${b}'
    for report in (report_with(text), StepReport("sbc-mlu", "kernel", False, text, text)):
        page = Page(report._repr_html_())
        assert text in page.text
        assert page.tags <= {"div", "b", "span", "table", "tr", "td"}
        assert page.attributes == {"style", "class"}


@given(st.text(st.characters(codec=None, exclude_categories=())))
def test_no_text_can_steer_a_terminal_or_add_to_the_page(text):
    report = report_with(f"x\x1b[2J{text}")
    shown = report.to_text()
    shown.encode()
    assert not any(character < " " for character in shown.replace("\n", ""))
    assert Page(report.to_html()).tags <= {"div", "b", "span", "table", "tr", "td"}


def test_both_forms_show_both_marks_and_say_simulated():
    report = report_with("textbook")
    for shown in (report.to_text(), Page(report.to_html()).text):
        for words in ("60 / 100", "70 under other", "simulated", "builtin", "8 samples", "not yet"):
            assert words in shown
