"""Workloads for studying the GPU: nine of PolyBench's problems and a fully connected layer, each beside NumPy.

``WORKLOADS["GEMM"].run()`` launches one on generated data, under the device and the options in force.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labkit.errors import LabkitError
from labkit.labs.gpu_inside.polybench import kernels
from labkit.labs.gpu_inside.polybench.kernels import ALPHA, BETA, FLAT
from labkit.runtime.function import HostFunction
from labkit.runtime.operator import OperatorRun, run_launcher

LARGEST_SIZE = 4096


@dataclass(frozen=True)
class Workload:
    meaning: str
    launcher: HostFunction
    definition: Callable[..., Sequence[np.ndarray]]
    """Its outputs, in NumPy."""
    axes: str
    """Each input's axes. A letter stands for one of `sizes`, and a digit for itself."""
    sizes: dict[str, int]
    """Small enough to simulate in a fraction of a second."""

    def inputs(self, seed: int = 0, **sizes: int) -> list[np.ndarray]:
        """Generated, in float32, from -1 to 1."""
        for name, size in sizes.items():
            if name not in self.sizes:
                raise LabkitError(f"There is no size {name!r}. This workload's are {', '.join(self.sizes)}.")
            if not isinstance(size, int | np.integer) or not 3 <= size <= LARGEST_SIZE:
                raise LabkitError(f"{name} is {size!r}, but it must be a whole number from 3 to {LARGEST_SIZE:,}.")
        known, random = self.sizes | sizes, np.random.default_rng(seed)
        shapes = [[known.get(axis) or int(axis) for axis in axes] for axes in self.axes.split()]
        if max(map(np.prod, shapes)) > LARGEST_SIZE**2:
            raise LabkitError(f"An input may have at most {LARGEST_SIZE**2:,} elements.")
        return [random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]

    def expected(self, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """In float64."""
        return self.definition(*(array.astype(np.float64) for array in inputs))

    def run(self, inputs: Sequence[np.ndarray] | None = None) -> OperatorRun:
        inputs = self.inputs() if inputs is None else inputs
        return run_launcher(self.launcher, inputs, [(array.shape, np.float32) for array in self.expected(inputs)])


def _convolved(volume: np.ndarray, taps: np.ndarray) -> list[np.ndarray]:
    return [np.pad(np.tensordot(sliding_window_view(volume, taps.shape), taps, 3), 1)]


def _correlation(data: np.ndarray) -> list[np.ndarray]:
    deviations = data.std(axis=0)
    scaled = (data - data.mean(axis=0)) / np.where(deviations > FLAT, deviations, 1)
    result = scaled.T @ scaled / len(data)
    np.fill_diagonal(result, 1)
    return [result]


WORKLOADS = {
    "3DCONV": Workload(
        "a 3 x 3 x 3 filter over a volume, with a border of zeros",
        kernels.conv3d,
        _convolved,
        "dhw 333",
        {"d": 12, "h": 32, "w": 64},
    ),
    "3MM": Workload(
        "(A B) (C D)",
        kernels.three_mm,
        lambda a, b, c, d: [(a @ b) @ (c @ d)],
        "ik kj jm ml",
        dict.fromkeys("ijklm", 64),
    ),
    "ATAX": Workload("Aᵀ (A x)", kernels.atax, lambda a, x: [a.T @ (a @ x)], "mn n", {"m": 384, "n": 384}),
    "BICG": Workload("A p, and Aᵀ r", kernels.bicg, lambda a, p, r: [a @ p, a.T @ r], "mn n m", {"m": 384, "n": 384}),
    "CORR": Workload("the correlations of a table's columns", kernels.corr, _correlation, "nm", {"n": 64, "m": 128}),
    "COVAR": Workload(
        "the covariances of a table's columns", kernels.covar, lambda data: [np.cov(data.T)], "nm", {"n": 64, "m": 128}
    ),
    "GEMM": Workload(
        "1.5 A B + 1.2 C",
        kernels.gemm,
        lambda a, b, c: [ALPHA * a @ b + BETA * c],
        "ik kj ij",
        {"i": 96, "j": 128, "k": 64},
    ),
    "MVT": Workload(
        "x1 + A y1, and x2 + Aᵀ y2",
        kernels.mvt,
        lambda a, x1, x2, y1, y2: [x1 + a @ y1, x2 + a.T @ y2],
        "nn n n n n",
        {"n": 384},
    ),
    "SYRK": Workload(
        "1.5 A Aᵀ + 1.2 C", kernels.syrk, lambda a, c: [ALPHA * a @ a.T + BETA * c], "nm nn", {"n": 96, "m": 64}
    ),
    "FC": Workload(
        "a fully connected layer, relu(X W + b)",
        kernels.fully_connected,
        lambda inputs, weights, bias: [np.maximum(inputs @ weights + bias, 0)],
        "bk kn n",
        {"b": 64, "k": 128, "n": 120},
    ),
}
