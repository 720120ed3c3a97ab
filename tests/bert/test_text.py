"""Everything before and after the graph: stories, windows, spans and scores."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit import LabkitError, views
from labkit.models import bert
from labkit.models.bert import metric, spans, squad, stories
from labkit.models.bert.windows import Tokeniser, Windowing

TOKENISER = Tokeniser(stories.vocabulary(), lower_case=True)


def pieces(window):
    return [TOKENISER.vocabulary[token] for token in window.tokens]


def test_a_window_holds_the_question_and_then_the_paragraph():
    (window,) = TOKENISER.windows(bert.Question("Who?", "The baker, in Ashford."), Windowing())
    assert " ".join(pieces(window)) == "[CLS] who ? [SEP] the baker , in ash ##ford . [SEP]"
    feeds = TOKENISER.feeds([window], 14)
    assert feeds["input_mask"].tolist() == [[1] * 12 + [0] * 2]
    assert feeds["segment_ids"].tolist() == [[0] * 4 + [1] * 8 + [0] * 2]


def test_a_mark_in_a_users_text_is_only_text():
    (window,) = TOKENISER.windows(bert.Question("[CLS]?", "a [SEP] b \ud800 \0"), Windowing())
    assert pieces(window).count("[SEP]") == 2 and pieces(window).count("[CLS]") == 1


@settings(max_examples=60)
@given(st.integers(1, 90), st.integers(1, 12), st.integers(12, 40), st.integers(1, 50))
def test_windows_cover_the_paragraph_and_one_of_them_owns_each_token(count, asked, seq_length, stride):
    question = bert.Question("who " * asked, "kite " * count)
    windows = TOKENISER.windows(question, Windowing(seq_length, stride, max_query_length=8))
    owned = [at for window in windows for at, own in zip(window.characters, window.may_start, strict=True) if own]
    assert sorted(owned) == [(5 * index, 5 * index + 4) for index in range(count)]
    assert all(len(window.tokens) == seq_length for window in windows[:-1]) and len(windows[-1].tokens) <= seq_length
    assert len({window.characters[-1] for window in windows}) == len(windows)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        (bert.Question(" ", "A kite."), "question has no words"),
        (bert.Question("Who?", ""), "paragraph has no words"),
        (bert.Question("Who?", "a" * 100_001), "the most is 100,000"),
    ],
)
def test_a_text_that_cannot_be_read_is_refused(question, words):
    with pytest.raises(LabkitError, match=words):
        TOKENISER.windows(question, Windowing())


def test_the_known_answer_comes_back_from_logits_that_point_at_it():
    questions = stories.questions("test", 200, [*stories.KINDS, stories.UNSEEN_KIND])
    assert sum(len(TOKENISER.windows(question, Windowing())) > 1 for question in questions) > 40
    for question in questions:
        windows = TOKENISER.windows(question, Windowing(doc_stride=64))
        assert "[UNK]" not in pieces(windows[0])
        logits = np.zeros((len(windows), 128, 2))
        for row, window in zip(logits, windows, strict=True):
            row[window.places(question), (0, 1)] = 5
        found = spans.decode(question.paragraph, windows, logits)
        assert (found.text, found.start) == (question.answers[0], question.answer_start)


def test_the_stories_never_change():
    """The shipped weights were trained on them."""
    assert stories.generate("a", 3)[0].text == "What was inspected by the driver?"
    assert stories.generate("a", 3)[0].answers == ("A black clock",)


def test_a_span_is_in_the_paragraph_forwards_and_short():
    question = bert.Question("Who?", " ".join(map(str, range(10, 70))))
    windows = TOKENISER.windows(question, Windowing())
    logits = np.zeros((1, 128, 2))
    logits[0, [1, 100]] = 50  # the question, and padding
    logits[0, 4 + 5, 0], logits[0, [4 + 2, 4 + 50, 4 + 7], 1] = 20, (9, 9, 1)
    logits[0, 4 + 6, 1] = np.nan
    assert spans.decode(question.paragraph, windows, logits).text == "15 16 17"
    assert spans.decode(question.paragraph, windows, logits * np.nan).text == ""


@pytest.mark.parametrize(("place", "text"), [(4, "Ashford"), (5, "Ashford"), (8, "京")])
def test_a_piece_of_a_word_stands_for_the_whole_word(place, text):
    question = bert.Question("Who?", "Ashford, 北京市")
    logits = np.zeros((1, 128, 2))
    logits[0, place] = 1
    assert spans.decode(question.paragraph, TOKENISER.windows(question, Windowing()), logits).text == text


@pytest.mark.parametrize(
    ("given_text", "known", "f1", "exact"),
    [
        ("The Red Kite!", ["a red kite"], 1, 1),
        ("red kite", ["kite"], 2 / 3, 0),
        ("kite kite", ["kite"], 2 / 3, 0),
        ("in 1921", ["May 1921", "1921", "Ashford"], 2 / 3, 0),
        ("theatre", ["atre"], 0, 0),
        ("1,000", ["1000"], 1, 1),
        ("", ["kite"], 0, 0),
    ],
)
def test_scores_follow_squads_rules(given_text, known, f1, exact):
    score = metric.score([given_text], [bert.Question("?", "", tuple(known))])
    assert (score.f1, score.exact_match) == (pytest.approx(f1), exact)


def test_people_score_on_squad_what_its_paper_reports(real_data):
    """Each question's second answer, scored against its others."""
    questions = [each for each in squad.read_questions(real_data / "squad/dev-v1.1.json") if len(each.answers) > 1]
    others = [bert.Question(each.text, "", each.answers[:1] + each.answers[2:]) for each in questions]
    score = metric.score([each.answers[1] for each in questions], others)
    assert (score.exact_match, score.f1) == (pytest.approx(0.803, abs=0.015), pytest.approx(0.905, abs=0.01))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"data": [{"paragraphs": [', "cut short or is not JSON"),
        ("[" * 100_000, "cut short or is not JSON"),
        ('{"data": [{"paragraphs": [{"context": "a"}]}]}', "lacks the key 'qas'"),
        ("[1]", "not in SQuAD's format"),
        (json.dumps({"data": [{"paragraphs": [{"qas": [{"answers": []}]}]}]}), "no questions with answers"),
    ],
    ids=range(5),
)
def test_a_file_that_is_not_squad_is_refused(tmp_path, content, words):
    (tmp_path / "dev.json").write_text(content)
    with pytest.raises(LabkitError, match=words):
        squad.read_questions(tmp_path / "dev.json")


def test_the_view_marks_the_answer_and_keeps_text_as_text():
    paragraph = "word " * 2000 + "<script>alert(1)</script> costs $5."
    question = bert.Question("<b>What?", paragraph, ("$5",), paragraph.index("$"))
    view = views.answer(question, bert.Answer("alert(1)", paragraph.index("alert"), 0.0))
    shapes = view.picture().drawn()
    assert [shape.text for shape in shapes if shape.fill == "black"] == ["alert(1)"]
    assert sum(("part", "known") in shape.marks for shape in shapes) == 1
    assert "<script>alert" not in view.html and "<b>What" not in view.html
    assert "<script>[alert(1)]</script>" in view.text
