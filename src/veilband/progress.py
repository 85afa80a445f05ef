"""Telling a caller how far some work has come."""

from collections.abc import Callable

Progress = Callable[[int, int | None], None]
"""Takes how much is done, and of how much if that is known."""
Advance = Callable[[int], None]
"""Takes how much more is done."""


def unwatched(done: int, total: int | None) -> None:
    pass


def counting(progress: Progress, total: int) -> Advance:
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        progress(done, max(done, total))

    return advance
