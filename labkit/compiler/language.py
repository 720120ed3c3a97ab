"""What a kernel language gives the compiler. `labkit.languages` has an entry for each."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from labkit.compiler.wording import Wording

if TYPE_CHECKING:
    from labkit.compiler.c.functions import Translation
    from labkit.compiler.c.sources import Sources
    from labkit.compiler.c.target import Target
    from labkit.compiler.c.tree import Prototype
    from labkit.compiler.values import Compiled, Value


@dataclass(frozen=True, eq=False, kw_only=True)
class Language:
    name: str
    wording: Wording


@dataclass(frozen=True, eq=False, kw_only=True)
class PythonLanguage(Language):
    """A language that is embedded in Python, so it is read from scripts and from plain cells."""

    modules: Mapping[str, dict[str, Value]]
    """What each of its imports holds. A `Decorator` there makes a kernel, whose `Dialect` lowers the function."""
    lift: Callable[[object], Value] = lambda thing: None
    """The meaning of a Python object that only this language knows, or None."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CLanguage(Language):
    """A language that clang reads."""

    suffixes: tuple[str, ...]
    """The files that `labkit.load` takes for this language. The first is its own; any others are headers."""
    magic: str = ""
    """The name of its cell magic, if it has one."""
    qualifiers: str
    """A pattern for the words that begin a kernel or a device function."""
    options: tuple[str, ...]
    """For clang."""
    headers: Callable[[Sources], Mapping[str, str]]
    """The text of each of labkit's headers. The first is included before every file."""
    macros: Callable[[], Mapping[str, int]] = dict
    """What is defined for the device that is chosen now."""
    has_host_code: bool = False
    """If so, errors do not count in a declaration that no device code uses, and libraries' headers are empty."""
    target: type[Target]
    """Lowers its qualifiers and built-in functions."""
    function: Callable[[Translation, Prototype], Compiled]
    """Makes the kernel or device function that Python sees."""


LANGUAGES: list[Language] = []


def c_languages() -> list[CLanguage]:
    return [each for each in LANGUAGES if isinstance(each, CLanguage)]


def of_file(name: str) -> CLanguage | None:
    return next((each for each in c_languages() if name.lower().endswith(each.suffixes)), None)
