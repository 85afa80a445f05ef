import json
import re

import numpy as np
import pytest

import veilband as vb
from tests.helpers import make_study, run
from tests.stats.trials import draw, figures, figures_of, reports_of
from veilband import Study, VeilbandError
from veilband.cli.assumptions import parse_mix
from veilband.cli.plan import note_sizing
from veilband.stats.estimator import Asked, estimate_tally
from veilband.stats.planner import plan_for
from veilband.stats.sizing import Sizing
from veilband.stats.tally import Tally

ROUNDS = {"every": "day", "start": "2027-03-01", "end": "2027-03-08", "per_device": 4}
STUDY = """
name = "walk"
epsilon = 2
levels = [1]
[[attributes]]
name = "steps"
edges = [5000, 10000]
[[attributes]]
name = "=1+1"
categories = ["a", "b"]
"""


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize(
    "keys",
    [{"epsilon": 2}, {"epsilon": 9}, {"mechanism": "projection"}, {"mechanism": "projection", "rows": 900}],
)
def test_margins_match_the_intervals_of_a_real_run(keys, independent):
    study = make_study((4, 3, 2), levels=["2/3", 1], crosstabs=[["a1", "a2"]], rounds=ROUNDS, **keys)
    rng, mix, people = np.random.default_rng(0), [0.2, 0.3, 0.5], 80_000
    codes, levels = draw(rng, np.full((4, 3, 2), 1 / 24), people), rng.choice(3, people, p=mix)
    rounds = [Tally.of(reports_of(rng, study, codes, levels)) for _ in range(4)]
    half = Tally.of(reports_of(rng, study, [column[::2] for column in codes], levels[::2]))
    sizing = Sizing(plan_for(study), mix, confidence=0.9, assume_independent=independent)
    for tally, pooled in (sum(rounds), 8), (half, 1):
        found = estimate_tally(
            tally, Asked(confidence=0.9, assume_independent=independent), rounds_pooled=pooled
        )
        widths = [
            np.ptp(figures([each])[2:], axis=0).mean() / 2 for each in found.attributes + found.crosstabs
        ]
        planned = [sizing.margin(each, people, per_round=pooled == 1) for each in sizing.targets]
        assert widths == pytest.approx(planned, rel=0.05)


def test_margins_of_means_and_within_groups_match_a_real_run():
    attributes = [
        {"name": "x", "edges": [0.25, 0.5, 0.75], "mean_range": [0, 1], "required": True},
        {"name": "y", "categories": [0, 1, 2], "required": True},
    ]
    keys = {"levels": [1], "crosstabs": [["x", "y"]], "groups": [{"name": "arm", "categories": [0, 1]}]}
    study = Study.from_document({"name": "m", "epsilon": 4, "attributes": attributes} | keys)
    rng, people = np.random.default_rng(0), 200_000
    table = {"x": rng.random(people), "y": rng.integers(3, size=people), "arm": rng.integers(2, size=people)}
    real = figures_of(vb.tally(study, vb.randomize(study, table, rng.choice([0.5, 1], people))))
    sizing = Sizing(plan_for(study))
    planned = {
        (*each.attributes, *each.within, bool(each.range_width)): sizing.margin(each, people)
        for each in sizing.figures
    }
    for key, figure in {
        ("x", True): real.mean("x"),
        ("x", "arm", True): real.mean("x", among={"arm": 1}),
        ("x", "arm", False): real.share("x", below=0.25, among={"arm": 1}),
        ("x", "y", False): real.share("x", below=0.25, among={"y": 2}),
        ("y", "x", False): real.share("y", categories=[0], among={"x": "<0.25"}),
    }.items():
        assert (figure.high - figure.low) / 2 == pytest.approx(planned[key], rel=0.15), key


def test_the_participants_needed_are_the_fewest_that_reach_the_margin():
    sizing = Sizing(plan_for(make_study((5, 2), rounds=ROUNDS)))
    figure = sizing.targets[0]
    for per_round in False, True:
        need = sizing.needed(figure, 0.02, per_round)
        assert sizing.margin(figure, need, per_round) <= 0.02 < sizing.margin(figure, need - 1, per_round)


def test_no_number_of_people_undoes_a_projection_with_few_rows():
    sizing = Sizing(plan_for(make_study(mechanism="projection", rows=16)))
    assert {sizing.needed(each, 0.02, once) for each in sizing.targets for once in (False, True)} == {None}


@pytest.mark.parametrize(
    ("function", "amount", "mix"),
    [(Sizing.margin, amount, None) for amount in (0, -1, 10**11, np.nan)]
    + [(Sizing.needed, amount, None) for amount in (0, 3, np.nan)]
    + [(Sizing.margin, 10, mix) for mix in ([], [1], [0, 0], [2, -1], [1, np.nan], [1e308, 1e308])],
)
def test_bad_input_is_refused(function, amount, mix):
    with pytest.raises(VeilbandError):
        sizing = Sizing(plan_for(make_study(levels=[1])), mix)
        function(sizing, sizing.targets[0], amount)


def test_a_mix_is_numbers_or_weights_with_numbers():
    study = make_study(levels=["3/4", 1])
    assert parse_mix(study, "1, 2,3") == [1, 2, 3]
    assert parse_mix(study, "1/2=30%, 1=60%,0.7=10") == [40, 0, 60]
    for text in "", "a,b,c", "1=x", "2=1", "1,1=2":
        with pytest.raises(VeilbandError):
            parse_mix(study, text)


def test_init_is_told_the_margins_and_warned_of_wide_ones(capsys):
    def said(**keys):
        note_sizing(plan_for(make_study(**keys)))
        return capsys.readouterr().err

    assert said() == ""
    assert "points for a0" in said(expected_users=10**6)
    assert "Warning" not in said(expected_users=10**6)
    assert "margins are wider than ±10 points" in said(expected_users=100)
    assert "in a single round" in said(expected_users=2000, rounds=ROUNDS | {"per_device": 1})


def test_the_command_prints_each_format(tmp_path):
    (file := tmp_path / "study.toml").write_text(STUDY)
    document = json.loads(
        run("plan", file, "--participants", 5000, "--mix", "1=1", "--format", "json").stdout
    )
    sizing = Sizing(plan_for(Study.load(file)), [0, 1])
    expected = [sizing.margin(each, 5000) for each in sizing.targets]
    assert [row["margin"] for row in document["attributes"]] == expected
    assert document["levels"][0]["best_guess"] == pytest.approx(np.e / (1 + np.e))
    table = run("plan", file, "--participants", 50)
    assert "right guesses" in table.stdout
    assert "Warning" in table.stderr
    assert "\n'=1+1," in run("plan", file, "--format", "csv").stdout
    assert "0.03 for ±3 points" in run("plan", file, "--margin", 3, status=1).stderr


def test_the_command_allows_for_all_reports_thin_groups_and_dishonest_devices(tmp_path):
    rounds = '[rounds]\nevery = "day"\nstart = 2027-03-01\nend = 2027-03-03\nper_device = 3\n'
    (file := tmp_path / "study.toml").write_text(f'crosstabs = [["steps", "=1+1"]]{STUDY}{rounds}')
    done = run("plan", file, "--participants", 3000, "--format", "json")
    document = json.loads(done.stdout)
    assert document["levels"][0]["best_guess"] == pytest.approx(np.e**3 / (1 + np.e**3))
    assert [(row["attribute"], row["within"]) for row in document["figures"]] == [
        ("steps", "=1+1"),
        ("=1+1", "steps"),
    ]
    assert (
        max(row["margin_per_round"] for row in document["attributes"])
        < 0.1
        < document["figures"][1]["margin"]
    )
    assert "margins within groups are wider" in done.stderr
    assert all(row["dishonest_shift"] > 0.01 for row in document["attributes"])
    assert "1% of the devices were dishonest" in run("plan", file).stdout


def test_the_command_says_when_a_total_passes_the_default_cap(tmp_path):
    rounds = '[rounds]\nevery = "week"\nstart = 2027-03-01\nend = 2027-03-03\nwaves = [0, 4, 8, 12, 16]\n'
    (file := tmp_path / "study.toml").write_text(STUDY + rounds)
    assert "from the weight 1 up, the study's total passes" in run("plan", file).stderr
    assert "cap" not in run("plan", file, "--epsilon", 1.6).stderr
    assert "Even at its strictest level" in run("plan", file, "--epsilon", 4, status=1).stderr


def test_the_command_gives_the_participants_to_detect_a_difference(tmp_path):
    groups = '[[groups]]\nname = "arm"\ncategories = ["a", "b"]\n'
    (file := tmp_path / "study.toml").write_text(STUDY + groups)
    asked = ("plan", file, "--difference", 0.1, "--attribute", "steps", "--at-least", 10000)
    (row,) = json.loads(run(*asked, "--format", "json").stdout)["power"]
    assert (row["figure"], row["between"]) == ("steps: >=10000", "arm")
    assert re.search(
        r">=10000 +10 points +80%", run(*asked, "--participants", row["participants_needed"]).stdout
    )
    for wrong, status, message in [
        (("--difference", 10), 1, "0.1 is 10 points"),
        (("--difference", 0.1, "--between", "site"), 1, "no group 'site'"),
        (("--difference", 0.1, "--between", "period"), 1, "one period"),
        (("--difference", 0.1, "--mean"), 1, "needs mean_range"),
        (("--between", "arm"), 2, "--difference"),
    ]:
        assert message in run("plan", file, *wrong, status=status).stderr
