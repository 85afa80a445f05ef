"""The collector's calls to the authority. A key is used once it arrives, and is not kept."""

import asyncio
import logging
import re
from contextlib import aclosing
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from veilband.errors import VeilbandError
from veilband.protocol import messages
from veilband.protocol.messages import Denial, Grant, StudyStanding
from veilband.protocol.problems import AUTHORITY_DOWN, UNKNOWN_CREDENTIAL, Refused
from veilband.service.logs import log
from veilband.service.network import client_context
from veilband.service.settings import CREDENTIAL, Folder

_TIMEOUT = aiohttp.ClientTimeout(total=10)
_IDLE_SECONDS = 15

T = TypeVar("T")


class AuthorityClient:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._headers = self._read_credential()
        base = folder.settings.authority_url
        self._urls = {path: URL(base + path) for path in (messages.KEYS, messages.PLANS, messages.STUDIES)}
        connector = aiohttp.TCPConnector(
            ssl=client_context(folder) if base.startswith("https") else True, keepalive_timeout=_IDLE_SECONDS
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            timeout=_TIMEOUT,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
        )

    async def keys(self, tickets: list[bytes]) -> list[Grant | Denial]:
        reply = await self._call(messages.KEYS, messages.KeyRequest(tickets), messages.Keys)
        if len(reply.grants) != len(tickets):
            raise _down("it sent the wrong number of keys")
        return reply.grants

    async def plan(self, pin: bytes) -> bytes:
        reply = await self._call(messages.PLANS, messages.PlanRequest(pin), messages.PlanReply)
        if messages.pin_of(reply.plan) != pin:
            raise _down("it sent a plan that does not match its pin")
        return reply.plan

    async def standing(self, pin: bytes) -> StudyStanding:
        return await self._call(messages.STUDIES, messages.PlanRequest(pin), StudyStanding)

    async def aclose(self) -> None:
        await self._session.close()

    async def _call(self, path: str, request: object, reply_type: type[T]) -> T:
        body, headers = msgspec.json.encode(request), self._headers
        try:
            async with self._session.post(
                self._urls[path], data=body, headers=headers, allow_redirects=False
            ) as response:
                content = await response.read()
            if response.status == 200:
                return msgspec.json.decode(content, type=reply_type)
        except aiohttp.ClientConnectorError as error:
            raise _down(str(error)) from None
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise _down(type(error).__name__) from None
        if response.status != UNKNOWN_CREDENTIAL.status:
            raise _down(f"it answered with status {response.status}")
        # After a rotation the new credential is in the folder, so no restart is needed.
        self._headers = self._read_credential()
        if self._headers == headers:
            raise _down("it refuses the collector's credential")
        return await self._call(path, request, reply_type)

    def _read_credential(self) -> dict[str, str]:
        credential = self._folder.secret(CREDENTIAL)
        if not re.fullmatch(messages.CREDENTIAL_PATTERN, credential):
            raise VeilbandError(
                "The collector's credential is damaged. Get a new one with `veilband authority rotate`."
            )
        return {"Authorization": f"Bearer {credential}", "Content-Type": "application/json"}


def standing_of(folder: Folder, pin: bytes) -> StudyStanding:
    """For a command, which has no event loop of its own."""

    async def ask() -> StudyStanding:
        async with aclosing(AuthorityClient(folder)) as client:
            return await client.standing(pin)

    return asyncio.run(ask())


def _down(cause: str) -> Refused:
    log("authority unavailable", logging.ERROR, cause=cause)
    return Refused(AUTHORITY_DOWN)
