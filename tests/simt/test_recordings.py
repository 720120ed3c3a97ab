"""The simulator against what a real H100 gave for the same source."""

import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest

_specification = importlib.util.spec_from_file_location(
    "compare", Path(__file__).parents[2] / "benchmarks/h100/compare.py"
)
compare = importlib.util.module_from_spec(_specification)
_specification.loader.exec_module(compare)


OTHER_SECTORS = ("great_circles", "c_frontier", "inside_polygon", "c_quantise", "hamming_nearest", "find_labels")
OTHER_SECTORS += ("linear_interpolation", "damped_waves", "c_complex_product", "c_cipher_rounds")
"""NVIDIA's compiler keeps other values in registers, reads a table of its library, or unrolls in other steps."""
OTHER_SECTORS += ("keep_large",)  # Where it stores depends on the order of the warps.
RAGGED = ("spmv_csr", "page_rank_step", "knapsack_step", "autocorrelation", "weighted_degrees", "triangular_product")
RAGGED += ("c_segment_sums",)
"""Their lanes leave a loop at different turns, so the order of an unrolled loop's remainder matters."""


def run_all(name):
    module, recorded = compare.load(name)
    return module, {case: (card, *compare.simulate(module.CASES[case])) for case, card in recorded.items()}


def cycles_of(results):
    real, simulated = np.array([(card["cycles"], counters["cycles"]) for card, counters, _ in results.values()]).T
    return np.abs(simulated / real - 1).mean(), compare.rank_correlation(real, simulated)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["studied", "unseen"])
def test_everyday_kernels(name):
    module, results = run_all(name)
    for case, (card, counters, output) in results.items():
        if case in module.ROUNDED:
            assert np.abs(output.astype(np.float64)).sum() == pytest.approx(card["magnitude"], rel=1e-5), case
        else:
            assert compare.digest(output) == card["sha256_16"], case
        for key in () if case in OTHER_SECTORS else compare.MATCHED:
            assert counters[key] == pytest.approx(card[key], rel=0.03 * (case in RAGGED)), (case, key)
    error, correlation = cycles_of(results)
    assert error < 0.15
    assert correlation > 0.95


@pytest.mark.slow
def test_the_probes():
    assert cycles_of(run_all("probes")[1])[0] < 0.12


def test_a_folder_of_recordings():
    folder = os.environ.get("LABKIT_GPU_RECORDINGS")
    if not folder:
        pytest.skip("needs further recordings: point LABKIT_GPU_RECORDINGS at a folder with kernels.py and h100.json")
    results = run_all(folder)[1]
    for case, (card, counters, output) in results.items():
        assert compare.digest(output) == card["sha256_16"], case
        assert set(card) - {"sha256_16"} <= set(counters)
        for key in (*compare.MATCHED, "global_load_requests", "global_store_requests"):
            assert counters[key] == card[key], (case, key)
        for key in compare.WAVEFRONTS:
            if (case, key) != ("matmul_tiled", "shared_load_wavefronts"):  # NVIDIA's compiler merges these loads.
                assert counters[key] == pytest.approx(card[key], rel=0.03), (case, key)
    error, correlation = cycles_of(results)
    assert error < 0.2
    assert correlation >= 0.95


SEMANTICS, ON_THE_CARD = compare.load("semantics")


def is_defined(case, column, inputs):
    """The differences in docs/reference/gpu.md, where C leaves the result open or Numba's own is an accident."""
    if case.startswith("integer_arithmetic"):
        return inputs[1] != 0 and not (column == 3 and abs(inputs[0]) == 2**63)
    if case.startswith("integer_bits"):
        return column > 1 or abs(inputs[1]) != 2**63
    if case == "integer_powers":
        return inputs[1] >= 0
    if case.endswith("to_integer"):
        return inputs[0] == inputs[0] and (column != 4 or inputs[0] < 256)
    if case.endswith("_arithmetic") and case.startswith("float") and column in (1, 2):
        return np.isfinite(inputs).all() and abs(inputs[0]) < 1e3 * abs(inputs[1])
    return case != "float_atomics" or column != 5 or not 0 < inputs[0][0] + inputs[1] < 1e-38


@pytest.mark.parametrize("case", ON_THE_CARD)
def test_awkward_values_give_what_the_card_gave(case):
    kernel, grid, block, (output, *inputs) = SEMANTICS.CASES[case]()
    given = [each.tolist() for each in inputs if len(each) == len(output)]
    # These are faults here, so that a student hears of them.
    if case.startswith("integer_arithmetic"):
        inputs[1][inputs[1] == 0] = 1
    elif case == "integer_powers":
        inputs[1][inputs[1] < 0] = 1
    kernel[grid, block](output, *inputs)
    is_library = case.startswith("library") or case == "float64_arithmetic"
    for index, row in enumerate(ON_THE_CARD[case]["rows"]):
        arguments = [each[index] for each in given]
        for column, (card, mine) in enumerate(zip(row.split(), output[index].tolist(), strict=True)):
            if is_defined(case, column, arguments):
                close = is_library and float(card) == pytest.approx(mine, rel=3e-7 if "32" in case else 5e-16)
                assert close or card == repr(mine), (column, arguments)
