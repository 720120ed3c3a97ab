"""``labkit doctor``. Each check imports what it needs, so that a broken library spoils only its own line."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import typer
from rich.text import Text

from labkit import optional, paths
from labkit.cli.progress import console
from labkit.errors import LabkitError

REINSTALL = "Install labkit again. In a checkout, delete .venv and use ./run."

_PROBE_KERNEL = """
@bang.kernel
def double(data):
    tile = bang.nram(64, np.float16)
    bang.memcpy(tile, data, 128, bang.GDRAM2NRAM)
    bang.add(tile, tile, tile, 64)
    bang.memcpy(data, tile, 128, bang.NRAM2GDRAM)
"""


def doctor() -> None:
    """Check the installation, and say what to fix."""
    problems = 0
    for title, check in CHECKS.items():
        with console.status(f"{title}..."):
            try:
                healthy, finding = True, check()
            except LabkitError as error:
                healthy, finding = False, str(error)
            except Exception as error:
                healthy, finding = False, f"{type(error).__name__}: {error}\n{REINSTALL}"
        verdict = Text("ok    ", style="green") if healthy else Text("FIX   ", style="bold red")
        console.print(verdict + f"{title:<14}" + finding.replace("\n", "\n" + " " * 20))
        problems += not healthy
    console.print(f"\n{problems} to fix." if problems else "\nAll is well.")
    raise typer.Exit(1 if problems else 0)


def _python() -> str:
    return f"{platform.python_version()} on {platform.system()} {platform.machine()}, at {sys.executable}"


def _packages() -> str:
    pins = optional.requirements()
    wrong = {}
    for pin in pins:
        try:
            if (version := metadata.version(pin.name)) not in pin.specifier:
                wrong[f"{pin.name}{pin.specifier}"] = f"{pin.name} is {version}"
        except metadata.PackageNotFoundError:
            wrong[f"{pin.name}{pin.specifier}"] = f"{pin.name} is missing"
    if wrong:
        wanted = " ".join(f'"{each}"' for each in wrong)
        raise LabkitError(f'{"; ".join(wrong.values())}.\nRun: "{sys.executable}" -m pip install {wanted}')
    return f"all {len(pins)} are at the versions that labkit asks for"


def _course_files() -> str:
    from labkit import marking
    from labkit.marking.catalogue import shipped

    needed = [paths.course_files("datasets")]
    needed += [paths.course_files("grading") / "rubrics"]
    if paths.course_files("solutions").is_dir():  # A student's bundle has none, and only the labs released so far.
        needed += [paths.course_files("grading") / "nbgrader_config.py"]
        needed += [files.notebook for files in shipped().values()]
    if missing := [str(path) for path in needed if not path.exists()]:
        raise LabkitError(f"Missing: {', '.join(missing)}\nRestore them, or install labkit again.")
    return f"{', '.join(marking.assignments())}, in {paths.course_files('labs').parent}"


def _cache() -> str:
    folder = paths.cache_dir()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise LabkitError(f"Cannot write in {folder}: {error.strerror}.\nSet LABKIT_CACHE to another folder.") from None
    return f"{folder} ({shutil.disk_usage(folder).free / 1e9:.0f} GB free)"


def _simulator() -> str:
    import numpy as np

    from labkit import bang
    from labkit.compiler.cells import Cell
    from labkit.loading import load_cells

    data = np.arange(64, dtype=np.float16)
    launch = load_cells([Cell(_PROBE_KERNEL, "doctor")]).double[bang.BLOCK, 1](data)
    if not np.array_equal(data, np.arange(0, 128, 2)):
        raise LabkitError(f"A test kernel gave wrong values.\nDelete {paths.cache_dir()} and try again.")
    return f"a test kernel is right, in {launch.cycles:,} simulated cycles"


def _tensorflow() -> str:
    if optional.models_requirements() and not find_spec("tensorflow"):
        return f"not installed; only the models need it.\n{optional.how_to_add_models()}"
    # On a processor that it was not built for, TensorFlow kills the process that imports it.
    probe = "import tensorflow as tf; assert tf.add(1, 2) == 3; print(tf.__version__)"
    done = subprocess.run([sys.executable, "-P", "-c", probe], capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"It stopped with status {done.returncode}."])[-1]
        needs = "On x86 it needs a processor with AVX, and on Windows the Microsoft Visual C++ Redistributable."
        raise LabkitError(f"{cause}\n{needs}\n{REINSTALL}")
    return done.stdout.strip()


def _jupyter() -> str:
    from jupyter_client.kernelspec import KernelSpecManager

    kernel = KernelSpecManager().get_kernel_spec("python3")
    program = Path(kernel.argv[0])
    # Jupyter replaces a bare "python" with its own interpreter.
    if program.is_absolute() and not (
        program.exists() and os.path.samefile(program.parent, Path(sys.executable).parent)
    ):
        raise LabkitError(
            f"The python3 kernel runs {program}, which may not have labkit.\n"
            f"Start JupyterLab with `labkit lab`, or remove {kernel.resource_dir}"
        )
    return f"JupyterLab {metadata.version('jupyterlab')} uses this Python"


def _real_data() -> str:
    from labkit import data

    datasets = data.datasets()
    present = sum(not data.missing_files(dataset) for dataset in datasets)
    finding = f"{present} of {len(datasets)} data sets in {paths.data_dir()}"
    return finding if present == len(datasets) else f"{finding}\nOnly --edition full needs them: labkit data fetch"


CHECKS: dict[str, Callable[[], str]] = {
    "Python": _python,
    "Packages": _packages,
    "Course files": _course_files,
    "Cache": _cache,
    "Simulator": _simulator,
    "TensorFlow": _tensorflow,
    "Jupyter": _jupyter,
    "Real data": _real_data,
}
