"""Doing the work of many requests at once. There is no timer: a group leaves when the one before it ends."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from veilband.protocol.problems import BUSY, Refused

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Grouper(Generic[_Item, _Result]):
    """A bounded queue in front of `work`, which gives one result for each item."""

    def __init__(
        self, work: Callable[[list[_Item]], Awaitable[Sequence[_Result]]], *, largest: int, most_waiting: int
    ) -> None:
        self.waiting = 0
        self._work = work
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
                await self._serve_group()
        finally:
            self._pump = None

    async def _serve_group(self) -> None:
        group: list[_Item] = []
        members = []
        while self._queue and (not group or len(group) + len(self._queue[0][0]) <= self._largest):
            items, future = self._queue.popleft()
            members.append((future, slice(len(group), len(group) + len(items))))
            group += items
        self.waiting -= len(group)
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
