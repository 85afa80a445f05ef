from hashlib import sha256
from itertools import combinations
from math import ceil, exp, log

import msgspec
import numpy as np
import pytest

from tests.helpers import make_study
from veilband import Study
from veilband.mechanisms import MOST_ROWS
from veilband.stats.planner import plan_for
from veilband.stats.variance import category_variance, coverage_of
from veilband.study import limits

SIZES = (5, 4, 6, 3, 8, 2)


def answer_variance(cells, budget):
    """From the textbook, over every size: a subset answer's variance, in units of the sampling variance."""
    size = np.arange(1, cells)
    p = size * exp(budget) / (size * exp(budget) + cells - size)
    q = (size - p) / (cells - 1)
    return ((p * (1 - p) + (cells - 1) * q * (1 - q)) / (p - q) ** 2).min() / (1 - 1 / cells) + 1


def spreads(study):
    return np.array([1 - 1 / study.cells(target) for target in study.targets])


def planned_error(study, level):
    covers = map(coverage_of(plan_for(study)), study.targets)
    return (
        spreads(study) / [each.by_level[level] @ (each.chances * each.precision) for each in covers]
    ).sum()


def least_error(study, level):
    """The optimum over every possible group."""
    positions, budget = range(len(study.sizes)), study.budget(level)
    groups = [group for count in positions for group in combinations(positions, count + 1)]
    groups = [group for group in groups if study.cells(group) <= limits.CELLS]
    gains = np.array([[set(target) <= set(group) for group in groups] for target in study.targets])
    gains = gains / [answer_variance(study.cells(group), budget) for group in groups]
    chances = np.ones(len(groups))
    for _ in range(500):
        chances *= np.sqrt(spreads(study) / (gains @ chances) ** 2 @ gains)
        chances /= chances.sum()
    return (spreads(study) / (gains @ chances)).sum()


@pytest.mark.parametrize("epsilon", [1, 4, 8, 14])
@pytest.mark.parametrize(
    ("sizes", "crosstabs"),
    [(SIZES, []), (SIZES, [["a5", "a0"], ["a0", "a1"]]), ((2,) * 7, []), ((40, 3, 9), [])],
)
def test_every_level_is_near_the_best_possible_design(sizes, crosstabs, epsilon):
    study = make_study(sizes, epsilon=epsilon, levels=["2/3", 1], crosstabs=crosstabs)
    for level, allowed in enumerate([1.04, 1.04, 1.08]):  # the last also pays for its pairs
        assert 0.99 < planned_error(study, level) / least_error(study, level) < allowed


@pytest.mark.parametrize(("epsilon", "gain"), [(1, 1.05), (4, 1.25), (6, 2.4), (8, 4.4)])
def test_the_plan_beats_sampling_an_attribute_and_splitting_the_budget(epsilon, gain):
    study = make_study(SIZES, epsilon=epsilon, levels=[1])
    sampling = spreads(study) @ [6 * answer_variance(size, epsilon) - 1 for size in SIZES]
    splitting = spreads(study) @ [answer_variance(size, epsilon / 6) - 1 for size in SIZES]
    assert min(sampling, splitting) > gain * (planned_error(study, 1) - spreads(study).sum())


@pytest.mark.parametrize("mechanism", ["subset", "projection"])
@pytest.mark.parametrize("epsilon", [0.01, 20])
def test_every_level_covers_every_target_at_the_limits(mechanism, epsilon):
    crosstabs = [[f"a{at}", f"a{(at + 9) % 64}"] for at in range(64)]
    sizes = [(2, 1024, 3, 4, 2, 2, 64, 2)[at % 8] for at in range(64)]
    study = make_study(sizes, epsilon=epsilon, mechanism=mechanism, crosstabs=crosstabs, levels=[0.5, 1])
    plan = plan_for(study)
    assert all(coverage_of(plan)(target).by_level.any(axis=1).all() for target in study.targets)
    assert len(plan.questions) <= 2 * len(study.targets) * len(study.levels)


def test_plans_are_the_same_on_every_machine():
    # Reports name their question by number, so other plans would misread the bytes that `randomize` gave.
    studies = [make_study(SIZES * 2, epsilon=e, crosstabs=[["a1", "a0"]]) for e in (1, 4, 9)]
    questions = [plan_for(study).questions for study in [*studies, make_study(SIZES, epsilon=4)]]
    assert sha256(msgspec.json.encode(questions)).hexdigest()[:16] == "ee73ac3c7391847f"


@pytest.mark.parametrize("mechanism", ["subset", "projection"])
def test_a_priority_of_16_asks_four_times_as_often(mechanism):
    document = make_study((3, 3), epsilon=0.5, levels=[1], mechanism=mechanism).to_document()
    document["attributes"][0]["priority"] = 16
    first, second = plan_for(Study.from_document(document)).questions[:2]
    assert first.chance / second.chance == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("epsilon", [0.5, 1, 2, 3, 4, 6, 8])
def test_a_mean_alone_is_about_as_good_as_duchis_or_the_piecewise_mechanism(epsilon):
    attributes = [{"name": "x", "mean_range": [-1, 1], "required": True}]
    plan = plan_for(Study.from_document({"name": "m", "epsilon": epsilon, "attributes": attributes}))
    values, (a, b) = 2 * np.random.default_rng(0).beta(2, 4, 5000) - 1, plan.randomiser(0).terms
    points = np.linspace(-1, 1, plan.questions[0].grid)
    squares, root = np.mean(values**2), exp(epsilon / 2)
    ours = a * points @ points + b * np.interp(values, points, points**2).mean() - squares
    duchi = ((exp(epsilon) + 1) / (exp(epsilon) - 1)) ** 2 - squares
    assert ours < 1.1 * min(duchi, squares / (root - 1) + (root + 3) / (3 * (root - 1) ** 2))


@pytest.mark.parametrize("mechanism", ["subset", "projection"])
def test_every_level_covers_a_mean_in_the_largest_cross_tab(mechanism):
    attributes = [
        {"name": "x", "edges": [1, 2], "mean_range": [0, 3]},
        {"name": "wide", "categories": list(range(1024)), "required": True},
        {"name": "y", "mean_range": [0, 1]},
    ]
    keys = {"epsilon": 20, "levels": [1], "mechanism": mechanism, "crosstabs": [["wide", "x"]]}
    study = Study.from_document({"name": "m", "attributes": attributes} | keys)
    assert study.mean_targets == ((3,), (1, 3), (4,))
    assert all(
        coverage_of(plan_for(study))(target).by_level.any(axis=1).all() for target in study.mean_targets
    )


def test_projection_asks_each_target_evenly_with_the_rows_of_the_formula():
    study = make_study(
        (4, 9), mechanism="projection", expected_users=5000, crosstabs=[["a1", "a0"]], levels=[1]
    )
    top = [question for question in plan_for(study).questions if question.level == 1]
    assert [(q.attributes, q.chance) for q in top] == [((0,), 1366), ((1,), 1365), ((1, 0), 1365)]
    assert top[1].size == ceil(log(10) * log(40) / (log(18 / 0.05) / (2.0**2 * 5000)))
    assert {question.size for question in plan_for(study.changed(rows=3)).questions} == {3}
    huge = study.changed(epsilon=20, expected_users=10**10)
    assert {question.size for question in plan_for(huge).questions} == {MOST_ROWS}


def test_the_variance_terms_equal_those_of_every_possible_answer():
    study = make_study((3, 4), epsilon=2, levels=["1/2"], crosstabs=[["a0", "a1"]])
    plan, joint = plan_for(study), np.random.default_rng(0).dirichlet(np.ones(12))
    covered = coverage_of(plan)((0,))
    row = next(at for at, n in enumerate(covered.numbers) if plan.questions[n].attributes == (0, 1))
    randomiser = plan.randomiser(covered.numbers[row])
    assert randomiser.size > 2
    subsets = np.array([np.isin(range(12), each) for each in combinations(range(12), randomiser.size)])
    chances = np.where(subsets, np.e, 1.0) @ joint
    chances /= chances.sum()
    estimates = (subsets.reshape(-1, 3, 4).sum(axis=2) - covered.false_support[row]) / covered.lift[row]
    truth = joint.reshape(3, 4).sum(axis=1)
    assert chances @ estimates == pytest.approx(truth)
    assert chances @ (estimates - truth) ** 2 == pytest.approx(category_variance(covered.terms[row], truth))
