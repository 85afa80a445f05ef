"""Privacy by enumeration: every output of the real code, with its exact chance."""

from fractions import Fraction
from itertools import accumulate, product
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_study
from tests.privacy.scripted import exact_law, worst_ratio
from veilband.lab.audit import is_at_most_exp
from veilband.privacy.odds import COIN_SIDES, coin_threshold, exp_below
from veilband.privacy.plan import CERTAIN, Plan, Question
from veilband.privacy.projection import Projection
from veilband.privacy.randomize import randomize_codes
from veilband.privacy.subset import Subset
from veilband.stats.planner import plan_for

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


def test_even_odds_give_half_the_sides():
    assert coin_threshold(Fraction(1)) == COIN_SIDES // 2
