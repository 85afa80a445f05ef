import json

import numpy as np
import pytest

from tests.helpers import make_study, run, shared
from tests.stats.trials import least_coverage
from veilband.errors import DataError
from veilband.lab import population
from veilband.lab.simulate import Setting, simulation
from veilband.results.method import method
from veilband.stats.planner import plan_for
from veilband.stats.sizing import Sizing

STUDY = make_study((3, 2), epsilon=4, levels=[1], crosstabs=[["a1", "a0"]])
# Sorted, and longer than a block, so that drawing more from one block than from another would show.
TABLE = {"a0": np.repeat([0, 1, 2], [50_000, 30_000, 20_000]), "a1": np.arange(100_000) % 2}
TRIAL = make_study(
    epsilon=4,
    attributes=[{"name": "steps", "edges": [8000], "mean_range": [0, 20_000], "priority": 4}],
    groups=[{"name": "arm", "categories": ["control", "coaching", "unused"]}],
)
ARMS = {"arm": ["control", "coaching", "coaching"] * 100, "steps": [4000, 30_000, None] * 100}


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(population, "BLOCK_ROWS", 60_000)


def scores(study=STUDY, table=TABLE, **setting):
    with simulation(study, table, Setting(**setting)) as run:
        return run.scores([study])[0]


def test_the_seed_fixes_the_result():
    assert scores(trials=2, seed=-1) == scores(trials=2, seed=-1) != scores(trials=2, seed=1)


def test_every_row_reports_once_and_the_truth_is_the_tables():
    seen = []
    with simulation(STUDY, TABLE, Setting(trials=1, mix=[0, 1])) as run:
        first, (scored,) = run.first_trial(STUDY), run.scores([STUDY], lambda *step: seen.append(step))
    assert first.answer.periods[0].estimates.reports_by_level == (0, 100_000)
    assert first.truth[2] == [0.25, 0.15, 0.1] * 2
    errors = [(row["estimate"] - row["truth"]) ** 2 for row in first.rows()[:3]]
    assert scored[0].squared_error == pytest.approx(sum(errors))
    assert seen == [(60_000, 100_000), (100_000, 100_000)]


@pytest.mark.parametrize("keys", [{"per_device": 2}, {"waves": [0, 12]}])
def test_a_participant_sends_each_report_that_the_plan_counts_on(keys):
    study = STUDY.changed(rounds={"every": "week", "start": "2027-03-01", "end": "2027-05-31"} | keys)
    sizing = Sizing(plan_for(study))
    for score, figure, once in zip(
        scores(study, participants=5000), sizing.targets, scores(participants=5000), strict=True
    ):
        assert score.margin == pytest.approx(sizing.margin(figure, 5000), rel=0.06)
        assert score.margin < 0.92 * once.margin


def test_groups_and_means_are_held_against_their_own_truth():
    found = scores(TRIAL, ARMS, trials=200, participants=900)
    means = {score.among: score for score in found if score.true_mean is not None}
    truth = {None: 12_000, "arm=control": 4000, "arm=coaching": 20_000}
    assert {among: score.true_mean for among, score in means.items()} == pytest.approx(truth)
    for among, score in means.items():
        assert score.estimated_mean == pytest.approx(truth[among], abs=score.margin)
        assert score.margin < 3000
    assert len(found) == 6 and all(score.coverage >= least_coverage(200) for score in found)


def test_the_report_says_that_it_is_simulated_resampled_and_linked():
    with simulation(TRIAL, ARMS, Setting(participants=3000, hidden=(0, 0))) as run:
        result = run.first_trial(TRIAL)
    for words in (
        "a simulation",
        "3,000 draws with replacement from a table's 300 rows",
        "steps '<8000' were moved",
    ):
        assert words in method(result)
    assert result.mean_rows()[0]["truth"] == pytest.approx(12_000)
    assert (
        result.mean("steps", among={"arm": "coaching"}) - result.mean("steps", among={"arm": "control"})
    ).low > 0


def test_resampled_runs_cover_the_truth_with_the_planned_margins():
    for score in scores(trials=200, participants=3000, hidden=(0, 0)):
        assert score.coverage >= least_coverage(200)
        assert score.margin == pytest.approx(score.planned_margin, rel=0.1)
    assert scores(trials=20, participants=30_000, hidden=(0, 0), assume_independent=True)[0].coverage < 0.5


def test_one_participant_is_enough_and_no_rows_are_not():
    assert all(score.margin > 0.4 for score in scores(trials=5, participants=1))
    for participants in None, 10:
        with pytest.raises(DataError, match="no rows"):
            scores(STUDY, {"a0": [], "a1": []}, participants=participants)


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
