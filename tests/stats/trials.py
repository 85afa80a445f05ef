"""Seeded studies, run through the real randomisers."""

import numpy as np
from scipy.stats import binom

from veilband.privacy.entropy import Noise
from veilband.privacy.randomize import randomize_codes
from veilband.results.figures import Figures
from veilband.stats.answers import answer_of, period_of
from veilband.stats.estimator import Asked
from veilband.stats.planner import plan_for
from veilband.stats.tally import Tally

FALSE_ALARM = 1e-7
"""For one comparison. No test makes more than ten, and the seeds are fixed besides."""


def draw(rng, joint, count):
    """Codes for each attribute, of people drawn from a table of shares with an axis for each."""
    cells = rng.choice(joint.size, count, p=joint.reshape(-1))
    return [codes.astype(np.uint16) for codes in np.unravel_index(cells, joint.shape)]


def levels_for(rng, study, codes, hidden=0.0):
    """Even levels, but that a part of those in the very first category take the strictest."""
    levels = rng.integers(len(study.levels), size=len(codes[0]), dtype=np.uint8)
    levels[(codes[0] == 0) & (rng.random(len(levels)) < hidden)] = 0
    return levels


def reports_of(rng, study, codes, levels, strata=None):
    return randomize_codes(plan_for(study), levels, codes, Noise(rng.bytes(32)), strata)


def figures_of(*tallies, **asked):
    """The figures of an answer with a period for each tally, labelled 0, 1, ..."""
    plan, asked = tallies[0].plan, Asked(**asked)
    periods = [period_of(tally, asked, label=str(at)) for at, tally in enumerate(tallies)]
    return Figures(answer_of(plan, asked, periods))


def tallies(study, joint, count, trials, hidden=0.0):
    rng = np.random.default_rng(0)
    for _ in range(trials):
        codes = draw(rng, joint, count)
        yield Tally.of(reports_of(rng, study, codes, levels_for(rng, study, codes, hidden)))


def figures(distributions):
    """Estimate, unbiased, low and high, each with a row for each distribution."""
    rows = [[(s.estimate, s.unbiased, s.low, s.high) for s in each.shares] for each in distributions]
    return np.array(rows, float).transpose(2, 0, 1)


def coverage(distributions, truth, narrowed=1.0):
    """How often the intervals hold the truth, if their width is multiplied by `narrowed`."""
    _, _, low, high = figures(distributions)
    return (abs((low + high) / 2 - truth) <= narrowed * (high - low) / 2).mean()


def least_coverage(trials):
    """What true 95% intervals reach, even if all those of a trial hit or miss together."""
    return binom.ppf(FALSE_ALARM, trials, 0.95) / trials
