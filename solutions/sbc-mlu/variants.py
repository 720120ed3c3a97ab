"""Derives the lesson and the answers for a variant of SBC, which fuses one more step."""

import re

from labkit.marking.variants import LESSON, rewritten

INTRINSICS = {"Mul": "cycle_mul", "Minimum": "cycle_minequal", "Maximum": "cycle_maxequal"}
SCALAR = {"Mul": "{} * {}", "Minimum": "min({}, {})", "Maximum": "max({}, {})"}
WORDS = {
    "Mul": "multiplies each channel by a gain",
    "Minimum": "limits each channel to at most a ceiling",
    "Maximum": "raises each channel to at least a floor",
}
MEANS = ("123.68", "116.78", "103.94")


def both(problem, value, mean, number):
    """The two steps on one element, as Python."""
    step = SCALAR[problem.op].format
    return f"{step(value, number)} - {mean}" if problem.comes_first else step(f"({value} - {mean})", number)


def lesson(text, problem, more=""):
    """What the lessons of both machines say of the further step."""
    when, numbers = "Before" if problem.comes_first else "After", "{:g} for red, {:g} for green and {:g} for blue"
    note = (
        f"# **Your course's operator has one more step.** {when} it subtracts the means, it {WORDS[problem.op]}:\n"
        f"# {numbers.format(*problem.values)}. That is three more stock nodes, of the op `{problem.op}`.\n"
        '# Each step is computed in half. The role `"${subs}"` stands for all six nodes.\n#\n'
    )
    if problem.op == "Mul":
        note += "# Stock nodes behind your operator undo the gain, since this EAST was trained without one.\n#\n"
    order = ["Sub", problem.op][:: -1 if problem.comes_first else 1]
    table = f"np.array({list(problem.values)}, np.float16)"
    numpy = both(problem, "images", "np.array([123.68, 116.78, 103.94], np.float16)", table)
    text = re.sub(
        r"(?m)^(#.*▶ )Sub (\d{3}\.\d\d)",
        lambda found: found[1] + " ▶ ".join(order).replace("Sub", found[0][-10:]),
        text,
    )
    return rewritten(
        text,
        ("# **S**plit, su**B**", f"{note}# **S**plit, su**B**"),
        ("103.94 from blue.\n", f"103.94 from blue.\n# {when} that, it {WORDS[problem.op]}, as step 1 says.\n{more}"),
        ("images - np.array([123.68, 116.78, 103.94], np.float16)", re.sub(r"\b(min|max)\(", r"np.\1imum(", numpy)),
        ("three Subs ─▶", "six nodes ──▶"),
    )


def derive(name, text, problem):
    if name.startswith("answers/c/"):
        return ""
    if name == LESSON:
        more = f"# On the card, `bang.{INTRINSICS[problem.op]}` does that step, with a mask of its own (see step 3).\n"
        text = lesson(text, problem, more)
    if "bang.cycle_sub(" not in text:  # a scalar rung
        text = re.sub(r"(tile\[.*?\]) -= ", r"\1 = \1 - ", text)
        for mean, number in zip(MEANS, problem.values, strict=True):
            text = re.sub(rf"= (\w+\[.*?\]) - {mean}", lambda found: "= " + both(problem, found[1], mean, number), text)  # noqa: B023
        return text

    def with_second_mask(found):
        lines = [found[0], found[0].replace("cycle_sub", INTRINSICS[problem.op]).replace("means", "numbers")]
        return "".join(lines[::-1] if problem.comes_first else lines)

    filling = "".join(f"        numbers[i + {place}] = {number}\n" for place, number in enumerate(problem.values))
    return rewritten(
        re.sub(r"(?m)^ +bang.cycle_sub\(.*\n", with_second_mask, text),
        (
            "    means = bang.nram(MASK, np.float16)\n",
            "    means, numbers = bang.nram(MASK, np.float16), bang.nram(MASK, np.float16)\n",
        ),
        ("means[i + 2] = 103.94\n", f"means[i + 2] = 103.94\n{filling}"),
    )
