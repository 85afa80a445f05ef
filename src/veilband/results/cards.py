"""A result as cards: each a chart with its title, its warnings and its numbers as tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from veilband.results import charts, findings, theme
from veilband.results.rows import ResultRows, Row
from veilband.results.tables import Column, Table, count_column, name_column, share_table
from veilband.results.wording import JOIN, among, counted, dates, percent, plus_minus, title
from veilband.stats.estimates import Distribution, Period

_MOST_BARS = 20
_LARGEST_BARS = 10
_MOST_STRIPS = 8


@dataclass(frozen=True)
class Card:
    title: str
    note: str
    chart: Callable[[], theme.Chart]
    """Drawn on demand, since text needs none."""
    tables: Sequence[Table]
    """The first holds the numbers of the chart."""
    flags: Sequence[str] = ()
    attributes: Sequence[str] = ()


def attribute_cards(result: ResultRows) -> list[Card]:
    """Each attribute: as bars, or as a trend if several periods have reports."""
    periods = result.reported
    by_attribute = zip(*(period.estimates.attributes for period in periods), strict=True)
    if len(periods) == 1:
        return [_share_card(result, periods[0], only) for (only,) in by_attribute]
    return [_trend_card(result, periods, course) for course in by_attribute]


def crosstab_cards(result: ResultRows) -> list[Card]:
    return [
        _crosstab_card(result, period, crosstab)
        for period in result.reported
        for crosstab in period.estimates.crosstabs
    ]


def participation_cards(result: ResultRows) -> list[Card]:
    """The reports of each period, if there are several, and the mix of privacy levels."""
    if not result.reports:
        return []
    levels, reports = result.level_rows(), count_column("reports")
    budget = Column("budget", lambda row: f"ε = {row['epsilon']:.3g}", numeric=False)
    cards = [
        Card(
            "Privacy levels",
            "Each participant chose a level. A lower ε is more private, and noisier.",
            partial(charts.level_mix, levels),
            [Table("Numbers", levels, [budget, reports, Column("share", lambda row: percent(row["share"]))])],
        )
    ]
    if len(result.answer.periods) > 1:
        rows = [{"period": each.label, "reports": each.estimates.reports} for each in result.answer.periods]
        note = f"{counted(result.reports, 'report')} in {len(rows):,} periods"
        table = Table("Numbers", rows, [name_column("period"), reports])
        cards.insert(0, Card("Reports over time", note, partial(charts.participation, rows), [table]))
    return cards


def _share_card(result: ResultRows, period: Period, attribute: Distribution) -> Card:
    rows, note = list(result.rows_of(period, attribute)), _precision([attribute])
    if len(rows) <= _MOST_BARS:
        chart = partial(charts.bars, rows)
    elif result.study.attributes[result.study.position(title(attribute))].edges:
        chart = partial(charts.profile, rows)
    else:
        chart = partial(charts.bars, sorted(rows, key=lambda row: -row["estimate"])[:_LARGEST_BARS])
        note += _largest(_LARGEST_BARS, len(rows))
    with_value = [
        group
        for group in period.estimates.within
        if group.attributes == attribute.attributes and not group.given
    ]
    tables = [share_table(result, "Numbers", rows, "category")]
    tables += [
        share_table(result, f"Among {among(group)}", list(result.rows_of(period, group)), "category")
        for group in with_value
    ]
    return Card(
        title(attribute),
        note,
        chart,
        tables,
        findings.flags(attribute, result.link_threshold),
        attribute.attributes,
    )


def _trend_card(result: ResultRows, periods: Sequence[Period], course: Sequence[Distribution]) -> Card:
    rows = [row for period, each in zip(periods, course, strict=True) for row in result.rows_of(period, each)]
    series: dict[str, list[Row]] = {}
    for row in rows:
        series.setdefault(row["category"], []).append(row)
    largest = sorted(series, key=lambda name: -sum(row["estimate"] for row in series[name]))[:_MOST_STRIPS]
    note = f"Latest numbers at right · {_precision(course)}"
    if len(largest) < len(series):
        note += _largest(len(largest), len(series))
    flags = [flag for each in course for flag in findings.flags(each, result.link_threshold)]
    return Card(
        title(course[0]),
        note,
        partial(charts.trend, [series[name] for name in series if name in largest]),
        [share_table(result, "Numbers", rows, "category")],
        [f"{flag} in {flags.count(flag)} of {len(course)} periods" for flag in dict.fromkeys(flags)],
        course[0].attributes,
    )


def _crosstab_card(result: ResultRows, period: Period, crosstab: Distribution) -> Card:
    rows, names = list(result.rows_of(period, crosstab)), crosstab.attributes
    width = result.study.sizes[result.study.position(names[-1])]
    down = [JOIN.join(share.categories[:-1]) for share in crosstab.shares[::width]]
    across = [share.categories[-1] for share in crosstab.shares[:width]]
    within = [
        {"among": among(group)} | row
        for group in period.estimates.within
        if {*group.attributes, *dict(group.given)} == set(names)
        for row in result.rows_of(period, group)
    ]
    tables = [share_table(result, "Numbers", rows, "category")]
    if within:
        tables.append(share_table(result, "Shares within groups", within, "among", "attribute", "category"))
    when = f" · {dates(period, period)}" if len(result.answer.periods) > 1 else ""
    return Card(
        title(crosstab),
        f"Shares of everyone · {_precision([crosstab])}{when}",
        partial(charts.heat_map, rows, down, across, (JOIN.join(names[:-1]), names[-1])),
        tables,
        findings.flags(crosstab, result.link_threshold if result.crosstabs_named else 0),
        names,
    )


def _precision(distributions: Sequence[Distribution]) -> str:
    return f"Margin up to {plus_minus(max(map(findings.margin, distributions)))}"


def _largest(shown: int, categories: int) -> str:
    return f" · The {shown} largest of {categories:,} categories"
