"""The first release's devices and homes, with today's services and code."""

import shutil

from tests.device.world import GENDER, STEPS, VALUES, daily, day, waves
from tests.released import released_python
from veilband.protocol.messages import TICKETS

# With an outage, the report's ticket is taken and its upload is not.
WEARER = """
import datetime as dt, sys
from veilband import Device, VeilbandError
from veilband.protocol.client import Client
from veilband.protocol.exchanges import Unreachable

def cut_off(client, request, send=Client._send):
    if request.path == "/v1/reports":
        raise Unreachable("down", retry=False)
    return send(client, request)

home, today, *steps = sys.argv[1:]
options = {"home": home, "clock": lambda: dt.date.fromisoformat(today)}
for step in steps:
    try:
        if step == "outage":
            Client._send = cut_off
        elif step.startswith("vb1_"):
            Device.join(step, 0.75, **options)
        else:
            print(Device(**options).report({"steps": 1, "gender": "male"}, step))
    except VeilbandError as error:
        print(error)
"""


def released(world, *steps, home=None):
    return released_python(WEARER, home or world.home, world.today, *steps).splitlines()


def test_a_released_home_goes_on_with_its_queue_and_its_rounds(world):
    study = world.study(rounds=daily(3), levels=["1/2", "3/4", 1])
    invitation = world.invite(study)
    released(world, invitation)
    backup = shutil.copytree(world.home, world.folder / "backup")
    world.amend(study, about={"title": "Walking"})
    world.turn_to(1)
    assert released(world, day(0), "outage", day(1)) == ["sent", "queued"]

    device = world.join(invitation, 0.75)
    device.tighten(0.5)
    assert [each.outcome for each in device.sync()] == ["sent"]
    world.turn_to(2)
    assert [device.report(VALUES, day(n)) for n in range(3)] == ["already reported"] * 2 + ["sent"]
    (status,) = device.status().studies
    assert (status.title, status.spent, status.sent, world.levels(study)) == ("Walking", 4, 3, [1, 1, 0])

    assert "Upgrade Veilband" in released(world, day(2))[0]
    assert released(world, day(2), home=backup) == ["expired"]
    world.requests.clear()
    assert world.device(backup).report(VALUES, day(0)) == "already reported" and TICKETS not in world.paths()


def test_a_released_device_refuses_a_study_with_new_keys_before_anything_is_used(world):
    new_keys = [
        {"lowest_weight": "1/4"},
        {"about": {"title": "Walking"}},
        {"rounds": waves(0, 1)},
        {"attributes": [STEPS | {"mean_range": [0, 9]}, GENDER]},
        {"attributes": [STEPS | {"priority": 2}, GENDER]},
    ]
    invitations = [world.invite(world.study(**keys)) for keys in new_keys]
    grouped = world.study(groups=[{"name": "arm", "categories": ["a", "b"]}])
    invitations.append(world.invite(grouped, groups={"arm": "a"}))
    said = released(world, *invitations)
    assert [line.startswith("The plan") and "Veilband" in line for line in said] == [True] * len(invitations)
    assert world.device().status().studies == ()
    assert world.join(invitations[-1]).report(VALUES) == "sent"
