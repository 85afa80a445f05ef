"""Numbers as people spell them: decimal points or commas, and marks between thousands."""

import math
import re
from collections.abc import Iterable

from veilband.errors import DataError
from veilband.text import quoted


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two are the Indian way: 1,23,456.
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{thousands} '])((\d{{3}}(?P=gap))*|(\d\d(?P=gap))*)\d{{3}}"
    return re.compile(rf"[+-]?(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?", re.ASCII | re.I)


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}

# Full-width signs and digits, the minus sign, and the spaces and apostrophe that group thousands.
_LOOKALIKES = {0xFEE0 + code: code for code in range(ord("+"), ord("9") + 1)} | str.maketrans(
    "\u2212\u00a0\u2009\u202f\u2019", "-   '"
)


def readings(text: str) -> dict[str, float]:
    """The finite number that a text spells, under each decimal mark that makes sense of it."""
    text = text.strip().translate(_LOOKALIKES)
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if match := spelling.fullmatch(text):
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


def parse_number(text: str, marks: set[str], *, whole: bool = False) -> float:
    """The number in a cell. In a column of `whole` numbers, such as steps, 8,200 and 8.200 are thousands."""
    numbers = possible_numbers(text, marks)
    if not numbers:
        raise DataError(f"{quoted(text)} is not a number. Correct it, or leave the cell empty.")
    if len(numbers) > 1 and not whole:
        raise ambiguous(text, numbers)
    return max(numbers, key=abs)


def ambiguous(text: str, numbers: list[float]) -> DataError:
    return DataError(
        f"{quoted(text)} may mean {numbers[0]:g} or {numbers[1]:g}, and no other number settles which. "
        "Save the column without marks between thousands, and with more or fewer than three decimals."
    )
