import csv
import datetime as dt
import json
import os
import signal
import subprocess
import time
import urllib.request
from collections import Counter

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from tests.deployment import workers_of
from tests.helpers import VEILBAND, make_study, run, shared
from veilband import Device, VeilbandError
from veilband.cli.demo import demo as command
from veilband.lab import demo_client
from veilband.lab.demo import demo
from veilband.lab.demo_cohort import from_table, simulated
from veilband.protocol import messages
from veilband.results.method import method
from veilband.study.rounds import today


def misses(rows):
    """The rows that are off by over twice their attribute's widest 95% interval.

    That is about 8 standard errors, so the false-alarm rate is far below 1e-6.
    """
    widest = Counter()
    for row in rows:
        widest[row["attribute"]] = max(widest[row["attribute"]], row["high"] - row["low"])
    return [row for row in rows if abs(row["unbiased"] - row["truth"]) > 2 * widest[row["attribute"]]]


def assert_near_the_truth(rows):
    assert misses(rows) == []
    assert misses([row | {"unbiased": 1 - row["unbiased"]} for row in rows])


def test_real_fitbit_days_go_through_all_four_parties(tmp_path):
    study, data = shared("studies/lifesnaps.toml"), shared("data/lifesnaps_daily.csv")
    done = run("demo", "--study", study, "--data", data, "--format", "json", "--html", tmp_path / "r.html")
    document = json.loads(done.stdout)
    assert (document["study"], document["reports"]) == ("lifesnaps", 7410)
    rows = document["estimates"]
    with data.open() as file:
        genders = Counter(row["gender"].lower() for row in csv.DictReader(file))
    truth = {row["category"]: row["truth"] for row in rows if row["attribute"] == "gender"}
    assert truth["female"] == pytest.approx(genders["female"] / 7410)
    assert_near_the_truth(rows)
    # If each of the 26 intervals misses 5% of the time, 11 or more miss once in 50 million runs.
    assert sum(not row["low"] <= row["truth"] <= row["high"] for row in rows) < 11
    assert "lifesnaps" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(("year", "mechanism"), [(1999, "projection"), (2150, "subset")])
def test_any_dates_and_budget_take_every_step_for_every_wearer(monkeypatch, year, mechanism):
    paths, post = Counter(), demo_client.post
    monkeypatch.setattr(
        demo_client, "post", lambda to, request: paths.update([request.path]) or post(to, request)
    )
    rounds = {"every": "month", "start": f"{year}-01-01", "end": f"{year}-04-30", "per_device": 2}
    study = make_study(epsilon=12.0, mechanism=mechanism, rounds=rounds, crosstabs=[["a0", "a1"]])
    cohort = from_table(study, {"a0": [0, 0, 0, 1, 3] * 100, "a1": [1, 1, 1, 0] * 125}, "Made up")
    with demo(cohort, None, lambda done, total: None) as played:
        assert len(played.analyst.query(by="round").reported) == 4
        result = played.result()
    assert (result.reports, result.waiting) == (1000, 0)
    assert [row["truth"] for row in result.rows()] == pytest.approx([0.6, 0.2, 0, 0.2, 0.25, 0.75])
    assert_near_the_truth(result.rows() + result.crosstab_rows())
    assert set(paths) == {messages.OFFERS, messages.ENROLMENTS, messages.TICKETS, messages.REPORTS}
    assert min(paths.values()) >= 500


def test_in_the_simulated_trial_only_the_coached_walk_more():
    """Each mean has a standard error under 40 steps, so the false-alarm rate is far below 1e-6."""
    cohort = simulated(40_000, dt.date(2027, 3, 1))
    arms = cohort.codes[:, 0, len(cohort.study.code_bounds)]
    (control, coached), (control_later, coached_later) = (
        [cohort.truth(np.argwhere(arms == arm) * [1, 0] + [0, wave]).means["steps"] for arm in (0, 1)]
        for wave in (0, 1)
    )
    assert abs(coached - control) < 400 and abs(control_later - control) < 400
    assert coached_later > control_later + 1000


def test_groups_and_waves_reach_the_comparison_and_every_report_counts():
    study = make_study(
        epsilon=20,
        attributes=[{"name": "steps", "mean_range": [0, 10_000], "required": True}],
        groups=[{"name": "arm", "categories": ["control", "coaching"]}],
        rounds={"every": "month", "start": "2001-01-31", "end": "2001-03-01", "waves": [0, 3]},
    )
    table = {"arm": ["coaching", "control", "control"] * 11, "steps": [9000, 2000, 3000] * 11}
    with demo(from_table(study, table, "Made up"), None, lambda done, total: None) as played:
        result, (comparison, truths) = played.result(), played.comparison()
    assert (result.reports, result.waiting) == (66, 0)
    assert result.mean_rows()[0]["truth"] == pytest.approx(14_000 / 3)
    assert "This is a demo" in method(result)
    assert truths == pytest.approx({"control": 2500, "coaching": 9000})
    # At this budget a report is all but never changed, and 1,500 steps are over ten standard errors.
    found = {row["category"]: (row["reports"], row["estimate"]) for row in comparison.parts["groups"]}
    assert found == {
        "control": (22, pytest.approx(2500, abs=1500)),
        "coaching": (11, pytest.approx(9000, abs=1500)),
    }


def test_a_trial_that_stays_open_takes_one_more_participant_by_link(tmp_path):
    with demo(simulated(5, today()), None, lambda done, total: None, stay_open=True) as played:
        device = Device.join(played.link(), weight=1, home=tmp_path)
        assert device.report({"steps": 8200, "rested": "yes"}) == "sent"
        assert played.analyst.query().reports == 11


def test_bad_input_is_refused_before_any_service_starts(tmp_path, monkeypatch):
    monkeypatch.setattr("veilband.lab.demo.Deployment", None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for words in (["--study", "s"], ["--data", "d"], ["--weight", "1", "--mix", "1,1,1,1"]):
        assert CliRunner().invoke(command, words).exit_code == 2
    for words in (["--weight", "0.1"], ["--mix", "1,1"]):
        assert isinstance(CliRunner().invoke(command, words).exception, VeilbandError)
    with pytest.raises(VeilbandError, match="no rows"):
        from_table(make_study(), {"a0": [], "a1": []}, "")


@pytest.fixture
def start(tmp_path):
    """Start the demo, with a function that stops it as a terminal would and checks that nothing is left."""
    started = []

    def begin(*arguments):
        process = subprocess.Popen(
            [*VEILBAND, "demo", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path)},
            start_new_session=True,
        )
        started.append(process)

        def stop(number):
            services = workers_of(process)
            os.killpg(process.pid, number)
            _, errors = process.communicate(timeout=120)
            assert "Traceback" not in errors
            assert len(services) == 2 and not any(each.is_running() for each in services)
            assert list(tmp_path.iterdir()) == []

        return process, stop

    yield begin
    for process in started:
        process.kill()
        process.communicate()


def test_ctrl_c_while_wearers_report_leaves_nothing_behind(start):
    process, stop = start("--wearers", "20000")
    while process.poll() is None and len(psutil.Process(process.pid).net_connections()) < 150:
        time.sleep(0.05)
    stop(signal.SIGINT)
    assert process.returncode == 130


def test_the_dashboard_keeps_the_labelled_cohort_running_until_told_to_stop(start):
    process, stop = start("--wearers", "50", "--weight", "1", "--dashboard")
    shown = ""
    while not (line := process.stdout.readline()).startswith("http://127.0.0.1:"):
        assert line, process.stderr.read()
        shown += line
    assert (
        "Simulated cohort" in shown
        and "truth" in shown
        and "100 reports" in shown
        and "The truth is" in shown
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(line.strip(), timeout=60) as page:
        assert b"Simulated cohort" in page.read()
    stop(signal.SIGTERM)
