"""The h100 preset against a real H100: outputs, counters and cycles.

    python benchmarks/h100/compare.py [unseen] [studied] [probes] [ladders] [FOLDER ...] [--only NAME]

A FOLDER holds kernels.py and h100.json in the same form as this folder's files.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib.util
import json
import re
import sys
import time
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numba
import numpy as np

import labkit

HERE = Path(__file__).parent
MATCHED = ("global_load_sectors", "global_store_sectors")
WAVEFRONTS = ("shared_load_wavefronts", "shared_store_wavefronts")


def import_swapped(path: Path) -> ModuleType:
    """The module, with ``from numba import cuda`` giving the simulator."""
    specification: Any = importlib.util.spec_from_file_location(f"recorded_{path.stem}", path)
    module = importlib.util.module_from_spec(specification)
    with (
        mock.patch.object(numba, "cuda", labkit.cuda, create=True),
        mock.patch.object(sys, "path", [str(HERE), *sys.path]),
    ):
        specification.loader.exec_module(module)
    return module


def load(name: str) -> tuple[ModuleType, dict[str, Any]]:
    """A set of kernels, and what the card gave for each."""
    source, results = (HERE / f"{name}.py", HERE / f"{name}.json")
    if not results.exists():
        source, results = Path(name, "kernels.py"), Path(name, "h100.json")
    return import_swapped(source), json.loads(results.read_text(encoding="utf-8"))["cases"]


def simulate(case: Any) -> tuple[dict[str, Any], np.ndarray]:
    """The counters, summed over the launches if there are several, and the output."""
    made = case()
    with labkit.device("h100"), warnings.catch_warnings():
        warnings.simplefilter("ignore", labkit.KernelWarning)
        if isinstance(made[0], Path):
            answer, launcher, inputs, output, attributes = made
            launches = labkit.load(answer)[launcher](*inputs, output, **attributes)
        else:
            kernel, grid, block, arguments = made
            if isinstance(kernel, str):
                kernel = getattr(labkit.load(Path(case.__code__.co_filename).with_suffix(".cu")), kernel)
            launches, output = kernel[grid, block](*arguments), arguments[0]
    launches = launches if isinstance(launches, tuple) else (launches,)
    counters = {key: sum(each.counters[key] for each in launches) for key in launches[0].counters}
    return counters | {"registers": max(each.counters["registers"] for each in launches)}, output


def digest(output: np.ndarray) -> str:
    return hashlib.sha256(output.tobytes()).hexdigest()[:16]


def rank_correlation(first: list[float], second: list[float]) -> float:
    return float(np.corrcoef(*(np.argsort(np.argsort(each)) for each in (first, second)))[0, 1])


def report(name: str, only: str) -> None:
    module, recorded = load(name)
    print(
        f"\n{name}\n{'':28}{'card':>10}{'simulated':>11}{'error':>8}{'instructions':>14}{'registers':>11}{'CPU s':>7}"
    )
    real, simulated, in_cuda_c = [], [], []
    for case, card in recorded.items():
        if not re.search(only, case):
            continue
        start = time.process_time()
        counters, output = simulate(module.CASES[case])
        differing = [key for key in MATCHED if counters[key] != card[key]]
        differing += [key for key in WAVEFRONTS if abs(counters[key] - card[key]) > 0.03 * card[key]]
        notes = [f"{key} x{counters[key] / max(card[key], 1):.2f}" for key in differing]
        notes += ["output differs"] * (digest(output) != card["sha256_16"])
        real.append(card["cycles"])
        in_cuda_c.append(case.startswith("c_"))
        simulated.append(counters["cycles"])
        print(
            f"{case:28}{card['cycles']:>10}{counters['cycles']:>11}{counters['cycles'] / card['cycles'] - 1:>+8.0%}"
            f"{counters['machine_instructions'] / card['warp_instructions']:>13.2f}x"
            f"{counters['registers']:>6}/{card['registers']:<4}{time.process_time() - start:>7.1f}  {', '.join(notes)}",
            flush=True,
        )
    if len(real) > 1:
        errors = np.abs(np.array(simulated) / real - 1)
        print(
            f"{len(real)} cases: mean error {errors.mean():.1%}, median {np.median(errors):.1%}, "
            f"worst {errors.max():.0%}, rank correlation {rank_correlation(real, simulated):.3f}"
        )
        if 0 < sum(in_cuda_c) < len(real):
            print(f"Numba {errors[~np.array(in_cuda_c)].mean():.1%}, CUDA C++ {errors[in_cuda_c].mean():.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", default=["unseen", "studied", "probes"])
    parser.add_argument("--only", default="", help="the cases whose names match this pattern")
    given = parser.parse_args()
    for each in given.sets:
        report(each, given.only)
