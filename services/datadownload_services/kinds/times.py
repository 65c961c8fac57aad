"""Reads a time in any spelling that cannot be mistaken: year first, or with the month's name."""

import functools
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from datadownload.errors import InvalidArgument
from datadownload_services.kinds.days import tzinfo_of

# Far from the ends of the calendar, where zone arithmetic overflows.
YEARS = range(2, 9999)

_LONGEST = 80
# No zone is this far west, so the end of 13:00-14:00 is no offset, but a period's other end.
PERIOD = r":\d\d ?-(1[3-9]|2\d):\d\d$"
_PERIOD = re.compile(PERIOD)
# A zone's name after its offset, as JavaScript and Java write it.
_REMARK = re.compile(
    r"([-+]\d\d:?\d\d|Z)(?: ?\([A-Za-z ]+\)| ?\[[\w/+-]+\]| [A-Z][a-z]+/[A-Z][\w/+-]+)$", re.A
)
_ZONE_NAME = re.compile(
    r" ?[\[(]([A-Z]\w+/[\w/+-]+)[\])]$|\[([\w+-]+)\]$| ([A-Z]\w+/[A-Z][\w/+-]+)$"
)
# As XML Schema writes a date. With a minus it may be a date and a clock, so only a plus is sure.
_DATE_WITH_OFFSET = re.compile(r"^(\d{4}-\d\d-\d\d|\d{8}) ?(\+\d\d(?::?\d\d)?|Z)$", re.A)
# As cameras write it.
_DATE_WITH_COLONS = re.compile(r"^(\d{4}):(\d\d):(\d\d)(?!\d)", re.A)
_ZONE_AT_END = re.compile(r"(?<=\d)(?: ?\(([A-Z]{2,5}[-+:\d]*)\)| ?(z|utc|gmt))$", re.A)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_FILLER = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|t|at|of|st|nd|rd|th")
# In hours. One that zones disagree on, such as CST, IST or BST, is read only in its own zone.
_ABBREVIATIONS = {
    **dict.fromkeys(("Z", "UTC", "GMT", "WET"), 0),
    "WEST": 1,
    "CET": 1,
    "MEZ": 1,
    "CEST": 2,
    "MESZ": 2,
    "EET": 2,
    "SAST": 2,
    "EEST": 3,
    "MSK": 3,
    "HKT": 8,
    "SGT": 8,
    "AWST": 8,
    "JST": 9,
    "KST": 9,
    "ACST": 9.5,
    "AEST": 10,
    "ACDT": 10.5,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "EDT": -4,
    "EST": -5,
    "CDT": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
    "AKDT": -8,
    "AKST": -9,
    "HST": -10,
}
_OFFSET = re.compile(r"([-+])(\d\d?):?([0-5]\d)?", re.A)
_CLOCK = re.compile(
    r"""(?P<before>[上下]午)?\s*(?<!\d)(?P<hour>\d\d?):(?P<minute>\d\d?)
    (?::(?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?)?
    (?:\s*(?P<after>(?i:[ap]))\.?(?i:m)\b\.?)?
    (?:\s*(?P<name>[A-Z]{1,5})(?![A-Za-z]))?
    (?:\s*(?P<offset>[-+]\d\d?:?(?:[0-5]\d)?)(?!\d)(?:\s*\(?[A-Z]{2,5}\b\)?)?)?""",
    re.A | re.X,
)
# 20260601T1230, 2026-06-01 12.30.15, 1 PM, 2026-06-01 12, 2026年6月1日 12时30分, 1 Jun 2026 12.30.
_WITHOUT_COLONS = (
    re.compile(r"^((?:19|20)\d{6})[T _-]?(\d\d)(\d\d)(\d\d)?(?!\d)", re.A),
    re.compile(r"^(\d{4}\D\d\d?\D\d\d?)[T _](\d\d?)[-.h](\d\d)(?:[-.](\d\d))?(?!\d)", re.A),
    re.compile(r"^([^:]+) (\d\d?)()()(?= ?[ap]\.?m\b)", re.A | re.I),
    re.compile(r"^(\d{4}-\d\d-\d\d)[T ](\d\d)(\d\d)?(\d\d)?(?![\d:])", re.A),
    re.compile(r"^(.+日)\s*(\d\d?)[时時](\d\d?)分(?:(\d\d?)秒)?", re.A),
    re.compile(r"^(.*[a-z]{3}.*\d) (\d\d?)[.h](\d\d)(?:\.(\d\d))?(?!\d)", re.A | re.I),
)
_DATE_WORD = re.compile(r"\d+|[a-z]+|[^\s,./:_年月日-]", re.A)


def parse_time(text: str, zone: tzinfo) -> datetime | None:
    """Naive unless it names an offset or a zone. `zone` says what an abbreviation stands for."""
    text, moment = text.strip(), None
    if _PERIOD.search(text):
        return None
    # fromisoformat alone would read some epoch counts as dates, and 13.05 as a fraction of 13:00.
    if len(text) >= 16 and text[4] == "-" and text[13] == ":" and text[10] != "+":
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
    if moment is None and len(text) <= _LONGEST:
        with suppress(ValueError, OverflowError, InvalidArgument):
            moment = _spelled(text, zone)
    return moment if moment and moment.year in YEARS else None


def is_in_clock_change(moment: datetime) -> bool:
    """Whether its zone's clock shows it twice, or never."""
    return moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset()


def iso_text(moment: datetime) -> str:
    """Where one row cannot tell the offset, it names the zone, and the whole reply decides."""
    if is_in_clock_change(moment):
        return f"{moment.replace(tzinfo=None).isoformat()}[{moment.tzinfo}]"
    return moment.isoformat()


def zone_called(name: str, moment: datetime, zone: tzinfo) -> tzinfo | None:
    """What an abbreviation or an offset stands for, whatever the host's own zone is."""
    if offset := _OFFSET.fullmatch(name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    # A logger may keep to winter time all year.
    seasons = (moment, moment.replace(fold=1), *(moment.replace(month=m, day=1) for m in (1, 7)))
    for season in (each.replace(tzinfo=zone) for each in seasons):
        if season.tzname() == name:
            return timezone(season.utcoffset() or timedelta())
    return timezone(timedelta(hours=_ABBREVIATIONS[name])) if name in _ABBREVIATIONS else None


def first_moment(day: date, zone: tzinfo) -> datetime:
    """On the clock. It is not midnight where a clock change skips that."""
    return datetime.combine(day, time(), zone).astimezone(UTC).astimezone(zone).replace(tzinfo=None)


def _spelled(text: str, zone: tzinfo) -> datetime:
    text = _REMARK.sub(r"\1", text)
    if place := _ZONE_NAME.search(text):
        zone = tzinfo_of(place[1] or place[2] or place[3])
        moment = _spelled(text[: place.start()], zone)
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    text = _DATE_WITH_OFFSET.sub(r"\1 00:00\2", _DATE_WITH_COLONS.sub(r"\1-\2-\3", text))
    text = _ZONE_AT_END.sub(lambda m: f" {m[1] or m[2].upper()}", text)
    if not (clock := _CLOCK.search(text)) or not clock.start():
        for pattern in _WITHOUT_COLONS:
            text = pattern.sub(lambda m: f"{m[1]} {m[2]}:{m[3] or 0}:{m[4] or 0}", text)
    if not (clock := _CLOCK.search(text)):
        return first_moment(_date(text), zone)
    day = _date(f"{text[: clock.start()]} {text[clock.end() :]}")
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    micros = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    if half := clock["before"] or clock["after"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + (12 if half in ("下午", "p", "P") else 0)
    name = clock["offset"] or clock["name"]
    if (hour, minute, second, micros) == (24, 0, 0, 0):
        moment = first_moment(day + timedelta(days=1), UTC if name else zone)
    else:
        moment = datetime.combine(day, time(hour, minute, second, micros))
    if name and not (named := zone_called(name, moment, zone)):
        raise ValueError
    return moment.replace(tzinfo=named) if name else moment


@functools.lru_cache(4096)
def _date(text: str) -> date:
    words = [word for word in _DATE_WORD.findall(text.lower()) if not _FILLER.fullmatch(word)]
    if len(words) == 1 and re.fullmatch(r"(19|20)\d{6}", words[0], re.A):
        words = [words[0][:4], words[0][4:6], words[0][6:]]
    first, second, third = words
    if len(first) == 4 and first.isdecimal():
        return date(int(first), _month(second) or int(second), int(third))
    month, day = (_month(first), second) if _month(first) else (_month(second), first)
    if len(third) not in (2, 4):
        raise ValueError
    # Spreadsheets write 1-Jun-26.
    year = int(third) + (0 if len(third) == 4 else 2000 if int(third) < 69 else 1900)
    return date(year, month, int(day))


def _month(word: str) -> int:
    """0 for a word that is no month's name."""
    named = (n for n, name in enumerate(_MONTHS, 1) if len(word) > 2 and name.startswith(word))
    return next(named, 0)
