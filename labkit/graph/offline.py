"""The offline model: a zip file of `graph.pb` and `model.json`, which holds the options and the operators' source."""

from __future__ import annotations

import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.compiler.cells import Cell
from labkit.graph.custom import is_stock_op
from labkit.graph.errors import GraphError, quoted
from labkit.graph.files import LARGEST_FILE, parse_graph, read_bytes, write_atomically
from labkit.graph.options import SessionOptions
from labkit.graph.tf import GraphDef, tf

if TYPE_CHECKING:
    from labkit.runtime.operator import Operator

FORMAT = "labkit offline model"
VERSION = 1
LARGEST_MANIFEST = 16 << 20

REACH_OUTSIDE = ("PyFunc", "File", "ImmutableConst", "Debug")
"""Parts of the names of ops that touch Python or files, although TensorFlow does not count them all as stateful."""


@dataclass(frozen=True)
class OfflineModel:
    graph: GraphDef
    operators: Sequence[Operator]
    options: SessionOptions


def write(path: Path, model: OfflineModel) -> Path:
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "options": dataclasses.asdict(model.options) | {"save_offline_model": False},
        "operators": [_source_of(operator) for operator in model.operators],
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # A bare ZipInfo has a fixed date, so equal models are equal files.
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(manifest, indent=1))
        archive.writestr(zipfile.ZipInfo("graph.pb"), model.graph.SerializeToString(deterministic=True))
    write_atomically(path, buffer.getvalue())
    return path


def _source_of(operator: Operator) -> dict[str, Any]:
    cells = [{"name": cell.name, "text": cell.text} for cell in operator.cells]
    return {"declared_as": operator.declared_as, "cells": cells}


def read(path: Path) -> OfflineModel:
    from labkit.loading import load_cells  # These bring in the engine, which stock graphs do without.
    from labkit.runtime.operator import Operator

    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive:
            manifest = json.loads(_member(archive, "model.json", LARGEST_MANIFEST))
            if manifest["format"] != FORMAT or type(manifest["version"]) is not int:
                raise ValueError(FORMAT)
            if manifest["version"] > VERSION:
                raise GraphError(
                    f"{path} is an offline model of version {quoted(manifest['version'])}, but this labkit reads up "
                    f"to version {VERSION}. Upgrade labkit."
                )
            graph = parse_graph(_member(archive, "graph.pb", LARGEST_FILE), f"The graph in {path}")
        options = SessionOptions.parse({**manifest["options"], "save_offline_model": False})
        sources = [
            (str(entry["declared_as"]), [Cell(str(cell["text"]), str(cell["name"])) for cell in entry["cells"]])
            for entry in manifest["operators"]
        ]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError):
        raise GraphError(f"{path} is not an offline model, or is cut short or damaged.") from None
    operators = [Operator.declare(load_cells(cells)[name]) for name, cells in sources]
    _refuse_side_effects(path, graph, {operator.name for operator in operators})
    return OfflineModel(graph, operators, options)


def _member(archive: zipfile.ZipFile, name: str, limit_bytes: int) -> bytes:
    if archive.getinfo(name).file_size > limit_bytes:
        raise GraphError(f"The offline model's {name} is larger than the limit of {limit_bytes:,} bytes.")
    return archive.read(name)


def _refuse_side_effects(path: Path, graph: GraphDef, custom_ops: set[str]) -> None:
    """A model may come from someone else, so its stock nodes must be pure functions."""
    registry = tf.Graph()
    for node in [*graph.node, *(node for function in graph.library.function for node in function.node_def)]:
        if node.op in custom_ops or node.op == "Assert" or not is_stock_op(node.op):
            continue
        if registry.op_def_for_type(node.op).is_stateful or any(word in node.op for word in REACH_OUTSIDE):
            raise GraphError(
                f"In {path}, node {quoted(node.name)} is a {node.op}, which a frozen model has no use for."
            )
