"""Coverage, width and the test of independence. Each has a broken twin that it rejects."""

import numpy as np
import pytest
from scipy.stats import binom, chi2, norm

from tests.helpers import make_study
from tests.stats.trials import (
    FALSE_ALARM,
    coverage,
    draw,
    figures,
    least_coverage,
    levels_for,
    reports_of,
    tallies,
)
from veilband.privacy.plan import CERTAIN
from veilband.stats import intervals
from veilband.stats.estimator import Asked, estimate_tally
from veilband.stats.planner import plan_for
from veilband.stats.tally import Tally

JOINT = np.array([[0.2, 0.1], [0.1, 0.3], [0.05, 0.25]])
FIRST = JOINT.sum(axis=1)
TRIALS = 700


def first_attribute(found, rounds_pooled=1, **options):
    asked = Asked(attributes=[0], crosstabs=[], **options)
    return [estimate_tally(tally, asked, rounds_pooled).attributes[0] for tally in found]


@pytest.mark.parametrize("hidden", [0, 0.7])
@pytest.mark.parametrize(("mechanism", "epsilon"), [("subset", 3), ("subset", 10), ("projection", 5)])
def test_intervals_cover_with_500_people_and_are_no_wider_than_needed(mechanism, epsilon, hidden):
    study = make_study(JOINT.shape, mechanism=mechanism, epsilon=epsilon, levels=["3/4", 1])
    found = first_attribute(tallies(study, JOINT, 500, TRIALS, hidden))
    assert coverage(found, FIRST) >= least_coverage(TRIALS) > coverage(found, FIRST, narrowed=0.7)
    _, unbiased, low, high = figures(found)
    spread, width = unbiased.std(axis=0), (high - low).mean() / 2
    assert abs(unbiased.mean(axis=0) - FIRST).max() < norm.isf(FALSE_ALARM) * spread.max() / TRIALS**0.5
    # The spread is itself measured, and may come out low by this much.
    most = 1.96 * spread.mean() / (chi2.ppf(FALSE_ALARM, TRIALS) / TRIALS) ** 0.5
    assert width < most < 1.7 * width


def test_assuming_independence_is_narrower_and_fails_under_a_link():
    study = make_study((3, 2), epsilon=2, levels=[1])
    unlinked = list(tallies(study, JOINT, 5000, TRIALS))
    assumed = first_attribute(unlinked, assume_independent=True)
    assert coverage(assumed, FIRST) >= least_coverage(TRIALS) > coverage(assumed, FIRST, narrowed=0.7)
    narrow, wide = (
        np.ptp(figures(each)[2:], axis=0).mean() for each in (assumed, first_attribute(unlinked[:9]))
    )
    assert narrow < 0.85 * wide
    linked = first_attribute(tallies(study, JOINT, 5000, 50, 0.7), assume_independent=True)
    assert coverage(linked, FIRST) < 0.5


def test_cross_tabs_and_shares_within_groups_cover_under_a_link():
    study = make_study((3, 2), epsilon=4, levels=[1], crosstabs=[["a0", "a1"]])
    found = [
        estimate_tally(tally, Asked(attributes=[])) for tally in tallies(study, JOINT, 4000, TRIALS, 0.7)
    ]
    for shares, truth in [
        ([each.crosstabs[0] for each in found], JOINT.reshape(-1)),
        ([each.within[1] for each in found], JOINT[:, 1] / JOINT[:, 1].sum()),
        ([each.within[2] for each in found], JOINT[0] / JOINT[0].sum()),
    ]:
        assert coverage(shares, truth) >= least_coverage(TRIALS) > coverage(shares, truth, narrowed=0.7)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_thin_strict_level_is_bounded_and_not_paid_for(monkeypatch, hidden):
    """One in twenty is at the strictest level. If they are hidden, they all are in the first category."""
    joint = np.multiply.outer(JOINT, np.full((2, 2, 2, 2), 1 / 16))
    study, rng, found = make_study(joint.shape, levels=[1]), np.random.default_rng(0), []
    for _ in range(TRIALS):
        codes = draw(rng, joint, 1000)
        strict = rng.random(1000) < (0.05 / FIRST[0] * (codes[0] == 0) if hidden else 0.05)
        found.append(Tally.of(reports_of(rng, study, codes, (~strict).astype(np.uint8))))
    bounded = first_attribute(found)
    assert coverage(bounded, FIRST) >= least_coverage(TRIALS) > coverage(bounded, FIRST, narrowed=0.6)
    monkeypatch.setattr(intervals, "capped", lambda by_size, variances: by_size[None])
    narrow, wide = (np.ptp(figures(each)[2:], axis=0).mean() for each in (bounded, first_attribute(found)))
    assert wide > 1.2 * narrow


def test_a_gap_in_a_cross_tab_is_not_drawn_toward_none():
    """22 points, among 1,000 people at ε = 4. The twin is the same table drawn halfway to independence."""
    table = np.array([[0.61, 0.5, 0.5, 0.39], [0.39, 0.5, 0.5, 0.61]]) / 4
    joint = np.multiply.outer(table, np.full((2, 2, 2, 5), 1 / 40))
    study = make_study(joint.shape, epsilon=4, levels=["1/3", "2/3", 1], crosstabs=[["a0", "a1"]])

    def gaps(joint):
        found = [
            estimate_tally(tally, Asked(attributes=[])).within
            for tally in tallies(study, joint, 1000, TRIALS)
        ]
        gaps = [each[0].shares[0].estimate - each[3].shares[0].estimate for each in found]
        return abs(np.mean(gaps) - 0.22), norm.isf(FALSE_ALARM) * np.std(gaps) / TRIALS**0.5

    miss, chance = gaps(joint)
    assert miss < 0.022 + chance
    miss, chance = gaps((joint + joint.mean()) / 2)
    assert miss > 0.022 + chance


def test_pooled_rounds_allow_for_people_who_report_again():
    rounds = {"every": "day", "start": "2027-03-01", "end": "2027-03-31", "per_device": 5}
    study, rng, pooled = (
        make_study((3, 2), epsilon=8, levels=[1], rounds=rounds),
        np.random.default_rng(0),
        [],
    )
    for _ in range(TRIALS):
        codes = draw(rng, JOINT, 300)
        levels = levels_for(rng, study, codes)
        pooled.append(Tally.of(reports_of(rng, study, [np.tile(c, 5) for c in codes], np.tile(levels, 5))))
    found = first_attribute(pooled, rounds_pooled=31)
    assert coverage(found, FIRST) >= least_coverage(TRIALS) > coverage(found, FIRST, narrowed=0.7)
    assert coverage(first_attribute(pooled), FIRST) < least_coverage(TRIALS)


def test_intervals_allow_for_a_projection_with_few_rows():
    found = []
    joint = np.random.default_rng(0).dirichlet(np.ones(12))
    for seed in range(300):
        study = make_study((12,), mechanism="projection", rows=64, seed=f"seed {seed}", epsilon=4)
        found += first_attribute(tallies(study, joint, 5000, 1))
    assert coverage(found, joint) >= least_coverage(300) > coverage(found, joint, narrowed=0.6)


def test_a_thin_level_that_often_goes_unasked_leaves_no_bias():
    # One person is at the strictest level and in the first category. The noise of all others is at its mean.
    plan, people = plan_for(make_study((2, 2, 2), epsilon=0.5, levels=[1])), 10**7
    strict, lax = (number for number, question in enumerate(plan.questions) if question.attributes == (0,))
    asked, p = plan.questions[strict].chance / CERTAIN, plan.randomiser(strict).p
    expected = np.array([plan.randomiser(lax).q, plan.randomiser(lax).p, 1]) * people / CERTAIN
    others = {number: expected * plan.questions[number].chance for number in range(lax, lax + 3)}

    def with_answer(counts):
        return first_attribute([Tally(plan, {0: others | counts})])[0].shares[0].unbiased

    mean = (
        asked * p * with_answer({strict: np.array([1, 0, 1])})
        + asked * (1 - p) * with_answer({strict: np.array([0, 1, 1])})
        + (1 - asked) * with_answer({strict + 1: np.array([0, 1, 1])})
    )
    assert mean - with_answer({}) == pytest.approx(1 / people, rel=1e-3)


@pytest.mark.parametrize(("mechanism", "epsilon", "count"), [("subset", 9, 600), ("projection", 3, 3000)])
def test_the_test_of_independence_raises_few_false_alarms_and_finds_a_link(mechanism, epsilon, count):
    study = make_study((3, 2), mechanism=mechanism, epsilon=epsilon, levels=["3/4", 1])

    def alarms(trials, hidden):
        return sum(
            each.independence_p < 0.05
            for each in first_attribute(tallies(study, JOINT, count, trials, hidden))
        )

    assert alarms(TRIALS, 0) <= binom.isf(FALSE_ALARM, TRIALS, 0.05)
    assert alarms(50, 0.9) > 45


def test_one_level_has_no_test_of_independence():
    (found,) = first_attribute(tallies(make_study((3, 2), levels=["1/2"]), JOINT, 500, 1))
    assert found.independence_p is None
