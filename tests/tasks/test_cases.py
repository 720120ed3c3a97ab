import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import labs
from labkit.errors import LabkitError
from labkit.labs.sbc import diagnosis as sbc_diagnosis
from labkit.labs.sbc import lab_mlu as sbc
from labkit.labs.sbc import problem
from labkit.marking.cases import errors

TASK = labs.find("sbc-mlu")
MEANS = sbc.HALF_MEANS


@given(st.integers(0, 2**32), st.sampled_from([1, 7, 1000, 300_000]))
def test_errors_agree_with_numpys_norms(seed, size):
    expected, actual = np.random.default_rng(seed).uniform(1, 200, (2, size)).astype(np.float16)
    difference, wanted = actual.astype(float) - expected.astype(float), expected.astype(float)
    found = errors(actual, expected)
    assert found.diff1 == pytest.approx(np.linalg.norm(difference, 1) / np.linalg.norm(wanted, 1))
    assert found.diff2 == pytest.approx(np.linalg.norm(difference, 2) / np.linalg.norm(wanted, 2))
    assert found.worst_error == np.linalg.norm(difference, np.inf)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_value_that_is_not_finite_fails_every_tolerance(bad):
    actual = np.ones(1000, np.float16)
    actual[-1] = bad
    assert errors(actual, np.ones(1000, np.float16)).diff1 == math.inf


def test_the_seed_changes_the_hidden_cases_and_no_others():
    for home, again, secret in zip(TASK.cases(1), TASK.cases(1), TASK.cases("secret"), strict=True):
        [images] = home.make_inputs()
        assert images.shape[1:] == (672, 1280, 3)
        assert np.array_equal(images.view(np.uint16), again.make_inputs()[0].view(np.uint16))
        assert (images.tobytes() == secret.make_inputs()[0].tobytes()) != home.hidden


def test_a_hidden_case_is_timed():
    assert any(case.hidden and case.timed for case in TASK.cases(1))


def test_the_reference_is_tensorflows_split_sub_concat():
    from labkit.graph.tf import tf

    [images] = sbc.random_images(1, 1)
    channels = [
        channel - tf.constant(mean, tf.float16)
        for channel, mean in zip(tf.split(images, 3, axis=3), (123.68, 116.78, 103.94), strict=True)
    ]
    assert problem.reference(images).tobytes() == tf.concat(channels, axis=3).numpy().tobytes()


def with_part(images, where, values):
    result = problem.reference(images)
    result.reshape(-1)[where] = np.broadcast_to(values, images.shape).reshape(-1)[where]
    return result


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (np.zeros_like, "all zeros"),
        (lambda x: x, "copy of the input"),
        (lambda x: x + MEANS, "were added"),
        (lambda x: MEANS - x, "wrong way round"),
        (lambda x: x - MEANS[::-1], "blue, green, red"),
        (lambda x: x - np.roll(MEANS, 1), "wrong channels"),
        (lambda x: x - np.resize(np.resize(MEANS, 64), x.shape), "wrong channels"),
        (lambda x: x - np.float16([123.68, 161.78, 103.94]), "subtracted from green"),
        (lambda x: x - np.float16([123.5, 117, 104]), "close"),
        (lambda x: with_part(x, slice(-100, None), x), "tail"),
        (lambda x: with_part(x, slice(-100, None), 0), "Part of the output is zero"),
        (lambda x: with_part(x, slice(x[0].size, None), x), "Only the first image"),
        (lambda x: with_part(x, slice(0, 192), x - 2 * MEANS), "twice"),
        (lambda x: with_part(x, slice(0, 1), np.inf), "infinite"),
        (lambda x: problem.reference(x)[:, ::-1], "offset"),
    ],
)
def test_a_common_mistake_is_recognised(mistake, words):
    images = sbc.random_images(1, 2)[0][:, :16].copy()
    assert words in sbc_diagnosis.diagnose(images, mistake(images), MEANS)


def test_an_unknown_assignment_lists_the_known_ones():
    with pytest.raises(LabkitError, match="sbc-mlu"):
        labs.find("sbc")
