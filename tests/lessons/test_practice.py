"""The self-checks tell a right answer from the usual wrong ones, and say what to change."""

import numpy as np
import pytest

from labkit import LabkitError, practice

HEAD = "import numpy as np\nfrom labkit import bang\n@bang.kernel\n"
MEANS = np.array([123.68, 116.78, 103.94])


@pytest.mark.parametrize(
    ("exercise", "parameters", "body", "status", "words"),
    [
        ("reverse", "dst, src, n", "pass", "not started", "Replace `pass`"),
        ("reverse", "dst, src, n", "for i in range(n): dst[i] = src[n - 1 - i]", "passed", "all 3 trials"),
        ("reverse", "dst, src, n", "for i in range(n): dst[i] = src[i]", "not yet", "8 wrong"),
        ("reverse", "dst, src, n", "for i in range(n - 1): dst[i] = src[n - 1 - i]", "not yet", "1 never written"),
        ("reverse", "dst, src, n", "for i in range(n): dst[i] = src[n - i]", "not yet", "out-of-bounds"),
        ("reverse", "dst, src, n", "for i in range(8): dst[i] = src[7 - i]", "not yet", "n = 1"),
        ("reverse", "dst, src", "pass", "not yet", "takes 2 arguments"),
        ("gap", "dst, a, b, n", "for i in range(n): dst[i] = abs(a[i] - b[i])", "not yet", "Use bang.memcpy"),
        ("pass_round", "dst, src", "for i in range(4): dst[bang.coreId * 4 + i] = src[(bang.coreId * 4 + i + 4) % 16]",
         "not yet", "through SRAM"),
    ],
)  # fmt: skip
def test_kernel_exercises(define, exercise, parameters, body, status, words):
    verdict = practice.check(exercise, define(f"{HEAD}def answer({parameters}):\n    {body}\n").answer)
    assert (verdict.status, bool(verdict)) == (status, status == "passed")
    assert words in repr(verdict)


@pytest.mark.parametrize(
    ("exercise", "answer", "status", "words"),
    [
        ("picture_bytes", 672 * 1280 * 3 * 2, "passed", "5,160,960"),
        ("picture_bytes", 672 * 1280 * 3, "not yet", "number of elements"),
        ("picture_bytes", "5 MB", "not yet", "must be a number"),
        ("picture_bytes", None, "not started", "Replace None"),
        ("floor_microseconds", 100.8, "passed", "100.8"),
        ("floor_microseconds", 50.4, "not yet", "written too"),
        ("mask_length", 192, "passed", "3 whole vectors"),
        ("mask_length", 384, "not yet", "shorter one"),
        ("mask_length", 128, "not yet", "wrong channel"),
        ("mask_length", -1, "not yet", "from 1 up"),
        ("sbc_numpy", lambda images: images - MEANS.astype(np.float16), "passed", "bit for bit"),
        ("sbc_numpy", lambda images: images - MEANS, "not yet", "float64"),
        ("sbc_numpy", lambda images: (images - MEANS).astype(np.float16), "not yet", "Round the means"),
        ("sbc_numpy", lambda images: images - MEANS[::-1].astype(np.float16), "not yet", "their order"),
        ("sbc_numpy", lambda images: 1 / 0, "not yet", "ZeroDivisionError"),
        ("reverse", lambda dst, src, n: None, "not yet", "@bang.kernel"),
    ],
)
def test_other_answers(exercise, answer, status, words):
    verdict = practice.check(exercise, answer)
    assert verdict.status == status and words in repr(verdict)


def test_an_error_message_stays_text():
    def answer(images):
        raise ValueError("<img src=x>")

    assert "&lt;img src=x&gt;" in practice.check("sbc_numpy", answer)._repr_html_()


def test_an_unknown_exercise_is_refused_with_the_known_ones():
    with pytest.raises(LabkitError, match="running_total"):
        practice.check("total", 1)
