"""The table of energies, and what it makes of a network's counts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from pathlib import Path

from labkit import settings_file
from labkit.labs.energy.dataflows import DATAFLOWS, Array, Counts, count_network
from labkit.models.darknet import Network, Outline
from labkit.settings_file import SettingsError, number

DEFAULT_TABLE = Path(__file__).with_name("energies.toml")
MOST_TECHNOLOGIES = 8
_LEVELS = {"mac": "MAC", "register": "register", "neighbour": "neighbour", "buffer": "buffer", "dram": "DRAM"}
_LEVELS |= {"dac": "converters", "adc": "converters"}


@dataclass(frozen=True)
class Technology:
    """The energy of one event of each kind, in any one unit."""

    mac: float = number(MISSING, 0.0, 1e9)
    register: float = number(MISSING, 0.0, 1e9)
    neighbour: float = number(MISSING, 0.0, 1e9)
    buffer: float = number(MISSING, 0.0, 1e9)
    dram: float = number(MISSING, 0.0, 1e9)
    dac: float = number(0.0, 0.0, 1e9)
    adc: float = number(0.0, 0.0, 1e9)
    weights_stay: bool = False
    """The chip has a cell for every weight, so none is ever moved. It can only be weight-stationary."""

    def price(self, counts: Counts) -> dict[str, float]:
        """The energy spent at each level."""
        energies = dict.fromkeys(_LEVELS.values(), 0.0)
        for (event, tensor), times in counts.items():
            if not (self.weights_stay and tensor == "weights" and event != "register"):
                energies[_LEVELS[event]] += times * getattr(self, event)
        return energies


def read_table(path: str | Path = DEFAULT_TABLE) -> dict[str, Technology]:
    tables = settings_file.read(path)
    if not 0 < len(tables) <= MOST_TECHNOLOGIES:
        raise SettingsError(f"{path} must have 1 to {MOST_TECHNOLOGIES} technologies, each a table such as [digital].")
    return {name: settings_file.parse(Technology, table, f"[{name}] of {path}") for name, table in tables.items()}


def compare(
    network: Network | Outline, array: Array, table: Mapping[str, Technology] | None = None
) -> dict[str, dict[str, float]]:
    """For each technology and each dataflow that it allows, the energy of an average multiply-add, by level."""
    counts = {dataflow: count_network(network, dataflow, array) for dataflow in DATAFLOWS}
    macs = counts["weight"]["mac", "sums"] or 1
    return {
        f"{name}, {dataflow}-stationary": {level: spent / macs for level, spent in each.price(counts[dataflow]).items()}
        for name, each in (read_table() if table is None else table).items()
        for dataflow in (("weight",) if each.weights_stay else DATAFLOWS)
    }
