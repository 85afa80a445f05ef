import datetime as dt
import socket
import sqlite3
from collections import Counter
from contextlib import closing

import msgspec
import pytest
from scipy.stats import chisquare

from tests.deployment import deployed
from tests.device.world import GENDER, STEPS, VALUES, WIDE, World, daily, day, write_export
from veilband import Outcome, VeilbandError
from veilband.device.schedule import draw
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import REPORTS, TICKETS, Upload


def test_each_outcome(world):
    device = world.join(world.study(epsilon=1.0, rounds=daily(5, grace_days=1)))
    assert device.report(VALUES) is Outcome.SENT
    assert device.report(VALUES) == "already reported"
    assert [device.report(VALUES, day(n)) for n in (-1, 1, 5)] == ["not due"] * 3
    world.turn_to(3)
    assert device.report(VALUES, "2027-03-02") == "expired"
    assert device.report(VALUES, dt.datetime(2027, 3, 3, 23, tzinfo=dt.UTC)) == "sent"
    world.down = {TICKETS}
    assert device.report(VALUES) == "queued"
    world.turn_to(5)
    assert [each.outcome for each in device.sync()] == ["queued"]
    world.down = set()
    assert [(each.first_day, each.outcome) for each in device.sync()] == [(day(3), "expired")]
    (status,) = device.status().studies
    assert (status.spent, status.sent, status.queued, status.expired, status.due) == (3, 2, 0, 1, (day(4),))


def test_only_drawn_rounds_are_reported(world):
    study = world.study(rounds=daily(12, 3))
    device = world.join(study)
    drawn = device.status().studies[0].due
    world.turn_to(11)
    assert tuple(day(n) for n in range(12) if device.report(VALUES, day(n)) == "sent") == drawn
    assert tuple(day(number) for number, _ in world.stored(study)) == drawn
    assert len(drawn) == 3


def test_every_choice_of_rounds_is_equally_likely():
    def p_value(drawing):
        counts = Counter(drawing() for _ in range(4000))
        assert len(counts) == 10
        return chisquare(list(counts.values())).pvalue

    def favouring_the_first():
        return min(draw([range(5)], 2), draw([range(5)], 2))

    # False alarms: 1e-7.
    assert p_value(lambda: draw([range(5)], 2)) > 1e-7
    assert p_value(favouring_the_first) < 1e-7


@pytest.mark.parametrize("when", [0, 1, 99])
def test_bad_values_are_refused_whether_or_not_the_round_is_due(world, when):
    device = world.join(world.study(rounds=daily(2)))
    world.requests.clear()
    bad = [{"gender": "robot"}, {"gender": None}, {"steps": "many"}, {"steps": float("inf")}, {"step": 1}]
    bad += [{"steps": -5}, {"steps": "-5,000"}, {"steps": 300_001}]
    for values in (*(VALUES | change for change in bad), [8200, "female"], None):
        with pytest.raises(VeilbandError):
            device.report(values, day(when))
    with pytest.raises(VeilbandError, match="not a date"):
        device.report(VALUES, "03/01/2027")
    assert (device.status().spent, world.requests) == (0, [])


@pytest.mark.parametrize("fault", ["down", "mute"])
def test_a_retry_sends_the_same_report_and_it_counts_once(world, fault):
    study = world.study(epsilon=1.0, attributes=WIDE)
    device = world.join(study)
    setattr(world, fault, {REPORTS})
    assert [device.report({"steps": steps}) for steps in (100, 20_000)] == ["queued"] * 2
    setattr(world, fault, set())
    assert [each.outcome for each in device.sync()] == ["sent"]
    assert device.sync() == []
    assert len(world.sealed) > 2
    assert world.stored(study) == [(0, *set(world.sealed))]
    assert device.status().spent == 1


def test_a_report_is_dropped_as_too_late_only_when_both_clocks_say_so(world):
    device = world.join(world.study(rounds=daily(1, grace_days=0)))
    world.services.clock.set(day(30))
    assert device.report(VALUES) == "queued"
    world.down, world.today = {TICKETS}, day(30)
    assert [each.outcome for each in device.sync()] == ["queued"]
    world.down = set()
    world.turn_to(0)
    assert [each.outcome for each in device.sync()] == ["sent"]


def test_a_clock_that_jumps_ahead_does_not_drop_a_report_that_the_services_would_take(world):
    device = world.join(world.study(rounds=daily(1, grace_days=0)))
    world.down = {TICKETS}
    assert device.report(VALUES) == "queued"
    world.down, world.today = set(), day(400)
    assert [each.outcome for each in device.sync()] == ["sent"]


def test_a_clock_that_runs_ahead_spends_no_round_that_has_not_begun(world):
    device = world.join(world.study(rounds=daily(9, 9), epsilon=0.5))
    world.today = day(5)
    done = device.report_round(VALUES)
    assert (done.outcome, device.status().spent) == ("not due", 0) and "this device's date" in done.reason


@pytest.mark.parametrize("offline", [False, True])
def test_a_restored_home_sends_no_second_draw(world, offline):
    study = world.study(epsilon=1.0, attributes=WIDE)
    device, ledger = world.join(study), world.home / "ledger.sqlite"
    backup = ledger.read_bytes()
    assert device.report({"steps": 100}) == "sent"
    for _ in range(3):
        ledger.write_bytes(backup)
        world.offline(offline)
        first = device.report({"steps": 100})
        world.offline(False)
        outcomes = [first, *(each.outcome for each in device.sync())]
        assert outcomes == ["queued"] * offline + ["already reported"]
        assert (device.status().spent, device.status().studies[0].queued) == (1, 0)
    assert len(world.sealed) == 1


@pytest.mark.parametrize("values", [{"pulse": None}, {"steps": float("nan"), "pulse": ""}])
def test_a_required_measure_without_a_value_does_not_stop_the_report(world, values):
    attributes = [STEPS | {"name": name, "required": True} for name in ("steps", "pulse")]
    device = world.join(world.study(attributes=attributes))
    with pytest.raises(VeilbandError, match="'pulse' is required"):
        device.report({"steps": 1})
    assert device.report(values) == "sent"


def test_a_mean_comes_from_typed_values_and_from_an_export(world):
    study = world.study(
        epsilon=20.0, attributes=[{"name": "steps", "mean_range": [0, 10_000]}], rounds=daily(2, grace_days=1)
    )
    device = world.join(study, cap=40)
    world.turn_to(1)
    typed = device.preview({"steps": "25,000"})
    exported = device.preview_export(write_export(world.folder / "steps.zip", {0: 2500}, made=1))
    assert [preview.rounds[0].codes for preview in (typed, exported)] == [
        study.codes({"steps": steps}) for steps in (10_000, 2500)
    ]
    assert typed.rounds[0].answers[0].category == "a number from 0 to 10000"
    assert [device.send(preview)[0].outcome for preview in (typed, exported)] == ["sent"] * 2


def test_a_revoked_study_keeps_its_queue_and_does_not_block_another(world):
    revoked, other = world.study(), world.study()
    invitation = world.invite(revoked)
    world.down = {REPORTS}
    world.join(invitation).report(VALUES)
    device = world.join(other)
    device.report(VALUES)
    world.down = set()
    with world.services.roster() as roster:
        roster.revoke(invitation)
    with pytest.raises(VeilbandError, match=f"{revoked.name}' stay queued.*revoked"):
        device.sync()
    assert [(each.queued, each.sent) for each in device.status().studies] == [(1, 0), (0, 1)]


def test_no_party_holds_what_it_must_not(tmp_path, monkeypatch):
    wire, sendall = [], socket.socket.sendall
    monkeypatch.setattr(socket.socket, "sendall", lambda to, data: wire.append(data) or sendall(to, data))
    with deployed(tmp_path / "services") as services:
        world = World(services, tmp_path)
        study = world.study(epsilon=1.0, attributes=[*WIDE, GENDER, STEPS | {"name": "pulse"}])
        with services.roster() as roster:
            (invitation,) = roster.invite(roster.registry.named(study.name), "device", ["wearer-label"])
        assert world.join(invitation).report({"steps": 12_345.678, "gender": "female"}) == "sent"
        ((participant, hashed),) = services.sql("authority", "SELECT id, credential FROM participants")
        services.stop()

    def held(folder):
        return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())

    authority, collector = (held(services.path / party) for party in ("authority", "collector"))
    logs = (services.log("authority") + services.log("collector")).encode()
    (report,), sent = world.sealed, b"".join(wire)
    credential = world.requests[-2].credential.encode()
    ticket = msgspec.json.decode(world.requests[-1].body, type=Upload).envelopes[0].ticket
    identity = [b"wearer-label", participant.to_bytes(8), b"%016x" % participant, b"%d" % participant, hashed]

    def spellings(secret):
        return [secret, secret.hex().encode(), msgspec.json.encode(secret).strip(b'"=')]

    assert report in collector and b"wearer-label" in authority and credential in sent
    assert world.requests[-1].credential is None
    for secret in (*identity, credential, ticket, Invitation.decode(invitation).code):
        assert not any(each in collector + logs for each in spellings(secret))
    assert not any(each in authority + logs + sent for each in spellings(report))
    assert b"female" not in logs + sent
    assert b"12345.6" not in authority + collector + logs + sent + held(world.home)
    with closing(sqlite3.connect(world.home / "ledger.sqlite")) as ledger:
        assert [line for line in ledger.iterdump() if "female" in line or report.hex() in line.lower()] == []
