"""Records what a release offered, for the tests beside this file.

Give it a checkout of the release, whose own code then does the work, and perhaps the names of some of the `PARTS`:

    git worktree add ../labkit-0.1.0 32a1ed7
    python tests/released/record.py ../labkit-0.1.0 [PART ...]
"""

import inspect
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import interface

RECORDED = Path(__file__).resolve().parent / "recorded"


def write_json(name, rows):
    """One key a line, so that the file is easy to search."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rows.items()]
    (RECORDED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def names(checkout):
    """Every public name with its arguments, and the members of each class."""
    exported = set(exported_names(checkout))
    rows = {}
    for name in sorted(exported | set(documented_names(checkout))):
        value = interface.resolve(name)
        rows[name] = row = {}
        if (inspect.isroutine(value) or inspect.isclass(value)) and interface.is_labkits(value):
            with suppress(ValueError):  # An exception has no signature of its own.
                row["arguments"] = interface.arguments(value)
        # The type of a documented value, such as a device's table, is as public as the value.
        cls = value if inspect.isclass(value) or name in exported else type(value)
        if inspect.isclass(cls) and interface.is_labkits(cls):
            row["members"] = {each: member_arguments(cls, each) for each in sorted(interface.members(cls))}
            if issubclass(cls, BaseException):
                row["caught as"] = [base.__name__ for base in cls.__mro__[1:-2]]
    write_json("names.json", rows)


def member_arguments(cls, name):
    member = getattr(cls, name, None)
    return interface.arguments(member) if inspect.isfunction(member) or inspect.ismethod(member) else None


def exported_names(checkout):
    """Each ``__all__``. A module that is listed in one offers the functions and classes that it defines."""
    for path in checkout.glob("labkit/**/*.py"):
        if re.search(r"^__all__", path.read_text(encoding="utf-8"), re.MULTILINE):
            module = ".".join(path.relative_to(checkout).with_suffix("").parts).removesuffix(".__init__")
            for name in interface.resolve(module).__all__:
                yield f"{module}:{name}"
                value = interface.resolve(f"{module}:{name}")
                if inspect.ismodule(value) and not hasattr(value, "__all__"):
                    source = inspect.getsource(value)
                    for defined in re.findall(r"^(?:def|class) ([a-zA-Z]\w*)", source, re.MULTILINE):
                        yield f"{module}:{name}.{defined}"


def documented_names(checkout):
    """Every import and every ``module.attribute`` in the manual, the lessons, the answers and the scenes."""
    patterns = ["README.md", "docs/*.md", "solutions/**/*.py", "grading/*.py", "labkit/present/scenes/*.toml"]
    text = "\n".join(path.read_text(encoding="utf-8") for pattern in patterns for path in checkout.glob(pattern))
    imported = {alias: f"{module}:" for module, alias in re.findall(r"import (labkit[\w.]*) as (\w+)", text)}
    for module, listed in re.findall(r"from (labkit[\w.]*) import (\w+(?:, \w+)*)", text):
        for name in listed.split(", "):
            yield f"{module}:{name}"
            if inspect.ismodule(interface.resolve(f"{module}:{name}")):
                imported[name] = f"{module}:{name}."
    for first, rest in set(re.findall(r"(?<![\w./-])(\w+)((?:\.[A-Za-z_]\w*)+)", text)):
        parts = rest.split(".")[1:]
        if first == "labkit":  # The longest part that can be imported is the module.
            spellings = [f"{'.'.join([first, *parts[:n]])}:{'.'.join(parts[n:])}" for n in range(len(parts))][::-1]
        else:
            spellings = [imported[first] + ".".join(parts[:n]) for n in (2, 1)] if first in imported else []
        for name in spellings:
            with suppress(ImportError, AttributeError):  # such as the file graph.pb
                interface.resolve(name)
                yield name
                break


def commands(checkout):
    write_json("commands.json", interface.commands())


PARTS = {part.__name__: part for part in (names, commands)}

if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(release))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(release), os.environ.get("PYTHONPATH")]))
    for chosen in sys.argv[2:] or PARTS:
        PARTS[chosen](release)
