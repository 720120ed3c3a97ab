"""`labkit data`: the published models and data sets of the full edition."""

from typing import Annotated

import typer
from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from labkit import data
from labkit.paths import data_dir

app = typer.Typer(help="List and fetch the published models and data sets.", no_args_is_help=True)


@app.command("list")
def list_datasets() -> None:
    """Show what can be fetched, from whom, and what is here already."""
    typer.echo(f"Data folder: {data_dir()} (LABKIT_DATA moves it)")
    for dataset in data.datasets():
        typer.echo(f"\n{dataset.name:<14}{decimal(dataset.size):>9}   {_state(dataset)}")
        typer.echo(f"  {dataset.description}" + ("" if dataset.used else " (no lab uses it yet)"))
        typer.echo(f"  Publisher: {dataset.publisher}. Licence: {dataset.licence}.")


@app.command()
def fetch(
    name: Annotated[str | None, typer.Argument(help="A name from `labkit data list`. Default: all in use.")] = None,
) -> None:
    """Download what is missing and verify every checksum. An interrupted download carries on where it stopped."""
    wanted = [data.find(name)] if name else [dataset for dataset in data.datasets() if dataset.used]
    failures = []
    for dataset in wanted:
        typer.echo(f"{dataset.name}: {decimal(dataset.size)} from {dataset.publisher}. Licence: {dataset.licence}.")
        try:
            _fetch_with_bar(dataset)
        except data.DataError as error:  # another publisher may still answer
            failures.append(f"{dataset.name}: {error}")
    if failures:
        raise data.DataError("\n".join(failures))


def _fetch_with_bar(dataset: data.Dataset) -> None:
    columns = TextColumn(dataset.name, markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(dataset.name, total=dataset.size)
        set_aside = data.fetch(dataset, lambda done: bar.update(task, completed=done))
    for path in set_aside:
        typer.echo(f"  A file that failed its checksum was replaced. The old one is now {path}")
    typer.echo(f"  Verified, in {data_dir() / dataset.folder}")


def _state(dataset: data.Dataset) -> str:
    missing, total = len(data.missing_files(dataset)), len(dataset.files)
    if missing == 0:
        return "here"
    return "not fetched" if missing == total else f"{missing} of {total} files missing"
