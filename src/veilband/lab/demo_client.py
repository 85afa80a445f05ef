"""Driving many exchanges at once, against the demo's own services on loopback."""

import asyncio
from collections.abc import Callable

import aiohttp
import uvloop

from veilband.protocol.exchanges import Exchange, Pause, Reply, Request, Unreachable
from veilband.service.connections import allow_many_connections

LANES = 200
"""Enough that the devices have work while the services do theirs."""


def run_together(lane: Callable[[], Exchange[None]]) -> None:
    """Drive `LANES` exchanges side by side. The first error stops them all."""

    async def together() -> None:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            await asyncio.gather(*(_drive(session, lane()) for _ in range(LANES)))

    allow_many_connections()
    uvloop.run(together())


async def _drive(session: aiohttp.ClientSession, exchange: Exchange[None]) -> None:
    try:
        step = next(exchange)
        while True:
            try:
                reply = await (
                    asyncio.sleep(step.seconds) if isinstance(step, Pause) else post(session, step)
                )
            except Unreachable as error:
                step = exchange.throw(error)
            else:
                step = exchange.send(reply)
    except StopIteration:
        pass
    finally:
        exchange.close()


async def post(session: aiohttp.ClientSession, request: Request) -> Reply:
    url = request.url + request.path
    try:
        async with session.post(url, data=request.body, headers=request.headers) as response:
            return Reply(response.status, await response.read(), response.headers.get("Retry-After", ""))
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unreachable(f"{request.url} cannot be reached ({error}).") from None
