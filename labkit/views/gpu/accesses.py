"""A warp's memory accesses: lanes to sectors and cache lines, and lanes to banks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from labkit.errors import Location
from labkit.simt.device import BANK_BYTES, BANKS, LINE_BYTES, SECTOR_BYTES
from labkit.simt.record import Access, GpuLaunch, Step, WarpTrace
from labkit.text import counted
from labkit.views import parts
from labkit.views.findings import bytes_used, conflict_factor
from labkit.views.frame.picture import Control, Layer, Picture, blank
from labkit.views.frame.shapes import Drawing
from labkit.views.frame.style import WIDTH
from labkit.views.gpu.spans import LANES, runs_of, warp_name
from labkit.views.page import ViewError, percent
from labkit.views.records import total

QUESTION = "What does one access of a warp cost?"
MOST_ACCESSES = 48
SPACES = ("global", "shared", "local", "constant")
_LEFT, _LANE_ROW, _TOP, _DEPTH = 64, 84, 190, 176
_PITCH = (WIDTH - _LEFT) / LANES
_BOTTOM = _TOP + _DEPTH
_VERBS = {"load": "loads from", "store": "stores to", "atomic": "updates"}


def memory(launch: GpuLaunch, trace: WarpTrace, line: int | None = None, space: str | None = None) -> Picture:
    if space not in (None, *SPACES):
        raise ViewError(f"space is {space!r}, but it must be one of {', '.join(SPACES)}.")
    found = [(step, step.access, launch.listing.instructions[step.pc].location) for step in trace.steps if step.access]
    if line is not None and line not in (lines := {place.line for *_, place in found}):
        known = ", ".join(map(str, sorted(lines))) or "none"
        raise ViewError(f"Line {line} makes no access in {warp_name(trace)}. The lines that do: {known}.")
    found = [each for each in found if line in (None, each[2].line) and space in (None, each[1].space)]
    if not found:
        return blank(
            "Memory", QUESTION, f"Nothing: {warp_name(trace)} does not touch {space + ' ' if space else ''}memory."
        )
    chosen = found if len(found) <= MOST_ACCESSES else list(_sampled(found))

    def draw(number: int) -> Drawing:
        _, access, place = chosen[number]
        drawing = Drawing()
        drawing.box(0, 2, WIDTH, 25, "faint", line=place.line)
        parts.code(drawing, 0, 4, WIDTH, place, [place.text.strip()])
        drawing.paragraph(0, 32, _caption(access), size=18, bold=True, most_lines=2, role="caption")
        _lanes(drawing, access)
        {"global": _sectors, "shared": _banks}.get(access.space, _addresses)(drawing, access)
        return drawing

    names = [f"{number + 1} of {len(chosen)}" for number in range(len(chosen))]
    worst = max(range(len(chosen)), key=lambda number: (_waste(chosen[number][1]), chosen[number][1].kind == "load"))
    note = f"These are the accesses of {warp_name(trace)}, in order."
    note += " It opens on the most wasteful." * (len(chosen) > 1 and _waste(chosen[worst][1]) > (0, 0))
    if len(chosen) < len(found) or len(trace.steps) < trace.total_steps:
        part = f" in {len(trace.steps):,} of its {trace.total_steps:,} instructions" * (
            len(trace.steps) < trace.total_steps
        )
        note += f" Sampled: {len(chosen)} of {counted(len(found), 'access', 'accesses')}{part}."
    texts = [f"line {place.line}: {_caption(access)}" for _, access, place in chosen]
    control = Control("access", names, "steps", worst, 1100)
    return Picture(
        "Memory", QUESTION, _summary(launch), _BOTTOM + 54, [Layer(draw, ("access",))], [control], texts, note
    )


def _sampled(found: Sequence[tuple[Step, Access, Location]]) -> Iterator[tuple[Step, Access, Location]]:
    """The first few of each instruction's, so that a loop does not crowd the others out."""
    share = max(MOST_ACCESSES // len({step.pc for step, *_ in found}), 1)
    seen: Counter[int] = Counter()
    for each in found:
        if seen[each[0].pc] < share and seen.total() < 2 * MOST_ACCESSES:
            seen[each[0].pc] += 1
            yield each


def _summary(launch: GpuLaunch) -> str:
    counters, facts = launch.counters, []
    if requests := total(counters, "global_load_requests", "global_store_requests"):
        sectors = total(counters, "global_load_sectors", "global_store_sectors") / requests
        facts.append(
            f"a global access takes {sectors:.1f} sectors, and lanes use {percent(bytes_used(counters))} of the bytes"
        )
    if total(counters, "shared_load_requests", "shared_store_requests"):
        factor = conflict_factor(counters)
        facts.append(
            f"bank conflicts multiply shared passes by {factor:.1f}"
            if factor > 1.005
            else "there are no bank conflicts"
        )
    return f"Over the whole launch, {'; '.join(facts)}." if facts else "Step through them."


def _asked(access: Access) -> dict[int, int]:
    """Each active lane's address."""
    return {lane: address for lane, address in enumerate(access.addresses.tolist()) if address >= 0}


def _bytes(access: Access) -> set[int]:
    return {address + offset for address in _asked(access).values() for offset in range(access.itemsize)}


def _needed(access: Access) -> int:
    """The fewest sectors or passes that could carry these bytes."""
    return max(-(-len(_bytes(access)) // (SECTOR_BYTES if access.space == "global" else BANKS * BANK_BYTES)), 1)


def _excess(access: Access) -> int:
    return access.transactions - _needed(access) if access.space in ("global", "shared") else 0


def _waste(access: Access) -> tuple[int, int]:
    """The sectors or passes too many, and then the global bytes that are moved for no lane."""
    return _excess(access), (SECTOR_BYTES * access.transactions - len(_bytes(access))) * (access.space == "global")


def _caption(access: Access) -> str:
    what = f"The warp {_VERBS[access.kind]} {access.array}"
    if access.space == "global":
        used, moved = len(_bytes(access)), SECTOR_BYTES * access.transactions
        lines = counted(len({byte // LINE_BYTES for byte in _bytes(access)}), "cache line")
        cost = f"{counted(access.transactions, 'sector')} in {lines}"
        return f"{what}: {cost}. It uses {used:,} of their {moved:,} bytes ({percent(used / (moved or 1))})."
    passes = counted(access.transactions, "pass", "passes")
    if access.space != "shared":
        return f"{what}, in {access.space} memory: {passes}."
    verdict = (
        f"where {_needed(access)} would do. That is a bank conflict" if _excess(access) > 0 else "with no conflict"
    )
    return f"{what}, in shared memory: {passes}, {verdict}."


def _middle(column: int) -> float:
    return _LEFT + (column + 0.5) * _PITCH


def _lanes(drawing: Drawing, access: Access) -> None:
    asked = _asked(access)
    drawing.text(0, _LANE_ROW + 13, "lane", 15, "soft")
    for lane in range(LANES):
        box = _LEFT + lane * _PITCH + 1, _LANE_ROW, _PITCH - 2, 26
        if lane in asked:
            tip = f"lane {lane}: byte {asked[lane]:,}"
            drawing.box(*box, "sky", radius=4, tip=tip, lit=lane)
        else:
            drawing.box(*box, "faint", radius=4)
        drawing.label(box, str(lane), 15, "black" if lane in asked else "soft")


def _wire(drawing: Drawing, lane: int, x: float, y: float = _TOP) -> None:
    drawing.line([(_middle(lane), _LANE_ROW + 26), (x, y)], "soft", 1.2)


def _sectors(drawing: Drawing, access: Access) -> None:
    """Each sector stands upright, so that its bytes show however many sectors there are."""
    used, byte_height = _bytes(access), _DEPTH / SECTOR_BYTES
    fetched = {byte // SECTOR_BYTES for byte in used}
    lines = sorted({byte // LINE_BYTES for byte in used})
    pitch = min((WIDTH - _LEFT) / max(len(lines), 1), 720)
    gap, left = min(pitch / 6, 16), (WIDTH + _LEFT - pitch * len(lines)) / 2
    width, places = (pitch - gap) / 4, {}
    drawing.text(14, _TOP + _DEPTH / 2, "a sector's 32 bytes", 15, "soft", "middle", turned=True)
    for number, line in enumerate(lines):
        x = left + number * pitch + gap / 2
        for sector in range(4 * line, 4 * line + 4):
            places[sector] = x + (sector - 4 * line) * width
            box = places[sector], _TOP, width - min(width / 8, 3), _DEPTH
            if sector not in fetched:
                drawing.box(*box, "faint")
                continue
            drawing.box(*box, "orange", sector=sector)
            taken = sum(1 << offset for offset in range(SECTOR_BYTES) if sector * SECTOR_BYTES + offset in used)
            for offset, count in runs_of(taken):
                drawing.box(box[0], _TOP + offset * byte_height, box[2], count * byte_height, "sky", used=count)
        drawing.line(
            [
                (x, _BOTTOM + 3),
                (x, _BOTTOM + 8),
                (x + pitch - gap - 1, _BOTTOM + 8),
                (x + pitch - gap - 1, _BOTTOM + 3),
            ],
            "soft",
            1.5,
        )
        drawing.label(
            (x - gap / 2, _BOTTOM + 10, pitch, 18),
            f"{'cache line at byte ' * (pitch > 200)}{line * LINE_BYTES:,}",
            14,
            "soft",
        )
    sharing: dict[int, list[int]] = defaultdict(list)
    for lane, address in _asked(access).items():
        sharing[address].append(lane)
        _wire(
            drawing,
            lane,
            places[address // SECTOR_BYTES] + width * (0.1 + 0.8 * (address % SECTOR_BYTES) / SECTOR_BYTES),
        )
    for address, lanes in sharing.items():
        cell = (
            places[address // SECTOR_BYTES],
            _TOP + address % SECTOR_BYTES * byte_height,
            width - 2,
            access.itemsize * byte_height,
        )
        drawing.label(cell, _who(lanes, width > 70))
    names = {"used": "sky", "moved, but wasted": "orange", "not moved": "faint"}
    drawing.legend(_BOTTOM + 30, names, _LEFT)
    drawing.text(WIDTH, _BOTTOM + 41, "each bracket is a cache line of 4 sectors", 15, "soft", "end")


def _who(lanes: Sequence[int], in_words: bool) -> str:
    if len(lanes) == 1:
        return f"{'lane ' * in_words}{lanes[0]}"
    return f"{len(lanes)} lanes" if in_words else f"\N{MULTIPLICATION SIGN}{len(lanes)}"


def _banks(drawing: Drawing, access: Access) -> None:
    """A bank serves one word in a pass, to any number of lanes. Atomics on one word take turns."""
    queues: dict[int, dict[tuple[int, int], list[int]]] = defaultdict(lambda: defaultdict(list))
    for lane, address in _asked(access).items():
        for word in range(address // BANK_BYTES, (address + access.itemsize - 1) // BANK_BYTES + 1):
            queues[word % BANKS][word, lane if access.kind == "atomic" else 0].append(lane)
        _wire(drawing, lane, _middle(address // BANK_BYTES % BANKS), _TOP - 24)
    depth = max(map(len, queues.values()), default=1)
    height = min(_DEPTH / depth, 44)
    drawing.text(0, _TOP - 12, "bank", 15, "soft")
    for bank in range(BANKS):
        x = _LEFT + bank * _PITCH + 1
        drawing.box(x, _TOP - 24, _PITCH - 2, _DEPTH + 24, "faint")
        drawing.label(
            (x, _TOP - 24, _PITCH - 2, 24), str(bank), 14, "ink" if bank in queues else "soft", bold=bank in queues
        )
        _queue(drawing, x, height, bank, queues.get(bank, {}), _needed(access))
    for turn in sorted({*range(0, depth - depth // 8, max(depth // 4, 1)), depth - 1}):
        drawing.text(0, _TOP + max((turn + 0.5) * height, 7), f"pass {turn + 1}", 14, "soft")
    drawing.legend(
        _BOTTOM + 14, {"served at once": "sky", "waits: its bank is busy with another word": "orange"}, _LEFT
    )
    drawing.text(WIDTH, _BOTTOM + 25, "each cell is a word, with its lane", 15, "soft", "end")


def _queue(
    drawing: Drawing, x: float, height: float, bank: int, words: Mapping[tuple[int, int], list[int]], needed: int
) -> None:
    for turn, ((word, _), lanes) in enumerate(words.items()):
        cell = x, _TOP + turn * height, _PITCH - 2, height - 1
        tip = f"word {word:,}: lane {', '.join(map(str, lanes))}"
        drawing.box(*cell, "sky" if turn < needed else "orange", tip=tip, bank=bank, turn=turn)
        drawing.label(cell, _who(lanes, False), 14 if len(lanes) == 1 else 13)


def _addresses(drawing: Drawing, access: Access) -> None:
    asked = _asked(access)
    distinct = sorted(set(asked.values()))
    pitch = min((WIDTH - _LEFT) / max(len(distinct), 1), 160)
    left = (WIDTH + _LEFT - pitch * len(distinct)) / 2
    for lane, address in asked.items():
        _wire(drawing, lane, left + (distinct.index(address) + 0.5) * pitch)
    drawing.text(0, _TOP + 20, "byte", 15, "soft")
    for number, address in enumerate(distinct):
        cell = left + number * pitch + 1, _TOP, pitch - 2, 40
        drawing.box(*cell, "sky", tip=f"byte {address:,}", address=address)
        drawing.label(cell, f"{address:,}", 14)
    rule = (
        "Each lane has a local array of its own." if access.space == "local" else "Each distinct address takes a pass."
    )
    drawing.text(_LEFT, _TOP + 70, rule, 16, "soft")
