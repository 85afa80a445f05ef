"""The numbers in a column of text, whose cells show each other's decimal mark."""

from collections.abc import Iterable

from veilband.errors import DataError
from veilband.study.spelling import ambiguous, readings
from veilband.text import quoted


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that a column gives away, as 61,5 and 1,234.5 do and 8,200 does not."""
    marked = (readings(text) for text in set(texts) if "," in text or "." in text)
    return {mark for found in marked if len(found) == 1 for mark in found}


def possible_numbers(text: str, marks: set[str]) -> list[float]:
    """What a text may mean in a column with these decimal marks: no number, one, or two in rising order."""
    found = readings(text)
    return sorted({found[mark] for mark in found.keys() & marks or found})


def parse_number(text: str, marks: set[str]) -> float:
    """The number in a cell."""
    numbers = possible_numbers(text, marks)
    if not numbers:
        raise DataError(f"{quoted(text)} is not a number. Correct it, or leave the cell empty.")
    if len(numbers) > 1:
        raise ambiguous(text, numbers)
    return numbers[0]
