"""The demo's clock. The services' processes import this, so it imports little."""

import datetime as dt
import multiprocessing
import time

from veilband.study.rounds import today


class SharedClock:
    """A clock that the demo sets for the processes that it starts."""

    def __init__(self) -> None:
        self._shift = multiprocessing.RawValue("d", 0.0)

    def __call__(self) -> float:
        return time.time() + float(self._shift.value)

    def move_to(self, day: dt.date) -> None:
        """Go to noon of a day. For today, that is the real time, which a browser can agree with."""
        noon = dt.datetime.combine(day, dt.time(12), dt.UTC)
        self._shift.value = 0.0 if day == today() else noon.timestamp() - time.time()
