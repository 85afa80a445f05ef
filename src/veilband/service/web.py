"""HTTP for both services: routes, limits and problem documents.

This is bare ASGI, since a framework's own work would be half the cost of a request.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, Protocol

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import Receive, Scope, Send

from veilband.errors import VeilbandError
from veilband.protocol import problems
from veilband.protocol.problems import Problem, Refused
from veilband.service.database import StorageError
from veilband.service.grouping import Grouper
from veilband.service.logs import log
from veilband.service.metrics import Metrics
from veilband.service.network import Peers
from veilband.text import printable

MOST_REQUESTS = 8192
MOST_HELD_BYTES = 64 * 2**20
BODY_SECONDS = 30
SMALL_BODY = 4096
CHORE_SECONDS = 5

_Headers = Sequence[tuple[bytes, bytes]]

_JSON = ((b"content-type", b"application/json"),)
_HEALTHY = b'{"status":"ok"}'
_PAGES = ("/healthz", "/readyz", "/metrics")
_LONGEST_DETAIL = 200

_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Route:
    """A POST. Its strict type also bounds how deeply the JSON may nest."""

    request: msgspec.json.Decoder[Any]
    answer: Callable[[Any, bytes], Awaitable[object]]
    """From the request and its bearer credential, if any, to the reply or a `Problem`."""
    most_bytes: int = SMALL_BODY


class Service(Protocol):
    metrics: Metrics
    routes: Mapping[str, Route]
    queues: Mapping[str, Grouper[Any, Any]]

    async def check_ready(self) -> None: ...

    async def do_chores(self) -> None: ...

    async def close(self) -> None: ...


class Application:
    def __init__(self, service: Service, peers: Peers) -> None:
        self._service = service
        self._routes = service.routes
        self._peers = peers
        self._requests = 0
        self._held_bytes = 0
        self._deadlines: dict[asyncio.Task[Any], float] = {}
        self._counts = service.metrics.counter("requests", "Requests answered.", "path", "outcome")
        self._seconds = service.metrics.counter("request_seconds", "Time spent answering.", "path")
        self._groups = service.metrics.counter("groups", "Groups that left each queue.", "queue")
        self._items = service.metrics.counter("grouped_items", "Items in those groups.", "queue")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = monotonic()
        path = scope["path"]
        route = self._routes.get(path)
        headers: _Headers = _JSON
        self._requests += 1
        try:
            if route is None:
                reply, headers = await self._page(scope)
            else:
                reply = await self._post(route, scope, receive, started)
        except Exception as error:
            reply = _problem_for(error)
        finally:
            self._requests -= 1
        status, outcome = 200, "ok"
        if isinstance(reply, Problem):
            status, outcome, headers = reply.status, reply.name, _problem_headers(reply, route)
        body = reply if isinstance(reply, bytes) else _encode(reply)
        headers = [*headers, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        label = path if route or path in _PAGES else "other"
        self._counts[label, outcome] += 1
        self._seconds[label,] += monotonic() - started

    async def keep_time(self) -> None:
        """Each second, end the requests whose bodies are overdue: far cheaper than a timer for each."""
        while True:
            await asyncio.sleep(1)
            self._publish()
            now = monotonic()
            for task in [task for task, deadline in self._deadlines.items() if deadline < now]:
                del self._deadlines[task]
                task.cancel()

    async def keep_house(self, seconds: float) -> None:
        while True:
            try:
                await self._service.do_chores()
            except Exception as error:
                _problem_for(error)
            await asyncio.sleep(seconds)

    async def _post(self, route: Route, scope: Scope, receive: Receive, started: float) -> object:
        if scope["method"] != "POST":
            return problems.WRONG_METHOD
        if not self._peers.may_call(scope):
            return problems.FORBIDDEN
        if self._requests > MOST_REQUESTS:
            return problems.BUSY
        credential = b""
        for name, value in scope["headers"]:
            if name == b"authorization" and value[:7].lower() == b"bearer ":
                credential = value[7:].strip()
            elif name == b"content-length" and int(value) > route.most_bytes:
                return _too_large(route)
        body = await self._body(route, receive, started + BODY_SECONDS)
        try:
            self._held_bytes += len(body)
            return await route.answer(decode(route.request, body), credential)
        finally:
            self._held_bytes -= len(body)

    async def _body(self, route: Route, receive: Receive, deadline: float) -> bytes:
        task: Any = asyncio.current_task()
        self._deadlines[task] = deadline
        parts, size = [], 0
        try:
            while True:
                message = await receive()
                parts.append(part := message.get("body", b""))
                size += len(part)
                self._held_bytes += len(part)
                if size > route.most_bytes:
                    raise Refused(_too_large(route))
                # Large bodies never take the room that single reports need.
                if size > SMALL_BODY and self._held_bytes > MOST_HELD_BYTES:
                    raise Refused(problems.BUSY)
                if not message.get("more_body"):
                    return b"".join(parts)
        except asyncio.CancelledError:
            if task in self._deadlines:
                raise
            task.uncancel()
            raise Refused(problems.TOO_SLOW) from None
        finally:
            self._deadlines.pop(task, None)
            self._held_bytes -= size

    async def _page(self, scope: Scope) -> tuple[object, _Headers]:
        if scope["path"] not in _PAGES:
            raise Refused(problems.NOT_FOUND)
        if scope["method"] not in ("GET", "HEAD"):
            raise Refused(problems.WRONG_METHOD)
        if scope["path"] == "/metrics":
            if not self._peers.may_monitor(scope):
                raise Refused(problems.FORBIDDEN)
            self._publish()
            return self._service.metrics.page(), [(b"content-type", CONTENT_TYPE_LATEST.encode())]
        if scope["path"] == "/readyz":
            if self._requests > MOST_REQUESTS:
                raise Refused(problems.BUSY)
            await self._service.check_ready()
        return _HEALTHY, _JSON

    def _publish(self) -> None:
        for name, queue in self._service.queues.items():
            self._groups[name,], self._items[name,] = queue.groups, queue.items
            queue.groups = queue.items = 0
        waiting = {name: queue.waiting for name, queue in self._service.queues.items()}
        self._service.metrics.publish(waiting | {"requests": self._requests})


def decode(decoder: msgspec.json.Decoder[Any], content: bytes) -> Any:
    try:
        return decoder.decode(content)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        cause = printable(str(error)[:_LONGEST_DETAIL])
        raise Refused(problems.MALFORMED.saying(f"{cause}. {problems.MALFORMED.detail}")) from None


def _too_large(route: Route) -> Problem:
    return problems.TOO_LARGE.saying(f"Send at most {route.most_bytes:,} bytes to this path.")


def _problem_for(error: Exception) -> Problem:
    """The answer to a failure, which is logged unless it is the client's own."""
    if isinstance(error, Refused):
        return error.problem
    if isinstance(error, VeilbandError):
        log(
            "storage failed" if isinstance(error, StorageError) else "cannot serve",
            logging.ERROR,
            cause=str(error),
        )
        return problems.STORAGE_DOWN
    logging.getLogger("veilband").error("unexpected failure", exc_info=error)
    return problems.INTERNAL


def _problem_headers(problem: Problem, route: Route | None) -> _Headers:
    headers = [(b"content-type", problems.MEDIA_TYPE.encode())]
    if problem.retry_after:
        headers.append((b"retry-after", b"%d" % problem.retry_after))
    if problem.type == problems.UNKNOWN_CREDENTIAL.type:
        headers.append((b"www-authenticate", b"Bearer"))
    elif problem is problems.WRONG_METHOD:
        headers.append((b"allow", b"POST" if route else b"GET, HEAD"))
    elif problem is problems.TOO_SLOW:
        headers.append((b"connection", b"close"))
    return headers
