"""Times as an instructor types them."""

from __future__ import annotations

import re
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

from labkit.course.settings import CourseError

_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T]+(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?)? *"
    r"(Z|UTC|[+-]\d\d:?\d\d|[A-Za-z_]+(?:/[\w+-]+)+)?"
)
_END_OF_DAY = time(23, 59, 59)


def parse_time(text: str) -> datetime:
    """In UTC, as nbgrader keeps it. With no zone it is this computer's time, and a date alone is the day's end."""
    match = _TIME.fullmatch(text.strip())
    try:
        if match is None:
            raise ValueError("the year must come first")
        year, month, day, hour, minute, second, zone = match.groups()
        clock = _END_OF_DAY if hour is None else time(int(hour), int(minute), int(second or 0))
        moment = datetime.combine(datetime(int(year), int(month), int(day)), clock)
        if zone and "/" in zone:
            moment = moment.replace(tzinfo=ZoneInfo(zone))
        elif zone:
            moment = datetime.fromisoformat(moment.isoformat() + zone.replace("UTC", "Z"))
        return moment.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, KeyError, OverflowError, OSError) as error:
        examples = '"2027-03-14 18:00", "2027-03-14 18:00 +08:00" or "2027-03-14 Asia/Shanghai"'
        raise CourseError(f"{text!r} is not a time ({error}). Write it like {examples}.") from None


def shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
