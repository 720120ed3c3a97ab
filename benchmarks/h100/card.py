"""Runs the cases on a real GPU through numba-cuda. record.py calls this, with and without the profiler."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

np.row_stack = np.vstack  # numba-cuda 0.30 looks for this name, which NumPy 2.5 has dropped
from numba import cuda  # noqa: E402

warnings.filterwarnings("ignore", ".*Grid size")
SUITES = tuple(os.environ.get("SUITES", "ladders probes studied unseen semantics").split())
TIMED = tuple(suite for suite in SUITES if suite != "semantics")


def names(suites: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(suite, name) for suite in suites for name in importlib.import_module(suite).CASES]


def file_stem(suite: str, name: str) -> str:
    return re.sub(r"\W", "_", f"{suite} {name}")


def for_numba(source: str) -> str:
    """An answer with its import swapped. Its launchers are plain Python, so they lose their decorator."""
    source = source.replace("from labkit import cuda", "from numba import cuda")
    return source.replace("import labkit\n", "\n").replace("@labkit.host\n", "\n")


class Counted:
    """A kernel that notes each of its launches."""

    def __init__(self, kernel: Any, launches: list[str]) -> None:
        self.kernel, self.launches = kernel, launches

    def __getitem__(self, configuration: Any) -> Any:
        self.launches.append(self.kernel.py_func.__name__)
        return self.kernel[configuration]


class CudaFile:
    """What an answer gets from ``labkit.load``: the file's kernels, as nvcc builds them."""

    def __init__(self, source: Path, launches: list[str]) -> None:
        self.source, self.launches = source, launches

    def __getattr__(self, name: str) -> Any:
        return CudaKernel(self.source, name, self.launches)


class CudaKernel:
    """It takes Python's whole numbers as int, and its others as float."""

    def __init__(self, source: Path, name: str, launches: list[str]) -> None:
        self.source, self.name, self.launches = source, name, launches

    def __getitem__(self, configuration: Any) -> Any:
        import cupy

        module, symbols = built_by_nvcc(self.source)
        symbol = next((each for each in symbols if each.startswith(f"_Z{len(self.name)}{self.name}")), self.name)
        shape = [tuple(np.atleast_1d(each).tolist()) for each in configuration]
        kinds = {int: np.int32, float: np.float32, bool: np.bool_}

        def passed(each: Any) -> Any:
            return each if isinstance(each, np.generic) else kinds.get(type(each), cupy.asarray)(each)

        self.launches.append(self.name)
        return lambda *arguments: module.get_function(symbol)(*shape, tuple(map(passed, arguments)))


@cache
def built_by_nvcc(source: Path) -> tuple[Any, list[str]]:
    """The module, and the mangled names in it."""
    import cupy

    with tempfile.NamedTemporaryFile(suffix=".cubin") as built:
        subprocess.run(["nvcc", "-O3", "-arch=sm_90", "-cubin", source, "-o", built.name], check=True)
        module = cupy.RawModule(path=built.name)
        module.compile()
        return module, [each.decode() for each in re.findall(rb"\0(_Z\w+)", Path(built.name).read_bytes())]


class Case:
    """A single launch or a whole launcher, ready to run any number of times from the same inputs."""

    def __init__(self, suite: str, name: str) -> None:
        self.launches: list[str] = []
        built = importlib.import_module(suite).CASES[name]()
        if suite == "ladders":
            answer, launcher, inputs, output, attributes = built
            scope: dict[str, Any] = {"__name__": "answer"}
            scope["labkit"] = SimpleNamespace(load=lambda file: CudaFile(answer.with_name(file), self.launches))
            exec(compile(for_numba(answer.read_text()), str(answer), "exec"), scope)
            self.kernels = {key: value for key, value in scope.items() if _is_kernel(value)}
            scope.update({key: Counted(kernel, self.launches) for key, kernel in self.kernels.items()})
            self.start = lambda *arguments: scope[launcher](*arguments, **attributes)
            self.arguments, self.output_at = [*inputs, output], -1
        elif isinstance(built[0], str):
            self.kernels, self.output_at, self.arguments = {}, 0, built[3]
            in_c = CudaKernel(Path(__file__).with_name(f"{suite}.cu"), built[0], self.launches)
            self.start = lambda *arguments: in_c[built[1:3]](*arguments)
        else:
            kernel, grid, block, self.arguments = built
            self.kernels, self.output_at = {kernel.py_func.__name__: kernel}, 0
            self.start = lambda *arguments: Counted(kernel, self.launches)[grid, block](*arguments)

    def run(self) -> np.ndarray:
        self.launches.clear()
        placed = [cuda.to_device(each) if isinstance(each, np.ndarray) else each for each in self.arguments]
        self.start(*placed)
        cuda.synchronize()
        return placed[self.output_at].copy_to_host()

    def save_code(self, path: Path) -> None:
        """Numba's own cache refuses kernels that use float16, as they link other files. The linked code is enough."""
        overloads = {name: dict(kernel.overloads) for name, kernel in self.kernels.items()}
        for compiled in overloads.values():
            for each in compiled.values():
                each._codelibrary._linking_files = set()
        path.write_bytes(pickle.dumps(overloads))

    def load_code(self, path: Path) -> None:
        for name, compiled in pickle.loads(path.read_bytes()).items():
            for types, each in compiled.items():
                if types not in self.kernels[name].overloads:
                    self.kernels[name].add_overload(each, types)

    def machine_code(self) -> str:
        return "\n".join(text for kernel in self.kernels.values() for text in kernel.inspect_sass().values())


def _is_kernel(value: object) -> bool:
    return hasattr(value, "py_func") and not getattr(value, "targetoptions", {}).get("device")


def check(folder: Path, suite: str, name: str) -> None:
    """Compile and run one case, and leave its result and its code in the folder."""
    stem = folder / file_stem(suite, name)
    result: dict[str, Any] = {}
    try:
        case = Case(suite, name)
        output = case.run()
        result["sha256_16"] = hashlib.sha256(output.tobytes()).hexdigest()[:16]
        if suite == "semantics":
            result["rows"] = [" ".join(map(repr, row)) for row in output.tolist()]
        else:
            result["magnitude"] = float(np.abs(output.astype(np.float64)).sum())
        if name.startswith("attention"):  # Its last bits differ from the simulator's, so a digest says too little.
            result["sample"] = " ".join(map(str, output.ravel()[:: output.size // 64 + 1]))
    except Exception as error:
        result["error"] = repr(error)[:2000]
    stem.with_suffix(".json").write_text(json.dumps(result))
    if "error" not in result and suite != "semantics":
        case.save_code(stem.with_suffix(".pickle"))
        stem.with_suffix(".sass").write_text(case.machine_code())


def profile(folder: Path, log: Path, rounds: int, deadline: float) -> None:
    """Run every sound case, round after round, and log the launches in the order that the profiler sees them."""
    cases: dict[tuple[str, str], Case] = {}
    with log.open("w") as lines:
        for _ in range(rounds):
            for key in names(TIMED):
                stem = folder / file_stem(*key)
                if time.time() > deadline:
                    return
                with suppress(OSError):
                    if "error" in json.loads(stem.with_suffix(".json").read_text()):
                        continue
                try:
                    if key not in cases:
                        cases[key] = Case(*key)
                        with suppress(Exception):  # without the saved code, Numba compiles it again
                            cases[key].load_code(stem.with_suffix(".pickle"))
                    digest = hashlib.sha256(cases[key].run().tobytes()).hexdigest()[:16]
                    cuda.current_context().deallocations.clear()  # the profiler saves all live memory for each pass
                    print(json.dumps([*key, cases[key].launches, digest, time.time()]), file=lines, flush=True)
                except Exception as error:
                    print(key, repr(error)[:500], file=sys.stderr)


if __name__ == "__main__":
    profile(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
