"""Believable mistakes in nms_detection: the cases catch each one, at home and in class, and say what it is."""

import pytest

from labkit.labs.nms.contract import Function
from labkit.marking.measures import PUBLIC_SEED, Conditions
from labkit.marking.trials import run_cases

STORE_BACK = "            bang.memcpy(scores[start:], tile, n * tile.itemsize, outward(src))\n"
LAST_FLUSH = "dst != bang.NRAM and waiting:"

# The ladder answer that is spoilt, the changes, and what the feedback must say.
MISTAKES = {
    "the last segment is lost": (
        90,
        {"range(0, count, segment)": "range(0, max(count - segment, 0) + (count > 0), segment)"},
        "last boxes were never looked at",
    ),
    "the shares are rounded down": (
        90,
        {"(input_box_num + split_mode - 1) // split_mode": "input_box_num // split_mode"},
        "last core's share",
    ),
    "no barrier before reading": (90, {"    bang.sync_cluster()\n    owner": "    owner"}, "sync_cluster"),
    "no barrier after reading": (90, {"    bang.sync_cluster()  # or a": "    # or a"}, "race"),
    "a core stops on its own score": (
        90,
        {"        index, owner = first": "        else:\n            break\n        index, owner = first"},
        "barrier",
    ),
    "only core 0 returns the count": (
        90,
        {"    return kept\n": "    return kept * (bang.coreId == 0)\n"},
        "different counts",
    ),
    "no flush at keep_num": (
        90,
        {LAST_FLUSH: "dst != bang.NRAM and waiting and kept < keep_num:"},
        "keep_num is reached",
    ),
    "every flush lands at the start": (90, {"output[5 * first :]": "output"}, "Over 256 boxes"),
    "the index is read as a float": (
        90,
        {"result.view(np.uint16)[1]": "int(result[1])", "result.view(np.uint32)[1]": "int(result[1])"},
        "never as a float",
    ),
    "the index lacks its segment's start": (90, {"best, start + place": "best, place"}, "Add the start of the segment"),
    "the index crosses cores as a half": (
        90,
        {"sram.view(np.int32), sram[8:]": "sram, sram[8:]", "indices[owner],": "int(indices[owner]),"},
        "cannot count past 2,048",
    ),
    "the padding is not zeroed": (90, {"    bang.write_zero(tile[length - 64 :], 64)\n": ""}, "uninitialised"),
    "a later segment wins a tie": (90, {"if best > score:": "if best >= score:"}, "lowest index must win"),
    "a later core wins a tie": (90, {"posts[core] > score": "posts[core] >= score"}, "lowest index must win"),
    "a score at the threshold is kept": (
        90,
        {"score <= thresh_score": "score < thresh_score", "score > thresh_score": "score >= thresh_score"},
        "not above thresh_score",
    ),
    "the winner is left to suppress itself": (90, {"scores[index - first] = 0": "pass"}, "box of no area"),
    "the scores are not stored back": (90, {STORE_BACK: ""}, "Store each segment's scores back"),
    "sides have a + 1": (
        70,
        {
            "other[0]), 0)": "other[0]) + 1, 0)",
            "other[1]), 0)": "other[1]) + 1, 0)",
            **{
                f"({b}[{n + 2}] - {b}[{n}])": f"({b}[{n + 2}] - {b}[{n}] + 1)" for b in ("box", "other") for n in (0, 1)
            },
            "if beats(": "if kept and beats(",
        },
        "have a + 1",
    ),
    "negative sides are multiplied": (90, {"    bang.active_relu(side, side, length)\n": ""}, "negative width"),
    "the union counts twice": (90, {"    bang.sub(union, union, shared, length)\n": ""}, "shared part twice"),
    "input_stride is ignored": (90, {"[first:], input_stride": "[first:], input_box_num"}, "input_stride apart"),
    "output_stride is ignored": (
        90,
        {"save(output_data, output_stride": "save(output_data, keep_num"},
        "output_stride",
    ),
    "save_method is ignored": (90, {"if save_method == 0 else (number, stride)": ""}, "other layout"),
    "buffer_size is taken for elements": (90, {"buffer_size // buffer.itemsize": "buffer_size"}, "out-of-bounds"),
    "it declares memory of its own": (
        90,
        {"result, staged = buffer,": "result, staged = bang.nram(64, buffer.dtype),"},
        "no memory of its own",
    ),
    "it wipes the winner's box": (
        70,
        {"        scores[index] = 0": "        boxes[index] = 0\n        scores[index] = 0"},
        "writes to input_data_box",
    ),
    "it returns nothing": (90, {"    return kept\n": ""}, "must end with return"),
    "packing overflows": (100, {"total + found > PACKED": "False"}, "none of the input's"),
    "packing loses the indices": (100, {"save_method != 2 and room": "room"}, "own index"),
    "the loop never ends": (90, {"        kept += 1\n": "", "scores[index - first] = 0": "pass"}, "step-limit"),
}


def first_failure(function, seed, only_hidden):
    """The words for the first case that fails, as a report would show them."""
    trial, conditions = Function(), Conditions("builtin", "mlu270", 400_000_000, seed, lambda stage: None)
    for case in trial.cases(seed):
        if case.hidden or not only_hidden:
            (result,) = run_cases(trial, function, [case], conditions).results
            wrong = [reading.advice for reading in result.readings.values() if not reading.value]
            if result.fault or wrong:
                return "\n".join([result.title, str(result.fault or ""), *wrong])
    return None


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_caught_and_named(mistake, answer, define):
    points, changes, words = MISTAKES[mistake]
    function = define(answer(points, changes)).nms_detection
    assert words in first_failure(function, PUBLIC_SEED, only_hidden=False)
    assert first_failure(function, "a course's secret", only_hidden=True).startswith("a hidden case\n")


def test_four_cores_may_all_write_the_same_output(answer, define):
    source = answer(90, {"bang.coreId == 0 and dst": "dst", "if bang.coreId == 0:": "if True:"})
    assert first_failure(define(source).nms_detection, PUBLIC_SEED, only_hidden=False) is None


@pytest.mark.slow
def test_a_wrong_function_earns_its_share_of_the_cases_and_a_lazy_one_nothing(answer, mark):
    report = mark(answer(*MISTAKES["no flush at keep_num"][:2]), rubric="strict")
    assert report.marks["textbook"] >= 60  # The course's calls never reach keep_num.
    assert 30 < report.score < 50 and "keep_num is reached" in report.tiers[0].advice
    lazy = answer(60, {"    scores, boxes = input": "    return 0\n    scores, boxes = input"})
    assert mark(lazy).score == 0


def test_a_hidden_case_gives_away_no_value(answer, define):
    function = define(answer(*MISTAKES["the index is read as a float"][:2])).nms_detection
    assert "should be (" in first_failure(function, PUBLIC_SEED, only_hidden=False)
    assert "should be" not in first_failure(function, "secret", only_hidden=True)


@pytest.mark.parametrize(
    ("step", "changes", "words"),
    [
        ("operator", {"neth, confidence_thresh, nms_thresh,": "neth, 0.3, nms_thresh,"}, "every attribute"),
        ("operator", {"netw, neth, confidence_thresh, nms": "416, 416, confidence_thresh, nms"}, "two heads"),
        ("operator", {"split_mode=4,": "split_mode=2,"}, "1 or 4"),
        ("operator", {"200 * 1024": "640"}, "counts bytes"),
        ("operator", {"200 * 1024": "500 * 1024"}, "capacity"),
        ("operator", {"64 + 7 * maxBoxNum": "7 * maxBoxNum"}, '"shape" gives'),
        ("segments", {"save_method,\n):": "\n):"}, "must take these, in this order"),
        ("quantisation", {"std = 255.0": "std = 1.0"}, "[preprocess]"),
        ("graph", {'"confidence_thresh": 0.005': '"confidence_thresh": 0.05'}, "is marked with 0.005"),
        ("graph", {'"${anchors}"': "[10, 13] "}, "biases"),
        ("graph", {'["${heads}"]': '["head_2", "head_1", "head_0"]'}, "coarsest head first"),
        ("graph", {'"core_num": 4': '"core_num": 16'}, "marked on 4 cores"),
    ],
)
@pytest.mark.slow
def test_a_mistake_outside_the_function_is_named(step, changes, words, answer, check_step):
    report = check_step(answer(100, changes), step)
    assert not report.passed and words in f"{report.reason}\n{report.advice}"
