import shutil
from types import SimpleNamespace

import pytest

from labkit.cli import app
from labkit.errors import LabkitError


@pytest.fixture
def run(tmp_path, capfd, monkeypatch):
    """``labkit run`` on these files, in this process."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    monkeypatch.setenv("CXXFLAGS", "-O0")

    def run(files, *options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        try:
            status = app(["run", *(name for name in files if not name.endswith("h")), *options], standalone_mode=False)
        except LabkitError as error:
            return SimpleNamespace(status=1, out="", err=str(error))
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
