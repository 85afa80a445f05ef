"""A result: an answer, as rows, data frames, charts and a report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

from veilband.results import findings
from veilband.results.findings import JOIN, Finding
from veilband.stats.estimates import Answer, Distribution, Period
from veilband.study import Study
from veilband.text import as_csv

Row = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each category's share of the population, with its interval."""

    answer: Answer
    _: KW_ONLY
    truth: Sequence[Sequence[float]] = ()
    """Where known, the true shares of each attribute of the study and then of each cross-tab."""
    caption: str = ""
    """A line on where the data came from, such as "Simulated cohort"."""
    queried: bool = False
    """Whether this came from a collector, so that rows carry their period and its report count."""
    crosstabs_named: bool = False
    """Whether cross-tabs were asked for by name, so that the terminal and CSV show them."""

    @cached_property
    def study(self) -> Study:
        return Study.from_document(self.answer.study)

    @property
    def reports(self) -> int:
        return sum(period.estimates.reports for period in self.answer.periods)

    def with_truth(self, truth: Sequence[Sequence[float]], caption: str = "") -> Result:
        """The same result, with the true shares beside the estimates."""
        return replace(self, truth=truth, caption=caption)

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
        """How many reports were made at each privacy level, the most private first."""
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
        threshold = findings.link_threshold(self.answer)
        return [
            {
                "attribute": findings.title(attribute),
                "p_value": attribute.independence_p,
                "linked": findings.is_linked(attribute, threshold),
            }
            | self._period_keys(period)
            for period in self.answer.periods
            for attribute in period.estimates.attributes
        ]

    def findings(self) -> list[Finding]:
        """In words, where the data is too thin to read and where the choice of level seems linked to it."""
        return findings.find(self.answer, self.crosstabs_named)

    def rows_of(self, period: Period, distribution: Distribution) -> Iterator[Row]:
        """The rows of one distribution of the answer."""
        name, period_keys = findings.title(distribution), self._period_keys(period)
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

    def to_document(self) -> dict[str, object]:
        """Everything, as JSON values."""
        return {
            "study": self.study.name,
            "reports": self.reports,
            "estimates": self.rows(),
            "crosstabs": self.crosstab_rows(),
            "within": self.within_rows(),
            "levels": self.level_rows(),
            "independence": self.independence_rows(),
            "confidence": self.answer.confidence,
            "assume_independent": self.answer.assume_independent,
            "findings": [finding._asdict() for finding in self.findings()],
        } | ({"caption": self.caption} if self.caption else {})

    def to_csv(self) -> str:
        """The rows, then any cross-tabs that were named. No cell can run as a spreadsheet formula."""
        return as_csv(self.rows() + (self.crosstab_rows() if self.crosstabs_named else []), self._columns)

    @property
    def _columns(self) -> list[str]:
        truth = ["truth"] if len(self.truth) else []
        period = ["period", "reports"] if self.queried else []
        return ["attribute", "category", "estimate", "low", "high", "unbiased", *truth, *period]

    def _period_keys(self, period: Period) -> Row:
        return {"period": period.label, "reports": period.estimates.reports} if self.queried else {}

    @cached_property
    def _truth_by_attributes(self) -> dict[tuple[str, ...], Sequence[float]]:
        return {
            tuple(self.study.attributes[position].name for position in target): shares
            for target, shares in zip(self.study.targets, self.truth, strict=False)
        }

    def __repr__(self) -> str:
        return f"<result of {self.reports:,} reports for the study {self.study.name!r}>"


def among(group: Distribution) -> str:
    """A group in words, as they follow "among"."""
    conditions = [f"{attribute} = {category}" for attribute, category in group.given]
    return ", ".join(conditions + ["those with a value"] * group.with_value)
