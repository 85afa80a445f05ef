"""`vb.randomize`, `vb.tally` and `vb.estimate`, as a user calls them."""

import numpy as np
import pandas as pd
import pytest

import veilband as vb
from tests.helpers import make_study, shared
from veilband.sources.tables.counts import count_table


@pytest.mark.parametrize("mechanism", ["subset", "projection"])
@pytest.mark.parametrize(
    ("name", "data"), [("brfss", "brfss_2000.csv"), ("lifesnaps", "lifesnaps_daily.csv")]
)
def test_intervals_hold_the_true_shares_of_real_data(name, data, mechanism):
    """Some 25 intervals at 1 − 1e-9 each: a false-alarm rate below 1e-7. The twin reverses the truth."""
    study = vb.Study.load(shared(f"studies/{name}.toml")).changed(mechanism=mechanism)
    table = pd.concat([pd.read_csv(shared(f"data/{data}"))] * 10)
    weights = np.random.default_rng(0).uniform(1 / 6, 1, len(table))
    rows = vb.estimate(study, vb.randomize(study, table, weights), confidence=1 - 1e-9).rows()
    truth = np.concatenate(count_table(study, table).attributes) / len(table)

    def covered(shares):
        return all(row["low"] <= share <= row["high"] for row, share in zip(rows, shares, strict=True))

    assert covered(truth)
    assert not covered(truth[::-1])
    labels = [(each.name, category) for each in study.attributes for category in each.categories]
    assert [(row["attribute"], row["category"]) for row in rows] == labels
    assert all(0 <= row["low"] <= row["estimate"] <= row["high"] <= 1 for row in rows)
    assert sum(row["estimate"] for row in rows) == pytest.approx(len(study.attributes))


def test_reports_their_bytes_and_added_tallies_give_one_result():
    study = make_study()
    reports = vb.randomize(study, {"a0": [0, 1, 2, 3] * 50, "a1": [0, 1] * 100}, weights=[0.5, 1] * 100)
    encoded = list(reports)
    in_parts = vb.tally(study, encoded[:70]) + vb.tally(study, encoded[70:])
    expected = vb.estimate(study, reports).rows()
    assert vb.estimate(make_study(), encoded).rows() == vb.estimate(study, in_parts).rows() == expected


def test_groups_come_from_the_table_and_are_given_again_with_stored_bytes():
    groups = [{"name": "arm", "categories": ["control", "coaching"]}, {"name": "age", "edges": [40, 65]}]
    study = make_study(groups=groups)
    known = {"arm": ["control"] + ["Coaching"] * 3, "age": [70, 20, "40 to <65", 64]}
    reports = vb.randomize(study, known | {"a0": [0] * 4, "a1": [1] * 4})
    tally = vb.tally(study, reports)
    assert {stratum: tally.among([stratum]).reports for stratum in tally.strata} == {2: 1, 3: 1, 4: 2}
    assert vb.tally(study, list(reports), groups=known) == tally
    for call, message in [
        (lambda: vb.estimate(study, list(reports)), "groups=table.*'arm', 'age'"),
        (lambda: vb.tally(study, list(reports)[1:], groups=known), "4 rows for 3 reports"),
        (lambda: vb.tally(study, tally, groups=known), "Leave it out"),
        (lambda: vb.randomize(study, {"a0": [0], "a1": [0], "age": [1]}), "no column 'arm'"),
        (lambda: vb.randomize(study, {"a0": [0], "a1": [0], "age": [1], "arm": [None]}), "row 1.*no value"),
    ]:
        with pytest.raises(vb.VeilbandError, match=message):
            call()


def test_no_rows_give_no_numbers():
    study = make_study()
    assert vb.estimate(study, vb.randomize(study, {"a0": [], "a1": []})).rows() == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda reports: vb.estimate(make_study(epsilon=3), reports), "another study"),
        (lambda reports: vb.estimate("study.toml", reports), "Study.load"),
        (lambda reports: vb.estimate(make_study(), None), "randomize"),
        (lambda reports: vb.estimate(make_study(), reports, confidence=95), "onfidence"),
        (lambda reports: vb.randomize(make_study(), {"a0": [0], "a1": [0]}, weights=0.1), "weight"),
        (lambda reports: vb.randomize(make_study(), 7), "table"),
    ],
)
def test_misuse_is_a_clear_error(call, message):
    with pytest.raises(vb.VeilbandError, match=message):
        call(vb.randomize(make_study(), {"a0": [0], "a1": [0]}))
