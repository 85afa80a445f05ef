"""Shares and means by name, from the tallies that an answer carries."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

from veilband.errors import DataError
from veilband.privacy.plan import Plan
from veilband.stats.answers import unpacked
from veilband.stats.estimates import POOLED, Answer, Period
from veilband.stats.figures import Figure
from veilband.stats.measurements import Sample, measure
from veilband.stats.outcomes import Outcome, mean_outcome, share_outcome, split_among
from veilband.stats.tails import normal_reach
from veilband.study import Study
from veilband.study.attribute import match_key
from veilband.text import listed, quoted

Among = Mapping[str, object] | None

_plan = lru_cache(maxsize=16)(Plan)


@dataclass(frozen=True, eq=False, repr=False)
class Figures:
    """The figures of one answer. Only figures from one of these can be combined."""

    answer: Answer
    _samples: dict[int, Sample] = field(default_factory=dict, init=False)
    _figures: dict[Hashable, Figure] = field(default_factory=dict, init=False)

    @cached_property
    def study(self) -> Study:
        return Study.from_document(self.answer.study)

    def share(
        self,
        attribute: str,
        *,
        at_least: float | None = None,
        below: float | None = None,
        categories: object = None,
        among: Among = None,
        period: object = None,
    ) -> Figure:
        """The share at or past an edge, below it, or in some categories, among those with a value.

        `among` names public groups, or categories of an attribute that shares a cross-tab with this one.
        `period` picks one of several. Figures can be added, subtracted, divided and scaled.
        """
        share = partial(share_outcome, at_least=at_least, below=below, categories=categories)
        return self._figure(share, attribute, among, period)

    def mean(self, attribute: str, *, among: Among = None, period: object = None) -> Figure:
        """The mean of an attribute's values, each clipped to its `mean_range`. The rest is as for `share`."""
        return self._figure(mean_outcome, attribute, among, period)

    def reports_among(self, among: Among = None, period: object = None) -> int:
        """How many reports of some public groups are in the estimates."""
        sample = self._sample(period)
        return sample.tally.among(self._strata(sample, self.study.strata_among(among or {}))).reports

    def _check_queried(self, among: Mapping[str, object]) -> None:
        """A category that the query left out would otherwise pass for one without reports."""
        asked = {match_key(name): categories for name, categories in among.items()}
        for name, kept in self.answer.among.items():
            wanted = self.study.strata_among({name: asked.get(match_key(name), kept)})
            if not set(wanted).issubset(self.study.strata_among({name: kept})):
                raise DataError(f"This result holds only {listed(kept)} of {quoted(name)}. Query for more.")

    def _strata(self, sample: Sample, strata: Collection[int]) -> Collection[int]:
        if POOLED not in sample.tally.strata:
            return strata
        if not set(strata).issuperset(self.study.strata_among(self.answer.among)):
            raise DataError(
                "This answer was too large to keep its groups apart. "
                "Ask for fewer attributes or periods, or among fewer groups."
            )
        return [POOLED]

    def _period_number(self, period: object) -> int:
        """A period is named by its label, by a day that it alone holds, or a wave by its number."""
        periods, rounds = self.answer.periods, self.study.rounds
        if period is None and len(periods) == 1:
            return 0
        wanted = match_key(period.label if isinstance(period, Period) else str(period))
        names = (wanted, f"{rounds.every} {wanted}" if rounds else wanted)
        found = [at for at, each in enumerate(periods) if each.label in names] or [
            at
            for at, each in enumerate(periods)
            if each.label != "all" and each.first_day and each.first_day <= wanted <= (each.last_day or "")
        ]
        if len(found) == 1:
            return found[0]
        labels = listed([each.label for each in periods])
        if period is None:
            raise DataError(f"The result has several periods. Pick one with period=: {labels}.")
        advice = (
            'Query with by="round" to keep periods apart.' if labels == "'all'" else f"Choose from {labels}."
        )
        raise DataError(f"The result has no period {quoted(period)}. {advice}")

    def _sample(self, wanted: object) -> Sample:
        answer, number = self.answer, self._period_number(wanted)
        if number in self._samples:
            return self._samples[number]
        period = answer.periods[number]
        if period.tally is None:
            raise DataError(
                "This answer was too large to carry the counts that figures need. "
                "Ask again for fewer attributes, groups or periods."
            )
        self._samples[number] = Sample(
            tally=unpacked(_plan(self.study, answer.questions), period.tally),
            rounds_pooled=len(period.rounds),
            implausible=period.estimates.implausible_levels,
            reach=normal_reach(answer.confidence),
            assume_independent=answer.assume_independent,
        )
        return self._samples[number]

    def _figure(
        self, outcome_of: Callable[..., Outcome], attribute: str, among: Among, period: object
    ) -> Figure:
        """The same question gives the same figure, so that it cancels exactly."""
        strata, given = split_among(self.study, among)
        self._check_queried(among or {})
        outcome = outcome_of(self.study, self.study.position(attribute), given=given)
        if (key := (sample := self._sample(period), outcome, tuple(strata))) not in self._figures:
            figure, _ = measure(sample, outcome, self._strata(sample, strata))
            self._figures[key] = figure.beside(next(iter(self._figures.values()), figure))
        return self._figures[key]
