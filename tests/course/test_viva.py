"""Questions about a student's own kernel. The expected answers were worked out by hand."""

import html
import random

import numpy as np
import pytest

from labkit import bang, cuda, marking
from labkit.course.grading.terms import course_terms
from labkit.course.reports import questions, viva
from labkit.course.settings import CourseError, read_seed
from labkit.paths import course_files

from .qbn_course import LAB, hand_in, notebook


def answers(launch):
    found = (each for kind in questions.kinds(launch) for each in kind(launch))
    return "\n".join(f"{each.location and each.location.text.strip()} | {each.text} {each.answer}" for each in found)


def test_the_answers_for_a_gpu_kernel():
    @cuda.jit
    def gather(source, out):
        lane = cuda.threadIdx.x
        if lane < 10 or lane == 20:
            out[lane] = source[8 * lane]

    found = answers(gather[1, 32](np.zeros(256, np.float32), np.zeros(32, np.float32)))
    assert "load from global memory in the whole launch? 44 bytes" in found
    assert "first time that it runs this line? 11 of the 32: 0 to 9, 20." in found
    assert "sectors does it touch? 11. 11 lanes ask for 4 bytes each, at the offsets 0, 32, 64, 96, ..." in found


def test_the_answers_for_an_mlu_kernel():
    @bang.kernel
    def copy(source, out):
        tile = bang.nram(64, np.float32)
        for start in range(0, 192, 64):
            bang.memcpy(tile, source[start:], 256, bang.GDRAM2NRAM)
            bang.memcpy(out[start:], tile, 256, bang.NRAM2GDRAM)

    found = answers(copy[bang.BLOCK, 1](np.zeros(192, np.float32), np.zeros(192, np.float32)))
    assert "GDRAM2NRAM) | How many bytes does this line read from GDRAM in the whole launch? 768 bytes" in found
    assert "Which loops decide that? 3, in" in found and "why that many? 256 bytes of NRAM" in found


def test_the_student_gets_five_questions_and_the_instructor_the_answers(qbn):
    hand_in(qbn, "s1", notebook(100))
    hand_in(qbn, "s2", notebook(None).replace("import numpy", "import  numpy"))
    course = qbn.open()
    found = viva.viva(course, course.lab(LAB), "s1")
    asked, answered = (html.unescape(page.read_text(encoding="utf-8")) for page in found.pages)
    assert len({(each.text, each.location) for each in found.questions}) == 5
    assert all(each.text in asked and each.answer in answered and each.answer not in asked for each in found.questions)
    assert read_seed(qbn.root) not in asked + answered
    assert str(found.pages[1]) in qbn.labkit("viva", LAB, "s1")
    assert html.unescape(found.pages[0].read_text(encoding="utf-8")) == asked
    for student, cause in (("s2", "nothing to ask about"), ("s3", "has handed in nothing")):
        with pytest.raises(CourseError, match=cause):
            qbn.labkit("viva", LAB, student)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lab", "file", "words"),
    [("bmm-simt", "80.py", "race"), ("sbc-mlu", "c/100.py", "race"), ("stream", "100.py", "")],
)
def test_a_barrier_is_taken_out_or_with_no_kernel_a_number_changed(qbn, lab, file, words):
    cells = marking.read_answer(lab, course_files("solutions") / "ladder" / lab / file)
    found = viva.ask(course_terms(qbn.root, lab, lab), cells, set(), random.Random(1))
    assert len(found) == 5 and words in found[0].answer
    assert "sync" in found[0].location.text if words else all("What changes if" in each.text for each in found)
