"""Columns of text as amounts and times, with the vendors' ways of saying "no value"."""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import TypeVar

from veilband.errors import DataError
from veilband.sources.exports.times import DateOrder, parse_time
from veilband.study.attribute import NO_VALUE, match_key
from veilband.study.spelling import decimal_marks, possible_numbers
from veilband.text import quoted

_PLACEHOLDERS = NO_VALUE | {"-", "--", "---", "–", "\u2014", "?", "none", "nil", "n.a.", "\\n", "unknown"}

T = TypeVar("T")
# Names the place of the value at a position, for a message.
Place = Callable[[int], str]


def is_placeholder(text: str) -> bool:
    return match_key(text) in _PLACEHOLDERS


def amounts(texts: Sequence[str], most: float, place: Place) -> list[float]:
    """Numbers from 0 to `most`. Zero stands for a placeholder, and for a number outside that range."""
    marks = decimal_marks(texts)

    def amount(text: str) -> float:
        if is_placeholder(text):
            return 0
        if not (numbers := possible_numbers(text, marks)):
            raise DataError(f"{quoted(text)} is not a number. Correct it, or leave the cell empty.")
        # 8,200 steps are thousands, and 61.500 beats a minute are not.
        return max((number for number in numbers if 0 <= number <= most), default=0)

    return parse_column(texts, amount, place)


def times(texts: Sequence[str], order: DateOrder, place: Place) -> list[dt.datetime | None]:
    return parse_column(texts, lambda text: None if is_placeholder(text) else parse_time(text, order), place)


def parse_column(texts: Sequence[str], parse: Callable[[str], T], place: Place) -> list[T]:
    """Parse each distinct text once, and name the place of the first that is wrong."""
    parsed = {}
    for text in dict.fromkeys(texts):
        try:
            parsed[text] = parse(text)
        except DataError as error:
            raise DataError(f"{place(texts.index(text))}: {error}") from None
    return [parsed[text] for text in texts]
