"""Real services, a calendar that the test turns, and a network that it can cut or meddle with."""

import datetime as dt
import secrets
import zipfile

import msgspec

from veilband import Device, Study
from veilband.privacy.plan import Plan
from veilband.privacy.reports import decode
from veilband.protocol import messages
from veilband.protocol.client import Client
from veilband.protocol.exchanges import Unreachable
from veilband.protocol.invitation import Invitation
from veilband.protocol.sealing import Direction, unseal
from veilband.stats.tally import Tally

START = dt.date(2027, 3, 1)
STEPS = {"name": "steps", "edges": [5000, 7500, 10000]}
GENDER = {"name": "gender", "categories": ["female", "male"], "required": True}
VALUES = {"steps": 8200, "gender": "female"}
# So many answers are possible that two draws never agree.
WIDE = [{"name": "steps", "edges": list(range(100, 25_600, 100))}]


def day(number):
    return START + dt.timedelta(number)


def daily(days, per_device=None, **keys):
    return {"every": "day", "start": START, "end": day(days - 1), "per_device": per_device or days} | keys


def waves(*weeks, **keys):
    return {"every": "week", "start": START, "end": day(27), "waves": list(weeks)} | keys


def write_export(path, steps, made=None):
    """A Fitabase table of steps by day number. With the day `made`, it is in a zip that was packed then."""
    rows = [f"1,{day(number)},{count},{700 if count else 1440}\n" for number, count in steps.items()]
    table = "Id,ActivityDate,TotalSteps,SedentaryMinutes\n" + "".join(rows)
    if made is None:
        path.write_text(table)
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(zipfile.ZipInfo("daily.csv", (*day(made).timetuple()[:3], 12, 0, 0)), table)
    return path


class World:
    def __init__(self, services, folder):
        self.services = services
        self.folder = folder
        self.home = folder / "home"
        self.down = set()
        """Paths whose requests do not arrive."""
        self.mute = set()
        """Paths whose requests arrive, and whose replies are lost."""
        self.offer = {}
        """What a dishonest authority changes in its offers."""
        self.standing = {}
        """What it changes in a participant's standing, there and elsewhere."""
        self.requests = []
        self.sealed = []
        """Each noisy report that a device has put in an envelope."""
        self.turn_to(0)

    def send(self, request):
        """With `pause`, this makes the world a device's transport."""
        if request.path == messages.REPORTS:
            (envelope,) = msgspec.json.decode(request.body, type=messages.Upload).envelopes
            self.sealed.append(unseal(envelope, self._ticket.key, Direction.REPORT))
        if request.path in self.down:
            raise Unreachable("The network is down.")
        self.requests.append(request)
        reply = Client().send(request)
        if request.path in self.mute:
            raise Unreachable("The reply was lost.")
        if request.path == messages.TICKETS and reply.status == 200:
            self._ticket = msgspec.json.decode(reply.body, type=messages.Ticket)
        if request.path == messages.OFFERS and reply.status == 200:
            offer = msgspec.json.decode(reply.body)
            return reply._replace(
                body=msgspec.json.encode(offer | self.offer | {"standing": offer["standing"] | self.standing})
            )
        if request.path == messages.STANDING and reply.status == 200:
            return reply._replace(body=msgspec.json.encode(msgspec.json.decode(reply.body) | self.standing))
        return reply

    def pause(self, seconds):
        pass

    def turn_to(self, number):
        self.today = day(number)
        self.services.clock.set(self.today)

    def study(self, **keys):
        document = {"name": f"s{secrets.token_hex(4)}", "epsilon": 2.0, "attributes": [STEPS, GENDER]}
        return self.services.add_study(Study.from_document(document | keys)).study

    def invite(self, study, role="device", groups=None):
        return self.services.invite(role, 1, study.name, groups)[0]

    def link(self, study):
        return Invitation.decode(self.invite(study)).link()

    def amend(self, study, **keys):
        with self.services.roster() as roster:
            entry = roster.registry.named(study.name)
            roster.registry.amend(entry, entry.study.changed(**keys), self.services.clock())

    def participants(self, study):
        """The study's devices, as the authority's roster shows them."""
        with self.services.roster() as roster:
            found = roster.participants(roster.registry.named(study.name), self.today)
            return [each for each in found if each.role == "device"]

    def offline(self, cut=True):
        self.down = (
            {messages.OFFERS, messages.ENROLMENTS, messages.STANDING, messages.TICKETS} if cut else set()
        )

    def reissue(self, invitation):
        with self.services.roster() as roster:
            return roster.reissue(invitation)

    def join(self, study_or_invitation, weight=1, home=None, **options):
        is_study = isinstance(study_or_invitation, Study)
        invitation = self.invite(study_or_invitation) if is_study else study_or_invitation
        options = {"clock": lambda: self.today, "transport": self} | options
        return Device.join(invitation, weight, home or self.home, **options)

    def device(self, home=None):
        return Device(home or self.home, clock=lambda: self.today, transport=self)

    def paths(self):
        return [request.path for request in self.requests]

    def stored(self, study):
        """The collector's rounds and noisy reports for a study."""
        _, pin = self._registered(study)
        query = "SELECT round, report FROM reports JOIN studies ON id = study WHERE pin = :pin ORDER BY round"
        return [tuple(row) for row in self.services.sql("collector", query, pin=pin)]

    def revealed(self, study):
        """Each round's categories. At ε = 20 with one attribute, one report in 1e8 is untrue."""
        plan, _ = self._registered(study)
        found = {}
        for number, report in self.stored(study):
            (counts,) = Tally.of(decode(plan, [report])).counts.values()
            found[number] = study.attributes[0].categories[counts[:-1].argmax()]
        return found

    def levels(self, study):
        """The level of each stored report, by round."""
        plan, _ = self._registered(study)
        return [
            plan.questions[int.from_bytes(report[:2], "little")].level for _, report in self.stored(study)
        ]

    def _registered(self, study):
        ((plan,),) = self.services.sql("authority", "SELECT plan FROM studies WHERE name = :n", n=study.name)
        return Plan.from_json(plan), messages.pin_of(plan)
