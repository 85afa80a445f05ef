"""How wide the intervals will be, and how many participants a margin needs.

Shares are taken to be even, which gives the widest intervals on average. So are a mean's values over its
range, and the sizes of groups. Everyone is taken to report.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from veilband.errors import VeilbandError
from veilband.privacy.plan import Plan
from veilband.stats.outcomes import mean_outcome
from veilband.stats.tails import normal_reach
from veilband.stats.variance import Floats, coverage_of
from veilband.stats.weights import capped
from veilband.study import Study, limits
from veilband.study.study import AttributeSet

_WHOLE_RANGE = 0.5


@dataclass(frozen=True, eq=False)
class PlannedFigure:
    """One kind of figure that a result will hold."""

    attributes: tuple[str, ...]
    variances: Floats
    """Of each level's estimate from one participant: a row for all rounds pooled, then for one round."""
    distortion: float
    share: float
    within: tuple[str, ...] = ()
    """The public group, or the attributes of a cross-tab, in one of whose categories the figure is taken."""
    hidden_parts: int = 1
    """How many parts a cross-tab splits the people into. Those left unweighted could all be in one."""
    range_width: float | None = None
    """Of a mean. A share has none."""


class Sizing:
    """A margin is half an interval's width: 0.03 is 3 points of a share, or 3% of a mean's range."""

    def __init__(
        self,
        plan: Plan,
        mix: Sequence[float] | None = None,
        confidence: float = 0.95,
        assume_independent: bool = False,
    ) -> None:
        self._reach, self._assume_independent = normal_reach(confidence), assume_independent
        self.people = level_mix(plan.study, mix)
        self._chosen = self.people > 0
        self.targets = [_shares(plan, target) for target in plan.study.targets]
        self.means = [_mean(plan, position) for position in plan.study.means]
        self.figures = [*self.targets, *self.means, *_within(plan, self.targets + self.means)]

    def margin(self, figure: PlannedFigure, participants: int, per_round: bool = False) -> float:
        """With all rounds pooled, or in one round."""
        check_participants(participants)
        people = self.people[self._chosen]
        variances = figure.variances[int(per_round), self._chosen] / (people * participants)
        if self._assume_independent:
            weights = (1 / variances / (1 / variances).sum())[None]
        else:
            weights = capped(people, variances)
        covered = weights.sum(axis=1)
        noise = self._reach * np.sqrt(weights**2 @ variances + covered**2 * figure.distortion)
        unweighted = (1 - covered) * figure.hidden_parts
        ends = [
            ((noise + unweighted * far) / (covered + unweighted)).min()
            for far in (figure.share, 1 - figure.share)
        ]
        return min(_WHOLE_RANGE, float(sum(ends)) / 2)

    def needed(self, figure: PlannedFigure, margin: float, per_round: bool = False) -> int | None:
        """The fewest participants that give this margin, or None if no number does."""
        if not 0 < margin < _WHOLE_RANGE:
            raise VeilbandError("Give a margin above 0 and below 0.5, such as 0.03 for ±3 points.")
        return fewest(lambda participants: self.margin(figure, participants, per_round) <= margin)


def check_participants(participants: int) -> None:
    if not 1 <= participants <= limits.EXPECTED_USERS:
        raise VeilbandError(f"Give a number of participants from 1 to {limits.EXPECTED_USERS:,}.")


def fewest(enough: Callable[[int], bool]) -> int | None:
    """The least number of participants that is enough, if any is."""
    sizes = range(1, limits.EXPECTED_USERS + 1)
    return sizes[at] if (at := bisect_left(sizes, True, key=enough)) < len(sizes) else None


def level_mix(study: Study, mix: Sequence[float] | None) -> Floats:
    """The share of people at each level, from a number for each on any scale. None is an even mix."""
    amounts = np.ones(len(study.levels)) if mix is None else np.array(mix, np.float64)
    if amounts.shape != (len(study.levels),) or not (amounts.min() >= 0 and 0 < sum(amounts.tolist()) < inf):
        raise VeilbandError(
            f"A mix of levels needs a number for each of the study's {len(study.levels)} levels: "
            "none negative, and not all 0."
        )
    shares: Floats = amounts / amounts.sum()
    return shares


def _within(plan: Plan, whole: Sequence[PlannedFigure]) -> Iterator[PlannedFigure]:
    for group in plan.study.groups:
        for figure in (each for each in whole if len(each.attributes) == 1):
            yield replace(figure, variances=figure.variances * group.size, within=(group.name,))
    for crosstab in plan.study.crosstabs:
        for position in crosstab if len(crosstab) == 2 else crosstab[:1]:
            yield _shares(plan, crosstab, position)


def _shares(plan: Plan, target: AttributeSet, subject: int | None = None) -> PlannedFigure:
    """A target's shares, or those of one of its attributes within each category of the rest."""
    study, coverage = plan.study, coverage_of(plan)(target)
    shown = target if subject is None else (subject,)
    even, parts = 1 / study.cells(shown), study.cells(target) // study.cells(shown)
    sampling = parts * even * (1 - even)
    return PlannedFigure(
        attributes=tuple(study.attributes[at].name for at in shown),
        variances=_over_rounds(
            study, sampling / (coverage.by_level @ (coverage.chances * coverage.precision)), sampling
        ),
        distortion=sampling * coverage.distortion,
        share=even,
        within=tuple(study.attributes[at].name for at in target if at not in shown),
        hidden_parts=parts,
    )


def _mean(plan: Plan, position: int) -> PlannedFigure:
    study = plan.study
    outcome = mean_outcome(study, position)
    coverage, each_answer = coverage_of(plan)(outcome.target), []
    for number in coverage.numbers:
        (a, b), (values, members) = plan.randomiser(number).terms, outcome.scores(plan, number)
        scores, steps = values - members / 2, np.diff(np.unique(values))
        # Rounding adds a sixth of a step's square to the variance of the values within that step.
        each_answer.append(a * len(scores) * scores.var() + b * (1 / 12 + (steps**3).sum() / 6))
    weights = coverage.by_level * coverage.chances * coverage.precision
    one_report = (weights * coverage.precision) @ each_answer / weights.sum(axis=1) ** 2
    variances = _over_rounds(study, one_report, 1 / 12)
    names, (low, high) = (study.attributes[position].name,), outcome.range
    return PlannedFigure(names, variances, coverage.distortion / 4, 0.5, range_width=high - low)


def _over_rounds(study: Study, one_report: Floats, sampling: float) -> Floats:
    """A wearer's repeats average out the noise, but not who was sampled."""
    pooled = one_report + (study.repeats - 1) * sampling
    return np.array([pooled, one_report * study.round_count]) / study.repeats
