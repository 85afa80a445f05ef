import json
import os
import subprocess

from tests.exports.made_up import CASES
from tests.helpers import VEILBAND, run


def test_piped_it_gives_json_in_the_machines_zone():
    done = run("read", CASES / "fitbit-steps-utc", env=os.environ | {"TZ": "Australia/Sydney"})
    nothing = {"sleep_minutes": None, "resting_heart_rate": None}
    assert json.loads(done.stdout) == {
        "days": [
            {"date": "2024-03-01", "steps": 245} | nothing,
            {"date": "2024-03-02", "steps": 130} | nothing,
        ],
        "made_on": None,
        "vendors": ["Fitbit"],
        "future_days": 0,
        "measures": {"steps": {"days": 2, "first": "2024-03-01", "last": "2024-03-02"}} | nothing,
    }
    assert done.stderr == ""


def test_csv_in_a_given_zone():
    done = run("read", CASES / "fitbit-steps-utc", "--timezone", "UTC", "--format", "csv")
    assert done.stdout.splitlines() == [
        "date,steps,sleep_minutes,resting_heart_rate",
        "2024-02-29,110,,",
        "2024-03-01,265,,",
    ]


def test_it_says_what_it_found_and_what_it_left_out():
    assert run("read", CASES / "apple-record-after-export-date", "--format", "table").stderr.splitlines()[
        1:
    ] == [
        "An export from Apple Health, made on 2024-03-20.",
        "Steps: 1 of the days from 2024-03-04 to 2024-03-04.",
        "Sleep minutes: none found.",
        "Resting heart rate: none found.",
        "Days left out because they are dated after the export: 1.",
    ]


def test_on_a_terminal_it_shows_a_progress_bar_and_a_table():
    screen, terminal = os.openpty()
    command = [*VEILBAND, "read", CASES / "apple-broken-dtd"]
    subprocess.run(command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = ""
    while "8200" not in shown:
        shown += os.read(screen, 2**16).decode(errors="replace")
    os.close(screen)
    os.close(terminal)
    assert "Reading apple-broken-dtd" in shown
    assert "sleep minutes" in shown


def test_a_wrong_path_is_an_error(tmp_path):
    assert "There is no file or folder" in run("read", tmp_path / "absent.zip", status=1).stderr
