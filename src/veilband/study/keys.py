"""Strict checks of single values in a study file. Each error names the place, and what belongs there."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from fractions import Fraction
from typing import Any, TypeVar

from veilband.errors import StudyError
from veilband.study import limits
from veilband.study.attribute import match_key
from veilband.text import quoted, suggestion

_FRACTION = re.compile(r"\d{1,20}\s*/\s*\d{1,20}|\d{0,20}\.?\d{1,25}(e-?\d{1,2})?", re.ASCII | re.IGNORECASE)
_YEARS = (1970, 2200)

_Word = TypeVar("_Word", bound=str)


def parse_fraction(value: object) -> Fraction | None:
    """A non-negative number or text such as "1/3", exactly as it is written."""
    with suppress(ValueError, ZeroDivisionError):
        if _FRACTION.fullmatch(text := str(value).strip()):
            return Fraction("".join(text.split()))
    return None


def table(
    value: object, place: str, needed: Sequence[str], optional: Sequence[str], top_keys: Collection[str] = ()
) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise wrong(place, "a table of keys", value)
    known = [*needed, *optional]
    for key in value:
        if key not in known:
            # In TOML, a key written below a [section] belongs to that section.
            advice = "Move it above the first [section]." if key in top_keys else suggestion(key, known)
            raise StudyError(f"{place} has an unknown key {quoted(key)}. {advice}")
    for key in needed:
        if key not in value:
            raise StudyError(f"{place} lacks the key {quoted(key)}. Add it.")
    return {key: _plain(each) for key, each in value.items()}


def _plain(value: Any) -> object:
    """NumPy's numbers and arrays, and other libraries' columns, as Python values."""
    if getattr(getattr(value, "dtype", None), "kind", "") == "f" and hasattr(value, "ndim"):
        # As they print, so that a float32 0.7 does not become 0.699999988.
        return list(map(_plain, getattr(value, "values", value))) if value.ndim else float(str(value))
    convert = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return convert() if convert else value


def entries(value: object, place: str, least: int, most: int) -> Sequence[object]:
    if not isinstance(value, list | tuple | range):
        raise wrong(place, "a list", value)
    if not least <= len(value) <= most:
        wanted = f"from {least} to {most}" if least < most else str(least)
        raise wrong(f"the number of entries in {place}", wanted, len(value))
    return list(map(_plain, value))


def name(value: object, place: str, longest: int = limits.NAME_LENGTH) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= longest:
        raise wrong(place, f"text of 1 to {longest:,} characters", value)
    # Names appear in the consent text, which a line break or a change of direction could disguise.
    if not value.isprintable() and any(map(_is_control, value)):
        raise wrong(place, "text without control characters", value)
    return value.strip()


def paragraph(value: object, place: str) -> str:
    """Longer text. It may be written over several lines, and is kept as one."""
    return name(" ".join(value.split()) if isinstance(value, str) else value, place, limits.ABOUT_LENGTH)


def _is_control(char: str) -> bool:
    return unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(char) in (
        "LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI",
    )  # fmt: skip


def choice(value: object, place: str, options: Sequence[_Word]) -> _Word:
    for option in options:
        if isinstance(value, str) and match_key(value) == match_key(option):
            return option
    raise StudyError(f"{place} cannot be {quoted(value)}. {suggestion(value, options)}")


def number(value: object, place: str, within: tuple[float, float] | None = None) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise wrong(place, "a finite number, without quotes", value)
    if within and not within[0] <= value <= within[1]:
        raise wrong(place, "from {} to {}".format(*within), value)
    return float(value)


def whole(value: object, place: str, least: int, most: int) -> int:
    if not (found := number(value, place)).is_integer() or not least <= found <= most:
        raise wrong(place, f"a whole number from {least} to {most:,}", value)
    return int(found)


def day(value: object, place: str) -> date:
    if isinstance(value, str):
        with suppress(ValueError):
            value = date.fromisoformat(value)
    if isinstance(value, datetime) or not isinstance(value, date) or not _YEARS[0] <= value.year <= _YEARS[1]:
        raise wrong(place, "a date such as 2027-03-01, in the years {} to {}".format(*_YEARS), value)
    return value


def distinct(values: Iterable[Hashable], what: str) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise StudyError(f"{what} {quoted(value)} appears twice. Keep one of them.")
        seen.add(value)


def wrong(place: str, wanted: str, value: object) -> StudyError:
    return StudyError(f"{place} must be {wanted}, not {quoted(value)}.")
