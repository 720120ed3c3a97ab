"""The checks of the GPU lessons tell a kernel that has the idea from one that is only right."""

import numpy as np
import pytest

from labkit import practice
from labkit.compiler.cells import Cell
from labkit.course import lessons
from labkit.labs.intro import practice_simt as intro_simt
from labkit.labs.nms import lab_simt as nms_simt
from labkit.loading import load_cells

NOTEBOOK = lessons.source_notebook(lessons.master_path("intro-simt"))
SOURCE = "\n\n".join(cell.source for cell in NOTEBOOK.cells if cell.cell_type == "code")


def lesson(text=SOURCE):
    return load_cells([Cell(text, "lesson.py")])


@pytest.mark.parametrize("puzzle", intro_simt.EXERCISES)
def test_the_masters_answer_passes(puzzle):
    verdict = practice.check(puzzle, lesson()[puzzle])
    assert verdict.status == "passed", repr(verdict)


@pytest.mark.parametrize(
    ("puzzle", "body", "status", "words"),
    [
        ("add_ten", "pass", "not started", "Replace `pass`"),
        ("add_ten", "if i: out[i] = a[i] + 10", "not yet", "never written"),
        ("add_ten", "out[cuda.grid(1) + 1] = 0", "not yet", "out-of-bounds"),
        ("add_ten", "if i == 0:\n for k in range(a.size): out[k] = a[k] + 10", "not yet", "Write no loop"),
        ("negate", "share = a.size // n + 1\nfor k in range(i * share, min(i * share + share, a.size)): out[k] = -a[k]",
         "not yet", "neighbouring lanes"),
        ("negate", "if i == 0:\n for k in range(a.size): out[k] = -a[k]", "not yet", "The results are right"),
        ("two_jobs", "if i % 2: out[i] = shake(a[i])\nelse: out[i] = stir(a[i])", "not yet", "one job"),
        ("two_jobs", "x, y = stir(a[i]), shake(a[i])\nout[i] = x + i % 2 * (y - x)", "not yet", "thrown away"),
        ("two_jobs", "if i < n // 2: out[2 * i], out[2 * i + 1] = stir(a[2 * i]), shake(a[2 * i + 1])", "passed", ""),
        ("window_sums", "total = 0\nfor k in range(9): total += a[i + k]\nout[i] = total", "not yet", "9.0 elements"),
        ("flip", "x, y = cuda.grid(2)\nout[x, y] = a[y, x]", "not yet", "Turn the tile round"),
        ("block_sums", "if i % 256 == 0:\n s = 0\n for k in range(256): s += a[i + k]\n out[i // 256] = s",
         "not yet", "side by side"),
        ("warp_totals", "s = 0\nfor k in range(i - i % 32, i + 1): s += a[k]\nout[i] = s", "not yet", "one load"),
        ("histogram", "for k in range(i, a.size, n): cuda.atomic.add(out, a[k], 1)", "not yet", "queue up"),
        ("histogram", "for k in range(i, a.size, n): out[a[k]] += 1", "not yet", "race"),
    ],
)  # fmt: skip
def test_other_answers(puzzle, body, status, words):
    lines = [body] if body == "pass" else ["i, n = cuda.grid(1), cuda.gridsize(1)", *body.splitlines()]
    kernel = lesson(f"{SOURCE}\n\n@cuda.jit\ndef answer(out, a):\n" + "".join(f"    {line}\n" for line in lines)).answer
    verdict = practice.check(puzzle, kernel)
    assert verdict.status == status and words in repr(verdict), repr(verdict)


@pytest.mark.parametrize(
    ("puzzle", "kernel", "changes", "words"),
    [
        ("flip", "flip", ("(32, 33)", "(32, 32)"), "Pad the rows"),
        ("block_sums", "demo_sparse_tree", ("", ""), "side by side"),
        ("window_sums", "window_sums", ("a[128 + i]\n    cuda.syncthreads()", "a[128 + i]"), "tile"),
    ],
)
def test_a_kernel_that_just_misses_the_idea_is_told_so(puzzle, kernel, changes, words):
    verdict = practice.check(puzzle, lesson(SOURCE.replace(*changes))[kernel])
    assert verdict.status == "not yet" and words in repr(verdict), repr(verdict)


@pytest.mark.parametrize(
    ("exercise", "answer", "status", "words"),
    [
        ("sbc_floor_cycles", 672 * 1280 * 3 * 4 / 59, "passed", "10.3 million"),
        ("sbc_floor_cycles", 672 * 1280 * 3 * 2 / 59, "not yet", "written too"),
        ("warps_with_a_live_lane", 97, "passed", "96.6%"),
        ("warps_with_a_live_lane", 10, "not yet", "share of the lanes"),
        ("bmm_floor_cycles", 4 * 128 * 128 * 64 / 32 / 16, "passed", "8,192"),
        ("nms_of_all_classes", nms_simt.reference, "passed", "fine print"),
        ("nms_of_all_classes", lambda *given: nms_simt.reference(*given).clip(0), "not yet", "Fill them with -1"),
        ("nms_of_all_classes", lambda *given: np.zeros(3), "not yet", "integers of shape"),
        ("add_ten", lambda out, a: None, "not yet", "@cuda.jit"),
    ],
)
def test_answers_in_plain_python(exercise, answer, status, words):
    verdict = practice.check(exercise, answer)
    assert verdict.status == status and words in repr(verdict)
