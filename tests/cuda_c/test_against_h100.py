"""CUDA C++ kernels, with a real H100 as the oracle. record.cu says how its results were recorded."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest

import labkit

HERE = Path(__file__).parent
KERNELS = {name: kind for kind, name in re.findall(r"^(EXACT|CLOSE)\((\w+)", (HERE / "kernels.cu").read_text(), re.M)}


@pytest.fixture(scope="module")
def recording():
    rows = np.frombuffer(gzip.decompress((HERE / "h100.bin.gz").read_bytes()), np.uint32).reshape(-1, 1024)
    return labkit.load(HERE / "kernels.cu"), rows[0], dict(zip(KERNELS, rows[1:], strict=True))


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_gives_the_cards_results(recording, name):
    module, inputs, expected = recording
    out = np.zeros(1024, np.uint32)
    with labkit.device("h100"):
        launch = module[name][2, 64, 0, 512](inputs[:512], inputs[512:].view(np.float32), out)
    assert out.any() and not launch.warnings
    if KERNELS[name] == "EXACT":
        np.testing.assert_array_equal(out.reshape(-1, 8), expected[name].reshape(-1, 8))
    else:
        np.testing.assert_allclose(out.view(np.float32), expected[name].view(np.float32), rtol=4e-6, atol=1e-6)
