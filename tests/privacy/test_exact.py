"""Privacy by enumeration: every output of the real code, with its exact chance."""

from fractions import Fraction
from itertools import accumulate, product
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_study
from tests.privacy.scripted import exact_law, exact_law_of_masks, worst_ratio
from veilband import Study
from veilband.errors import DataError
from veilband.lab.audit import is_at_most_exp
from veilband.privacy.entropy import Noise
from veilband.privacy.odds import COIN_SIDES, coin_threshold, exp_below
from veilband.privacy.plan import CERTAIN, Plan, Question
from veilband.privacy.projection import Projection
from veilband.privacy.randomize import randomize_codes, randomize_one, true_cells
from veilband.privacy.rounding import grid_points
from veilband.privacy.sets import BitMasks
from veilband.privacy.subset import Subset
from veilband.stats.outcomes import mean_outcome
from veilband.stats.planner import plan_for
from veilband.study import limits
from veilband.study.attribute import SCALE

BUDGETS = [Fraction(1, 6400), Fraction(1), Fraction(20)]


def laws_of(randomiser):
    return [
        exact_law(lambda noise, cell=cell: randomiser.randomize(np.array([cell], np.uint16), noise).tobytes())
        for cell in range(randomiser.cells)
    ]


def record_ratio(plan, level):
    """The worst ratio over every pair of whole records and every encoded report."""
    shares = [question.chance for question in plan.questions if question.level == level]
    starts = accumulate(shares, initial=0)
    words = {start: Fraction(share, CERTAIN) for start, share in zip(starts, shares, strict=False)}

    def law(record):
        levels, codes = np.array([level], np.uint8), list(np.array(record, np.uint8)[:, None])
        return exact_law(lambda noise: randomize_codes(plan, levels, codes, noise).encoded().tobytes(), words)

    return worst_ratio([law(record) for record in product(*map(range, plan.study.sizes))])


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize(("cells", "size"), [(2, 1), (5, 1), (5, 2), (6, 3), (4, 3)])
def test_every_subset_is_within_the_budget(cells, size, budget):
    subset = Subset(cells, size, budget)
    laws = laws_of(subset)
    assert len(laws[0]) == comb(cells, size)
    assert worst_ratio(laws) == subset.likelihood_ratio
    assert is_at_most_exp(worst_ratio(laws), budget)
    support = sum(
        float(chance) * subset.support(np.frombuffer(answer, np.uint8)[None])
        for answer, chance in laws[0].items()
    )
    assert support == pytest.approx([subset.p] + [subset.q] * (cells - 1))


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize(("cells", "rows"), [(2, 7), (5, 3), (6, 1)])
def test_every_projection_is_within_the_budget(cells, rows, budget):
    projection = Projection(cells, rows, budget, "seed", 0)
    ratio = worst_ratio(laws_of(projection))
    assert ratio == projection.likelihood_ratio
    assert is_at_most_exp(ratio, budget)


@pytest.mark.parametrize("keys", [{"epsilon": 1}, {"epsilon": 6}, {"mechanism": "projection", "rows": 4}])
def test_a_whole_record_is_within_the_personal_budget(keys):
    study = make_study((3, 2), levels=[1], crosstabs=[["a0", "a1"]], **keys)
    for level in range(len(study.levels)):
        ratio = record_ratio(plan_for(study), level)
        assert is_at_most_exp(ratio, study.budget(level))
        assert not is_at_most_exp(ratio, study.budget(level) * Fraction(999, 1000)), "budget is wasted"


def test_a_hostile_plan_cannot_weaken_privacy():
    study = make_study((3, 2), levels=[1])
    questions = [Question(level, (1, 0), size, 2048) for level in (0, 1) for size in (1, 2)]
    assert is_at_most_exp(record_ratio(Plan(study, tuple(questions)), 0), study.budget(0))


def test_enumeration_rejects_a_coin_one_step_too_truthful():
    subset = Subset(5, 2, Fraction(1))
    subset.threshold += 1
    assert not is_at_most_exp(worst_ratio(laws_of(subset)), Fraction(1))


@given(st.fractions(Fraction(1, 6400), 20, max_denominator=10**6), st.integers(2, 4096), st.data())
def test_any_coin_rounds_toward_noise(budget, cells, data):
    size = data.draw(st.integers(1, cells - 1))
    for randomiser in (Subset(cells, size, budget), Projection(cells, size, budget, "seed", 0)):
        assert 0 < randomiser.threshold < COIN_SIDES
        assert is_at_most_exp(randomiser.likelihood_ratio, budget)
    assert is_at_most_exp(exp_below(budget), budget)
    assert not is_at_most_exp(exp_below(budget) * (1 + Fraction(1, 10**30)), budget)


def test_a_mean_is_within_the_personal_budget_and_keeps_its_expectation():
    attribute = {"name": "x", "mean_range": [0, 10]}
    study = Study.from_document({"name": "mean", "epsilon": 3, "attributes": [attribute]})
    plan = plan_for(study)
    (question,), randomiser = plan.questions, plan.randomiser(0)
    steps, laws = question.grid - 1, []
    for value in -5, 0, 0.1, 3.7, 10 / steps, 9.999, 10, 99, None:
        codes = [np.array([code], np.uint32) for code in study.codes({"x": value})]
        # All the draws on one side of this cut round alike, so two of them stand for the 2**24.
        cut = SCALE - int(codes[1][0]) * steps % SCALE
        rounding = {0: Fraction(cut, SCALE)} | ({cut: 1 - Fraction(cut, SCALE)} if cut < SCALE else {})
        law = exact_law(
            lambda noise, codes=codes: randomize_codes(plan, codes[0] * 0, codes, noise).answers[0].tobytes(),
            {0: Fraction(1)},
            {SCALE: rounding},
        )
        laws.append(law)
        support = sum(float(p) * randomiser.support(np.frombuffer(y, np.uint8)[None]) for y, p in law.items())
        shares = (support - randomiser.q) / (randomiser.p - randomiser.q)
        expected = [0, 1] if value is None else [min(max(value, 0), 10), 0]
        assert [shares[:-1] @ np.linspace(0, 10, question.grid), shares[-1]] == pytest.approx(
            expected, abs=1e-6
        )
    assert worst_ratio(laws) == randomiser.likelihood_ratio
    assert is_at_most_exp(worst_ratio(laws), study.budget(0))


@pytest.mark.parametrize("code", [0, 1, 1_234_567, SCALE - 1, SCALE])
def test_rounding_goes_up_for_exactly_its_part_of_the_draws(code):
    class EveryDraw:
        def below(self, count, bound):
            return np.arange(bound, dtype=np.uint32)

    assert grid_points(np.array([code], np.uint32), limits.GRID, EveryDraw()).sum(dtype=np.int64) == code * (
        limits.GRID - 1
    )


def test_a_mean_rounded_within_its_band_keeps_both_its_band_and_its_expectation():
    """Each mean of 40,000 roundings misses by a fiftieth of a step with a chance below 1e-13 (Hoeffding)."""
    attribute = {"name": "x", "edges": [-3, 1, 4, 12], "mean_range": [0, 10]}
    study = Study.from_document({"name": "mean", "epsilon": 3, "attributes": [attribute]})
    plan, rows = Plan(study, (Question(0, (1, 0), 1, CERTAIN, 11),)), np.zeros(40_000, np.intp)
    values, members = mean_outcome(study, 0).scores(plan, 0)
    for value in -9, -1, 0.3, 1, 3.99, 4, 7.7, 11, 50, None:
        codes = list(np.array(study.codes({"x": value}))[:, None])
        cells = true_cells(plan, 0, codes, rows, Noise.fresh())
        assert set((cells % 6).tolist()) == {study.attributes[0].code(value)}
        assert set(members[cells]) == {value is not None}
        assert 10 * values[cells].mean() == pytest.approx(min(max(value or 0, 0), 10), abs=3 / 50)


def mask_law(masks, anchor):
    return exact_law_of_masks(
        lambda noise: masks.around(np.array([anchor], np.uint16), noise).tobytes(), masks.cells
    )


@pytest.mark.parametrize(("cells", "size", "anchor"), [(3, 2, 1), (4, 2, 0), (4, 3, 3)])
def test_every_mask_around_its_anchor_is_equally_likely(cells, size, anchor):
    law = mask_law(BitMasks(cells, size), anchor)
    assert all(mask[0] >> anchor & 1 and mask[0].bit_count() == size for mask in law)
    assert list(law.values()) == [Fraction(1, comb(cells - 1, size - 1))] * comb(cells - 1, size - 1)


def test_enumeration_rejects_masks_that_start_unevenly():
    class Uneven(BitMasks):
        def _rough_masks(self, count, noise):
            return super()._rough_masks(count, noise) & np.uint64(0b011)

    assert len(set(mask_law(Uneven(3, 2), 1).values())) > 1


@pytest.mark.parametrize("mechanism", ["subset", "projection"])
@pytest.mark.parametrize(
    ("level", "codes"),
    [
        (0, [200, 0]),
        (0, [0, 2]),
        (0, [-1, 0]),
        (0, [65536, 0]),
        (0, [0.5, 0]),
        (0, [10**30, 0]),
        (0, [0]),
        (99, [0, 0]),
    ],
)
def test_the_randomiser_checks_its_own_domain(mechanism, level, codes):
    plan = plan_for(make_study(mechanism=mechanism))
    with pytest.raises(DataError, match="nothing was randomised"):
        randomize_one(plan, level, codes)
    with pytest.raises(DataError, match="nothing was randomised"):
        plan.randomiser(0).randomize(np.array([plan.randomiser(0).cells], np.uint16), Noise.fresh())


def test_even_odds_give_half_the_sides():
    assert coin_threshold(Fraction(1)) == COIN_SIDES // 2
