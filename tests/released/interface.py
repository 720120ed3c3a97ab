"""Describes the names and commands of whichever labkit is imported. The recorder and the tests both use it."""

import ast
import inspect
import re
from contextlib import suppress

import typer

Parameter = inspect.Parameter
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
PROTOCOLS = {"__call__", "__getitem__", "__setitem__", "__iter__", "__len__", "__bool__", "__enter__", "_repr_html_"}


def resolve(name):
    """The value of ``module:first.rest``, as after ``from module import first``."""
    module, _, path = name.partition(":")
    parts = path.split(".") if path else []
    value = __import__(module, fromlist=parts[:1] or ["__name__"])
    for part in parts:
        value = getattr(value, part)
    return value


def is_labkits(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] == "labkit"


def members(cls):
    """The public methods, properties and fields of a class, with those that its methods set."""
    names = set()
    for base in filter(is_labkits, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        for method in filter(inspect.isfunction, vars(base).values()):
            with suppress(OSError):  # A dataclass's own methods have no source.
                names |= set(re.findall(r"self\.(\w+)(?=(?:, self\.\w+)*(?:: [^=\n]+)? = )", inspect.getsource(method)))
    return {name for name in names if not name.startswith("_") or name in PROTOCOLS}


def arguments(function):
    """The signature as text, with no annotations. A default that is not a literal is written ``...``."""
    plain = []
    for each in inspect.signature(function).parameters.values():
        default = each.default
        if default is not Parameter.empty:
            try:
                default = ast.literal_eval(repr(default))
            except (ValueError, SyntaxError):
                default = ...
        plain.append(each.replace(annotation=Parameter.empty, default=default))
    return str(inspect.Signature(plain)).replace("=Ellipsis", "=...")


def broken_calls(released, present):
    """Why a call that fitted the first signature would not mean the same with the second. Both are texts."""
    old, new = (inspect.signature(eval(f"lambda {text[1:-1]}: None")).parameters for text in (released, present))
    kinds = {each.kind for each in new.values()}
    by_position = [each for each in new.values() if each.kind in POSITIONAL]
    given = set()
    for position, each in enumerate(old.values()):
        if each.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            if each.kind not in kinds:
                yield f"{each} is gone"
            continue
        if each.kind in POSITIONAL:
            match = by_position[position] if position < len(by_position) else None
        else:
            match = new.get(each.name)
        if match is None or (each.kind in NAMED and (match.name != each.name or match.kind not in NAMED)):
            yield f"{each.name} is gone or has moved"
            continue
        given.add(match.name)
        if each.default is not Parameter.empty and match.default is Parameter.empty:
            yield f"{each.name} has lost its default"
        elif each.default not in (Parameter.empty, ...) and match.default != each.default:
            yield f"{each.name} has another default"
    for each in new.values():
        if each.name not in given and each.default is Parameter.empty and each.kind in (*POSITIONAL, *NAMED):
            yield f"{each.name} is new and has no default"


def commands():
    """For each command: its arguments by their position, and its flags by their spelling."""
    from labkit.cli import app

    found, waiting = {}, [("labkit", typer.main.get_command(app))]
    while waiting:
        words, command = waiting.pop(0)
        waiting += [(f"{words} {name}", each) for name, each in getattr(command, "commands", {}).items()]
        positional = [each for each in command.params if each.param_type_name == "argument"]
        found[words] = {f"argument {number}": _parameter(each) for number, each in enumerate(positional, start=1)}
        for option in (each for each in command.params if each not in positional):
            found[words] |= dict.fromkeys([*option.opts, *option.secondary_opts], _parameter(option))
    return found


def _parameter(parameter):
    return {
        "takes": "nothing" if getattr(parameter, "is_flag", False) else "a value",
        "repeats": parameter.multiple or parameter.nargs == -1,
        "required": parameter.required,
        "default": None if parameter.default is None else str(parameter.default),
    }
