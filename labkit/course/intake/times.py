"""Times as an instructor types them, and as the exchange writes them."""

from __future__ import annotations

import re
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

from dateutil import parser, tz

from labkit.course.settings import CourseError

_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T]+(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?)? *"
    r"(Z|UTC|[+-]\d\d:?\d\d|[A-Za-z_]+(?:/[\w+-]+)+)?"
)
_ABBREVIATED = re.compile(r"(.*\d) (?![AP]M$)([A-Za-z]{2,5})")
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


def parse_zone(text: str) -> ZoneInfo:
    try:
        return ZoneInfo(text.strip())
    except (ValueError, KeyError, OSError):
        raise CourseError(f"{text!r} is not a time zone. Write it like Asia/Shanghai, or UTC.") from None


class UnknownZoneError(ValueError):
    """A time has an abbreviation such as CST, which several zones share."""

    def __init__(self, name: str, as_utc: datetime) -> None:
        super().__init__(name)
        self.name, self.as_utc = name, as_utc


def parse_stamp(text: str, zone: str) -> datetime:
    """A time that the exchange wrote, in UTC. `zone` is its `Exchange.timezone`, of which it writes only "CST"."""
    clock, name = (match[1], match[2]) if (match := _ABBREVIATED.fullmatch(text)) else (text, "")
    try:
        moment = parser.parse(clock)
        if name:
            places = filter(None, (tz.gettz(zone), tz.UTC, tz.gettz(name)))
            readings = (moment.replace(tzinfo=place, fold=fold) for place in places for fold in (0, 1))
            found = next((each for each in readings if each.tzname() == name), None)
            if found is None:
                raise UnknownZoneError(name, moment)
            moment = found
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (OverflowError, TypeError) as error:
        raise ValueError(text) from error


def shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
