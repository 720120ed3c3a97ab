"""What labkit 0.1.0 (commit 32a1ed7) offered must go on working. record.py wrote recorded/, which is never edited."""

import json
from pathlib import Path

import pytest

RECORDED = Path(__file__).with_name("recorded")


@pytest.fixture(scope="session")
def recorded():
    return lambda name: json.loads((RECORDED / f"{name}.json").read_text(encoding="utf-8"))
