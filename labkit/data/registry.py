"""The list of published models and data sets, read from datasets/registry.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from labkit.errors import LabkitError
from labkit.paths import course_files
from labkit.text import read_text

FORMAT_VERSION = 1
LARGEST_REGISTRY = 10_000_000  # bytes


class DataError(LabkitError):
    """Published data cannot be listed, fetched or trusted."""


@dataclass(frozen=True)
class File:
    """One file of a data set."""

    path: str  # under the data folder, with forward slashes
    url: str
    size: int  # bytes, once unpacked
    sha256: str  # of the file once unpacked
    member: str | None = None  # if the address is that of a tar or zip archive, the file's name inside it
    coco_images: frozenset[str] | None = None  # if it is COCO's annotations, the photographs whose boxes are kept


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
    try:
        registry = tomllib.loads(read_text(path, LARGEST_REGISTRY))
        if registry["version"] > FORMAT_VERSION:
            raise DataError(
                f"{path} is in format {registry['version']}, and this labkit reads up to {FORMAT_VERSION}. "
                "Upgrade labkit."
            )
        return [_dataset(name, entry, path.parent) for name, entry in registry["datasets"].items()]
    except KeyError as error:
        raise DataError(f"{path} lacks the key {error}.") from None
    except (TypeError, ValueError) as error:
        raise DataError(f"{path} is not a valid registry: {error}") from None


def _dataset(name: str, entry: dict[str, Any], beside: Path) -> Dataset:
    rows = list(entry.get("files", []))
    for row in rows:
        if "coco_images" in row:
            row["coco_images"] = frozenset(name for _, _, name in _listing(beside / row["coco_images"]))
    for series in entry.get("series", []):  # many files at one address, with a line of checksum, size and name each
        for sha256, size, file_name in _listing(beside / series["listing"]):
            path, url = f"{series['path']}/{file_name}", f"{series['url']}/{file_name}"
            rows.append({"path": path, "url": url, "size": int(size), "sha256": sha256})
    files = tuple(File(**(row | {"path": _inside(f"{entry['folder']}/{row['path']}")})) for row in rows)
    facts = {key: entry[key] for key in ("description", "publisher", "licence", "folder")}
    return Dataset(name, **facts, files=files, used=entry.get("used", True))


def _listing(path: Path) -> list[list[str]]:
    return [line.split() for line in read_text(path, LARGEST_REGISTRY).splitlines()]


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in PurePosixPath(path).parts or "\\" in path or ":" in path:
        raise ValueError(f"the path {path} leads out of the data folder")
    return path
