"""The study lead's commands, while the services run."""

import csv
import json
from datetime import date

import pytest

from tests.services.wire import enrol, join, offer_for, post, upload
from veilband.errors import VeilbandError
from veilband.protocol import messages, problems

DAYS = {"every": "day", "start": date(2027, 3, 1), "end": date(2027, 3, 3), "per_device": 2}


def test_labelled_invitations_and_status(services, new_cohort, lead, tmp_path):
    services.clock.set(date(2027, 3, 3))
    cohort, people = new_cohort(rounds=DAYS), tmp_path / "people.csv"
    people.write_text("Spring cohort\n\nsite; Label \nOslo;Åse\nOslo;=1+1\n\nBergen;007\nBodø;x\n", "utf-16")
    printed = lead(cohort, "invite", "--role", "device", "--participants", people)
    invitations = {row["label"]: row["invitation"] for row in csv.DictReader(printed.splitlines())}
    assert list(invitations) == ["Åse", "'=1+1", "007", "x"]
    first, second = join(invitations["Åse"]), join(invitations["007"])
    for device, number in ((first, 0), (first, 0), (first, 2), (second, 2)):
        device.ticket(number)
    lead(cohort, "revoke", "x")
    assert len(lead(cohort, "invite", "--role", "analyst", "--count", 2).splitlines()) == 2

    (status,) = json.loads(lead(cohort, "status", "--format", "json"))["studies"]
    assert [status[key] for key in ("invited", "joined", "revoked", "analysts")] == [3, 2, 1, 2]
    assert [(one["first_day"], one["ticketed"]) for one in status["rounds"]] == [
        ("2027-03-01", 1),
        ("2027-03-02", 0),
        ("2027-03-03", 2),
    ]
    assert "2027-03-03" in lead(cohort, "status")
    listed = json.loads(lead(cohort, "status", "--participants", "--format", "json"))["participants"]
    assert {one["label"]: (one["state"], one["rounds"]) for one in listed if one["label"]} == {
        "Åse": ("joined", 2),
        "=1+1": ("invited", 0),
        "007": ("joined", 1),
        "x": ("revoked", 0),
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("label\nb\nb\n", "line 3: the label repeats line 2"),
        ("label,site\nb,x\n,y\n", "line 3: the label is empty"),
        ("label\nb\na\n", "line 3: 'a' is invited already, in another role"),
        ("label\n", "no rows"),
        ("site,age\nx,1\n", "no column"),
    ],
)
def test_a_bad_list_invites_nobody(cohort, lead, tmp_path, content, cause):
    lead(cohort, "invite", "--role", "analyst", "--label", "a")
    (tmp_path / "people.csv").write_text(content)
    with pytest.raises(VeilbandError, match=cause):
        lead(cohort, "invite", "--role", "device", "--participants", tmp_path / "people.csv")
    assert json.loads(lead(cohort, "status", "--format", "json"))["studies"][0]["invited"] == 0


def test_reissue_keeps_the_identity_the_level_and_the_spent_rounds(services, new_cohort, lead):
    services.clock.set(date(2027, 3, 3))
    cohort = new_cohort(rounds=DAYS)
    old = cohort.device(level=2)
    old.report(1)
    text = lead(cohort, "reissue", old.id).strip()
    assert old.ticket(1) == problems.UNKNOWN_CREDENTIAL
    assert offer_for(old.invitation, old.credential) == problems.UNKNOWN_INVITATION
    offer = offer_for(text)
    assert (offer.participant, offer.level, offer.spent_rounds) == (old.id, 2, (1,))
    assert enrol(text, messages.new_credential(), 3) == problems.WRONG_LEVEL
    new = join(text, level=2)
    assert [new.report(1), new.report(0), new.ticket(2)] == [["repeat"], ["stored"], problems.ROUNDS_USED]


def test_revoke_takes_effect_at_once(services, cohort, lead):
    device, analyst, unused = cohort.device(), cohort.analyst(), cohort.invitation()
    in_flight = device.envelope()
    for who in (device.invitation, analyst.id, unused):
        lead(cohort, "revoke", who)
    assert device.ticket() == analyst.ticket() == problems.UNKNOWN_CREDENTIAL
    assert upload(services.collector_url, in_flight) == problems.UNKNOWN_TICKET
    assert offer_for(unused) == enrol(device.invitation, device.credential, 0) == problems.UNKNOWN_INVITATION
    with pytest.raises(VeilbandError, match="No participant matches 'nobody'"):
        lead(cohort, "revoke", "nobody")


def test_add_study_needs_only_the_authority(services, cohort, command, tmp_path):
    name, file = f"{cohort.name}-more", tmp_path / "more.toml"
    file.write_text(f'name = "{name}"\nepsilon = 1.0\n[[attributes]]\nname = "steps"\nedges = [5000]\n')
    words = [
        "authority",
        "add-study",
        services.path / "authority",
        file,
        "--collector-url",
        services.collector_url,
    ]
    assert command(*words).exit_code == 0
    assert join(services.invite(study=name)[0]).report() == ["stored"]
    with pytest.raises(VeilbandError, match="registered already"):
        command(*words)
    with pytest.raises(VeilbandError, match="several studies"):
        command("authority", "invite", services.path, "--role", "device")


def test_the_collectors_credential_rotates_without_a_pause(services, cohort, command):
    def accepted(credential):
        request = messages.KeyRequest([bytes(16)])
        return (
            post(services.authority_url, messages.KEYS, request, dict, credential)
            != problems.UNKNOWN_CREDENTIAL
        )

    rotate = ["authority", "rotate", services.path, "--collector-url", services.collector_url]
    old = services.folders["collector"].secret("credential")
    command(*rotate)
    assert accepted(old) and cohort.device().report() == ["stored"]
    with pytest.raises(VeilbandError, match="under way"):
        command(*rotate)
    command(*rotate, "--finish")
    assert not accepted(old) and cohort.device().report() == ["stored"]
