"""Levels that honest devices cannot produce. Honest results are named with a chance below 1e-3 each."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.helpers import make_study
from tests.stats.trials import FALSE_ALARM, draw, figures_of, levels_for, reports_of, tallies
from veilband.privacy.plan import CERTAIN
from veilband.stats.estimator import Asked, estimate_tally
from veilband.stats.planner import plan_for
from veilband.stats.plausibility import FALSE_ALARMS, implausible_levels, unnoticed_shifts
from veilband.stats.tally import Tally

TEN = make_study((5,) * 10, epsilon=4, groups=[{"name": "arm", "categories": [0, 1]}])
SHARES = [0.1, 0.2, 0.3, 0.2, 0.2]


def honest(count, seed=0):
    rng = np.random.default_rng(seed)
    codes = [rng.choice(5, count, p=SHARES).astype(np.uint16) for _ in range(10)]
    return Tally.of(reports_of(rng, TEN, codes, levels_for(rng, TEN, codes), rng.integers(2, size=count)))


def forged(plan, answers, stratum=0):
    """Well-formed answers to some questions, all holding each question's first cells."""
    counts = {}
    for number, count in answers.items():
        counts[number] = np.zeros(plan.randomiser(number).cells + 1, np.int64)
        counts[number][: plan.questions[number].size] = counts[number][-1] = count
    return Tally(plan, {stratum: counts})


def test_one_device_in_a_hundred_cannot_move_a_share_by_more_than_its_level():
    tally = honest(9900)
    attacked = tally + forged(tally.plan, {0: 100})
    before, after = estimate_tally(tally, Asked()), estimate_tally(attacked, Asked())
    part = attacked.reports_by_level[0] / attacked.reports
    assert (before.implausible_levels, after.implausible_levels) == ((), (0,))
    was, now = before.attributes[0].shares[0], after.attributes[0].shares[0]
    assert abs(now.estimate - was.estimate) < part
    assert abs(now.unbiased - 0.1) < part
    assert now.low < 0.1 < now.high
    assert now.high - now.low > part, "the interval allows that level any values"
    figure = figures_of(attacked).share("a0", categories=[0], among={"arm": 0})
    assert figure.low < 0.1 < figure.high
    assert abs(figure.estimate - 0.1) < 2 * part


def test_shares_past_what_honest_noise_gives_are_found_when_the_questions_look_right():
    tally = honest(9900)
    plan = tally.plan
    blending = {
        at: 3000 * each.chance // CERTAIN for at, each in enumerate(plan.questions) if each.level == 0
    }
    assert implausible_levels(tally + forged(plan, blending)) == (0,)


def test_an_attack_on_one_stratum_is_found_in_a_large_study():
    tally = honest(200_000).among([0]) + honest(400, seed=1).among([1])
    assert implausible_levels(tally) == ()
    assert implausible_levels(tally + forged(tally.plan, {0: 60}, stratum=1)) == (0,)


def test_a_category_is_tested_across_the_cells_of_a_joint_question():
    plan = plan_for(make_study((2, 40), epsilon=1, lowest_weight=1, crosstabs=[["a0", "a1"]]))
    number = next(at for at, each in enumerate(plan.questions) if each.attributes == (0, 1))
    answers = {at: 500 * each.chance // CERTAIN for at, each in enumerate(plan.questions)}
    counts = {}
    for at, count in answers.items():
        cells, size = plan.randomiser(at).cells, plan.questions[at].size
        used = cells // 2 if at == number else cells
        counts[at] = np.array([count * size // used] * used + [0] * (cells - used) + [count])
    assert implausible_levels(Tally(plan, {0: counts})) == (0,)


def test_with_no_plausible_level_an_interval_is_everything():
    plan = plan_for(make_study((3,)))
    found = estimate_tally(forged(plan, {0: 500}), Asked())
    assert found.implausible_levels == (0,)
    assert {(share.low, share.high) for share in found.attributes[0].shares} == {(0, 1)}
    figure = figures_of(forged(plan, {0: 500})).share("a0", categories=[1])
    assert (figure.low <= 0, figure.high >= 1, figure.p_value) == (True, True, 1)


@pytest.mark.parametrize("keys", [{"epsilon": 1}, {"epsilon": 9}, {"mechanism": "projection", "rows": 3}])
def test_honest_devices_are_rarely_named_even_if_all_have_one_value(keys):
    study, joint, trials = (
        make_study((3, 2), levels=[1], crosstabs=[["a0", "a1"]], **keys),
        np.zeros((3, 2)),
        600,
    )
    joint[0, 0] = 1
    found = [tally for count in (10, 3000) for tally in tallies(study, joint, count, trials // 2)]
    most = binom.isf(FALSE_ALARM, trials, FALSE_ALARMS)
    assert sum(bool(implausible_levels(tally)) for tally in found) <= most
    # The twin: the same reports, read as if they had more noise than they do.
    weaker = plan_for(study.changed(epsilon=study.epsilon / 2))
    if weaker.shapes == found[0].plan.shapes:
        assert sum(bool(implausible_levels(Tally(weaker, tally.strata))) for tally in found) > most


def test_the_planned_shift_is_about_the_worst_that_goes_unnoticed():
    plan, rng = plan_for(TEN), np.random.default_rng(0)
    (planned, *_) = unnoticed_shifts(plan, np.full(len(TEN.levels), 9900 / len(TEN.levels)), 100)
    shifts = []
    for seed in range(10):
        codes = [draw(rng, np.full(5, 0.2), 9900)[0] for _ in range(10)]
        tally = Tally.of(reports_of(np.random.default_rng(seed), TEN, codes, levels_for(rng, TEN, codes)))
        unnoticed = [
            attacked
            for count in range(0, 101, 10)
            if not implausible_levels(attacked := tally + forged(plan, {0: count}))
        ]
        shifts.append(
            estimate_tally(unnoticed[-1], Asked(attributes=[0])).attributes[0].shares[0].unbiased - 0.2
        )
    assert planned / 2 < np.mean(shifts) < 1.2 * planned
