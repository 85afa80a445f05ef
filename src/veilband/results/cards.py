"""A result as cards: each a chart with its title, its warnings and its numbers as tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

from veilband.results import charts, findings, trends
from veilband.results.rows import ResultRows, Row
from veilband.results.tables import Column, Section, Table, count_column, plain_table, share_table
from veilband.results.theme import Chart
from veilband.results.wording import JOIN, among, labels, percent, plus_minus, stored, with_interval
from veilband.stats.estimates import Distribution, Period
from veilband.text import counted

_MOST_BARS = 20
_LARGEST_BARS = 10
_MOST_STRIPS = 8
_MOST_NAMED_PERIODS = 2
_THIN_MARK = f" · {findings.THIN}"
_UNDESCRIBED = "No report describes this yet."


@dataclass(frozen=True)
class Card:
    title: str
    note: str
    chart: Callable[[], Chart] | None = None
    """Drawn on demand, since text needs none."""
    tables: Sequence[Table] = ()
    """The first holds the numbers of the chart."""
    flags: Sequence[str] = ()
    attributes: Sequence[str] = ()
    lead: str = ""
    """What to read first, such as a mean."""
    wide: bool = False


@dataclass(frozen=True)
class _Reading:
    """What one period says of one attribute."""

    period: Period
    bands: Distribution | None
    shares: list[Row]
    mean: list[Row]
    flags: list[str]

    @property
    def thin(self) -> bool:
        return findings.THIN in self.flags


def attribute_cards(result: ResultRows) -> list[Card]:
    """Each attribute: as bars, or as a trend if several periods have estimates."""
    return [_attribute_card(result, name) for name in result.attributes] if result.reported else []


def crosstab_cards(result: ResultRows) -> list[Card]:
    return [
        _crosstab_card(result, period, crosstab)
        for period in result.reported
        for crosstab in period.estimates.crosstabs
    ]


def participation_cards(result: ResultRows) -> list[Card]:
    """The reports of each period, if there are several, and the mix of privacy levels."""
    cards, reports = [], count_column("reports")
    periods = [each for each in result.answer.periods if each.estimates.reports or each.waiting]
    if periods and len(result.answer.periods) > 1:
        rows = [{"name": result.period_name(each)} | result.period_keys(each) for each in periods]
        columns = [Column("period", lambda row: row["name"]), reports, count_column("waiting")]
        note = f"{stored(result.reports, result.waiting)} in {counted(len(rows), 'period')}"
        chart = partial(trends.participation, _timeline(result, periods), rows)
        cards.append(Card("Reports over time", note, chart, [plain_table(columns, rows)], wide=True))
    if result.reported:
        days = dict(zip(("first_day", "last_day"), result.days(result.rounds), strict=True))
        levels = [row | days | {"group": result.group or None} for row in result.level_rows()]
        budget = Column("budget", lambda row: f"ε = {row['epsilon']:.3g}")
        table = plain_table([budget, reports, Column("share", lambda row: percent(row["share"]))], levels)
        note = "Of the reports in the estimates. A lower ε is more private, and noisier."
        cards.append(Card("Privacy levels", note, partial(charts.level_mix, levels), [table], wide=True))
    return cards


def _attribute_card(result: ResultRows, name: str) -> Card:
    heading = labels(result.study, [name])
    readings = [each for period in result.reported if (each := _reading(result, period, name))]
    if not readings:
        return Card(heading, _UNDESCRIBED, attributes=[name])
    if len(result.reported) == 1:
        return _bars_card(result, name, readings[0])
    sections = [
        Section(_period_heading(result, each.period) + _THIN_MARK * each.thin, each.shares + each.mean)
        for each in readings
    ]
    chart, note = _trend(result, readings)
    table = share_table("Numbers", sections, result.answer.confidence)
    return Card(heading, note, chart, [table], _trend_flags(result, readings), [name])


def _bars_card(result: ResultRows, name: str, only: _Reading) -> Card:
    heading, confidence = labels(result.study, [name]), result.answer.confidence
    section = Section(_period_heading(result, only.period), only.shares + only.mean)
    tables = [share_table("Numbers", [section], confidence)]
    lead = "".join(f"Mean {with_interval(row)}" for row in only.mean)
    if only.bands is None:
        return Card(heading, "Among those with a value", None, tables, only.flags, [name], lead)
    for group in only.period.estimates.within:
        if group.attributes == (name,) and group.shares and not group.given:
            rows = list(result.rows_of(only.period, group))
            section = Section(findings.THIN * findings.is_thin(group), rows)
            tables.append(share_table(f"Among {among(group)}", [section], confidence))
    rows, note = only.shares, _precision([only.bands])
    if len(rows) <= _MOST_BARS:
        chart = partial(charts.bars, rows)
    elif result.study.attribute(name).edges:
        chart = partial(charts.profile, rows)
    else:
        chart = partial(charts.bars, sorted(rows, key=lambda row: -row["estimate"])[:_LARGEST_BARS])
        note += _largest(_LARGEST_BARS, len(rows))
    return Card(heading, note, chart, tables, only.flags, [name], lead)


def _reading(result: ResultRows, period: Period, name: str) -> _Reading | None:
    found = period.estimates
    bands = next((each for each in found.attributes if each.attributes == (name,) and each.shares), None)
    means = [each for each in found.means if each.attribute == name]
    if not (bands or means):
        return None
    # No band is ever named "mean".
    mean = [result.mean_row(period, each) | {"category": "mean", "figure": "mean"} for each in means]
    shares = list(result.rows_of(period, bands)) if bands else []
    return _Reading(
        period, bands, shares, mean, findings.flags(found, bands or means[0], result.link_threshold)
    )


def _trend(result: ResultRows, readings: Sequence[_Reading]) -> tuple[Callable[[], Chart], str]:
    """The chart and its note. Thin periods are marked, and set neither the scale nor the bold numbers."""
    sound = [each for each in readings if not each.thin] or readings
    series: dict[str, dict[str, Row]] = {}
    for each in readings:
        marked = {"thin": each.thin and sound is not readings}
        for row in each.mean + each.shares:
            series.setdefault(row["category"], {})[each.period.label] = row | marked
    largest = sorted(series, key=lambda name: -sum(row["estimate"] for row in series[name].values()))
    kept = {*largest[:_MOST_STRIPS], *(row["category"] for each in readings for row in each.mean)}
    note = f"Numbers at right: {result.period_name(sound[-1].period)}"
    if described := [each.bands for each in sound if each.bands]:
        note += f" · {_precision(described)}"
    if len(sound) < len(readings):
        note += " · Hollow marks are too thin to read"
    if len(kept) < len(series):
        note += _largest(len(kept), len(series))
    strips = [rows for name, rows in series.items() if name in kept]
    return partial(trends.trend, _timeline(result, result.reported), strips), note


def _trend_flags(result: ResultRows, readings: Sequence[_Reading]) -> list[str]:
    periods: dict[str, list[str]] = {}
    for each in readings:
        for flag in each.flags:
            periods.setdefault(flag, []).append(result.period_name(each.period))
    return [
        f"{flag} in {' and '.join(names)}"
        if len(names) <= _MOST_NAMED_PERIODS
        else f"{flag} in {len(names):,} of {len(readings):,} periods"
        for flag, names in periods.items()
    ]


def _timeline(result: ResultRows, periods: Sequence[Period]) -> list[trends.Step]:
    """Every period from the first of these to the last, so that those without reports leave a gap."""
    order = [period.label for period in result.answer.periods]
    steps = []
    for period in result.answer.periods[order.index(periods[0].label) : order.index(periods[-1].label) + 1]:
        name, day = result.period_name(period), date.fromisoformat(period.first_day or "")
        tick = f"{day.day} {day:%b %Y}" if name.startswith(day.isoformat()) else name
        steps.append(trends.Step(period.label, day.isoformat(), name, tick))
    return steps


def _crosstab_card(result: ResultRows, period: Period, crosstab: Distribution) -> Card:
    names, when, confidence = crosstab.attributes, _period_heading(result, period), result.answer.confidence
    heading = labels(result.study, names)
    if not crosstab.shares:
        return Card(heading, " · ".join(filter(None, (_UNDESCRIBED, when))), attributes=names)
    rows, width = list(result.rows_of(period, crosstab)), result.study.sizes[result.study.position(names[-1])]
    down = [JOIN.join(share.categories[:-1]) for share in crosstab.shares[::width]]
    across = [share.categories[-1] for share in crosstab.shares[:width]]
    groups = [
        group
        for group in period.estimates.within
        if group.shares and {*group.attributes, *dict(group.given)} == set(names)
    ]
    tables = [share_table("Numbers", [Section(when, rows)], confidence)]
    flags = findings.flags(period.estimates, crosstab, result.link_threshold if result.crosstabs_named else 0)
    if groups:
        sections = [
            Section(_group_heading(result, group), list(result.rows_of(period, group))) for group in groups
        ]
        tables.append(share_table("Shares within groups", sections, confidence))
    if thin := sum(map(findings.is_thin, groups)):
        flags.append(f"{findings.THIN} within {thin:,} of {len(groups):,} groups")
    titles = (labels(result.study, names[:-1]), labels(result.study, names[-1:]))
    note = " · ".join(filter(None, ("Shares of everyone", _precision([crosstab]), when)))
    return Card(
        heading, note, partial(charts.heat_map, rows, down, across, titles), tables, flags, names, wide=True
    )


def _period_heading(result: ResultRows, period: Period) -> str:
    if len(result.answer.periods) == 1:
        return ""
    return (
        f"{result.period_name(period)}: {stored(period.estimates.reports + period.waiting, period.waiting)}"
    )


def _group_heading(result: ResultRows, group: Distribution) -> str:
    thin = _THIN_MARK * findings.is_thin(group)
    return f"{labels(result.study, group.attributes)} among {among(group)}{thin}"


def _precision(distributions: Sequence[Distribution]) -> str:
    return f"Margin up to {plus_minus(max(map(findings.margin, distributions)))}"


def _largest(shown: int, categories: int) -> str:
    return f" · The {shown} largest of {categories:,} categories"
