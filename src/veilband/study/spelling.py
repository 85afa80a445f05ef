"""Numbers as people spell them: decimal points or commas, and marks between thousands."""

import math
import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from veilband.errors import DataError
from veilband.text import quoted

_MARK_NAMES = {".": "point", ",": "comma"}


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two are the Indian way: 1,23,456.
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{thousands} '])((\d{{3}}(?P=gap))*|(\d\d(?P=gap))*)\d{{3}}"
    return re.compile(rf"[+-]?(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?", re.ASCII | re.I)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}

# Full-width signs and digits, the minus sign, and the spaces and apostrophe that group thousands.
_LOOKALIKES = {0xFEE0 + code: code for code in range(ord("+"), ord("9") + 1)} | str.maketrans(
    "\u2212\u00a0\u2009\u202f\u2019", "-   '"
)


def readings(text: str) -> dict[str, float]:
    """The finite number that a text spells, under each decimal mark that makes sense of it."""
    text = text.strip().translate(_LOOKALIKES)
    found = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            digits = text.replace(match["gap"], "") if match["gap"] else text
            if math.isfinite(number := float(digits.replace(mark, "."))):
                found[mark] = number
    return found


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that a column gives away, as 61,5 and 1,234.5 do and 8,200 does not."""
    marked = (readings(text) for text in set(texts) if "," in text or "." in text)
    return {mark for found in marked if len(found) == 1 for mark in found}


def possible_numbers(text: str, marks: set[str]) -> list[float]:
    """What a text may mean in a column with these decimal marks: no number, one, or two in rising order."""
    found = readings(text)
    return sorted({found[mark] for mark in found.keys() & marks or found})


@dataclass
class Spelling:
    """How one column, or one typed value, spells its numbers."""

    usual_mark: str | None = "."
    """The decimal mark that the rest of the file uses, if that is known."""
    mark: str | None = None
    """The decimal mark that this column has given away."""

    def settle(self, values: Iterable[object]) -> None:
        """Take the mark from the first number that gives it away, as 61,5 does and 8,200 does not."""
        if self.mark is None:
            marked = (text for text in values if isinstance(text, str) and ("." in text or "," in text))
            self.mark = next((min(found) for found in map(readings, marked) if len(found) == 1), None)

    def plain_number(self, value: object) -> float:
        """A quick reading of text that holds only digits and the column's decimal mark. Else NaN."""
        mark = self.mark or ""
        if isinstance(value, str) and value.isascii() and value.replace(mark, "", 1).isdigit():
            return float(value.replace(",", "."))
        return math.nan

    def number(self, text: str, meaning: Callable[[float], Hashable], large: bool) -> float:
        """The number that a text spells, or NaN. `large` says whether numbers here run into thousands.

        Two readings need no telling apart if they have one `meaning`, such as one band.
        """
        if not (found := readings(text)):
            return math.nan
        if self.mark is None and len(set(map(meaning, found.values()))) > 1:
            # The usual mark must suit the numbers: 8,200 is a day's steps, and 8.200 is hardly 8.2 of them.
            if not self.usual_mark or (self.usual_mark in text) == large:
                low, high = sorted(found.values())
                raise DataError(
                    f"{quoted(text)} may mean {low:g} or {high:g}, and no other number settles which. Write "
                    "numbers without marks between thousands, and with more or fewer than three decimals."
                )
            self.mark = self.usual_mark
        if self.mark and self.mark not in found:
            raise DataError(
                f"{quoted(text)} does not go with the decimal {_MARK_NAMES[self.mark]} of the numbers "
                "above it. Spell all numbers of the column in one way."
            )
        return found[self.mark or max(found)]
