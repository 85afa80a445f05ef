"""A dry run: randomise a table many times with seeded noise, and hold the estimates against the truth."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from veilband.errors import DataError
from veilband.privacy.entropy import Noise, Numbers
from veilband.privacy.randomize import randomize_codes
from veilband.results.result import Result
from veilband.sources.tables.codes import Progress, count_codes, iter_codes
from veilband.stats.estimates import Distribution, Estimates
from veilband.stats.estimator import estimate_tally
from veilband.stats.planner import plan_for
from veilband.stats.sizing import level_mix, margins
from veilband.stats.tails import normal_reach
from veilband.stats.tally import Tally
from veilband.stats.variance import Floats
from veilband.study import Study

Columns = Sequence[Numbers]

_DRAWS = 1 << 16
_ROWS_AT_ONCE = 1 << 18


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


@dataclass(frozen=True)
class Score:
    """How one target fared over the trials. `squared_error` is a sum over categories, the rest are means."""

    attributes: tuple[str, ...]
    squared_error: float
    error: float
    """The root mean square."""
    unbiased_error: float | None
    margin: float
    planned_margin: float
    coverage: float


@dataclass(frozen=True)
class Outcome:
    scores: tuple[Score, ...]
    first_trial: Result


def simulate(
    studies: Sequence[Study], table: object, setting: Setting, progress: Progress | None = None
) -> list[Outcome]:
    """An outcome for each study. They may differ in budget and mechanism only, and see the same people.

    Each row is one wearer's one report. The table streams, so its size does not matter.
    """
    study = studies[0]
    normal_reach(setting.confidence)
    plans = [plan_for(replace(each, rounds=None)) for each in studies]
    key = sha256(f"veilband/simulate/{setting.seed}".encode()).digest()
    chance, noises = np.random.default_rng(list(key)), [Noise(key) for _ in plans]
    lottery = (
        level_mix(study, setting.mix)
        .cumsum()
        .searchsorted((np.arange(_DRAWS) + 0.5) / _DRAWS)
        .astype(np.uint8)
    )
    counts = [np.zeros(study.cells(target)) for target in study.targets]
    tallies = [[Tally(plan)] * setting.trials for plan in plans]

    blocks = _counted(study, (each for each in iter_codes(study, table, progress) if len(each[0])), counts)
    if setting.participants is None:
        samples: Iterator[tuple[int, Columns]] = (
            (trial, block) for block in blocks for trial in range(setting.trials)
        )
    else:
        rows = int(count_codes(study, table)[0].sum())
        samples = _resampled(blocks, rows, [setting.participants] * setting.trials, chance)
    for trial, columns in samples:
        levels = lottery.take(chance.integers(_DRAWS, size=len(columns[0]), dtype=np.uint16))
        if setting.hidden:
            position, category = setting.hidden
            levels[(columns[position] == category) & chance.integers(2, size=len(levels), dtype=np.bool_)] = 0
        for plan, noise, each in zip(plans, noises, tallies, strict=True):
            each[trial] += Tally.of(randomize_codes(plan, levels, columns, noise))

    if not counts[0].any():
        raise DataError("The table has no rows. Give one with a row for each participant.")
    truth = [each / each.sum() for each in counts]
    return [_outcome(each, truth, setting) for each in tallies]


def _counted(study: Study, blocks: Iterable[Columns], counts: list[Floats]) -> Iterator[Columns]:
    """The blocks unchanged, while each target's true counts are added up."""
    for block in blocks:
        for target, count in zip(study.targets, counts, strict=True):
            cells = np.ravel_multi_index([block[at] for at in target], [study.sizes[at] for at in target])
            count += np.bincount(cells, minlength=len(count))
        yield block


def _resampled(
    blocks: Iterable[Columns], rows: int, wanted: list[int], chance: np.random.Generator
) -> Iterator[tuple[int, Columns]]:
    """For each trial, the wanted number of rows drawn with replacement, block by block."""
    for block in blocks:
        size = len(block[0])
        for trial, left in enumerate(wanted):
            drawn = int(chance.binomial(left, size / max(rows, size)))
            wanted[trial] -= drawn
            for start in range(0, drawn, _ROWS_AT_ONCE):
                picks = chance.integers(size, size=min(_ROWS_AT_ONCE, drawn - start))
                yield trial, [column.take(picks) for column in block]
        rows -= size


def _outcome(tallies: Sequence[Tally], truth: Sequence[Floats], setting: Setting) -> Outcome:
    plan, confidence, independent = tallies[0].plan, setting.confidence, setting.assume_independent

    def estimated(tally: Tally) -> Estimates:
        return estimate_tally(tally, confidence=confidence, assume_independent=independent)

    figures = np.array(
        [
            [_figures(*pair) for pair in zip((*each.attributes, *each.crosstabs), truth, strict=True)]
            for each in map(estimated, tallies)
        ]
    )
    mix = np.sum([each.reports_by_level for each in tallies], axis=0).tolist()
    planned = margins(plan, tallies[0].reports, mix, confidence=confidence, assume_independent=independent)
    scores = tuple(
        Score(
            attributes=expected.attributes,
            squared_error=squared * len(shares),
            error=squared**0.5,
            unbiased_error=None if np.isnan(raw) else raw**0.5,
            margin=margin,
            planned_margin=expected.overall,
            coverage=coverage,
        )
        for expected, shares, (squared, raw, margin, coverage) in zip(
            planned, truth, figures.mean(axis=0).tolist(), strict=True
        )
    )
    first = Result.of(tallies[0], confidence, independent)
    return Outcome(scores, first.with_truth([each.tolist() for each in truth], "Simulated noise"))


def _figures(distribution: Distribution, truth: Floats) -> Floats:
    """Means over the categories: the two estimates' squared errors, the half-width, and coverage."""
    table = [(share.estimate, share.unbiased, share.low, share.high) for share in distribution.shares]
    estimate, unbiased, low, high = np.array(table, np.float64).T
    covered = (low <= truth) & (truth <= high)
    means: Floats = np.mean(
        [(estimate - truth) ** 2, (unbiased - truth) ** 2, (high - low) / 2, covered], axis=1
    )
    return means
