import json

import numpy as np
import pytest

from tests.helpers import make_study, run, shared
from tests.stats.trials import least_coverage
from veilband.errors import DataError
from veilband.lab.simulate import Setting, simulate

STUDY = make_study((3, 2), epsilon=4, levels=[1], crosstabs=[["a1", "a0"]])
# Sorted, and longer than a block, so that drawing more from one block than from another would show.
TABLE = {"a0": np.repeat([0, 1, 2], [50_000, 30_000, 20_000]), "a1": np.arange(100_000) % 2}


def scores(**setting):
    return simulate([STUDY], TABLE, Setting(**setting))[0].scores


def test_the_seed_fixes_the_result():
    assert scores(trials=2, seed=-1) == scores(trials=2, seed=-1) != scores(trials=2, seed=1)


def test_every_row_reports_once_and_the_truth_is_the_tables():
    (outcome,) = simulate([STUDY], TABLE, Setting(trials=1, mix=[0, 1]))
    assert outcome.first_trial.answer.periods[0].estimates.reports_by_level == (0, 100_000)
    assert outcome.first_trial.truth[2] == [0.25, 0.15, 0.1] * 2


def test_resampled_runs_cover_the_truth_with_the_planned_margins():
    for score in scores(trials=200, participants=3000, hidden=(0, 0)):
        assert score.coverage >= least_coverage(200)
        assert score.margin == pytest.approx(score.planned_margin, rel=0.1)
    assert scores(trials=20, participants=30_000, hidden=(0, 0), assume_independent=True)[0].coverage < 0.5


def test_one_participant_is_enough_and_no_rows_are_not():
    assert all(score.margin > 0.4 for score in scores(trials=5, participants=1))
    for participants in None, 10:
        with pytest.raises(DataError, match="no rows"):
            simulate([STUDY], {"a0": [], "a1": []}, Setting(participants=participants))


def test_the_command_compares_mechanisms_and_budgets_on_real_data(tmp_path):
    command = "simulate", shared("studies/brfss.toml"), shared("data/brfss_2000.csv")
    variants = "--mechanism", "subset", "--mechanism", "projection", "--epsilon", 2, "--epsilon", 8
    totals = {}
    for row in json.loads(run(*command, *variants, "--format", "json").stdout)["scores"]:
        key = row["mechanism"], row["epsilon"]
        totals[key] = totals.get(key, 0) + row["squared_error"]
    assert totals["subset", 8] < totals["projection", 8] < totals["projection", 2]
    report = tmp_path / "report.html"
    table = run(*command, *variants[4:], "--trials", 2, "--link", "age=<30", "--html", report).stdout
    assert "times the best" in table
    assert "general_health" in report.read_text()
    assert "fits no category" in run(*command, "--link", "gender=x", status=1).stderr
