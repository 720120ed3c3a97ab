"""Derives the lesson and the answers for a variant of suppression: another form of a box, and a rule for ties."""

import re
import runpy
from pathlib import Path

from labkit.labs.nms.problem import FORMS
from labkit.marking.variants import LESSON, rewritten

SHARED = runpy.run_path(str(Path(__file__).parents[1] / "nms-simt" / "variants.py"))
CORNERS = {
    "sizes": "[box[0], box[1], box[0] + box[2], box[1] + box[3]]",
    "centres": "[box[0] - box[2] * 0.5, box[1] - box[3] * 0.5, box[0] + box[2] * 0.5, box[1] + box[3] * 0.5]",
}
FROM_THE_MIDDLE = """    bang.mul_const(tile[5 * length :], sizes, 0.5, 2 * length)
    bang.sub(places, places, tile[5 * length :], 2 * length)
"""
FIVE_BOXES = {
    "sizes": "[[0, 0, 4, 4], [1, 0, 4, 4], [2, 2, 4, 4], [9, 9, 3, 3], [9, 9, 3, 2]]",
    "centres": "[[2, 2, 4, 4], [3, 2, 4, 4], [4, 4, 4, 4], [10.5, 10.5, 3, 3], [10.5, 10, 3, 2]]",
}
LAST_IN_TILE = """            if best >= score and best > thresh_score:
                bang.eq_scalar(tile[5 * length :], tile, best, length)
                score, index = best, start + bang.findlast1(tile[5 * length :], length)
"""
LAST_WINS = (
    ("elif candidate > score:", "elif candidate >= score:"),
    ("            if best > score:\n                score, index = best, start + place\n", LAST_IN_TILE),
    ("best, place = best_in_tile", "best, _ = best_in_tile"),
    (
        "> score:  # on a tie the lower core, which has the lower indices, keeps",
        ">= score:  # on a tie the later core takes",
    ),
)
"""Each answer has some of these."""


def helpers(problem, with_tiles):
    text = f"def corners_of(box):\n    return {CORNERS[problem.form]}\n\n\n@bang.func\n"
    tiles = (
        "def to_corners(tile, length):\n    places, sizes = tile[length:], tile[3 * length :]\n"
        f"{FROM_THE_MIDDLE * (problem.form == 'centres')}"
        "    bang.add(sizes, places, sizes, 2 * length)\n\n\n@bang.func\n"
    )
    return text + tiles * with_tiles


def derive(name, text, problem):
    if name.startswith("answers/c/"):
        return ""
    for old, new in LAST_WINS if problem.last_wins else ():
        text = text.replace(old, new)
    before, function = text.split("def nms_detection(")
    function = re.sub(r"\[boxes\[side \* .*? for side in range\(4\)\]", r"corners_of(\g<0>)", function)
    function = re.sub(r"(?m)^( +)load_boxes\(.*\n", r"\g<0>\1to_corners(tile, length)\n", function)
    function = re.sub(r"split_mode=\d, src=.*, buffer_size=.*,", rf'\g<0> box_form="{problem.form}",', function)
    before = rewritten(before, ("def save(", f"{helpers(problem, 'load_boxes' in before)}def save("))
    text = f"{before}def nms_detection({function}"
    return lesson(text, problem) if name == LESSON else text


def lesson(text, problem):
    planes = ", ".join(f"`{each}`" for each in FORMS[problem.form].split(", "))
    if problem.last_wins:
        text = rewritten(
            text,
            ("the lowest index wins", "the **highest** index wins"),
            ("best = scores.argmax()", "best = len(scores) - 1 - scores[::-1].argmax()"),
            (
                "as 16-bit integers.\n",
                "as 16-bit integers.\n#\n"
                "# Of equal scores, `bang.max` gives the first, as this helper must. Your `nms_detection` needs the\n"
                "# last. For that there are `bang.eq_scalar(dst, src, c, n)` and `bang.findlast1(src, n)`.\n",
            ),
            ("only with a\n# score that is strictly larger.", "with an\n# equal score too."),
        )
    return rewritten(
        text,
        (
            "the planes `x1`, `y1`, `x2` and `y2`. Return",
            f"the planes {planes}.\n# **In your course, a box is given by {SHARED['MEANING'][problem.form]},** and not "
            "by two corners.\n# Return",
        ),
        ("area is `(x2 - x1) * (y2 - y1)`", "area is `width * height`"),
        ("    x1, y1, x2, y2 = boxes\n", f"    x1, y1, x2, y2 = {SHARED['IN_NUMPY'][problem.form]}\n"),
        (
            "The last four are for your working.\n",
            "The last four are for your working.\n"
            "# It holds corners, so `nms_detection` will have to work those out after it has loaded the boxes.\n",
        ),
        ("the planes `x1`, `y1`, `x2`, `y2`, `input_stride`", f"the planes {planes}, `input_stride`"),
        ("Write score, `x1`", "Write score and the **corners** `x1`"),
        ("[[0, 0, 4, 4], [1, 0, 5, 4], [2, 2, 6, 6], [9, 9, 12, 12], [9, 9, 12, 11]]", FIVE_BOXES[problem.form]),
        ("graph, and makes three choices:", "graph, names your course's form of a box, and makes three choices:"),
    )
