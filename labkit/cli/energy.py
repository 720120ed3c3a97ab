"""``labkit energy``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from labkit.cli.progress import say


def energy(
    network: Annotated[str, typer.Argument(help="A Darknet .cfg file, or a name such as yolov3-tiny or resnet-50.")],
    rows: Annotated[int, typer.Option(help="Of the array of processing elements.")] = 16,
    columns: Annotated[int, typer.Option(help="Of the array of processing elements.")] = 16,
    buffer: Annotated[int, typer.Option(help="Elements that the buffer keeps of each of the three tensors.")] = 32768,
    table: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Your own table of energies.")] = None,
) -> None:
    """Show a network's size, its memory plan, and its modelled energy under each dataflow."""
    from labkit.labs import energy as model
    from labkit.labs.energy.pictures import energies as drawn
    from labkit.views.page import byte_size

    array, energies = model.Array(rows, columns, buffer, buffer, buffer), model.read_table(table) if table else None
    built = model.outline(network)
    macs = sum(layer.convolution.macs for layer in built.layers if layer.convolution)
    parameters = sum(layer.parameters for layer in built.layers)
    say(f"{len(built.layers):,} layers, {parameters:,} parameters, {macs:,} multiply-adds.")
    for name, element_bytes in (("float32", 4), ("int8", 1)):
        plan = model.plan_memory(built, element_bytes)
        say(f"{name} activations: {byte_size(plan.peak)} planned, {byte_size(plan.keeping_everything)} with no reuse.")
    if macs:
        say(f"\nModelled energy for each multiply-add, on a {rows} x {columns} array:")
        say("\n".join(drawn(model.compare(built, array, energies)).picture().lines))
