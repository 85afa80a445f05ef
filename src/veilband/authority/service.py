"""The authority as an HTTP service."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import sqlalchemy as sa
from msgspec.json import Decoder

from veilband.authority.enrolment import enrol, find_offers
from veilband.authority.registry import Registry
from veilband.authority.schema import hashed
from veilband.authority.tickets import SWEEP_ROWS, Desk
from veilband.protocol import messages, problems
from veilband.protocol.messages import EnrolmentRequest, KeyRequest, OfferRequest, PlanRequest, TicketRequest
from veilband.service.database import Database
from veilband.service.grouping import Grouper
from veilband.service.metrics import Metrics
from veilband.service.sessions import Session
from veilband.service.settings import Folder
from veilband.service.web import Route

_KEY_REQUEST_BYTES = 256 * 1024
# A full queue leaves as one group, so even in a flood no request waits for more than two.
_MOST_WAITING = 2048
_CREDENTIAL = re.compile(messages.CREDENTIAL_PATTERN.encode())


class Authority:
    def __init__(self, folder: Folder, clock: Callable[[], float]) -> None:
        self._database = Database(folder)
        self._registry = registry = Registry(folder, self._database)
        registry.studies()
        self._desk = desk = Desk(registry, folder.settings, clock)
        # Keys are read apart from the writes, so that an upload never waits for the authority's disk.
        self._reader = reader = Session(self._database)
        self._writer = writer = Session(self._database)
        busy = partial(Grouper, largest=_MOST_WAITING, most_waiting=_MOST_WAITING, gather=True)
        self.queues: Mapping[str, Grouper[Any, Any]] = {
            "offers": busy(partial(reader.read, find_offers, registry)),
            "enrolments": busy(partial(writer.write, enrol, registry)),
            "tickets": busy(partial(writer.write, desk.issue)),
            "keys": Grouper(partial(reader.read, desk.keys), largest=16, most_waiting=512),
        }
        self.metrics = Metrics(folder.party)
        self.routes: Mapping[str, Route] = {
            messages.OFFERS: Route(Decoder(OfferRequest), self._offer),
            messages.ENROLMENTS: Route(Decoder(EnrolmentRequest), self._enrol),
            messages.TICKETS: Route(Decoder(TicketRequest), self._ticket),
            messages.KEYS: Route(Decoder(KeyRequest), self._keys, _KEY_REQUEST_BYTES),
            messages.PLANS: Route(Decoder(PlanRequest), self._plan),
        }

    async def _offer(self, request: OfferRequest, credential: bytes) -> object:
        return (await self.queues["offers"].submit([(hashed(request.code), hashed(credential))]))[0]

    async def _enrol(self, request: EnrolmentRequest, credential: bytes) -> object:
        if not _CREDENTIAL.fullmatch(credential):
            return problems.UNKNOWN_CREDENTIAL.saying(
                "Enrol with 32 random bytes, in base64url, as the bearer."
            )
        item = (hashed(request.code), hashed(credential), request.level)
        return (await self.queues["enrolments"].submit([item]))[0]

    async def _ticket(self, request: TicketRequest, credential: bytes) -> object:
        return (await self.queues["tickets"].submit([(hashed(credential), request)]))[0]

    async def _keys(self, request: KeyRequest, credential: bytes) -> object:
        return (await self.queues["keys"].submit([(hashed(credential), request.tickets)]))[0]

    async def _plan(self, request: PlanRequest, credential: bytes) -> object:
        return await self._reader.read(self._find_plan, request.pin, hashed(credential))

    def _find_plan(self, connection: sa.Connection, pin: bytes, credential: bytes) -> object:
        if credential not in self._desk.collectors(connection):
            return problems.UNKNOWN_CREDENTIAL
        plans = (messages.PlanReply(entry.plan) for entry in self._registry.studies() if entry.pin == pin)
        return next(plans, problems.NOT_FOUND.saying("No study has that pin."))

    async def check_ready(self) -> None:
        await self._reader.check()

    async def do_chores(self) -> None:
        while await self._writer.write(self._desk.sweep) == SWEEP_ROWS:
            pass
        await self._writer.tidy()

    async def close(self) -> None:
        self._writer.close()
        self._reader.close()
        self._database.close()
