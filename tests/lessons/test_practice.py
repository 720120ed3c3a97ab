"""The self-checks tell a right answer from the usual wrong ones, and say what to change."""

import numpy as np
import pytest

from labkit import LabkitError, practice

HEAD = "import numpy as np\nfrom labkit import bang\n@bang.kernel\n"
MEANS = np.array([123.68, 116.78, 103.94])


def copy_through(loaded, stored, source="src", room=16):
    return (
        f"tile = bang.nram({room}, np.float32); bang.memcpy(tile, {source}, {loaded}, bang.GDRAM2NRAM); "
        f"bang.memcpy(dst, tile, {stored}, bang.NRAM2GDRAM)"
    )


@pytest.mark.parametrize(
    ("exercise", "parameters", "body", "status", "words"),
    [
        ("reverse", "dst, src, n", "pass", "not started", "Replace `pass`"),
        ("reverse", "dst, src, n", "for i in range(n): dst[i] = src[n - 1 - i]", "passed", "all 3 trials"),
        ("reverse", "dst, src, n", "for i in range(n): dst[i] = src[i]", "not yet", "8 wrong"),
        ("reverse", "dst, src, n", "for i in range(n - 1): dst[i] = src[n - 1 - i]", "not yet", "1 never written"),
        ("reverse", "dst, src, n", "for i in range(n): dst[i] = src[n - i]", "not yet", "out-of-bounds"),
        ("reverse", "dst, src, n", "for i in range(8): dst[i] = src[7 - i]", "not yet", "n = 1"),
        ("reverse", "dst, src, n", "dst = src", "not yet", "Nothing was stored"),
        ("reverse", "dst, src, n", "return src", "not yet", "remove the return"),
        ("running_total", "dst, src, n", copy_through("n", "n"), "not yet", "counts bytes, not elements: 4"),
        ("running_total", "dst, src, n", copy_through("n", "n * 4"), "not yet", "1/4 of it was written, so check"),
        ("running_total", "dst, src, n", copy_through("n * 4", "n", room=4), "not yet", "make tile larger"),
        ("running_total", "dst, src, n", copy_through("4", "4", "src[n:]"), "not yet", "at or past the end"),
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
        ("int16_format", lambda values: (-15, 1.1111), "not yet", "scale first"),
        ("int16_format", lambda values: (0.5555, -16), "not yet", "logarithm up"),
        ("int16_format", lambda values: 1 / 0, "not yet", "Given [0.9, -0.31, 0.02]"),
        ("reverse", lambda dst, src, n: None, "not yet", "@bang.kernel"),
    ],
)
def test_other_answers(exercise, answer, status, words):
    verdict = practice.check(exercise, answer)
    assert verdict.status == status and words in repr(verdict)


def test_a_fault_is_quoted_once(define):
    verdict = practice.check("reverse", define(f"{HEAD}def answer(dst, src, n):\n    dst[0] = src[n]\n").answer)
    assert repr(verdict).count("The index is 8") == 1


def test_a_missing_barrier_is_not_blamed_on_a_memory_core_that_does_not_run(define):
    body = "parts = bang.sram(4, np.float32); parts[bang.coreId] = 1; dst[bang.coreId] = parts[3]"
    said = repr(practice.check("pass_round", define(f"{HEAD}def answer(dst, src):\n    {body}\n").answer))
    assert "bang.sync_cluster()" in said and "memory core" not in said and "its own part" not in said


def test_an_index_read_too_wide_is_the_helpers_mistake(define):
    source = HEAD.replace("kernel", "func") + (
        "def answer(scores, result, n):\n    bang.max(result, scores, n); return result[0], result.view(np.uint32)[1]"
    )
    assert "as wide as a score" in repr(practice.check("best_in_tile", define(source).answer))


def test_a_name_in_backticks_is_shown_as_code():
    assert "<code>pass</code>" in practice.check("nms_numpy", lambda *_: None)._repr_html_()


def test_an_error_message_stays_text():
    def answer(images):
        raise ValueError("<img src=x>")

    assert "&lt;img src=x&gt;" in practice.check("sbc_numpy", answer)._repr_html_()


def test_an_unknown_exercise_is_refused_with_the_known_ones():
    with pytest.raises(LabkitError, match="running_total"):
        practice.check("total", 1)
