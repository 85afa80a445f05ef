"""Shares, means and their arithmetic. Each statistical check has a false-alarm rate of 1e-7, and a twin."""

from contextlib import suppress
from math import inf

import numpy as np
import pytest
from scipy.stats import binom, norm

import veilband as vb
from tests.stats.trials import FALSE_ALARM, figures_of, least_coverage, reports_of
from veilband import Study, VeilbandError
from veilband.stats.estimator import Asked, estimate_tally
from veilband.stats.outcomes import mean_outcome, share_outcome
from veilband.stats.planner import plan_for
from veilband.stats.power import Comparison, participants_to_detect, power
from veilband.stats.tally import Tally
from veilband.study.attribute import OFF_SCALE, SCALE

TRIALS = 400
CONTROL, COACHING = {"arm": "control"}, {"arm": "coaching"}
STUDY = Study.from_document(
    {
        "name": "trial",
        "epsilon": 5,
        "lowest_weight": "1/4",
        "levels": [1],
        "groups": [{"name": "arm", "categories": ["control", "coaching"]}],
        "attributes": [
            {"name": "steps", "edges": [2500, 5000, 7500], "mean_range": [0, 10000]},
            {"name": "sex", "categories": ["f", "m"], "required": True},
        ],
    }
)
CROSSED = STUDY.changed(epsilon=12, crosstabs=[["steps", "sex"]])
WAVES = {"every": "week", "start": "2027-03-01", "end": "2027-03-31", "waves": [0, 12]}


def tally_of(rng, study, places, arms, strict, missing=0.1):
    """From each person's steps as a place in the range. Men are those with the even rows."""
    absent = rng.random(len(places)) < missing
    bands = np.where(absent, 4, np.minimum(places * 4, 3).astype(int))
    codes = [
        bands,
        np.arange(1, len(places) + 1) % 2,
        np.where(absent, OFF_SCALE, np.rint(places * SCALE).astype(int)),
    ]
    return Tally.of(reports_of(rng, study, codes, (~strict).astype(np.uint8), arms))


def trial(rng, study, each=300, effect=0.5, linked=False):
    """Control is uniform, and coaching has the distribution function x ** (1 + effect)."""
    arms = np.arange(2 * each) // each
    places = rng.random(2 * each) ** (1 / (1 + effect * arms))
    # The worst link for a difference: the arms hide opposite ends.
    strict = rng.random(2 * each) < (0.2 * ((places >= 0.5) == arms) if linked else 0.1)
    return figures_of(tally_of(rng, study, places, arms, strict))


def covered(figures, truth, narrowed=1.0):
    return np.mean(
        [
            abs((f.low + f.high) / 2 - truth) <= narrowed * (f.high - f.low) / 2 or f.high == inf
            for f in figures
        ]
    )


@pytest.fixture(scope="module")
def large():
    return trial(np.random.default_rng(0), CROSSED, 100_000)


@pytest.mark.parametrize(("mechanism", "linked"), [("subset", False), ("subset", True), ("projection", True)])
def test_figures_are_unbiased_and_cover_with_300_people_a_group(mechanism, linked):
    rng, study, found = np.random.default_rng(0), STUDY.changed(mechanism=mechanism, epsilon=8), []
    for _ in range(TRIALS):
        result = trial(rng, study, linked=linked)
        a, b = (result.share("steps", at_least=5000, among=arm) for arm in (COACHING, CONTROL))
        mean, other = (result.mean("steps", among=arm) for arm in (COACHING, CONTROL))
        found.append((a, mean, a - b, mean - other, a / b))
    share = 1 - 0.5**1.5
    for figures, truth in zip(
        zip(*found, strict=True), (share, 6000, share - 0.5, 1000, 2 * share), strict=True
    ):
        assert covered(figures, truth) >= least_coverage(TRIALS) > covered(figures, truth, narrowed=0.55)
    gaps = np.array([each[2].estimate for each in found])
    assert (
        abs(gaps.mean() - (share - 0.5)) < norm.isf(FALSE_ALARM) * gaps.std() / TRIALS**0.5 < gaps.mean() / 2
    )
    assert np.mean([each[2].standard_error for each in found]) == pytest.approx(gaps.std(), rel=0.25)


def test_without_an_effect_few_p_values_are_small():
    rng = np.random.default_rng(0)

    def rejections(effect, trials):
        results = (trial(rng, STUDY, effect=effect) for _ in range(trials))
        gaps = [each.mean("steps", among=COACHING) - each.mean("steps", among=CONTROL) for each in results]
        assert all((gap.p_value < 0.05) == (not gap.low <= 0 <= gap.high) for gap in gaps)
        return sum(gap.p_value < 0.05 for gap in gaps)

    assert rejections(0, TRIALS) <= binom.isf(FALSE_ALARM, TRIALS, 0.05) < rejections(2, TRIALS // 4)


def test_figures_that_share_answers_carry_their_covariance():
    rng, found = np.random.default_rng(0), []
    for _ in range(TRIALS):
        result = trial(rng, CROSSED, 500, effect=0)
        whole, part = (
            result.share("steps", at_least=2500),
            result.share("steps", at_least=2500, among=CONTROL),
        )
        mean = result.mean("steps") / 10000
        found.append([whole - part, whole - result.share("steps", at_least=5000), whole - mean, whole])
    spreads = np.std([[each.estimate for each in row] for row in found], axis=0)
    errors = np.mean([[each.standard_error for each in row] for row in found], axis=0)
    assert errors == pytest.approx(spreads, rel=0.2)
    # The twin: had the whole and its half been taken as independent.
    assert errors[3] * 3**0.5 != pytest.approx(spreads[0], rel=0.2)


def test_a_sum_over_waves_allows_for_the_same_people():
    rng, study, sums = np.random.default_rng(0), STUDY.changed(epsilon=20, rounds=WAVES), []
    for _ in range(TRIALS):
        places, arms = rng.random(300), np.zeros(300, int)
        result = figures_of(*(tally_of(rng, study, places, arms, arms > 0, missing=0) for _ in range(2)))
        sums.append(sum(result.share("steps", below=5000, period=period) for period in (0, 1)))
    assert covered(sums, 1) >= least_coverage(TRIALS) > covered(sums, 1, narrowed=0.7)


def test_each_way_to_name_a_figure_gives_its_value(large):
    for figure, truth in [
        (large.share("steps", at_least=7500, among=CONTROL), 0.25),
        (large.share("Steps", below=2500, among={"ARM": "Coaching"}), 0.125),
        (large.share("steps", at_least=2500, below=7500, among=CONTROL | {"sex": "m"}), 0.5),
        (large.share("steps", categories=["<2500", ">=7500"], among=CONTROL), 0.5),
        (large.share("steps", categories="missing"), 0.1),
        (large.share("sex", categories=["f"], among={"steps": ["<2500", "missing"]}), 0.5),
        (large.mean("steps", among={"arm": ["control", "coaching"]}) / 10000, 0.55),
        (large.mean("steps", among=COACHING | {"sex": "f"}) / 10000, 0.6),
    ]:
        assert figure.estimate == pytest.approx(truth, abs=0.012)
        assert {type(figure.estimate), type(figure.low), type(figure.high), type(figure.p_value)} == {float}
        assert figure.estimate - 0.01 < figure.low < figure.estimate < figure.high < figure.estimate + 0.01
    assert (large.reports_among(), large.reports_among(CONTROL)) == (200_000, 100_000)


def test_arithmetic(large):
    a, b = (large.share("steps", at_least=5000, among=arm) for arm in (COACHING, CONTROL))
    none = a - large.share("steps", at_least=5000, among=COACHING)
    assert (none.estimate, none.low, none.high, none.standard_error, none.p_value) == (0, 0, 0, 0, 1)
    assert (a + large.share("steps", below=5000, among=COACHING)).standard_error == pytest.approx(0, abs=1e-6)
    assert (a - b).standard_error == pytest.approx(np.hypot(a.standard_error, b.standard_error))
    assert ((2 * a).low, (1 - a).high, (a / 2).high) == pytest.approx((2 * a.low, 1 - a.low, a.high / 2))
    assert (np.float64(0.3) * a + b * 0.7).estimate == pytest.approx(0.3 * a.estimate + 0.7 * b.estimate)
    odds = a / (1 - a)
    assert (odds.low, odds.high) == pytest.approx((a.low / (1 - a.low), a.high / (1 - a.high)))
    ratio = odds / (b / (1 - b))
    assert ratio.low < (2**1.5 - 1) < ratio.high
    assert ratio.p_value < 1e-9
    assert ((a / a).estimate, (a / a).low, (a / a).p_value) == pytest.approx((1, 1, 1))


def test_a_ratio_whose_bottom_may_be_zero_is_unbounded():
    result = trial(np.random.default_rng(0), STUDY, effect=0)
    a, b = (result.share("steps", at_least=5000, among=arm) for arm in (COACHING, CONTROL))
    ratio = a / (a - b)
    assert (ratio.low, ratio.high, ratio.standard_error) == (-inf, inf, inf)
    assert ((ratio + a).low, (b / ratio).high) == (-inf, inf)


@pytest.mark.parametrize("seed", range(8))
def test_a_share_of_nobody_and_a_ratio_to_nothing_give_no_confident_number(seed):
    rng, arms = np.random.default_rng(seed), np.arange(2000) % 2
    nobody = tally_of(rng, STUDY, np.zeros(2000), arms, arms < 0, missing=1)
    assert estimate_tally(nobody, Asked(confidence=1 - FALSE_ALARM)).means == ()
    with suppress(VeilbandError):
        share = figures_of(nobody, confidence=1 - FALSE_ALARM).share("steps", at_least=5000)
        assert (share.low, share.high) == (0, 1)
    result = figures_of(tally_of(rng, STUDY, arms * 0.9, arms, arms < 0), confidence=1 - FALSE_ALARM)
    top, bottom = (result.share("steps", at_least=5000, among=arm) for arm in (COACHING, CONTROL))
    assert 0 <= (top / bottom).low < (top / bottom).high == inf
    assert np.isnan((top / bottom).estimate) == (bottom.estimate <= 0)
    assert (result.share("steps", below=2500, among=COACHING) / bottom).low == 0


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.share("stepz", at_least=5000), "Did you mean 'steps'"),
        (lambda r: r.share("steps", at_least=6000), "6000 is not an edge .* 2500, 5000, 7500"),
        (lambda r: r.share("steps", at_least="many"), "not an edge"),
        (lambda r: r.share("steps"), "Say which share"),
        (lambda r: r.share("steps", at_least=5000, categories=["<2500"]), "Say which share"),
        (lambda r: r.share("steps", at_least=5000, below=2500), "Swap them"),
        (lambda r: r.share("steps", categories=[]), "at least one category"),
        (lambda r: r.share("sex", at_least=1), "no edges"),
        (lambda r: r.share("sex", categories=["x"]), "no category 'x'"),
        (lambda r: r.mean("sex"), "needs mean_range"),
        (lambda r: r.mean("steps", among={"arms": "control"}), "Did you mean 'arm'"),
        (lambda r: r.mean("steps", among={"arm": "placebo"}), "no category 'placebo'"),
        (lambda r: r.mean("steps", among="control"), "categories by name"),
        (lambda r: r.mean("steps", among={"sex": "f"}), "No cross-tab joins"),
        (lambda r: r.mean("steps", period="week 3"), "no period 'week 3'"),
        (
            lambda r: r.mean("steps") - trial(np.random.default_rng(0), STUDY).mean("steps"),
            "different results",
        ),
        (lambda r: r.mean("steps") * r.mean("steps"), "cannot be multiplied"),
        (lambda r: r.mean("steps") / 0, "divided by 0"),
        (lambda r: r.mean("steps") + "1", "finite number"),
    ],
)
def test_a_figure_that_cannot_be_had_says_why(ask, message):
    with pytest.raises(VeilbandError, match=message):
        ask(trial(np.random.default_rng(0), STUDY))


def test_figures_need_their_reports_and_counts():
    rng, arms = np.random.default_rng(0), np.zeros(900, int)
    tally = tally_of(rng, STUDY.changed(epsilon=1), rng.random(900), arms, arms > 0)
    for result, among, message in [
        (figures_of(tally), COACHING, "No report here"),
        (figures_of(tally, attributes=[1]), None, "left 'steps' out"),
        (figures_of(tally, tally="pooled"), CONTROL, "keep its groups apart"),
        (figures_of(tally, tally="none"), None, "too large"),
        (figures_of(tally, tally), None, "several periods"),
    ]:
        with pytest.raises(VeilbandError, match=message):
            result.mean("steps", among=among)
    assert (
        figures_of(tally, tally="pooled").mean("steps").estimate == figures_of(tally).mean("steps").estimate
    )


def test_one_attribute_can_have_personal_budgets_and_only_a_mean():
    attributes = [{"name": "x", "mean_range": [0, 10]}]
    study = Study.from_document({"name": "m", "epsilon": 8, "lowest_weight": 0.5, "attributes": attributes})
    table = {"x": np.resize([2.0, 4.0, 50.0, np.nan], 100_000)}
    result = vb.estimate(study, vb.randomize(study, table, np.resize([0.5, 1, 1], 100_000)))
    (mean,) = result.answer.periods[0].estimates.means
    assert mean.estimate == pytest.approx(16 / 3, abs=8 * mean.standard_error)
    assert 0 < mean.high - mean.low < 0.1


@pytest.mark.parametrize("mean", [False, True])
def test_the_planned_power_is_that_of_real_trials(mean):
    plan, rng = plan_for(STUDY), np.random.default_rng(0)
    outcome = mean_outcome(STUDY, 0) if mean else share_outcome(STUDY, 0, at_least=5000)
    baseline, difference = (5000, 1000) if mean else (0.5, 0.5 - 0.5**1.5)
    comparison = Comparison(
        outcome=outcome, between="arm", difference=difference, baseline=baseline, missing=0.1, mix=[1, 9]
    )
    people = participants_to_detect(plan, comparison, 0.7)
    assert power(plan, comparison, people) == pytest.approx(0.7, abs=0.01)
    found = 0
    for _ in range(TRIALS):
        result = trial(rng, STUDY, people // 2)
        a, b = (
            result.mean("steps", among=arm) if mean else result.share("steps", at_least=5000, among=arm)
            for arm in (COACHING, CONTROL)
        )
        found += (a - b).p_value < 0.05
    assert binom.ppf(FALSE_ALARM, TRIALS, 0.65) <= found <= binom.isf(FALSE_ALARM, TRIALS, 0.75)
    assert found > binom.isf(FALSE_ALARM, TRIALS, power(plan, comparison, people // 2))
