"""The notebook of a running kernel, as it stands now.

A kernel sees only a stream of executed texts. The notebook is rebuilt from its saved file, where there is one, and
from each cell's latest run since that was saved. So the order of running does not matter, and neither do the earlier
versions of a cell.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from labkit.compiler import syntax
from labkit.compiler.cells import Cell, SavedCell, files_beside, read_notebook
from labkit.display import running_shell
from labkit.text import FileError, unix_line_ends

_FUNCTION = re.compile(r"^(?:def +|__\w+__[^;{}()\n]{0,200}? )(\w+) *\(", re.MULTILINE)
_CONSTANT = re.compile(r"^(\w+) *[=:]", re.MULTILINE)
_FILE = re.compile(r"\A\s*%%\w+ +(\S+\.\w+)")

Stamp = tuple[int, int] | None
"""Changes whenever the notebook is saved."""


@dataclass(frozen=True)
class _Request:
    """What was known when a cell began to run."""

    cell_id: str | None = None
    deleted: tuple[str, ...] = ()
    """The ids of the cells that were deleted since the last request. JupyterLab sends them."""
    stamp: Stamp = None


@dataclass(frozen=True)
class LiveCell:
    saved: SavedCell
    """Its present text, as saving would store it."""
    name: str
    cell_id: str | None = None
    versions: frozenset[str] = frozenset()
    """The names of its runs."""

    @property
    def cell(self) -> Cell:
        return Cell(self.saved.text, self.name)


_requests: dict[int, _Request] = {}
"""By the place of the cell in IPython's history."""


def watch(shell: Any) -> None:
    """Note each cell's id from now on."""

    def note(place: int, cell_id: str | None) -> None:
        metadata = shell.kernel.get_parent().get("metadata", {}) if hasattr(shell, "kernel") else {}
        _requests[place] = _Request(
            cell_id or metadata.get("cellId"), tuple(metadata.get("deletedCells", ())), _stamp()
        )

    def before_cell(info: Any) -> None:
        if info.store_history:
            note(len(_history()), info.cell_id)

    _requests.update(dict.fromkeys(range(len(_history())), _Request(stamp=_stamp())))
    note(len(_history()) - 1, None)
    shell.events.register("pre_run_cell", before_cell)


def saved_file() -> Path | None:
    """JupyterLab and VS Code each have their own way to say which file a kernel serves."""
    shell = running_shell()
    named = shell and (shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME"))
    return Path(named) if named and os.path.isfile(named) else None


def _stamp() -> Stamp:
    status = (path := saved_file()) and path.stat()
    return (status.st_mtime_ns, status.st_size) if status else None


def _history() -> list[str]:
    shell = running_shell()
    return shell.history_manager.input_hist_raw if shell and shell.history_manager else []


def typed_cells() -> list[Cell]:
    """Every run so far, named as its prompt is."""
    return [Cell(text, f"cell [{count}]") for count, text in enumerate(_history()) if text.strip()]


def notebook() -> tuple[LiveCell, ...]:
    runs = tuple((text, _requests.get(count)) for count, text in enumerate(_history()))
    return _rebuilt(runs, saved_file(), _stamp())


def session_cells() -> list[Cell]:
    """The notebook's code cells, and then the C files that they use."""
    cells = [each.cell for each in notebook() if each.saved.kind == "code"]
    return [*cells, *files_beside("this notebook", cells)]


def present_version(run: Cell) -> Cell | None:
    """What the cell of one of `typed_cells` holds now, if that is known."""
    return next((each.cell for each in notebook() if run.name in each.versions), None)


@lru_cache(maxsize=1)
def _rebuilt(runs: Sequence[tuple[str, _Request | None]], path: Path | None, stamp: Stamp) -> tuple[LiveCell, ...]:
    cells = _saved(path, runs)
    has_file = bool(cells)
    for count, (typed, request) in enumerate(runs):
        name, text = f"cell [{count}]", unix_line_ends(typed)
        was_saved_since = has_file and request is not None and request.stamp != stamp
        request = request or _Request()
        if not was_saved_since:
            cells = [each for each in cells if not {each.cell_id, *each.saved.claims} & set(request.deleted)]
        if not text.strip():
            continue
        place = _place_of(cells, text, request.cell_id)
        if place is None:
            if not was_saved_since:
                cells.append(LiveCell(SavedCell("code", text), name, request.cell_id, frozenset({name})))
            continue
        cell = cells[place]
        if not was_saved_since or cell.saved.text.strip() == text.strip():
            cell = replace(cell, name=name)
        if not was_saved_since:
            cell = replace(cell, saved=replace(cell.saved, kind="code", text=text))
        cells[place] = replace(cell, cell_id=request.cell_id or cell.cell_id, versions=cell.versions | {name})
    return tuple(cells)


def _saved(path: Path | None, runs: Sequence[tuple[str, _Request | None]]) -> list[LiveCell]:
    """No cells if the file cannot be read, or if it has nothing in common with this session."""
    try:
        saved = read_notebook(path) if path else []
    except FileError:
        return []
    seen = {key for text, request in runs for key in (text.strip(), request and request.cell_id) if key}
    if all(seen.isdisjoint((cell.text.strip(), *cell.claims)) for cell in saved):
        return []
    return [LiveCell(cell, f"cell {number}") for number, cell in enumerate(saved, start=1)]


def _place_of(cells: Sequence[LiveCell], text: str, cell_id: str | None) -> int | None:
    """Which cell has been run. Not every editor sends an id, or the id that it saves."""
    for place, each in enumerate(cells):
        if cell_id and cell_id in (each.cell_id, *each.saved.claims[-1:]):
            return place
    candidates = [
        (_likeness(each.saved.text, text), not each.versions, -place)
        for place, each in enumerate(cells)
        if each.saved.kind == "code" and not (cell_id and each.cell_id)
    ]
    likeness, _, place = max(candidates, default=(0, False, 0))
    return -place if likeness else None


@lru_cache(maxsize=2**16)
def _likeness(old: str, new: str) -> float:
    """Above 0 if one text seems to be an edit of the other; the more alike they are, the higher."""
    if old.strip() == new.strip():
        return 3
    (before, was_broken), (after, is_broken) = _outline(old), _outline(new)
    if not (before & after or was_broken or is_broken):
        return 0
    ratio = difflib.SequenceMatcher(None, old.split("\n"), new.split("\n")).quick_ratio()
    is_edit = (before and before <= after) or (before & after and (was_broken or is_broken)) or ratio > 0.6
    return 1 + ratio if is_edit else 0


@lru_cache(maxsize=4096)
def _outline(text: str) -> tuple[frozenset[str], bool]:
    """The main names that a cell seems to define, and whether it has a syntax error."""
    names = _FILE.findall(text) or _FUNCTION.findall(text) or _CONSTANT.findall(text)
    return frozenset(names), not syntax.parses(text)
