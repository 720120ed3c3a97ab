"""The options of a session, and the part of the card that they select."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit.graph.errors import SessionError, listing, quoted, suggestion
from labkit.mlu import device as mlu

PRECISIONS = ("float", "int8", "int16")
EVERY_OP = "*"
LONGEST_BLACK_LIST = 256


@dataclass(frozen=True)
class SessionOptions:
    """How a graph is laid out on the card. Every value is checked when the options are made."""

    core_num: int | None = None
    """Cores to use: 1 or whole clusters of 4. None takes the whole card."""
    core_version: str | None = None
    """The card: "MLU270" or "MLU370". None takes the device in force."""
    precision: str | None = None
    """The matrix unit's operands: "int8", "int16", or "float" to leave it off. None follows each layer."""
    data_parallelism: int = 1
    """Copies of the model. Each takes an equal part of the batch, the cores and the GDRAM bandwidth."""
    model_parallelism: int | None = None
    """Groups of cores that share out each layer's output channels. None takes the fastest for each layer."""
    optype_black_list: tuple[str, ...] = ()
    """Op types that run on the host. "*" stands for every stock op."""
    save_offline_model: str | bool = False
    """A file to which the session saves itself when it opens. True names it model.offline."""

    @classmethod
    def parse(cls, literal: Any) -> SessionOptions:
        """Options from an answer's SESSION. It is untrusted, so it may ask for a saved model but name no path."""
        if not isinstance(literal, Mapping):
            raise SessionError(f"Session options are a dict, but these are {quoted(literal)}.")
        known = [row.name for row in dataclasses.fields(cls)]
        for key in literal:
            if key not in known:
                raise SessionError(
                    f"There is no session option {quoted(key)}.{suggestion(key, known)} They are: {listing(known)}."
                )
        if not isinstance(literal.get("save_offline_model", False), bool):
            raise SessionError("save_offline_model must be True or False here. To name the file, call session.save().")
        return cls(**literal)

    def __post_init__(self) -> None:
        for key in ("core_num", "data_parallelism", "model_parallelism"):
            value = getattr(self, key)
            if not (type(value) is int and 0 < value <= 1024) and (value is not None or key == "data_parallelism"):
                raise SessionError(f"{key} is {quoted(value)}, but it must be a whole number from 1 to the core count.")
        self._choose("core_version", {name: name.upper() for name in mlu.PRESETS})
        self._choose("precision", {name: name for name in PRECISIONS} | {"float32": "float"})
        object.__setattr__(self, "optype_black_list", _op_types(self.optype_black_list))
        if isinstance(self.save_offline_model, Path):
            object.__setattr__(self, "save_offline_model", str(self.save_offline_model))
        if not isinstance(self.save_offline_model, str | bool):
            raise SessionError(f"save_offline_model is {quoted(self.save_offline_model)}, not True, False or a path.")
        self.share()

    def _choose(self, key: str, spellings: Mapping[str, str]) -> None:
        value = getattr(self, key)
        if value is None:
            return
        if not isinstance(value, str) or value.lower() not in spellings:
            choices = listing(dict.fromkeys(spellings.values()))
            raise SessionError(f"{key} is {quoted(value)}, but it must be one of {choices}.")
        object.__setattr__(self, key, spellings[value.lower()])

    def card(self) -> mlu.MluDevice:
        """The table in force, unless core_version names another card."""
        current = mlu.current()
        if self.core_version is None or self.core_version.lower() == current.name:
            return current
        return mlu.PRESETS[self.core_version.lower()]

    def share(self) -> tuple[mlu.MluDevice, int]:
        """The part of the card that one copy of the model has, and its number of cores."""
        card, copies = self.card(), self.data_parallelism
        total = self.core_num or card.cores
        possible = [1, *range(mlu.CORES_PER_CLUSTER, card.cores + 1, mlu.CORES_PER_CLUSTER)]
        choices = ", ".join(map(str, possible))
        if total not in possible:
            raise SessionError(f"core_num is {total}, but on the {card.name} it must be one of {choices}.")
        cores = total // copies
        if total % copies or cores not in possible:
            raise SessionError(
                f"data_parallelism is {copies}, but {total} cores do not divide into {copies} equal parts of "
                "one core or of whole clusters."
            )
        if cores % (self.model_parallelism or 1):
            raise SessionError(
                f"model_parallelism is {self.model_parallelism}, but it must divide the {cores} cores of a model."
            )
        clusters = math.ceil(cores / mlu.CORES_PER_CLUSTER)
        return dataclasses.replace(card, clusters=clusters, gdram_rate=card.gdram_rate / copies), cores


def _op_types(value: Any) -> tuple[str, ...]:
    """From a list, or from the textbook's text with commas."""
    names = re.findall(r"[^\s,]+", value) if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or len(names) > LONGEST_BLACK_LIST:
        raise SessionError(f"optype_black_list must be a list of at most {LONGEST_BLACK_LIST} op types.")
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"\*|\w{1,100}", name):
            raise SessionError(f"optype_black_list has {quoted(name)}, which is not the name of an op type.")
    return tuple(sorted(set(names)))
