"""The pins, and labkit installed away from its checkout."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from labkit.course.sample_class import sample_class

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PINS = [Requirement(line) for line in PROJECT["dependencies"]]


def test_every_requirement_is_a_plain_pin():
    for line in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]:
        assert re.fullmatch(r"[\w-]+==[\d.]+(; .*)?", line)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [("x86_64", "tensorflow-cpu"), ("AMD64", "tensorflow-cpu"), ("arm64", "tensorflow"), ("aarch64", "tensorflow")],
)
def test_each_processor_gets_one_tensorflow(machine, expected):
    chosen = [
        pin.name for pin in PINS if "tensorflow" in pin.name and pin.marker.evaluate({"platform_machine": machine})
    ]
    assert chosen == [expected]


def test_every_library_that_labkit_imports_is_pinned():
    imported = set()
    for path in (ROOT / "labkit").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    pinned = {canonicalize_name(pin.name) for pin in PINS}
    providers = metadata.packages_distributions()
    libraries = imported - set(sys.stdlib_module_names) - {"labkit"}
    assert {
        name for name in libraries if pinned.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    } == set()


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git URL"])
def test_the_demo_runs_installed_outside_the_checkout(tmp_path, origin):
    """Installs every dependency afresh, so it needs a package index. The git URL gives the last commit."""
    place = tmp_path / "智能 计算"
    run(sys.executable, "-m", "venv", place / "venv")
    programs = place / "venv" / ("Scripts" if os.name == "nt" else "bin")
    if origin == "wheel":
        run(programs / "python", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", place, ROOT)
        wanted = next(place.glob("labkit-*.whl"))
    else:
        wanted = f"git+{ROOT.as_uri()}"
    run(programs / "python", "-m", "pip", "install", wanted)

    environment = {**os.environ, "LABKIT_CACHE": "缓存 cache", "LABKIT_DATA": "no data", "PYTHONIOENCODING": "utf-8"}
    assert "_files" in run(programs / "labkit", "doctor", cwd=place, env=environment)
    sample = sample_class().submissions
    for _ in range(2):
        said = run(programs / "labkit", "demo", cwd=place, env=environment)
        marks = re.findall(r"^ *(\S+) +student0\d +(\d+)", said, re.MULTILINE)
        assert marks == [(each.assignment, str(0 if each.mistake else each.ladder or 0)) for each in sample]
    assert "uninitialised" in (place / "labkit-demo/feedback/student06/sbc-mlu/sbc-mlu.html").read_text(
        encoding="utf-8"
    )
    run(programs / "labkit", "lab", "--copy-only", cwd=place, env=environment)
    assert (place / "my-labs/sbc-mlu/sbc-mlu.ipynb").is_file()
