"""A whole two-arm trial, from the roster to the archive, as its lead, wearers and analyst would run it."""

import csv
import json
import tomllib

import pytest

from tests.deployment import DATABASES, deployed
from tests.device.world import World, day
from tests.helpers import run
from veilband import Analyst, Study, VeilbandError

# The trial lies in the past, since `prune` wants this machine's clock to agree that it is over.
OPENING = -900
STUDY = f"""
name = "walking"
epsilon = 20.0
lowest_weight = "1/2"
levels = ["1/2", 1]

[about]
contact = "office@example.org"

[rounds]
every = "week"
start = {day(OPENING)}
end = {day(OPENING + 13)}
waves = [0, 12]
grace_days = 3

[[groups]]
name = "arm"
categories = ["control", "coaching"]

[[attributes]]
name = "steps"
edges = [8000]
"""
ARMS = {f"P{number:02}": ("control", "coaching")[number % 2] for number in range(48)}
FORGETFUL, NEW_PHONE, TIGHTENS, LEAVES = "P00", "P02", "P04", "P06"


def steps(label, wave):
    """A quarter of each arm walks far at first. After coaching, three quarters do."""
    far = int(label[1:]) // 2 % 4 < (3 if wave and ARMS[label] == "coaching" else 1)
    return {"steps": 11_000 if far else 3000}


def table(*arguments):
    return list(csv.DictReader(run(*arguments, "--format", "csv").stdout.splitlines()))


@pytest.mark.parametrize("database", DATABASES)
def test_a_whole_trial(tmp_path, database):
    study_file, people, site = tmp_path / "study.toml", tmp_path / "people.csv", tmp_path / "site"
    study_file.write_text(STUDY)
    people.write_text("label,arm\n" + "".join(f"{label},{arm}\n" for label, arm in ARMS.items()))
    with deployed(site, Study.load(study_file), database) as services:
        world, devices = World(services, tmp_path), {}
        invited = table("authority", "invite", site, "--role", "device", "--participants", people, "--links")
        links = {row["label"]: row["link"] for row in invited}
        # Three join a day, so the last six come after the first end of enrolment.
        joining_days = {label: OPENING + at // 3 for at, label in enumerate(links)}

        def baseline(labels):
            for label in labels:
                world.turn_to(joining_days[label])
                devices[label] = world.join(links[label], "least private", tmp_path / label, cap=40)
                assert devices[label].report(steps(label, 0)) == "sent"

        baseline(list(links)[:42])
        with pytest.raises(VeilbandError, match="has ended"):
            baseline(["P42"])
        later_end = tomllib.loads(STUDY)["rounds"] | {"end": day(OPENING + 20)}
        world.amend(Study.load(study_file), rounds=later_end, about={"contact": "desk@example.org"})
        baseline(list(links)[42:])

        world.turn_to(OPENING + 40)
        new_link = run("authority", "reissue", site, NEW_PHONE, "--links").stdout.strip()
        devices[NEW_PHONE] = world.join(new_link, 1, tmp_path / "new phone", cap=40)
        devices[TIGHTENS].tighten("most private")
        assert devices.pop(LEAVES).leave()

        for label, device in devices.items():
            world.turn_to(joining_days[label] + 83)
            assert device.report(steps(label, 1)) == "not due"
            world.turn_to(joining_days[label] + 84)
            if label == "P03":
                due = table("authority", "due", site, "--on", day(OPENING + 84))
                assert [(row["label"], row["due_round"]) for row in due] == [(FORGETFUL, "1")]
                assert devices[FORGETFUL].report(steps(FORGETFUL, 1)) == "sent"
            if label != FORGETFUL:
                assert device.report(steps(label, 1)) == "sent"

        standings = {label: device.status().studies[0] for label, device in devices.items()}
        assert {label: each.spent for label, each in standings.items()} == dict.fromkeys(devices, 40) | {
            TIGHTENS: 30
        }
        assert "desk@example.org" in " ".join(standings["P01"].changes) and not standings["P47"].changes
        roster = {row["label"]: row for row in table("authority", "status", site, "--participants")}
        assert [label for label in ARMS if roster[label]["state"] == "left"] == [LEAVES]
        consents = [(roster[label]["consent"], roster[label]["consented_on"]) for label in ("P01", "P47")]
        assert consents == [("0", str(day(OPENING))), ("1", str(day(OPENING + 15)))]

        world.turn_to(OPENING + 130)
        home = tmp_path / "analyst"
        analyst = Analyst.join(*services.invite("analyst"), home)
        comparing = ("analyst", "compare", "steps", "--between", "arm", "--at-least", 8000, "--home", home)
        compared = json.loads(run(*comparing, "--format", "json").stdout)
        (effect,) = compared["differences"]
        # Only the one tightened report has noise to speak of, and it moves the effect by less than this.
        assert effect["estimate"] == pytest.approx(18 / 24 - 6 / 23, abs=0.06) and effect["low"] > 0
        before = analyst.query(by="round")
        assert [(each.label, each.estimates.reports) for each in before.reported] == [
            ("week 0", 48),
            ("week 12", 47),
        ]

        assert [row["reports"] for row in table("collector", "prune", site)] == ["48", "47"]
        assert services.sql("collector", "SELECT count(*) FROM reports") == [(0,)]
        assert analyst.query(by="round").answer == before.answer
        run("collector", "recount", site)
