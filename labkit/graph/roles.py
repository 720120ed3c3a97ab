"""${role} stands for a name or number that differs between models, so that one answer serves them all."""

import re
from collections.abc import Mapping
from typing import Any

from labkit.graph.errors import GraphError, listing, quoted, suggestion

Roles = Mapping[str, Any]

_ROLE = re.compile(r"\$\{([^${}]*)\}")


def fill_text(text: str, roles: Roles) -> str:
    """`text` with each role written out. A list is joined with commas."""

    def written(match: re.Match[str]) -> str:
        value = _look_up(match[1], roles)
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    if "$" in _ROLE.sub("", text):
        raise GraphError(f"{quoted(text)} has a $ that starts no role. Write a role as ${{name}}.")
    return _ROLE.sub(written, text)


def fill_value(value: Any, roles: Roles) -> Any:
    """A text that is exactly one role becomes that role's value, which may be a number or a list."""
    if not isinstance(value, str):
        return value
    whole = _ROLE.fullmatch(value)
    return _look_up(whole[1], roles) if whole else fill_text(value, roles)


def _look_up(name: str, roles: Roles) -> Any:
    if name.strip() not in roles:
        raise GraphError(f"There is no role {quoted(name)}.{suggestion(name, roles)} The roles are: {listing(roles)}.")
    return roles[name.strip()]
