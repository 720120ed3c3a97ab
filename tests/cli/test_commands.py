"""The labkit command itself, with its lab and doctor."""

import contextlib
import json
import os
import subprocess
import sys
import time
import urllib.request
from importlib import metadata

import pytest
from typer.testing import CliRunner

from labkit.cli import app, doctor
from labkit.paths import course_files


def labkit(*words, **variables):
    environment = {**os.environ, "PYTHONIOENCODING": "utf-8", **variables}
    command = [sys.executable, "-m", "labkit", *words]
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")


def test_help_lists_the_commands_and_imports_no_heavy_library():
    done = labkit("--help", PYTHONPROFILEIMPORTTIME="1")
    assert all(command in done.stdout for command in ("lab", "check", "demo", "doctor", "data"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"tensorflow", "numba", "matplotlib", "nbgrader", "cv2"}


def test_version():
    assert labkit("--version").stdout == f"labkit {metadata.version('labkit')}\n"


def test_an_error_is_one_message_with_no_traceback(tmp_path):
    (tmp_path / "file").touch()
    for folder in (tmp_path / "file", tmp_path / "file" / "below"):
        done = labkit("lab", folder, "--copy-only")
        assert done.returncode == 1
        assert done.stderr.startswith(f"labkit: {folder}")
        assert "Traceback" not in done.stderr


def test_lab_copies_what_is_missing_and_never_touches_a_students_work(tmp_path):
    folder = tmp_path / "我的 [bold] labs"
    assert str(folder) in labkit("lab", folder, "--copy-only").stdout
    notebook = folder / "sbc-mlu/sbc-mlu.ipynb"
    assert notebook.read_bytes() == (course_files("labs") / "sbc-mlu/sbc-mlu.ipynb").read_bytes()

    notebook.write_text("my work")
    done = labkit("lab", folder, "--copy-only", PYTHONIOENCODING="ascii")
    assert "of yours. For a clean copy" in done.stdout
    assert done.returncode == 0
    assert notebook.read_text() == "my work"


def test_check_helps_with_a_lesson_a_folder_and_another_labs_notebook():
    labs, run = course_files("labs"), CliRunner().invoke
    assert "is not marked" in labkit("check", "intro-mlu", labs / "intro-mlu/intro-mlu.ipynb").stderr
    assert "qbn: 0 / 100" in run(app, ["check", "qbn", str(labs / "qbn")]).stdout
    assert "labkit check energy" in run(app, ["check", "qbn", str(labs / "energy/energy.ipynb")]).stderr


def test_lab_refuses_the_clean_copies_as_a_place_to_work():
    assert "clean copies" in labkit("lab", course_files("labs"), "--copy-only").stderr


@pytest.mark.skipif(os.name != "posix", reason="on Windows, JupyterLab is a child that would outlive the test")
@pytest.mark.slow
def test_lab_serves_the_folder_in_jupyterlab(tmp_path, capfd):
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--IdentityProvider.token=test"]
    environment = {**os.environ, "JUPYTER_RUNTIME_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "labkit", "lab", tmp_path / "labs", "--", *options]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    listing = None
    with subprocess.Popen(command, env=environment) as server:
        try:
            for _ in range(1200):
                time.sleep(0.25)
                with contextlib.suppress(OSError, ValueError):  # It is still starting.
                    port = json.loads((tmp_path / f"jpserver-{server.pid}.json").read_text())["port"]
                    listing = json.load(direct.open(f"http://127.0.0.1:{port}/api/contents/sbc-mlu?token=test"))
                if listing or server.poll() is not None:
                    break
        finally:
            server.terminate()
    assert [entry["name"] for entry in listing["content"]] == ["sbc-mlu.ipynb"]
    assert "nbgrader_config.py" not in capfd.readouterr().err


@pytest.mark.slow
def test_doctor_finds_this_installation_well():
    done = labkit("doctor")
    assert done.returncode == 0, done.stdout
    assert "a test kernel is right" in done.stdout


def doctor_says(monkeypatch, title):
    monkeypatch.setattr(doctor, "CHECKS", {title: doctor.CHECKS[title]})
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 1
    return result.output


def test_doctor_names_a_package_off_its_pin(monkeypatch):
    pins = ["numpy==1.0", "absent-package==2", "other==1; sys_platform == 'none'", "tool==1; extra == 'dev'"]
    monkeypatch.setattr(metadata, "requires", lambda name: pins)
    assert 'pip install "numpy==1.0" "absent-package==2"\n' in doctor_says(monkeypatch, "Packages")


def test_doctor_names_a_cache_that_cannot_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LABKIT_CACHE", str(tmp_path / "file" / "cache"))
    assert "Set LABKIT_CACHE" in doctor_says(monkeypatch, "Cache")


def test_doctor_names_a_kernel_of_another_python(monkeypatch, tmp_path):
    (tmp_path / "kernels/python3").mkdir(parents=True)
    kernel = {"argv": [str(tmp_path / "python")], "display_name": "Old", "language": "python"}
    (tmp_path / "kernels/python3/kernel.json").write_text(json.dumps(kernel))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    assert "may not have labkit" in doctor_says(monkeypatch, "Jupyter")


def test_doctor_survives_a_tensorflow_that_cannot_load(monkeypatch, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise ImportError('DLL load failed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "DLL load failed" in doctor_says(monkeypatch, "TensorFlow")
