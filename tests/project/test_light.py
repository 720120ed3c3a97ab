"""The light labkit: its ranges, the notebooks' set-up cell, and what works without the models."""

import json
import os
import subprocess
import sys
import tomllib
import types
import zipfile
from importlib import metadata
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement

from labkit import optional
from labkit.course import lessons
from labkit.course.folder import create_course
from labkit.course.release import release
from labkit.marking.carried import CarriedTerms

ROOT = Path(__file__).parents[2]
LADDER = ROOT / "solutions/ladder"
FULL, LIGHT = (
    tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"] for folder in (ROOT, ROOT / "light")
)
MAIN_LABS = [f"{lab}-{machine}" for lab in ("sbc", "nms", "bmm") for machine in ("mlu", "simt")]
SMALL_LABS = ["qbn", "energy", "stream", "lenet"]
WHEEL = "labkit-0.2.0-py3-none-any.whl"


def test_each_range_holds_the_pinned_version():
    pinned = {pin.name: next(iter(pin.specifier)).version for pin in map(Requirement, FULL["dependencies"])}
    ranges = list(map(Requirement, LIGHT["dependencies"] + LIGHT["optional-dependencies"]["models"]))
    assert [str(each) for each in ranges if pinned[each.name] not in each.specifier] == []
    for key in LIGHT.keys() - {"dependencies", "optional-dependencies"}:
        assert LIGHT[key] == FULL[key]


def test_no_lab_needs_a_left_out_library_to_load():
    absent = "tensorflow google cv2 shapely tokenizers safetensors huggingface_hub pycocotools matplotlib"
    absent += " dask nbgrader jupytext"
    program = f"""
import sys
sys.modules.update(dict.fromkeys({absent.split()}))
import labkit.cli, labkit.course, labkit.practice, labkit.views
from labkit.marking import catalogue
for name, files in catalogue.shipped().items():
    catalogue.find(name)
    files.practice.is_file() and catalogue.imported(files, files.practice)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_step_that_needs_the_models_says_how_to_add_them(monkeypatch):
    monkeypatch.setattr(metadata, "requires", lambda name: ["numpy>=2", "shapely~=2.2; extra == 'models'"])
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(optional.MissingLibraryError, match=r"%pip install shapely~=2\.2$"):
        optional.shapely.Polygon()


@pytest.mark.parametrize("light", [True, False])
def test_only_a_light_notebook_skips_cells_and_only_for_lack_of_the_models(light):
    program = f"""
import importlib.metadata, sys
from IPython import InteractiveShell
if {light}:
    importlib.metadata.requires = lambda name: ["tensorflow; extra == 'models'"]
cells = ["import labkit", "a = labkit.optional.library('absent')", "b = a", "b", "c", "1 / 0", "a = 1", "b = a"]
shell = InteractiveShell.instance()
print([int(shell.run_cell(cell).success) for cell in cells])
"""
    printed = run(sys.executable, "-c", program)
    assert printed.splitlines()[-1] == str([1, *[int(light)] * 3, 0, 0, 1, 1])
    assert printed.count("Skipped.") == 3 * light and ("%pip install tensorflow" in printed) == light
    assert "name 'c' is not defined" in printed


@pytest.mark.parametrize("name", lessons.lesson_names())
def test_each_notebook_begins_with_the_set_up(name):
    cells = json.loads(lessons.released_path(name).read_bytes())["cells"]
    assert "".join(next(cell for cell in cells if cell["cell_type"] == "code")["source"]).startswith(lessons.SET_UP)


def test_the_set_up_installs_only_a_wheel_and_only_if_labkit_is_missing(monkeypatch, tmp_path):
    commands = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        subprocess, "run", lambda words, **_: commands.append(words) or types.SimpleNamespace(returncode=0)
    )
    exec(lessons.SET_UP, {})
    monkeypatch.setattr(metadata, "distributions", lambda name: iter(()))
    with pytest.raises(RuntimeError, match="beside this notebook"):
        exec(lessons.SET_UP, {})
    assert commands == []
    for module in ("google.colab", "google.colab.files"):
        monkeypatch.setitem(sys.modules, module, types.SimpleNamespace(upload=(tmp_path / WHEEL).touch))
    exec(lessons.SET_UP, {})
    assert commands == [[sys.executable, "-m", "pip", "install", "-q", WHEEL]]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


KERNEL_STEPS = """
import sys, labkit
for name in sys.argv[2:]:
    report = labkit.check(name, f"{sys.argv[1]}/{name}/100.py", step="kernel")
    assert report, report
"""


@pytest.mark.slow
@pytest.mark.parametrize("resolution", ["highest", "lowest-direct"])
def test_the_students_wheel_is_small_and_runs_the_lessons(tmp_path, resolution):
    """Installs afresh, so it needs uv, which ./run provides, and a package index."""

    course = create_course(tmp_path / "course", [*MAIN_LABS, *SMALL_LABS])
    for name in MAIN_LABS + SMALL_LABS[1:]:
        release(course, name)
    release(course, "qbn", bundle=tmp_path / "students.zip")
    zipfile.ZipFile(tmp_path / "students.zip").extractall(tmp_path)
    [wheel], venv = tmp_path.glob("*.whl"), tmp_path / "venv"
    programs = venv / ("Scripts" if os.name == "nt" else "bin")
    (tmp_path / "ranges.txt").write_text("\n".join(LIGHT["dependencies"]))
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    install = ["pip", "install", "--system-certs", f"--python={venv}", f"--resolution={resolution}"]
    run(sys.executable, "-m", "uv", *install, "--requirement", tmp_path / "ranges.txt", wheel)
    assert sum(path.lstat().st_size for path in venv.rglob("*")) <= 600e6

    options = {"cwd": tmp_path, "env": {**os.environ, "LABKIT_CACHE": str(tmp_path / "cache")}}
    options["env"] |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "JUPYTER_PREFER_ENV_PATH": "1"}
    assert "%pip install" in run(programs / "labkit", "doctor", **options)
    for name in ("intro-mlu", "intro-simt", *SMALL_LABS, *MAIN_LABS):
        master = lessons.source_notebook(lessons.master_path(name))
        nbformat.write(lessons.carrying(master, CarriedTerms()), tmp_path / f"{name}.ipynb")
        run(programs / "jupyter", "execute", "--inplace", f"{name}.ipynb", **options)
        cells = nbformat.read(tmp_path / f"{name}.ipynb", 4).cells
        shown = {cell.source: json.dumps(cell.outputs) for cell in cells if cell.cell_type == "code"}
        whole = "".join(shown.values())
        assert '"output_type": "error"' not in whole, name
        assert ("Skipped." in whole) == ("%pip install" in whole) == (name not in ("intro-mlu", "intro-simt", "qbn"))
        assert (f"{name}: 100 / 100" in whole) == (name in SMALL_LABS), name
        if name in MAIN_LABS:
            [kernel_check] = (text for source, text in shown.items() if 'step="kernel"' in source)
            assert "passed" in kernel_check and "Skipped." not in kernel_check, name
    run(programs / "python", "-c", KERNEL_STEPS, LADDER, *MAIN_LABS, **options)
    assert "multiply-adds" in run(programs / "labkit", "energy", "resnet-50", **options)
    command = [programs / "labkit", "check", "sbc-mlu", LADDER / "sbc-mlu/100.py"]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert (done.returncode, done.stdout) == (1, "") and "%pip install" in done.stderr  # no mark, never a lower one
