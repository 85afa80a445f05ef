"""Comparisons on real estimates, with seeded noise."""

import json
import pickle

import pytest

import veilband as vb
from tests.results.answers import TRIAL, arm_tally, queried
from veilband.results.compare import Comparison
from veilband.results.measures import Measure
from veilband.results.terminal import as_text

ACTIVE = Measure("steps", at_least=8000)


@pytest.fixture(scope="module")
def result():
    return vb.estimate(TRIAL, arm_tally(TRIAL, "control", 0.3) + arm_tally(TRIAL, "coaching", 0.6))


@pytest.mark.parametrize(
    ("measure", "control", "coaching", "tolerance"),
    [
        (ACTIVE, 0.3, 0.6, 0.06),
        (Measure("Steps", below=4000), 0.7, 0.4, 0.06),
        (Measure("steps", categories=["<4000", "4000 to <8000"]), 0.7, 0.4, 0.06),
        (Measure("steps"), 4400, 6800, 600),
    ],
)
def test_each_group_gets_its_figure_with_the_difference_and_ratio(
    result, measure, control, coaching, tolerance
):
    rows = Comparison(result, measure, "ARM").rows
    assert [(row["category"], row["reference"]) for row in rows] == [
        ("control", None),
        ("coaching", None),
        *[("coaching", "control")] * 2,
    ]
    first, second, difference, ratio = (row["estimate"] for row in rows)
    assert [first, second] == pytest.approx([control, coaching], abs=tolerance)
    assert [difference, ratio] == pytest.approx([second - first, second / first])


def test_the_sentence_gives_the_librarys_numbers_and_names_a_group_without_reports(result):
    coached, control = (
        result.share("steps", at_least=8000, among={"arm": arm}) for arm in ("coaching", "control")
    )
    effect, view = coached - control, Comparison(result, ACTIVE, "arm").view
    assert view.conclusion == (
        f"The share with Daily steps (a day) of 8,000 or more is {coached.estimate:.1%} in coaching and "
        f"{control.estimate:.1%} in control: a difference of {100 * effect.estimate:+.1f} points "
        f"(95% interval {100 * effect.low:+.1f} to {100 * effect.high:+.1f}, p < 0.001), "
        "which is unlikely to be chance alone."
    )
    assert [finding.text for finding in view.findings] == [
        "No report in the estimates tells this of 'app' yet."
    ]
    assert all(words in as_text(view) for words in (view.conclusion, "Ratio to control", "20,000"))


def test_a_result_still_pickles_once_it_has_given_figures(result):
    mean = result.mean("steps")
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.rows(), copy.mean("steps").estimate) == (result.rows(), mean.estimate)


def test_equal_groups_are_not_called_different():
    tally = sum(arm_tally(TRIAL, arm, 0.3) for arm in ("control", "coaching", "app"))
    conclusion = Comparison(vb.estimate(TRIAL, tally), ACTIVE, "arm").view.conclusion
    assert "could be chance alone, allowing for its being the clearest of 2 differences" in conclusion


def test_a_ratio_to_a_share_that_may_be_nothing_is_unbounded():
    tally = arm_tally(TRIAL, "control", 0, 200) + arm_tally(TRIAL, "coaching", 0.6, 200)
    comparison = Comparison(vb.estimate(TRIAL, tally), ACTIVE, "arm")
    (ratio,) = json.loads(json.dumps(comparison.to_document(), allow_nan=False))["ratios"]
    assert (ratio["estimate"], ratio["high"]) == (None, None)
    assert any(words in as_text(comparison.view) for words in ("∞", "unbounded"))
    json.dumps([card.chart() for card in comparison.view.cards], allow_nan=False)


def test_periods_and_the_categories_of_a_crosstab_can_be_compared(result):
    study = TRIAL.changed(rounds={"every": "week", "start": "2027-03-01", "end": "2027-03-31"})
    weeks = queried(study, {0: arm_tally(study, "app", 0.2), 1: arm_tally(study, "app", 0.5)}, by="round")
    (change,) = Comparison(weeks, ACTIVE, "period").parts["differences"]
    assert (change["category"], change["reference"]) == (
        "2027-03-08 to 2027-03-14",
        "2027-03-01 to 2027-03-07",
    )
    assert change["estimate"] == pytest.approx(0.3, abs=0.08)
    (gap,) = Comparison(result, ACTIVE, "smoker", reference="YES").parts["differences"]
    assert (gap["category"], gap["reference"], gap["estimate"]) == ("no", "yes", pytest.approx(0, abs=0.08))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ACTIVE, "arms"), "Did you mean 'arm'"),
        ((ACTIVE, "period"), "nothing to compare by period"),
        ((ACTIVE, "arm", "placebo"), "'placebo' is not among those with reports"),
        ((ACTIVE, "steps"), "No cross-tab joins"),
        ((Measure("steps", at_least=7000), "arm"), "not an edge"),
        ((Measure("smoker"), "arm"), "no mean of 'smoker'"),
        ((Measure("smoker", categories=["maybe"]), "arm"), "no category 'maybe'"),
    ],
)
def test_a_comparison_that_cannot_be_made_says_why(result, arguments, message):
    with pytest.raises(vb.VeilbandError, match=message):
        Comparison(result, *arguments).to_document()
