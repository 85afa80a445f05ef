"""Doing the work of many requests at once. A group leaves when the one before it ends.

After a group of three requests or more, a queue that gathers holds the next for up to 20 ms.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from veilband.protocol.problems import BUSY, Refused

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_CROWD = 3
_LARGE_ENOUGH = 64
_PAUSE_SECONDS = 0.002
_MOST_PAUSES = 10


class Grouper(Generic[_Item, _Result]):
    """A bounded queue in front of `work`, which gives one result for each item."""

    def __init__(
        self,
        work: Callable[[list[_Item]], Awaitable[Sequence[_Result]]],
        *,
        largest: int,
        most_waiting: int,
        gather: bool = False,
    ) -> None:
        self.waiting = 0
        self.groups = 0
        self.items = 0
        self._work = work
        self._gather = gather
        self._last_size = 0
        self._largest = largest
        self._most_waiting = most_waiting
        self._queue: deque[tuple[Sequence[_Item], asyncio.Future[Sequence[_Result]]]] = deque()
        self._pump: asyncio.Task[None] | None = None

    def submit(self, items: Sequence[_Item]) -> Awaitable[Sequence[_Result]]:
        if self.waiting + len(items) > self._most_waiting:
            raise Refused(BUSY)
        future: asyncio.Future[Sequence[_Result]] = asyncio.Future()
        self._queue.append((items, future))
        self.waiting += len(items)
        if self._pump is None:
            self._pump = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        try:
            while self._queue:
                if self._gather and self._last_size >= _CROWD:
                    await self._let_gather()
                await self._serve_group()
        finally:
            self._pump = None

    async def _let_gather(self) -> None:
        """A group costs as much as ten requests, so wait for as many as last time, and while more come."""
        for _ in range(_MOST_PAUSES):
            if (before := self.waiting) >= _LARGE_ENOUGH:
                return
            await asyncio.sleep(_PAUSE_SECONDS)
            if self.waiting == before >= self._last_size:
                return

    async def _serve_group(self) -> None:
        group: list[_Item] = []
        members = []
        while self._queue and (not group or len(group) + len(self._queue[0][0]) <= self._largest):
            items, future = self._queue.popleft()
            members.append((future, slice(len(group), len(group) + len(items))))
            group += items
        self.waiting -= len(group)
        self._last_size = len(members)
        self.groups += 1
        self.items += len(group)
        try:
            results = await self._work(group)
        except Exception as error:
            for future, _ in members:
                if not future.done():
                    future.set_exception(error)
        else:
            for future, part in members:
                if not future.done():
                    future.set_result(results[part])
