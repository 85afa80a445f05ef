"""Keeping users' text as text, in messages, terminals and spreadsheets."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LONGEST_QUOTE = 60
_MOST_LISTED = 12


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey. Line breaks stay."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def quoted(value: object) -> str:
    """A value as a message shows it: in quotes if it is text, and never very long."""
    text = repr(str(value)) if isinstance(value, str) else str(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def listed(values: Sequence[object]) -> str:
    shown = ", ".join(quoted(value) for value in values[:_MOST_LISTED])
    return shown if len(values) <= _MOST_LISTED else f"{shown} and {len(values) - _MOST_LISTED} more"


def percent_up(chance: float) -> float:
    """A risk as a percentage with one decimal, rounded up so that it never flatters."""
    return math.ceil(1000 * chance) / 10


def suggestion(word: object, known: Sequence[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    from difflib import get_close_matches

    folded = {option.casefold(): option for option in known}
    nearest = get_close_matches(str(word)[:200].casefold(), folded, n=1)
    return f"Did you mean {quoted(folded[nearest[0]])}?" if nearest else f"Choose from {listed(known)}."


def as_csv(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    """CSV in which no text cell can run as a spreadsheet formula."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return out.getvalue()


def unguarded(cell: str) -> str:
    """A cell as it was before `as_csv` wrote it."""
    return cell[1:] if _inert(cell[1:]) == cell else cell


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(first: object, last: object) -> str:
    """From one day or wave to another, or nothing if there are none."""
    return " to ".join(dict.fromkeys(str(end) for end in (first, last) if end))
