"""The authority as an HTTP service."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa
from msgspec.json import Decoder

from veilband.authority.coordinator import Coordination
from veilband.authority.enrolment import Enrolments
from veilband.authority.invitations import Invitations
from veilband.authority.page_files import PageFiles
from veilband.authority.registry import Registered, Registry
from veilband.authority.schema import hashed
from veilband.authority.tickets import SWEEP_ROWS, Tickets, collector_urls
from veilband.protocol import coordination as staff
from veilband.protocol import messages, problems
from veilband.protocol.problems import Refused
from veilband.service.database import Database
from veilband.service.grouping import Grouper
from veilband.service.sessions import Session
from veilband.service.settings import Folder
from veilband.service.web import Page, Route

_Single = Callable[[sa.Connection, bytes, Any], object]

_LARGE_BODY = 256 * 1024
# A full queue leaves as one group, so even in a flood no request waits for more than two.
_MOST_WAITING = 2048
_MOST_WAITING_SINGLY = 256
_CREDENTIAL = re.compile(messages.CREDENTIAL_PATTERN.encode())


class Authority:
    def __init__(self, folder: Folder, clock: Callable[[], float]) -> None:
        self._database = Database(folder)
        self._registry = registry = Registry(folder, self._database)
        registry.studies()
        self._clock = clock
        self._tickets = tickets = Tickets(registry, folder.settings, clock)
        enrolments = Enrolments(registry, clock)
        coordination = Coordination(registry, Invitations(registry, folder.settings), clock)
        # Keys are read apart from the writes, so that an upload never waits for the authority's disk.
        self._reader = reader = Session(self._database)
        self._writer = writer = Session(self._database)
        busy = partial(Grouper, largest=_MOST_WAITING, most_waiting=_MOST_WAITING, gather=True)
        singly = partial(Grouper, largest=1, most_waiting=_MOST_WAITING_SINGLY)
        self.queues: Mapping[str, Grouper[Any, Any]] = {
            "offers": busy(partial(reader.read, enrolments.offer)),
            "enrolments": busy(partial(writer.write, enrolments.enrol)),
            "standing": busy(partial(writer.write, enrolments.standing)),
            "tickets": busy(partial(writer.write, tickets.issue)),
            "keys": Grouper(partial(reader.read, tickets.keys), largest=16, most_waiting=512),
            "page": busy(partial(reader.read, _collectors)),
            "invitations": busy(partial(writer.write, coordination.invite)),
            "reissues": singly(partial(writer.write, _each, coordination.reissue)),
            "revocations": singly(partial(writer.write, _each, coordination.revoke)),
            "status": singly(partial(self._scan, coordination.status)),
            "participants": singly(partial(self._scan, coordination.participants)),
        }
        queued = partial(partial, self._queued)
        self.routes: Mapping[str, Route] = {
            messages.TICKETS: Route(Decoder(messages.TicketRequest), queued("tickets"), browser=True),
            messages.OFFERS: Route(Decoder(messages.OfferRequest), queued("offers"), browser=True),
            messages.ENROLMENTS: Route(Decoder(messages.EnrolmentRequest), self._enrol, browser=True),
            messages.STANDING: Route(Decoder(messages.StandingRequest), queued("standing"), browser=True),
            messages.KEYS: Route(Decoder(messages.KeyRequest), queued("keys"), _LARGE_BODY),
            messages.PLANS: Route(Decoder(messages.PlanRequest), self._plan),
            messages.STUDIES: Route(Decoder(messages.PlanRequest), self._study),
            staff.INVITE: Route(Decoder(staff.InviteRequest), queued("invitations")),
            staff.REISSUE: Route(Decoder(staff.ReissueRequest), queued("reissues")),
            staff.REVOKE: Route(Decoder(staff.RevokeRequest), queued("revocations")),
            staff.STATUS: Route(Decoder(staff.StatusRequest), queued("status")),
            staff.PARTICIPANTS: Route(
                Decoder(staff.ParticipantsRequest), queued("participants"), _LARGE_BODY
            ),
        }
        self.pages: Mapping[str, Page] = PageFiles(
            folder.path / "page", partial(self._queued, "page", None, b"")
        ).pages

    async def _queued(self, queue: str, request: object, credential: bytes) -> Any:
        return (await self.queues[queue].submit([(hashed(credential), request)]))[0]

    async def _enrol(self, request: messages.EnrolmentRequest, credential: bytes) -> object:
        if not _CREDENTIAL.fullmatch(credential):
            return problems.UNKNOWN_CREDENTIAL.saying(
                "Enrol with 32 random bytes, in base64url, as the bearer."
            )
        return await self._queued("enrolments", request, credential)

    async def _plan(self, request: messages.PlanRequest, credential: bytes) -> messages.PlanReply:
        return messages.PlanReply((await self._reader.read(self._pinned, request.pin, credential)).plan)

    async def _study(self, request: messages.PlanRequest, credential: bytes) -> messages.StudyStanding:
        entry = await self._reader.read(self._pinned, request.pin, credential)
        return self._registry.standing(entry, self._clock())

    def _pinned(self, connection: sa.Connection, pin: bytes, credential: bytes) -> Registered:
        """A study by its pin, for a collector."""
        if hashed(credential) not in collector_urls(connection):
            raise Refused(problems.UNKNOWN_CREDENTIAL)
        for entry in self._registry.studies():
            if entry.pin == pin:
                return entry
        raise Refused(problems.NOT_FOUND.saying("No study has that pin."))

    async def _scan(self, work: _Single, requests: Sequence[tuple[bytes, object]]) -> list[object]:
        """A long read has a connection of its own, so that keys do not wait for it."""

        def read() -> list[object]:
            with self._database.reading() as connection:
                return _each(connection, work, requests)

        return await asyncio.to_thread(read)

    async def check_ready(self) -> None:
        await self._writer.check()
        await self._reader.check()

    async def do_chores(self) -> None:
        while await self._writer.write(self._tickets.sweep) == SWEEP_ROWS:
            pass
        await self._writer.tidy()

    async def close(self) -> None:
        self._writer.close()
        self._reader.close()
        self._database.close()


def _collectors(connection: sa.Connection, requests: Sequence[object]) -> list[Iterable[str]]:
    return [collector_urls(connection).values()] * len(requests)


def _each(connection: sa.Connection, work: _Single, requests: Sequence[tuple[bytes, object]]) -> list[object]:
    return [work(connection, *request) for request in requests]
