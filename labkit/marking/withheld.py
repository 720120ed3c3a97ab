"""The reference for a formula is the answer itself, so students' copies hold only its values on the public cases.

A lab keeps such functions in references.py. In a student's copy, references.json stands in its place.
"""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError

REFERENCES, VALUES = "references.py", "references.json"


def withheld(lab_module: str, name: str) -> Callable[..., Any]:
    """A function of the references.py beside a lab.py, whose ``__name__`` is given."""
    lab = sys.modules[lab_module]
    folder = Path(lab.__file__ or "").parent
    if (folder / REFERENCES).is_file() or not (folder / VALUES).is_file():
        return getattr(import_module(f"{lab.__package__}.{Path(REFERENCES).stem}"), name)

    def look_up(*arguments: float) -> Any:
        try:
            return _values(folder / VALUES)[name][repr(arguments)]
        except KeyError:
            raise LabkitError(f"A student's copy of labkit can check {name} on the public cases only.") from None

    look_up.__name__ = name
    return look_up


@functools.cache
def _values(file: Path) -> dict[str, dict[str, Any]]:
    return json.loads(file.read_text(encoding="ascii"))
