"""Derives the lesson and the answers for a variant of the batched product: another layout, and a fused activation."""

import re

from labkit.marking.variants import LESSON, rewritten

HELPERS = '''@bang.func
def leaky(values, count):
    """In place, a piece at a time, since NRAM may have little room left."""
    scaled = bang.nram(4096, np.float16)
    for first in range(0, count, 4096):
        piece, size = values[first:], min(4096, count - first)
        bang.mul_const(scaled, piece, {slope}, size)
        bang.maxequal(piece, piece, scaled, size)


@bang.func
def swapped(matrix, dim_0, dim_1):
    """A matrix's place in a tensor that is stored [dim_1, dim_0, ...]."""
    return matrix % dim_1 * dim_0 + matrix // dim_1


'''
ACTIVATIONS = {
    "left": (r"( +)quantise\(tile, (rows \* depth), .*\n", r"\1leaky(tile, \2)\n\g<0>"),
    "right": (r"( +)quantise\(tile, (columns \* depth|lanes \* lane), .*\n", r"\1leaky(tile, \2)\n\g<0>"),
    "result": (r"( +)bang.mul_const\(sums, .*\n", r"\g<0>\1leaky(sums, rows * width)\n"),
}
NAMES = {"left": "`left`", "right": "`right`", "result": "the result"}


def crossed(problem):
    """The operands whose batch axes are in the other order than the result's."""
    return ("left", "right") if problem.heads_first == "result" else (problem.heads_first,)


def operator(text, problem):
    """The shape function and the graph edit, which are alike on both machines."""
    left, right = (int(tensor in crossed(problem)) for tensor in ("left", "right"))
    return rewritten(
        text,
        (
            "max(left.shape[0], right.shape[0]), max(left.shape[1], right.shape[1])",
            f"max(left.shape[{left}], right.shape[{right}]), max(left.shape[{1 - left}], right.shape[{1 - right}])",
        ),
        ('"rewire": {"${product}"', '"rewire": {"${result}"'),
    )


def lesson(text, problem):
    """What the lessons of both machines say of the variant."""
    when = "after" if problem.activated == "result" else "before"
    note = f"""#
# **Your course's operator differs from that plain product in two ways.** Your function must do both, and so must `bmm`.
#
# 1. **Layout.** The two batch axes of {NAMES[problem.heads_first]} are swapped: it is stored heads first. So matrix
#    `[i, j]` of the other two tensors goes with its matrix `[j, i]`.
# 2. **A fused activation.** Each element of {NAMES[problem.activated]} goes through a **leaky ReLU** {when} the
#    product: `x` becomes `max(x, {problem.slope} * x)`.
#
# In the graph, these steps are a `Transpose` node and a `LeakyRelu` node. BERT was trained without them, so further
# stock nodes undo them. The hints and the pictures of tiles show the plain product.
"""
    roles = (
        "# In your course, `${product}` stands for all three stock nodes that your operator replaces. The role\n"
        "# `${result}` is the last of them, whose readers you must rewire.\n#\n"
    )
    steps = [
        f"{problem.heads_first} = {problem.heads_first}.swapaxes(0, 1)",
        f"{problem.activated} = np.maximum({problem.activated}, {problem.slope} * {problem.activated})",
    ]
    product = "left.astype(np.float32) @ right.astype(np.float32).swapaxes(-1, -2)"
    before, after = ([step for step in steps if step.startswith("result") == last] for last in (False, True))
    body = "\n    ".join([*before, f"result = {product}", *after, "return result.astype(np.float16)"])
    text = re.sub(r'(?=\n\n# %% nbgrader=."grade_id": "numpy-operator")', note, text)
    text = re.sub(r"# (Step 6. )?Edit the graph\n#\n", lambda found: found[0] + roles, text)
    return rewritten(text, (f"return ({product}).astype(np.float16)", body))


def kernel(text, problem):
    text = re.sub(*ACTIVATIONS[problem.activated], text)
    pointer = problem.heads_first.replace("result", "dst")
    text = re.sub(rf"(\b{pointer}\[\(?)matrix \*", r"\1swapped(matrix, dim_0, dim_1) *", text)
    text = re.sub(r"filters, (matrices|dim_0 \* dim_1), m,", "filters, dim_0, dim_1, m,", text)
    text = re.sub(r"matrices(?=, bang| \* bands| - bang)", "dim_0 * dim_1", text)
    return HELPERS.format(slope=problem.slope) + text.replace("    matrices = dim_0 * dim_1\n", "")


def launcher(text, problem):
    for tensor in crossed(problem):
        axes = f"[{{}} % {tensor}.shape[0]][{{}} % {tensor}.shape[1]]"
        text = rewritten(text, (f" {tensor}{axes.format('i', 'j')}", f" {tensor}{axes.format('j', 'i')}"))
    if problem.heads_first == "result":
        return rewritten(
            text,
            ("dim_0, dim_1, m, n = output", "dim_1, dim_0, m, n = output"),
            ("for i in range(dim_0)", "for i in range(dim_1)"),
            ("for j in range(dim_1)", "for j in range(dim_0)"),
        )
    same = "left.shape[0] == right.shape[{}] and left.shape[1] == right.shape[{}]"
    return rewritten(text, (same.format(0, 1), same.format(1, 0)))


def derive(name, text, problem):
    if name.startswith("answers/c/"):
        return ""
    if name == LESSON:
        text = rewritten(
            lesson(text, problem),
            ("# First the easiest case:", "# The two trial kernels make the plain product. First the easiest case:"),
            (
                "# The marker launches `bmm`",
                "# Add the layout and the activation of step 2 here: `bang.maxequal` takes the larger of two vectors.\n"
                "# The arguments `dim_0` and `dim_1` are the batch axes of the tensors that are not swapped.\n#\n"
                "# The marker launches `bmm`",
            ),
            ("# Return (dim_0, dim_1, m, n).", "# Return the output's four sizes, in the order in which it is stored."),
        )
    start, end = text.index("@bang.func\ndef multiply("), text.index("@bang.kernel\ndef turn_over(")
    return text[:start] + kernel(text[start:end], problem) + operator(launcher(text[end:], problem), problem)
