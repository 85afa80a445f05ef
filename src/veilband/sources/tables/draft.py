"""A first study for a table, from its columns' names and the kinds of their values."""

import re
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from veilband.errors import DataError, StudyError
from veilband.progress import Progress, unwatched
from veilband.sources.tables.batch import Wanted
from veilband.sources.tables.columns import Column, column_values
from veilband.sources.tables.reader import read_batches
from veilband.study import Study, limits
from veilband.study.attribute import NO_VALUE, match_key
from veilband.study.spelling import decimal_marks, possible_numbers
from veilband.study.templates import study_text, toml_value
from veilband.text import quoted

WARNING = (
    "The categories and edges were copied from your table, and every wearer's device gets them.\n"
    "If the table is private they leak: a rare category can give one person away.\n"
    "Replace them with ones that you would have chosen without seeing the data."
)

_MORE_KEYS = """\
# An attribute may also have:
#   label = "Daily steps", unit = "steps a day"   what participants and results call it
#   mean_range = [0, 25000]                       to estimate the mean too, of values clipped to this range
#   priority = 4                                  for a primary outcome: more reports then describe it"""

_SAMPLE = 20_000
_MOST_TEXTS = 20
_MOST_NUMBERS = 8
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|[ug]uid|name|surname|e-?mail|phone|address|zip|postcode|seqn|seqno|mrn|ssn|latitude"
    r"|longitude|(u?subj|subject|pat|patient|participant|person|user|record|resp|case|hh|[pes])id)$"
    r"|^(participant|subject|patient|respondent|record|case|serial|row|nhs)[\W_]?(no\.?|nr|num|number|code|#)?$"
    r"|^(index|rownames|unnamed: \d+)$)"
    r"|[a-z](Id|ID|Name)$"
)
_KNOWN_TO_STUDIES = re.compile(
    r"(^|[\W_])(arm|group|cohort|treatment|trt|allocation|site|cent(re|er)|clinic|region|country"
    r"|sex|gender|riagendr|age[\W_]?(band|group|range)?)([\W_]|$)",
    re.IGNORECASE,
)
_MOST_GROUP_CATEGORIES = 12
_UNNAMED = re.compile(r"\(column \d+\)$")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{1,2}:\d\d|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}")


@dataclass(frozen=True)
class Draft:
    text: str
    attributes: int
    left_out: int
    groups: tuple[str, ...]
    """The columns that look like facts which a study knows already."""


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


def draft_study(table: object, today: date, progress: Progress = unwatched) -> Draft:
    columns: dict[str, _Seen] = {}
    for batch in read_batches(table, Wanted(others=True)):
        for column, values in batch.columns.items():
            columns.setdefault(column, _Seen()).add(values)
        progress(batch.done, batch.total)
    attributes: list[str] = []
    left_out, groups = [], []
    for column, seen in columns.items():
        keys = _attribute(column, seen) if len(attributes) < limits.ATTRIBUTES else "the study is full"
        if isinstance(keys, str):
            left_out.append(f"# Left out {quoted(column)}: {keys}.")
            continue
        lines = ["[[attributes]]", *(f"{key} = {toml_value(keys[key])}" for key in keys)]
        if "categories" in keys and _could_be_group(column, seen):
            groups.append(column)
            lines.insert(0, "# If you know this for everyone already, change [[attributes]] to [[groups]].")
        attributes.append("\n".join(lines))
    if not attributes:
        raise DataError(
            f"{table} has no column of numbers or of a few repeated values. Start from a template instead."
        )
    warning = "\n".join(f"# {line}" for line in f"WARNING\n{WARNING}".splitlines())
    text = study_text(
        "draft",
        "\n\n".join([warning, _MORE_KEYS, *attributes, "\n".join(left_out)]),
        today,
        len(attributes) == 1,
    )
    return Draft(text, len(attributes), len(left_out), tuple(groups))


def _could_be_group(column: str, seen: _Seen) -> bool:
    """Only the name tells an arm from a diagnosis, which must never be suggested as public."""
    return bool(_KNOWN_TO_STUDIES.search(column)) and 2 <= len(seen.distinct) <= _MOST_GROUP_CATEGORIES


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
        if _are_serial_numbers(distinct, len(seen.sample)):
            return "its numbers seem to identify people"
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


def _are_serial_numbers(distinct: list[float], rows: int) -> bool:
    """Whole numbers that are as long as phone numbers, or never repeat where measurements surely would."""
    expected_repeats = rows * (rows - 1) / 2 / (distinct[-1] - distinct[0] + 1)
    serial = distinct[0] >= 10**8 or (len(distinct) == rows and expected_repeats > 7)
    return serial and all(number.is_integer() for number in distinct)


def _edges(numbers: list[float]) -> list[float]:
    """The quartiles to two digits, which is rough enough not to be anyone's exact value."""
    edges = {float(f"{quartile:.2g}") for quartile in np.quantile(numbers, [0.25, 0.5, 0.75])}
    least = min(numbers)
    if not (useful := sorted(edge for edge in edges if edge > least)):
        above = [number for number in numbers if number > least] or [least]
        useful = [float(f"{np.median(above):.2g}")]
    return [int(edge) if edge.is_integer() and abs(edge) < 2**53 else edge for edge in useful]
