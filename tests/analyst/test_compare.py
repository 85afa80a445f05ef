"""`analyst compare` and `--among` on a trial with waves, through the real services."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

from tests.analyst.trial import add_reports, start_trial
from tests.helpers import run
from tests.results.answers import TRIAL
from veilband import VeilbandError
from veilband.cli.analyst import analyst as commands

WAVES = {"every": "week", "start": "2027-03-01", "end": "2027-03-31", "waves": [0, 12]}
TOLERANCE = 0.1  # The noise is seeded.


@pytest.fixture(scope="module")
def trial(services, tmp_path_factory):
    """Both arms begin with 20% active. Coaching takes that to 70%, and 6 of its late reports are waiting."""
    analyst = start_trial(
        services, TRIAL.changed(name="waves", rounds=WAVES), tmp_path_factory.mktemp("home")
    )
    for number, arm, active in (
        (0, "control", 0.2),
        (0, "coaching", 0.2),
        (1, "control", 0.2),
        (1, "coaching", 0.7),
    ):
        add_reports(services, analyst, number, arm, 2000, active)
    add_reports(services, analyst, 1, "coaching", 6)
    return analyst


def ask(trial, words):
    """Run a command in this process, which saves a start of Python."""
    return CliRunner().invoke(commands, [*words.split(), "--home", str(trial.home)])


def test_the_command_gives_the_effect_in_the_latest_wave_as_the_library_does(trial):
    done = run(
        "analyst",
        "compare",
        "steps",
        "--between",
        "arm",
        "--at-least",
        8000,
        "--format",
        "json",
        "--home",
        trial.home,
    )
    document, result = json.loads(done.stdout), trial.query(by="round")
    coached, control = (
        result.share("steps", at_least=8000, among={"arm": arm}, period="week 12")
        for arm in ("coaching", "control")
    )
    for part, figure in (("differences", coached - control), ("ratios", coached / control)):
        (row,) = document[part]
        assert [row["estimate"], row["low"], row["high"]] == pytest.approx(
            [figure.estimate, figure.low, figure.high]
        )
    assert document["differences"][0]["estimate"] == pytest.approx(0.5, abs=TOLERANCE)
    assert (document["reports"], document["waiting"]) == (4006, 6)
    assert "unlikely to be chance" in done.stderr


@pytest.mark.parametrize(
    ("options", "difference", "scale"),
    [
        ("--between arm --below 4000 --wave 0", 0, 1),
        ("--between arm --category >=8000 --reference coaching", -0.5, 1),
        ("--between period --at-least 8000 --among arm=coaching", 0.5, 1),
        ("--between period --at-least 8000 --among arm=control", 0, 1),
        ("--between arm --mean", 0.5, 8000),
        ("--between smoker --at-least 8000", 0, 1),
    ],
)
def test_each_kind_of_comparison_finds_what_was_planted(trial, options, difference, scale):
    rows = list(csv.DictReader(io.StringIO(ask(trial, f"compare steps {options} --format csv").stdout)))
    assert [row["figure"].split()[-1] for row in rows[2:]] == ["difference", "ratio"]
    assert float(rows[2]["estimate"]) / scale == pytest.approx(difference, abs=TOLERANCE)


def test_the_table_names_its_wave_and_its_reference(trial):
    table = ask(trial, "compare steps --between arm").stdout
    for words in ("4,006 reports (6 waiting) · week 12", "Mean of Daily steps", "Difference from control"):
        assert words in table


def test_a_query_among_a_group_says_so_in_every_format(trial):
    asking = "query --among Arm=coaching --by round"
    assert "among arm = coaching · 4,006 reports (6 waiting) · week 0 to week 12" in ask(trial, asking).stdout
    assert json.loads(ask(trial, f"{asking} --format json").stdout)["among"] == {"arm": ["coaching"]}
    rows = list(csv.DictReader(io.StringIO(ask(trial, f"{asking} --format csv").stdout)))
    assert {row["group"] for row in rows} == {"arm = coaching"}
    active = {row["period"]: float(row["estimate"]) for row in rows if row["category"] == ">=8000"}
    assert active == pytest.approx({"week 0": 0.2, "week 12": 0.7}, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare steps --between arms", "Did you mean 'arm'"),
        ("compare step --between arm", "Did you mean 'steps'"),
        ("compare steps --between arm --at-least 7000", "Choose from 4000, 8000"),
        ("compare steps --between arm --at-least nan", "not an edge"),
        ("compare steps --between arm --mean --below 4000", "only one of"),
        ("compare smoker --between arm", "--category with one of 'no', 'yes'"),
        ("compare smoker --between arm --mean", "no mean of 'smoker'"),
        ("compare steps --between arm --wave 6", "no wave '6'"),
        ("compare steps --between period --wave 0", "only to compare groups"),
        ("compare steps --between arm --among arm=control", "Only 'control' has estimates"),
        ("query --among arm", "Give GROUP=CATEGORY"),
        ("query --among arm=placebo", "no category 'placebo'"),
        ("query --among smoker=no", "no group 'smoker'"),
    ],
)
def test_a_wrong_request_says_what_to_do(trial, words, message):
    done = ask(trial, words)
    assert done.exit_code
    assert message in (str(done.exception) if isinstance(done.exception, VeilbandError) else done.stderr)
