import random
from collections import Counter

from tests.device.world import GENDER, STEPS, daily, day, write_export
from veilband import Analyst
from veilband.protocol.messages import REPORTS, TICKETS

DAYS, GRACE = 90, 14


def test_ninety_days_with_outages_late_joiners_and_a_replaced_phone(world):
    chance = random.Random(4)
    study = world.study(epsilon=1.0, attributes=[STEPS, GENDER], rounds=daily(DAYS, 8, grace_days=GRACE))
    joining_days = {"a": 0, "b": 0, "replaced": 0, "late": 40, "last": 101}
    invitations = {name: world.invite(study) for name in joining_days}
    steps = {number: chance.choice([0, 3000, 8000, 12_000]) for number in range(DAYS)}
    devices, due, seen = {}, {}, Counter()

    for today in range(DAYS + GRACE):
        world.turn_to(today)
        world.down, world.mute = set(), set()
        for name in (name for name, number in joining_days.items() if number == today):
            devices[name] = world.join(invitations[name], chance.choice([0.5, 1]), world.folder / name)
            due[name] = devices[name].status().studies[0].due
        if today == 45:
            (old,) = devices["replaced"].status().studies
            devices["replaced"] = world.join(world.reissue(invitations["replaced"]), 1, world.folder / "new")
            (new,) = devices["replaced"].status().studies
            assert (new.weight, new.spent, new.total) == (old.weight, old.spent, old.total)
            due["replaced"] = due["replaced"][: old.sent] + new.due
        if today % 30 in range(2, 9):
            world.down = {TICKETS if today < 60 else REPORTS}
        elif today % 30 in range(20, 26):
            world.mute = {REPORTS}
        export = write_export(world.folder / "steps.csv", {-1: 1} | steps, made=today)
        for device in devices.values():
            seen.update(each.outcome for each in device.report_export(export, {"gender": "male"}))

    assert seen["queued"] and not seen["expired"]
    assert [len(dates) for dates in due.values()] == [8, 8, 8, 8, 3]
    assert min(due["late"]) >= day(40 - GRACE)
    result = Analyst.join(world.invite(study, "analyst"), world.folder / "analyst").query(
        ["gender"], by="round"
    )
    counted = {
        period.first_day: period.estimates.reports + period.waiting for period in result.answer.periods
    }
    assert +Counter(counted) == Counter(str(date) for dates in due.values() for date in dates)
    for name, device in devices.items():
        (status,) = device.status().studies
        assert (status.sent, status.queued) == (len(due[name]), 0)
        assert status.spent == status.sent * status.epsilon <= status.total == 8 * status.epsilon
