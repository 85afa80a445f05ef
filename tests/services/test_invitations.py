"""Files of participants: groups, links, QR codes, reminders, and an invite that is run again."""

import csv
import json
import signal
import subprocess
from datetime import date, timedelta
from pathlib import Path

import pytest
import zxingcpp
from PIL import Image

from tests.deployment import deployed
from tests.helpers import VEILBAND, run
from tests.services.wire import join, offer_for
from veilband.errors import VeilbandError
from veilband.protocol import problems

GROUPS = [
    {"name": "arm", "column": "Arm", "categories": ["control", "coaching"]},
    {"name": "age", "edges": [50]},
]
WAVES = {"every": "week", "start": "2027-03-01", "end": "2027-05-31", "waves": [0, 12], "grace_days": 3}
PEOPLE = "label;Email;ARM;age\nP1;one@example.org;control;49\nP2;two@example.org;Coaching;50\n"


def rows_of(printed):
    return list(csv.DictReader(printed.splitlines()))


@pytest.fixture
def people(tmp_path):
    def write(content):
        (tmp_path / "people.csv").write_text(content, "utf-8")
        return "--participants", tmp_path / "people.csv"

    return write


def test_an_interrupted_invite_is_finished_by_running_it_again(tmp_path, people):
    def labels(count):
        return people("label\n" + "".join(f"P{number}\n" for number in range(count)))

    def stored():
        return services.sql("authority", "SELECT count(*) FROM participants")[0][0]

    with deployed(tmp_path / "site", started=False) as services:
        invite = ["authority", "invite", services.path, "--role", "device"]
        handed_out = rows_of(run(*invite, *labels(10)).stdout)
        # Nothing reads the pipe, so the command cannot end before it is killed.
        with subprocess.Popen([*VEILBAND, *invite, *labels(5000)], stdout=subprocess.PIPE) as process:
            process.stdout.read(1)
            process.kill()
        assert process.returncode == -signal.SIGKILL and stored() > 10
        everyone = rows_of(run(*invite, *labels(5003)).stdout)
        assert everyone[:10] == handed_out
        assert len({row["invitation"] for row in everyone}) == stored() == 5003
        services.start("authority")
        assert len({join(everyone[at]["invitation"]).id for at in (0, 2500, 5002)}) == 3


def test_every_column_comes_back_and_only_label_and_groups_are_stored(services, new_cohort, command, people):
    cohort = new_cohort(groups=GROUPS)
    crowd = "".join(f"C{number};x;control;20\n" for number in range(19))
    words = ["authority", "invite", services.path, "--study", cohort.name, "--role", "device"]
    result = command(*words, *people(PEOPLE + crowd))
    first = rows_of(result.stdout)[0]
    assert list(first.items())[:-1] == [
        ("label", "P1"),
        ("Email", "one@example.org"),
        ("ARM", "control"),
        ("age", "49"),
    ]
    assert offer_for(first["invitation"]).role == "device"
    assert result.stderr.splitlines()[1:] == ["   1 with arm: coaching, age: >=50"], "20 are enough"
    assert "example.org" not in repr(services.sql("authority", "SELECT * FROM participants"))
    assert command(*words, *people(result.stdout)).stdout == result.stdout, "its own output is a roster too"


def test_a_label_that_csv_guards_is_the_same_participant_when_it_comes_back(new_cohort, lead, people):
    cohort = new_cohort(groups=[{"name": "result", "categories": ["-ve", "+ve"]}])
    printed = lead(cohort, "invite", "--role", "device", *people("label,result\n+4420123,-ve\n'A,+ve\n"))
    assert [row["label"] for row in rows_of(printed)] == ["'+4420123", "'A"]
    assert lead(cohort, "invite", "--role", "device", *people(printed)) == printed


def test_no_coordinators_credential_is_spoilt_by_a_csv_guard(cohort, lead):
    # One random credential in 64 starts with a dash.
    rows = rows_of(lead(cohort, "invite", "--role", "coordinator", "--count", "1000", "--format", "csv"))
    assert {len(row["invitation"]) for row in rows} == {43}


def test_a_column_of_the_file_is_never_lost_to_a_link(cohort, lead, people):
    (row,) = rows_of(
        lead(cohort, "invite", "--role", "device", "--links", *people("Label,link\nP1,survey/1\n"))
    )
    assert list(row) == ["label", "link (file)", "link"] and row["link (file)"] == "survey/1"


def test_groups_can_be_given_on_the_command_line(new_cohort, lead, people):
    cohort = new_cohort(groups=GROUPS)
    with pytest.raises(VeilbandError, match="needs a category in 'age'"):
        lead(cohort, "invite", "--role", "device", "--group", "arm=control")
    with pytest.raises(VeilbandError, match="Only devices"):
        lead(cohort, "invite", "--role", "analyst", "--group", "arm=control")
    lead(cohort, "invite", "--role", "device", "--label", "A", "--group", "Arm=control", "--group", "age=70")
    lead(cohort, "invite", "--role", "device", "--group", "arm=coaching", *people("label,age\nB,3\n"))
    listed = json.loads(lead(cohort, "status", "--participants", "--format", "json"))["participants"]
    assert [one["groups"] for one in listed] == [
        {"arm": "control", "age": ">=50"},
        {"arm": "coaching", "age": "<50"},
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PEOPLE + "P3;x;placebo;30\n", "line 4: 'placebo' fits no category of 'arm'"),
        (PEOPLE + "P3;x;control;\n", "line 4: 'age' is required"),
        (PEOPLE + "P1;x;control;49\n", "line 4: the label repeats line 2"),
        (PEOPLE + "P0;x;coaching;49\n", "line 4: 'P0' is invited already, with arm: control"),
        (PEOPLE + f"{'P' * 201};x;control;49\n", "line 4: The label"),
        ("label,age\nP1,30\n", "no column 'Arm'"),
    ],
)
def test_a_bad_roster_is_refused_with_its_line_and_nothing_is_stored(
    new_cohort, lead, people, content, cause
):
    cohort = new_cohort(groups=GROUPS)
    lead(cohort, "invite", "--role", "device", *people("label,arm,age\nP0,control,1\n"))
    with pytest.raises(VeilbandError, match=cause):
        lead(cohort, "invite", "--role", "device", *people(content))
    assert len(rows_of(lead(cohort, "status", "--participants", "--format", "csv"))) == 1


def test_reissue_and_revoke_take_a_file(cohort, lead, people):
    old = [row["invitation"] for row in rows_of(lead(cohort, "invite", "--role", "device", *people(PEOPLE)))]
    for word in ("reissue", "revoke"):
        with pytest.raises(VeilbandError, match="line 4: No participant has the label 'P9'"):
            lead(cohort, word, *people(PEOPLE + "P9;x;y;z\n"))
    identities = [offer_for(text).participant for text in old]
    new = rows_of(lead(cohort, "reissue", *people(PEOPLE)))
    assert [(row["Email"], offer_for(row["invitation"]).participant) for row in new] == list(
        zip(["one@example.org", "two@example.org"], identities, strict=True)
    )
    lead(cohort, "revoke", "--column", "who", *people("who\nP2\n"))
    assert {offer_for(text) for text in (*old, new[1]["invitation"])} == {problems.UNKNOWN_INVITATION}
    again = rows_of(lead(cohort, "invite", "--role", "device", *people(PEOPLE)))
    assert [row["invitation"] for row in again] == [new[0]["invitation"], ""], "inviting readmits nobody"


def test_qr_codes_hold_the_links(cohort, lead, people, tmp_path):
    options = ["--qr", tmp_path / "codes", "--page-url", "https://Example.org/join"]
    rows = rows_of(lead(cohort, "invite", "--role", "device", *options, *people("label\n../Åse\nÅse\n")))
    assert sorted((tmp_path / "codes").iterdir()) == sorted(Path(row["qr"]) for row in rows)
    for row in rows:
        assert row["link"].startswith("https://example.org/join/#vb1_")
        assert zxingcpp.read_barcode(Image.open(row["qr"]).convert("L")).text == row["link"]
    with pytest.raises(VeilbandError, match="unencrypted"):
        lead(cohort, "invite", "--role", "device", "--page-url", "http://example.org/")


def test_due_lists_those_with_an_open_round_and_no_ticket(services, new_cohort, lead, people):
    def due(days, *options):
        return rows_of(lead(cohort, "due", "--on", today + timedelta(days), "--format", "csv", *options))

    cohort = new_cohort(rounds=WAVES)
    services.clock.set(today := date(2027, 3, 3))
    file = people("label,id\nslow,17\nquick,q\nleft,l\nrevoked,r\nabsent,a\n")
    invited = rows_of(lead(cohort, "invite", "--role", "device", *file))
    _, quick, left, _ = (join(row["invitation"], day=today) for row in invited[:4])
    quick.ticket(0)
    left.standing(leave=True)
    lead(cohort, "revoke", "revoked")
    assert [
        [(row["label"], row["due_round"]) for row in due(days)] for days in (-1, 0, 9, 10, 83, 84, 94)
    ] == [
        [],
        [("slow", "0")],
        [("slow", "0")],
        [],
        [],
        [("quick", "1"), ("slow", "1")],
        [],
    ]
    assert [(row["id"], row["due_closing_day"]) for row in due(0, *file)] == [("17", "2027-03-12")]
    with pytest.raises(VeilbandError, match="draws its own rounds"):
        lead(new_cohort(rounds={"every": "day", "start": "2027-03-01", "end": "2027-03-09"}), "due")
