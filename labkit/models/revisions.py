"""What stands for a model's code in its content hash, so that moving an import does not break a course's pins."""

import tomllib
from pathlib import Path


def revision(model: str) -> list[str]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))[model]
