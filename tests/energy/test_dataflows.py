"""The closed forms against the loop nest, the loop nest against NumPy, and the table of energies."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from labkit import LabkitError
from labkit.labs import energy
from labkit.labs.energy import Array, Convolution
from labkit.labs.energy.prices import DEFAULT_TABLE

SMALL, ROOM = st.integers(1, 4), st.sampled_from([0, 3, 17, 10_000])


@st.composite
def layers(draw):
    groups, window = draw(st.integers(1, 2)), (draw(st.integers(1, 3)), draw(st.integers(1, 3)))
    sides = [draw(st.integers(3, 6)) for _ in range(2)]
    channels, filters = groups * draw(st.integers(1, 3)), groups * draw(st.integers(1, 5))
    return Convolution(*sides, channels, filters, window, draw(SMALL), draw(st.integers(0, 2)), groups)


def convolved(layer, image, kernel):
    padded = np.pad(image, [(layer.padding,) * 2] * 2 + [(0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, layer.window, (0, 1))[:: layer.stride, :: layer.stride]
    pairs = zip(np.split(windows, layer.groups, 2), np.split(kernel, layer.groups, 3), strict=True)
    return np.concatenate([np.einsum("yxcrs,rscf->yxf", *pair) for pair in pairs], 2)


@pytest.mark.parametrize("dataflow", energy.DATAFLOWS)
@settings(max_examples=100)
@given(layers(), st.builds(Array, SMALL, SMALL, ROOM, ROOM, ROOM))
@example(Convolution(6, 5, 3, 7, (3, 3), 1, 1), Array(4, 3, 17, 17, 17))
def test_the_closed_forms_equal_a_loop_nest_that_really_convolves(dataflow, layer, array):
    random = np.random.default_rng(0)
    image = random.integers(-9, 9, (layer.height, layer.width, layer.channels))
    kernel = random.integers(-9, 9, (*layer.window, layer.channels // layer.groups, layer.filters))
    counts, output = energy.walk(layer, dataflow, array, image, kernel)
    assert dict(counts) == dict(energy.count(layer, dataflow, array))
    np.testing.assert_array_equal(output, convolved(layer, image, kernel))


def test_prices_of_a_product_worked_by_hand():
    """Two filters of depth 2 on three pixels, in one tile: 12 MACs, 4 weights, 6 inputs and 6 sums."""
    counts, table = energy.count(Convolution(1, 3, 2, 2, (1, 1)), "weight", Array(2, 2)), energy.read_table()
    assert list(table["digital"].price(counts).values()) == [12, 4 + 12, 2 * (6 + 6), 6 * 16, 200 * 16, 0]
    assert table["analogue"].price(counts)["converters"] == 2 * (4 + 6) + 20 * 6
    assert list(table["in-memory"].price(counts).values()) == pytest.approx([1.2, 0, 0, 6 * 12, 200 * 12, 12 + 120])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_saved_on_windows_is_the_same(encoding, tmp_path):
    (tmp_path / "t.toml").write_text(DEFAULT_TABLE.read_text(), encoding, newline="\r\n")
    assert energy.read_table(tmp_path / "t.toml") == energy.read_table()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", "version = 2", "version = 1"),
        ("# The energy", "```toml\n# The energy", "only marks code"),
        ("neighbour", "neighbor", "Did you mean neighbour"),
        ("dram = 200", "", "needs a value for dram"),
        ("dram = 200", "dram = -1", "from 0"),
        ("dram = 200", "dram = nan", "from 0"),
        ("0.1", "0,1", "decimal point"),
        ("= true", "= 1", "true or false"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(old, new, words, tmp_path):
    (tmp_path / "t.toml").write_text(DEFAULT_TABLE.read_text().replace(old, new))
    with pytest.raises(LabkitError, match=words):
        energy.read_table(tmp_path / "t.toml")
