from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.helpers import make_study
from veilband.errors import DataError
from veilband.sources.tables.codes import weight_levels

FOUR = make_study([2] * 6, levels=["1/6", "1/3", "5/6", 1])
TWENTY = make_study([2] * 30)
FORMS = [list, np.array, pd.Series, pl.Series, pa.array, lambda values: pd.Series(values, dtype="Float64")]


@pytest.mark.parametrize("study", [FOUR, TWENTY])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_levels_agree_with_the_rule_beside_every_edge(study, dtype):
    edges = np.array([*study.weight_edges[1:-1], *map(float, study.levels[1:-1])], dtype)
    weights = np.concatenate([edges, np.nextafter(edges, dtype(0)), np.nextafter(edges[:-1], dtype(1))])
    weights = weights[weights <= 1]
    levels = weight_levels(study, weights, len(weights))
    assert levels.dtype == np.uint8
    assert levels.tolist() == [study.level_for(weight) for weight in weights]


@pytest.mark.parametrize("form", FORMS)
def test_one_weight_a_row(form):
    assert weight_levels(FOUR, form([1 / 6, 0.5, 1.0]), 3).tolist() == [0, 1, 3]


def test_fractions_and_whole_numbers():
    assert weight_levels(FOUR, ["1/3", Fraction(5, 6), 1], 3).tolist() == [1, 2, 3]
    assert weight_levels(FOUR, np.ones(2, int), 2).tolist() == [3, 3]
    assert weight_levels(FOUR, [], 0).tolist() == []


@pytest.mark.parametrize("weight", [0.5, "1/3", Fraction(1, 3), np.float32(0.5), np.array(0.5)])
def test_one_weight_for_all(weight):
    assert weight_levels(FOUR, weight, 2).tolist() == [1, 1]


@pytest.mark.parametrize("study", [FOUR, TWENTY])
@pytest.mark.parametrize("wrong", [0.0, -1.0, 1.001, np.nan, np.inf, None])
def test_a_wrong_weight_is_named_by_its_row(study, wrong):
    for form in FORMS:
        with pytest.raises(DataError, match=r"row 2 \(index 1\): The weight .* to 1"):
            weight_levels(study, form([1.0, wrong, 1.0]), 3)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1.0], "1 weights for 2 rows"),
        ([[1], [1]], "flat array"),
        ([[1], [1, 1]], "flat array"),
        ({0: 1, 1: 1}, "flat array"),
        (np.ma.array([1.0, 1.0], mask=[False, True]), "index 1"),
        (np.ones(2, bool), "index 0"),
        (None, "The weight None"),
    ],
)
def test_what_is_no_weights_is_refused(weights, message):
    with pytest.raises(DataError, match=message):
        weight_levels(FOUR, weights, 2)
