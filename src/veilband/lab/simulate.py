"""A dry run: randomise a table many times with seeded noise, and hold the estimates against the truth."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from veilband.errors import DataError
from veilband.lab.population import Part, Population
from veilband.lab.scores import Score, Scorecard
from veilband.privacy.entropy import Noise
from veilband.privacy.plan import Plan
from veilband.privacy.randomize import randomize_codes
from veilband.privacy.reports import Reports
from veilband.progress import Advance, Progress, counting, unwatched
from veilband.results.result import Result
from veilband.sources.tables.codes import iter_codes, split_strata
from veilband.stats.answers import answer_of, period_of
from veilband.stats.estimator import Asked, estimate_tally
from veilband.stats.planner import plan_for
from veilband.stats.sizing import Sizing, level_mix
from veilband.stats.tails import normal_reach
from veilband.stats.tally import Counts, Tally
from veilband.study import Study
from veilband.text import quoted

MOST_CATEGORIES = 12
"""A public group with more gets no scores within its categories."""

_DRAWS = 1 << 16
_IN_MEMORY = 2**22


@dataclass(frozen=True, kw_only=True)
class Setting:
    trials: int = 20
    seed: int = 0
    participants: int | None = None
    """How many rows each trial draws, with replacement. None takes every row once."""
    mix: Sequence[float] | None = None
    hidden: tuple[int, int] | None = None
    """An attribute and a category. Half of the people in it move to the strictest level."""
    confidence: float = 0.95
    assume_independent: bool = False

    @property
    def assumed(self) -> dict[str, Any]:
        return {"confidence": self.confidence, "assume_independent": self.assume_independent}


@contextmanager
def simulation(
    study: Study, table: object, setting: Setting, progress: Progress = unwatched
) -> Iterator["Simulation"]:
    """Read a table of any size, one row a participant. Its codes are kept for as long as the block lasts."""
    normal_reach(setting.confidence)
    mix = level_mix(study, setting.mix)
    groups = [(at, group) for at, group in enumerate(study.groups) if group.size <= MOST_CATEGORIES]
    parts = [None, *((at, category) for at, group in groups for category in range(group.size))]
    with SpooledTemporaryFile(_IN_MEMORY) as file:
        population = Population(study, iter_codes(study, table, progress), parts, file)
        if not population.truth[None].rows:
            raise DataError("The table has no rows. Give one with a row for each participant.")
        yield Simulation(study, population, setting, mix.tolist())


class Simulation:
    """Trials of variants of one study, which may differ in budget and mechanism, and see the same people.

    A participant sends as many reports as the study lets one send, all from the same row and level.
    """

    def __init__(self, study: Study, population: Population, setting: Setting, mix: Sequence[float]) -> None:
        self._population, self._setting = population, setting
        self._level_of_draw = np.cumsum(mix).searchsorted((np.arange(_DRAWS) + 0.5) / _DRAWS).astype(np.uint8)
        self._repeats = study.repeats
        rows = population.truth[None].rows
        self.participants = setting.participants or rows
        self.reports = self.participants * self._repeats
        sizes = {
            part: round(self.participants * truth.rows / rows) for part, truth in population.truth.items()
        }
        self._sizes = {part: size for part, size in sizes.items() if size}

    def scores(self, studies: Sequence[Study], progress: Progress = unwatched) -> list[list[Score]]:
        """For each variant: the scores of everyone, and then those within each category of each group."""
        reports = self._setting.trials * self._repeats * sum(self._sizes.values())
        advance = counting(progress, len(studies) * reports)
        return [
            [score for part in self._sizes for score in self._part_scores(plan, part, advance)]
            for plan in map(plan_for, studies)
        ]

    def first_trial(self, study: Study) -> Result:
        setting, plan, truth = self._setting, plan_for(study), self._population.truth[None]
        asked = Asked(**setting.assumed)
        tally = self._trial(plan, None, 0, lambda reports: None, by_stratum=True)
        period = period_of(tally, asked, rounds=range(study.round_count) if study.rounds else ())
        known = Result(answer_of(plan, asked, [period]), truth=truth.shares, true_means=truth.means)
        return replace(known, caption="Simulated noise", origin=self._origin(study))

    def _part_scores(self, plan: Plan, part: Part, advance: Advance) -> Iterator[Score]:
        study, setting = plan.study, self._setting
        card, among, label = Scorecard(self._population.truth[part]), {}, None
        if part:
            name, category = study.groups[part[0]].name, study.groups[part[0]].categories[part[1]]
            among, label = {name: [category]}, f"{name}={category}"
        asked = Asked(among=among, within=False, **setting.assumed)
        for trial in range(setting.trials):
            # One expression, so that no trial's tally and estimates outlive it.
            card.add(estimate_tally(self._trial(plan, part, trial, advance), asked, study.round_count))
        return card.scores(Sizing(plan, card.mix, **setting.assumed), self._sizes[part], label)

    def _trial(self, plan: Plan, part: Part, trial: int, advance: Advance, by_stratum: bool = False) -> Tally:
        """Each part has trials of its own, so that only one tally is in memory at a time."""
        setting, population = self._setting, self._population
        key = sha256(f"veilband/simulate/{setting.seed}/{part}/{trial}".encode()).digest()
        random, noise = np.random.default_rng(list(key)), Noise(key)
        totals: dict[int, dict[int, Counts]] = {}
        if setting.participants is None:
            blocks = population.everyone(part)
        else:
            blocks = population.drawn(part, self._sizes[part], random)
        for block in blocks:
            codes, strata = split_strata(plan.study, block)
            levels = self._level_of_draw.take(random.integers(_DRAWS, size=len(codes[0]), dtype=np.uint16))
            if setting.hidden:
                position, category = setting.hidden
                hiding = random.integers(2, size=len(levels), dtype=np.bool_)
                levels[hiding & (codes[position] == category)] = 0
            for _ in range(self._repeats):
                _add(totals, randomize_codes(plan, levels, codes, noise, strata if by_stratum else None))
                advance(len(levels))
        return Tally(plan, totals)

    def _origin(self, study: Study) -> str:
        """What the method paragraph must say first."""
        setting, rows = self._setting, f"a table's {self._population.truth[None].rows:,} rows"
        people = f"{self.participants:,} draws with replacement from {rows}" if setting.participants else rows
        text = (
            f"This is a simulation, not a study. The participants were {people}, their privacy levels were "
            f"assigned at random, and the noise was seeded (seed {setting.seed})."
        )
        if self._repeats > 1:
            text += f" Each reported the same values {self._repeats} times."
        if setting.hidden:
            attribute = study.attributes[setting.hidden[0]]
            text += (
                f" Levels were then linked to the values: half of those with {attribute.title} "
                f"{quoted(attribute.categories[setting.hidden[1]])} were moved to the strictest level."
            )
        return text


def _add(totals: dict[int, dict[int, Counts]], reports: Reports) -> None:
    """Count in place. At a study's limits a tally takes 100 MB, and adding two would make a third."""
    for stratum, questions in Tally.of(reports).strata.items():
        own = totals.setdefault(stratum, {})
        for number, counts in questions.items():
            if number in own:
                own[number] += counts
            else:
                own[number] = counts
