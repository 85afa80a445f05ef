"""What happens after joining: waves, amendments, an early end, tightening, leaving and coming back."""

import subprocess
import sys
from contextlib import closing

import msgspec
import pytest

from tests.device.world import GENDER, STEPS, VALUES, WIDE, daily, day, waves
from veilband import VeilbandError
from veilband.device.calendar_file import calendar_of
from veilband.device.home import in_memory, opened
from veilband.device.joining import accept, look, membership_by
from veilband.device.ledger import Ledger
from veilband.device.reporting import send
from veilband.protocol.exchanges import run
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import REPORTS

LEVELS = ["1/2", "3/4", 1]


def only(device):
    (status,) = device.status().studies
    return status


def test_waves_count_from_the_wearers_own_joining_and_all_are_reported(world):
    study = world.study(rounds=waves(0, 12))
    world.turn_to(10)
    device = world.join(study)
    shown = [(each.label, each.first_day, each.last_day, each.state) for each in only(device).rounds]
    assert shown == [("week 0", day(10), day(16), "due"), ("week 12", day(94), day(100), "to come")]
    assert only(device).total == 4
    outcomes = []
    for number in (10, 17, 93, 100):
        world.turn_to(number)
        outcomes.append(device.report(VALUES))
    assert outcomes == ["sent", "not due", "not due", "sent"]
    with pytest.raises(VeilbandError, match=r"Enrolment .* has ended"):
        world.join(study, home=world.folder / "late")


def test_a_device_never_learns_its_group(world):
    study = world.study(groups=[{"name": "arm", "categories": ["control", "coaching"]}])
    heard = []

    class Listener:
        def send(self, request):
            heard.append(world.send(request))
            return heard[-1]

    replies = []
    for arm in ("control", "coaching"):
        invitation = world.invite(study, groups={"arm": arm})
        assert world.join(invitation, home=world.folder / arm, transport=Listener()).report(VALUES) == "sent"
        own = ("participant", "id", "key")
        documents = [msgspec.json.decode(reply.body) for reply in heard]
        replies.append(
            [{key: len(value) if key in own else value for key, value in each.items()} for each in documents]
        )
        heard.clear()
    assert replies[0] == replies[1]


def test_an_amendment_is_shown_and_adds_no_round(world):
    study = world.study(rounds=daily(4, 3, grace_days=0))
    world.turn_to(2)
    device = world.join(study)
    before = only(device)
    world.amend(study, rounds=daily(9, 3, grace_days=0), attributes=[STEPS | {"label": "Steps"}, GENDER])
    device.sync()
    after = only(device)
    assert set(after.changes) == {
        "The label of steps is now “Steps”.",
        f"The study's end is now “{day(8)}” (it was “{day(3)}”).",
    }
    assert (after.due, after.total) == (before.due, before.total)
    world.turn_to(8)
    late = world.join(study, home=world.folder / "late")
    assert (device.report(VALUES), late.report(VALUES), only(late).changes) == ("not due", "sent", ())
    assert sorted(each.consent for each in world.participants(study)) == [0, 1]


@pytest.mark.parametrize("keys", [{"epsilon": 8.0}, {"rounds": daily(4, 4)}, {"levels": ["1/2", 1]}, None])
def test_no_amendment_can_raise_a_spend(world, keys):
    study = world.study(rounds=daily(4, 2), levels=LEVELS)
    device = world.join(study)
    before = device.status()
    amended = msgspec.json.encode(study.changed(**keys).to_document()) if keys else b"\xff["
    world.standing = {"study": {"now": world.services.clock(), "revision": 1, "amended": amended}}
    world.turn_to(3)
    with pytest.raises(VeilbandError, match="amendment is refused"):
        device.report(VALUES, before.studies[0].due[0])
    with pytest.raises(VeilbandError, match="amendment is refused"):
        world.join(study, home=world.folder / "other")
    assert (device.study, device.status().total, device.status().spent) == (study, before.total, 0)


def test_one_studys_bad_news_does_not_keep_back_anothers_queue(world):
    first, second = world.study(), world.study()
    world.join(first)
    device = world.join(second)
    world.offline()
    assert device.report(VALUES) == "queued"
    world.offline(False)
    world.standing = {"level": 99}
    with pytest.raises(VeilbandError, match=f"{first.name}.*does not fit"):
        device.sync()
    assert len(world.stored(second)) == 1


def test_a_closed_study_takes_nothing_more_and_frees_the_rest_of_its_total(world):
    study = world.study(rounds=daily(3))
    device, unused = world.join(study), world.invite(study)
    world.down = {REPORTS}
    assert device.report(VALUES) == "queued"
    world.services.close(study.name)
    world.turn_to(1)
    world.down = set()
    done = device.report_round(VALUES)
    assert (done.outcome, done.reason) == ("expired", "The study has ended.")
    assert [each.outcome for each in device.sync()] == ["expired"]
    assert (only(device).closed, only(device).spent, only(device).total, only(device).due) == (True, 2, 2, ())
    with pytest.raises(VeilbandError, match="has ended"):
        world.join(unused, home=world.folder / "other")


def test_tightening_works_offline_and_a_new_phone_knows_what_each_round_cost(world):
    study = world.study(rounds=daily(3), levels=LEVELS)
    invitation = world.invite(study)
    device = world.join(invitation)
    world.offline()
    assert device.report(VALUES) == "queued"
    assert [(each.name, each.total) for each in device.stricter_choices()] == [
        ("Most private", 4),
        ("Balanced", 5),
    ]
    device.tighten("balanced")
    assert (only(device).weight, only(device).total) == (0.75, 5)
    for loosen in (lambda: device.tighten(1), lambda: world.join(invitation, 1)):
        with pytest.raises(VeilbandError, match="only become more private"):
            loosen()
    world.offline(False)
    world.turn_to(1)
    assert (device.report(VALUES), device.sync()[0].outcome) == ("sent", "sent")
    world.turn_to(2)
    new = world.join(world.reissue(invitation), 0.5, world.folder / "new")
    assert new.report(VALUES) == "sent"
    assert (world.levels(study), only(new).spent, only(new).total) == ([2, 1, 0], 4.5, 4.5)


def test_an_authority_cannot_loosen_the_level(world):
    study = world.study(levels=LEVELS)
    world.standing = {"level": 2}
    assert world.join(study, 0.5).report(VALUES) == "sent"
    assert world.levels(study) == [0]


@pytest.mark.parametrize("tell", [True, False])
def test_leaving_works_offline_and_is_told_later_unless_the_wearer_says_not_to(world, tell):
    study = world.study()
    device = world.join(study)
    credential = world.requests[-1].credential.encode()
    world.offline()
    assert device.leave(tell=tell) is False
    device.sync()
    assert (only(device).joined, only(device).total, only(device).untold) == (False, 0, tell)
    world.offline(False)
    device.sync()
    assert [each.state for each in world.participants(study)] == ["left" if tell else "joined"]
    assert not only(device).untold and credential not in (world.home / "ledger.sqlite").read_bytes()


def test_a_link_brings_a_participant_back_to_an_empty_home(world):
    study = world.study(epsilon=1.0, attributes=[*WIDE, GENDER], rounds=waves(0, 1, 2), levels=LEVELS)
    link = world.link(study)
    world.turn_to(3)
    first = world.join(link, 0.75)
    assert first.report(VALUES) == "sent"
    world.turn_to(10)
    with closing(in_memory()) as connection:
        ledger, invitation = Ledger(connection, world.today), Invitation.decode(link)
        proposal = run(look(ledger, invitation, "page.example"), world)
        assert proposal.returning and membership_by(ledger, invitation) is None
        assert [(each.name, each.total) for each in proposal.consent.choices] == [
            ("Most private", 1.75),
            ("Balanced", 2.25),
        ]
        member = run(accept(ledger, proposal, 2), world)
        assert (member.level, member.joined, member.schedule) == (1, day(3), (1, 2))
        assert membership_by(ledger, invitation) == member

    second = world.join(link, 0.75, world.folder / "second")
    world.offline()
    assert [each.report(VALUES) for each in (first, second)] == ["queued"] * 2
    world.offline(False)
    assert [each.sync()[0].outcome for each in (first, second)] == ["sent", "already reported"]
    assert len(world.sealed) == 2

    second.tighten(0.5)
    first.sync()
    assert only(first).weight == 0.5
    assert second.leave() is True
    world.turn_to(17)
    for attempt in (lambda: first.report(VALUES), lambda: world.join(link, home=world.folder / "third")):
        with pytest.raises(VeilbandError, match="left"):
            attempt()
    assert (only(first).joined, only(first).spent) == (False, 1.5)


def test_two_homes_of_one_link_together_stay_within_the_total(world):
    study = world.study(rounds=daily(12, 2))
    link = world.link(study)
    devices = [world.join(link, home=world.folder / name) for name in "ab"]
    for number in range(12):
        world.turn_to(number)
        for device in devices:
            device.report(VALUES)
    assert len(world.sealed) == len(world.stored(study)) == 2
    assert [(only(device).total, only(device).queued) for device in devices] == [(4, 0)] * 2


def test_a_revoked_link_spends_nothing(world):
    link = world.link(world.study())
    device = world.join(link)
    with world.services.roster() as roster:
        roster.revoke(link)
    with opened(world.home) as connection, pytest.raises(VeilbandError, match="revoked"):
        ledger = Ledger(connection, world.today)
        run(send(ledger, *ledger.memberships().values(), device.preview(VALUES)), world)
    with pytest.raises(VeilbandError, match="withdrawn"):
        world.join(link, home=world.folder / "other")
    assert device.status().spent == 0


def test_the_calendar_has_a_reminder_for_each_round_left_and_does_not_name_the_study(world):
    study = world.study(rounds=waves(0, 4, 12))
    device = world.join(study)
    before = device.calendar().split("\r\n")
    device.report(VALUES)
    url = f"https://page.example/#{'x' * 200}\r\nEND:VEVENT"
    with opened(world.home) as connection:
        ledger = Ledger(connection, world.today)
        text = calendar_of(ledger, *ledger.memberships().values(), url)
    assert max(map(len, text.encode().split(b"\r\n"))) <= 75 and study.name not in text
    lines = text.replace("\r\n ", "").split("\r\n")
    assert [line for line in lines if "DTSTART" in line] == [
        f"DTSTART;VALUE=DATE:{day(n):%Y%m%d}" for n in (35, 91)
    ]
    assert lines.count("END:VEVENT") == lines.count("BEGIN:VALARM") == 2
    assert len({line for line in lines if line.startswith("UID:")} & set(before)) == 2


def test_a_browser_can_import_every_step():
    steps = "joining membership preview from_export reporting status calendar_file home"
    program = "import sys; sys.modules.update(dict.fromkeys(['ssl', 'socket', 'click', 'platformdirs']))\n"
    program += "".join(f"import veilband.device.{name}\n" for name in steps.split())
    program += "assert 'veilband.protocol.client' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
