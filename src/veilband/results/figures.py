"""Shares and means by name, from the tallies that an answer carries."""

from collections.abc import Collection, Mapping
from functools import cache, lru_cache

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


class Figures:
    """The figures of one answer. Only figures from one of these can be combined."""

    def __init__(self, answer: Answer, study: Study) -> None:
        self._answer = answer
        self._study = study
        self._first: Figure | None = None
        self._sample = cache(self._read_sample)
        # The same question gives the same figure, so that it cancels exactly.
        self._figure = cache(self._measure)

    def __reduce__(self) -> tuple[object, ...]:
        """A result that is pickled or copied starts with empty caches."""
        return Figures, (self._answer, self._study)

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
        strata, given = split_among(self._study, among)
        position = self._study.position(attribute)
        outcome = share_outcome(
            self._study, position, at_least=at_least, below=below, categories=categories, given=given
        )
        return self._figure(self._period_number(period), outcome, tuple(strata))

    def mean(self, attribute: str, *, among: Among = None, period: object = None) -> Figure:
        strata, given = split_among(self._study, among)
        outcome = mean_outcome(self._study, self._study.position(attribute), given)
        return self._figure(self._period_number(period), outcome, tuple(strata))

    def reports(self, *, among: Among = None, period: object = None) -> int:
        """How many reports of some public groups are in the estimates."""
        sample = self._sample(self._period_number(period))
        return sample.tally.among(self._strata(sample, self._study.strata_among(among or {}))).reports

    def _strata(self, sample: Sample, strata: Collection[int]) -> Collection[int]:
        if POOLED not in sample.tally.strata:
            return strata
        if not set(strata).issuperset(self._study.strata_among(self._answer.categories_by_group)):
            raise DataError(
                "This answer was too large to keep its groups apart. Ask for fewer attributes or periods."
            )
        return [POOLED]

    def _period_number(self, period: object) -> int:
        """A period is named by its label, by a day that it alone holds, or a wave by its number."""
        periods, rounds = self._answer.periods, self._study.rounds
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

    def _read_sample(self, number: int) -> Sample:
        answer, period = self._answer, self._answer.periods[number]
        if period.tally is None:
            raise DataError(
                "This answer was too large to carry the counts that figures need. "
                "Ask again for fewer attributes, groups or periods."
            )
        return Sample(
            tally=unpacked(_plan(self._study, answer.questions), period.tally),
            rounds_pooled=len(period.rounds),
            implausible=period.estimates.implausible_levels,
            reach=normal_reach(answer.confidence),
            assume_independent=answer.assume_independent,
        )

    def _measure(self, number: int, outcome: Outcome, strata: tuple[int, ...]) -> Figure:
        sample = self._sample(number)
        figure, _ = measure(sample, outcome, self._strata(sample, strata))
        self._first = self._first or figure
        return figure.beside(self._first)
