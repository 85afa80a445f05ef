"""The collector as an HTTP service."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import prometheus_client
from msgspec.json import Decoder
from starlette.responses import StreamingResponse

from veilband.collector.authority_client import AuthorityClient
from veilband.collector.query_process import Job, QueryProcess, SealedAnswer
from veilband.collector.store import REPEAT, Arrival, store
from veilband.collector.studies import StoredStudy, store_study, stored_studies
from veilband.protocol import messages, problems
from veilband.protocol.messages import (
    MOST_ENVELOPES,
    MOST_KEYS,
    Delivery,
    Denial,
    Envelope,
    Grant,
    Receipt,
    Upload,
)
from veilband.protocol.problems import Problem, Refused
from veilband.protocol.queries import Query
from veilband.protocol.sealing import Direction, unseal
from veilband.service.database import Database
from veilband.service.grouping import Grouper
from veilband.service.sessions import Session
from veilband.service.settings import Folder
from veilband.service.web import Page, Route, decode

UPLOAD_BYTES = 2**20
QUERY_BYTES = 2**17
MOST_WAITING_QUERIES = 16

_ENVELOPES = prometheus_client.Counter("veilband_collector_envelopes", "Uploaded envelopes.", ["outcome"])
_SAMPLE = 8
_QUERY = Decoder(Query)
_DENIALS = {
    problem.name: problem
    for problem in (problems.UNKNOWN_TICKET, problems.EXPIRED_TICKET, problems.WRONG_COLLECTOR)
}


class Collector:
    def __init__(self, folder: Folder, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._database = Database(folder)
        self._studies = {study.pin: study for study in stored_studies(self._database)}
        self._learning = asyncio.Lock()
        self._authority = AuthorityClient(folder)
        self._writer = Session(self._database)
        self._keys = Grouper(self._authority.keys, largest=MOST_KEYS, most_waiting=4 * MOST_KEYS)
        self._single = Grouper(self._deliver, largest=MOST_KEYS, most_waiting=MOST_KEYS, gather=True)
        self._bulk = Grouper(self._deliver, largest=MOST_KEYS, most_waiting=16 * MOST_KEYS)
        self._doubtful = Grouper(self._deliver, largest=MOST_ENVELOPES, most_waiting=MOST_ENVELOPES)
        self._answering = QueryProcess(folder)
        self._queries = Grouper(self._answer, largest=1, most_waiting=MOST_WAITING_QUERIES)
        self.queues: Mapping[str, Grouper[Any, Any]] = {
            "keys": self._keys,
            "single": self._single,
            "bulk": self._bulk,
            "doubtful": self._doubtful,
            "queries": self._queries,
        }
        self.pages: Mapping[str, Page] = {}
        self.routes: Mapping[str, Route] = {
            messages.REPORTS: Route(Decoder(Upload), self._upload, UPLOAD_BYTES, browser=True),
            messages.QUERIES: Route(Decoder(Envelope), self._query, QUERY_BYTES),
        }

    async def _upload(self, upload: Upload, credential: bytes) -> Receipt | Problem:
        envelopes = upload.envelopes
        if len(envelopes) > MOST_ENVELOPES:
            return problems.TOO_LARGE.saying(f"Send at most {MOST_ENVELOPES:,} envelopes in one upload.")
        queue = self._single if len(envelopes) <= _SAMPLE else await self._queue_for(envelopes)
        outcomes = await queue.submit(envelopes)
        common = outcomes[0].problem
        return common if common and all(other.problem is common for other in outcomes) else Receipt(outcomes)

    async def _queue_for(self, batch: list[Envelope]) -> Grouper[Envelope, Delivery]:
        """Anyone can send made-up IDs by the thousand. A sample finds those, and they wait apart."""
        sample = [envelope.ticket for envelope in secrets.SystemRandom().sample(batch, _SAMPLE)]
        known = sum(isinstance(grant, Grant) for grant in await self._keys.submit(sample))
        return self._bulk if 2 * known >= _SAMPLE else self._doubtful

    async def _deliver(self, envelopes: list[Envelope]) -> list[Delivery]:
        grants: Any = await self._authority.keys([envelope.ticket for envelope in envelopes])
        outcomes = [REPEAT] * len(envelopes)
        arrivals, places = [], []
        for at, (envelope, grant) in enumerate(zip(envelopes, grants, strict=True)):
            if problem := _denied(grant, "upload"):
                outcomes[at] = Delivery("refused", problem)
                continue
            try:
                report = unseal(envelope, grant.key, Direction.REPORT)
            except Refused as refusal:
                outcomes[at] = Delivery("refused", refusal.problem)
                continue
            study = self._studies.get(grant.pin) or await self._learn(grant.pin)
            arrivals.append(Arrival(study, grant.round, grant.slot, report, grant.stratum))
            places.append(at)
        if arrivals:
            for at, outcome in zip(places, await self._writer.write(store, arrivals), strict=True):
                outcomes[at] = outcome
        for outcome, count in Counter(outcomes).items():
            _ENVELOPES.labels(outcome.problem.name if outcome.problem else outcome.state).inc(count)
        return outcomes

    async def _query(self, envelope: Envelope, credential: bytes) -> StreamingResponse | Problem:
        grant: Any = (await self._keys.submit([envelope.ticket]))[0]
        if problem := _denied(grant, "query"):
            return problem
        query = decode(_QUERY, unseal(envelope, grant.key, Direction.QUERY))
        study = self._studies.get(grant.pin) or await self._learn(grant.pin)
        standing = await self._authority.standing(study.pin)
        job = Job(study.pin, query, standing, self._clock(), envelope.ticket, grant.key)
        (reply,) = await self._queries.submit([job])
        headers = {"Content-Length": str(reply.length)}
        return StreamingResponse(reply.pieces(), headers=headers, media_type="application/json")

    async def _answer(self, jobs: list[Job]) -> list[SealedAnswer]:
        return [await asyncio.to_thread(self._answering.answer, job) for job in jobs]

    async def _learn(self, pin: bytes) -> StoredStudy:
        """Take up a study that was added at the authority."""
        async with self._learning:
            if pin not in self._studies:
                plan = await self._authority.plan(pin)
                self._studies[pin] = await asyncio.to_thread(store_study, self._database, plan)
        return self._studies[pin]

    async def check_ready(self) -> None:
        await self._writer.check()
        await self._keys.submit([bytes(messages.ID_BYTES)])

    async def do_chores(self) -> None:
        await self._writer.tidy()

    async def close(self) -> None:
        self._answering.close()
        await self._authority.aclose()
        self._writer.close()
        self._database.close()


def _denied(grant: Grant | Denial, purpose: messages.Purpose) -> Problem | None:
    if isinstance(grant, str):
        return _DENIALS[grant]
    return None if grant.purpose == purpose else problems.WRONG_PURPOSE
