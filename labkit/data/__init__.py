"""Published models and data sets: what there is, where it lives on this computer, and fetching it."""

from labkit.data.registry import DataError, Dataset, datasets, find
from labkit.data.store import MissingDataError, fetch, missing_files, read_verified, require

__all__ = [
    "DataError",
    "Dataset",
    "MissingDataError",
    "datasets",
    "fetch",
    "find",
    "missing_files",
    "read_verified",
    "require",
]
