from fractions import Fraction

import msgspec
import pytest

from tests.device.world import VALUES, daily, day, waves
from veilband import Device, VeilbandError
from veilband.privacy.plan import Plan
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import ENROLMENTS, OFFERS, REPORTS, pin_of
from veilband.stats.planner import plan_for


def test_consent_states_the_costs_before_the_invitation_is_used(world):
    world.join(world.study(epsilon=1.0))
    invitation, seen = world.invite(world.study(epsilon=3.0, rounds=daily(30, 3))), []
    world.requests.clear()
    with pytest.raises(VeilbandError, match="did not agree"):
        world.join(invitation, 0.52, consent=seen.append)
    assert world.paths() == [OFFERS]
    (terms,) = seen
    assert (terms.weight, terms.epsilon, terms.total, terms.home_total) == (0.5, 1.5, 4.5, 5.5)
    text = " ".join(terms.text.split())
    for part in (
        "One report: ε = 1.5",
        "ε = 4.5 in total",
        "at most 99 times in 100",
        "your cap of 8",
        "under 5000",
    ):
        assert part in text
    assert "does not hide that you take part, when you report, or which setting you chose" in text
    assert world.join(invitation, 0.5, consent=lambda terms: True).status().total == 5.5


@pytest.mark.parametrize(("weight", "level"), [(0.5, 0), ("1/2", 0), (0.74, 0), (0.75 - 1e-10, 1), (1, 2)])
def test_the_weight_rounds_down_to_the_level_that_is_spent_and_sent(world, weight, level):
    study = world.study(levels=["1/2", "3/4", 1])
    device = world.join(study, weight)
    assert device.report(VALUES) == "sent"
    assert device.status().spent == 2 * study.levels[level]
    assert world.levels(study) == [level]


def test_a_bad_weight_leaves_the_invitation_unused(world):
    invitation = world.invite(world.study())
    for weight in (0.49, 1.01, 0, -1, float("nan"), float("inf"), "half", None, True):
        with pytest.raises(VeilbandError, match="from 1/2"):
            world.join(invitation, weight)
    assert set(world.paths()) == {OFFERS}


def test_an_analysts_invitation_and_an_ended_study_are_refused_unused(world):
    study = world.study(rounds=daily(3, grace_days=2))
    with pytest.raises(VeilbandError, match="analyst join"):
        world.join(world.invite(study, "analyst"))
    world.turn_to(5)
    with pytest.raises(VeilbandError, match="has ended"):
        world.join(study)
    assert ENROLMENTS not in world.paths()


def test_a_lost_enrolment_reply_is_retried_with_the_saved_credential(world):
    invitation = world.invite(world.study())
    world.mute = {ENROLMENTS}
    with pytest.raises(VeilbandError, match="lost"):
        world.join(invitation)
    with pytest.raises(VeilbandError, match="same invitation"):
        Device(world.home).report(VALUES)
    world.mute = set()
    assert world.join(invitation).report(VALUES) == "sent"
    assert len({each.credential for each in world.requests if each.path == ENROLMENTS}) == 1


def test_joining_again_changes_nothing(world):
    study = world.study(rounds=daily(90, 3))
    invitation = world.invite(study)
    before = world.join(invitation).status()
    assert world.join(invitation).status() == before
    world.offline()
    assert world.join(invitation).status() == before
    world.offline(False)
    with pytest.raises(VeilbandError, match="already takes part"):
        world.join(study)
    with pytest.raises(VeilbandError, match="used already"):
        world.join(invitation, home=world.folder / "other")
    assert Device(world.home, clock=lambda: world.today).status() == before


def test_the_cap_sums_studies_exactly_and_the_wearer_can_move_it(world):
    thirds = [{"name": name, "edges": [1]} for name in "abc"]
    for _ in range(3):
        device = world.join(world.study(epsilon=8.0, attributes=thirds), "1/3")
    assert device.status().total == device.status().cap == Fraction(8)
    invitation = world.invite(world.study(epsilon=0.02))
    with pytest.raises(VeilbandError, match=r"8\.02, past its cap of 8"):
        world.join(invitation)
    with pytest.raises(VeilbandError, match="below the 8"):
        device.set_cap(7)
    for cap in (-1, float("nan"), float("inf"), "lots"):
        with pytest.raises(VeilbandError, match="The cap cannot be"):
            device.set_cap(cap)
    device.set_cap(8.01)
    with pytest.raises(VeilbandError, match="weight of 1/2 or less"):
        world.join(invitation)
    assert world.join(invitation, cap=9).status().cap == 9


def test_spending_survives_leaving_and_rejoining(world):
    study = world.study(rounds=daily(3))
    device = world.join(study)
    assert device.report(VALUES) == "sent"
    world.turn_to(1)
    world.down = {REPORTS}
    assert device.report(VALUES) == "queued"
    credential = world.requests[-1].credential
    device.leave()
    assert (device.status().spent, device.status().total) == (4, 4)
    assert credential.encode() not in (world.home / "ledger.sqlite").read_bytes()
    with pytest.raises(VeilbandError, match="no study"):
        device.report(VALUES)
    with pytest.raises(VeilbandError, match="past its cap"):
        world.join(world.study(epsilon=4.5))

    world.down = set()
    world.turn_to(2)
    device = world.join(study, 0.5)
    assert [device.report(VALUES, day(n)) for n in range(3)] == ["already reported", "expired", "sent"]
    assert (device.status().spent, device.status().total) == (5, 5)


def test_a_reissue_keeps_the_level_and_the_spent_rounds(world):
    study = world.study(rounds=daily(2))
    invitation = world.invite(study)
    old = world.join(invitation, 0.5)
    assert old.report(VALUES) == "sent"
    new = world.join(world.reissue(invitation), 1, world.folder / "new")
    world.turn_to(1)
    with pytest.raises(VeilbandError, match="revoked or replaced"):
        old.report(VALUES)
    assert [new.report(VALUES, day(n)) for n in range(2)] == ["already reported", "sent"]
    assert (new.status().spent, new.status().total, len(world.stored(study))) == (2, 2, 2)


def test_a_reissue_to_the_same_home_keeps_its_queue_and_its_draw(world):
    invitation = world.invite(world.study(rounds=daily(90, 3)))
    device = world.join(invitation)
    first, *others = device.status().studies[0].due
    world.turn_to((first - day(0)).days)
    world.down = {REPORTS}
    assert device.report(VALUES) == "queued"
    world.down = set()
    device = world.join(world.reissue(invitation))
    assert [each.outcome for each in device.sync()] == ["sent"]
    assert device.status().studies[0].due == tuple(others)
    assert len(set(world.sealed)) == 1


@pytest.mark.parametrize(
    ("lie", "message"),
    [
        ({"level": -1}, "does not fit"),
        ({"spent": [{"round": -1, "level": 0}]}, "does not fit"),
        ({"spent": [{"round": 0, "level": 2}]}, "does not fit"),
        ({"collector_url": "http://collector.invalid"}, "unencrypted"),
        ({"plan": b"{}"}, "something other"),
    ],
)
def test_a_dishonest_offer_is_refused(world, lie, message):
    study = world.study(levels=["1/2", 1])
    world.offer = world.standing = lie
    with pytest.raises(VeilbandError, match=message):
        world.join(study, 0.5)
    assert world.paths() == [OFFERS]


@pytest.mark.parametrize("leaving", [False, True])
@pytest.mark.parametrize("claimed", [[], [1, 2, 3]])
def test_a_reissue_cannot_wipe_spent_rounds_or_raise_the_total(world, claimed, leaving):
    invitation = world.invite(world.study(rounds=daily(4, 2)))
    device = world.join(invitation, 0.5)
    world.turn_to(3)
    spent = device.status().studies[0].due[0]
    assert device.report(VALUES, spent) == "sent"
    if leaving:
        device.leave()
    world.standing = {"spent": [{"round": number, "level": 0} for number in claimed]}
    device = world.join(world.reissue(invitation), 1)
    assert device.report(VALUES, spent) == "already reported"
    assert [device.report(VALUES, day(n)) for n in range(4)].count("sent") == (0 if claimed else 1)
    assert (device.status().spent, device.status().total) == (2, 2)


def test_a_study_cannot_change_under_its_name(world):
    study = world.study()
    invitation = world.invite(study)
    device = world.join(invitation)
    device.report(VALUES)
    plan = Plan(study.changed(epsilon=4.0), plan_for(study).questions).to_json()
    forged = msgspec.structs.replace(Invitation.decode(world.reissue(invitation)), pin=pin_of(plan)).encode()
    world.offer = {"plan": plan}
    with pytest.raises(VeilbandError, match="not the one that this home joined"):
        world.join(forged)
    device.leave()
    with pytest.raises(VeilbandError, match="not the one that this home joined"):
        world.join(forged)


def test_a_study_is_named_only_when_there_are_several(world):
    first, second = world.study(), world.study()
    world.join(first)
    assert Device(world.home).study == first
    world.join(second)
    device = Device(world.home)
    with pytest.raises(VeilbandError, match=f"several studies.*{second.name}"):
        device.report(VALUES)
    with pytest.raises(VeilbandError, match="no study 'third'"):
        device.report(VALUES, study="third")
    assert device.report(VALUES, study=second.name.upper()) == "sent"
    device.leave(study=second.name)
    assert device.report(VALUES) == "sent"
    assert (len(world.stored(first)), len(world.stored(second))) == (1, 1)


def test_the_cap_holds_when_another_study_is_joined_during_consent(world):
    invitation, other = world.invite(world.study(epsilon=5.0)), world.study(epsilon=5.0)
    with pytest.raises(VeilbandError, match="past its cap"):
        world.join(invitation, consent=lambda terms: world.join(other))
    assert Device(world.home).status().total == 5
    assert world.join(invitation, cap=10).report(VALUES) == "sent"


def test_joining_again_notices_a_dead_credential_and_mends_a_forgotten_one(world):
    study = world.study()
    invitation = world.invite(study)
    world.join(invitation)
    participant = int(world.participants(study)[0].id.removeprefix("p"), 16)
    # What a backup from before the join holds.
    forget = "UPDATE participants SET credential = NULL, level = NULL WHERE id = :id"
    world.services.sql("authority", forget, id=participant)
    assert world.join(invitation).report(VALUES) == "sent"
    world.services.sql("authority", "DELETE FROM participants WHERE id = :id", id=participant)
    with pytest.raises(VeilbandError, match="unknown or withdrawn"):
        world.join(invitation)


def due_days(world, study, joiners, **options):
    homes = (world.folder / f"{world.today}-{number}" for number in range(joiners))
    for home in homes:
        world.join(study, home=home, **options)
        yield [(first - day(0)).days for first in world.device(home).status().studies[0].due]


def test_a_late_joiner_draws_rounds_that_have_ended_only_when_too_few_are_left(world):
    study = world.study(rounds=daily(28, 3))
    world.turn_to(24)
    assert all(len(days) == 3 and min(days) >= 24 for days in due_days(world, study, 5))
    world.turn_to(26)
    for earlier, *others in due_days(world, study, 5):
        assert 12 <= earlier < 26 and others == [26, 27]


def test_a_report_names_the_earlier_rounds_that_are_still_due(world):
    device = world.join(world.study(rounds=daily(3, grace_days=1)))
    world.turn_to(2)
    assert device.report_round(VALUES).reason == f"Still due, each with its own date and values: {day(1)}."
    world.turn_to(3)
    assert device.report_round(VALUES, day(2)).reason == ""


@pytest.mark.parametrize("wrong", [day(-2400), day(50)], ids=["years behind", "a month ahead"])
def test_a_join_under_a_wrong_clock_draws_rounds_that_can_be_reported(world, wrong):
    study = world.study(rounds=daily(60, 3, grace_days=2))
    world.turn_to(20)
    assert all(len(days) == 3 and min(days) >= 20 for days in due_days(world, study, 5, clock=lambda: wrong))


@pytest.mark.parametrize(
    ("rounds", "wrong"), [(daily(5), day(400)), (waves(0, 1), day(3)), (waves(0, 1), day(-3))]
)
def test_a_join_that_would_rest_on_a_wrong_clock_is_refused_unused(world, rounds, wrong):
    invitation = world.invite(world.study(rounds=rounds))
    with pytest.raises(VeilbandError, match=f"today is {wrong}.*Correct this device's date"):
        world.join(invitation, clock=lambda: wrong)
    assert world.paths() == [OFFERS]


def test_an_unknown_setting_is_answered_with_the_known_ones(world):
    with pytest.raises(VeilbandError, match=r"no setting 'strict'.*'Most private'"):
        world.join(world.study(levels=["1/2", "3/4", 1]), "strict")


def test_a_setting_can_be_named_or_chosen_from_the_menu(world):
    study, menus = world.study(levels=["1/2", "3/4", 1]), []

    def suggested(consent):
        menus.append([(choice.name, choice.allowed) for choice in consent.choices])
        return next(choice.weight for choice in consent.choices if choice.suggested)

    homes = (world.folder / name for name in "abc")
    weights = [
        world.join(study, weight, home, cap=cap).status().studies[0].weight
        for (weight, cap), home in zip(
            [("least-private", 8), (suggested, 8), (suggested, 1.2)], homes, strict=True
        )
    ]
    assert weights == [1, 0.75, 0.5]
    assert menus[1] == [("Most private", True), ("Balanced", False), ("Least private", False)]
