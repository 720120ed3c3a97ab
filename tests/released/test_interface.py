"""Every released name, argument, command and flag is still there. More may be added, if they are optional."""

import inspect

import pytest

from . import interface


def changes(value, released):
    if "arguments" in released:
        yield from interface.broken_calls(released["arguments"], interface.arguments(value))
    if "members" not in released:
        return
    cls = value if inspect.isclass(value) else type(value)
    present = interface.members(cls)
    for name, arguments in released["members"].items():
        if name not in present and not hasattr(value, name):
            yield f".{name} is gone"
        elif arguments:
            now = interface.arguments(getattr(cls, name))
            yield from (f".{name}: {why}" for why in interface.broken_calls(arguments, now))
    for base in set(released.get("caught as", ())) - {base.__name__ for base in cls.__mro__}:
        yield f"it is no longer a {base}"


def test_every_name_takes_the_arguments_that_it_took(recorded):
    broken = []
    for name, released in recorded("names").items():
        try:
            broken += [f"{name}: {change}" for change in changes(interface.resolve(name), released)]
        except (ImportError, AttributeError) as error:
            broken.append(f"{name}: {error}")
    assert not broken, "\n".join(broken)


def test_every_command_takes_the_arguments_and_flags_that_it_took(recorded):
    present, broken = interface.commands(), []
    for command, released in recorded("commands").items():
        now = present[command]
        for name, old in released.items():
            new = now.get(name)
            if new is None or new["takes"] != old["takes"] or new["repeats"] < old["repeats"]:
                broken.append(f"{command}: {name} was {old}, and is {new}")
            elif not old["required"] and (new["required"] or new["default"] != old["default"]):
                broken.append(f"{command}: {name} no longer defaults to {old['default']}")
        broken += [f"{command}: {name} is new and required" for name in now.keys() - released if now[name]["required"]]
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("present", "fits"),
    [
        ("(a, b=1, *, c=2)", True),
        ("(a, b=1, d=None, *, e=0, c=2)", True),
        ("(a=0, b=1, c=2)", True),
        ("(x, b=1, *, c=2)", False),
        ("(a, /, b=1, *, c=2)", False),
        ("(a, d=0, b=1, *, c=2)", False),
        ("(a, *, b=1, c=2)", False),
        ("(a, b, *, c=2)", False),
        ("(a, b=5, *, c=2)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, d)", False),
    ],
)
def test_only_optional_arguments_may_be_added(present, fits):
    assert (not list(interface.broken_calls("(a, b=1, *, c=2)", present))) == fits
