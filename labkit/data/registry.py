"""The list of published models and data sets, read from datasets/registry.toml."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from labkit.errors import LabkitError
from labkit.paths import course_files
from labkit.settings_file import Format, setting
from labkit.text import read_text

FORMAT_VERSION = 1
LARGEST_REGISTRY = 10_000_000  # bytes


class DataError(LabkitError):
    """Published data cannot be listed, fetched or trusted."""


_FORMAT = Format(
    FORMAT_VERSION,
    DataError,
    not_toml="{where} is not a valid registry: {cause}",
    newer="{where} is in format {found}, and this labkit reads up to {version}. Upgrade labkit.",
    missing="{where} lacks the key {key}.",
)


@dataclass(frozen=True)
class File:
    """One file of a data set."""

    path: str  # under the data folder, with forward slashes
    url: str
    size: int  # bytes, once unpacked
    sha256: str  # of the file once unpacked
    member: str | None = None  # if the address is that of a tar or zip archive, the file's name inside it
    coco_images: frozenset[str] | None = None  # if it is COCO's annotations, the photographs whose boxes are kept
    mirrors: tuple[str, ...] = setting("a list of addresses", (), strict=False)  # tried in turn if `url` fails


@dataclass(frozen=True)
class Dataset:
    """A model or a data set that someone else publishes."""

    name: str
    description: str
    publisher: str
    licence: str
    folder: str  # under the data folder; it holds all of the files
    files: tuple[File, ...]
    used: bool = True  # whether a lab needs it; a fetch that names nothing brings only these

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def datasets() -> list[Dataset]:
    return read_registry(course_files("datasets") / "registry.toml")


def find(name: str) -> Dataset:
    known = {dataset.name: dataset for dataset in datasets()}
    if name.lower() not in known:
        raise DataError(f"There is no data set called {name!r}. The names are: {', '.join(known)}.")
    return known[name.lower()]


def read_registry(path: Path) -> list[Dataset]:
    return [_dataset(name, entry, path) for name, entry in _FORMAT.read(path).get("datasets", {}).items()]


def _dataset(name: str, entry: dict[str, Any], registry: Path) -> Dataset:
    where, beside, rows = f"[datasets.{name}] of {registry}", registry.parent, entry.pop("files", [])
    for row in rows:
        if "coco_images" in row:
            row["coco_images"] = frozenset(name for _, _, name in _listing(beside / row["coco_images"]))
    for series in entry.pop("series", []):  # many files at one address, with a line of checksum, size and name each
        for sha256, size, file_name in _listing(beside / series["listing"]):
            path, url = f"{series['path']}/{file_name}", f"{series['url']}/{file_name}"
            mirrors = [f"{mirror}/{file_name}" for mirror in series.get("mirrors", [])]
            rows.append({"path": path, "url": url, "mirrors": mirrors, "size": int(size), "sha256": sha256})
    rows = [row | {"path": _inside(f"{entry.get('folder')}/{row.get('path')}")} for row in rows]
    files = tuple(_FORMAT.parse(File, row, where) for row in rows)
    return _FORMAT.parse(Dataset, entry | {"name": name, "files": files}, where)


def _listing(path: Path) -> list[list[str]]:
    return [line.split() for line in read_text(path, LARGEST_REGISTRY).splitlines()]


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in PurePosixPath(path).parts or "\\" in path or ":" in path:
        raise DataError(f"The path {path} leads out of the data folder.")
    return path
