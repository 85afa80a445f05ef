"""A paper's Table 1: each attribute within each category of a public group."""

from collections.abc import Mapping, Sequence
from functools import partial

from veilband.errors import DataError
from veilband.results import findings
from veilband.results.cards import Card
from veilband.results.measures import Measure
from veilband.results.rows import ResultRows, Row
from veilband.results.tables import Column, Section, Table
from veilband.results.wording import intervals, labels, with_interval
from veilband.stats.estimates import Period
from veilband.study import Attribute

_MOST_COLUMNS = 4  # as many as fit a printed page
_MOST_CELLS = 4_000
_THIN_MARK = "†"

Among = Mapping[str, str]


def table_one(result: ResultRows) -> list[Card]:
    """A table for each public group. Of several periods it takes the first, which is a trial's baseline."""
    if not (result.reported and result.attributes):
        return []
    cards, period = [], result.reported[0]
    for number, group in enumerate(result.study.groups, 1):
        heading = f"Table {number}. Participants by {group.title}, {result.period_name(period)}"
        try:
            cards.append(_card(result, period, group, heading.removesuffix(", ")))
        except DataError as error:
            cards.append(Card(heading.removesuffix(", "), str(error)))
    return cards


def _card(result: ResultRows, period: Period, group: Attribute, heading: str) -> Card:
    study = result.study
    sections = [Section(labels(study, [name]), _rows(study.attribute(name))) for name in result.attributes]
    parts = [("all", {}), *((name, {group.name: name}) for name in result.categories_of(group.name))]
    if len(parts) * sum(len(section.rows) for section in sections) > _MOST_CELLS:
        raise DataError("This table would be too large. Ask for fewer attributes, or among some groups.")
    columns = []
    for name, among in parts:
        reports = result.reports_among(among, period)
        count = f"n = {reports:,}".replace(" ", "\N{NO-BREAK SPACE}")
        columns.append(Column(f"{name} ({count})", partial(_cell, result, period, among, reports)))
    names = Column("characteristic", lambda row: row["category"])
    tables = [
        Table(
            heading + " (continued)" * bool(at),
            [names, *columns[at : at + _MOST_COLUMNS]],
            sections,
            captioned=True,
        )
        for at in range(0, len(columns), _MOST_COLUMNS)
    ]
    note = (
        f"Estimates with their {intervals(result.answer.confidence)}s, never shrunk. n counts reports. "
        "Shares are kept within 0 to 100%. Figures are among those with a value, but “missing” is "
        f"a share of everyone. {_THIN_MARK} {findings.THIN}."
    )
    return Card("", note, tables=tables, wide=True)


def _rows(attribute: Attribute) -> Sequence[Row]:
    shares = [(name, [name]) for name in attribute.categories] if attribute.has_categories else []
    named = [*shares, ("mean", None)] if attribute.mean_range else shares
    return [{"category": name, "measure": Measure(attribute.name, categories=own)} for name, own in named]


def _cell(result: ResultRows, period: Period, among: Among, reports: int, row: Row) -> str:
    measure: Measure = row["measure"]
    try:
        figure = measure.of(result, among, period)
    except DataError:
        return "no estimate"
    numbers = {"estimate": figure.estimate, "low": figure.low, "high": figure.high}
    if measure.kind == "share":
        # Noise can take a rare share below 0, which no reader of this table expects.
        numbers = {key: min(max(float(value), 0), 1) for key, value in numbers.items()}
    cell = {"figure": measure.kind, "reports": reports, **numbers}
    return with_interval(cell) + _THIN_MARK * findings.is_thin_figure(cell)
