"""./run, in a toy checkout whose one wheel comes from a folder that stands for the user's mirror."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler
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
    assert "Trying pip" in first.stderr and len(first.stderr.splitlines()) == 5  # This mirror has no uv.
    assert "Successfully installed" in (checkout.root / ".venv.log").read_text(encoding="utf-8")
    assert list((checkout.root / ".venv").rglob("toy.*.pyc"))
    assert checkout.run("doctor").stderr == ""

    (checkout.root / "pyproject.toml").write_text(PYPROJECT.replace("toy==1", "toy==2"))
    failed = checkout.run("doctor")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "Run the same command again" in failed.stderr and "toy==2" in failed.stderr
    checkout.publish(2)
    retried = checkout.run("doctor")
    assert retried.stdout == "2 ['doctor']\n"
    assert "Updating .venv" in retried.stderr


@pytest.fixture
def script(tmp_path, monkeypatch):
    """The script's names, with this Python for that of .venv, and with no settings of pip but the test's."""
    for name in os.environ:
        if name.startswith("PIP_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    names = runpy.run_path(str(ROOT / "scripts/run.py"))["main"].__globals__
    names.update(PYTHON=Path(sys.executable), DOWNLOADS=tmp_path / "downloads")
    return names


def test_a_long_path_on_windows_gets_its_environment_elsewhere(script, tmp_path):
    venv_of, short, long = script["venv_of"], Path("c" * 70), tmp_path / ("c" * 71)
    assert venv_of(short, True) == short / ".venv" and venv_of(long, False) == long / ".venv"
    assert venv_of(long, True).parent == Path.home() / ".labkit" and venv_of(long, True) != venv_of(long / "2", True)
    record = long / ".venv/Lib/site-packages/tensorflow_cpu-2.dist-info/RECORD"
    record.parent.mkdir(parents=True)
    record.touch()
    assert venv_of(long, True) == long / ".venv"


def test_settings_have_the_precedence_that_pip_gives_them(script, tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = A\nretries = 1\nfind-links =\n  one\n  two\n[install]\nindex-url = B\nretries = 2\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_RETRIES", "3")
    settings = script["pip_settings"]()
    assert [settings[name] for name in ("index-url", "retries", "find-links")] == ["B", "3", "one\ntwo"]
    with pytest.raises(LookupError, match="no-binary"):
        script["for_uv"]({"no-binary": ":all:"})


def test_uv_fetches_from_pips_mirror_through_pips_proxy(script, checkout, tmp_path, monkeypatch):
    pytest.importorskip("uv", reason="needs uv, which ./run installs")
    checkout.publish(1)
    asked = []

    class Proxy(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            asked.append(path)
            return str(checkout.mirror / path.rpartition("/")[2])

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_port}"
        monkeypatch.setenv("PIP_INDEX_URL", f"{address}/simple")
        monkeypatch.setenv("PIP_PROXY", address)
        options, variables = script["for_uv"](script["pip_settings"]())
        command = [sys.executable, "-m", "uv", "pip", "install", *options, f"--python={sys.executable}"]
        subprocess.run([*command, f"--target={tmp_path / 'site'}", "toy"], env=variables, check=True)
        proxy.shutdown()
    # Only a proxy is asked for a whole address.
    assert asked[0] == f"{address}/simple/toy/" and (tmp_path / "site/toy.py").is_file()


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
