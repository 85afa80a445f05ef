"""Dates and times as vendors and spreadsheets spell them."""

import datetime as dt
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from veilband.errors import DataError
from veilband.sources.exports.choices import ChoiceNeeded
from veilband.text import quoted, suggestion

DateOrder = Literal["day-first", "month-first"]

DAY = 86_400

_ORDERS: tuple[DateOrder, DateOrder] = ("day-first", "month-first")
_EPOCH = dt.datetime.fromisoformat("1970-01-01")
_SPREADSHEET_EPOCH = dt.datetime.fromisoformat("1899-12-30")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_OFFSET = r"(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?)?"
_DATE_AND_TIME = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?P<first>\d{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?P<gap>[-/. 年]) ?"
    rf"(?P<second>\d\d?|{_MONTH})(?:st|nd|rd|th)?[-/., 月] ?(?P<third>\d{{1,4}})[.日]?"
    r"(?:(?:t|,? (?:at )?)(?P<clock>\d\d?[:.]\d\d(?:[:.]\d\d)?)(?:[.,]\d+)? ?(?:(?P<half>[ap])\.? ?m\.?)?)?"
    rf" ?(?P<zone>{_OFFSET})",
    re.ASCII,
)
_YEAR_LAST = re.compile(r"(?<![\d./:-])(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d\d|\d{4})(?!\d)", re.ASCII)
_PACKED = re.compile(r"(\d{8})(\d{6})( ?[+-]\d{4}|z)?", re.ASCII)
_NUMBER = re.compile(
    r"(?P<digits>\d+([.,]\d*)?|\d{1,3}(?P<gap>[,. '])\d{3}((?P=gap)\d{3})+)(?P<power>e\+?\d\d)?"
)


def find_zone(name: str | None) -> dt.tzinfo | None:
    """The zone of a name such as Europe/Oslo, or of an offset such as UTC+0900."""
    if name is None:
        return None
    key = name.strip().casefold()
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        offset = re.fullmatch(_OFFSET, key)
        return _fixed_zone(offset) if key and offset else ZoneInfo(name.strip())
    known = {zone.casefold(): zone for zone in available_timezones()}
    if key in known:
        return ZoneInfo(known[key])
    cities = [zone for folded, zone in known.items() if folded.endswith(f"/{key.replace(' ', '_')}")]
    advice = suggestion(cities[0] if cities else name, sorted(known.values()))
    if not advice.startswith("Did"):
        advice = "Give a name such as Europe/Oslo, or an offset such as UTC+01:00."
    raise DataError(f"There is no time zone {quoted(name)}. {advice}")


def offset_at(instant: int, zone: dt.tzinfo | None) -> int:
    """Seconds east of UTC at a Unix time. Without a zone, this machine's."""
    offset = dt.datetime.fromtimestamp(instant, dt.UTC).astimezone(zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def seconds(time: dt.datetime) -> int:
    """Unix time. A time without a zone is taken as UTC."""
    return round(time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds())


def date_of(day_number: int) -> dt.date:
    return _EPOCH.date() + dt.timedelta(days=day_number)


def settle_order(
    texts: Iterable[str], asked: DateOrder | None, usual: DateOrder | None, source: str
) -> DateOrder:
    """Whether a file's dates put the day or the month first. `usual` is the order that its vendor writes."""
    found = {match[0]: match for text in texts if (match := _YEAR_LAST.search(text))}
    day_first = [text for text, match in found.items() if int(match[1]) > 12 >= int(match[3])]
    month_first = [text for text, match in found.items() if int(match[3]) > 12 >= int(match[1])]
    if day_first and month_first:
        raise DataError(
            f"{source}: {quoted(day_first[0])} puts the day first but {quoted(month_first[0])} the month. "
            "Download the file again, or write all its dates as YYYY-MM-DD."
        )
    if day_first or month_first:
        return "day-first" if day_first else "month-first"
    unclear = [text for text, match in found.items() if int(match[1]) != int(match[3])]
    if asked or not unclear:
        return asked or "day-first"
    # Vendors write one day after another, which the wrong order would scatter over the months.
    if len(runs := [order for order in _ORDERS if _is_run(found, order)]) == 1:
        return runs[0]
    if found[unclear[0]][2] == ".":
        return "day-first"
    if usual:
        return usual
    raise ChoiceNeeded(
        f"{source}: {quoted(unclear[0])} may put the day or the month first, and no other date settles "
        "which. Add --date-order day-first or --date-order month-first.",
        "date_order",
        f"In the date {quoted(unclear[0])}, does the day or the month come first?",
        _ORDERS,
    )


def _is_run(texts: Iterable[str], order: DateOrder) -> bool:
    try:
        days = {parse_time(text, order).toordinal() for text in texts}
    except DataError:
        return False
    return max(days) - min(days) + 1 == len(days)


def parse_time(text: str, order: DateOrder) -> dt.datetime:
    """A date, with its time and zone if it has them. A Unix time is in UTC."""
    with suppress(ValueError, OverflowError):
        time = _parse(text, order)
        if 1900 <= time.year < 9000:
            return time
    raise DataError(
        f"{quoted(text)} is not a date. Write it as YYYY-MM-DD, followed by the time if it has one."
    )


@lru_cache(maxsize=4096)
def is_time(text: str) -> bool:
    for order in _ORDERS:
        with suppress(DataError):
            return bool(parse_time(text, order))
    return False


def _parse(text: str, order: DateOrder) -> dt.datetime:
    if text[4:5] == "-" and text[-1] not in "Mm.":
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text)
    text = " ".join(unicodedata.normalize("NFKC", text[:100]).casefold().split()).lstrip("'")
    if match := _PACKED.fullmatch(text):
        return dt.datetime.fromisoformat(f"{match[1]}T{match[2]}{(match[3] or '').strip().upper()}")
    if match := _DATE_AND_TIME.fullmatch(text):
        return _from_parts(match, order)
    if match := _NUMBER.fullmatch(text):
        return _from_number(match)
    raise ValueError(text)


def _from_parts(match: re.Match[str], order: DateOrder) -> dt.datetime:
    first, second, third = match["first"], match["second"], match["third"]
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isalpha() or (order == "month-first" and second.isdigit()):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    hour, minute, second_of_minute, *_ = (*map(int, re.findall(r"\d+", match["clock"] or "")), 0, 0, 0)
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"] == "p")
    return dt.datetime(
        int(year) + 2000 * (len(year) == 2),
        int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1,
        int(day),
        hour,
        minute,
        second_of_minute,
        tzinfo=_fixed_zone(match) if match["zone"] else None,
    )


def _fixed_zone(match: re.Match[str]) -> dt.tzinfo:
    offset = dt.timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return dt.timezone(-offset if match["sign"] == "-" else offset)


def _from_number(match: re.Match[str]) -> dt.datetime:
    """For the years of wearables, the ranges of the four ways to write a date as a number are far apart."""
    digits = match["digits"].replace(match["gap"] or "_", "").replace(",", ".")
    number = float(digits + (match["power"] or ""))
    if 30_000 <= number < 80_000:
        return _SPREADSHEET_EPOCH + dt.timedelta(seconds=round(number * DAY))
    if 1990_00_00 < number < 2200_00_00:
        return dt.datetime.fromisoformat(f"{number:.0f}")
    for per_second in (1, 1000, 10**6):
        if 5e8 <= (instant := number / per_second) < 5e9:
            if match["power"] and len(digits) <= 10 and instant % DAY:
                raise DataError(
                    f"{quoted(match[0].upper())} is a time whose last digits a spreadsheet has dropped. "
                    "Give the file as it was downloaded."
                )
            return dt.datetime.fromtimestamp(instant, dt.UTC)
    raise ValueError(number)
