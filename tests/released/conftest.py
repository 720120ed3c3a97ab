"""What labkit 0.1.0 (commit 32a1ed7) offered must go on working. record.py wrote recorded/, which is never edited."""

import json
import tarfile
from pathlib import Path

import pytest

RECORDED = Path(__file__).with_name("recorded")


@pytest.fixture(scope="session")
def recorded():
    return lambda name: json.loads((RECORDED / f"{name}.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    def unpack(name):
        folder = tmp_path_factory.mktemp(name)
        with tarfile.open(RECORDED / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        return folder

    return unpack


@pytest.fixture(scope="session")
def files(unpack):
    """The release's ladder answers, rubrics, notebooks and scenes, at their paths in its checkout."""
    return unpack("files")
