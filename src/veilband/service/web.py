"""HTTP for both services: routes, their limits, and problem documents.

Starlette serves pages, problems and cross-origin calls. A POST is looked up, read and answered by hand:
Starlette's layers, with a timer for each body, would make a ticket and upload a sixth dearer.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, Protocol

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette import routing
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from veilband.errors import VeilbandError
from veilband.protocol import problems
from veilband.protocol.problems import Problem, Refused
from veilband.service.database import StorageError
from veilband.service.grouping import Grouper
from veilband.service.logs import log
from veilband.service.metrics import Metrics, metrics_page
from veilband.service.network import Peers
from veilband.service.settings import Folder
from veilband.text import printable

MOST_REQUESTS = 8192
MOST_HELD_BYTES = 64 * 2**20
BODY_SECONDS = 30
SMALL_BODY = 4096

_JSON = (b"content-type", b"application/json")
_HEALTHY = {"status": "ok"}
_LONGEST_DETAIL = 200
_CROSS_ORIGIN: dict[str, Any] = {
    "allow_origins": ["*"],
    "allow_methods": ["POST"],
    "allow_headers": ["Authorization"],
    "expose_headers": ["Retry-After", "Date"],
    "max_age": 7200,
}

_Answer = Callable[[Scope, Receive], Awaitable[object]]
Page = Callable[[Scope], Awaitable[object]]
_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Route:
    """A POST. Its strict type also bounds how deeply the JSON may nest."""

    request: msgspec.json.Decoder[Any]
    answer: Callable[[Any, bytes], Awaitable[object]]
    """From the request and its bearer credential, if any, to a message, a `Problem` or a `Response`."""
    most_bytes: int = SMALL_BODY
    browser: bool = False
    """Whether a page of any origin may call it. No cookie is ever set or read."""


class Service(Protocol):
    routes: Mapping[str, Route]
    pages: Mapping[str, Page]
    """What a GET gives, by Starlette's pattern for its path."""
    queues: Mapping[str, Grouper[Any, Any]]

    async def check_ready(self) -> None: ...

    async def do_chores(self) -> None: ...

    async def close(self) -> None: ...


class _Endpoint:
    """Starlette's router takes an object for an ASGI app, and adds no layers around it."""

    def __init__(self, app: ASGIApp, browser: bool) -> None:
        self._app = app
        self._cross_origin = CORSMiddleware(app, **_CROSS_ORIGIN) if browser else app

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return (self._cross_origin if b"origin" in dict(scope["headers"]) else self._app)(
            scope, receive, send
        )


class Application:
    def __init__(self, service: Service, folder: Folder) -> None:
        self._service = service
        self._peers = Peers(folder)
        self._metrics = Metrics(folder.party)
        self._requests = 0
        self._held_bytes = 0
        self._deadlines: dict[asyncio.Task[Any], float] = {}
        self._posts = {
            path: self._endpoint(path, ["POST"], partial(self._post, route), route.browser)
            for path, route in service.routes.items()
        }
        pages: dict[str, _Answer] = {
            "/healthz": self._health,
            "/readyz": self._readiness,
            "/metrics": self._monitor,
        }
        pages |= {path: partial(self._get, page) for path, page in service.pages.items()}
        routes = [
            routing.Route(path, self._endpoint(path, ["GET", "HEAD"], page)) for path, page in pages.items()
        ]
        self._router = routing.Router(routes, redirect_slashes=False, default=self._not_found)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self._posts.get(scope["path"], self._router)(scope, receive, send)

    async def keep_time(self) -> None:
        """Sample the queues, and end the requests whose bodies are overdue. Call this every second."""
        self._metrics.sample(self._service.queues, self._requests)
        for task in [task for task, deadline in self._deadlines.items() if deadline < monotonic()]:
            del self._deadlines[task]
            task.cancel()

    def _endpoint(self, path: str, methods: list[str], answer: _Answer, browser: bool = False) -> ASGIApp:
        label = path.partition("{")[0]

        async def endpoint(scope: Scope, receive: Receive, send: Send) -> None:
            started = monotonic()
            self._requests += 1
            try:
                reply = await answer(scope, receive) if scope["method"] in methods else problems.WRONG_METHOD
            except Exception as error:
                reply = problem_for(error)
            finally:
                self._requests -= 1
            self._metrics.requests(label, reply.name if isinstance(reply, Problem) else "ok").inc()
            self._metrics.seconds(label).inc(monotonic() - started)
            if isinstance(reply, (Response, Problem)):
                await _response(reply, methods)(scope, receive, send)
                return
            headers = [_JSON, (b"content-length", b"%d" % len(body := _encode(reply)))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body})

        return _Endpoint(endpoint, browser)

    async def _not_found(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._metrics.requests("other", problems.NOT_FOUND.name).inc()
        await _response(problems.NOT_FOUND)(scope, receive, send)

    def _turned_away(self, scope: Scope) -> Problem | None:
        if not self._peers.may_call(scope):
            return problems.FORBIDDEN
        return problems.BUSY if self._requests > MOST_REQUESTS else None

    async def _get(self, page: Page, scope: Scope, receive: Receive) -> object:
        return self._turned_away(scope) or await page(scope)

    async def _post(self, route: Route, scope: Scope, receive: Receive) -> object:
        if problem := self._turned_away(scope):
            return problem
        headers = dict(scope["headers"])
        scheme, _, credential = headers.get(b"authorization", b"").partition(b" ")
        task: Any = asyncio.current_task()
        self._deadlines[task] = monotonic() + BODY_SECONDS
        body, more = b"", True
        try:
            while more and max(int(headers.get(b"content-length", 0)), len(body)) <= route.most_bytes:
                message = await receive()
                part, more = message.get("body", b""), message.get("more_body", False)
                body += part
                self._held_bytes += len(part)
                # Large bodies never take the room that single reports need.
                if len(body) > SMALL_BODY and self._held_bytes > MOST_HELD_BYTES:
                    return problems.BUSY
            if more or len(body) > route.most_bytes:
                return problems.TOO_LARGE.saying(f"Send at most {route.most_bytes:,} bytes to this path.")
            self._deadlines[task] = math.inf
            credential = credential.strip() if scheme.lower() == b"bearer" else b""
            return await route.answer(decode(route.request, body), credential)
        except asyncio.CancelledError:
            if task in self._deadlines:
                raise
            task.uncancel()
            return problems.TOO_SLOW
        finally:
            self._deadlines.pop(task, None)
            self._held_bytes -= len(body)

    async def _health(self, scope: Scope, receive: Receive) -> object:
        return _HEALTHY

    async def _readiness(self, scope: Scope, receive: Receive) -> object:
        if self._requests > MOST_REQUESTS:
            return problems.BUSY
        await self._service.check_ready()
        return _HEALTHY

    async def _monitor(self, scope: Scope, receive: Receive) -> object:
        if not self._peers.may_monitor(scope):
            return problems.FORBIDDEN
        self._metrics.sample(self._service.queues, self._requests)
        return Response(metrics_page(), media_type=CONTENT_TYPE_LATEST)


def _response(reply: Response | Problem, methods: Sequence[str] = ()) -> Response:
    if isinstance(reply, Response):
        return reply
    headers = {
        401: {"WWW-Authenticate": "Bearer"},
        405: {"Allow": ", ".join(methods)},
        408: {"Connection": "close"},
    }.get(reply.status, {"Retry-After": str(reply.retry_after)} if reply.retry_after else None)
    return Response(_encode(reply), reply.status, headers, problems.MEDIA_TYPE)


def decode(decoder: msgspec.json.Decoder[Any], content: bytes) -> Any:
    try:
        return decoder.decode(content)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        cause = printable(str(error)[:_LONGEST_DETAIL])
        raise Refused(problems.MALFORMED.saying(f"{cause}. {problems.MALFORMED.detail}")) from None


def problem_for(error: Exception) -> Problem:
    """The answer to a failure, which is logged unless it is the client's own."""
    if isinstance(error, Refused):
        return error.problem
    if isinstance(error, VeilbandError):
        event = "storage failed" if isinstance(error, StorageError) else "cannot serve"
        log(event, logging.ERROR, cause=str(error))
        return problems.STORAGE_DOWN
    logging.getLogger("veilband").error("unexpected failure", exc_info=error)
    return problems.INTERNAL
