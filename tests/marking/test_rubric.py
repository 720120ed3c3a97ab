import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import labs
from labkit.errors import LabkitError
from labkit.marking.rubric import RubricError, load_rubric, standard_rubrics

TASK = labs.find("sbc-mlu")
STRICT = standard_rubrics(TASK)["strict"].read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("评分 rubrics") / "own.toml"

    def load(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_rubric(TASK, path)

    return load


def limits(tier):
    return {(each.measure.name, each.comparison, each.limit) for each in tier.conditions}


def test_the_textbook_rubric_holds_the_textbooks_table():
    tiers = {tier.points: limits(tier) for tier in load_rubric(TASK, "textbook").tiers}
    assert list(tiers) == [60, 70, 80, 90, 100]
    assert tiers[60] >= {("diff1", "at_most", 0.01), ("kernel_ms", "under", 30)}
    assert tiers[70] >= {
        ("in_graph", "at_least", 1),
        ("accuracy_change", "at_most", 0.05),
        ("saving_ms", "at_least", 0),
    }
    assert tiers[80] == {("accuracy_change", "at_most", 0.01), ("saving_ms", "at_least", 10)}
    assert tiers[90] == {
        ("worst_error", "at_most", 0.125),
        ("accuracy_change", "at_most", 0.001),
        ("saving_ms", "at_least", 25),
    }
    assert tiers[100] == {("identical_outputs", "at_least", 1), ("saving_ms", "at_least", 40)}


@pytest.mark.parametrize("assignment", ["sbc-mlu", "nms-mlu", "bmm-mlu"])
def test_strict_is_the_textbook_plus_a_limit_on_cycles_from_70(assignment):
    textbook, strict = (load_rubric(labs.find(assignment), name) for name in ("textbook", "strict"))
    assert (textbook.device, textbook.step_limit) == (strict.device, strict.step_limit)
    for loose, tight in zip(textbook.tiers, strict.tiers, strict=True):
        if assignment == "nms-mlu" and tight.points <= 70:
            continue  # There textbook asks only for the course's calls at 60, and for the launcher's own at 70.
        assert limits(loose) <= limits(tight)
        added = [name for name, _, _ in limits(tight) - limits(loose)]
        assert added == ["workload_cycles" if assignment == "bmm-mlu" else "kernel_cycles"] * (tight.points >= 70)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_rubric_means_the_same_however_it_was_saved(load, encoding):
    saved = load(f"# 严格评分标准\n{STRICT}".replace("\n", "\r\n").encode(encoding))
    standard = load_rubric(TASK, "strict")
    assert (saved.tiers, saved.digest) == (standard.tiers, standard.digest)


def test_spaces_pasted_from_a_web_page_are_spaces(load):
    assert load(STRICT.replace(" ", "\xa0")).digest == load(STRICT).digest


def test_the_digest_changes_with_a_limit(load):
    assert load(STRICT.replace("under = 30", "under = 31")).digest != load(STRICT).digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 2", "version = 3", "version 3.*Upgrade labkit"),
        ("version = 2", "", "version is missing"),
        ("version = 2", "version = true", "whole number"),
        ('"sbc-mlu"', '"nms-mlu"', "for the assignment 'nms-mlu'"),
        ('"mlu270"', '"tpu"', "no device 'tpu'"),
        ("partial_credit = 50", "partial_credit = 70", "from 0 to 60"),
        ("partial_credit", "partial_credits", "Did you mean partial_credit"),
        ("[tiers.100]", "[tiers.110]", "from 1 to 100"),
        ("[tiers.100]", "[tiers.90]", r"line \d+"),
        ("[tiers.100]", "[tiers.95]\n[tiers.100]", "points would be free"),
        ("kernel_ms.under", "kernel_sm.under", r"in \[tiers.60\].*Did you mean kernel_ms"),
        ("kernel_ms.under", "kernel_ms.below", "no comparison 'below'"),
        ("kernel_ms.under", "kernel_ms.times_reference", "no comparison"),
        ("kernel_ms.under", "kernel_ms", "needs a comparison"),
        ("under = 30", 'under = "30 ms"', "no quotes and no unit"),
        ("under = 30", "under = nan", "finite"),
        ("at_most = 0.05", "at_most = 5", "write 0.05 for 5%"),
        ("in_graph = true", "in_graph = false", "leave the line out"),
        ("[tiers.60]", "[measured]\nother_cycles = 5\n[tiers.60]", "kernel_cycles is not under"),
        ('"mlu270"', '"caslab"', "line 5,.*other machine"),
        ("[tiers.60]", "[tiers.75]", "when a case passes"),
        ("version = 2", "version = " + "[" * 5000, "nested too deeply"),
        ("version = 2", "version = " + "9" * 5000, "cannot be used"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(load, old, new, message):
    assert old in STRICT
    with pytest.raises(RubricError, match=message) as refusal:
        load(STRICT.replace(old, new))
    assert "own.toml" in str(refusal.value)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(RubricError, match="textbook or strict"):
        load_rubric(TASK, "stric")


def test_a_huge_file_is_refused(load):
    with pytest.raises(LabkitError, match="limit"):
        load(STRICT + "#" * 100_000)


@given(st.data())
def test_any_value_anywhere_gives_a_rubric_or_a_rubric_error(load, data):
    lines = STRICT.splitlines()
    index = data.draw(st.sampled_from([number for number, line in enumerate(lines) if " = " in line]))
    value = data.draw(st.sampled_from(["-1", "0", "1e400", "[]", "{}", "{a = 1}", '""', "true", "2026-01-01", "1.5"]))
    lines[index] = f"{lines[index].split(' = ')[0]} = {value}"
    try:
        rubric = load("\n".join(lines))
    except RubricError as error:
        assert "own.toml" in str(error)
    else:
        assert len(rubric.tiers) == 5
