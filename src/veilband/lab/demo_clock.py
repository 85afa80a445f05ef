"""The demo's clock. The authority's process imports this, so it imports little."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class ShiftedClock:
    seconds: float

    def __call__(self) -> float:
        return time.time() + self.seconds
