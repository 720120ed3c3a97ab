"""Derives the lesson and the answers for a variant of the batched product: another layout, and a fused activation."""

import re
import runpy
from pathlib import Path

from labkit.marking.variants import LESSON, rewritten

SHARED = runpy.run_path(str(Path(__file__).parents[1] / "bmm-mlu" / "variants.py"))
HELPERS = '''@cuda.jit(device=True)
def leaky(value):
    return max(value, value * np.float32({slope}))


@cuda.jit(device=True)
def crossed_matrix_of(tensor, output):
    """As matrix_of, for a tensor whose batch axes are in the other order than the output's."""
    outer, inner = cuda.blockIdx.z // output.shape[1], cuda.blockIdx.z % output.shape[1]
    return min(inner, tensor.shape[0] - 1), min(outer, tensor.shape[1] - 1)


'''
MATRICES = {"left": "a", "right": "b"}


def activated(text, tensor):
    """An operand is activated on its way into a tile, if there is one."""
    if tensor == "result":
        return re.sub(r"(\] = )(total.*)", r"\1leaky(\2)", text)
    if "a_tile" in text:
        return re.sub(rf"({MATRICES[tensor]}_tile\[.*?\] = )(.*)", r"\1leaky(\2)", text)
    return re.sub(rf"np\.float32\({MATRICES[tensor]}\[.*?\]\)", r"leaky(\g<0>)", text)


def derive(name, text, problem):
    if name == LESSON:
        text = rewritten(
            SHARED["lesson"](text, problem),
            ("# These helpers take", "# For the plain layout, these helpers take"),
        )
    for tensor in SHARED["crossed"](problem):
        text = rewritten(text, (f" {tensor}[matrix_of(", f" {tensor}[crossed_matrix_of("))
    text = activated(SHARED["operator"](text, problem), problem.activated)
    first = "@cuda.jit(device=True)\ndef element(" if "def element(" in text else "@cuda.jit\ndef bmm("
    return rewritten(text, (first, HELPERS.format(slope=problem.slope) + first))
