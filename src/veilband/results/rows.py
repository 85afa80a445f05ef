"""An answer as rows of plain values, from which every outlet is made."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from veilband.protocol.queries import Query
from veilband.results import findings
from veilband.results.findings import Finding
from veilband.results.wording import JOIN, among, counted, dates, intervals, title
from veilband.stats.estimates import Answer, Distribution, Period
from veilband.study import Study

Row = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class ResultRows:
    """A result without its outlets."""

    answer: Answer
    _: KW_ONLY
    truth: Sequence[Sequence[float]] = ()
    """Where known, the true shares of each attribute of the study and then of each cross-tab."""
    caption: str = ""
    """A line on where the data came from, such as "Simulated cohort"."""
    query: Query | None = None
    """What a collector was asked, if this came from one. Rows then carry their period and its reports."""

    @cached_property
    def study(self) -> Study:
        return Study.from_document(self.answer.study)

    @property
    def reports(self) -> int:
        return sum(period.estimates.reports for period in self.answer.periods)

    @property
    def crosstabs_named(self) -> bool:
        """Whether cross-tabs were asked for by name, so that the terminal and CSV show them."""
        return bool(self.query and self.query.crosstabs)

    @property
    def reported(self) -> list[Period]:
        """The periods that have reports."""
        return [period for period in self.answer.periods if period.estimates.reports]

    @cached_property
    def link_threshold(self) -> float:
        """The p-value below which this result names a link."""
        return findings.link_threshold(list(map(self.shown, self.reported)))

    @cached_property
    def summary(self) -> str:
        """One line on what the result rests on."""
        periods = self.answer.periods
        parts = (
            self.caption,
            counted(self.reports, "report"),
            dates(periods[0], periods[-1]) if periods else "",
            f"{intervals(self.answer.confidence)}s",
            "assuming independence" * self.answer.assume_independent,
        )
        return " · ".join(filter(None, parts))

    def rows(self) -> list[Row]:
        """For each category of each attribute: attribute, category, estimate, low, high, unbiased."""
        return [
            row
            for period in self.answer.periods
            for attribute in period.estimates.attributes
            for row in self.rows_of(period, attribute)
        ]

    def crosstab_rows(self) -> list[Row]:
        """A row for each cell of each cross-tab, with its parts under `attributes` and `categories`."""
        return [
            row | {"attributes": list(crosstab.attributes), "categories": list(share.categories)}
            for period in self.answer.periods
            for crosstab in period.estimates.crosstabs
            for row, share in zip(self.rows_of(period, crosstab), crosstab.shares, strict=True)
        ]

    def within_rows(self) -> list[Row]:
        """Shares within groups. `among` names the group, and `given` and `with_value` define it."""
        return [
            {"among": among(group)} | row | {"given": dict(group.given), "with_value": group.with_value}
            for period in self.answer.periods
            for group in period.estimates.within
            for row in self.rows_of(period, group)
        ]

    def level_rows(self) -> list[Row]:
        """How many reports were made at each privacy level in all periods, the most private first."""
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
            | self._period_keys(period)
            for period in self.answer.periods
            for attribute in self.shown(period)
        ]

    def findings(self) -> list[Finding]:
        """In words, where the data is too thin to read and where the choice of level seems linked to it."""
        return findings.find(list(map(self.shown, self.reported)), self.answer.assume_independent)

    def rows_of(self, period: Period, distribution: Distribution) -> Iterator[Row]:
        """The rows of one distribution of the answer."""
        name, period_keys = title(distribution), self._period_keys(period)
        whole = not distribution.given and not distribution.with_value
        truth = self._truth_by_attributes.get(distribution.attributes) if whole else None
        for position, share in enumerate(distribution.shares):
            row = {
                "attribute": name,
                "category": JOIN.join(share.categories),
                "estimate": share.estimate,
                "low": share.low,
                "high": share.high,
                "unbiased": share.unbiased,
            }
            if truth is not None:
                row["truth"] = float(truth[position])
            yield row | period_keys

    def shown(self, period: Period) -> tuple[Distribution, ...]:
        """What plain tables show of a period: the attributes, then any cross-tabs that were named."""
        return period.estimates.attributes + (period.estimates.crosstabs if self.crosstabs_named else ())

    def shown_rows(self) -> list[Row]:
        periods = self.answer.periods
        return [
            row for period in periods for each in self.shown(period) for row in self.rows_of(period, each)
        ]

    def _period_keys(self, period: Period) -> Row:
        return {"period": period.label, "reports": period.estimates.reports} if self.query else {}

    @cached_property
    def _truth_by_attributes(self) -> dict[tuple[str, ...], Sequence[float]]:
        return {
            tuple(self.study.attributes[position].name for position in target): shares
            for target, shares in zip(self.study.targets, self.truth, strict=False)
        }
