"""A first study for a table, from its columns' names and the kinds of their values."""

import re
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from veilband.errors import DataError, StudyError
from veilband.sources.numbers import decimal_marks, possible_numbers
from veilband.sources.tables.batch import Wanted
from veilband.sources.tables.codes import Progress
from veilband.sources.tables.columns import Column, column_values
from veilband.sources.tables.reader import read_batches
from veilband.study import Study, limits
from veilband.study.attribute import NO_VALUE, match_key
from veilband.study.templates import study_text, toml_value
from veilband.text import quoted

WARNING = (
    "The categories and edges were copied from your table, and every wearer's device gets them.\n"
    "If the table is private they leak: a rare category can give one person away.\n"
    "Replace them with ones that you would have chosen without seeing the data."
)

_SAMPLE = 20_000
_MOST_TEXTS = 20
_MOST_NUMBERS = 8
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uuid|name|surname|e-?mail|phone|address|zip|postcode)$|^(participant|subject|index)$)"
    r"|[a-z](Id|ID|Name)$"
)
_UNNAMED = re.compile(r"\(column \d+\)$")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{1,2}:\d\d|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}")


@dataclass(frozen=True)
class Draft:
    text: str
    attributes: int
    left_out: int


@dataclass
class _Seen:
    """A column's first values, and all its distinct ones for as long as they are few."""

    sample: list[object] = field(default_factory=list)
    distinct: dict[str, object] = field(default_factory=dict)

    def add(self, column: Column) -> None:
        for start in range(0, len(column), _SAMPLE):
            if len(self.sample) >= _SAMPLE and len(self.distinct) > _MOST_TEXTS:
                return
            values = column_values(column[start : start + _SAMPLE])
            spelled = {str(value): value for value in values if value is not None}
            filled = {text: key for text in spelled if (key := match_key(text)) not in NO_VALUE}
            self.distinct = {key: spelled[text] for text, key in filled.items()} | self.distinct
            if len(self.sample) < _SAMPLE:
                self.sample += [value for value in values if value is not None and str(value) in filled]


def draft_study(table: object, today: date, progress: Progress | None = None) -> Draft:
    columns: dict[str, _Seen] = {}
    for batch in read_batches(table, Wanted(others=True)):
        for column, values in batch.columns.items():
            columns.setdefault(column, _Seen()).add(values)
        if progress:
            progress(batch.done, batch.total)
    attributes: list[str] = []
    left_out = []
    for column, seen in columns.items():
        keys = _attribute(column, seen) if len(attributes) < limits.ATTRIBUTES else "the study is full"
        if isinstance(keys, str):
            left_out.append(f"# Left out {quoted(column)}: {keys}.")
        else:
            attributes.append(
                "\n".join(["[[attributes]]", *(f"{key} = {toml_value(keys[key])}" for key in keys)])
            )
    if not attributes:
        raise DataError(
            f"{table} has no column of numbers or of a few repeated values. Start from a template instead."
        )
    warning = "\n".join(f"# {line}" for line in f"WARNING\n{WARNING}".splitlines())
    text = study_text("draft", "\n\n".join([warning, *attributes, "\n".join(left_out)]), today)
    return Draft(text, len(attributes), len(left_out))


def _attribute(column: str, seen: _Seen) -> dict[str, object] | str:
    """The keys of a column's attribute, or the reason why it has none."""
    if not seen.sample:
        return "it has no values"
    if _UNNAMED.search(column):
        return "it has no name of its own"
    if _IDENTIFIER.search(column):
        return "it seems to identify people"
    if any(_DATE_OR_TIME.match(key) for key in seen.distinct):
        return "it holds dates or times"
    few = len(seen.distinct) <= max(min(_MOST_TEXTS, len(seen.sample) - 1), 2)
    keys: dict[str, object] = {"name": column}
    if numbers := _numbers([*seen.sample, *(seen.distinct.values() if few else ())]):
        distinct = sorted(set(numbers))
        small = all(number.is_integer() and abs(number) < 100 for number in distinct)
        if few and small and len(distinct) <= min(_MOST_NUMBERS, max(len(seen.sample) // 3, 2)):
            keys["categories"] = [int(number) for number in distinct]
        else:
            keys["edges"] = _edges(numbers)
    elif few:
        keys["categories"] = [str(seen.distinct[key]).strip() for key in sorted(seen.distinct)]
    else:
        return "it has too many different values, and not all are numbers"
    try:
        Study.from_document({"name": "draft", "epsilon": 1, "attributes": [keys]})
    except StudyError:
        return "a study cannot hold its name or its values"
    return keys


def _numbers(values: list[object]) -> list[float]:
    """The values as numbers, or nothing unless all are. Where 1.234 is unsettled, the point is decimal."""
    texts = list(map(str, values))
    marks = decimal_marks(texts) or {"."}
    meanings = {text: possible_numbers(text, marks) for text in set(texts)}
    return [meanings[text][0] for text in texts] if all(meanings.values()) else []


def _edges(numbers: list[float]) -> list[float]:
    """The quartiles to two digits, which is rough enough not to be anyone's exact value."""
    edges = {float(f"{quartile:.2g}") for quartile in np.quantile(numbers, [0.25, 0.5, 0.75])}
    least = min(numbers)
    if not (useful := sorted(edge for edge in edges if edge > least)):
        above = [number for number in numbers if number > least] or [least]
        useful = [float(f"{np.median(above):.2g}")]
    return [int(edge) if edge.is_integer() and abs(edge) < 2**53 else edge for edge in useful]
