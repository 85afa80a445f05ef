"""What holds for every tally, whatever the noise did."""

import msgspec
import numpy as np
import pytest
from scipy.stats import chi2

from tests.helpers import make_study
from tests.stats.trials import draw, figures, levels_for, reports_of, tallies
from veilband import Study, VeilbandError
from veilband.stats.answers import period_of
from veilband.stats.estimates import Estimates
from veilband.stats.estimator import Asked, estimate_tally
from veilband.stats.planner import plan_for
from veilband.stats.tails import chi_square_tail
from veilband.stats.tally import Tally

SLEEP = Study.from_document(
    {
        "name": "sleep",
        "epsilon": 12,
        "levels": [1],
        "crosstabs": [["sleep", "gender"]],
        "attributes": [
            {"name": "gender", "categories": ["f", "m"], "required": True},
            {"name": "sleep", "edges": [360, 480]},
        ],
    }
)
SLEEP_SHARES = np.array([[0.05, 0.2, 0.15, 0.1], [0.2, 0.05, 0.05, 0.2]])


def random_study(rng):
    attributes = [
        {"name": f"a{at}", "edges": list(range(rng.choice([1, 2, 4, 12]))), "required": bool(rng.integers(2))}
        for at in range(rng.integers(1, 5))
    ]
    names = [attribute["name"] for attribute in attributes]
    keys = {"name": "any", "epsilon": float(rng.choice([0.01, 1, 5, 20])), "attributes": attributes}
    if len(names) > 1 and rng.integers(2):
        keys["crosstabs"] = [rng.permutation(names)[: rng.integers(2, 4)].tolist()]
    projection = {"mechanism": "projection"}
    return Study.from_document(keys | [{}, {}, projection, projection | {"rows": 1}][rng.integers(4)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_any_tally_gives_shares_inside_their_intervals(seed):
    rng = np.random.default_rng(seed)
    study = random_study(rng)
    joint = rng.dirichlet(np.full(np.prod(study.sizes), rng.choice([1e-4, 1]))).reshape(study.sizes)
    for count, copies in (0, 1), (1, 1), (2, 1), (30, 1), (3000, 1), (3, 10**9), (3000, 10**6):
        codes = draw(rng, joint, count)
        tally = Tally.of(reports_of(rng, study, codes, levels_for(rng, study, codes, rng.choice([0, 1]))))
        tally = Tally(
            tally.plan, {0: {at: each * copies for at, each in tally.counts.items()}} if count else {}
        )
        found = estimate_tally(
            tally, Asked(assume_independent=seed % 4 == 0, confidence=rng.choice([0.01, 0.95]))
        )
        assert msgspec.json.decode(msgspec.json.encode(found), type=Estimates) == found
        for each in *found.attributes, *found.crosstabs, *found.within:
            assert sum(share.estimate for share in each.shares) == pytest.approx(
                min(each.answers, 1), abs=1e-9
            )
            assert all(0 <= share.low <= share.estimate <= share.high <= 1 for share in each.shares)
            assert all(share.low < share.high for share in each.shares) or copies > 1
            assert each.independence_p is None or 0 <= each.independence_p <= 1


def test_no_reports_say_nothing():
    found = estimate_tally(Tally(plan_for(SLEEP)), Asked())
    assert (found.reports, found.reports_by_level) == (0, (0, 0))
    for each in *found.attributes, *found.crosstabs, *found.within:
        assert (each.answers, each.independence_p) == (0, None)
        assert each.shares == ()


def test_one_report_says_little():
    for tally in tallies(SLEEP, SLEEP_SHARES, 1, 20):
        assert all(
            s.high - s.low > 0.75 for each in estimate_tally(tally, Asked()).attributes for s in each.shares
        )


@pytest.mark.parametrize("count", [7, 2000])
def test_projection_equals_the_textbook_vector_formula_on_several_levels(count):
    study, rng = make_study((5, 3), mechanism="projection", rows=37), np.random.default_rng(0)
    codes = draw(rng, np.full((5, 3), 1 / 15), count)
    reports, vectors = reports_of(rng, study, codes, levels_for(rng, study, codes, 0.5)), []
    for number, answers in reports.answers.items():
        if (question := reports.plan.questions[number]).attributes == (0,):
            signs = reports.plan.randomiser(number).signs(np.arange(37, dtype=np.uint32))
            odds = np.exp(float(study.budget(question.level)))
            for answer in answers.view("<u4")[:, 0].tolist():
                vectors.append(
                    np.eye(37)[answer // 2] * (2 * (answer % 2) - 1) * (odds + 1) / (odds - 1) * 37**0.5
                )
    matrix = (2.0 * np.unpackbits(signs, axis=1, bitorder="little")[:, :5] - 1) / 37**0.5
    _, (unbiased,), _, _ = figures(estimate_tally(Tally.of(reports), Asked()).attributes[:1])
    assert unbiased == pytest.approx(np.mean(vectors, axis=0) @ matrix, abs=1e-6)


def test_cross_tabs_and_groups_are_labelled_right_and_add_up():
    (tally,) = tallies(SLEEP, SLEEP_SHARES, 200_000, 1)
    found = estimate_tally(tally, Asked())
    (table,) = found.crosstabs
    assert table.shares[1].categories == ("<360", "m")
    cells = np.array([share.estimate for share in table.shares]).reshape(4, 2)
    assert cells == pytest.approx(SLEEP_SHARES.T, abs=0.01)
    assert cells.sum(axis=1) == pytest.approx([s.estimate for s in found.attributes[1].shares], abs=1e-4)
    groups = {(*each.attributes, *each.given, each.with_value): each.shares for each in found.within}
    assert len(groups) == len(found.within) == 1 + 2 + 2 + 4
    for key, truth in {
        ("sleep", True): np.array([0.25, 0.25, 0.2]) / 0.7,
        ("sleep", ("gender", "f"), False): [0.1, 0.4, 0.3, 0.2],
        ("sleep", ("gender", "m"), True): [4 / 6, 1 / 6, 1 / 6],
        ("gender", ("sleep", "<360"), False): [0.2, 0.8],
    }.items():
        assert [share.estimate for share in groups[key]] == pytest.approx(truth, abs=0.02)


def test_a_three_way_table_gives_its_first_attribute_within_the_others():
    study = make_study((2, 3, 4), epsilon=20, levels=[1], crosstabs=[["a2", "a0", "a1"]])
    joint = np.random.default_rng(0).dirichlet(np.full(24, 3)).reshape(2, 3, 4)
    found = estimate_tally(next(tallies(study, joint, 300_000, 1)), Asked())
    assert found.within[4].given == (("a0", "1"), ("a1", "1"))
    assert figures(found.within)[0] == pytest.approx(
        (joint / joint.sum(2, keepdims=True)).reshape(6, 4), abs=0.03
    )


def test_nothing_is_shrunk_in_an_answer_that_is_for_comparing():
    study = make_study((12,), epsilon=0.5, groups=[{"name": "arm", "categories": ["a", "b"]}])
    (tally,) = tallies(study, np.full(12, 1 / 12), 20_000, 1)
    assert period_of(tally, Asked()).estimates.adjustments == ("shrunk",)
    for asked in Asked(by_period=True), Asked(among={"arm": ["a"]}):
        found = period_of(tally, asked).estimates
        estimate, unbiased, _, _ = figures(found.attributes)
        assert (found.adjustments, estimate) == ((), pytest.approx(unbiased))


def test_asking_for_less_changes_no_figure():
    (tally,) = tallies(SLEEP, SLEEP_SHARES, 20_000, 1, hidden=0.5)
    whole, part = estimate_tally(tally, Asked()), estimate_tally(tally, Asked(attributes=[1], crosstabs=[]))
    assert (part.attributes, part.crosstabs, part.within) == (whole.attributes[1:], (), whole.within[:1])
    assert estimate_tally(tally, Asked(attributes=[])).crosstabs == whole.crosstabs


@pytest.mark.parametrize("confidence", [0, 1, 95, -0.5, float("nan"), "0.95", None, True])
def test_a_wrong_confidence_is_refused(confidence):
    with pytest.raises(VeilbandError, match="between 0 and 1"):
        estimate_tally(Tally(plan_for(SLEEP)), Asked(confidence=confidence))


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 4095])
def test_the_chi_square_tail_equals_scipys(freedom):
    for statistic in 0, 0.01, freedom, 1.1 * freedom + 30, 1e9:
        assert chi_square_tail(statistic, freedom) == pytest.approx(chi2.sf(statistic, freedom), rel=1e-6)
