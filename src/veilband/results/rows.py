"""An answer as rows of plain values, from which every outlet is made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, Self

import msgspec

from veilband.protocol.queries import Query
from veilband.results import findings
from veilband.results.figures import Figures
from veilband.results.findings import Finding
from veilband.results.wording import JOIN, among, intervals, stored, title
from veilband.stats.estimates import Distribution, Mean, Period, Share
from veilband.text import span

Row = dict[str, Any]

_WAITING = (
    "Stored reports that are waiting, and not yet in the estimates: {:,} of {:,}. Reports enter in batches, "
    "or when their round closes, so that no answer gives a single report away."
)
_POOLED = (
    "This result pools rounds, and weighs them by their reports: a fuller round counts for more. "
    "Ask by round to keep them apart."
)
_OFF_CENTRE = (
    "An estimate can sit off the centre of its interval. It leans on the less noisy reports, while the "
    "interval allows for all that the noisier ones may hide."
)


@dataclass(frozen=True, eq=False, repr=False)
class ResultRows(Figures):
    """A result without its outlets. What no report describes has no row."""

    _: KW_ONLY
    query: Query | None = None
    """What a collector was asked, if this came from one. Rows then carry their period and its reports."""
    truth: Sequence[Sequence[float]] = ()
    """Where known, the true shares of each of the study's targets."""
    true_means: Mapping[str, float] = field(default_factory=dict)
    caption: str = ""
    """A few words on where the data came from, such as "Simulated cohort"."""
    origin: str = ""
    """Sentences for the method paragraph, if the reports did not come from a real study."""

    @property
    def reports(self) -> int:
        """All that are stored, those that are waiting among them."""
        return sum(period.estimates.reports for period in self.answer.periods) + self.waiting

    @property
    def waiting(self) -> int:
        """The reports that are stored, but not yet in the estimates."""
        return sum(period.waiting for period in self.answer.periods)

    @property
    def reported(self) -> list[Period]:
        """The periods that have estimates."""
        return [period for period in self.answer.periods if period.estimates.reports]

    @property
    def rounds(self) -> list[int]:
        """The numbers of the rounds that have reports in the estimates."""
        return [number for period in self.answer.periods for number in period.rounds]

    @property
    def crosstabs_named(self) -> bool:
        """Whether cross-tabs were asked for by name, so that the terminal and CSV show them."""
        return bool(self.query and self.query.crosstabs)

    @cached_property
    def implausible_budgets(self) -> list[str]:
        levels = {level for period in self.reported for level in period.estimates.implausible_levels}
        return [f"{float(self.study.budget(level)):.3g}" for level in sorted(levels)]

    @cached_property
    def group(self) -> str:
        """The public group that was asked about, in words. It is empty for everyone."""
        among = self.answer.among
        return ", ".join(f"{name} = {' or '.join(categories)}" for name, categories in among.items())

    @cached_property
    def link_threshold(self) -> float:
        """The p-value below which this result names a link."""
        return findings.link_threshold(list(map(self.shown, self.reported)))

    @cached_property
    def summary(self) -> str:
        """One line on what the result rests on."""
        parts = (
            self.caption,
            self.group and f"among {self.group}",
            stored(self.reports, self.waiting),
            self._span(self.rounds),
            f"{intervals(self.answer.confidence)}s",
            "assuming independence" * self.answer.assume_independent,
        )
        return " · ".join(filter(None, parts))

    def days(self, rounds: Sequence[int]) -> tuple[str | None, str | None]:
        """The first and last day of some rounds."""
        if not (rounds and (calendar := self.study.rounds)):
            return None, None
        return calendar.first_day(rounds[0]).isoformat(), calendar.last_day(rounds[-1]).isoformat()

    def period_name(self, period: Period) -> str:
        """A period for people: a wave, a month, or its days."""
        calendar = self.study.rounds
        if period.first_day is None or period.label == "all":
            return self._span(period.rounds)
        if calendar and calendar.waves:
            return period.label
        if (calendar and calendar.every == "month") or (self.query and self.query.by == "month"):
            return f"{date.fromisoformat(period.first_day):%B %Y}"
        return span(period.first_day, period.last_day)

    def categories_of(self, name: str) -> Sequence[str]:
        """A public group's categories, as far as they were asked about, or an attribute's with a value."""
        for group in self.study.groups:
            if group.name == name:
                return self.answer.among.get(name, group.categories)
        return self.study.attribute(name).with_value

    def only(self, period: Period) -> Self:
        """The same result, for one of its periods."""
        return replace(self, answer=msgspec.structs.replace(self.answer, periods=(period,)))

    def rows(self) -> list[Row]:
        """For each category of each attribute: attribute, category, estimate, low, high, unbiased."""
        return [
            row
            for period in self.reported
            for attribute in period.estimates.attributes
            for row in self.rows_of(period, attribute)
        ]

    def mean_rows(self) -> list[Row]:
        """For each attribute that has a mean: attribute, estimate, low, high and unit."""
        return [self.mean_row(period, mean) for period in self.reported for mean in period.estimates.means]

    def crosstab_rows(self) -> list[Row]:
        """A row for each cell of each cross-tab, with its parts under `attributes` and `categories`."""
        return [
            row | {"attributes": list(crosstab.attributes), "categories": list(share.categories)}
            for period in self.reported
            for crosstab in period.estimates.crosstabs
            for row, share in zip(self.rows_of(period, crosstab), crosstab.shares, strict=True)
        ]

    def within_rows(self) -> list[Row]:
        """Shares within groups. `among` names the group, and `given` and `with_value` define it."""
        return [
            row | {"given": dict(group.given), "with_value": group.with_value}
            for period in self.reported
            for group in period.estimates.within
            for row in self.rows_of(period, group)
        ]

    def level_rows(self) -> list[Row]:
        """How many reports in the estimates were made at each privacy level, the most private first."""
        by_period = [period.estimates.reports_by_level for period in self.answer.periods]
        counts = [sum(each[level] for each in by_period) for level in range(len(self.study.levels))]
        return [
            {
                "weight": float(weight),
                "epsilon": float(self.study.budget(level)),
                "reports": count,
                "share": count / max(sum(counts), 1),
            }
            for level, (weight, count) in enumerate(zip(self.study.levels, counts, strict=True))
        ]

    def independence_rows(self) -> list[Row]:
        """For each attribute, the test of "the choice of level does not depend on its values"."""
        return [
            {
                "attribute": title(attribute),
                "p_value": attribute.independence_p,
                "linked": findings.is_linked(attribute, self.link_threshold),
            }
            | self.period_keys(period)
            for period in self.reported
            for attribute in self.shown(period)
        ]

    def findings(self) -> list[Finding]:
        """The warnings in words: no reports, implausible ones, thin data, and links to the level."""
        if not self.reported:
            return [findings.empty(self.waiting)]
        shown, parts = list(map(self.shown, self.reported)), [each.estimates for each in self.reported]
        described = {title(each) for period in shown for each in period}
        described |= {mean.attribute for part in parts for mean in part.means}
        asked = [*self.attributes, *map(title, parts[0].crosstabs if self.crosstabs_named else ())]
        # A thin attribute is thin in its mean and among those with a value too, which need not be said twice.
        thin = {title(each) for period in shown for each in period if findings.is_thin(each)}
        groups = (each for part in parts for each in part.within if each.given or title(each) not in thin)
        return [
            *findings.implausible(self.implausible_budgets, asked),
            *findings.undescribed([name for name in asked if name not in described]),
            *findings.thin(shown),
            *findings.thin_means(mean for part in parts for mean in part.means if mean.attribute not in thin),
            *findings.thin_within(group for group in groups if group.shares),
            *findings.linked(shown, self.answer.assume_independent, plausible=not self.implausible_budgets),
        ]

    def notes(self, of_shares: bool = True) -> list[str]:
        """What helps to read the numbers, though it is no cause for doubt."""
        periods = self.reported if of_shares else []
        shares = [share for period in periods for each in self.shown(period) for share in each.shares]
        held = [row["low"] <= row["truth"] <= row["high"] for row in self.rows() if "truth" in row]
        notes = {
            _WAITING.format(self.waiting, self.reports): self.waiting,
            f"Rounds are taken whole, so these dates cover {span(*self._days_asked)}.": self._days_asked[0],
            _POOLED: any(len(period.rounds) > 1 for period in self.reported),
            _OFF_CENTRE: any(map(_is_off_centre, shares)),
            f"The intervals hold the truth in {sum(held):,} of {len(held):,} categories.": held,
        }
        return [note for note, applies in notes.items() if applies]

    @cached_property
    def attributes(self) -> list[str]:
        """The attributes that were asked for, whether or not a report describes them."""
        if self.query and (self.query.attributes is not None or self.query.crosstabs):
            asked = set(map(self.study.position, self.query.attributes or ()))
            return [self.study.attributes[position].name for position in sorted(asked)]
        return [attribute.name for attribute in self.study.attributes]

    def shown(self, period: Period) -> list[Distribution]:
        """What plain tables show of a period: the attributes, then any cross-tabs that were named."""
        crosstabs = period.estimates.crosstabs if self.crosstabs_named else ()
        return [each for each in (*period.estimates.attributes, *crosstabs) if each.shares]

    def rows_of(self, period: Period, distribution: Distribution) -> Iterator[Row]:
        """The rows of one distribution of the answer."""
        group, period_keys = among(distribution), self.period_keys(period)
        names = ({"among": group} if group else {}) | {"attribute": title(distribution)}
        truth = self._truth_by_attributes.get(distribution.attributes) if self.truth and not group else None
        for position, share in enumerate(distribution.shares):
            row: Row = {
                **names,
                "category": JOIN.join(share.categories),
                "estimate": share.estimate,
                "low": share.low,
                "high": share.high,
                "unbiased": share.unbiased,
            }
            if truth is not None:
                row["truth"] = float(truth[position])
            yield row | period_keys

    def mean_row(self, period: Period, mean: Mean) -> Row:
        unit = self.study.attribute(mean.attribute).unit
        row = {"attribute": mean.attribute, "estimate": mean.estimate, "low": mean.low, "high": mean.high}
        if mean.attribute in self.true_means:
            row["truth"] = self.true_means[mean.attribute]
        return row | {"unit": unit} | self.period_keys(period)

    def period_keys(self, period: Period) -> Row:
        """What a row of a collector's answer says of its period and its group."""
        if not self.query:
            return {}
        keys: Row = {"period": period.label, "reports": period.estimates.reports + period.waiting}
        keys["waiting"] = period.waiting
        if self.study.rounds:
            first, last = self.days(period.rounds)
            keys |= {"first_day": first or period.first_day, "last_day": last or period.last_day}
        return keys | ({"group": self.group} if self.group else {})

    def _span(self, rounds: Sequence[int]) -> str:
        if rounds and (calendar := self.study.rounds) and calendar.waves:
            return span(calendar.label(rounds[0]), calendar.label(rounds[-1]))
        return span(*self.days(rounds))

    @property
    def _days_asked(self) -> tuple[str | None, str | None]:
        """The days of the rounds that were taken, if they reach past the dates that were given."""
        first, last = self.answer.periods[0].first_day, self.answer.periods[-1].last_day
        start, end = (self.query.start, self.query.end) if self.query else (None, None)
        wider = (start and first and first < start.isoformat()) or (end and last and last > end.isoformat())
        return (first, last) if wider else (None, None)

    @cached_property
    def _truth_by_attributes(self) -> dict[tuple[str, ...], Sequence[float]]:
        return {
            tuple(self.study.attributes[position].name for position in target): shares
            for target, shares in zip(self.study.targets, self.truth, strict=False)
        }


def _is_off_centre(share: Share) -> bool:
    """Whether the estimate lies in an outer quarter of an interval that neither 0 nor 1 cuts short."""
    nearest = min(share.estimate - share.low, share.high - share.estimate)
    return share.low > 0 and share.high < 1 and nearest < (share.high - share.low) / 4
