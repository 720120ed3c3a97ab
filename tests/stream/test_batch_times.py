"""The kept prices are those that pricing the graph gives today."""

import dataclasses

import pytest

import labkit
from labkit.labs.stream import batch_times
from labkit.mlu.device import MLU270

SETTINGS = list(batch_times.settings())


@pytest.mark.parametrize("stride", [37, pytest.param(1, marks=pytest.mark.slow)])
def test_the_file_is_up_to_date(stride):
    assert list(batch_times.kept()) == [batch_times.key(*each) for each in SETTINGS]
    for each in SETTINGS[::stride]:
        expected = pytest.approx(batch_times.priced(*each, MLU270), rel=1e-12)
        assert batch_times.batch_seconds(*each) == expected, "Run: python -m labkit.labs.stream.batch_times"


def test_a_larger_batch_or_another_card_is_priced_afresh():
    batch, options = SETTINGS[0]
    usual = batch_times.batch_seconds(batch, options)
    assert batch_times.batch_seconds(17, options) > batch_times.batch_seconds(16, options)
    with labkit.device(dataclasses.replace(MLU270, gdram_rate=MLU270.gdram_rate / 100)):
        assert batch_times.batch_seconds(batch, options) > usual
