"""``labkit run``: a whole BANG C or CUDA program."""

from __future__ import annotations

import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from labkit.errors import KernelError, LabkitError

if TYPE_CHECKING:
    from labkit.programs.card import Profile

_KERNELS_SHOWN = 20
_LINES_SHOWN = 5


class RunCommand(TyperCommand):
    """What follows ``--`` is for the program."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["program arguments"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def run(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Its .cu or .mlu files, and any C++ files.")],
    device: Annotated[str | None, typer.Option(metavar="NAME", help="Such as mlu370 or h100.")] = None,
    checks: Annotated[str, typer.Option(help="strict, or warn to run on through the faults that a card would.")] = (
        "strict"
    ),
    include: Annotated[list[Path] | None, typer.Option("-I", metavar="DIR", help="A folder of headers.")] = None,
    define: Annotated[list[str] | None, typer.Option("-D", metavar="NAME=VALUE", help="A macro.")] = None,
    libraries: Annotated[list[str] | None, typer.Option("-l", metavar="NAME", help="A library for the host.")] = None,
    folders: Annotated[list[Path] | None, typer.Option("-L", metavar="DIR", help="A folder of libraries.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the views as a page.")] = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="The seconds that the host's own code may take.")] = 120,
    step_limit: Annotated[int | None, typer.Option(help="The steps after which a launch is stopped.")] = None,
) -> None:
    """Build and run a whole BANG C or CUDA program on a simulated card. Its own arguments go after --."""
    import labkit
    from labkit.programs import running
    from labkit.programs.building import Build

    toolkit = running.toolkit_for(files)
    if html and (html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir()):
        raise LabkitError(f"--html is {html}, but it must name a .html file in a folder that exists.")
    macros = dict((each if "=" in each else f"{each}=1").split("=", 1) for each in define or ())
    link = [f"-L{each}" for each in folders or ()] + [f"-l{each}" for each in libraries or ()]
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))  # So that everything is cleared away.
    with ExitStack() as settings:
        default = toolkit.current_device()
        chosen = settings.enter_context(labkit.device(device or default, step_limit))
        if chosen.machine != default.machine:
            raise LabkitError(f"The {chosen.name} cannot run {toolkit.name}. Try --device {default.name}.")
        settings.enter_context(labkit.checks(checks))  # type: ignore[arg-type]
        wanted = Build(files, include or (), macros, link)
        result = running.run(wanted, context.meta["program arguments"], timeout, _tell)
        if result.fault:
            _tell(str(result.fault))
        elif result.profile.kernels:
            _tell("\n".join(_summary(result.profile)))
        if html:
            _save(html, result.profile, result.fault)
    raise typer.Exit(result.status)


def _tell(text: str) -> None:
    print(f"labkit: {text}", file=sys.stderr, flush=True)


def _summary(profile: Profile) -> list[str]:
    from labkit import views
    from labkit.runtime.launch import duration
    from labkit.views.page import byte_size, percent, visible

    totals = sorted(profile.kernels.items(), key=lambda pair: -pair[1].seconds)
    name, top = totals[0]
    lines = [f"Profile on the {top.longest.device.name}. All times are simulated."]
    lines.append(f"{'total':>11} {'launches':>9} {'longest':>11}  kernel")
    for each, total in totals[:_KERNELS_SHOWN]:
        figures = f"{duration(total.seconds):>11} {total.count:>9,} {duration(total.longest.seconds):>11}"
        lines.append(f"{figures}  {each}[{total.longest.configuration}]")
    if totals[_KERNELS_SHOWN:]:
        lines.append(f"{'':>35}and {len(totals) - _KERNELS_SHOWN:,} more kernels")
    if profile.copied_bytes:
        copied = f"{byte_size(profile.copied_bytes)} copied between the host and the card"
        lines.append(f"{duration(profile.copy_seconds):>11}{'':>24}{copied}")
    lines.append(f"The lines with the most work in {name}:")
    for line, share in top.longest.hottest(_LINES_SHOWN):
        lines.append(f"{percent(share):>6}  {line.location.source}:{line.line}  {line.location.quoted.strip()[:90]}")
    return [*map(visible, lines), *views.advice(top.longest)]


def _save(page: Path, profile: Profile, fault: Exception | None) -> None:
    """The picture of the fault, or else the views of each kernel's longest launch."""
    from labkit import views

    if isinstance(fault, KernelError) and fault.moment:
        views.fault(fault).save(page)
    elif profile.kernels:
        views.show([each.longest for each in profile.kernels.values()]).save(page)
    else:
        return _tell(f"No kernel ran, so {page} is not written.")
    _tell(f"The views are in {page}.")
