"""./run, in a toy checkout whose one wheel comes from a folder that stands for the user's mirror."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "labkit"
version = "0"
dependencies = ["toy==1"]
"""

BACKEND = """
import os, tomllib, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    needs = tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"][0]
    with zipfile.ZipFile(os.path.join(folder, "labkit-0-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("_labkit.pth", os.getcwd())
        about = f"Metadata-Version: 2.1\\nName: labkit\\nVersion: 0\\nRequires-Dist: {needs}"
        wheel.writestr("labkit-0.dist-info/METADATA", about)
        wheel.writestr("labkit-0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        wheel.writestr("labkit-0.dist-info/RECORD", "")
    return "labkit-0-py3-none-any.whl"
"""


class Checkout:
    def __init__(self, place):
        self.root, self.mirror = place / "课程 labkit", place / "mirror"
        (self.root / "labkit/mlu/engine").mkdir(parents=True)
        self.mirror.mkdir()
        shutil.copytree(ROOT / "scripts", self.root / "scripts")
        for name in ("run", "run.cmd"):
            shutil.copy(ROOT / name, self.root)
        (self.root / "pyproject.toml").write_text(PYPROJECT)
        (self.root / "backend.py").write_text(BACKEND)
        (self.root / "labkit/mlu/engine/__init__.py").write_text("def warm_up(): print('compiled')")
        (self.root / "labkit/__main__.py").write_text("import sys, toy; print(toy.VERSION, sys.argv[1:]); sys.exit(7)")
        (place / "pip.conf").write_text(
            f"[global]\nno-index = true\nfind-links = {self.mirror.as_uri()}\nuser = true\n"
        )
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith("PIP_")}
        self.environment.update(PYTHON=sys.executable, PIP_CONFIG_FILE=str(place / "pip.conf"), PYTHONUTF8="1")

    def publish(self, version):
        with zipfile.ZipFile(self.mirror / f"toy-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("toy.py", f"VERSION = {version}")
            folder = f"toy-{version}.dist-info"
            wheel.writestr(f"{folder}/METADATA", f"Metadata-Version: 2.1\nName: toy\nVersion: {version}")
            wheel.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
            wheel.writestr(f"{folder}/RECORD", "")

    def run(self, *words):
        script = self.root / ("run.cmd" if os.name == "nt" else "run")
        return subprocess.run(
            [script, *words], cwd=self.mirror, env=self.environment, capture_output=True, encoding="utf-8"
        )


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_set_up_happens_once_and_again_when_a_pin_changes(checkout):
    checkout.publish(1)
    first = checkout.run("check", "my answer.py")
    assert (first.returncode, first.stdout) == (7, "1 ['check', 'my answer.py']\n"), first.stderr
    assert "[2/3] Installing" in first.stderr and "compiled" in first.stderr
    assert list((checkout.root / ".venv").rglob("toy.*.pyc"))
    assert checkout.run("doctor").stderr == ""

    (checkout.root / "pyproject.toml").write_text(PYPROJECT.replace("toy==1", "toy==2"))
    failed = checkout.run("doctor")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "Run the same command again" in failed.stderr
    checkout.publish(2)
    retried = checkout.run("doctor")
    assert retried.stdout == "2 ['doctor']\n"
    assert "Updating .venv" in retried.stderr


@pytest.mark.slow
def test_an_interrupted_install_and_a_moved_checkout_are_set_up_again(checkout):
    checkout.publish(1)
    checkout.run("doctor")
    stamp = checkout.root / ".venv/labkit-setup.json"
    stamp.write_text(json.dumps({**json.loads(stamp.read_text()), "installing": True}))
    next((checkout.root / ".venv").rglob("toy.py")).write_text("half a fi")
    assert checkout.run("doctor").stdout == "1 ['doctor']\n"

    checkout.root = checkout.root.rename(checkout.root.with_name("moved"))
    assert checkout.run("doctor").stdout == "1 ['doctor']\n"


def test_a_venv_that_the_user_made_is_never_deleted(checkout):
    (checkout.root / ".venv").mkdir()
    (checkout.root / ".venv/mine").touch()
    assert "./run did not make it" in checkout.run("doctor").stderr
    assert (checkout.root / ".venv/mine").exists()


def test_with_no_words_it_explains_itself_and_installs_nothing(checkout):
    assert "./run demo" in checkout.run().stdout
    assert not (checkout.root / ".venv").exists()
