"""A result as cards: each a chart with its title, its warnings and its numbers as tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from veilband.results import charts, findings, theme
from veilband.results.result import Result, Row
from veilband.results.tables import Table, share_table
from veilband.results.wording import JOIN, among, counted, dates, percent, points, title
from veilband.stats.estimates import Distribution, Period

_MOST_BARS = 20
_LARGEST_BARS = 10
_MOST_STRIPS = 8


@dataclass(frozen=True)
class Card:
    title: str
    note: str
    figure: theme.Figure
    tables: Sequence[Table]
    flags: Sequence[str] = ()
    attributes: Sequence[str] = ()


def attribute_cards(result: Result) -> list[Card]:
    """Each attribute: as bars, or as a trend if several periods have reports."""
    periods = result.reported
    by_attribute = zip(*(period.estimates.attributes for period in periods), strict=True)
    if len(periods) == 1:
        return [_share_card(result, periods[0], only) for (only,) in by_attribute]
    return [_trend_card(result, periods, course) for course in by_attribute]


def crosstab_cards(result: Result) -> list[Card]:
    return [
        _crosstab_card(result, period, crosstab)
        for period in result.reported
        for crosstab in period.estimates.crosstabs
    ]


def participation_cards(result: Result) -> list[Card]:
    """The reports of each period, if there are several, and the mix of privacy levels."""
    if not result.reports:
        return []
    reports = {"reports": lambda row: f"{row['reports']:,}"}
    levels = [row | {"budget": f"ε = {row['epsilon']:.3g}"} for row in result.level_rows()]
    numbers = reports | {"share": lambda row: percent(row["share"])}
    cards = [
        Card(
            "Privacy levels",
            "Each participant chose a level. A lower ε is more private, and noisier.",
            charts.level_mix(levels),
            [Table("Numbers", levels, ["budget"], numbers)],
        )
    ]
    if len(result.answer.periods) > 1:
        rows = [{"period": each.label, "reports": each.estimates.reports} for each in result.answer.periods]
        note = f"{counted(result.reports, 'report')} in {len(rows):,} periods"
        table = Table("Numbers", rows, ["period"], reports)
        cards.insert(0, Card("Reports over time", note, charts.participation(rows), [table]))
    return cards


def _share_card(result: Result, period: Period, attribute: Distribution) -> Card:
    rows, note = list(result.rows_of(period, attribute)), _precision([attribute])
    if len(rows) <= _MOST_BARS:
        chart = charts.bars(rows)
    elif result.study.attributes[result.study.position(title(attribute))].edges:
        chart = charts.profile(rows)
    else:
        chart = charts.bars(sorted(rows, key=lambda row: -row["estimate"])[:_LARGEST_BARS])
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


def _trend_card(result: Result, periods: Sequence[Period], course: Sequence[Distribution]) -> Card:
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
        charts.trend([series[name] for name in series if name in largest]),
        [share_table(result, "Numbers", rows, "category")],
        [f"{flag} in {flags.count(flag)} of {len(course)} periods" for flag in dict.fromkeys(flags)],
        course[0].attributes,
    )


def _crosstab_card(result: Result, period: Period, crosstab: Distribution) -> Card:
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
        charts.heat_map(rows, down, across, (JOIN.join(names[:-1]), names[-1])),
        tables,
        findings.flags(crosstab, result.link_threshold if result.crosstabs_named else 0),
        names,
    )


def _precision(distributions: Sequence[Distribution]) -> str:
    return f"Margin up to {points(max(map(findings.margin, distributions)))}"


def _largest(shown: int, categories: int) -> str:
    return f" · The {shown} largest of {categories:,} categories"
